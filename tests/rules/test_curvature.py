"""Newton, L-BFGS, AdaHessian and Sophia, and the libraries' versions of them."""

import json
import pathlib

import jax
import numpy as np
import optax
import pytest
import torch
from helpers import BACKENDS, assert_close, on, random_tree
from libraries import arrays

import optlab
import optlab.torch
from optlab import ops

RECORDING = json.loads((pathlib.Path(__file__).parent / "data/curvature.json").read_text())
every_backend = pytest.mark.parametrize("backend", BACKENDS)


def wells(params):
    """A loss whose Hessian is diagonal, so that random signs measure it exactly, and indefinite."""
    loss = sum(ops.sum(w**4 / 4 - w**2 / 2 + w / 3) for w in params.values())
    return loss, {name: w**3 - w + 1 / 3 for name, w in params.items()}


def valley(params):
    x, y = params["x"], params["y"]
    loss = ops.sum((1 - x) ** 2 + 100 * (y - x**2) ** 2)
    return loss, {"x": 2 * (x - 1) - 400 * x * (y - x**2), "y": 200 * (y - x**2)}


def bowl(params):
    x, y = params["x"], params["y"]
    loss = ops.sum(x**4 / 4 + (x - y) ** 2 + y**2 / 2)
    return loss, {"x": x**3 + 2 * (x - y), "y": 3 * y - 2 * x}


def ripples(params):
    x, y = params["x"], params["y"]
    loss = ops.sum(ops.sin(5 * x) + x**2 / 10 + ops.sqrt(y**2 + 1e-2))
    return loss, {"x": 5 * ops.cos(5 * x) + x / 5, "y": y / ops.sqrt(y**2 + 1e-2)}


def crease(params):
    """Its slope never flattens, so searches fail; and it is NaN where y leaves (-4, 4)."""
    x, y = params["x"], params["y"]
    loss = ops.sum(ops.abs(x) + x**2 / 50 - ops.log(16 - y**2))
    return loss, {"x": ops.sign(x) + x / 25, "y": 2 * y / (16 - y**2)}


def pair(seed):
    return random_tree(seed, {"x": (2,), "y": (2,)})


def path(opt, objective, params, steps, wrap=lambda step: step):
    step = wrap(lambda p, state: opt.step(p, objective(p)[1], state, objective=objective))
    state, history = opt.init(params), []
    for _ in range(steps):
        params, state = step(params, state)
        history.append(params)
    return history


def quadratic(H, backend="numpy"):
    H = on(backend, np.array(H, float))
    return lambda w: (w @ H @ w / 2, H @ w)


def newton_step(objective, w, **settings):
    return path(optlab.create("newton", **settings), objective, w, 1)[0]


@every_backend
def test_newton_is_exact_on_a_quadratic(backend):
    A = np.random.default_rng(0).normal(size=(12, 12))
    objective = quadratic(A @ A.T + 0.1 * np.eye(12), backend)
    wrap = jax.jit if backend == "jax" else lambda step: step
    moved = path(optlab.create("newton"), objective, on(backend, np.ones(12)), 1, wrap)
    assert_close(moved, [np.zeros(12)], 1e-9)


def test_newton_without_a_search_needs_only_products():
    opt, w = optlab.create("newton", lr=0.25, line_search=False), np.ones(2)
    calls = []
    moved, _ = opt.step(w, [1, 9] * w, opt.init(w), hvp=lambda v: calls.append(v) or [1, 9] * v)
    assert_close(moved, 0.75 * w)
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("settings", "stops"),
    [({"cg_steps": 1}, True), ({"tolerance": 0.19}, True), ({"tolerance": 0.18}, False)],
)
def test_newton_cut_short_is_steepest_descent(settings, stops):
    # g = (1, 4), and one iteration leaves a residual that is 12/65 = 0.185 as long.
    moved = newton_step(quadratic([[1, 0], [0, 4]]), np.ones(2), **settings)
    assert_close(moved, stops * (1 - 17 / 65 * np.array([1, 4])), 1e-10)


@pytest.mark.parametrize(
    ("start", "expected"),
    [((1, 2), (0, 4)), ((1, 1), (0, 2)), ((2, 1), (2 - 10 / 3, 1 + 5 / 3))],
    ids=["g curves down", "g is flat", "the second direction curves down"],
)
def test_newton_leaves_a_saddle(start, expected):
    opt, w = optlab.create("newton", line_search=False), np.array(start, float)
    moved, _ = opt.step(w, [1, -1] * w, opt.init(w), hvp=lambda v: [1, -1] * v)
    assert_close(moved, np.array(expected))


