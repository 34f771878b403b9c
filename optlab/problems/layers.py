"""The layers of the text models, as functions of numpy, torch or JAX arrays."""

import itertools
import math
import numbers
import sys
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from optlab import ops
from optlab.arrays.backend import Array, backend_of, call
from optlab.arrays.conversion import dtype_name, like

Weights = Mapping[str, Array]


def scale_tril(x: Array, diagonal: int = 0, fill_value: float = 0, scale: float = 1) -> Array:
    """On the last two axes, `scale * x[i, j]` where j ≤ i + diagonal, else `fill_value`."""
    x = np.asarray(x) if backend_of(x) == "python" else x
    if x.ndim < 2:
        raise ValueError(f"x must have two axes or more, not the shape {tuple(x.shape)}.")
    if not isinstance(diagonal, numbers.Integral):
        raise ValueError(f"diagonal must be a whole number, not {diagonal!r}.")
    rows, columns = x.shape[-2:]
    kept = np.tri(rows, columns, max(-rows, min(int(diagonal), columns)))
    # One of numpy's own numbers, such as 1 / np.sqrt(d), would widen x to its dtype.
    x = (scale.item() if isinstance(scale, np.generic) else scale) * x
    if "float" not in dtype_name(x) and not isinstance(fill_value, numbers.Integral):
        x = x * 1.0
    return ops.where(like(kept, x) > 0, x, like(fill_value, x))


def gru_shapes(
    inputs: int, width: int, layers: int = 1, bias: bool = True, bidirectional: bool = False
) -> dict[str, tuple[int, ...]]:
    """The weights that `gru` takes, under the names that `torch.nn.GRU` gives them."""
    shapes: dict[str, tuple[int, ...]] = {}
    for layer, way in itertools.product(range(layers), _directions(bidirectional)):
        below = width * (1 + bidirectional) if layer else inputs
        own = {"weight_ih": (3 * width, below), "weight_hh": (3 * width, width)}
        own_bias = dict.fromkeys(("bias_ih", "bias_hh") if bias else (), (3 * width,))
        shapes |= {f"{name}_l{layer}{way}": shape for name, shape in (own | own_bias).items()}
    return shapes


def gru(
    weights: Weights, x: Array, h0: Array = None, batch_first: bool = False
) -> tuple[Array, Array]:
    """The outputs and the last hidden states of a gated recurrent network, as `torch.nn.GRU`'s.

    `weights` is laid out like that module's `state_dict`, and its names give the layers, the bias
    and the directions. `x` is (time, batch, inputs), or (batch, time, inputs) with `batch_first`,
    or (time, inputs). `h0` is (layers × directions, batch, width), and by default zero.
    """
    layers, ways, width = _gru_layout(weights, x, h0, batch_first)
    swap = batch_first and x.ndim == 3
    x = x.swapaxes(0, 1) if swap else x
    last: list[Array] = []
    for layer in range(layers):
        outputs = []
        for way in ways:
            suffix = f"_l{layer}{way}"
            own = {k.removesuffix(suffix): w for k, w in weights.items() if k.endswith(suffix)}
            driven = x @ own["weight_ih"].T + own.get("bias_ih", 0.0)
            h = ops.zeros_like(driven[0, ..., :width]) if h0 is None else h0[len(last)]
            h, states = _scan(_gru_cell(own, width), h, driven, reverse=bool(way))
            outputs.append(states)
            last.append(h)
        x = _concatenate(outputs)
    return x.swapaxes(0, 1) if swap else x, ops.stack(last)


def _gru_cell(own: Weights, width: int) -> Callable[[Array, Array], Array]:
    def cell(h: Array, driven: Array) -> Array:
        fed_back = h @ own["weight_hh"].T + own.get("bias_hh", 0.0)
        gates = sigmoid(driven[..., : 2 * width] + fed_back[..., : 2 * width])
        reset, update = gates[..., :width], gates[..., width:]
        new = ops.tanh(driven[..., 2 * width :] + reset * fed_back[..., 2 * width :])
        return new + update * (h - new)

    return cell


def _directions(bidirectional: bool) -> tuple[str, ...]:
    return ("", "_reverse") if bidirectional else ("",)


