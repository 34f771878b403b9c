"""optlab's optimizers in the form that optax and Flax use."""

from optlab.errors import require

require("jax", "jax")
require("optax", "jax")

from optlab.jax.convert.convert import from_optax, to_optax  # noqa: E402
from optlab.jax.transformation import as_optax  # noqa: E402

__all__ = ["as_optax", "from_optax", "to_optax"]
