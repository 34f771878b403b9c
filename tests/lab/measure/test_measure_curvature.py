"""Sharpness and the spectrum, against Hessians that are known."""

import json
import pickle

import numpy as np
import pytest
import torch

import optlab
from optlab.arrays import tree
from optlab.core.hyper import opaque
from optlab.core.state import rule_slots
from optlab.lab.measure.preconditioner import declares
from optlab.measure import sharpness, spectrum
from optlab.problems import Model

BACKENDS = ("numpy", "torch", "jax")
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(300, 5)) * [3, 2, 1, 0.5, 0.2], RNG.normal(size=300)
LINEAR = optlab.problem("linear", data=(X, Y), validation=0)
DESIGN = np.c_[np.ones(300), X]  # The bias sorts first.
HESSIAN = DESIGN.T @ DESIGN / 300
EIGENVALUES = np.linalg.eigvalsh(HESSIAN)


class Bowl(Model):
    backends = ("numpy",)
    curvatures = opaque()

    def initial(self):
        return np.ones(len(self.curvatures))

    def one_pass(self, backend=None):
        yield self.put(np.array(self.curvatures)), 1

    def loss(self, params, batch):
        return batch @ params**2 / 2

    def hvp(self, params, batch, vectors):
        return batch * vectors[""]


def whole_hessian(model, params, batch):
    """For numpy parameters. Its rows are in the order of the sorted names."""
    weights = tree.flatten(params)
    ends = np.cumsum([w.size for w in weights.values()])

    def column(v):
        parts = zip(weights.items(), np.split(v, ends[:-1]), strict=True)
        vectors = {name: part.reshape(w.shape) for (name, w), part in parts}
        product = tree.flatten(model.hvp(params, batch, vectors))
        return np.concatenate([x.ravel() for x in product.values()])

    return np.array([column(v) for v in np.eye(ends[-1])])


def start_on(model, backend):
    with model.running(backend):
        return model.init(backend)


@pytest.mark.parametrize("backend", BACKENDS)
def test_least_squares_has_the_eigenvalues_of_its_data(backend):
    params = start_on(LINEAR, backend)
    top, all_of_them = sharpness(LINEAR, params, tolerance=1e-8), spectrum(LINEAR, params)
    assert top == pytest.approx(EIGENVALUES[-1], rel=1e-12)
    assert top.converged and top.over == "all 300 examples"
    np.testing.assert_allclose(all_of_them.smallest, EIGENVALUES, rtol=1e-9)
    np.testing.assert_allclose(all_of_them.largest, EIGENVALUES[::-1], rtol=1e-9)


def test_a_network_is_measured_without_its_dropout():
    options = {"data": (X, Y), "validation": 0, "hidden": 8, "activation": "tanh"}
    plain = optlab.problem("mlp", batch_size=None, **options)
    run = optlab.run("adam", optlab.problem("mlp", dropout=0.3, **options), 20, lr=0.05)
    exact = np.linalg.eigvalsh(whole_hessian(plain, run.params, plain.batch(0)))
    assert sharpness(run) == pytest.approx(exact[-1], rel=1e-6)
    found = spectrum(run)
    np.testing.assert_allclose(found.largest[:5], exact[:-6:-1], rtol=1e-6)
    assert found.smallest[0] == pytest.approx(exact[0], rel=1e-4)


def test_landscapes_by_name_formula_and_run():
    assert sharpness(optlab.problem("quadratic", condition=40, rotation=30)) == pytest.approx(40)
    assert sharpness("matrix") == pytest.approx(100)
    assert sharpness(optlab.run("newton", "rosenbrock", 50)) == pytest.approx(1001.6006)
    assert sharpness("x + y") == 0
    np.testing.assert_allclose(spectrum("saddle", (0, 0)).largest, [2, -2])


@pytest.mark.parametrize("top", [1.0, 0.0, -1.0])
def test_the_top_is_the_most_positive_and_not_the_largest_in_size(top):
    bowl = Bowl(curvatures=np.r_[top, np.linspace(-50, -5, 200)])
    assert sharpness(bowl) == pytest.approx(top, abs=1e-6)


