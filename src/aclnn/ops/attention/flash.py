"""aclnnFlashAttentionScore and aclnnFlashAttentionScoreGrad, each in four versions."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

from aclnn.core.status import Unsupported
from aclnn.ir.array import Array, full
from aclnn.ir.composites.attention import Attention
from aclnn.ir.composites.attention_gradient import AttentionGradient
from aclnn.ir.composites.attention_scores import LAST, LOWEST
from aclnn.ir.formulas import where
from aclnn.level0.steps import KernelRefusal
from aclnn.ops import (
    AclnnError,
    Composer,
    Core,
    Interim,
    Operand,
    Operator,
    Results,
    Status,
    Step,
    checks,
    invalid,
    operator,
    undefined,
    unsupported,
)
from aclnn.ops.attention import flash_routes
from aclnn.ops.attention.flash_scores import (
    BITS,
    LEFT_OUT,
    LONGEST_HEAD,
    MASKS,
    STATISTICS,
    VALUES,
    Geometry,
    check_dtypes,
    geometry_of,
    require_heads,
    require_kernel,
    result_dtype,
    scores_of,
)
from aclnn.ops.failures import failing_as, failing_as_null, refusing_with
from aclnn.ops.terms import Chip, DType, Format, Shape
from aclnn.ops.training import present

_FORWARD, _GRADIENT = "FlashAttentionScore", "FlashAttentionScoreGrad"
_ALIASES = {"keyIn": "key", "pseShift": "realShift", "sinkIn": "sink"}
_NEEDED = "query", "keyIn", "value", "dy", "attentionInOptional", "dqOut", "dkOut", "dvOut"  # by the gradient
_ABSENT: dict[str, Any] = {"pseType": 1, "outDtype": 0, "seed": 0, "offset": 0}
_ABSENT |= dict.fromkeys([*LEFT_OUT, "sink", "qStartIdx", "kvStartIdx", "dsinkOut", "scalarShift"])
_TAKES = {
    "query key keyIn value dy attentionInOptional attentionOutOut dqOut dkOut dvOut": VALUES,
    "attenMaskOptional": MASKS,
    "dropMaskOptional": BITS,
    "sinkOptional sinkInOptional softmaxMaxOptional softmaxSumOptional softmaxMaxOut softmaxSumOut": STATISTICS,
}


def _forward(call: Composer, given: SimpleNamespace) -> None:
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

    Not implemented: TND, 8-bit floats, separate rotary parts, and a sink for a FLOAT query.
    """
    out, statistics = given.attentionOutOut, (given.softmaxMaxOut, given.softmaxSumOut)
    if all(x.is_empty for x in (out, *statistics)):
        return
    check_dtypes(call, given)
    inputs = given.query, given.key, given.value
    with _followed_by(lambda: _check_forward_dtypes(given), only_gaps=True):
        sizes = geometry_of(given)
    _make_contiguous(call, *inputs, given.realShift, given.dropMask, given.paddingMask, given.attenMask)
    route = flash_routes.forward_route(sizes, given.query.dtype)
    route.require_fit(sizes.layout, inputs, (sizes.query, sizes.key, sizes.value))
    with _followed_by(lambda: _check_forward_outputs(given, sizes, route)):
        require_kernel(call, given.query)
        for x in () if call.chip.is_950 else (*inputs, out, *statistics):
            if x.spec.format is Format.FRACTAL_NZ:
                reason = f"{x.name} has format FRACTAL_NZ, which {call.chip.name} does not take"
                raise KernelRefusal(Status.ACLNN_ERR_PARAM_INVALID, reason)
        parts = None if given.query.is_empty or given.key.is_empty else scores_of(call, given, sizes)
    *_, values = route.record(call, Step(_FORWARD, Core.AICORE), inputs, unused=1)
    if parts is None:
        return _write_zeros(call, out, *statistics)
    made = [call.record_result(DType.FLOAT, sizes.statistics) for _ in statistics]
    width = values.size // (sizes.key.batches * sizes.key.heads * sizes.key.length)
    (whole,) = route.restore(call, [call.record_result(out.dtype, (*sizes.query[:3], width))], [out])
    scores, dropout, sink = parts
    result, peak, total = Attention(scores, (sizes.of_keys(call.view(given.value)),), True, dropout, sink).results()
    _write(call, out, sizes.of_queries(Array(out.node)), result, whole)
    for x, each, interim in zip(statistics, (peak, where(total.equals(0), -LOWEST, total)), made, strict=True):
        _write(call, x, sizes.of_queries(Array(x.node), "BNSD"), each, interim)
    return None


