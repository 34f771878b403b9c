"""What chapter 17 says of its figures."""

import numpy as np

LION_WINS = "lion wins, by more than the noise."


def order_and_verdict(figure, budget):
    scene = figure.at(budget=budget)
    return [row[0] for row in scene[-1].rows], scene.notes


def check_the_tuning(figure):
    for budget in figure.positions("budget"):
        seeds = figure.at(budget=budget)["The chosen rates, on fresh seeds"]
        assert all(seeds.ylim[0] < x.y.min() and x.y.max() < seeds.ylim[1] for x in seeds.marks)
    marks = figure.at(budget=6)["Tuning, on seed 0"].marks
    tried = np.array([curve.y for curve in marks[::2]])
    # "Each curve's rise and fall is far larger than the gaps between their lowest points."
    assert np.ptp(tried, axis=1).min() > 2 * np.ptp(tried.min(axis=1))
    # "Our four entrants all chose rates inside it."
    assert all(0.001 < chosen.x < 1 for chosen in marks[1::2])


def the_race_on_digits(figure, chapter):
    check_the_tuning(figure)
    # "Untuned, Lion wins."
    assert order_and_verdict(figure, 1)[1] == LION_WINS
    for budget in figure.positions("budget")[1:]:
        # "Lion goes from first to last", and "the three at the top are within the margin".
        order, verdict = order_and_verdict(figure, budget)
        assert order[-1] == "lion"
        assert verdict == f"Too close to call: {order[0]}, {order[1]} and {order[2]}."
    # "even the worst bar at a budget of 6 is shorter than the best bar at a budget of 1"
    tuned, untuned = (figure.at(budget=k)["Mean and range of the seeds"][0].x for k in (6, 1))
    assert tuned.max() < untuned.min()


def the_race_on_text(figure, chapter):
    check_the_tuning(figure)
    # "Untuned, Lion wins again. But with tuning, Muon goes from last to first."
    order, verdict = order_and_verdict(figure, 1)
    assert verdict == LION_WINS and order[-1] == "muon"
    assert order_and_verdict(figure, 6)[0][0] == "muon"
    # "The seeds agree more closely here"
    bars = figure.at(budget=6)["Mean and range of the seeds"][0]
    on_digits = chapter.on_digits.scores["muon"]
    assert ((bars.high - bars.low) / bars.x).max() < np.ptp(on_digits) / on_digits.mean()


def the_best_of_several(figure, chapter):
    # "For k = 1 the mean is μ. For any larger k it is lower"
    means = figure.at()[0]
    assert np.isclose(means["formula"].y[0], chapter.pool.mean())
    assert (np.diff(means["measured"].y) < 0).all()
    assert np.allclose(means["measured"].y, means["formula"].y, atol=0.3 * chapter.pool.std())
    for k in figure.positions("k"):
        # "New Adam wins k / (k + 1) of the time", as the points below the dashed line.
        scene = figure.at(k=k)
        share = int(scene.notes.split("wins ")[1].split("%")[0]) / 100
        assert abs(share - k / (k + 1)) < 0.025
        assert abs(np.mean(scene[1][0].y < scene[1][0].x) - share) < 0.1
