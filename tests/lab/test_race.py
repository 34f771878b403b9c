"""`optlab.race`, on real runs."""

import copy
import gc
import io
import pickle
import weakref

import numpy as np
import pytest
from matplotlib.figure import Figure

import optlab
from optlab import schedules
from optlab.lab.race import course

X = optlab.random.normal(0, (120, 4))
Y = X[:, 0] * X[:, 1] + X[:, 2]
MODEL = optlab.problem("mlp", data=(X, Y), hidden=8, batch_size=16)
NOISY = optlab.problem("quadratic", noise=0.1)


class Rateless(optlab.Rule):
    def update(self, w, g, t):
        return -0.01 * g, {}


class Bounded(optlab.Rule):
    lr: float = optlab.hyper(0.5, above=0, at_most=1)

    def update(self, w, g, t):
        return -1e-3 * self.lr * g, {}


@pytest.fixture
def runs(monkeypatch):
    """The optimizer and the seed of each run that a race makes."""
    made, perform = [], course.perform

    def counted(opt, problem, *rest):
        made.append((opt, problem.seed))
        return perform(opt, problem, *rest)

    monkeypatch.setattr(course, "perform", counted)
    return made


def test_all_are_tuned_equally_on_one_seed_and_scored_on_others(runs):
    entrants = ["sgd", optlab.create("adam", beta1=0.5), Bounded, "noisy_sgd"]
    race = optlab.race(entrants, MODEL.replace(seed=7), 10, trials=3, seeds=2)
    assert list(race.scores) == ["sgd", "adam", "Bounded", "noisy_sgd"] and race.seeds == [8, 9]
    for label, opt in race.optimizers.items():
        assert [seed for each, seed in runs if each.label == label] == [7, 7, 7, 8, 9]
        rates, scores = race.tuning[label]
        assert race.rates[label] == rates[scores.argmin()] == opt.settings["lr"]
        own = {"seed": 9} if label == "noisy_sgd" else {}
        run = optlab.run(opt, MODEL.replace(seed=9), 10, **own)
        np.testing.assert_array_equal(race.step, run.validation["step"])
        np.testing.assert_array_equal(race.curves[label][1], run.validation["loss"])
        assert race.scores[label][1] == run.validation["loss"][-1]
    assert race.at_edge["sgd"] == "highest" and "the highest that was tried" in repr(race)


@pytest.mark.parametrize("scale", [1, 100])
def test_eight_trials_match_all_but_the_luckiest_of_a_wide_grid(scale):
    model = MODEL.replace(data=(scale * X, scale * Y), validation=0, batch_size=None)
    names = ["sgd", "lion", "adadelta", "prodigy"]
    race = optlab.race(names, model, 30, seeds=0)
    grid = optlab.race(names, model, 30, seeds=0, rates=np.geomspace(1e-7, 1e3, 21))
    assert not race.at_edge
    for name in names:
        assert np.sum(grid.tuning[name].scores < race.tuning[name].scores.min()) <= 1


def test_a_clear_lead_wins():
    race = optlab.race(["sgd", "newton"], NOISY, 30, trials=0)
    assert race.winner == "newton" and race.contenders == ["newton"]
    assert repr(race).endswith("newton wins, by more than the noise.")
    assert repr(pickle.loads(pickle.dumps(race)).again(seeds=4)) == repr(race.again(seeds=4))


def test_an_optimizer_does_not_beat_itself_even_with_a_better_first_guess():
    race = optlab.race(["adam", "adam", optlab.create("adam", lr=0.05)], MODEL, 10, trials=2)
    assert race.winner is None and race.contenders == ["adam", "adam 2", "adam 3"]
    assert "have the same scores" in race.verdict
    assert "replaced the rate given for adam 3" in repr(race)


