"""The recorded gradients on which Adam's descendants are compared."""

from libraries import recorded, replay

TIMM = recorded("timm_adam_descendants")


def final(opt, recording=TIMM, backend="numpy"):
    return list(replay(opt, recording, backend))[-1]
