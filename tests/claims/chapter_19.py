"""What chapter 19 says of its figures."""

import numpy as np

import optlab


def output_ratio(run):
    """The output layer's typical update ratio, if the run goes on for a few steps."""
    params, state, ratios = run.params, run.state, []
    for step in range(2000, 2040):
        old, grads = params, run.problem.objective(params, run.problem.batch(step))[1]
        params, state = run.optimizer.step(params, grads, state)
        w, new = old["output"]["weight"], params["output"]["weight"]
        ratios.append(np.linalg.norm(new - w) / np.linalg.norm(w))
    return np.median(ratios)


def three_rates(figure, chapter):
    low, good, high = figure.at().values()
    # "Both failures stay near the loss of a guess. Neither explodes."
    for run in (low, high):
        assert abs(np.median(run.loss[1000:]) / np.log(2) - 1) < 0.15 and not run.diverged
    assert good.validation["accuracy"][-1] > 0.9
    # "Both failures end on flatter ground than the steepest that the good run crosses."
    midway = optlab.run(good.optimizer, chapter.net, 600, progress=False)
    assert max(map(optlab.measure.sharpness, (low, high))) < optlab.measure.sharpness(midway) / 2
    # "of the order of a hundred times larger in the high run than in the low one"
    assert 30 < output_ratio(high) / output_ratio(low) < 400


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
    scenes = {name: figure.at(patient=name) for name in "ABCDE"}
    late = {name: scene[0][0].y[-10:].mean() for name, scene in scenes.items()}
    # "One of these five runs is healthy."
    assert late.pop("C") < 0.35 and min(late.values()) > 0.55
    # "D and E have the same flat loss and equally frozen weights"
    assert abs(late["D"] - late["E"]) < 0.02
    assert all(np.ptp(mark.y) < 0.02 for name in "DE" for mark in scenes[name][3].marks)
    # "it is the gradient's norm that tells them apart"
    assert scenes["D"][1]["output"].y.max() < 1e-8 * scenes["E"][1]["output"].y.min()
    # "The watch names the fault in A, D and E by itself. It has nothing to say about B"
    kinds = [[x.kind for x in watch.findings] for _, watch in chapter.PATIENTS.values()]
    assert kinds == [["still"], [], [], ["epsilon"], ["still"]]
    assert "drowns" in figure.at(patient="D", answer=True).notes and not scenes["D"].notes
    for layer in ("hidden0", "hidden1"):
        # "which grow more than tenfold", and "they pass almost no gradient"
        assert scenes["B"][3][layer].y[-1] > 10 * scenes["B"][3][layer].y[0]
        stuck, healthy = (np.median(scenes[name][1][layer].y[30:]) for name in "BC")
        assert stuck < healthy / 10
    for panel in (panel for scene in scenes.values() for panel in scene.parts[1:]):
        assert all(panel.ylim[0] < x.y.min() and x.y.max() < panel.ylim[1] for x in panel.marks)


def shadows_on_a_plane(figure, chapter):
    alone, together = chapter.surfaces.values()
    # "One run nearly fits in a plane. Three runs head three ways, and less of their motion fits."
    assert alone.share > 0.95 and together.share < 0.85

    def worst_error(runs):
        marks = figure.at(runs_drawn=runs)[1].marks
        return max(abs(a.y - b.y).max() for a, b in zip(marks[::2], marks[1::2], strict=True))

    # "nearly the ground that it walked on", and "drawn over losses that they never had"
    assert worst_error("Adam alone") < 0.1 and worst_error("all three") > 0.25
    # "The network has 337 weights"
    assert sum(w.size for w in chapter.net.weights(chapter.net.init()).values()) == 337
