"""Sending tokens to the experts of other ranks, and bringing their results back."""

from typing import Any

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import where
from aclnn.ir.graph import Op
from aclnn.ir.structure import argsort, concatenate, scatter, take
from aclnn.ops import Composer, Operand, Results, checks, operator, unsupported
from aclnn.ops.distributed.expert_layout import (
    IDLE_EXPERTS,
    PLACES,
    TOKENS,
    Layout,
    Route,
    active_choices,
    counted,
    is_a2,
    tiling,
)
from aclnn.ops.failures import unchecked
from aclnn.ops.quant.codes import dynamically_quantised
from aclnn.ops.rules import (
    FROM_A2,
    kernel,
    require_absent,
    require_among,
    require_bounds,
    require_dtypes,
    require_given,
    require_ranks,
    require_shapes,
)
from aclnn.ops.terms import LARGEST_INT32, DType

_DYNAMIC = 2
_ASSIST_FOR_A_ROW = 128
_DISPATCH = f"""(Tensor x, Tensor expertIds, Tensor? scalesOptional, Tensor? xActiveMaskOptional,
    Tensor? expertScalesOptional, {{}}{PLACES}, int64_t quantMode = 0, int64_t globalBs = 0,
    int64_t expertTokenNumsType = 1, char*? commAlg, {{}}out Tensor expandXOut, out Tensor? dynamicScalesOut,
    out Tensor assistInfoForCombineOut, out Tensor expertTokenNumsOut, out Tensor epRecvCountsOut,
    out Tensor tpRecvCountsOut, out Tensor? expandScalesOut)"""
_COMBINE = f"""(Tensor expandX, Tensor expertIds, Tensor assistInfoForCombine, Tensor epSendCounts, Tensor expertScales,
    Tensor? tpSendCountsOptional, Tensor? xActiveMaskOptional, Tensor? activationScaleOptional,
    Tensor? weightScaleOptional, Tensor? groupListOptional, Tensor? expandScalesOptional, Tensor? sharedExpertXOptional,
    {{}}{PLACES}, int64_t globalBs = 0, int64_t outDtype = 0, int64_t commQuantMode = 0, int64_t groupListType = 0,
    char*? commAlg, {{}}out Tensor xOut)"""
_ELASTIC = "Tensor? elasticInfoOptional, "
_FOR_IDLE_EXPERTS = """Tensor? oriXOptional, Tensor? constExpertAlpha1Optional, Tensor? constExpertAlpha2Optional,
    Tensor? constExpertVOptional, """


def _dispatched_results(x: Operand, ids: Operand, *others: Any) -> Results:
    *places, quantisation, global_tokens, _, algorithm = others[4:18]
    layout = Layout._make((*places, global_tokens, algorithm, *others[18:]))
    rows, here = layout.most_rows(ids), layout.experts_here
    counts = (DType.INT64, (here,)), (DType.INT32, (here * layout.ranks,)), (DType.INT32, (layout.tensor_ranks,))
    tokens, scales = (DType.INT8 if quantisation else x.dtype, (rows, x.shape[1])), (DType.FLOAT, (rows,))
    return [tokens, scales, (DType.INT32, (rows * _ASSIST_FOR_A_ROW,)), *counts, scales]


def _require_room(*rules: tuple[Operand | None, int]) -> None:
    for x, least in rules:
        if x:
            require_bounds((f"the length of {x.name}", x.shape[0], least, LARGEST_INT32))


def _outbox(layout: Layout, ids: Operand, route: Route, values: Array, filler: int) -> Array:
    """`values` has a row for each of the route's places. They go to their ranks' parts."""
    capacity, width, count = layout.capacity(ids), values.shape[-1], route.place.size
    place, is_sent = (each.reshape((count, 1)) for each in (route.place, route.is_sent))
    rows = values.broadcast_to((*route.place.shape, width)).reshape((count, width))
    empty = full((layout.ranks * capacity, width), filler, values.dtype)
    return scatter(empty, 0, place, rows, keep=is_sent).reshape((layout.ranks, capacity, width))


