"""Each library's names, argument spellings and defaults, mapped onto rules.

A library is a package with one module for each family of rules. Where its maths departs from the
paper's, it adds a quirk from `quirks/`, so that the rule stays the paper's.
"""

import functools
import importlib
import pkgutil

from optlab.dialects.library import Library
from optlab.errors import nearest

LIBRARIES = ("torch", "timm", "optax", "keras", "mindspore", "oneflow", "axlearn")


def dialect(like: str) -> Library:
    """The dialect that `like=` names. The library itself is never imported."""
    if not isinstance(like, str) or like.lower() not in LIBRARIES:
        raise ValueError(f"like cannot be {like!r}. {nearest(like, LIBRARIES)}")
    return _loaded(like.lower())


@functools.cache
def _loaded(name: str) -> Library:
    package = importlib.import_module(f"{__name__}.{name}")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
    return getattr(package, name)
