"""timm's PlateauLRScheduler: torch's ReduceLROnPlateau, with a warm-up and noise."""

import copy
from typing import Any

import torch

from optlab.core.precision import detached
from optlab.dialects.library import choice, count, number


class PlateauLRScheduler:
    """Call `step(epoch, metric)` after each epoch. It multiplies `lr_scale` in.

    Up to epoch `warmup_t` the rate rises from `warmup_lr_init`. After that it is multiplied by
    `decay_rate` whenever the metric has not improved for more than `patience_t` epochs.
    """

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        decay_rate: float = 0.1,
        patience_t: int = 10,
        threshold: float = 1e-4,
        cooldown_t: int = 0,
        warmup_t: int = 0,
        warmup_lr_init: float = 0.0,
        lr_min: Any = 0.0,
        mode: str = "max",
        noise_range_t: Any = None,
        noise_type: str = "normal",
        noise_pct: float = 0.67,
        noise_std: float = 1.0,
        noise_seed: int | None = None,
        initialize: bool = True,
        verbose: bool = False,
    ) -> None:
        """`verbose`, which older versions of timm took, does nothing."""
        self.optimizer, self.noise_range_t = optimizer, noise_range_t
        self.warmup_t = number("warmup_t", warmup_t, at_least=0)
        self.warmup_lr_init = number("warmup_lr_init", warmup_lr_init, at_least=0)
        self.noise_type = choice("noise_type", noise_type, "normal", "uniform")
        self.noise_pct = number("noise_pct", noise_pct, above=0)
        self.noise_std = number("noise_std", noise_std, at_least=0)
        self.noise_seed = 42 if noise_seed is None else noise_seed
        self.lr_scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(
            optimizer,
            mode=choice("mode", mode, "min", "max"),
            factor=number("decay_rate", decay_rate, at_least=0, below=1),
            patience=count("patience_t", patience_t, 0),
            threshold=number("threshold", threshold),
            cooldown=count("cooldown_t", cooldown_t, 0),
            min_lr=lr_min,
        )
        for i, group in enumerate(optimizer.param_groups):
            if group.get("lr") is None or not (initialize or "initial_lr" in group):
                needed = "lr" if group.get("lr") is None else "initial_lr, with initialize=False"
                raise ValueError(
                    f"Parameter group {i} has no rate to start from. It needs {needed}."
                )
        self.base_values = [g.setdefault("initial_lr", g["lr"]) for g in optimizer.param_groups]
        self.restore_lr: list[float] | None = None
        self.update_groups(self.warmup_lr_init if self.warmup_t else self.base_values)

    def update_groups(self, values: Any) -> None:
        """Set each group's rate to its value, or to the one value, times its `lr_scale`."""
        groups = self.optimizer.param_groups
        values = values if isinstance(values, list | tuple) else [values] * len(groups)
        for group, value in zip(groups, values, strict=False):
            group["lr"] = value * group.get("lr_scale", 1)

    def step(self, epoch: Any, metric: Any = None) -> None:
        groups, start = self.optimizer.param_groups, self.warmup_lr_init
        # With no warm-up, timm's would set the rate to `warmup_lr_init` at epoch 0, for good.
        if self.warmup_t and epoch <= self.warmup_t:
            slopes = [(x - start) / self.warmup_t for x in self.base_values]
            self.update_groups([start + float(detached(epoch)) * slope for slope in slopes])
            return
        for group, lr in zip(groups, self.restore_lr or (), strict=False):
            group["lr"] = lr
        self.restore_lr = None
        if metric is not None:
            self.lr_scheduler.step(float(detached(metric)))
        if self._is_noisy(epoch):
            self.restore_lr, noise = [float(group["lr"]) for group in groups], self._noise(epoch)
            for group, lr in zip(groups, self.restore_lr, strict=True):
                group["lr"] = lr * (1 + noise)

    def step_update(self, num_updates: int, metric: Any = None) -> None:
        """Nothing: this scheduler acts once an epoch."""

    def _is_noisy(self, epoch: int) -> bool:
        span = self.noise_range_t
        if isinstance(span, list | tuple):
            return bool(span[0] <= epoch < span[1])
        return span is not None and bool(epoch >= span)

    def _noise(self, epoch: int) -> float:
        """The epoch's relative change of rate, drawn as timm draws it."""
        generator = torch.Generator().manual_seed(self.noise_seed + int(epoch))
        if self.noise_type == "uniform":
            return (2 * torch.rand(1, generator=generator).item() - 1) * self.noise_pct
        draws = iter(lambda: torch.randn(1, generator=generator).item() * self.noise_std, None)
        return next(x for x in draws if abs(x) < self.noise_pct)

    def state_dict(self) -> dict[str, Any]:
        """timm's entries, and the counters and rates without which a resumed run would differ."""
        counters = {key: getattr(self.lr_scheduler, key) for key in _COUNTERS}
        rates = [float(group["lr"]) for group in self.optimizer.param_groups]
        return counters | {"rates": rates, "restore_lr": copy.copy(self.restore_lr)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if "best" not in state_dict:
            raise ValueError(
                "This is not the state dict of a PlateauLRScheduler: it has no 'best'."
            )
        for key in _COUNTERS & state_dict.keys():
            setattr(self.lr_scheduler, key, state_dict[key])
        self.restore_lr = copy.copy(state_dict.get("restore_lr"))
        for group, lr in zip(
            self.optimizer.param_groups, state_dict.get("rates", ()), strict=False
        ):
            group["lr"] = lr


_COUNTERS = {"best", "last_epoch", "num_bad_epochs", "cooldown_counter"}
