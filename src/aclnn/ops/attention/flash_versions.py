"""The versions of aclnnFlashAttentionScore and aclnnFlashAttentionVarLenScore, and of their gradients."""

from types import SimpleNamespace
from typing import Any

from aclnn.ops import Operand, Operator, operator
from aclnn.ops.attention import flash
from aclnn.ops.attention.flash import FORWARD, GRADIENT
from aclnn.ops.attention.flash_scores import BITS, LEFT_OUT, MASKS, STATISTICS, VALUES
from aclnn.ops.signature import Param
from aclnn.ops.terms import Chip

_PACKED, _PACKED_GRADIENT = "FlashAttentionVarLenScore", "FlashAttentionUnpaddingScoreGrad"
_ALIASES = {"keyIn": "key", "keyInRope": "keyRope", "pseShift": "realShift", "sinkIn": "sink"}
_ALIASES |= dict.fromkeys(["softmaxOutLayout", "softmaxInLayout"], "statisticsLayout")
_ABSENT: dict[str, Any] = {"pseType": 1, "outDtype": 0, "seed": 0, "offset": 0, "statisticsLayout": ""}
_ABSENT |= dict.fromkeys([*LEFT_OUT, "sink", "qStartIdx", "kvStartIdx", "dsinkOut", "scalarShift"])
_ABSENT |= dict.fromkeys(["queryRope", "keyRope", "dqRopeOut", "dkRopeOut", "actualSeqQLen", "actualSeqKvLen"])
_TAKES = {
    "query key keyIn value dy attentionInOptional attentionOutOut dqOut dkOut dvOut": VALUES,
    "attenMaskOptional": MASKS,
    "dropMaskOptional": BITS,
    "sinkOptional sinkInOptional softmaxMaxOptional softmaxSumOptional softmaxMaxOut softmaxSumOut": STATISTICS,
}


def _declare(name: str, params: str, doc: str = "") -> None:
    is_gradient, needs_tnd = "Grad" in name, name.startswith((_PACKED, _PACKED_GRADIENT))
    compose, results = (
        (flash.gradient, flash.gradient_results) if is_gradient else (flash.forward, flash.forward_results)
    )

    def by_name(own: tuple[Param, ...], arguments: tuple[Any, ...]) -> SimpleNamespace:
        """An optional tensor without axes counts as null, and so does an empty sink."""
        given = dict(_ABSENT, output_names=[param.name for param in declared.outputs])
        given |= {"needs_tnd": needs_tnd, "has_pse_type": "pseType" in params}
        for param, value in zip(own, arguments, strict=True):
            short = param.name.removesuffix("Optional")
            is_tensor = short != param.name and isinstance(value, Operand)
            is_absent = is_tensor and (not value.rank or (short.startswith("sink") and value.is_empty))
            given[_ALIASES.get(short, short)] = None if is_absent else value
            if is_absent and short == "realShift":  # the host code still checks its dtype
                given["scalarShift"] = value
        return SimpleNamespace(**given)

    def screen(chip: Chip, *arguments: Any) -> bool:
        given = {param.name: x for param, x in zip(declared.params, arguments, strict=True)}
        return flash.screen_gradient(given, needs_tnd=needs_tnd)

    declared: Operator = operator(
        f"{name}({params})",
        "transformer/flash_attention_score" + "_grad" * is_gradient,
        {each: takes for names, takes in _TAKES.items() for each in names.split() if f" {each}," in f"{params},"},
        results=lambda *arguments: results(by_name(declared.inputs, arguments)),
        step=None,
        before_nulls=screen if is_gradient else None,
        doc=doc or compose.__doc__ or "",
    )(lambda call, *arguments: compose(call, by_name(declared.params, arguments)))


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
_FORWARD_OUT = """out const Tensor softmaxMaxOut, out const Tensor softmaxSumOut, out const Tensor? softmaxOutOut,
    out const Tensor attentionOutOut"""
_declare(FORWARD, f"{_IN}, {_PREFIX}, {_OPTIONS}, {_FORWARD_OUT}")
_declare(
    f"{FORWARD}V2",
    f"{_IN}, {_STARTS}, {_OPTIONS}, {_PSE_TYPE}, {_FORWARD_OUT}",
    f"""{FORWARD}, with more kinds of shift.

    `pseType` 0 adds the shift after scaling. With 2 it is each head's slope times minus the distance from query to key,
    counted from the two start indices, and with 3 times minus the root of that distance.""",
)
_declare(
    f"{FORWARD}V3",
    f"{_IN}, Tensor? sinkOptional, {_STARTS}, {_OPTIONS}, {_PSE_TYPE}, {_FORWARD_OUT}",
    f"{FORWARD}V2, with a sink: for each head, one more score that has no value.",
)
_declare(
    f"{FORWARD}V4",
    f"""{_IN}, {_ROTARY_AND_SCALES}, Tensor? sinkOptional, {_LENGTHS}, {_OPTIONS}, int64_t outDtype = 0,
    {_PSE_TYPE}, mut char* softmaxOutLayout = "", {_SEEDS}, {_FORWARD_OUT}""",
    f"""{FORWARD}V3 and {_PACKED}V5 in one, with a seed and an offset for the 950's own dropout.

    The 950 takes rotary parts of 64 beside heads of 128 in any layout, by CANN's documentation.""",
)

