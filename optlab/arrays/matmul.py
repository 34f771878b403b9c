"""Choose among the ways in which torch multiplies matrices on the CPU."""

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


def has_bfloat16() -> bool:
    """Whether oneDNN multiplies it. torch's own loop is many times slower than float32."""
    torch = sys.modules["torch"]
    return _has_onednn() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def _has_onednn() -> bool:
    onednn = sys.modules["torch"].backends.mkldnn
    return onednn.is_available() and onednn.enabled


def is_for_onednn(a: Array, b: Array) -> bool:
    """`@` calls MKL, which takes twice as long in float32 on an AMD processor with AVX-512."""
    if a.shape[-2] * a.shape[-1] * b.shape[-1] < _LEAST or backend_of(a) != "torch":
        return False
    torch = sys.modules["torch"]
    is_usable = torch.backends.cpu.get_cpu_capability() == "AVX512" and _has_onednn()
    return is_usable and a.dtype is torch.float32 and is_on_host(a)
