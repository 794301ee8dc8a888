"""LayerNorm, perhaps of a sum, and then quantisation in the same kernel."""

from typing import Any

from aclnn.ir.array import Array
from aclnn.ir.formulas import where
from aclnn.ops import Composer, Operand, Results, Status, checks, invalid, kernel_refused, operator, undefined
from aclnn.ops.failures import refusing_with, unchecked
from aclnn.ops.norm.common import require_float_or_like
from aclnn.ops.norm.rms import require_row
from aclnn.ops.norm.rows import standardised
from aclnn.ops.quant.codes import quantised
from aclnn.ops.quant.contracts import FLOATS_ON_950, copy_out, lacking_kernel_unnoticed, launch, require_output, shifted
from aclnn.ops.quant.dynamic_norms import by_rows
from aclnn.ops.quant.fused import is_dynamic_mode, needs_950
from aclnn.ops.rules import FLOATS_WITH_310P, WITH_310P, require_among, require_axes, require_shapes
from aclnn.ops.terms import FLOAT_ALONE, HALF_FLOATS, ByChip, DType, Family, Shape
from aclnn.ops.training import clear, present

_FLOATS = ByChip("FLOAT FLOAT16 BF16")
_NORMALISED = ByChip("", from_a2="FLOAT16 BF16", on_950="FLOAT", on_310p="FLOAT16")
_INPUTS = """Tensor x1, Tensor x2, Tensor gamma, Tensor beta, Tensor? biasOptional, Tensor? scales1Optional,
Tensor? scales2Optional, Tensor? zeroPoints1Optional, Tensor? zeroPoints2Optional, char* quantMode = "dynamic",
double epsilon = 1e-5, bool additionalOutput = false, bool divMode = true"""
_CODES = "out Tensor y1Out, out Tensor y2Out, out Tensor xOut"
_SCALES = "out Tensor outScales1Out, out Tensor outScales2Out"
_TAKES = {
    "scales1Optional scales2Optional zeroPoints1Optional zeroPoints2Optional": _FLOATS,
    "y1Out y2Out": ByChip("INT8"),
    "outScales1Out outScales2Out": FLOAT_ALONE,
}


def _layer_results(x: Operand, *rest: Any) -> Results:
    codes, scales = (DType.INT8, x.shape), (DType.FLOAT, x.shape[:-1] if rest[8] == "dynamic" else (1,))
    return [codes, codes, (x.dtype, x.shape), scales, scales]


@operator(
    f"AddLayerNormQuant({_INPUTS}, {_CODES}, {_SCALES})",
    "nn/add_layer_norm_quant",
    {"x1 x2 gamma beta biasOptional xOut": FLOATS_ON_950, **_TAKES},
    results=_layer_results,
    step=None,
    before_nulls=needs_950(Status.ACLNN_ERR_PARAM_INVALID),
)
def add_layer_norm_quant(
    call: Composer, x: Operand, x2: Operand, gamma: Operand, beta: Operand, bias: Operand | None, *rest: Any
) -> None:
    """AddLayerNorm, quantised once, or twice if there is a `scales2Optional`.

    "static" does so as AddRmsNormQuant, and leaves the output scales unwritten. "dynamic" does so as DynamicQuant,
    whose smoothing scales the given ones then are. `xOut` gets the sum only with `additionalOutput`.
    """
    scales1, scales2, zeros1, zeros2, mode, _, _, _, y1, y2, total, found1, found2 = rest
    is_dynamic, factors = is_dynamic_mode(mode), present(scales1, scales2, zeros1, zeros2)
    _check_dtypes(call, is_dynamic, present(x, x2, gamma, beta, bias, total), factors, y1, y2, found1, found2)
    require_axes(x, 2 if is_dynamic else 0)
    require_row(x, gamma)
    sides = [(scales1, zeros1, y1, found1), (scales2, zeros2, y2, found2)][: 2 if scales2 else 1]
    shapes = [(x2, x.shape), (total, x.shape), *((each, gamma.shape) for each in (beta, *factors))]
    shapes += [(y, x.shape) for _, _, y, _ in sides]
    shapes += [(gamma, x.shape[-1:]), *((found, x.shape[:-1]) for *_, found in sides)] if is_dynamic else []
    for each, shape in shapes + ([(bias, gamma.shape)] if bias and bias.shape != x.shape else []):
        checks.require_shape(each, shape)
    has_zeros = bool(zeros1 and not is_dynamic)
    if (not scales1 and (scales2 or not is_dynamic)) or (bool(zeros1), bool(zeros2)) != (
        has_zeros,
        has_zeros and bool(scales2),
    ):
        raise invalid(
            '"static" and a second scale need the first, and only "static" takes zero points: one for each scale'
        )
    if found1.is_empty or (x.is_empty and not is_dynamic):
        return
    _compute(call, "AddLayerNormQuant", gamma.rank, x, x2, gamma, beta, bias, *rest)


