"""Writing a file so that it appears whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from typing import BinaryIO

from optlab.checkpoint.attempts import attempt
from optlab.errors import check_writable


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only once all of it is on the disk."""
    target = os.path.realpath(path)  # A link stays a link.
    folder = os.path.dirname(target)
    if os.path.exists(target) and not os.path.isfile(target):
        kind = IsADirectoryError if os.path.isdir(target) else OSError
        raise kind(f"{os.fspath(path)} is not a regular file. Give the name of a file to write.")
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"The folder {folder} does not exist. Make it, then save again.")
    check_writable(path)
    temporary = os.path.join(folder, f".optlab-{secrets.token_hex(6)}.tmp")
    try:
        with open(temporary, "xb") as file:
            if os.path.exists(target):
                with attempt("keep the file's permissions", OSError):
                    shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        reason = f"{error.strerror or error}. Nothing was saved, and any earlier file is whole"
        raise OSError(error.errno, reason, os.fspath(path)) from None
    finally:
        if os.path.exists(temporary):
            with attempt("remove the unfinished file", OSError):
                os.unlink(temporary)
    # The new name survives a power cut once the folder is flushed too, which Windows cannot do.
    with attempt("flush the folder", OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def start_flushing(file: BinaryIO, length: int) -> None:
    """Have the disk begin on the last `length` bytes now, so that the final flush waits less."""
    if hasattr(os, "posix_fadvise"):
        with attempt("start flushing early", OSError):
            os.posix_fadvise(file.fileno(), file.tell() - length, length, os.POSIX_FADV_DONTNEED)