def test_newton_shortens_the_step_of_a_nearly_singular_hessian():
    def objective(w):
        return np.sqrt(1 + w @ w), w / np.sqrt(1 + w @ w)

    opt, w = optlab.create("newton"), np.array([1e4])
    hvp = lambda v: v / (1 + w @ w) ** 1.5  # noqa: E731
    assert abs(opt.step(w, objective(w)[1], opt.init(w), objective=objective, hvp=hvp)[0]) < 1e4


@pytest.mark.parametrize("start", [(-1.2, 1), (0, 1), (-3, 5)])
def test_newton_solves_rosenbrock_and_never_climbs(start):
    loss = optlab.run("newton", steps=50, start=start).loss
    assert loss[-1] < 1e-20 and (np.diff(loss) <= 0).all()


def torch_path(objective, start, steps, rates, **arguments):
    params = on("torch", start)
    oracle, history = torch.optim.LBFGS(params.values(), **arguments), []

    def closure():
        loss, grads = objective(params)
        for name, w in params.items():
            w.grad = grads[name]
        return loss

    for rate in np.resize(rates, steps):
        oracle.param_groups[0]["lr"] = float(rate)
        oracle.step(closure)
        history.append(on("numpy", params))
    return history


WOLFE = {"line_search_fn": "strong_wolfe", "max_eval": 25}


@pytest.mark.parametrize("objective", [valley, ripples])
@pytest.mark.parametrize(
    ("rates", "arguments"),
    [
        ([0.5, 0.2], {}),
        ([0.5], {"tolerance_grad": 3.0}),
        ([0.5], {"tolerance_change": 0.5}),
        ([1.0], WOLFE),
        ([0.01, 30.0, 0.05, 3.0], WOLFE),
        ([1e-3, 30.0], WOLFE | {"max_eval": 3}),
        ([1.0, 5.0], {"line_search_fn": "strong_wolfe"}),
    ],
)
def test_torch_lbfgs(objective, rates, arguments):
    arguments = arguments | {"max_iter": 1, "history_size": 3}
    opt = optlab.create("lbfgs", like="torch", lr=np.resize(rates, 8), **arguments)
    for seed in range(4):
        expected = torch_path(objective, pair(seed), 8, rates, **arguments)
        assert_close(path(opt, objective, pair(seed), 8), expected, 1e-8)


def test_torch_lbfgs_rests_and_resumes_on_changing_gradients():
    grads = np.array([[0.01, 0], [3, 4], [2, 1], [0.01, 0], [0.2, 0.1], [-1, -2], [1, 3]])
    arguments = {"max_iter": 1, "history_size": 3, "tolerance_grad": 0.01, "tolerance_change": 0.1}
    theirs, ours = iter(torch.tensor(grads)), iter(grads)
    start, opt = {"w": np.zeros(2)}, optlab.create("lbfgs", like="torch", lr=0.5, **arguments)
    expected = torch_path(lambda _: (0.0, {"w": next(theirs)}), start, 7, [0.5], **arguments)
    assert_close(path(opt, lambda _: (0.0, {"w": next(ours)}), start, 7), expected)


def in_torch(make, objective, start, steps):
    """The weights after some steps of a torch optimizer, and how often it called the closure."""
    params, calls = on("torch", start), []
    optimizer = make(list(params.values()))

    def closure():
        loss, grads = objective(params)
        for name, w in params.items():
            w.grad = grads[name]
        calls.append(loss)
        return loss

    for _ in range(steps):
        optimizer.step(closure)
    return params, len(calls)


SEARCH = {"line_search_fn": "strong_wolfe"}


