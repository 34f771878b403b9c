"""Products of the Hessian with a vector, from an objective that gives only gradients."""

import math
import sys
from collections.abc import Callable
from operator import itemgetter

from optlab.arrays import ops
from optlab.arrays.backend import Array, backend_of, is_symbolic
from optlab.arrays.bundle import Bundle
from optlab.core.state import Leaves
from optlab.errors import log

Gradient = Callable[[Bundle], Bundle]

_REACHES = 5


def product(gradient: Gradient, w: Bundle, v: Bundle, resolution: float) -> Bundle:
    """The derivative of `gradient` at w along v: exact on JAX, and by differences elsewhere."""
    if backend_of(w.parts[0]) == "jax":
        tangents = [x.astype(y.dtype) for x, y in zip(v.parts, w.parts, strict=True)]
        jax = sys.modules["jax"]
        try:
            return Bundle(jax.jvp(lambda xs: gradient(Bundle(xs)).parts, [w.parts], [tangents])[1])
        except jax.errors.JAXTypeError as error:  # It leaves JAX, through float() or numpy.
            log(
                "hessian", "The objective cannot be differentiated, so differences serve: %s", error
            )
    return _by_differences(gradient, w, v, resolution)


def _by_differences(gradient: Gradient, w: Bundle, v: Bundle, resolution: float) -> Bundle:
    """A five-point difference, narrowed if the curvature turns out to change within its reach."""
    # The whole move is limited, not each weight's: a unit adds up the moves of all its inputs.
    unit = ops.maximum(ops.abs(w), 1.0)
    size, extent = ops.norm(v / unit), ops.norm(w / unit)
    direction = ops.ratio(v, size, 0.0)
    # The error falls as the fourth power of the reach, so that can be wide, to beat rounding.
    tolerance = resolution**0.2
    reach = ops.maximum(tolerance, resolution**0.5 * extent)

    rough: list[tuple[float, Bundle]] = []
    for _ in range(_REACHES):
        a, b, c, d = (gradient(w + k * reach * direction) for k in (-2, -1, 1, 2))
        near, far = (c - b) / (2 * reach), (d - a) / (4 * reach)
        length = ops.norm(near)
        if rough and length == 0:
            break  # The objective has rounded the move away.
        agree = ops.norm(near - far) <= tolerance * length
        if is_symbolic(agree) or getattr(agree, "is_meta", False) or agree:
            return (4 * near - far) / 3 * size
        rough = [min([*rough, _median((b - a) / reach, near, (d - c) / reach)], key=itemgetter(0))]
        reach = reach / 10
        if reach < 10 * resolution * extent:
            break  # So would the weights.
    return rough[0][1] * size


def _median(left: Bundle, middle: Bundle, right: Bundle) -> tuple[float, Bundle]:
    """The doubt in the median of three slopes, and that median.

    It leaves out a jump in the gradient, as at a ReLU's kink, that falls in one of the stretches.
    """
    median = ops.clip(middle, ops.minimum(left, right), ops.maximum(left, right))
    gaps = ops.abs(left - middle), ops.abs(middle - right), ops.abs(right - left)
    closest = ops.minimum(gaps[0], ops.minimum(gaps[1], gaps[2]))
    return float(ops.ratio(ops.norm(closest), ops.norm(median), math.inf)), median


def through_graph(
    objective: Callable[[Leaves], tuple[Array, Leaves]], params: Leaves, names: list[str]
) -> Callable[[Leaves], Leaves] | None:
    """Exact products from torch's graph of the gradients, or None if there is no complete one.

    There is one when the parameters require gradients and the objective passes `create_graph=True`,
    or writes its gradients out. A plain `backward()` leaves none.
    """
    if not all(backend_of(params[n]) == "torch" and params[n].requires_grad for n in names):
        return None
    torch = sys.modules["torch"]
    at = {name: params[name].detach().requires_grad_() for name in names}
    # `w.grad + 0.1 * w` has a graph even after a plain backward(), but only for its second term.
    # Such a pass shows itself by running with recording switched off.
    recording: list[bool] = []
    for w in at.values():
        w.register_hook(lambda _: recording.append(torch.is_grad_enabled()))
    with torch.enable_grad():
        found = objective(params | at)[1]
    grads = {name: found[name] for name in names if name in found and found[name].requires_grad}
    if not (grads and all(recording)):
        return None
    # The objective may have copied the values into a model, whose graph does not lead back here.
    gs, ws = list(grads.values()), [at[name] for name in grads]
    reached = torch.autograd.grad(gs, ws, gs, retain_graph=True, allow_unused=True)
    if any(x is None for x in reached):
        return None
    return of_gradients(at, {name: torch.zeros_like(w) for name, w in at.items()} | grads)


def of_gradients(params: Leaves, grads: Leaves) -> Callable[[Leaves], Leaves] | None:
    """Exact products, if torch's `create_graph=True` made these gradients of `params`."""
    linked = {name: g for name, g in grads.items() if g.requires_grad}
    if not linked:
        return None

    def multiply(vectors: Leaves) -> Leaves:
        products = sys.modules["torch"].autograd.grad(
            list(linked.values()),
            [params[name] for name in linked],
            [vectors[name].to(g.dtype) for name, g in linked.items()],
            retain_graph=True,
            materialize_grads=True,
        )
        # A gradient with no graph is a constant.
        constants = {name: ops.zeros_like(g) for name, g in grads.items() if name not in linked}
        return constants | dict(zip(linked, products, strict=True))

    return multiply
