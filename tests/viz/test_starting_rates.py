"""The first thing that a reader sees of a rule: its run on Rosenbrock, as the explorer sets it."""

import numpy as np
import pytest

import optlab
from optlab.viz.explorer.knobs import for_exploring

ROSENBROCK = optlab.problem("rosenbrock")

# Runs reach the valley at a loss of about 5.9. The slowest, the averages of SGD, creep on to 5.6.
ALONG_THE_VALLEY = 5.7

CHAOTIC = {"polyak_sgd"}
"""Polyak's step is chaotic here, unless its cap is so low that the rule is plain SGD."""


@pytest.mark.parametrize("name", optlab.list_optimizers())
def test_a_rule_stays_on_the_map_makes_progress_and_is_not_chaotic(name):
    opt = for_exploring(name, {})
    run = optlab.run(opt, ROSENBROCK)
    low, high = np.transpose(ROSENBROCK.window)
    assert ((low <= run.path) & (run.path <= high)).all()
    assert run.loss[-50:].max() < ALONG_THE_VALLEY
    nudged = optlab.run(opt, ROSENBROCK, start=np.add(ROSENBROCK.start, (1e-12, -3e-12)))
    assert (np.abs(nudged.path - run.path).max() < 1e-4) == (name not in CHAOTIC)
