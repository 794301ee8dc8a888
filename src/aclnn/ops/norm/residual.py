"""The norms that first add a residual: AddLayerNorm and DeepNorm with their gradients, and the kin of AddRmsNorm."""

from collections.abc import Sequence

from aclnn.ir.array import Array
from aclnn.ir.formulas import sqrt
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, invalid, operator, undefined
from aclnn.ops.failures import unchecked
from aclnn.ops.norm.common import require_float_or_like, require_size
from aclnn.ops.norm.rms import kept_sum, require_epsilon, require_row
from aclnn.ops.norm.rows import inverse_rms, standardised, statistic_shape
from aclnn.ops.terms import ByChip, DType, Family
from aclnn.ops.training import present

_VALUES = ByChip("", from_a2="FLOAT FLOAT16 BF16", on_310p="FLOAT FLOAT16")
_HALVES, _STATISTIC = ByChip("", from_a2="FLOAT16 BF16"), ByChip("FLOAT")
_CHIPS = "a 310P, an A2 or a later chip"


def _outputs(names: str) -> str:
    return ", ".join(f"out const Tensor {name}Out" for name in names.split())


def _statistic(x: Operand, gamma: Operand) -> tuple[DType, tuple[int, ...]]:
    return DType.FLOAT, statistic_shape(x, gamma.rank)


def _check_dtypes(call: Composer, like_x: Sequence[Operand], floats: Sequence[Operand]) -> None:
    checks.require_kernel(call, _VALUES, _CHIPS)
    checks.require_one_dtype(call, _VALUES, *like_x)
    checks.require_supported(call, _STATISTIC, *floats)


def _check_shapes(
    call: Composer, like_x: Sequence[Operand], like_gamma: Sequence[Operand], statistics: Sequence[Operand]
) -> None:
    x, gamma = like_x[0], like_gamma[0]
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    require_row(x, gamma)
    for group, shape in ((like_x, x.shape), (like_gamma, gamma.shape), (statistics, statistic_shape(x, gamma.rank))):
        for each in group:
            checks.require_shape(each, shape)
    if x.is_empty:
        raise invalid(f"{x.name} has shape {list(x.shape)}, but must not be empty unless all outputs are")


def _layer_norm(
    call: Composer, values: Array, gamma: Operand, beta: Operand, epsilon: float, outputs: Sequence[Operand]
) -> None:
    unit, mean, variance = standardised(values, gamma.rank, epsilon)
    results = unit * call.read(gamma) + call.read(beta), mean, 1 / sqrt(variance + epsilon)
    for out, result in zip(outputs, results, strict=True):
        call.write(out, result)


def _gradients(
    call: Composer, grad: Operand, values: Array, gamma: Operand, mean: Operand, rstd: Operand
) -> tuple[Array, Array, Array]:
    """Of what was normalised, of `gamma` and of `beta`."""
    first, shape = grad.rank - gamma.rank, statistic_shape(grad, gamma.rank)
    batch, row, scales = range(first), range(first, grad.rank), call.read(rstd).reshape(shape)
    grads, unit = call.read(grad), (values - call.read(mean).reshape(shape)) * scales
    weighted = grads * call.read(gamma)
    inner = scales * (weighted - weighted.mean(row) - unit * (weighted * unit).mean(row))
    return inner, (grads * unit).sum(batch), grads.sum(batch)


def _sum_dtype(x1: Operand, x2: Operand) -> DType:
    return x1.dtype if x1.dtype is x2.dtype else DType.FLOAT


def _added_results(x1: Operand, x2: Operand, gamma: Operand, *others: object) -> Results:
    whole = _sum_dtype(x1, x2), x1.shape
    return [whole, _statistic(x1, gamma), _statistic(x1, gamma), whole]


