"""What optax calls each rule, its settings and its slots."""

from typing import Any

from optlab.core.optimizer import Optimizer
from optlab.core.plan import Plan
from optlab.core.registry import RULES
from optlab.dialects import dialect
from optlab.dialects.quirks import adagrad, adam, adam_variants, factored
from optlab.exchange import maths

_MOMENTS = {"mu": "m", "nu": "v"}
SLOTS: dict[str, dict[str, str]] = {
    "EmaState": {"ema": "m"},
    "FactoredState": {"v_row": "row", "v_col": "column", "v": "v"},
    "ScaleByAdaDeltaState": {"e_g": "v", "e_x": "u"},
    "ScaleByAdamState": _MOMENTS,
    "ScaleByAmsgradState": _MOMENTS | {"nu_max": "v_max"},
    "ScaleByBeliefState": _MOMENTS,
    "ScaleByLionState": {"mu": "m"},
    "ScaleByRmsState": {"nu": "v"},
    "ScaleByRmsWithCountState": {"nu": "v"},
    "ScaleByRssState": {"sum_of_squares": "v"},
    "ScaleByRStdDevState": {"mu": "g_mean", "nu": "v"},
    "ScaleByRStdDevWithCountState": {"mu": "g_mean", "nu": "v"},
    "TraceState": {"trace": "m"},
}
"""For each of optax's states that holds arrays, our slot for each of its fields."""

CLOCKS = (
    "InjectHyperparamsState",
    "InjectStatefulHyperparamsState",
    "ScaleByScheduleState",
    "WeightDecaySchedule",
    "WrappedScheduleState",
)
"""The states whose count is the one that schedules read."""

WRAPPERS = ("MaskedState", "MultiTransformState", "PartitionState")

_SHARED_NAMES = """adabelief adadelta adafactor adagrad adam adamax amsgrad lamb lion nadam radam
    rmsprop sgd yogi"""
_ALIASES = {RULES[name]: name for name in _SHARED_NAMES.split()} | {RULES["momentum"]: "sgd"}


def kind_of(node: Any) -> str:
    """optax exports only some of its states' classes, so they are known by their names."""
    return type(node).__name__


def is_clock(node: Any) -> bool:
    return kind_of(node) in CLOCKS


def alias(opt: Optimizer, plan: Plan) -> str:
    """The name of the optax function that has this rule."""
    family = maths.family(plan.rule)
    if family not in _ALIASES:
        raise ValueError(
            f"The state of {opt.label} cannot be converted to or from optax's. These can: "
            f"{', '.join(sorted({*_ALIASES.values(), 'adamw', 'adamaxw', 'nadamw'}))}. "
            "For any other rule, optlab.jax.as_optax gives an optax transformation."
        )
    name = _ALIASES[family]
    decays = maths.values(plan)["decay_mode"] not in (None, "coupled") or opt.name.endswith("w")
    return f"{name}w" if decays and name in ("adam", "adamax", "nadam") else name


def arguments(opt: Optimizer, plan: Plan, free: bool) -> dict[str, Any]:
    """The function's arguments that come nearest to a plan.

    Nothing in a state shows where optax's RMSprop puts ε. Unless the caller is `free` to choose,
    because the transformation is at hand or was named, optax's default is assumed.
    """
    rule, ours, name = plan.rule, maths.values(plan), alias(opt, plan)
    get, given = ours.get, opt.arguments if opt.like == "optax" else {}
    offered = {k: x for k, x in ours.items() if x is not None} | {
        "learning_rate": ours["lr"],
        "b1": get("beta1"),
        "b2": get("beta2"),
        "decay": get("alpha"),
        "bias_correction": isinstance(rule, adagrad.CorrectedAverages),
        "bias_correction_mu": not isinstance(rule, adam.UncorrectedM),
        "bias_correction_nu": not isinstance(rule, adam.UncorrectedV),
        "eps_in_sqrt": isinstance(rule, adagrad.EpsInAverage) or not (free or given),
        "nesterov": bool(get("nesterov"))
        or name.startswith("nadam")
        or isinstance(rule, adagrad.NesterovRoll | adam.DozatNesterov),
    }
    if name == "adabelief" and not isinstance(rule, adam_variants.SeparateFloor):
        offered["eps_root"] = ours["eps"]
    if name == "adafactor":
        is_clipped = not isinstance(rule, factored.Unclipped)
        offered |= {
            "min_dim_size_to_factor": ours["min_side"],
            "multiply_by_parameter_scale": not isinstance(rule, factored.AbsoluteStep),
            "clipping_threshold": get("clip_threshold") if is_clipped else None,
            "weight_decay_rate": ours["weight_decay"],
            "eps": ours["eps1"],
            "factored": not isinstance(rule, factored.Unfactored),
            "dtype_momentum": given.get("dtype_momentum", "float32"),
        }
        if opt.like == "optax" and given.get("learning_rate") is None and ours["lr"] == 1:
            offered["learning_rate"] = None
    # To optax, None leaves a stage out of the chain, and 0 keeps it in.
    for key in ("momentum", "weight_decay_rate", *(["weight_decay"] * (name == "adabelief"))):
        if not offered.get(key):
            offered[key] = 0.0 if given.get(key) == 0 else None
    taken = dialect("optax").optimizers[name].parameters
    return {key: x for key, x in offered.items() if key in taken}