@pytest.mark.parametrize(
    ("problem", "options", "words"),
    [
        (NOISY, {"seeds": 1}, "one seed cannot show"),
        (NOISY, {"seeds": 0}, "only tunes"),
        ("rosenbrock", {}, "the seeds change nothing"),
        (
            MODEL.replace(init_value=0.1, batch_size=None, validation=0),
            {},
            "the seeds change nothing",
        ),
        (MODEL, {"rates": [1e8, 1e9]}, "every run diverged"),
        (NOISY, {"rates": [0.1, 0.2], "steps": 3}, "nobody lowered the loss"),
    ],
)
def test_without_evidence_nobody_wins(problem, options, words):
    race = optlab.race(["sgd", "momentum"], problem, **{"steps": 10, "trials": 2} | options)
    assert race.winner is None and words in repr(race)
    for kind in ("loss", "tuning"):
        race.plot(Figure().subplots(), kind).figure.savefig(io.BytesIO(), dpi=20)


def test_one_that_diverges_loses_and_is_said_to():
    race = optlab.race(["sgd", "adam"], NOISY, 30, rates={"sgd": [10], "adam": [0.1]})
    assert race.winner == "adam" and np.isinf(race.scores["sgd"]).all()
    assert "diverged on 3 of 3" in repr(race)
    legend = race.plot(Figure().subplots()).get_legend()
    assert [x.get_text() for x in legend.get_texts()] == ["sgd\n(diverged on 3 of 3)", "adam"]


@pytest.mark.parametrize("backend", ["numpy", "torch", "jax"])
def test_without_validation_the_score_is_the_mean_training_loss(backend):
    model = MODEL.replace(validation=0, dropout=0.2, batch_size=50)
    race = optlab.race("schedule_free_adamw", model, 40, trials=0, seeds=1, backend=backend)
    run = optlab.run("schedule_free_adamw", model.replace(seed=1), 40)
    weights = run.optimizer.eval_params(run.params, run.state)
    for params, score in (weights, *race.scores.values()), (run.problem.init(), race.start_scores):
        errors = model.predict(params, X)[:, 0] - Y
        assert score == pytest.approx([np.mean(errors**2) / 2], rel=1e-9)
    (curve,) = race.curves["schedule_free_adamw"]
    assert curve[-1] == pytest.approx(run.loss[-2:].mean(), rel=1e-9)
    assert race.measure == "training loss" and "has no rival" in race.verdict


@pytest.mark.parametrize("validates", [False, True])
def test_a_readers_module_is_scored_without_dropout_and_left_alone(validates):
    import torch
    from torch import nn

    torch.manual_seed(0)
    layers = nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.Dropout(0.2), nn.Flatten(), nn.Linear(2, 2)
    module, loss = nn.Sequential(*layers), nn.functional.cross_entropy
    x, y = torch.tensor(X).float().reshape(-1, 1, 2, 2), torch.tensor(Y > 0).long()
    model = optlab.problem(module, data=(x, y), loss=loss, batch_size=None)
    model = model.replace(validation=(x, y)) if validates else model
    before = copy.deepcopy(module.state_dict())
    race = optlab.race(["adam", "adam"], model, 5, rates=[0.05], seeds=2)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert "have the same scores" in race.verdict
    module.load_state_dict(optlab.run("adam", model.replace(seed=2), 5, lr=0.05).params)
    module.eval()[1].train(not validates)  # A training loss uses the batch's own statistics.
    assert race.scores["adam"][1] == pytest.approx(loss(module(x), y).item(), rel=1e-6)


def test_runs_begin_at_the_start_that_is_given():
    earlier = optlab.run("adam", MODEL, 20, lr=0.05)
    race = optlab.race(["sgd"], MODEL, 2, trials=0, start=earlier.params)
    assert (race.start_scores == earlier.validation["loss"][-1]).all()
    assert optlab.race(["sgd"], "rosenbrock", 2, trials=0, start=(0, 0)).start_scores[0] == 1


def rates_of(opt, path=None):
    state, rates = opt.init({"a": np.ones(2), "b": np.ones(2), "c": np.ones(2)}), []
    for state["shared"]["step"] in range(10):
        rates.append(opt.hyperparameters(state, path)["lr"])
    return np.array(rates)


