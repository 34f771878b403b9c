"""`optlab.watch`, which chooses the kind of watch that suits the optimizer."""

import numbers
import sys
from typing import Any

from optlab.core.optimizer import Optimizer
from optlab.lab.watch.pure import PureWatch

_OPTAX = ("GradientTransformation", "MultiSteps")
_TRAINERS = ("transformers.trainer", "lightning.pytorch", "pytorch_lightning")


def watch(
    optimizer: Any,
    module: Any = None,
    every: int = 10,
    *,
    eps: float | None = None,
    dashboard: bool = True,
) -> Any:
    """Record how each layer trains, and say what goes wrong. It never changes the training.

    `optimizer` is one of three things:

    - Any torch optimizer. `module` names the layers. The result is a `TorchWatch`.
    - Hugging Face's or Lightning's `Trainer`, with no `module`. The result is the same.
    - An optax transformation, or what `optlab.create` returns, with the parameters in place of
      `module`. The result is a `PureWatch`.

    Norms are read on every step, and the update itself on one step in `every`. `eps` is the ε that
    the optimizer adds to √v, for one that does not show it, as optax's do not. In a notebook, a
    dashboard follows the loop unless `dashboard` is False.
    """
    if isinstance(every, bool) or not isinstance(every, numbers.Integral) or every < 1:
        raise ValueError(f"every must be a whole number of steps, at least 1, not {every!r}.")
    if eps is not None and not (isinstance(eps, numbers.Real) and eps >= 0):
        raise ValueError(f"eps must be a number, at least 0, not {eps!r}.")
    if isinstance(optimizer, Optimizer) or any(_is(optimizer, "optax", name) for name in _OPTAX):
        return PureWatch(optimizer, module, int(every), eps, dashboard)
    library = next((name for name in _TRAINERS if _is(optimizer, name, "Trainer")), None)
    if not (library or _is(optimizer, "torch.optim", "Optimizer")):
        raise TypeError(
            "Expected a torch optimizer, a Trainer, an optax transformation or what optlab.create "
            f"returns, not a {type(optimizer).__name__}. Call optlab.watch(optimizer, module), or "
            "in JAX optlab.watch(tx, params)."
        )
    if library and module is not None:
        raise TypeError("A Trainer knows its own module. Call optlab.watch(trainer).")
    if module is not None and not _is(module, "torch.nn", "Module"):
        raise TypeError(
            f"Expected the torch module that the optimizer trains, not a {type(module).__name__}. "
            "Call optlab.watch(optimizer, module)."
        )

    from optlab.lab.watch import hooks, trainers

    made = hooks.TorchWatch("the trainer's optimizer", int(every), eps, dashboard)
    if library == "transformers.trainer":
        trainers.follow_hugging_face(made, optimizer, sys.modules[library].TrainerCallback)
    elif library:
        trainers.follow_lightning(made, optimizer, sys.modules[library].Callback)
    else:
        made.attach(optimizer, module)
    return made


def _is(x: Any, library: str, name: str) -> bool:
    """x cannot come from a library that nobody has imported, so none is imported here."""
    return library in sys.modules and isinstance(x, getattr(sys.modules[library], name))
