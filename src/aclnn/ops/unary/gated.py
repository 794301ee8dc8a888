"""Gated linear units: one half of a tensor, activated, times the other half."""

import math
from collections.abc import Callable

from aclnn.ir.array import Array
from aclnn.ops import Composer, Operand, Operator, Results, checks, invalid, operator
from aclnn.ops.terms import SHORT_FLOATS, ByChip, Family, Shape, resized
from aclnn.ops.unary.family import require_unchecked_shape
from aclnn.ops.unary.job import FLOATS, on_ai_core
from aclnn.ops.unary.real_math import gelu_by_erf, gelu_by_tanh, silu

_VALUES = ByChip("", on_310p=FLOATS, from_a2=f"{FLOATS} BF16")
_BLOCK_BYTES_310P = 64


def _axis_and_halved_shape(x: Operand, dim: int) -> tuple[int, Shape]:
    axis = checks.real_axis_of("dim", dim, x)
    if x.shape[axis] % 2:
        raise invalid(f"{x.name} has shape {list(x.shape)}, but its size along dim {dim} must be even")
    return axis, resized(x.shape, axis, x.shape[axis] // 2)


def _halved(x: Operand, dim: int, count: int) -> Results:
    return [(x.dtype, _axis_and_halved_shape(x, dim)[1])] * count


def _halves(call: Composer, x: Operand, axis: int) -> tuple[Array, Array]:
    values, middle = call.read(x), x.shape[axis] // 2
    return values.sliced(axis, 0, middle), values.sliced(axis, middle, None)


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
        axis, shape = _axis_and_halved_shape(x, dim)
        if call.chip.family is Family.ASCEND310P:
            _require_whole_blocks(x, math.prod(shape[axis:]) * x.dtype.bits // 8)
    require_unchecked_shape(shape, out)
    if not x.is_empty:
        gate, other = _halves(call, x, axis)
        call.write(out, silu(gate) * other)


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
    axis, shape = _axis_and_halved_shape(x, dim)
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
    left, right = _halves(call, x, axis)
    gate, other = (left, right) if activate_left else (right, left)
    activated = gelu_by_tanh(gate) if approximate else gelu_by_erf(gate)
    call.write(out, activated * other)
    call.write(out_gelu, activated)


@_ge_glu("GeGlu")
def ge_glu(call: Composer, x: Operand, dim: int, approximate: int, out: Operand, out_gelu: Operand) -> None:
    """GeGluV3 with the second half activated."""
    ge_glu_v3.compose(call, x, dim, approximate, False, out, out_gelu)
