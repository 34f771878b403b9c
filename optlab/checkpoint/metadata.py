"""JSON from a file that cannot be trusted: its limits, and typed access to its fields."""

import json
from typing import Any

import numpy as np

from optlab.core.limits import MAX_DEPTH

MAX_BYTES = 64 * 2**20


class Damaged(ValueError):
    """A fault in a file. The message is a sentence that lacks its subject, the file's name."""


def malformed(fault: str) -> Damaged:
    return Damaged(f"has malformed metadata: {fault:.300}.")


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise Damaged(
            f"has {size:,} bytes of metadata, past the size limit of {MAX_BYTES >> 20} MiB."
        )


def check_limits(data: bytes) -> None:
    """Refuse JSON that is too large or too deep, before a recursive parser sees it."""
    check_size(len(data))
    # With escapes gone, each quote opens or closes a string, and brackets in strings are text.
    data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(data.translate(None, bytes(set(range(256)) - set(b'"[]{}'))), np.uint8)
    quotes = marks == ord('"')
    brackets = marks[~(quotes | np.logical_xor.accumulate(quotes))]
    opens = ((brackets == ord("[")) | (brackets == ord("{"))).view(np.int8)
    # The depth moves by one, so it cannot overflow without passing the limit first.
    if np.abs(np.cumsum(2 * opens - 1, dtype=np.int16)).max(initial=0) > MAX_DEPTH:
        raise Damaged(f"has metadata nested past the depth limit of {MAX_DEPTH} levels.")


def encode(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def decode(data: bytes) -> dict[str, Any]:
    check_limits(data)
    try:
        value = json.loads(data.decode(), object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise Damaged(f"is corrupt: its metadata is not valid JSON ({error}).") from None
    if not isinstance(value, dict):
        raise malformed(f"it is a {type(value).__name__}, not an object")
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    unique = dict(pairs)
    if len(unique) != len(pairs):
        raise ValueError("a key is repeated")
    return unique


def field(record: Any, key: str, kind: Any) -> Any:
    """`record[key]`, which must be of the type `kind`. `[int]` stands for a list of integers."""
    if not (isinstance(record, dict) and key in record):
        raise malformed(f"{key!r} is missing")
    value = record[key]
    if isinstance(kind, list):
        if type(value) is list and all(type(x) is kind[0] for x in value):
            return value
        raise malformed(f"{key!r} must be a list of {kind[0].__name__}, not {value!r:.80}")
    if type(value) is not kind:
        raise malformed(f"{key!r} must be of type {kind.__name__}, not {value!r:.80}")
    return value
