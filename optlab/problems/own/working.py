"""A private torch module, into which each evaluation loads a state dict."""

import copy
from typing import Any

import torch

StateDict = dict[str, Any]


class Working:
    """A module, and what its state dict's keys are: weights to train, ties to them, or the rest."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.module = module
        tensors = {k: x for k, x in module.state_dict(keep_vars=True).items() if torch.is_tensor(x)}
        first_key: dict[int, str] = {}
        homes = {key: first_key.setdefault(id(x), key) for key, x in tensors.items()}
        self._ties = {key: home for key, home in homes.items() if key != home}
        parameters = set(map(id, module.parameters()))
        weights = {key: x for key, x in self.untied(tensors).items() if id(x) in parameters}
        self.trained = {key: p for key, p in weights.items() if p.requires_grad}
        if not self.trained:
            raise ValueError(
                f"{type(module).__name__} has nothing to train. Give it a parameter with "
                "requires_grad=True."
            )
        self._frozen = weights.keys() - self.trained.keys()
        layers, resting = list(module.modules()), _resting(module)
        training = [layer not in resting for layer in layers]
        keeps_statistics = [getattr(layer, "track_running_stats", False) for layer in layers]
        steady = [a and b for a, b in zip(training, keeps_statistics, strict=True)]
        self._modes = {"training": training, "steady": steady, "evaluation": [False] * len(layers)}
        self._mode = ""

    def untied(self, state: StateDict) -> StateDict:
        """The entries without the second names of tied weights."""
        return {key: x for key, x in state.items() if key not in self._ties}

    def with_ties(self, state: StateDict) -> StateDict:
        """The entries, with each tied weight's value under all its names."""
        return state | {key: state[home] for key, home in self._ties.items()}

    def loaded(self, state: StateDict, mode: str) -> torch.nn.Module:
        """The module with this state, in the mode "training", "evaluation" or "steady".

        A steady module has no dropout, but normalizes by each batch's statistics as in training.
        """
        if mode != self._mode:
            # Each call of train also sets the layers within, which come later in the list.
            for layer, is_training in zip(self.module.modules(), self._modes[mode], strict=True):
                layer.train(is_training)
            self._mode = mode
        self.module.load_state_dict(state)
        return self.module

    def changed(self) -> StateDict:
        """Copies of all that a forward pass may write to: buffers, and weights that it limits."""
        entries = self.untied(self.module.state_dict())
        return {key: _copy(x) for key, x in entries.items() if key not in self._frozen}


def _resting(module: torch.nn.Module) -> set[torch.nn.Module]:
    """The layers that stay in evaluation mode while the rest trains."""
    evaluating = {layer for layer in module.modules() if not layer.training}
    if module.training:
        return evaluating
    # A pretrained model arrives in evaluation mode, so that says something only of frozen parts.
    frozen = (x for x in evaluating if {p.requires_grad for p in x.parameters()} == {False})
    return {layer for part in frozen for layer in part.modules()} & evaluating


def _copy(x: Any) -> Any:
    return x.detach().clone() if torch.is_tensor(x) else copy.deepcopy(x)
