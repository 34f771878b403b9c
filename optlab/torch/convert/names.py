"""What torch.optim calls each rule and its settings."""

from collections.abc import Mapping
from typing import Any

from optlab.core.plan import Plan
from optlab.core.registry import RULES
from optlab.dialects import dialect
from optlab.exchange import maths
from optlab.torch.foreign import SLOTS

UNCOUNTED = ("SGD", "Muon")
"""The classes that keep no step count."""

_CLASSES = {RULES[kind.lower()]: kind for kind in SLOTS}
_CLASSES |= {RULES["momentum"]: "SGD", RULES["amsgrad"]: "Adam"}


def arguments_of(kind: str) -> Mapping[str, Any]:
    return dialect("torch").optimizers[kind.lower()].parameters


def class_of(plan: Plan) -> str:
    """The name of the torch.optim class that has this rule."""
    family = maths.family(plan.rule)
    if family not in _CLASSES:
        raise ValueError(
            f"to_torch cannot make torch.optim's {family.__name__}. It makes {', '.join(SLOTS)}. "
            "For any other rule, optlab.torch.create gives a torch optimizer."
        )
    return _CLASSES[family]


def arguments(kind: str, plan: Plan) -> dict[str, Any]:
    """The class's arguments that come nearest to a plan."""
    ours = maths.values(plan)
    get = ours.get
    offered = {k: x for k, x in ours.items() if x is not None} | {
        "betas": (get("beta1"), get("beta2")),
        "amsgrad": maths.family(plan.rule) is RULES["amsgrad"],
        "decoupled_weight_decay": ours["decay_mode"] not in (None, "coupled"),
        "etas": (get("eta_minus"), get("eta_plus")),
        "step_sizes": (get("min_step"), get("max_step")),
        "ns_coefficients": (get("ns_a"), get("ns_b"), get("ns_c")),
        "adjust_lr_fn": "match_rms_adamw" if get("target_rms") else None,
    }
    if kind == "Adafactor":
        offered["beta2_decay"], offered["eps"] = (
            -ours["decay_rate"],
            (get("eps_floor"), get("eps2")),
        )
        offered["d"] = max(get("clip_threshold") or 1.0, 1.0)
    if kind == "SGD" and not get("momentum"):
        offered |= {"nesterov": False, "dampening": 0}
    return {key: offered.get(key, p.default) for key, p in arguments_of(kind).items()}
