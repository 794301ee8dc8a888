"""Gated linear units: one half of a tensor, activated, times the other half."""

import math
from collections.abc import Callable
from typing import Any

from aclnn.ir.formulas import where
from aclnn.ir.structure import concatenate
from aclnn.ops import Composer, Operand, Operator, Results, checks, invalid, kernel_refused, operator
from aclnn.ops.failures import unchecked
from aclnn.ops.rules import FLOATS_FROM_A2, require_bounds, require_ranks, require_shapes
from aclnn.ops.terms import SHORT_FLOATS, ByChip, Family
from aclnn.ops.unary.family import require_unchecked_shape
from aclnn.ops.unary.gates import Gate, axis_and_halved_shape, halves
from aclnn.ops.unary.job import FLOATS, on_ai_core
from aclnn.ops.unary.real_math import gelu_by_erf, gelu_by_tanh, silu
from aclnn.ops.unary.smooth_gradients import gradient_of_erf_gelu, gradient_of_tanh_gelu

_VALUES = ByChip("", on_310p=FLOATS, from_a2=f"{FLOATS} BF16")
_ON_A2 = ByChip("", from_a2=f"{FLOATS} BF16", not_on_950=f"{FLOATS} BF16")
_BLOCK_BYTES_310P, _LONGEST_ROW, _MOST_ROWS = 64, 1024, 200_000


def _halved(x: Operand, dim: int, count: int) -> Results:
    return [(x.dtype, axis_and_halved_shape(x, dim)[1])] * count


