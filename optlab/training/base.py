"""What every learner does: check its inputs, have the parameters updated, then average them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from optlab.arrays import tree
from optlab.arrays.backend import Array
from optlab.arrays.tree import Tree
from optlab.core import specs as parameter_specs
from optlab.core.hyper import hyper
from optlab.core.optimizer import Optimizer
from optlab.core.specs import ParameterSpec
from optlab.core.state import Leaves, State
from optlab.training import autodiff, devices, inputs, layout, routing
from optlab.training import state as states
from optlab.training.average import ParameterAverage
from optlab.training.pauses import Pauses
from optlab.training.routing import Routing

Summaries: TypeAlias = dict[str, Array]
Specs: TypeAlias = Mapping[str, ParameterSpec]
Objective: TypeAlias = Callable[[Tree], tuple[Array, Tree]]


class Step(NamedTuple):
    """What `forward_and_backward` returns: the three results of `update`, then those of `fn`."""

    params: Tree
    state: State
    summaries: Summaries
    loss: Array
    aux: Any


class UpdateCall(NamedTuple):
    """The arguments of one `update`. Each learner takes its own leaves from them, by name."""

    params: Tree
    grads: Leaves
    overwrites: Leaves
    loss: Array
    objective: Objective | None
    hvp: Callable[[Tree], Tree] | None


class BaseLearner:
    """The calls that `Learner` and `CompositeLearner` share. None of them changes an input."""

    def __init__(self, ema_decay: Any, ema_debias: bool) -> None:
        self.ema_debias = hyper(True).check("ema_debias", ema_debias)
        self._average = None if ema_decay is None else ParameterAverage(ema_decay, self.ema_debias)
        self.ema_decay = self._average and self._average.decay

    # A subclass gives these. `mine` holds the leaves that were routed to it.

    def update_type(self, name: str) -> str:
        """A leaf's update type."""
        raise NotImplementedError

    def route_part(self, mine: Leaves, where: str = "") -> Routing:
        raise NotImplementedError

    def init_part(self, params: Tree, mine: Leaves, specs: Specs, beside: Array) -> State:
        raise NotImplementedError

    def update_part(
        self, given: UpdateCall, mine: Leaves, state: State
    ) -> tuple[Leaves, State, Summaries]:
        raise NotImplementedError

    def parts(self) -> Mapping[str, Any]:
        """The optimizer or learner that owns each entry of the state, the average apart."""
        raise NotImplementedError

    def as_arguments(self) -> dict[str, Any]:
        """What builds this learner again."""
        raise NotImplementedError

    def eval_part(self, params: Tree, mine: Leaves, state: State) -> Leaves:
        raise NotImplementedError

    def _optimizes(self, name: str) -> bool:
        return self.update_type(name) in routing.OPTIMIZED

    def routing(self, params: Tree) -> Routing:
        """A table of the rule that catches each parameter. `params` may be a tree of specs."""
        leaves = tree.present(params)
        described = leaves and all(isinstance(x, ParameterSpec) for x in leaves.values())
        return self.route_part(leaves if described else inputs.parameters(params))

    def mask(self, grads: Tree) -> Tree:
        """The tree with None at each leaf that the rules keep from the optimizer."""
        return tree.map_named(
            lambda k, g: g if g is not None and self._optimizes(k) else None, grads
        )

    def init(self, params: Tree, specs: Tree = None) -> State:
        """The first state. `specs` is a tree of `ParameterSpec`, and may leave parameters out.

        If there are specs and the parameters lie on a JAX mesh, the state is placed as they say.
        """
        arrays = inputs.parameters(params)
        named = parameter_specs.by_name(specs, arrays)
        self.route_part(arrays).check()
        state = self._fresh(params, arrays, named)
        if named and (mesh := devices.mesh_of(arrays)):
            described = tree.only(params, devices.described(arrays, named))
            state = devices.shard(state, self._layout(described), mesh)
        return state

    def _fresh(self, params: Tree, arrays: Leaves, specs: Specs) -> State:
        beside = next(filter(inputs.is_float, arrays.values()), None)
        if beside is None:
            raise TypeError("No parameter can take small steps. Convert them to floating point.")
        state = self.init_part(params, arrays, specs, beside)
        if self._average:
            state["ema"] = self._average.init(params, arrays)
        return state

    def update(
        self,
        params: Tree,
        grads: Tree,
        state: State,
        state_updates: Tree = None,
        *,
        loss: Array = None,
        objective: Objective | None = None,
        hvp: Callable[[Tree], Tree] | None = None,
    ) -> tuple[Tree, State, Summaries]:
        """The new parameters and state, and a flat dict of numbers to log.

        The optimizer steps, then `state_updates` (part of a tree like `params`) overwrites the
        results where the rules allow it, then the average follows. A parameter that the rules
        keep from the optimizer must have no gradient. The keywords are those of `opt.step`.
        """
        arrays = inputs.parameters(params)
        trained = self.trained_leaves(arrays)
        self.check_state(state, arrays)
        given = UpdateCall(
            params,
            inputs.gradients(grads, arrays, trained),
            inputs.overwrites(state_updates, arrays),
            loss,
            objective,
            hvp,
        )
        moved, new, summaries = self.update_part(given, arrays, state)
        pauses = Pauses.of_all(
            Pauses.of(opt, states.at(state, home), states.at(new, home))
            for home, opt in optimizers_in(self).items()
        )
        moved |= pauses.screened({k: moved[k] for k in given.overwrites if k in moved}, arrays)
        if self._average:
            average = self._average.update(arrays | moved, state["ema"])
            new["ema"] = pauses.held(state["ema"], average)
        return tree.rebuild(params, moved), new, dict(sorted(summaries.items()))

    def trained_leaves(self, arrays: Leaves) -> Leaves:
        return {
            name: w for name, w in arrays.items() if self._optimizes(name) and inputs.is_float(w)
        }

    def check_state(self, state: State, arrays: Leaves | None = None) -> None:
        keys = {*self.parts(), *(["ema"] if self._average else [])}
        if not (isinstance(state, Mapping) and state.keys() == keys):
            raise TypeError(
                f"This is not the learner's state, a dict with the keys {sorted(keys)}. Pass what "
                "learner.init, learner.update or learner.load_state_dict returned."
            )
        if self._average:
            self._average.check(state["ema"], arrays)

    def forward_and_backward(
        self, fn: Callable[[Tree, Any], Any], inputs: Any, params: Tree, state: State
    ) -> Step:
        """Differentiate `fn(params, inputs) -> (loss, aux, state_updates)`, and `update`.

        Only parameters that go to an optimizer are differentiated. `fn` may return the loss alone.
        """
        if not callable(fn):
            raise TypeError(
                "fn must be a function. Call (fn, inputs, params, state), in that order."
            )
        return self._forward_and_backward(lambda at: fn(at, inputs), params, state)

    def _forward_and_backward(self, fn: Callable[[Tree], Any], params: Tree, state: State) -> Step:
        arrays = inputs.parameters(params)
        trained = self.trained_leaves(arrays)
        # A frozen batch norm still writes into its vectors. Frozen matrices are too large to copy.
        buffers = [
            name
            for name, w in arrays.items()
            if name not in trained and (self.update_type(name) in routing.OVERWRITTEN or w.ndim < 2)
        ]
        fn = autodiff.with_copies(fn, buffers)

        def run(at: Tree) -> tuple[autodiff.Outputs, Tree]:
            outputs, grads = autodiff.differentiate(fn, at, inputs.parameters(at), trained)
            return outputs, tree.only(at, grads)

        def objective(at: Tree) -> tuple[Array, Tree]:
            outputs, grads = run(at)
            return outputs[0], grads

        def hvp(vectors: Tree) -> Tree:
            along = {k: v for k, v in tree.flatten(vectors).items() if k in trained}
            return tree.only(params, autodiff.curvature(fn, params, arrays, along))

        (loss, aux, updates), grads = run(params)
        result = self.update(params, grads, state, updates, loss=loss, objective=objective, hvp=hvp)
        return Step(*result, loss, aux)

    def averaged(self, state: State) -> Tree:
        """The running average of the parameters, in a tree like them."""
        if not self._average:
            raise ValueError("This learner keeps no average. Make it with ema_decay=0.999, say.")
        self.check_state(state)
        return self._average.read(state["ema"])

    def state_partition_specs(self, specs: Tree) -> State:
        """A `ParameterSpec` for each array of the state, in a tree like it, with no state built."""
        self.routing(tree.only(specs, layout.checked(specs))).check()
        return self._layout(specs)

    def _layout(self, specs: Tree) -> State:
        named = layout.checked(specs)
        blanks = {name: layout.Placeholder.of(spec) for name, spec in named.items()}
        return layout.specs_of(self._fresh(tree.only(specs, blanks), blanks, named))

    # With these, a learner can go wherever an optimizer does.

    def step(self, params: Tree, grads: Tree, state: State, **extras: Any) -> tuple[Tree, State]:
        """As `opt.step`: `update` with no summaries, and with excluded gradients dropped."""
        whole = {k for k, w in inputs.parameters(params).items() if not inputs.is_float(w)}
        grads = tree.map_named(lambda k, g: None if k in whole else g, self.mask(grads))
        return self.update(params, grads, state, **extras)[:2]

    def observe(self, state: State, metric: Array) -> State:
        """The state after showing `metric` to every plateau schedule."""
        self.check_state(state)
        return {**state, **{k: x.observe(state[k], metric) for k, x in self.parts().items()}}

    def eval_params(self, params: Tree, state: State) -> Tree:
        """The weights to evaluate: the average if there is one, else each optimizer's choice."""
        arrays = inputs.parameters(params)
        self.check_state(state, arrays)
        if self._average:
            return self.averaged(state)
        return tree.rebuild(params, self.eval_part(params, arrays, state))

    @property
    def needs_objective(self) -> bool:
        """Whether `update` must be given `objective=`."""
        return any(part.needs_objective for part in self.parts().values())

    @property
    def label(self) -> str:
        """The optimizers' names."""
        return " + ".join(dict.fromkeys(part.label for part in self.parts().values()))

    def state_dict(self, state: State) -> dict[str, np.ndarray]:
        """The state as a flat dict of numpy copies: {"optimizer/encoder/weight/m": ..., ...}."""
        self.check_state(state)
        return states.dump(state)

    def load_state_dict(self, flat: Mapping[str, Any], params: Tree) -> State:
        """The state that `flat` holds, matched by name, as copies on the backend of `params`."""
        return states.load(flat, self.state_template(flat, params))

    def state_template(self, flat: Mapping[str, Any], params: Tree) -> State:
        """A first state with the keys of `flat`, which may depend on the specs that it had."""
        if not isinstance(flat, Mapping):
            raise TypeError(
                f"Expected what learner.state_dict(state) returned, not {type(flat).__name__}."
            )
        arrays = inputs.parameters(params)
        own = {k: x for home in optimizers_in(self) for k, x in states.under(flat, home).items()}
        specs = parameter_specs.by_name(parameter_specs.recovered(own, params), arrays)
        return self._fresh(params, arrays, specs)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.as_arguments() == self.as_arguments()

    def __hash__(self) -> int:
        return hash((type(self), frozenset(self.parts().items())))

    def __repr__(self) -> str:
        arguments = ", ".join(f"{k}={v!r}" for k, v in self.as_arguments().items())
        return f"{type(self).__name__}({arguments})"


def optimizers_in(opt: Optimizer | BaseLearner, home: str = "") -> dict[str, Optimizer]:
    """Each optimizer, by the place of its state within the whole."""
    if isinstance(opt, Optimizer):
        return {home: opt}
    inner = (optimizers_in(part, tree.join(home, key)) for key, part in opt.parts().items())
    return {place: each for found in inner for place, each in found.items()}
