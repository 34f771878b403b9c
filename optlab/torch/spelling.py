"""What the keys of a parameter group mean: our hyperparameters, or a library's arguments."""

import difflib
import itertools
from collections.abc import Callable, Mapping
from typing import Any

from optlab.core.modifiers import KEYWORDS
from optlab.core.optimizer import Optimizer
from optlab.core.quirks import compose
from optlab.core.registry import RULES, inherited
from optlab.core.setup import Setup
from optlab.dialects import catalog, dialect
from optlab.dialects.library import Recipe, unpack
from optlab.errors import UnknownKeyword

Group = dict[str, Any]

RULE = "rule"
"""The key by which a group names a rule of its own."""

_PATTERN = "group_pattern"
CHOOSING = (RULE, _PATTERN)
"""The keys that `of_group` reads."""

_NOT_RULE = ("optimizer", "optim", "opt", "algorithm")
_SYNONYMS = {"learningrate": "lr", "epsilon": "eps", "wd": "weight_decay"}


class Spelling:
    """How to get from a group's values to a rule and its settings."""

    name: str
    like: str | None
    defaults: Group

    known: frozenset[str]
    """The keys that have a meaning. Any other is somebody's label, unless it looks like a slip."""

    _others: dict[tuple[str, str], "Spelling"]
    """The spellings of groups with another rule, by the key and the value that mark them."""

    def of_group(self, group: Group) -> "Spelling":
        """The spelling of the rule that steps this group."""
        if (name := group.get(RULE)) is not None:
            if (RULE, name) not in self._others:
                self._others[RULE, name] = self.for_rule(name)
            return self._others[RULE, name]
        return self._others.get((_PATTERN, group.get(_PATTERN, "")), self)

    def of_pattern(self, pattern: str, settings: Group) -> Group:
        """The parameter group that stands for one of the optimizer's `groups`."""
        return {_PATTERN: pattern} if (_PATTERN, pattern) in self._others else dict(settings)

    def name_rule(self, group: Group) -> "Spelling":
        """`of_group` for a new group. A rule that is given as an object is replaced by its name."""
        if not isinstance(group.get(RULE), str | None):
            rule = group[RULE]
            other = (
                self.for_rule(rule) if isinstance(rule, type) else Ours(catalog.create(rule), {})
            )
            taken = sum(name.partition("#")[0] == other.label for _, name in self._others)
            group[RULE] = f"{other.label}#{taken}" if taken else other.label
            self._others[RULE, group[RULE]] = other
        return self.of_group(group)

    def for_rule(self, rule: Any) -> "Spelling":
        """Another rule, with its own defaults, and the keywords that the optimizer was given."""
        raise NotImplementedError

    @property
    def label(self) -> str:
        return f"{self.like} {self.name}" if self.like else self.name

    def respell(self, group: Group, defaults: Group) -> None:
        """Rewrite, in place, any keys that are another way to give one of `defaults`."""

    def pin(self, group: Group, peak_lr: Any) -> None:
        """Record in a group whatever must not follow its rate from here on."""

    def updated(self, saved: Group) -> Group:
        """A saved group's values, with those that its run had for settings added since."""
        return saved

    def recipe(self, values: Group) -> Recipe:
        raise NotImplementedError

    def changes(self, moved: Group, values: Group, last: Recipe) -> dict[str, Any] | None:
        """`differences` from the last recipe, now that the keys in `moved` have new `values`."""
        return differences(self.recipe(values), last)

    def check_defaults(self, defaults: Group) -> None:
        """Refuse a bad value even if every group has its own."""

    def optimizer(self, made: Recipe) -> Optimizer:
        return Optimizer(self.name, made.rule, made.settings, made.quirks, self.like)

    def check_keys(self, values: Mapping[Any, Any]) -> None:
        meaningful = self.known | {"lr_scale"}
        for key in (k for k in values if isinstance(k, str) and k not in meaningful):
            meant = next((k for k in sorted(meaningful) if _is_slip(key, k)), None)
            if key in _NOT_RULE and isinstance(values[key], str) and values[key].lower() in RULES:
                meant = None if values[key].lower() == self.name else RULE
            if meant:
                raise UnknownKeyword(
                    f"{self.label} has no hyperparameter {key!r}. Did you mean {meant!r}? If it "
                    "is a label of your own, choose a more distinct one.",
                    key,
                )


def differences(made: Recipe, last: Recipe) -> dict[str, Any] | None:
    """The settings that have new values, or None if more than values has changed."""
    now, before = made.settings, last.settings
    if made.rule is not last.rule or made.quirks != last.quirks or now.keys() != before.keys():
        return None
    return {key: x for key, x in now.items() if x != before[key]}


def _is_slip(key: str, meant: str) -> bool:
    a, b = ("".join(filter(str.isalnum, word.lower())) for word in (key, meant))
    if _SYNONYMS.get(a) == meant or sorted(a) == sorted(b):
        return True
    # A longer key, such as max_momentum or weight_decay_scale, is a different word.
    return abs(len(a) - len(b)) <= 2 and difflib.SequenceMatcher(None, a, b).ratio() >= 0.8


