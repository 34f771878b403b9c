"""One step over the leaves of a tree, each by its own plan.

What needs the whole tree comes first: SAM, skipping, accumulating and clipping by norm. After that
each leaf steps alone, in `leaf`, unless the rule itself sees the whole tree.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from optlab.core import hessian, idle, ops, precision, stages, tree
from optlab.core.arrays import like
from optlab.core.backend import Array, is_symbolic
from optlab.core.bundle import Bundle, part
from optlab.core.modifiers import Accumulate, Maximize, SharpnessAware, SkipNonFinite, WeightDecay
from optlab.core.plan import Plan, Pool, merged, pools, stage
from optlab.core.random import KEY
from optlab.core.rule import Objective, Slots
from optlab.core.state import Leaves, State, rule_slots, split

TreeObjective = Callable[[Leaves], tuple[Array, Leaves]]
Job = tuple[Plan, Array, Array, Slots]
Fast = Callable[[dict[str, Job]], Mapping[str, tuple[Array, Slots]]]
"""Does the work of `leaf` for any of the jobs, and returns the results of those that it took."""


def step(
    plans: Mapping[str, Plan],
    params: Leaves,
    grads: Leaves,
    state: State,
    loss: Array,
    objective: TreeObjective,
    hvp: Callable[[Leaves], Leaves] | None = None,
    fast: Fast | None = None,
    changes: bool = False,
) -> tuple[Leaves, State]:
    """The new parameters and state. Leaves with no plan, gradient or entries stay as they are.

    One with no gradient still gets what `accumulate` has gathered for it. With `changes`, the
    result holds what to add to each parameter in place of its new value. Call it within
    `backend.working_precision`.
    """
    names = [name for name, g in grads.items() if name in plans and 0 not in g.shape]
    still = {name: ops.zeros_like(w) for name, w in params.items()} if changes else params
    count = {"step": state["shared"]["step"] + 1}
    absent = idle.among(plans, params, grads, state)
    joined = idle.joining(plans, absent, state)
    if not names and all(moves is False for moves in joined.values()):
        return still, _without_gradients(plans, params, absent, state, loss, count)
    if joined:
        zeros = {name: ops.zeros_like(precision.detached(params[name])) for name in joined}
        names, grads = sorted([*names, *joined]), grads | zeros
        objective, hvp = idle.completed(objective, hvp, zeros)
    own = _own_plans(plans, names, params, state)
    whole = own[0].rule.whole_tree
    together = _together(own, whole or loss is not None)
    if together and not whole and loss is None and hasattr(fast, "apart"):
        # Once the compiled path has measured the norm, each leaf can clip by itself.
        apart = fast.apart(_jobs(names, own, params, grads, state), together)  # type: ignore[union-attr]
        own, together = (apart, []) if apart else (own, together)
    own = _after(together, own) if together else own

    # A gate can call the step off. Each is listed with the state that holds if it does.
    gates: list[tuple[Array, State]] = []
    if together or whole:
        w = Bundle(precision.read(params[name], state["leaves"][name]) for name in names)
        g = Bundle(precision.widen(grads[name], params[name]) for name in names)
        plain = functools.partial(_evaluate, objective, params, names)
        evaluate: Any = plain
        for pool in together:
            modifier = pool.modifier
            if isinstance(modifier, SharpnessAware) and len(joined) == len(names):
                continue  # This call has no gradient to look along.
            loss, g = _redefine(pool, w, loss, g)
            g = _put(g, pool, modifier.gradient(_take(w, pool), _take(g, pool), evaluate))
            evaluate = functools.partial(_redefined, pool, evaluate)
            if isinstance(modifier, SkipNonFinite):
                gates.append((modifier.accepts(_take(g, pool)), state))
            elif isinstance(modifier, Accumulate):
                modifier.check_rule(own[0].rule)
                given = {n: x for n, x in zip(names, g.parts, strict=True) if n not in joined}
                full, means, loss, state = _accumulate(modifier, names, given, loss, state)
                g = Bundle(means)
                gates.append((full, state))
            if gates and not is_symbolic(gates[-1][0]) and not gates[-1][0]:
                return still, gates[-1][1]
        grads = {
            n: precision.as_gradient(x, params[n]) for n, x in zip(names, g.parts, strict=True)
        }

    jobs = _jobs(names, own, params, grads, state)
    if whole:
        exact = functools.cache(lambda: hvp or hessian.through_graph(objective, params, names))
        curvature = functools.partial(_curvature, exact, plain, together, params, names, w)
        offered = {"loss": loss, "objective": evaluate, "hvp": curvature}
        moving = [joined.get(name, True) for name in names]
        done, shared = _as_one(jobs, moving, w, g, state["shared"], offered, changes)
    else:
        done, shared = dict(fast(jobs)) if fast else {}, {}
        for name, job in jobs.items():
            if name not in done:
                done[name] = leaf(*job, loss, changes)
    for name in absent:
        slots = idle.rested(plans[name], params[name], state["leaves"][name])
        if plans[name].rule.keeps_history:
            slots = slots | rule_slots(done[name][1])
        done[name] = _choose(joined.get(name, False), done.get(name), (still[name], slots))
    moved = still | {name: value for name, (value, _) in done.items()}
    result = moved, _with(state, {name: slots for name, (_, slots) in done.items()}, shared | count)
    for is_open, held in reversed(gates):
        result = _choose(is_open, result, (still, held))
    return result


def leaf(
    plan: Plan, param: Array, grad: Array, slots: Slots, loss: Array = None, changes: bool = False
) -> tuple[Array, Slots]:
    """One array's whole step: its new value and slots."""
    rule = plan.rule
    start, g = precision.read(param, slots), precision.widen(grad, param)
    for modifier in plan.modifiers[plan.begun :]:
        g = modifier.gradient(start, modifier.redefine(start, None, g)[1], None)
    w, slots = stages.begin(plan, start, slots)
    offered = {"loss": loss}
    step, new = stages.update(rule, w, g, slots["t"], slots.get(KEY), rule_slots(slots), offered)
    return stages.end(plan, param, start, w, g, step, slots, new, changes)


