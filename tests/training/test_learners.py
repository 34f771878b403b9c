"""Routing, update types, averages, summaries, specs and errors."""

import pickle
import re
import warnings

import jax
import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
import torch
from helpers import BACKENDS, OPTIMIZERS, assert_close, assert_identical, objective, on, random_tree

import optlab
from optlab import CompositeLearner, Learner, ParameterSpec
from optlab.arrays import tree
from optlab.training.state import entries

SGD = optlab.create("sgd", lr=0.5)


def model(seed=0):
    return {
        "encoder": random_tree(seed, {"weight": (3, 4), "bias": (4,), "mean": (2,)}),
        "decoder": random_tree(seed + 100, {"head": (2, 3), "scalar": ()}),
    }


def halves(encoder=SGD, decoder=SGD, **keywords):
    rules = [("encoder/.*", "encoder"), (".*", "decoder")]
    return CompositeLearner({"encoder": encoder, "decoder": decoder}, rules, **keywords)


def run(learner, params, steps, state=None, specs=None):
    state = state or learner.init(params, specs)
    for t in steps:
        params, state = learner.step(params, model(t + 1), state)
    return params, state


@pytest.mark.parametrize(
    ("kind", "stepped", "overwritten"),
    [("all_updates", 0, 7), ("optimizers", 0, 0), ("state_updates", 1, 7), ("no_update", 1, 1)],
)
def test_each_update_type(kind, stepped, overwritten):
    learner = Learner(optlab.create("momentum", lr=0.5, weight_decay=1.0), [("w", kind)])
    params = {"w": np.ones(2), "w2": np.ones(2)}
    state, grads = learner.init(params), learner.mask(params)
    assert ("w" in state["optimizer"]["leaves"]) == (stepped == 0)
    assert_close(
        learner.update(params, grads, state)[0], {"w": np.full(2, stepped), "w2": np.zeros(2)}
    )
    new, state, _ = learner.update(params, grads, state, {"w": [7, 7]})
    assert_identical(new["w"], np.full(2, float(overwritten)))
    assert all(slots["m"].tolist() == [2, 2] for slots in state["optimizer"]["leaves"].values())


def test_patterns_see_lists_and_flat_keys_as_paths():
    params = {"layers": [np.ones(1), np.ones(1)], "a/b": np.ones(1)}
    learner = Learner(SGD, [("layers/1|a/b", "state_updates")])
    grads = learner.mask(params)
    new = learner.update(params, grads, learner.init(params), {"layers": {1: np.zeros(1)}})[0]
    assert_close(new, {"layers": [np.full(1, 0.5), np.zeros(1)], "a/b": np.ones(1)})


def test_the_table_names_the_first_rule_to_match_the_whole_path():
    inner = Learner("adam", [(".*/bias", "no_update"), (".*", "optimizers"), (".*n", "no_update")])
    table = halves(inner).routing(model())
    assert table["encoder/bias"][2:] == ("encoder/.*", "encoder", ".*/bias", "no_update", None)
    assert table["encoder/mean"][2:] == ("encoder/.*", "encoder", ".*", "optimizers", "adam")
    assert table["decoder/head"][1:] == ((2, 3), ".*", "decoder", None, "all_updates", "sgd")
    assert "'.*n' in encoder's update_rules catches nothing" in repr(table)
    assert len(repr(table).splitlines()) == 7
    assert "<b>" not in Learner(SGD).routing({"<b>": np.ones(1)})._repr_html_()


@pytest.mark.parametrize(
    ("pattern", "path"),
    [("bias", "encoder/bias"), ("encoder/.*", "params/encoder/kernel"), ("body", "body.0.weight")],
)
def test_a_pattern_that_names_a_parameter_and_misses_it_is_refused(pattern, path):
    frozen, params = Learner(SGD, [(pattern, "no_update")]), {path: np.ones(2)}
    routed = CompositeLearner({"a": SGD, "b": SGD}, [(pattern, "a"), (".*", "b")])
    for learner in (frozen, routed, CompositeLearner({"all": frozen}, [(".*", "all")])):
        with pytest.raises(ValueError, match=rf"only part of '{path}'. Put \.\* before"):
            learner.init(params)
        with pytest.raises(ValueError, match="only part of"):
            learner.state_partition_specs({path: ParameterSpec((2,))})
        assert "only part of" in repr(learner.routing(params))


