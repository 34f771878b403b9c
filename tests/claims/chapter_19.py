"""What chapter 19 says of its figures.

The runs at high rates are chaotic, so their bounds allow for any machine's rounding.
"""

import numpy as np

import optlab


def output_ratio(opt, net):
    """The output layer's update ratio at each of the first readings."""
    params = net.init()
    state, watch = opt.init(params), optlab.watch(opt, params, every=20, dashboard=False)
    for step in range(200):
        params, state = watch.step(params, net.objective(params, net.batch(step))[1], state)
    return watch.history["update_ratio"]["output/weight"]


def three_rates(figure, chapter):
    low, good, high = figure.at().values()
    # "Both failures stay near the loss of a guess. Neither explodes."
    for run in (low, high):
        assert 0.4 < np.median(run.loss[1000:]) < 1 and not run.diverged
    assert good.validation["accuracy"][-1] > 0.9
    # "Both failures end on flatter ground than the steepest that the good run crosses."
    midway = optlab.run(good.optimizer, chapter.net, 600, progress=False)
    assert max(map(optlab.measure.sharpness, (low, high))) < optlab.measure.sharpness(midway) / 2
    # "From the first step, the output layer's steps ... are far larger in the high run"
    fast, slow = (output_ratio(run.optimizer, chapter.net) for run in (high, low))
    assert fast[0] > 100 * slow[0] and np.median(fast) > 10 * np.median(slow)


def signal_and_noise(figure, chapter):
    for beta1 in figure.positions("beta1"):
        for panel in figure.at(beta1=beta1).parts:
            formula, measured = panel["formula"], panel["measured"]
            expected = np.interp(np.log(measured.x), np.log(formula.x), formula.y)
            # The formula takes v as constant, and so is close on the axis but not exact.
            assert abs(measured.y - expected).max() < 0.03 * panel.ylim[1]
            assert max(measured.y) < panel.ylim[1]
    size, angle = (panel["formula"].y for panel in figure.at().parts)
    # "It is 26°", and "Adam's step is between 0.23 and 1 times the rate"
    assert (round(angle[0]), round(size[0], 2), round(size[-1], 1)) == (26, 0.23, 1)


def five_patients(figure, chapter):
    def typical(name, panel, layer, percent=50):
        return np.percentile(scenes[name][panel][layer].y[30:], percent)

    gradient, ratio, norm, angle = range(4)
    scenes = {name: figure.at(patient=name) for name in "ABCDE"}
    late = {name: x.history["loss"][-10:].mean() for name, (_, x) in chapter.PATIENTS.items()}
    # "One of these five runs is healthy. The other four have stalled near the loss of a guess."
    assert late.pop("C") < 0.35 and all(0.5 < loss < 1.6 for loss in late.values())
    for layer in ("hidden0", "hidden1"):
        # "A has no gradient at all in its hidden layers."
        assert typical("A", gradient, layer) < 1e-12 < 1e-3 < typical("A", gradient, "output")
        # B's "grow more than tenfold", "pass almost no gradient" and "coast in a straight line".
        assert scenes["B"][norm][layer].y[-1] > 10 * scenes["B"][norm][layer].y[0]
        assert typical("B", gradient, layer, 25) < typical("C", gradient, layer) / 10
        assert typical("B", angle, layer, 25) < 13 < typical("C", angle, layer)
    for layer in ("hidden0", "hidden1", "output"):
        # C "changes by a few parts in a thousand", and D has "a gradient far below ε".
        assert 1e-3 < typical("C", ratio, layer) < 1e-2 and typical("D", gradient, layer) < 1e-10
        # E has "a healthy gradient, steps that hardly turn, and weights that stay".
        assert typical("E", gradient, layer) > 0.01 and typical("E", angle, layer) < 6
        assert np.ptp(scenes["E"][norm][layer].y) < 1e-3
    # "The watch names three of the four faults by itself."
    kinds = [[x.kind for x in watch.findings] for _, watch in chapter.PATIENTS.values()]
    assert kinds == [["still"], [], [], ["epsilon"], ["still"]]
    assert "drowns" in figure.at(patient="D", answer=True).notes and not scenes["D"].notes
    for panel in (panel for scene in scenes.values() for panel in scene.parts):
        assert all(panel.ylim[0] < x.y.min() and x.y.max() <= panel.ylim[1] for x in panel.marks)


def shadows_on_a_plane(figure, chapter):
    alone, together = chapter.surfaces.values()
    # "One run nearly fits in a plane. Three runs head three ways, and less of their motion fits."
    assert alone.share > 0.95 and together.share < 0.85

    def worst_error(runs):
        marks = figure.at(runs_drawn=runs)[1].marks
        return max(abs(a.y - b.y).max() for a, b in zip(marks[::2], marks[1::2], strict=True))

    # "nearly the ground that it walked on", and "drawn over losses that they never had"
    assert worst_error("Adam alone") < 0.1 and worst_error("all three") > 0.25
    # "Even a random walk scores about 76%"
    walks = np.random.default_rng(0).normal(size=(100, 337)).cumsum(0)
    spreads = np.linalg.svd(walks - walks.mean(0), compute_uv=False) ** 2
    assert abs(spreads[:2].sum() / spreads.sum() - 0.76) < 0.04
    # "The network has 337 weights"
    assert sum(w.size for w in chapter.net.weights(chapter.net.init()).values()) == 337
