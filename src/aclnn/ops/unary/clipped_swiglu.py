"""SwiGLU with clamped halves, for the rows that a mixture of experts uses."""

import math
from typing import Any

from aclnn.ops import Composer, Operand, Results, checks, invalid, kernel_refused, operator
from aclnn.ops.failures import refusing_with
from aclnn.ops.quant.contracts import launch, require_output
from aclnn.ops.rules import (
    FLOATS_FROM_A2,
    FROM_A2,
    kernel,
    require_bounds,
    require_dtypes,
    require_given,
    require_ranks,
    require_shapes,
)
from aclnn.ops.terms import ByChip, Shape
from aclnn.ops.unary.gates import (
    CLIPPED,
    CLIPPED_LATE,
    INTERLEAVED,
    Gate,
    as_rows,
    axis_and_halved_shape,
    within_groups,
)

FLOATS_ON_950 = ByChip("", on_950="FLOAT FLOAT16 BF16")
_NO_LIMIT = -1
_OPTIONS = """Tensor? groupIndexOptional, int64_t dim = -1, double alpha = 1.702, double limit = 7.0, double bias = 1.0,
bool interleaved = true"""


def _halved_results(x: Operand, groups: object, dim: int, *rest: object) -> Results:
    return [(x.dtype, axis_and_halved_shape(x, dim)[1])]


def _check(call: Composer, takes: ByChip, x: Operand, groups: Operand | None, *alike: Operand | None) -> None:
    checks.require_kernel(call, takes, FROM_A2 if takes is FLOATS_FROM_A2 else "a 950")
    require_dtypes(call, (x, takes), (groups, "INT64"), *((each, x.dtype) for each in alike))


def _check_shapes(x: Operand, dim: int, groups: Operand | None, halved: Operand, whole: Operand | None = None) -> int:
    with checks.during_tiling():
        axis, shape = axis_and_halved_shape(x, dim)
        require_ranks((groups, 1))
        require_shapes((halved, shape), (whole, x.shape))
    return axis


