"""Counting sorted tokens, and sorting by expert those that have come from several ranks."""

from aclnn.ir.formulas import iota, maximum
from aclnn.ir.graph import Op
from aclnn.ir.structure import take
from aclnn.ops import Composer, Operand, Results, checks, operator
from aclnn.ops.experts.rows import flat_indices, group_ends, histogram, inverse
from aclnn.ops.indexing.places import owners
from aclnn.ops.quant.scaling import BYTE_FLOATS
from aclnn.ops.rules import FROM_A2, are_empty, kernel, require_bounds, require_dtypes, require_ranks, require_shapes
from aclnn.ops.terms import FP4, FP8, INDICES, LARGEST_INT32, ByChip, DType
from aclnn.ops.training import clear

_EXPERTS = ByChip("", from_a2="INT32")
_TOKENS = ByChip("", from_a2="FLOAT16 BF16 INT8", on_950=f"{FP8} {FP4}")
_MOST_EXPERTS, _MOST_SORTED, _WIDEST = 2048, 1 << 24, 16384


@operator(
    "MoeComputeExpertTokens(Tensor sortedExperts, int64_t numExperts, out const dense Tensor out)",
    "transformer/moe_compute_expert_tokens",
    _EXPERTS,
    results=lambda x, count: [(x.dtype, (count,))],
    step=kernel("MoeComputeExpertTokens"),
)
def moe_compute_expert_tokens(call: Composer, x: Operand, count: int, out: Operand) -> None:
    """Where the rows of each expert end in a sorted list."""
    checks.require_kernel(call, _EXPERTS, FROM_A2)
    checks.require_supported(call, _EXPERTS, x, out)
    if out.is_empty:
        return
    with checks.during_tiling():
        require_bounds(("numExperts", count, 1, _MOST_EXPERTS), ("the number of rows", x.size, 0, _MOST_SORTED))
        require_shapes((x, (x.size,)), (out, (count,)))
    call.write(out, histogram(maximum(flat_indices(call, x), 0), count).scan(Op.ADD, 0))


def _results(tokens: Operand, counts: Operand, scales: Operand | None, *options: int) -> Results:
    rows = tokens.shape[:1]
    moved = (scales.dtype, scales.shape) if scales else (DType.FLOAT, rows)
    return [(tokens.dtype, tokens.shape), moved, (DType.INT32, rows), (counts.dtype, counts.shape[1:])]


@operator(
    """MoeReRouting(Tensor tokens, Tensor expertTokenNumPerRank, Tensor? perTokenScalesOptional,
    int64_t expertTokenNumType = 1, int64_t idxType = 0, out const dense Tensor permuteTokensOut,
    out const dense Tensor permutePerTokenScalesOut, out const dense Tensor permuteTokenIdxOut,
    out const dense Tensor expertTokenNumOut)""",
    "transformer/moe_re_routing",
    {"tokens permuteTokensOut": _TOKENS},
    results=_results,
    step=kernel("MoeReRouting"),
)
def moe_re_routing(
    call: Composer,
    tokens: Operand,
    counts: Operand,
    scales: Operand | None,
    counting: int,
    lists_places: int,
    out: Operand,
    scales_out: Operand,
    indices_out: Operand,
    counts_out: Operand,
) -> None:
    """Tokens that lie by rank and then by expert, and their scales, sorted by expert and then by rank.

    `permuteTokenIdxOut` has each row's source, or on the 950 with `idxType` 1 each token's new row. HIFLOAT8 and the
    4-bit floats rest on the documentation.
    """
    checks.require_kernel(call, _TOKENS, FROM_A2)
    is_micro_scaled = tokens.dtype in BYTE_FLOATS or tokens.dtype.bits == 4
    require_dtypes(
        call,
        *((tokens, _TOKENS), (counts, INDICES), (scales, "FLOAT FLOAT8_E8M0" if is_micro_scaled else "FLOAT")),
        *((out, tokens.dtype), (indices_out, "INT32"), (counts_out, counts.dtype)),
        (scales_out, scales.dtype if scales else "FLOAT FLOAT8_E8M0"),
    )
    if are_empty(out, scales_out, indices_out, counts_out):
        return
    with checks.during_tiling():
        require_ranks((tokens, 2), (counts, 2), (scales, *((1, 2, 3) if call.chip.is_950 else (1,))))
        rows, width = tokens.shape
        require_bounds(
            ("the width of tokens", width, 1, LARGEST_INT32 if call.chip.is_950 else _WIDEST),
            ("the size of expertTokenNumPerRank", counts.size, 1, LARGEST_INT32),
            ("expertTokenNumType", counting, 1, 1),
            ("idxType", lists_places, 0, int(call.chip.is_950)),
        )
        scaled = (rows, *scales.shape[1:]) if scales else scales_out.shape
        require_shapes(
            (scales, scaled),
            (out, tokens.shape),
            (scales_out, scaled),
            (indices_out, (rows,)),
            (counts_out, counts.shape[1:]),
        )
    values, sizes = call.view(tokens), call.read(counts).to(DType.INT64)
    if rows:
        old_ends = group_ends(sizes.reshape((sizes.size,)), True, rows).reshape(sizes.shape)
        new_ends = group_ends(sizes.moved(0, 1).reshape((sizes.size,)), True, rows)
        shifts = old_ends.moved(0, 1).reshape((sizes.size,)) - new_ends
        sources = (iota((rows,), 0) + take(shifts, 0, owners(new_ends, rows))).stored()
        call.write(out, take(values, 0, sources))
        if scales:
            call.write(scales_out, take(call.view(scales), 0, sources))
        elif scales_out.dtype is DType.FLOAT:
            clear(call, scales_out)
        call.write(indices_out, inverse(sources, rows) if lists_places else sources)
    call.write(counts_out, sizes.sum(0))
