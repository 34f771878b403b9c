"""Make Ctrl-C wait for work that must not be left half done.

numba cannot be imported again after half an import, and its compiler can lose an interrupt or keep
half a registry. A step in place would leave the weights moved and their count behind.
"""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def deferred(once: bool = False) -> Iterator[None]:
    """Ctrl-C takes effect when the block ends.

    With `once`, which is for a block that runs a reader's code, a second Ctrl-C does not wait.
    """
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield  # Python raises no interrupt here.
        return
    waiting: list[Any] = []

    def wait(*arguments: Any) -> None:
        if once and waiting:
            handler(*waiting.pop())
        else:
            waiting.append(arguments)

    try:
        signal.signal(signal.SIGINT, wait)
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        for arguments in waiting:
            handler(*arguments)
