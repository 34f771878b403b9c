"""Results that 0.1.0 pickled open whole. A pickle names each class's module, so those stay put."""

import pathlib
import pickle

import pytest
from helpers import assert_close

import optlab

X = optlab.random.normal(0, (20, 2))

MADE = {
    "run": lambda: optlab.run("adam", steps=5),
    "model": lambda: optlab.run("sgd", optlab.problem("mlp", data=(X, X[:, 0] > 0), hidden=2), 2),
    "sweep": lambda: optlab.sweep("adam", steps=5, lr=[0.1, 0.2]),
    "diff": lambda: optlab.diff("adam", "adamw"),
    "check": lambda: optlab.check("sgd"),
}


@pytest.fixture(scope="module")
def saved():
    return pickle.loads(
        (pathlib.Path(__file__).parents[1] / "data/released_results.pkl").read_bytes()
    )


@pytest.mark.parametrize(
    ("name", "field"), [("run", "path"), ("model", "loss"), ("sweep", "final_loss")]
)
def test_a_released_result_has_its_numbers(saved, name, field):
    assert_close(getattr(saved[name], field), getattr(MADE[name](), field))


@pytest.mark.parametrize("name", ["run", "model", "sweep", "diff"])
def test_a_released_result_reads_as_a_new_one(saved, name):
    assert repr(saved[name]) == repr(MADE[name]())


def test_a_released_report_has_its_verdict(saved):
    assert saved["check"].passed and saved["check"].results
