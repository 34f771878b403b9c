"""`optlab.sweep`, against one `optlab.run` for each cell."""

import itertools
import sys
import tracemalloc

import numpy as np
import pytest
from matplotlib.figure import Figure

import optlab
from optlab.codegen.fused import native
from optlab.lab.sweep import sweep as sweeping
from optlab.lab.sweep.cohort import CohortTurn
from optlab.viz.explorer.knobs import for_exploring

LRS = np.geomspace(1e-4, 1, 12)


@pytest.fixture
def together(monkeypatch):
    """Fails a sweep that falls back on a run for each cell."""
    monkeypatch.setattr(sweeping, "perform", lambda *_, **__: pytest.fail("It ran cell by cell."))


def assert_is_runs(grid, one_run, rtol=1e-9):
    for place in itertools.product(*map(range, grid.shape)):
        run = one_run(*(values[i] for values, i in zip(grid.axes.values(), place, strict=True)))
        np.testing.assert_allclose(grid.final_loss[place], run.loss[-1], rtol=rtol)
        np.testing.assert_allclose(grid.final_point[place], run.path[-1], rtol=rtol)
        assert grid.diverged_at[place] == (run.diverged_at or -1)
    assert grid.finished.all()


def test_lists_are_axes_in_the_order_of_the_call(together):
    grid = optlab.sweep("momentum", "rosenbrock", 30, (1.5, 1.5), momentum=[0, 0.5], lr=LRS)
    assert grid.final_loss.shape == (2, 12) and list(grid.axes) == ["momentum", "lr"]
    assert 0 < grid.diverged.sum() < 24 and (np.isnan(grid.final_loss) == grid.diverged).all()
    assert_is_runs(
        grid,
        lambda b, lr: optlab.run("momentum", "rosenbrock", 30, (1.5, 1.5), momentum=b, lr=lr),
        0,
    )
    best = optlab.run("momentum", "rosenbrock", 30, (1.5, 1.5), **grid.best)
    assert best.loss[-1] == np.nanmin(grid.final_loss)


@pytest.mark.parametrize("name", optlab.list_optimizers())
def test_every_rule_agrees_on_arrays_on_floats_and_on_the_plain_path(name, together):
    opt, problem = for_exploring(name, {}), optlab.problem("himmelblau", noise=0.1)
    key = next(k for k, x in opt.settings.items() if isinstance(x, float) and x > 0)
    values = opt.settings[key] * np.array([0.01, 0.1, 0.2, 1])
    grid = optlab.sweep(opt, problem, 20, **{key: values})
    quick, plain = (
        optlab.run(opt, problem, 20, fused=f, **{key: values[1]}) for f in (None, False)
    )
    for point in (grid.final_point[1], quick.path[-1]):
        np.testing.assert_allclose(point, plain.path[-1], rtol=1e-7)
    assert not np.array_equal(grid.final_point[0], grid.final_point[1])


@pytest.mark.parametrize(
    ("name", "fixed", "axes"),
    [
        ("adam", {"cautious": True}, {"clip_norm": [None, 0.5, 2.0], "lookahead_k": [2, 3]}),
        ("sgd", {"decay_mode": "corrected", "weight_decay": 0.5}, {"accumulate": [1, 3]}),
        ("adam", {"like": "torch"}, {"betas": [(0.9, 0.99), (0.5, 0.9)], "amsgrad": [False, True]}),
        ("sgd", {"like": "torch"}, {"momentum": [0, 0.5], "weight_decay": [0, 0.1]}),
    ],
)
def test_modifiers_switches_and_dialects_are_axes(name, fixed, axes, together):
    axes = axes | {"lr": [0.01, 0.02, 0.03]}
    grid = optlab.sweep(name, "quadratic", 20, **fixed, **axes)
    assert_is_runs(
        grid,
        lambda *at: optlab.run(name, "quadratic", 20, **fixed, **dict(zip(axes, at, strict=True))),
    )


def test_schedules_are_values(together):
    rates = [optlab.schedules.create("warmup", value=lr, steps=5) for lr in (0.1, 0.2, 0.3)]
    rates += [[0.1, 0.3, 0.2], lambda step: 0.1 / (1 + step)]
    grid = optlab.sweep("adam", "beale", 20, lr=rates, beta1=[0.1, 0.5, 0.9])
    assert_is_runs(grid, lambda lr, beta1: optlab.run("adam", "beale", 20, lr=lr, beta1=beta1))


