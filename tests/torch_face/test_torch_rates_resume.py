"""The rate goes on as it would have after a state dict, a pickle or `from_torch`."""

import copy
import io
import pickle

import numpy as np
import pytest
import torch
from face_inputs import parameter
from rate_helpers import (
    OTHERS,
    SCALES,
    TORCHS,
    WARMUP,
    layered,
    single,
    taken,
)

from optlab.torch import PlateauLRScheduler, create, from_torch

pytestmark = pytest.mark.filterwarnings("error")


def through_a_file(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize("scheduler_first", [True, False])
@pytest.mark.parametrize("lr", [1.0, WARMUP], ids=["number", "schedule"])
@pytest.mark.parametrize("name", TORCHS)
def test_a_run_resumes_in_either_order(name, lr, scheduler_first):
    first, second = layered(lr=lr), layered(lr=lr)
    scheduler = TORCHS[name](first)
    taken(first, 3, scheduler)
    saved, progress = through_a_file(first.state_dict()), copy.deepcopy(scheduler.state_dict())
    resumed = TORCHS[name](second) if scheduler_first else None
    second.load_state_dict(saved)
    resumed = resumed or TORCHS[name](second)
    resumed.load_state_dict(progress)
    np.testing.assert_array_equal(taken(second, 5, resumed), taken(first, 5, scheduler))


@pytest.mark.parametrize(
    ("finish", "expected"),
    [
        (lambda new, old: new.load_state_dict(old), [0.5, 0.625, 0.75]),
        (lambda new, old: (new.load_state_dict(old), new.step()), [0.625, 0.75, 0.875]),
        (lambda new, old: None, [0.125, 0.1875, 0.25]),  # A new schedule, as in torch.
    ],
)
@pytest.mark.filterwarnings("ignore:Detected call")
def test_a_scheduler_made_after_loading(finish, expected):
    first, second = single(), single()
    scheduler = TORCHS["linear"](first)
    taken(first, 2, scheduler)
    second.load_state_dict(first.state_dict())
    late = TORCHS["linear"](second)
    finish(late, scheduler.state_dict())
    assert taken(second, 3, late)[0] == pytest.approx(expected)


def test_numpy_values_are_saved_as_pythons():
    optimizer = create([parameter([0.0])], "adam")
    optimizer.param_groups[0].update(lr=np.float64(0.5), betas=(np.float32(0.5), 0.9))
    (saved,) = through_a_file(optimizer.state_dict())["param_groups"]
    assert (saved["lr"], saved["betas"]) == (0.5, (0.5, 0.9))


@pytest.mark.parametrize("drive", [OTHERS["none"], TORCHS["constant"]])
def test_a_schedule_left_out_on_resuming_is_refused_unless_forced(drive):
    first, second = single(lr=WARMUP), single()
    drive(first)
    taken(first, 2)
    with pytest.raises(ValueError, match=r"lr followed a schedule.*force=True"):
        second.load_state_dict(first.state_dict())
    assert taken(second, 1) == 1
    second.load_state_dict(first.state_dict(), force=True)
    assert taken(second, 2)[0].tolist() == [taken(first, 1).item()] * 2


def test_a_driven_optimizer_pickles():
    optimizer = layered(lr=WARMUP)
    PlateauLRScheduler(optimizer)
    taken(optimizer, 2)
    twin = pickle.loads(pickle.dumps(optimizer))
    np.testing.assert_array_equal(taken(twin, 3), taken(optimizer, 3))


def test_from_torch_refuses_only_where_there_is_a_scheduler():
    optimizer = layered(lr=WARMUP)
    named = {str(i): group["params"][0] for i, group in enumerate(optimizer.param_groups)}
    taken(optimizer, 2)
    for factor, force in (1, False), (0.5, True):
        opt, _, state = from_torch(optimizer, named, force=force)
        assert opt.hyperparameters(state, "1")["lr"] == pytest.approx(0.05 * factor)
        TORCHS["constant"](optimizer)
        with pytest.raises(ValueError, match="A scheduler drives"):
            from_torch(optimizer, named)


def test_a_schedulers_checkpoint_loaded_without_it_shows_the_next_rate():
    first, second = layered(lr=WARMUP), layered(lr=WARMUP)
    taken(first, 2, TORCHS["constant"](first))
    second.load_state_dict(first.state_dict())
    shown = [group["lr"] for group in second.param_groups]
    assert shown == taken(second, 1)[:, 0].tolist() == pytest.approx(np.divide(SCALES, 4))


@pytest.mark.parametrize("steps", [0, 2])
@pytest.mark.parametrize("saved_again", ["never", "before", "after"])
def test_a_late_scheduler_resumes_from_epoch_0_and_through_a_round_trip(steps, saved_again):
    first, second = single(), single()
    scheduler = TORCHS["linear"](first)
    taken(first, steps, scheduler)
    second.load_state_dict(first.state_dict())
    late = TORCHS["linear"](second)
    for when in "before", "after":
        if when == saved_again:
            second.load_state_dict(second.state_dict())
        if when == "before":
            late.load_state_dict(scheduler.state_dict())
    np.testing.assert_array_equal(taken(second, 3, late), taken(first, 3, scheduler))