def test_a_misspelt_pattern_is_refused():
    with pytest.raises(ValueError, match=r"'encodr/.*matches no parameter.*leave it out"):
        Learner(SGD, [("encodr/.*", "no_update")]).init(model())


def test_a_pattern_for_statistics_that_the_model_lacks_warns_at_the_callers_line():
    with pytest.warns(UserWarning, match=r"'.*/var' in encoder's.*matches no parameter") as seen:
        halves(Learner(SGD, [(".*/var", "state_updates")])).init(model())
    assert [w.filename for w in seen] == [__file__]


def _pausing(**modifiers):
    """One optimizer for the weights, and a learner with nothing to train for the statistics."""
    parts = {
        "w": optlab.create("sgd", lr=1.0, **modifiers),
        "stats": Learner(SGD, [(".*", "state_updates")]),
    }
    return CompositeLearner(parts, [("w", "w"), (".*", "stats")], ema_decay=0.5)


def _updated(learner, backend, batches):
    params = on(backend.removeprefix("jit "), {"w": np.zeros(1), "stats": np.zeros(2)})
    state, update = (
        learner.init(params),
        jax.jit(learner.update) if "jit" in backend else learner.update,
    )
    for g, stats in batches:
        grads, stats = on(backend.removeprefix("jit "), ({"w": np.array([g])}, np.array(stats)))
        params, state, _ = update(params, grads, state, {"stats": stats})
    return params, learner.averaged(state)


@pytest.mark.parametrize("backend", ["numpy", "torch", "jit jax"])
def test_the_average_of_accumulated_steps_is_that_of_the_large_batches(backend):
    average = _updated(_pausing(accumulate=2), backend, [(1.0, [0.0, 0.0])] * 5)[1]
    assert_close(average["w"], np.array([(-1 * 0.25 - 2 * 0.5) / 0.75]))


@pytest.mark.parametrize("backend", ["numpy", "torch", "jit jax"])
def test_a_skipped_batch_spoils_neither_the_statistics_nor_the_average(backend):
    learner = _pausing(skip_nonfinite=True)
    batches = [(1.0, [1.0, 2.0]), (1.0, [3.0, 4.0]), (np.nan, [np.nan, 5.0])]
    params, average = _updated(learner, backend, batches)
    assert_close(params, {"w": np.array([-2.0]), "stats": np.array([3.0, 5.0])})
    assert_identical(average, _updated(learner, backend, batches[:2])[1])
    # An infinity that comes with a good gradient is meant, as in a mask.
    assert _updated(learner, backend, [(1.0, [-np.inf, 0.0])])[0]["stats"][0] == -np.inf


def test_an_unused_learner_keeps_only_its_count():
    lr = optlab.schedules.create("plateau", 1.0)
    idle = optlab.create("prodigy", lr=lr, groups=optlab.groups.frozen("head"))
    learner = CompositeLearner({"all": SGD, "idle": idle}, [(".*", "all")])
    with warnings.catch_warnings(action="error"):
        params, state = run(learner, model(), range(2))
    assert_close(params, run(Learner(SGD), model(), range(2))[0])
    assert state["idle"]["optimizer"]["leaves"] == {}
    assert learner.update(params, params, state)[2]["idle/optimizer/schedule_step"] == 3


def test_an_unrouted_path_is_an_error_everywhere():
    learner = CompositeLearner({"e": SGD}, [("encoder/.*", "e")])
    known = {"encoder": model()["encoder"]}
    state, specs = learner.init(known), {"decoder": {"head": ParameterSpec((2,))}}
    for call in (
        lambda: learner.init(model()),
        lambda: learner.routing(model()),
        lambda: learner.state_partition_specs(specs),
        lambda: learner.update(model(), model(), state),
        lambda: learner.update(known, known, state, {"decoder": {"head": np.ones((2, 3))}}),
    ):
        with pytest.raises(ValueError, match=r"decoder/head.*no rule"):
            call()


