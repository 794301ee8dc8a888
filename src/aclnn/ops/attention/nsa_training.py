"""Native sparse attention for training, in the layout TND."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace

from aclnn.ir.array import Array
from aclnn.ir.composites.blocks import Span
from aclnn.ir.formulas import iota, maximum, minimum, where
from aclnn.ir.structure import integers, take
from aclnn.ir.subscripts import spots
from aclnn.ops import Composer, Operand, Results, checks, unsupported
from aclnn.ops.attention import named, nsa_values
from aclnn.ops.attention.flash_scores import MASKS
from aclnn.ops.attention.flash_varlen import lengths_of
from aclnn.ops.attention.named import POSITIVE
from aclnn.ops.attention.nsa_compression import SIXTEENS, VALUES, require_chip
from aclnn.ops.attention.sequences import Sequences, Tokens, with_rank
from aclnn.ops.attention.sparse_layouts import Reach
from aclnn.ops.cache.updating import Kernel, stored
from aclnn.ops.failures import unchecked
from aclnn.ops.rules import require_ranks
from aclnn.ops.terms import DType

_LANES, _CAUSAL = 8, 2


def _check(call: Composer, given: SimpleNamespace, key_ends: Sequence[int] | None, more: named.Choices) -> None:
    query, key, value = given.query, given.key, given.value
    require_ranks((query, 3), (key, 3), (value, 3))
    queries, keys = lengths_of(given.actualSeqQLen), lengths_of(key_ends)
    choices: named.Choices = {
        "inputLayout": (given.inputLayout, ["TND"]),
        **{f"the size of {x.name}": (x.size, POSITIVE) for x in (query, key, value)},
        "headNum": (given.headNum, query.shape[1:2]),
        "headNum modulo the key's heads": (given.headNum % max(key.shape[1], 1), [0]),
        "the value's D": (value.shape[2], range(key.shape[2] + 1)),
        "the count of the queries' lengths": (len(queries), POSITIVE),
        "the count of the keys' lengths": (len(keys), [len(queries)]),
        "the sum of the queries' lengths": (sum(queries), range(query.shape[0] + 1)),
        "the sum of the keys' lengths": (sum(keys), range(key.shape[0] + 1)),
    }
    named.require_choices(call, {**choices, **more})
    shapes = (*key.shape[:2], query.shape[2]), (*key.shape[:2], value.shape[2])
    named.require_forms(*((x, query.dtype, shape) for x, shape in zip((key, value), shapes, strict=True)))


def _job(given: SimpleNamespace, key_ends: Sequence[int]) -> tuple[nsa_values.Job, Sequences, Tokens]:
    queries, keys = (Sequences.of_lengths(integers(lengths_of(ends))) for ends in (given.actualSeqQLen, key_ends))
    tokens = queries.tokens(given.query.shape[0])
    reach = Reach(tokens.owners, where(tokens.is_real, tokens.of_owners(keys.lengths), 0).stored(), keys.starts, None)
    job = nsa_values.Job(stored(given.query), stored(given.key), stored(given.value), reach, given.scaleValue)
    return job, queries, tokens


def _results(given: SimpleNamespace) -> Results:
    statistics = DType.FLOAT, (*given.query.shape[:2], _LANES)
    return [statistics, statistics, (given.query.dtype, (*given.query.shape[:2], given.value.shape[2]))]


def _forms(given: SimpleNamespace, *tensors: Operand) -> list[named.Form]:
    """The two statistics and the result."""
    statistics, result = (*given.query.shape[:2], _LANES), (*given.query.shape[:2], given.value.shape[2])
    return [
        *((x, DType.FLOAT, statistics) for x in tensors[:2]),
        *((x, given.query.dtype, result) for x in tensors[2:]),
    ]


def _check_selection(call: Composer, given: SimpleNamespace, forms: Callable[[], list[named.Form]]) -> None:
    require_chip(call, given.query, given.key, given.value)
    limits: named.Choices = {
        "selectedBlockSize": (given.selectedBlockSize, SIXTEENS[:8]),
        "selectedBlockCount": (given.selectedBlockCount, range(1, 33)),
        "sparseMode": (given.sparseMode, [0, _CAUSAL]),
    }
    with checks.during_tiling():
        _check(call, given, given.actualSeqKvLen, limits)
        shape = given.query.shape[0], given.key.shape[1], given.selectedBlockCount
        named.require_forms((given.topkIndices, DType.INT32, shape), *forms())
    with unchecked():  # the kernels are written for these
        sizes = {"D": (given.key.shape[2], [192, 128]), "the value's D": (given.value.shape[2], [192, 128])}
        named.require_choices(call, {**sizes, "G": (given.headNum // given.key.shape[1], range(1, 33))})


def _select(call: Composer, given: SimpleNamespace) -> None:
    """Attention in which each query and key head sees the blocks of keys that `topkIndices` names.

    It needs an A2 or an A3. The lengths are running sums, and the statistics lie as [T, N, 8]. An index that is
    negative or beyond its sequence counts for nothing. Not implemented: a mask.
    """
    outputs = given.softmaxMaxOut, given.softmaxSumOut, given.attentionOut
    _check_selection(call, given, lambda: _forms(given, *outputs))
    if given.attenMask:
        raise unsupported(given.attenMask.name)
    Kernel(call, "NsaSelectedAttention", given.query, given.key, given.value, given.topkIndices)
    job, *_ = _job(given, given.actualSeqKvLen)
    results = nsa_values.selected(job, stored(given.topkIndices), given.selectedBlockSize)
    for out, (start, stop) in zip(outputs, ((-2, -1), (-1, None), (0, -2)), strict=True):
        call.write(out, results.sliced(2, start, stop))


def _select_gradient(call: Composer, given: SimpleNamespace) -> None:
    """The gradients of NsaSelectedAttention's query, key and value.

    With `sparseMode` 2 no query sees a key beyond its own place, although the forward operator without a mask sees
    them all. The mask is not read.
    """
    statistics, results = (given.softmaxMax, given.softmaxSum), (given.attentionOutGrad, given.attentionOut)
    pairs = (given.dqOut, given.query), (given.dkOut, given.key), (given.dvOut, given.value)
    like = [(out, x.dtype, x.shape) for out, x in pairs]
    _check_selection(call, given, lambda: _forms(given, *statistics, *results) + like)
    Kernel(call, "NsaSelectedAttentionGrad", *(x for _, x in pairs), *results, *statistics, given.topkIndices)
    saved = [*map(stored, results), *(stored(x).sliced(2, 0, 1) for x in statistics)]
    (job, _, tokens), size = _job(given, given.actualSeqKvLen), given.key.shape[2]
    if given.sparseMode == _CAUSAL:
        job.reach.seen = minimum(job.reach.seen, tokens.positions + 1).stored()
    of_query, others = nsa_values.selected_gradients(job, stored(given.topkIndices), given.selectedBlockSize, saved)
    call.write(given.dqOut, of_query)
    call.write(given.dkOut, others.sliced(2, 0, size))
    call.write(given.dvOut, others.sliced(2, size, None))


def window_limits(size: int, stride: int, block: int) -> named.Choices:
    """Of the compression's windows, and of the blocks that are chosen."""
    return {
        "the compression's stride": (stride, SIXTEENS[:4]),
        "compressBlockSize": (size, range(stride, max(stride, 128) + 1, 16)),
        "selectBlockSize": (block, range(size, max(size, 128) + 1, 16)),
        "selectBlockSize modulo the stride": (block % max(stride, 1), [0]),
    }


