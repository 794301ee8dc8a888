"""aclnnMoeTokenPermute and Unpermute, with their gradients. The 950 hands each to a kernel of the routing operators."""

from contextlib import AbstractContextManager

from aclnn.ir.array import Array
from aclnn.ir.structure import take
from aclnn.ops import AclnnError, Composer, Operand, Results, Status, checks, invalid, operator
from aclnn.ops.experts.dispatch import sorted_by_expert
from aclnn.ops.experts.init_routing import Options, check_sorting
from aclnn.ops.experts.rows import flat_indices, inverse, kept, rows_at
from aclnn.ops.failures import unchecked
from aclnn.ops.rules import (
    FLOATS_FROM_A2,
    FLOATS_WITH_310P,
    FROM_A2,
    WITH_310P,
    are_empty,
    kernel,
    require_bounds,
    require_dtypes,
    require_ranks,
    require_shapes,
)
from aclnn.ops.terms import INDICES, LARGEST_INT32, ByChip, DType, Family, Shape
from aclnn.ops.training import clear

MOST_CHOSEN, MOST_SORTED = 512, (1 << 24) - 2
_TOKENS = ByChip("", from_a2="FLOAT FLOAT16 BF16 INT8")
_WIDTH_STEP_310P, _WIDEST_310P = 128, 10240


def _launch(call: Composer, name: str, on_950: str, first: Operand) -> None:
    call.launch(kernel(on_950 if call.chip.is_950 else name), first.dtype)


def _checked_on_950(call: Composer) -> AbstractContextManager[None]:
    """For shapes that the earlier chips' tilings take on trust."""
    return checks.during_tiling() if call.chip.is_950 else unchecked()


def _require_unpadded(call: Composer, is_padded: bool) -> None:
    if is_padded and call.chip.is_950:
        raise invalid(f"paddedMode is true, which {call.chip.name} does not take")


def _most_chosen(call: Composer) -> int:
    return LARGEST_INT32 if call.chip.is_950 else MOST_CHOSEN


def weighted_sum(rows: Array, places: Array, weights: Array | None) -> Array:
    """Over each token's choices. A row with the weight 0 is not read, so it may hold anything."""
    terms = rows_at(rows, places).to(DType.FLOAT)
    return (terms if weights is None else kept(weights.differs(0), terms) * weights.unsqueezed(2)).sum(1)


def sum_gradients(
    call: Composer, grad: Operand, places: Array, k: int, rows: Operand | None, weights: Operand | None, height: int
) -> tuple[Array, Array | None]:
    """Of `weighted_sum`'s `height` rows, and of its weights."""
    grads, choices = call.read(grad), inverse(places, height)
    by_row = take(grads, 0, choices / k)
    if not (weights and rows):
        return kept(choices >= 0, by_row), None
    by_row = by_row * take(call.read(weights).reshape((weights.size, 1)), 0, choices)
    by_weight = (rows_at(call.read(rows), places.reshape(weights.shape)) * grads.unsqueezed(1)).sum(2)
    return kept(choices >= 0, by_row), by_weight


def kept_rows(choices: int, wanted: int) -> int:
    return min(wanted, choices) if wanted > 0 else max(choices + wanted, 0)


def _permuted_results(tokens: Operand, chosen: Operand, wanted: int, is_padded: bool) -> Results:
    return [(tokens.dtype, (kept_rows(chosen.size, wanted), *tokens.shape[1:])), (DType.INT32, (chosen.size,))]


