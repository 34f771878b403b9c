"""One step of the core over torch's parameter groups and state, in place."""

import functools
from typing import Any, NoReturn

import torch

from optlab.codegen.fused import LONG_RUN, Compiler
from optlab.core import precision
from optlab.core.layers import hessian
from optlab.core.layers.stack import needs_of, stack
from optlab.core.plan import Plan
from optlab.core.rule import Slots, asks
from optlab.core.state import Leaves
from optlab.core.step import Call
from optlab.torch import callers, in_place, sharded, slots
from optlab.torch.closure import Closure, Evaluation, Modules, Objective, autocast
from optlab.torch.gathering import Gatherer, TorchState
from optlab.torch.spelling import Group, Spelling


class Stepper(Gatherer):
    """Takes the steps of one optimizer."""

    def __init__(self, spelling: Spelling, fused: bool | None, shared: Slots) -> None:
        super().__init__(spelling, shared)
        self.fused = fused
        self._repeat: Any = None
        self._closure_modules: Modules = {}
        self._setting: list[object] = []

    def __reduce__(self) -> tuple[Any, ...]:
        kept = {key: vars(self)[key] for key in ("slot_names", "names", "roles")}
        return Stepper, (self.spelling, self.fused, self.shared), kept

    def step(
        self,
        groups: list[Group],
        state: TorchState,
        closure: Closure | None,
        loss: Any,
        model: torch.nn.Module | None,
        later: Any = None,
    ) -> Any:
        """Returns the loss. `later` is as `Compiler` takes it."""
        first, distinct = None, self.plans(groups)
        if closure is not None:
            self._refuse_scaled("calls the closure after it has unscaled the gradients")
            if any(plan.rule.needs_loss or plan.needs_objective for plan in distinct):
                everything = [p for group in groups for p in group["params"]]
                first = Evaluation(closure, everything, self._closure_modules)
                loss = first.loss
            else:
                with torch.enable_grad():
                    loss = closure()
            distinct = self.plans(groups)
        # What the slots and the choice of an engine depend on.
        setting = [*(x.layout for x in self.planners), self.shared["step"] < LONG_RUN, not later]
        repeat = self._repeat if setting == self._setting else None
        if repeat and repeat.step(groups, distinct, state, self.shared, later):
            return loss
        self._repeat, self._setting = None, setting
        plans, params, grads, held = self.gather(groups, distinct, state)
        needs_loss = any(plan.rule.needs_loss for plan in distinct)
        device = next(iter(params.values())).device if params else torch.device("cpu")
        modules = {model, *(first.modules.values() if first else ())}
        mean = functools.partial(sharded.mean_loss, params=params, modules=modules)
        objective, hvp = self._objective(first, params, grads, distinct, mean)
        if needs_loss and grads and loss is None:
            raise TypeError(
                f"{self.spelling.label} needs the loss. Return it from the closure, or call "
                "step(loss=loss)."
            )
        if first and first.is_partial and (needs_loss or hvp is None):
            raise RuntimeError(
                f"{self.spelling.label} needs the closure to cover the whole batch, but its "
                "gradients were added to earlier ones. Zero the gradients in the closure. To "
                "accumulate, run every micro-batch there (in Lightning, set "
                "accumulate_grad_batches=1)."
            )
        ours = {name: slots.for_core(own, self.slot_names) for name, own in held.items()}
        start, given = params, ours
        if isinstance(objective, Objective):  # It works on whole copies of the weights.
            start, grads = objective.start, sharded.gathered(grads)
            given = {name: sharded.gathered(own) for name, own in ours.items()}
        call = Call(
            plans or {"": distinct[0]},  # With no gradient at all, the call still counts.
            start,
            grads,
            {"leaves": given, "shared": self.shared},
            objective=objective,
            hvp=hvp,
        )
        compiler = None if self.fused is False else Compiler(self.fused, True, later)
        writing = (
            None if needs_loss else functools.partial(in_place.leaf_by_leaf, self.in_one_piece)
        )
        step = stack(distinct, needs_of(call)._replace(backend="torch"), compiler, writing)
        with torch.no_grad(), autocast(device.type, enabled=False):
            moved, new = step(
                call._replace(loss=mean(precision.detached(loss))) if needs_loss else call
            )
            for name, p in params.items():
                own, w, after = held[name], moved.get(name, p), new["leaves"][name]
                if w is not p or (name not in grads and after is not ours[name]):
                    after = in_place.write(p, ours[name], w, after)
                own.update(after)
                own["step"] = own.pop("t")
        self.share(sharded.gathered(new["shared"]))
        self._closure_modules = first.modules if first else self._closure_modules
        if compiler and compiler.teams and not needs_loss:
            from optlab.torch.repeat import repeat_of  # It loads the compiler.

            self._repeat = repeat_of(compiler, groups, distinct, params, state, self.shared)
        return loss

    def _objective(
        self, first: Evaluation | None, params: Leaves, grads: Leaves, plans: list[Plan], mean: Any
    ) -> tuple[Any, Any]:
        """What a rule evaluates the loss with, and what gives it exact Hessian products."""
        if not (grads and any(plan.needs_objective for plan in plans)):
            return self._refuse_to_evaluate, None
        hvp = hessian.of_gradients(params, grads) if self.is_second_order else None
        if hvp:
            self._refuse_scaled("cannot unscale the gradients' graph")
        elif first and first.is_cast and self.is_second_order:
            raise RuntimeError(
                f"Under autocast the gradients are too coarse for {self.spelling.label} to find "
                "curvature from their differences. Call loss.backward(create_graph=True)."
            )
        if first:
            return Objective(first, params, self.others(params), mean), hvp
        return self._refuse_to_evaluate, hvp or self._refuse_to_evaluate()

    @property
    def is_second_order(self) -> bool:
        return "hvp" in asks(type(self.planners[0].plan.rule))

    def _refuse_to_evaluate(self, at: Any = None) -> NoReturn:
        other = " Or call loss.backward(create_graph=True)." if self.is_second_order else ""
        raise TypeError(
            f"{self.spelling.label} evaluates the loss more than once a step. Call "
            f"step(closure), where closure() calls backward and returns the loss.{other}"
        )

    def _refuse_scaled(self, cause: str) -> None:
        scaler = callers.nearest(lambda x: isinstance(x, torch.amp.GradScaler), depth=14)
        if scaler is not None and scaler.is_enabled():
            raise RuntimeError(
                f"GradScaler {cause}, so {self.spelling.label} would step by the scaled ones. "
                "Use bfloat16 autocast, which needs no scaler, or a rule that needs no closure "
                "and no graph."
            )