@pytest.mark.parametrize(
    ("objective", "arguments"),
    [
        (bowl, {}),
        (valley, {"lr": 0.1}),
        (valley, {"lr": 0.1, "max_iter": 6, "max_eval": 4, "history_size": 3}),
        (bowl, {"lr": 0.5, "tolerance_grad": 0.05}),
        (bowl, {"lr": 0.5, "tolerance_change": 0.01}),
        (bowl, {"lr": 0.002, "tolerance_change": 0.003}),
        (valley, SEARCH),
        (valley, SEARCH | {"max_iter": 4, "history_size": 2}),
        (ripples, SEARCH | {"lr": 30.0, "max_iter": 5, "max_eval": 7}),
        (ripples, SEARCH | {"lr": 1e-3, "max_iter": 3, "max_eval": 4}),
    ],
)
def test_a_step_of_torchs_lbfgs_is_many_iterations(objective, arguments):
    def ours(params):
        return optlab.torch.create(params, "lbfgs", like="torch", **arguments)

    opt = optlab.create("lbfgs", like="torch", **arguments)
    for start in map(pair, range(2)):
        expected, calls = in_torch(lambda p: torch.optim.LBFGS(p, **arguments), objective, start, 2)
        assert_close(path(opt, objective, start, 2)[-1], expected, 1e-8)
        params, our_calls = in_torch(ours, objective, start, 2)
        assert_close(params, expected, 1e-8)
        assert our_calls == calls


def test_many_iterations_run_under_jit():
    opt = optlab.create("lbfgs", like="torch", max_iter=5, history_size=2, **SEARCH)
    expected = path(opt, valley, pair(0), 2)
    assert_close(path(opt, valley, on("jax", pair(0)), 2, jax.jit), expected, 1e-9)


def optax_paths(oracle, objective, starts, steps, **extras):
    @jax.jit
    def step(params, state):
        loss, grads = objective(params)
        given = extras or {"value": loss, "grad": grads, "value_fn": lambda p: objective(p)[0]}
        updates, state = oracle.update(grads, state, params, **given)
        return optax.apply_updates(params, updates), state

    for start in starts:
        params, history = on("jax", start), []
        state = jax.tree.map(lambda x: jax.numpy.array(x, x.dtype), oracle.init(params))
        for _ in range(steps):
            params, state = step(params, state)
            history.append(params)
        yield start, history


def uneven(step):
    return ops.where(step % 2 == 0, 1e-2, 40.0)