def _attend_compressed(call: Composer, given: SimpleNamespace) -> None:
    """Attention over compressed keys, and for each query and key head the blocks of original keys that weigh most.

    It needs an A2 or an A3. The lengths are running sums, and the statistics lie as FlashAttentionVarLenScore's do.
    Both masks cover the longest sequence: one hides keys, and the other names blocks that are always chosen.
    """
    count, stride, blocks = given.selectBlockCount, given.compressStride, lengths_of(given.actualSelSeqKvLen)
    outputs, masks = (
        (given.softmaxMaxOut, given.softmaxSumOut, given.attentionOutOut),
        (given.attenMask, given.topkMask),
    )
    queries, keys = lengths_of(given.actualSeqQLen), lengths_of(given.actualCmpSeqKvLen)
    require_chip(call, given.query, given.key, given.value)
    limits: named.Choices = {
        "the count of actualSelSeqKvLenOptional": (len(blocks), [len(queries)]),
        "selectBlockCount": (count, range(1, 33)),
        "the fewest blocks of a sequence": (min(blocks, default=0), POSITIVE[max(count - 1, 0) :]),
        **window_limits(given.compressBlockSize, stride, given.selectBlockSize),
    }
    with checks.during_tiling():
        _check(call, given, given.actualCmpSeqKvLen, limits)
        checks.require_supported(call, MASKS, *filter(None, masks))
        chosen = given.topkIndicesOut, DType.INT32, (given.query.shape[0], given.key.shape[1], count)
        named.require_forms(*_forms(given, *outputs), chosen)
    with unchecked():
        pairs = zip(masks, (keys, blocks), strict=True)
        named.require_forms(*((x, x.dtype, (max(queries), max(lengths))) for x, lengths in pairs if x))
    Kernel(call, "NsaCompressAttention", given.query, given.key, given.value, *masks)
    job, sequences, tokens = _job(given, given.actualCmpSeqKvLen)

    def reader(mask: Operand | None) -> Callable[[Span, Array], Array] | None:
        if mask is None or mask.is_empty:
            return None
        truths = stored(mask).reinterpreted(DType.UINT8)
        return lambda some, _: take(truths, 0, with_rank(tokens.positions.sliced(0, *some), 3)).differs(0)

    ratios = given.selectBlockSize // stride, given.compressBlockSize // stride
    choice = nsa_values.Choice(
        *ratios, count, tokens.of_owners(integers(blocks)).stored(), max(blocks), reader(masks[1])
    )
    results, indices = nsa_values.compressed(job, max(*keys, 1), reader(masks[0]), choice)
    call.write(given.attentionOutOut, results.sliced(2, 0, -2))
    call.write(given.topkIndicesOut, indices)
    start, length = (tokens.of_owners(x).unsqueezed(1) for x in sequences)
    place, length = tokens.positions.unsqueezed(1) * given.headNum + iota((1, given.headNum), 1), maximum(length, 1)
    head = place / length
    for out, part in zip(outputs, (results.sliced(2, -2, -1), results.sliced(2, -1, None)), strict=False):
        call.write(out, spots(part.stored(), start + place - head * length, head).read())


