"""aclnnFusedInferAttentionScore in its five versions."""

from functools import partial
from types import SimpleNamespace
from typing import Any

from aclnn.ops import AclnnError, Composer, Core, Operator, Status, Step, checks, operator
from aclnn.ops.attention import inference
from aclnn.ops.attention.infer_job import Entry
from aclnn.ops.declaration import declare_sizing
from aclnn.ops.signature import parse_signature
from aclnn.ops.terms import ByChip, Family

_FIRST = """Tensor? pseShift, Tensor? attenMask, IntArray? actualSeqLengths, IntArray? actualSeqLengthsKv,
    Tensor? deqScale1, Tensor? quantScale1, Tensor? deqScale2, Tensor? quantScale2, Tensor? quantOffset2,
    Tensor? antiquantScale, Tensor? antiquantOffset, Tensor? blockTable, Tensor? queryPaddingSize,
    Tensor? kvPaddingSize"""
_ADDED_INPUTS = [
    _FIRST,
    """Tensor? keyAntiquantScale, Tensor? keyAntiquantOffset, Tensor? valueAntiquantScale, Tensor? valueAntiquantOffset,
    Tensor? keySharedPrefix, Tensor? valueSharedPrefix, IntArray? actualSharedPrefixLen""",
    "Tensor? queryRope, Tensor? keyRope, Tensor? keyRopeAntiquantScale",
    "Tensor? dequantScaleQuery, Tensor? learnableSink",
    "IntArray? qStartIdx, IntArray? kvStartIdx",
]
_ADDED_ATTRIBUTES = [
    """int64_t numHeads = 1, double scaleValue = 1.0, int64_t preTokens = 2147483647, int64_t nextTokens = 2147483647,
    mut char* inputLayout = "BSH", int64_t numKeyValueHeads = 0, int64_t sparseMode = 0, int64_t innerPrecise = 0,
    int64_t blockSize = 0, int64_t antiquantMode = 0, bool softmaxLseFlag = false,""",
    "int64_t keyAntiquantMode = 0, int64_t valueAntiquantMode = 0,",
    "",
    "int64_t queryQuantMode = 0,",
    "int64_t pseType = 0,",
]
_SUMMARY = "Attention for inference: `softmax(scaleValue * query @ key.T + pseShift) @ value`, where the mask is false."
_AS_V4 = "It needs an A2 or A3, and is FusedInferAttentionScoreV4 without"
_NOTES = [
    f"{_AS_V4} separate scales for keys and values, a shared prefix, rotary parts, the query's scale and the sink.",
    f"{_AS_V4} rotary parts, the query's scale and the sink.",
    f"{_AS_V4} the query's scale and the sink.",
    """It needs an A2 or A3. Everything is computed in FLOAT, whatever `innerPrecise` says.

`key` and `value` hold one tensor, one for each batch, or a cache whose blocks `blockTable` names. A cache is
[blocks, blockSize, H], [blocks, N, blockSize, D] or NZ. A block that does not exist is a fault of the run if it is in a
column of the table that every sequence reads, and is otherwise taken for the nearest one. With TND and NTD, the actual
lengths say where each sequence ends, but those of a cache's keys are plain lengths.

`sparseMode` 2 to 4 take the 2048 x 2048 mask to be the triangle that CANN asks for, and do not read it. Mode 9 has a
square mask for the last keys of each sequence.

A query that its band or the actual lengths leave without keys gives zeros, and infinity in `softmaxLse`. One whose
keys are all hidden by `attenMask` does so only with `innerPrecise` 2 or 3; otherwise it gives the values' mean. A key
or value that is hidden from a query does not reach its result, even if infinite or NaN.

A quantised key or value stands for `(code + offset) * scale`, and a quantised result is `result * scale + offset`. With
a quantised query, the weights are rounded to its dtype too, counting from each row's highest score.

Not implemented: `pseShift` with TND.""",
    """As FusedInferAttentionScoreV4, and the 950's only version. That chip adds FLOAT8, HIFLOAT8 and FLOAT4 keys,
and FLOAT8 queries with a scale for each token or as MXFP8. `pseType` must be 0, and the start indices have no effect
then. Quantised heads of 512 in FLOAT8 or HIFLOAT8 keep their weights in FLOAT.""",
]


def _check_chip(call: Composer, given: SimpleNamespace, is_latest: bool, queries: ByChip) -> None:
    if not is_latest:
        inference.require_before_950(call)
    if given.softmaxLseFlag and given.softmaxLse is None:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "softmaxLse is null, but softmaxLseFlag asks for it")
    checks.require_kernel(call, queries, "an A2, an A3 or a 950" if is_latest else "an A2 or A3")


def _declare(version: int) -> Operator:
    suffix, is_latest = f"V{version}" if version > 1 else "", version == len(_NOTES)
    options = [each + ("Optional" if suffix else "") for each in ",".join(_ADDED_INPUTS[:version]).split(",")]
    signature = f"""FusedInferAttentionScore{suffix}(Tensor query, TensorList key, TensorList value,
        {",".join(options)},
        {" ".join(_ADDED_ATTRIBUTES[:version])} out const Tensor attentionOut, out const Tensor? softmaxLse)"""
    params = parse_signature(signature, {})[1]
    takes = inference.takes_on((Family.A2, Family.A3, *(Family.ASCEND950,) * is_latest), params)

    def compose(entry: Entry, call: Composer, *arguments: Any) -> None:
        given = inference.by_name(params, arguments)
        _check_chip(call, given, is_latest, takes["query"])
        inference.check_dtypes(call, given)
        inference.attend(call, given, entry)

    declared = operator(
        signature,
        f"transformer/fused_infer_attention_score{suffix and '_' + suffix.lower()}",
        takes,
        step=Step("FusedInferAttentionScore", Core.AICORE),
        results=lambda *arguments: inference.results_of(inference.by_name(params, arguments)),
        doc=f"{_SUMMARY}\n\n{_NOTES[version - 1]}",
    )(partial(compose, Entry.FUSED))
    if suffix:
        declare_sizing(declared, partial(compose, Entry.SIZING))
    return declared


VERSIONS = [_declare(version) for version in range(1, len(_NOTES) + 1)]
