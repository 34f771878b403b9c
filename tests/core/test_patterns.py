"""Which paths a pattern matches, and what is said of one that matches none."""

import re
import warnings
from unittest import mock

import numpy as np
import pytest
from group_helpers import moves

from optlab import create, groups
from optlab.core.patterns import Patterns


def test_the_whole_path_must_match_and_the_first_match_wins():
    opt = create("sgd", lr=1, groups=[("b", {"lr": 2}), ("a.*", {"lr": 3}), (".*b", {"lr": 4})])
    assert moves(opt, dict.fromkeys(["ab", "b", "bc", "cb"], 1)) == dict(ab=3, b=2, bc=1, cb=4)  # noqa: C408
    assert opt.hyperparameters(path="cb")["lr"] == 4


def test_paths_are_keys_as_written():
    w = np.ones(())
    params = {"mlp/~/linear": {"w": w}, "blocks": {3: [w]}, "50%": w}
    assert groups.paths(params) == ["50%", "blocks/3/0", "mlp/~/linear/w"]
    patterns = ["mlp/~/linear/w", "blocks/3/0", re.compile("50%|X", re.IGNORECASE)]
    assert create("adam", groups=groups.frozen(patterns)).init(params)["leaves"] == {}


@pytest.mark.parametrize(
    ("listed", "mend"),
    [
        (groups.no_decay("bias"), r"Put \.\*"),
        (groups.no_decay(r"layer\.bias"), "Correct it"),
        (groups.frozen("lyaer/.*"), "Correct it"),
        (groups.layer_decay(["embed", "layer/.*"], 0.5), "Correct it"),
        (groups.combine({"other": 1.0}, groups.frozen("other")), "Correct it"),
    ],
)
def test_a_pattern_that_misses_is_refused(listed, mend):
    with pytest.raises(ValueError, match=f"matches no parameter.*'layer/bias'.*{mend}"):
        create("adamw", groups=listed).init({"layer": {"bias": np.ones(2)}})


def test_having_nothing_to_spare_only_warns_and_only_once():
    opt, params = create("adamw", groups=groups.no_decay(".*norm.*")), {"bias": np.ones(2)}
    with pytest.warns(UserWarning, match="matches no parameter") as caught:
        state = opt.init(params)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        opt.step(params, params, opt.load_state_dict(opt.state_dict(state), params))


def test_the_index_of_patterns_finds_what_trying_each_would():
    rng, pieces = np.random.default_rng(0), [*"ab/.|", ".*", ".+", r"\.", r"\|", "a?", "b*", r"\w"]
    pieces += ["(a|b)", "(ab|/|)", "(?i:A)", "(a/)?", "^", "$", "[ab]", "(?!a)", "(?:a(b|/.))"]
    for _ in range(3000):
        regexes = [re.compile("".join(rng.choice(pieces, 3))) for _ in range(4)]
        path = "".join(rng.choice([*"ab/.|"], rng.integers(4)))
        wanted = next((i for i, regex in enumerate(regexes) if regex.fullmatch(path)), None)
        assert Patterns(regexes).first([path]) == wanted


@pytest.mark.parametrize("form", ["blocks.{}/.*", "blocks/{}/(w|b)", "^(a|blocks)/{}/w$"])
def test_a_path_is_tried_against_few_of_many_patterns(form):
    regexes = [mock.Mock(wraps=re.compile(x), pattern=x) for x in map(form.format, range(200))]
    patterns = Patterns(regexes)
    assert [patterns.first([f"blocks/{i}/w"]) for i in range(200)] == [*range(200)]
    assert sum(regex.fullmatch.call_count for regex in regexes) < 600
