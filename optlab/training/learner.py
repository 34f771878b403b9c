"""One optimizer, with rules for which parameters it may move and which the model overwrites."""

from collections.abc import Mapping, Sequence
from typing import Any

from optlab.arrays import ops, tree
from optlab.arrays.backend import Array
from optlab.arrays.tree import Tree
from optlab.core import precision
from optlab.core.optimizer import Optimizer
from optlab.core.registry import OptimizerLike
from optlab.core.state import Leaves, State, counted, updated
from optlab.dialects.catalog import create
from optlab.training import inputs, summaries
from optlab.training.base import BaseLearner, Specs, Summaries, UpdateCall
from optlab.training.routing import OVERWRITTEN, UPDATE_TYPES, Route, Router, Routing


class Learner(BaseLearner):
    """An optimizer, and what a training loop does around it.

    `update_rules` lists (regex, type) pairs. The first regex to match a parameter's whole path
    gives its type: "optimizers" (the optimizer moves it), "state_updates" (the forward pass may
    overwrite it), "no_update" (neither) or "all_updates" (both, the default).

    `ema_decay`, a number or a function of the step from 1, keeps an average of the parameters.
    `ema_debias=False` leaves it biased towards its start at zero, as AXLearn does.

    `per_variable_summaries` is True for the size of each parameter and gradient, or a list of
    paths for the gradient's norm under each.
    """

    def __init__(
        self,
        optimizer: OptimizerLike,
        update_rules: Sequence[tuple[str, str]] = (),
        ema_decay: Any = None,
        ema_debias: bool = True,
        per_variable_summaries: bool | Sequence[str] = False,
    ) -> None:
        super().__init__(ema_decay, ema_debias)
        self.optimizer = optimizer if isinstance(optimizer, Optimizer) else create(optimizer)
        self._router = Router("update_rules", update_rules, UPDATE_TYPES, "update type")
        self.update_rules = self._router.rules
        self.per_variable_summaries = summaries.checked(per_variable_summaries)

    def update_type(self, name: str) -> str:
        return self._router.rule(name)[1] or "all_updates"

    def parts(self) -> Mapping[str, Any]:
        return {"optimizer": self.optimizer}

    def as_arguments(self) -> dict[str, Any]:
        keys = ("optimizer", "update_rules", "ema_decay", "ema_debias", "per_variable_summaries")
        return {key: getattr(self, key) for key in keys}

    def route_part(self, mine: Leaves, where: str = "") -> Routing:
        trained = {name for name in self.trained_leaves(mine) if not self.optimizer.is_frozen(name)}
        routes = (
            Route(
                path=tree.path(name),
                shape=None if w.shape is None else tuple(w.shape),
                rule=None,
                learner=None,
                update_rule=self._router.rule(name)[0],
                update_type=self.update_type(name),
                optimizer=self.optimizer.label if name in trained else None,
            )
            for name, w in mine.items()
        )
        return Routing(tuple(routes), *map(tuple, self._router.idle(mine, where)))

    def init_part(self, params: Tree, mine: Leaves, specs: Specs, beside: Array) -> State:
        if trained := self.trained_leaves(mine):
            own = tree.only(params, {k: spec for k, spec in specs.items() if k in trained})
            return {"optimizer": self.optimizer.init(tree.only(params, trained), specs=own)}
        # With nothing to train there is still a count, and perhaps a schedule's memory.
        shared = self.optimizer.fresh_state(ops.zeros_like(ops.sum(beside)))["shared"]
        return {"optimizer": {"leaves": {}, "shared": shared}}

    def update_part(
        self, given: UpdateCall, mine: Leaves, state: State
    ) -> tuple[Leaves, State, Summaries]:
        before, trained = state["optimizer"], self.trained_leaves(mine)
        grads = {name: given.grads[name] for name in trained if name in given.grads}
        moved, after = self._optimize(given, trained, grads, before)
        for name, x in given.overwrites.items():
            if name in mine and self.update_type(name) in OVERWRITTEN:
                moved[name], after = x, _without_remainder(after, name)
        logged = summaries.of_optimizer(self.optimizer, before, after, grads)
        logged |= summaries.of_variables(self.optimizer, self.per_variable_summaries, mine, grads)
        return moved, {"optimizer": after}, logged

    def _optimize(
        self, given: UpdateCall, trained: Leaves, grads: Leaves, state: State
    ) -> tuple[Leaves, State]:
        if not trained and not state["leaves"]:
            return {}, counted(state, {})
        params = given.params

        def own(values: Tree) -> Leaves:
            return {name: x for name, x in tree.flatten(values).items() if name in trained}

        # The caller's functions are of the whole tree. Other leaves are held where they are.
        def objective(at: Tree) -> Any:
            assert given.objective is not None
            result = given.objective(tree.rebuild(params, own(at)))
            if not (isinstance(result, tuple) and len(result) == 2):
                return result  # The optimizer says what is wrong with it.
            return result[0], tree.only(params, own(result[1]))

        def hvp(vectors: Tree) -> Tree:
            assert given.hvp is not None
            still = {name: ops.zeros_like(w) for name, w in inputs.parameters(params).items()}
            return tree.only(params, own(given.hvp(tree.only(params, still | own(vectors)))))

        moved, state = self.optimizer.step(
            tree.only(params, trained),
            tree.only(params, grads),
            state,
            loss=given.loss,
            objective=given.objective and objective,
            hvp=given.hvp and hvp,
        )
        return own(moved), state

    def eval_part(self, params: Tree, mine: Leaves, state: State) -> Leaves:
        if not (trained := self.trained_leaves(mine)):
            return {}
        values = self.optimizer.eval_params(tree.only(params, trained), state["optimizer"])
        return {name: x for name, x in tree.flatten(values).items() if name in trained}


def _without_remainder(state: State, name: str) -> State:
    """What rounding took from a half-precision parameter does not belong to its new value."""
    slots = state["leaves"].get(name, {})
    if precision.REMAINDER not in slots:
        return state
    zeros = ops.zeros_like(slots[precision.REMAINDER])
    return updated(state, {name: slots | {precision.REMAINDER: zeros}})