def update(learner, grads=None, state_updates=None, state=None):
    return learner.update(model(), grads or model(), state or learner.init(model()), state_updates)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: halves(Learner(SGD, ema_decay=0.9)), ValueError, "to the CompositeLearner"),
        (lambda: CompositeLearner({"ema": SGD}, []), ValueError, "named 'ema'"),
        (lambda: CompositeLearner({"head": SGD}, [(".*", "heed")]), ValueError, "mean 'head'"),
        (lambda: Learner(SGD, [(".*", "no_updates")]), ValueError, "mean 'no_update'"),
        (lambda: Learner(SGD, [("*bias", "no_update")]), ValueError, "not a regular expression"),
        (lambda: Learner(SGD, (".*", "no_update")), ValueError, "pairs"),
        (lambda: Learner(SGD, ema_decay=1.5), ValueError, "ema_decay must be"),
        (lambda: Learner(SGD, per_variable_summaries="encoder"), ValueError, "list of paths"),
        (lambda: Learner(SGD).averaged({}), ValueError, "ema_decay="),
        (lambda: update(Learner(SGD, [(".*s", "no_update")])), ValueError, "bias.*learner.mask"),
        (lambda: update(halves(), {"encoder": None}), ValueError, "decoder/.* has no gradient"),
        (lambda: update(halves(), model() | {"x": np.ones(1)}), ValueError, "'x' has no param"),
        (lambda: update(halves(), None, {"encoder": {"mean": 1.0}}), ValueError, "has shape"),
        (lambda: update(halves(), state=SGD.init(model())), TypeError, "not the learner's"),
        (lambda: halves().forward_and_backward(len, 0, model(), {}), TypeError, "no autodiff"),
        (lambda: halves().init(model(), {"x": ParameterSpec()}), ValueError, "no parameter"),
        (lambda: Learner(SGD).init(np.ones(2), ParameterSpec((3,))), ValueError, "has shape"),
        (lambda: Learner(SGD).state_partition_specs(ParameterSpec()), ValueError, "no shape"),
        (lambda: ParameterSpec((2, 2), factorization=("row", "row")), ValueError, "exactly one"),
        (lambda: ParameterSpec((2, 2), factorization=("row", None)), ValueError, "exactly one"),
        (lambda: ParameterSpec((2,), mesh_axes=("a", "b")), ValueError, "more entries"),
        (lambda: ParameterSpec((2, 2), mesh_axes=("a", "a")), ValueError, "at most once"),
        (lambda: ParameterSpec(weight_decay_scale=-1), ValueError, "at least 0"),
        (lambda: axlearn_adafactor(weight_decay=0.1), ValueError, "exponent"),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("debias", [True, False])
@pytest.mark.parametrize(
    ("decay", "values"),
    [(0.9, [0.9] * 3), (lambda t: 0.5 / t, [0.5, 0.25, 0.5 / 3]), ([0.1, 0.7], [0.1, 0.7, 0.7])],
)
def test_the_average_weighs_each_step(decay, values, debias):
    learner, w = Learner(SGD, ema_decay=decay, ema_debias=debias), np.array([4.0])
    state, total, weight = learner.init(w), 0, 0
    assert learner.averaged(state) == (4 if debias else 0)
    for d in values:
        w, state, _ = learner.update(w, w, state)
        total, weight = d * total + (1 - d) * w, d * weight + 1 - d
        assert_close(learner.averaged(state), total / weight if debias else total)
    assert_close(learner.eval_params(w, state), learner.averaged(state))


@pytest.mark.parametrize("backend", BACKENDS)
def test_integers_are_overwritten_and_copied_but_not_stepped(backend):
    learner = Learner(SGD, ema_decay=0.5, ema_debias=False, per_variable_summaries=True)
    params = on(backend, {"w": np.ones(2), "seen": np.array(3)})
    grads = {"w": params["w"], "seen": None}
    new, state, summaries = learner.update(params, grads, learner.init(params), {"seen": 5})
    assert_identical(new, {"w": np.full(2, 0.5), "seen": np.array(5)})
    assert_identical(learner.averaged(state), {"w": np.full(2, 0.25), "seen": np.array(5)})
    assert summaries["param_rms/seen"] == 3


