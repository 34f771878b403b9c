"""All the forms in which a library offers an optimizer, so that the fastest can be the peer."""

import functools
import inspect

import torch
from counterparts import COUNTERPARTS
from measure import attempt
from peers import FEW, library, parameters, timm_optim
from trials import Trial, against, our_trial

MODULES = {"torch": "torch.optim"}


def forms_of(title, arguments, compiling):
    """By each form's name, a function that makes its trial from parameters."""
    source, name = title.split()
    module = timm_optim() if source == "timm" else library(MODULES.get(source, source))
    cls = getattr(module, name)
    takes = inspect.signature(cls).parameters

    def form(compiled=False, **choice):
        return functools.partial(
            Trial, functools.partial(cls, **arguments, **choice), compiled=compiled
        )

    if source == "heavyball":
        # It always compiles, and it would drop the gradients. It clips and warms up only if asked.
        compiled = {"default": {}, "`compile_step=True`": {"compile_step": True}}
        return {k: form(consume_grad=False, **v) for k, v in compiled.items() if compiling}
    forms = {"for-loop": form()}
    if "foreach" in takes:
        forms = {"for-loop": form(foreach=False), "foreach": form(foreach=True)}
    if "fused" in takes:
        forms["`fused=True`"] = form(fused=True)
    if compiling and source == "pytorch_optimizer":

        def make(params):
            model, settings = torch.nn.ParameterList(params), {"lr": takes["lr"].default}
            return module.create_optimizer(model, name, compile=True, **settings | arguments)

        forms["`compile=True`"] = functools.partial(Trial, make)
    elif compiling:
        forms["`torch.compile`"] = form(compiled=True)
    return forms


def peers_of(rule, fresh, compiling=True):
    """A trial of each form of each counterpart, by name. `fresh()` gives parameters."""
    # The optimizers share one wrapper of `step`, and torch compiles a function only eight times.
    torch.compiler.reset()
    peers = {}
    for title, arguments in COUNTERPARTS[rule].items():
        has_own_compiler = title.startswith(("heavyball", "pytorch_optimizer"))
        is_compiled = compiling and (has_own_compiler or not peers)
        forms = attempt(functools.partial(forms_of, title, arguments, is_compiled))
        if callable(forms):  # The library is missing, and `compare` will say so.
            peers[title] = forms
            continue
        for name, make in forms.items():
            peers[f"{title}, {name}"] = attempt(functools.partial(make, fresh()))
    return peers


def against_fastest(rule, shapes=FEW, *, work=None, compiling=True, **options):
    """Our rule at its defaults, against every form of its counterparts."""
    peers = peers_of(rule, lambda: parameters(shapes), compiling)
    return against(work or rule, our_trial(rule, parameters(shapes)), peers, **options)
