"""Writing where a mask holds."""

import math

from aclnn.ir import structure
from aclnn.ir.array import Array
from aclnn.ir.formulas import where
from aclnn.level0 import moves
from aclnn.ops import Composer, Core, Interim, Operand, Step, checks, invalid, kernels, operator
from aclnn.ops.failures import unchecked
from aclnn.ops.indexing.places import flat, for_arithmetic, ranks
from aclnn.ops.movement.common import gathered
from aclnn.ops.terms import INTEGERS, NUMBERS, ByChip, DType, Shape, broadcast_shapes

_MASK_FILLED = ByChip("FLOAT FLOAT16 INT8 INT32 INT64 BOOL", from_a2="BF16")
_MASK_FILLERS = ByChip("FLOAT FLOAT16 BF16 INT8 INT32 INT64 BOOL")
_SCATTERED = ByChip(f"{NUMBERS} BOOL", from_a2="BF16")
_TRUTHS, _MASKS = ByChip("BOOL"), ByChip("BOOL UINT8")
_SCATTER = Step("MaskedScatter", ByChip(f"FLOAT FLOAT16 BF16 {INTEGERS}", on_950="DOUBLE BOOL"))


def _require_fits(mask: Operand, x: Operand) -> None:
    if broadcast_shapes(x.shape, mask.shape) != x.shape:
        raise invalid(f"mask has shape {list(mask.shape)}, which does not broadcast to selfRef's, {list(x.shape)}")


@operator(
    "InplaceMaskedFillTensor(inout Tensor selfRef, Tensor mask, Tensor value)",
    "math/masked_fill_tensor",
    {"selfRef": _MASK_FILLED, "mask": _TRUTHS, "value": _MASK_FILLERS},
    step=kernels.MASKED_FILL,
)
def masked_fill(call: Composer, x: Operand, mask: Operand, value: Operand) -> None:
    """Sets `selfRef` to `value`, a tensor without axes, where `mask` holds."""
    checks.require_supported(call, _MASK_FILLED, x)
    checks.require_supported(call, _MASK_FILLERS, value)
    checks.require_supported(call, _TRUTHS, mask)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, mask)
    checks.require_rank(value, 0)
    _require_fits(mask, x)
    if not x.is_empty:
        kept = call.view(x)
        call.write(x, where(call.read(mask, DType.BOOL), call.view(value, x.dtype), kept))


def _mask_shape_on_950(shape: Shape, mask: Shape) -> Shape:
    """Its kernel broadcasts a mask along the first axes or along the last. Any other is broadcast beforehand."""
    aligned = (1,) * (len(shape) - len(mask)) + mask
    spread = [axis for axis, size in enumerate(shape) if aligned[axis] != size]
    kept = [axis for axis in range(len(shape)) if axis not in spread]
    if spread and (not kept or spread[0] > kept[-1] or kept[0] > spread[-1]):
        return mask
    if spread and spread[-1] == len(shape) - 1:
        if not kept[0] or math.prod(shape[: kept[0]]) < math.prod(shape[kept[0] + 1 :]):
            return shape[: kept[-1]] + aligned[kept[-1] :]
        return aligned[: kept[0]] + shape[kept[0] :]
    return (1, *shape[1:]) if kept[0] else shape


def _record_scatter(call: Composer, x: Operand, mask: Operand, source: Operand) -> Interim:
    table, holds, values = gathered(call, x), gathered(call, mask), gathered(call, source)
    holds = call.record_cast(holds, DType.BOOL)
    if call.chip.is_950 and (shape := _mask_shape_on_950(table.shape, holds.shape)) != holds.shape:
        holds = moves.expanded(call, holds, shape)
    if call.chip.is_950 and holds.size != x.size:
        counts = call.record_cast(holds, DType.INT32 if 128 < holds.size < 2**31 else DType.INT64)
        places = call.record_cast(call.record(kernels.CUMSUM, counts), DType.INT64)
        return moves.in_place(call, Step("MaskedScatterWithPosition", Core.AICORE), table, holds, places, values)
    is_by_rows = holds.shape == (*table.shape[:-1], 1) and table.shape[-1] == values.shape[-1]
    suits = holds.shape == table.shape or (is_by_rows and call.chip.is_a2_or_a3)
    return call.record(_SCATTER.only_if(suits), table, holds, values)


@operator(
    "InplaceMaskedScatter(inout Tensor selfRef, Tensor mask, Tensor source)",
    "nn/masked_scatter",
    {"selfRef source": _SCATTERED, "mask": _MASKS},
    step=None,
)
def masked_scatter(call: Composer, x: Operand, mask: Operand, source: Operand) -> None:
    """Writes the elements of `source`, in row-major order, to the places of `selfRef` where `mask` holds.

    `source` is trusted to have enough. If it has not, its last element is repeated here.
    """
    checks.require_one_dtype(call, _SCATTERED, x, source)
    checks.require_supported(call, _MASKS, mask)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, mask, source)
    if checks.broadcast_shape(x, mask)[: x.rank] != x.shape:  # CANN compares them from the front
        _require_fits(mask, x)
    if x.is_empty or mask.is_empty:
        return
    if x.rank or mask.shape != (1,):
        with unchecked():
            _require_fits(mask, x)
    made, result = _record_scatter(call, x, mask, source), Array(x.node)
    if not source.is_empty:
        holds = for_arithmetic(Array(mask.node).to(DType.BOOL)).broadcast_to(x.shape or mask.shape)
        result = where(holds, structure.take(flat(Array(source.node)), 0, ranks(holds)), result)
    call.write(x, result, made=made)
