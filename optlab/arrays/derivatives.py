"""JAX functions whose derivatives stay finite where a zero gradient puts an optimizer.

Plain JAX gives 0 * inf = NaN there, which would spoil the derivative of a whole run with respect
to a hyperparameter. Values are unchanged, and so is the compiled code that computes them.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

GUARDED = frozenset({"sqrt", "power", "divide", "eigh"})


def guarded(name: str, *args: Any) -> Any:
    """The function that numpy calls `name`, or "flat_at_zero", of arguments that may be traced."""
    jnp = sys.modules["jax"].numpy
    args = tuple(float(x) if isinstance(x, int) and name != "power" else x for x in args)
    if all(jnp.issubdtype(jnp.result_type(x), jnp.floating) for x in args):
        return _functions()[name](*args)
    return getattr(jnp, name)(*args)


@functools.cache
def _functions() -> dict[str, Callable[..., Any]]:
    jax = sys.modules["jax"]
    jnp = jax.numpy
    sqrt = jax.custom_jvp(lambda x: jnp.sqrt(x))
    power = jax.custom_jvp(lambda x, p: jnp.power(x, p))
    divide = jax.custom_jvp(lambda a, b: jnp.divide(a, b))
    eigh = jax.custom_jvp(lambda a: tuple(jnp.linalg.eigh(a)))
    flat_at_zero = jax.custom_jvp(lambda g: g)

    def inverse(x: Any, usable: Any) -> Any:
        return jnp.where(usable, 1 / jnp.where(usable, x, 1), 0)

    @sqrt.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        """At 0 the slope is taken as 0."""
        root = sqrt(*primals)
        return root, tangents[0] * inverse(2 * root, root != 0)

    @power.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        """So is that of any root."""
        (x, p), (dx, dp) = primals, tangents
        y, steep = power(x, p), (x == 0) & (p < 1)
        slope = jnp.where(steep, 0, p * power(jnp.where(steep, 1, x), p - 1))
        return y, dx * slope + dp * (y * jnp.log(jnp.where(x > 0, x, 1)))

    @divide.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        """JAX's own squares the denominator, which underflows for a small one."""
        quotient = divide(*primals)
        return quotient, (tangents[0] - quotient * tangents[1]) / primals[1]

    @eigh.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        """Eigenvectors that share an eigenvalue, to rounding, do not turn towards each other."""
        values, vectors = eigh(*primals)
        change = vectors.mT @ ((tangents[0] + tangents[0].mT) / 2) @ vectors
        gaps = values[..., None, :] - values[..., :, None]
        rounding = 32 * jnp.finfo(values.dtype).eps * jnp.abs(values).max()
        turn = inverse(gaps, jnp.abs(gaps) > rounding) * change
        return (values, vectors), (jnp.diagonal(change, axis1=-2, axis2=-1), vectors @ turn)

    @flat_at_zero.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        """g / (|g| + ε) stands for sign(g), whose slope at 0 is taken as 0 and not as 1 / ε."""
        return primals[0], jnp.where(primals[0] == 0, 0, tangents[0])

    return {
        "sqrt": sqrt,
        "power": power,
        "divide": divide,
        "eigh": eigh,
        "flat_at_zero": flat_at_zero,
    }


def while_loop(
    going: Callable[[Any], Any], turn: Callable[[Any], Any], start: Any, limit: int
) -> Any:
    """`lax.while_loop` of at most `limit` turns, which reverse mode can differentiate too."""
    jax = sys.modules["jax"]
    flat, structure = jax.tree.flatten(jax.tree.map(jax.numpy.asarray, start))
    # A custom derivative cannot see what `turn` closes over, so that becomes an argument.
    graph = jax.make_jaxpr(lambda *xs: jax.tree.leaves(turn(structure.unflatten(xs))))(*flat)

    def advance(known: Any, xs: Any) -> Any:
        return jax.core.eval_jaxpr(graph.jaxpr, known, *xs)

    def goes(xs: Any) -> Any:
        return going(structure.unflatten(xs))

    def counted(known: Any, xs: Any) -> Any:
        def maybe(_: Any, xs: Any) -> Any:
            return jax.lax.cond(goes(xs), functools.partial(advance, known), list, xs)

        return jax.lax.fori_loop(0, limit, maybe, xs)

    loop = jax.custom_jvp(
        lambda known, xs: jax.lax.while_loop(goes, functools.partial(advance, known), xs)
    )
    loop.defjvp(lambda primals, tangents: jax.jvp(counted, primals, tangents))
    return structure.unflatten(loop(list(graph.consts), flat))
