"""CANN's rules for the common dtype of operands, and for the casts that it makes unasked."""

from functools import reduce

from aclnn.ops import Composer, Operand, checks, invalid
from aclnn.ops.terms import (
    COMPLEX_PART,
    FP4,
    FP8,
    INTEGRAL,
    WIDE_UNSIGNED,
    ByChip,
    Chip,
    DType,
    Kind,
    Scalar,
    dtypes,
    log_name,
)

_ORDINARY = dtypes("BOOL UINT8 INT8 INT16 INT32 INT64 FLOAT16 BF16 FLOAT DOUBLE COMPLEX32 COMPLEX64 COMPLEX128")
_WIDE_UNSIGNED = dtypes(WIDE_UNSIGNED)
_INTEGRAL = dtypes(INTEGRAL) | _WIDE_UNSIGNED
_TINY_FLOATS = dtypes(f"{FP8} {FP4} FLOAT8_E8M0 FLOAT6_E3M2 FLOAT6_E2M3")
_CATEGORY = {Kind.BOOL: 0, Kind.UNSIGNED: 1, Kind.SIGNED: 1, Kind.FLOAT: 2, Kind.COMPLEX: 3}
_COMPLEX_OF = {part: whole for whole, part in COMPLEX_PART.items()} | {DType.BF16: DType.COMPLEX64}


def is_floating(dtype: DType) -> bool:
    return dtype.kind is Kind.FLOAT or dtype in _TINY_FLOATS


def is_complex(dtype: DType) -> bool:
    return dtype.kind is Kind.COMPLEX


def is_integral(dtype: DType) -> bool:
    """BOOL included, and INT4 not."""
    return dtype in _INTEGRAL


def floated(dtype: DType) -> DType:
    return DType.FLOAT if is_integral(dtype) else dtype


def promote(*types: DType) -> DType:
    """DT_UNDEFINED where there is no common dtype."""
    return reduce(_promote_pair, types)


def _promote_pair(a: DType, b: DType) -> DType:
    if a is b:
        return a
    if a in _TINY_FLOATS or b in _TINY_FLOATS:  # CANN's table leaves these entries 0, which means FLOAT
        return DType.FLOAT
    if a in _WIDE_UNSIGNED and b in (DType.COMPLEX64, DType.COMPLEX128):  # CANN has these in one order only
        return DType.COMPLEX128 if a.bits == 64 else b
    if not {a, b} <= _ORDINARY:
        return DType.DT_UNDEFINED
    low, high = sorted((a, b), key=lambda dtype: (_CATEGORY[dtype.kind], dtype.bits))
    if is_complex(high) and is_floating(low):
        return _COMPLEX_OF[_promote_pair(low, COMPLEX_PART[high])]
    if _CATEGORY[low.kind] == _CATEGORY[high.kind] and low.bits == high.bits:
        return DType.FLOAT if is_floating(low) else DType.INT16
    return high


def promote_by_category(leader: DType, follower: DType) -> DType:
    """The follower decides only when it is of a higher category: boolean, integer, floating, complex."""
    if is_complex(leader):
        return leader
    if is_complex(follower):
        return _COMPLEX_OF.get(leader, DType.DT_UNDEFINED) if is_floating(leader) else follower
    is_raised = leader is DType.BOOL or (is_floating(follower) and not is_floating(leader))
    return promote(leader, follower) if is_raised else leader


def in_single_precision(scalar: DType) -> DType:
    return DType.COMPLEX64 if is_complex(scalar) else DType.FLOAT if is_floating(scalar) else scalar


def promote_with_scalar(tensor: DType, scalar: DType) -> DType:
    """The 950's rule, and nearly PyTorch's: by category, with the scalar in single precision."""
    dtype = promote_by_category(tensor, in_single_precision(scalar))
    return DType.COMPLEX64 if dtype is DType.COMPLEX32 else dtype


def promote_with_scalar_before_950(tensor: DType, scalar: DType) -> DType:
    """The scalar keeps its precision, so an integer tensor and a DOUBLE give DOUBLE. Many operators vary this."""
    if is_complex(tensor) or is_complex(scalar):
        return promote(tensor, scalar)
    return promote_by_category(tensor, scalar)


def can_cast(source: DType, target: DType) -> bool:
    if is_complex(source) or target is DType.BOOL:
        return source.kind is target.kind
    return not (is_floating(source) and is_integral(target))


def common_dtype(*operands: Operand | Scalar) -> DType:
    return defined(promote(*(x.dtype for x in operands)), *operands)


def usual_dtype(*values: Operand | Scalar | None) -> DType:
    """As in PyTorch: beside tensors with axes, one without counts only by its category, and so does a scalar."""
    tensors = [x for x in values if isinstance(x, Operand)]
    common = promote(*(x.dtype for x in tensors))
    leaders = [x.dtype for x in tensors if x.rank]
    if leaders and common is not DType.DT_UNDEFINED:
        narrow = promote_by_category(promote(*leaders), common)
        common = common if narrow is DType.COMPLEX32 else narrow
    return reduce(promote_with_scalar, (x.dtype for x in values if isinstance(x, Scalar)), common)


def common_by_rank(chip: Chip, x: Operand, y: Operand) -> DType:
    """On the 950, some operators let a tensor without axes count only by its category, as PyTorch does."""
    if chip.is_950 and bool(x.rank) != bool(y.rank):
        leader, follower = (x, y) if x.rank else (y, x)
        return defined(promote_by_category(leader.dtype, follower.dtype), x, y)
    return common_dtype(x, y)


def common_with_scalar(chip: Chip, x: Operand, scalar: Scalar) -> DType:
    """By each chip's most common rule."""
    rule = promote_with_scalar if chip.is_950 else promote_with_scalar_before_950
    return defined(rule(x.dtype, scalar.dtype), x, scalar)


def require_computable(call: Composer, dtype: DType, supported: ByChip) -> None:
    checks.require_dtype_in(call, "the operands' common dtype", dtype, supported)


def defined(dtype: DType, *values: Operand | Scalar, scalar_name: str = "the scalar") -> DType:
    """`dtype`, to which the values were promoted, unless that failed."""
    if dtype is DType.DT_UNDEFINED:
        given = " and ".join(f"{getattr(x, 'name', scalar_name)} is {log_name(x.dtype)}" for x in values)
        raise invalid(f"{given}, which have no common dtype")
    return dtype


def require_result_fits(dtype: DType, out: Operand) -> None:
    if not can_cast(dtype, out.dtype):
        reason = f"the result is {log_name(dtype)}, which cannot be cast to {out.name}, {log_name(out.dtype)}"
        # PyTorch's users search for this phrase, and their tests match it.
        raise invalid(f"{reason} (as PyTorch puts it, it can't be cast to the desired output type)")


def require_scalar_fits(name: str, scalar: Scalar | Operand, dtype: DType) -> None:
    if not can_cast(scalar.dtype, dtype):
        raise invalid(f"{name} is {log_name(scalar.dtype)}, which cannot be cast to {log_name(dtype)}")
