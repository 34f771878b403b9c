"""Work that a checkpoint can do without."""

import contextlib
from collections.abc import Iterator

from optlab.errors import log


@contextlib.contextmanager
def attempt(what: str, *errors: type[Exception]) -> Iterator[None]:
    """End the block at any of `errors`, and log it. `what` follows the words "Could not"."""
    try:
        yield
    except errors as error:
        log("checkpoint", "Could not %s: %r", what, error)