def _check_dtypes(
    call: Composer, is_dynamic: bool, like_x: list[Operand], factors: list[Operand], *outs: Operand
) -> None:
    checks.require_one_dtype(call, HALF_FLOATS if is_dynamic else _FLOATS, *like_x, *(factors if is_dynamic else []))
    for takes, group in ((ByChip("INT8"), outs[:2]), (FLOAT_ALONE, outs[2:]), (_FLOATS, factors)):
        if group:
            checks.require_one_dtype(call, takes, *group)


def _compute(call: Composer, kernel: str, row_rank: int, x: Operand, x2: Operand, *rest: Any) -> Array:
    """From AddLayerNormQuant's arguments. It gives the normalised values."""
    gamma, beta, bias, scales1, scales2, zeros1, zeros2, mode, epsilon, writes_sum, divides = rest[:11]
    y1, y2, total, found1, found2 = rest[11:]
    with lacking_kernel_unnoticed():
        require_float_or_like(x, scales1)
    if epsilon <= 0:
        raise undefined(f"epsilon is {epsilon}, but the kernel needs a positive one")
    (sums,) = launch(call, kernel, (x, x2, *rest[:7]), (x.dtype, x.shape))
    row = x.shape[x.rank - row_rank :]
    added = call.read(x) + call.read(x2)
    added = added + call.read(bias).reshape(x.shape if bias.size == x.size else row) if bias else added
    values = added if x.is_empty else _normalised(call, added, gamma, beta, row, epsilon)
    for scales, zeros, y, found in [(scales1, zeros1, y1, found1), (scales2, zeros2, y2, found2)][
        : 2 if scales2 else 1
    ]:
        if mode == "dynamic":
            for out, result in zip((y, found), by_rows(call, values, scales, y.dtype), strict=True):
                copy_out(call, out, result, call.record_result(out.dtype, out.shape))
        else:
            codes = quantised(shifted(call, values, scales, zeros, row, divides), y.dtype)
            copy_out(call, y, codes, call.record_result(y.dtype, y.shape))
    if writes_sum:
        call.write(total, added, made=sums)
    return values


def _normalised(call: Composer, values: Array, gamma: Operand, beta: Operand, row: Shape, epsilon: float) -> Array:
    return standardised(values, len(row), epsilon)[0] * call.read(gamma).reshape(row) + call.read(beta).reshape(row)


def _second_results(x: Operand, *rest: Any) -> Results:
    first = list(_layer_results(x, *rest))
    return [*first[:3], (x.dtype, x.shape), *first[3:]]