@operator(
    """MoeTokenPermute(Tensor tokens, Tensor indices, int64_t numOutTokens = 0, bool paddedMode = false,
    out const dense Tensor permuteTokensOut, out const dense Tensor sortedIndicesOut)""",
    "transformer/moe_token_permute",
    {"tokens permuteTokensOut": _TOKENS, "indices": INDICES},
    results=_permuted_results,
    step=None,
)
def moe_token_permute(
    call: Composer, tokens: Operand, chosen: Operand, wanted: int, is_padded: bool, out: Operand, places: Operand
) -> None:
    """A copy of each token for each of its experts, sorted by expert, and the row that each choice went to.

    `numOutTokens` cuts the rows short as the end of a slice does, but 0 keeps all. No chip takes `paddedMode`. INT8 on
    the 950 rests on the documentation.
    """
    _require_unpadded(call, is_padded)
    checks.require_kernel(call, _TOKENS, FROM_A2)
    require_dtypes(call, (tokens, _TOKENS), (chosen, INDICES), (out, tokens.dtype), (places, "INT32"))
    if are_empty(out, places):
        return
    rows = kept_rows(chosen.size, wanted)
    with checks.during_tiling():
        if call.chip.is_950:
            check_sorting(call, tokens, chosen, Options(wanted), out, places)
        else:
            require_ranks((tokens, *range(2, checks.MOST_AXES + 1)), (chosen, 1, 2))
            require_bounds(
                ("paddedMode", int(is_padded), 0, 0),
                ("the number of experts for a token", (*chosen.shape, 1)[1], 0, MOST_CHOSEN),
                ("the size of indices", chosen.size, 0, MOST_SORTED),
            )
            choices = tokens.shape[0], *chosen.shape[1:]
            require_shapes((chosen, choices), (out, (rows, *tokens.shape[1:])), (places, (chosen.size,)))
    values, dispatch = call.view(tokens), sorted_by_expert(call, chosen, (rows,), 0)
    _launch(call, "MoeTokenPermute", "MoeInitRoutingV2", tokens)
    call.write(out, take(values, 0, dispatch.tokens))
    call.write(places, dispatch.places)


def _check_sum(call: Composer, rows: Operand, places: Operand, k: int, weights: Operand | None, sums: Operand) -> None:
    with checks.during_tiling():
        require_bounds(("the number of experts for a token", k, 1, _most_chosen(call)))
    with _checked_on_950(call):
        tokens = places.size // k
        require_shapes(
            *((rows, (*(rows.shape or (1,))[:1], *sums.shape[-1:])), (places, (tokens * k,))),
            *((weights, (tokens, k)), (sums, (tokens, *rows.shape[-1:]))),
        )


def _choices(weights: Operand | None) -> int:
    return weights.shape[-1] if weights and weights.rank else 1


