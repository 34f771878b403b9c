"""The first value that is NaN or infinite. All that follow are its consequences."""

import numpy as np

from optlab.lab.watch.findings import Finding
from optlab.lab.watch.readings import Layer, Sample, Steps


def first_nonfinite(
    steps: Steps, sample: Sample | None, layers: list[Layer], is_start: bool
) -> Finding | None:
    """In the order in which a step makes its values: the loss, the gradients, the new weights."""
    weights, gradients = ~np.isfinite(steps.weight_norm), ~np.isfinite(steps.grad_norm)
    losses = steps.has_loss & ~np.isfinite(steps.loss)
    rows = np.flatnonzero(weights.any(axis=1) | gradients.any(axis=1) | losses)

    def names(mask: np.ndarray) -> tuple[str, ...]:
        return tuple(layers[i].name for i in np.flatnonzero(mask))

    if not len(rows):
        if sample is None or np.isfinite(sample.change).all():
            return None
        return _after_step(int(steps.step[-1]), names(~np.isfinite(sample.change)))
    row, step = rows[0], int(steps.step[rows[0]])
    if weights[row].any() and is_start and row == 0:
        message = "The weights were not finite before this step. Look at how they were made."
        return Finding("nonfinite", step, names(weights[row]), message, chapter=2)
    if weights[row].any():
        return _after_step(step - 1, names(weights[row]))
    # The backward pass carries a NaN to all earlier layers, so the last is nearest to its source.
    spoiled = names(gradients[row])[::-1]
    if losses[row]:
        return nonfinite_loss(step, steps.loss[row], spoiled)
    norm = steps.grad_norm[row][gradients[row]][-1]
    message = (
        f"The gradient's norm is {norm}, though the weights are finite. If it had been growing, "
        "lower the rate. If not, look in the batch, and for a root, logarithm or division at zero."
    )
    return Finding("nonfinite", step, spoiled, message, chapter=2)


def nonfinite_loss(step: int, loss: float, layers: tuple[str, ...] = ()) -> Finding:
    message = (
        f"The loss is {loss}, though the weights are finite. If it had been growing, lower the "
        "rate. If not, look in the batch and the forward pass."
    )
    return Finding("nonfinite", step, layers, message, chapter=2)


def _after_step(step: int, layers: tuple[str, ...]) -> Finding:
    message = (
        "The gradients were finite, and the weights' norm after this step is not. Look for a rate "
        "that is too high, or an ε that is zero, as 1e-8 is in float16."
    )
    return Finding("nonfinite", step, layers, message, chapter=2)
