"""What a module knows of its parameters, and a list of them does not."""

import operator
from typing import Any

import torch

from optlab.torch import sharded

Replaced = dict[torch.Tensor, torch.Tensor]


def roles_of(module: torch.nn.Module) -> dict[torch.Tensor, str]:
    """The weights that are not a layer's (out, in) matrix. A head tied to a table is a table."""
    layers = list(module.modules())
    # transformers' Conv1D, of which GPT-2 is made, is a linear layer that is stored as (in, out).
    kernels = [m for m in layers if type(m).__name__ == "Conv1D" and hasattr(m, "nf")]
    tables = [m for m in layers if isinstance(m, torch.nn.Embedding | torch.nn.EmbeddingBag)]
    return {
        p: role
        for role, found in (("kernel", kernels), ("embedding", tables))
        for layer in found
        for p in layer.parameters()
    }


class Model:
    """Notices when a module's parameters are replaced by new tensors.

    `load_state_dict(assign=True)`, `to_empty` and `fully_shard` all do that.
    """

    def __init__(self, module: torch.nn.Module) -> None:
        self.module = module
        self._look()

    def _look(self) -> None:
        self._named = dict(self.module.named_parameters(remove_duplicate=False))
        tables = [x for m in self.module.modules() for x in (m._modules, m._parameters)]
        self._tables = [table for table in tables for _ in table]
        self._keys = [key for table in tables for key in table]
        self._held = [x for table in tables for x in table.values()]

    def replaced(self) -> Replaced:
        """The parameter that has taken each old one's name since the last call."""
        if all(map(operator.is_, map(dict.get, self._tables, self._keys), self._held)):
            return {}
        now = dict(self.module.named_parameters(remove_duplicate=False))
        found: Replaced = {}
        for name, old in self._named.items():
            new = now.get(name, old)
            if not isinstance(new, torch.nn.Parameter) or (
                sharded.is_split(old) and not sharded.is_split(new)
            ):
                return {}  # FSDP lends the module whole weights for a forward pass.
            if found.setdefault(old, new) is not new:
                raise ValueError(
                    f"{name!r} was tied to another parameter when the optimizer was made, and is "
                    "not now. Tie them again, or make a new optimizer."
                )
        self._look()
        return {old: new for old, new in found.items() if old is not new}

    def reshard(self) -> None:
        """Make FSDP2 gather the weights afresh. It keeps its root's after a forward pass."""
        for module in self.module.modules():
            reshard: Any = getattr(module, "reshard", None)
            if reshard and isinstance(module, torch.distributed.fsdp.FSDPModule):
                reshard()
