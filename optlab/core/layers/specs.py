"""The layer that gives an array settings of its own: by its spec, and by its precision."""

from typing import Any

from optlab.core.plan import Plan
from optlab.core.specs import DECAY
from optlab.core.step import Call, Result, Step


def own_settings(inner: Step, call: Call) -> Result:
    made: dict[Any, Plan] = {}
    plans = dict(call.plans)
    for name, slots in call.state["leaves"].items():
        if name in plans:
            w = call.params[name]
            # Leaves with the same marks go on sharing a plan, and so step in one batch.
            marks = name if DECAY in slots else tuple(slots)
            key = id(call.plans[name]), getattr(w, "dtype", None), marks
            if key not in made:
                made[key] = plans[name].with_safe_divisors(w).with_spec(slots)
            plans[name] = made[key]
    return inner(call._replace(plans=plans))
