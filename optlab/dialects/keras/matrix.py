"""keras.optimizers.Muon."""

from collections.abc import Iterable
from typing import Any

from optlab.core.quirks import quirk
from optlab.dialects.keras import keras
from optlab.dialects.library import Recipe, recipe
from optlab.dialects.quirks import muon as quirks
from optlab.rules.muon import Muon


@quirk("Muon.NoEmbeddings")
class NoEmbeddings(Muon):
    """Parameters named as embeddings are meant for Adam; optlab refuses them."""

    def check_names(self, names: Iterable[str]) -> None:
        if found := [name for name in names if "embedding" in name.lower()]:
            raise ValueError(
                f"optlab does not implement exclude_embeddings=True, which would give {found[0]!r} "
                "to Adam. Step it with its own optimizer, or pass exclude_embeddings=False."
            )


@keras.optimizer("muon", refused={"exclude_layers": None})
def muon(
    learning_rate: Any = 1e-3,
    adam_beta_1: Any = 0.9,
    adam_beta_2: Any = 0.999,
    adam_weight_decay: Any = 0.004,
    epsilon: Any = 1e-7,
    weight_decay: Any = 0.004,
    exclude_embeddings: bool = True,
    muon_a: Any = 3.4445,
    muon_b: Any = -4.775,
    muon_c: Any = 2.0315,
    adam_lr_ratio: Any = 1,
    momentum: Any = 0.95,
    ns_steps: int = 5,
    nesterov: bool = True,
    rms_rate: Any = 0.2,
) -> Recipe:
    made = recipe(
        Muon,
        exclude_embeddings and NoEmbeddings,
        quirks.OnlyTwoAxes,
        quirks.SummedMomentum,
        quirks.EpsilonAddedToNorm,
        rms_rate is None and quirks.NoScale,
        quirks.FallbackEpsilonBeforeCorrection,
        lr=learning_rate,
        momentum=momentum,
        nesterov=nesterov,
        ns_steps=ns_steps,
        ns_a=muon_a,
        ns_b=muon_b,
        ns_c=muon_c,
        target_rms=rms_rate,
        eps=epsilon,
        adam_lr_ratio=adam_lr_ratio,
        beta1=adam_beta_1,
        beta2=adam_beta_2,
        weight_decay=weight_decay or None,
    )
    own_decay = adam_weight_decay or 0.0
    if own_decay != (weight_decay or 0.0) or (own_decay and adam_lr_ratio != 1):
        return made.plus(quirks.FallbackDecay, adam_weight_decay=own_decay, adam_decay_rate="muon")
    return made
