"""Trial steps with an optimizer and an optax transformation, whose settings are out of sight."""

from typing import Any

import jax
import numpy as np

from optlab.arrays import tree
from optlab.arrays.conversion import as_numpy, dtype_name
from optlab.arrays.tree import Tree
from optlab.core import precision
from optlab.core.optimizer import Optimizer
from optlab.core.state import Leaves, State
from optlab.errors import log
from optlab.exchange import arrays, maths
from optlab.jax.convert.names import is_clock
from optlab.jax.convert.pairing import map_nodes, nodes_of


def trials(opt: Optimizer, params: Tree, state: State, tx: Any, optax_state: Any) -> list[str]:
    """A sentence on the first way in which the two step differently, if there is one."""
    start = {name: as_numpy(w) for name, w in tree.present(params).items()}
    held, plain = jax.tree.leaves(optax_state), opt.replace(fused=False)
    is_half = any(map(precision.is_half, start.values()))
    if not is_half and not _first_mismatch(plain, params, start, state, tx, held):
        return []
    # Rounding alone can part the two: in float32, optax's RAdam is 1% out in its first steps.
    # So a gap counts only in double precision, which takes too much memory to try first.
    leaves = {
        name: {k: _wide(x) for k, x in slots.items() if k != precision.REMAINDER}
        for name, slots in state["leaves"].items()
    }
    with jax.enable_x64(True):
        start, held = {name: _wide(w) for name, w in start.items()}, list(map(_wide, held))
        return _first_mismatch(plain, params, start, state | {"leaves": leaves}, tx, held)


def _wide(x: Any) -> Any:
    if hasattr(x, "dtype") and dtype_name(x).startswith(("float", "bfloat", "complex")):
        return np.asarray(x, complex if np.iscomplexobj(x) else float)
    return x


def _first_mismatch(
    opt: Optimizer, like: Tree, start: Leaves, state: State, tx: Any, held: list[Any]
) -> list[str]:
    """Step with both, in several ways that each bring out some hyperparameters."""
    at, grads = tree.rebuild(like, start), maths.trial_gradients(start)

    def on_jax(leaves: Leaves) -> Tree:
        return tree.rebuild(like, {k: arrays.on_backend(k, x, "jax") for k, x in leaves.items()})

    def compared(g: Leaves, ours: State, theirs: Any, when: str = "") -> list[str]:
        def say(path: str, gap: str) -> str:
            return (
                f"In a trial{when}, tx and opt stepped {path!r} differently, by {gap}. Compare "
                f"tx's hyperparameters with those of {opt!r:.400}."
            )

        updates = tree.flatten(tx.update(on_jax(g), theirs, w)[0])
        after = {name: x + as_numpy(updates[name]) for name, x in start.items()}
        expected = tree.present(opt.step(at, tree.rebuild(like, g), ours)[0])
        return maths.first_gap(start, expected, after, say)

    w = on_jax(start)
    fresh = opt.fresh_state(at), tx.init(w)
    # The arrays go into tx's own containers, since Flax's nnx.Optimizer keeps them in others.
    models, structure = jax.tree.flatten(fresh[1])
    if list(map(np.shape, models)) != list(map(np.shape, held)):
        return ["optax_state is not laid out as tx.init(params) is, so tx did not make it."]
    present = structure.unflatten(held)
    found = (
        compared(grads, state, present)  # The averages' decays.
        or compared(grads, *fresh)  # Epsilon, beside the smallest gradients.
        or compared({name: np.zeros_like(x) for name, x in start.items()}, *fresh)  # Decay alone.
    )
    if found or not (maths.scheduled(opt) or any(map(is_clock, nodes_of(present)))):
        return found
    # Two schedules can agree so far, as in a warm-up, and part later.
    for step in (state["shared"]["step"] + 4**n for n in range(1, 11)):
        ours = state | {"shared": state["shared"] | {"step": step}}
        try:
            found = compared(grads, ours, _at_step(present, step), f" at step {step}")
        except (LookupError, ValueError) as error:  # A function that is meant for a shorter run.
            log("jax", "The schedules are compared only before step %d: %r", step, error)
            break
        if found:
            break
    return found


def _at_step(optax_state: Any, step: int) -> Any:
    """The state with its schedules' counts at `step`, as wide as JAX allows, to round less."""
    count = jax.numpy.asarray(step)
    return map_nodes(lambda x: x._replace(count=count) if is_clock(x) else x, optax_state)
