"""The noise scale, against least squares, whose examples' gradients are known."""

import math

import numpy as np
import pytest

import optlab
from optlab.measure import noise_scale
from optlab.problems import Model


def least_squares(count, weight):
    """The model, its parameters, and the exact noise and signal."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(count, 500)), rng.normal(size=count)
    params = {"output": {"weight": np.full((1, 500), weight), "bias": np.zeros(1)}}
    gradients = (x.sum(1) * weight - y)[:, None] * np.c_[x, np.ones(count)]
    model = optlab.problem("linear", data=(x, y), validation=0)
    return model, params, gradients.var(0).sum(), (gradients.mean(0) ** 2).sum()


@pytest.mark.parametrize("backend", ["numpy", "torch", "jax"])
def test_it_is_exact_on_all_the_data(backend):
    model, params, noise, signal = least_squares(260, 0.1)
    with model.running(backend):
        params = model.put(params, backend)
    found = noise_scale(model, params)
    assert (found.noise, found.signal) == pytest.approx((noise, signal), rel=1e-12)
    assert found == pytest.approx(noise / signal, rel=1e-12) and found.per_example


def test_a_samples_own_noise_is_not_taken_for_signal():
    model, params, noise, signal = least_squares(8192, 0.03)
    found = noise_scale(model, params, examples=2048)
    assert found.over == "2,048 of 8,192 examples"
    assert noise * (1 / 2048 - 1 / 8192) > 0.4 * signal  # So the sample's mean is far too long.
    assert (found.noise, found.signal) == pytest.approx((noise, signal), rel=0.2)


def test_it_warns_where_a_sample_cannot_tell():
    model, params, _, _ = least_squares(2560, 0.0)
    with pytest.warns(UserWarning, match="too large to measure well over 256 of .* Raise examples"):
        assert noise_scale(model, params, examples=256) > 256


def test_a_model_that_only_draws_is_measured_in_batches():
    class Mean(Model):
        def initial(self):
            return np.ones(5000)

        def draw(self, step):
            return optlab.random.normal(self.seed, 5000, std=2, step=step)

        def loss(self, params, batch):
            return ((params - batch) ** 2).sum() / 2

    found = noise_scale(Mean())
    assert found == pytest.approx(4, rel=0.05)
    assert found.over == "8 batches" and not found.per_example


def test_a_landscape_has_the_noise_that_it_was_given():
    bowl = optlab.problem("quadratic", condition=4, noise=3)
    assert noise_scale(bowl, (3, 1)) == pytest.approx(2 * 9 / 25)
    assert noise_scale(bowl, (0, 0)) == math.inf and noise_scale("quadratic", (0, 0)) == 0


@pytest.mark.filterwarnings("ignore:The noise scale is too large")
def test_text_and_clicks_are_taken_example_by_example():
    gru = optlab.problem("gru", batch_first=False, width=4, context=4)
    assert noise_scale(gru, examples=32).per_example
    assert noise_scale(optlab.problem("click", rows=10), examples=256).per_example
    assert not noise_scale(gru.replace(bidirectional=True), examples=64).per_example
