"""The elementwise functions of `Array`s that Python has no operator for."""

from collections.abc import Callable

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.ir import graph
from aclnn.ir.array import Array, ArrayOrNumber, apply
from aclnn.ir.graph import Op


def _unary(op: Op) -> Callable[[Array], Array]:
    return lambda x: apply(op, x)


def _binary(op: Op) -> Callable[[ArrayOrNumber, ArrayOrNumber], Array]:
    return lambda a, b: apply(op, a, b)


sqrt, exp, expm1, log, log1p = map(_unary, (Op.SQRT, Op.EXP, Op.EXPM1, Op.LOG, Op.LOG1P))
erf, erfc, normal_cdf, tanh = map(_unary, (Op.ERF, Op.ERFC, Op.NORMAL_CDF, Op.TANH))
sin, cos, tan, atan = map(_unary, (Op.SIN, Op.COS, Op.TAN, Op.ATAN))
floor, ceil, trunc, round_to_even = map(_unary, (Op.FLOOR, Op.CEIL, Op.TRUNC, Op.ROUND))
maximum, minimum, fmod, atan2, from_parts = map(_binary, (Op.MAXIMUM, Op.MINIMUM, Op.FMOD, Op.ATAN2, Op.COMPLEX))


def where(condition: Array, if_true: ArrayOrNumber, if_false: ArrayOrNumber) -> Array:
    """At least one choice is an array, and gives the dtype."""
    assert condition.dtype is DType.BOOL and (isinstance(if_true, Array) or isinstance(if_false, Array))
    return apply(Op.SELECT, condition, if_true, if_false)


def is_nan(x: Array) -> Array:
    return x.differs(x)


def iota(shape: Shape, axis: int) -> Array:
    """Each element's index along `axis`, as INT64."""
    return Array(graph.Iota(DType.INT64, shape, axis % len(shape)))
