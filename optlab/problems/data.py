"""What the models learn from: scikit-learn's digits, Python's documentation, or a reader's own."""

import functools
import hashlib
import sys
from importlib import resources
from typing import Any

import numpy as np

from optlab import random
from optlab.arrays.conversion import to_numpy

DIGITS_PACKAGE = "optlab_digits"
"""What holds the digits in the book's site, whose Python has no scikit-learn."""

# How Python, numpy, pandas, R, SQL and spreadsheets write a gap. "none" and "Na" are names.
_MARKS = {"None", "NA", "NaT", "\\N"}
_MARKS_IN_ANY_CASE = {
    *("", "nan", "-nan", "<na>", "n/a", "#n/a", "#n/a n/a", "#na", "null", "?", "--"),
    *("1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan"),
}


class Examples:
    """Inputs with their targets, checked and copied. Two are equal if their arrays are."""

    def __init__(self, pair: Any, option: str) -> None:
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise ValueError(f"{option} must be the pair (inputs, targets), with a row an example.")
        try:
            x, y = map(to_numpy, pair)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{option} must hold two arrays, with rows alike. {error}") from error
        for part, given, array in (("inputs", pair[0], x), ("targets", pair[1], y)):
            refuse_missing(f"the {part} in {option}", given, array)
        try:
            x = x.astype(float, casting="unsafe" if x.dtype.kind == "O" else "same_kind")
        except (TypeError, ValueError) as error:
            raise ValueError(f"The inputs in {option} must be real numbers. {error}") from error
        y = np.array(y.tolist()) if y.dtype.kind in "OT" else y
        if x.ndim == 0 or y.ndim not in (1, 2) or len(x) != len(y) or not (x.size and y.size):
            raise ValueError(
                f"{option} has inputs of shape {x.shape} and targets of shape {y.shape}. Give both "
                "one row for each example, and the targets one or two axes."
            )
        if y.dtype.kind not in "biufU":
            raise ValueError(f"The targets in {option} must be numbers or names, not {y.dtype}.")
        for part, array in (("inputs", x), ("targets", y)):
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                row = np.argwhere(~np.isfinite(array))[0, 0]
                raise ValueError(
                    f"Row {row} of the {part} in {option} is not finite. Drop or fill it."
                )
            array.flags.writeable = False
        self.x, self.y = x, y
        self._key = x.shape, y.shape, y.dtype, hashlib.sha256(x.tobytes() + y.tobytes()).digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Examples) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return f"<{len(self.x)} examples>"


def refuse_missing(where: str, given: Any, array: np.ndarray) -> None:
    """Without this, numpy would drop a mask, and turn a NaN among names into the name "nan"."""
    missing = (
        np.ma.getmaskarray(given) if np.ma.isMaskedArray(given) else np.zeros_like(array, bool)
    )
    if array.dtype.kind in "OUT":
        missing = missing | np.vectorize(_is_missing, otypes=[bool])(array.astype(object))
    if array.ndim and missing.any():
        place = tuple(np.argwhere(missing)[0])
        value = array.item(place)
        shown = f" ({value!r})" if _is_missing(value) else ""
        rename = " If that is a class, give it another name." if isinstance(value, str) else ""
        raise ValueError(f"Row {place[0]} of {where} is missing{shown}. Drop or fill it.{rename}")


def _is_missing(value: Any) -> bool:
    text = str(value).strip()
    return text in _MARKS or text.lower() in _MARKS_IN_ANY_CASE


@functools.cache
def digits() -> Examples:
    """1,797 handwritten digits of 8×8 pixels, each from 0 to 1.

    They are due to Alpaydin and Kaynak (1998), https://doi.org/10.24432/C50P49, under CC BY 4.0.
    """
    if sys.platform == "emscripten":
        with resources.files(DIGITS_PACKAGE).joinpath("digits.npz").open("rb") as file:
            images, target = np.load(file).values()
        return Examples((images / 16, target.astype(int)), "data")
    try:
        from sklearn.datasets import load_digits
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "The digits come with scikit-learn, from the extra 'lab', which is missing. Pass "
            "data=(inputs, targets), or add it: pip install scikit-learn",
            name="sklearn",
        ) from error
    bunch = load_digits()
    return Examples((bunch.images / 16, bunch.target), "data")


@functools.cache
def python_reference() -> str:
    """The prose behind `help("for")` and its like, which every Python ships."""
    from pydoc_data.topics import topics

    # Topics repeat one another, and a repeat would leak into the validation text.
    paragraphs = {" ".join(p.split()) for topic in topics.values() for p in topic.split("\n\n")}
    prose = (p for p in paragraphs if p.isprintable() and _is_prose(p))
    # In a scrambled order, so that the end, which is held out, is about the same things.
    return "\n".join(sorted(prose, key=lambda p: hashlib.sha256(p.encode()).digest()))


def _is_prose(paragraph: str) -> bool:
    return len(paragraph) > 60 and sum(map(str.isalpha, paragraph)) > 0.7 * len(paragraph)


def split(count: int, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows to train on and to hold out. No seed changes them, so all runs face one test."""
    if not 0 <= share < 1:
        raise ValueError(f"validation must be a share from 0 to below 1, not {share!r}.")
    kept = count - (max(round(share * count), 1) if share else 0)
    if kept == 0:
        raise ValueError("No example is left to train on. Pass more data, or validation=0.")
    order = random.permutation(0, count, name="split")
    return np.sort(order[:kept]), order[kept:]


def rows_at(seed: int, count: int, size: int, step: int) -> np.ndarray:
    """A step's batch. Each pass through the examples has its own order, and leaves none out."""
    epoch, first = divmod(step * size, count)
    rows = _order(seed, count, epoch)[first : first + size]
    if len(rows) < size:
        rows = np.concatenate([rows, _order(seed, count, epoch + 1)[: size - len(rows)]])
    return rows


@functools.lru_cache(maxsize=4)
def _order(seed: int, count: int, epoch: int) -> np.ndarray:
    return random.permutation(seed, count, name="order", step=epoch)


def fixed_batches(count: int, size: int) -> list[np.ndarray]:
    """Every row once, the same for any seed, and scrambled so that each batch is a fair sample."""
    order = _order(0, count, 0)
    return [order[first : first + size] for first in range(0, count, size)]


def dropout_mask(
    seed: int, shape: tuple[int, ...], rate: float, name: str, step: int
) -> np.ndarray:
    """What activations are multiplied by: 0 where dropped, and a mean of 1."""
    return random.coin_flip(seed, shape, 1 - rate, name=name, step=step) / (1 - rate)
