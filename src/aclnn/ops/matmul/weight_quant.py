"""aclnnWeightQuantBatchMatmulV2, V3 and Nz."""

from collections.abc import Callable
from typing import Any

from aclnn.ir.array import Array
from aclnn.level0 import moves
from aclnn.ops import Composer, Core, Operand, Operator, Results, Step, invalid, operator, undefined
from aclnn.ops.matmul import layouts
from aclnn.ops.matmul import weight_quant_checks as contract
from aclnn.ops.matmul.layouts import is_blocked, is_transposed, swapped, without_copy
from aclnn.ops.matmul.multiplying import product_shape, require_unblocked
from aclnn.ops.matmul.weight_quant_checks import Arguments, turned, unpacked
from aclnn.ops.matmul.weights import Weight, blocked_weight, quantised_matrices
from aclnn.ops.quant import scaling
from aclnn.ops.terms import DType, Format, broadcast_shapes

_NIBBLES_IN_STRIP_ON_950 = 16


def _results(x: Operand, weight: Operand, scale: Operand, offset: object, quant_scale: object, *_: object) -> Results:
    is_turned = is_blocked(weight) and weight.dtype is DType.INT8 and weight.shape[-2] != x.shape[-1]  # as on the 310P
    return [
        (DType.INT8 if quant_scale else x.dtype, product_shape(x, turned(weight) if is_turned else unpacked(weight)))
    ]


def _declared(
    version: str, more: str = "", first: Callable[..., None] = contract.require_operator
) -> Callable[[Callable[..., None]], Operator]:
    return operator(
        f"""WeightQuantBatchMatmul{version}(Tensor x, Tensor weight, Tensor antiquantScale,
        Tensor? antiquantOffsetOptional, Tensor? quantScaleOptional, Tensor? quantOffsetOptional, Tensor? biasOptional,
        int antiquantGroupSize = 0, {more} out const Tensor y)""",
        f"nn/weight_quant_batch_matmul_{version.lower()}",
        contract.TAKES,
        results=_results,
        step=Step("WeightQuantBatchMatmulV2", Core.AICORE),
        before_nulls=first,
    )


@_declared("V2")
def weight_quant_batch_matmul(call: Composer, *arguments: Any) -> None:
    """`x @ ((weight + antiquantOffset) * antiquantScale) + bias`, for a weight of 8 or 4 bits.

    There is one scale for all, one for each column, or one for each `antiquantGroupSize` rows of a column. An INT32
    weight holds eight INT4 values to an element. Tensors must be contiguous, or for `x`, the weight and its scales,
    transposed. Dequantised weights are kept in FLOAT.

    On A2 and A3, a FRACTAL_NZ weight lies in strips 32 bytes wide, which is 64 INT4 values, the first in a byte's low
    bits. It needs a scale for each column, and INT4 must then be transposed; or groups of 64 or 128 that divide its
    rows, with nothing transposed, and for INT4 a multiple of 64 columns. On the 310P, such a weight and its scales
    have the summed axis last.

    A2 and A3 also take scales as `aclnnTransQuantParamV2` packs them. `quantScaleOptional` quantises the result to
    INT8, with the offset from there, not from `quantOffsetOptional`. Such an `antiquantScale` needs a transposed INT8
    weight whose sizes are multiples of 64, and at most 96 rows in `x`.

    The 950 also takes weights of 8-bit floats, with a scale for each column, and FLOAT4_E2M1 ones in groups, whose
    scales may be FLOAT8_E8M0. A FLOAT weight holds eight of those to an element, and its scales may then be UINT8.
    """
    given = Arguments._make(arguments)
    contract.check_entry(call, given, Format.ND)
    _multiply(call, given)


