"""Awkward code, as readers write it, with what plain Python makes of it.

Each row makes a fresh `bend(x, t)`, of a vector and a count from 1. It goes inside a rule, a
problem or a figure. The gradients start below 30, where the clipping rows agree with their other
branch, and pass that later.
"""

import argparse
import collections
import contextlib
import copy
import dataclasses
import functools
import io
import itertools
import logging
import math
import os
import random
import threading
import types
import warnings
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

import awkward_helpers as helpers
import numpy as np
import torch

import optlab
from optlab import ops
from optlab.problems.base import Problem

STEPS, START, RATE = 24, (1.0, -2.0), 0.1
KEY, SCALE, TOTAL = "scale", 1.0, 0


class Code(NamedTuple):
    bend: Callable
    seen: Callable = lambda: None
    """What the code has left behind."""
    change: Callable | None = None
    """Doubles a setting that the code reads."""


class Row(NamedTuple):
    make: Callable[[], Code]
    reason: str | None
    """Part of why it is not translated, or None if it must be."""
    compiles: bool
    """Whether kernels take some of its steps. They know t, so they can follow a branch on it."""


ROWS: dict[str, Row] = {}


def row(reason=None, compiles=None):
    def add(make):
        ROWS[make.__name__] = Row(make, reason, reason is None if compiles is None else compiles)

    return add


def one_line(name, bend, reason=None, compiles=None):
    ROWS[name] = Row(lambda: Code(bend), reason, reason is None if compiles is None else compiles)


def clip(x):
    return np.clip(x, -30, 30)


# Pure code, however it looks

one_line("arithmetic", lambda x, t: x / ops.sqrt(1 + x * x) + 1 / t)
one_line("helper_elsewhere", lambda x, t: helpers.clipped(x))
one_line("type_test_of_a_setting", lambda x, t: x if isinstance(KEY, str) else -x)


@row()
def local_list_and_object():
    def bend(x, t):
        parts, box = [], types.SimpleNamespace()
        parts.append(x)
        box.total = sum(parts) + clip(x)
        return box.total / 2

    return Code(bend)


@row()
def handles_a_missing_key():
    def bend(x, t):
        try:
            scale = {}[KEY]
        except KeyError:
            scale = 0.5
        with np.errstate(all="ignore"):
            return scale * x

    return Code(bend)


@row()
def print_that_is_switched_off():
    options = {"verbose": False}
    return Code(lambda x, t: print(x) if options["verbose"] else x)


@row()
def cached_helper():
    scale = functools.cache(lambda n: 1 / math.sqrt(n))
    return Code(lambda x, t: scale(4) * x)


@row()
def holds_a_lock():
    lock = threading.Lock()

    def bend(x, t):
        with lock:
            return 0.5 * x

    return Code(bend, lock.locked)


# Code that can tell a stand-in from an array

OTHER_PATH, OTHER_NUMBERS = "takes another path", "other numbers"
one_line("isinstance", lambda x, t: clip(x) if isinstance(x, np.ndarray) else x, OTHER_PATH)
one_line("type_is", lambda x, t: clip(x) if type(x) is np.ndarray else x, OTHER_PATH)
one_line("hasattr", lambda x, t: clip(x) if hasattr(x, "strides") else x, OTHER_PATH)
one_line("type_of_t", lambda x, t: x / t if isinstance(t, int) else x, OTHER_PATH)
one_line("isinstance_elsewhere", lambda x, t: helpers.clipped_if_array(x), OTHER_PATH)
one_line("try_elsewhere", lambda x, t: helpers.clipped_if_possible(x), OTHER_PATH)
one_line("by_type", lambda x, t: {np.ndarray: clip}.get(type(x), lambda x: x)(x), OTHER_PATH)
one_line("no_branch", lambda x, t: (x, clip(x))[type(x) is np.ndarray], OTHER_NUMBERS)
one_line("text_of_t", lambda x, t: x * {"9": 0.5}.get(str(t), 1), "into text")
one_line("format_of_t", lambda x, t: x * {"9": 0.5}.get(f"{t}", 1), "into text")
one_line("strict", np.errstate(over="raise")(lambda x, t: 0.5 * x), "asks numpy to raise")