@pytest.mark.parametrize(
    "schedule", ["linear", schedules.create("linear", 7, steps=10), lambda t: 10 - t]
)
def test_a_schedule_gives_its_shape_to_all_who_bring_none(schedule):
    own = optlab.create("sgd", lr=schedules.create("warmup", 3, steps=9))
    race = optlab.race({"plain": "sgd", "own": own}, NOISY, 10, rates=[0.01], schedule=schedule)
    np.testing.assert_allclose(rates_of(race.optimizers["plain"]), np.linspace(0.01, 0.001, 10))
    np.testing.assert_allclose(rates_of(race.optimizers["own"]), np.linspace(0, 0.01, 10))


def test_the_rates_of_groups_keep_their_ratios():
    groups = [
        (".*/bias", {"lr": 0.5}),
        (".*0/weight", {"rule": "lion", "lr": 0.2, "lr_scale": 0.5}),
    ]
    opt = optlab.create("adam", lr=1.0, groups=groups)
    tuned = optlab.race([opt], MODEL, 2, rates=[0.01], schedule="linear").optimizers["adam"]
    state = tuned.init(MODEL.init())
    state["shared"]["step"] = 1
    rates = [
        tuned.hyperparameters(state, path)["lr"] for path in ("x", "hidden0/bias", "hidden0/weight")
    ]
    assert rates == pytest.approx([0.005, 0.0025, 0.0005])


def test_a_plateau_schedule_sees_as_much_in_a_trial_as_in_any_run():
    opt = optlab.create("adam", lr=schedules.create("plateau", 0.5, patience=0))
    run = optlab.run(opt, MODEL, 20)
    assert run.lr[-1] < run.lr[0]
    trial = optlab.race([opt], MODEL, 20, rates=[0.5], seeds=0).tuning["adam"]
    assert trial.scores[0] == run.validation["loss"][-1]


def test_a_cycled_momentum_stays_with_its_rate():
    cycle = schedules.create("OneCycleLR", like="torch", max_lr=0.1, total_steps=10)
    opt = optlab.create("momentum", lr=cycle)
    tuned = optlab.race([opt], NOISY, 10, rates=[0.01]).optimizers["momentum"]
    assert tuned.settings["momentum"] == opt.settings["momentum"]
    np.testing.assert_allclose(rates_of(tuned), rates_of(opt) / 10)


def test_a_rule_with_no_rate_runs_as_it_is_and_bounds_are_kept(runs):
    race = optlab.race([Rateless, Bounded], NOISY, 5, trials=6, seeds=2, schedule="cosine")
    assert race.rates["Rateless"] is None and "no rate to tune for Rateless" in repr(race)
    assert len(runs) == 6 + 2 * 2 and race.tuning["Bounded"].rates.max() <= 1
    assert not race.interrupted


def test_a_race_held_again_repeats_no_run(runs):
    race = optlab.race(["sgd", "adam"], NOISY, 5, trials=4, seeds=2)
    runs.clear()
    more = race.again(seeds=3)
    assert [seed for _, seed in runs] == [3, 3] and len(race.scores["sgd"]) == 2
    for held, options in (more, {"trials": 4}), (more.again(trials=2), {"trials": 2}):
        assert repr(held) == repr(optlab.race(["sgd", "adam"], NOISY, 5, **options))


def test_no_parameters_are_kept(monkeypatch):
    arrays, perform = [], course.perform

    def watched(*arguments):
        run = perform(*arguments)
        arrays.extend(map(weakref.ref, run.problem.weights(run.params).values()))
        return run

    monkeypatch.setattr(course, "perform", watched)
    race = optlab.race(["adam"], MODEL, 2, trials=1, seeds=1)
    gc.collect()
    assert race.scores and arrays and all(x() is None for x in arrays)


def test_labels_stay_text():
    labels = ["<img src=x>", r"$\nonsense$", "_hidden"]
    race = optlab.race(dict.fromkeys(labels, "sgd"), NOISY, 5, trials=1)
    assert "<img" not in race._repr_html_() and "&lt;img" in race._repr_html_()
    for kind in ("loss", "tuning"):
        ax = race.plot(Figure().subplots(), kind)
        ax.figure.savefig(io.BytesIO(), dpi=20)
        assert [x.get_text().replace(r"\$", "$") for x in ax.get_legend().get_texts()][:3] == labels


