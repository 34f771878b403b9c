"""A rule with its modifiers and schedules, ready to step trees of parameters."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from optlab.core import groups as grouping
from optlab.core import leaves, ops, precision, tree, walker
from optlab.core import specs as marking
from optlab.core import state as states
from optlab.core.arrays import like, scalar, to_numpy
from optlab.core.backend import Array, backend_of, working_precision
from optlab.core.setup import Setup
from optlab.core.state import Leaves, State
from optlab.core.tree import Tree

_Objective = Callable[[Tree], tuple[Array, Tree]]


class Optimizer(Setup):
    """What `optlab.create` returns. It holds no state, and its methods change no input."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Optimizer, (
            self.name,
            self.base,
            self.keywords,
            self.quirks,
            self.like,
            self.arguments,
        )

    def replace(self, **changes: Any) -> "Optimizer":
        """A copy with some keywords changed or added."""
        settings = self.keywords | changes
        if "lr" not in changes and changes.keys() & self._before_cycle.keys():
            settings["lr"] = self.settings["lr"]  # A new momentum takes the place of the cycle's.
        return Optimizer(self.name, self.base, settings, self.quirks, self.like, self.arguments)

    def init(self, params: Tree, specs: Tree = None) -> State:
        """The first state. `params` is an array or a tree of them, and `specs` a tree like it."""
        state = self._initial(params, specs)
        if self.groups:
            grouping.assign(self.groups, [[tree.path(name)] for name in tree.flatten(params)])
        return state

    def _initial(self, params: Tree, specs: Tree = None) -> State:
        arrays, everything = (
            self._parameters(params),
            tree.present(params),
        )
        plans = self.plans(arrays)
        rules = {name: plan.rule for name, plan in plans.items()}
        marks = marking.marks(specs, params, rules, infers_roles=self.like is None)
        state = states.initial(plans, arrays or everything, marks)
        for home, schedule in self._all_schedules().items():
            memory = {k: scalar(x, state["shared"]["step"]) for k, x in schedule.init().items()}
            state["shared"] |= states.prefixed(memory, home)
        return state

    @property
    def _frozen(self) -> Callable[[str], bool] | None:
        return self.is_frozen if any(group.frozen for group in self.groups) else None

    def _parameters(self, params: Tree) -> Leaves:
        return leaves.parameters(params, self._frozen)

    def step(
        self,
        params: Tree,
        grads: Tree,
        state: State,
        *,
        loss: Array = None,
        objective: _Objective | None = None,
        hvp: Callable[[Tree], Tree] | None = None,
    ) -> tuple[Tree, State]:
        """The new parameters and state. A gradient of None skips its parameter.

        `objective(params) -> (loss, grads)` is for optimizers that evaluate more than once a step.
        Passing `loss`, the value at `params`, saves a line search one evaluation. Second-order
        rules take `hvp(vectors)`, the Hessian at `params` times a tree like them, or else work
        it out from `objective`.
        """
        arrays, state = self._walk(params, grads, state, loss, objective, hvp)
        return tree.rebuild(params, arrays), state

    def _walk(
        self, params: Tree, grads: Tree, state: State, loss: Array, objective: _Objective | None,
        hvp: Callable[[Tree], Tree] | None, changes: bool = False,
    ) -> tuple[Leaves, State]:  # fmt: skip
        """`step`, with the leaves that are not frozen by name. `changes` is the walker's."""
        arrays, frozen = self._parameters(params), self._frozen
        gradients = leaves.gradients(grads, arrays, frozen)
        states.check(state, arrays)

        def evaluate(at: Leaves) -> tuple[Array, Leaves]:
            if objective is None:
                raise TypeError(
                    f"{self.name} needs to evaluate the objective. Call opt.step(params, grads, "
                    "state, objective=f), where f(params) returns (loss, grads)."
                )
            result = objective(tree.rebuild(params, at))
            if not (isinstance(result, tuple) and len(result) == 2):
                raise TypeError("objective must return the pair (loss, grads).")
            return precision.detached(result[0]), leaves.gradients(result[1], arrays, frozen)

        def product(vectors: Leaves) -> Leaves:
            assert hvp is not None
            still = {
                k: ops.zeros_like(w)
                for k, w in tree.flatten(params).items()
                if k not in arrays and w is not None
            }
            return leaves.gradients(hvp(tree.rebuild(params, still | vectors)), arrays, frozen)

        if not self.rule.needs_loss:
            loss = None
        elif loss is None and (objective is not None or self.rule.needs_objective):
            loss = evaluate(arrays)[0]
        elif loss is None:
            raise TypeError(
                f"{self.name} needs the loss. Call opt.step(params, grads, state, loss=...)."
            )
        fast = None if changes else self._accelerator(arrays)
        try:
            plans = self.plans(arrays, state)
            with working_precision(arrays.values()):
                return walker.step(
                    plans, arrays, gradients, state, precision.detached(loss), evaluate,
                    hvp and product, fast, changes,
                )  # fmt: skip
        except (KeyError, TypeError, ValueError, RuntimeError):
            # Comparing every slot is too slow to do on each step, but explains most failures.
            states.check_slots(
                state, self._initial(params, marking.recovered(states.entries(state), params))
            )
            raise

    def _accelerator(self, arrays: Leaves) -> walker.Fast | None:
        """The compiled path. It is built on the core, so it is looked up only when it is wanted."""
        backend = backend_of(next(iter(arrays.values()), None))
        if self.fused is False or backend not in ("numpy", "torch"):
            return None
        return importlib.import_module("optlab.codegen.fused").accelerator(self.fused)

    def observe(self, state: State, metric: Array) -> State:
        """The state after showing `metric`, such as a validation loss, to any plateau schedule."""
        states.check_type(state)
        if np.shape(metric) != () or isinstance(metric, str | None):
            raise ValueError(f"The metric must be one number, not {metric!r}.")
        shared = dict(state["shared"])
        if backend_of(shared["step"]) == "python" and backend_of(metric) != "proxy":
            metric = float(precision.detached(metric))
        for home, schedule in self._all_schedules().items():
            old = states.within(shared, home)
            new = {k: like(x, old[k]) for k, x in schedule.observe(old, metric).items()}
            shared |= states.prefixed(new, home)
        return {"leaves": state["leaves"], "shared": shared}

    def eval_params(self, params: Tree, state: State) -> Tree:
        """The weights to evaluate: averaged ones if the optimizer keeps any, else `params`."""
        if not any(plan.averages for plan in self._moving()):
            return params
        arrays, state = self._parameters(params), states.found_in(state)
        states.check(state, arrays)
        shared = states.rule_slots(state["shared"])
        for name, plan in self.plans(arrays, state).items():
            w, slots = arrays[name], state["leaves"][name]
            if plan.has_ema:
                x = like(slots["ema.average"], slots["ema.average"], copy=True)
            else:
                x = plan.rule.evaluate(precision.read(w, slots), states.rule_slots(slots) | shared)
            arrays[name] = precision.narrow(x, w)
        return tree.rebuild(params, arrays)

    def state_dict(self, state: State) -> dict[str, np.ndarray]:
        """The state as a flat dict of numpy copies: {"encoder/weight/m": ..., "@step": ...}."""
        states.check_type(state)
        return {key: to_numpy(x) for key, x in states.entries(states.unboxed(state)).items()}

    def load_state_dict(self, flat: Mapping[str, Any], params: Tree) -> State:
        """The state that `flat` holds, matched by name, as copies on the backend of `params`."""
        return states.load(flat, self._initial(params, marking.recovered(flat, params)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Optimizer) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())
