"""A reader's own model as a problem: a torch module, or a JAX loss function with its parameters."""

import inspect
import sys
from typing import Any

from optlab.core.naming import is_module
from optlab.problems.model import Model

_TORCH_CALL = "optlab.problem(module, data=(x, y), loss=torch.nn.functional.cross_entropy)"
JAX_CALL = "optlab.problem(loss_fn, params=params, data=(x, y)), with loss_fn(params, batch)"


def is_own(source: Any, options: dict[str, Any]) -> bool:
    """Whether these arguments of `optlab.problem` are a model's, and not a landscape's."""
    takes_data = callable(source) and not options.keys().isdisjoint({"data", "params", "loss"})
    return takes_data or is_module(source) or _is_jax_module(source)


def own_model(source: Any, options: dict[str, Any]) -> Model:
    """The model, once it has given a loss on one batch."""
    if _is_jax_module(source):
        raise TypeError(f"A JAX model needs its loss, parameters and data. Pass {JAX_CALL}.")
    is_jax = "params" in options and not is_module(source)
    if options.get("data") is None:
        raise TypeError(
            f"{getattr(source, '__name__', type(source).__name__)} needs data to train on. Pass "
            f"{JAX_CALL if is_jax else _TORCH_CALL} as the problem. The data may also be a "
            "Dataset or a DataLoader."
        )
    if is_jax:
        from optlab.problems.own.function import function_model

        return function_model(source, **options)
    if not is_module(source) and _needs_arguments(source):
        raise TypeError(
            f"A loss function needs its parameters: {JAX_CALL}. For torch, pass a module, or a "
            f"function of no arguments that makes one: {_TORCH_CALL}."
        )
    from optlab.problems.own.module import module_model

    return module_model(source, **options)


def _is_jax_module(source: Any) -> bool:
    loaded = (sys.modules.get(name) for name in ("flax.linen", "flax.nnx", "equinox"))
    return any(library and isinstance(source, library.Module) for library in loaded)


def _needs_arguments(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    return False
