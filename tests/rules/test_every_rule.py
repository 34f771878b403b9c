"""`optlab.check` on every registered rule, and on switches, modifiers and schedules."""

import pytest
from helpers import OPTIMIZERS

import optlab


@pytest.mark.parametrize("opt", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_the_battery_passes(opt):
    report = optlab.check(opt)
    assert {result.status for result in report.results} == {"ok"}, report


def test_only_a_default_rate_is_lowered_for_the_battery():
    assert optlab.check("schedule_free_sgd")
    assert not optlab.check("schedule_free_sgd", lr=1.0)