def test_a_large_field_is_drawn_in_part():
    field = {str(n): optlab.create("sgd", lr=n / 1000) for n in range(1, 13)}
    race = optlab.race(field, NOISY, 2, trials=0, seeds=1)
    for only, drawn in (None, list(field)[2:]), (["7", "1"], ["7", "1"]):
        ax = race.plot(Figure().subplots(), only=only)
        assert [x.get_text() for x in ax.get_legend().get_texts()] == drawn
        assert f"{len(drawn)} of 12" in ax.get_title()
    with pytest.raises(ValueError, match="No entrant is 'sgd'"):
        race.plot(only=["sgd"])


def test_a_band_spans_the_seeds():
    race = optlab.race(["adam"], MODEL, 5, trials=1)
    ax, rows = race.plot(Figure().subplots()), race.curves["adam"]
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), rows.mean(0))
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {*rows.min(0), *rows.max(0)}
    with pytest.raises(ValueError, match="Did you mean 'tuning'"):
        race.plot(kind="tunning")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"optimizers": []}, "needs entrants"),
        ({"optimizers": ["sgd", "adamm"]}, "Did you mean 'adam"),
        ({"optimizers": ["sgd", 3]}, "Expected an optimizer's name"),
        ({"optimizers": ["sgd", optlab.create("adam", lr=0)]}, "rate of adam is 0"),
        ({"optimizers": ["sgd", Bounded], "rates": [0.1, 2]}, "Bounded's lr must be"),
        ({"optimizers": ["sgd", optlab.create("adam", groups=[("bias", {})])]}, "matches no"),
        ({"steps": 0}, "steps must be"),
        ({"trials": -1}, "trials must be"),
        ({"trials": 3, "rates": [0.1, 1]}, "3 trials need as many rates"),
        ({"seeds": 2.5}, "seeds must be"),
        ({"seeds": [1, 1]}, "List each once"),
        ({"seeds": range(3)}, "Seed 0 is the problem's own"),
        ({"seed": 1}, "Pass seeds="),
        ({"lr": 0.1}, "Pass rates="),
        ({"rates": 0.1}, "rates must be a list"),
        ({"rates": []}, "at least one rate"),
        ({"rates": [0.1, np.nan]}, "Each of rates must be"),
        ({"rates": {"sgd": [0.1]}}, "no list for 'adam'"),
        ({"rates": {"sgd": [0.1], "adm": [1]}}, "Did you mean 'adam'"),
        ({"rates": {"sgd": [0.1], "adam": [0.1, 1]}}, "the same number of rates"),
        ({"schedule": "cosin"}, "Did you mean 'cosine'"),
        ({"schedule": 0.1}, "schedule must be"),
        ({"schedule": [0, 0]}, "peaks at 0"),
        ({"trails": 3}, "Did you mean 'trials'"),
        ({"beta1": 0.5}, "sgd has no hyperparameter"),
        ({"backend": "torh"}, "Did you mean 'torch'"),
        ({"validate_every": 0}, "validate_every must be"),
        ({"start": {"w": np.ones(1)}}, "start has"),
    ],
)
def test_bad_arguments_fail_before_any_training(options, words, runs):
    with pytest.raises((TypeError, ValueError), match=words):
        optlab.race(**{"optimizers": ["sgd", "adam"], "problem": MODEL} | options)
    assert not runs


def test_a_race_says_when_its_seeds_share_one_start():
    def text(model):
        return repr(optlab.race(["sgd", "adam"], model, steps=3, trials=0))

    assert "same weights" in text(MODEL.replace(init_value=0.1))
    assert "same weights" not in text(MODEL)


def test_runs_that_all_blow_up_are_not_called_level():
    text = repr(optlab.race(["sgd", "momentum"], MODEL, steps=9, rates=[1e3]))
    assert text.count("  learned nothing") == 2 and "level" not in text
