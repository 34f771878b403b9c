"""Several learners, each with its own part of the parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

from optlab.arrays import tree
from optlab.arrays.backend import Array
from optlab.arrays.tree import Tree
from optlab.core.registry import OptimizerLike
from optlab.core.state import Leaves, State
from optlab.training.base import BaseLearner, Specs, Summaries, UpdateCall
from optlab.training.learner import Learner
from optlab.training.routing import Router, Routing


class CompositeLearner(BaseLearner):
    """Learners by name, and `rules` of (regex, name) that share the parameters out among them.

    The first regex to match a parameter's whole path wins, and one must. Each learner sees full
    paths, and keeps its state and summaries under its name. A bare optimizer counts as a learner.
    The average, with `ema_decay` and `ema_debias` as in `Learner`, is kept here for all of them.
    """

    def __init__(
        self,
        learners: Mapping[str, BaseLearner | OptimizerLike],
        rules: Sequence[tuple[str, str]],
        ema_decay: Any = None,
        ema_debias: bool = True,
    ) -> None:
        super().__init__(ema_decay, ema_debias)
        if not (isinstance(learners, Mapping) and learners):
            raise ValueError(f"learners must be a dict of learners by name, not {learners!r:.60}.")
        self.learners = {
            name: x if isinstance(x, BaseLearner) else Learner(x) for name, x in learners.items()
        }
        for name, learner in self.learners.items():
            if not isinstance(name, str) or name in ("", "ema") or "/" in name:
                raise ValueError(
                    f"A learner cannot be named {name!r}. Use a string with no '/', other than "
                    "'ema', which is the average's place in the state."
                )
            if learner.ema_decay is not None:
                raise ValueError(
                    f"The learner {name!r} has ema_decay, but would average only its own part. "
                    "Give ema_decay to the CompositeLearner."
                )
        self._router = Router("rules", rules, self.learners, "learner")
        self.rules = self._router.rules

    def _owner(self, name: str) -> str:
        if (owner := self._router.rule(name)[1]) is None:
            raise ValueError(
                f"The parameter at {tree.path(name)!r} matches no rule, so no learner would "
                f"update it. Add a rule for it, or end with ('.*', {next(iter(self.learners))!r})."
                + self._router.hint(name)
            )
        return owner

    def _shares(self, mine: Leaves) -> list[tuple[str, BaseLearner, Leaves]]:
        """Each learner's name, itself, and its leaves."""
        shares: dict[str, Leaves] = {key: {} for key in self.learners}
        for name, w in mine.items():
            shares[self._owner(name)][name] = w
        return [(key, self.learners[key], share) for key, share in shares.items()]

    def update_type(self, name: str) -> str:
        return self.learners[self._owner(name)].update_type(name)

    def parts(self) -> Mapping[str, Any]:
        return self.learners

    def as_arguments(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("learners", "rules", "ema_decay", "ema_debias")}

    def route_part(self, mine: Leaves, where: str = "") -> Routing:
        routes, (unmatched, shadowed, missed) = {}, self._router.idle(mine, where)
        for key, learner, share in self._shares(mine):
            if not share:
                continue
            inner = learner.route_part(share, f"{where}{key}'s ")
            for name, route in zip(share, inner.routes, strict=True):
                routes[name] = route._replace(
                    rule=" then ".join(filter(None, [self._router.rule(name)[0], route.rule])),
                    learner="/".join(filter(None, [key, route.learner])),
                )
            unmatched += inner.unmatched
            shadowed += inner.shadowed
            missed += inner.missed
        notes = map(tuple, (unmatched, shadowed, missed))
        return Routing(tuple(routes[name] for name in mine), *notes)

    def init_part(self, params: Tree, mine: Leaves, specs: Specs, beside: Array) -> State:
        return {k: x.init_part(params, share, specs, beside) for k, x, share in self._shares(mine)}

    def update_part(
        self, given: UpdateCall, mine: Leaves, state: State
    ) -> tuple[Leaves, State, Summaries]:
        moved: Leaves = {}
        new: State = {}
        summaries: Summaries = {}
        for key, learner, share in self._shares(mine):
            learner.check_state(state[key])
            own, new[key], logged = learner.update_part(given, share, state[key])
            moved |= own
            summaries |= {f"{key}/{k}": x for k, x in logged.items()}
        return moved, new, summaries

    def eval_part(self, params: Tree, mine: Leaves, state: State) -> Leaves:
        parts = (x.eval_part(params, share, state[k]) for k, x, share in self._shares(mine))
        return {name: x for part in parts for name, x in part.items()}
