"""Native sparse attention while generating: one query for each sequence, and paged keys."""

import math
from collections.abc import Sequence
from types import SimpleNamespace

from aclnn.ir.array import Array
from aclnn.ir.composites.blocks import Span
from aclnn.ir.formulas import iota
from aclnn.ir.structure import integers
from aclnn.ops import Composer, Operand, Results, checks, unsupported
from aclnn.ops.attention import named, nsa_values
from aclnn.ops.attention.named import POSITIVE
from aclnn.ops.attention.nsa_compression import SIXTEENS, VALUES, require_chip
from aclnn.ops.attention.nsa_training import window_limits
from aclnn.ops.attention.sequences import with_rank
from aclnn.ops.attention.sparse_layouts import Reach
from aclnn.ops.cache.updating import Kernel, stored
from aclnn.ops.rules import require_ranks
from aclnn.ops.terms import DType, Shape


def _head_size(x: Operand, heads: int) -> int:
    """Of paged keys or values."""
    return math.prod(x.shape[2:]) // max(heads, 1)


def _tokens(given: SimpleNamespace) -> Shape:
    shape: Shape = given.query.shape
    return shape[: 1 if given.layout == "TND" else 2]


def _by_head(given: SimpleNamespace, size: int) -> Shape:
    return (*_tokens(given), *((given.numHeads * size,) if given.layout == "BSH" else (given.numHeads, size)))


def _job(
    call: Composer, given: SimpleNamespace, lengths: Sequence[int], key_rank: int, more: named.Choices
) -> nsa_values.Job:
    """After the checks that both operators make."""
    query, key, value, table, heads = given.query, given.key, given.value, given.blockTable, given.numKeyValueHeads
    require_chip(call, query, key, value, given.output)
    sizes = _head_size(key, heads), _head_size(value, heads)
    with checks.during_tiling():
        named.require_presence(given, "paged keys", blockTable=True)
        require_ranks((query, 4 if given.layout == "BSND" else 3), (key, key_rank), (value, key_rank), (table, 2))
        choices: named.Choices = {
            **{f"the size of {x.name}": (x.size, POSITIVE) for x in (query, key, table)},
            "numKeyValueHeads": (heads, POSITIVE),
            "numHeads modulo numKeyValueHeads": (given.numHeads % max(heads, 1), [0]),
            "the count of the keys' lengths": (len(lengths), table.shape[:1]),
            "the most keys": (max(lengths, default=0), range(max(table.shape[1] * given.pageBlockSize, 0) + 1)),
        }
        named.require_choices(call, {**more, **choices})
        pages = key.shape[0], given.pageBlockSize
        rows = [(heads, size) if key_rank == 4 else (heads * size,) for size in sizes]
        named.require_forms(
            *((x, query.dtype, (*pages, *row)) for x, row in zip((key, value), rows, strict=True)),
            *((x, query.dtype, _by_head(given, size)) for x, size in zip((query, given.output), sizes, strict=True)),
            (table, DType.INT32, table.shape),
        )
    if math.prod(_tokens(given)) != len(lengths):
        raise unsupported("anything but one query for each sequence")
    keys, values = (stored(x).reshape((*pages, heads, size)) for x, size in zip((key, value), sizes, strict=True))
    reach = Reach(iota((len(lengths),), 0), integers(lengths), None, stored(table))
    return nsa_values.Job(
        stored(query).reshape((len(lengths), given.numHeads, sizes[0])), keys, values, reach, given.scaleValue
    )


