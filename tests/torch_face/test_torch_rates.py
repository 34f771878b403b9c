"""A schedule, `lr_scale` and an outside scheduler each act once, as the weights show."""

import numpy as np
import pytest
import torch
from face_inputs import parameter
from rate_helpers import (
    OTHERS,
    SCALES,
    SHAPE,
    TORCHS,
    WARMUP,
    LikeTimms,
    layered,
    single,
    stock,
    taken,
)
from torch.optim import lr_scheduler as torchs

import optlab
from optlab.torch import create

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("like", [None, "torch"])
@pytest.mark.parametrize(("lr", "shape"), [(1.0, 1), (WARMUP, SHAPE)], ids=["number", "schedule"])
@pytest.mark.parametrize("name", TORCHS | OTHERS)
def test_each_acts_exactly_once(name, lr, shape, like):
    drive = (TORCHS | OTHERS)[name]
    peer, optimizer = stock(), layered(lr=lr, like=like)
    expected = np.outer(SCALES, shape * taken(peer, 8, drive(peer))[0])
    np.testing.assert_allclose(taken(optimizer, 8, drive(optimizer)), expected, rtol=1e-12)


@pytest.mark.parametrize("fused", [False, True])
def test_a_warm_up_trains_under_a_constant_scheduler(fused):
    optimizer = single(lr=WARMUP, fused=fused)
    assert taken(optimizer, 6, torchs.LambdaLR(optimizer, lambda t: 1)).sum() == 3.5


def test_with_no_scheduler_a_group_shows_the_next_rate():
    optimizer = layered(lr=WARMUP)
    for _ in range(5):
        shown = [group["lr"] for group in optimizer.param_groups]
        assert taken(optimizer, 1)[:, 0].tolist() == shown
    assert shown == SCALES


def test_rates_given_to_a_scheduler_group_by_group_are_taken_as_they_are():
    optimizer, peer = layered(), stock()
    peaks = [2 * group["lr"] for group in optimizer.param_groups]
    scheduler = torchs.OneCycleLR(optimizer, peaks, total_steps=10, cycle_momentum=False)
    expected = np.outer(SCALES, taken(peer, 5, TORCHS["one cycle"](peer))[0])
    np.testing.assert_allclose(taken(optimizer, 5, scheduler), expected)


@pytest.mark.parametrize("name", ["none", "timm's", "constant"])
def test_a_change_of_lr_scale_acts_at_the_next_step(name):
    optimizer = single()
    (TORCHS | OTHERS)[name](optimizer)
    (before,) = taken(optimizer, 1)[0]
    for scale in 0.5, 0.25, 0:
        optimizer.param_groups[0]["lr_scale"] = scale
        assert taken(optimizer, 1)[0] == [before * scale]


def test_a_loop_that_writes_scaled_rates_is_obeyed():
    optimizer = layered()
    for group in optimizer.param_groups:
        group["lr"] = 3 * group["lr_scale"]
    assert taken(optimizer, 1)[:, 0] == pytest.approx([0.03, 0.3, 3])


def test_a_factor_scales_a_schedule_and_a_number_holds_until_it_is_taken_back():
    optimizer = single(lr=lambda step: 2.0 ** min(step, 9))
    (group,) = optimizer.param_groups
    group["lr"] *= 3
    assert taken(optimizer, 2)[0].tolist() == [3, 6]
    before = group["lr"]
    group["lr"] = 0.0
    assert taken(optimizer, 2)[0].tolist() == [0, 0]
    group["lr"] = before
    assert taken(optimizer, 2)[0].tolist() == [48, 96]


def test_a_late_group_joins_the_schedule_that_it_inherits():
    optimizer = single(lr=optlab.schedules.create("plateau", 1.0, patience=0, factor=0.5))
    for _ in range(3):
        optimizer.observe(1.0)
    optimizer.add_param_group({"params": [parameter([0.0])]})
    (first,), (late,) = taken(optimizer, 1)
    assert first == late < 1


def test_a_scheduler_may_not_cycle_a_scheduled_momentum():
    optimizer = create([parameter([0.0])], "momentum", momentum=[0.5, 0.9])
    with pytest.raises(ValueError, match="cycle_momentum=False"):
        torchs.OneCycleLR(optimizer, 1.0, total_steps=10)


@pytest.mark.parametrize("given", [None, 8.0])
def test_corrected_decay_is_relative_to_a_schedulers_peak(given):
    optimizer = single(weight_decay=0.1, decay_mode="corrected", peak_lr=given)
    TORCHS["one cycle"](optimizer)
    assert optimizer.param_groups[0]["peak_lr"] == (given or 2)


def test_groups_do_not_share_a_tensor_rate_but_follow_it():
    rate = torch.tensor(1.0)
    optimizer = create([{"params": parameter([0.0])} for _ in "ab"], "sgd", lr=rate)
    for group in optimizer.param_groups:
        group["lr"] *= 0.5
    assert taken(optimizer, 1).tolist() == [[0.5], [0.5]]
    rate.fill_(2)
    assert taken(optimizer, 1).tolist() == [[2], [2]]
    torchs.LambdaLR(optimizer, [lambda t: 1, lambda t: 0.25])
    assert (taken(optimizer, 1).tolist(), rate) == ([[2], [0.5]], 2)


def test_a_tensor_rate_under_a_scheduler_keeps_its_scale():
    optimizer = layered(lr=torch.tensor(1.0, dtype=torch.float64))
    found = taken(optimizer, 2, torchs.ExponentialLR(optimizer, 0.5))
    np.testing.assert_allclose(found, np.outer(SCALES, [1, 0.5]))


def test_each_writer_of_the_rate_is_taken_as_it_means_it():
    optimizer = layered()
    timms, decay = LikeTimms(optimizer), torchs.ExponentialLR(optimizer, 0.5)
    assert taken(optimizer, 1, timms)[:, 0] == pytest.approx(np.divide(SCALES, 2))
    assert taken(optimizer, 1, decay)[:, 0] == pytest.approx(np.divide(SCALES, 3))
    assert taken(optimizer, 1)[:, 0] == pytest.approx(np.divide(SCALES, 6))
    for group in optimizer.param_groups:
        group["lr"] = 3 * group["lr_scale"]
    np.testing.assert_allclose(taken(optimizer, 2, decay), np.outer(SCALES, [3, 1.5]))


def test_a_schedule_that_is_written_into_a_group_is_refused():
    optimizer = single()
    optimizer.param_groups[0]["lr"] = WARMUP
    with pytest.raises(TypeError, match="add_param_group"):
        optimizer.step()


@pytest.mark.filterwarnings("ignore")
def test_a_compiled_function_may_step_the_optimizer_and_its_scheduler():
    optimizer = single(lr=WARMUP)
    (w,), scheduler = optimizer.param_groups[0]["params"], torchs.ExponentialLR(optimizer, 0.5)
    step = torch.compile(lambda: (optimizer.step(), scheduler.step()), backend="eager")
    w.grad = torch.ones_like(w)
    for _ in range(4):
        step()
    assert -w.item() == (SHAPE[:4] * 0.5 ** np.arange(4)).sum()
