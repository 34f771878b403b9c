"""State dicts and pickles that an earlier version saved load whole, and go on as they did there."""

import pathlib

import pytest
import released_runs
import torch
from face_inputs import assert_near

SAVED = torch.load(pathlib.Path(__file__).with_name("released_state_dicts.pt"), weights_only=True)


@pytest.mark.parametrize("name", released_runs.RUNS)
def test_a_released_state_dict_goes_on(name):
    model, optimizer, scheduler = run = released_runs.start(name)
    for part, key in (model, "model"), (optimizer, "optimizer"), (scheduler, "scheduler"):
        if part is not None:
            part.load_state_dict(SAVED[name][key])
    released_runs.train(*run, 3)
    assert_near(model.state_dict(), SAVED[name]["later"])


@pytest.mark.parametrize("name", [name for name in released_runs.RUNS if name != "rebased"])
def test_a_released_pickle_goes_on(name):
    """The lambda in "rebased" cannot be pickled."""
    path = pathlib.Path(__file__).with_name("released_optimizers.pt")
    run = torch.load(path, weights_only=False)[name]
    released_runs.train(*run, 3)
    assert_near(run[0].state_dict(), SAVED[name]["later"])


def test_a_pickle_with_its_schedules_in_one_list_goes_on():
    """Commit 08396ff wrote it, after three steps."""
    run = torch.load(pathlib.Path(__file__).with_name("released_08396ff.pt"), weights_only=False)
    released_runs.train(*run, 3)
    released_runs.train(*(whole := released_runs.start("schedule")), 6)
    assert_near(run[0].state_dict(), whole[0].state_dict())