def test_one_steep_direction_among_a_million_is_found():
    bowl = Bowl(curvatures=np.r_[1.5, np.ones(1_000_000)], dtype="float32")
    assert sharpness(bowl) == pytest.approx(1.5, rel=1e-5)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_spectrum_has_no_ghosts_and_skips_nothing(dtype):
    curvatures = np.r_[1000, 300, 100, 30, np.linspace(5, -1, 2000), -20]
    for products in (30, 47, 60, 90):
        found = spectrum(Bowl(curvatures=curvatures, dtype=dtype), products=products, probes=1)
        assert (np.abs(found.values - 1000) < 1).sum() > 1  # Rounding did make copies.
        np.testing.assert_allclose(found.largest[:4], curvatures[:4], rtol=1e-4)
        assert (found.largest[4:] < 5.01).all() and (found.smallest[1:] > -1.01).all()
        assert found.smallest[0] == pytest.approx(-20, rel=1e-4)


def test_the_density_is_that_of_the_eigenvalues():
    curvatures = np.r_[np.linspace(0, 1, 15_000), np.linspace(3, 5, 5_000), 9]
    found = spectrum(Bowl(curvatures=curvatures))
    np.testing.assert_allclose(found.density([0.5, 2, 4], 0.1), [0.75, 0, 0.125], atol=0.02)
    assert found.size * found.weights @ found.values == pytest.approx(curvatures.sum(), rel=0.02)


def test_a_close_second_eigenvalue_is_not_taken_for_the_first():
    # Each place gives the top eigenvalue another share of the starting vector.
    curvatures = np.r_[1, 0.992, 0.8 * np.linspace(0, 1, 73) ** 2]
    found = [sharpness(Bowl(curvatures=np.roll(curvatures, place))) for place in range(75)]
    np.testing.assert_allclose(found, 1, rtol=1e-3)


def test_it_says_when_it_has_not_converged():
    bowl = Bowl(curvatures=np.linspace(0, 1, 5000))
    with pytest.warns(UserWarning, match="not converged after 4 products"):
        top = sharpness(bowl, products=4)
    assert not top.converged and top < 1
    with pytest.warns(UserWarning, match="not converged"):
        assert "at least" in repr(spectrum(bowl, products=4))


def test_it_is_a_float():
    top = sharpness("quadratic")
    assert repr(top) == json.dumps(top) == repr(float(top)) and type(2 / top) is float
    assert pickle.loads(pickle.dumps(top)).converged


def test_large_data_gives_an_even_sample_of_the_size_asked_for():
    x = np.linspace(0, 1, 20_000)  # Sorted, so that its first rows are no fair sample.
    model = optlab.problem("linear", data=(10 * x, x), validation=0)
    exact = np.linalg.eigvalsh([[1, 5], [5, np.mean(100 * x**2)]])[-1]
    assert sharpness(model, examples="all") == pytest.approx(exact, rel=1e-12)
    usual, more = sharpness(model), sharpness(model, examples=5120)
    assert (usual.over, more.over) == ("512 of 20,000 examples", "5,120 of 20,000 examples")
    assert usual == pytest.approx(exact, rel=0.1) and more == pytest.approx(exact, rel=0.03)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gru", {"batch_first": False, "dropout": 0.5}),
        ("transformer", {"layers": 1, "dropout": 0.5}),
    ],
)
def test_text_models_have_the_curvature_of_their_loss(name, options):
    model = optlab.problem(name, text="a cat sat on a mat " * 4, context=4, width=2, **options)
    steady = model.steady()
    params, ((batch, count),) = model.init("torch"), steady.one_pass("torch")
    weights = tree.flatten(params)

    def loss(w):
        parts = zip(weights, w.split([x.numel() for x in weights.values()]), strict=True)
        return steady.loss(
            tree.rebuild(params, {k: x.view_as(weights[k]) for k, x in parts}), batch
        )

    at = torch.cat([w.ravel() for w in weights.values()])
    hessian = torch.autograd.functional.hessian(loss, at)
    assert count == 16
    assert sharpness(model) == pytest.approx(np.linalg.eigvalsh(hessian.numpy())[-1], rel=1e-5)


def test_the_click_model_is_measured_with_no_rounding_in_transport():
    model = optlab.problem("click", rows=5, width=2, hidden=2, fields=2, transport="float16")
    batch, _ = next(model.one_pass())
    exact = np.linalg.eigvalsh(whole_hessian(model, model.init(), batch))[-1]
    assert sharpness(model, examples=256) == pytest.approx(exact, rel=1e-5)