def test_an_average_in_half_precision_does_not_stall_and_resumes():
    learner = Learner(SGD, [("", "state_updates")], ema_decay=0.999)
    w = torch.ones(2, dtype=torch.bfloat16)
    state = learner.init(w)
    state["ema"]["weight"] = 1.0
    for _ in range(100):
        state = learner.update(w, None, state, 2 * w)[1]
    assert_close(learner.averaged(state).float(), np.full(2, 2 - 0.999**100), 2**-8)
    loaded = learner.load_state_dict(learner.state_dict(state), w)
    assert learner.averaged(loaded).dtype == torch.bfloat16
    assert_identical(learner.state_dict(loaded), learner.state_dict(state))


def test_an_overwritten_half_precision_parameter_forgets_its_remainder():
    learner, w = Learner(optlab.create("sgd", lr=1e-3)), np.ones(2, ml_dtypes.bfloat16)
    state = learner.update(w, w, learner.init(w), 0 * w)[1]
    assert not learner.update(0 * w, 0 * w, state)[0].any()


def test_summaries_of_subtrees_and_their_floor():
    params = {"a": {"x": np.zeros(1), "y": np.zeros(1)}, "ab": np.zeros(1)}
    grads = {"a": {"x": np.array([3.0]), "y": np.array([4.0])}, "ab": np.zeros(1) + 9}

    def summaries(choice):
        learner = Learner(SGD, per_variable_summaries=choice)
        found = learner.update(params, grads, learner.init(params))[2]
        return {k: x for k, x in found.items() if not k.startswith("optimizer/")}

    assert summaries(["a", "a/y", "no"]) == {
        "grad_norm/a": 5,
        "grad_norm/a/y": 4,
        "grad_norm/no": 0,
    }
    assert summaries(True)["param_rms/ab"] == 0
    assert summaries(False) == {}


def test_summaries_of_a_scipy_sparse_gradient():
    params, grads = {"w": np.zeros((2, 2))}, {"w": scipy.sparse.csr_matrix(np.diag([3.0, 4.0]))}
    learner = Learner(SGD, per_variable_summaries=["w"])
    assert learner.update(params, grads, learner.init(params))[2]["grad_norm/w"] == 5


@pytest.mark.parametrize("name", ["adam", "adamw", "lamb", "adan", "muon", "prodigy"])
def test_a_decay_scale_is_a_weight_decay_of_its_own(name):
    specs = {"encoder": {"bias": ParameterSpec(weight_decay_scale=0)}}
    specs["decoder"] = {"head": ParameterSpec(weight_decay_scale=0.5)}
    groups = [(".*bias", {"weight_decay": 0}), (".*head", {"weight_decay": 0.25})]
    opt = optlab.create(name, weight_decay=0.5)
    scaled = run(Learner(opt), model(), range(3), specs=specs)[0]
    assert_close(scaled, run(opt.replace(groups=groups), model(), range(3))[0])
    plain = run(Learner(opt), model(), range(3))[0]
    assert not np.array_equal(scaled["decoder"]["head"], plain["decoder"]["head"])


def axlearn_adafactor(**keywords):
    settings = {"learning_rate": 0.25, "b1": None, "b2": 0.75, "clipping_threshold": None}
    return optlab.create(
        "adafactor", like="axlearn", multiply_by_parameter_scale=False, **settings | keywords
    )


@pytest.mark.parametrize("labels", [None, ("col", None, "row"), ("row", "col", None)])
@pytest.mark.parametrize("exponent", [0.0, 0.5])
def test_axlearns_adafactor_factors_the_labelled_axes_only(labels, exponent):
    w, g = random_tree(0, {"w": (3, 3, 3), "g": (3, 3, 3)}).values()
    opt = axlearn_adafactor(weight_decay=0.1, weight_decay_scale_by_learning_rate_exponent=exponent)
    state = opt.init(w, ParameterSpec(factorization=labels, weight_decay_scale=2))
    v = 0.25 * g**2
    if labels:
        row, col = (v.mean(labels.index(label), keepdims=True) for label in ("row", "col"))
        v = row * col / row.mean(labels.index("col"), keepdims=True)
    assert_close(opt.step(w, g, state)[0], w - 0.25 * g / np.sqrt(v) - 0.2 * 0.25**exponent * w)