@operator(
    "SwiGlu(Tensor x, int64_t dim = -1, out const dense Tensor out)",
    "nn/swi_glu",
    _VALUES,
    results=lambda x, dim: _halved(x, dim, 1),
    step=on_ai_core("SwiGlu"),
)
def swi_glu(call: Composer, x: Operand, dim: int, out: Operand) -> None:
    """`silu(a) * b`, where `a` and `b` are the first and second halves of `x` along `dim`.

    The 310B and 910A have no kernel. On the 310P, `x` must not be empty, and each half from `dim` on is a multiple of
    64 bytes.
    """
    checks.require_kernel(call, _VALUES, "a 310P, or an A2 or later")
    checks.require_one_dtype(call, _VALUES, x, out)
    # This entry point is generated, so only the kernel's tiling looks at shapes.
    with checks.during_tiling():
        axis, shape = axis_and_halved_shape(x, dim)
        if call.chip.family is Family.ASCEND310P:
            _require_whole_blocks(x, math.prod(shape[axis:]) * x.dtype.bits // 8)
    require_unchecked_shape(shape, out)
    if not x.is_empty:
        gate, other = halves(call.read(x), axis)
        call.write(out, silu(gate) * other)


@operator(
    "SwiGluGrad(Tensor yGrad, Tensor x, int64_t dim = -1, out const dense Tensor out)",
    "nn/swi_glu_grad",
    _VALUES,
    results=lambda grad, x, dim: [(x.dtype, x.shape)],
    step=on_ai_core("SwiGluGrad"),
)
def swi_glu_grad(call: Composer, grad: Operand, x: Operand, dim: int, out: Operand) -> None:
    """The gradient of `aclnnSwiGlu`, with its limits."""
    checks.require_kernel(call, _VALUES, "a 310P, or an A2 or later")
    checks.require_one_dtype(call, _VALUES, grad, x, out)
    with checks.during_tiling():
        axis, shape = axis_and_halved_shape(x, dim)
        if call.chip.family is Family.ASCEND310P:
            _require_whole_blocks(x, math.prod(shape[axis:]) * x.dtype.bits // 8)
    with checks.during_tiling() if call.chip.is_950 else unchecked():
        require_shapes((grad, shape), (out, x.shape))
    if not x.is_empty:
        call.write(out, Gate().gradient(call.read(grad), call.read(x), axis))


def _require_whole_blocks(x: Operand, half_bytes: int) -> None:
    if x.is_empty:
        raise invalid(f"{x.name} has shape {list(x.shape)}, but the 310P takes no empty tensor")
    if half_bytes % _BLOCK_BYTES_310P:
        raise invalid(f"{x.name} has halves of {half_bytes} bytes; the 310P needs a multiple of {_BLOCK_BYTES_310P}")


def _ge_glu(name: str, more: str = "") -> Callable[[Callable[..., None]], Operator]:
    params = f"Tensor self, int64_t dim = -1, int64_t approximate = 1, {more} out Tensor out, out Tensor outGelu"
    return operator(
        f"{name}({params})",
        "nn/geglu",
        SHORT_FLOATS,
        results=lambda x, dim, *_: _halved(x, dim, 2),
        step=on_ai_core("GeGluV2"),
    )


@_ge_glu("GeGluV3", "bool activateLeft = false,")
def ge_glu_v3(
    call: Composer, x: Operand, dim: int, approximate: int, activate_left: bool, out: Operand, out_gelu: Operand
) -> None:
    """GELU of one half of a tensor along `dim`, and its product with the other half.

    `activateLeft` picks the first half for the GELU. `approximate` is 0 for the exact one, and 1 for the tanh
    approximation. The 310B and 910A accept the call, but have no kernel for it.
    """
    checks.require_supported(call, SHORT_FLOATS, x, out, out_gelu)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    if not x.rank:  # CANN reads the size of its first axis, and finds 0
        x = x.described_as(x.spec._replace(shape=(0,), strides=(1,)))
    axis, shape = axis_and_halved_shape(x, dim)
    for result in (out, out_gelu):
        checks.require_shape(result, shape)
    if approximate not in (0, 1):
        raise invalid(f"approximate is {approximate}, but must be 0 for erf or 1 for tanh")
    if x.is_empty:
        return
    for result in (out, out_gelu):
        checks.require_same_dtype(result, x.name, x.dtype)
    if not _VALUES[call.chip]:
        call.depart(f"{call.chip.name} has no kernel for this operator, though phase 1 does not say so")
    left, right = halves(call.read(x), axis)
    gate, other = (left, right) if activate_left else (right, left)
    activated = gelu_by_tanh(gate) if approximate else gelu_by_erf(gate)
    call.write(out, activated * other)
    call.write(out_gelu, activated)


@_ge_glu("GeGlu")
def ge_glu(call: Composer, x: Operand, dim: int, approximate: int, out: Operand, out_gelu: Operand) -> None:
    """GeGluV3 with the second half activated."""
    ge_glu_v3.compose(call, x, dim, approximate, False, out, out_gelu)


def _ge_glu_backward(name: str, more: str = "") -> Callable[[Callable[..., None]], Operator]:
    params = f"Tensor gradOutput, Tensor self, Tensor gelu, int64_t dim = -1, int64_t approximate = 1, {more}"
    return operator(
        f"{name}({params} out Tensor gradInput)",
        "nn/geglu_backward",
        SHORT_FLOATS,
        results=lambda grad, x, *_: [(x.dtype, x.shape)],
        step=on_ai_core("GeGluGradV2"),
    )


@_ge_glu_backward("GeGluV3Backward", "bool activateLeft = false,")
def ge_glu_v3_backward(
    call: Composer, grad: Operand, x: Operand, gelu: Operand, dim: int, approximate: int, is_left: bool, out: Operand
) -> None:
    """The gradient of `aclnnGeGluV3`, from its `outGelu`."""
    checks.require_one_dtype(call, SHORT_FLOATS, grad, x, gelu, out)
    axis, shape = axis_and_halved_shape(x, dim)
    require_shapes((gelu, shape), (grad, shape), (out, x.shape))
    require_bounds(("approximate", approximate, 0, 1))
    if grad.is_empty:
        return
    if not _VALUES[call.chip]:
        raise kernel_refused(f"{call.chip.name} has no kernel for this operator")
    grads, (gate, other) = call.read(grad), halves(call.read(x), axis)[:: 1 if is_left else -1]
    by_gate = (gradient_of_tanh_gelu if approximate else gradient_of_erf_gelu)(grads * other, gate)
    call.write(out, concatenate([by_gate, grads * call.read(gelu)][:: 1 if is_left else -1], axis))


@_ge_glu_backward("GeGluBackward")
def ge_glu_backward(call: Composer, *arguments: Any) -> None:
    """The gradient of `aclnnGeGlu`, from its `outGelu`."""
    ge_glu_v3_backward.compose(call, *arguments[:-1], False, arguments[-1])


def _short_rows(call: Composer, takes: ByChip, x: Operand, out: Operand, *others: Operand) -> bool:
    """The checks of the next two operators, and whether there is anything to do."""
    checks.require_kernel(call, takes, "an A2 or an A3" + ", or a 950" * (takes is FLOATS_FROM_A2))
    checks.require_one_dtype(call, takes, x, out, *others)
    if out.is_empty:
        return False
    with checks.during_tiling():
        require_ranks((x, *range(2, checks.MOST_AXES + 1)))
        shape = axis_and_halved_shape(x, -1)[1]
        require_bounds(
            ("the length of a row", x.shape[-1], 2, _LONGEST_ROW),
            ("the number of rows", math.prod(shape[:-1]), 0, _MOST_ROWS),
            *((f"the size of {each.name}", each.size, 1, 1) for each in others),
        )
    require_unchecked_shape(shape, out)
    return True


@operator(
    "GeluMul(Tensor input, mut char*? approximateOptional, out const dense Tensor out)",
    "nn/gelu_mul",
    FLOATS_FROM_A2,
    results=lambda x, approximate: _halved(x, -1, 1),
    step=on_ai_core("GeluMul"),
)
def gelu_mul(call: Composer, x: Operand, approximate: str | None, out: Operand) -> None:
    """GELU of the first half of each row, times the second half. `approximateOptional` is "none" or "tanh".

    It takes at most 200,000 rows of at most 1,024 elements.
    """
    if _short_rows(call, FLOATS_FROM_A2, x, out):
        if approximate not in (None, "none", "tanh"):
            raise checks.tiling_failed(f"approximateOptional is {approximate!r}, but must be 'none' or 'tanh'")
        gate, other = halves(call.read(x), -1)
        call.write(out, (gelu_by_tanh if approximate == "tanh" else gelu_by_erf)(gate) * other)


@operator(
    "FatreluMul(Tensor input, Tensor threshold, out const dense Tensor out)",
    "nn/fatrelu_mul",
    _ON_A2,
    results=lambda x, threshold: _halved(x, -1, 1),
    step=on_ai_core("FatreluMul"),
)
def fatrelu_mul(call: Composer, x: Operand, threshold: Operand, out: Operand) -> None:
    """The first half of each row, with zeros for what is below `threshold`, times the second half.

    It has the limits of `aclnnGeluMul`, and the 950 lacks it.
    """
    if _short_rows(call, _ON_A2, x, out, threshold):
        gate, other = halves(call.read(x), -1)
        call.write(out, where(gate < call.read(threshold).reshape(()), 0, gate) * other)