@row("asks numpy to raise")
def strict_on_one_line():
    def bend(x, t):
        with np.errstate(over="raise"): return 0.5 * x  # fmt: skip  # noqa: E701

    return Code(bend)


@row(OTHER_PATH)
def match_statement():
    def bend(x, t):
        match x:
            case np.ndarray():
                return clip(x)
        return x

    return Code(bend)


@row("catches errors")
def catches_a_later_division_by_zero():
    def bend(x, t):
        try:
            return x * (1 / (t - 9))
        except ZeroDivisionError:
            return x

    return Code(bend)


@row("asks numpy to raise")
def suppresses_an_overflow():
    def bend(x, t):
        with contextlib.suppress(FloatingPointError), np.errstate(over="raise"):
            return x + 1 / np.exp(x * x / 20)
        return 0.5 * x

    return Code(bend)


# Code that reads what may be changed


def reading(name, make_owner, read, change):
    def make():
        owner = make_owner()
        return Code(lambda x, t: read(owner) * x, change=lambda: change(owner))

    ROWS[name] = Row(make, None, True)


def doubled(owner):
    setattr(owner, KEY, 2.0)


def module():
    made = types.ModuleType("config")
    made.scale = 1.0
    return made


@dataclasses.dataclass(slots=True)
class Slotted:
    scale: float = 1.0


reading("getattr", lambda: argparse.Namespace(scale=1.0), lambda x: getattr(x, KEY), doubled)
reading("module_attribute", module, lambda x: getattr(x, KEY), doubled)
reading("class_attribute", lambda: type("Config", (), {KEY: 1.0}), lambda x: x.scale, doubled)
reading("slot", Slotted, lambda x: x.scale, doubled)
reading("dict", lambda: {KEY: 1.0}, lambda x: x[KEY], lambda x: x.update(scale=2.0))
reading("large_array", lambda: np.ones(5000), lambda x: float(x[-1]), lambda x: x.fill(2))
reading("global", globals, lambda _: SCALE, lambda x: x.update(SCALE=2.0))
reading(
    "environment",
    lambda: None,
    lambda _: float(os.environ.get("OPTLAB_TEST_SCALE", 1)),
    lambda _: os.environ.update(OPTLAB_TEST_SCALE="2"),
)


@row()
def closure():
    scale = 1.0

    def change():
        nonlocal scale
        scale = 2.0

    return Code(lambda x, t: scale * x, change=change)


# Code with effects


def effect(name, make_owner, act, reason, seen=copy.copy, compiles=False):
    def make():
        owner = make_owner()
        return Code(lambda x, t: (act(owner, x, t), x)[1], lambda: seen(owner))

    ROWS[name] = Row(make, reason, compiles)


def count(owner, x, t):
    owner[0] += 1


def count_rarely(owner, x, t):
    owner[0] += t % 9 == 0


def logger():
    made = logging.Logger("reader")
    made.addHandler(logging.StreamHandler(io.StringIO()))
    return made


effect("log", list, lambda log, x, t: log.append((t, x)), "changes a list")
effect("deque", collections.deque, lambda log, x, t: log.append(t), "changes a deque")
effect("count_in_a_dict", collections.Counter, count, "changes a Counter")
effect("count_in_an_array", lambda: np.zeros(5000), count, "changes a ndarray")
effect("attribute", Slotted, lambda box, x, t: setattr(box, KEY, t), "assigns to scale", repr)
effect("rare_count_with_no_branch", lambda: [0], count_rarely, "changes a list")
effect("print", list, lambda _, x, t: print(t), "calls print")
effect("print_by_partial", list, lambda _, x, t, say=functools.partial(print): say(t), "print")  # noqa: B008
effect("warning", list, lambda _, x, t: warnings.warn("Large.", stacklevel=1), "calls warn")
effect("file", io.StringIO, lambda f, x, t: f.write("."), "StringIO", io.StringIO.getvalue)
effect(
    "logging",
    logger,
    lambda log, x, t: log.warning("%s", t),
    "it calls",
    lambda log: log.handlers[0].stream.getvalue(),
)
effect("rare_log", list, lambda log, x, t: t % 9 == 0 and log.append(x), "branches", compiles=True)
effect("rare_print", list, lambda _, x, t: t % 9 == 0 and print(t), "branches", compiles=True)
effect("log_of_large", list, lambda log, x, t: ops.norm(x) > 30 and log.append(t), "branches")
one_line("elsewhere_a_global", lambda x, t: helpers.counted(x), "assigns to CALLS")


