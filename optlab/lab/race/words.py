"""A race in words: its table, its verdict, and what a reader should know before trusting them."""

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from optlab.lab.race.entrants import Entrant
from optlab.lab.race.judge import Standing

if TYPE_CHECKING:
    from optlab.lab.race.result import Race


def caption(race: "Race") -> str:
    tuning = f"{_count(race.trials, 'tuning run')} each" if race.trials else "no tuning"
    parts = _count(race.step[-1], "step"), tuning, _count(len(race.seeds), "fresh seed")
    return f"Race on {race.title}: {', '.join(parts)}."


def table(race: "Race") -> list[list[str]]:
    rows = [["optimizer", "rate", race.measure, "behind the leader"]]
    scores, judged = race.scores, len(race.start_scores)
    for place, label in enumerate(race.standings or scores):
        rate, behind = race.rates[label], ""
        if race.standings:
            behind = _behind(race.standings[label]) if place else "leads"
            if (scores[label][:judged] >= race.start_scores).all() and behind in ("leads", "level"):
                behind = "learned nothing"
        score = _score(scores[label][: judged or None])
        rows.append([label, "none" if rate is None else f"{rate:.3g}", score, behind])
    return [row[: 4 if race.standings else 3 if race.seeds else 2] for row in rows]


def _score(scores: np.ndarray) -> str:
    if diverged := np.isinf(scores).sum():
        return f"diverged on {diverged} of {len(scores)}"
    return f"{scores.mean():.4g}" if len(scores) else "not finished"


def _behind(standing: Standing) -> str:
    gap, margin = standing
    if gap == 0:
        return "level"
    if math.isnan(margin):
        return f"{gap:.3g}"
    if not 1e-4 < margin < 1e5:
        return f"{gap:.2g} ± {margin:.2g}"
    places = max(1 - math.floor(math.log10(margin)), 0)  # Two digits of the margin.
    return f"{gap:.{places}f} ± {margin:.{places}f}"


def verdict(race: "Race") -> str:
    if not race.seeds:
        return "No verdict: a race with no fresh seeds only tunes."
    if not race.standings:
        return "No verdict: the race stopped before every entrant had finished a seed."
    (leader, *rivals), judged = race.contenders, len(race.start_scores)
    if all(np.isinf(x[:judged]).all() for x in race.scores.values()):
        return "No winner: every run diverged. Try smaller rates."
    if (race.scores[leader][:judged] >= race.start_scores).all():
        return f"No winner: nobody lowered the {race.measure}."
    if len(race.standings) == 1:
        return f"No winner: {leader} has no rival."
    if not rivals:
        return f"{leader} wins, by more than the noise."
    if all(race.standings[label].gap == 0 for label in rivals):
        return f"No winner: {_listed(race.contenders)} have the same scores."
    if judged == 1:
        return f"No winner: {leader} leads, but one seed cannot show how large the noise is."
    if all(math.isnan(race.standings[label].margin) for label in rivals):
        return (
            f"No winner: {leader} leads, but the seeds change nothing here, so they cannot show "
            "how much of that is luck."
        )
    return f"Too close to call: {_listed(race.contenders)}."


def notes(race: "Race", field: Mapping[str, Entrant]) -> Iterator[str]:
    judged = len(race.start_scores)
    if race.interrupted:
        basis = f", and is judged on the {_count(judged, 'seed')} that all finished" * (judged > 0)
        yield f"The race was interrupted{basis}. Its again() finishes it."
    elif 1 < judged < 5 and any(x.gap and x.margin >= x.gap for x in race.standings.values()):
        yield f"With {judged} seeds the margins are wide. again(seeds=10) narrows them."
    if race.has_one_start and judged > 1:
        yield (
            "Every seed starts from the same weights, so the verdict holds for that start. To vary "
            "them, give optlab.problem a function that makes the module, or the parameters."
        )
    for side, beyond in ("lowest", "below"), ("highest", "above"):
        if labels := [label for label, edge in race.at_edge.items() if edge == side]:
            yield (
                f"For {_listed(labels)}, the chosen rate is the {side} that was tried. A better "
                f"one may lie {beyond} it."
            )
    if worse := [k for k, x in race.scores.items() if (x[:judged] > race.start_scores).any()]:
        yield (
            f"On some seeds {_listed(worse)} ended worse than the start. In the gaps, such a run "
            "counts as one that learned nothing."
        )
    if not race.trials:
        return
    if rateless := [label for label, x in field.items() if x.own_rate is None]:
        yield f"There was no rate to tune for {_listed(rateless)}."
    if overruled := [k for k, x in field.items() if x.has_set_rate and race.rates[k] != x.own_rate]:
        yield f"Tuning replaced the rate given for {_listed(overruled)}. To keep it, pass trials=0."


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * int(number != 1)}"


def _listed(labels: list[str]) -> str:
    if len(labels) > 8:
        labels = [*labels[:6], f"{len(labels) - 6} others"]
    return " and ".join(filter(None, [", ".join(labels[:-1]), labels[-1]]))
