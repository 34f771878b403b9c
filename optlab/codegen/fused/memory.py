"""How an engine reaches numpy's and torch's arrays. A kernel sees only their raw memory."""

import logging
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from optlab.arrays.backend import Array


class Form(NamedTuple):
    """What `Memory.form` gives for an array. Strides count entries."""

    shape: Any
    dtype: Any
    strides: tuple[int, ...]
    device: Any = None

    def order(self) -> tuple[int, ...] | None:
        """The axes longer than 1, outermost first; None if the entries have gaps or overlap."""
        axes = sorted((i for i, n in enumerate(self.shape) if n > 1), key=self.strides.__getitem__)
        expected = 1
        for axis in axes:
            if self.strides[axis] != expected:
                return None
            expected *= self.shape[axis]
        return tuple(reversed(axes))

    def extent(self) -> int:
        """The bytes from the first entry to the end of the last, if no stride is negative."""
        last = sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))
        return (last + 1) * self.dtype.itemsize

    def is_row_major(self) -> bool:
        return self.order() == tuple(i for i, n in enumerate(self.shape) if n > 1)


class Memory:
    """numpy's arrays. The methods that run for every array on every step are kept lean."""

    is_torch = False
    is_raw = True
    """Whether it is for kernels, which need every array's entries in one order."""

    def form(self, x: Any) -> Any:
        """The fields of a `Form`; a Python number itself; or None if no kernel may touch x."""
        if type(x) is np.ndarray and x.flags.aligned:
            size = x.itemsize
            return x.shape, x.dtype, tuple([stride // size for stride in x.strides])
        return x if type(x) in (int, float) else None

    def address(self, x: Array) -> int:
        return x.ctypes.data

    def empty_like(self, x: Array) -> Array:
        return np.empty_like(x)

    def reordered(self, x: Array, model: Array | None) -> Array:
        """A copy of x with its entries in the order of `model`'s, or else row by row."""
        copy = np.empty(x.shape, x.dtype) if model is None else np.empty_like(model, x.dtype)
        np.copyto(copy, x)
        return copy

    def as_parameter(self, x: Array, old: Array) -> Array:
        return x

    def mark_changed(self, arrays: Sequence[Array]) -> None:
        pass


class TorchMemory(Memory):
    """Dense tensors on the CPU. A subclass may keep its values anywhere, so it is left alone."""

    is_torch = True

    def __init__(self) -> None:
        self.torch = torch = sys.modules["torch"]
        self.types = torch.Tensor, torch.nn.Parameter
        self.address = torch.Tensor.data_ptr  # type: ignore[method-assign]

    def form(self, x: Any) -> Any:
        if type(x) not in self.types:
            return x if type(x) in (int, float) else None
        try:
            # The imaginary part of a conjugate is a view whose memory has the opposite sign.
            is_plain = (x.is_meta or x.data_ptr()) and not x.is_neg()
            is_in_reach = x.is_cpu or not self.is_raw
            return (x.shape, x.dtype, x.stride(), x.device) if is_plain and is_in_reach else None
        except RuntimeError as error:  # It is sparse, or autograd's zeros.
            logging.getLogger("optlab.fused").debug("A tensor has no memory of its own: %s", error)
            return None

    def empty_like(self, x: Array) -> Array:
        return self.torch.empty_like(x)

    def reordered(self, x: Array, model: Array | None) -> Array:
        copy = (
            x.new_empty(x.shape) if model is None else self.torch.empty_like(model, dtype=x.dtype)
        )
        return copy.copy_(x.detach())

    def as_parameter(self, x: Array, old: Array) -> Array:
        return x.requires_grad_(old.requires_grad)

    def mark_changed(self, arrays: Sequence[Array]) -> None:
        """So that autograd refuses a backward pass that needs the old values."""
        self.torch.autograd.graph.increment_version(arrays)


class AnyDevice(TorchMemory):
    """Dense tensors on any device, for torch's own operations."""

    is_raw = False
