"""Attention for one stage of inference: the prompt, or the next token. FusedInferAttentionScore has both kernels."""

from types import SimpleNamespace
from typing import Any

from aclnn.level0.steps import KernelRefusal
from aclnn.ops import (
    AclnnError,
    Composer,
    Core,
    Operand,
    Operator,
    Results,
    Status,
    Step,
    checks,
    invalid,
    kernel_refused,
    kernels,
    operator,
    unsupported,
)
from aclnn.ops.attention import fused_infer
from aclnn.ops.attention.layouts import LAYOUTS
from aclnn.ops.terms import ByChip, DType, Family
from aclnn.ops.training import present

_HALVES = ByChip("", from_a2="FLOAT16 BF16", not_on_950="FLOAT16 BF16")
_QUERIES, _PROMPT_MASKS = ByChip("FLOAT16 BF16 INT8"), ByChip("BOOL INT8 UINT8 FLOAT16")
_TAKES = {"query key value pseShift attentionOut": _HALVES}
_LONGEST_HEAD = 512
_ALL = 2**31 - 1
_NOTES = "It computes, and leaves out, what FusedInferAttentionScoreV2 does. Only A2 and A3 are implemented."
_OTHER_NAMES = {"dequantScale1": "deqScale1", "dequantScale2": "deqScale2", "blocktable": "blockTable"}


def _as_fused(declared: Operator, arguments: tuple[Any, ...]) -> SimpleNamespace:
    """By the names of FusedInferAttentionScoreV2, with its defaults for the rest."""
    given = fused_infer.defaults()
    for param, value in zip(declared.params, arguments, strict=False):
        is_absent = param.is_optional and isinstance(value, Operand) and value.is_empty
        setattr(given, _OTHER_NAMES.get(param.name, param.name), None if is_absent else value)
    return given


def _require_known_chip(call: Composer) -> None:
    if call.chip.is_950 or call.chip.family is Family.ASCEND310P:
        raise unsupported(f"this operator on {call.chip.name}")


def _optional(names: str) -> str:
    return "".join(f"Tensor? {name}, " for name in names.split())


def _prompt_results(*arguments: Any) -> Results:
    return fused_infer.results_of(_as_fused(prompt, arguments))[:1]


@operator(
    f"""PromptFlashAttentionV3(Tensor query, Tensor key, Tensor value, Tensor? pseShift, Tensor? attenMask,
    IntArray? actualSeqLengths, IntArray? actualSeqLengthsKv,
    {_optional("deqScale1 quantScale1 deqScale2 quantScale2 quantOffset2")} int64_t numHeads = 1,
    double scaleValue = 1.0, int64_t preTokens = {_ALL}, int64_t nextTokens = 0, mut char* inputLayout = "BSH",
    int64_t numKeyValueHeads = 0, int64_t sparseMode = 0, int64_t innerPrecise = 0, out const Tensor attentionOut)""",
    "transformer/prompt_flash_attention_v3",
    _TAKES,
    step=None,
    results=_prompt_results,
    doc=f"Attention for the queries of a prompt, with heads of any size.\n\n{_NOTES} A mask of FLOAT16 is not.",
)
def prompt(call: Composer, *arguments: Any) -> None:
    given = _as_fused(prompt, arguments)
    query, key, value, mask, out = given.query, given.key, given.value, given.attenMask, given.attentionOut
    if out.is_empty:
        return
    checks.require_one_dtype(call, _QUERIES, query, key, value)
    half = DType.FLOAT16 if query.dtype is DType.INT8 else query.dtype
    for x in present(given.pseShift, None if out.dtype is DType.INT8 else out):
        checks.require_same_dtype(x, "what goes with the query", half)
    checks.require_supported(call, _PROMPT_MASKS, *present(mask))
    if given.inputLayout in ("SH", "NSD", "TND") or (given.inputLayout == "BSH" and query.rank == 4):
        raise unsupported(f"inputLayout {given.inputLayout} with {query.rank} axes")
    if given.inputLayout not in LAYOUTS or given.numHeads < 1:
        raise invalid(f"inputLayout is {given.inputLayout!r} and numHeads {given.numHeads}, which name no layout")
    for x in (query, key, value):
        checks.require_rank(x, len(LAYOUTS[given.inputLayout][0]))
    size = query.shape[-1] // (given.numHeads if given.inputLayout == "BSH" else 1)
    if size > _LONGEST_HEAD:
        raise invalid(f"query has {size} for D, but may have at most {_LONGEST_HEAD}")
    if (mask and mask.dtype is DType.FLOAT16) or value.shape[-1] < key.shape[-1]:
        raise unsupported("a mask of DT_FLOAT16, or values with smaller heads than the keys")
    _require_known_chip(call)
    given.key, given.value = (key,), (value,)
    try:
        fused_infer.attend(call, given, is_prompt=True)
    except AclnnError as error:
        is_kernels = isinstance(error, KernelRefusal) or error.status == Status.ACLNN_ERR_INNER_TILING_ERROR
        raise (kernel_refused(error.reason) if is_kernels else error) from None
    for x in (query, key, value) if size % 16 and not key.is_empty else ():
        call.record(kernels.PAD_WITH_ZEROS, call.view(x), shape=(x.size // size, size + -size % 16))
    call.launch(Step("PromptFlashAttention", Core.AICORE), query.dtype)


@operator(
    f"""IncreFlashAttentionV4(Tensor query, TensorList key, TensorList value, Tensor? pseShift, Tensor? attenMask,
    IntArray? actualSeqLengths, {_optional("dequantScale1 quantScale1 dequantScale2 quantScale2 quantOffset2")}
    {_optional("antiquantScale antiquantOffset blocktable kvPaddingSize")} int64_t numHeads = 1,
    double scaleValue = 1.0, mut char* inputLayout = "BSH", int64_t numKeyValueHeads = 0, int64_t blockSize = 0,
    int64_t innerPrecise = 1, out const Tensor attentionOut)""",
    "transformer/incre_flash_attention_v4",
    _TAKES,
    step=Step("IncreFlashAttention", Core.AICORE),
    doc=f"Attention for a single query in each batch. `actualSeqLengths` counts the keys.\n\n{_NOTES}",
)
def incremental(call: Composer, *arguments: Any) -> None:
    given = _as_fused(incremental, arguments)
    _require_known_chip(call)
    if given.inputLayout in LAYOUTS:
        axis = given.inputLayout.index("S")
        if max(given.query.shape[axis : axis + 1], default=1) > 1:
            raise unsupported("more than a single query")
    given.actualSeqLengths, given.actualSeqLengthsKv = None, given.actualSeqLengths
    fused_infer.attend(call, given)
