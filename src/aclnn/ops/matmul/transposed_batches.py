"""Batches of products whose result has its rows before its batch, as the heads of attention are kept."""

from collections.abc import Callable
from functools import partial
from typing import Any

from aclnn.ir.array import Array
from aclnn.ops import (
    AclnnError,
    Composer,
    Core,
    Operand,
    Operator,
    Results,
    Status,
    Step,
    checks,
    invalid,
    operator,
    require_copyable,
    undefined,
)
from aclnn.ops.failures import refusing_with
from aclnn.ops.matmul.cube import CubeMath, as_multiplied
from aclnn.ops.matmul.layouts import is_blocked
from aclnn.ops.matmul.multiplying import refuse_fractal_nz, require_cube_dtypes
from aclnn.ops.matmul.weights import Weight, blocked_weight
from aclnn.ops.quant import scaling
from aclnn.ops.quant.scaled_arguments import groups_of
from aclnn.ops.quant.scaled_values import grouped_sums, unpaired
from aclnn.ops.quant.scaling import MICRO_GROUP
from aclnn.ops.rules import require_absent
from aclnn.ops.terms import FP8, ByChip, Chip, DType, Format, Shape
from aclnn.ops.training import present

_AS_IT_IS, _ROWS_FIRST, _TRANSPOSED = (0, 1, 2), (1, 0, 2), (0, 2, 1)
_FLOATS, _HALVES = ByChip("", from_a2="FLOAT FLOAT16 BF16"), ByChip("", from_a2="FLOAT16 BF16")
_OUTS, _BYTES = ByChip("", from_a2="FLOAT FLOAT16 BF16 INT8"), ByChip("", on_950=FP8)
_QUANTISED_OUTS = {dtype.value: dtype for dtype in (DType.FLOAT16, DType.BF16, DType.HIFLOAT8)}
_PLAIN, _QUANTISED = Step("TransposeBatchMatMul", Core.AICORE), Step("TransposeQuantBatchMatMul", Core.AICORE)
_LONGEST_ON_A2 = 65535
_DEPTH_AND_COLUMNS = (512, 128)  # all that the kernel for scales by row and column takes


def _sizes(left: Operand, right: Operand, first: Shape, second: Shape) -> Shape:
    """The batch, the rows, the depth and the columns."""
    for x in (left, right):
        checks.require_rank(x, 3)
    (batch, rows, depth), theirs = (left.shape[axis] for axis in first), tuple(right.shape[axis] for axis in second)
    if theirs[:2] != (batch, depth) or left.is_empty or right.is_empty:
        raise invalid(f"x1 and x2 are permuted to {[batch, rows, depth]} and {list(theirs)}: empty, or no match")
    return batch, rows, depth, theirs[2]


def _require_order(name: str, order: Shape, *taken: Shape) -> None:
    if order not in taken:
        raise invalid(f"{name} is {list(order)}, but must be {' or '.join(str(list(each)) for each in taken)}")


def _weight(call: Composer, right: Operand, order: Shape, *, in_blocks: bool) -> Weight:
    if not is_blocked(right):
        return Weight.plain(call.view(right).permute(order))
    if not in_blocks:
        raise undefined("x2 has format FRACTAL_NZ, which this form of the operator relabels as ND")
    return blocked_weight(call, right.described_as(right.spec.densified()), order == _TRANSPOSED)


def _require_blocks(right: Operand) -> None:
    if len(storage := right.spec.storage_shape) != 5:
        raise invalid(f"x2 has the storage shape {list(storage)}, but that must have 5 axes")


def _write(call: Composer, step: Step, out: Operand, values: Array, dtype: DType) -> None:
    with refusing_with(invalid):
        result = call.cast(call.step(step, values, dtype), out.dtype)
        require_copyable(result, out)
        call.write(out, result)


