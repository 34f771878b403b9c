"""The names and arguments that each library's schedules take, refuse and ignore."""

import pytest
from inputs.schedules import close, values

import optlab
from optlab.schedules import create, list_schedules

LINE = create("linear", 4, steps=4)


def test_timm_takes_a_function_for_the_decay_and_either_set_of_arguments():
    schedule = create("wsd", 2, like="timm", t_initial=3, decay_t=2, decay_fn=lambda x: 0.25 / x)
    close(values(schedule, 5), [2, 2, 1, 0.5, 0.5])
    by_class = create("CosineLRScheduler", 0.1, like="timm", t_initial=9)
    assert create("cosine", like="timm", lr=0.1, t_initial=9) == by_class
    assert create("cosine", like="timm", lr=0.1, num_epochs=9) == by_class
    assert by_class == create("cosine", 0.1, steps=9)


@pytest.mark.parametrize(
    ("rate", "first"), [(lambda t: 1 / t, 1), (create("linear", 4, steps=4), 3), ([7, 8], 7)]
)
def test_axlearn_reads_schedules_from_one(rate, first):
    opt = optlab.create("sgd", like="axlearn", learning_rate=rate, decouple_weight_decay=True)
    assert opt.hyperparameters()["lr"] == first


def test_names():
    assert {"cosine", "wsd", "join"} <= set(list_schedules())
    assert "chain" not in list_schedules()
    for name, same, like, arguments in [
        ("StepLR", "STEP", "torch", {"step_size": 2}),
        ("cosine_decay_schedule", "cosine_decay", "optax", {"decay_steps": 2}),
    ]:
        assert {name.lower(), same.lower()} <= set(list_schedules(like=like))
        assert create(name, 1, like=like, **arguments) == create(same, 1, like=like, **arguments)
    assert create(name="Constant", value=2) == create("constant", like="optax", value=2)
    assert create("CosineDecay", 1, like="keras", decay_steps=2, name="mine")(1) == 0.5


PLATEAU = create("plateau", 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: create("StepLR", like="torch", step_size=2), TypeError, "base rate.*lr=0.1"),
        (lambda: create("cosine", like="timm", t_initial=2), TypeError, "base rate"),
        (lambda: create("StepLR", 1, like="torch", lr=2), TypeError, "lr twice"),
        (lambda: create("StepLR", 1, like="torch", size=2), TypeError, "'size'.*'step_size'"),
        (lambda: create("StepLR", 1, like="torch", step_size=0), ValueError, "step_size=0"),
        (lambda: create("StpLR", 1, like="torch"), ValueError, "'steplr'"),
        (lambda: create("linear", 1, like="torch", last_epoch=3), ValueError, "last_epoch=3"),
        (lambda: create("plateau", 1, like="oneflow", factor=1), ValueError, "factor"),
        (lambda: create("plateau", 1, like="oneflow", min_lr=[0, 0]), ValueError, "each group"),
        (lambda: create("onecycle", 1, like="torch"), ValueError, "total_steps"),
        (lambda: create("cyclic", 1, like="torch", max_lr=2, field="momentum",
                        cycle_momentum=False), ValueError, "no momentum"),
        (lambda: create("chained", [LINE], like="torch"), ValueError, "'linear'.*'product'"),
        (lambda: create("chained", [create("constant", x) for x in (1, 2)], like="torch"),
         ValueError, "one lr"),
        (lambda: create("sequential", [PLATEAU], like="torch", milestones=[]),
         ValueError, "plateau"),
        (lambda: create("cosine", 1, like="timm", noise=0.5), ValueError, "noise=0.5"),
        (lambda: create("cosine", 1, like="timm", t_initial=2, min_lr=0),
         TypeError, "one of the two"),
        (lambda: create("step", 1, like="timm", warmup_t=2), TypeError, "'decay_t'"),
        (lambda: create("plateau", like="optax", rtol=0), ValueError, "both 0"),
        (lambda: create("PolynomialDecayLR", 1, like="mindspore", end_learning_rate=0.0,
                        decay_steps=2, power=1.0), TypeError, "learning_rate.*float"),
    ],
)  # fmt: skip
def test_what_a_library_cannot_run_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("name", "like", "arguments", "ignored"),
    [
        ("cosine", "timm", {"decay_rate": 0.5}, "decay_rate"),
        ("CosineDecay", "keras", {"decay_steps": 2, "warmup_steps": 3}, "warmup_steps"),
        ("cyclic", "torch", {"max_lr": 2, "gamma": 0.5}, "gamma"),
        ("onecycle", "torch", {"total_steps": 9, "lr": 0.1}, "lr"),
        ("multistep", "torch", {"milestones": [1.5]}, "milestones"),
    ],
)
def test_what_a_library_ignores_gives_a_warning(name, like, arguments, ignored):
    with pytest.warns(UserWarning, match=f"ignores.*{ignored}"):
        create(name, 1, like=like, **arguments)
