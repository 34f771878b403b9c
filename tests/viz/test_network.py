"""The Python side of a network's figure. tests/browser/ holds the page to it."""

import numpy as np
import pytest

import optlab
from optlab import cli

SMALL = optlab.problem("moons", hidden=(3, 2))


def test_the_traits_make_the_problem_the_runs_and_the_code():
    view = optlab.explore(["sgd", "adam"], "circles", steps=30)
    view.width, view.depth, view.batch_size, view.seed = 4, 3, None, 2
    view.adam_lr, view.adam_schedule, view.sgd_clip_norm = 0.05, "cosine", 0.1
    assert view.model == optlab.problem("circles", hidden=(4, 4, 4), batch_size=None, seed=2)
    view.problem, view.points = "points", np.array([(i, -i, i % 2) for i in range(6)])
    scope = {}
    exec(view.code.rpartition("optlab.explore")[0], scope)
    assert scope["problem"] == view.model and scope["optimizers"] == view.optimizers
    for ours, theirs in zip(view.runs.values(), scope["runs"], strict=True):
        np.testing.assert_array_equal(ours.loss, theirs.loss)

    for trait, value in [
        ("width", 5),
        ("problem", "spiral"),
        ("points", [(0, 0, 2)]),
        ("points", 3),
    ]:
        with pytest.raises(ValueError, match=trait):
            setattr(view, trait, value)
    assert view.width == 4 and len(view.points) == 6


def test_a_few_points_are_split_only_on_request():
    few = [(i, -i) for i in range(8)], [0] + [1] * 7
    whole, split = (optlab.problem("points", data=few, **x) for x in ({}, {"validation": 0.25}))
    assert whole.held_out() is None and len(split.held_out()["x"]) == 2
    assert optlab.explore("sgd", split).model == split
    view = optlab.explore("sgd", whole)
    assert view.model == whole
    view.points = [(i, i, i % 2) for i in range(30)]
    assert len(view.model.held_out()["x"]) == 6
    view.points = []
    assert view.code.startswith("# There are no points")


def test_only_a_bare_name_gets_a_rate_for_networks():
    given = {"name": "adam", "made": optlab.create("adam")}
    view = optlab.explore(given, SMALL)
    assert (view.name_lr, view.made_lr) == (0.01, 0.001)
    assert optlab.explore("adam", SMALL, lr=0.5).adam_lr == 0.5


class Branching(optlab.Rule):
    def update(self, w, g, t):
        return g if t > 5 else 0.1 * g, {}


class Shaking(optlab.Rule):
    def update(self, w, g, t):
        return g + np.random.normal(size=g.shape), {}


@pytest.mark.parametrize(
    ("optimizers", "problem", "options", "message"),
    [
        (["sgd"] * 5, SMALL, {}, "4 networks fit"),
        ("sgd", "mlp", {}, r'optlab.problem\("points"'),
        ("sgd", SMALL, {"start": (0, 0)}, "Leave start out"),
        ("sgd", SMALL, {"panels": ["path"]}, "no panel named 'path'"),
        ("sgd", SMALL, {"sliders": ["rate"]}, "No slider is named"),
        ("sgd", SMALL, {"hidden": (4,)}, "the problem's option"),
        ("sgd", SMALL.replace(dropout=0.1), {}, "with dropout=0.1. Leave dropout out"),
        ("sgd", SMALL, {"width": 8}, r"hidden=\(8, 8\)\), or set view.width"),
        ("sgd", SMALL.replace(validation=([(0, 0)], [1])), {}, "holds out a share"),
        ("sgd", SMALL.replace(hidden=(500,)), {}, "up to 64 units"),
        (Branching, SMALL, {}, "cannot train a network in the page, because it branches"),
        (Shaking, SMALL, {}, "cannot train a network in the page"),
    ],
)
def test_what_the_page_cannot_reproduce_is_refused(optimizers, problem, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        optlab.explore(optimizers, problem, **options)


def test_the_command_saves_one_file(tmp_path):
    path = tmp_path / "network.html"
    cli.main(["explore", "adam", "--problem", "moons", "--set", "hidden=3,2", "-o", str(path)])
    text = path.read_text("utf-8")
    assert '"hidden":[3,2]' in text and '"adam_lr":0.01' in text and '"steps":2000' in text
