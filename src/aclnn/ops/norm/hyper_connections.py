"""Hyper-connections (mHC): a token has several residual streams, which are mixed before and after each layer."""

import math
from typing import Any

from aclnn.ir.array import Array
from aclnn.ir.formulas import sqrt
from aclnn.ir.structure import matmul
from aclnn.ops import (
    AclnnError,
    Composer,
    Operand,
    Results,
    Status,
    checks,
    invalid,
    kernel_refused,
    operator,
    undefined,
)
from aclnn.ops.failures import refusing_with
from aclnn.ops.matmul.cube import CubeMath, as_multiplied
from aclnn.ops.rules import kernel, require_bounds, require_dtypes, require_ranks, require_shapes
from aclnn.ops.terms import ByChip, DType, Shape
from aclnn.ops.training import present
from aclnn.ops.unary.real_math import sigmoid

_HALVES = ByChip("", from_a2="FLOAT16 BF16")
_WIDEST_PRE_ON_950, _WIDEST_POST_ON_A2 = 16384, 100000
_PRE_INPUTS = """Tensor x, Tensor phi, Tensor alpha, Tensor bias, Tensor? gammaOptional, double normEps = 1e-6,
    double hcEps = 1e-6"""
_PRE_OUTPUTS = """out Tensor hIn, out Tensor hPost, out Tensor? hRes, out Tensor? invRmsOptional,
    out Tensor? hMixOptional, out Tensor? hPreOptional"""


def _require_kernel(call: Composer) -> None:
    if call.chip.is_before_a2:
        raise kernel_refused(f"{call.chip.name} has no kernel for this operator, which needs an A2 or later")


def _require_streams(call: Composer, x: Operand) -> None:
    counts, unit = ((4, 6, 8), 16) if call.chip.is_950 else ((4,), 128)
    if x.shape[-2] not in counts or x.shape[-1] % unit:
        raise invalid(
            f"x has {x.shape[-2]} streams of {x.shape[-1]}, but {call.chip.name} takes "
            f"{' or '.join(map(str, counts))} streams of a multiple of {unit}"
        )


def _pre_shapes(x: Operand, mixes: int) -> list[Shape]:
    *tokens, streams, width = x.shape
    residual = (streams, streams) if mixes == streams * (streams + 2) else (mixes - 2 * streams,)
    return [(*tokens, *each) for each in ((width,), (streams,), residual, (), (mixes,), (streams,))]


def _pre_results(x: Operand, phi: Operand, alpha: Operand, *others: object) -> Results:
    first, post, residual, *saved = _pre_shapes(x, phi.shape[0])
    mixing = (DType.FLOAT, residual) if alpha.size == 3 else None
    return [(x.dtype, first), (DType.FLOAT, post), mixing, *((DType.FLOAT, each) for each in saved)]


def _check_pre(call: Composer, inputs: tuple[Any, ...], mode: int, outputs: tuple[Any, ...]) -> None:
    (x, phi, alpha, bias, gamma), (layer_input, post, residual, *saved) = inputs, outputs
    for each in (each for each in (x, phi, alpha, bias) if each.is_empty):
        raise invalid(f"{each.name} has shape {list(each.shape)}, but must not be empty")
    require_ranks((x, 3, 4), (phi, 2), (alpha, 1), (bias, 1), (gamma, 2))
    require_shapes((alpha, (3,), (2,)))
    mixes_residual, (streams, width) = alpha.size == 3, x.shape[-2:]
    if mixes_residual and not residual:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "hRes is null, but an alpha of 3 elements needs it")
    if any(saved) and not all(saved):
        raise invalid("invRmsOptional, hMixOptional and hPreOptional must all be given, or none")
    _require_streams(call, x)
    extras = [streams * streams] if call.chip.is_950 else [streams * streams, math.factorial(streams)]
    counts = [2 * streams + extra * mixes_residual for extra in extras]
    require_shapes(
        (phi, *((count, streams * width) for count in counts)),
        (bias, *((count,) for count in counts)),
        (gamma, (streams, width)),
    )
    written = layer_input, post, residual if mixes_residual else None, *saved
    require_shapes(*zip(written, _pre_shapes(x, phi.shape[0]), strict=True))
    if not (call.chip.is_950 or any(saved)) and (mixes_residual or x.rank == 3):
        raise undefined(f"hMixOptional is null, but on {call.chip.name} CANN reads its shape without a check")
    checks.require_one_dtype(call, ByChip("FLOAT16 BF16"), x, layer_input)
    require_dtypes(call, *((each, "FLOAT") for each in (*inputs[1:], *outputs[1:])))
    checks.require_plain_format(*present(*inputs, *outputs))
    require_bounds(("opImplMode", mode, 0, 1))
    _require_kernel(call)
    with refusing_with(kernel_refused):
        checks.require_shape(bias, phi.shape[:1])
        if call.chip.is_950:
            require_bounds(("the length of a stream", width, 16, _WIDEST_PRE_ON_950))


