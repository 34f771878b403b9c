"""One run of a figure: an optimizer, the knobs that change it, and what the browser needs of it."""

import dataclasses
import fnmatch
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from optlab.codegen import javascript
from optlab.core.hyper import Hyper
from optlab.core.optimizer import Optimizer
from optlab.viz.explorer import addons, programs, snippets, versions
from optlab.viz.explorer.arrows import slot_roles
from optlab.viz.explorer.equations import equations, on_vectors
from optlab.viz.explorer.knobs import Knob, knobs, turned, turned_to

Settings = Mapping[str, Any]
"""The values of a figure's controls, by their traits."""


class Track:
    """The version `like` of the optimizer `given`. `trait_of` names a knob's trait from its label.

    `knobs` are the optimizer's own. If it is `open_ended`, a reader can also add `modifiers`, pick
    a schedule with `scheduling`, and pick a version with `menu`.
    """

    has_versions = True

    def __init__(
        self,
        given: Optimizer,
        shape: programs.Shape,
        trait_of: Callable[[str], str],
        open_ended: bool,
        like: str = versions.OURS,
    ) -> None:
        self.given, self.shape, self.trait_of, self.like = given, shape, trait_of, like
        self.opt, self.notes, fixed = versions.version(given, like)

        def named(found: Sequence[Knob]) -> list[Knob]:
            kept = (knob for knob in found if knob.label not in fixed)
            return [dataclasses.replace(knob, trait=trait_of(knob.label)) for knob in kept]

        self.knobs = named(programs.variable(self.opt, list(knobs(self.opt)), shape, self.tracer()))
        # What is added must reach every parameter, and a group would keep its own settings.
        open_ended = open_ended and not given.groups
        self.modifiers = named(addons.modifier_knobs(self.opt) if open_ended else [])
        self.scheduling = named(addons.schedule_knobs(self.opt) if open_ended else [])
        self.libraries = versions.libraries(given) if open_ended and self.has_versions else []
        doc, choices = "Whose version of the rule runs.", (versions.OURS, *self.libraries)
        menu = Knob((), Hyper(versions.OURS, str, doc, choices=choices), versions.OURS, "like")
        self.menu = named([menu] if self.libraries else [])

    @property
    def all_knobs(self) -> list[Knob]:
        return [*self.knobs, *self.menu, *self.scheduling, *self.modifiers]

    @property
    def rate(self) -> Knob | None:
        return next((knob for knob in self.knobs if knob.label == "lr"), None)

    def version(self, like: str) -> "Track":
        return Track(self.given, self.shape, self.trait_of, True, like)

    def optimizer(self, settings: Settings) -> Optimizer:
        """The optimizer with each knob at the value of its trait."""

        def values(found: Sequence[Knob]) -> dict[str, Any]:
            return {str(knob.path[0]): settings[knob.trait] for knob in found}

        opt = turned_to(self.opt, self.knobs, settings)
        opt = addons.with_schedule(opt, values(self.scheduling), settings["steps"])
        return addons.with_modifiers(opt, values(self.modifiers))

    def spec(self, label: str, sliders: Sequence[str] | None = None) -> dict[str, Any]:
        """How the browser computes and draws the run, and its controls."""
        return self.controls(label, sliders) | {
            **programs.or_reason(label, self.program),
            "equations": equations(self.opt),
            "aside": on_vectors(self.opt) if self.shape == (2,) else "",
            "roles": self.roles(),
        }

    def controls(self, label: str, sliders: Sequence[str] | None) -> dict[str, Any]:
        """The run's card, with only the `sliders` of these names, and the Python that it spells."""
        patterns = ["*"] if sliders is None else sliders
        shown = [k for k in self.knobs if any(fnmatch.fnmatchcase(k.label, p) for p in patterns)]
        # The page writes the mode of decay where there is a menu of those.
        has_modes = any(knob.label == "decay_mode" for knob in self.modifiers)
        left_out = ("decay_mode", "peak_lr") if has_modes else ()
        return {
            "label": label,
            "like": self.like,
            "notes": self.notes,
            "rate": self.rate.trait if self.rate in shown and self.rate else None,
            "controls": [knob.control() for knob in shown],
            "menu": [knob.control() for knob in self.menu],
            "scheduling": [knob.control() | {"label": knob.path[0]} for knob in self.scheduling],
            "modifiers": self.modifier_controls(),
            "code": snippets.optimizer_source(self.opt, self.knobs, left_out),
        }

    def tracer(self, write: programs.Printer = javascript.function) -> programs.Tracer:
        return functools.partial(programs.trace_optimizer, write=write)

    def program(self, write: programs.Printer = javascript.function) -> dict[str, Any]:
        added = programs.Added(self.modifiers, is_scheduled=bool(self.scheduling))
        return programs.optimizer_program(
            self.opt, self.knobs, self.shape, added, self.tracer(write)
        )

    def roles(self) -> dict[str, str]:
        """How each slot is drawn on the map."""
        switches = {knob.path: True for knob in self.knobs if knob.hyper.kind is bool}
        roles = slot_roles(turned(self.opt, switches)) if self.shape == (2,) else {}
        return {"lookahead.slow": "place"} | roles if self.modifiers else roles

    def modifier_controls(self) -> list[dict[str, Any]]:
        """`needs` is the trait that must be on for one to act, or None if it always does."""

        def needs(label: str) -> str | None:
            needed = addons.NEEDS.get(label, label)
            return None if needed in self.opt.hypers else self.trait_of(needed)

        return [knob.control() | {"needs": needs(knob.label)} for knob in self.modifiers]
