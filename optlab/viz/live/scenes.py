"""From what a figure's function returns, to the JSON and the programs that the browser draws."""

import functools
import hashlib
import itertools
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np

from optlab.codegen import javascript, verify
from optlab.codegen.loops import briefly
from optlab.codegen.trace import Node, Traced, Untranslatable, argument, translating
from optlab.codegen.vectors import QUOTE, Vector, depends_on_input, tracing
from optlab.codegen.verify.evaluate import evaluate
from optlab.codegen.verify.rehearsal import Path, Rehearsal
from optlab.errors import log
from optlab.lab.run.run import Run
from optlab.problems.landscapes import Custom, Landscape
from optlab.viz.live import parts
from optlab.viz.live.controls import Control
from optlab.viz.live.habits import STYLE
from optlab.viz.live.lookups import TracedPattern
from optlab.viz.live.parts import Part

MOST_SCENES = 512
_SAMPLES = 120
_MOST_CHARACTERS = 2_000_000
_FORMAT = re.compile(r"\+?,?(\.\d+)?[defg%]?")


def arranged(result: Any) -> list[Part | str]:
    """The panels, tables and notes that a function's result stands for."""
    if _is_pair(result):
        items = [parts.line(*result)]
    elif _is_data(result) and not isinstance(result, tuple) and parts.numbers("y", result).ndim:
        _check_is_matrix(result)
        items = [parts.line(result)]
    else:
        items = _opened(parts.flattened(result if isinstance(result, list | tuple) else [result]))
    if not items or not all(isinstance(item, Part | str) for item in items):
        raise TypeError(_refusal(result, items))
    loose = [x for x in items if isinstance(x, Part) and x.kind not in ("panel", "table")]
    whole: list[Part | str] = [x for x in items if not any(x is mark for mark in loose)]
    return [parts.panel(*loose), *whole] if loose else whole


def _opened(items: list[Any]) -> list[Any]:
    """The items, with parts in place of runs and dicts. The runs are drawn first, together."""
    runs = [x for x in items if isinstance(x, Run)]
    named = {f"{i}. {x.label}" if len(runs) > 1 else x.label: x for i, x in enumerate(runs, 1)}
    opened: list[Any] = _runs(named) if runs else []
    for item in items:
        if isinstance(item, Mapping):
            opened += _labelled({str(label): x for label, x in item.items()})
        elif not isinstance(item, Run):
            opened.append(item)
    return opened


def _labelled(named: dict[str, Any]) -> list[Part | str]:
    if named and all(isinstance(x, Run) for x in named.values()):
        return _runs(named)
    pairs = {k: x if isinstance(x, tuple) or _is_pair(x) else (x,) for k, x in named.items()}
    return [parts.line(*pair, label=label) for label, pair in pairs.items()]


def _is_pair(x: Any) -> bool:
    """Whether it is (x, y), or [x, y] of two curves. A list of two numbers is itself a curve."""
    if not (isinstance(x, list | tuple) and len(x) == 2 and _is_data(x)):
        return False
    return isinstance(x, tuple) or all(parts.numbers("y", each).ndim for each in x)


def _check_is_matrix(result: Any) -> None:
    """A list is a matrix's rows. A few long ones would be many short lines, which nobody means."""
    shape = parts.numbers("y", result).shape
    if isinstance(result, list) and len(shape) == 2 and shape[0] <= 5 and shape[1] >= 20:
        raise TypeError(
            f"The function returns a list of {shape[0]} arrays. For a curve each, return a dict "
            "of them by label. For a line through each column, return np.stack of them."
        )


def _refusal(result: Any, items: list[Any]) -> str:
    if any(map(_is_data, items)) and any(isinstance(x, Part | str) for x in items):
        return (
            "Beside text or parts, a curve must be a part too: return [draw.line(x, y), 'text']. "
            + STYLE
        )
    return (
        "The function must return a curve, a pair (x, y), a run, a dict of those, or parts "
        f"from optlab.draw, not {type(result).__name__}. What matplotlib draws is not shown."
    )


