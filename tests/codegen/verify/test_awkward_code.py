"""On every path, awkward code gives what plain Python gives, and a fallback says why."""

import logging

import numpy as np
import pytest
from awkward import RATE, ROWS, START, STEPS, Hill, figure_of, outcome, plain_path, rule_of

import optlab
from optlab.codegen.fused.passes import Passes
from optlab.codegen.trace import Untranslatable
from optlab.viz.explorer import programs
from optlab.viz.explorer.knobs import knobs

pytestmark = pytest.mark.parametrize("name", ROWS)


@pytest.fixture(autouse=True)
def logged(caplog):
    caplog.set_level(logging.INFO, "optlab")


def assert_as_plain(name, ours, plain):
    """Both are called again after any change to what the code reads."""

    def twice(work):
        return lambda code: [work(code), *([code.change() or work(code)] if code.change else [])]

    (actual, effects), (expected, plain_effects) = (outcome(name, twice(f)) for f in (ours, plain))
    np.testing.assert_allclose(actual, expected, rtol=1e-12)
    assert effects == plain_effects


def assert_reason(name, said):
    reason = ROWS[name].reason
    assert reason in said if reason else not said


def test_run(name, caplog):
    assert_as_plain(
        name,
        lambda code: optlab.run(rule_of(code.bend), Hill(), STEPS).path,
        lambda code: plain_path(code.bend),
    )
    assert_reason(name, caplog.text)


def test_sweep(name, caplog):
    rates = [RATE, 0.11, 0.12]
    assert_as_plain(
        name,
        lambda code: optlab.sweep(rule_of(code.bend), Hill(), STEPS, lr=rates).final_point,
        lambda code: [plain_path(code.bend, lr)[-1] for lr in rates],
    )
    assert_reason(name, caplog.text)


@pytest.mark.parametrize("face", ["numpy", "torch"])
def test_compiled_step(name, face, caplog, monkeypatch):
    """Three arrays, with any change made between two steps."""
    torch = pytest.importorskip("torch") if face == "torch" else None
    starts = [np.array(START), np.array(START) / 2, np.array(START)]
    runs, real = [], Passes.run
    monkeypatch.setattr(Passes, "run", lambda *args: runs.append(1) or real(*args))

    def trained(code, step):
        for t in range(1, STEPS + 1):
            if t == 12 and code.change:
                code.change()
            weights = step(t)
        return weights

    def plain(code):
        weights = [torch.tensor(w) if torch else w.copy() for w in starts]

        def step(t):
            weights[:] = [w - RATE * code.bend(-2 * w, t) for w in weights]
            return weights

        return trained(code, step)

    def pure(code):
        opt = optlab.create(rule_of(code.bend), fused=True)
        now = [starts, opt.init(starts)]

        def step(t):
            now[:] = opt.step(now[0], [-2 * w for w in now[0]], now[1])
            return now[0]

        return trained(code, step)

    def in_place(code):
        weights = [torch.tensor(w, requires_grad=True) for w in starts]
        optimizer = optlab.torch.create(weights, rule_of(code.bend), fused=True)

        def step(t):
            for w in weights:
                w.grad = -2 * w.detach()
            optimizer.step()
            return [w.detach() for w in weights]

        return trained(code, step)

    (actual, effects), expected = outcome(name, in_place if torch else pure), outcome(name, plain)
    np.testing.assert_allclose(np.stack(actual), np.stack(expected[0]), rtol=1e-12)
    assert effects == expected[1]
    if ROWS[name].compiles:
        assert len(runs) >= STEPS - 2
    elif not torch:  # A tensor is no numpy array, so there some rows are no longer awkward.
        assert "takes the plain path" in caplog.text


def test_explorer(name):
    def translate(code):
        opt = optlab.create(rule_of(code.bend))
        try:
            programs.optimizer_program(opt, list(knobs(opt)), (2,))
        except Untranslatable as error:
            return str(error)

    reason, effects = outcome(name, translate)
    assert_reason(name, reason)
    assert effects == outcome(name, lambda code: None)[1]


def test_live_figure(name):
    def figure(code):
        view = optlab.live(figure_of(code.bend), lr=optlab.draw.slider(0.05, 0.2))
        return view.sampled, dict(view._spec["grid"]).get("lr", [])

    (reason, samples), effects = outcome(name, figure)
    assert_reason(name, reason)

    def plain(code):
        for lr in samples:
            plain_path(code.bend, lr), code.bend(300 * lr * np.ones(2), 1)

    assert effects == outcome(name, plain)[1]
