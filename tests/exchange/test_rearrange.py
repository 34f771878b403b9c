"""Renaming and transposing a run's parameters."""

import pytest
from helpers import assert_close, random_tree, train

import optlab

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("name", "layout", "message"),
    [
        ("muon", {"transpose": "weight"}, "(?s)tells rows from columns.*force=True"),
        ("shampoo", {"transpose": "weight"}, "belongs to one axis"),
        ("adafactor", {"transpose": {"kernel": (2, 3, 1, 0)}}, "factored along other axes"),
        ("adam", {"transpose": "kernel"}, "order of its 4 axes"),
        ("adam", {"transpose": "wieght"}, "matches no whole path. Did you mean 'weight'"),
        ("adam", {"rename": {"wieght": "w"}}, "no 'wieght' to rename"),
        ("adam", {"rename": {"weight": "bias/w"}}, "both 'bias' and 'weight'"),
    ],
)
def test_rearranging_refuses_what_would_change_the_run(name, layout, message):
    opt, params = optlab.create(name), random_tree(0)
    with pytest.raises(ValueError, match=message):
        optlab.rearrange(opt, *train(opt, params, opt.init(params), 1), **layout)


@pytest.mark.parametrize("name", ["lbfgs", "lookahead_lamb", "madgrad"])
def test_a_rearranged_run_is_the_same_run(name):
    opt, params = optlab.create(name), random_tree(0)
    run = opt, *train(opt, params, opt.init(params), 3)
    moved = train(*optlab.rearrange(*run, rename={"weight": "w"}, transpose="weight"), 3)[0]
    assert_close(moved["w"].T, train(*run, 3)[0]["weight"], 1e-10)
