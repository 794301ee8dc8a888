"""What the routes of several reductions share."""

import math

from aclnn.core.spec import reach
from aclnn.ir.array import Array
from aclnn.ir.graph import Store
from aclnn.ops import Composer, Interim, Operand, kernel_refused, require_copyable
from aclnn.ops.reduction.axes import Axes
from aclnn.ops.terms import DType


def copy(call: Composer, x: Operand, out: Operand) -> None:
    """ViewCopy alone, which converts nothing."""
    values = call.view(x)
    require_copyable(values, out, x.spec.format)
    call.write(out, values)


def write_made(call: Composer, out: Operand, values: Array, made: Interim) -> None:
    """The Cast and the ViewCopy of what a card has `made`, with that copy's checks. Nothing saturates."""
    require_copyable(made._replace(dtype=out.dtype), out, made.held.format)
    call.write(out, values.to(made.dtype), made.dtype, made=made)


def write_unasked(call: Composer, out: Operand, values: Array) -> None:
    """Gives an output its natural values, of its shape and dtype, where a card returns without writing it."""
    if not out.is_empty:
        call.stores.append(Store(out.node, values.node))


def read_for_fold(call: Composer, x: Operand, axes: Axes, dtype: DType) -> Array:
    """As `dtype`, for ReduceSum, ReduceMean or ReduceAny."""
    if dtype is DType.FLOAT and is_folded_where_it_lies(call, x, axes):
        call.keep_strides(x)
    return call.read(x, dtype)


def is_folded_where_it_lies(call: Composer, x: Operand, axes: Axes) -> bool:
    """Some of the 950's kernels follow the strides of a FLOAT tensor, if its rows ascend and do not interleave."""
    if not (call.chip.is_950 and x.dtype is DType.FLOAT and 1 <= x.rank <= 4):
        return False
    strides = x.spec.strides
    ascends = strides[-1] > 0 and all(
        outer >= stride and outer > (size - 1) * stride
        for outer, stride, size in zip(strides, strides[1:], x.shape[1:], strict=False)
    )
    is_inside = 0 <= x.spec.offset < math.prod(x.spec.storage_shape) - reach(x.shape, strides)[1]
    return ascends and is_inside and any(x.shape[axis] != 1 for axis in axes)


def require_bf16_kernel(call: Composer, x: Operand) -> None:
    """For host code that lets BF16 through to the AI Core of a chip for which CANN's manual rules it out."""
    if x.dtype is DType.BF16 and call.chip.is_before_a2:
        raise kernel_refused(f"{x.name} is DT_BFLOAT16, for which {call.chip.name} has no kernel")