def _select(call: Composer, given: SimpleNamespace) -> None:
    """NsaSelectedAttention for one new token of each sequence, whose keys are paged.

    It needs an A2 or an A3. The layouts are BSH, BSND and TND, and the lengths are each sequence's own. The mask and
    `sparseMode` are not used. Not implemented: several queries for a sequence.
    """
    heads, indices, lengths = given.numKeyValueHeads, given.topkIndices, given.actualKvSeqLen or ()
    limits: named.Choices = {
        "layoutOptional": (given.layout, ["BSH", "BSND", "TND"]),
        "pageBlockSize": (given.pageBlockSize, [64, 128]),
        "selectBlockSize": (given.selectBlockSize, SIXTEENS[:8]),
        "selectBlockCount": (given.selectBlockCount, POSITIVE),
        "the count of sequences": (len(lengths), range(1, 3073)),
        "G": (given.numHeads // max(heads, 1), range(1, 17)),
        "D": (_head_size(given.key, heads), [192]),
        "the value's D": (_head_size(given.value, heads), [128]),
    }
    job = _job(call, given, lengths, 4 if given.layout == "BSND" else 3, limits)
    shape = len(lengths), heads, given.selectBlockCount
    with checks.during_tiling():
        named.require_forms((indices, DType.INT32, (shape[0], 1, *shape[1:]) if indices.rank == 4 else shape))
    Kernel(call, "NsaSelectedAttentionInfer", given.query, given.key, given.value, indices, given.blockTable)
    results = nsa_values.selected(job, stored(indices).reshape(shape), given.selectBlockSize)
    call.write(given.output, results.sliced(2, 0, -2))


def _attend_compressed(call: Composer, given: SimpleNamespace) -> None:
    """NsaCompressAttention for one new token of each sequence, whose compressed keys are paged.

    It needs an A2 or an A3. The layouts are TND and BSND, and the lengths are each sequence's own. The first block and
    the last two are always chosen, and come first. The masks and `sparseMode` are not used. Not implemented: several
    queries for a sequence.
    """
    heads, lengths, count = given.numKeyValueHeads, given.actualCmpKvSeqLen or (), given.selectBlockCount
    size, stride, block = given.compressBlockSize, given.compressBlockStride, given.selectBlockSize
    blocks, key_size = [-(-((n - 1) * stride + size) // max(block, 1)) for n in lengths], _head_size(given.key, heads)
    limits: named.Choices = {
        "layoutOptional": (given.layout, ["TND", "BSND"]),
        **window_limits(size, stride, block),
        "pageBlockSize": (given.pageBlockSize, SIXTEENS[:8]),
        "G": (given.numHeads // max(heads, 1), [1 << power for power in range(8)]),
        "D": (key_size, range(1, 193)),
        "the value's D": (_head_size(given.value, heads), range(1, min(max(key_size, 1), 128) + 1)),
        "the most blocks of a sequence": (max(blocks, default=0), range(1, 4097)),
        "selectBlockCount": (count, range(1, max(min(blocks, default=1), 1) + 1)),
    }
    job = _job(call, given, lengths, 3, limits)
    with checks.during_tiling():
        named.require_forms((given.topKOutput, DType.INT32, (*_tokens(given), heads, count)))
    Kernel(call, "NsaCompressAttentionInfer", given.query, given.key, given.value, given.blockTable)
    counts = integers(blocks)

    def is_forced(some: Span, numbers: Array) -> Array:
        return numbers.equals(0) | (numbers >= with_rank(counts.sliced(0, *some), 4) - 2)

    choice = nsa_values.Choice(block // stride, size // stride, count, counts, max(blocks), is_forced)
    results, indices = nsa_values.compressed(job, max(*lengths, 1), None, choice)
    call.write(given.output, results.sliced(2, 0, -2))
    call.write(given.topKOutput, indices)


def _results(given: SimpleNamespace) -> Results:
    return [(given.query.dtype, _by_head(given, _head_size(given.value, given.numKeyValueHeads)))]


_IN = "Tensor query, Tensor key, Tensor value"
_SIZES = """int64_t numHeads = 1, int64_t numKeyValueHeads = 1, int64_t selectBlockSize = 64,
    int64_t selectBlockCount = 16"""
_TAKES = {"query key value output": VALUES, "blockTableOptional": named.INT32}
named.declare(
    f"""NsaSelectedAttentionInfer({_IN}, Tensor topkIndices, Tensor? attenMaskOptional, Tensor? blockTableOptional,
    IntArray? actualQSeqLenOptional, IntArray? actualKvSeqLenOptional, mut char* layoutOptional = "BSND", {_SIZES},
    int64_t pageBlockSize = 64, double scaleValue = 1.0, int64_t sparseMode = 0, out Tensor output)""",
    "nsa_selected_attention_infer",
    _TAKES,
    _select,
    _results,
)
named.declare(
    f"""NsaCompressAttentionInfer({_IN}, Tensor? attentionMaskOptional, Tensor? blockTableOptional,
    IntArray? actualQSeqLenOptional, IntArray? actualCmpKvSeqLenOptional, IntArray? actualSelKvSeqLenOptional,
    Tensor? topKMaskOptional, {_SIZES}, int64_t compressBlockSize = 32, int64_t compressBlockStride = 16,
    double scaleValue = 1.0, mut char* layoutOptional = "TND", int64_t pageBlockSize = 128, int64_t sparseMode = 0,
    out const Tensor output, out const Tensor topKOutput)""",
    "nsa_compress_attention_infer",
    _TAKES,
    _attend_compressed,
    lambda given: [*_results(given), (DType.INT32, (*_tokens(given), given.numKeyValueHeads, given.selectBlockCount))],
)
