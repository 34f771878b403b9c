"""The lists that `optlab.groups` writes, for trees and torch modules."""

import numpy as np
import pytest
import torch
from group_helpers import moves

from optlab import create, groups
from optlab.config import from_config, to_config


def test_the_helpers_combine():
    params = {f"{layer}/{k}": np.ones(n) for layer in "abc" for k, n in (("w", (1, 1)), ("b", 1))}
    layers = groups.layer_decay(["a/.*", "b/.*", "c/.*"], 0.5, min_scale=0.3)
    listed = groups.combine(params, layers, groups.no_decay(params, "c/w"), groups.frozen("a/b"))
    found = moves(create("sgd", lr=[1.0], weight_decay=1, groups=listed), params)
    assert {k: np.sum(x) for k, x in found.items()} == {
        "a/w": 0.6, "a/b": 0, "b/w": 1, "b/b": 0.5, "c/w": 1, "c/b": 1,
    }  # fmt: skip


def test_a_helper_s_list_suits_a_part_of_its_parameters():
    listed = groups.combine({"a": 1.0, "b": 1.0}, groups.layer_decay(["a", "b"], 0.5))
    assert moves(create("sgd", lr=1, groups=listed), {"a": 1}) == {"a": 0.5}


def network():
    nn = torch.nn
    return nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.LayerNorm((2, 2)))


def decayed(model, listed):
    params = {name: torch.ones_like(p) for name, p in model.named_parameters()}
    opt = create("sgd", lr=1, weight_decay=1, groups=listed)
    after = opt.step(params, {name: 0 * w for name, w in params.items()}, opt.init(params))[0]
    return [name for name, w in after.items() if not w.any()]


def compiled(model):
    """Named as by torch.compile, which takes seconds to import."""
    return torch.nn.ModuleDict({"_orig_mod": model})


@pytest.mark.parametrize(
    "wrap", [lambda m: m, compiled, lambda m: compiled(torch.nn.DataParallel(m))]
)
def test_no_decay_reads_a_module_by_any_of_its_names(wrap):
    model = network()
    wrapped = wrap(model)
    assert decayed(model, groups.no_decay(wrapped)) == ["0.weight"]
    assert decayed(wrapped, groups.no_decay(wrapped)) == groups.paths(wrapped)[:1]
    # Without the module, nothing says that a matrix is a norm's.
    for names in (wrapped.named_parameters(), wrapped.state_dict(), wrapped.state_dict().items()):
        assert decayed(model, groups.no_decay(names)) == ["0.weight", "2.weight"]
    listed = groups.combine(wrapped, groups.no_decay(r"[12]\..*"), groups.frozen("0.bias"))
    assert decayed(wrapped, listed) == groups.paths(wrapped)[:1]


def test_a_tied_weight_has_both_its_names():
    model = torch.nn.Sequential(torch.nn.Embedding(2, 2), torch.nn.Linear(2, 2))
    model[1].weight = model[0].weight
    assert decayed(model, groups.combine(model, groups.frozen("1.weight"))) == ["1.bias"]


@pytest.mark.parametrize("params", [network().parameters(), object()])
def test_no_decay_refuses_what_it_cannot_name(params):
    with pytest.raises(TypeError, match=r"named_parameters\(\)"):
        groups.no_decay(params)


def test_a_helpers_groups_still_fit_a_part_of_the_model_after_saving():
    full = {key: {"w": np.ones((2, 2)), "bias": np.ones(2)} for key in ("body", "head")}
    decay = groups.layer_decay(["body/.*", "head/.*"], 0.5)
    opt = create("adamw", groups=groups.combine(full, groups.no_decay(full), decay))
    saved = to_config(opt)
    released = saved | {
        "groups": [{k: x for k, x in group.items() if k != "listed"} for group in saved["groups"]]
    }
    for data in saved, released:
        assert len(from_config(data).init({"head": full["head"]})["leaves"]) == 2
    by_hand = create("sgd", groups=[("body/w", {"lr": 1}), ("tail/w", {"lr": 1})])
    with pytest.raises(ValueError, match="matches no parameter"):
        from_config(to_config(by_hand)).init(full)
