"""The layer that gives an array settings of its own: by its spec, and by its precision."""

from typing import Any

from optlab.core.plan import Plan
from optlab.core.step import Call, Result, Step


def own_settings(inner: Step, call: Call) -> Result:
    safe: dict[Any, Plan] = {}
    plans = dict(call.plans)
    for name, slots in call.state["leaves"].items():
        if name in plans:
            w = call.params[name]
            key = id(call.plans[name]), getattr(w, "dtype", None)
            if key not in safe:
                safe[key] = plans[name].with_safe_divisors(w)
            plans[name] = safe[key].with_spec(slots)
    return inner(call._replace(plans=plans))
