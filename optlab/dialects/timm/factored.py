"""timm's two Adafactors."""

from typing import Any

from optlab.core.schedules import as_schedule, peak
from optlab.dialects.library import Recipe, choice, number, recipe, unpack, warn_ignored
from optlab.dialects.quirks import factored as quirks
from optlab.dialects.timm import CAUTIOUS, CORRECTED, decay_mode, timm
from optlab.rules.adafactor import Adafactor, BigVisionAdafactor


@timm.optimizer("adafactor", cadafactor={"caution": True, "betas": (0.9, 0.999)})
def adafactor(
    lr: Any = None,
    eps: Any = 1e-30,
    eps_scale: Any = 1e-3,
    clip_threshold: Any = 1.0,
    decay_rate: Any = -0.8,
    betas: Any = None,
    weight_decay: Any = 0.0,
    scale_parameter: Any = True,
    warmup_init: Any = False,
    min_dim_size_to_factor: Any = 16,
    caution: Any = False,
) -> Recipe:
    shortest = number("min_dim_size_to_factor", min_dim_size_to_factor, at_least=0) + 1
    made = recipe(
        Adafactor,
        quirks.LeadingAxes,
        decay_rate=-number("decay_rate", decay_rate, at_most=0),
        eps1=eps,
        clip_threshold=clip_threshold,
        min_side=shortest,
        weight_decay=weight_decay or None,
    )
    if lr is None:
        made = made.plus(
            warmup_init and quirks.RisingRate,
            not scale_parameter and quirks.AbsoluteStep,
            weight_decay and quirks.DecayByStepSize,
            lr=1e-6 if warmup_init else 1e-2,
            eps2=eps_scale,
        )
    elif warmup_init:
        raise ValueError("warmup_init=True warms up timm's own relative rate. Leave lr out.")
    else:
        made = made.plus(quirks.UncappedRate, quirks.AbsoluteStep, lr=lr)
        if eps_scale != 1e-3:
            warn_ignored("timm", "eps_scale", "when lr is given")
    if betas is not None:
        beta1, _ = unpack("betas", betas, 2)
        return made.plus(quirks.AveragedStep, momentum=beta1, cautious=caution)
    if caution:
        warn_ignored("timm", "caution", "without betas")
    return made


@timm.optimizer(
    "adafactorbv",
    adafactorbvc=CORRECTED,
    cadafactorbv=CAUTIOUS,
    cadafactorbvc=CAUTIOUS | CORRECTED,
)
def adafactorbv(
    lr: Any = 1.0,
    min_dim_size_to_factor: Any = 16,
    decay_rate: Any = 0.8,
    decay_offset: Any = 0,
    beta2_cap: Any = 0.999,
    momentum: Any = 0.9,
    momentum_dtype: Any = "bfloat16",
    eps: Any = None,
    weight_decay: Any = 0.0,
    clipping_threshold: Any = None,
    unscaled_wd: Any = False,
    caution: Any = False,
    corrected_weight_decay: Any = False,
) -> Recipe:
    made = recipe(
        BigVisionAdafactor,
        quirks.LargestAxes,
        lr=lr,
        decay_rate=decay_rate,
        eps1=1e-30 if eps is None else eps,
        clip_threshold=clipping_threshold,
        min_side=min_dim_size_to_factor or 1,
        momentum=momentum or 0.0,
        beta2_cap=beta2_cap,
        cautious=caution and momentum is not None,
        weight_decay=weight_decay or None,
        decay_mode=decay_mode(corrected_weight_decay),
    )
    if unscaled_wd:
        level = peak(as_schedule(lr) or lr) if corrected_weight_decay else None
        made = made.plus(decay_mode="unscaled", peak_lr=level)
    if decay_offset:
        made = made.plus(quirks.OffsetMemory, decay_offset=decay_offset)
    dtype = str(momentum_dtype).removeprefix("torch.")
    choice("momentum_dtype", dtype, "bfloat16", "float16", "float32", "float64")
    if momentum is not None and dtype.endswith("16"):
        made = made.plus(quirks.HalfPrecisionMomentum, momentum_dtype=dtype)
    if momentum is None and caution:
        warn_ignored("timm", "caution", "without momentum")
    return made
