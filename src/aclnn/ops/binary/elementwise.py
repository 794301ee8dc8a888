"""What this family shares: the checks of dtypes, ranks and shapes, and the way from operands to the output."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import reduce
from typing import Any, NamedTuple

from aclnn.core.chips import ByChip
from aclnn.core.dtype_groups import COMPLEX, NUMBERS, WIDE_UNSIGNED
from aclnn.core.dtypes import DType, Kind, log_name
from aclnn.core.scalar import Scalar
from aclnn.core.status import AclnnError, Status, unsupported
from aclnn.ir.array import Array, computed_in
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks, promotion
from aclnn.ops.binary.scalars import constant
from aclnn.ops.declaration import Operator, Results
from aclnn.ops.first_declarations import operator
from aclnn.ops.kinds import ParamKind
from aclnn.ops.signature import Param

REAL = ByChip(f"{NUMBERS} BOOL", from_a2="BF16")
REAL_OR_COMPLEX = ByChip(f"{NUMBERS} BOOL {COMPLEX}", from_a2="BF16")
ORDINARY = ByChip(f"{NUMBERS} BOOL {COMPLEX} {WIDE_UNSIGNED}", from_a2="BF16")

Value = Operand | Scalar


class Computation(NamedTuple):
    """The operands are cast to `dtype` and given to `formula`, after `mask` if there is one."""

    dtype: DType
    formula: Callable[..., Array]
    operands: Sequence[Value]
    mask: Operand | None = None


class Stage(Enum):
    """The checks, in their order."""

    DTYPES = auto()
    SHAPES = auto()
    PROMOTION = auto()


def usual_dtype(*values: Value | None) -> DType:
    """As in PyTorch: beside tensors with axes, one without counts only by its category, and so does a scalar."""
    tensors = _tensors(values)
    common = promotion.promote(*(x.dtype for x in tensors))
    leaders = [x.dtype for x in tensors if x.rank]
    if leaders and common is not DType.DT_UNDEFINED:
        narrow = promotion.promote_by_category(promotion.promote(*leaders), common)
        common = common if narrow is DType.COMPLEX32 else narrow
    return reduce(promotion.promote_with_scalar, (x.dtype for x in values if isinstance(x, Scalar)), common)


def floating(dtype: DType) -> DType:
    return DType.FLOAT if promotion.is_integral(dtype) else dtype


def floating_dtype(*values: Value) -> DType:
    return floating(usual_dtype(*values))


def truth_dtype(*values: Value) -> DType:
    return DType.BOOL


def elementwise(
    name: str,
    *params: Param,
    header: str,
    doc: str,
    gives: Callable[..., DType] = usual_dtype,
    plain_formats: bool = False,
    any_rank: bool = False,
    empty_skips: Stage | None = None,
) -> Callable[[Callable[..., Computation]], Operator]:
    """Declares an operator by a function that takes the C arguments, checks their promotion and says what to compute.

    Each argument is first held to the dtypes of its parameter, and the output to the shape of the inputs. `gives`
    chooses the dtype of an output that the caller leaves to us. An empty input is spared the checks from `empty_skips`
    on.
    """

    def results(*inputs: Any) -> Results:
        return [] if params[0].is_in_place else [(gives(*inputs), checks.broadcast_shape(*_tensors(inputs)))]

    def declare(choose: Callable[..., Computation]) -> Operator:
        def compose(call: Composer, *arguments: Any) -> None:
            given = list(zip(params, arguments, strict=True))
            _require_one_optional(given)
            out = next(value for param, value in given if param.is_output)
            inputs = _tensors([value for param, value in given if param.is_input])
            is_empty = any(x.is_empty for x in inputs)
            skipped = empty_skips if is_empty else None
            if skipped is Stage.DTYPES:
                return
            for param, value in given:
                if param.dtypes and value is not None:
                    checks.require_dtype_in(call, getattr(value, "name", param.name), value.dtype, param.dtypes)
            if not any_rank:
                checks.require_rank_at_most(call, checks.MOST_AXES, *inputs, out)
            if plain_formats:
                checks.require_plain_format(*inputs, out)
            if skipped is Stage.SHAPES:
                return
            checks.require_shape(out, checks.broadcast_shape(*inputs))
            if skipped is Stage.PROMOTION:
                return
            computation = choose(call, *arguments)
            if not is_empty:
                _compute(call, computation, out)

        noted = _with_limits(doc, params)
        return operator(name, *params, header=header, library="math", results=results, doc=noted)(compose)

    return declare


def _with_limits(doc: str, params: Sequence[Param]) -> str:
    """Notes what `_compute` refuses, where no list of dtypes rules it out first."""
    unlisted = [param for param in params if param.dtypes is None]
    limits = [f"a 4-bit `{param.name}`" for param in unlisted if param.is_output]
    if any(param.kind is ParamKind.SCALAR for param in unlisted):
        limits.append("a scalar of a non-numeric dtype")
    return f"{doc}\n\nNot implemented: {', and '.join(limits)}." if limits else doc


def _require_one_optional(given: Sequence[tuple[Param, Any]]) -> None:
    optional = {param.name: value for param, value in given if param.is_optional}
    if optional and all(value is None for value in optional.values()):
        reason = f"{' and '.join(optional)} are null, but at least one is required"
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, reason)


def _tensors(values: Sequence[Any]) -> list[Operand]:
    return [x for x in values if isinstance(x, Operand)]


def _compute(call: Composer, computation: Computation, out: Operand) -> None:
    dtype, formula, operands, mask = computation
    masks = [_read(call, mask, DType.BOOL)] if mask else []
    values = formula(*masks, *(_read(call, x, dtype) for x in operands))
    result = dtype if values.dtype is computed_in(dtype) else values.dtype
    if out.dtype.bits < 8:
        raise unsupported(f"{out.name} of {log_name(out.dtype)}")
    call.write(out, values, result)


def _read(call: Composer, x: Value, dtype: DType) -> Array:
    if isinstance(x, Operand):
        return call.read(x, dtype)
    if x.dtype.kind is Kind.OPAQUE:
        raise unsupported(f"a scalar of {log_name(x.dtype)}")
    return constant(x, dtype)


def promoted(*values: Value) -> DType:
    """With scalars counting as much as tensors."""
    return promotion.defined(promotion.promote(*(x.dtype for x in values)), *values)


def promoted_by_rank(call: Composer, x: Operand, y: Operand) -> DType:
    """On the 950, some operators let a tensor without axes count only by its category, as PyTorch does."""
    if call.chip.is_950 and bool(x.rank) != bool(y.rank):
        leader, follower = (x, y) if x.rank else (y, x)
        return promotion.defined(promotion.promote_by_category(leader.dtype, follower.dtype), x, y)
    return promoted(x, y)


def promoted_with_scalar(call: Composer, x: Operand, number: Scalar) -> DType:
    """By each chip's most common rule."""
    rule = promotion.promote_with_scalar if call.chip.is_950 else promotion.promote_with_scalar_before_950
    return promotion.defined(rule(x.dtype, number.dtype), x, number)


def require_computable(call: Composer, dtype: DType, supported: ByChip) -> None:
    checks.require_dtype_in(call, "the operands' common dtype", dtype, supported)
