"""AXLearn's Adafactor, which factors the axes that a parameter's spec labels."""

from typing import Any, ClassVar

from optlab.arrays.backend import Array
from optlab.arrays.linalg import ones
from optlab.core.hyper import hyper
from optlab.core.modifiers import WeightDecay
from optlab.core.quirks import quirk
from optlab.core.rule import Slots, Update
from optlab.dialects.axlearn import axlearn
from optlab.dialects.library import Recipe, recipe
from optlab.dialects.quirks import factored as quirks
from optlab.ops import ratio, rms, sum, zeros_like
from optlab.rules.adafactor import Adafactor, Axes, Factored


@quirk("Factored.LabelledAxes")
class LabelledAxes(Factored):
    """Only an array whose spec labels a row axis and a column axis is factored."""

    def matrices(self, w: Array) -> list[tuple[int, int]]:
        return []


@quirk("Factored.GivenMemory")
class GivenMemory(Factored):
    """The averages decay at a given rate, from zero and with no correction for that."""

    beta2: float = hyper(
        0.999, "Decay of the averages.", at_least=0, at_most=1, slider=(0, 0.9999, "log1m")
    )

    def beta(self, t: Array) -> Array:
        return self.beta2


@quirk("Factored.DroppedAxes")
class DroppedAxes(Factored):
    """Each array has the slots v, v_row and v_col, which are named for the axis that they lack.

    Those that it does not use hold a single zero.
    """

    def init(self, w: Array) -> Slots:
        unused = dict.fromkeys(("v", "v_row", "v_col"), zeros_like(ones((1,), w)))
        return unused | _theirs(super().init(w), self.factored(w))

    def direction(self, g: Array, t: Array, slots: Slots) -> Update:
        if (axes := self.factored(g)) is None:
            ours = {"v": slots["v"]}
        else:
            row, column = slots["v_col"][_at(axes[1], None)], slots["v_row"][_at(axes[0], None)]
            ours = {"row": row, "column": column}
        u, new = super().direction(g, t, ours)
        return u, slots | _theirs(new, axes)


def _at(axis: int, index: int | None) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, index)


def _theirs(slots: Slots, axes: Axes) -> Slots:
    if axes is None:
        return slots
    others = {k: x for k, x in slots.items() if k not in ("row", "column")}
    return others | {
        "v_row": slots["column"][_at(axes[0], 0)],
        "v_col": slots["row"][_at(axes[1], 0)],
    }


@quirk("Factored.ReportedNorm")
class ReportedNorm(Factored):
    """The root mean square of u before clipping is kept, for a learner's summaries."""

    reported: ClassVar[tuple[str, ...]] = ("norm",)

    def init(self, w: Array) -> Slots:
        return super().init(w) | {"norm": zeros_like(sum(w))}

    def direction(self, g: Array, t: Array, slots: Slots) -> Update:
        u, new = super().direction(g, t, slots)
        return u, new | {"norm": rms(ratio(g, self.root(new, self.factored(g)), 0.0))}


@quirk("WeightDecay.DecayByRatePower")
class DecayByRatePower(WeightDecay):
    """Weight decay is multiplied by a power of the rate."""

    rate_exponent: float = hyper(1.0, "The power of lr in the weight decay.", slider=(0, 2))

    def rate(self, rule: Any) -> Array:
        if self.decay_mode == "unscaled":
            return super().rate(rule)
        rate = self.weight_decay * rule.lr**self.rate_exponent
        return rate if self.peak_lr is None else rate * ratio(rule.lr, self.peak_lr, 0.0)


@axlearn.optimizer(
    "adafactor",
    refused={
        "dtype_momentum": None,
        "weight_decay_per_param_scale": None,
        "apply_scale_by_trust_ratio": False,
    },
)
def adafactor(
    learning_rate: Any,
    b1: Any,
    b2: Any,
    multiply_by_parameter_scale: bool,
    clipping_threshold: Any,
    weight_decay: Any = None,
    weight_decay_scale_by_learning_rate_exponent: Any = None,
    eps: Any = 1e-30,
    factored: bool = True,
) -> Recipe:
    made = recipe(
        Adafactor,
        DroppedAxes,
        quirks.Unclipped if clipping_threshold is None else ReportedNorm,
        LabelledAxes if factored else quirks.Unfactored,
        GivenMemory,
        quirks.UncappedRate,
        not multiply_by_parameter_scale and quirks.AbsoluteStep,
        lr=learning_rate,
        beta2=b2,
        eps1=eps,
    )
    if clipping_threshold is not None:
        made = made.plus(clip_threshold=clipping_threshold)
    if b1 is not None:
        made = made.plus(quirks.AveragedStep, momentum=b1)
    if weight_decay is None:
        return made
    if (exponent := weight_decay_scale_by_learning_rate_exponent) is None:
        raise ValueError(
            "weight_decay needs weight_decay_scale_by_learning_rate_exponent, the power of the "
            "rate that multiplies it. Pass 1.0 for AdamW's decay, or 0.0 to ignore the rate."
        )
    if exponent == 1:
        return made.plus(weight_decay=weight_decay)
    return made.plus(DecayByRatePower, weight_decay=weight_decay, rate_exponent=exponent)
