"""The steps that only move or relabel elements, for operators that record a card's route apart from their values."""

import math
from collections.abc import Sequence

from aclnn.core.chips import ByChip, Chip
from aclnn.core.dtype_groups import FP8, INTEGRAL, WIDE_UNSIGNED
from aclnn.core.dtypes import DType, dtypes
from aclnn.core.spec import Format, Shape
from aclnn.level0.composer import Composer, Interim, Value
from aclnn.level0.layouts import require_readable
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Core, Step, step_failed
from aclnn.level0.workspace import Intermediate

FORMAT_RANKS = {
    Format[name]: rank
    for rank, names in {
        3: "NCL",
        4: "NCHW NHWC HWCN FRACTAL_Z FRACTAL_Z_3D",
        5: "NCDHW NDHWC NC1HWC0 NC1HWC0_C04",
        6: "NDC1HWC0",
    }.items()
    for name in names.split()
}
_TUNED = dtypes("FLOAT FLOAT16 BF16")
_TRANSPOSE = Step("Transpose", ByChip(f"FLOAT FLOAT16 BF16 {INTEGRAL} {WIDE_UNSIGNED} {FP8}"), keeps_format=True)
_TRANSPOSE_V2 = Step("Transpose", Core.AICORE, "TransposeV2", keeps_format=True)


def as_given(x: Operand) -> Interim:
    """The caller's own memory, whatever its strides."""
    return Interim(Intermediate.of_caller(x.spec.format), x.dtype, x.shape)


def in_output(out: Operand) -> Interim:
    """A result that its kernel has left in `out` itself, so that ViewCopy has nothing to move."""
    return Interim(Intermediate(0, 0, 0, format=out.spec.format), out.dtype, out.shape)


def updated(x: Operand, result: Interim) -> Interim:
    """What a kernel has changed in place: a copy of `x`, or else `x` itself."""
    return result if result.held.born else in_output(x)


def from_host(dtype: DType) -> Interim:
    """A scalar that phase 1 has made into a tensor, for a step that casts or broadcasts it."""
    return Interim(Intermediate.of_caller(), dtype, ())


def require_label_fits(out: Operand, shape: Shape) -> None:
    """Fails as the ReFormat step does, when it gives a result of this shape the format of `out`."""
    if (rank := FORMAT_RANKS.get(out.spec.format, len(shape))) != len(shape):
        given = f"{out.name} has format {out.spec.format.name}"
        raise step_failed(f"{given}, which is for {rank} axes, but the result has shape {list(shape)}")


def contiguous(call: Composer, x: Operand) -> Interim:
    """The Contiguous step. A card copies a strided tensor each time that it is asked to."""
    require_readable(call.chip, x)
    return Interim(call.ledger.contiguous(x.spec), x.dtype, x.shape)


def with_shape(x: Interim, shape: Shape) -> Interim:
    """Squeezing and unsqueezing keep the format."""
    return x._replace(shape=shape)


def reshaped(x: Interim, shape: Shape) -> Interim:
    """The Reshape step, which gives ND where the rank changes."""
    if len(shape) != len(x.shape):
        x.held.format = Format.ND
    return with_shape(x, shape)


def in_place(call: Composer, step: Step, x: Interim, *reads: Value) -> Interim:
    """A kernel that changes its first input, which also decides its core."""
    call.launch(step, x.dtype, x, *reads)
    return x


def transpose_step(chip: Chip, dtype: DType, shape: Shape, order: Sequence[int]) -> Step:
    """A2 and A3 have a kernel of their own for three swaps of short axes."""
    if not chip.is_a2_or_a3 or dtype not in _TUNED or 1 in shape:
        return _TRANSPOSE
    order, block = tuple(order), 256 // dtype.bits
    if order == (0, 2, 1):
        is_tuned = max(shape[1:]) <= 128
    elif order == (1, 0, 2):
        is_tuned = shape[2] < 4 * block or (shape[2] <= 256 and min(shape[:2]) <= 64)
    else:
        is_tuned = order == (0, 2, 1, 3) and 1024 <= shape[0] <= 2048 and min(shape[1:3]) <= 64
        is_tuned = is_tuned and shape[3] <= 64 and shape[3] % block == 0
    return _TRANSPOSE_V2 if is_tuned else _TRANSPOSE


def transposed(call: Composer, x: Value, order: Sequence[int]) -> Interim:
    shape = tuple(x.shape[axis] for axis in order)
    return call.record(transpose_step(call.chip, x.dtype, x.shape, order), x, shape=shape)


def swapped(call: Composer, x: Value, first: int, second: int) -> Interim:
    """Transpose, also where the two axes are one."""
    order = list(range(len(x.shape)))
    order[first], order[second] = order[second], order[first]
    return transposed(call, x, order)


def expanded(call: Composer, x: Value, shape: Shape) -> Interim:
    """The BroadcastTo step, which gives ND from all but FRACTAL_NZ."""
    is_fractal = isinstance(x, Interim) and x.held.format is Format.FRACTAL_NZ
    result = call.record_move("BroadcastTo", x, shape)
    result.held.format = Format.FRACTAL_NZ if is_fractal else Format.ND
    return result


def copied(call: Composer, x: Value) -> Interim:
    """TensorMove into new memory, for a kernel that works in place."""
    result = call.record_move("TensorMove", x)
    result.held.format = Format.ND
    return result


def sliced(call: Composer, x: Interim, axis: int, start: int, length: int) -> Interim:
    """The Slice step along one axis. A2 and A3 have a kernel of their own for two kinds of large slices."""
    shape = (*x.shape[:axis], length, *x.shape[axis + 1 :])
    is_tuned = call.chip.is_a2_or_a3 and x.dtype in _TUNED and length < x.shape[axis]
    block, row = 256 // x.dtype.bits, math.prod(shape[axis + 1 :])
    if is_tuned and axis == len(shape) - 1:
        is_aligned = length % block == x.shape[axis] % block == 0 and start % (2 * block)
        is_tuned = bool(is_aligned) and x.shape[axis] <= 192 and math.prod(shape) > 2**20
    elif is_tuned:
        is_tuned = row % block == 0 and length >= 48 and length * row >= 48 * 6144 * block and x.shape[0] <= 12
    if is_tuned:
        return call.record(Step("Slice", Core.AICORE, "SliceV2", keeps_format=True), x, shape=shape)
    return call.record_move("Slice", x, shape)
