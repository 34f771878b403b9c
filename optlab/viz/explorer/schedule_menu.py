"""The schedules that a figure offers for any run. Each peaks at the run's rate and spans the run.

So that they follow the rate and the number of steps, their sliders are shares of those two.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from optlab.arrays import ops
from optlab.arrays.backend import Array, is_symbolic
from optlab.codegen import javascript
from optlab.codegen.trace import argument, entries, translating
from optlab.core.hyper import Hyper
from optlab.core.schedules import Schedule
from optlab.schedules import create
from optlab.viz.explorer.snippets import Template

CONSTANT = "constant"


def _slider(doc: str, low: float, high: float, scale: str = "linear", **bounds: float) -> Hyper:
    return Hyper(None, type(high), doc, bounds, slider=(low, high, scale))


SLIDERS = {
    "warmup": _slider("The share of the run spent warming up.", 0, 0.9, at_least=0, below=1),
    "rise": _slider("The share of the run spent rising.", 0, 1.0, at_least=0, at_most=1),
    "decay": _slider("The share of the run spent decaying.", 0, 1.0, at_least=0, at_most=1),
    "end": _slider("The last rate, as a share of the peak.", 0, 1.0, at_least=0, at_most=1),
    "power": _slider("1 is a straight line.", 0.25, 4.0, "log", above=0),
    "factor": _slider("What the rate is multiplied by.", 1e-4, 0.95, "log", above=0, below=1),
    "cycles": _slider("How many stages or cycles the run has.", 1, 20, at_least=1),
    "patience": _slider("Steps without a better loss that are tolerated.", 0, 200, at_least=0),
    "timescale": _slider(
        "The share of the run at which the rate is down by √2.", 1e-3, 1.0, "log", above=0
    ),
}


def _whole(steps: Array, least: int = 0) -> Array:
    return ops.maximum(ops.floor(steps + 0.5), least)


def _each(steps: Array, cycles: Array) -> Array:
    """The length of a cycle, rounded up so that no further one begins."""
    return -ops.floor(-steps / cycles)


class _Recipe(NamedTuple):
    doc: str
    starts: dict[str, float]
    """Its sliders, and where each starts."""
    make: Callable[..., Any]
    """What follows any warm-up, from the peak, the steps that are left and the other sliders."""


RECIPES = {
    "warmup": _Recipe("Up in a straight line, then level.", {"warmup": 0.1}, lambda peak, n: peak),
    "linear": _Recipe(
        "Down in a straight line.",
        {"warmup": 0.0, "end": 0.0},
        lambda peak, n, end: create("linear", peak, steps=n, end=end * peak),
    ),
    "cosine": _Recipe(
        "Down along half a cosine wave.",
        {"warmup": 0.0, "end": 0.0},
        lambda peak, n, end: create("cosine", peak, steps=n, end=end * peak),
    ),
    "polynomial": _Recipe(
        "Down as a power of the time that is left.",
        {"warmup": 0.0, "end": 0.0, "power": 2.0},
        lambda peak, n, end, power: create(
            "polynomial", peak, steps=n, end=end * peak, power=power
        ),
    ),
    "exponential": _Recipe(
        "Smoothly down, by the factor over the whole run.",
        {"warmup": 0.0, "factor": 0.01},
        lambda peak, n, factor: create("exponential", peak, factor=factor, every=n),
    ),
    "inverse_sqrt": _Recipe(
        "Down as one over the root of the step.",
        {"warmup": 0.0, "timescale": 0.05},
        lambda peak, n, timescale: create("inverse_sqrt", peak, every=_whole(timescale * n, 1)),
    ),
    "step": _Recipe(
        "Cut by the factor after each stage.",
        {"warmup": 0.0, "cycles": 3, "factor": 0.1},
        lambda peak, n, cycles, factor: create("step", peak, every=_each(n, cycles), factor=factor),
    ),
    "wsd": _Recipe(
        "Warm up, stay level, and decay at the end.",
        {"warmup": 0.1, "decay": 0.2},
        lambda peak, n, decay: create("wsd", peak, steps=n, decay=_whole(decay * n)),
    ),
    "one_cycle": _Recipe(
        "Up from a 25th of the peak, and down to zero.",
        {"rise": 0.3},
        lambda peak, n, rise: create("one_cycle", peak, steps=n, rise=rise),
    ),
    "cyclic": _Recipe(
        "Up from zero and down again, several times.",
        {"cycles": 4},
        lambda peak, n, cycles: create("cyclic", peak, up=n / cycles / 2),
    ),
    "restarts": _Recipe(
        "A cosine decay that starts again, several times.",
        {"warmup": 0.0, "cycles": 3},
        lambda peak, n, cycles: create("restarts", create("cosine", peak, steps=_each(n, cycles))),
    ),
    "plateau": _Recipe(
        "Cut by the factor whenever the loss stops falling.",
        {"factor": 0.1, "patience": 10},
        lambda peak, n, factor, patience: create("plateau", peak, factor=factor, patience=patience),
    ),
}


def schedule(name: str, peak: Array, steps: Array, sliders: Mapping[str, Array]) -> Any:
    """A recipe's schedule. A slider that is missing or None is where the recipe starts it."""
    recipe = RECIPES[name]
    values = {k: x if sliders.get(k) is None else sliders[k] for k, x in recipe.starts.items()}
    share = values.pop("warmup", 0.0)
    if not is_symbolic(share) and share == 0:
        return recipe.make(peak, steps, **values)
    rising = _whole(share * steps)
    rest = recipe.make(peak, ops.maximum(steps - rising, 1), **values)
    return create("warmup", rest, steps=rising)


def _source(value: Any, numbers: list[Any]) -> Template:
    """Python for a traced schedule. What is not yet known is added to `numbers`."""
    if is_symbolic(value):
        numbers.append(entries(value).item())
        return [{"number": len(numbers) - 1}]
    if not isinstance(value, Schedule):
        return [repr(value)]
    parts: Template = [f"optlab.schedules.create({value.name!r}"]
    for key, x in value.settings.items():
        if is_symbolic(x) or x != value.hypers[key].default:
            parts += [f", {key}=", *_source(x, numbers)]
    return [*parts, ")"]


def _function(parameters: list[str], outputs: Any) -> str:
    return javascript.function(parameters, [entries(x).item() for x in outputs])


@translating()
def _program(name: str) -> dict[str, Any]:
    """`h` is the peak, the steps and the sliders. `s` is a step or a loss, and then the memory."""
    starts = RECIPES[name].starts
    peak, steps, *rest = (argument("h", (), i) for i in range(2 + len(starts)))
    sliders = dict(zip(starts, rest, strict=True))
    traced = schedule(name, peak, steps, sliders)
    first = argument("s", (), 0)
    memory = {key: argument("s", (), i + 1) for i, key in enumerate(traced.init())}
    observed = traced.observe(memory, first)
    numbers: list[Any] = []
    return {
        "doc": RECIPES[name].doc,
        "starts": starts,
        "at": _function(["s", "h"], [traced.at(first, memory)]),
        "init": _function([], traced.init().values()),
        "observe": _function(["s", "h"], [observed[key] for key in memory]),
        "code": _source(traced, numbers),
        "code_without_warmup": _source(
            schedule(name, peak, steps, sliders | {"warmup": 0}), numbers
        ),
        "numbers": javascript.function(["h"], numbers),
    }


@functools.cache
def programs() -> dict[str, Any]:
    """Every recipe as JavaScript, with the Python that makes it."""
    return {name: _program(name) for name in RECIPES}
