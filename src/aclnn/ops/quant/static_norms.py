"""RmsNorm and its gradient, fused with a quantisation whose scales and zero points are given."""

from aclnn.ir.array import Array
from aclnn.ops import (
    Composer,
    Interim,
    Operand,
    checks,
    invalid,
    kernel_refused,
    operator,
    require_copyable,
    step_failed,
    undefined,
)
from aclnn.ops.failures import refusing_with
from aclnn.ops.norm.common import require_float_or_like
from aclnn.ops.norm.rms import require_row, rms_gradients
from aclnn.ops.norm.rows import inverse_rms, statistic_shape
from aclnn.ops.quant.codes import NIBBLES_IN_WORD, element_dtype, quantised, stored_shape
from aclnn.ops.quant.contracts import (
    FLOATS_ON_950,
    copy_out,
    launch,
    require_codes_shape,
    require_like,
    require_output,
    shifted,
)
from aclnn.ops.rules import require_among, require_axes
from aclnn.ops.terms import FLOAT_ALONE, FP8, ByChip, DType
from aclnn.ops.training import clear, present

SCALES = ByChip("FLOAT", from_a2="BF16", on_950="FLOAT16")
_NORMALISED = ByChip("", on_310b="FLOAT16", on_310p="FLOAT16", from_a2="FLOAT16 BF16", on_950="FLOAT")
_OFFSETS, _ROW_CODES = (
    ByChip("INT8", on_950="INT32 FLOAT FLOAT16 BF16"),
    ByChip("INT8", from_a2="INT4 INT32", on_950=FP8),
)


def require_factor_dtypes(
    call: Composer, x: Operand, scales: list[Operand], zeros: list[Operand], *, takes_bytes: bool = False
) -> None:
    """The kernels' lists: FLOAT scales with zero points of 32 bits, or both like `x`."""
    checks.require_one_dtype(call, SCALES, *scales)
    require_float_or_like(x, scales[0])
    if scales[0].dtype is not DType.FLOAT:
        takes = ByChip(f"{x.dtype.name}{' INT8' * takes_bytes}")
    else:
        takes = ByChip("FLOAT") if x.dtype is DType.FLOAT else ByChip("INT32", on_950="FLOAT")
    if zeros:
        checks.require_one_dtype(call, takes, *zeros)


def _require_reshaped(*weights: Operand | None) -> None:
    for each in present(*weights):
        if each.rank == 2 and each.size != each.shape[1]:
            raise step_failed(f"{each.name} has shape {list(each.shape)}, but a matrix must have just one row")