def test_optimizers_problems_and_starts_are_axes(together):
    problems, starts = ["saddle", lambda x, y: (x - 1) ** 2 + y**4], [(0.5, 1), (1, 2), (-1, 0.2)]
    grid = optlab.sweep(["sgd", "lion"], problems, 20, starts, lr=0.01)
    assert grid.shape == (2, 2, 3)
    assert_is_runs(grid, lambda opt, f, start: optlab.run(opt, f, 20, start, lr=0.01))
    assert optlab.sweep("sgd", start=[1.0, 2.0], steps=2, lr=LRS).shape == (12,)


def test_a_start_outside_the_landscape_has_diverged():
    starts = [(-1, 1), (1, 1), (2, 1), (3, 1)]
    grid = optlab.sweep("sgd", lambda x, y: np.log(x) ** 2 + y * y, 5, starts)
    assert grid.diverged_at.tolist() == [0, -1, -1, -1]


def test_matrix_rules_advance_together(together):
    grid = optlab.sweep("shampoo", "matrix", 4, lr=[0.01, 0.02, 0.05])
    assert_is_runs(grid, lambda lr: optlab.run("shampoo", "matrix", 4, lr=lr), 1e-7)


def test_seeds_reach_the_problem_and_the_rule(together):
    noisy, lrs = optlab.problem("quadratic", noise=1), [0.01, 0.02, 0.03]
    grid = optlab.sweep("noisy_sgd", noisy, 20, seeds=[3, 10**30], lr=lrs)
    assert list(grid.axes) == ["lr", "seeds"] and list(grid.best) == ["lr"]
    assert_is_runs(
        grid, lambda lr, s: optlab.run("noisy_sgd", noisy.replace(seed=s), 20, lr=lr, seed=s)
    )
    counted = optlab.sweep("sgd", noisy, 20, lr=lrs, seeds=2).final_loss
    assert (
        optlab.sweep("sgd", noisy, 20, like="torch", seed=[0, 1], lr=lrs).final_loss == counted.T
    ).all()
    assert (counted[:, 0] != counted[:, 1]).all()


def test_code_that_does_not_trace_runs_cell_by_cell():
    def f(x, y):
        return x * x + (y * y if y > 0 else -y)

    grid = optlab.sweep("sgd", f, 12, lr=[0.1, 0.5, 100.0])
    assert grid.diverged.tolist() == [False, False, True]
    assert_is_runs(grid, lambda lr: optlab.run("sgd", f, 12, lr=lr))


def test_a_model_is_ranked_by_its_validation_loss():
    grid = optlab.sweep("sgd", "linear", 5, lr=[1e-3, 0.1], seeds=2)
    run = optlab.run("sgd", optlab.problem("linear", seed=1), 5, lr=0.1)
    assert grid.final_loss[1, 1] == run.loss[-1] and grid.final_point is None
    assert grid.final_validation_loss[1, 1] == run.validation["loss"][-1]
    assert grid.best == {"lr": 0.1}


class Halving(optlab.Rule):
    """A reader's rule with a loop, a branch and a power of the step count."""

    lr: float = optlab.hyper(0.1)
    beta: float = optlab.hyper(0.9)

    def init(self, w):
        return {"m": optlab.ops.zeros_like(w)}

    def update(self, w, g, t, m):
        m = self.beta * m + optlab.ops.sign(g) * optlab.ops.maximum(abs(g), 0.1)
        step = self.lr * m / (1 - self.beta**t)
        size = optlab.ops.norm(step)
        (share,) = optlab.ops.repeat(lambda s: (s * size < 1, (s / 2,)), (1.0,), 4)
        return share * step, {"m": m}


def test_numba_gives_the_same_bits_and_compiles_once(monkeypatch, together):
    pytest.importorskip("numba")
    problem = optlab.problem("rosenbrock", noise=0.5)
    axes = {"lr": np.geomspace(1e-4, 1, 70), "beta": [0.1, 0.5, 0.9]}
    native.compiled.cache_clear()
    compiled = optlab.sweep(Halving, problem, 60, fused=True, **axes)
    optlab.sweep(Halving, problem, 30, (0, 1), fused=True, **axes | {"lr": np.linspace(0, 1, 60)})
    assert native.compiled.cache_info()[:2] == (1, 1)
    monkeypatch.setitem(sys.modules, "numba", None)
    without = optlab.sweep(Halving, problem, 60, fused=True, **axes)
    assert native.compiled.cache_info()[:2] == (1, 1)
    assert 0 < compiled.diverged.sum() < 200
    for name in ("final_loss", "final_point", "diverged_at"):
        np.testing.assert_array_equal(getattr(compiled, name), getattr(without, name))
    assert compiled.final_loss[9, 2] == optlab.run(Halving, problem, 60, lr=axes["lr"][9]).loss[-1]


