"""Gives a run random numbers of its own, though a reader's code draws from global generators."""

import contextlib
import functools
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np


class Randomness:
    """The states of Python's, numpy's and torch's generators, as they are just after seeding.

    `devices` are torch's, and `others` maps a loader's own generators to their states for seed 0.
    """

    def __init__(self, seed: int, devices: Iterable[Any], others: Mapping[Any, Any]) -> None:
        self._access: list[tuple[Callable[[], Any], Callable[[Any], Any]]] = [
            (random.getstate, random.setstate),
            (np.random.get_state, np.random.set_state),
            *((generator.get_state, generator.set_state) for generator in others),
        ]
        self._states = [
            random.Random(seed).getstate(),
            np.random.RandomState(seed % 2**32).get_state(),
            *(_reseeded(generator, state, seed) for generator, state in others.items()),
        ]
        if torch := sys.modules.get("torch"):
            for device in {torch.device("cpu"), *devices}:
                self._access.append(_access_to(torch, device))
                self._states.append(torch.Generator(device).manual_seed(seed % 2**64).get_state())

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Within this block the generators go on from these states. Then they get theirs back."""
        theirs = self._exchange(self._states)
        try:
            yield
        finally:
            self._states = self._exchange(theirs)

    def drawing(self, items: Iterator[Any]) -> Iterator[Any]:
        """The items, each made with these states, whatever is drawn between them."""
        while True:
            with self.in_use():
                item = next(items, None)
            if item is None:
                return
            yield item

    def _exchange(self, states: list[Any]) -> list[Any]:
        old = [read() for read, _ in self._access]
        for (_, write), state in zip(self._access, states, strict=True):
            write(state)
        return old


def _reseeded(generator: Any, state: Any, seed: int) -> Any:
    twin = type(generator)(generator.device).set_state(state)
    return twin.manual_seed((twin.initial_seed() + seed) % 2**64).get_state() if seed else state


def _access_to(torch: Any, device: Any) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
    if device.type == "cpu":
        return torch.get_rng_state, torch.set_rng_state
    kind = torch.get_device_module(device)
    return (
        functools.partial(kind.get_rng_state, device=device),
        functools.partial(kind.set_rng_state, device=device),
    )