def _clipped(call: Composer, takes: ByChip, x: Operand, groups: Operand | None, dim: int, *rest: Any) -> None:
    alpha, limit, bias, is_interleaved, is_late, out = rest
    _check(call, takes, x, groups, out)
    if out.is_empty:
        return
    rows = as_rows(call.read(x), _check_shapes(x, dim, groups, out))
    with checks.during_tiling():
        require_bounds(("clampMode", is_late, 0, 1))
    if is_interleaved and is_late:
        rows = rows.split(1, (rows.shape[1] // 2, 2))
    mode = CLIPPED_LATE if is_late else INTERLEAVED if is_interleaved else CLIPPED
    call.write(out, within_groups(call, groups, Gate(mode, True, limit, alpha, bias).applied(rows)))


@operator(
    f"ClippedSwiglu(Tensor x, {_OPTIONS}, out const dense Tensor out)",
    "nn/clipped_swiglu",
    {"x out": FLOATS_FROM_A2},
    results=_halved_results,
    step=kernel("ClippedSwiglu"),
)
def clipped_swiglu(call: Composer, *arguments: Any) -> None:
    """`a * sigmoid(alpha * a) * (b + bias)`, where `a` is at most `limit`, and `b` at most that in magnitude.

    The axes from `dim` on are one row. `a` and `b` are its even and odd places if `interleaved`, and else its halves.
    Rows beyond the sum of `groupIndexOptional` get zeros, where a card leaves them undefined.
    """
    _clipped(call, FLOATS_FROM_A2, *arguments[:-1], 0, arguments[-1])


@operator(
    f"ClippedSwigluV2(Tensor x, {_OPTIONS}, int64_t clampMode = 0, out const dense Tensor out)",
    "nn/clipped_swiglu_v2",
    {"x out": FLOATS_ON_950},
    results=_halved_results,
    step=kernel("ClippedSwiglu"),
)
def clipped_swiglu_v2(call: Composer, *arguments: Any) -> None:
    """`aclnnClippedSwiglu` on the 950, or with `clampMode` 1 `min(silu(a), limit)` times the clamped `b`."""
    _clipped(call, FLOATS_ON_950, *arguments)


@operator(
    f"ClippedSwigluGrad(Tensor gradY, Tensor x, {_OPTIONS}, out const dense Tensor gradXOut)",
    "nn/clipped_swiglu_grad",
    {"gradY x gradXOut": FLOATS_FROM_A2},
    results=lambda grad, x, *_: [(x.dtype, x.shape)],
    step=kernel("ClippedSwigluGrad"),
)
def clipped_swiglu_grad(
    call: Composer, grad: Operand, x: Operand, groups: Operand | None, dim: int, *rest: Any
) -> None:
    """The gradient of `aclnnClippedSwiglu`. Rows beyond the sum of `groupIndexOptional` get zeros."""
    alpha, limit, bias, is_interleaved, out = rest
    _check(call, FLOATS_FROM_A2, x, groups, grad, out)
    if not out.is_empty:
        axis = _check_shapes(x, dim, groups, grad, out)
        gate = Gate(INTERLEAVED if is_interleaved else CLIPPED, True, limit, alpha, bias)
        grads = gate.gradient(as_rows(call.read(grad), axis), as_rows(call.read(x), axis))
        call.write(out, within_groups(call, groups, grads))


def weighted_gate(call: Composer, x: Operand, weights: Operand | None, groups: Operand | None, limit: float) -> Gate:
    """The tiling that the SwigluGroup operators share."""
    with checks.during_tiling():
        require_dtypes(call, (weights, "FLOAT"), (groups, "INT64"))
        if not (limit == _NO_LIMIT or limit > 0):
            raise invalid(f"clampLimit is {limit}, but must be positive, or -1 for none")
        rows = math.prod(x.shape[:-1])
        require_bounds(
            ("the size of weightOptional", weights.size if weights else rows, rows, rows),
            *((f"the size of {each.name}", each.size, 1, 1 << 62) for each in (x, groups) if each),
        )
    return Gate() if limit == _NO_LIMIT else Gate(CLIPPED, limit=limit)


def last_halved(x: Operand) -> Shape:
    return axis_and_halved_shape(x, -1)[1]


@operator(
    """SwigluGroup(Tensor x, Tensor? weightOptional, Tensor? groupIndexOptional, double clampLimit = -1.0,
    out const dense Tensor out)""",
    "nn/swiglu_group",
    {"x out": FLOATS_ON_950},
    results=lambda x, *_: [(x.dtype, last_halved(x))],
    step=kernel("SwigluGroup"),
)
def swiglu_group(
    call: Composer, x: Operand, weights: Operand | None, groups: Operand | None, limit: float, out: Operand
) -> None:
    """`aclnnSwiGlu` of each row, times its weight. A positive `clampLimit` clamps as in `aclnnClippedSwiglu`.

    Rows beyond the sum of `groupIndexOptional` get zeros, where a card leaves them undefined. It needs a 950.
    """
    _check(call, FLOATS_ON_950, x, None, out)
    if not out.is_empty:
        _check_shapes(x, -1, groups, out)
        rows = weighted_gate(call, x, weights, groups, limit).applied(as_rows(call.read(x)))
        rows = rows * call.read(weights).reshape((weights.size, 1)) if weights else rows
        call.write(out, within_groups(call, groups, rows))


@operator(
    """SwigluGroupQuantGrad(Tensor gradY, Tensor x, Tensor? weightOptional, Tensor? yOriginOptional,
    Tensor? groupIndexOptional, double clampLimit = -1.0, out const dense Tensor gradXOut,
    out const dense Tensor? gradWeightOutOptional)""",
    "nn/swiglu_group_quant_grad",
    {"gradY x gradXOut": FLOATS_ON_950},
    results=lambda grad, x, weights, *_: [(x.dtype, x.shape), (weights.dtype, weights.shape) if weights else None],
    step=kernel("SwigluGroupQuantGrad"),
)
def swiglu_group_quant_grad(call: Composer, grad: Operand, x: Operand, weights: Operand | None, *rest: Any) -> None:
    """The gradients of `aclnnSwigluGroup`. That of a weight is its row's sum of `gradY * yOriginOptional`.

    A value right at `clampLimit` has none. Rows beyond the sum of `groupIndexOptional` get zeros.
    """
    origin, groups, limit, out, weights_out = rest
    _check(call, FLOATS_ON_950, x, groups, grad, origin, out)
    if out.is_empty:
        return
    _check_shapes(x, -1, groups, grad, out)
    gate, grads = weighted_gate(call, x, weights, groups, limit), as_rows(call.read(grad))
    if weights:
        with checks.during_tiling():
            require_given("with weightOptional", yOriginOptional=origin, gradWeightOutOptional=weights_out)
            require_shapes((origin, grad.shape), (weights_out, weights.shape))
        call.write(weights_out, within_groups(call, groups, (grads * as_rows(call.read(origin))).sum(1)))
        grads = grads * call.read(weights).reshape((weights.size, 1))
    call.write(out, within_groups(call, groups, gate.gradient(grads, as_rows(call.read(x)), passes_limit=False)))


@operator(
    """SwigluGroupGrad(Tensor gradY, Tensor x, Tensor? weightOptional, Tensor? yOriginOptional,
    Tensor? groupIndexOptional, float clampLimit = 0, out Tensor gradXOut, out Tensor? gradWeightOutOptional)""",
    "nn/swiglu_group_grad",
    {"gradY x gradXOut": FLOATS_ON_950},
    results=lambda grad, x, weights, *_: [(x.dtype, x.shape), (weights.dtype, weights.shape) if weights else None],
    step=None,
)
def swiglu_group_grad(call: Composer, grad: Operand, x: Operand, weights: Operand | None, *rest: Any) -> None:
    """`aclnnSwigluGroupQuantGrad`, where a `clampLimit` of 0 is none, and the weights of all rows get a gradient."""
    origin, groups, limit, out, weights_out = rest
    weights_out = require_output("gradWeightOutOptional", weights_out, bool(weights))
    if bool(weights) != bool(origin) or not limit >= 0:
        raise invalid("weightOptional and yOriginOptional go together, and clampLimit must not be negative")
    require_dtypes(
        call,
        *((grad, "FLOAT FLOAT16 BF16"), (groups, "INT64"), (weights, "FLOAT"), (weights_out, "FLOAT")),
        *((each, grad.dtype) for each in (x, origin, out)),
    )
    require_ranks((grad, 2, 3), (groups, 1))
    *front, width = grad.shape
    rows = math.prod(front)
    require_bounds(
        *(
            ("the width of gradY", width, 1, 1 << 62),
            ("the number of groups", groups.size if groups else 1, 1, 1 << 62),
        ),
        ("the size of weightOptional", weights.size if weights else rows, rows, rows),
    )
    require_shapes(
        (x, (*front, 2 * width)), (out, x.shape), (origin, grad.shape), (weights_out, weights and weights.shape)
    )
    if grad.is_empty:
        return
    with refusing_with(kernel_refused):
        checks.require_kernel(call, FLOATS_ON_950, "a 950")
    (made,) = launch(call, "SwigluGroupGrad", (grad, x, weights, origin, groups), (x.dtype, x.shape))
    grads, gate = as_rows(call.read(grad)), Gate(CLIPPED, limit=limit) if limit else Gate()
    weighted = grads * call.read(weights).reshape((rows, 1)) if weights else grads
    by_half = gate.gradient(weighted, as_rows(call.read(x)), passes_limit=False)
    call.write(out, within_groups(call, groups, by_half), made=made)
    if weights_out:
        call.write(weights_out, (grads * as_rows(call.read(origin))).sum(1))