class Ours(Spelling):
    """An optimizer's own keywords, with beta1, beta2... as the `betas` that schedulers cycle."""

    def __init__(self, opt: Setup, given: Mapping[str, Any]) -> None:
        """`given` are the keywords that the caller chose, which a group's own rule inherits."""
        self._given = dict(given)
        self.name, self.like, self._rule, self._quirks = opt.name, opt.like, opt.base, opt.quirks
        self._keywords = {k: x for k, x in opt.keywords.items() if k not in ("groups", "fused")}
        numbered = (f"beta{i}" for i in itertools.count(1))
        self._numbered = tuple(itertools.takewhile(opt.hypers.__contains__, numbered))
        # torch's schedulers prefer betas to momentum, but Muon's betas serve only its vectors.
        self._betas = () if "momentum" in opt.hypers else self._numbered
        self._decays = "weight_decay" in opt.settings
        self.defaults = {"weight_decay": 0.0} | {k: opt.keywords[k] for k in opt.settings}
        if self._betas:
            self.defaults["betas"] = tuple(self.defaults.pop(k) for k in self._betas)
        self.known = frozenset({*self.defaults, *self._betas, *KEYWORDS})
        # A library's arguments can give a group another rule, or other quirks.
        members = {group.pattern: opt.member(group) for group in reversed(opt.groups)}
        self._others = {
            (_PATTERN, pattern): Ours(member, {})
            for pattern, member in members.items()
            if (member.base, member.quirks) != (opt.base, opt.quirks)
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_given" not in state:  # 0.1.0 pickled it, so the rule may have gained settings.
            saved = self.name, self._rule, self._keywords, self._quirks, self.like
            Ours.__init__(self, Optimizer(*saved, arguments={}), {})
            self._others = {(_PATTERN, pattern): x for pattern, x in state["_others"].items()}

    def for_rule(self, rule: Any) -> Spelling:
        return Ours(catalog.create(rule, **inherited(rule, self._given)), {})

    def respell(self, group: Group, defaults: Group) -> None:
        if self._numbered and not self._betas and "betas" in group:
            betas = unpack("betas", group.pop("betas"), len(self._numbered))
            group.update(zip(self._numbered, betas, strict=True))
        elif not group.keys().isdisjoint(self._betas):
            betas = unpack("betas", group.get("betas", defaults["betas"]), len(self._betas))
            group["betas"] = tuple(map(group.pop, self._betas, betas))

    def pin(self, group: Group, peak_lr: Any) -> None:
        mode = group.get("decay_mode", self._keywords.get("decay_mode"))
        if mode == "corrected" and group.get("peak_lr") is None and peak_lr is not None:
            group["peak_lr"] = float(peak_lr)

    def updated(self, saved: Group) -> Group:
        if "use_muon" in self.known and "layout" not in saved:
            # It was only a label when this was saved.
            saved = {k: x for k, x in saved.items() if k != "use_muon"}
        return compose(self._rule, self._quirks).former_settings(saved) | saved

    def recipe(self, values: Group) -> Recipe:
        settings = self._keywords | values
        if self._betas:
            betas = unpack("betas", settings.pop("betas"), len(self._betas))
            settings.update(zip(self._betas, betas, strict=True))
        if not self._decays and settings["weight_decay"] == 0:
            settings["weight_decay"] = None
        return Recipe(self._rule, self._quirks, settings)

    def changes(self, moved: Group, values: Group, last: Recipe) -> dict[str, Any] | None:
        """The keys are our keywords already, so no recipe is needed."""
        if not (self._betas and "betas" in moved):
            return moved
        changes = dict(moved)
        betas = unpack("betas", changes.pop("betas"), len(self._betas))
        for key, x in zip(self._betas, betas, strict=True):
            if x != last.settings[key]:
                changes[key] = x
        return changes


class Theirs(Spelling):
    """The arguments of a class in torch.optim, which are also the keys of its groups."""

    def __init__(self, like: str, name: str, given: Mapping[str, Any]) -> None:
        library = dialect(like)
        self.name, self.like = name.lower(), library.name
        entry = library.find(library.optimizers, name)
        parameters = entry.parameters
        # An argument with no default may yet come from each group.
        self._required = [k for k, p in parameters.items() if p.default is p.empty]
        # torch's two kernels give the same values, so a script may ask for either.
        given = {k: v for k, v in given.items() if k != "foreach"}
        arguments = library.checked(name, entry, dict.fromkeys(self._required, ...) | given)
        defaults = {k: p.default for k, p in parameters.items()} | arguments
        self.defaults = {k: v for k, v in defaults.items() if v is not ...}
        self.known, self.given, self._others = frozenset(parameters), given, {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"given": {}, "_chosen": {}, "_others": {}} | state)  # 0.1.0 had none.

    def for_rule(self, rule: Any) -> Spelling:
        library = dialect(str(self.like))
        takes = library.find(library.optimizers, rule).parameters
        return Theirs(library.name, rule, {k: x for k, x in self.given.items() if k in takes})

    @property
    def build(self) -> Callable[..., Recipe]:
        return dialect(str(self.like)).optimizers[self.name].build

    def check_defaults(self, defaults: Group) -> None:
        if defaults.keys() >= set(self._required):
            self.optimizer(self.recipe(defaults))

    def recipe(self, values: Group) -> Recipe:
        for key in self._required:
            if key not in values:
                raise TypeError(f"{self.label} needs a value for {key!r}, here or for all groups.")
        return self.build(**values)
