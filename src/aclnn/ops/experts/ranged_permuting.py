"""Permuting tokens and back for expert parallelism, where a device holds only a range of the sorted rows.

The entry points are not public. That a null range gives the operator without one rests on the documentation.
"""

from typing import Any

from aclnn.ir.array import Array
from aclnn.ir.formulas import where
from aclnn.ir.structure import take
from aclnn.ops import Composer, Operand, Results, checks, operator, undefined
from aclnn.ops.experts import permuting
from aclnn.ops.experts.dispatch import sorted_by_expert
from aclnn.ops.experts.permuting import MOST_CHOSEN, MOST_SORTED, sum_gradients, weighted_sum
from aclnn.ops.experts.rows import flat_indices, rows_at
from aclnn.ops.failures import unchecked
from aclnn.ops.rules import (
    FLOATS_BEFORE_950,
    ONLY_A2_A3,
    are_empty,
    kernel,
    require_bounds,
    require_dtypes,
    require_given,
    require_ranks,
    require_shapes,
)
from aclnn.ops.terms import INDICES, LARGEST_INT32, DType, Shape
from aclnn.ops.training import clear

_FLOATS = FLOATS_BEFORE_950


def _ends(span: Shape) -> tuple[int, int]:
    require_bounds(("the length of rangeOptional", len(span), 2, 2))
    return span[0], span[1]


def _local(call: Composer, places: Operand, start: int, end: int) -> Array:
    """Counted from the range's start, and negative outside it."""
    indices = flat_indices(call, places)
    return where(indices < end, indices - start, -1)


def _height(span: Shape, choices: int) -> int:
    return span[1] - span[0] + (0 if span[1] > span[0] else choices)


def _permuted_results(
    tokens: Operand, chosen: Operand, probs: object, span: Shape | None, wanted: int, is_padded: bool
) -> Results:
    height = permuting.kept_rows(chosen.size, wanted) if span is None else _height(span, chosen.size)
    return [(tokens.dtype, (height, *tokens.shape[1:])), (DType.INT32, (chosen.size,)), (tokens.dtype, (height,))]


