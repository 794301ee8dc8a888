"""Native sparse attention's compression: a weighted sum of each window of keys or values."""

from types import SimpleNamespace

from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, where
from aclnn.ir.structure import integers, take
from aclnn.ir.subscripts import spots
from aclnn.ops import Composer, Operand, Results, checks
from aclnn.ops.attention import named
from aclnn.ops.attention.flash_varlen import lengths_of
from aclnn.ops.attention.named import POSITIVE
from aclnn.ops.attention.sequences import Sequences, with_rank
from aclnn.ops.attention.sparse_layouts import Reach
from aclnn.ops.cache.updating import Kernel, floats, stored
from aclnn.ops.failures import unchecked
from aclnn.ops.rules import require_ranks
from aclnn.ops.terms import ByChip, DType

VALUES = ByChip("", from_a2="FLOAT16 BF16", not_on_950="FLOAT16 BF16")
SIXTEENS = range(16, POSITIVE.stop, 16)


def require_chip(call: Composer, first: Operand, *others: Operand) -> None:
    checks.require_kernel(call, VALUES, "an A2 or an A3")
    checks.require_one_dtype(call, VALUES, first, *others)


def _check(call: Composer, given: SimpleNamespace, more: named.Choices, rank: int = 3) -> None:
    size, stride, x = given.compressBlockSize, given.compressStride, given.input
    require_ranks((x, rank))
    named.require_presence(given, "any layout", actSeqLen=True)
    choices = {"compressBlockSize": (size, SIXTEENS), "compressStride": (stride, range(16, max(size, 16) + 1, 16))}
    named.require_choices(call, {**choices, "the size of input": (x.size, POSITIVE), **more})
    named.require_forms((given.weight, x.dtype, (size, x.shape[-2])))


