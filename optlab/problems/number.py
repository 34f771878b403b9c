"""What a reader's function gets for x and y: a value of any backend that behaves as a float does.

Each operation means what it means on Python's floats and numpy's arrays, or raises a TypeError.
Only overflow and division by zero differ from Python, and give an infinity, as in numpy.
"""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from optlab.arrays import ops
from optlab.arrays.backend import Array, Proxy, backend_of, call, is_symbolic
from optlab.arrays.conversion import like, to_numpy
from optlab.codegen.trace import Untranslatable
from optlab.problems.array_functions import ENTRY_BY_ENTRY, REWRITTEN
from optlab.problems.dual import LostDerivative, without_slopes
from optlab.problems.elementwise import NUMBERS, ON_TRUTHS, TRUTHS
from optlab.problems.python_operators import PythonOperators


class Number(PythonOperators):
    """A float or an array of them. `value` is an array of any backend, or a `Dual`, or traced.

    The result of a comparison `is_truth`. What has passed through numpy `is_numpy`, which matters
    since True + True is 2 in Python, and True in numpy.
    """

    rank = 5
    __pandas_priority__ = 5000  # A column leaves its arithmetic with this to the methods here.

    def __init__(self, value: Array, is_truth: bool = False, is_numpy: bool = False) -> None:
        self.value, self.is_truth = value, is_truth
        self.shape = tuple(getattr(without_slopes(value), "shape", ()))
        self.ndim, self.is_numpy = len(self.shape), is_numpy or bool(self.shape)

    @property
    def real_value(self) -> Array:
        """`value`, with 1 and 0 for True and False."""
        return ops.where(self.value, 1.0, 0.0) if self.is_truth else self.value

    @classmethod
    def apply(cls, name: str, *args: Any, **options: Any) -> Any:
        """The way in for Python's operators, `math` and `optlab.ops`."""
        if name == "bitwise_and" and isinstance(args[-1], _Inverted):
            return args[-1] & args[0]
        if name in NUMBERS or name in TRUTHS or name in ON_TRUTHS or name == "where":
            return _elementwise(name, args, by_numpy=False)
        if name == "repeat":
            done, *carry = args
            return tuple(carry) if done else ops.repeat(carry=tuple(carry), **options)
        return _array_function(name, (args,) if name == "stack" else args, options)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if getattr(np, name, None) is not ufunc:
            _refuse(name)
        if method in ("reduce", "accumulate", "outer") and "out" not in options:
            return _entry_by_entry(getattr(ufunc, method), args, options)
        if method != "__call__":
            _refuse(f"{name}.{method}")
        if options:
            raise TypeError(
                f"optlab cannot follow {next(iter(options))}= in np.{name}. Leave it out, and "
                "write a = a + b in place of a += b."
            )
        return _array_function(name, args, {}) if ufunc.signature else _elementwise(name, args)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is not _numpy_function(function.__name__):
            _refuse(f"this {function.__name__}")
        return _array_function(function.__name__, args, options)

    def __getattr__(self, name: str) -> Any:
        if name in ("T", "reshape", "flatten", "astype", "item", "tolist"):
            found = getattr(_to_entries(self), name)
            if name == "T":
                return _from_entries(found)
            return lambda *args, **options: _entry_by_entry(found, args, options)
        # On an array of objects, np.exp(v) calls each entry's .exp().
        is_method = hasattr(np.ndarray, name) and name in (*ENTRY_BY_ENTRY, "clip", "round")
        if (is_method and name != "sort") or (name in NUMBERS and hasattr(np, name)):
            return functools.partial(getattr(np, name), self)
        raise AttributeError(f"optlab cannot follow .{name} on a value that depends on x or y.")

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A single number has no length.")
        return self.shape[0]

    def __getitem__(self, index: Any) -> "Number":
        if type(index) is int and self.shape and 0 <= index < len(self):
            return Number(self.value[index], self.is_truth, True)
        # numpy reads the index, since torch has no negative steps and JAX checks no bounds.
        places = np.arange(self.size).reshape(self.shape)[index]
        flat = call("reshape", self.value, shape=(-1,))
        return Number(flat[places.copy() if np.ndim(places) else int(places)], self.is_truth, True)

    def assigned(self, result: Any) -> Any:
        if not (self.ndim and isinstance(result, Number)):
            return result
        vars(self).update(vars(result))  # Other names for this array see the change.
        return self

    def __invert__(self) -> Any:
        return _Inverted(self) if self.is_truth and not self.is_numpy else np.invert(self)

    def __bool__(self) -> bool:
        return bool(without_slopes(self.value))

    def __float__(self) -> float:
        return float(self.value)

    def __int__(self) -> int:
        return int(without_slopes(self.value))

    def __index__(self) -> int:
        if self.ndim or self.value is not without_slopes(self.value) or int(self) != self.value:
            raise TypeError("An index or a count must be a whole number. Use int() on it.")
        return int(self)

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return self.apply("rint", self)
        return np.round(self, digits) if self.is_numpy else round(self._plain(), digits)

    def __format__(self, spec: str) -> str:
        return format(self._plain(), spec)

    def _plain(self) -> float:
        return float(without_slopes(self.value))


