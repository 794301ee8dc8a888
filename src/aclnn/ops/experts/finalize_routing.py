"""aclnnMoeFinalizeRouting in its versions: each token's weighted sum of its experts' results."""

import math
from typing import Any, NamedTuple

from aclnn.ir.array import Array
from aclnn.ir.formulas import where
from aclnn.ir.structure import take
from aclnn.ops import Composer, Operand, Results, checks, invalid, operator
from aclnn.ops.experts.dispatch import result_rows
from aclnn.ops.experts.rows import flat_indices, inverse, is_within, kept, rows_at
from aclnn.ops.rules import (
    FLOATS_BEFORE_950,
    FLOATS_FROM_A2,
    FLOATS_WITH_310P,
    FROM_A2,
    ONLY_A2_A3,
    WITH_310P,
    are_empty,
    kernel,
    require_absent,
    require_bounds,
    require_dtypes,
    require_given,
    require_ranks,
    require_shapes,
)
from aclnn.ops.terms import LARGEST_INT32, ByChip, DType, Family, Shape
from aclnn.ops.training import clear

_BY_TOKEN, _WIDTH_STEP_310P = 2, 32  # dropPadMode is 1 for padding, plus this for the order of the indices


class Terms(NamedTuple):
    rows: Operand
    places: Operand
    first: Operand | None
    second: Operand | None
    bias: Operand | None
    weights: Operand | None
    experts: Operand | None
    x: Operand | None = None
    alpha1: Operand | None = None
    alpha2: Operand | None = None
    v: Operand | None = None
    mode: int = 0
    zero_span: Shape | None = None
    copy_span: Shape | None = None
    constant_span: Shape | None = None
    given_k: int = 1

    @property
    def k(self) -> int:
        return self.weights.shape[1] if self.weights else self.given_k

    @property
    def spans(self) -> list[Shape]:
        return sorted(filter(None, (self.zero_span, self.copy_span, self.constant_span)))


def _check(call: Composer, given: Terms, out: Operand) -> None:
    rows, is_310p = given.rows, call.chip.family is Family.ASCEND310P
    require_bounds(("dropPadMode", given.mode, *((_BY_TOKEN, _BY_TOKEN) if is_310p else (0, 3))))
    require_ranks((rows, 2 + given.mode % 2), (given.places, 1), (given.weights, 2), (given.bias, 2))
    k, width, count = given.k, rows.shape[-1], given.bias.shape[0] if given.bias else LARGEST_INT32
    require_bounds(
        ("the number of experts for a token", k, 1, count), ("k", given.given_k, k if given.given_k > 1 else 1, k)
    )
    if is_310p:
        require_absent(f"on {call.chip.name}", given.first, given.second, given.bias, given.experts)
        if width % _WIDTH_STEP_310P:
            raise invalid(f"{rows.name} has rows of {width}; {call.chip.name} needs a multiple of {_WIDTH_STEP_310P}")
    require_given(
        "by the other arguments",
        x1Optional=given.first or not given.second,
        expertIdxOptional=given.experts or not (given.bias or given.spans),
        xOptional=given.x or not (given.copy_span or given.constant_span),
        **{"one of alpha1Optional, alpha2Optional and vOptional": all(given[8:11]) or not given.constant_span},
    )
    bounds = [bound for span in given.spans for bound in span]
    if any(len(span) != 2 or span[0] >= span[1] for span in given.spans) or bounds != sorted(bounds):
        raise invalid("each range of experts must be a start and a later end, and overlap no other")
    tokens, span = given.places.size // k, given.constant_span
    require_shapes(
        (given.places, (tokens * k,)),
        (None if given.mode % 2 or call.chip.is_950 else rows, (tokens * k, width)),
        *((each, (tokens, width)) for each in (given.first, given.second, given.x, out)),
        (given.bias, (rows.shape[0] if given.mode % 2 else count, width)),
        *((each, (tokens, k)) for each in (given.weights, given.experts)),
        *((each, (span[1] - span[0], width)) for each in (given.alpha1, given.alpha2, given.v) if span),
    )


def _is_in(experts: Array, span: Shape) -> Array:
    return is_within(experts - span[0], span[1] - span[0])


def _with_special_experts(call: Composer, given: Terms, terms: Array, experts: Array) -> Array:
    """Those that hand on the token itself, or mix it with a constant."""
    if given.x and given.copy_span:
        terms = where(_is_in(experts, given.copy_span).unsqueezed(2), call.read(given.x).unsqueezed(1), terms)
    if given.x and (span := given.constant_span) and given.alpha1 and given.alpha2 and given.v:
        a, b, v = (take(call.read(each), 0, experts - span[0]) for each in (given.alpha1, given.alpha2, given.v))
        terms = where(_is_in(experts, span).unsqueezed(2), a * call.read(given.x).unsqueezed(1) + b * v, terms)
    return terms