@operator(
    """MoeTokenPermuteGrad(Tensor permutedOutputGrad, Tensor sortedIndices, int64_t numTopk, bool paddedMode = false,
    out dense Tensor out)""",
    "transformer/moe_token_permute_grad",
    {"permutedOutputGrad out": FLOATS_FROM_A2},
    results=lambda grad, places, k, is_padded: [(grad.dtype, (places.size // k, grad.shape[1]))],
    step=None,
)
def moe_token_permute_grad(
    call: Composer, grad: Operand, places: Operand, k: int, is_padded: bool, out: Operand
) -> None:
    """The gradient of `aclnnMoeTokenPermute`'s tokens: for each, the sum of the rows that it went to."""
    _require_unpadded(call, is_padded)
    checks.require_kernel(call, FLOATS_FROM_A2, FROM_A2)
    require_dtypes(call, (grad, FLOATS_FROM_A2), (places, "INT32"), (out, grad.dtype))
    if not out.is_empty:
        _check_sum(call, grad, places, k, None, out)
        sums = weighted_sum(call.view(grad), flat_indices(call, places).reshape((out.shape[0], k)), None)
        _launch(call, "MoeTokenPermuteGrad", "MoeInitRoutingV2Grad", grad)
        call.write(out, sums)


@operator(
    """MoeTokenUnpermute(Tensor permutedTokens, Tensor sortedIndices, Tensor? probsOptional, bool paddedMode = false,
    IntArray? restoreShapeOptional, out dense Tensor out)""",
    "transformer/moe_token_unpermute",
    {"permutedTokens probsOptional out": FLOATS_WITH_310P},
    results=lambda rows, places, probs, *_: [(rows.dtype, (places.size // _choices(probs), rows.shape[1]))],
    step=None,
)
def moe_token_unpermute(
    call: Composer, rows: Operand, places: Operand, probs: Operand | None, is_padded: bool, shape: Shape, out: Operand
) -> None:
    """For each token, the sum of its rows times their `probsOptional`; without those, each token has one row.

    The sum is made in FLOAT. A row outside `permutedTokens`, or with the weight 0, adds nothing. The limit of 512
    experts for a token before the 950, and the 310P's multiple of 128 columns, rest on the documentation.
    """
    _require_unpadded(call, is_padded)
    checks.require_kernel(call, FLOATS_WITH_310P, WITH_310P)
    require_dtypes(call, (rows, FLOATS_WITH_310P), (places, "INT32"), (probs, FLOATS_WITH_310P), (out, rows.dtype))
    if out.is_empty:
        return
    _check_sum(call, rows, places, k := _choices(probs), probs, out)
    tokens, width = out.shape
    if call.chip.family is Family.ASCEND310P and (width % _WIDTH_STEP_310P or width >= _WIDEST_310P):
        needs = f"a multiple of {_WIDTH_STEP_310P} below {_WIDEST_310P}"
        raise checks.tiling_failed(f"{rows.name} has rows of {width}; {call.chip.name} needs {needs}")
    values, indices = call.view(rows), flat_indices(call, places).reshape((tokens, k))
    sums = weighted_sum(values, indices, call.read(probs) if probs else None)
    _launch(call, "MoeTokenUnpermute", "MoeFinalizeRoutingV2", rows)
    call.write(out, sums)


def _gradient_results(
    rows: Operand | None, grad: Operand, places: Operand, probs: Operand | None, *_: object
) -> Results:
    shape = rows.shape if rows else (places.size, grad.shape[1])
    return [(grad.dtype, shape), (probs.dtype, probs.shape) if probs else (grad.dtype, (places.size, 1))]


@operator(
    """MoeTokenUnpermuteGrad(Tensor? permuteTokens, Tensor unpermutedTokensGrad, Tensor sortedIndices,
    Tensor? probsOptional, bool paddedMode = false, IntArray? restoreShapeOptional,
    out dense Tensor permutedTokensGradOut, out dense Tensor probsGradOut)""",
    "transformer/moe_token_unpermute_grad",
    {"permuteTokens unpermutedTokensGrad probsOptional permutedTokensGradOut probsGradOut": FLOATS_FROM_A2},
    results=_gradient_results,
    step=None,
)
def moe_token_unpermute_grad(
    call: Composer,
    rows: Operand | None,
    grad: Operand,
    places: Operand,
    probs: Operand | None,
    is_padded: bool,
    shape: Shape,
    rows_out: Operand,
    probs_out: Operand,
) -> None:
    """The gradients of `aclnnMoeTokenUnpermute`'s rows and weights.

    Without weights, `permuteTokens` may be null before the 950, as torch_npu has it from CANN 9.1 on.
    """
    _require_unpadded(call, is_padded)
    if not rows and (probs or call.chip.is_950):
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "permuteTokens is null, but a tensor is required here")
    checks.require_kernel(call, FLOATS_FROM_A2, FROM_A2)
    require_dtypes(
        call,
        *(
            (grad, FLOATS_FROM_A2),
            (rows, grad.dtype),
            (places, "INT32"),
            (probs, FLOATS_FROM_A2),
            (rows_out, grad.dtype),
        ),
        (probs_out, probs.dtype if probs else FLOATS_FROM_A2),
    )
    if are_empty(rows_out, probs_out):
        return
    _check_sum(call, rows_out, places, k := _choices(probs), probs, grad)
    with checks.during_tiling():
        require_bounds(*((f"the size of {each.name}", each.size, 1, 1 << 62) for each in (grad, rows_out)))
    with _checked_on_950(call):
        require_shapes((rows, rows_out.shape), (probs_out, probs.shape if probs else probs_out.shape))
    by_row, by_weight = sum_gradients(call, grad, flat_indices(call, places), k, rows, probs, rows_out.shape[0])
    _launch(call, "MoeTokenUnpermuteGrad", "MoeFinalizeRoutingV2Grad", grad)
    call.write(rows_out, by_row)
    clear(call, probs_out) if by_weight is None else call.write(probs_out, by_weight)
