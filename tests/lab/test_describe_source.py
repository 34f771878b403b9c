"""`describe` shows the code that runs, and no other."""

import re

import pytest

import optlab


@pytest.mark.parametrize(
    ("mode", "hooks"),
    [
        ("coupled", ["loss", "gradient"]),
        ("before", ["before_update"]),
        ("rescaled", ["before_rescale"]),
        ("decoupled", ["finish"]),
    ],
)
def test_weight_decay_shows_the_hooks_of_its_mode(mode, hooks):
    decay = optlab.describe("adamw", decay_mode=mode).source.partition("# WeightDecay")[2]
    assert re.findall(r"def (\w+)", decay) == [*hooks, "rate"]


def even(g, n):
    return odd(g, n - 1) if n else g


def odd(g, n):
    return optlab.ops.sign(even(g, n - 1))


class Own(optlab.Rule):
    def update(self, w, g, t):
        return even(g, 2), {}


def test_a_readers_helpers_are_shown_once_each():
    assert re.findall(r"def (\w+)", optlab.describe(Own).source) == ["update", "even", "odd"]
