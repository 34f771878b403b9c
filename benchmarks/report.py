"""Results as Markdown: a line with every detail, and the short table of the speed page."""

DETAILS = ("Work", "Ours", "Peer", "Theirs", "Ratio", "Target", "First call (peer's)")
DETAILS += ("Peak memory (peer's)", "Notes")
SHORT = ("Work", "Peer", "Ours over the peer's")


def line(cells):
    return f"| {' | '.join(cells)} |"


def heading(cells):
    return f"{line(cells)}\n{line(['---'] * len(cells))}"


def duration(seconds):
    if seconds is None:
        return "–"
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def size(count):
    return "–" if count is None else f"{count / 1e6:.0f} MB"


def detailed_line(result):
    ours, theirs = result.ours, result.theirs
    amount = str if result.is_count else duration
    verdict = "met" if result.met else "**missed**"
    slower = "; ".join(f"{name} {duration(seconds)}" for name, seconds in result.slower.items())
    cells = (
        result.work,
        amount(ours.seconds),
        result.peer,
        amount(theirs.seconds),
        f"{result.ratio:.3g}",
        f"{result.limit:.3g}, {verdict}" if result.limit else "–",
        f"{duration(ours.first)} ({duration(theirs.first)})",
        f"{size(ours.peak)} ({size(theirs.peak)})",
        " ".join(filter(None, [result.note, slower and f"Slower: {slower}."])),
    )
    return line(cells)


def short_line(result):
    ratio = f"{result.ratio:.2f}"
    if result.is_count:
        ratio = f"{result.ours.seconds} against {result.theirs.seconds}"
    if result.met is False:
        ratio += f" (misses {result.limit:.3g})"
    return line((result.work, result.peer, ratio))