@operator(
    "MoeDistributeDispatchV3" + _DISPATCH.format(_ELASTIC, f"{IDLE_EXPERTS}, "),
    "transformer/moe_distribute_dispatch_v3",
    {"x": TOKENS},
    results=_dispatched_results,
    step=kernel("MoeDistributeDispatchV2"),
)
def dispatch(call: Composer, x: Operand, ids: Operand, *others: Any) -> None:
    """Sends each token to the ranks of its experts. `expandXOut` has what arrives: by expert, rank and token.

    `quantMode` 2 sends INT8 with a scale for each row, after multiplying by the expert's row of `scalesOptional`.
    `epRecvCountsOut` has the running count of rows, by expert and rank. An id beyond `moeExpertNum` goes nowhere. Rows
    past the last one are zeros here. `assistInfoForCombineOut` is only for MoeDistributeCombine, and is not a card's.

    Not implemented: `elasticInfoOptional`, a `tpWorldSize` of 2, and the 950's further quantisations.
    """
    smoothing, mask, _, elastic, *places, quantisation, global_tokens, counts_type, algorithm = others[:18]
    layout = Layout._make((*places, global_tokens, algorithm, *others[18:21])).on_chip(call)
    arrived, row_scales, assist, by_expert, running, by_tensor_rank, arrived_weights = others[21:]
    row_scales = row_scales if quantisation else None
    checks.require_kernel(call, TOKENS, FROM_A2)
    with tiling(call):
        require_among("quantMode", quantisation, (0, _DYNAMIC))
        require_bounds(("expertTokenNumsType", counts_type, 0, 1))
        layout.check(call, ids, x, mask, elastic)
        if quantisation:
            require_given("for quantMode 2", dynamicScalesOut=row_scales)
        else:
            require_absent("without quantisation", smoothing)
        if not is_a2(call):
            require_among("commAlg", algorithm or "", ("", "fullmesh_v1", "fullmesh_v2"))
    shared, most, here = layout.shared_experts * bool(layout.shared_ranks), layout.most_rows(ids), layout.experts_here
    with unchecked() if is_a2(call) else tiling(call):
        require_ranks((arrived, 2), *((each, 1) for each in (row_scales, assist, running)))
        require_dtypes(call, (arrived, DType.INT8 if quantisation else x.dtype), (by_expert, "INT64"))
        require_dtypes(call, (smoothing, "FLOAT"), (row_scales, "FLOAT"), (assist, "INT32"), (running, "INT32"))
        require_shapes((ids, (x.shape[0], ids.shape[1])), (smoothing, (shared + layout.experts, x.shape[1])))
        require_shapes((arrived, (arrived.shape[0], x.shape[1])), (by_expert, (here,)))
        _require_room((arrived, most), (row_scales, most), (assist, 3 * most), (running, here * layout.ranks))

    route, group = layout.route(call, ids, mask), layout.group(call, "MoeDistributeDispatch", ids, x.shape[1])
    rows, labels = call.view(x).unsqueezed(1), [route.local_expert.unsqueezed(2)]
    if quantisation:
        rows = rows.to(DType.FLOAT)
        if smoothing:
            own = [counted((ids.shape[0], shared), 1)] if shared else []
            rows = rows * take(call.view(smoothing), 0, concatenate([call.view(ids) + shared, *own], 1))
        rows, scale = dynamically_quantised(rows, DType.INT8, multiplies=True)
        labels.append(scale.reinterpreted(DType.INT32).broadcast_to(labels[0].shape))
    # No rank has as many experts as this filler, so unused places sort last.
    got_labels = group.all_to_all(_outbox(layout, ids, route, concatenate(labels, 2), layout.experts))
    got_rows = group.all_to_all(_outbox(layout, ids, route, rows, 0))
    local, size = got_labels.sliced(2, 0, 1).squeezed(2), layout.ranks * layout.capacity(ids)
    order = argsort(local.reshape((size,))).to(DType.INT32).stored()
    counts = local.unsqueezed(0).equals(counted((here, 1, 1), 0)).to(DType.INT32).sum(2).stored()
    total = counts.sum((0, 1)).reshape((1,)).stored()

    def in_order(out: Operand, table: Array, filler: int = 0) -> None:
        places = counted(out.shape[:1], 0)
        is_used = (places < total).reshape(out.shape[:1] + (1,) * (out.rank - 1))
        call.write(out, where(is_used, take(table, 0, take(order, 0, places)), full((), filler, table.dtype)))

    in_order(arrived, got_rows.reshape((size, x.shape[1])))
    if row_scales:
        in_order(row_scales, got_labels.sliced(2, 1, 2).reshape((size,)).reinterpreted(DType.FLOAT))
    in_order(assist, counted((size,), 0), -1)
    each = counts.sum(1).reshape((here,)).to(DType.INT64)
    call.write(by_expert, each if counts_type else each.scan(Op.ADD, 0))
    call.write(running, take(counts.reshape((counts.size,)).scan(Op.ADD, 0), 0, counted(running.shape, 0)))
    for unused in filter(None, (by_tensor_rank, arrived_weights)):
        call.write(unused, full(unused.shape, 0, unused.dtype))


@operator(
    "MoeDistributeDispatchV2" + _DISPATCH.format("", ""),
    "transformer/moe_distribute_dispatch_v2",
    {"x": TOKENS},
    results=lambda *given: _dispatched_results(*given[:5], None, *given[5:], 0, 0, 0),
    step=kernel("MoeDistributeDispatchV2"),
)
def dispatch_v2(call: Composer, *given: Any) -> None:
    """MoeDistributeDispatchV3 without elastic ranks and without zero, copy and constant experts."""
    dispatch.compose(call, *given[:5], None, *given[5:-7], 0, 0, 0, *given[-7:])


def _combined_results(rows: Operand, ids: Operand, *others: Any) -> Results:
    return [(rows.dtype, (ids.shape[0], rows.shape[1]))]


