"""Permuting and unpermuting by a routing map, which has a truth for each token and expert.

Without padding, each token has the same number of choices, and the indices give each choice's row. With it, each
expert has the same number of rows, and the indices give each row's token.
"""

from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import argsort, compacted, gather, take
from aclnn.ops import AclnnError, Composer, Operand, Results, Status, checks, kernel_refused, operator
from aclnn.ops.experts.permuting import MOST_CHOSEN, MOST_SORTED, weighted_sum
from aclnn.ops.experts.rows import flat_indices, inverse, kept, placed, rows_at, summed_into
from aclnn.ops.failures import failing_as, refusing_with, unchecked
from aclnn.ops.rules import (
    FLOATS_FROM_A2,
    FROM_A2,
    are_empty,
    kernel,
    require_bounds,
    require_dtypes,
    require_given,
    require_ranks,
    require_shapes,
)
from aclnn.ops.terms import LARGEST_INT32, DType, Shape

_MAPS = "INT8 BOOL"


def _is_routed(call: Composer, routing: Operand) -> Array:
    return call.read(routing).differs(0)


def _ranks(is_routed: Array) -> Array:
    """Each true place's number along the last axis, and -1 for the others."""
    return where(is_routed, is_routed.to(DType.INT64).scan(Op.ADD, -1) - 1, -1)


def _rows_by_expert(is_routed: Array) -> Array:
    """By token and expert: the row."""
    tokens, experts = is_routed.shape
    return _ranks(is_routed.moved(0, 1).reshape((is_routed.size,))).reshape((experts, tokens)).moved(0, 1)


def _seated(by_token: Array, seats: Array) -> Array:
    """A value for each token and expert, as one for each row. `seats` has the tokens of each expert."""
    return gather(by_token.moved(0, 1), 1, seats).reshape((seats.size,))


def _by_token(by_row: Array, seats: Array, tokens: int) -> Array:
    """The reverse, with zeros where a token has no row."""
    return placed(tokens, seats, by_row.reshape(seats.shape)).moved(0, 1)


