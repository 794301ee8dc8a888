"""Quantised products that do more: an activation, a sum over the batch or into a total, or a second level of scales."""

from collections.abc import Callable
from typing import Any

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
    kernel_refused,
    operator,
    require_copyable,
    undefined,
)
from aclnn.ops.matmul.fused import GELUS
from aclnn.ops.matmul.layouts import strips_shape
from aclnn.ops.matmul.multiplying import refuse_fractal_nz
from aclnn.ops.matmul.weight_quant_checks import require_950
from aclnn.ops.matmul.weights import Weight, blocked_weight
from aclnn.ops.quant import scaled_checks, scaled_product, scaled_values, scaling
from aclnn.ops.quant.scaled_arguments import Arguments, multiplied_shape, product_shape
from aclnn.ops.quant.scaling import MICRO_GROUP
from aclnn.ops.terms import FP8, ByChip, DType, Format, describe_view
from aclnn.ops.training import present

_ON_A2 = ByChip("", from_a2="INT8", not_on_950="INT8")
_INTEGERS = ByChip("", from_a2="INT8 INT4 INT32", not_on_950="INT8 INT4 INT32")
_OUTER_GROUP = 512


def _activated_results(left: Operand, right: Operand, by_row: object, scale: Operand, *rest: Any) -> Results:
    dtype = DType.BF16 if DType.BF16 in (each.dtype for each in present(scale, rest[4])) else DType.FLOAT16
    return [(dtype, product_shape(multiplied_shape(left, False), multiplied_shape(right, False)))]


def _activated(name: str, source: str) -> Callable[[Callable[..., None]], Operator]:
    return operator(
        f"""{name}(Tensor x1, Tensor x2, Tensor x1Scale, Tensor x2Scale, Tensor? yScaleOptional,
        Tensor? x1OffsetOptional, Tensor? x2OffsetOptional, Tensor? yOffsetOptional, Tensor? biasOptional,
        Tensor? x3Optional, char* fusedOpType = "gelu_erf", int64_t groupSizeOptional = 0, out Tensor out)""",
        source,
        {"x1 x2": _INTEGERS},
        results=_activated_results,
        step=Step("FusedQuantMatMul", Core.AICORE),
    )


def _as_product(arguments: tuple[Any, ...]) -> Arguments:
    return Arguments._make([*arguments[:9], False, False, *arguments[11:]])


@_activated("FusedQuantMatmul", "nn/fused_quant_matmul")
def fused_quant_matmul(call: Composer, *arguments: Any) -> None:
    """`aclnnQuantMatmulV5` of INT8 or INT4 with a scale for each row, and then `gelu_erf` or `gelu_tanh`.

    It is for A2 and A3. Of the optional arguments, it takes only the bias.
    """
    _activate(call, _as_product(arguments), *arguments[9:11])


