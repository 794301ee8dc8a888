"""aclnnMoeInitRoutingV3, which sorts tokens for a range of experts, and may quantise them."""

import math
from typing import Any, NamedTuple

from aclnn.ir.array import Array
from aclnn.ir.formulas import iota
from aclnn.ir.graph import Op
from aclnn.ir.structure import compacted, concatenate, padded
from aclnn.ops import Composer, Operand, Results, checks, invalid, operator
from aclnn.ops.experts.dispatch import result_rows, sorted_by_expert
from aclnn.ops.experts.init_routing import check_factors, write_codes
from aclnn.ops.experts.rows import rows_at
from aclnn.ops.experts.token_codes import (
    DYNAMIC,
    MODES,
    NIBBLES,
    PLAIN,
    STATIC,
    micro_pairs,
)
from aclnn.ops.failures import unchecked
from aclnn.ops.rules import FLOATS_FROM_A2, kernel, require_bounds, require_dtypes, require_ranks, require_shapes
from aclnn.ops.terms import FP8, LARGEST_INT32, ByChip, DType, Shape, dtypes
from aclnn.ops.training import clear

_TOKENS = ByChip("", from_a2="FLOAT FLOAT16 BF16 INT8", on_950=f"{FP8} FLOAT4_E2M1")
_MICRO_SCALED = dtypes("FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT4_E2M1")
_ENDS, _COUNTS, _PAIRS = range(3)  # expertTokensNumType
_MOST_EXPERTS = 10240


class Choices(NamedTuple):
    """The options of the third version."""

    active: int
    capacity: int
    experts: int
    pads: int
    counting: int
    counts: bool
    mode: int
    span: Shape | None
    lists_sources: int

    @property
    def bounds(self) -> Shape:
        return self.span or (0, self.experts)

    def shapes(self, x: Operand, chosen: Operand, scale: Operand | None) -> tuple[Shape, Shape, Shape | None]:
        """Of the rows, the counts, and the scales if there are any."""
        rows, width = result_rows(chosen.size, self.active, self.pads, self.experts, self.capacity), x.shape[1]
        counts = (self.experts, 2) if self.counting == _PAIRS else (self.bounds[1] - self.bounds[0],)
        if self.mode == PLAIN:
            each = (micro_pairs(width) if x.dtype in _MICRO_SCALED else ()) if scale else None
        else:
            each = shape_of(width) if (shape_of := MODES[self.mode].scale_shape) else None
        return (*rows, width), counts, None if each is None else (math.prod(rows), *each)

    def dtypes(self, x: Operand) -> tuple[DType, DType]:
        """Of the rows and their scales."""
        if self.mode in MODES:
            return MODES[self.mode].dtype, MODES[self.mode].scale_dtype
        return x.dtype, DType.FLOAT8_E8M0 if x.dtype in _MICRO_SCALED else DType.FLOAT


def _check_choices(call: Composer, x: Operand, chosen: Operand, given: Choices) -> None:
    is_950 = call.chip.is_950
    if given.mode not in (modes := [PLAIN, *sorted(MODES)] if is_950 and not given.pads else [PLAIN, STATIC, DYNAMIC]):
        raise invalid(f"quantMode is {given.mode}, but here must be one of {modes}")
    if len(given.bounds) != 2:
        raise invalid(f"activeExpertRangeOptional is {list(given.bounds)}, but must be a start and an end, or empty")
    (first, last), most = given.bounds, _MOST_EXPERTS // (2 if given.counting == _PAIRS else 1)
    require_bounds(
        ("dropPadMode", given.pads, 0, 1),
        ("expertNum", given.experts, 1, most if is_950 else LARGEST_INT32),
        ("the first active expert", first, 0, 0 if given.pads else last - 1),
        ("the end of the active experts", last, given.experts if given.pads else 1, min(given.experts, most)),
        ("expertTokensNumType", given.counting, *((_COUNTS,) * 2 if given.pads and given.counts else (_ENDS, _PAIRS))),
        ("rowIdxType", given.lists_sources, 0, 1 - given.pads),
        ("expertCapacity", given.capacity, 1, x.shape[0])
        if given.pads
        else ("activeNum", given.active, -1, LARGEST_INT32),
    )
    if is_950 and (not given.counts or 0 < given.active != chosen.size or (given.pads and given.mode != PLAIN)):
        needs = "expertTokensNumFlag, an activeNum that keeps all rows, and quantMode -1 with dropPadMode 1"
        raise invalid(f"{call.chip.name} needs {needs}")
    if given.dtypes(x)[0].bits == 4 and x.shape[1] % 2:
        raise invalid(f"x has rows of {x.shape[1]}, but 4-bit elements need an even number")


def _counted(counts: Array, given: Choices) -> Array:
    if given.counting != _PAIRS:
        return counts if given.counting == _COUNTS else counts.scan(Op.ADD, 0)
    columns = [compacted(each, counts > 0).stored() for each in (iota(counts.shape, 0) + given.bounds[0], counts)]
    return padded(concatenate([each.unsqueezed(1) for each in columns], 1), 0, 0, given.experts - counts.size)