class _Inverted:
    """~(x > 0). On floats that is -1 or -2, which stands for "not" only under &."""

    __array_ufunc__ = None

    def __init__(self, truth: Number) -> None:
        self.truth = truth

    def __and__(self, other: Any) -> Any:
        if not _operand(other).is_truth:
            self.refuse()
        return Number.apply("logical_not", self.truth) & other

    __rand__ = __and__

    def refuse(self, *_: Any) -> NoReturn:
        raise TypeError(
            "On floats, ~(x > 0) is -1 or -2 and never False. Write np.logical_not(x > 0), or "
            "turn the comparison round."
        )

    __bool__ = __float__ = __add__ = __radd__ = __mul__ = __rmul__ = __or__ = __ror__ = refuse


def _refuse(name: str) -> NoReturn:
    raise TypeError(
        f"optlab has no derivative for {name}. Write it with arithmetic, np.where and the "
        "elementary functions of numpy or math."
    )


def _operand(x: Any) -> Number:
    if isinstance(x, Number):
        return x
    if isinstance(x, _Inverted):
        x.refuse()
    if type(x) in (int, float, bool) or isinstance(x, Proxy):
        return Number(x, type(x) is bool)
    array = np.asarray(x)
    if array.dtype == object and any(isinstance(entry, Number) for entry in array.flat):
        return _from_entries(array)
    array = np.array(array.tolist()) if array.dtype == object else array
    if array.dtype.kind not in "biuf":
        raise TypeError(f"optlab differentiates real numbers only, not {x!r:.60}.")
    is_truth = array.dtype == bool
    array = array if is_truth else array.astype(float, copy=False)
    return Number(array if array.ndim else array.item(), is_truth, True)


def _on_one_backend(values: list[Array]) -> list[Array]:
    """numpy's arrays, such as the reader's data, do not mix with torch's tensors."""
    tensor = next((x for x in map(without_slopes, values) if backend_of(x) == "torch"), None)
    if tensor is None or not any(backend_of(x) == "numpy" for x in values):
        return values
    model = tensor if tensor.is_floating_point() else tensor.double()
    return [
        like(x.copy(), model.bool() if x.dtype == bool else model)
        if backend_of(x) == "numpy"
        else x
        for x in values
    ]


def _elementwise(name: str, args: Any, by_numpy: bool = True) -> Any:
    operands = [_operand(arg) for arg in args]
    is_numpy = by_numpy or any(x.is_numpy for x in operands)
    if name == "where":
        test, a, b = operands
        condition = test.value if test.is_truth else test.value != 0
        chosen = ops.where(*_on_one_backend([condition, a.real_value, b.real_value]))
        if a.is_truth and b.is_truth:
            return _truth(chosen != 0, is_numpy)
        return Number(chosen, False, is_numpy)
    if name in ON_TRUTHS and all(x.is_truth for x in operands):
        if name == "add" and is_numpy and not any(x.ndim for x in operands):
            _refuse_to_add(operands)
        if is_numpy or name not in ("add", "multiply"):
            name = ON_TRUTHS[name]
    if name not in NUMBERS and name not in TRUTHS:
        _refuse(name)
    values = _on_one_backend([x.real_value for x in operands])
    if name in TRUTHS:
        return _truth(TRUTHS[name](*values), is_numpy)
    return Number(NUMBERS[name](*values), False, is_numpy)


def _truth(value: Array, is_numpy: bool) -> Any:
    """numpy's own booleans wherever they are known, so that they can also be masks."""
    if is_numpy and not is_symbolic(value):
        return to_numpy(value)[()]
    return Number(value, True, is_numpy)


def _refuse_to_add(truths: list[Number]) -> NoReturn:
    """Their sum is a count inside np.sum and "or" outside it, and the two look alike from here."""
    for truth in truths:
        bool(truth)  # This ends a trace, and the plain path may manage with numpy's own booleans.
    raise TypeError(
        "The function adds two comparisons, which numpy takes as 'or' and Python as a count. "
        "Write a | b for the one, or 1.0 * a + b for the other."
    )


