"""Two classes of points in a plane, and an MLP with one output that learns to tell them apart."""

from typing import Any, ClassVar

import numpy as np

from optlab import ops, random
from optlab.arrays.backend import Array
from optlab.arrays.tree import Tree
from optlab.core.hyper import hyper
from optlab.problems.data import Examples
from optlab.problems.supervised import MLP

_EACH = 200
"""The points of each class in a pattern."""

FEWEST_TO_SPLIT = 30
"""With fewer points, each one shapes the answer, and a score on a handful of them says little."""


class Plane(MLP):
    """The output is a logit: above zero it says class 1, and otherwise class 0."""

    hidden = (16, 16)
    activation = "tanh"
    batch_size = 32

    def check_setting(self, name: str, value: Any) -> Any:
        value = super().check_setting(name, value)
        if isinstance(value, Examples):
            if value.x.shape[1:] != (2,):
                raise ValueError(
                    f"The inputs in {name} have shape {value.x.shape}. Give each point as a row "
                    '(x, y), or use the problem "mlp".'
                )
            if value.y.ndim != 1 or not set(value.y.tolist()) <= {0, 1}:
                raise ValueError(
                    f"Label each point in {name} with 0 or 1. For other labels, use the problem "
                    '"mlp".'
                )
        return value

    def _classifies(self, y: np.ndarray) -> bool:
        return False  # That would give each class an output of its own.

    def _score(self, out: Array, y: Array) -> tuple[Array, Array]:
        """The cross-entropy and its gradient, from an exponential that cannot overflow."""
        says_one = out.real > 0
        odds = ops.exp(ops.where(says_one, -out, out))
        chance = ops.where(says_one, 1.0, odds) / (1 + odds)
        losses = ops.log(1 + odds) + out * ops.where(says_one, 1 - y, -y)
        count = ops.sum(ops.ones_like(y))  # Unlike len(y), a trace of this serves any batch size.
        return ops.sum(losses) / count, (chance - y) / count

    def metrics(self, params: Tree, batch: Tree) -> dict[str, Array]:
        y = batch["y"]
        accuracy = ops.mean(ops.where(self.predict(params, batch["x"]) > 0, y, 1 - y))
        return super().metrics(params, batch) | {"accuracy": accuracy}


def _four_clusters() -> tuple[np.ndarray, np.ndarray]:
    centres = np.tile([(1.4, 1.4), (-1.4, 1.4), (-1.4, -1.4), (1.4, -1.4)], (10, 1))
    xy = centres + random.normal(0, centres.shape, std=0.45, name="clusters")
    return xy.round(2), np.arange(len(xy)) % 2


class Points(Plane):
    """A reader's own points. By default, four clusters that no straight line can split.

    Of fewer than 30 points none is held out, unless `validation` asks for it.
    """

    name = "points"
    title = "Points"

    def __init__(self, data: Any = None, **values: Any) -> None:
        data = self.check_setting("data", _four_clusters() if data is None else data)
        if len(data.x) < FEWEST_TO_SPLIT:
            values.setdefault("validation", 0.0)
        super().__init__(data=data, **values)


class Pattern(Plane):
    """Two curves, one for each class, whose points are scattered by `noise`."""

    labels: ClassVar[np.ndarray] = np.repeat([0, 1], _EACH)

    noise: float = hyper(0.1, "How far the points are scattered.", at_least=0, slider=(0, 1))

    def __init__(self, **values: Any) -> None:
        if "data" in values:
            raise TypeError(f'{self.title} has its own data. Pass yours to the problem "points".')
        noise = self.check_setting("noise", values.get("noise", self.hypers["noise"].default))
        super().__init__(data=(self.clean() + noise * self.scatter(), self.labels), **values)

    @property
    def settings(self) -> dict[str, Any]:
        return {name: x for name, x in super().settings.items() if name != "data"}

    @staticmethod
    def curves(along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each class's points as complex numbers, for `along` from 0 to 1."""
        raise NotImplementedError

    # Both of these are rounded, since a page that trains the network carries them as text.
    @classmethod
    def clean(cls) -> np.ndarray:
        """The points before any noise."""
        z = np.concatenate(cls.curves(np.arange(_EACH) / _EACH))
        return np.stack([z.real, z.imag], axis=1).round(3)

    @staticmethod
    def scatter() -> np.ndarray:
        """How a noise of 1 moves each point. No seed changes it, so all runs face the same test."""
        return random.normal(0, (2 * _EACH, 2), name="scatter").round(3)


class Spirals(Pattern):
    """Two arms that wind round each other. A network must bend its boundary many times."""

    name = "spirals"
    title = "Spirals"

    @staticmethod
    def curves(along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        arm = (0.25 + 2.45 * along) * np.exp(3j * np.pi * along)
        return arm, -arm


class Moons(Pattern):
    """Two half circles that hook into each other."""

    name = "moons"
    title = "Moons"

    @staticmethod
    def curves(along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moon = 1.7 * (np.exp(1j * np.pi * along) - 0.5 - 0.25j)
        return moon, -moon


class Circles(Pattern):
    """One ring inside another."""

    name = "circles"
    title = "Circles"

    @staticmethod
    def curves(along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ring = np.exp(2j * np.pi * along)
        return 2.3 * ring, 1.2 * ring


PATTERNS = (Spirals, Moons, Circles)
