"""How each of numpy's elementwise operations is spelt in the languages that we print.

To translate a new operation, add its row. The tests hold every row against numpy.
"""

from typing import NamedTuple


class Operator(NamedTuple):
    """Templates in which {0}, {1} and {2} stand for the arguments, which are names or numbers.

    In Python a bare function is the `math` module's. Without a template for `floats` or `arrays`,
    numpy's own function is called. Without one for `numba`, the operation is not compiled. There,
    `real` converts to the working precision, and `select` chooses without a branch.
    """

    javascript: str
    numba: str | None = None
    floats: str | None = None
    arrays: str | None = None


def _everywhere(form: str) -> Operator:
    return Operator(form, form, form, form)


# JavaScript's % takes the sign of the left side, and Python's that of the right.
_WRAPS = "({0} % {1} != 0 && {0} < 0 != {1} < 0)"

OPERATORS = {
    "positive": _everywhere("{0}"),
    "negative": _everywhere("-{0}"),
    "square": _everywhere("{0} * {0}"),
    "add": _everywhere("{0} + {1}"),
    "subtract": _everywhere("{0} - {1}"),
    "multiply": _everywhere("{0} * {1}"),
    "divide": _everywhere("{0} / {1}"),
    "remainder": _everywhere("{0} % {1}")._replace(
        javascript=_WRAPS + " ? {0} % {1} + {1} : {0} % {1}"
    ),
    # 1 // 0.1 is 9, though 1 / 0.1 rounds to 10.
    "floor_divide": _everywhere("{0} // {1}")._replace(
        javascript="{1} == 0 ? {0} / {1} : Math.round(({0} - {0} % {1}) / {1}) - " + _WRAPS
    ),
    # numpy's `power` is vectorised at the cost of its last bit, which floats would not match.
    "power": Operator(
        "Math.pow({0}, {1})", "pow({0}, {1})", "pow({0}, {1})", "np.float_power({0}, {1})"
    ),
    "less": _everywhere("{0} < {1}"),
    "less_equal": _everywhere("{0} <= {1}"),
    "greater": _everywhere("{0} > {1}"),
    "greater_equal": _everywhere("{0} >= {1}"),
    "equal": _everywhere("{0} == {1}"),
    "not_equal": _everywhere("{0} != {1}"),
    "isfinite": Operator("isFinite({0})", "abs({0}) < real(inf)", "isfinite({0})"),
    "isnan": Operator("isNaN({0})"),
    # These four are given only booleans.
    "bitwise_and": _everywhere("{0} & {1}"),
    "bitwise_or": _everywhere("{0} | {1}"),
    "bitwise_xor": _everywhere("{0} ^ {1}"),
    "invert": Operator("!{0}", "not {0}", "not {0}", "np.logical_not({0})"),
    "logical_not": Operator("{0} == 0"),
    "logical_and": Operator("{0} != 0 && {1} != 0"),
    "logical_or": Operator("{0} != 0 || {1} != 0"),
    "where": Operator("{0} ? {1} : {2}", "select({0}, {1}, {2})", "{1} if {0} else {2}"),
    # As in numpy, a NaN passes through these three. Python's own max and min can drop one.
    "maximum": Operator(
        "Math.max({0}, {1})",
        "select(({0} > {1}) | ({0} != {0}), {0}, {1})",
        "{0} if {0} > {1} or {0} != {0} else {1}",
    ),
    "minimum": Operator(
        "Math.min({0}, {1})",
        "select(({0} < {1}) | ({0} != {0}), {0}, {1})",
        "{0} if {0} < {1} or {0} != {0} else {1}",
    ),
    "sign": Operator(
        "Math.sign({0})",
        "select({0} > 0, real(1), select({0} < 0, real(-1), abs({0})))",
        "1.0 if {0} > 0 else -1.0 if {0} < 0 else abs({0})",
    ),
    "absolute": _everywhere("abs({0})")._replace(javascript="Math.abs({0})"),
    "fabs": Operator("Math.abs({0})"),
    "floor": Operator("Math.floor({0})", "np.floor({0})"),
    "ceil": Operator("Math.ceil({0})", "np.ceil({0})"),
    "rint": Operator("Math.round({0}) - (Math.abs({0} % 1) == 0.5 && Math.round({0}) % 2 != 0)"),
    "sqrt": Operator("Math.sqrt({0})", "sqrt({0})", "sqrt({0})"),
    "cbrt": Operator("Math.cbrt({0})", "np.cbrt({0})"),
    "hypot": Operator("Math.hypot({0}, {1})", "hypot({0}, {1})"),
    "exp": Operator("Math.exp({0})", "exp({0})", "exp({0})"),
    "exp2": Operator("Math.pow(2, {0})"),
    "expm1": Operator("Math.expm1({0})", "expm1({0})"),
    "log": Operator("Math.log({0})", "log({0})", "log({0})"),
    "log1p": Operator("Math.log1p({0})", "log1p({0})"),
    "log2": Operator("Math.log2({0})"),
    "log10": Operator("Math.log10({0})"),
    "logaddexp": Operator(
        "Math.max({0}, {1}) + Math.log1p({0} == {1} ? 1 : Math.exp(-Math.abs({0} - {1})))"
    ),
    "deg2rad": Operator("{0} * (Math.PI / 180)"),
    "radians": Operator("{0} * (Math.PI / 180)"),
    "sin": Operator("Math.sin({0})", "sin({0})", "sin({0})"),
    "cos": Operator("Math.cos({0})", "cos({0})", "cos({0})"),
    "tan": Operator("Math.tan({0})"),
    "arcsin": Operator("Math.asin({0})"),
    "arccos": Operator("Math.acos({0})"),
    "arctan": Operator("Math.atan({0})", "atan({0})"),
    "arctan2": Operator("Math.atan2({0}, {1})", "atan2({0}, {1})"),
    "sinh": Operator("Math.sinh({0})"),
    "cosh": Operator("Math.cosh({0})"),
    "tanh": Operator("Math.tanh({0})", "tanh({0})", "tanh({0})"),
    "arcsinh": Operator("Math.asinh({0})"),
    "arccosh": Operator("Math.acosh({0})"),
    "arctanh": Operator("Math.atanh({0})"),
}

JAVASCRIPT = {op: row.javascript for op, row in OPERATORS.items()}
NUMBA = {op: row.numba for op, row in OPERATORS.items() if row.numba}
FLOATS = {op: row.floats for op, row in OPERATORS.items() if row.floats}
ARRAYS = {op: row.arrays for op, row in OPERATORS.items() if row.arrays}
