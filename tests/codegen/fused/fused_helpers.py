"""Step an optimizer on both paths, and see which leaves were left to the plain one."""

import contextlib
from unittest import mock

import numpy as np

from optlab.codegen.fused import batches


def tree_of(*shapes, dtype=np.float32, seed=0):
    random = np.random.default_rng(seed)
    return {str(i): np.asarray(random.normal(size=s)).astype(dtype) for i, s in enumerate(shapes)}


def gradients(params, seed):
    shapes, dtype = [w.shape for w in params.values()], next(iter(params.values())).dtype
    return tree_of(*shapes, dtype=dtype, seed=seed + 1)


@contextlib.contextmanager
def watched():
    """Yields two sets, which fill with the leaves that were compiled and those that were not."""
    compiled, plain, real = set(), set(), batches.step

    def step(jobs, *args, **options):
        done, ran = real(jobs, *args, **options)
        compiled.update(done)
        plain.update(jobs.keys() - done.keys())
        return done, ran

    with mock.patch.object(batches, "step", step):
        yield compiled, plain


def trained(opt, params, steps, grads=gradients):
    """The parameters and the state after some steps, in one flat dict."""
    new, state = params, opt.init(params)
    for step in range(steps):
        new, state = opt.step(new, grads(params, step), state)
    assert all(new[name].dtype == w.dtype for name, w in params.items())
    return new | opt.state_dict(state)


def assert_paths_agree(opt, params, steps=3, grads=gradients, exactly=False):
    """Returns the names of the leaves that were not compiled."""
    expected = trained(opt.replace(fused=False), params, steps, grads)
    with watched() as (compiled, plain):
        actual = trained(opt.replace(fused=True), params, steps, grads)
    assert compiled or plain
    assert actual.keys() == expected.keys()
    for key, x in expected.items():
        assert (actual[key].dtype, actual[key].shape) == (x.dtype, x.shape), key
        roundings = 0 if exactly or x.dtype.kind == "i" else 8 * np.finfo(x.dtype).eps
        x, y = x.astype(float), actual[key].astype(float)
        scale = np.abs(x[np.isfinite(x)]).max(initial=0)
        np.testing.assert_allclose(y, x, rtol=0, atol=roundings * scale, err_msg=key)
    return plain
