"""timm's `create_optimizer_v2`, given a plain list of parameters, and its schedulers."""

import re
from collections.abc import Mapping
from typing import Any

from optlab.core.registry import RULES
from optlab.dialects.library import Entry, Library, Recipe, warn_ignored
from optlab.dialects.quirks.modifiers import LateSlowWeights
from optlab.dialects.torch import EXECUTION_FLAGS
from optlab.errors import nearest

# The presets that a name's prefixes and suffixes stand for.
CAUTIOUS = {"caution": True}
CORRECTED = {"corrected_weight_decay": True}
DECOUPLED = {"decoupled_decay": True}
NESTEROV = {"nesterov": True}
LOOKAHEAD = {"lookahead_alpha": 0.5, "lookahead_k": 6}


class Timm(Library):
    """What the factory does for every name. An entry has the signature of timm's class."""

    # The factory's other arguments group a model's parameters.
    refused = EXECUTION_FLAGS | {
        "filter_bias_and_bn": True, "layer_decay": None, "param_group_fn": None,
    }  # fmt: skip

    def find(self, table: Mapping[str, Entry], name: str) -> Entry:
        if table is self.optimizers and name.lower().startswith(("fused", "bnb")):
            plain = re.sub("^fused|^bnb|8bit$", "", name.lower())
            if plain in table:
                mend = f"Use {plain!r}, which has the same rule."
            elif plain in RULES:
                mend = f"Use optlab's own {plain!r}, with create and no like=."
            else:
                mend = nearest(plain, table)
            raise ValueError(f"timm's {name!r} is another package's GPU kernel. {mend}")
        return super().find(table, name)

    def bare(self, name: str) -> str:
        return name.lower().split("_")[-1]

    def resolve(self, name: str, given: Mapping[str, Any]) -> tuple[str, dict[str, Any], bool]:
        """The bare name, what the factory passes to its class, and whether it adds Lookahead."""
        *prefixes, name = name.lower().split("_")
        entry, given = self.find(self.optimizers, name), dict(given)
        if prefixes not in ([], ["lookahead"]):
            warn_ignored(
                "timm", f"every prefix but a leading 'lookahead' in {'_'.join(prefixes)!r}"
            )
        for key in ("momentum", "eps", "betas"):
            if key in given and key not in entry.parameters:
                warn_ignored("timm", key, f"for {name}")
                del given[key]
        if given.get("lr", 0) is None:
            del given["lr"]
        # The factory's own defaults hide the class's.
        given.setdefault("weight_decay", 0.0)
        if "momentum" in entry.parameters and "momentum" not in entry.presets:
            given.setdefault("momentum", 0.9)
        return name, given, prefixes[:1] == ["lookahead"]

    def translate(self, name: str, given: Mapping[str, Any]) -> Recipe:
        name, given, lookahead = self.resolve(name, given)
        made = super().translate(name, given)
        return with_lookahead(made) if lookahead else made


def with_lookahead(made: Recipe, given: Mapping[str, Any] = LOOKAHEAD) -> Recipe:
    return made.plus(LateSlowWeights, **{k: given.get(k, x) for k, x in LOOKAHEAD.items()})


def decay_mode(corrected: Any, decoupled: Any = True, switch: str = "decoupled_decay") -> str:
    """Our name for a decay. `switch` is the class's name for `decoupled`."""
    if corrected and not decoupled:
        warn_ignored("timm", "corrected_weight_decay", f"without {switch}")
    return "coupled" if not decoupled else "corrected" if corrected else "decoupled"


timm = Timm("timm", "1.0.32")