def _window_counts(given: SimpleNamespace) -> list[int]:
    return [max((n - given.compressBlockSize) // given.compressStride + 1, 0) for n in lengths_of(given.actSeqLen)]


def _compressed_kind(given: SimpleNamespace) -> Results:
    return [(given.input.dtype, (sum(_window_counts(given)), *given.input.shape[1:]))]


def _windows(call: Composer, given: SimpleNamespace, compressed: Operand) -> tuple[Sequences, Sequences, Array]:
    """After the checks: the sequences of tokens and of windows, and each window's tokens."""
    x = given.input
    with checks.during_tiling():
        _check(call, given, {"layoutOptional": (given.layout, ["TND"]), "actSeqLenType": (given.actSeqLenType, [0])})
    counts, lengths = _window_counts(given), lengths_of(given.actSeqLen)
    with unchecked():
        named.require_choices(
            call, {"the sum of the lengths": (sum(lengths), [x.shape[0]]), "D": (x.shape[2], SIXTEENS)}
        )
        named.require_forms((compressed, x.dtype, (sum(counts), *x.shape[1:])))
    sequences, windows = (Sequences.of_lengths(integers(each)) for each in (lengths, counts))
    own = windows.tokens(sum(counts))
    starts = own.of_owners(sequences.starts) + own.positions * given.compressStride
    places = starts.unsqueezed(1) + iota((1, given.compressBlockSize), 1)
    return sequences, windows, take(stored(x), 0, places.stored()).to(DType.FLOAT)


def _compress(call: Composer, given: SimpleNamespace) -> None:
    """For each sequence, the weighted sum of every `compressBlockSize` tokens, `compressStride` apart.

    It needs an A2 or an A3. `input` is [T, N, D], the weights are [compressBlockSize, N], and the lengths are running
    sums.
    """
    require_chip(call, given.input, given.weight, given.output)
    *_, tokens = _windows(call, given, given.output)
    Kernel(call, "NsaCompress", given.input, given.weight)
    call.write(given.output, (tokens * floats(given.weight).unsqueezed(2)).sum(1))


def _gradient(call: Composer, given: SimpleNamespace) -> None:
    """The gradients of NsaCompress's input and weights."""
    x, dy, size, stride = given.input, given.outputGrad, given.compressBlockSize, given.compressStride
    require_chip(call, x, given.weight, dy)
    sequences, windows, tokens = _windows(call, given, dy)
    with unchecked():
        named.require_forms((given.inputGradOut, x.dtype, x.shape), (given.weightGradOut, x.dtype, given.weight.shape))
    Kernel(call, "NsaCompressGrad", dy, x, given.weight)
    own = sequences.tokens(x.shape[0])
    first, count, position = (each.unsqueezed(1) for each in (*map(own.of_owners, windows), own.positions))
    window = position / stride - iota((1, -(-size // stride)), 1)  # each that may hold the token
    place = position - window * stride
    terms = take(stored(dy), 0, first + window).to(DType.FLOAT) * take(floats(given.weight), 0, place).unsqueezed(3)
    call.write(
        given.inputGradOut, where(with_rank((window >= 0) & (window < count) & (place < size), 4), terms, 0).sum(1)
    )
    call.write(given.weightGradOut, (tokens * floats(dy).unsqueezed(1)).sum((0, 3)))


def _compress_latest(call: Composer, given: SimpleNamespace) -> None:
    """NsaCompress while generating: where a sequence has just completed a window, writes it to `outputCache`.

    It needs an A2 or an A3. `input` is paged as [blocks, pageBlockSize, N, D], or without a block table is [T, N, D].
    The lengths are each sequence's own. A slot outside the cache is passed over.
    """
    x, table, slots, cache = given.input, given.blockTable, given.slotMapping, given.outputCache
    size, lengths = given.compressBlockSize, given.actSeqLen or ()
    require_chip(call, x, given.weight, cache)
    heads, head_size = (0, 0, *x.shape)[-2:]
    limits: named.Choices = {
        "actSeqLenType": (given.actSeqLenType, [1]),
        "layoutOptional": (given.layout, ["TND", "BSH", "SBH", "BSND", "BNSD"]),
        "compressBlockSize": (size, SIXTEENS[:4]),
        "N": (heads, range(2, 65, 2) if heads > 50 else range(1, 51)),
        "D": (head_size, SIXTEENS),
        "the count of lengths": (len(lengths), range(1, 2049)),
    }
    with checks.during_tiling():
        _check(call, given, limits, 4 if table else 3)
        pages = table, DType.INT32, table and (len(lengths), *table.shape[-1:])
        named.require_forms(
            pages, (slots, DType.INT32, (len(lengths),)), (cache, x.dtype, (*cache.shape[:1], heads, head_size))
        )
    with unchecked():
        room = {"the longest length": (max(lengths), range(table.shape[1] * x.shape[1] + 1))} if table else {}
        whole = {"pageBlockSize": (given.pageBlockSize, x.shape[1:2])} if table else {}
        named.require_choices(call, room | whole or {"the sum of the lengths": (sum(lengths), range(x.shape[0] + 1))})
    kernel = Kernel(call, "NsaCompressWithCache", x, given.weight, slots, table, cache)
    if cache.is_empty or (table and table.is_empty):
        return
    starts, counts = Sequences.of_lengths(integers(lengths))
    owners, first = iota((len(lengths), 1), 0), counts - size
    reach = Reach(owners, counts, None if table else starts, table and stored(table))
    tokens = reach.rows(stored(x), owners, first.unsqueezed(1) + iota((1, size), 1)).to(DType.FLOAT)
    is_due = (first >= 0) & first.equals(first / given.compressStride * given.compressStride)
    sums = (tokens * floats(given.weight).unsqueezed(2)).sum(1).squeezed(1)
    kernel.put(cache, spots(stored(cache), stored(slots)).only(is_due), sums)


_LAYOUT, _SIZES = 'mut char* layoutOptional = "TND"', "int64_t compressBlockSize = 32, int64_t compressStride = 16"
named.declare(
    f"""NsaCompress(Tensor input, Tensor weight, IntArray? actSeqLenOptional, {_LAYOUT}, {_SIZES},
    int64_t actSeqLenType = 0, out Tensor output)""",
    "nsa_compress",
    VALUES,
    _compress,
    _compressed_kind,
)
named.declare(
    f"""NsaCompressGrad(Tensor outputGrad, Tensor input, Tensor weight, IntArray? actSeqLenOptional, {_SIZES},
    int64_t actSeqLenType = 0, {_LAYOUT}, out const Tensor inputGradOut, out const Tensor weightGradOut)""",
    "nsa_compress_grad",
    VALUES,
    _gradient,
    lambda given: [(x.dtype, x.shape) for x in (given.input, given.weight)],
)
named.declare(
    f"""NsaCompressWithCache(Tensor input, Tensor weight, Tensor slotMapping, IntArray? actSeqLenOptional,
    Tensor? blockTableOptional, {_LAYOUT}, {_SIZES}, int64_t actSeqLenType = 1, int64_t pageBlockSize = 128,
    inout Tensor outputCache)""",
    "nsa_compress_with_cache",
    {"input weight outputCache": VALUES, "slotMapping blockTableOptional": named.INT32},
    _compress_latest,
    lambda given: [],
)
