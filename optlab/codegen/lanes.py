"""Compile a recurrence with numba, so that many runs advance together in a processor's vectors.

Runs go in blocks of `LANES`, small enough to stay in the nearest cache. What a block's runs have in
common, such as the step count and beta1**t, is computed once for the block.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from optlab.codegen import interrupts, python
from optlab.codegen.fused import loads_numba, threads
from optlab.codegen.operators import NUMBA
from optlab.codegen.python import Printer, dependents, indented, listed
from optlab.codegen.trace import Node, Untranslatable, outermost, reachable

LANES = 64
_AT_ONCE = 2

_MOST_NODES = 1500
"""A larger graph would take longer to compile than the compiled code saves."""

_COSTLY = {"power", "exp", "log", "sin", "cos", "tanh"}


def covers(after: Sequence[Any]) -> bool:
    """Whether numba is installed, and the graph is one to give it."""
    nodes, known = reachable(after), {*NUMBA, "input", "repeat", "carry", "item"}
    return len(nodes) <= _MOST_NODES and all(node.op in known for node in nodes) and loads_numba()


def _spread(after: Sequence[Any], row: set[int], h: set[int]) -> tuple[set[int], set[Node]]:
    """The entries of the row, and the nodes, that these entries of the row and of h ever reach."""
    sources = {"row": set(row), "h": h, "noise": set()}
    while True:
        nodes = dependents(after, lambda argument, i: i in sources[argument])
        reached = {i for i, x in enumerate(after) if x in nodes}
        if reached <= sources["row"]:
            return sources["row"], nodes
        sources["row"] |= reached


def _blocks(keys: Sequence[np.ndarray], count: int) -> np.ndarray:
    """The runs of each block, alike in all `keys`. A block is filled up with its last run."""
    order = np.lexsort(keys) if keys else np.arange(count)
    changes = np.zeros(count - 1, bool)
    for key in keys:
        changes |= key[order][1:] != key[order][:-1]
    ends = np.append(np.flatnonzero(changes) + 1, count)
    starts = np.append(0, ends[:-1])
    needed = -((starts - ends) // LANES)
    if needed.sum() > 4 * -(-count // LANES) and keys:
        return _blocks(keys[:-1], count)  # Mostly empty blocks would cost more than they share.
    within = np.arange(needed.sum()) - np.repeat(needed.cumsum() - needed, needed)
    places = (np.repeat(starts, needed) + LANES * within)[:, None] + np.arange(LANES)
    return order[np.minimum(places, np.repeat(ends, needed)[:, None] - 1)]


class Lanes:
    """Many runs of one recurrence. An entry of `row` or `h` is a scalar if they all share it."""

    def __init__(
        self, after: Sequence[Any], row: Sequence[Any], h: Sequence[Any], noises: int, count: int
    ) -> None:
        unshared = {i for i, x in enumerate(row) if np.ndim(x)}
        h = [np.broadcast_to(x, count) for x in h]
        on_path = _spread(after, unshared, set())[1]
        costly = [n for n in reachable(after) if n.op in _COSTLY and n not in on_path]
        feeding = sorted({n.detail[1] for n in reachable(costly) if _reads(n, "h")})
        self.runs, self.count = _blocks([h[i] for i in feeding], count), count
        shared_h = {i for i in feeding if (h[i][self.runs] == h[i][self.runs[:, :1]]).all()}
        unshared, varying = _spread(after, unshared, set(range(len(h))) - shared_h)

        values = {f"row{i}": np.broadcast_to(x, count) for i, x in enumerate(row)}
        values |= {f"h{i}": x for i, x in enumerate(h)}
        self.own = [f"row{i}" for i in sorted(unshared)]
        self.own += [f"h{i}" for i in range(len(h)) if i not in shared_h]
        self.common = [name for name in values if name not in self.own]
        self.lanes = np.hstack([values[name][self.runs] for name in self.own], dtype=float)
        self.shared = np.zeros((len(self.runs), len(self.common)))
        for place, name in enumerate(self.common):
            self.shared[:, place] = values[name][self.runs[:, 0]]
        source, self.constants = _source(after, varying, self.own, self.common, noises)
        self.kernel = _kernel(source)

    def walk(self, noise: np.ndarray) -> None:
        """Take a turn for each row of noise, on all cores."""
        # Each thread takes the next few blocks, so that a busy core holds nothing up.
        waiting = iter(range(0, len(self.lanes), _AT_ONCE))

        def work() -> None:
            for part in (slice(first, first + _AT_ONCE) for first in waiting):
                self.kernel(self.lanes[part], self.shared[part], self.constants, noise)

        threads.together(work, min(threads.cores(), len(self.lanes) // _AT_ONCE))

    def __getitem__(self, index: int) -> np.ndarray:
        """An entry of the row, for each run."""
        name, result = f"row{index}", np.empty(self.count)
        if name in self.own:
            result[self.runs] = self.lanes[:, LANES * self.own.index(name) :][:, :LANES]
        else:
            result[self.runs] = self.shared[:, self.common.index(name), None]
        return result


def _reads(node: Node, argument: str) -> bool:
    return node.op == "input" and node.detail[0] == argument


def _source(
    after: Sequence[Any], varying: set[Node], own: list[str], common: list[str], noises: int
) -> tuple[str, np.ndarray]:
    """The kernel, and its numbers. They are an argument, so that new ones compile nothing."""
    constants: dict[str, int] = {}

    def number(x: Any) -> str:
        text = python.literal(x)
        if text in ("True", "False", "0.0", "1.0"):
            return text
        return f"c{constants.setdefault(text.strip('()'), len(constants))}"

    printer, nodes = Printer(NUMBA, number), outermost(after)
    for_all = printer.statements(node for node in nodes if node not in varying)
    for_each = printer.statements(nodes)
    new = {f"row{i}": printer.name(x) for i, x in enumerate(after)}
    # Fixed offsets into one array let the compiler see that the lanes do not overlap.
    places = {name: f"lane[i + {LANES * k}]" for k, name in enumerate(own)}
    lane = [f"{name} = {place}" for name, place in places.items()] + for_each
    lane += [f"{place} = {new[name]}" for name, place in places.items() if name in new]
    moving = [name for name in common if name in new]
    turn = [f"noise{i} = noise[turn, {i}]" for i in range(noises)] + for_all
    turn += [f"for i in range({LANES}):", *indented(lane)]
    turn += [f"{listed(moving)} = {listed(new[name] for name in moving)}"] if moving else []
    held = [(name, f"shared[block, {k}]") for k, name in enumerate(common)]
    block = ["lane = lanes[block]", *(f"{name} = {place}" for name, place in held)]
    block += ["for turn in range(len(noise)):", *indented(turn)]
    block += [f"{place} = {name}" for name, place in held]
    body = [f"c{k} = constants[{k}]" for k in range(len(constants))]
    body += ["for block in range(len(lanes)):", *indented(block)]
    lines = ["def walk(lanes, shared, constants, noise):", *indented(body)]
    return "\n".join(lines), np.array(list(map(float, constants)))


@functools.lru_cache(maxsize=64)
@interrupts.deferred()
def _kernel(source: str) -> Callable[..., None]:
    import numba

    from optlab.codegen.fused import native

    walk = native.defined(source, "float64")["walk"]
    signature = "void(f8[:, ::1], f8[:, ::1], f8[::1], f8[:, ::1])"
    try:
        return numba.njit(signature, nogil=True, error_model="numpy")(walk)
    except numba.TypingError as error:
        raise Untranslatable("it needs an integer, as t & 1 does") from error