def _check_forward_dtypes(given: SimpleNamespace) -> None:
    for x in (given.softmaxMaxOut, given.softmaxSumOut):
        _require_copyable(x, DType.FLOAT, x.shape)
    _require_copyable(given.attentionOutOut, result_dtype(given), given.attentionOutOut.shape)


def _check_forward_outputs(given: SimpleNamespace, sizes: Geometry, route: flash_routes.Route) -> None:
    out, shape = given.attentionOutOut, sizes.result.shape_in(sizes.layout)
    _check_forward_dtypes(given)
    for x in (given.softmaxMaxOut, given.softmaxSumOut):
        _require_copyable(x, x.dtype, sizes.statistics)
    if "H" not in sizes.layout:
        shape = (*given.query.shape[:3], sizes.value_size)
    elif any(route) and out.shape != shape and out.size == math.prod(shape):  # a card reshapes its result to fit
        raise unsupported(f"an {out.name} of shape {list(out.shape)} for a result of shape {list(shape)}")
    _require_copyable(out, out.dtype, shape)


@contextmanager
def _followed_by(check: Callable[[], None], *, only_gaps: bool = False) -> Iterator[None]:
    """The checks of the copies come after the launch, but before anything that is not implemented."""
    try:
        yield
    except Unsupported:
        check()
        raise
    if not only_gaps:
        check()


def _forward_results(given: SimpleNamespace) -> Results:
    sizes = geometry_of(given)
    return [*[(DType.FLOAT, sizes.statistics)] * 2, None, (result_dtype(given), sizes.result.shape_in(sizes.layout))]


def _screen_gradient(given: dict[str, Any]) -> bool:
    """What comes before a look at `inputLayout`, which may until then be null. True where all outputs are empty."""
    needed = {name: given[name] for name in _NEEDED}
    if None in needed.values():
        return False
    if all(0 in x.shape for x in (*list(needed.values())[-3:], given["dpseOut"]) if x):
        return True
    require_heads(given["headNum"])
    for name, x in needed.items():
        if x.rank < 3:
            raise invalid(f"{name} has shape {list(x.shape)}, but must have at least 3 axes")
    return False


def _gradient(call: Composer, given: SimpleNamespace) -> None:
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
    if given.sink is not None and given.dsinkOut is not None:
        outputs[given.dsinkOut] = given.sink
    check_outputs, is_empty = partial(_check_gradients, given, outputs), query.is_empty or given.key.is_empty
    with _followed_by(check_outputs, only_gaps=True):
        sizes, parts = geometry_of(given), None
    optional = given.realShift, given.dropMask, given.paddingMask, given.attenMask, *_statistics(given), given.softmaxIn
    _make_contiguous(call, *inputs, *optional)
    route = flash_routes.gradient_route(sizes, query, is_empty=is_empty)
    route.require_fit(sizes.layout, inputs, (sizes.query, sizes.key, sizes.value, sizes.result, sizes.result))
    with _followed_by(check_outputs), _as_null_result(call.chip):
        require_kernel(call, query)
        with checks.during_tiling():
            check_dtypes(call, given)
        if not is_empty:
            with checks.during_tiling():
                _check_forward_results(call, given, sizes.result.shape_in(sizes.layout), sizes.statistics)
            if 0 < given.keepProb < 1 and given.dropMask is None and not call.chip.is_950:
                raise invalid(f"keepProb is {given.keepProb}, for which {call.chip.name} needs dropMaskOptional")
            parts = scores_of(call, given, sizes)
    if sizes.query.head_size > LONGEST_HEAD:
        raise undefined(f"D is {sizes.query.head_size}, but the forward operator takes at most {LONGEST_HEAD}")
    read = route.record(call, Step(_GRADIENT, Core.AICORE), inputs, unused=3)
    if parts is None:
        return _write_zeros(call, *outputs)
    made = route.restore(call, [call.record_result(query.dtype, each.shape) for each in read[:3]], list(outputs)[:3])
    scores, dropout, sink = parts
    peak, total = (sizes.of_queries(call.view(x), "BNSD").sliced(LAST, 0, 1) for x in _statistics(given))
    dy, result = (sizes.of_queries(call.view(x)) for x in (given.dy, given.attentionIn))
    node = AttentionGradient(scores, sizes.of_keys(call.view(given.value)), dy, result, peak, total, dropout, sink)
    arrangements: list[Callable[[Array], Array]] = [sizes.of_queries, sizes.of_keys, sizes.of_keys, sizes.by_head]
    for out, arranged, gradient, interim in zip(outputs, arrangements, node.results(), (*made, None), strict=False):
        _write(call, out, arranged(Array(out.node)), gradient, interim)
    return None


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


