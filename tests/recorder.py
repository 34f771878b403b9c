"""What the recorders share. RECORDINGS.md lists them. It needs only the standard library."""

import contextlib
import importlib.metadata
import json
import pathlib
import sys


def require(**versions):
    """Stop unless the libraries have the versions that the recordings name."""
    for name, version in versions.items():
        if (found := importlib.metadata.version(name)) != version:
            sys.exit(f"These recordings are of {name} {version}, and this is {found}.")


@contextlib.contextmanager
def rewriting(path):
    """Yield a recording to put new results in. Save it after, and print how far it has moved."""
    path = pathlib.Path(path)
    before, recording = (json.loads(path.read_text()) for _ in range(2))
    yield recording
    path.write_text(as_text(recording))
    change = largest_change(before, json.loads(path.read_text()))
    print(f"{path.name}: the largest change is {change:.2g}.")


def as_text(recording):
    """JSON with a line for each case, so that a diff shows which have changed."""

    def compact(x):
        return json.dumps(x, separators=(",", ":"), allow_nan=False)

    fields = {key: compact(x) for key, x in recording.items()}
    fields["cases"] = "[\n" + ",\n".join(map(compact, recording["cases"])) + "\n]"
    return "{\n" + ",\n".join(f'"{key}":{text}' for key, text in fields.items()) + "\n}\n"


def largest_change(old, new):
    if old == new:
        return 0
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        return max(largest_change(old[key], new[key]) for key in old)
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return max(map(largest_change, old, new))
    if isinstance(old, int | float) and isinstance(new, int | float):
        return abs(old - new)
    return float("inf")


def rounded(values, spec):
    """Nested lists and dicts of numbers, each kept to a format such as ".8g"."""
    if isinstance(values, dict):
        return {key: rounded(x, spec) for key, x in values.items()}
    if isinstance(values, list):
        return [rounded(x, spec) for x in values]
    return float(format(values, spec))


def tuples(kwargs):
    """JSON has no tuples, and some libraries insist on them."""
    return {key: tuple(x) if isinstance(x, list) else x for key, x in kwargs.items()}


def kept_steps(case, history):
    """Of the parameters after each step, those at the steps that the case keeps."""
    return {step: history[int(step) - 1] for step in case["after"]}


def down_the_quartic(opt, params, rates):
    """The parameters once a torch optimizer has taken a step at each rate, on w⁴/4 − w²/2 + w/3."""
    for rate in rates:
        opt.param_groups[0]["lr"] = rate
        for w in params.values():
            w.grad = w**3 - w + 1 / 3
        opt.step()
    return {name: w.tolist() for name, w in params.items()}
