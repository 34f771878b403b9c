"""Any optimizer as an optax gradient transformation."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp
import optax

from optlab.arrays import tree
from optlab.arrays.backend import Array, backend_of
from optlab.arrays.tree import Tree
from optlab.core import fit
from optlab.core.layers.objective import Extras
from optlab.core.optimizer import Optimizer
from optlab.core.registry import OptimizerLike
from optlab.core.state import State
from optlab.dialects.catalog import create

_Objective = Callable[[Tree], tuple[Array, Tree]]


def as_optax(optimizer: OptimizerLike, /, **keywords: Any) -> optax.GradientTransformationExtraArgs:
    """An optimizer, or what `optlab.create` takes to make one, as an optax transformation.

    Its state is the optimizer's own, so `eval_params`, `observe` and `state_dict` take it. Its
    updates are finished steps, for `optax.apply_updates`. Beside `params`, `update` takes:

    - `loss`, or optax's `value`: the loss at `params`.
    - `objective(params) -> (loss, grads)`, or optax's `value_fn(params) -> loss`.
    - `hvp(vectors)`: the Hessian times a tree like the parameters.
    - `metric`: shown to any plateau schedule before the step.

    Other keywords go to `value_fn` if it names them, and are otherwise ignored. `params` may be a
    whole Equinox model: a leaf with neither a gradient nor a state is left alone.
    """
    is_made = isinstance(optimizer, Optimizer) and not keywords
    opt: Any = optimizer if is_made else create(optimizer, **keywords)
    reads_params: dict[Any, bool] = {}

    def init(params: Tree) -> State:
        # As None, what optax has masked still has a path, so a group may name it.
        params = jax.tree.map(lambda w: None if _is_masked(w) else w, params, is_leaf=_is_masked)
        params = _on_jax(tree.map_named(lambda _, w: w if _is_inexact(w) else None, params))
        # optax.masked and multi_transform may leave a transformation with nothing to step.
        return opt.init(params) if _has_arrays(params) else {"leaves": {}, "shared": {}}

    def update(
        updates: Tree, state: State, params: Tree = None, **extras: Any
    ) -> tuple[Tree, State]:
        if not _has_arrays(updates if params is None else params):
            return updates, state
        fit.check_type(state)
        given = tree.present(updates)
        # JAX's gradient of an integer has the empty dtype float0.
        moving = {k for k, g in given.items() if getattr(g, "dtype", None) != jax.dtypes.float0}
        stepped = moving | state["leaves"].keys()
        grads = _on_jax(_only(updates, moving))
        if extras.get("metric") is not None:
            state = opt.observe(state, extras["metric"])

        def step(params: Tree) -> tuple[Tree, State]:
            changes, new = {}, state
            if stepped:
                own, loss = _on_jax(_only(params, stepped)), extras.get("loss", extras.get("value"))
                objective, hvp = _objective(extras, params, stepped), _hvp(extras, params, stepped)
                _check_extras(opt, loss, objective, hvp)
                changes, new = opt.changes(own, grads, state, Extras(loss, objective, hvp))

            def change(name: str, w: Any) -> Array:
                if name in given or (
                    _is_array(w) and (name in state["leaves"] or opt.is_frozen(name))
                ):
                    return changes[name] if name in changes else _zero(w)
                return None  # As in the gradients, so that the rest of a chain can pair them.

            return tree.map_named(change, params), new

        if params is not None:
            return step(params)
        # Many of optax's own need no parameters, and scripts leave them out.
        stand_in = tree.map_named(lambda _, g: _zero(g), grads)
        key = tuple((k, g.shape, g.dtype) for k, g in tree.present(grads).items())
        if key not in reads_params:
            reads_params[key] = opt.needs_objective or _reads(step, stand_in)
        if reads_params[key]:
            raise ValueError(
                f"{opt.label} needs the parameters, with these settings and dtypes. Call "
                "tx.update(grads, state, params)."
            )
        return step(stand_in)

    return optax.GradientTransformationExtraArgs(init, update)


def _has_arrays(x: Tree) -> bool:
    return any(leaf is not None for leaf in tree.flatten(x).values())


def _is_masked(x: Any) -> bool:
    return isinstance(x, optax.MaskedNode)


def _is_array(x: Any) -> bool:
    return backend_of(x) != "python"


def _is_inexact(x: Any) -> bool:
    """Whether a leaf can take small steps, unlike a model's counters, keys and functions."""
    if backend_of(x) in ("numpy", "jax"):
        return jnp.issubdtype(x.dtype, jnp.inexact)
    return _is_array(x) or isinstance(x, float | complex)