def _gradient_results(given: SimpleNamespace) -> Results:
    made = {"dqOut": given.query, "dkOut": given.key, "dvOut": given.value, "dsinkOut": given.sink}
    like = map(made.get, given.output_names)
    return [x and (x.dtype if x is given.sink else result_dtype(given), x.shape) for x in like]


def _require_copyable(out: Operand, dtype: DType, shape: Shape) -> None:
    """CANN takes a failed copy for a null argument."""
    with failing_as(Status.ACLNN_ERR_PARAM_NULLPTR):
        checks.require_same_dtype(out, "its result", dtype)
        checks.require_shape(out, shape)


def _write(call: Composer, out: Operand, part: Array, values: Array, made: Interim | None) -> None:
    call.write_part(out, part, values.broadcast_to(part.shape), made=made)


def _write_zeros(call: Composer, *outputs: Operand) -> None:
    for out in outputs:
        call.write(out, full(out.shape, 0, out.dtype))


def _declare(name: str, params: str, doc: str = "") -> None:
    is_gradient = name.startswith(_GRADIENT)
    compose, results = (_gradient, _gradient_results) if is_gradient else (_forward, _forward_results)

    def by_name(arguments: tuple[Any, ...]) -> SimpleNamespace:
        """An optional tensor without axes counts as null, and so does an empty sink."""
        given = dict(_ABSENT, output_names=[param.name for param in declared.outputs])
        for param, value in zip(declared.params, arguments, strict=False):
            short = param.name.removesuffix("Optional")
            is_tensor = short != param.name and isinstance(value, Operand)
            is_absent = is_tensor and (not value.rank or (short.startswith("sink") and value.is_empty))
            given[_ALIASES.get(short, short)] = None if is_absent else value
            if is_absent and short == "realShift":  # the host code still checks its dtype
                given["scalarShift"] = value
        return SimpleNamespace(**given)

    def screen(chip: Chip, *arguments: Any) -> bool:
        return _screen_gradient({param.name: x for param, x in zip(declared.params, arguments, strict=True)})

    declared: Operator = operator(
        f"{name}({params})",
        "transformer/flash_attention_score" + "_grad" * is_gradient,
        {each: takes for names, takes in _TAKES.items() for each in names.split() if f" {each}," in f"{params},"},
        results=lambda *arguments: results(by_name(arguments)),
        step=None,
        before_nulls=screen if is_gradient else None,
        doc=doc or compose.__doc__ or "",
    )(lambda call, *arguments: compose(call, by_name(arguments)))


def _optional(kind: str, names: str) -> str:
    return ", ".join(f"{kind}? {name}Optional" for name in names.split())


_PREFIX, _STARTS = _optional("IntArray", "prefix"), _optional("IntArray", "prefix qStartIdx kvStartIdx")
_LENGTHS = _optional("IntArray", "prefix actualSeqQLen actualSeqKvLen qStartIdx kvStartIdx")
_NUMBERS = """double scaleValue = 1.0, double keepProb = 1.0, int64_t preTokens = 2147483647,
    int64_t nextTokens = 2147483647, int64_t headNum = 1, mut char* inputLayout = "BSH\""""
