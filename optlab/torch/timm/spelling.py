"""What timm's classes keep in their groups, beside their arguments."""

from collections.abc import Mapping
from typing import Any

from optlab.core.schedules import as_schedule, peak
from optlab.dialects.library import Recipe, warn_ignored
from optlab.dialects.timm import LOOKAHEAD, timm, with_lookahead
from optlab.dialects.timm.matrix import with_muon_choice
from optlab.torch.spelling import Group, Theirs

_ROUTES = ("use_fallback", "use_muon")


class Timms(Theirs):
    """Some of timm's arguments act only through what its constructors derive from them."""

    def __init__(self, name: str, given: Mapping[str, Any]) -> None:
        # These choose a kernel or a log, and not the values.
        super().__init__("timm", name, {k: x for k, x in given.items() if k != "verbose"})
        self._chosen = self.given
        self._arguments, defaults = self.known, self.defaults
        lr = defaults.get("lr")
        top = None if lr is None else float(peak(as_schedule(lr) or lr))
        if "corrected_weight_decay" in defaults:
            defaults["max_lr_snapshot"] = top
        if "warmup_init" in defaults:
            betas = defaults.pop("betas")
            defaults.update(relative_step=lr is None, beta1=None if betas is None else betas[0])
        if "betas_1d" in defaults and not defaults["optimize_1d"]:
            defaults["betas_1d"] = defaults["betas_1d"] or defaults["betas"]
        if defaults.get("adamw_lr") is not None:
            ratio = self.build(**defaults).settings["adam_lr_ratio"]
            defaults.update(adamw_lr=None, fallback_lr_scale=ratio)
        self.known = frozenset({*self.known, *defaults, *LOOKAHEAD, *_ROUTES})

    @classmethod
    def of_factory(cls, name: str, given: Mapping[str, Any]) -> "Timms":
        """With the prefixes and the defaults of `create_optimizer_v2`."""
        name, arguments, lookahead = timm.resolve(name, given)
        spelling = cls(name, arguments)
        spelling._chosen = {k: x for k, x in given.items() if x is not None}
        if lookahead:
            spelling.defaults |= LOOKAHEAD
        return spelling

    def for_rule(self, rule: Any) -> "Timms":
        takes = Timms.of_factory(rule, {}).known
        return Timms.of_factory(rule, {k: x for k, x in self._chosen.items() if k in takes})

    def recipe(self, values: Group) -> Recipe:
        arguments = {k: x for k, x in values.items() if k in self._arguments}
        if values.get("relative_step") and arguments["lr"] is not None:
            warn_ignored("timm", "a group's lr", "if Adafactor was made without one")
            arguments["lr"] = None
        if values.get("beta1") is not None:
            arguments["betas"] = (values["beta1"], 0.999)  # Adafactor never reads the second.
        made = super().recipe(arguments)
        if (
            made.settings.get("decay_mode") == "corrected"
            or made.settings.get("peak_lr") is not None
        ):
            made = made.plus(peak_lr=values["max_lr_snapshot"])
        if values.get("use_fallback") or "use_muon" in values:
            made = with_muon_choice(made, not values.get("use_fallback") and values["use_muon"])
        return with_lookahead(made, values) if "lookahead_k" in values else made