def top_of(divisor):
    return np.linalg.eigvalsh(HESSIAN / np.sqrt(np.outer(divisor, divisor)))[-1]


def adams_divisor(run):
    slots = run.optimizer.state_dict(run.state)
    v = np.r_[slots["output/bias/v"], slots["output/weight/v"][0]]
    return np.sqrt(v / (1 - 0.999**10)) + 1e-8


@pytest.mark.parametrize("backend", BACKENDS)
def test_adams_preconditioned_sharpness(backend):
    run = optlab.run("adamw", LINEAR, 10, backend=backend, lr=0.01)
    found = sharpness(LINEAR, run.params, optimizer=run.optimizer, state=run.state, tolerance=1e-8)
    assert found == pytest.approx(top_of(adams_divisor(run)), rel=1e-10)


def test_groups_count_with_their_rates():
    run = optlab.run("adam", LINEAR, 10, lr=0.01, groups=[(".*bias", {"lr_scale": 30})])
    exact = top_of(adams_divisor(run) / [30, 1, 1, 1, 1, 1])
    assert sharpness(run, optimizer=run.optimizer) == pytest.approx(exact, rel=1e-5)
    run = optlab.run("momentum", LINEAR, 10, groups=[(".*weight", {"frozen": True})])
    assert sharpness(run, optimizer=run.optimizer) == pytest.approx(1)


def every_optimizer():
    for library in (None, "torch", "optax", "timm", "keras"):
        for name in optlab.list_optimizers(**({"like": library} if library else {})):
            rate = "learning_rate" if library in ("optax", "keras") else "lr"
            if name != "polyak_sgd":  # It has no rate.
                yield optlab.create(name, like=library, **{rate: 0.01})


def test_each_declared_preconditioner_is_what_the_update_divides_by():
    """A small gradient, from a state with no momentum, moves each weight in proportion to 1 / P."""
    size, accepted = np.array([1.0, 30.0]), set()
    for opt in every_optimizer():
        rule = opt.plan().rule
        if not declares(type(rule)):
            continue
        accepted.add(opt.label)
        w, slots = np.ones(2), rule.init(np.ones(2))
        for t in range(1, 21):
            slots |= rule.update(w, size * (-1) ** t, t, **slots)[1]
        slots |= {k: np.zeros(2) for k in ("m", "g_mean") if k in slots}
        step, new = rule.update(w, np.full(2, 1e-9), 21, **slots)
        gain = step * rule.preconditioner(21, **rule_slots(slots | new))
        assert gain[0] == pytest.approx(gain[1], rel=1e-6), opt.label
    assert {"sgd", "momentum", "rmsprop", "adagrad", "amsgrad", "nadam", "torch adamw"} <= accepted


@pytest.mark.parametrize("name", ["lion", "muon", "lamb", "soap", "adopt"])
def test_a_rule_with_no_preconditioner_is_refused_by_name(name):
    run = optlab.run(name, LINEAR, 1)
    with pytest.raises(ValueError, match=f"{name} declares no preconditioner.* adamw,"):
        sharpness(run, optimizer=run.optimizer)


def test_mistakes_name_their_mend():
    adam, params = optlab.create("adam"), LINEAR.init()
    other = optlab.run("rmsprop", LINEAR, 1)
    for arguments, message in [
        ({"optimizer": adam}, "Pass state="),
        ({"state": other.state}, "Pass optimizer="),
        ({"optimizer": "adam", "state": other.state}, "what optlab.create returns"),
        ({"optimizer": adam, "state": adam.init(params)}, "Take a step first"),
        ({"optimizer": adam, "state": other.state}, "does not fit"),
        ({"optimizer": adam, "state": optlab.run("adam", "beale", 1).state}, "a run on this model"),
        ({"examples": "most"}, 'examples, unless "all", must be a whole number'),
        ({"params": {"w": np.ones(3)}}, "params has nothing"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            sharpness(LINEAR, **arguments)
    network = optlab.problem("mlp", data=(X, Y), hidden=2)
    with pytest.raises(ValueError, match="not finite"):
        sharpness(network, tree.map_named(lambda _, w: w * np.nan, network.init()))
