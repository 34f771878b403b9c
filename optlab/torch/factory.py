"""`optlab.torch.create`."""

import collections
from collections.abc import Mapping
from typing import Any

import torch

from optlab.core import groups as grouping
from optlab.core.naming import named_arrays
from optlab.core.optimizer import Optimizer as PureOptimizer
from optlab.core.registry import OptimizerLike, chosen
from optlab.dialects import catalog, dialect
from optlab.dialects.library import unpack
from optlab.torch.optimizer import Optimizer
from optlab.torch.spelling import Group, Ours, Spelling, Theirs
from optlab.torch.timm.spelling import Timms


def create(
    model_or_params: Any,
    optimizer: OptimizerLike,
    /,
    *,
    like: str | None = None,
    fused: bool | None = None,
    **hyperparameters: Any,
) -> Optimizer:
    """`optlab.create`, as a `torch.optim.Optimizer`.

    It takes a module, parameters with or without names, or parameter groups. With `like="torch"`
    or `like="timm"` the groups' keys are that library's. Otherwise they are optlab's keywords,
    with beta1 and beta2 as `betas`. `fused=False` turns the compiled path off. A group that
    has the key "rule" is stepped by the rule that it names.
    """
    made = Optimizer.__new__(Optimizer)
    set_up(made, model_or_params, optimizer, like, hyperparameters | {"fused": fused})
    return made


def set_up(
    made: Optimizer, params: Any, optimizer: OptimizerLike, like: str | None, keywords: Group
) -> None:
    """Initialize `made` from the arguments of `create`."""
    if isinstance(params, str):
        raise TypeError(f"The parameters come first: create(model, {params!r}, ...).")
    hyperparameters = dict(keywords)
    fused = hyperparameters.pop("fused", None)
    groups = grouping.parse(hyperparameters.get("groups"))
    library = None if like is None else dialect(like).name
    if library in ("torch", "timm") and isinstance(optimizer, str):
        given = {k: x for k, x in hyperparameters.items() if k != "groups"}
        spelling: Spelling = (
            Timms.of_factory(optimizer, given)
            if library == "timm"
            else Theirs("torch", optimizer, given)
        )
    else:
        given = hyperparameters | ({"groups": groups} if groups else {})
        opt = _pure(optimizer, like, given)
        spelling, groups = Ours(opt, chosen(optimizer, opt, given)), opt.groups
        if torch.is_tensor(hyperparameters.get("lr")):  # Its owner may change it in place.
            spelling.defaults["lr"] = hyperparameters["lr"]
        fused = opt.fused if fused is None else fused
    model = params if isinstance(params, torch.nn.Module) else None
    frozen: list[torch.Tensor] = []
    if groups:
        params, frozen = _by_pattern(params, groups, spelling)
    Optimizer.__init__(made, params, spelling, fused, model)
    made.keep_frozen(frozen)


def _pure(optimizer: OptimizerLike, like: str | None, given: dict[str, Any]) -> PureOptimizer:
    """`optlab.create`, which here also takes `betas`, as torch does."""
    if like is None and "betas" in given:
        betas = given.pop("betas")
        count = sum(k in catalog.create(optimizer).hypers for k in ("beta1", "beta2", "beta3"))
        if not count:
            return catalog.create(optimizer, betas=betas)
        for i, beta in enumerate(unpack("betas", betas, count), 1):
            if given.setdefault(f"beta{i}", beta) is not beta:
                raise TypeError(f"Both betas and beta{i} were given. Keep one of them.")
    opt = catalog.create(optimizer, like=like, **given)
    if type(opt).step is not PureOptimizer.step:
        raise TypeError(
            f"{opt.label} has a step of its own, which a torch optimizer would not run. Call that "
            "step, or pass the plain optimizer."
        )
    return opt


def _by_pattern(
    params: Any, groups: tuple[grouping.Group, ...], spelling: Spelling
) -> tuple[list[Group], list[torch.Tensor]]:
    """A parameter group for what no pattern matches, one for each pattern, and the frozen rest."""
    if not isinstance(params, torch.nn.Module):
        params = [params] if torch.is_tensor(params) else params
        params = list(params.items() if isinstance(params, Mapping) else params)
        params = [x if isinstance(x, tuple) else (str(i), x) for i, x in enumerate(params)]
    named = named_arrays(params)
    if not all(torch.is_tensor(p) for _, p in named):
        raise TypeError("groups= sorts a module or its named parameters, not parameter groups.")
    sorted_out = collections.defaultdict(list)
    places = grouping.assign(groups, [names for names, _ in named])
    for place, (names, p) in zip(places, named, strict=True):
        sorted_out[place].append((names[0], p))
    made, frozen = [], []
    for place, group in [(None, None), *enumerate(groups)]:
        members = sorted_out[place]
        own = spelling.of_pattern(group.pattern, group.settings) if group else {}
        if group and "lr_scale" in group.keywords:
            own = own | {"lr_scale": group.lr_scale}
        if group and group.frozen:
            frozen += [p for _, p in members]
        elif members:
            made.append(own | {"params": members})
    return made, frozen
