"""Polyak's step size, Prodigy and noisy SGD."""

import json
import pathlib

import numpy as np
import pytest
from helpers import BACKENDS, assert_close
from inputs.tuning_free import descend
from libraries import arrays

import optlab


@pytest.mark.parametrize("backend", BACKENDS)
def test_prodigy_is_its_authors_with_other_betas(backend):
    recording = json.loads((pathlib.Path(__file__).parent / "data/prodigy.json").read_text())
    (case,), rates = recording["cases"], recording["rates"]
    opt = optlab.create("prodigy", lr=rates, **case["kwargs"])
    params, _ = descend(opt, arrays(recording["start"], backend), len(rates))
    assert_close(params, arrays(case["after"]), case["tolerance"])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, 0.0), ({"lr": 0.25}, 2.5), ({"eps": 4.0}, 1.5), ({"f_min": 9.0}, 3.0)],
)
def test_polyak_reaches_the_tip_of_a_cone_in_one_step(settings, expected):
    # The loss is 2|w| + 1.
    opt, w = optlab.create("polyak_sgd", **{"lr": 10, "f_min": 1} | settings), np.array([3.0])
    moved, _ = opt.step(w, np.array([2.0]), opt.init(w), loss=7.0)
    assert moved == expected


def test_prodigys_estimate_grows_to_near_the_distance_and_not_past_it():
    opt, w, seen = optlab.create("prodigy"), np.array([30.0, -10.0]), []
    state = opt.init(w)
    for _ in range(100):
        w, state = opt.step(w, np.sign(w), state)
        seen.append(float(opt.state_dict(state)["@d"]))
    assert seen == sorted(seen) and seen[0] == 1e-6 and 1 < seen[-1] <= 30


def test_noise_has_the_papers_variance():
    opt, w = optlab.create("noisy_sgd", lr=0.5, variance=9, gamma=0.8), np.zeros(40_000)
    state = opt.init(w)
    for t in (1, 2, 3):
        moved, state = opt.step(w, w + 2, state)
        assert moved.mean() == pytest.approx(-1, abs=0.03)
        assert moved.var() == pytest.approx(0.25 * 9 / t**0.8, rel=0.03)
