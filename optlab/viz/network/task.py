"""What a network's figure trains: the menus that choose it, and the problem that they describe."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from optlab.arrays.random import key_of
from optlab.core.hyper import Hyper
from optlab.errors import nearest
from optlab.problems.data import Examples
from optlab.problems.plane import FEWEST_TO_SPLIT, PATTERNS, Pattern, Plane, Points
from optlab.viz import controls
from optlab.viz.explorer.knobs import Knob
from optlab.viz.network.layers import Architectures
from optlab.viz.widget import Check

MOST_POINTS = 1000
WHOLE_BATCH = "all"

_MODELS: dict[str, Any] = {model.name: model for model in (*PATTERNS, Points)}
_BATCH_SIZES, _SEEDS = (1, 2, 4, 8, 16, 32, 64, 128), range(10)
_STEPS = Hyper(
    2000, int, "Length of each run.", {"at_least": 1, "at_most": 100_000}, (), (100, 20_000, "log")
)
_NOISE = dataclasses.replace(Pattern.hypers["noise"], bounds={"at_least": 0, "at_most": 100})


def _menu(trait: str, label: str, doc: str, values: Iterable[Any], value: Any) -> dict[str, Any]:
    return controls.describe("menu", trait, label, doc, values=list(values), value=value)


def _rows(model: Points) -> list[list[float]]:
    """The points as the page holds them: x, y and the class."""
    return [[*xy, int(y)] for xy, y in zip(model.data.x.tolist(), model.data.y, strict=True)]


def _check_points(name: str, value: Any) -> list[list[float]]:
    try:
        rows = np.array(value, float).reshape(len(value), 3)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be rows of (x, y, class). {error}") from error
    if not (np.isfinite(rows).all() and np.isin(rows[:, 2], (0, 1)).all()):
        raise ValueError(f"In {name}, x and y must be finite, and each class 0 or 1.")
    if len(rows) > MOST_POINTS:
        raise ValueError(
            f"The page takes {MOST_POINTS} points, not {len(rows)}. Pass a sample of them, or "
            "train with optlab.run."
        )
    return [[x, y, int(label)] for x, y, label in rows.tolist()]


class Task:
    """The problems that a figure offers, starting from the model `first`."""

    def __init__(self, first: Plane, steps: int | None = None, is_fixed: bool = False) -> None:
        self.first, self.architectures = first, Architectures(first.hidden, is_fixed)
        for key in ("dropout", "augment", "dtype", "init_value"):
            if (value := first.settings[key]) != first.hypers[key].default:
                raise ValueError(
                    f"The page cannot train with {key}={value!r}. Leave {key} out of the problem, "
                    "or train with optlab.run."
                )
        if isinstance(first.validation, Examples):
            raise ValueError("The page holds out a share of the points. Pass validation=0.2.")
        self.steps = _STEPS.check("steps", _STEPS.default if steps is None else steps)
        self.points = _check_points("data", _rows(first if type(first) is Points else Points()))
        self.share, self.fewest_to_split = first.validation or 0.0, FEWEST_TO_SPLIT
        if len(self.points) < FEWEST_TO_SPLIT:
            if self.share:  # The reader has asked to split even these few.
                self.fewest_to_split = len(self.points)
            else:  # They can grow, or give way to a pattern.
                self.share = first.hypers["validation"].default
        self.seeds = sorted({*_SEEDS, first.seed})
        if abs(first.seed) >= 2**53:
            raise ValueError(f"The page cannot hold the seed {first.seed}. Pass one such as 0.")

    def menus(self) -> list[dict[str, Any]]:
        first, layers = self.first, self.architectures
        sizes = [*sorted({*_BATCH_SIZES, first.batch_size or 1}), WHOLE_BATCH]
        activation = first.hypers["activation"]
        shape = [
            _menu("width", "width", "Units in a hidden layer.", layers.widths, first.hidden[0]),
            _menu("depth", "depth", "Hidden layers.", layers.depths, len(first.hidden)),
        ]
        return [
            _menu("problem", "data", "The points to tell apart.", _MODELS, first.name),
            *([] if layers.is_fixed else shape),
            _menu("activation", "activation", activation.doc, activation.choices, first.activation),
            _menu("batch_size", "batch", "Points a step.", sizes, first.batch_size or WHOLE_BATCH),
            _menu(
                "seed", "seed", "Gives the first weights and the batches.", self.seeds, first.seed
            ),
        ]

    def sliders(self) -> list[Knob]:
        noise = _NOISE.check("noise", self.first.settings.get("noise", _NOISE.default))
        return [
            Knob((), _NOISE, noise, "noise", "noise"),
            Knob((), _STEPS, self.steps, "steps", "steps"),
        ]

    def controls(self) -> dict[str, tuple[Any, Check]]:
        """The first value and the check of each trait."""
        menus = {menu["trait"]: menu for menu in self.menus()}

        def choose(name: str, value: Any) -> Any:
            value = WHOLE_BATCH if name == "batch_size" and value is None else value
            values = menus[name]["values"]
            if value not in values:
                hint = nearest(value, values) if name == "problem" else f"Choose from {values}."
                raise ValueError(f"The figure has no {name} {value!r}. {hint}")
            return values[values.index(value)]

        return {
            **{name: (menu["value"], choose) for name, menu in menus.items()},
            **{knob.trait: (knob.value, knob.hyper.check) for knob in self.sliders()},
            "points": (self.points, _check_points),
        }

    def options(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The keywords of `optlab.problem`, for these values of the traits."""
        layers, size, rows = self.architectures, settings["batch_size"], settings["points"]
        data = [row[:2] for row in rows], [row[2] for row in rows]
        is_drawn = settings["problem"] == Points.name
        return {
            **({"data": data} if is_drawn else {"noise": settings["noise"]}),
            "hidden": layers.hidden
            if layers.is_fixed
            else (settings["width"],) * settings["depth"],
            "activation": settings["activation"],
            "batch_size": None if size == WHOLE_BATCH else size,
            "validation": 0 if is_drawn and len(rows) < self.fewest_to_split else self.share,
            "seed": settings["seed"],
        }

    def model(self, settings: Mapping[str, Any]) -> Plane:
        return _MODELS[settings["problem"]](**self.options(settings))

    def spec(self) -> dict[str, Any]:
        """What the page needs to make the same points, first weights and batches as the model."""
        names = ["order", *self.architectures.names]
        return self.architectures.spec() | {
            "menus": self.menus(),
            "sliders": [knob.control() for knob in self.sliders()],
            "patterns": {each.name: each.clean().tolist() for each in PATTERNS},
            "scatter": Pattern.scatter().tolist(),
            "labels": Pattern.labels.tolist(),
            "points": self.points,
            "most_points": MOST_POINTS,
            "validation": self.share,
            "fewest_to_split": self.fewest_to_split,
            "split_key": key_of(0, "split"),
            "keys": {str(seed): {k: key_of(seed, k) for k in names} for seed in self.seeds},
        }
