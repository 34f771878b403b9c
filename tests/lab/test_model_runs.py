"""`optlab.run` on a model: the record, interrupts, divergence, learners and figures."""

import io

import jax
import numpy as np
import pytest
import threadpoolctl
import torch
from helpers import assert_close, assert_identical
from matplotlib.figure import Figure

import optlab
from optlab.problems import Model

X = optlab.random.normal(0, (60, 3))
SMALL = optlab.problem("mlp", data=(X, X[:, 0] > X[:, 1]), hidden=4, batch_size=32)


class Bowl(Model):
    """Half the squared distance to the step's number, so that every loss is known."""

    def initial(self):
        return {"w": np.array(4.0)}

    def draw(self, step):
        return np.array(float(step))

    def held_out(self):
        return np.array(0.0)

    def loss(self, params, batch):
        return (params["w"] - batch) ** 2 / 2


def test_the_record_of_a_readers_model():
    run = optlab.run("sgd", Bowl(), steps=3, validate_every=2, lr=[0.5, 1, 0.25])
    # w is 4, 2, 1 and 1.25, and the batches are 0, 1, 2 and 3.
    assert run.path is None and run.loss.tolist() == [8, 0.5, 0.5, 1.75**2 / 2]
    assert run.lr.tolist() == [0.5, 1, 0.25] and run.params["w"] == 1.25
    assert run.validation["step"].tolist() == [0, 2, 3]
    assert run.validation["loss"].tolist() == [8, 0.5, 1.25**2 / 2]
    assert repr(run) == "sgd on Model: loss 1.531, validation loss 0.7812 after 3 steps"
    assert optlab.run("sgd", Bowl(), steps=0).loss.tolist() == [8]


def test_jax_compiles_the_step_once_and_in_float64():
    traced = []

    class Counted(Bowl):
        def train_step(self, *args):
            traced.append(1)
            return super().train_step(*args)

    with jax.enable_x64(False):
        run = optlab.run("adam", Counted(), 5, backend="jax", lr=0.1)
    assert len(traced) == 1
    assert_close(run.loss, optlab.run("adam", Bowl(), 5, lr=0.1).loss)


@pytest.mark.parametrize("name", optlab.list_optimizers())
def test_every_rule_trains_a_model(name):
    run = optlab.run(name, SMALL, steps=3)
    assert np.isfinite(run.loss).all() and run.validation["loss"][-1] != run.validation["loss"][0]


@pytest.mark.parametrize("stop", [0, 7])
def test_an_interrupt_keeps_the_steps_so_far(stop, monkeypatch):
    whole, step = optlab.run("adam", SMALL, stop, validate_every=5), type(SMALL).train_step

    def interrupted(self, optimizer, params, state, batch):
        if state["shared"]["step"] == stop:
            raise KeyboardInterrupt
        return step(self, optimizer, params, state, batch)

    monkeypatch.setattr(type(SMALL), "train_step", interrupted)
    with pytest.warns(UserWarning, match=f"after {stop} of 100 steps"):
        run = optlab.run("adam", SMALL, 100, validate_every=5)
    assert run.interrupted and not (run.diverged or whole.interrupted)
    for part in ("loss", "lr", "params", "state", "validation"):
        assert_identical(getattr(run, part), getattr(whole, part))


@pytest.mark.filterwarnings("error")
def test_a_diverging_run_keeps_its_last_sound_step():
    run = optlab.run("sgd", Bowl(), steps=20, validate_every=2, lr=51)
    # Each step multiplies the loss by about 2,500, and the limit is 10¹² times the first.
    assert run.diverged_at == 4 and "diverged at step 4" in repr(run)
    assert run.loss.shape == (21,) and np.isfinite(run.loss[:4]).all()
    assert np.isnan(run.loss[4:]).all() and np.isnan(run.validation["loss"][-1])
    assert Bowl().loss(run.params, 3) == run.loss[3]
    run.plot(Figure().subplots()).figure.savefig(io.BytesIO())


@pytest.mark.parametrize("name", ["shampoo", "soap"])
def test_a_rule_that_factorizes_can_diverge_too(name):
    assert optlab.run(name, SMALL, steps=12, lr=1e200).diverged