@_activated("FusedQuantMatmulWeightNz", "nn/fused_quant_matmul_weight_nz")
def fused_quant_matmul_weight_nz(call: Composer, *arguments: Any) -> None:
    """`aclnnFusedQuantMatmul` with `x2` in FRACTAL_NZ."""
    given = _as_product(arguments)
    checks.require_rank(given.right, *range(2, 9))
    _activate(call, scaled_product.in_blocks(call, given, 256 // given.right.dtype.bits), *arguments[9:11])


def _activate(call: Composer, given: Arguments, other: Operand | None, kind: str) -> None:
    if kind not in GELUS:
        raise invalid(f"fusedOpType is {kind!r}, but must be 'gelu_erf' or 'gelu_tanh'")
    unused = given.out_scale, given.left_offset, given.right_offset, given.out_offset, other
    scaled_product.require_empty(Status.ACLNN_ERR_PARAM_NULLPTR, *unused)
    if given.group_size:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, f"groupSizeOptional is {given.group_size}, but must be 0")
    given = given._replace(right_offset=None)
    scaled_product.make_contiguous(call, given)
    stored = given.as_stored()
    scaled_checks.require_matrices(stored)
    stored = stored.unpacked()
    checks.require_one_dtype(call, ByChip("INT8 INT4"), stored.left, stored.right)
    for each in present(given.left_scale):
        checks.require_shape(each, stored.left_shape[-2:-1])
    scaled_checks.check_product(call, stored, given.groups, takes_blocked_int4=True)
    if not call.chip.is_a2_or_a3:
        raise undefined(f"{call.chip.name} has no kernel for this operator, which needs an A2 or an A3")
    call.write(given.out, GELUS[kind](scaled_values.by_vectors(call, given, *scaled_values.operands(call, given))))


@operator(
    """QuantMatmulReduceSumWeightNz(Tensor x1, Tensor x2, Tensor x1Scale, Tensor x2Scale, Tensor? yScale,
    Tensor? x1Offset, Tensor? x2Offset, Tensor? yOffset, Tensor? bias, bool transposeX1 = false,
    bool transposeX2 = false, int64_t groupSize = 0, IntArray dims = [0], bool keepDims = false, out Tensor out)""",
    "nn/quant_matmul_reduce_sum",
    {"x1 x2": _ON_A2},
    results=lambda left, right, *others: [(DType.BF16, (left.shape[1], right.shape[2]))],
    step=None,
)
def quant_matmul_reduce_sum(call: Composer, left: Operand, right: Operand, *rest: Any) -> None:
    """The sum over the batch of `x1 @ x2 * x2Scale * x1Scale`, for INT8 with `x2` in FRACTAL_NZ, on A2 and A3.

    `x1Scale` is FLOAT, for each row of each matrix, and `x2Scale` is BF16, for each column. The other arguments must
    keep their defaults. The sum is taken in FLOAT, where a card adds BF16 terms in no fixed order.
    """
    by_row, by_column, *unused, swaps_left, swaps_right, group_size, dims, keeps_dims, out = rest
    scaled_product.require_empty(Status.ACLNN_ERR_PARAM_INVALID, *unused)
    if swaps_left or swaps_right or group_size > 0 or keeps_dims:
        raise invalid("transposeX1, transposeX2 and keepDims must be false, and groupSize must not be positive")
    for each, name in ((left, "INT8"), (right, "INT8"), (by_row, "FLOAT"), (by_column, "BF16"), (out, "BF16")):
        checks.require_supported(call, ByChip(name), each)
    checks.require_format(right, Format.FRACTAL_NZ)
    refuse_fractal_nz(left, by_row, by_column, out)
    checks.require_rank(left, 3)
    batch, rows, depth = left.shape
    checks.require_shape(right, (batch, depth, *right.shape[-1:]))
    checks.require_shape(by_column, right.shape[2:])
    checks.require_shape(by_row, (batch, rows))
    if not call.chip.is_a2_or_a3:
        raise kernel_refused(f"{call.chip.name} has no kernel for this operator, which needs an A2 or an A3")
    if left.is_empty or right.is_empty:
        raise undefined(f"x1 has shape {list(left.shape)} and x2 {list(right.shape)}, of which one is empty")
    if dims != (0,):
        call.depart(f"dims is {list(dims)}, but a card sums over the batch whatever it is")
    if not right.spec.is_contiguous:
        call.depart(f"x2 is {describe_view(right.spec)}, but a card reads its blocks as if it were contiguous")
    weight = blocked_weight(call, right.described_as(right.spec.densified()))
    sums = scaled_values.sums_of(call.view(left), weight)
    terms = scaling.dequantised(sums, out.dtype, call.read(by_column), call.read(by_row).unsqueezed(-1), None)
    total = call.step(Step("QuantMatmulReduceSum", Core.AICORE), terms.sum(0).squeezed(0), out.dtype)
    require_copyable(total, out)
    call.write(out, total)


@operator(
    """QuantBatchMatmulInplaceAdd(Tensor x1, Tensor x2, Tensor x1ScaleOptional, Tensor x2Scale, inout Tensor yRef,
    bool transposeX1 = false, bool transposeX2 = false, int64_t groupSize = 0)""",
    "nn/quant_batch_matmul_inplace_add",
    {"x1 x2": ByChip("", on_950=FP8), "yRef": ByChip("", on_950="FLOAT")},
    step=Step("QuantBatchMatmulInplaceAdd", Core.AICORE),
)
def add_quant_matmul(call: Composer, left: Operand, right: Operand, *rest: Any) -> None:
    """Adds a product of two matrices of 8-bit floats to `yRef`, as a weight's gradient is gathered, on the 950.

    `x1` is transposed, by its flag or its strides, and `x2` is not. HIFLOAT8 operands have one FLOAT scale each. Others
    have FLOAT8_E8M0 scales, as for `aclnnQuantMatmulV5`.
    """
    by_row, by_column, total, *options = rest
    given = Arguments._make([left, right, by_row, by_column, *[None] * 5, *options, total])
    for each in (left, right, total):
        checks.require_rank(each, 2)
        checks.require_format(each, Format.ND)
    scaled_product.make_contiguous(call, given)
    stored, is_tapered = given.as_stored(), given.are(DType.HIFLOAT8)
    checks.require_supported(call, ByChip("HIFLOAT8" if is_tapered else "FLOAT8_E4M3FN FLOAT8_E5M2"), left, right)
    checks.require_supported(call, ByChip("FLOAT" if is_tapered else "FLOAT8_E8M0"), by_row, by_column)
    checks.require_supported(call, ByChip("FLOAT"), total)
    if not stored.swaps_left or stored.swaps_right or not stored.left_shape[1]:
        raise invalid("x1 must be transposed and x2 not, and the summed axis must not be empty")
    checks.require_shape(total, product_shape(stored.left_shape, stored.right_shape))
    for scale, size in zip(present(stored.left_scale, stored.right_scale), total.shape, strict=True):
        checks.require_shape(scale, (1,) if is_tapered else (-(-stored.left_shape[1] // (2 * MICRO_GROUP)), size, 2))
    if total.is_empty:
        return
    if (groups := scaled_checks.inferred_groups(stored)) != ((0, 0, 0) if is_tapered else (1, 1, MICRO_GROUP)):
        raise invalid(f"the group sizes are {list(groups)}, but must be 0, or 1, 1 and 32 for DT_FLOAT8_E8M0 scales")
    if not call.chip.is_950:
        raise kernel_refused(f"{call.chip.name} has no kernel for this operator, which needs a 950")
    a, weight = scaled_values.operands(call, given)
    if is_tapered:
        product = scaled_values.by_vectors(call, given, a, weight)
    else:
        product = scaled_values.by_groups(call, given, a, weight, groups)
    call.write(total, call.read(total) + product)


@operator(
    """DualLevelQuantMatmulWeightNz(Tensor x1, Tensor x2, Tensor x1Level0Scale, Tensor x2Level0Scale,
    Tensor x1Level1Scale, Tensor x2Level1Scale, Tensor? optionalBias, bool transposeX1 = false, bool transposeX2 = true,
    int64_t level0GroupSize = 512, int64_t level1GroupSize = 32, out Tensor out)""",
    "nn/dual_level_quant_matmul_nz",
    {"x1": ByChip("", on_950="FLOAT4_E2M1"), "x2": ByChip("", on_950="INT8"), "out": ByChip("", on_950="FLOAT16 BF16")},
    results=lambda left, right, *others: [(DType.FLOAT16, (left.shape[0], right.shape[0]))],
    step=Step("DualLevelQuantBatchMatmul", Core.AICORE),
    before_nulls=require_950,
)
def dual_level_quant_matmul(call: Composer, left: Operand, right: Operand, *rest: Any) -> None:
    """`x1 @ x2.T + bias` of FLOAT4_E2M1, with a FLOAT scale for each 512 elements and a FLOAT8_E8M0 one for each 32.

    It is for the 950. `x2` is INT8 in FRACTAL_NZ, with two elements to a byte. The second level has a row for each row
    of its operand, in pairs along a last axis. So has `x1Level0Scale`, without pairs, while `x2Level0Scale` has a
    column for each. The attributes must keep their defaults.
    """
    *scales, bias, swaps_left, swaps_right, outer_group, inner_group, out = rest
    checks.require_format(right, Format.FRACTAL_NZ)
    takes = "FLOAT4_E2M1", "INT8", "FLOAT", "FLOAT", "FLOAT8_E8M0", "FLOAT8_E8M0", "FLOAT16 BF16", "FLOAT"
    for each, names in zip(present(left, right, *scales, out, bias), takes, strict=False):
        checks.require_supported(call, ByChip(names), each)
        if each is not right and not each.spec.is_contiguous:
            raise invalid(f"{each.name} is {describe_view(each.spec)}, but must be contiguous")
        if each is not right and each is not out:
            checks.require_format(each, Format.ND, *[Format.NCL] * (each.rank == 3))
    for each in (left, right):
        checks.require_rank(each, 2)
    (rows, depth), columns = left.shape, right.shape[0]
    if depth != 2 * right.shape[1] or left.is_empty or right.is_empty:
        raise invalid(f"x1 has shape {list(left.shape)} and x2 the bytes {list(right.shape)}: empty, or no match")
    if (swaps_left, swaps_right, outer_group, inner_group) != (False, True, _OUTER_GROUP, MICRO_GROUP):
        raise invalid(f"only x2 must be transposed, and the group sizes must be {_OUTER_GROUP} and {MICRO_GROUP}")
    outer, pairs = -(-depth // _OUTER_GROUP), -(-depth // (2 * MICRO_GROUP))
    shapes = (rows, outer), (outer, columns), (rows, pairs, 2), (columns, pairs, 2), (rows, columns), (columns,)
    for each, shape in zip(present(*scales, out, bias), shapes, strict=False):
        checks.require_shape(each, shape)
    strips = call.reinterpret(right, left.dtype, strips_shape((columns, depth), left.dtype, 64))
    a, weight = call.view(left), Weight.of_strips(call.view(strips), (columns, depth), True)
    by_row, by_column = (
        scaling.spread(coarse, 1, 2 * pairs, _OUTER_GROUP // MICRO_GROUP) * scaled_values.unpaired(call.view(fine))
        for coarse, fine in zip((call.read(scales[0]), call.read(scales[1]).moved(0, 1)), scales[2:], strict=True)
    )
    sums = scaled_values.grouped_sums(a, weight, by_row.stored(), by_column.stored().moved(0, 1), MICRO_GROUP)
    call.write(out, sums + call.read(bias) if bias else sums)