def _shape(sizes: Shape, has_scale: bool, parts: int) -> Shape:
    batch, rows, _, columns = sizes
    if has_scale:
        return rows, 1, batch * columns
    return (parts, rows, batch * columns // parts) if parts > 1 else (rows, batch, columns)


def _results(left: Operand, right: Operand, bias: object, scale: object, *rest: Any) -> Results:
    return [(DType.INT8 if scale else left.dtype, _shape(_sizes(left, right, *rest[:2]), bool(scale), rest[-1]))]


def _declared(name: str, takes: ByChip, doc: str) -> Callable[[Callable[..., None]], Operator]:
    return operator(
        f"""{name}(Tensor x1, Tensor x2, Tensor? bias, Tensor? scale, IntArray permX1 = [0, 1, 2],
        IntArray permX2 = [0, 1, 2], IntArray permY = [1, 0, 2], int8_t cubeMathType = 0, int32_t batchSplitFactor = 1,
        out Tensor out)""",
        "nn/transpose_batch_mat_mul",
        {"x1 x2": takes, "out": _OUTS},
        results=_results,
        step=None,
        doc=doc,
    )


def _multiply(call: Composer, left: Operand, right: Operand, *rest: Any, in_blocks: bool = False) -> None:
    bias, scale, first, second, last, mode, parts, out = rest
    _require_order("permX1", first, _AS_IT_IS, _ROWS_FIRST)
    _require_order("permX2", second, _AS_IT_IS, _TRANSPOSED)
    _require_order("permY", last, _ROWS_FIRST)
    checks.require_one_dtype(call, _HALVES if is_blocked(right) else _FLOATS, left, right)
    require_cube_dtypes(call, mode, left, right)
    refuse_fractal_nz(left, out)
    checks.require_supported(call, _OUTS, out)
    batch, _, _, columns = sizes = _sizes(left, right, first, second)
    if parts < 1 or batch % parts or (scale and parts > 1):
        raise invalid(f"batchSplitFactor is {parts}, but must divide the batch of {batch}, and with a scale be 1")
    if scale:
        checks.require_supported(call, ByChip(scaling.PACKED), scale)
        checks.require_same_dtype(left, "what a scale needs", DType.FLOAT16)
        checks.require_shape(scale, (batch * columns,))
    if not call.chip.is_950:
        _check_on_a2(call.chip, sizes, first, second, has_scale=bool(scale), is_split=parts > 1, in_blocks=in_blocks)
    if is_blocked(right):
        _require_blocks(right)
        if 1 in right.shape[1:] or (out.dtype is DType.FLOAT if call.chip.is_950 else out.dtype is not left.dtype):
            raise invalid("in FRACTAL_NZ, x2 needs more than one row and column, and out the dtype of x1")
    elif in_blocks:
        checks.require_format(right, Format.FRACTAL_NZ)
    require_absent("for this operator", bias)
    rounded = partial(as_multiplied, call.chip, mode if mode == CubeMath.USE_HF32 else 0, origin=left.dtype)
    a, weight = call.view(left).permute(first), _weight(call, right, second, in_blocks=in_blocks)
    sums = weight._replace(strips=rounded(weight.strips)).times(rounded(a)).moved(1, 0)
    if scale:
        sums = scaling.dequantised(sums, DType.INT8, call.read(scale).reshape((batch, columns)), None, None)
    sums = sums.split(1, (parts, batch // parts)).moved(1, 0).reshape(_shape(sizes, bool(scale), parts))
    _write(call, _PLAIN, out, sums, DType.INT8 if scale else left.dtype)


def _check_on_a2(
    chip: Chip, sizes: Shape, first: Shape, second: Shape, *, has_scale: bool, is_split: bool, in_blocks: bool
) -> None:
    batch, _, depth, columns = sizes
    is_simple = first == _ROWS_FIRST and not (has_scale or is_split)
    row = 0 if is_simple else batch * depth if first == _ROWS_FIRST else depth
    if (longest := max(batch, row, batch * columns if has_scale else columns)) > _LONGEST_ON_A2:
        raise invalid(f"the batch, a row or the scale has {longest} elements; {chip.name} takes {_LONGEST_ON_A2}")
    if (second == _TRANSPOSED and not is_simple) or (in_blocks and (is_split or first != _ROWS_FIRST)):
        raise invalid(
            f"for a transposed or blocked x2, {chip.name} needs a permX1 of [1, 0, 2] and a batchSplitFactor of 1, and "
            "for a transposed one no scale"
        )


_declared(
    "TransposeBatchMatMul",
    _FLOATS,
    """`x1.permute(permX1) @ x2.permute(permX2)`, with the rows as its first axis and the batch as its second.

    `permX1` may exchange the first two axes, and `permX2` the last two. There is no `bias`. A `batchSplitFactor` above
    1 cuts the batch into that many parts, which become the first axis; the rest of the batch joins the columns. A
    `scale`, as `aclnnTransQuantParamV2` packs it for each column of each matrix, quantises FLOAT16 products to INT8, of
    shape `[rows, 1, batch * columns]`.""",
)(_multiply)
_declared("TransposeBatchMatMulWeightNz", _HALVES, "`aclnnTransposeBatchMatMul` with `x2` in FRACTAL_NZ.")(
    lambda *arguments: _multiply(*arguments, in_blocks=True)
)


def _require_950(chip: Chip, *arguments: object) -> None:
    if not chip.is_950:
        raise invalid(f"{chip.name} does not have this operator")


def _quantised_results(left: Operand, right: Operand, *rest: Any) -> Results:
    return [(_QUANTISED_OUTS.get(rest[3], DType.FLOAT16), _shape(_sizes(left, right, *rest[5:7]), False, 1))]


def _declared_quantised(name: str, doc: str) -> Callable[[Callable[..., None]], Operator]:
    return operator(
        f"""{name}(Tensor x1, Tensor x2, Tensor? bias, Tensor? x1Scale, Tensor x2Scale, const int32_t dtype = 1,
        const int64_t groupSize = 0, IntArray permX1 = [1, 0, 2], IntArray permX2 = [0, 1, 2],
        IntArray permY = [1, 0, 2], const int32_t batchSplitFactor = 1, out Tensor out)""",
        "nn/transpose_quant_batch_mat_mul",
        {"x1 x2": _BYTES},
        results=_quantised_results,
        step=None,
        before_nulls=_require_950,
        doc=doc,
    )


def _multiply_quantised(call: Composer, left: Operand, right: Operand, *rest: Any, in_blocks: bool = False) -> None:
    bias, by_row, by_column, dtype, group_size, first, second, last, parts, out = rest
    is_tapered = left.dtype is right.dtype is DType.HIFLOAT8
    if not (by_row or is_tapered):
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "x1Scale is null, which only DT_HIFLOAT8 operands allow")
    is_micro = bool(by_row) and by_row.dtype is by_column.dtype is DType.FLOAT8_E8M0
    _require_order("permX1", first, _ROWS_FIRST)
    _require_order("permX2", second, _AS_IT_IS, *[_TRANSPOSED] * (is_micro or is_tapered))
    _require_order("permY", last, _ROWS_FIRST)
    sizes = _sizes(left, right, first, second)
    if is_micro:
        _check_micro_scales(call, left, right, by_row, by_column, group_size, second)
    else:
        _check_vectors(call, left, right, by_row, by_column, sizes)
    result = _QUANTISED_OUTS.get(dtype)
    if not result or not (is_tapered or result is out.dtype is not DType.HIFLOAT8):
        raise invalid(f"dtype is {dtype}, but must be that of out: DT_FLOAT16, DT_BFLOAT16 or the operands' HIFLOAT8")
    if in_blocks or is_blocked(right):
        checks.require_format(right, Format.FRACTAL_NZ)
        checks.require_same_dtype(by_column, "what FRACTAL_NZ needs", DType.FLOAT8_E8M0)
        _require_blocks(right)
    refuse_fractal_nz(*present(left, by_row, by_column, out))
    if parts != 1:
        raise invalid(f"batchSplitFactor is {parts}, but must be 1")
    require_absent("for this operator", bias)
    a, weight = call.view(left).permute(first), _weight(call, right, second, in_blocks=True)
    if is_micro:
        of_columns = unpaired(call.view(by_column).permute((0, second[2], second[1], 3))).moved(-1, -2)
        sums = grouped_sums(a, weight, unpaired(call.view(by_row)).moved(1, 0), of_columns, MICRO_GROUP)
    else:
        of_rows = None if is_tapered else call.read(by_row).unsqueezed(1)
        sums = scaling.dequantised(weight.times(a.to(DType.FLOAT)), result, call.read(by_column), of_rows, None)
    _write(call, _QUANTISED, out, sums.moved(1, 0), result)


def _check_micro_scales(
    call: Composer, left: Operand, right: Operand, by_row: Operand, by_column: Operand, group_size: int, order: Shape
) -> None:
    checks.require_supported(call, ByChip("FLOAT8_E4M3FN"), left, right)
    (pairs, left_over), (*others, group) = divmod(left.shape[2], 2 * MICRO_GROUP), groups_of(group_size)
    if left_over or group != MICRO_GROUP or max(others) > 1:
        raise invalid(f"DT_FLOAT8_E8M0 scales need a groupSize of {MICRO_GROUP}, and whole pairs of such groups in x1")
    checks.require_shape(by_row, (*left.shape[:2], pairs, 2))
    checks.require_shape(by_column, (*(pairs if axis == order[1] else right.shape[axis] for axis in range(3)), 2))


def _check_vectors(
    call: Composer, left: Operand, right: Operand, by_row: Operand | None, by_column: Operand, sizes: Shape
) -> None:
    is_tapered = left.dtype is right.dtype is DType.HIFLOAT8
    if not is_tapered:
        checks.require_supported(call, ByChip("FLOAT8_E4M3FN FLOAT8_E5M2"), left, right)
        if sizes[2:] != _DEPTH_AND_COLUMNS:
            raise invalid(f"x2 has shape {list(right.shape)}, but DT_FLOAT scales need {list(_DEPTH_AND_COLUMNS)}")
    checks.require_supported(call, ByChip(scaling.PACKED if is_tapered else "FLOAT"), *present(by_row, by_column))
    if by_row and not is_tapered:
        checks.require_shape(by_row, sizes[1:2])
    checks.require_shape(by_column, sizes[3:])


_declared_quantised(
    "TransposeQuantBatchMatMul",
    """`aclnnTransposeBatchMatMul` for 8-bit floats with scales, on the 950. `x1` has its rows first.

    FLOAT scales are one for each row and each column, of matrices `x2` of 512 by 128. FLOAT8_E8M0 scales, with a
    `groupSize` of 32, have their operands' axes, where the summed one counts pairs, and a last axis for each pair.
    HIFLOAT8 operands have only `x2Scale`, as `aclnnTransQuantParamV2` packs it. `dtype` is the number of the result's.
    """,
)(_multiply_quantised)
_declared_quantised(
    "TransposeQuantBatchMatMulWeightNz",
    "`aclnnTransposeQuantBatchMatMul` with `x2` in FRACTAL_NZ, and FLOAT8_E8M0 scales.",
)(lambda *arguments: _multiply_quantised(*arguments, in_blocks=True))