@operator(
    f"AddLayerNormQuantV2({_INPUTS}, {_CODES}, out Tensor layernormRes, {_SCALES})",
    "nn/add_layer_norm_quant_v2",
    {"x1 x2 gamma beta biasOptional xOut layernormRes": FLOATS_WITH_310P, **_TAKES},
    results=_second_results,
    step=None,
)
def add_layer_norm_quant_v2(call: Composer, x: Operand, x2: Operand, gamma: Operand, *rest: Any) -> None:
    """AddLayerNormQuant, with the normalised values too, and a form for one scale, whose `gamma` is [1, N].

    The earlier chips' manual has only that form, as "static" and without `divMode`.
    The 950 does not write `layernormRes`, which here gets zeros.
    """
    beta, bias, scales1, scales2, zeros1, zeros2, mode, _, _, divides = rest[:10]
    y1, y2, total, normalised, found1, found2 = rest[10:]
    require_among("quantMode", mode, ("static", "dynamic")[: 1 + call.chip.is_950], f"on {call.chip.name}")
    is_dynamic, factors = mode == "dynamic", present(scales1, scales2, zeros1, zeros2)
    _check_dtypes(
        call, is_dynamic, present(x, x2, gamma, beta, bias, total, normalised), factors, y1, y2, found1, found2
    )
    require_axes(x, 2 if is_dynamic else 0)
    has_one_scale = not is_dynamic and bool(scales1) and (gamma.shape, scales1.shape) == ((1, *x.shape[-1:]), (1,))
    if zeros1 if is_dynamic else not (has_one_scale or (scales1 and scales1.shape == gamma.shape)):
        raise invalid(
            '"dynamic" takes no zero points, and "static" needs scales like gamma, or one for a gamma of [1, N]'
        )
    require_shapes(
        *((each, x.shape) for each in (x2, total, y1, normalised, scales2 and y2)),
        *((beta, gamma.shape), (bias, gamma.shape, x.shape)),
        *((zeros, scales.shape) for scales, zeros in ((scales1, zeros1), (scales2, zeros2)) if scales),
        *((each, x.shape[:-1]) for each in (found1, scales2 and found2) if is_dynamic),
    )
    if found1.is_empty or (x.is_empty and not is_dynamic):
        return
    if not call.chip.is_950 and (y2.is_empty or found2.is_empty):
        call.depart("an output is empty, so a card computes none")
        return
    with lacking_kernel_unnoticed():
        checks.require_supported(call, FLOATS_WITH_310P, x)
    row = x.shape[-1:] if is_dynamic or gamma.shape == (1, *x.shape[-1:]) else x.shape[max(x.rank - gamma.rank, 0) :]
    with unchecked():
        require_shapes(
            (gamma, row, (1, *row)), (scales2, scales1 and scales1.shape), (is_dynamic and scales1, gamma.shape)
        )
        if not call.chip.is_950 and (not has_one_scale or scales2 or divides):
            raise invalid(f"the manual of {call.chip.name} has one scale, and no divMode")
    kernel = "AddLayerNormQuant" if call.chip.is_950 else "AddLayerNormQuantV2"
    values = _compute(call, kernel, len(row), x, x2, gamma, *rest[:13], found1, found2)
    if call.chip.is_950:
        clear(call, normalised)
    else:
        call.write(normalised, values)


@operator(
    """LayerNormQuant(Tensor x, Tensor gammma, Tensor beta, Tensor scale, Tensor? zeroPointsOptional, int quantMode = 0,
    double epsilon = 1e-5, out Tensor res, out Tensor? scaleOut)""",
    "nn/layer_norm_quant",
    {"x gammma beta scale": _NORMALISED, "zeroPointsOptional res": ByChip("INT8")},
    results=lambda x, *_: [(DType.INT8, x.shape), None],
    step=None,
)
def layer_norm_quant(call: Composer, x: Operand, gamma: Operand, beta: Operand, scale: Operand, *rest: Any) -> None:
    """LayerNorm over the last axis, divided by one scale, plus a zero point. `quantMode` is 0, so `scaleOut` is unused.

    Before the 950, a scale of 0 counts as 1.
    """
    zeros, mode, epsilon, out, _ = rest
    require_output("zeroPointsOptional", zeros, mode == 0)
    checks.require_one_dtype(call, ByChip("FLOAT16 BF16", on_950="FLOAT"), x, gamma, beta, scale)
    if call.chip.family is Family.ASCEND310P:
        checks.require_supported(call, _NORMALISED, x)
    checks.require_supported(call, ByChip("INT8"), *present(zeros, out))
    require_axes(x, 1)
    require_among("quantMode", mode, [0])
    row = x.shape[-1:]
    require_shapes(
        *((gamma, (*gamma.shape[:-1][:1], *row)), (beta, gamma.shape), (scale, (1,))),
        *((zeros, (zeros.size,)), (out, x.shape)),
    )
    if x.is_empty:
        return
    with refusing_with(kernel_refused):
        checks.require_kernel(call, _NORMALISED, WITH_310P)
    with unchecked():
        require_shapes((gamma, (1, *row), row), (zeros, (1,)))
    (made,) = launch(call, "LayerNormQuant", (x, gamma, beta, scale, zeros), (DType.INT8, x.shape))
    values, divisor = _normalised(call, call.read(x), gamma, beta, row, epsilon), call.read(scale)
    values = values / divisor if call.chip.is_950 else values * (1 / where(divisor.equals(0), 1, divisor))
    copy_out(call, out, quantised(values + call.read(zeros).to(DType.FLOAT), DType.INT8), made)