def _only(x: Tree, names: Collection[str]) -> Tree:
    """The tree with None at every other leaf."""
    return tree.map_named(lambda name, leaf: leaf if name in names else None, x)


def _on_jax(x: Tree) -> Tree:
    """The tree with numpy arrays and numbers converted, as optax would."""

    def convert(_: str, leaf: Any) -> Any:
        is_foreign = backend_of(leaf) == "numpy" or isinstance(leaf, float | complex)
        return jnp.asarray(leaf) if is_foreign else leaf

    return tree.map_named(convert, x)


def _zero(w: Array) -> Array:
    return None if w is None else jnp.zeros_like(w)


def _objective(extras: dict[str, Any], params: Tree, stepped: Collection[str]) -> _Objective | None:
    """The caller's function of the whole tree, as a function of the leaves that are stepped."""
    given, value_fn = extras.get("objective"), extras.get("value_fn") or extras.get("obj_fn")

    def with_gradients(at: Tree) -> Any:
        result = extras["objective"](tree.rebuild(params, tree.present(at)))
        if not (isinstance(result, tuple) and len(result) == 2):
            return result  # The optimizer says what is wrong with it.
        return result[0], _only(result[1], stepped)

    def differentiated(at: Tree) -> tuple[Array, Tree]:
        function: Any = value_fn
        named = list(inspect.signature(function).parameters)[1:]
        options = {key: extras[key] for key in named if key in extras}
        loss, grads = jax.value_and_grad(
            lambda own: function(tree.rebuild(params, tree.present(own)), **options)
        )(at)
        # JAX's gradient of a complex parameter is the conjugate of the way uphill.
        return loss, jax.tree.map(lambda g: g.conj() if jnp.iscomplexobj(g) else g, grads)

    return with_gradients if given else differentiated if value_fn else None


def _hvp(extras: dict[str, Any], params: Tree, stepped: Collection[str]) -> Any:
    """The caller's Hessian product, which is given zeros for the frozen leaves."""

    def product(vectors: Tree) -> Tree:
        still = tree.map_named(lambda _, w: _zero(w) if _is_array(w) else None, params)
        return _only(extras["hvp"](tree.rebuild(still, tree.present(vectors))), stepped)

    return product if extras.get("hvp") else None


def _check_extras(opt: Optimizer, loss: Array, objective: _Objective | None, hvp: Any) -> None:
    """Say what is missing in optax's terms. Flax's `TrainState` has no way to pass it."""
    if objective is None and opt.needs_objective and not (hvp and opt.rule.second_order):
        need, keyword = "to evaluate the loss again", "value_fn=lambda params: loss"
    elif objective is None and loss is None and opt.rule.needs_loss:
        need, keyword = "the loss", "value=loss"
    else:
        return
    raise TypeError(
        f"{opt.label} needs {need}. Call tx.update(grads, state, params, {keyword}), or give "
        "nnx.Optimizer.update that keyword. TrainState.apply_gradients does not pass it on."
    )


def _reads(function: Callable[[Tree], Any], x: Tree) -> bool:
    """Whether any result of `function` is computed from the values in x."""
    flat = jax.make_jaxpr(lambda leaves: tree.flatten(function(tree.rebuild(x, leaves))))
    graph = flat(tree.flatten(x)).jaxpr
    reached = set(map(id, graph.invars))
    for equation in graph.eqns:
        if not reached.isdisjoint(map(id, equation.invars)):
            reached.update(map(id, equation.outvars))
    return not reached.isdisjoint(map(id, graph.outvars))
