"""Compile a recurrence with numba, so that many runs advance together in a processor's vectors.

Runs go in blocks of `LANES`, small enough to stay in the nearest cache. What a block's runs have in
common, such as the step count and beta1**t, is computed once for the block.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from optlab.codegen import python
from optlab.codegen.fused import loads_numba, threads
from optlab.codegen.operators import NUMBA
from optlab.codegen.python import Printer, dependents, indented, listed
from optlab.codegen.trace import Node, outermost, reachable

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
        lanes = np.hstack([values[name][self.runs] for name in self.own])
        self.lanes = np.ascontiguousarray(lanes, float)
        self.shared = np.zeros((len(self.runs), len(self.common)))
        for place, name in enumerate(self.common):
            self.shared[:, place] = values[name][self.runs[:, 0]]
        source, self.constants = _source(after, varying, self.own, self.common, noises)
        from optlab.codegen.fused import native  # `import optlab` does without it.

        self.kernel = native.compiled(source, "float64")

    def walk(self, noise: np.ndarray) -> None:
        """Take a turn for each row of noise, on all cores."""
        noise, blocks = np.ascontiguousarray(noise, float), len(self.lanes)
        addresses = [x.ctypes.data for x in (self.lanes, self.shared, self.constants, noise)]
        # Each thread takes the next few blocks, so that a busy core holds nothing up.
        waiting = iter(range(0, blocks, _AT_ONCE))

        def work() -> None:
            for first in waiting:
                job = first, min(first + _AT_ONCE, blocks), len(noise), *addresses
                self.kernel.ctypes((ctypes.c_int64 * len(job))(*job))

        threads.together(work, min(threads.cores(), blocks // _AT_ONCE))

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
    """The kernel, and its numbers. They are an argument, so that new ones compile nothing.

    Its job is the first block, the end of the blocks, the number of turns, and the addresses of the
    lanes, the shared values, the numbers and the noise.
    """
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
    turn = [f"noise{i} = noise[{noises} * turn + {i}]" for i in range(noises)] + for_all
    turn += [f"for i in range({LANES}):", *indented(lane)]
    turn += [f"{listed(moving)} = {listed(new[name] for name in moving)}"] if moving else []
    held = [(name, f"shared[{k}]") for k, name in enumerate(common)]
    block = [f"lane = pointer(job[3], float64, {LANES * len(own)} * block)"]
    block += [f"shared = pointer(job[4], float64, {len(common)} * block)"]
    block += [f"{name} = {place}" for name, place in held]
    block += ["for turn in range(job[2]):", *indented(turn)]
    block += [f"{place} = {name}" for name, place in held]
    body = ["constants, noise = pointer(job[5], float64, 0), pointer(job[6], float64, 0)"]
    body += [f"c{k} = constants[{k}]" for k in range(len(constants))]
    body += ["for block in range(job[0], job[1]):", *indented(block)]
    lines = ["def kernel(job):", *indented(body)]
    return "\n".join(lines), np.array(list(map(float, constants)))
