"""The caller's loss, objective and Hessian products, in the form that a rule asks for them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from optlab.arrays import ops, tree
from optlab.arrays.backend import Array
from optlab.arrays.bundle import Bundle
from optlab.arrays.linalg import machine_epsilon
from optlab.arrays.tree import Tree
from optlab.core import precision
from optlab.core.layers import checks, hessian
from optlab.core.setup import Setup
from optlab.core.state import Leaves
from optlab.core.step import Call, Result, Step


class Extras(NamedTuple):
    """The keywords of `Optimizer.step`."""

    loss: Array = None
    objective: Any = None
    hvp: Any = None


def by_name(opt: Setup, params: Tree, call: Call, extras: Extras) -> Call:
    """The call with its loss, and with functions of trees like `params` as functions of leaves."""
    loss, objective, hvp = extras

    def gradients(grads: Tree) -> Leaves:
        return checks.gradients(tree.flatten(grads), call.params, opt.frozen)

    def evaluate(at: Leaves) -> tuple[Array, Leaves]:
        if objective is None:
            raise TypeError(
                f"{opt.name} needs to evaluate the objective. Call opt.step(params, grads, "
                "state, objective=f), where f(params) returns (loss, grads)."
            )
        result = objective(tree.rebuild(params, at))
        if not (isinstance(result, tuple) and len(result) == 2):
            raise TypeError("objective must return the pair (loss, grads).")
        return precision.detached(result[0]), gradients(result[1])

    def product(vectors: Leaves) -> Leaves:
        frozen = {k: w for k, w in tree.present(params).items() if k not in call.params}
        still = {k: ops.zeros_like(w) for k, w in frozen.items()}
        return gradients(hvp(tree.rebuild(params, still | vectors)))

    if not opt.rule.needs_loss:
        loss = None
    elif loss is None and (objective is not None or opt.rule.needs_objective):
        loss = evaluate(call.params)[0]
    elif loss is None:
        raise TypeError(
            f"{opt.name} needs the loss. Call opt.step(params, grads, state, loss=...)."
        )
    return call._replace(loss=precision.detached(loss), objective=evaluate, hvp=hvp and product)


def offering(inner: Step, call: Call) -> Result:
    """Offer `objective` and `hvp` as functions of one long vector, at the working precision."""
    params, names = call.params, list(call.grads)
    objective = functools.partial(_evaluate, call.objective, params, names)
    exact = functools.cache(
        lambda: call.hvp or hessian.through_graph(call.objective, params, names)
    )

    def hvp(v: Bundle) -> Bundle:
        if multiply := exact():
            still = {name: ops.zeros_like(x) for name, x in params.items()}
            return _evaluate(lambda vectors: (None, multiply(vectors)), still, names, v)[1]
        w = Bundle(precision.read(params[name], call.state["leaves"][name]) for name in names)
        resolution = max(machine_epsilon(params[name]) for name in names)
        return hessian.product(lambda at: objective(at)[1], w, v, resolution)

    return inner(call._replace(offered={"objective": objective, "hvp": hvp}))


def _evaluate(
    objective: Callable[[Leaves], tuple[Array, Leaves]], params: Leaves, names: list[str], w: Bundle
) -> tuple[Array, Bundle]:
    moved = {n: precision.narrow(x, params[n]) for n, x in zip(names, w.parts, strict=True)}
    loss, grads = objective(params | moved)
    if missing := set(names) - grads.keys():
        raise ValueError(
            f"objective gave no gradient for {min(missing)!r}, though grads has one. Return it."
        )
    return loss, Bundle(precision.widen(grads[name], params[name]) for name in names)
