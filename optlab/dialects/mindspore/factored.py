"""MindSpore's AdaFactor."""

from typing import Any

from optlab.dialects.library import Recipe, number, recipe, unpack, warn_ignored
from optlab.dialects.mindspore import mindspore, require
from optlab.dialects.quirks import factored as quirks
from optlab.dialects.quirks.schedules import FiniteTable
from optlab.rules.adafactor import Adafactor


@mindspore.optimizer("adafactor")
def adafactor(
    learning_rate: Any = None,
    eps: Any = (1e-30, 1e-3),
    clip_threshold: Any = 1.0,
    decay_rate: Any = 0.8,
    beta1: Any = 0.9,
    weight_decay: Any = 0.0,
    scale_parameter: Any = True,
    relative_step: Any = True,
    warmup_init: Any = False,
    compression: Any = False,
    loss_scale: Any = 1.0,
) -> Recipe:
    eps1, eps2 = unpack("eps", eps, 2)
    require(float, clip_threshold=clip_threshold, decay_rate=decay_rate, weight_decay=weight_decay)
    require(float, **{"eps[0]": eps1, "eps[1]": eps2})
    require(
        bool, scale_parameter=scale_parameter, relative_step=relative_step, compression=compression
    )
    if relative_step and learning_rate is not None:
        raise ValueError("learning_rate is given, but relative_step sets its own. Set it to False.")
    if not relative_step and learning_rate is None:
        raise ValueError("relative_step=False needs a learning_rate. Give one.")
    if warmup_init and not relative_step:
        raise ValueError("warmup_init warms up the relative step. Set relative_step=True.")
    if number("loss_scale", loss_scale, above=0) != 1:
        warn_ignored("MindSpore", "loss_scale")
    if relative_step:
        learning_rate = 1e-6 if warmup_init else 1e-2
    if scale_parameter and not isinstance(learning_rate, int | float):
        warn_ignored("MindSpore", "scale_parameter", "when the rate is a list, tensor or schedule")
        scale_parameter = False
    made = recipe(
        Adafactor,
        warmup_init and quirks.RisingRate,
        not relative_step and quirks.UncappedRate,
        not scale_parameter and quirks.AbsoluteStep,
        compression and quirks.CompressedAverage,
        weight_decay and (relative_step or scale_parameter) and quirks.DecayByStepSize,
        lr=_rate(learning_rate),
        decay_rate=number("decay_rate", decay_rate, above=0, below=1),
        eps1=eps1,
        eps2=eps2,
        clip_threshold=clip_threshold,
        weight_decay=number("weight_decay", weight_decay, at_least=0, below=1) or None,
    )
    return made.plus(quirks.AveragedStep, momentum=beta1) if beta1 else made


def _rate(value: Any) -> Any:
    """The rate, with any sequence or vector of rates as a table that can run out."""
    if not (isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1):
        return value
    rates = [number(f"learning_rate[{i}]", x, at_least=0) for i, x in enumerate(value)]
    return FiniteTable(values=rates)