def test_memory_does_not_grow_with_the_steps():
    def peak(steps):
        tracemalloc.start()
        optlab.sweep("sgd", steps=steps, lr=np.linspace(0, 1e-4, 500), progress=False)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(600) < 1.5 * peak(10) < 2e6


def test_an_interrupt_keeps_the_finished_cells(monkeypatch):
    real, calls = CohortTurn.run, itertools.count()

    def interrupted(*args):
        if next(calls) == 1:
            raise KeyboardInterrupt
        return real(*args)

    monkeypatch.setattr(CohortTurn, "run", interrupted)
    with pytest.warns(UserWarning, match="Interrupted after 12 of 24 runs"):
        grid = optlab.sweep(["adam", "lion"], steps=5, lr=LRS)
    assert grid.finished[0].all() and not grid.finished[1].any() and not grid.diverged.any()
    assert (np.isfinite(grid.final_loss) == grid.finished).all()
    assert "12 not finished" in repr(grid)
    legend = grid.plot(Figure().subplots()).get_legend()
    assert "not finished" in [text.get_text() for text in legend.get_texts()]


def test_progress_shows_only_when_slow_or_asked_for(capsys):
    optlab.sweep("sgd", steps=5, lr=LRS, progress=False)
    assert capsys.readouterr() == ("", "")
    optlab.sweep("sgd", steps=5, lr=LRS, progress=True)
    assert "/12" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"lr": range(10**30)}, ValueError, "limit is 5,000,000"),
        ({"lr": np.ones(10**4), "eps": np.ones(10**4)}, ValueError, "limit is 5,000,000"),
        ({"lr": np.ones(10**4), "steps": 10**7}, ValueError, "limit is 10,000,000,000"),
        ({"lr": []}, ValueError, "lr has no values"),
        ({"lr": [0.1, -1]}, ValueError, "lr must be .* not -1"),
        ({"lr": [0.1, np.nan, 0.2]}, ValueError, "lr must be .* not nan"),
        ({"lr": (0.1, 0.2)}, ValueError, "list"),
        ({"lr": np.ones((2, 2))}, ValueError, "2 dimensions"),
        ({"beta1": [0.5, "a"]}, ValueError, "beta1 must be"),
        ({"rl": [0.1]}, TypeError, "no hyperparameter 'rl'"),
        ({"noise": [0.1]}, TypeError, "problem's option"),
        ({"steps": [5, 6]}, ValueError, "steps cannot be an axis"),
        ({"seeds": 0}, ValueError, "seeds must be"),
        ({"seeds": 2, "seed": 1}, TypeError, "both set the seed"),
        ({"backend": "cuda"}, ValueError, "no backend"),
        ({"problem": ["beale", "mlp"]}, ValueError, "mix landscapes and models"),
        ({"beta1": lambda step: step / 10, "lr": LRS}, ValueError, "beta1 at step 10"),
    ],
)
def test_bad_input_is_refused(keywords, error, words):
    with pytest.raises(error, match=words):
        optlab.sweep("adam", **keywords)


def test_an_epsilon_of_zero_is_raised_as_in_a_run():
    grid = optlab.sweep("adam", "quadratic", 30, (1, 0), eps=[0, 1e-8, 0.1])
    assert not grid.diverged.any()
    assert grid.final_loss[0] == optlab.run("adam", "quadratic", 30, (1, 0), eps=0).loss[-1]


@pytest.mark.parametrize(
    ("factor", "fused"),
    [
        (lambda g, t: (g > 0) / optlab.ops.mean(g > 0), None),
        (lambda g, t: optlab.ops.sum((g > 0) * 1.0) + np.sum((g > 0) * (g > -1)), None),
        (lambda g, t: 1.0 * ((g > 0) + optlab.ops.where(t > 3, g > 0, g < 0)), None),
        (lambda g, t: 0.5 ** ((t > 5) + (t > 10)), None),
        (lambda g, t: t & 1, True),
    ],
)
def test_booleans_and_counts_add_up_as_on_the_plain_path(factor, fused):
    class Masked(optlab.Rule):
        lr = 0.01

        def update(self, w, g, t):
            return self.lr * factor(g, t) * g, {}

    def run(lr, fused=False):
        return optlab.run(Masked, "quadratic", 20, (1, 1), lr=lr, fused=fused)

    np.testing.assert_allclose(run(0.01, None).path, run(0.01).path, rtol=1e-9)
    rates = [0.001, 0.005, 0.01]
    assert_is_runs(optlab.sweep(Masked, "quadratic", 20, (1, 1), lr=rates, fused=fused), run)
