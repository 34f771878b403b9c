"""The product of two matrices, by the faster of the two libraries in torch's build for the CPU."""

import sys

from optlab.arrays.backend import Array, backend_of, is_on_host

_LEAST = 2**22
"""Multiplications below which oneDNN's call costs more than it gains."""


def matmul(a: Array, b: Array) -> Array:
    if not is_for_onednn(a, b):
        return a @ b
    if not (b.is_contiguous() or b.T.is_contiguous()):
        b = b.contiguous()  # With gaps it would get a reference loop, which takes minutes.
    # This is how Inductor calls it. The public way copies both matrices into another layout.
    return sys.modules["torch"].ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], "")


def is_for_onednn(a: Array, b: Array) -> bool:
    """`@` calls MKL, which takes twice as long in float32 on an AMD processor with AVX-512."""
    if a.shape[-2] * a.shape[-1] * b.shape[-1] < _LEAST or backend_of(a) != "torch":
        return False
    torch = sys.modules["torch"]
    onednn, is_wide = torch.backends.mkldnn, torch.backends.cpu.get_cpu_capability() == "AVX512"
    is_usable = is_wide and onednn.is_available() and onednn.enabled
    return is_usable and a.dtype is torch.float32 and is_on_host(a)