@operator(
    """MoeTokenPermuteWithEp(Tensor tokens, Tensor indices, Tensor? probsOptional, IntArray? rangeOptional,
    int64_t numOutTokens = 0, bool paddedMode = false, out const dense Tensor permuteTokensOut,
    out const dense Tensor sortedIndicesOut, out const dense Tensor permuteProbsOut)""",
    "transformer/moe_token_permute_with_ep",
    {"tokens probsOptional permuteTokensOut permuteProbsOut": _FLOATS, "indices": INDICES},
    results=_permuted_results,
    step=None,
)
def moe_token_permute_with_ep(call: Composer, tokens: Operand, chosen: Operand, *rest: Any) -> None:
    """The rows of `aclnnMoeTokenPermute` from `rangeOptional[0]` up to `rangeOptional[1]`, and the weight of each.

    `sortedIndicesOut` counts among all rows. Without a range it is that operator, and ignores the weights.
    """
    probs, span, wanted, is_padded, out, places, probs_out = rest
    checks.require_kernel(call, _FLOATS, ONLY_A2_A3)
    if span is None:
        permuting.moe_token_permute.compose(call, tokens, chosen, wanted, is_padded, out, places)
        return clear(call, probs_out)
    alike = ((each, tokens.dtype) for each in (probs, out, probs_out))
    require_dtypes(call, (tokens, _FLOATS), (chosen, INDICES), (places, "INT32"), *alike)
    if are_empty(out, places, probs_out):
        return None
    with checks.during_tiling():
        start, end = _ends(span)
        require_ranks((tokens, *range(2, checks.MOST_AXES + 1)), (chosen, 1, 2))
        require_bounds(
            ("paddedMode", int(is_padded), 0, 0),
            ("the number of experts for a token", (*chosen.shape, 1)[1], 1, MOST_CHOSEN),
            ("the size of indices", chosen.size, 0, MOST_SORTED),
            *((f"rangeOptional[{place}]", bound, 0, chosen.size) for place, bound in enumerate((start, end))),
        )
        height = _height(span, chosen.size)
        require_shapes(
            *((chosen, (tokens.shape[0], *chosen.shape[1:])), (probs, chosen.shape), (places, (chosen.size,))),
            *((out, (height, *tokens.shape[1:])), (probs and probs_out, (height,))),
        )
    if start + height > chosen.size:
        raise undefined(f"rangeOptional is {list(span)}, so a card leaves the last rows of {out.name} unwritten")
    values, dispatch = call.view(tokens), sorted_by_expert(call, chosen, (chosen.size,), 0)
    choices = dispatch.order.sliced(0, start, start + height)
    weights = take(call.view(probs).reshape((probs.size,)), 0, choices) if probs else None
    call.launch(kernel("MoeTokenPermuteWithEp"), tokens.dtype)
    call.write(out, take(values, 0, choices / (chosen.size // chosen.shape[0])))
    call.write(places, dispatch.places)
    return clear(call, probs_out) if weights is None else call.write(probs_out, weights)


def _checked_places(call: Composer, rows: Operand, places: Operand, k: int, span: Shape, sums: Operand) -> Array:
    """By token and choice."""
    with checks.during_tiling():
        require_bounds(("numTopk", k, 1, LARGEST_INT32))
        require_ranks((rows, 2))
    with unchecked():
        start, end = _ends(span)
        tokens = places.size // k
        require_shapes((places, (tokens * k,)), (sums, (tokens, rows.shape[1])))
    return _local(call, places, start, end).reshape((tokens, k))


def _permuted_gradients(grad: Operand, places: Operand, by_prob: object, k: int, *rest: object) -> Results:
    return [(grad.dtype, (places.size // k, width)) for width in (grad.shape[1], k)]


@operator(
    """MoeTokenPermuteWithEpGrad(Tensor permutedTokensOutputGrad, Tensor sortedIndices,
    Tensor? permutedProbsOutputGradOptional, int64_t numTopk, IntArray? rangeOptional, bool paddedMode = false,
    out const dense Tensor tokenGradOut, out const dense Tensor probsGradOut)""",
    "transformer/moe_token_permute_with_ep_grad",
    {"permutedTokensOutputGrad permutedProbsOutputGradOptional tokenGradOut probsGradOut": _FLOATS},
    results=_permuted_gradients,
    step=None,
)
def moe_token_permute_with_ep_grad(call: Composer, grad: Operand, places: Operand, *rest: Any) -> None:
    """The gradients of `aclnnMoeTokenPermuteWithEp`'s tokens and weights."""
    by_prob, k, span, is_padded, out, probs_out = rest
    checks.require_kernel(call, _FLOATS, ONLY_A2_A3)
    if span is None:
        permuting.moe_token_permute_grad.compose(call, grad, places, k, is_padded, out)
        return clear(call, probs_out)
    require_dtypes(call, (grad, _FLOATS), (places, "INT32"), *((x, grad.dtype) for x in (by_prob, out, probs_out)))
    if are_empty(out, probs_out):
        return None
    with checks.during_tiling():
        require_ranks((by_prob, 1))
    indices = _checked_places(call, grad, places, k, span, out)
    with unchecked():
        require_shapes((by_prob, grad.shape[:1]), (by_prob and probs_out, indices.shape, (indices.size,)))
    sums = weighted_sum(call.view(grad), indices, None)
    weights = rows_at(call.view(by_prob), indices) if by_prob else None
    call.launch(kernel("MoeTokenPermuteWithEpGrad"), grad.dtype)
    call.write(out, sums)
    return clear(call, probs_out) if weights is None else call.write(probs_out, weights)


def _sum_results(rows: Operand, places: Operand, probs: Operand | None, k: int, span: object, *rest: object) -> Results:
    return [(rows.dtype, (probs.shape[0] if probs else places.size // (1 if span is None else k), rows.shape[1]))]


@operator(
    """MoeTokenUnpermuteWithEp(Tensor permutedTokens, Tensor sortedIndices, Tensor? probsOptional, int64_t numTopk,
    IntArray? rangeOptional, bool paddedMode = false, IntArray? restoreShapeOptional, out const dense Tensor out)""",
    "transformer/moe_token_unpermute_with_ep",
    {"permutedTokens probsOptional out": _FLOATS},
    results=_sum_results,
    step=None,
)
def moe_token_unpermute_with_ep(call: Composer, rows: Operand, places: Operand, *rest: Any) -> None:
    """`aclnnMoeTokenUnpermute`, where `permutedTokens` has only the rows in the range, and the others add nothing."""
    probs, k, span, is_padded, shape, out = rest
    checks.require_kernel(call, _FLOATS, ONLY_A2_A3)
    if span is None:
        permuting.moe_token_unpermute.compose(call, rows, places, probs, is_padded, shape, out)
        return
    require_dtypes(call, (rows, _FLOATS), (places, "INT32"), (probs, _FLOATS), (out, rows.dtype))
    if out.is_empty:
        return
    if probs:
        with checks.during_tiling():
            require_bounds(("numTopk", k, 1, MOST_CHOSEN))
            require_shapes((probs, (places.size // k, k)), (places, (probs.size,)))
    indices = _checked_places(call, rows, places, k, span, out)
    sums = weighted_sum(call.view(rows), indices, call.read(probs) if probs else None)
    call.launch(kernel("MoeTokenUnpermuteWithEp"), rows.dtype)
    call.write(out, sums)


def _clipped(span: Shape | None, choices: int) -> list[int]:
    """As the ends of a slice."""
    return [
        min(max(end + choices if end < 0 else end, 0), choices) for end in _ends((0, choices) if span is None else span)
    ]


def _sum_gradients(grad: Operand, places: Operand, rows: Operand | None, probs: Operand | None, *rest: Any) -> Results:
    start, end = _clipped(rest[2], places.size)
    by_weight = (probs.dtype, probs.shape) if probs else (grad.dtype, (grad.shape[0], rest[3]))
    return [(grad.dtype, rows.shape if rows else (end - start, grad.shape[1])), by_weight]


@operator(
    """MoeTokenUnpermuteWithEpGrad(Tensor unpermutedTokensGrad, Tensor sortedIndices, Tensor? permutedTokensOptional,
    Tensor? probsOptional, bool paddedMode = false, IntArray? restoreShapeOptional, IntArray? rangeOptional,
    int64_t topkNum = 1, out const dense Tensor permutedTokensGradOut, out const dense Tensor probsGradOut)""",
    "transformer/moe_token_unpermute_with_ep_grad",
    {"unpermutedTokensGrad permutedTokensOptional probsOptional permutedTokensGradOut probsGradOut": _FLOATS},
    results=_sum_gradients,
    step=kernel("MoeTokenUnpermuteWithEpGrad"),
)
def moe_token_unpermute_with_ep_grad(call: Composer, grad: Operand, places: Operand, *rest: Any) -> None:
    """The gradients of `aclnnMoeTokenUnpermuteWithEp`'s rows and weights. The range counts as a slice does."""
    rows, probs, _, _, span, k, rows_out, probs_out = rest
    checks.require_kernel(call, _FLOATS, ONLY_A2_A3)
    require_dtypes(
        call,
        *((grad, _FLOATS), (places, "INT32"), (rows, grad.dtype), (probs, _FLOATS), (rows_out, grad.dtype)),
        (probs_out, probs.dtype if probs else _FLOATS),
    )
    if are_empty(rows_out, probs_out):
        return None
    k = probs.shape[-1] if probs and probs.rank else k
    with checks.during_tiling():
        require_ranks((places, 1))
        start, end = _clipped(span, places.size)
        require_bounds(
            *((f"the size of {each.name}", each.size, 1, 1 << 62) for each in (grad, rows or places)),
            *(("the number of experts for a token", k, 1, MOST_CHOSEN), ("the range's start", start, 0, end)),
        )
    with unchecked():
        require_given("by probsOptional", permutedTokensOptional=rows or not probs)
        require_ranks((grad, 2), (rows_out, 2))
        tokens, width = grad.shape
        require_shapes(
            *((places, (tokens * k,)), (rows_out, (rows_out.shape[0], width)), (rows, rows_out.shape)),
            *((each, (tokens, k)) for each in (probs, probs and probs_out)),
        )
    by_row, by_weight = sum_gradients(call, grad, _local(call, places, start, end), k, rows, probs, rows_out.shape[0])
    call.write(rows_out, by_row)
    return clear(call, probs_out) if by_weight is None else call.write(probs_out, by_weight)
