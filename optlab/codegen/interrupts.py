"""Make Ctrl-C wait for work that must not be left half done.

numba cannot be imported again after half an import, and its compiler can lose an interrupt or keep
half a registry.
"""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Ctrl-C takes effect when the block ends."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield  # Python raises no interrupt here.
        return
    waiting: list[Any] = []
    try:
        signal.signal(signal.SIGINT, lambda *arguments: waiting.append(arguments))
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        for arguments in waiting:
            handler(*arguments)
