"""Time our code beside its peers, in turns, so that the machine's moods fall on all alike.

A row is a function in a file `rows_*.py` here, marked with `@row`. It yields `Result`s:

    @row
    def sorting():
        yield compare("Sort 1M numbers", ours, {"numpy": theirs}, at_most=1.0)

Such a row runs by default on the CPU alone. `@row(on="any")` also runs by default under `--device`,
`@row(on="gpu")` only there, and `@row(on="request")` never. Any row runs anywhere if it is named.
"""

import contextlib
import ctypes
import dataclasses
import gc
import pathlib
import re
import statistics
import sys
import time

from peers import DEVICE

ROWS = {}


def row(function=None, *, on="cpu"):
    """Mark a row. run.py reads `on` from the source, so write it as a literal."""
    if function is None:
        return row
    ROWS[function.__name__] = function
    return function


@dataclasses.dataclass
class Timing:
    seconds: float
    """The median of the warm calls."""
    first: float | None = None
    """The first call, with any compilation."""
    peak: float | None = None
    """The most bytes that a warm call holds beyond those held before it."""


@dataclasses.dataclass
class Result:
    """One line of a table. With neither `at_most` nor `faster` it is only for information."""

    work: str
    ours: Timing
    peer: str
    theirs: Timing
    ratio: float
    """Our time over the peer's."""
    at_most: float | None = None
    faster: float | None = None
    note: str = ""
    slower: dict[str, float] = dataclasses.field(default_factory=dict)
    """The other peers' seconds, by name."""
    is_detail: bool = False
    """Whether to leave it out of the short table, which the speed page shows."""
    is_count: bool = False
    """Whether the timings hold counts in place of seconds."""

    @property
    def limit(self):
        return 1 / self.faster if self.faster else self.at_most

    @property
    def met(self):
        return None if self.limit is None else self.ratio <= self.limit


def detail(result):
    return dataclasses.replace(result, is_detail=True)


def counted(work, ours, peer, theirs, **options):
    """A result that compares two counts."""
    return Result(work, Timing(ours), peer, Timing(theirs), ours / theirs, is_count=True, **options)


def gpu():
    """`torch.cuda` or `torch.mps`, or None on the CPU."""
    if DEVICE == "cpu":
        return None
    import torch

    return getattr(torch, DEVICE)


def clock(call):
    """The seconds from the call until the device has done all that it was sent.

    If the call has a method `prepare`, that runs first, and is not timed.
    """
    wait = gpu().synchronize if gpu() else lambda: None
    if hasattr(call, "prepare"):
        call.prepare()
    wait()
    began = time.perf_counter()
    call()
    wait()
    return time.perf_counter() - began


def resident(field="VmRSS"):
    """The process's memory in bytes, less what is free. Only Linux tells; elsewhere, None."""
    if sys.platform != "linux":
        return None
    gc.collect()
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
    status = pathlib.Path("/proc/self/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", status)[1])


def peak_memory(call):
    """How far one call raises the memory in use, in bytes. Only CUDA and Linux tell, else None."""
    if DEVICE == "cuda":
        gpu().reset_peak_memory_stats()
        before = gpu().memory_allocated()
        call()
        return gpu().max_memory_allocated() - before
    if DEVICE != "cpu":
        return None
    try:
        before = resident()
        pathlib.Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    except OSError:
        return None
    call()
    return max(resident("VmHWM") - before, 0)


def attempt(make):
    """The call that `make()` returns, or else one that fails as `make` did, for `compare` to note.

    attempt(lambda: library("heavyball").SOAP(parameters()).step)
    """
    try:
        return make()
    except Exception as error:
        failure = error

    def fail():
        raise failure

    return fail


def compare(work, ours, peers, *, at_most=None, faster=None, rounds=21, warm_up=2, note=""):
    """Time the call `ours` against the fastest of `peers`, which are calls by name.

    The ratio is the median of the rounds' ratios. A peer that fails is named in the note.
    """
    calls, notes = {None: ours, **peers}, [note] if note else []
    times = {name: [] for name in calls}
    for turn in range(1 + warm_up + rounds):
        # Whoever follows another inherits its caches and spinning threads, so the order alternates.
        for name in list(calls)[:: -1 if turn % 2 else 1]:
            try:
                times[name].append(clock(calls[name]))
            except Exception as error:
                if name is None or len(calls) == 2:
                    error.add_note(" ".join([f"In {work!r}.", *notes]))
                    raise
                reason = str(error).strip().partition("\n")[0][:80]
                notes.append(f"{name} is left out ({type(error).__name__}: {reason}).")
                del calls[name]
    warm = {name: times[name][-rounds:] for name in calls}
    medians = {name: statistics.median(warm[name]) for name in calls}
    peer, *slower = sorted(calls.keys() - {None}, key=medians.get)
    mine, theirs = (
        Timing(medians[name], times[name][0], peak_memory(calls[name])) for name in (None, peer)
    )
    ratio = statistics.median(a / b for a, b in zip(warm[None], warm[peer], strict=True))
    slower = {name: medians[name] for name in slower}
    return Result(work, mine, peer, theirs, ratio, at_most, faster, " ".join(notes), slower)
