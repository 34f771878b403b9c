"""Steps on a GPU. The rows with `compiled` in their names need torch.compile, and take longer."""

import functools
import types

import torch
from forms import against_fastest, peers_of
from measure import detail, row
from peers import FEW, GPT2, MLP, SHAPES, parameters
from trials import Trial, against, our_trial

MODELS = {"124M": GPT2, "13.8M": SHAPES, "75,000": MLP}
RULES = ("momentum", "lion", "lamb", "adafactor", "prodigy")
FORMS = {"`fused=True`": {"fused": True}, "foreach": {"foreach": True}}
ROUNDS = 51


def work_of(size, dtype):
    return f"AdamW, {size} {dtype} parameters in {len(MODELS[size])} tensors"


def against_torch(work, ours, params, form, compiled=False):
    theirs = Trial(functools.partial(torch.optim.AdamW, **FORMS[form]), params, compiled)
    name = f"torch AdamW, {form}{', `torch.compile`' * compiled}"
    if params[0].dtype == torch.float32:
        return against(work, ours, {name: theirs}, rounds=ROUNDS)
    note = "Ours keeps float32 slots and what rounding drops, and torch's keeps bfloat16 slots."
    return against(work, ours, {name: theirs}, rounds=ROUNDS, note=note)


def adamw(dtype):
    for size, shapes in MODELS.items():
        ours = our_trial("adamw", parameters(shapes, dtype))
        for form in FORMS:
            result = against_torch(work_of(size, dtype), ours, parameters(shapes, dtype), form)
            yield result if size == "124M" or form != "foreach" else detail(result)


def compiled_adamw(size, dtype):
    work = f"{work_of(size, dtype)}, `torch.compile`"
    fresh = functools.partial(parameters, MODELS[size], dtype)
    torch.compiler.reset()
    ours = our_trial("adamw", fresh(), compiled=True)
    yield against_torch(work, ours, fresh(), "`fused=True`")
    yield detail(against_torch(work, ours, fresh(), "foreach", compiled=True))


@row(on="gpu")
def gpu_adamw():
    yield from adamw("float32")


@row(on="gpu")
def gpu_bfloat16():
    yield from adamw("bfloat16")


def clipped_adamw(params, **form):
    optimizer = torch.optim.AdamW(params, **form)

    def step():
        torch.nn.utils.clip_grad_norm_(params, 1.0)
        optimizer.step()

    return types.SimpleNamespace(step=step)


@row(on="gpu")
def gpu_rules():
    """Against the forms that need no compiler, as ours needs none."""
    for rule in RULES:
        yield against_fastest(rule, GPT2, work=f"`{rule}`, 124M", compiling=False, rounds=11)
    peers = {
        f"`clip_grad_norm_` and torch AdamW, {name}": Trial(
            functools.partial(clipped_adamw, **form), parameters(GPT2)
        )
        for name, form in FORMS.items()
    }
    ours = our_trial("adamw", parameters(GPT2), clip_norm=1.0)
    yield against("AdamW with `clip_norm`, 124M", ours, peers)


@row(on="gpu")
def gpu_compiled_mlp():
    for dtype in ("float32", "bfloat16"):
        yield from map(detail, compiled_adamw("75,000", dtype))


@row(on="gpu")
def gpu_compiled():
    yield from compiled_adamw("13.8M", "float32")


@row(on="gpu")
def gpu_compiled_bfloat16():
    yield from map(detail, compiled_adamw("13.8M", "bfloat16"))


@row(on="gpu")
def gpu_compiled_gpt2():
    yield from compiled_adamw("124M", "float32")


@row(on="gpu")
def gpu_compiled_gpt2_bfloat16():
    yield from map(detail, compiled_adamw("124M", "bfloat16"))


@row(on="gpu")
def gpu_compiled_rules():
    """Ours compiled, against every form. The six tensors keep the compiling short."""
    for rule in ("adamw", *RULES):
        peers = peers_of(rule, lambda: parameters(FEW))
        ours = our_trial(rule, parameters(FEW), compiled=True)
        yield detail(against(f"`{rule}`, 13.4M, `torch.compile`", ours, peers))
