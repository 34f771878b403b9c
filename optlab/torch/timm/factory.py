"""timm's factory, and what it tells of its names."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch

from optlab.core.quirks import summary
from optlab.dialects import catalog, dialect
from optlab.dialects.library import warn_ignored
from optlab.torch import naming
from optlab.torch.optimizer import Optimizer
from optlab.torch.timm.classes import TimmOptimizer, class_for
from optlab.torch.timm.param_groups import param_groups_layer_decay, param_groups_weight_decay
from optlab.torch.timm.spelling import Timms


@dataclasses.dataclass(frozen=True)
class OptimInfo:
    """One of the factory's names: its class, which arguments that takes, and the name's presets."""

    name: str
    opt_class: Any
    description: str = ""
    has_eps: bool = True
    has_momentum: bool = False
    has_betas: bool = False
    num_betas: int = 2
    second_order: bool = False
    defaults: dict[str, Any] | None = None


def list_optimizers(
    filter: str | Sequence[str] = "",
    exclude_filters: str | Sequence[str] | None = None,
    with_description: bool = False,
) -> list[Any]:
    """timm's sorted names that match a wildcard in `filter` and none in `exclude_filters`."""
    names = catalog.list_optimizers(filter, exclude_filters, like="timm")
    return [(n, get_optimizer_info(n).description) for n in names] if with_description else names


def get_optimizer_info(name: str) -> OptimInfo:
    """The facts about one of timm's names."""
    timm = dialect("timm")
    entry = timm.find(timm.optimizers, _checked(name))
    takes, rule = entry.parameters, timm.example(name, {}).base
    presets = ", ".join(f"{key}={x!r}" for key, x in entry.presets.items())
    return OptimInfo(
        name=name.lower(),
        opt_class=class_for(entry.build),
        description=summary(rule) + (f" With {presets}." if presets else ""),
        has_eps="eps" in takes,
        has_momentum="momentum" in takes,
        has_betas="betas" in takes,
        num_betas=len(takes["betas"].default) if "betas" in takes and takes["betas"].default else 2,
        second_order=rule.second_order and rule.whole_tree,
        defaults=dict(entry.presets) or None,
    )


def get_optimizer_class(name: str | OptimInfo, bind_defaults: bool = True) -> Any:
    """The class behind a name. With `bind_defaults`, a name that has presets gives a partial."""
    info = name if isinstance(name, OptimInfo) else get_optimizer_info(name)
    if bind_defaults and info.defaults:
        return functools.partial(info.opt_class, **info.defaults)
    return info.opt_class


def _checked(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(
            f"Expected one of timm's names, not {name!r}. optlab.torch.create takes any rule."
        )
    return name


def create_optimizer_v2(
    model_or_params: Any,
    opt: str = "sgd",
    lr: Any = None,
    weight_decay: float = 0.0,
    momentum: float = 0.9,
    foreach: bool | None = None,
    filter_bias_and_bn: bool = True,
    fallback_list: Collection[str] = (),
    fallback_no_weight_decay: bool = False,
    layer_decay: float | None = None,
    layer_decay_min_scale: float = 0.0,
    layer_decay_no_opt_scale: float | None = None,
    param_group_fn: Callable[[torch.nn.Module], Any] | None = None,
    *,
    fused: bool | None = None,
    **kwargs: Any,
) -> TimmOptimizer:
    """An optimizer by timm's name, with timm's defaults and maths.

    Parameters and groups pass through. A module is grouped by `param_group_fn` if that is given,
    by layer if `layer_decay` is, and otherwise by weight decay. `foreach` changes nothing.
    """
    given = {"lr": lr, "weight_decay": weight_decay, **kwargs}
    if momentum != 0.9:
        given["momentum"] = momentum
    # The name is checked first, since grouping by layer can freeze parameters.
    spelling = Timms.of_factory(_checked(opt), given)
    params = model = model_or_params
    if not isinstance(model, torch.nn.Module):
        if layer_decay is not None or param_group_fn or fallback_list:
            warn_ignored("timm", "its arguments for grouping", "unless it is given a module")
    elif param_group_fn:
        params = _named(param_group_fn(model), model)
    else:
        common: dict[str, Any] = {
            "weight_decay": weight_decay,
            "weight_decay_exclude_1d": filter_bias_and_bn,
            "no_weight_decay_list": getattr(model, "no_weight_decay", tuple)(),
            "fallback_list": fallback_list,
            "fallback_no_weight_decay": fallback_no_weight_decay,
        }
        if layer_decay is None:
            groups = param_groups_weight_decay(model, **common)
        else:
            groups = param_groups_layer_decay(
                model,
                layer_decay=layer_decay,
                min_scale=layer_decay_min_scale,
                no_opt_scale=layer_decay_no_opt_scale,
                **common,
            )
        params, spelling.defaults["weight_decay"] = _named(groups, model), 0.0
    cls = class_for(spelling.build)
    made = cls.__new__(cls)  # Its own constructor would not know the factory's defaults.
    module = model if isinstance(model, torch.nn.Module) else None
    Optimizer.__init__(made, params, spelling, fused, module)
    return made


def _named(params: Any, model: torch.nn.Module) -> list[dict[str, Any]]:
    """Groups with the model's names for their parameters, by which a checkpoint is matched."""
    names, groups = {id(p): name for name, p in model.named_parameters()}, list(params)
    if groups and not isinstance(groups[0], dict):
        groups = [{"params": groups}]
    named = []
    for group in groups:
        tensors, given = naming.listed(group)
        labels = [name or names.get(id(p)) for p, name in zip(tensors, given, strict=True)]
        named.append(group | {"params": tensors, "param_names": labels})
    return named


def optimizer_kwargs(cfg: Any) -> dict[str, Any]:
    """The arguments of `create_optimizer_v2` from those of timm's training script."""
    kwargs = {key: getattr(cfg, key) for key in ("opt", "lr", "weight_decay", "momentum")}
    optional = ("opt_eps", "opt_betas", "layer_decay", "layer_decay_min_scale",
                "layer_decay_no_opt_scale", "opt_args", "opt_foreach")  # fmt: skip
    for key in optional:
        if (value := getattr(cfg, key, None)) is not None:
            kwargs |= value if key == "opt_args" else {key.removeprefix("opt_"): value}
    return kwargs


def create_optimizer(args: Any, model: Any, filter_bias_and_bn: bool = True) -> TimmOptimizer:
    """timm's older factory, which reads its arguments from a namespace."""
    kwargs = optimizer_kwargs(args)
    return create_optimizer_v2(model, filter_bias_and_bn=filter_bias_and_bn, **kwargs)
