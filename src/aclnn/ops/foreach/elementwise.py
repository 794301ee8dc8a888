"""The Foreach operators that work element by element."""

from collections.abc import Callable
from functools import partial
from operator import add, mul, neg, pow, sub, truediv
from typing import Any

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType
from aclnn.ir import formulas as f
from aclnn.ir.array import Array, full
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import Status
from aclnn.ops.binary.interpolation import interpolated
from aclnn.ops.binary.scalars import constant
from aclnn.ops.foreach.family import (
    IN_LIST,
    Number,
    Tensors,
    by_value,
    foreach,
    from_a2,
    in_tensor,
    in_vector,
    read_scalars,
    read_single,
    require_number_in,
)
from aclnn.ops.foreach.interfaces import BY_HAND, DIRECT, EMPTY_FIRST, GENERATED, UNCOUNTED, Interface, NoTensors
from aclnn.ops.promotion import is_floating
from aclnn.ops.unary import real_math as r

Formula = Callable[..., Array]

_REALS, _SMALL = "FLOAT FLOAT16 BF16", "INT8 INT16 UINT8"
_FLOATS, _NUMBERS = from_a2(_REALS), from_a2(f"{_REALS} INT32")
_SMALL_BEFORE_950 = from_a2(f"{_REALS} INT32", _SMALL)
_TWO, _THREE = ("x1", "x2"), ("x1", "x2", "x3")


def _on_integers_too(formula: Formula) -> Formula:
    """They are computed as FLOAT, and rounded to the nearest that their dtype holds."""
    return lambda x: formula(x) if is_floating(x.dtype) else f.round_to_even(formula(x.to(DType.FLOAT))).to(x.dtype)


_FUNCTIONS: dict[str, tuple[str, Formula]] = {
    "Acos": ("The arccosine", r.acos),
    "Asin": ("The arcsine", r.asin),
    "Atan": ("The arctangent", f.atan),
    "Cos": ("The cosine", f.cos),
    "Cosh": ("The hyperbolic cosine", r.cosh),
    "Erf": ("The error function", f.erf),
    "Erfc": ("`1 - erf(x)`", f.erfc),
    "Log": ("The natural logarithm", f.log),
    "Log10": ("The base-10 logarithm", partial(r.logarithm, base=10)),
    "Log1p": ("`log(1 + x)`", f.log1p),
    "Log2": ("The base-2 logarithm", partial(r.logarithm, base=2)),
    "Reciprocal": ("The reciprocal", lambda x: 1 / x),
    "Sigmoid": ("`1 / (1 + exp(-x))`", r.sigmoid),
    "Sin": ("The sine", f.sin),
    "Sinh": ("The hyperbolic sine", r.sinh),
    "Tan": ("The tangent", f.tan),
    "Tanh": ("The hyperbolic tangent", f.tanh),
}
for _name, (_what, _formula) in _FUNCTIONS.items():
    foreach(_name, _what, _formula, _FLOATS)

foreach("Sqrt", "The square root", f.sqrt, _FLOATS, interface=BY_HAND)
foreach("Exp", "The exponential", _on_integers_too(f.exp), from_a2(_REALS, _SMALL))
foreach("Expm1", "`exp(x) - 1`", _on_integers_too(f.expm1), from_a2(_REALS, _SMALL))
foreach("Abs", "The absolute value", abs, _FLOATS, is_exact=True)
foreach("Neg", "`-x`", neg, _SMALL_BEFORE_950, is_exact=True)
foreach(
    "Sign", "-1, 0 or 1", lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype), from_a2(f"{_REALS} INT8 INT32 INT64")
)


def _with_scalars(
    name: str, what: str, formula: Formula, takes: ByChip, second: Interface, in_list: ByChip | None = None
) -> None:
    """A number in a tensor, one by value, and one for each tensor. `second` is the interface of the second."""
    is_wide, is_exact = name in ("Add", "Mul"), name in ("Maximum", "Minimum")
    first = EMPTY_FIRST if name == "Div" else GENERATED
    declare = partial(foreach, what=what, formula=formula, takes=takes, is_exact=is_exact)
    declare(f"{name}Scalar", params=("x", in_tensor("scalar", first, is_wide_on_950=is_wide)), interface=first)
    declare(f"{name}ScalarV2", params=("x", by_value(is_wide_on_950=is_wide, must_fit=is_exact)), interface=second)
    declare(f"{name}ScalarList", params=("x", IN_LIST), takes=in_list or takes)


_NEVER_EMPTY = UNCOUNTED._replace(no_tensors=NoTensors.CRASHES)
_with_scalars(
    "Add", "`x + scalar`", add, _SMALL_BEFORE_950, DIRECT._replace(uneven=Status.ACLNN_ERR_PARAM_NULLPTR), _NUMBERS
)
_with_scalars("Sub", "`x - scalar`", sub, _NUMBERS, UNCOUNTED._replace(compares_formats=True))
_with_scalars("Mul", "`x * scalar`", mul, _NUMBERS, DIRECT)
_with_scalars("Div", "`x / scalar`", truediv, _FLOATS, BY_HAND)
_with_scalars("Pow", "`x` to the power of a scalar", pow, _NUMBERS, _NEVER_EMPTY)
_with_scalars("Maximum", "The greater of `x` and a scalar", f.maximum, _NUMBERS, UNCOUNTED)
_with_scalars("Minimum", "The lesser of `x` and a scalar", f.minimum, _NUMBERS, _NEVER_EMPTY)
_BASE = Number("Scalar", "scalar", lambda call, number, xs: read_scalars(call, [number] * len(xs), xs))
foreach("PowScalarAndTensor", "A scalar to the power of `x`", pow, _NUMBERS, (_BASE, "x"))