@operator(
    f"MhcPreV2({_PRE_INPUTS}, int64_t opImplMode = 0, {_PRE_OUTPUTS})",
    "transformer/mhc_pre_v2",
    {"x hIn": _HALVES},
    results=_pre_results,
    step=kernel("MhcPre"),
)
def mhc_pre_v2(call: Composer, *arguments: Any) -> None:
    """`aclnnMhcPre`, whose product the 950 takes in HF32 if `opImplMode` is 1."""
    inputs, (norm_epsilon, gate_epsilon, mode), outputs = arguments[:5], arguments[5:8], arguments[8:]
    _check_pre(call, inputs, mode, outputs)
    (x, phi, alpha, bias, gamma), (layer_input, post, residual, *saved) = inputs, outputs
    (streams, width), length = x.shape[-2:], phi.shape[1]
    values = call.read(x).reshape((x.size // length, streams, width))
    rows, weights = values.reshape((x.size // length, length)), call.read(phi).moved(0, 1)
    scales, shifts = call.read(alpha), call.read(bias)
    inverse_rms = (1 / sqrt((rows * rows).sum(1) / length + norm_epsilon)).stored()
    rows = rows * call.read(gamma).reshape((length,)) if gamma else rows
    cube = CubeMath.USE_HF32 if mode and call.chip.is_950 else CubeMath.KEEP_DTYPE
    mixes = matmul(*(as_multiplied(call.chip, cube, each, DType.FLOAT) for each in (rows, weights))).stored()

    def part(place: int, end: int) -> Array:
        normalised = mixes.sliced(1, place * streams, end) * inverse_rms
        return normalised * scales.sliced(0, place, place + 1) + shifts.sliced(0, place * streams, end)

    gates, post_gates = (sigmoid(part(0, streams)) + gate_epsilon).stored(), 2 * sigmoid(part(1, 2 * streams))
    call.write(layer_input, (gates.unsqueezed(2) * values).sum(1))
    if alpha.size == 3:
        call.write(post, post_gates)
        call.write(residual, part(2, phi.shape[0]))
    else:
        call.write(post, post_gates + gate_epsilon)
    for out, result in zip(present(*saved), (inverse_rms, mixes, gates), strict=False):
        call.write(out, result)


@operator(
    f"MhcPre({_PRE_INPUTS}, {_PRE_OUTPUTS})",
    "transformer/mhc_pre",
    {"x hIn": _HALVES},
    results=_pre_results,
    step=kernel("MhcPre"),
)
def mhc_pre(call: Composer, *arguments: Any) -> None:
    """A layer's input as a gated sum of each token's streams, with the weights that `aclnnMhcPost` needs after it.

    A token's streams are normalised as one row, and multiplied by `phi.T`. The result has a part for each element of
    `alpha`, which scales it before `bias` is added: the sigmoids of the first are the gates, twice those of the second
    `hPost`, and the third is `hRes`. With two parts, `hRes` is left alone. CANN's sources have a kernel for the A2 and
    A3, for which its manual lists none; there the three optional outputs are needed.
    """
    mhc_pre_v2.compose(call, *arguments[:7], 0, *arguments[7:])


@operator(
    "MhcPost(Tensor x, Tensor? hRes, Tensor hOut, Tensor hPost, out Tensor out)",
    "transformer/mhc_post",
    {"x hOut out": _HALVES},
    step=kernel("MhcPost"),
)
def mhc_post(
    call: Composer, x: Operand, residual: Operand | None, layer_output: Operand, post: Operand, out: Operand
) -> None:
    """Each token's next streams: `hRes.T @ x`, plus the layer's output `hOut` times that stream's weight in `hPost`.

    On the 950 `hRes` may be null, for the identity.
    """
    if not (residual or call.chip.is_950):
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, f"hRes is null, but is required on {call.chip.name}")
    checks.require_plain_format(x, out)
    checks.require_one_dtype(call, ByChip("FLOAT16 BF16"), x, layer_output, out)
    require_dtypes(call, (residual, "FLOAT"), (post, "FLOAT"))
    checks.require_rank(x, 3, 4)
    *tokens, streams, width = x.shape
    require_shapes(
        (residual, (*tokens, streams, streams)), (layer_output, (*tokens, width)), (post, x.shape[:-1]), (out, x.shape)
    )
    if x.is_empty:
        return
    _require_kernel(call)
    if not call.chip.is_950:
        with refusing_with(kernel_refused):
            _require_streams(call, x)
            require_bounds(("the length of a stream", width, 1, _WIDEST_POST_ON_A2))
    kept = matmul(call.read(residual).moved(-1, -2), call.read(x)) if residual else call.read(x)
    call.write(out, kept + call.read(post).unsqueezed(-1) * call.read(layer_output).unsqueezed(-2))
