"""The schedules of timm, Keras, MindSpore and OneFlow, as recorded."""

import numpy as np
import pytest
from inputs.schedules import close, rates, values
from libraries import recorded

from optlab.schedules import create


@pytest.mark.parametrize("library", ["timm", "keras", "mindspore"])
@pytest.mark.filterwarnings("ignore:.* ignores ")
def test_recorded_schedules(library):
    recording = recorded(f"{library}_schedules")
    for case in recording["cases"]:
        schedule = create(case["schedule"], like=library, **case["kwargs"])
        close(values(schedule, len(case["values"])), case["values"], recording["rtol"], case)


def test_like_timm_plateau():
    recording = recorded("timm_plateau")
    for case in recording["cases"]:
        schedule = create("plateau", 0.3, like="timm", **case["kwargs"])
        close([schedule(0), *rates(schedule, recording["metrics"])], case["values"], note=case)


def test_like_oneflow_plateau():
    recording = recorded("oneflow_plateau")
    assert len(recording["cases"]) == 256
    for given, changes in recording["cases"]:
        arguments = dict(zip(recording["arguments"], given, strict=True))
        expected = np.full(len(recording["metrics"]), recording["initial_lr"])
        for index, lr in changes:
            expected[index:] = lr
        schedule = create("ReduceLROnPlateau", recording["initial_lr"], like="oneflow", **arguments)
        close(list(rates(schedule, recording["metrics"])) / expected, 1, note=arguments)
