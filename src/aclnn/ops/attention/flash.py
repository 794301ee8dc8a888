"""The contracts of FlashAttentionScore and its gradient, which all their versions share."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

from aclnn.core.status import Unsupported
from aclnn.ir.array import full
from aclnn.ir.composites.attention import Attention
from aclnn.ir.composites.attention_gradient import AttentionGradient, at_once
from aclnn.ir.composites.attention_scores import LAST, LOWEST
from aclnn.ir.formulas import where
from aclnn.level0.steps import KernelRefusal
from aclnn.ops import (
    AclnnError,
    Composer,
    Core,
    Interim,
    Operand,
    Results,
    Status,
    Step,
    checks,
    invalid,
    undefined,
    unsupported,
)
from aclnn.ops.attention import flash_routes
from aclnn.ops.attention.flash_scores import (
    COMPRESSED_PREFIX,
    LEFT_OUT,
    LONGEST_HEAD,
    STATISTICS,
    Geometry,
    Padded,
    check_dtypes,
    geometry_of,
    require_heads,
    require_kernel,
    result_dtype,
)
from aclnn.ops.attention.flash_varlen import BY_TOKEN, Packed
from aclnn.ops.failures import failing_as, failing_as_null, refusing_with
from aclnn.ops.terms import Chip, DType, Format, Shape
from aclnn.ops.training import present

FORWARD, GRADIENT = "FlashAttentionScore", "FlashAttentionScoreGrad"
_NEEDED = "query", "keyIn", "value", "dy", "attentionInOptional", "dqOut", "dkOut", "dvOut"  # by the gradient


def forward(call: Composer, given: SimpleNamespace) -> None:
    """Attention for training: `dropout(softmax((query @ key.T + pse) * scaleValue)) @ value`, where the mask is false.

    It needs an A2, an A3 or a 950. The layouts are BSH, SBH, BSND and BNSD, and everything is computed in FLOAT. The
    two statistics are each row's highest score and its sum of `exp(score - highest)`, eight times each.
    `softmaxOutOut` is not written.

    `sparseMode` 2 to 4 and 6 take the mask to be the fixed one that CANN asks for, and do not read it. A query that
    sees no key gives zeros, and the largest FLOAT as its sum, if `innerPrecise` is 2 or the band leaves any query
    without keys; otherwise it gives the values' mean. A shift of the last 1,024 rows is taken to depend only on the
    distance from query to key.

    `dropMaskOptional` has a bit for each score, as from DropoutGenMask. Without it, only the 950 drops anything, and
    its numbers are not those of a card.

    What a card refuses while tiling is 561002, though some releases of CANN fail only in phase 2.

    Not implemented: 8-bit floats and their scales, and a shift of the last 1,024 rows without a causal band.
    """
    out, statistics = given.attentionOutOut, (given.softmaxMaxOut, given.softmaxSumOut)
    if all(x.is_empty for x in (out, *statistics)):
        return
    if given.needs_tnd:
        _require_tnd(given.inputLayout)
    if given.has_pse_type or not given.needs_tnd:
        check_dtypes(call, given)
    inputs, ropes = (given.query, given.key, given.value), (given.queryRope, given.keyRope)
    sizes = geometry_of(given)
    _make_contiguous(call, *inputs, given.realShift, given.dropMask, given.paddingMask, given.attenMask, *ropes)
    route = flash_routes.forward_route(given, sizes)
    route.require_fit(sizes.layout, inputs, (sizes.query, sizes.key, sizes.value))
    with failing_as(Status.ACLNN_ERR_PARAM_NULLPTR):
        _check_rotary_options(call, given, sizes, route)
    with _followed_by(lambda: _check_forward_outputs(given, sizes, route)):
        require_kernel(call, given.query)
        with checks.during_tiling():
            check_dtypes(call, given)
        for x in () if call.chip.is_950 else (*inputs, out, *statistics):
            if x.spec.format is Format.FRACTAL_NZ:
                reason = f"{x.name} has format FRACTAL_NZ, which {call.chip.name} does not take"
                raise KernelRefusal(Status.ACLNN_ERR_PARAM_INVALID, reason)
        work = None if given.query.is_empty or given.key.is_empty else _work_of(call, given, sizes)
    *_, values = route.record(call, Step(FORWARD, Core.AICORE), inputs, unused=1)
    if work is None:
        return _write_zeros(call, out, *statistics)
    made = [call.record_result(DType.FLOAT, sizes.statistics) for _ in statistics]
    width = values.size // (sizes.key.batches * sizes.key.heads * sizes.key.length)
    (whole,) = route.restore(call, [call.record_result(out.dtype, (*sizes.query[:3], width))], [out])
    results = [Attention(x.scores, (x.values,), True, x.dropout, x.sink).results() for x in work.parts]
    work.write_queries(out, [result for result, _, _ in results], whole)
    work.write_statistics(statistics[0], [peak for _, peak, _ in results], made[0])
    work.write_statistics(statistics[1], [where(total.equals(0), -LOWEST, total) for *_, total in results], made[1])
    return None


def _work_of(call: Composer, given: SimpleNamespace, sizes: Geometry) -> Packed | Padded:
    work = (Packed if sizes.layout == "TND" else Padded)(call, given, sizes)
    for x in present(*(getattr(given, name) for name in LEFT_OUT)):
        raise unsupported(x.name)
    return work


def _require_tnd(layout: str) -> None:
    if layout != "TND":
        raise invalid(f"inputLayout is {layout!r}, but must be TND")


def _check_rotary_options(call: Composer, given: SimpleNamespace, sizes: Geometry, route: flash_routes.Route) -> None:
    """The host code's. Only the 950's own version takes more."""
    ropes = present(given.queryRope, given.keyRope)
    if not ropes or (call.chip.is_950 and not given.needs_tnd):
        return
    if len(ropes) == 1:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, f"{ropes[0].name} is given, but the other rotary part is null")
    needs = {
        "heads of at most D": all((*x.shape, 0, 0, 0)[2] <= sizes.query.head_size for x in ropes),
        "DT_BFLOAT16": all(x.dtype is DType.BF16 for x in (given.query, given.key, given.value, *ropes)),
        f"a sparseMode other than {COMPRESSED_PREFIX}": given.sparseMode != COMPRESSED_PREFIX,
        "a mask": given.attenMask is not None,
        "no shift and no dropout": not (given.realShift or given.scalarShift or given.dropMask or given.keepProb < 1),
        "TND": sizes.layout == "TND",
        "heads that CANN does not pad": not route.paddings,
    }
    if lacking := next((need for need, is_met in needs.items() if not is_met), None):
        status = Status.ACLNN_ERR_PARAM_NULLPTR if lacking == "a mask" else Status.ACLNN_ERR_PARAM_INVALID
        raise AclnnError(status, f"separate rotary parts need {lacking}")


def _check_forward_outputs(given: SimpleNamespace, sizes: Geometry, route: flash_routes.Route) -> None:
    out, shape = given.attentionOutOut, sizes.shape_of(sizes.result)
    for x in (given.softmaxMaxOut, given.softmaxSumOut):
        _require_copyable(x, DType.FLOAT, sizes.statistics)
    if "H" not in sizes.layout:
        shape = (*given.query.shape[:-1], sizes.value_size)
    elif (
        any(route) and out.dtype is result_dtype(given) and out.shape != shape and out.size == math.prod(shape)
    ):  # a card reshapes its result to fit
        raise unsupported(f"an {out.name} of shape {list(out.shape)} for a result of shape {list(shape)}")
    _require_copyable(out, result_dtype(given), shape)


@contextmanager
def _followed_by(check: Callable[[], None]) -> Iterator[None]:
    """The checks of the copies come after the launch, but before anything that is not implemented."""
    try:
        yield
    except Unsupported:
        check()
        raise
    check()


def forward_results(given: SimpleNamespace) -> Results:
    sizes = geometry_of(given)
    return [*[(DType.FLOAT, sizes.statistics)] * 2, None, (result_dtype(given), sizes.shape_of(sizes.result))]


def screen_gradient(given: dict[str, Any], *, needs_tnd: bool) -> bool:
    """What comes before a look at `inputLayout`, which may until then be null. True where all outputs are empty."""
    if needs_tnd and given["inputLayout"] is not None:
        _require_tnd(given["inputLayout"])
    if needs_tnd and (layout := given.get("softmaxInLayout")) not in (None, "", BY_TOKEN):
        raise invalid(f"softmaxInLayout is {layout!r}, but must be empty or {BY_TOKEN!r}")
    needed = {name: given[name] for name in _NEEDED}
    if None in needed.values():
        return False
    if all(0 in x.shape for x in (*list(needed.values())[-3:], given["dpseOut"]) if x):
        return True
    require_heads(given["headNum"])
    ropes = {name: given.get(name) for name in ("queryRope", "keyInRope", "dqRopeOut", "dkRopeOut")}
    for name, x in (needed if None in ropes.values() else ropes | needed).items():
        if x and x.rank < 3:
            raise invalid(f"{name} has shape {list(x.shape)}, but must have at least 3 axes")
    return False


def gradient(call: Composer, given: SimpleNamespace) -> None:
    """The gradients of FlashAttentionScore's query, key and value, from its result and its two statistics.

    The options and what is not implemented are as there. `dpseOut` is not written: a card does not compute it.
    Unless it is null or FLOAT, it must have the query's dtype and the shift's shape, or [0] without a shift.

    CANN takes a launch that fails for a null argument: a missing kernel, or a refusal while tiling, is 161001, and
    561103 on the 950.
    """
    query = given.query
    outputs = {given.dqOut: query, given.dkOut: given.key, given.dvOut: given.value}
    if given.attentionIn is None:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "attentionInOptional is null, but is needed")
    inputs = query, given.key, given.value, given.dy, given.attentionIn
    ropes = {given.dqRopeOut: given.queryRope, given.dkRopeOut: given.keyRope}
    outputs |= {out: x for out, x in (ropes | {given.dsinkOut: given.sink}).items() if out and x}
    check_outputs, is_empty = partial(_check_gradients, given, outputs), query.is_empty or given.key.is_empty
    sizes, work = geometry_of(given), None
    route = flash_routes.gradient_route(given, sizes, is_empty=is_empty)
    _check_rotary_options(call, given, sizes, route)
    optional = given.realShift, given.dropMask, given.paddingMask, given.attenMask, *_statistics(given), given.softmaxIn
    _make_contiguous(call, query, given.queryRope, given.key, given.keyRope, *inputs[2:], *optional)
    route.require_fit(sizes.layout, inputs, (sizes.query, sizes.key, sizes.value, sizes.result, sizes.result))
    transposed = _statistics(given) if given.needs_tnd and given.statisticsLayout == BY_TOKEN else ()
    if not all(x and x.rank == 3 for x in transposed):
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, f"softmaxInLayout {BY_TOKEN!r} needs statistics of 3 axes")
    with _followed_by(check_outputs), _as_null_result(call.chip):
        require_kernel(call, query)
        with checks.during_tiling():
            check_dtypes(call, given)
        if not is_empty:
            with checks.during_tiling():
                _check_forward_results(call, given, sizes.shape_of(sizes.result), sizes.statistics)
            if 0 < given.keepProb < 1 and given.dropMask is None and not call.chip.is_950:
                raise invalid(f"keepProb is {given.keepProb}, for which {call.chip.name} needs dropMaskOptional")
            work = _work_of(call, given, sizes)
    if sizes.query.head_size > LONGEST_HEAD:
        raise undefined(f"D is {sizes.query.head_size}, but the forward operator takes at most {LONGEST_HEAD}")
    unused = 3 - sum(x in outputs for x in ropes)
    read = route.record(call, Step(GRADIENT, Core.AICORE), inputs, *transposed, unused=unused)
    if work is None:
        return _write_zeros(call, *outputs)
    made = route.restore(call, [call.record_result(query.dtype, each.shape) for each in read[:3]], list(outputs)[:3])
    return _write_gradients(call, given, work, sizes.query.head_size, made)


def _write_gradients(
    call: Composer, given: SimpleNamespace, work: Packed | Padded, size: int, made: list[Interim]
) -> None:
    saved = [*map(work.read_queries, (given.dy, given.attentionIn)), *map(work.read_statistics, _statistics(given))]
    results = [
        AttentionGradient(x.scores, x.values, dy, result, peak, total, x.dropout, x.sink).results()
        for x, dy, result, peak, total in zip(work.parts, *saved, strict=True)
    ]
    if len(results) > 1:
        results = [at_once(each) for each in results]
    writes = (work.write_queries, given.dqOut, given.dqRopeOut), (work.write_keys, given.dkOut, given.dkRopeOut)
    for number, (write, out, rope_out) in enumerate(writes):
        write(out, [each[number].sliced(LAST, 0, size) for each in results], made[number])
        if rope_out and given.queryRope and not rope_out.is_empty:
            write(rope_out, [each[number].sliced(LAST, size, None) for each in results], None)
    work.write_keys(given.dvOut, [each[2] for each in results], made[2])
    if given.sink and given.dsinkOut:
        shares = (each[3].reshape(given.sink.shape) for each in results)
        call.write(given.dsinkOut, sum(shares, full(given.sink.shape, 0, DType.FLOAT)))


def _check_gradients(given: SimpleNamespace, outputs: dict[Operand, Operand]) -> None:
    for out, x in outputs.items():
        _require_copyable(out, x.dtype if x is given.sink else result_dtype(given), x.shape)
    if given.dpseOut and given.dpseOut.dtype is not DType.FLOAT:
        _require_copyable(given.dpseOut, result_dtype(given), given.realShift.shape if given.realShift else (0,))


def _as_null_result(chip: Chip) -> AbstractContextManager[None]:
    status = Status.ACLNN_ERR_INNER_NULLPTR if chip.is_950 else Status.ACLNN_ERR_PARAM_NULLPTR
    return refusing_with(lambda reason: KernelRefusal(status, reason))


def _make_contiguous(call: Composer, *inputs: Operand | None) -> None:
    with failing_as_null():
        call.make_contiguous(*present(*inputs))


def _statistics(given: SimpleNamespace) -> tuple[Operand, Operand]:
    return given.softmaxMax, given.softmaxSum


def _check_forward_results(call: Composer, given: SimpleNamespace, result: Shape, statistics: Shape) -> None:
    if None in _statistics(given):
        raise invalid("softmaxMaxOptional and softmaxSumOptional are both needed")
    for x in _statistics(given):
        checks.require_supported(call, STATISTICS, x)
        checks.require_shape(x, statistics)
    for x in (given.dy, given.attentionIn):
        checks.require_same_dtype(x, given.query.name, given.query.dtype)
        checks.require_shape(x, result)


def gradient_results(given: SimpleNamespace) -> Results:
    made = {"dqOut": given.query, "dkOut": given.key, "dvOut": given.value, "dsinkOut": given.sink}
    made |= {"dqRopeOut": given.queryRope, "dkRopeOut": given.keyRope}
    like = map(made.get, given.output_names)
    return [x and (x.dtype if x is given.sink else result_dtype(given), x.shape) for x in like]


def _require_copyable(out: Operand, dtype: DType, shape: Shape) -> None:
    """CANN takes a failed copy for a null argument."""
    with failing_as(Status.ACLNN_ERR_PARAM_NULLPTR):
        checks.require_same_dtype(out, "its result", dtype)
        checks.require_shape(out, shape)


def _write_zeros(call: Composer, *outputs: Operand) -> None:
    for out in outputs:
        call.write(out, full(out.shape, 0, out.dtype))
