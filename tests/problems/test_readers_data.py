"""Data as people save it is read rightly, or refused with the row and the mend."""

import io

import numpy as np
import pandas as pd
import pytest

import optlab
from optlab import cli
from optlab.viz.explorer.figure import Explorer

X = np.linspace(-1, 1, 60)
NAMES = ["cat", "dog", "eel"] * 20
PRICES = 1000 + 37 * np.arange(60)


def with_gap(values, gap):
    return [gap if i == 7 else x for i, x in enumerate(values)]


def read_csv(**options):
    text = "x,y\n" + "".join(f"{x},{y}\n" for x, y in zip(X, with_gap(NAMES, ""), strict=True))
    return pd.read_csv(io.StringIO(text), **options)["y"]


@pytest.mark.parametrize(
    "y",
    [
        *(with_gap(NAMES, gap) for gap in (None, np.nan, pd.NA, pd.NaT, " ", "N/A", "NULL", "?")),
        *(with_gap(NAMES, gap) for gap in ("-1.#IND", "1.#QNAN", "#N/A N/A")),
        *(read_csv(dtype={"y": kind}) for kind in (str, "string", "category")),
        read_csv(keep_default_na=False),
        read_csv().to_frame(),
        np.array(with_gap(NAMES, None), np.dtypes.StringDType(na_object=None)),
        pd.array(with_gap([0, 1] * 30, None), "Int64"),
        pd.array(with_gap([False, True] * 30, None), "boolean"),
        np.ma.masked_equal(with_gap([0, 1] * 30, -1), -1),
    ],
)
def test_a_missing_target_is_refused_with_its_row(y):
    with pytest.raises(ValueError, match=r"Row 7 of the targets in data .*Drop or fill"):
        optlab.problem("mlp", data=(X, y))
    with pytest.raises(ValueError, match="Row 7 of the targets in validation"):
        optlab.problem("logistic", data=(X, NAMES), validation=(X, y))


@pytest.mark.parametrize(
    "x", [with_gap(X, pd.NA), with_gap(X, ""), np.ma.masked_equal(with_gap(X, -999), -999)]
)
def test_a_missing_input_is_refused_with_its_row(x):
    with pytest.raises(ValueError, match="Row 7 of the inputs in data is missing"):
        optlab.problem("mlp", data=(x, NAMES))


def test_labels_that_differ_in_their_spaces_are_refused():
    with pytest.raises(ValueError, match="row 7 has ' dog'"):
        optlab.problem("mlp", data=(X, with_gap(NAMES, " dog")))


@pytest.mark.parametrize(
    ("models", "y"),
    [
        ("mlp logistic", PRICES),
        ("mlp logistic", np.arange(60)),
        ("mlp", np.repeat(PRICES[:30], 2)),
        ("logistic", PRICES.astype(float)),
        ("linear mlp logistic", X.astype(str)),
        ("linear mlp logistic", [f"${x:,}" for x in PRICES]),
        ("linear mlp logistic", with_gap([f"{x},50 €" for x in PRICES], "on request")),
        ("linear mlp", ["1.5", "2.5", "4"] * 20),
        ("linear", ["1", "2", "4"] * 20),
    ],
)
def test_amounts_are_not_taken_for_classes(models, y):
    for name in models.split():
        with pytest.raises(ValueError, match=r"look like amounts.*astype\(float\)"):
            optlab.problem(name, data=(X, y))
        assert optlab.problem(name, data=(X, [f"class {k}" for k in y])).classes is not None


@pytest.mark.parametrize(
    "labels",
    [["+", "-"], ["none", "Na", "Cl"], ["3", "7"], ["1st", "2nd"], [2019, 2020], [*range(30)]],
)
def test_labels_are_classes(labels):
    y = np.resize(labels, 60)
    for name in ("mlp", "logistic"):
        model = optlab.problem(name, data=(X, y), validation=0, batch_size=None)
        assert model.classes[model.batch(0)["y"].argmax(1)].tolist() == y.tolist()


def test_the_command_line_gives_a_seed_to_the_optimizer_or_else_the_problem(capsys, monkeypatch):
    def printed(line):
        cli.main(["run", *line.split(), "--steps", "5", "--set", "noise=1"])
        return capsys.readouterr().out

    def expected(name, seed=0, **settings):
        problem = optlab.problem("quadratic", noise=1, seed=seed)
        run = optlab.run(name, problem, 5, **settings)
        return f"{run.optimizer}\n{run}\n"

    noisy = optlab.create("noisy_sgd", seed=3)
    assert printed("noisy_sgd quadratic --set seed=3") == expected(noisy)
    assert printed("noisy_sgd quadratic --set seed=3 --set problem.seed=4") == expected(noisy, 4)
    assert printed("sgd quadratic --set seed=3") == expected("sgd", 3) != expected("sgd")
    views = []
    monkeypatch.setattr(Explorer, "save_html", lambda view, path: views.append(view))
    cli.main(["explore", "sgd", "noisy_sgd", "--steps", "2", "--set", "seed=3"])
    run = views[0].runs["noisy_sgd"]
    assert (run.optimizer.rule.seed, run.problem.seed) == (3, 0)


@pytest.mark.parametrize("name", ["mlp", "logistic"])
def test_amounts_and_labels_are_told_apart_when_both_repeat(name):
    draw = np.random.default_rng(0).integers
    prices = draw(50, 500, 1500)
    amounts = [draw(25, 347, 442), prices, prices.astype(str), [f"${x}" for x in prices]]
    amounts += [(draw(0, 100, 400) / 10).astype(str), draw(1, 150, 400), draw(50, 500, 20_000)]
    for y in amounts:
        with pytest.raises(ValueError, match=r"astype\(float\).*give them names"):
            optlab.problem(name, data=(np.zeros(len(y)), y))
    for y in draw(65, 91, 3000), draw(0, 1000, 6000), draw(1990, 2020, 3000), 1001 * draw(1, 6, 40):
        assert optlab.problem(name, data=(np.zeros(len(y)), y)).classes.tolist() == sorted(set(y))
