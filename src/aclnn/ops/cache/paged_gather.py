"""aclnnGatherPaKvCache."""

import math

from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import take
from aclnn.ir.subscripts import spots
from aclnn.ops import Composer, Operand, checks, invalid, kernel_refused, operator
from aclnn.ops.cache.pages import from_nz
from aclnn.ops.cache.updating import Kernel, stored
from aclnn.ops.failures import refusing_with, unchecked
from aclnn.ops.indexing.places import flat, owners
from aclnn.ops.terms import FP8, INDICES, ByChip, DType

_OTHERS = "FLOAT UINT8 INT16 UINT16 INT32 UINT32"
_PASSED = ByChip(f"FLOAT16 BF16 INT8 {_OTHERS}", on_950=FP8)
_VALUES = ByChip("", from_a2="FLOAT16 BF16 INT8", on_950=f"{_OTHERS} {FP8}")


@operator(
    "GatherPaKvCache(Tensor keyCache, Tensor valueCache, Tensor blockTables, Tensor seqLens, inout Tensor keyRef, "
    "inout Tensor valueRef, Tensor? seqOffsetOptional, mut char*? cacheMode, bool isSeqLensCumsum = false)",
    "transformer/gather_pa_kv_cache",
    {"keyCache valueCache keyRef valueRef": _VALUES, "blockTables seqLens seqOffsetOptional": INDICES},
    step=None,
)
def gather_pa_kv_cache(
    call: Composer,
    key_cache: Operand,
    value_cache: Operand,
    tables: Operand,
    lengths: Operand,
    key: Operand,
    value: Operand,
    offsets: Operand | None,
    cache_mode: str | None,
    are_summed: bool,
) -> None:
    """Copies the tokens of each sequence from the blocks that its row of `blockTables` names, one after another.

    The caches are as in ScatterPaKvCache. `keyRef` is [tokens, heads, size], or with "PA_NZ" [tokens, heads * size];
    rows beyond the sequences stay as they are. With `isSeqLensCumsum`, `seqLens` has 0 and then each sequence's end.
    A sequence starts with the block that holds its token `seqOffset`. A block outside the table or the cache gives
    zeros, as on the 950. That chip's limits on shapes rest on the documentation.
    """
    pairs = (key_cache, key), (value_cache, value)
    if any(x.is_empty for pair in pairs for x in pair):
        return
    for x, ranks in (
        (key_cache, [4]),
        (value_cache, [4]),
        (tables, [2]),
        (lengths, [1]),
        (key, [2, 3]),
        (value, [2, 3]),
    ):
        checks.require_rank(x, *ranks)
    for pair in pairs:
        checks.require_one_dtype(call, _PASSED, *pair)
    checks.require_one_dtype(call, INDICES, tables, lengths, *filter(None, [offsets]))
    is_nz, batch = cache_mode == "PA_NZ", tables.shape[0]
    takes_strides = all(cache.spec.strides[-1] == 1 and out.spec.is_contiguous for cache, out in pairs)
    operands = key_cache, value_cache, tables, lengths, key, value, offsets
    kernel = Kernel(call, "GatherPaKvCache", *operands, in_view=operands if takes_strides else ())
    with refusing_with(kernel_refused):
        checks.require_supported(call, _VALUES, key_cache, value_cache)
        if not is_nz and (cache_mode or "Norm") != "Norm":
            raise invalid(f"cacheMode is {cache_mode!r}, but must be Norm or PA_NZ")
        if tables.is_empty:
            raise invalid(f"blockTables has shape {list(tables.shape)}, but must not be empty")
    all_pages = [from_nz(stored(cache)) if is_nz else stored(cache) for cache, _ in pairs]
    with refusing_with(kernel_refused) if call.chip.is_950 else unchecked():
        for (cache, out), pages in zip(pairs, all_pages, strict=True):
            checks.require_rank(out, 2 if is_nz else 3)
            if pages.shape[1] != all_pages[0].shape[1] or math.prod(pages.shape[2:]) != math.prod(out.shape[1:]):
                shapes = f"{list(cache.shape)}, which does not suit {out.name}, {list(out.shape)}"
                raise invalid(f"{cache.name} has shape {shapes}, or keyCache's blocks")
        for given, count in ((lengths, batch + are_summed), (offsets, batch)):
            if given and given.size < count:
                raise invalid(f"{given.name} has {given.size} elements, but the rows of blockTables need {count}")
    for (_, out), pages in zip(pairs, all_pages, strict=True):
        sequences, positions = _tokens(stored(lengths).to(DType.INT64), batch, out.shape[0], are_summed=are_summed)
        block_size = pages.shape[1]
        columns = positions / block_size
        within = positions - columns * block_size
        if offsets:
            columns = columns + take(flat(stored(offsets)), 0, sequences).to(DType.INT64) / block_size
        entries = spots(stored(tables), sequences, columns)
        found = spots(pages, where(entries.is_inside, entries.read(), -1).stored(), within.stored())
        rows = where(found.is_inside, found.read(), 0)
        target = stored(out).reshape(rows.shape) if is_nz else stored(out)
        kernel.put(out, spots(target, iota(sequences.shape, 0)).only(sequences < batch), rows.reshape(target.shape))


def _tokens(lengths: Array, batch: int, count: int, *, are_summed: bool) -> tuple[Array, Array]:
    """Each row's sequence, or `batch` for none, and its position there."""
    lengths = (
        lengths.sliced(0, 1, batch + 1) - lengths.sliced(0, 0, batch) if are_summed else lengths.sliced(0, 0, batch)
    )
    ends = lengths.scan(Op.ADD, 0).stored()
    sequences = owners(ends, count)
    return sequences, iota((count,), 0) - take(ends - lengths, 0, sequences)