@operator(
    "AddLayerNorm(Tensor x1, Tensor x2, Tensor gamma, Tensor beta, Tensor? biasOptional, double epsilon = 1e-5, "
    f"bool additionalOutput = false, {_outputs('y mean rstd x')})",
    "nn/add_layer_norm",
    {"x1 x2 gamma beta biasOptional yOut xOut": _VALUES, "meanOut rstdOut": _STATISTIC},
    results=_added_results,
    step=Step("AddLayerNorm", Core.AICORE),
)
def add_layer_norm(
    call: Composer,
    x1: Operand,
    x2: Operand,
    gamma: Operand,
    beta: Operand,
    bias: Operand | None,
    epsilon: float,
    writes_sum: bool,
    y: Operand,
    mean: Operand,
    rstd: Operand,
    total: Operand,
) -> None:
    """LayerNorm of `x1 + x2 + biasOptional` over the axes of `gamma`. Only `additionalOutput` has `xOut` written.

    The bias has the shape of `x1` or of `gamma`. From the A2 on, `gamma` and `beta` may be FLOAT whatever the others
    are, and one of `x1` and `x2` may be too, if the results are. The manual calls the 310P's statistics invalid.
    """
    wide, narrow = (x2, x1) if x2.dtype is DType.FLOAT else (x1, x2)
    _check_dtypes(call, [wide, *present(bias), y, total], [mean, rstd])
    checks.require_one_dtype(call, _VALUES, gamma, beta, *([x1, x2] if call.chip.is_before_a2 else []))
    checks.require_supported(call, _VALUES, narrow)
    require_float_or_like(narrow, wide)
    require_float_or_like(wide, gamma)
    if all(out.is_empty for out in (y, mean, rstd, total)):
        return
    with checks.during_tiling():
        _check_shapes(call, [x1, x2, y, total], [gamma, beta], [mean, rstd])
    values = call.read(x1) + call.read(x2)
    if bias:
        if bias.size not in (x1.size, gamma.size) or (call.chip.is_950 and bias.shape[-gamma.rank :] != gamma.shape):
            refusal = checks.tiling_failed if call.chip.is_950 else undefined
            raise refusal(f"biasOptional has shape {list(bias.shape)}, but needs that of x1 or of gamma")
        values = values + call.read(bias).reshape(gamma.shape if bias.size == gamma.size else x1.shape)
    if call.chip.family is Family.ASCEND310P and x1.shape[-1] * x1.dtype.bits < 256:
        call.depart(f"x1 has shape {list(x1.shape)}; {call.chip.name} needs 32 bytes in the last axis")
    _layer_norm(call, values, gamma, beta, epsilon, (y, mean, rstd))
    if writes_sum:
        call.write(total, values)


@operator(
    "AddLayerNormGrad(Tensor dy, Tensor x1, Tensor x2, Tensor rstd, Tensor mean, Tensor gamma, Tensor? dsumOptional, "
    f"{_outputs('dx dgamma dbeta')})",
    "nn/add_layer_norm_grad",
    {"dy x1 x2 gamma dsumOptional dxOut": _VALUES, "rstd mean dgammaOut dbetaOut": _STATISTIC},
    results=lambda grad, x1, x2, rstd, mean, gamma, extra: [
        (grad.dtype, grad.shape),
        *[(DType.FLOAT, gamma.shape)] * 2,
    ],
    step=Step("AddLayerNormGrad", Core.AICORE),
)
def add_layer_norm_grad(
    call: Composer,
    grad: Operand,
    x1: Operand,
    x2: Operand,
    rstd: Operand,
    mean: Operand,
    gamma: Operand,
    extra: Operand | None,
    *outputs: Operand,
) -> None:
    """The gradients of AddLayerNorm's sum, to which `dsumOptional` is added, and of its `gamma` and `beta`."""
    x_out, *weight_outputs = outputs
    _check_dtypes(call, [grad, x1, x2, gamma, *present(extra), x_out], [rstd, mean, *weight_outputs])
    if all(out.is_empty for out in outputs):
        return
    with checks.during_tiling():
        _check_shapes(call, [grad, x1, x2, x_out], [gamma, *weight_outputs], [mean, rstd])
    if extra and extra.size != grad.size:
        raise undefined(f"dsumOptional has shape {list(extra.shape)}, but dy has shape {list(grad.shape)}")
    inner, *others = _gradients(call, grad, call.read(x1) + call.read(x2), gamma, mean, rstd)
    results = inner + call.read(extra).reshape(grad.shape) if extra else inner, *others
    for out, result in zip(outputs, results, strict=True):
        call.write(out, result)


