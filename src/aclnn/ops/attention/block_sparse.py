"""aclnnBlockSparseAttention and its gradient: each block of queries sees the blocks of keys that a mask names.

A block of queries counts as one more head of its group, so the mask is spread along the keys alone.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from aclnn.ir.array import Array, full
from aclnn.ir.composites.attention import Attention
from aclnn.ir.composites.attention_gradient import AttentionGradient, at_once
from aclnn.ir.composites.attention_scores import GROUP, LAST, LOWEST, ROW, Band, Scores
from aclnn.ir.formulas import iota, log, maximum, where
from aclnn.ir.structure import integers, padded, take
from aclnn.ops import Composer, Operand, Results, checks, invalid, kernel_refused, operator, undefined
from aclnn.ops.attention.flash_packing import Batch, Member, Places, batched, members_of, packed_rows
from aclnn.ops.attention.layouts import Sizes, sizes_of
from aclnn.ops.failures import refusing_with, unchecked
from aclnn.ops.quant.blocks import block_count
from aclnn.ops.quant.contracts import copy_out, launch
from aclnn.ops.rules import (
    FROM_A2,
    require_absent,
    require_among,
    require_bounds,
    require_dtypes,
    require_given,
    require_shapes,
)
from aclnn.ops.terms import HALF_FLOATS, LARGEST_INT32, ByChip, DType, Shape

_KERNELS, _MASKS = ByChip("", from_a2="FLOAT16 BF16"), ByChip("INT8 UINT8 BOOL")
_BLOCK, _KEY_STEP_950, _HEAD_SIZES = 128, 16, (64, 128)
_LENGTHS = "IntArray? actualSeqLengthsOptional, IntArray? actualSeqLengthsKvOptional"
_LAYOUTS = 'mut char* qInputLayout = "TND", mut char* kvInputLayout = "TND", int64_t numKeyValueHeads = 1'
_WINDOW = f"int64_t preTokens = {LARGEST_INT32}, int64_t nextTokens = {LARGEST_INT32}"


class Job(NamedTuple):
    query: Operand
    key: Operand
    value: Operand
    mask: Operand
    block: Shape
    layout: str
    scale: float
    queries: Sizes
    keys: Sizes
    members: Sequence[Member] = ()

    def by_token(self, x: Array) -> Array:
        """With the axes (T, N, D)."""
        x = x.moved(1, 2) if self.layout == "BNSD" else x
        return x if x.rank == 3 else x.reshape((x.shape[0] * x.shape[1], *x.shape[2:]))

    def gathered(self, parts: list[tuple[Places, Array]], shape: Shape) -> Array:
        """From each batch's rows, in the caller's layout."""
        if self.layout == "TND":
            return packed_rows(parts, shape)
        batches, length, heads, size = (shape[self.layout.index(letter)] for letter in "BSND")
        rows = packed_rows(parts, (batches * length, heads, size)).split(0, (batches, length))
        return rows.moved(2, 1) if self.layout == "BNSD" else rows


class Part:
    """Sequences of about one length."""

    def __init__(self, call: Composer, job: Job, members: list[Member]) -> None:
        self.job, self.batch = job, Batch(members, job.queries.heads, job.keys.heads)
        self.height = min(job.block[0], self.batch.rows)
        self.count = block_count(self.batch.rows, self.height)
        query = self.of_queries(call.view(job.query))
        keys, self.values = (self.batch.of_keys(job.by_token(call.view(x))) for x in (job.key, job.value))
        is_hidden = call.view(job.mask).sliced(2, 0, self.count).equals(0)
        is_hidden = take(is_hidden, 0, integers([member.number for member in members]))
        mask = take(is_hidden, 3, iota((self.batch.columns,), 0) / job.block[1]).stored()
        mask = mask.reshape((*query.shape[:ROW], 1, self.batch.columns))
        self.scores = Scores(query, (keys,), job.scale, None, mask, Band(), (self.height,), self.batch.keys, True)

    def of_queries(self, x: Array) -> Array:
        """Zeros past each sequence's end."""
        rows = where(self.batch.query_places().is_real, self.batch.of_queries(self.job.by_token(x)), 0)
        rows = padded(rows, ROW, 0, self.count * self.height - self.batch.rows).stored()
        return rows.reshape((*rows.shape[:GROUP], rows.shape[GROUP] * self.count, self.height, rows.shape[LAST]))

    def by_query(self, x: Array) -> tuple[Places, Array]:
        rows = x.reshape((*x.shape[:GROUP], x.shape[GROUP] // self.count, self.count * self.height, x.shape[LAST]))
        return self.batch.query_places(), rows.sliced(ROW, 0, self.batch.rows)


def _parts(call: Composer, job: Job) -> Iterator[Part]:
    return (Part(call, job, some) for some in batched([each for each in job.members if each.queries and each.keys]))


def _check_block(block: Shape) -> None:
    if len(block) != 2 or min(block) <= 0:
        raise invalid(f"the block's shape is {list(block)}, but must be two positive sizes")


def _sizes(call: Composer, query: Operand, key: Operand, layout: str) -> tuple[Sizes, Sizes]:
    require_among("qInputLayout", layout, ("TND", "BNSD", "BSND")[: 2 + call.chip.is_950], f"on {call.chip.name}")
    heads = [max((*x.shape, 1, 1, 1)[layout.index("N")], 1) for x in (query, key)]
    if heads[0] % heads[1]:
        raise invalid(f"query has {heads[0]} heads, but must have a multiple of the {heads[1]} of key")
    return sizes_of(query, layout, "a head", heads[0]), sizes_of(key, layout, "a head", heads[1])


def _members(job: Job, queries: Shape | None, keys: Shape | None) -> list[Member]:
    """Checks the lengths, and the shapes that depend on them."""
    sides, is_packed = (job.queries, job.keys), job.layout == "TND"
    if is_packed or queries or keys:
        require_given(
            "with TND, or beside the other", actualSeqLengthsOptional=queries, actualSeqLengthsKvOptional=keys
        )
    lengths = [
        given or (each.length,) * job.queries.batches for given, each in zip((queries, keys), sides, strict=True)
    ]
    batches = len(lengths[0]) if is_packed else job.queries.batches
    for name, listed, side in zip(("queries", "keys"), lengths, sides, strict=True):
        require_bounds(
            (f"the number of lengths of {name}", len(listed), max(batches, 1), batches),
            *((f"a sequence's number of {name}", length, 0, side.length) for length in listed),
            *[(f"the sum of the lengths of {name}", sum(listed), side.length, side.length)] * is_packed,
        )
    longest = map(max, lengths) if is_packed else (side.length for side in sides)
    key_shape = job.queries._replace(heads=job.keys.heads, length=job.keys.length).shape_in(job.layout)
    require_shapes(
        *((job.key, key_shape), (job.value, key_shape)),
        (job.mask, (batches, job.queries.heads, *map(block_count, longest, job.block))),
    )
    members = members_of(*lengths)
    if is_packed:
        return members
    return [x._replace(query_start=x.number * sides[0].length, key_start=x.number * sides[1].length) for x in members]


def _results(query: Operand, *rest: Any) -> Results:
    return [(query.dtype, query.shape), (DType.FLOAT, (*query.shape[:-1], 1)) if rest[-1] else None]


@operator(
    f"""BlockSparseAttention(Tensor query, Tensor key, Tensor value, Tensor? blockSparseMask, Tensor? attenMaskOptional,
    IntArray? blockShape, {_LENGTHS}, Tensor? blockTableOptional, {_LAYOUTS}, int64_t maskType = 0,
    double scaleValue = 1, int64_t innerPrecise = 0, int64_t blockSize = 0, {_WINDOW}, int64_t softmaxLseFlag = 0,
    out Tensor attentionOut, out Tensor? softmaxLseOptional)""",
    "transformer/block_sparse_attention",
    {"query key value attentionOut": _KERNELS, "blockSparseMask": _MASKS},
    results=_results,
    step=None,
)
def block_sparse_attention(call: Composer, query: Operand, key: Operand, value: Operand, *rest: Any) -> None:
    """Attention over the pairs of blocks for which `blockSparseMask`, by sequence and head, is not 0.

    The lengths are each sequence's own, also with TND. A query that sees nothing gives zeros, and a logarithm of minus
    infinity. The softmax is made in FLOAT, whatever `innerPrecise` allows. The hidden blocks take time too.
    """
    mask, other_mask, block, queries, keys, table, layout, key_layout, key_heads, mask_type, scale = rest[:11]
    precision, page, before, after, wants_logs, out, logs = rest[11:]
    checks.require_one_dtype(call, HALF_FLOATS, query, key, value)
    require_among("qInputLayout", layout, ("TND", "BNSD", "BSND"))
    require_among("kvInputLayout", key_layout, [layout], "as qInputLayout")
    _check_block(block := (_BLOCK, _BLOCK) if block is None else block)
    require_among("innerPrecise", precision, (0, 1, 4))
    if mask:
        checks.require_rank(mask, 4)
    with refusing_with(kernel_refused):
        checks.require_kernel(call, _KERNELS, FROM_A2)
        precisions = (0, 4) if call.chip.is_950 else (0, 1) if query.dtype is DType.FLOAT16 else (0,)
        require_among("innerPrecise", precision, precisions, f"for this dtype on {call.chip.name}")
        require_given("by the kernel", blockSparseMask=mask, softmaxLseOptional=logs or wants_logs != 1)
        require_absent("so far", other_mask, table)
        job = Job(query, key, value, mask, block, layout, scale, *_sizes(call, query, key, layout))
        require_among("the size of a head", job.queries.head_size, _HEAD_SIZES)
        require_bounds(
            *(("numKeyValueHeads", key_heads, job.keys.heads, job.keys.heads), ("softmaxLseFlag", wants_logs, 0, 1)),
            *(
                (name, number, LARGEST_INT32, LARGEST_INT32)
                for name, number in (("preTokens", before), ("nextTokens", after))
            ),
            ("blockSize", page, 0, 0),
        )
        if block[1] % (step := _KEY_STEP_950 if call.chip.is_950 else _BLOCK):
            raise invalid(f"a block has {block[1]} keys; {call.chip.name} needs a multiple of {step}")
        job = job._replace(members=_members(job, queries, keys))
    if mask_type or mask.dtype not in _MASKS[call.chip]:
        raise undefined("the manual has only a maskType of 0, and a blockSparseMask of bytes")
    shapes = query.shape, (*query.shape[:-1], 1)
    made = launch(
        call, "BlockSparseAttention", (query, key, value, mask), (query.dtype, shapes[0]), (DType.FLOAT, shapes[1])
    )
    results = [(x, Attention(x.scores, (x.values,), bool(wants_logs)).results()) for x in _parts(call, job)]
    copy_out(call, out, job.gathered([x.by_query(each[0]) for x, each in results], shapes[0]), made[0])
    if wants_logs:
        parts = [x.by_query(peak + log(total)) for x, (_, peak, total) in results]
        copy_out(call, logs, job.gathered(parts, shapes[1]), made[1])


@operator(
    f"""BlockSparseAttentionGrad(Tensor dout, Tensor query, Tensor key, Tensor value, Tensor attentionOut,
    Tensor softmaxLse, Tensor blockSparseMaskOptional, Tensor? attenMaskOptional, IntArray blockShapeOptional,
    {_LENGTHS}, {_LAYOUTS}, int64_t maskType = 0, double scaleValue = 1, {_WINDOW}, out Tensor dq, out Tensor dk,
    out Tensor dv)""",
    "transformer/block_sparse_attention_grad",
    {"dout query key value attentionOut dq dk dv": _KERNELS, "blockSparseMaskOptional": _MASKS},
    results=lambda grad, *rest: [(x.dtype, x.shape) for x in rest[:3]],
    step=None,
)
def block_sparse_attention_grad(call: Composer, grad: Operand, *rest: Any) -> None:
    """The gradients of `aclnnBlockSparseAttention`. The 950's limits are taken to be the A2's, with BSND too."""
    query, key, value, result, logs, mask, other_mask, block, queries, keys, layout, key_layout = rest[:12]
    _, mask_type, scale, before, after, *outputs = rest[12:]
    checks.require_one_dtype(call, HALF_FLOATS, query, key, value, result, grad, *outputs)
    require_dtypes(call, (logs, "FLOAT"), (mask, _MASKS))
    require_absent("so far", other_mask)
    require_bounds(
        ("maskType", mask_type, 0, 0),
        *(
            (name, number, LARGEST_INT32, LARGEST_INT32)
            for name, number in (("preTokens", before), ("nextTokens", after))
        ),
    )
    if layout == "TND":
        require_given("with TND", actualSeqLengthsOptional=queries, actualSeqLengthsKvOptional=keys)
    require_among("kvInputLayout", key_layout, [layout], "as qInputLayout")
    _check_block(block[:2])
    with refusing_with(kernel_refused):
        checks.require_kernel(call, _KERNELS, FROM_A2)
        job = Job(query, key, value, mask, block[:2], layout, scale, *_sizes(call, query, key, layout))
    with unchecked():
        require_shapes((grad, query.shape), (result, query.shape), (logs, (*query.shape[:-1], 1), query.shape[:-1]))
        job = job._replace(members=_members(job, queries, keys))
    inputs = query, key, value
    made = launch(
        call, "BlockSparseAttentionGrad", (grad, *inputs, result, logs, mask), *((x.dtype, x.shape) for x in inputs)
    )
    saved = call.view(grad), call.view(result), maximum(call.read(logs), LOWEST).reshape((*query.shape[:-1], 1))
    parts: list[list[tuple[Places, Array]]] = [[], [], []]
    for part in _parts(call, job):
        dy, y, peak = map(part.of_queries, saved)
        gradient = AttentionGradient(part.scores, part.values, dy, y, peak, full(peak.shape, 1, DType.FLOAT))
        of_query, *others = at_once(gradient.results())
        parts[0].append(part.by_query(of_query))
        for listed, each in zip(parts[1:], others, strict=True):
            listed.append((part.batch.key_places(), each))
    for out, x, listed, interim in zip(outputs, inputs, parts, made, strict=True):
        copy_out(call, out, job.gathered(listed, x.shape), interim)
