"""OneFlow's dense optimizers, and its plateau scheduler."""

from optlab.dialects.library import Library
from optlab.dialects.scheduling import reduce_lr_on_plateau

oneflow = Library("oneflow", "0.9")
oneflow.schedule("ReduceLROnPlateau", "plateau", refused={"verbose": False})(reduce_lr_on_plateau)
