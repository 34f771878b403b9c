"""The range test: its curve on a bowl, and whether its suggestions train."""

import numpy as np
import pytest

import optlab
from optlab.measure import range_test

X = np.linspace(-1, 1, 200)
MODELS = {
    "mlp": optlab.problem("mlp"),
    "deep": optlab.problem("mlp", hidden=(32, 32, 32), batch_size=8),
    "curve": optlab.problem("mlp", data=(X, 50 * np.sin(2 * X)), activation="tanh", batch_size=4),
}


@pytest.mark.parametrize("backend", ["numpy", "torch", "jax"])
def test_the_curve_of_a_parabola(backend):
    """The loss is (w² + b²) / 2, and each step multiplies both by 1 - lr."""
    model = optlab.problem("linear", data=([-1, 1], [0.0, 0.0]), validation=0, init_value=1)
    with model.running(backend):
        params = model.init(backend)
    test = range_test("sgd", model, params, low=1e-3, high=1000, steps=50)
    exact = np.cumprod(1 - np.geomspace(1e-3, 1000, 50)) ** 2
    np.testing.assert_allclose(test.loss, exact[: len(test.loss)], rtol=1e-9)
    assert len(test.loss) == np.argmax(exact > 4) + 3 and 0.1 < test.suggestion < 2
    assert float(params["output"]["bias"][0]) == 1


@pytest.mark.parametrize("condition", [1, 25, 1e3, 1e5])
@pytest.mark.parametrize("start", [(-2.5, 1.5), (-2.5, 1e-6)])
def test_on_a_bowl_it_suggests_a_stable_rate(condition, start):
    test = range_test("sgd", optlab.problem("quadratic", condition=condition), start)
    assert 0.1 < test.suggestion * condition < 2


@pytest.mark.parametrize("name", ["sgd", "adamw", "lion", "muon"])
@pytest.mark.parametrize("model", MODELS)
def test_the_suggestion_trains(name, model):
    lr = range_test(name, MODELS[model]).suggestion
    run = optlab.run(name, MODELS[model], 200, lr=lr, validate_every=200)
    first, last = run.validation["loss"]
    assert last < first / 2


def test_the_suggestion_trains_the_transformer():
    model = optlab.problem("transformer", layers=1, width=16, batch_size=8, dtype="float32")
    lr = range_test("adamw", model, low=1e-4, high=10, steps=60).suggestion
    assert optlab.run("adamw", model, 60, lr=lr, validate_every=60).validation["loss"][-1] < 3


def test_a_few_easy_batches_do_not_pass_for_the_fall_of_the_loss():
    noisy = MODELS["curve"].replace(data=(X, 50 * np.sin(4 * X)))
    assert 0.005 < range_test("sgd", noisy).suggestion < 0.05


@pytest.mark.parametrize("seed", range(6))
def test_the_luck_of_the_batches_does_not_hide_a_slow_fall(seed):
    assert 2e-3 < range_test("adam", optlab.problem("spirals", seed=seed)).suggestion < 0.1


def test_a_long_floor_does_not_draw_the_suggestion_up():
    test = range_test("adam", "1 + exp(-x) + (x / 5000)^2", (0, 0), beta2=0.9)
    lowest, floor = test.smoothed.argmin(), test.lr[test.smoothed < 1.01]
    assert test.suggestion < floor[0] / 2 < test.lr[lowest] / 5


def test_it_says_which_end_of_the_range_to_move():
    with pytest.warns(UserWarning, match="No rate .* Lower low"):
        test = range_test("sgd", optlab.problem("quadratic", condition=1e9))
    assert test.suggestion is None and repr(test) == "sgd on Quadratic: no rate trained"
    with pytest.warns(UserWarning, match="still fell .* Raise high"):
        range_test("sgd", "quadratic", high=1e-3)


def test_other_settings_reach_the_optimizer():
    named = range_test("momentum", "beale", momentum=0.5)
    built = range_test(optlab.create("momentum", lr=7, momentum=0.5), "beale")
    assert np.array_equal(named.loss, built.loss)
    assert named.loss[50] != range_test("momentum", "beale").loss[50]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lr": 0.1}, "low= and high="),
        ({"low": 1, "high": 0.1}, "must be below high"),
        ({"groups": [(".*", {"lr": 0.1})]}, "lr_scale"),
        ({"step": 50}, "Did you mean 'steps'"),
    ],
)
def test_mistakes_name_their_mend(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        range_test("adam", "quadratic", **arguments)