def _finalize(call: Composer, takes: ByChip, given: Terms, out: Operand) -> None:
    dtype = given.rows.dtype
    weights = (
        FLOATS_FROM_A2
        if call.chip.is_950
        else "FLOAT BF16"
        if dtype is DType.BF16 and takes is not FLOATS_BEFORE_950
        else dtype
    )
    alike = given.first, given.second, given.bias, given.x, given.alpha1, given.alpha2, given.v, out
    require_dtypes(
        call,
        *((given.rows, takes), (given.places, "INT32"), (given.weights, weights), (given.experts, "INT32")),
        *((each, dtype) for each in alike),
    )
    if out.is_empty:
        return
    with checks.during_tiling():
        _check(call, given, out)
    (tokens, width), k = out.shape, given.k
    rows, places = call.view(given.rows).reshape((given.rows.size // width, width)), flat_indices(call, given.places)
    places = places.reshape((tokens, k)) if given.mode >= _BY_TOKEN else places.reshape((k, tokens)).moved(0, 1)
    terms = rows_at(rows, places).to(DType.FLOAT)
    if given.experts:
        experts = call.read(given.experts).to(DType.INT64)
        terms = _with_special_experts(call, given, terms, experts)
        terms = terms + take(call.read(given.bias), 0, experts) if given.bias else terms
        terms = kept(~_is_in(experts, given.zero_span), terms) if given.zero_span else terms
    total = (terms * call.read(given.weights).unsqueezed(2) if given.weights else terms).sum(1).squeezed(1)
    call.write(out, sum((call.read(each) for each in (given.first, given.second) if each), total))


@operator(
    """MoeFinalizeRouting(Tensor expandedX, Tensor x1, Tensor? x2Optional, Tensor bias, Tensor scales,
    Tensor expandedRowIdx, Tensor expandedExpertIdx, out const dense Tensor out)""",
    "transformer/moe_finalize_routing",
    {"expandedX x1 x2Optional bias scales out": FLOATS_BEFORE_950},
    results=lambda rows, first, *_: [(rows.dtype, first.shape)],
    step=kernel("MoeFinalizeRouting"),
)
def moe_finalize_routing(call: Composer, rows: Operand, *rest: Any) -> None:
    """`aclnnMoeFinalizeRoutingV2` with `dropPadMode` 0, on the A2 and A3."""
    first, second, bias, weights, places, experts, out = rest
    checks.require_kernel(call, FLOATS_BEFORE_950, ONLY_A2_A3)
    _finalize(call, FLOATS_BEFORE_950, Terms(rows, places, first, second, bias, weights, experts), out)


def _declare(version: str, tensors: str, options: str, doc: str) -> None:
    def terms_of(*arguments: Any) -> Terms:
        return Terms(*arguments) if tensors else Terms(*arguments[:-1])._replace(mode=arguments[-1])

    def results(*arguments: Any) -> Results:
        given = terms_of(*arguments)
        return [(given.rows.dtype, (given.places.size // given.k, given.rows.shape[-1]))]

    def compose(call: Composer, *arguments: Any) -> None:
        checks.require_kernel(call, FLOATS_WITH_310P, WITH_310P)
        _finalize(call, FLOATS_WITH_310P, terms_of(*arguments[:-1]), arguments[-1])

    signature = f"""MoeFinalizeRouting{version}(Tensor expandedX, Tensor expandedRowIdx, Tensor? x1Optional,
    Tensor? x2Optional, Tensor? biasOptional, Tensor? scalesOptional, Tensor? expertIdxOptional, {tensors}
    int64_t dropPadMode = 0, {options} out const dense Tensor out)"""
    source, takes = f"transformer/moe_finalize_routing_{version.lower()}", {"expandedX out": FLOATS_WITH_310P}
    operator(signature, source, takes, results=results, step=kernel("MoeFinalizeRoutingV2"), doc=doc)(compose)


_TENSORS = "Tensor? xOptional, Tensor? alpha1Optional, Tensor? alpha2Optional, Tensor? vOptional,"
_RANGES = "IntArray? zeroExpertRange, IntArray? copyExpertRange, IntArray? constantExpertRange,"
_declare(
    "V2",
    "",
    "",
    """For each token, `x1 + x2` and the sum over its experts of `scales * (expandedX[row] + bias[expert])`.

    `expandedRowIdx` lists the rows choice by choice with `dropPadMode` 0 or 1, and token by token with 2 or 3. With 1
    or 3, `expandedX` has an axis for the experts. A row outside it counts as zeros, which a card
    promises only for -1 in those two modes. The sum is rounded once, where the A2's FLOAT16 kernel rounds each term.
    The 310P's limits rest on the documentation: mode 2, a multiple of 32 columns, and only scales of the options.""",
)
_declare(
    "V3",
    _TENSORS,
    _RANGES,
    """`aclnnMoeFinalizeRoutingV2`, with ranges of experts that give nothing, `x`, or `alpha1 * x + alpha2 * v`.

    What it adds rests on the documentation alone.""",
)
_declare(
    "V4",
    _TENSORS,
    f"{_RANGES} int64_t k = 1,",
    """`aclnnMoeFinalizeRoutingV3`, where `k` counts a token's experts if there are no scales.

    What it adds rests on the documentation alone.""",
)


def _rows_shape(places: Operand, pads: int, active: int, count: int, capacity: int) -> Shape:
    return result_rows(places.size, active, pads, count, capacity)


def _gradient_results(grad: Operand, places: Operand, rows: object, weights: Operand | None, *rest: Any) -> Results:
    by_weight = (weights.dtype, weights.shape) if weights else (grad.dtype, (places.size, 1))
    return [(grad.dtype, (*_rows_shape(places, *rest[2:]), grad.shape[1])), by_weight]


@operator(
    """MoeFinalizeRoutingV2Grad(Tensor gradY, Tensor expandedRowIdx, Tensor? expandedXOptional, Tensor? scalesOptional,
    Tensor? expertIdxOptional, Tensor? biasOptional, int64_t dropPadMode = 0, int64_t activeNum = 0,
    int64_t expertNum = 0, int64_t expertCapacity = 0, out const dense Tensor gradExpandedXOut,
    out const dense Tensor gradScalesOut)""",
    "transformer/moe_finalize_routing_v2_grad",
    {"gradY expandedXOptional scalesOptional biasOptional gradExpandedXOut gradScalesOut": FLOATS_FROM_A2},
    results=_gradient_results,
    step=kernel("MoeFinalizeRoutingV2Grad"),
)
def moe_finalize_routing_v2_grad(call: Composer, grad: Operand, places: Operand, *rest: Any) -> None:
    """The gradients of `aclnnMoeFinalizeRoutingV2`'s rows and scales.

    `expandedRowIdx` goes token by token here, and `dropPadMode` is 0 or 1. Without scales, each token has one row.
    """
    rows, weights, experts, bias, pads, active, count, capacity, rows_out, weights_out = rest
    checks.require_kernel(call, FLOATS_FROM_A2, FROM_A2)
    scales = FLOATS_FROM_A2 if call.chip.is_950 else grad.dtype
    require_dtypes(
        call,
        *((grad, FLOATS_FROM_A2), (places, "INT32"), (experts, "INT32"), (weights, scales)),
        *((each, grad.dtype) for each in (rows, bias, rows_out)),
        (weights_out, weights.dtype if weights else scales),
    )
    if are_empty(rows_out, weights_out):
        return
    with checks.during_tiling():
        if weights:
            require_given("by the other arguments", expandedXOptional=rows, expertIdxOptional=experts or not bias)
        else:
            rows = bias = None
        require_bounds(
            ("dropPadMode", pads, 0, 1),
            *(
                (name, size, 1, LARGEST_INT32)
                for name, size in (("expertNum", count), ("expertCapacity", capacity))
                if pads
            ),
        )
        require_ranks((grad, 2), (places, 1), (rows, 2 + pads), (weights, 2), (bias, 2), (rows_out, 2 + pads))
        (tokens, width), k = grad.shape, weights.shape[1] if weights else 1
        front = _rows_shape(places, pads, active, count, capacity)
        height = math.prod(front)
        require_shapes(
            (places, (tokens * k,)),
            *(
                (x, (*(x.shape[:-1] if math.prod(x.shape[:-1]) == height else front), width))
                for x in (rows, rows_out)
                if x
            ),
            *((each, (tokens, k)) for each in (weights, weights and weights_out, bias and experts)),
            (bias, (count if pads else max(bias.shape[0], 1) if bias else 0, width)),
        )
    if grad.is_empty:
        return clear(call, rows_out, weights_out)
    grads, indices = call.read(grad), flat_indices(call, places)
    choices = inverse(indices, height)
    by_row = take(grads, 0, choices / k)
    if weights:
        by_row = by_row * take(call.read(weights).reshape((weights.size, 1)), 0, choices)
        terms = rows_at(call.read(rows).reshape((height, width)), indices.reshape((tokens, k)))
        if bias:
            call.check_indices(experts, bias, 0)
            terms = terms + take(call.read(bias), 0, call.read(experts).to(DType.INT64))
    call.write(rows_out, kept(choices >= 0, by_row))
    return call.write(weights_out, (terms * grads.unsqueezed(1)).sum(2)) if weights else clear(call, weights_out)