def _as_one(
    jobs: dict[str, Job],
    moving: list[Array],
    start: Bundle,
    g: Bundle,
    shared: Slots,
    offered: Slots,
    changes: bool,
) -> tuple[dict[str, tuple[Array, Slots]], Slots]:
    """The step of a rule that sees the whole tree: each leaf's result, and the shared slots."""
    plans, params, _, held = zip(*jobs.values(), strict=True)
    rule = merged([plan.rule for plan in plans])
    plans = tuple(_decaying_at(plan, shared) for plan in plans)
    ws, slots = zip(*map(stages.begin, plans, start.parts, held), strict=True)
    old = {k: Bundle(own[k] for own in slots) for k in rule_slots(slots[0])}
    if any(moves is not True for moves in moving):
        # A leaf that will stay where it is must add nothing to the rule's sums.
        g, offered = idle.masked(moving, g), idle.restricted(moving, start, offered)
        old = old if rule.keeps_history else {k: idle.masked(moving, x) for k, x in old.items()}
    old |= rule_slots(shared)
    t, key = (Bundle(own.get(k) for own in slots) for k in ("t", KEY))
    step, new = stages.update(rule, Bundle(ws), g, t, key, old, offered)
    fresh, common = split(new, len(jobs))
    for name in sorted(fresh[0].keys() & shared.keys()):
        raise ValueError(
            f"{type(rule).__name__}'s slot {name!r} is one value for all parameters, but depends "
            "on a setting that differs between groups. Set that outside them."
        )
    done = {
        name: stages.end(
            plans[i], params[i], start.parts[i], ws[i], g.parts[i], part(step, i), slots[i],
            fresh[i], changes,
        )
        for i, name in enumerate(jobs)
    }  # fmt: skip
    return done, stages.fitted(common, shared)


def _decaying_at(plan: Plan, shared: Slots) -> Plan:
    """The plan with its decay multiplied by the rate that the rule has estimated, if it has one."""
    name = getattr(plan.rule, "rate_slot", None)
    if name is None:
        return plan
    scaled = [
        m.times_rate(shared[name]) if isinstance(m, WeightDecay) else m for m in plan.modifiers
    ]
    return plan._replace(modifiers=scaled)


def _own_plans(
    plans: Mapping[str, Plan], names: list[str], params: Leaves, state: State
) -> list[Plan]:
    """Each leaf's plan, fitted to its precision and its spec."""
    floored: dict[Any, Plan] = {}
    own = []
    for name in names:
        key = id(plans[name]), getattr(params[name], "dtype", None)
        if key not in floored:
            floored[key] = plans[name].floored(params[name])
        own.append(floored[key].tailored(state["leaves"][name]))
    return own


def _jobs(
    names: list[str], plans: list[Plan], params: Leaves, grads: Leaves, state: State
) -> dict[str, Job]:
    pairs = zip(names, plans, strict=True)
    return {name: (plan, params[name], grads[name], state["leaves"][name]) for name, plan in pairs}


def _together(plans: list[Plan], everything: bool) -> list[Pool]:
    """The modifiers that must see all gradients at once, and those that come before them."""
    if everything:
        return pools(plans)
    distinct = {id(plan): plan for plan in plans}.values()
    last = [stage(m) for plan in distinct for m in plan.modifiers if m.whole_tree]
    return [pool for pool in pools(plans) if stage(pool.modifier) <= max(last)] if last else []


def _after(together: Sequence[Pool], plans: list[Plan]) -> list[Plan]:
    """The plans, less what `together` has done. Those with a later hook stay, marked as begun."""
    last = max(stage(pool.modifier) for pool in together)

    def rest(plan: Plan) -> Plan:
        begun = [m for m in plan.modifiers if stage(m) <= last and m.acts_on_the_step]
        later = [m for m in plan.modifiers if stage(m) > last]
        return plan._replace(modifiers=begun + later, begun=len(begun))

    remaining = {key: rest(plan) for key, plan in {id(plan): plan for plan in plans}.items()}
    return [remaining[id(plan)] for plan in plans]


