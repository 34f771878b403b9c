"""Which rule catches each parameter, and patterns that catch none."""

import warnings

import numpy as np
import pytest
from helpers import assert_close, assert_identical
from learner_helpers import SGD, halves, model, run

import optlab
from optlab import CompositeLearner, Learner, ParameterSpec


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
