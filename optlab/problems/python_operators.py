"""Python's operators on a stand-in for an array, kept apart from numpy's functions of one name."""

from collections.abc import Callable
from typing import Any

from optlab.arrays.backend import Proxy


def _forward(name: str) -> Any:
    return lambda *args: NotImplemented if args[-1] is None else args[0].apply(name, *args)


def _binary(name: str) -> tuple[Callable[..., Any], ...]:
    """The methods for a + b, for b + a and for a += b."""
    return (
        _forward(name),
        lambda self, other: self.apply(name, other, self),
        lambda self, other: self.assigned(self.apply(name, self, other)),
    )


class PythonOperators(Proxy):
    """Its operators go straight to `apply`, where a plain `Proxy` sends them through numpy."""

    __add__, __radd__, __iadd__ = _binary("add")
    __sub__, __rsub__, __isub__ = _binary("subtract")
    __mul__, __rmul__, __imul__ = _binary("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _binary("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _binary("floor_divide")
    __mod__, __rmod__, __imod__ = _binary("remainder")
    __pow__, __rpow__, __ipow__ = _binary("power")
    __matmul__, __rmatmul__, __imatmul__ = _binary("matmul")
    __and__, __rand__, __iand__ = _binary("bitwise_and")
    __or__, __ror__, __ior__ = _binary("bitwise_or")
    __xor__, __rxor__, __ixor__ = _binary("bitwise_xor")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")
    __eq__, __ne__ = _forward("equal"), _forward("not_equal")
    __neg__, __pos__, __abs__ = _forward("negative"), _forward("positive"), _forward("absolute")
    __floor__, __ceil__, __trunc__ = _forward("floor"), _forward("ceil"), _forward("trunc")

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other