foreach("MulList", "`x1 * x2`", mul, from_a2(f"{_REALS} INT32 {_SMALL}"), _TWO, EMPTY_FIRST)
foreach("DivList", "`x1 / x2`", truediv, _FLOATS, _TWO, BY_HAND)
foreach("PowList", "`x1` to the power of `x2`", pow, _NUMBERS, _TWO)
foreach("MaximumList", "The greater of `x1` and `x2`", f.maximum, _NUMBERS, _TWO, is_exact=True)
foreach("MinimumList", "The lesser of `x1` and `x2`", f.minimum, _NUMBERS, _TWO, is_exact=True)

_stepwise = partial(foreach, is_stepwise=True)
_ALPHA = by_value("alpha")._replace(default="1")
_SUM = "`x1 + alpha * x2`", lambda held, x, y, alpha: x + held(alpha * y)
_DIFFERENCE = "`x1 - alpha * x2`", lambda held, x, y, alpha: x - held(alpha * y)
_stepwise("AddList", *_SUM, _NUMBERS, (*_TWO, in_tensor("alpha", BY_HAND)), BY_HAND)
_stepwise("AddListV2", *_SUM, _SMALL_BEFORE_950, (*_TWO, _ALPHA), BY_HAND._replace(passes=ByChip(_SMALL)))
_stepwise("SubList", *_DIFFERENCE, _SMALL_BEFORE_950, (*_TWO, in_tensor("alpha")))
_stepwise("SubListV2", *_DIFFERENCE, _SMALL_BEFORE_950, (*_TWO, _ALPHA), UNCOUNTED._replace(passes=ByChip(_SMALL)))

_PRODUCT = "`x1 + scalar * x2 * x3`", lambda held, x, y, z, scale: x + held(scale * held(y * z)), _NUMBERS
_QUOTIENT = "`x1 + scalar * x2 / x3`", lambda held, x, y, z, scale: x + held(scale * held(y / z)), _FLOATS
_stepwise("AddcmulScalar", *_PRODUCT, (*_THREE, in_tensor(is_wide_on_950=True)))
_stepwise("AddcmulScalarV2", *_PRODUCT, (*_THREE, by_value(is_wide_on_950=True)), DIRECT)
_stepwise("AddcmulScalarList", *_PRODUCT, (*_THREE, in_vector()))
_stepwise("AddcdivScalar", *_QUOTIENT, (*_THREE, in_tensor("scalar", BY_HAND)), EMPTY_FIRST)
_stepwise("AddcdivScalarV2", *_QUOTIENT, (*_THREE, by_value()), UNCOUNTED)
_stepwise("AddcdivScalarList", *_QUOTIENT, (*_THREE, in_vector(BY_HAND)), EMPTY_FIRST)


def _read_weight(call: Composer, weight: Any, xs: Tensors) -> list[Array]:
    require_number_in("weight", weight.dtype, (DType.FLOAT, DType.DOUBLE), xs[0])
    return [constant(weight, DType.FLOAT)] * len(xs)


_LERP = "`x1 + weight * (x2 - x1)`", interpolated, _FLOATS
foreach("LerpList", *_LERP, (*_TWO, "weight"), EMPTY_FIRST)
foreach("LerpScalar", *_LERP, (*_TWO, Number("Scalar", "weight", _read_weight)), BY_HAND)


def _rounded_off(x: Array, mode: Array) -> Array:
    if not is_floating(x.dtype):
        return f.where(mode.equals(7), full((), 0, x.dtype), x)
    whole, below, above = f.trunc(x), f.floor(x), f.ceil(x)
    away = f.where(abs(x - whole) >= 0.5, f.where(x < 0, below, above), whole)
    odd = f.where((f.floor(below * 0.5) * 2).equals(below), above, below)
    result = x
    for number, choice in enumerate((f.round_to_even(x), below, above, away, whole, odd, x - whole), 1):
        result = f.where(mode.equals(number), choice, result)
    return result


def _read_mode(call: Composer, mode: Any, xs: Tensors) -> list[Array]:
    in_memory = isinstance(mode, Operand)
    require_number_in("roundMode", mode.dtype, (DType.INT8,) if in_memory else (DType.INT8, DType.INT64), xs[0])
    return [read_single(call, mode) if in_memory else constant(mode, DType.INT8)] * len(xs)


_MODES = "1 to the nearest even, 2 down, 3 up, 4 to the nearest, 5 towards zero, 6 to an odd one, and 7 to its fraction"
_ROUNDING = f"Rounds by a mode: {_MODES}", _rounded_off, from_a2(_REALS, "INT16")
_BY_VALUE = Number("Scalar", "roundMode", _read_mode)
foreach("RoundOffNumber", *_ROUNDING, ("x", _BY_VALUE._replace(kind="Tensor")), is_exact=True)
foreach("RoundOffNumberV2", *_ROUNDING, ("x", _BY_VALUE), UNCOUNTED._replace(passes=ByChip("INT32")), is_exact=True)