@pytest.mark.parametrize("dtype", ["float64", "bfloat16", "complex64"])
def test_partition_specs_mirror_the_state_of_every_optimizer(dtype):
    specs = {
        "matrix": ParameterSpec((4, 4), dtype, ("a", "b"), weight_decay_scale=0.5),
        "rest": [ParameterSpec((2,), dtype, ("b",)), ParameterSpec((), "int32")],
    }
    params = tree.map_named(lambda _, spec: np.ones(spec.shape, spec.dtype), specs)
    for opt in OPTIMIZERS.values():
        learner = Learner(opt, ema_decay=0.9)
        state, described = learner.init(params, specs), learner.state_partition_specs(specs)
        assert jax.tree.structure(described) == jax.tree.structure(state)
        for (key, x), spec in zip(entries(state).items(), entries(described).values(), strict=True):
            assert (np.shape(x), getattr(x, "dtype", spec.dtype)) == (spec.shape, spec.dtype), key


@pytest.mark.parametrize(
    ("name", "slots"),
    [
        ("adam", {"m": ("a", "b"), "v": ("a", "b")}),
        ("adafactor", {"row": ("a", None), "column": (None, "b")}),
        ("sm3", {"axis0": ("a", None), "axis1": (None, "b")}),
        ("lbfgs", {"s": (None, "a", "b")}),
        ("shampoo", {"L0": (None,)}),
    ],
)
def test_a_slot_is_split_along_the_axes_that_it_keeps(name, slots):
    too_big_to_allocate = ParameterSpec((2**20, 2**20), mesh_axes=("a", "b"))
    found = Learner(name).state_partition_specs({"w": too_big_to_allocate})["optimizer"]["leaves"]
    assert {slot: found["w"][slot].mesh_axes for slot in slots} == slots


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_state_dict_resumes_on_any_backend_with_its_specs(backend):
    specs = {"encoder": {"weight": ParameterSpec(None, None, None, ("col", "row"), 0.5)}}
    decayed = axlearn_adafactor(weight_decay=0.1, weight_decay_scale_by_learning_rate_exponent=1)
    nested = CompositeLearner(
        {"leaves": "adam", "shared": SGD}, [(".*d", "leaves"), (".*", "shared")]
    )
    learner = halves(Learner(decayed, [(".*bias", "no_update")]), nested, ema_decay=0.9)
    params, state = run(learner, model(), range(2), specs=specs)
    flat, copy = learner.state_dict(state), pickle.loads(pickle.dumps(learner))
    assert copy == learner != halves()
    assert flat["encoder/optimizer/encoder/weight/v_row"].shape == (3,)
    moved, grads = on(backend, params), on(backend, model(3))
    step = jax.jit(copy.step) if backend == "jax" else copy.step
    assert_close(
        step(moved, grads, copy.load_state_dict(flat, moved)), run(learner, params, [2], state)
    )
    with pytest.raises(ValueError, match=re.escape("lacks ['ema/count']")):
        learner.load_state_dict({k: x for k, x in flat.items() if k != "ema/count"}, params)


def test_a_learner_is_saved_and_loaded_like_an_optimizer(tmp_path):
    frozen = Learner("adam", [(re.compile(".*BIAS", re.IGNORECASE), "no_update")])
    learner = halves(frozen, ema_decay=[0.5, 0.9])
    specs = {"decoder": {"head": ParameterSpec(weight_decay_scale=0.5)}}
    params, state = run(learner, model(), range(2), specs=specs)
    optlab.save(tmp_path / "run.safetensors", learner, params, state)
    copy, saved, held = optlab.load(tmp_path / "run.safetensors")
    assert copy == learner
    assert_identical(run(copy, saved, [2], held), run(learner, params, [2], state))


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_no_input_is_changed_or_aliased(backend):
    learner = halves("adam", ema_decay=0.5)
    params, grads, updates = on(backend, [model(), model(1), {"encoder": {"mean": np.ones(2)}}])
    state = learner.init(params)
    before = on("numpy", [params, grads, state, updates])
    new, after, _ = learner.update(params, grads, state, updates)
    for x in tree.flatten([new, learner.averaged(state), after["ema"]["average"]]).values():
        x *= 0
    assert_close([params, grads, state, updates], before, 0)


