"""What the landscapes teach, at the rates where the explorer starts."""

import numpy as np
import pytest

import optlab
from optlab.viz.explorer.knobs import for_exploring


def explored(name, problem, steps=500, **changes):
    return optlab.run(for_exploring(name, changes), problem, steps)


def distance(run, point):
    return np.linalg.norm(run.path[-1] - point)


def test_on_the_plateau_momentum_crawls_and_adam_arrives():
    slow = explored("momentum", "plateau")
    assert distance(slow, slow.path[0]) < 0.2
    assert distance(explored("adam", "plateau"), (0, 0)) < 1e-6
    assert distance(explored("momentum", optlab.problem("plateau", width=1.5)), (0, 0)) < 0.1


def test_small_steps_find_the_sharp_minimum_and_large_ones_the_flat():
    sharp, flat = optlab.problem("sharp_flat").minima
    assert distance(explored("momentum", "sharp_flat"), sharp) < 1e-6
    assert distance(explored("momentum", "sharp_flat", lr=0.01), flat) < 1e-6
    assert distance(explored("adam", "sharp_flat"), flat) < 1e-6


def test_noise_and_sam_leave_the_sharp_minimum():
    noisy = [optlab.problem("sharp_flat", noise=10, seed=seed) for seed in range(10)]
    left = [explored("momentum", problem).path[-1, 0] > -0.25 for problem in noisy]
    assert left[0] and sum(left) >= 8
    sam = explored("momentum", "sharp_flat", sam_rho=0.5)
    assert distance(sam, (-0.75, 0)) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("name", ["momentum", "adam"])
def test_on_the_kink_only_a_decaying_rate_settles(name):
    constant = explored(name, "kink", 2000)
    assert constant.loss[400:500].mean() < 0.05 * constant.loss[0]
    assert constant.loss[-100:].mean() > 0.5 * constant.loss[400:500].mean()
    decay = optlab.schedules.create("cosine", value=constant.lr[0], steps=2000)
    assert explored(name, "kink", 2000, lr=decay).loss[-1] < 1e-3 * constant.loss[-100:].mean()


def test_clipping_keeps_momentum_on_the_map_and_adam_quick():
    assert explored("momentum", "cliff").path[:, 0].max() > 10
    clipped = explored("momentum", "cliff", clip_norm=10)
    assert clipped.path[:, 0].max() <= 1.5 and distance(clipped, (1.5, 0)) < 0.05
    assert distance(explored("adam", "cliff"), (1.5, 0)) > 0.1
    assert distance(explored("adam", "cliff", clip_norm=10), (1.5, 0)) < 1e-6