@operator(
    "RmsNormQuant(Tensor x, Tensor gamma, Tensor beta, Tensor scale, Tensor offset, double epsilon = 1e-6, "
    "out Tensor y)",
    "nn/rms_norm_quant",
    {"x gamma beta scale": _NORMALISED, "offset": _OFFSETS, "y": _ROW_CODES},
    results=lambda x, *others: [(DType.INT8, x.shape)],
    step=None,
)
def rms_norm_quant(
    call: Composer,
    x: Operand,
    gamma: Operand,
    beta: Operand,
    scale: Operand,
    offset: Operand,
    epsilon: float,
    y: Operand,
) -> None:
    """`(RmsNorm(x) + beta) / scale + offset` over the last axis, rounded with ties to even and clamped.

    The 950 takes one scale, or one for each element of a row. The earlier chips read only the first, and round to
    FLOAT16 on the way. An INT32 `y` holds eight INT4 in each element, and only the 950 takes INT4 in any other form.
    """
    _require_reshaped(gamma, beta)
    checks.require_one_dtype(call, _NORMALISED, x, gamma, beta, *([] if call.chip.is_950 else [scale]))
    for takes, each in ((_ROW_CODES, y), (_OFFSETS, offset)):
        checks.require_supported(call, takes, each)
    if call.chip.is_950:
        require_factor_dtypes(call, x, [scale], [offset], takes_bytes=True)
    for each, most in ((x, checks.MOST_AXES), (y, checks.MOST_AXES), (gamma, 2), (beta, 2)):
        require_axes(each, 1, most)
    for each, shape in ((gamma, (*gamma.shape[:-1], x.shape[-1])), (beta, (*beta.shape[:-1], x.shape[-1]))):
        checks.require_shape(each, shape)
    checks.require_shape(offset, scale.shape)
    if call.chip.is_950:
        require_codes_shape(y, x)
        return _normalise_on_950(call, "RmsNormQuantV2", x, gamma, beta, scale, offset, epsilon, True, y, None)
    if y.shape[-1] * (NIBBLES_IN_WORD if y.dtype is DType.INT32 else 1) != x.shape[-1]:
        raise invalid(f"y has shape {list(y.shape)}, whose rows do not hold those of x, {list(x.shape)}")
    dtype = element_dtype(y.dtype)
    (made,) = launch(call, "RmsNormQuant", (x, gamma, beta, scale, offset), (dtype, x.shape))
    if dtype is DType.INT4:  # relabelled as words, whatever `y` is
        require_copyable(Interim(made.held, DType.INT32, stored_shape(x.shape, DType.INT32)), y)
    if x.is_empty or scale.is_empty or epsilon <= 0:
        raise undefined("x or scale is empty, or epsilon is not positive")
    if scale.size > 1:
        call.depart(f"{call.chip.name} reads only the first element of scale and of offset")
    values, _ = _normalised(call, x, gamma, beta, epsilon)
    factor, shift = (call.read(each).to(DType.FLOAT).reshape((each.size,)).sliced(0, 0, 1) for each in (scale, offset))
    copy_out(call, y, quantised((values * (1 / factor) + shift).rounded(DType.FLOAT16), dtype), made)


@operator(
    "RmsNormQuantV3(Tensor x, Tensor gamma, Tensor scale, Tensor? offset, Tensor? beta, double epsilon = 1e-6, "
    "bool divMode = true, bool outputRstd = false, out Tensor y, out Tensor? rstd)",
    "nn/rms_norm_quant_v3",
    {"x gamma beta scale": FLOATS_ON_950, "offset": _OFFSETS, "y": _ROW_CODES, "rstd": FLOAT_ALONE},
    results=lambda x, *rest: [(DType.INT8, x.shape), (DType.FLOAT, statistic_shape(x, 1)) if rest[-1] else None],
    step=None,
)
def rms_norm_quant_v3(
    call: Composer,
    x: Operand,
    gamma: Operand,
    scale: Operand,
    offset: Operand | None,
    beta: Operand | None,
    epsilon: float,
    divides: bool,
    has_rstd: bool,
    y: Operand,
    rstd: Operand | None,
) -> None:
    """RmsNormQuant for the 950, where the scale multiplies unless `divMode` is set, and `rstd` can be kept."""
    rstd = require_output("rstd", rstd, has_rstd)
    for each, most in ((gamma, 2), (scale, 1)):
        require_axes(each, 1, most)
    if y.dtype is DType.INT32 and tuple(NIBBLES_IN_WORD * size for size in y.shape[-1:]) != x.shape[-1:]:
        raise invalid(f"y has shape {list(y.shape)}, whose rows do not hold those of x, {list(x.shape)}")
    _require_reshaped(gamma, beta)
    _normalise_on_950(call, "RmsNormQuantV3", x, gamma, beta, scale, offset, epsilon, divides, y, rstd)


def _normalised(
    call: Composer, x: Operand, gamma: Operand, beta: Operand | None, epsilon: float
) -> tuple[Array, Array]:
    values = call.read(x)
    scale = inverse_rms(values, 1, epsilon, refined=call.chip.is_950)
    values = values * scale * call.read(gamma).reshape((gamma.size,))
    return values + call.read(beta).reshape((gamma.size,)) if beta else values, scale


