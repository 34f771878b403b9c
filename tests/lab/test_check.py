"""`optlab.check` passes a sound rule, and catches each kind of mistake."""

import numpy as np
import pytest

import optlab
from optlab import ops


class Sound(optlab.Rule):
    lr = 0.5
    beta = 0.9

    def init(self, w):
        return {"m": ops.zeros_like(w)}

    def update(self, w, g, t, m):
        m = self.beta * m + (1 - self.beta) * g
        return self.lr * ops.tanh(m), {"m": m}


def reference(w, grads, lr=0.5, beta=0.9):
    m = 0
    for g in grads:
        m = beta * m + (1 - beta) * g
        w -= lr * np.tanh(m)
    return w


def failures(report):
    return {result.check for result in report.results if result.status == "failed"}


def test_a_grid_is_the_product_of_its_lists():
    report = optlab.check(Sound, {"lr": [0.1, 0.01]}, reference, beta=[0.0, 0.5])
    assert report, report
    cases = [tuple(r.arguments.values()) for r in report.results if r.check == "reference"]
    assert cases == [(0.1, 0.0), (0.1, 0.5), (0.01, 0.0), (0.01, 0.5)]
    assert repr(report).splitlines()[1].split()[:3] == ["lr", "beta", "torch"]


def test_a_reference_that_differs_fails():
    report = optlab.check(Sound, reference=lambda w, grads: reference(w, grads, beta=0.89))
    assert failures(report) == {"reference"}


class Uphill(Sound):
    def update(self, w, g, t, m):
        return super().update(w, -g, t, m)


class InPlace(Sound):
    def update(self, w, g, t, m):
        m *= self.beta
        return self.lr * ops.tanh(m + g), {"m": m + g}


class Branches(Sound):
    def update(self, w, g, t, m):
        return super().update(w, g if t > 2 else g / 2, t, m)


class Remembers(Sound):
    seen = {}  # noqa: RUF012

    def update(self, w, g, t, m):
        size, self.seen[w.shape] = self.seen.get(w.shape, 1.0), 1 / (1 + t * 1.0)
        return super().update(w, g * size, t, m)


class Grows(Sound):
    def update(self, w, g, t, m):
        return self.lr * ops.tanh(g), {"m": ops.stack([m, m])}


class Rounds(Sound):
    def update(self, w, g, t, m):
        return super().update(w, g.float().to(g.dtype) if hasattr(g, "float") else g, t, m)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (Uphill, {"quadratic", "rosenbrock"}),
        (InPlace, {"inputs"}),
        (Branches, {"jit"}),
        (Rounds, {"torch"}),
    ],
)
def test_a_mistake_fails_only_its_own_check(rule, expected):
    assert failures(optlab.check(rule)) == expected


@pytest.mark.parametrize(("rule", "expected"), [(Remembers, "resume"), (Grows, "state")])
def test_a_broken_state_is_caught(rule, expected):
    report = optlab.check(rule)
    assert not report and expected in failures(report)


def test_names_in_the_table_stay_text():
    report = optlab.check(type("<img>", (Grows,), {}))
    assert "<img>" not in report._repr_html_() and "&lt;img&gt;" in report._repr_html_()
