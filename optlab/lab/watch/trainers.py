"""Trainers make their optimizer when training begins, so a callback attaches the watch then."""

from typing import Any

from optlab.lab.watch.hooks import TorchWatch


def follow_hugging_face(watch: TorchWatch, trainer: Any, callback_class: type) -> None:
    _detach_earlier(trainer.callback_handler.callbacks)
    training_step = trainer.training_step
    losses: list[Any] = []

    # Callbacks are told only an average of the loss, now and then, and with any NaN left out.
    def noting_loss(*args: Any, **keywords: Any) -> Any:
        losses.append(training_step(*args, **keywords))
        return losses[-1]

    class Callback(callback_class):
        def on_train_begin(self, *_: Any, **__: Any) -> None:
            watch.attach(trainer.optimizer, trainer.model)

        def on_step_begin(self, *_: Any, **__: Any) -> None:
            watch.count_from(trainer.state.global_step)
            losses.clear()

        def on_step_end(self, *_: Any, **__: Any) -> None:
            watch.log(sum(losses))  # Each micro-batch's loss has been divided by their number.

    trainer.training_step = noting_loss
    watch.undo.append(lambda: setattr(trainer, "training_step", training_step))
    _add(watch, Callback(), lambda: trainer.callback_handler.callbacks)


def follow_lightning(watch: TorchWatch, trainer: Any, callback_class: type) -> None:
    _detach_earlier(trainer.callbacks)

    class Callback(callback_class):
        losses: list[Any]

        def on_train_start(self, _: Any, module: Any) -> None:
            if len(trainer.optimizers) != 1:
                raise ValueError(
                    f"This module has {len(trainer.optimizers)} optimizers, and a watch follows "
                    "one. In configure_optimizers, call optlab.watch(optimizer, self) for each."
                )
            watch.attach(trainer.optimizers[0], module)
            self.taken, self.losses = trainer.global_step, []
            watch.count_from(self.taken)

        def on_train_batch_end(self, _: Any, __: Any, outputs: Any, *___: Any) -> None:
            if outputs and "loss" in outputs:
                self.losses.append(outputs["loss"])
            if trainer.global_step == self.taken:  # It is still accumulating.
                return
            if self.losses:
                watch.log(sum(self.losses))  # As with Hugging Face, each has been divided.
            self.taken, self.losses = trainer.global_step, []
            watch.count_from(self.taken)

    _add(watch, Callback(), lambda: trainer.callbacks)


def _detach_earlier(callbacks: list[Any]) -> None:
    """A cell that is run twice leaves one watch on the trainer."""
    for callback in list(callbacks):
        if isinstance(earlier := getattr(callback, "optlab_watch", None), TorchWatch):
            earlier.detach()


def _add(watch: TorchWatch, callback: Any, callbacks: Any) -> None:
    """`callbacks()` gives the trainer's list, which Lightning replaces when it starts."""
    callback.optlab_watch, watch.awaits_loss = watch, True
    callbacks().append(callback)
    watch.undo.append(lambda: callbacks().remove(callback))
