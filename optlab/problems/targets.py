"""Targets as labels, or as numbers to fit. Where they might be either, the reader must say."""

import re
from collections.abc import Collection

import numpy as np

_AMOUNT = re.compile(r"\W*([A-Z]{3} )?[\d.][\d\s.,']*([eE][-+]?\d+)?[^\d]{0,4}")
"""A number as a spreadsheet may write it: -1.5, $1,200, 12,5 kg or EUR 3."""

_DECIMAL = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
_WHOLE = re.compile(r"[-+]?\d+")

_FEW, _MANY = 10, 50
"""Up to few, each class may have one example. Past many, classes are numbered from 0 or 1."""


def classes_of(y: np.ndarray, fits: Collection[str]) -> np.ndarray:
    """The labels in y, sorted. `fits` is what the model would have taken as numbers to fit."""
    if y.size != len(y) or (y.dtype.kind == "f" and (y != y.round()).any()):
        raise ValueError(
            "To classify, give each example one label: a whole number or a name. To fit numbers, "
            'pass them as floats to "linear" or "mlp".'
        )
    classes = np.unique(y)
    if len(classes) < 2:
        raise ValueError(f"Every example has the label {classes[0]}. Give two classes or more.")
    names = [str(x if isinstance(x, str) else int(x)).strip() for x in classes.tolist()]
    if len(set(names)) < len(names):
        row = np.flatnonzero(np.char.strip(y) != y)[0]
        raise ValueError(
            f"Some labels differ only in spaces, and row {row} has {y.item(row)!r}. Strip them."
        )
    if _look_like_amounts(names, len(y), y.dtype.kind == "U", fits):
        raise ValueError(
            f"The targets look like amounts, such as {y.item(0)!r} in row 0, but would be taken as "
            f'{len(classes)} classes for {len(y)} examples. To fit them, pass floats to "linear" '
            'or "mlp": y.astype(float). To classify, give them names: [f"class {k}" for k in y].'
        )
    return classes


def _look_like_amounts(names: list[str], rows: int, is_text: bool, fits: Collection[str]) -> bool:
    count = len(names)
    amounts, decimals, whole = (
        [name for name in names if len(name) < 40 and form.fullmatch(name)]
        for form in (_AMOUNT, _DECIMAL, _WHOLE)
    )
    if 2 * len(amounts) <= count:
        return False
    # Text that the model would have fitted, had it been read as numbers.
    kind = "integers" if len(whole) == len(decimals) else "floats"
    if is_text and 2 * len(decimals) > count and kind in fits:
        return True
    # A sample of a thousand classes may lack a few.
    if len(whole) == count and all(-1 <= int(name) <= 1.01 * count for name in whole):
        return count > _FEW and rows < 2 * count
    # More examples bring more different amounts, but only more examples of each label.
    return count > _MANY or rows < count**2 / 2


def as_rows(y: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """A row of floats for each example: one-hot, if there are classes."""
    rows = y.reshape(len(y), -1)
    return (rows if classes is None else rows == classes).astype(float)
