"""Every schedule's JavaScript against Python, in the browser."""

import pytest
from schedule_cases import SCHEDULES
from translating import assert_steps_agree

import optlab


@pytest.mark.parametrize("schedule", SCHEDULES.values(), ids=SCHEDULES)
def test_every_schedule_before_and_after_its_knobs_move(js, schedule):
    view = optlab.explore(optlab.create("sgd", lr=schedule), "quadratic", steps=24)
    assert_steps_agree(js, view)
    program = view._spec["tracks"][0]["program"]
    assert program["inputs"]
    for trait in program["inputs"]:
        value = getattr(view, trait)
        setattr(view, trait, value + 1 if isinstance(value, int) else 0.9 * value or 0.01)
    assert_steps_agree(js, view)
