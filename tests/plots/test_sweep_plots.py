"""The matplotlib figures of sweeps."""

import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import optlab

LRS = np.geomspace(1e-4, 1, 12)


def test_the_heat_map_has_each_cell_in_its_place():
    grid = optlab.sweep("momentum", "quadratic", 40, lr=LRS, momentum=[0.9, 0.0, 0.5])
    ax = grid.plot(Figure().subplots())
    losses, diverged = (mesh.get_array() for mesh in ax.collections)
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_xscale()) == ("lr", "momentum", "log")
    assert [text.get_text() for text in ax.get_yticklabels()] == ["0", "0.5", "0.9"]
    np.testing.assert_array_equal(losses[:, :8], grid.final_loss.T[[1, 2, 0], :8])
    assert (~diverged.mask == grid.diverged.T[[1, 2, 0]]).all()
    curve = grid.plot(Figure().subplots(), momentum=0.5).lines[0]
    np.testing.assert_array_equal(curve.get_ydata(), grid.final_loss[:, 2])
    with pytest.raises(ValueError, match=r"never was 0\.7"):
        grid.plot(momentum=0.7)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "axes",
    [
        {"lr": [10.0, 20.0], "momentum": [0.0, 0.5]},
        {"lr": [0.0], "momentum": [0.5]},
        {"lr": [0.01, 0.02], "momentum": [0.0, 0.5], "clip_norm": [None, 1], "seeds": 2},
        {"problem": [lambda x, y: x, "saddle"], "start": [(0, 0), (1, 1)]},
    ],
)
def test_odd_grids_still_plot(axes):
    grid = optlab.sweep("momentum", steps=20, **axes)
    grid.plot(Figure().subplots()).figure.savefig(io.BytesIO(), dpi=20)
    assert " × ".join(f"{len(x)} {name}" for name, x in grid.axes.items()) in repr(grid)


@pytest.mark.parametrize(
    ("axis", "expected"),
    [
        ({"beta2": [0.9999, 0.99999]}, ["0.9999", "0.99999"]),
        ({"lr": [1.00001, 1.00002]}, ["1.00001", "1.00002"]),
        ({"lr": [lambda step: 0.1, lambda step: 0.2]}, ["<lambda> [0]", "<lambda> [1]"]),
        (
            {"problem": [optlab.problem("quadratic", condition=c) for c in (10, 100)]},
            ["condition=10", "condition=100"],
        ),
        (
            {"optimizer": ["sgd", *(optlab.create("adam", lr=lr) for lr in (0.1, 0.2))]},
            ["sgd", "adam lr=0.1", "adam lr=0.2"],
        ),
    ],
)
def test_labels_tell_an_axis_s_values_apart(axis, expected):
    ax = optlab.sweep(**{"optimizer": "adam", "steps": 1} | axis).plot(Figure().subplots())
    assert [text.get_text() for text in ax.get_xticklabels()] == expected