def _is_data(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return any(e is not None for e in x) and all(e is None or _is_data(e) for e in x)
    return isinstance(x, Traced | Real | range) or hasattr(x, "__array__")


def _runs(runs: Mapping[str, Run]) -> list[Part | str]:
    problem = next(iter(runs.values())).problem
    losses = [parts.line(run.loss, label=label) for label, run in runs.items()]
    for mark, run in zip(losses, runs.values(), strict=True):
        # The axis is fitted to these. A run on its way to overflow would flatten all the others.
        mark.options["fit"] = np.minimum(run.loss, 1e3 * (1 + abs(run.loss[0])))
    loss = parts.panel(*losses, x="step", y="loss", ylog=not isinstance(problem, Custom))
    if not isinstance(problem, Landscape):
        return [loss]
    paths = [parts.line(*run.path.T, label=label) for label, run in runs.items()]
    return [parts.panel(parts.landscape(problem), *paths, x="x", y="y", square=True), loss]


class Scenes:
    """Scenes by key, with what they have in common stored once in `pool`."""

    def __init__(self, function: Callable[..., Any], controls: Mapping[str, Control]) -> None:
        self.function, self.controls = function, controls
        self.pool: dict[str, Any] = {}
        self._checked: set[Path] = set()

    def _pooled(self, value: Any) -> str:
        key = hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]
        self.pool[key] = value
        return key

    def scene(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The function's result for some plain values."""
        with np.errstate(all="ignore"):
            return self._encoded(arranged(self.function(**values)), [])

    def _encoded(self, result: list[Part | str], quoted: list[Any]) -> dict[str, Any]:
        """Traced arrays become outputs of `program`."""
        outputs: list[Any] = []
        unseen = set(range(len(quoted)))

        def encode(x: Any) -> Any:
            if isinstance(x, Part):
                self._check_click(x)
                given = {k: encode(v) for k, v in x.options.items() if v is not None}
                return {"kind": x.kind} | given
            if isinstance(x, list | tuple):
                return [*map(encode, x)]
            if isinstance(x, Vector) and depends_on_input(x):
                outputs.append(x.node)
                return {"output": len(outputs) - 1, "shape": x.shape}
            if isinstance(x, Vector | np.ndarray):
                flat = (x.entries if isinstance(x, Vector) else x).ravel().tolist()
                return {"data": self._pooled(_rounded(flat)), "shape": x.shape}
            if isinstance(x, str) and quoted and QUOTE in x:
                pieces = x.split(QUOTE)
                return {"words": [fill(p) if i % 2 else p for i, p in enumerate(pieces)]}
            return x.item() if isinstance(x, np.generic) else x

        def fill(index: str) -> dict[str, Any]:
            value, how = quoted[int(index)]
            unseen.discard(int(index))
            if isinstance(how, str) and not _FORMAT.fullmatch(how):
                raise Untranslatable(f"it formats a number as {how!r}")
            return {"value": encode(value), "how": encode(how)}

        drawn = [self._pooled(encode(part)) for part in result]
        if unseen:  # The text may have served as a key, or been compared with another.
            raise Untranslatable("it turns a value into text that is not drawn")
        program = outputs and self._pooled(javascript.function(["h", "arrays"], outputs))
        return {"parts": drawn, "program": program or None}

    def _check_click(self, part: Part) -> None:
        for name in filter(None, part.options.get("click") or ()):
            if name not in self.controls:
                raise ValueError(f"click names {name!r}, but the controls are {[*self.controls]}.")

    def every(self, grid: Mapping[str, list[Any]], traced: list[str]) -> list[dict[str, Any]]:
        """A scene for each combination in the grid, the last name varying fastest."""
        scenes = []
        for combination in itertools.product(*grid.values()):
            values = {k: c.value for k, c in self.controls.items()}
            values |= dict(zip(grid, combination, strict=True))
            scenes.append(self._translation(values, traced) if traced else self._sample(values))
        return scenes

    @translating()
    def _translation(self, values: dict[str, Any], traced: list[str]) -> dict[str, Any]:
        """The scene for any values of the `traced` controls. It is tried at their ends too."""

        def trace() -> tuple[list[Part | str], list[Any]]:
            with tracing() as quoted:
                symbols = {name: self._symbol(name, i) for i, name in enumerate(traced)}
                return arranged(self.function(**values | symbols)), quoted

        def plain(at: dict[str, Any]) -> list[Part | str]:
            with briefly():
                return arranged(self.function(**at))

        rehearsal = Rehearsal([self.function], trace)
        scene = self._encoded(*rehearsal.result)
        if len(self.pool.get(scene["program"], "")) > _MOST_CHARACTERS:
            raise Untranslatable("its translation is too long; write loops with draw.scan")
        if not (rehearsal.paths and rehearsal.paths <= self._checked):
            ranges = {k: c.range for k, c in self.controls.items() if c.kind == "slider"}
            ends = [{k: self.controls[k].check(k, x[i]) for k, x in ranges.items()} for i in (0, 1)]
            points = [values, *(values | end for end in ends)]
            for at, result in verify.compare_paths(rehearsal, points, plain):
                numbers = functools.partial(_numbers, h=[at[name] for name in traced])
                translated = functools.partial(numbers, rehearsal.result[0])
                verify.compare_numbers(numbers(result), translated)
            self._checked |= rehearsal.paths
        return scene

    def _sample(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """A slider may lead to an overflow, or the logarithm of 0. That spoils only one scene."""
        try:
            return self.scene(values)
        except (ArithmeticError, ValueError) as error:
            if all(values[k] == c.value for k, c in self.controls.items() if c.kind == "slider"):
                raise
            return {"error": f"{type(error).__name__}: {error}"}

    def _symbol(self, name: str, index: int) -> Any:
        if self.controls[name].kind == "pattern":
            return TracedPattern(Node("input", (), ("h", index)))
        return Vector.of(argument("h", (), index))


def _arrays(x: Any) -> Iterator[Any]:
    if isinstance(x, Vector | np.ndarray):
        yield x
    elif isinstance(x, Part | list | tuple):
        for each in x.options.values() if isinstance(x, Part) else x:
            yield from _arrays(each)


@np.errstate(all="ignore")
def _numbers(result: list[Part | str], h: list[Any]) -> list[Any]:
    """Every array that is drawn, with the controls at h."""
    return evaluate([x.node if isinstance(x, Vector) else x for x in _arrays(result)], {"h": h})


def _rounded(values: list[float]) -> list[Any]:
    """Enough digits to draw with. JSON has no NaN or infinity, so those are null."""
    finite = [x for x in values if math.isfinite(x)]
    spread = max(finite, default=0) - min(finite, default=0)
    size = max(map(abs, finite), default=0)
    digits = 5 if spread > 0.05 * size else 15
    rounded = (float(f"{x:.{digits}g}") if math.isfinite(x) else None for x in values)
    return [int(x) if x is not None and x.is_integer() and abs(x) < 1e9 else x for x in rounded]


def specification(function: Callable[..., Any], controls: Mapping[str, Control]) -> dict[str, Any]:
    """Everything that the browser needs. Sliders are traced if they can be, and else sampled."""
    grid = {name: list(c.values) for name, c in controls.items() if c.kind == "choice"}
    traced = [name for name in controls if name not in grid]
    count = math.prod(map(len, grid.values()))
    if count > MOST_SCENES:
        raise ValueError(
            f"The lists of values have {count:,} combinations, and the limit is {MOST_SCENES}. "
            "Shorten them, or make some into sliders: (low, high)."
        )
    scenes, reason = Scenes(function, controls), None
    try:
        every = scenes.every(grid, traced)
    except Untranslatable as error:
        reason = str(error)
        log("live", "The figure is sampled, because %s", reason)
    if reason:
        # A mistake in the function is raised here, on plain numbers, with a plain traceback.
        sliders = [name for name in traced if controls[name].kind == "slider"]
        each = min(max(int((_SAMPLES / count) ** (1 / max(len(sliders), 1))), 2), 41)
        if count * each ** len(sliders) > MOST_SCENES:
            scenes.every({}, [])
            raise ValueError(
                f"The function cannot run in the browser, because {reason}, and it has too many "
                f"controls to compute in advance: the limit is {MOST_SCENES} scenes. Remove some."
            )
        grid |= {name: _with_first(controls[name], each) for name in sliders}
        scenes, traced = Scenes(function, controls), []
        every = scenes.every(grid, traced)
    return {
        "controls": [control.describe(name) for name, control in controls.items()],
        "grid": list(grid.items()),
        "traced": traced,
        "scenes": every,
        "pool": scenes.pool,
        "sampled": reason,
    }


def _with_first(control: Control, count: int) -> list[Any]:
    """Positions along a slider, with its first value in place of the nearest inner one."""
    values = control.positions(count)
    if control.value not in values and len(values) > 2:
        values.remove(min(values[1:-1], key=lambda x: abs(x - control.value)))
    return sorted({*values, control.value})
