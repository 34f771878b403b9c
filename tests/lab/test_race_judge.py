"""The judge of a race, and its search for a rate, on scores that are made up."""

import math

import numpy as np
import pytest
from scipy import stats

from optlab.lab.race import judge, search


def standings(scores, start=100.0, rounding=1e-10):
    rows = np.array(scores, float)
    return judge.standings(dict(enumerate(rows)), np.full(rows.shape[1], start), rounding, ())


def beaten(scores, **options):
    return {label for label, x in standings(scores, **options).items() if x.is_beaten}


@pytest.mark.parametrize("chance", [0.05, 0.05 / 6, 0.05 / math.comb(57, 2)])
@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 10, 29, 999])
def test_student_t_is_scipys(freedom, chance):
    expected = stats.t.isf(chance / 2, freedom)
    assert judge.student_t(chance, freedom) == pytest.approx(expected, rel=1e-9)


def test_a_margin_is_that_of_a_paired_t_test_among_all_pairs():
    scores = np.random.default_rng(0).normal(size=(4, 5))
    leader, *rivals = found = standings(scores)
    for rival in rivals:
        low, high = stats.ttest_rel(scores[rival], scores[leader]).confidence_interval(1 - 0.05 / 6)
        assert found[rival] == pytest.approx(((low + high) / 2, (high - low) / 2))


@pytest.mark.parametrize(("entrants", "seeds"), [(2, 2), (2, 5), (3, 3), (6, 4)])
def test_equals_are_seldom_told_apart(entrants, seeds):
    rng, races = np.random.default_rng(1), 2000
    scores = rng.normal(size=(races, entrants, seeds)) + 10 * rng.normal(size=(races, 1, seeds))
    share = np.mean([bool(beaten(x)) for x in scores])
    error = 3 * math.sqrt(0.05 * 0.95 / races)
    # With one pair the test is exact, and with more it errs on the safe side.
    assert (0.05 - error if entrants == 2 else 0.01) < share < 0.05 + error


def test_equals_that_sometimes_diverge_are_seldom_told_apart():
    rng = np.random.default_rng(2)
    scores = np.where(rng.random((2000, 2, 3)) < 0.3, np.inf, rng.normal(size=(2000, 2, 3)))
    assert np.mean([bool(beaten(x)) for x in scores]) < 0.05


def test_luck_that_is_shared_hides_no_lead():
    luck = np.array([0, 30, 60])
    assert beaten([luck + np.array([1, 1.1, 0.9]), luck]) == {0}


@pytest.mark.parametrize(
    "scores",
    [
        [[1], [50]],
        [[1, 2, 3], [1, 2, 3]],
        [[1, 1, 1], [1 + 1e-15] * 3],
        [[0, 0, 0], [1e-30] * 3],
        [[2, 2, 2], [1, 1, np.inf]],
        [[np.inf] * 3] * 2,
        [[200, 201, 202], [300, 301, 302]],
    ],
    ids=["one seed", "same", "rounding", "rounding at 0", "one diverged", "all diverged", "worse"],
)
def test_these_are_ties(scores):
    assert not beaten(scores)


def test_one_that_always_blows_up_is_beaten_however_wildly():
    assert beaten([[1, 2, 3], [1e3, 1e9, np.inf]]) == {1}


def searched(score, trials=8, allows=lambda _: True, first=1e-3):
    tried = {first: score(first)}
    for _ in range(trials - 1):
        rate = search.next_rate(tried, 1000, allows)
        tried[rate] = score(rate)
    assert len(tried) == trials
    return tried


@pytest.mark.parametrize("best", np.geomspace(1e-7, 3, 16))
def test_eight_trials_find_a_rate_that_is_far_from_the_default(best):
    tried = searched(lambda x: abs(math.log(x / best)) if x < 4 * best else math.inf)
    assert best / 2 < search.best_rate(tried) < 2 * best


@pytest.mark.parametrize("score", [lambda _: 1, lambda _: math.inf, lambda x: x, lambda x: -x])
def test_a_long_search_always_has_a_new_rate(score):
    assert all(0 < x < math.inf for x in searched(score, 300))
    assert max(searched(score, 30, lambda x: 0.5 <= x <= 1, first=1)) == 1


@pytest.mark.parametrize("side", [-1, 1])
def test_a_search_that_starts_on_flat_ground_looks_both_ways(side):
    best = 1e-3 * 30**side
    tried = searched(lambda x: min(abs(math.log(x / best)), 2))
    assert best / 2 < search.best_rate(tried) < 2 * best
