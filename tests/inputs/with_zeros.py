"""Parameters and gradients, some of them zero, for the factored and the layer-wise rules."""

from libraries import recorded, replay

TIMM = recorded("timm_factored")


def last(opt, backend="numpy"):
    return list(replay(opt, TIMM, backend))[-1]