def _from_entries(x: Any) -> Any:
    """An array of objects as one `Number`, or as plain numbers if it holds no other."""
    if isinstance(x, tuple | list):
        return type(x)(map(_from_entries, x))
    if isinstance(x, Number):
        return Number(x.value, x.is_truth, True)
    if not (isinstance(x, np.ndarray) and x.dtype == object):
        return x
    if not any(isinstance(entry, Number) for entry in x.flat):
        return np.array(x.tolist()).reshape(x.shape)
    operands = [_operand(entry) for entry in x.flat]
    values = [each.real_value for each in operands]
    zero = ops.zeros_like(
        max(values, key=lambda each: (isinstance(each, Proxy), not np.isscalar(each)))
    )
    value = call("reshape", ops.stack([zero + each for each in values]), shape=x.shape)
    is_truth = all(each.is_truth for each in operands)
    return Number(value != 0 if is_truth else value, is_truth, True)


def _to_entries(x: Any) -> Any:
    """The inverse of `_from_entries`. True and False must be known, so they end a trace."""
    if isinstance(x, tuple | list):
        return type(x)(map(_to_entries, x))
    if not isinstance(x, Number):
        return x
    if x.ndim:
        return np.stack([_to_entries(x[i]) for i in range(len(x))]) if len(x) else np.empty(x.shape)
    if x.is_truth:
        return np.array(bool(x))
    boxed = np.empty((), object)
    boxed[()] = Number(x.value, False, True)
    return boxed


def _entry_by_entry(function: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    if options.get("out") is not None:
        raise TypeError(f"optlab cannot follow out= in np.{function.__name__}. Leave it out.")
    return _from_entries(
        function(*_to_entries(args), **{k: _to_entries(x) for k, x in options.items()})
    )


def _numpy_function(name: str) -> Any:
    return getattr(np.linalg if name == "norm" else np, name, None)


def _array_function(name: str, args: Any, options: dict[str, Any]) -> Any:
    """The whole array at once where that is simple, since it is quicker and can be traced."""
    if name in ("shape", "ndim", "size"):
        return getattr(np, name)(np.empty(args[0].shape), *args[1:], **options)
    if name in REWRITTEN:
        return REWRITTEN[name](*args, **options)
    if not options and ((name in NUMBERS and len(args) == 1) or (name, len(args)) == ("where", 3)):
        return _elementwise(name, args)
    if name in ("sum", "mean") and len(args) == 1 and options.keys() <= {"axis", "keepdims"}:
        x = _operand(args[0])
        if x.ndim and options.get("axis") != ():
            if options.get("axis") is None:
                options = options | {"axis": tuple(range(x.ndim))}
            return Number(call(name, x.real_value, **options), False, True)
    if name in ("dot", "matmul") and len(args) == 2 and not options:
        a, b = map(_operand, args)
        if a.ndim in (1, 2) and b.shape == a.shape[-1:] and not (a.is_truth and b.is_truth):
            return np.sum(a * b, axis=-1)
    if name == "norm" and len(args) == 1 and not options:
        return np.sqrt(np.sum(np.square(args[0] * 1.0)))
    if name not in ENTRY_BY_ENTRY:
        _refuse(name)
    if name.endswith(("stack", "concatenate")) and args:
        args = (list(args[0]), *args[1:])  # numpy would look inside an array, and call this again.
    return _entry_by_entry(_numpy_function(name), args, options)


def on_numbers(function: Callable[..., Any], *args: Array) -> Array:
    """A reader's function of arrays of any backend, duals or traced values."""
    try:
        return _operand(function(*map(Number, args))).real_value
    except ValueError as error:
        # numpy raises this when an entry that it stores refuses to be a float.
        if not isinstance(error.__cause__, LostDerivative | Untranslatable):
            raise
        raise TypeError(
            "An array of plain floats cannot hold a value that depends on x or y. Write "
            "np.array([x, y]), with no dtype, and not a[0] = x."
        ) from error
    except (TypeError, AttributeError) as error:
        if getattr(error, "from_", None) == np.dtype(object):  # numpy's errors of casting have it.
            raise TypeError(
                "optlab cannot follow x or y into a routine that takes only plain floats. Write "
                "np.linalg.inv(A) @ [x, y] for np.linalg.solve(A, [x, y]), a = a + b for a += b, "
                "and the formula itself for a determinant or the like."
            ) from error
        error.add_note(
            "optlab differentiates a function by passing it its own kind of number. Write it with "
            "arithmetic and numpy's or optlab.ops' functions, which work on every backend."
        )
        raise