@operator(
    "MoeDistributeCombineV3" + _COMBINE.format(_ELASTIC + _FOR_IDLE_EXPERTS, f"{IDLE_EXPERTS}, "),
    "transformer/moe_distribute_combine_v3",
    {"expandX": TOKENS},
    results=_combined_results,
    step=kernel("MoeDistributeCombineV2"),
)
def combine(
    call: Composer, rows: Operand, ids: Operand, assist: Operand, sent: Operand, weights: Operand, *others: Any
) -> None:
    """Returns the experts' results to their tokens' ranks, and sums them by `expertScales`, with the shared experts'.

    The ids after `moeExpertNum` are experts that need no rank: first those that give zeros, then those that give
    `oriXOptional`, then those that give `alpha1 * oriX + alpha2 * v`.

    Not implemented: `elasticInfoOptional`, a `tpWorldSize` of 2, and a `commQuantMode` of 2.
    """
    _, mask, *reserved, _, shared_x, elastic, original, alpha1, alpha2, constants = others[:12]
    *places, global_tokens, _, quantisation, _, algorithm = others[12:27]
    layout, out = Layout._make((*places, global_tokens, algorithm, *others[27:30])).on_chip(call), others[30]
    checks.require_kernel(call, TOKENS, FROM_A2)
    with tiling(call):
        require_among("commQuantMode", quantisation, (0,) if is_a2(call) and algorithm != "hierarchy" else (0, 2))
        layout.check(call, ids, rows, mask, elastic)
    (tokens, _), width, most, fixed = ids.shape, rows.shape[1], layout.most_rows(ids), layout.const_experts
    with unchecked() if is_a2(call) else tiling(call):
        require_absent("in this version", *reserved, *[shared_x] * bool(layout.shared_ranks))
        require_ranks((assist, 1), (sent, 1), (shared_x, 2, 3))
        require_dtypes(call, (assist, "INT32"), (sent, "INT32"), (weights, "FLOAT"))
        require_dtypes(call, *((each, rows.dtype) for each in (out, shared_x, original, alpha1, alpha2, constants)))
        require_shapes((weights, ids.shape), (out, (tokens, width)), (original, (tokens, width)))
        require_shapes((alpha1, (fixed,)), (alpha2, (fixed,)), (constants, (fixed, width)))
        if shared_x and (shared_x.shape[-1], shared_x.size) != (width, out.size):
            checks.require_shape(shared_x, out.shape)
        _require_room((rows, most), (assist, _ASSIST_FOR_A_ROW * most), (sent, layout.experts_here * layout.ranks))
        needed = {"oriX": original} if layout.copy_experts or fixed else {}
        needed |= {"constExpertAlpha1": alpha1, "constExpertAlpha2": alpha2, "constExpertV": constants} if fixed else {}
        require_given("for copy and constant experts", **needed)
    if quantisation:
        raise unsupported("a commQuantMode of 2")

    route, group = layout.route(call, ids, mask), layout.group(call, "MoeDistributeCombine", ids, width)
    size, origins = layout.ranks * layout.capacity(ids), call.view(assist).sliced(0, 0, most).unsqueezed(1)
    outbox = scatter(
        full((size, width), 0, rows.dtype), 0, origins, call.view(rows).sliced(0, 0, most), keep=origins >= 0
    )
    returned = group.all_to_all(outbox.reshape((layout.ranks, size // layout.ranks, width))).reshape((size, width))
    results = where(route.is_sent.unsqueezed(2), take(returned, 0, route.place).to(DType.FLOAT), 0)
    own, of_shared = results.sliced(1, 0, ids.shape[1]), results.sliced(1, ids.shape[1], None)
    if needed:
        nth = (call.view(ids) - (layout.experts + layout.zero_experts + layout.copy_experts)).unsqueezed(2)
        is_active, same = active_choices(call, ids, mask).unsqueezed(2), call.read(original).unsqueezed(1)
        own = where(is_active & (nth < 0) & (nth >= -layout.copy_experts), same, own)
        if fixed:
            first, second = (take(call.read(each), 0, nth) for each in (alpha1, alpha2))
            mixed = first * same + second * take(call.read(constants), 0, nth.squeezed(2))
            own = where(is_active & (nth >= 0) & (nth < fixed), mixed, own)
    total = (own * call.read(weights).unsqueezed(2)).sum(1)
    total = total + of_shared.sum(1) if of_shared.size else total
    call.write(out, total + call.read(shared_x).reshape(total.shape) if shared_x else total)


@operator(
    "MoeDistributeCombineV2" + _COMBINE.format("", ""),
    "transformer/moe_distribute_combine_v2",
    {"expandX": TOKENS},
    results=_combined_results,
    step=kernel("MoeDistributeCombineV2"),
)
def combine_v2(call: Composer, *given: Any) -> None:
    """MoeDistributeCombineV3 without elastic ranks and without zero, copy and constant experts."""
    combine.compose(call, *given[:12], *[None] * 5, *given[12:-1], 0, 0, 0, given[-1])