_MODES, _PSE_TYPE = "int64_t innerPrecise = 0, int64_t sparseMode = 0", "int64_t pseType = 1"
_OPTIONS, _SEEDS = f"{_NUMBERS}, {_MODES}", "int64_t seed = 0, int64_t offset = 0"
_ROTARY_AND_SCALES = _optional("Tensor", "queryRope keyRope dScaleQ dScaleK dScaleV")

_IN = f"Tensor query, Tensor key, Tensor value, {_optional('Tensor', 'realShift dropMask paddingMask attenMask')}"
_OUT = """out const Tensor softmaxMaxOut, out const Tensor softmaxSumOut, out const Tensor? softmaxOutOut,
    out const Tensor attentionOutOut"""
_declare(_FORWARD, f"{_IN}, {_PREFIX}, {_OPTIONS}, {_OUT}")
_declare(
    f"{_FORWARD}V2",
    f"{_IN}, {_STARTS}, {_OPTIONS}, {_PSE_TYPE}, {_OUT}",
    f"""{_FORWARD}, with more kinds of shift.

    `pseType` 0 adds the shift after scaling. With 2 it is each head's slope times minus the distance from query to key,
    counted from the two start indices, and with 3 times minus the root of that distance.""",
)
_declare(
    f"{_FORWARD}V3",
    f"{_IN}, Tensor? sinkOptional, {_STARTS}, {_OPTIONS}, {_PSE_TYPE}, {_OUT}",
    f"{_FORWARD}V2, with a sink: for each head, one more score that has no value.",
)
_declare(
    f"{_FORWARD}V4",
    f"""{_IN}, {_ROTARY_AND_SCALES}, Tensor? sinkOptional, {_LENGTHS}, {_OPTIONS}, int64_t outDtype = 0,
    {_PSE_TYPE}, mut char* softmaxOutLayout = "", {_SEEDS}, {_OUT}""",
    f"{_FORWARD}V3, with a seed and an offset for the 950's own dropout.",
)

_IN = "Tensor query, Tensor keyIn, Tensor value, Tensor dy, " + _optional(
    "Tensor", "pseShift dropMask paddingMask attenMask softmaxMax softmaxSum softmaxIn attentionIn"
)
_OUT = "out const Tensor dqOut, out const Tensor dkOut, out const Tensor dvOut"
_OF_PSE, _OF_SINK = "out const Tensor? dpseOut", "out const Tensor? dsinkOut"
_declare(_GRADIENT, f"{_IN}, {_PREFIX}, {_OPTIONS}, {_OUT}, {_OF_PSE}")
_declare(
    f"{_GRADIENT}V2",
    f"{_IN}, {_STARTS}, {_OPTIONS}, {_PSE_TYPE}, {_OUT}, {_OF_PSE}",
    f"As {_GRADIENT}, for {_FORWARD}V2.",
)
_declare(
    f"{_GRADIENT}V3",
    f"{_IN}, Tensor? sinkInOptional, {_STARTS}, {_OPTIONS}, {_PSE_TYPE}, {_OUT}, {_OF_PSE}, {_OF_SINK}",
    f"As {_GRADIENT}, for {_FORWARD}V3, with the gradient of the sink.",
)
_declare(
    f"{_GRADIENT}V4",
    f"""{_IN}, Tensor? sinkInOptional, {_ROTARY_AND_SCALES}, Tensor? dScaleDyOptional, Tensor? dScaleOOptional,
    {_LENGTHS}, {_NUMBERS}, mut char* softmaxInLayout = "", {_MODES}, {_PSE_TYPE}, {_SEEDS}, int64_t outDtype = 0,
    {_OUT}, out const Tensor? dqRopeOut, out const Tensor? dkRopeOut, {_OF_PSE}, {_OF_SINK}""",
    f"As {_GRADIENT}V3, for {_FORWARD}V4.",
)
