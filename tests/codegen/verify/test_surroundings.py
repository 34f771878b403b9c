"""What the table of awkward code cannot hold: other threads, large data, and late changes."""

import contextlib
import functools
import sys
import threading
import time
import tracemalloc

import numpy as np
import pytest
from awkward import ROWS, STEPS, Hill, outcome, plain_path, rule_of
from helpers import assert_close

import optlab
from optlab.codegen.fused.memory import Memory
from optlab.codegen.fused.tracing import each_leaf, tracer_of
from optlab.codegen.verify.rehearsal import Rehearsal
from optlab.core.plan import Plan
from optlab.rules.sgd import SGD


@contextlib.contextmanager
def beside(work):
    """Another thread does `work` over and over."""
    done = threading.Event()

    def repeat():
        while not done.is_set():
            work()
            time.sleep(0.0002)

    thread = threading.Thread(target=repeat)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)  # So that it runs in the middle of every check.
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        sys.setswitchinterval(interval)


def steps_of(rule, steps=8, each=lambda t: None):
    opt, params = optlab.create(rule, fused=True), [np.ones(3), np.ones(3)]
    state = opt.init(params)
    for t in range(steps):
        each(t)
        params, state = opt.step(params, [np.ones(3), np.ones(3)], state)
    return params[0][0]


def test_another_threads_draws_and_appends_are_not_undone():
    config, draws = {"scale": 0.5, "loaded": []}, []

    def load():
        draws.append(np.random.rand())
        config["loaded"].append(draws[-1])

    rule = rule_of(lambda x, t: config["scale"] * x)
    with beside(load):
        assert steps_of(rule) == pytest.approx(1 - 8 * 0.05)
        optlab.run(rule, Hill(), STEPS)
    assert config["loaded"] == draws and len(set(draws)) == len(draws) > 1


@pytest.mark.parametrize("name", [name for name, row in ROWS.items() if row.reason])
def test_the_codes_own_effects_are_undone_beside_another_thread(name):
    """A notebook's kernel always has other threads."""
    with beside(lambda: None):
        effects = outcome(name, lambda code: optlab.run(rule_of(code.bend), Hill(), STEPS))[1]
    assert effects == outcome(name, lambda code: plain_path(code.bend))[1]


def test_a_cache_keeps_its_earlier_entries():
    scale = functools.cache(lambda n: 1 / n)
    scale(2)
    optlab.run(rule_of(lambda x, t: scale(4) * x), Hill(), STEPS)
    assert scale.cache_info().currsize == scale.cache_info().misses == 2


def test_large_data_within_reach_is_not_copied():
    config = {"scale": 0.5, "data": np.zeros(10_000_000)}
    rule = rule_of(lambda x, t: config["scale"] * x)
    tracemalloc.start()
    try:
        optlab.run(rule, Hill(), STEPS)
        assert tracemalloc.get_traced_memory()[1] < config["data"].nbytes / 4
    finally:
        tracemalloc.stop()


def test_a_function_does_not_bring_the_rest_of_its_notebook_along():
    notebook = {"shell": (shell := threading.Event())}
    exec("def bowl(x, y): return x * x + y * y", notebook)
    problem = optlab.problem(notebook["bowl"])
    rehearsal = Rehearsal([problem], lambda: problem.objective(np.ones(2)))
    assert rehearsal.paths and len(rehearsal.snapshots[0].codes) == 1
    assert all(mark.owner is not shell for mark in rehearsal.snapshots[0].marks)


def test_a_write_that_begins_to_count_is_made_for_each_array():
    counts = {"by": 0, "total": 0}

    def bend(x, t):
        counts["total"] += counts["by"]
        return x

    with beside(lambda: None):
        steps_of(rule_of(bend), each=lambda t: counts.update(by=int(t >= 3)))
    assert counts["total"] == 2 * 5


def test_text_that_a_figure_does_not_draw_is_not_translated():
    def figure(lr=0.1):
        return np.arange(5) * lr * {"0.15": 9}.get(f"{lr:.2f}", 1)

    assert "text that is not drawn" in optlab.live(figure, lr=optlab.draw.slider(0.05, 0.2)).sampled


def test_whole_numbers_too_large_for_a_float_stay_exact():
    def bend(x, t):
        return x * (1 + t**15 % 7 / 10)

    rule, expected = rule_of(bend), plain_path(bend)
    assert_close(optlab.run(rule, Hill(), STEPS).path, expected)
    assert_close(optlab.sweep(rule, Hill(), STEPS, lr=[0.1, 0.2]).final_point[0], expected[-1])


def test_a_schedule_that_ends_early_is_still_translated(caplog):
    caplog.set_level("INFO", "optlab.run")
    optlab.run("sgd", steps=50, lr=lambda step: 1e-4 * (1 - step / 100))
    assert "plain path" not in caplog.text


def test_a_class_attribute_that_changes_on_every_step_needs_no_new_tracer():
    rule = rule_of(lambda x, t: x)
    plan = Plan(rule(), [])
    first = tracer_of(each_leaf, plan, Memory(), in_place=False)[0]
    rule.scale = 2.0
    assert tracer_of(each_leaf, plan, Memory(), in_place=False)[0] is first


def test_a_replaced_method_of_a_built_in_rule_is_used(monkeypatch):
    before = steps_of(SGD, 1)
    monkeypatch.setattr(SGD, "update", lambda self, w, g, t: (2 * self.lr * g, {}))
    assert 1 - steps_of(SGD, 1) == pytest.approx(2 * (1 - before))