@pytest.mark.parametrize(
    ("name", "backend"),
    [("sam_adam", "torch"), ("lbfgs", "torch"), ("newton", "torch"), ("sophia", "jax")],
)
def test_autodiff_serves_optimizers_that_evaluate_again(name, backend):
    opt, params = optlab.create(name), random_tree(0, {"a": (2,), "b": (2,)})
    learner, alone = Learner(opt, [("b", "no_update")]), {"a": params["a"]}

    def part(at):
        loss, grads = objective(at | {"b": params["b"]})
        return loss, {"a": grads["a"]}

    def hvp(v):
        return {"a": v["a"].sum() / 40 + (3 * params["a"] ** 2 + 1 / 100) * v["a"]}

    def first_step(at):
        return learner.forward_and_backward(lambda at, _: objective(at)[0], 0, at, learner.init(at))

    new, state = opt.step(alone, part(alone)[1], opt.init(alone), objective=part, hvp=hvp)
    step = (jax.jit(first_step) if backend == "jax" else first_step)(on(backend, params))
    assert_close([step.params, step.state["optimizer"]], [params | new, state], 1e-14)


def test_a_module_with_batch_norm_trains_as_under_torchs_own_step():
    module = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3)).double()
    params = {name: x.clone() for name, x in module.state_dict().items()}
    learner = Learner(SGD, [(r".*\.(running|num)_.*", "state_updates")])

    def fn(params, x):
        buffers = {name: params[name].clone() for name, _ in module.named_buffers()}
        return torch.func.functional_call(module, params | buffers, x).sin().sum(), None, buffers

    x = torch.tensor(random_tree(0, {"x": (4, 2)})["x"])
    step = learner.forward_and_backward(fn, x, params, learner.init(params))
    module(x).sin().sum().backward()
    moved = {name: (w - 0.5 * w.grad).detach() for name, w in module.named_parameters()}
    assert_close(step.params, module.state_dict() | moved)


def test_a_frozen_batch_norm_keeps_its_statistics():
    module = torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.Linear(2, 1))
    params = {name: x.clone() for name, x in module.state_dict().items()}
    learner = Learner(SGD, [(r"0\..*", "no_update")])

    def fn(params, x):
        return torch.func.functional_call(module, params, x).sum()

    step = learner.forward_and_backward(fn, torch.ones(3, 2), params, learner.init(params))
    assert params["0.running_mean"].tolist() == step.params["0.running_mean"].tolist() == [0, 0]


def test_torch_differentiates_only_what_is_trained_and_leaves_the_callers_tensors():
    params = {k: torch.nn.Parameter(torch.ones(2)) for k in ("used", "unused", "frozen")}
    learner = Learner(optlab.create("sgd", lr=0.5, weight_decay=1.0), [("frozen", "no_update")])

    def fn(at, scale):
        return scale * (at["used"] * at["frozen"]).sum(), at["frozen"].requires_grad, None

    with torch.no_grad():
        step = learner.forward_and_backward(fn, 3, params, learner.init(params))
    assert {k: w[0].item() for k, w in step.params.items()} == {
        "used": -1,
        "unused": 0.5,
        "frozen": 1,
    }
    assert (step.aux, step.loss.requires_grad) == (False, False)
    assert all(w.grad is None for w in params.values())


def test_complex_parameters_descend_under_both_autodiffs():
    for backend in ("torch", "jax"):
        learner, z = Learner(optlab.create("sgd", lr=0.25)), on(backend, np.array([2 + 4j]))
        step = learner.forward_and_backward(lambda z, _: (abs(z) ** 2).sum(), 0, z, learner.init(z))
        assert_close(step.params, np.array([1 + 2j]))


