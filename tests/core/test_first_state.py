"""The errors for a rule whose `init` and `update` disagree."""

import numpy as np
import pytest

import optlab


class NoInit(optlab.Rule):
    def update(self, w, g, t, m, loss):
        return g, {"m": m}


class OneShort(optlab.Rule):
    def init(self, w):
        return {"m": w}

    def update(self, w, g, t, m, v):
        return g, {"m": m, "v": v}


class Misspelt(OneShort):
    def update(self, w, g, t, momentum):
        return g, {"m": momentum}


@pytest.mark.parametrize(
    ("rule", "mend"),
    [
        (
            NoInit,
            'Add init to the class: def init(self, w): return {"m": optlab.ops.zeros_like(w)}',
        ),
        (OneShort, 'Add to the dict that init returns: "v": optlab.ops.zeros_like(w)'),
        (Misspelt, "def update(self, w, g, t, m)"),
    ],
)
def test_the_error_says_what_to_write(rule, mend):
    with pytest.raises(TypeError) as caught:
        optlab.create(rule).init(np.ones(2))
    assert str(caught.value).endswith(mend)
