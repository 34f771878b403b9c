"""A folder of compiled kernels that outlives the process. No trouble with it is ever an error.

What is read from here will be run, so it must be the user's own, whole, and made for this key.
"""

import contextlib
import hashlib
import os
import pathlib
import tempfile
from collections.abc import Iterator

from optlab.errors import log

VARIABLE = "OPTLAB_CACHE"
MOST_BYTES = 2**25
"""Room for a few thousand kernels. Past it, those that have gone unused for longest are deleted."""

_SUFFIX = ".kernel"
_SEAL = hashlib.sha256().digest_size


def read(key: str) -> bytes | None:
    """What was written under this key, if it is there and sound."""
    with _or_go_without("read"):
        if (folder := _folder()) and (path := folder / f"{key}{_SUFFIX}").exists():
            with path.open("rb") as file:
                _check_private(path, os.fstat(file.fileno()))
                seal, content = file.read(_SEAL), file.read()
            if seal != _seal(key, content):
                raise OSError(f"{path} is damaged")
            with contextlib.suppress(OSError):  # A read-only cache is still of use.
                os.utime(path)
            return content
    return None


def write(key: str, content: bytes) -> None:
    """Another process sees the whole file or none of it."""
    with _or_go_without("written"):
        if folder := _folder():
            folder.mkdir(0o700, parents=True, exist_ok=True)
            _check_private(folder, folder.stat())
            # With this suffix, what a killed process leaves behind is trimmed like the rest.
            descriptor, unfinished = tempfile.mkstemp(_SUFFIX, "unfinished-", folder)
            try:
                with open(descriptor, "wb") as file:
                    file.write(_seal(key, content) + content)
                os.replace(unfinished, folder / f"{key}{_SUFFIX}")
            finally:
                pathlib.Path(unfinished).unlink(missing_ok=True)
            _trim(folder)


def _folder() -> pathlib.Path | None:
    """Where the kernels go, or None if the cache is turned off."""
    if chosen := os.environ.get(VARIABLE):
        if chosen.lower() in ("off", "0"):
            return None
        root = os.path.expanduser(chosen)
    else:
        import platformdirs

        root = platformdirs.user_cache_dir("optlab", appauthor=False)
    if root.startswith("~"):
        raise OSError("there is no home folder")
    folder = pathlib.Path(root, "kernels")
    if folder.exists():
        _check_private(folder, folder.stat())
    return folder


def _check_private(path: pathlib.Path, status: os.stat_result) -> None:
    """Windows has no such bits. There a user's own folders are private from the start."""
    if os.name == "posix" and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
        raise PermissionError(f"another user can write to {path}")


def _seal(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _trim(folder: pathlib.Path) -> None:
    files = []
    for entry in os.scandir(folder):
        with contextlib.suppress(FileNotFoundError):  # Another process is trimming too.
            if entry.name.endswith(_SUFFIX):
                files.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > MOST_BYTES:
            pathlib.Path(path).unlink(missing_ok=True)


@contextlib.contextmanager
def _or_go_without(verb: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ImportError, RuntimeError) as error:  # platformdirs may find no home.
        log("fused", "The kernels' cache is not %s: %s. %s moves it.", verb, error, VARIABLE)