def test_a_plateau_is_observed_by_each_learner():
    opt = optlab.create("sgd", lr=optlab.schedules.create("plateau", 1.0, patience=0, factor=0.5))
    learner = halves(opt, opt)
    state = learner.observe(learner.observe(learner.init(model()), 1.0), 1.0)
    summaries = update(learner, state=state)[2]
    assert {x for key, x in summaries.items() if key.endswith("learning_rate")} == {0.5}


@pytest.mark.parametrize("debias", [True, False])
@pytest.mark.parametrize(("backend", "dtype"), [("numpy", "float16"), ("torch", "float32")])
def test_the_average_of_an_infinite_mask_is_that_mask(backend, dtype, debias):
    learner = Learner(SGD, [("mask", "no_update")], ema_decay=0.5, ema_debias=debias)
    params = on(backend, {"w": np.ones(1, dtype), "mask": np.array([-np.inf, 0], dtype)})
    state = learner.init(params)
    for _ in range(3):
        params, state = learner.step(params, params, state)
    assert learner.averaged(state)["mask"].tolist() == [-np.inf, 0]


def test_step_drops_an_integers_gradient_and_no_state_update_is_cut_to_fit():
    learner, params = Learner(SGD), {"w": np.ones(1), "n": np.array(3)}
    state = learner.init(params)
    assert_identical(learner.step(params, params, state)[0], {"w": np.full(1, 0.5), "n": 3})
    given = {"w": torch.full((1,), 2, dtype=torch.bfloat16), "n": 4.0}
    assert_identical(learner.update(params, None, state, given)[0], {"w": np.full(1, 2.0), "n": 4})
    with pytest.raises(ValueError, match=r"'n' has values that .* cannot hold"):
        learner.update(params, None, state, {"n": 4.5})


def test_shard_takes_torchs_bfloat16_and_cuts_no_integer():
    mesh = jax.make_mesh((1,), ("data",))
    placed = optlab.training.shard(torch.full((2,), 1.5, dtype=torch.bfloat16), None, mesh)
    assert placed.dtype == "bfloat16" and np.asarray(placed).tolist() == [1.5, 1.5]
    with jax.enable_x64(False):
        assert optlab.training.shard(np.array([7]), None, mesh).tolist() == [7]
        with pytest.raises(ValueError, match="jax_enable_x64"):
            optlab.training.shard(np.array([2**40]), None, mesh)


def test_a_forward_pass_that_writes_into_its_buffers_leaves_the_callers():
    def fn(params, x):
        return params["w"].sum(), None, {"mean": params["mean"].add_(1), "n": params["n"].add_(1)}

    params = {"w": torch.ones(1), "mean": torch.zeros(1), "n": torch.tensor(0)}
    learner = Learner(optlab.create("sgd", sam_rho=0.1), [("mean", "state_updates")])
    new = learner.forward_and_backward(fn, None, params, learner.init(params)).params
    assert [x[k].item() for x in (params, new) for k in ("mean", "n")] == [0, 0, 1, 1]


def test_a_state_update_may_be_a_list_inside_a_list():
    learner, params = Learner(SGD), {"layers": [np.ones(2), np.ones(2)]}
    new = learner.update(params, None, learner.init(params), {"layers": [[2, 3], (4, 5)]})[0]
    assert_identical(new, {"layers": [np.array([2.0, 3]), np.array([4.0, 5])]})


@pytest.mark.parametrize(
    ("debias", "frozen", "words"),
    [
        (False, np.ones(2), "ema_debias=False"),
        (True, np.ones(1), r"shape \(1,\), but .* shape \(2,\)"),
        (True, np.ones(2, "float16"), "has float16"),
    ],
)
def test_another_average_is_refused(debias, frozen, words):
    rules, params = [("b", "no_update")], {"a": np.ones(2), "b": np.ones(2)}
    state = Learner(SGD, rules, 0.5, debias).init(params | {"b": frozen})
    with pytest.raises(ValueError, match=words):
        Learner(SGD, rules, 0.5).step(params, params, state)
