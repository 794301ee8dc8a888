"""aclnnWeightQuantBatchMatmulV2."""

from aclnn.ir import structure
from aclnn.ir.array import Array
from aclnn.ir.formulas import iota
from aclnn.level0 import moves
from aclnn.ops import Composer, Core, Operand, Results, Step, operator, unsupported
from aclnn.ops.matmul import layouts
from aclnn.ops.matmul.layouts import is_blocked, is_transposed, swapped, without_copy
from aclnn.ops.matmul.multiplying import product_shape, require_unblocked
from aclnn.ops.matmul.weight_quant_checks import TAKES, Arguments, check, require_operator, turned, unpacked
from aclnn.ops.terms import DType, log_name


def _results(x: Operand, weight: Operand, *_: object) -> Results:
    is_turned = is_blocked(weight) and weight.dtype is DType.INT8 and weight.shape[-2] != x.shape[-1]  # as on the 310P
    return [(x.dtype, product_shape(x, turned(weight) if is_turned else unpacked(weight)))]


@operator(
    """WeightQuantBatchMatmulV2(Tensor x, Tensor weight, Tensor antiquantScale, Tensor? antiquantOffsetOptional,
    Tensor? quantScaleOptional, Tensor? quantOffsetOptional, Tensor? biasOptional, int antiquantGroupSize = 0,
    out const Tensor y)""",
    "nn/weight_quant_batch_matmul_v2",
    TAKES,
    results=_results,
    step=Step("WeightQuantBatchMatmulV2", Core.AICORE),
    before_nulls=require_operator,
)
def weight_quant_batch_matmul(call: Composer, *arguments: object) -> None:
    """`x @ ((weight + antiquantOffset) * antiquantScale) + bias`, for a weight of integers.

    There is one scale for all, one for each column, or one for each `antiquantGroupSize` rows of a column. An INT32
    weight holds eight INT4 values to an element. Tensors must be contiguous, or for `x`, the weight and its scales,
    transposed. Dequantised weights are kept in FLOAT.

    On A2 and A3, a FRACTAL_NZ weight lies in strips 32 bytes wide, which is 64 INT4 values, the first in a byte's low
    bits. It needs a scale for each column, and INT4 must then be transposed; or groups of 64 or 128 that divide its
    rows, with nothing transposed, and for INT4 a multiple of 64 columns. On the 310P, such a weight and its scales
    have the summed axis last.

    Not implemented: quantising the result, integer scales, weights of 4-bit and 8-bit floats, and a bias with a batch.
    """
    given = Arguments._make(arguments)
    weight = check(call, given)
    x, bias, depth = given.x, given.bias, given.x.shape[-1]
    if given.quant_scale:
        raise unsupported("quantScaleOptional")
    if given.scale.dtype is not x.dtype or weight.dtype not in (DType.INT8, DType.INT4):
        raise unsupported(f"a weight of {log_name(weight.dtype)} with scales of {log_name(given.scale.dtype)}")
    if bias and bias.rank > 2:
        raise unsupported("a bias with a batch")
    require_unblocked(*filter(None, (x, None if is_blocked(weight) else weight, bias, given.y)))
    if call.chip.is_before_a2:
        _record_blocking(call, given)

    left, group = call.read(without_copy(x)), given.group or depth
    factors = [_rows_of(call, factor, given.weight) for factor in given.factors]
    if not is_blocked(weight):
        product = _product(left, _integers(call, given.weight, weight), factors, group)
    elif is_transposed(weight.spec):
        product = layouts.times_strips(left, _dequantised_strips(call, weight, factors, group), weight.spec)
    else:
        strips, columns = call.view(layouts.strips_of(call, weight)), weight.shape[-1]
        count, _, width = strips.shape
        padded = (structure.padded(factor, 1, 0, count * width - columns) for factor in factors)
        factors = [factor.split(1, (count, width)).moved(1, 0) for factor in padded]
        product = layouts.side_by_side(_product(left, strips, factors, group), columns)
    call.write(given.y, product + call.read(bias) if bias and bias.size else product)


def _record_blocking(call: Composer, given: Arguments) -> None:
    """The 310P wants its weight transposed and in FRACTAL_NZ, and moves the scales to suit."""
    weight = given.weight
    is_ready = is_blocked(weight) or is_transposed(weight.spec)
    held = moves.as_given(weight)
    held = held if is_ready else call.record_move("Transpose", held)
    for factor in given.factors if is_ready == bool(given.group) else []:
        if factor.rank == 2:
            call.record_move("Transpose", moves.as_given(factor))
    if not is_blocked(weight):
        call.record_move("TransData", held, layouts.strips_shape(swapped(weight.shape), weight.dtype, 32))


def _rows_of(call: Composer, factor: Operand, weight: Operand) -> Array:
    """A scale or an offset, with a row for each group."""
    shape = factor.shape if factor.rank == 2 else (1, factor.size)
    if call.chip.is_before_a2 and is_blocked(weight):
        return call.read(factor).moved(0, 1) if factor.rank == 2 else call.read(factor).reshape(shape)
    if is_transposed(weight.spec) and not turned(factor).spec.is_contiguous:
        call.depart(f"weight is transposed, so a card reads {factor.name} as if it were too, whatever its strides")
        return call.read(call.reinterpret(factor, factor.dtype, swapped(shape))).moved(0, 1)
    return call.read(without_copy(factor)).reshape(shape)


def _dequantised(integers: Array, scale: Array, offset: Array | None = None) -> Array:
    values = integers.to(DType.FLOAT)
    return (values if offset is None else values + offset) * scale


def _product(left: Array, integers: Array, factors: list[Array], group: int) -> Array:
    products = []
    for first, count, size in layouts.runs_of_groups(left.shape[-1], group):
        span = first * group, first * group + count * size
        own = (factor.sliced(-2, first, first + count).unsqueezed(-2) for factor in factors)
        right = _dequantised(integers.sliced(-2, *span).split(-2, (count, size)), *own)
        products.append(layouts.times_groups(left.sliced(-1, *span), right))
    return sum(products[1:], products[0])


def _dequantised_strips(call: Composer, weight: Operand, factors: list[Array], group: int) -> Array:
    """Of a transposed weight, whose strips each lie within one group."""
    strips = call.view(layouts.strips_of(call, weight)).sliced(-2, 0, weight.shape[-1])
    count, _, width = strips.shape[-3:]
    if group < weight.shape[-2]:
        groups = iota((count,), 0) / (group // width)
        factors = [structure.take(factor, 0, groups) for factor in factors]
    return _dequantised(strips, *(factor.unsqueezed(2) for factor in factors))


def _integers(call: Composer, given: Operand, weight: Operand) -> Array:
    if given.dtype is weight.dtype:
        return call.view(without_copy(weight))
    if is_transposed(weight.spec):
        return call.view(call.reinterpret(weight, weight.dtype, swapped(weight.shape))).moved(-1, -2)
    return call.view(call.reinterpret(weight, weight.dtype, weight.shape))
