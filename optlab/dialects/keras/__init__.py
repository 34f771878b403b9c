"""Keras 3, as it runs on its JAX backend."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from optlab.dialects.library import Library, Recipe, warn_ignored
from optlab.dialects.quirks.modifiers import ClipEachArray


def _with_no_step(rate: Callable[[], Any], step: Any) -> Any:
    return rate()


class Keras(Library):
    """The arguments of Keras's base class. An entry that names `weight_decay` handles it itself."""

    common = (
        "weight_decay", "clipnorm", "clipvalue", "global_clipnorm", "name",
        "gradient_accumulation_steps",
    )  # fmt: skip

    def translate(self, name: str, given: Mapping[str, Any]) -> Recipe:
        entry = self.find(self.optimizers, name)
        arguments = self.checked(name, entry, given, self.common)
        base = {k: arguments.pop(k, None) for k in self.common if k not in entry.parameters}
        clips = [k for k in ("clipnorm", "clipvalue", "global_clipnorm") if base[k] is not None]
        if len(clips) > 1:
            raise ValueError(
                f"Keras takes one kind of clipping, not {' and '.join(clips)}. Keep one."
            )
        if base["name"] is not None:
            warn_ignored("Keras", "name", "in its maths")
        rate = arguments.get("learning_rate")
        if inspect.isfunction(rate) and not inspect.signature(rate).parameters:
            arguments["learning_rate"] = functools.partial(_with_no_step, rate)
        made = entry.build(**arguments)
        if "weight_decay" in base:
            made = made.plus(weight_decay=base["weight_decay"], decay_mode="before")
        return made.plus(
            base["clipnorm"] and ClipEachArray,
            clip_norm=base["clipnorm"] or base["global_clipnorm"] or None,
            clip_value=base["clipvalue"] or None,
            accumulate=base["gradient_accumulation_steps"] or None,
        )


keras = Keras("keras", "3.16")
keras.refused = {
    "use_ema": False, "ema_momentum": 0.99, "ema_overwrite_frequency": None,
    "loss_scale_factor": None,
}  # fmt: skip