@row("calls print")
def prints_in_its_handlers():
    def bend(x, t):
        try:
            print(t)
        except:  # noqa: E722
            print("That failed.")
        finally:
            print("Done.")
        return x

    return Code(bend)


@row("changes a list")
def cached_with_an_effect():
    loads = []
    load = functools.cache(lambda name: loads.append(name) or 0.5)
    load("earlier")
    return Code(lambda x, t: load("scale") * x, lambda: (load("earlier"), loads))


@row("assigns to TOTAL")
def writes_a_global():
    def bend(x, t):
        global TOTAL
        TOTAL += 1
        return x / TOTAL

    return Code(bend)


@row("assigns to a nonlocal")
def writes_a_nonlocal():
    last = 0.0

    def bend(x, t):
        nonlocal last
        last = (last + x) / 2
        return last

    return Code(bend, lambda: last)


# Code that draws its own numbers


def drawing(name, make_source, draw, reason):
    def make():
        source = make_source()
        return Code(lambda x, t: x * (1 + draw(source)), lambda: draw(source))

    ROWS[name] = Row(make, reason, False)


drawing("generator", lambda: np.random.default_rng(0), lambda r: r.normal(), "random numbers")
drawing("rare_draw", lambda: np.random.default_rng(0), lambda r: r.random() < 0.1, "random numbers")
drawing("numpy_global", lambda: np.random.seed(0), lambda _: np.random.rand(), "random numbers")
drawing(
    "torch_distribution",
    lambda: torch.manual_seed(0) and torch.distributions.Bernoulli(0.1),
    lambda d: d.sample().item(),
    "random numbers",
)
drawing("random_module", lambda: random.Random(0), lambda r: r.uniform(0, 1), "Random.random")
drawing("iterator", itertools.count, lambda it: it.__next__() % 2, "cannot be wound back")
drawing("yielded", lambda: (n % 2 for n in itertools.count()), next, "cannot be wound back")


# Where the code goes


def rule_of(bend):
    class Bent(optlab.Rule):
        lr: float = optlab.hyper(RATE)

        def update(self, w, g, t):
            return self.lr * bend(g, t), {}

    return Bent


class Hill(Problem):
    """Upside down, so that the gradients grow."""

    name = "hill"
    start = START

    def objective(self, w):
        return -ops.dot(w, w), -2 * w

    def hvp(self, w, v):
        return -2 * v


def figure_of(bend):
    def figure(lr=RATE):
        def turn(w, t):
            return (w := w - lr * bend(-2 * w, t + 1)), w

        return optlab.draw.scan(turn, np.array(START), STEPS) * bend(300 * lr * np.ones(2), 1)

    return figure


def plain_path(bend, lr=RATE, first=1, start=START):
    """What the rule does on the hill, in plain Python and with none of optlab's code."""
    path = [np.array(start)]
    for t in range(first, first + STEPS):
        path.append(path[-1] - lr * bend(-2 * path[-1], t))
    return np.array(path)


def outcome(name, work):
    """The result of `work(code)` on fresh code, with everything else that came of it."""
    globals().update(SCALE=1.0, TOTAL=0)
    with (
        mock.patch.dict(os.environ),
        mock.patch.object(helpers, "CALLS", 0),
        contextlib.redirect_stdout(io.StringIO()) as printed,
        warnings.catch_warnings(record=True) as warned,
    ):
        warnings.simplefilter("always", UserWarning)
        code = ROWS[name].make()
        result = work(code)
        warned = [str(each.message) for each in warned if each.category is UserWarning]
        return result, repr((code.seen(), printed.getvalue(), warned, TOTAL, helpers.CALLS))
