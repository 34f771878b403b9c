"""`optlab.run` on traced floats, against the plain path."""

import itertools
import types

import numpy as np
import pytest

import optlab
from optlab import ops
from optlab.lab.run.quick import quick_run
from optlab.lab.run.turn import noise_of


def assert_same_run(opt, problem, steps=30):
    opt, problem = optlab.create(opt), optlab.problem(problem)
    quick, plain = quick_run(opt, problem, steps), optlab.run(opt, problem, steps, fused=False)
    assert quick.diverged_at == plain.diverged_at
    for name in ("path", "loss", "lr", "params"):
        np.testing.assert_allclose(getattr(quick, name), getattr(plain, name), rtol=1e-9)
    ours, theirs = (opt.state_dict(run.state) for run in (quick, plain))
    assert {k: (x.dtype, x.shape) for k, x in ours.items()} == {
        k: (x.dtype, x.shape) for k, x in theirs.items()
    }
    for key in ours:
        np.testing.assert_allclose(ours[key], theirs[key], rtol=1e-9)
    return quick


def rule_of(step):
    class Mine(optlab.Rule):
        def update(self, w, g, t):
            return step(g, t), {}

    return Mine


@pytest.mark.parametrize("problem", optlab.list_problems("landscape"))
def test_every_landscape(problem):
    assert_same_run(optlab.create("adam", lr=0.05), optlab.problem(problem, noise=0.1))


def test_modifiers_and_a_schedule_with_a_memory():
    lr = optlab.schedules.create("plateau", value=0.5, patience=1)
    modifiers = {"accumulate": 2, "skip_nonfinite": True, "ema_decay": 0.5, "lookahead_k": 3}
    run = assert_same_run(optlab.create("adam", lr=lr, **modifiers), "rosenbrock")
    assert run.lr[-1] < 0.5


def test_noise_that_is_drawn_ahead_is_that_of_each_step():
    problem = optlab.problem("quadratic", noise=0.5, seed=3)
    each = [problem.noise_at(step).tolist() for step in range(1020, 1030)]
    assert noise_of(problem, 1020, 10).tolist() == each
    assert_same_run("noisy_sgd", problem, 300)


def test_a_long_run_has_no_seams():
    run = optlab.run("sgd", lambda x, y: x, 9000, (0, 0), lr=1)
    assert run.loss.tolist() == list(range(0, -9001, -1))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("step", "diverged_at"),
    [
        (lambda g, t: 1e-9 * g / (g * (t - 5)), 5),
        (lambda g, t: ops.where(t == 5, 0, 1e-3 * g / (g * (t - 5))), None),
        (lambda g, t: 1e-3 / ops.exp(g * g * t), None),
        (lambda g, t: 1e-3 * ops.sqrt(7.5 - t + 0 * g), 8),
        (lambda g, t: 1e-3 * (7.5 - t + 0 * g) ** 1.5, 8),
        (lambda g, t: 1e-3 * ops.maximum(ops.sign(np.arcsin(t / 3.5 + 0 * g)), 0), 4),
    ],
)
def test_overflow_and_division_by_zero_are_as_on_the_plain_path(step, diverged_at):
    assert assert_same_run(rule_of(step), "rosenbrock").diverged_at == diverged_at


@pytest.mark.parametrize("fused", [None, False])
def test_what_python_refuses_is_refused_on_both_paths(fused):
    with pytest.raises(ZeroDivisionError):
        optlab.run(rule_of(lambda g, t: 1e-9 / (t - 5) * g), fused=fused)
    with pytest.raises(ValueError, match="scheduled lr at step 11"):
        optlab.run("adam", lr=lambda step: 0.1 - step / 100, fused=fused)


def test_code_with_effects_runs_on_every_step(capsys):
    log, calls, rng, clock = [], {"n": 0}, np.random.default_rng(0), itertools.count(1)

    def counted(g, t):
        calls["n"] += 1
        return 0 * g

    for step in (lambda g, t: log.append(t) or 0 * g, lambda g, t: print(t) or 0 * g, counted):
        optlab.run(rule_of(step), steps=25)
    assert log == list(map(int, capsys.readouterr().out.split())) == list(range(1, 26))
    assert calls == {"n": 25}
    path = optlab.run(rule_of(lambda g, t: rng.normal(size=2)), steps=25).path
    np.testing.assert_allclose(
        -np.diff(path, axis=0), np.random.default_rng(0).normal(size=(25, 2))
    )
    path = optlab.run(rule_of(lambda g, t: 0 * g + clock.__next__()), steps=25).path
    assert (np.diff(path[:, 0], 2) == -1).all()


def test_a_generator_held_by_an_object_is_drawn_from_on_every_step():
    held = types.SimpleNamespace(source=np.random.default_rng(0))
    run = optlab.run(rule_of(lambda g, t: 0 * g - (held.source.uniform() < 0.1)), steps=40)
    assert np.diff(run.path[:, 0]).tolist() == list(np.random.default_rng(0).random(40) < 0.1)


def test_a_changed_global_is_seen_by_the_next_run():
    def f(x, y):
        return (x - target) ** 2 + y * y

    for target in (1.0, 2.0):
        assert optlab.run("sgd", f, 100, lr=0.25).path[-1, 0] == pytest.approx(target)