def _take(x: Bundle, pool: Pool) -> Bundle:
    return x if len(pool.places) == len(x.parts) else Bundle(x.parts[i] for i in pool.places)


def _put(x: Bundle, pool: Pool, share: Bundle) -> Bundle:
    new = dict(zip(pool.places, share.parts, strict=True))
    return Bundle(new.get(i, old) for i, old in enumerate(x.parts))


def _redefine(pool: Pool, w: Bundle, loss: Array, g: Bundle) -> tuple[Array, Bundle]:
    if isinstance(pool.modifier, Maximize) and len(pool.places) < len(w.parts):
        loss = None  # No one loss has these gradients, and a rule that needs one is refused.
    loss, share = pool.modifier.redefine(_take(w, pool), loss, _take(g, pool))
    return loss, _put(g, pool, share)


def _redefined(pool: Pool, objective: Objective, w: Array) -> tuple[Array, Array]:
    return _redefine(pool, w, *objective(w))


def _accumulate(
    modifier: Accumulate, names: list[str], grads: Leaves, loss: Array, state: State
) -> tuple[Array, list[Array], Array, State]:
    """Whether the round ends, the means of its gradients and of its loss, and the state to keep."""
    shared = state["shared"]
    before = shared.get(modifier.CALLS, 0)  # The torch face has no state before a first gradient.
    full, calls = modifier.is_last(before), before + 1
    means, leaves, common = [], {}, {modifier.CALLS: ops.where(full, 0, calls)}
    for name in names:
        total = state["leaves"][name][modifier.TOTAL]
        total = modifier.add(total, grads[name]) if name in grads else total
        means.append(total / calls)
        leaves[name] = state["leaves"][name] | {modifier.TOTAL: ops.where(full, 0.0, total)}
    if loss is not None and modifier.LOSS in shared:
        total = like(shared[modifier.LOSS] + loss, shared[modifier.LOSS])
        loss, common[modifier.LOSS] = total / calls, ops.where(full, 0.0, total)
    return full, means, loss, _with(state, leaves, common)


def _without_gradients(
    plans: Mapping[str, Plan],
    params: Leaves,
    absent: list[str],
    state: State,
    loss: Array,
    count: Slots,
) -> State:
    """The state after a call that moves nothing. It counts all the same, and averages go on."""
    full: Array = True
    for modifier in next((plan.modifiers for plan in plans.values()), ()):
        if isinstance(modifier, Maximize) and loss is not None:
            loss = -loss
        elif isinstance(modifier, Accumulate):
            full, _, _, state = _accumulate(modifier, [], {}, loss, state)
    rested = {n: idle.rested(plans[n], params[n], state["leaves"][n]) for n in absent}
    return _choose(full, _with(state, rested, count), state)


def _evaluate(objective: TreeObjective, params: Leaves, names: list[str], w: Bundle) -> Any:
    """The caller's objective, as a function of the working arrays."""
    moved = {
        name: precision.narrow(x, params[name]) for name, x in zip(names, w.parts, strict=True)
    }
    loss, grads = objective(params | moved)
    for name in sorted(set(names) - grads.keys()):
        raise ValueError(
            f"objective gave no gradient for {name!r}, though grads has one. Return it."
        )
    return loss, Bundle(precision.widen(grads[name], params[name]) for name in names)


def _curvature(
    exact: Callable[[], Any],
    objective: Objective,
    together: Sequence[Pool],
    params: Leaves,
    names: list[str],
    w: Bundle,
    v: Bundle,
) -> Bundle:
    """The Hessian at w times v: by the function that `exact` gives, else from the objective."""
    hvp = exact()
    if hvp is None:
        resolution = max(hessian.resolution(params[name]) for name in names)
        product = hessian.product(lambda at: objective(at)[1], w, v, resolution)
    else:
        still = {name: ops.zeros_like(x) for name, x in params.items()}
        product = _evaluate(lambda vectors: (None, hvp(vectors)), still, names, v)[1]
    # What a modifier does to the gradient is linear, so it does the same to its derivative.
    for pool in together:
        product = _redefine(pool, v, None, product)[1]
    return product


def _with(state: State, leaves: dict[str, Slots], shared: Slots) -> State:
    """The state with some leaves' slots, and some shared ones, replaced."""
    return {
        "leaves": state["leaves"] | leaves,
        "shared": state["shared"] | shared,
    }


def _choose(condition: Array, yes: Any, no: Any) -> Any:
    if not is_symbolic(condition):
        return yes if condition else no
    otherwise = tree.flatten(no)
    return tree.map_named(lambda name, x: ops.where(condition, x, otherwise[name]), yes)
