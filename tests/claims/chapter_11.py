"""What chapter 11 says of its figures."""

import numpy as np

import optlab


def is_in_view(panel):
    values = [vars(mark).get(name) for mark in panel.marks for name in ("y", "y2")]
    low, high = panel.ylim
    return all(low < np.min(y) and np.max(y) < high for y in values if y is not None)


def edge(figure, chapter):
    for lr in figure.positions("lr"):
        curvature, loss = figure.at(lr=lr).parts
        assert is_in_view(curvature) and is_in_view(loss)
        sharpness, others = curvature[f"rate {lr}"].y, curvature["others"].y
        # "The sharpness rises, and at first along the same curve for every rate."
        assert sharpness[0] < 3 and np.allclose(others[:30].T, sharpness[:30], rtol=0.01)
        # "It stops at 2/η. The plateau moves with the dashed line."
        assert (curvature[2].y == 2 / lr).all()
        assert abs(np.median(sharpness[75:]) * lr / 2 - 1) < 0.05
        # "It is a sawtooth that narrows around the line."
        arrival = np.argmax(sharpness > 2 / lr)
        assert np.ptp(sharpness[75:]) < np.ptp(sharpness[arrival : arrival + 25])
        # "The loss turns rough at that moment ... It goes on to values well below."
        low, high = loss["range"].y, loss["range"].y2
        assert (high / low)[1:arrival].max() < 1.2 and (high / low)[arrival : arrival + 8].max() > 3
        assert low[arrival + 8 :].min() < 0.7 * low[arrival]

    late = figure.at(lr=0.2)[0]["rate 0.2"].y[59:]
    assert 9.9 < late.mean() < 10.2 and np.abs(late - 10).max() < 0.7

    # A few products give "nearly the true" top eigenvalue.
    w = chapter.descents[0.2][1][-1]
    assert np.isclose(late[-1], optlab.measure.spectrum(chapter.net, w).largest[0], rtol=1e-4)

    # Exercise 1, whose check cannot wait for this run.
    _, seen = chapter.descend(0.15, 8000, w=w, looks=40)
    settled = np.median([chapter.sharpness(chapter.net, w) for w in seen[20:]])
    assert np.isclose(settled, 2 / 0.15, rtol=0.03)


def thermostat(figure, chapter):
    for lr in figure.positions("lr", 17):
        left, right = figure.at(lr=lr).parts
        assert is_in_view(left) and is_in_view(right)
        sharpness, across = left[0].y, right[0].y
        if lr < 2 / 12:
            # "Only rates below 2/12 can reach the minimum."
            assert (np.diff(sharpness[::100]) > 0).all() and abs(across[100:]).max() < 0.05
        if lr >= 0.18:
            # "From 0.18 up ... the sharpness overshoots ... Then a burst knocks it back."
            over = np.argmax(sharpness > 2 / lr)
            assert over > 0 and sharpness[over:].min() < 2 / lr
            assert abs(across[over:]).max() > 2 * right["steady bounce"].y[0]

    assert np.allclose(optlab.run("sgd", chapter.toy, 3000, lr=0.16).path[-1], (0, 12), atol=0.02)
    # Exercise 3, whose check puts the steady values into the loss.
    mean = optlab.run("sgd", chapter.toy, 8000, lr=0.18).loss[4000:].mean()
    assert np.isclose(mean, 0.205, rtol=0.015)


def adam_edge(figure, chapter):
    for beta1 in figure.positions("beta1"):
        ends = []
        for lr in figure.positions("lr"):
            scaled, plain = figure.at(lr=lr, beta1=beta1).parts
            assert is_in_view(scaled) and is_in_view(plain)
            # "The product settles at the edge whatever the rate, and β₁ moves the edge."
            limit = 2 * (1 + beta1) / (1 - beta1)
            assert np.allclose(scaled[1].y, limit)
            assert abs(np.median(scaled[0].y[20:]) / limit - 1) < 0.06
            # The plain sharpness "goes on rising".
            assert plain[0].y[-1] > plain[0].y[20] > plain[0].y[10]
            ends.append(plain[0].y[-1])
        # "Three times the rate does not even halve it."
        assert ends[1] > 0.6 * ends[0]
        # "Valleys far sharper than any that gradient descent reached."
        assert min(ends) > 1.5 * chapter.sharp[0.16].max()