_SAVED = _optional("Tensor", "pseShift dropMask paddingMask attenMask softmaxMax softmaxSum softmaxIn attentionIn")
_IN = f"Tensor query, Tensor keyIn, Tensor value, Tensor dy, {_SAVED}"
_OUT = "out const Tensor dqOut, out const Tensor dkOut, out const Tensor dvOut"
_OF_PSE, _OF_SINK = "out const Tensor? dpseOut", "out const Tensor? dsinkOut"
_declare(GRADIENT, f"{_IN}, {_PREFIX}, {_OPTIONS}, {_OUT}, {_OF_PSE}")
_declare(
    f"{GRADIENT}V2",
    f"{_IN}, {_STARTS}, {_OPTIONS}, {_PSE_TYPE}, {_OUT}, {_OF_PSE}",
    f"As {GRADIENT}, for {FORWARD}V2.",
)
_declare(
    f"{GRADIENT}V3",
    f"{_IN}, Tensor? sinkInOptional, {_STARTS}, {_OPTIONS}, {_PSE_TYPE}, {_OUT}, {_OF_PSE}, {_OF_SINK}",
    f"As {GRADIENT}, for {FORWARD}V3, with the gradient of the sink.",
)
_declare(
    f"{GRADIENT}V4",
    f"""{_IN}, Tensor? sinkInOptional, {_ROTARY_AND_SCALES}, Tensor? dScaleDyOptional, Tensor? dScaleOOptional,
    {_LENGTHS}, {_NUMBERS}, mut char* softmaxInLayout = "", {_MODES}, {_PSE_TYPE}, {_SEEDS}, int64_t outDtype = 0,
    {_OUT}, out const Tensor? dqRopeOut, out const Tensor? dkRopeOut, {_OF_PSE}, {_OF_SINK}""",
    f"As {GRADIENT}V3, for {FORWARD}V4.",
)

_TND = _OPTIONS.replace('"BSH"', '"TND"')
_ENDS = _optional("IntArray", "prefix actualSeqQLen actualSeqKvLen")
_MASKS = _optional("Tensor", "realShift dropMask paddingMask attenMask")
_IN = f"Tensor query, Tensor key, Tensor value, {_MASKS}"
_ROTARY_IN = f"Tensor query, Tensor? queryRope, Tensor key, Tensor? keyRope, Tensor value, {_MASKS}"
_OUT_LAYOUT = 'mut char* softmaxOutLayout = ""'
_declare(
    _PACKED,
    f"{_IN}, {_ENDS}, {_TND}, {_FORWARD_OUT}",
    f"""{FORWARD} for sequences that lie one after another, in the layout TND.

    The two arrays of lengths hold running sums. The statistics have the shape [T, N, 8], but lie as [N, S, 8] for each
    sequence in turn. A token of no sequence, or of one without keys, gives zeros.

    A mask that is not fixed covers the longest sequence, or all queries by all keys. `sparseMode` 5 is refused, and so
    is a band that leaves a query without keys. Mode 7 is mode 3, but for a band on the last sequence; mode 8 is mode 2,
    but for a band on the first. A shift has the last 1,024 rows. A dropout mask has [N, S, S] for each
    sequence in turn.""",
)
_declare(
    f"{_PACKED}V2",
    f"{_IN}, {_LENGTHS}, {_TND}, {_PSE_TYPE}, {_FORWARD_OUT}",
    f"{_PACKED}, with the kinds of shift of {FORWARD}V2.",
)
_declare(
    f"{_PACKED}V3",
    f"{_ROTARY_IN}, {_LENGTHS}, {_TND}, {_PSE_TYPE}, {_FORWARD_OUT}",
    f"""{_PACKED}V2, with rotary parts that lengthen each query and key.

    They need BF16 and a mask, and go with neither a shift nor dropout.""",
)
_declare(
    f"{_PACKED}V4",
    f"{_IN}, {_ENDS}, {_TND}, {_OUT_LAYOUT}, {_FORWARD_OUT}",
    f"{_PACKED}, whose statistics lie as [T, N, 8] if `softmaxOutLayout` is `same_as_input`.",
)
_declare(
    f"{_PACKED}V5",
    f"{_ROTARY_IN}, Tensor? sinkOptional, {_LENGTHS}, {_TND}, {_PSE_TYPE}, {_OUT_LAYOUT}, {_FORWARD_OUT}",
    f"{_PACKED}V3, with the layout of V4 and the sink of {FORWARD}V3.",
)

_IN = f"Tensor query, Tensor keyIn, Tensor value, Tensor dy, {_SAVED}"
_ROTARY_IN = f"Tensor query, Tensor? queryRope, Tensor keyIn, Tensor? keyInRope, Tensor value, Tensor dy, {_SAVED}"
_ROTARY_OUT = """out const Tensor dqOut, out const Tensor? dqRopeOut, out const Tensor dkOut,
    out const Tensor? dkRopeOut, out const Tensor dvOut"""
_IN_LAYOUT = 'mut char* softmaxInLayout = ""'
for _version, _params in {
    "": f"{_IN}, {_ENDS}, {_TND}, {_OUT}, {_OF_PSE}",
    "V2": f"{_IN}, {_LENGTHS}, {_TND}, {_PSE_TYPE}, {_OUT}, {_OF_PSE}",
    "V3": f"{_ROTARY_IN}, {_LENGTHS}, {_TND}, {_PSE_TYPE}, {_ROTARY_OUT}, {_OF_PSE}",
    "V4": f"{_IN}, {_ENDS}, {_TND}, {_OUT}, {_OF_PSE}, {_IN_LAYOUT}",
    "V5": f"""{_ROTARY_IN}, Tensor? sinkInOptional, {_LENGTHS}, {_TND}, {_PSE_TYPE}, {_IN_LAYOUT}, {_ROTARY_OUT},
    {_OF_PSE}, {_OF_SINK}""",
}.items():
    _declare(_PACKED_GRADIENT + _version, _params, f"As {GRADIENT}, for {_PACKED}{_version}.")