def _normalise_on_950(
    call: Composer,
    kernel: str,
    x: Operand,
    gamma: Operand,
    beta: Operand | None,
    scale: Operand,
    offset: Operand | None,
    epsilon: float,
    divides: bool,
    y: Operand,
    rstd: Operand | None,
) -> None:
    dtype, row = element_dtype(y.dtype), x.shape[-1:] or (1,)
    with refusing_with(kernel_refused):
        checks.require_one_dtype(call, FLOATS_ON_950, x, gamma, *present(beta))
        require_factor_dtypes(call, x, [scale], present(offset), takes_bytes=True)
        checks.require_supported(call, _ROW_CODES, y)
        require_axes(x, 0)
        require_codes_shape(y, x)
        for each in present(gamma, beta):
            checks.require_shape(each, (1, *row) if each.rank == 2 else row)
        require_like(DType.FLOAT, statistic_shape(x, 1), rstd)
        for each in present(scale, offset):
            checks.require_shape(each, scale.shape if scale.size == 1 else (1,) * (scale.rank - 1) + row)
        if x.is_empty:
            raise invalid(f"x has shape {list(x.shape)}, but must not be empty")
    statistics = [(each.dtype, each.shape) for each in present(rstd)]
    made = launch(call, kernel, (x, gamma, scale, offset, beta), (dtype, x.shape), *statistics)
    call.reformat(made[0], x.spec.format)
    values, scales = _normalised(call, x, gamma, beta, epsilon)
    copy_out(call, y, quantised(shifted(call, values, scale, offset, row, divides), dtype), made[0])
    if rstd:
        copy_out(call, rstd, scales, made[1])


_GRADIENT_CODES = ByChip("INT8 HIFLOAT8")


@operator(
    "RmsNormGradQuant(Tensor dy, Tensor x, Tensor rstd, Tensor gamma, Tensor scalesX, Tensor? offsetXOptional, "
    'char* quantMode = "static", bool divMode = true, out Tensor dxOut, out Tensor dgammaOut)',
    "nn/rms_norm_grad_quant",
    {
        "dy x gamma scalesX": FLOATS_ON_950,
        "rstd dgammaOut": FLOAT_ALONE,
        "offsetXOptional": ByChip("INT32"),
        "dxOut": _GRADIENT_CODES,
    },
    results=lambda grad, x, rstd, gamma, *others: [(DType.INT8, x.shape), (DType.FLOAT, gamma.shape)],
    step=None,
)
def rms_norm_grad_quant(
    call: Composer,
    grad: Operand,
    x: Operand,
    rstd: Operand,
    gamma: Operand,
    scale: Operand,
    offset: Operand | None,
    mode: str,
    divides: bool,
    x_out: Operand,
    gamma_out: Operand,
) -> None:
    """RmsNormGrad for the 950, with the gradient of `x` quantised by one scale. `rstd` lacks the axes of `gamma`."""
    if gamma.is_empty:
        return
    with refusing_with(kernel_refused):
        checks.require_one_dtype(call, FLOATS_ON_950, grad, x)
        require_float_or_like(x, gamma, scale)
        checks.require_supported(call, _GRADIENT_CODES, x_out)
        require_among("quantMode", mode, ["static"])
        require_row(x, gamma)
        require_axes(x, gamma.rank + 1)
        for each, shape in ((grad, x.shape), (x_out, x.shape), (scale, (1,))):
            checks.require_shape(each, shape)
        floats = (DType.FLOAT, x.shape[: -gamma.rank], rstd), (DType.FLOAT, gamma.shape, gamma_out)
        for wanted in (*floats, (DType.INT32, (1,), offset)):
            require_like(*wanted)
    inputs = grad, x, rstd, gamma, scale, offset
    made = launch(call, "RmsNormGradQuant", inputs, (x_out.dtype, x.shape), (DType.FLOAT, gamma.shape))
    if x.is_empty:
        return clear(call, gamma_out)
    of_x, of_gamma = rms_gradients(call, grad, x, rstd, gamma)
    copy_out(call, x_out, quantised(shifted(call, of_x, scale, offset, (1,), divides), x_out.dtype), made[0])
    copy_out(call, gamma_out, of_gamma, made[1])