@pytest.mark.parametrize(
    ("objective", "arguments"),
    [
        (valley, {}),
        (ripples, {"learning_rate": uneven}),
        (crease, {"learning_rate": 100.0}),
        (ripples, {"learning_rate": 0.3, "linesearch": None}),
        (ripples, {"learning_rate": 0.1, "linesearch": None, "scale_init_precond": False}),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_optax_lbfgs(objective, arguments):
    opt = optlab.create("lbfgs", like="optax", memory_size=3, **arguments)
    oracle = optax.lbfgs(memory_size=3, **arguments)
    for start, expected in optax_paths(oracle, objective, map(pair, range(6)), 8):
        assert_close(path(opt, objective, start, 8), expected, 1e-8)


@pytest.mark.parametrize(
    ("like", "arguments"),
    [("torch", WOLFE | {"history_size": 2, "max_iter": 1}), ("optax", {"memory_size": 2})],
)
def test_the_libraries_searches_run_on_torch_and_under_jit(like, arguments):
    opt = optlab.create("lbfgs", like=like, **arguments)
    expected = path(opt, valley, pair(0), 5)
    assert_close(path(opt, valley, on("torch", pair(0)), 5), expected, 1e-9)
    assert_close(path(opt, valley, on("jax", pair(0)), 5, jax.jit), expected, 1e-9)


@pytest.mark.parametrize(
    ("name", "like", "arguments"),
    [
        ("lbfgs", "torch", {"max_iter": 0}),
        ("lbfgs", "torch", {"line_search_fn": "armijo"}),
        ("lbfgs", "optax", {"linesearch": optax.scale_by_backtracking_linesearch(5)}),
        ("sophia", "optax", {"hessian_diagonal_fn": optax.identity(), "learning_rate": 1}),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(name, like, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        optlab.create(name, like=like, **arguments)


@pytest.mark.parametrize("case", RECORDING["cases"])
@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_timm_adahessian(case, backend):
    opt = optlab.create("adahessian", like="timm", lr=RECORDING["rates"], **case["kwargs"])
    history = path(opt, wells, arrays(RECORDING["start"], backend), len(RECORDING["rates"]))
    assert_close(history[-1], arrays(case["after"]), 1e-9)


def test_adahessian_starts_with_newtons_step_on_a_diagonal_hessian():
    opt = optlab.create("adahessian", lr=1, eps=0)
    assert_close(path(opt, quadratic([[2, 0], [0, 50]]), np.ones(2), 1), [np.zeros(2)])


def test_the_estimates_average_to_the_diagonal():
    opt, w = optlab.create("adahessian", samples=400), np.ones(2)
    _, state = opt.step(w, w, opt.init(w), hvp=lambda v: np.array([[2, 1], [1, 5]]) @ v)
    assert opt.state_dict(state)["D"] == pytest.approx([2, 5], abs=0.15)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_products_are_taken_only_when_due(wrap):
    opt, w, calls = optlab.create("sophia", update_interval=3), jax.numpy.ones(2), []

    def hvp(v):
        jax.debug.callback(lambda: calls.append(1))
        return v

    step, state, counts = wrap(lambda s: opt.step(w, w, s, hvp=hvp)[1]), opt.init(w), []
    for _ in range(5):
        state = step(state)
        jax.effects_barrier()
        counts.append(len(calls))
    assert counts == [1, 1, 1, 2, 2]


def test_a_leaf_that_joins_late_gets_its_own_first_estimate():
    opt, params = optlab.create("adahessian", update_interval=5), {"a": 1.0, "b": 1.0}
    _, state = opt.step(params, {"a": 1.0, "b": None}, opt.init(params), hvp=lambda v: v)
    _, state = opt.step(params, params, state, hvp=lambda v: {k: 3 * x for k, x in v.items()})
    assert [opt.state_dict(state)[key] for key in ("a/D", "b/D")] == [1, 3]


def test_sophia_takes_newtons_step_where_it_is_short_and_a_sign_step_elsewhere():
    opt = optlab.create("sophia", lr=0.5, beta1=0.9, beta2=0.9, gamma=2, weight_decay=0.2)
    w, H = np.array([1.0, -5.0, 1.0]), np.array([7.0, 7.0, -7.0])
    moved, _ = opt.step(w, H * w, opt.init(w), hvp=lambda v: H * v)
    assert_close(moved, 0.9 * w - 0.5 * np.array([0.5, -1, -1]))


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"b1": 0.7, "b2": 0.5, "gamma": 2, "update_interval": 3, "weight_decay": 0.1},
        {"b2": 0.5, "gamma": 2, "update_interval": 1, "clip_threshold": 0.4},
        {"b2": 0.5, "gamma": 2, "update_interval": 2, "clip_threshold": None, "eps": 0.5},
    ],
)
def test_optax_sophia(arguments):
    arguments = arguments | {"learning_rate": lambda step: 0.1 * ops.where(step < 4, 1.0, 0.5)}
    oracle, opt = (
        optax.contrib.sophia(**arguments),
        optlab.create("sophia", like="optax", **arguments),
    )
    runs = optax_paths(oracle, wells, [pair(3)], 12, obj_fn=lambda p: wells(p)[0])
    for start, expected in runs:
        assert_close(path(opt, wells, start, 12), expected, 1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_torchs_line_search_on_awkward_lines(seed):
    """Kinks, ripples and shallow falls, which the search's safeguards are there for."""
    rng, compared = np.random.default_rng(seed), 0
    for _ in range(60):
        sharp, ripple, pitch, lr = 10 ** rng.uniform([-1, -2, 0, -2], [3, 0, 1.5, 2])
        start, trials = rng.uniform(-3, 3, 1), int(rng.choice([2, 4, 8, 25]))

        def objective(params, sharp=sharp, ripple=ripple, pitch=pitch):
            w = params["w"]
            root = ops.sqrt(w**2 + 1 / sharp**2)
            loss = ops.sum(root + ripple * ops.sin(pitch * w))
            return loss, {"w": w / root + ripple * pitch * ops.cos(pitch * w)}

        settings = {"line_search_fn": "strong_wolfe", "max_eval": trials, "max_iter": 1}
        theirs, *nudged = (
            torch_path(objective, {"w": start + nudge}, 1, [lr], **settings)[-1]["w"]
            for nudge in (0, 1e-13, -1e-13)
        )
        # Where two trials nearly coincide, rounding alone decides torch's own answer.
        if np.allclose(nudged, theirs, 0, 1e-9):
            opt = optlab.create("lbfgs", like="torch", lr=lr, **settings)
            assert_close(path(opt, objective, {"w": start}, 1)[-1]["w"], theirs, 1e-8)
            compared += 1
    assert compared >= 50
