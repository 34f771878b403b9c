"""A pytest plugin that lightens the test processes themselves.

It sets no environment variable, so the chapters' kernels and the book run as they do for a reader.
"""

import jax
import threadpoolctl
import torch


def pytest_configure():
    # The tests compile thousands of tiny programs and run each a few times, so XLA's optimizer
    # would take half of their time.
    jax.config.update("jax_disable_most_optimizations", True)
    # Two test processes already fill two cores.
    torch.set_num_threads(1)
    threadpoolctl.threadpool_limits(1, "blas")
