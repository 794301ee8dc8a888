"""aclnnRotateQuant, which spreads a row's outliers by a block-diagonal rotation before it quantises the row."""

from typing import Any

from aclnn.ir.array import Array
from aclnn.ir.formulas import maximum, minimum, where
from aclnn.ir.structure import matmul
from aclnn.ops import Composer, Operand, Results, invalid, kernel_refused, operator
from aclnn.ops.failures import refusing_with
from aclnn.ops.quant.blocks import micro_scaled, paired_shape
from aclnn.ops.quant.codes import NIBBLES_IN_WORD, Rounding, dynamically_quantised, element_dtype, stored_shape
from aclnn.ops.quant.contracts import MOST_MICRO_AXES, copy_out, launch, micro_rule, require_like, rounding_of
from aclnn.ops.quant.scaling import MICRO_GROUP
from aclnn.ops.rules import require_absent, require_among, require_axes, require_bounds, require_dtypes, require_shapes
from aclnn.ops.terms import ByChip, Chip, DType, Format

_VALUES = ByChip("", from_a2="FLOAT16 BF16")
_CODES = ByChip("INT8 INT32", on_950="FLOAT4_E2M1 FLOAT8_E4M3FN FLOAT8_E5M2", not_on_950="INT8 INT32")
_SCALES = ByChip("FLOAT", on_950="FLOAT8_E8M0", not_on_950="FLOAT")
_ORDERS_950, _ORDERS, _WIDTHS = (32, 64, 128), (16, 1024), (128, 16000)


def _results(x: Operand, *rest: Any, chip: Chip) -> Results:
    if not chip.is_950:
        return [(DType.INT8, x.shape), (DType.FLOAT, x.shape[:1])]
    dtype = DType.FLOAT4_E2M1 if rest[4] == 2 else DType.FLOAT8_E4M3FN
    return [(dtype, x.shape), (DType.FLOAT8_E8M0, paired_shape(x.shape))]


def _check_tensors(call: Composer, x: Operand, rotation: Operand, alpha: Operand | None, *outs: Operand) -> None:
    (y, scales), is_950 = outs, call.chip.is_950
    require_dtypes(call, (x, _VALUES), (rotation, x.dtype), (y, _CODES), (scales, _SCALES))
    require_axes(x, *((1, MOST_MICRO_AXES) if is_950 else (2, 2)))
    width, order = x.shape[-1], (0, *rotation.shape)[-1]
    if not order or width % order or width % NIBBLES_IN_WORD or (is_950 and order not in _ORDERS_950):
        needs = f"one of {list(_ORDERS_950)}" if is_950 else f"as {NIBBLES_IN_WORD} must"
        raise invalid(f"rotation has {order} columns, but that must divide the {width} of x, and be {needs}")
    require_shapes(
        (rotation, (order, order), *[(width // order, order, order)] * is_950),
        *((y, stored_shape(x.shape, y.dtype)), (scales, paired_shape(x.shape) if is_950 else x.shape[:1])),
    )
    for each in (x, rotation, *outs):
        if each.spec.format is Format.FRACTAL_NZ:
            raise invalid(f"{each.name} has format FRACTAL_NZ, which this operator does not take")
    require_absent(f"on {call.chip.name}", None if is_950 else alpha)
    require_like(DType.BF16, (1,), alpha)


def _clamped(values: Array, alpha: Array) -> Array:
    groups = values.split(-1, (values.shape[-1] // MICRO_GROUP, MICRO_GROUP))
    limit = (abs(groups).max(-1) * alpha).rounded(DType.BF16)
    return where((alpha > 0) & (alpha < 1), minimum(maximum(groups, -limit), limit), groups).reshape(values.shape)


@operator(
    """RotateQuant(Tensor x, Tensor rotation, Tensor? alpha, int64_t axis = -1, mut char*? roundMode,
    int64_t scaleAlg = 0, double dstTypeMax = 0, bool trans = false, out Tensor yOut, out Tensor scaleOut)""",
    "nn/rotate_quant",
    {"x rotation": _VALUES, "yOut": _CODES, "scaleOut": _SCALES},
    results=_results,
    step=None,
)
def rotate_quant(call: Composer, x: Operand, rotation: Operand, alpha: Operand | None, *rest: Any) -> None:
    """Multiplies each K elements of a row by `rotation`, and then does DynamicQuant, or on the 950 DynamicMxQuantV2.

    The product is rounded to the dtype of `x`, or on the 950 to BF16. There, each K elements may have a matrix of their
    own, and an `alpha` between 0 and 1 clamps each 32 values to that share of their largest magnitude.
    """
    axis, mode, algorithm, limit, is_transposed, y, scales = rest
    _check_tensors(call, x, rotation, alpha, y, scales)
    require_among("axis", axis, (-1, x.rank - 1))
    if call.chip.is_950:
        rule = micro_rule(y, y.dtype.value, mode, algorithm, limit)
    else:
        rounding_of(mode, y, dict.fromkeys(("rint", "round", "floor"), Rounding.NEAREST))
    if is_transposed or bool(limit) != (algorithm == 2) or (algorithm and not call.chip.is_950):
        raise invalid("trans must be false, dstTypeMax goes with a scaleAlg of 2, and integers need a scaleAlg of 0")
    if x.is_empty:
        return
    width, order, dtype = x.shape[-1], rotation.shape[-1], element_dtype(y.dtype)
    if not call.chip.is_950:
        with refusing_with(kernel_refused):
            require_bounds(("the width of x", width, *_WIDTHS), ("the width of rotation", order, *_ORDERS))
    made = launch(call, "RotateQuant", (x, rotation, alpha), (dtype, x.shape), (scales.dtype, scales.shape))
    parts = call.read(x).reshape((x.size // width, width // order, order))
    values = matmul(parts.moved(1, 0), call.read(rotation)).moved(0, 1)
    values = values.to(DType.BF16 if call.chip.is_950 else x.dtype).stored().reshape(x.shape).to(DType.FLOAT)
    if call.chip.is_950:
        results = micro_scaled(_clamped(values, call.read(alpha)) if alpha else values, dtype, rule=rule)
    else:
        results = dynamically_quantised(values, dtype, multiplies=True)
    for out, result, interim in zip((y, scales), results, made, strict=True):
        copy_out(call, out, result, interim)
