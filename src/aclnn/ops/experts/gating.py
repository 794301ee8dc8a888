"""Choosing each token's experts from their scores."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from aclnn.ir.array import Array
from aclnn.ir.composites.sorting import TopK
from aclnn.ir.formulas import exp, iota, sqrt, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import gather, take
from aclnn.ops import Composer, Operand, Operator, Results, checks, invalid, operator
from aclnn.ops.experts.rows import placed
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
from aclnn.ops.terms import INDICES, ByChip, DType
from aclnn.ops.training import clear, log_one_plus_exp
from aclnn.ops.unary.real_math import sigmoid

SOFTMAX, SIGMOID, ROOT_OF_SOFTPLUS, PLAIN_SIGMOID = range(4)  # normType
_MOST_EXPERTS, _MOST_CHOSEN, _MOST_LOOKED_UP, _GROUP_ALIGNMENT = 2048, 1024, 64, 32


class Gate(NamedTuple):
    k: int
    kept_groups: int
    groups: int
    sums_best_two: int
    renormalises: int
    norm: int
    writes_scores: bool
    factor: float
    epsilon: float

    def narrows(self, experts: int) -> bool:
        """Whether choosing groups first can change the outcome."""
        return self.groups not in (experts, self.kept_groups)


def _softmax(x: Array) -> Array:
    weights = exp(x - x.max(-1))
    return weights / weights.sum(-1)


def _best(scores: Array, count: int) -> list[Array]:
    """The values and their indices, from the highest down. Of equal ones, the first wins."""
    return list(TopK(scores, scores.rank - 1, True, count).results())


def _in_best_groups(scores: Array, gate: Gate) -> Array:
    grouped = scores.stored().split(1, (gate.groups, scores.shape[1] // gate.groups))
    merits = _best(grouped, 2)[0].sum(2) if gate.sums_best_two else grouped.max(2)
    chosen = _best(merits.squeezed(2), gate.kept_groups)[1]
    is_chosen = placed(gate.groups, chosen, iota(chosen.shape, 1), -1) >= 0
    return where(is_chosen.unsqueezed(2), grouped, -math.inf).reshape(scores.shape)


def _check_gate(call: Composer, experts: int, gate: Gate, is_looked_up: bool) -> None:
    is_ungrouped = gate.norm == ROOT_OF_SOFTPLUS and not call.chip.is_950
    require_bounds(
        ("the number of experts", experts, 1, _MOST_EXPERTS),
        ("groupCount", gate.groups, 1, 1 if is_ungrouped else experts),
        ("kGroup", gate.kept_groups, 1, gate.groups),
        ("groupSelectMode", gate.sums_best_two, 0, int(gate.groups < experts)),
        ("renorm", gate.renormalises, 0, 1),
        ("normType", gate.norm, SOFTMAX, PLAIN_SIGMOID if call.chip.is_950 else ROOT_OF_SOFTPLUS),
    )
    size, rest = divmod(experts, gate.groups)
    if rest or (gate.narrows(experts) and gate.groups * (size + -size % _GROUP_ALIGNMENT) > _MOST_EXPERTS):
        padding = f"that hold at most {_MOST_EXPERTS} when each is padded to a multiple of {_GROUP_ALIGNMENT}"
        raise invalid(f"groupCount is {gate.groups}, but must divide the {experts} experts into groups {padding}")
    if is_looked_up and gate.narrows(experts):
        raise invalid("tid2eidOptional needs groupCount to be kGroup or the number of experts")
    require_bounds(("k", gate.k, 1, min(gate.kept_groups * size, _MOST_LOOKED_UP if is_looked_up else experts)))


def _gating(version: str, stem: str, tensors: str) -> Callable[[Callable[..., None]], Operator]:
    def results(x: Operand, *rest: Any) -> Results:
        chosen = x.shape[0], rest[-len(Gate._fields)]
        return [(x.dtype, chosen), (DType.INT32, chosen), (DType.FLOAT, x.shape)]

    return operator(
        f"""MoeGatingTopK{version}(Tensor x, Tensor? biasOptional, {tensors} int64_t k, int64_t kGroup = 1,
        int64_t groupCount = 1, int64_t groupSelectMode = 0, int64_t renorm = 0, int64_t normType = 0,
        bool outFlag = false, double routedScalingFactor = 1.0, double eps = 1e-20, out const dense Tensor yOut,
        out const dense Tensor expertIdxOut, out const dense Tensor outOut)""",
        f"transformer/moe_gating_top_k{stem}",
        {"x biasOptional yOut": FLOATS_FROM_A2},
        results=results,
        step=kernel("MoeGatingTopK"),
    )


@_gating("V2", "_v2", "Tensor? inputIdsOptional, Tensor? tid2eidOptional,")
def moe_gating_top_k_v2(
    call: Composer, x: Operand, bias: Operand | None, ids: Operand | None, table: Operand | None, *rest: Any
) -> None:
    """`aclnnMoeGatingTopK`, or given both tensors, the experts `tid2eidOptional[inputIdsOptional]`.

    Such a table takes no choice of groups, and a `k` of at most 64. Its contract rests on the documentation.
    """
    gate, (weights_out, experts_out, scores_out) = Gate(*rest[:-3]), rest[-3:]
    checks.require_kernel(call, FLOATS_FROM_A2, FROM_A2)
    require_dtypes(
        call,
        *((x, FLOATS_FROM_A2), (bias, x.dtype), (ids, INDICES), (table, INDICES)),
        *((weights_out, x.dtype), (experts_out, "INT32"), (scores_out, "FLOAT")),
    )
    if are_empty(weights_out, experts_out, scores_out):
        return
    ids, table = (ids, table) if ids and table else (None, None)
    with checks.during_tiling():
        require_ranks((x, 2), (table, 2), (scores_out, 2))
        tokens, count = x.shape
        _check_gate(call, count, gate, bool(table))
        require_shapes(
            *((bias, (count,)), (ids, (tokens,)), (table, (table.shape[0] if table else 0, gate.k))),
            *((weights_out, (tokens, gate.k)), (experts_out, (tokens, gate.k))),
            (scores_out if gate.writes_scores else None, x.shape),
        )
    if not tokens:
        return
    logits = call.read(x)
    if gate.norm == ROOT_OF_SOFTPLUS:
        scores = sqrt(log_one_plus_exp(logits)).stored()
    else:
        scores = (_softmax(logits) if gate.norm == SOFTMAX else sigmoid(logits)).stored()
    if ids and table:
        call.check_indices(ids, table, 0)
        experts = take(call.read(table), 0, call.read(ids)).to(DType.INT64)
    else:
        merits = scores + call.read(bias) if bias else scores
        experts = _best(_in_best_groups(merits, gate) if gate.narrows(count) else merits, gate.k)[1]
    weights = gather(scores, 1, experts)
    if gate.renormalises or gate.norm in (SIGMOID, ROOT_OF_SOFTPLUS):
        weights = weights / (weights.sum(1) + gate.epsilon)
    call.write(weights_out, weights * gate.factor)
    call.write(experts_out, experts)
    call.write(scores_out, scores) if gate.writes_scores else clear(call, scores_out)


@_gating("", "", "")
def moe_gating_top_k(call: Composer, x: Operand, bias: Operand | None, *rest: Any) -> None:
    """The `k` best experts for each row of `x`, from the `kGroup` best of `groupCount` groups, and their weights.

    `normType` makes the scores: 0 softmax, 1 sigmoid, 2 the root of softplus, and on the 950 3, a sigmoid again. The
    bias only sways the choice. A group counts by its best expert, or with `groupSelectMode` 1 by its best two. With
    `normType` 1 or 2, or `renorm` 1, the weights are divided by their sum plus `eps`. `outOut` has all scores if
    `outFlag` is set, and else zeros, where a card leaves it alone. `renorm` 1, `normType` 2 and 3, and `outFlag` on the
    950 rest on the documentation, which is newer than the tiling that we read.
    """
    moe_gating_top_k_v2.compose(call, x, bias, None, None, *rest)


def _check_softmax(
    call: Composer, takes: ByChip, x: Operand, finished: Operand | None, k: int, weights: Operand, *indices: Operand
) -> bool:
    """Whether there is anything to do."""
    require_dtypes(call, (x, takes), (finished, "BOOL"), (weights, x.dtype), *((each, "INT32") for each in indices))
    if are_empty(weights, *indices):
        return False
    with checks.during_tiling():
        require_ranks((x, 2, 3))
        require_bounds(("k", k, 1, min(x.shape[-1], _MOST_CHOSEN)))
        require_shapes((finished, x.shape[:-1]), *((each, (*x.shape[:-1], k)) for each in (weights, *indices)))
    return True


def _unless_finished(call: Composer, finished: Operand | None, experts: Array, count: int) -> Array:
    return where(call.read(finished).unsqueezed(-1), count, experts) if finished else experts


def _softmax_results(x: Operand, finished: object, k: int, *options: int) -> Results:
    chosen = *x.shape[:-1], k
    last = (DType.FLOAT, x.shape if options == (0, True) else (0,)) if options else (DType.INT32, chosen)
    return [(x.dtype, chosen), (DType.INT32, chosen), last]


@operator(
    """MoeGatingTopKSoftmax(Tensor x, Tensor? finishedOptional, int64_t k, out const dense Tensor yOut,
    out const dense Tensor expertIdxOut, out const dense Tensor rowIdxOut)""",
    "transformer/moe_gating_top_k_softmax",
    {"x yOut": FLOATS_WITH_310P},
    results=_softmax_results,
    step=kernel("MoeGatingTopKSoftmax"),
)
def moe_gating_top_k_softmax(
    call: Composer, x: Operand, finished: Operand | None, k: int, y: Operand, experts_out: Operand, rows_out: Operand
) -> None:
    """The `k` largest of each row's softmax, and their experts.

    A finished row has the number of experts for each index. `rowIdxOut` numbers the choices column by column. The
    310P's and the 950's kernels are known from the documentation alone, and are taken to have the A2's limits.
    """
    checks.require_kernel(call, FLOATS_WITH_310P, WITH_310P)
    if _check_softmax(call, FLOATS_WITH_310P, x, finished, k, y, experts_out, rows_out):
        weights, experts = _best(_softmax(call.read(x)), k)
        call.write(y, weights)
        call.write(experts_out, _unless_finished(call, finished, experts, x.shape[-1]))
        tokens = y.size // k
        call.write(rows_out, iota((tokens, k), 1) * tokens + iota((tokens, k), 0))


@operator(
    """MoeGatingTopKSoftmaxV2(Tensor x, Tensor? finishedOptional, int64_t k, int64_t renorm = 0,
    bool outputSoftmaxResultFlag = false, out const dense Tensor yOut, out const dense Tensor expertIdxOut,
    out const dense Tensor? softmaxResultOutOptional)""",
    "transformer/moe_gating_top_k_softmax_v2",
    {"x yOut": FLOATS_FROM_A2},
    results=_softmax_results,
    step=kernel("MoeGatingTopKSoftmaxV2"),
)
def moe_gating_top_k_softmax_v2(
    call: Composer,
    x: Operand,
    finished: Operand | None,
    k: int,
    renormalises: int,
    writes_scores: bool,
    y: Operand,
    experts_out: Operand,
    scores_out: Operand | None,
) -> None:
    """`aclnnMoeGatingTopKSoftmax`, or with `renorm` 1 the softmax of each row's `k` largest.

    With `renorm` 0 it can give the whole softmax too.
    """
    checks.require_kernel(call, FLOATS_FROM_A2, FROM_A2)
    require_dtypes(call, (scores_out, "FLOAT"))
    if not _check_softmax(call, FLOATS_FROM_A2, x, finished, k, y, experts_out):
        return
    writes_scores = writes_scores and not renormalises
    with checks.during_tiling():
        require_bounds(("renorm", renormalises, 0, 1))
        if writes_scores and (not scores_out or scores_out.shape != x.shape):
            raise invalid(f"outputSoftmaxResultFlag needs a softmaxResultOutOptional of shape {list(x.shape)}")
    scores = call.read(x) if renormalises else _softmax(call.read(x)).stored()
    weights, experts = _best(scores, k)
    call.write(y, _softmax(weights) if renormalises else weights)
    call.write(experts_out, _unless_finished(call, finished, experts, x.shape[-1]))
    if scores_out and writes_scores:
        call.write(scores_out, scores)


@operator(
    """MoeGatingTopKBackward(Tensor xNorm, Tensor gradY, Tensor expertIdx, int64_t renorm = 0, int64_t normType = 1,
    double routedScalingFactor = 1.0, double eps = 1e-20, out const dense Tensor out)""",
    "transformer/moe_gating_top_k_backward",
    {"gradY out": FLOATS_FROM_A2},
    results=lambda scores, grad, *_: [(grad.dtype, scores.shape)],
    step=kernel("MoeGatingTopKBackward"),
)
def moe_gating_top_k_backward(
    call: Composer,
    norm_out: Operand,
    grad: Operand,
    chosen: Operand,
    renormalises: int,
    norm: int,
    factor: float,
    epsilon: float,
    out: Operand,
) -> None:
    """The gradient of `aclnnMoeGatingTopK`'s `x`, from its `outOut` and `expertIdxOut`.

    `normType` must be 1, the sigmoid. The contract rests on the documentation alone.
    """
    checks.require_kernel(call, FLOATS_FROM_A2, FROM_A2)
    require_dtypes(call, (norm_out, "FLOAT"), (grad, FLOATS_FROM_A2), (chosen, "INT32"), (out, grad.dtype))
    if out.is_empty:
        return
    with checks.during_tiling():
        require_ranks((norm_out, 2), (grad, 2))
        (tokens, count), k = norm_out.shape, grad.shape[1]
        require_bounds(
            ("the number of experts", count, 2, _MOST_EXPERTS), ("k", k, 1, count), ("normType", norm, SIGMOID, SIGMOID)
        )
        require_shapes((grad, (tokens, k)), (chosen, (tokens, k)), (out, norm_out.shape))
    call.check_indices(chosen, norm_out, 1)
    scores, grads, experts = call.read(norm_out), call.read(grad) * factor, call.read(chosen).to(DType.INT64)
    weights = gather(scores, 1, experts)
    total = weights.sum(1) + epsilon
    by_choice = (grads - (weights / total * grads).sum(1)) / total
    call.write(out, scores * (1 - scores) * placed(count, experts, by_choice, op=Op.ADD))
