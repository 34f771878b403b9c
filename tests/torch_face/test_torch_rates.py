"""A schedule, `lr_scale` and an outside scheduler each act once, as the weights show."""

import copy
import io
import pickle

import numpy as np
import pytest
import torch
from face_inputs import parameter
from torch.optim import lr_scheduler as torchs

import optlab
from optlab.torch import PlateauLRScheduler, create, from_torch

pytestmark = pytest.mark.filterwarnings("error")

WARMUP = optlab.schedules.create("warmup", 1.0, steps=4)
SHAPE = np.array([0, 0.25, 0.5, 0.75, 1, 1, 1, 1])
SCALES = [0.01, 0.1, 1]


def layered(**options):
    groups = [{"params": [parameter([0.0])], "lr_scale": scale} for scale in SCALES]
    return create(groups, "sgd", **{"lr": 1.0} | options)


def single(**options):
    return create([parameter([0.0])], "sgd", **{"lr": 1.0} | options)


def stock():
    return torch.optim.SGD([parameter([0.0])], lr=1.0)


def taken(optimizer, steps, scheduler=None):
    """The rate of each step, in a row for each group."""
    params, rates = [group["params"][0] for group in optimizer.param_groups], []
    for _ in range(steps):
        for p in params:
            p.data.zero_()
            p.grad = torch.ones_like(p)
        optimizer.step()
        rates.append([-p.item() for p in params])
        if isinstance(scheduler, torchs.ReduceLROnPlateau):
            scheduler.step(1.0)
        elif scheduler:
            scheduler.step()
    return np.array(rates).T


def through_a_file(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


class LikeTimms:
    """A scheduler that is not torch's, and multiplies `lr_scale` in itself."""

    def __init__(self, optimizer):
        self.groups, self.count = optimizer.param_groups, -1
        self.bases = [group.setdefault("initial_lr", group["lr"]) for group in self.groups]
        self.step()

    def step(self):
        self.count += 1
        for group, base in zip(self.groups, self.bases, strict=True):
            rate = base / (2 + self.count)
            group["lr"] = rate * group["lr_scale"] if "lr_scale" in group else rate


class ByHand:
    def __init__(self, optimizer):
        self.groups, self.count = optimizer.param_groups, -1
        for group in self.groups:
            group["initial_lr"] = group["lr"]
        self.step()

    def step(self):
        self.count += 1
        for group in self.groups:
            group["lr"] = group["initial_lr"] / (2 + self.count)


def after_the_rate_is_made_the_base(optimizer):
    for group in optimizer.param_groups:
        group["initial_lr"] = group["lr"]
    return torchs.LambdaLR(optimizer, lambda t: 0.5**t)


TORCHS = {
    "lambda": lambda o: torchs.LambdaLR(o, lambda t: t / 8),
    "linear": lambda o: torchs.LinearLR(o, 0.25, total_iters=6),
    "constant": lambda o: torchs.ConstantLR(o, 0.5, total_iters=4),
    "cosine": lambda o: torchs.CosineAnnealingLR(o, 5, eta_min=0.1),
    "restarts": lambda o: torchs.CosineAnnealingWarmRestarts(o, 3),
    "one cycle": lambda o: torchs.OneCycleLR(o, 2.0, total_steps=10, cycle_momentum=False),
    "cyclic": lambda o: torchs.CyclicLR(o, 0.1, 2.0, 3, cycle_momentum=False),
    "sequential": lambda o: torchs.SequentialLR(
        o, [torchs.LinearLR(o, 0.25, total_iters=4), torchs.ExponentialLR(o, 0.5)], [4]
    ),
    "chained": lambda o: torchs.ChainedScheduler([torchs.LinearLR(o), torchs.StepLR(o, 2)]),
    "plateau": lambda o: torchs.ReduceLROnPlateau(o, factor=0.5, patience=1),
    "swa": lambda o: torch.optim.swa_utils.SWALR(o, 0.1, anneal_epochs=4),
}
OTHERS = {
    "none": lambda o: None,
    "timm's": LikeTimms,
    "by hand": ByHand,
    "rebased": after_the_rate_is_made_the_base,
}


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


def test_each_writer_of_the_rate_is_taken_as_it_means_it():
    optimizer = layered()
    timms, decay = LikeTimms(optimizer), torchs.ExponentialLR(optimizer, 0.5)
    assert taken(optimizer, 1, timms)[:, 0] == pytest.approx(np.divide(SCALES, 2))
    assert taken(optimizer, 1, decay)[:, 0] == pytest.approx(np.divide(SCALES, 3))
    assert taken(optimizer, 1)[:, 0] == pytest.approx(np.divide(SCALES, 6))
    for group in optimizer.param_groups:
        group["lr"] = 3 * group["lr_scale"]
    np.testing.assert_allclose(taken(optimizer, 2, decay), np.outer(SCALES, [3, 1.5]))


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