def _check_deep_shapes(
    call: Composer, like_x: Sequence[Operand], like_gamma: Sequence[Operand], statistics: Sequence[Operand]
) -> None:
    """Before the 950, the statistics' last sizes are not looked at."""
    x, gamma = like_x[0], like_gamma[0]
    first = x.rank - gamma.rank
    with checks.during_tiling():
        _check_shapes(call, like_x, like_gamma, statistics if call.chip.is_950 else [])
        if not first:
            raise invalid(f"{x.name} has shape {list(x.shape)}, but needs more axes than gamma")
        for each in statistics:
            checks.require_shape(each, (*x.shape[:first], *(*each.shape, *[1] * x.rank)[first : x.rank]))
    with unchecked():
        require_size(x.size // gamma.size, *statistics)


@operator(
    "DeepNorm(Tensor x, Tensor gx, Tensor beta, Tensor gamma, double alpha = 0.3, double epsilon = 1e-6, "
    f"{_outputs('mean rstd y')})",
    "nn/deep_norm",
    {"x gx beta gamma yOut": _VALUES, "meanOut rstdOut": _STATISTIC},
    results=lambda x, gx, beta, gamma, alpha, epsilon: [*[_statistic(x, gamma)] * 2, (x.dtype, x.shape)],
    step=Step("DeepNorm", Core.AICORE),
)
def deep_norm(
    call: Composer,
    x: Operand,
    gx: Operand,
    beta: Operand,
    gamma: Operand,
    alpha: float,
    epsilon: float,
    *outputs: Operand,
) -> None:
    """LayerNorm of `alpha * x + gx` over the axes of `gamma`, which leave at least one."""
    mean, rstd, y = outputs
    _check_dtypes(call, [x, gx, beta, gamma, y], [mean, rstd])
    if not all(out.is_empty for out in outputs):
        _check_deep_shapes(call, [x, gx, y], [gamma, beta], [mean, rstd])
        _layer_norm(call, call.read(x) * alpha + call.read(gx), gamma, beta, epsilon, (y, mean, rstd))


@operator(
    "DeepNormGrad(Tensor dy, Tensor x, Tensor gx, Tensor gamma, Tensor mean, Tensor rstd, double alpha = 0.3, "
    f"{_outputs('dx dgx dbeta dgamma')})",
    "nn/deep_norm_grad",
    {"dy x gx gamma dxOut dgxOut": _VALUES, "mean rstd dbetaOut dgammaOut": _STATISTIC},
    results=lambda grad, x, gx, gamma, *others: [(x.dtype, x.shape)] * 2 + [(DType.FLOAT, gamma.shape)] * 2,
    step=Step("DeepNormGrad", Core.AICORE),
)
def deep_norm_grad(
    call: Composer,
    grad: Operand,
    x: Operand,
    gx: Operand,
    gamma: Operand,
    mean: Operand,
    rstd: Operand,
    alpha: float,
    *outputs: Operand,
) -> None:
    """The gradients of DeepNorm's `x`, `gx`, `beta` and `gamma`."""
    _check_dtypes(call, [grad, x, gx, gamma, *outputs[:2]], [mean, rstd, *outputs[2:]])
    if all(out.is_empty for out in outputs):
        return
    _check_deep_shapes(call, [grad, x, gx, *outputs[:2]], [gamma, *outputs[2:]], [mean, rstd])
    inner, of_gamma, of_beta = _gradients(call, grad, call.read(x) * alpha + call.read(gx), gamma, mean, rstd)
    for out, result in zip(outputs, (inner * alpha, inner, of_beta, of_gamma), strict=True):
        call.write(out, result)


@operator(
    "InplaceAddRmsNorm(inout Tensor x1Ref, inout Tensor x2Ref, Tensor gamma, double epsilon = 1e-6, "
    "out const Tensor rstdOut)",
    "nn/inplace_add_rms_norm",
    {"x1Ref x2Ref gamma": _VALUES, "rstdOut": _STATISTIC},
    results=lambda x1, x2, gamma, epsilon: [_statistic(x1, gamma)],
    step=Step("InplaceAddRmsNorm", Core.AICORE),
)
def inplace_add_rms_norm(
    call: Composer, x1: Operand, x2: Operand, gamma: Operand, epsilon: float, rstd: Operand
) -> None:
    """AddRmsNorm, with the result written to `x1Ref` and the sum to `x2Ref`."""
    _check_dtypes(call, [x1, x2, gamma], [rstd])
    if x1.is_empty and x2.is_empty and rstd.is_empty:
        return
    with checks.during_tiling():
        _check_shapes(call, [x1, x2], [gamma], [rstd])
        require_epsilon(epsilon)
    values = kept_sum(call, call.read(x1) + call.read(x2), x1.dtype)
    scale = inverse_rms(values, gamma.rank, epsilon)
    for out, result in ((x1, values * scale * call.read(gamma)), (x2, values), (rstd, scale)):
        call.write(out, result)


@operator(
    f"AddRmsNormCast(Tensor x1, Tensor x2, Tensor gamma, double epsilon = 1e-6, {_outputs('y1 y2 rstd x')})",
    "nn/add_rms_norm_cast",
    {"x1 x2 gamma y2Out xOut": _HALVES, "y1Out rstdOut": _STATISTIC},
    results=lambda x, x2, gamma, epsilon: [
        (DType.FLOAT, x.shape),
        (x.dtype, x.shape),
        _statistic(x, gamma),
        (x.dtype, x.shape),
    ],
    step=Step("AddRmsNormCast", Core.AICORE),
)
def add_rms_norm_cast(
    call: Composer, x1: Operand, x2: Operand, gamma: Operand, epsilon: float, *outputs: Operand
) -> None:
    """AddRmsNorm, with its result as FLOAT too. On the A2 and the A3, `y1Out` has just the digits of `y2Out`."""
    wide, narrow, rstd, total = outputs
    checks.require_kernel(call, _HALVES, "an A2 or a later chip")
    checks.require_supported(call, _HALVES, x1)
    _check_dtypes(call, [x1, x2, gamma, narrow, total], [wide, rstd])
    if all(out.is_empty for out in outputs):
        return
    with checks.during_tiling():
        _check_shapes(call, [x1, x2, wide, narrow, total], [gamma], [rstd])
        require_epsilon(epsilon)
    values = kept_sum(call, call.read(x1) + call.read(x2), x1.dtype)
    scale = inverse_rms(values, gamma.rank, epsilon)
    y = values * scale * call.read(gamma)
    y = y if call.chip.is_950 else call.round(y, x1.dtype).to(DType.FLOAT)
    for out, result in ((wide, y), (narrow, y), (total, values), (rstd, scale)):
        call.write(out, result)