def test_validation_uses_the_averaged_weights_and_feeds_a_plateau():
    run = optlab.run("adam", SMALL, 10, lr=0.1, ema_decay=0.9)
    averaged = SMALL.validate(run.optimizer.eval_params(run.params, run.state))
    assert run.validation["loss"][-1] == averaged["loss"] != SMALL.validate(run.params)["loss"]
    # Bowl's validation loss grows from step 2 on, while its training loss stays at 0.5.
    plateau = optlab.schedules.create("plateau", 1.0, factor=0.5, patience=0)
    rates = optlab.run("sgd", Bowl(), 6, validate_every=2, lr=plateau).lr
    assert rates.tolist() == [1, 1, 1, 1, 0.5, 0.5]


def test_a_run_starts_from_given_parameters_of_any_backend():
    params = optlab.run("adam", SMALL, 3, backend="torch").params
    assert_identical(optlab.run("sgd", SMALL, 0, start=params).params, params)
    with pytest.raises(ValueError, match=r"'hidden0/bias'.*\(4,\).*\(5,\)"):
        optlab.run("sgd", SMALL.replace(hidden=5), start=params)


@pytest.mark.parametrize("backend", ["numpy", "jax"])
def test_a_learner_trains_and_its_summaries_are_kept(backend):
    opt = optlab.create("sgd", lr=0.5)
    learner = optlab.Learner(opt, [("hidden0/.*", "no_update")], per_variable_summaries=True)
    run = optlab.run(learner, SMALL, 5, backend=backend)
    assert_identical(run.params["hidden0"], SMALL.init()["hidden0"])
    assert run.validation["loss"][-1] < run.validation["loss"][0]
    assert run.lr.tolist() == [0.5] * 5 and run.summaries["grad_rms/output/weight"].shape == (5,)


@pytest.mark.parametrize("name", ["sam_adam", "adahessian"])
def test_a_rule_that_looks_again_works_beside_frozen_parameters(name):
    grouped = optlab.create(name, groups=[("hidden0/.*", {"frozen": True})])
    learner = optlab.Learner(optlab.create(name), [("hidden0/.*", "no_update")])
    runs = [optlab.run(learner, SMALL, 3), optlab.run(grouped, SMALL, 3, backend="torch")]
    assert_close(runs[0].params, runs[1].params, 1e-9)
    assert_identical(runs[0].params["hidden0"], SMALL.init()["hidden0"])


def test_the_progress_bar(capsys):
    optlab.run("adam", SMALL, 3, progress=False)
    assert capsys.readouterr() == ("", "")
    optlab.run("adam", SMALL, 3, progress=True)
    assert "adam on MLP" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: optlab.run("adam", "gru", backend="numpy"), ValueError, "'torch' or 'jax'"),
        (lambda: optlab.run("adam", SMALL, batch_size=8), TypeError, "problem's option"),
        (lambda: optlab.run("adam", SMALL, validate_every=0), ValueError, "validate_every"),
        (lambda: optlab.run("adam", SMALL, start=(1, 1)), ValueError, "start has nothing"),
        (lambda: optlab.run("adam", SMALL.replace(init_value=1e200)), ValueError, "first step"),
        (lambda: optlab.run("adam", SMALL, 1).plot(kind="gap"), ValueError, "no path"),
        (lambda: optlab.run("adam", steps=1).plot(kind="validation"), ValueError, "held-out"),
        (lambda: optlab.explore("adam", "mlp"), ValueError, "optlab.run"),
    ],
)
def test_mistakes_are_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(("size", "threads"), [(10, 1), (1_000_000, 2)])
def test_only_a_large_model_gets_more_than_one_thread(size, threads):
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas")

    def counts():
        return torch.get_num_threads(), min(pool["num_threads"] for pool in blas.info())

    class Counting(Bowl):
        def initial(self):
            return {"w": np.zeros(size)}

        def loss(self, params, batch):
            seen.add(counts())
            return params["w"].sum()

    seen, model, before = set(), Counting(), torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with threadpoolctl.threadpool_limits(2, "blas"):
            optlab.run("sgd", model, 1, backend="torch")
            model.objective(model.init("torch"), model.batch(0, "torch"))
            assert seen == {(threads, threads)}
            assert counts() == (2, 2)
    finally:
        torch.set_num_threads(before)
