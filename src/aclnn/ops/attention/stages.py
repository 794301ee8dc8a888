"""Attention for one stage of inference: the prompt, or the next token. FusedInferAttentionScore has both kernels."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from aclnn.ops import Composer, Core, Operator, Step, checks, invalid, kernel_refused, kernels, operator, unsupported
from aclnn.ops.attention import inference
from aclnn.ops.attention.infer_job import PLAIN_LAYOUTS, Entry, query_sizes
from aclnn.ops.attention.layouts import LAYOUTS
from aclnn.ops.failures import refusing_with
from aclnn.ops.signature import parse_signature
from aclnn.ops.terms import ByChip, DType, Family
from aclnn.ops.training import present

_FAMILIES, _CHIPS = (Family.ASCEND310P, Family.A2, Family.A3), "a 310P, an A2 or an A3"
_KERNELS = ByChip("", on_310p="FLOAT16", from_a2="FLOAT16")
_QUERIES, _PROMPT_MASKS = ByChip("FLOAT16 BF16 INT8"), ByChip("BOOL INT8 UINT8 FLOAT16")
_LONGEST_HEAD, _LONGEST_ON_310P = 512, 65536
_NOTES = f"It needs {_CHIPS}, and computes what FusedInferAttentionScoreV4 does."
_NO_SHIFT = " This version ignores `pseShift`."


def _prompt(call: Composer, given: SimpleNamespace) -> None:
    query, (key,), (value,), mask, out = given.query, given.key, given.value, given.attenMask, given.attentionOut
    if out.is_empty:
        return
    checks.require_one_dtype(call, _QUERIES, query, key, value)
    half = DType.FLOAT16 if query.dtype is DType.INT8 else query.dtype
    for x in present(given.pseShift, None if out.dtype is DType.INT8 else out):
        checks.require_same_dtype(x, "what goes with the query", half)
    checks.require_supported(call, _PROMPT_MASKS, *present(mask))
    if given.inputLayout == "BSH" and query.rank == 4:
        raise unsupported("inputLayout BSH with 4 axes")
    if given.inputLayout not in (*PLAIN_LAYOUTS, "SH", "NSD", "TND") or given.numHeads < 1:
        raise invalid(f"inputLayout is {given.inputLayout!r} and numHeads {given.numHeads}, which name no layout")
    for x in (query, key, value):
        checks.require_rank(x, len(LAYOUTS[given.inputLayout][0]))
    size = query.shape[-1] // (given.numHeads if "H" in given.inputLayout else 1)
    if size > _LONGEST_HEAD:
        raise invalid(f"query has {size} for D, but may have at most {_LONGEST_HEAD}")
    with refusing_with(kernel_refused):
        _check_prompt_kernel(call, given)
    if given.innerPrecise == 4:  # a cheaper exponential
        given.innerPrecise = 1
    inference.attend(call, given, Entry.PROMPT)
    unit = 32 if DType.INT8 in (query.dtype, out.dtype) else 16
    is_padded = size % unit or out.size < query.size
    for x in (query, key, value) if is_padded and given.inputLayout != "TND" and not key.is_empty else ():
        call.record(kernels.PAD_WITH_ZEROS, call.view(x), shape=(x.size // size, size + -size % unit))
    call.launch(Step("PromptFlashAttention", Core.AICORE), query.dtype)


def _check_prompt_kernel(call: Composer, given: SimpleNamespace) -> None:
    checks.require_kernel(call, _KERNELS, _CHIPS)
    mask, is_on_310p = given.attenMask, call.chip.family is Family.ASCEND310P
    is_half = mask and mask.dtype is DType.FLOAT16
    if is_half and (is_on_310p or given.query.dtype is not mask.dtype or given.innerPrecise != 1 or given.pseShift):
        raise invalid(f"{mask.name} is DT_FLOAT16, which needs such a query, innerPrecise 1, no shift and no 310P")
    inference.check_dtypes(call, SimpleNamespace(**vars(given) | {"attenMask": None if is_half else mask}))
    if is_on_310p:
        _check_prompt_on_310p(given)


def _check_prompt_on_310p(given: SimpleNamespace) -> None:
    (batches, _, queries, _), layout = query_sizes(given), LAYOUTS[given.inputLayout][0]
    keys = given.key[0].shape[layout.replace("T", "S").index("S")]
    if given.pseShift or layout == "TND" or batches > 128 or max(queries, keys) > _LONGEST_ON_310P:
        raise invalid(f"the 310P takes no shift, no TND, and at most 128 for B and {_LONGEST_ON_310P} for S")
    if given.attenMask and (queries != keys or queries % 16):
        raise invalid(
            f"with a mask, the 310P needs as many queries as keys and a multiple of 16, not {queries}, {keys}"
        )
    if given.preTokens < queries or 0 != given.nextTokens < keys:
        raise invalid(f"the 310P needs preTokens of at least {queries}, and nextTokens of 0 or at least {keys}")


def _incremental(call: Composer, given: SimpleNamespace) -> None:
    checks.require_kernel(call, _KERNELS, _CHIPS)
    inference.check_dtypes(call, given)
    if given.inputLayout in PLAIN_LAYOUTS and not given.query.is_empty:
        axis = given.inputLayout.index("S")
        if max(given.query.shape[axis : axis + 1], default=1) > 1:
            raise unsupported("more than a single query")
        if call.chip.family is Family.ASCEND310P and given.key:
            with checks.during_tiling():
                _check_incremental_on_310p(given, axis)
    given.actualSeqLengths, given.actualSeqLengthsKv = None, given.actualSeqLengths
    inference.attend(call, given, Entry.INCREMENTAL)


def _check_incremental_on_310p(given: SimpleNamespace, axis: int) -> None:
    batches, heads, _, size = query_sizes(given)
    group = heads // (given.numKeyValueHeads or heads)
    if group > 1 and (group > 32 or size > 128 or (given.inputLayout == "BNSD") == bool(given.blockTable)):
        wanted = "at most 32 of them and 128 for D, and BSH or BSND with a block table, or else BNSD"
        raise invalid(f"{group} heads share their keys, for which the 310P needs {wanted}")
    keys = max(max(x.shape[axis : axis + 1], default=0) for x in given.key)
    keys = given.blockTable.size // batches * given.blockSize if given.blockTable else keys
    unit = 32 if given.key[0].dtype is DType.INT8 else 16
    if batches > 256 or keys > _LONGEST_ON_310P or size % unit:
        raise invalid(f"the 310P takes at most 256 for B and {_LONGEST_ON_310P} for S, and a multiple of {unit} for D")


def _declare(
    name: str, version: int, listed: str, compose: Callable[[Composer, SimpleNamespace], None], summary: str
) -> Operator:
    """Versions before the third pass no shift on."""
    suffix, has_shift = f"V{version}" if version > 1 else "", version >= 3
    signature = f"{name}FlashAttention{suffix}({listed}, out const Tensor attentionOut)"
    params = parse_signature(signature, {})[1]

    def whole(call: Composer, *arguments: Any) -> None:
        given = inference.by_name(params, arguments)
        inference.require_before_950(call)
        if given.pseShift and not has_shift:
            call.depart("this version ignores pseShift")
            given.pseShift = None
        compose(call, given)

    return operator(
        signature,
        f"transformer/{name.lower()}_flash_attention{suffix and '_' + suffix.lower()}",
        inference.takes_on(_FAMILIES, params),
        step=None if compose is _prompt else Step("IncreFlashAttention", Core.AICORE),
        results=lambda *arguments: inference.results_of(inference.by_name(params, arguments))[:1],
        doc=f"{summary}\n\n{_NOTES}{'' if has_shift else _NO_SHIFT}",
    )(whole)


def _optional(names: str) -> str:
    return "".join(f"Tensor? {name}, " for name in names.split())


_FIRST = "Tensor? pseShift, Tensor? attenMask, IntArray? actualSeqLengths,"
_HEADS, _LAYOUT = "int64_t numHeads = 1, double scaleValue = 1.0,", 'mut char* inputLayout = "BSH"'
_LAYOUT += ", int64_t numKeyValueHeads = 0"
_OUT_SCALES = "quantScale2 quantOffset2"


def _declare_prompt(version: int) -> Operator:
    scales = f"IntArray? actualSeqLengthsKv, {_optional(f'deqScale1 quantScale1 deqScale2 {_OUT_SCALES}')}"
    modes = "".join([", int64_t sparseMode = 0", ", int64_t innerPrecise = 0"][: version - 1])
    listed = f"""Tensor query, Tensor key, Tensor value, {_FIRST} {scales if version > 1 else ""} {_HEADS}
        int64_t preTokens = 2147483647, int64_t nextTokens = 0, {_LAYOUT}{modes}"""
    summary = "Attention for the queries of a prompt, with heads of any size. A FLOAT16 mask adds -10,000 times itself."
    return _declare("Prompt", version, listed, _prompt, summary)


def _declare_incremental(version: int) -> Operator:
    first = "deqScale1 quantScale1 deqScale2" if version == 3 else "dequantScale1 quantScale1 dequantScale2"
    added = [f"{first} {_OUT_SCALES}", "antiquantScale antiquantOffset blocktable", "kvPaddingSize"][: version - 1]
    modes = ", int64_t blockSize = 0, int64_t innerPrecise = 1" if version >= 3 else ""
    listed = f"""Tensor query, TensorList key, TensorList value, {_FIRST} {_optional(" ".join(added))} {_HEADS}
        {_LAYOUT}{modes}"""
    summary = "Attention for a single query in each batch. `actualSeqLengths` counts the keys."
    return _declare("Incre", version, listed, _incremental, summary)


VERSIONS = [*map(_declare_prompt, (1, 2, 3)), *map(_declare_incremental, (1, 2, 3, 4))]