_IN = "Tensor query, Tensor key, Tensor value"
_LENGTHS = "IntArray? actualSeqQLenOptional, IntArray? actualSeqKvLenOptional"
_HEADS = 'int64_t headNum = 1, mut char* inputLayout = "TND", int64_t sparseMode = 0'
_BLOCKS = "int64_t selectedBlockSize = 64, int64_t selectedBlockCount = 16"
_STATISTICS = "out const Tensor softmaxMaxOut, out const Tensor softmaxSumOut"
named.declare(
    f"""NsaSelectedAttention({_IN}, Tensor topkIndices, Tensor? attenMaskOptional, {_LENGTHS}, double scaleValue = 1.0,
    {_HEADS}, {_BLOCKS}, {_STATISTICS}, out const Tensor attentionOut)""",
    "nsa_selected_attention",
    {"query key value attentionOut": VALUES},
    _select,
    _results,
)
named.declare(
    f"""NsaSelectedAttentionGrad({_IN}, Tensor attentionOut, Tensor attentionOutGrad, Tensor softmaxMax,
    Tensor softmaxSum, Tensor topkIndices, {_LENGTHS}, Tensor? attenMaskOptional, double scaleValue = 1.0, {_BLOCKS},
    {_HEADS}, out const Tensor dqOut, out const Tensor dkOut, out const Tensor dvOut)""",
    "nsa_selected_attention_grad",
    {"query key value attentionOut attentionOutGrad dqOut dkOut dvOut": VALUES},
    _select_gradient,
    lambda given: [(x.dtype, x.shape) for x in (given.query, given.key, given.value)],
)
named.declare(
    f"""NsaCompressAttention({_IN}, Tensor? attenMaskOptional, Tensor? topkMaskOptional,
    IntArray? actualSeqQLenOptional, IntArray? actualCmpSeqKvLenOptional, IntArray? actualSelSeqKvLenOptional,
    double scaleValue = 1.0, {_HEADS}, int64_t compressBlockSize = 32, int64_t compressStride = 16,
    int64_t selectBlockSize = 64, int64_t selectBlockCount = 16, {_STATISTICS}, out const Tensor attentionOutOut,
    out const Tensor topkIndicesOut)""",
    "nsa_compress_attention",
    {"query key value attentionOutOut": VALUES},
    _attend_compressed,
    lambda given: [*_results(given), (DType.INT32, (given.query.shape[0], given.key.shape[1], given.selectBlockCount))],
)