def _third_results(x: Operand, chosen: Operand, scale: Operand | None, offset: object, *rest: Any) -> Results:
    given = Choices(*rest)
    (rows, counts, scales), (dtype, scale_dtype) = given.shapes(x, chosen, scale), given.dtypes(x)
    return [(dtype, rows), (DType.INT32, (chosen.size,)), (DType.INT64, counts), (scale_dtype, scales or (0,))]


@operator(
    """MoeInitRoutingV3(Tensor x, Tensor expertIdx, Tensor? scaleOptional, Tensor? offsetOptional,
    int64_t activeNum = -1, int64_t expertCapacity = -1, int64_t expertNum = -1, int64_t dropPadMode = 0,
    int64_t expertTokensNumType = 0, bool expertTokensNumFlag = true, int64_t quantMode = -1,
    IntArray? activeExpertRangeOptional, int64_t rowIdxType = 0, out const Tensor expandedXOut,
    out const Tensor expandedRowIdxOut, out const Tensor expertTokensCountOrCumsumOut,
    out const Tensor expandedScaleOut)""",
    "transformer/moe_init_routing_v3",
    {"x": _TOKENS},
    results=_third_results,
    step=kernel("MoeInitRoutingV3"),
)
def moe_init_routing_v3(
    call: Composer, x: Operand, chosen: Operand, scale: Operand | None, offset: Operand | None, *rest: Any
) -> None:
    """`aclnnMoeInitRoutingV2` for a range of active experts, with the rows quantised or their scales moved along.

    A choice of another expert has the row -1, and the rows left over are zeros, where a card leaves them undefined.
    `rowIdxType` 1 gives each row's choice instead. `expertTokensNumType` asks for each active expert's end (0), its
    count (1), or pairs of an expert and a count that is not zero (2).

    `quantMode` -1 copies, and 0 and 1 are as in `aclnnMoeInitRoutingQuantV2`. The 950 also has 8-bit floats with a
    power of two, rounded up, for each 32 elements (2, 3, 16, 17) or 128 (4, 5, 14, 15), or any scale for each 128 (11,
    12); HIFLOAT8 by a cast (6), a given factor (7) or a scale for each row (8); MXFP4 (9); and INT4 (13).

    The public entry point is older than these options. So the statuses, and all limits on the 950, rest on the
    documentation, and the A2's limits on its newer tiling.
    """
    given, (out, places, counts_out, scales_out) = Choices(*rest[:-4]), rest[-4:]
    dtype, scale_dtype = given.dtypes(x)
    sources = _TOKENS if given.mode == PLAIN else ByChip("FLOAT BF16" + " FLOAT16 INT8" * (given.mode != NIBBLES))
    require_dtypes(
        call,
        *((x, _TOKENS), (x, sources), (chosen, "INT32"), (scale, scale_dtype if given.mode == PLAIN else "FLOAT")),
        *((offset, "FLOAT"), (None if call.chip.is_950 else out, _TOKENS), (places, "INT32"), (counts_out, "INT64")),
        (scales_out, "FLOAT FLOAT8_E8M0" if call.chip.is_950 else "FLOAT"),
    )
    with checks.during_tiling():
        require_ranks((x, 2), (chosen, 2))
        _check_choices(call, x, chosen, given)
        (first, last), (rows, counts, scales) = given.bounds, given.shapes(x, chosen, scale)
        check_factors(given.mode, scale, offset, last - first, x.shape[1])
        require_shapes(
            *((chosen, (x.shape[0], chosen.shape[1])), (out, rows), (places, (chosen.size,))),
            (scale if given.mode == PLAIN else None, (x.shape[0], *(scales or ())[1:])),
            (counts_out if given.counts else None, counts),
            (scales_out if scales else None, scales or (), (*(scales or ()), 1)),
        )
    with unchecked():
        require_dtypes(call, (out, dtype))
        require_dtypes(
            call, (scales_out if scales else None, scale_dtype), (x, _TOKENS if given.mode < 0 else FLOATS_FROM_A2)
        )
    call.make_contiguous(*filter(None, (x, chosen, scale, offset)))
    if chosen.is_empty:
        return clear(call, out, counts_out)
    dispatch = sorted_by_expert(call, chosen, rows[:-1], last - first, first)
    if given.mode != PLAIN:
        write_codes(call, x, scale, offset, given.mode, dispatch, out, scales_out)
    else:
        for source, each in ((x, out), (scale, scales_out)):
            if source:
                call.write(each, rows_at(call.view(source), dispatch.tokens))
    call.write(places, dispatch.order if given.lists_sources else dispatch.places)
    if given.counts or counts_out.shape == counts:
        call.write(counts_out, _counted(dispatch.counts, given))
