"""A workbench for learning how machine-learning optimizers work."""

import importlib
from typing import TYPE_CHECKING, Any

from optlab import ops, schedules
from optlab.codegen.fused import Compiler as _Compiler
from optlab.core.hyper import hyper
from optlab.core.optimizer import Optimizer as _Optimizer
from optlab.core.rule import Rule
from optlab.dialects.catalog import create, get_optimizer_info, list_optimizers

if TYPE_CHECKING:
    from optlab import draw, groups, random, sparse, tree
    from optlab.checkpoint import inspect, load, rearrange, save
    from optlab.lab.check.check import check
    from optlab.lab.describe import describe
    from optlab.lab.diff.diff import diff
    from optlab.lab.exercise import check_answer
    from optlab.lab.run.result import plot
    from optlab.lab.run.run import run
    from optlab.lab.sweep.sweep import sweep
    from optlab.problems.catalog import list_problems, problem
    from optlab.training import CompositeLearner, Learner, ParameterSpec
    from optlab.viz.explorer.explore import explore
    from optlab.viz.explorer.resume import explore_resume
    from optlab.viz.live.figure import live

# The compiler is built on the core, so the core does not import it.
_Optimizer.compiler = _Compiler

__version__ = "0.1.0"
__all__ = [
    "CompositeLearner",
    "Learner",
    "ParameterSpec",
    "Rule",
    "check",
    "check_answer",
    "create",
    "describe",
    "diff",
    "draw",
    "explore",
    "explore_resume",
    "get_optimizer_info",
    "groups",
    "hyper",
    "inspect",
    "list_optimizers",
    "list_problems",
    "live",
    "load",
    "ops",
    "plot",
    "problem",
    "random",
    "rearrange",
    "run",
    "save",
    "schedules",
    "sparse",
    "sweep",
    "tree",
]

# Loaded on first use, so that a training script pays only for what it calls.
_SUBMODULES = ("draw", "groups", "jax", "problems", "random", "sparse", "torch", "tree")
_HOMES = {
    "CompositeLearner": "training",
    "Learner": "training",
    "ParameterSpec": "training",
    "check": "lab.check.check",
    "check_answer": "lab.exercise",
    "describe": "lab.describe",
    "diff": "lab.diff.diff",
    "explore": "viz.explorer.explore",
    "explore_resume": "viz.explorer.resume",
    "inspect": "checkpoint",
    "list_problems": "problems.catalog",
    "live": "viz.live.figure",
    "load": "checkpoint",
    "plot": "lab.run.result",
    "problem": "problems.catalog",
    "rearrange": "checkpoint",
    "run": "lab.run.run",
    "save": "checkpoint",
    "sweep": "lab.sweep.sweep",
}


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"optlab.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'optlab' has no attribute {name!r}")
    return getattr(importlib.import_module(f"optlab.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
