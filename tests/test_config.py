"""Optimizers as plain data, and as pickles."""

import json
import pathlib
import pickle
import sys

import numpy as np
import pytest
from helpers import OPTIMIZERS, VARIANTS
from libraries import one_of_each_quirk

import optlab
from optlab import config, schedules
from optlab.core.builtin import is_builtin
from optlab.core.modifiers import Modifier
from optlab.core.quirks import QUIRKS
from optlab.dialects import LIBRARIES
from optlab.dialects.catalog import example

create = optlab.create
PLATEAU = schedules.create("plateau", 0.1, patience=1)
GROUPED = [
    create("adamw", lr=PLATEAU, groups=[("a", {"frozen": True}), ("b", {"lr_scale": 0.5})]),
    create("sgd", lr=[0.1, 0.2], groups=[("a", {"lr": PLATEAU, "clip_norm": 1, "cautious": True})]),
    create("sgd", like="torch", lr=0.1, groups=[("a", {"momentum": 0.9, "dampening": 0.5})]),
    create("adam", like="torch", betas=(0.5, 0.6), groups=[("a", {"amsgrad": True})]),
    create("adamw", lr=schedules.create("cosine", 0.1, steps=5), decay_mode="corrected"),
]


def through_json(opt):
    return config.from_config(json.loads(json.dumps(config.to_config(opt), allow_nan=False)))


@pytest.mark.filterwarnings("ignore:.*and so does optlab")
def test_every_built_in_optimizer_comes_back_from_json_and_from_a_pickle():
    theirs = [example(n, like=k) for k in LIBRARIES for n in optlab.list_optimizers(like=k)]
    ours = [opt for opt in OPTIMIZERS.values() if opt is not VARIANTS["scheduled"]]
    for opt in [*ours, *theirs, *one_of_each_quirk().values(), *GROUPED]:
        for copy in (through_json(opt), pickle.loads(pickle.dumps(opt))):
            assert copy == opt
            assert (repr(copy), copy.keywords) == (repr(opt), opt.keywords)


def test_a_list_that_runs_out_still_does():
    with pytest.warns(UserWarning):
        opt = create("adafactor", like="mindspore", learning_rate=[0.1], relative_step=False)
    opt, w = pickle.loads(pickle.dumps(through_json(opt))), np.ones(2)
    w, state = opt.step(w, w, opt.init(w))
    with pytest.raises(ValueError, match="lists 1 rates"):
        opt.step(w, w, state)


def test_no_quirk_loses_the_name_that_checkpoints_know_it_by():
    saved = (pathlib.Path(__file__).parent / "data" / "quirk_names.txt").read_text().split()
    assert set(saved) <= config._quirks().keys()


def test_a_quirk_that_is_moved_and_renamed_keeps_its_key():
    opt = create("adam", like="keras")
    saved, cls = config.to_config(opt), opt.quirks[0]
    names = cls.__module__, cls.__name__, cls.__qualname__
    try:
        cls.__module__, cls.__name__, cls.__qualname__ = "elsewhere", "Renamed", "Renamed"
        config._quirks.cache_clear()
        assert config.to_config(opt) == saved
        assert config.from_config(saved) == opt
    finally:
        cls.__module__, cls.__name__, cls.__qualname__ = names


def test_every_quirk_in_the_dialects_is_declared():
    config._quirks()  # It imports them all.
    modules = [x for name, x in sys.modules.items() if name.startswith("optlab.dialects.")]
    classes = {x for module in modules for x in vars(module).values() if isinstance(x, type)}
    ours = {x for x in classes if x.__module__.startswith("optlab.dialects.")}
    assert {x for x in ours if issubclass(x, optlab.Rule | Modifier)} == set(QUIRKS.values())


def test_only_our_own_schedules_count_as_data():
    cosine = schedules.create("cosine", 0.1, steps=5)

    class Mine(type(cosine)):
        __module__ = "optlab.rules.schedules.decays"

    assert all(map(is_builtin, [*schedules.SCHEDULES.values(), schedules.Table]))
    for theirs in (Mine(**cosine.settings), schedules.Function(function=abs)):
        assert not is_builtin(type(theirs))
        assert config.encode(theirs, lambda code: "theirs") == {"code": "theirs"}


def test_code_is_refused_or_replaced():
    class Mine(optlab.Rule):
        def update(self, w, g, t):
            return g, {}

    for opt in (create(Mine), create("sgd", groups=[("a", {"lr": lambda step: 0.1})])):
        with pytest.raises(ValueError, match="runs the Python code"):
            config.to_config(opt)
        with pytest.raises(ValueError, match="stands for Python code, 'theirs'"):
            config.from_config(config.to_config(opt, lambda code: "theirs"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rule": "os.system"}, "no rule named 'os.system'"),
        ({"quirks": ["builtins.eval"]}, "no quirk named"),
        ({"settings": {"lr": -1}}, "lr must be"),
        ({"settings": {"lr": {"schedule": {"name": "eval"}}}}, "no schedule named 'eval'"),
        ({"settings": {"rate": 1}}, "no hyperparameter 'rate'"),
        ({"groups": [{}]}, "lacks 'pattern'"),
        ({"settings": 3}, "not an optimizer's config"),
    ],
)
def test_a_damaged_config_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        config.from_config(config.to_config(create("adam")) | change)