def _gru_layout(
    weights: Weights, x: Array, h0: Array, batch_first: bool
) -> tuple[int, tuple[str, ...], int]:
    """The layers, directions and width, once the arguments are known to fit them."""
    if "weight_hh_l0" not in weights:
        raise ValueError("The weights have no 'weight_hh_l0'. Name them as torch.nn.GRU does.")
    time = int(batch_first and x.ndim == 3)
    if x.ndim not in (2, 3) or x.shape[time] == 0:
        raise ValueError(
            f"x must have 2 or 3 axes and a time step, not the shape {tuple(x.shape)}."
        )
    width, both = weights["weight_hh_l0"].shape[-1], "weight_hh_l0_reverse" in weights
    layers = next(n for n in itertools.count() if f"weight_hh_l{n}" not in weights)
    needed = gru_shapes(x.shape[-1], width, layers, "bias_ih_l0" in weights, both)
    given = {name: tuple(w.shape) for name, w in weights.items()}
    if h0 is not None:
        batch = (x.shape[1 - time],) if x.ndim == 3 else ()
        needed["h0"], given["h0"] = (layers * (1 + both), *batch, width), tuple(h0.shape)
    for name in [*needed, *given]:
        if given.get(name) != needed.get(name):
            raise ValueError(
                f"With x of shape {tuple(x.shape)}, {name} must be {needed.get(name, 'absent')}, "
                f"but it is {given.get(name, 'absent')}."
            )
    return layers, _directions(both), width


def _scan(
    cell: Callable[[Array, Array], Array], h: Array, xs: Array, reverse: bool
) -> tuple[Array, Array]:
    """The last state, and the state at each of `xs`."""
    if backend_of(xs) == "jax":  # JAX would compile every turn of a Python loop anew.
        scan = sys.modules["jax"].lax.scan
        return scan(lambda h, x: (cell(h, x),) * 2, h.astype(xs.dtype), xs, reverse=reverse)
    order = slice(None, None, -1 if reverse else 1)
    states = list(itertools.accumulate(list(xs)[order], cell, initial=h))[1:]
    return states[-1], ops.stack(states[order])


def _concatenate(arrays: Sequence[Array]) -> Array:
    """Joined along the last axis."""
    side_by_side = call("stack", *arrays, axis=-2)
    return side_by_side.reshape(*arrays[0].shape[:-1], len(arrays) * arrays[0].shape[-1])


def sigmoid(x: Array) -> Array:
    return (1 + ops.tanh(x / 2)) / 2  # 1 / (1 + exp(-x)) overflows, and its gradient is then NaN.


def dense(weights: Weights, x: Array) -> Array:
    y = x @ weights["weight"].T
    return y + weights["bias"] if "bias" in weights else y


def layer_norm(weights: Weights, x: Array) -> Array:
    x = x - ops.mean(x, -1)
    return x / ops.sqrt(ops.mean(x * x, -1) + 1e-5) * weights["scale"] + weights["bias"]


def log_softmax(x: Array) -> Array:
    """Along the last axis."""
    if backend_of(x) == "torch":  # One call, where the lines below are six.
        return x.log_softmax(-1)
    x = x - ops.max(x, -1)
    return x - ops.log(ops.sum(ops.exp(x), -1))


def one_hot(ids: Array, table: Array) -> Array:
    """A row for each id that picks that row of `table`, in the table's dtype."""
    return like(like(np.arange(len(table)), ids) == ids[..., None], table)


def attention(
    weights: Mapping[str, Weights],
    x: Array,
    heads: int,
    diagonal: int,
    fill_value: float,
    scale: float | None,
) -> Array:
    """Self-attention over x of shape (batch, time, width), masked by `scale_tril`."""
    batch, time, width = x.shape
    q, k, v = (
        dense(weights[name], x).reshape(batch, time, heads, -1).swapaxes(1, 2)
        for name in ("query", "key", "value")
    )
    scale = 1 / math.sqrt(width // heads) if scale is None else scale
    scores = scale_tril(q @ k.swapaxes(2, 3), diagonal, fill_value, scale)
    if diagonal < 0:
        # The first positions may look at nothing. A softmax would spread them over the future.
        sees = like(np.arange(time)[:, None] + diagonal >= 0, x)
        shares = ops.exp(log_softmax(ops.where(sees > 0, scores, 0.0))) * sees
    else:
        shares = ops.exp(log_softmax(scores))
    return dense(weights["out"], (shares @ v).swapaxes(1, 2).reshape(x.shape))