@_declared("V3", "int innerPrecise = 0,")
def weight_quant_batch_matmul_v3(call: Composer, *arguments: Any) -> None:
    """`aclnnWeightQuantBatchMatmulV2`, where `innerPrecise` 1 lets a card be less exact. Here it changes nothing."""
    *others, precision, y = arguments
    given = Arguments._make([*others, y])
    contract.check_entry(call, given, Format.ND)
    if precision not in (0, 1):
        raise invalid(f"innerPrecise is {precision}, but must be 0 or 1")
    _multiply(call, given)


@_declared("Nz", first=contract.require_950)
def weight_quant_batch_matmul_nz(call: Composer, *arguments: Any) -> None:
    """`aclnnWeightQuantBatchMatmulV2` for the 950, with a weight in FRACTAL_NZ.

    An INT8 weight has a scale for each column. One of 4 bits lies in strips of 16 elements, and is not transposed.
    """
    given = Arguments._make(arguments)
    spec = given.weight.spec
    contract.check_entry(call, given, Format.FRACTAL_NZ, Format.FRACTAL_NZ_C0_2)
    if spec.dtype.bits == 32:
        given = given._replace(weight=given.weight.described_as(spec._replace(format=Format.FRACTAL_NZ)))
    _multiply(call, given)


def _multiply(call: Composer, given: Arguments) -> None:
    described = contract.check(call, given)
    x, bias, y = given.x, given.bias if given.bias and given.bias.size else None, given.y
    require_unblocked(*filter(None, (x, None if is_blocked(described) else described, bias, y)))
    if bias and broadcast_shapes(bias.shape, y.shape) != y.shape:
        raise undefined(f"biasOptional has shape {list(bias.shape)}, which does not broadcast to that of y")
    if given.quant_scale and given.quant_scale.is_empty:
        raise undefined("quantScaleOptional is empty")
    if call.chip.is_before_a2:
        _record_blocking(call, given)
    left = call.read(without_copy(x))
    factors = [_rows_of(call, factor, given.weight) for factor in given.factors]
    product = _weight(call, given.weight, described).times(left, _dequantised, factors, given.group)
    product = product + call.read(bias) if bias else product
    if given.quant_scale:
        product = scaling.dequantised(product, DType.INT8, call.read(given.quant_scale), None, None)
    call.write(y, product)


def _weight(call: Composer, given: Operand, described: Operand) -> Weight:
    is_single_word = given.shape == (1, 1) and described.shape[0] > 1  # which counts as transposed
    if not is_blocked(given):
        return Weight.plain(quantised_matrices(call, given, is_single_word))
    if call.chip.is_before_a2:
        return blocked_weight(call, given.described_as(given.spec.densified()), True)
    width = _NIBBLES_IN_STRIP_ON_950 if call.chip.is_950 and described.dtype.bits == 4 else 0
    if width and (storage := given.spec.storage_shape)[-1] * given.dtype.bits != 4 * width:
        raise undefined(f"weight has the storage shape {list(storage)}, but the kernel reads strips of {width}")
    return blocked_weight(call, given, is_single_word, width)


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
    """A scale or an offset as FLOAT, with a row for each group."""
    shape = factor.shape if factor.rank == 2 else (1, factor.size)
    if call.chip.is_before_a2 and is_blocked(weight):
        rows = call.view(factor).moved(0, 1) if factor.rank == 2 else call.view(factor).reshape(shape)
    elif is_transposed(weight.spec) and not turned(factor).spec.is_contiguous:
        call.depart(f"weight is transposed, so a card reads {factor.name} as if it were too, whatever its strides")
        rows = call.view(call.reinterpret(factor, factor.dtype, swapped(shape))).moved(0, 1)
    else:
        rows = call.view(without_copy(factor)).reshape(shape)
    if rows.dtype.bits == 8:
        return scaling.powers_of_two(rows)
    return scaling.packed_scales(rows) if scaling.is_packed(rows) else rows.to(DType.FLOAT)


def _dequantised(values: Array, scale: Array, offset: Array | None = None) -> Array:
    return (values if offset is None else values + offset) * scale