def _seats(indices: Array, experts: int) -> Array:
    return indices.reshape((experts, indices.size // experts))


def _row_count(routing: Operand, wanted: int, pads: bool) -> int:
    return wanted - wanted % (routing.shape[pads] or 1)


def _permuted_results(tokens: Operand, routing: Operand, probs: Operand | None, wanted: int, pads: bool) -> Results:
    rows = _row_count(routing, wanted, pads)
    return [
        (tokens.dtype, (rows, *tokens.shape[1:])),
        (probs.dtype, (rows,)) if probs else None,
        (DType.INT32, (rows,)),
    ]


def _weights_for(tokens: Operand) -> str:
    return f"{tokens.dtype.name} FLOAT" if tokens.dtype is DType.BF16 else tokens.dtype.name


_NOTE = "The 950, and FLOAT weights for BF16 tokens, rest on the documentation, which is newer than the source."


@operator(
    """MoeTokenPermuteWithRoutingMap(Tensor tokens, Tensor routingMap, Tensor? probsOptional, int64_t numOutTokens,
    bool dropAndPad = false, out Tensor permuteTokensOut, out Tensor? permuteProbsOutOptional,
    out Tensor sortedIndicesOut)""",
    "transformer/moe_token_permute_with_routing_map",
    {"tokens probsOptional permuteTokensOut permuteProbsOutOptional": FLOATS_FROM_A2},
    results=_permuted_results,
    step=kernel("MoeTokenPermuteWithRoutingMap"),
    doc=f"""The tokens of each expert in turn, and their weights.

    `sortedIndicesOut` has the row of each token's choices, or -1 for one that it does not use. With `dropAndPad`, each
    expert gets as many rows, filled up with tokens that did not choose it, and the indices give each row's token.
    {_NOTE}""",
)
def moe_token_permute_with_routing_map(
    call: Composer,
    x: Operand,
    routing: Operand,
    probs: Operand | None,
    wanted: int,
    pads: bool,
    out: Operand,
    probs_out: Operand | None,
    indices_out: Operand,
) -> None:
    with failing_as(Status.ACLNN_ERR_PARAM_NULLPTR):
        require_given("beside probsOptional", permuteProbsOutOptional=probs_out or not probs)
    require_dtypes(
        call,
        *((x, FLOATS_FROM_A2), (routing, _MAPS), (out, x.dtype), (indices_out, "INT32"), (probs, _weights_for(x))),
        (probs_out, probs.dtype if probs else FLOATS_FROM_A2),
    )
    require_ranks((routing, 2), (probs, 2))
    (tokens, experts), rows = routing.shape, _row_count(routing, wanted, pads)
    require_bounds(
        ("numOutTokens", wanted, 0, routing.size),
        ("the longer side of routingMap", max(tokens, experts), 0, MOST_SORTED),
        *((f"the length of {each.name}", (*each.shape, 0)[0], rows, rows) for each in (out, probs_out) if each),
    )
    if routing.is_empty or out.is_empty:
        return
    with refusing_with(kernel_refused):
        require_bounds(("the number of experts for a token", 1 if pads else rows // tokens, 1, MOST_CHOSEN))
        require_shapes(
            *((x, (tokens, *(x.shape[1:] or (1,)))), (probs, routing.shape), (out, (rows, *x.shape[1:]))),
            *((probs_out, (rows,)), (indices_out, (rows,))),
        )
    values, is_routed = call.view(x), _is_routed(call, routing)
    if pads:
        seats = argsort((~is_routed).to(DType.INT8).moved(0, 1)).sliced(1, 0, rows // experts).stored()
        sources = indices = seats.reshape((rows,))
    else:
        places = _rows_by_expert(is_routed).stored()
        sources = placed(rows, places.reshape((places.size,)), iota((places.size,), 0) / experts, -1)
        indices = placed(rows // tokens, _ranks(is_routed), places, -1)
    if probs and probs_out:
        weights = call.view(probs)
        if pads:
            weights = _seated(weights, seats)
        else:
            weights = compacted(weights.moved(0, 1), is_routed.moved(0, 1)).stored().sliced(0, 0, rows)
        call.write(probs_out, weights)
    call.write(out, rows_at(values, sources))
    call.write(indices_out, indices)


def _permute_gradient_results(
    grad: Operand, probs: Operand | None, indices: Operand, routing: object, experts: int, tokens: int, pads: bool
) -> Results:
    return [(grad.dtype, (tokens, grad.shape[1])), (probs.dtype, (tokens, experts)) if probs else None]


@operator(
    """MoeTokenPermuteWithRoutingMapGrad(Tensor permutedTokenOutputGrad, Tensor? permutedProbsOutputGradOptional,
    Tensor sortedIndices, Tensor? routingMapOptional, int64_t numExperts, int64_t tokensNum, bool dropAndPad = false,
    out Tensor tokensGradOut, out Tensor? probsGradOutOptional)""",
    "transformer/moe_token_permute_with_routing_map_grad",
    {"permutedTokenOutputGrad permutedProbsOutputGradOptional tokensGradOut probsGradOutOptional": FLOATS_FROM_A2},
    results=_permute_gradient_results,
    step=kernel("MoeTokenPermuteWithRoutingMapGrad"),
    doc=f"The gradients of `aclnnMoeTokenPermuteWithRoutingMap`'s tokens and weights.\n\n{_NOTE}",
)
def moe_token_permute_with_routing_map_grad(
    call: Composer,
    grad: Operand,
    probs: Operand | None,
    listed: Operand,
    routing: Operand | None,
    experts: int,
    tokens: int,
    pads: bool,
    out: Operand,
    probs_out: Operand | None,
) -> None:
    require_bounds(("numExperts", experts, 1, LARGEST_INT32), ("tokensNum", tokens, 1, LARGEST_INT32))
    with failing_as(Status.ACLNN_ERR_PARAM_NULLPTR):
        require_given("beside the weights' gradient", routingMapOptional=routing or not probs)
    require_dtypes(call, (grad, FLOATS_FROM_A2), (probs, _weights_for(grad)), (routing, _MAPS), (listed, "INT32"))
    require_ranks((grad, 2), (routing, 2), (probs, 1))
    if grad.is_empty or out.is_empty:
        return
    rows, width = grad.shape
    with refusing_with(kernel_refused):
        require_dtypes(call, (out, grad.dtype), (probs and probs_out, probs.dtype if probs else FLOATS_FROM_A2))
        require_bounds(("the number of experts for a token", 1 if pads else listed.size // tokens, 1, MOST_CHOSEN))
    with unchecked():
        whole = (rows - rows % experts * bool(probs)) if pads else listed.size - listed.size % tokens
        require_shapes(
            *((listed, (whole,)), (grad, (whole if pads else rows, width)), (out, (tokens, width)), (probs, (rows,))),
            *((probs and each, (tokens, experts)) for each in (routing, probs_out)),
        )
    grads, indices = call.read(grad), flat_indices(call, listed)
    if probs and probs_out and routing:
        if pads:
            call.write(probs_out, _by_token(call.read(probs), _seats(indices, experts), tokens))
        else:
            call.write(probs_out, rows_at(call.read(probs), _rows_by_expert(_is_routed(call, routing))))
    by_choice = None if pads else indices.reshape((tokens, indices.size // tokens))
    call.write(out, summed_into(tokens, indices, grads) if by_choice is None else weighted_sum(grads, by_choice, None))


def _unpermuted_results(
    rows: Operand, listed: Operand, routing: object, probs: Operand | None, pads: bool, shape: Shape | None
) -> Results:
    tokens = probs.shape[0] if probs else (shape or ())[0]
    indices = DType.INT32, listed.shape
    return [(rows.dtype, (tokens, rows.shape[1])), indices, indices, (probs.dtype, listed.shape) if probs else None]


@operator(
    """MoeTokenUnpermuteWithRoutingMap(Tensor permutedTokens, Tensor sortedIndices, Tensor? routingMapOptional,
    Tensor? probsOptional, bool paddedMode = false, IntArray? restoreShapeOptional, out Tensor unpermutedTokens,
    out Tensor? outIndex, out Tensor? permuteTokenId, out Tensor? permuteProbs)""",
    "transformer/moe_token_unpermute_with_routing_map",
    {"permutedTokens probsOptional unpermutedTokens permuteProbs": FLOATS_FROM_A2},
    results=_unpermuted_results,
    step=kernel("MoeTokenUnpermuteWithRoutingMap"),
    doc=f"""For each token, the sum of its rows, each times the token's weight for that expert.

    `outIndex` and `permuteTokenId` are the rows and their tokens, sorted by token, though a card writes them only with
    `paddedMode`. `permuteProbs` has the weight for each index. {_NOTE}""",
)
def moe_token_unpermute_with_routing_map(
    call: Composer,
    x: Operand,
    listed: Operand,
    routing: Operand | None,
    probs: Operand | None,
    pads: bool,
    shape: Shape | None,
    out: Operand,
    order_out: Operand | None,
    tokens_out: Operand | None,
    probs_out: Operand | None,
) -> None:
    if not probs and shape is None:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "restoreShapeOptional is null, but so is probsOptional")
    require_dtypes(
        call,
        *(
            (x, FLOATS_FROM_A2),
            (probs, FLOATS_FROM_A2),
            (probs and probs_out, probs.dtype if probs else FLOATS_FROM_A2),
            (out, x.dtype),
        ),
        *((each, "INT32") for each in (listed, order_out, tokens_out)),
    )
    require_ranks((x, 2), (listed, 1), (out, 2))
    if x.is_empty or listed.is_empty or out.is_empty:
        return
    tokens, k = out.shape[0], listed.size // out.shape[0]
    with refusing_with(kernel_refused):
        require_dtypes(call, (routing, _MAPS), (probs, _weights_for(x)))
        require_ranks((probs, 2))
        experts = probs.shape[1] if probs else 1
        require_bounds(
            ("the number of experts for a token", 1 if pads else k, 1, MOST_CHOSEN),
            ("the number of experts", experts, 1, LARGEST_INT32),
        )
    with unchecked():
        require_given("beside probsOptional", routingMapOptional=routing or pads or not probs)
        require_shapes(
            *((out, (tokens, x.shape[1])), (probs, (tokens, experts)), (probs and routing, (tokens, experts))),
            (listed, (x.shape[0] - x.shape[0] % experts if pads else tokens * k,)),
            (x, (listed.size if pads else x.shape[0], x.shape[1])),
            *((each, listed.shape) for each in (order_out, tokens_out, probs and probs_out)),
        )
    values, indices, weights = call.read(x), flat_indices(call, listed), None
    if pads:
        if probs:
            weights = _seated(call.read(probs), _seats(indices, experts)).stored()
            values = (values * weights.unsqueezed(1)).rounded(x.dtype)
        order = argsort(indices).stored()
        sums, owners = summed_into(tokens, indices, values), take(indices, 0, order)
    else:
        if probs and routing:
            weights = placed(k, _ranks(_is_routed(call, routing)), call.read(probs))
        sums = weighted_sum(values, indices.reshape((tokens, k)), weights)
        order, owners = indices, iota(indices.shape, 0) / k
    for each, result in ((out, sums), (order_out, order), (tokens_out, owners), (probs_out, weights)):
        if each and result is not None:
            call.write(each, result)


def _unpermute_gradient_results(
    grad: Operand, order: Operand, owners: Operand, routing: object, rows: object, probs: Operand | None, *_: object
) -> Results:
    return [(grad.dtype, (order.size, grad.shape[1])), (probs.dtype, probs.shape) if probs else None]


@operator(
    """MoeTokenUnpermuteWithRoutingMapGrad(Tensor unpermutedTokensGrad, Tensor outIndex, Tensor permuteTokenId,
    Tensor? routingMapOptional, Tensor? permutedTokensOptional, Tensor? probsOptional, bool dropAndPad = false,
    IntArray? restoreShapeOptional, out const dense Tensor permutedTokensGradOut,
    out const dense Tensor? probsGradOutOptional)""",
    "transformer/moe_token_unpermute_with_routing_map_grad",
    {
        "unpermutedTokensGrad permutedTokensOptional probsOptional": FLOATS_FROM_A2,
        "permutedTokensGradOut probsGradOutOptional": FLOATS_FROM_A2,
    },
    results=_unpermute_gradient_results,
    step=kernel("MoeTokenUnpermuteWithRoutingMapGrad"),
    doc=f"""The gradients of `aclnnMoeTokenUnpermuteWithRoutingMap`'s rows and weights.

    Without `dropAndPad`, `outIndex` is its `sortedIndices`, and `permuteTokenId` is not read. {_NOTE}""",
)
def moe_token_unpermute_with_routing_map_grad(
    call: Composer,
    grad: Operand,
    order: Operand,
    owners: Operand,
    routing: Operand | None,
    x: Operand | None,
    probs: Operand | None,
    pads: bool,
    shape: Shape | None,
    out: Operand,
    probs_out: Operand | None,
) -> None:
    checks.require_kernel(call, FLOATS_FROM_A2, FROM_A2)
    require_dtypes(
        call,
        *(
            (grad, FLOATS_FROM_A2),
            (order, "INT32"),
            (owners, "INT32"),
            (routing, _MAPS),
            (x, grad.dtype),
            (out, grad.dtype),
        ),
        *((probs, _weights_for(grad)), (probs_out, _weights_for(grad))),
    )
    if are_empty(out, probs_out):
        return
    with checks.during_tiling():
        if probs:
            require_given("beside probsOptional", routingMapOptional=routing, permutedTokensOptional=x)
        require_ranks((grad, 2), (probs, 2))
        (tokens, width), rows, experts = grad.shape, order.size, probs.shape[1] if probs else 1
        require_bounds(
            ("the number of tokens", tokens, 1, LARGEST_INT32), ("the number of experts", experts, 1, LARGEST_INT32)
        )
        share, most = (rows // experts, tokens) if pads else (rows // tokens, min(experts, MOST_CHOSEN))
        require_bounds(("the number of rows for each expert or token", share, 1, most if probs else LARGEST_INT32))
        require_shapes(
            *((each, (share * (experts if pads else tokens),)) for each in (order, owners)),
            *((probs and x, (rows, width)), (out, (rows, width))),
            *((probs and each, (tokens, experts)) for each in (probs, routing, probs_out)),
        )
    grads, places = call.read(grad), flat_indices(call, order)
    choices = inverse(places, rows)
    sources = (take(flat_indices(call, owners), 0, choices) if pads else choices / share).stored()
    by_row = kept(choices >= 0, take(grads, 0, sources))
    if probs and routing and x:
        by_weight = (by_row * call.read(x)).sum(1).squeezed(1).stored()
        if pads:
            seats = _seats(sources, experts)
            weights, by_weight = _seated(call.read(probs), seats), _by_token(by_weight, seats, tokens)
        else:
            ranks = _ranks(_is_routed(call, routing)).stored()
            weights = take(placed(share, ranks, call.read(probs)).reshape((rows,)), 0, choices)
            by_weight = kept(ranks >= 0, rows_at(by_weight, gather(places.reshape((tokens, share)), 1, ranks)))
        by_row = by_row * weights.unsqueezed(1)
        if probs_out:
            call.write(probs_out, by_weight)
    call.write(out, by_row)
