"""The second versions of aclnnMoeInitRouting, which sort tokens by expert."""

import math
from typing import Any, NamedTuple

from aclnn.ir.array import Array
from aclnn.ir.graph import Op
from aclnn.ops import Composer, Operand, Results, checks, invalid, operator
from aclnn.ops.experts.dispatch import Dispatch, coded_rows, result_rows, sorted_by_expert
from aclnn.ops.experts.rows import flat_indices, rows_at
from aclnn.ops.experts.token_codes import (
    DYNAMIC,
    HIFLOAT8_BY_TENSOR,
    MODES,
    NIBBLES,
    STATIC,
    statically_quantised,
)
from aclnn.ops.failures import unchecked
from aclnn.ops.rules import (
    FLOATS_FROM_A2,
    FLOATS_WITH_310P,
    FROM_A2,
    WITH_310P,
    are_empty,
    kernel,
    require_bounds,
    require_dtypes,
    require_given,
    require_ranks,
    require_shapes,
)
from aclnn.ops.terms import LARGEST_INT32, ByChip, DType, Family, Shape
from aclnn.ops.training import clear

_SCALED_MODES = STATIC, DYNAMIC, HIFLOAT8_BY_TENSOR, NIBBLES
_WIDTH_STEP_310P = 32


class Options(NamedTuple):
    """Of the second version."""

    active: int
    capacity: int = 0
    experts: int = 0
    pads: int = 0
    counting: int = 0  # 1 for each expert's end, and 2 for its count
    counts_before_dropping: bool = False

    def rows(self, chosen: Operand) -> Shape:
        return result_rows(chosen.size, self.active, self.pads, self.experts, self.capacity)

    @property
    def counted(self) -> tuple[bool, bool]:
        """Which of the two optional outputs are written."""
        return bool(self.counting and not self.pads), bool(self.counts_before_dropping and self.pads)


def check_sorting(
    call: Composer,
    x: Operand,
    chosen: Operand,
    options: Options,
    out: Operand,
    places: Operand,
    *counts: Operand | None,
) -> None:
    """The tiling of the second version."""
    is_310p, needs_experts = call.chip.family is Family.ASCEND310P, options.pads or options.counting
    require_ranks((x, 2), (chosen, *((1, 2) if call.chip.is_950 else (2,))))
    tokens, width = x.shape
    require_bounds(
        ("dropPadMode", options.pads, 0, int(not is_310p)),
        ("expertCapacity", options.capacity, options.pads, tokens if options.pads else LARGEST_INT32),
        ("expertTokensCountOrCumsumFlag", options.counting, 0, 2),
        ("expertNum", options.experts, int(bool(needs_experts)), LARGEST_INT32),
        ("activeNum", options.active, 0 if call.chip.is_950 else options.active, max(options.active, 0)),
    )
    if is_310p and width % _WIDTH_STEP_310P:
        raise invalid(f"{x.name} has rows of {width}; {call.chip.name} needs a multiple of {_WIDTH_STEP_310P}")
    wanted = [each for each, is_wanted in zip(counts, options.counted, strict=False) if is_wanted]
    require_given("by its flag", **{"the output for the experts' counts": all(wanted)})
    require_shapes(
        *((chosen, (tokens, *chosen.shape[1:])), (out, (*options.rows(chosen), width)), (places, (chosen.size,))),
        *((each, (options.experts,)) for each in wanted),
    )


def _dispatched(
    call: Composer, chosen: Operand, options: Options, places: Operand, *counts: Operand | None
) -> Dispatch | None:
    """Writes all but the rows."""
    wanted = [each for each, is_wanted in zip(counts, options.counted, strict=True) if each and is_wanted]
    if chosen.is_empty:
        clear(call, *wanted)
        return None
    dispatch = sorted_by_expert(call, chosen, options.rows(chosen), options.experts)
    call.write(places, dispatch.places)
    for each in wanted:
        is_summed = options.counting == 1 and not options.pads
        call.write(each, dispatch.counts.scan(Op.ADD, 0) if is_summed else dispatch.counts)
    return dispatch


def _second_results(x: Operand, chosen: Operand, *rest: Any, dtype: DType | None = None) -> Results:
    options = Options(*rest)
    counts = [(DType.INT32, (options.experts if is_wanted else 0,)) for is_wanted in options.counted]
    return [(dtype or x.dtype, (*options.rows(chosen), x.shape[1])), (DType.INT32, (chosen.size,)), *counts]


_OPTIONS = """int64_t activeNum = 0, int64_t expertCapacity = 0, int64_t expertNum = 0, int64_t dropPadMode = 0,
int64_t expertTokensCountOrCumsumFlag = 0, bool expertTokensBeforeCapacityFlag = false"""
_OUTPUTS = """out const dense Tensor expandedXOut, out const dense Tensor expandedRowIdxOut,
out const dense Tensor? expertTokensCountOrCumsumOutOptional,
out const dense Tensor? expertTokensBeforeCapacityOutOptional"""


@operator(
    f"MoeInitRoutingV2(Tensor x, Tensor expertIdx, {_OPTIONS}, {_OUTPUTS})",
    "transformer/moe_init_routing_v2",
    {"x expandedXOut": FLOATS_WITH_310P},
    results=_second_results,
    step=kernel("MoeInitRoutingV2"),
)
def moe_init_routing_v2(call: Composer, x: Operand, chosen: Operand, *rest: Any) -> None:
    """A copy of each row of `x` for each of its experts, sorted by expert, and the row that each choice went to.

    A positive `activeNum` keeps only so many rows. With `dropPadMode` 1, each expert gets `expertCapacity` rows: the
    spare ones are zeros, and a choice that finds none has the row -1. `expertTokensCountOrCumsumFlag` asks for each
    expert's end (1) or count (2) without that mode, and the other flag for the counts with it. The 310P lacks the mode,
    and needs a multiple of 32 columns.
    """
    options, (out, places, *counts) = Options(*rest[:-4]), rest[-4:]
    checks.require_kernel(call, FLOATS_WITH_310P, WITH_310P)
    require_dtypes(
        call,
        *((x, FLOATS_WITH_310P), (chosen, ByChip("INT32", on_950="INT64")), (out, x.dtype)),
        *((each, "INT32") for each in (places, *counts)),
    )
    if are_empty(out, places, *counts):
        return
    with checks.during_tiling():
        check_sorting(call, x, chosen, options, out, places, *counts)
    values = call.view(x)
    dispatch = _dispatched(call, chosen, options, places, *counts)
    call.write(out, rows_at(values, dispatch.tokens)) if dispatch else clear(call, out)


def check_factors(mode: int, scale: Operand | None, offset: Operand | None, experts: int, width: int) -> None:
    if mode in (STATIC, HIFLOAT8_BY_TENSOR):
        require_given(f"with quantMode {mode}", scaleOptional=scale, offsetOptional=offset or mode != STATIC)
    smoothing = [(1, width), (experts, width)] if mode == DYNAMIC else [(1, width)] if mode == NIBBLES else [(1,)]
    require_shapes((scale if mode in _SCALED_MODES else None, *smoothing), (offset if mode == STATIC else None, (1,)))


def write_codes(
    call: Composer,
    x: Operand,
    scale: Operand | None,
    offset: Operand | None,
    mode: int,
    dispatch: Dispatch,
    out: Operand,
    scales_out: Operand | None,
) -> None:
    scales: Array | None = None
    if mode == STATIC and scale and offset:
        codes = statically_quantised(call.read(x).to(DType.FLOAT), call.read(scale), call.read(offset))
        codes = rows_at(codes, dispatch.tokens)
    elif x.is_empty:
        return clear(call, scales_out if scales_out and scales_out.dtype is DType.FLOAT else None)
    else:
        codes, scales = coded_rows(call, x, scale if mode in _SCALED_MODES else None, MODES[mode], dispatch)
    call.write(out, codes)
    if scales_out and scales is not None:
        call.write(scales_out, scales)


def _quantised_results(x: Operand, chosen: Operand, scale: object, offset: object, *rest: Any) -> Results:
    rows = math.prod(Options(*rest[:-1]).rows(chosen)) if rest[-1] else 0
    return [*_second_results(x, chosen, *rest[:-1], dtype=DType.INT8), (DType.FLOAT, (rows,))]


@operator(
    f"""MoeInitRoutingQuantV2(Tensor x, Tensor expertIdx, Tensor? scaleOptional, Tensor? offsetOptional, {_OPTIONS},
    int64_t quantMode = 1, {_OUTPUTS}, out const dense Tensor? dynamicQuantScaleOutOptional)""",
    "transformer/moe_init_routing_quant_v2",
    {"x": FLOATS_FROM_A2},
    results=_quantised_results,
    step=kernel("MoeInitRoutingQuantV2"),
)
def moe_init_routing_quant_v2(
    call: Composer, x: Operand, chosen: Operand, scale: Operand | None, offset: Operand | None, *rest: Any
) -> None:
    """`aclnnMoeInitRoutingV2`, with the rows as INT8.

    `quantMode` 0 gives `x * scale + offset`, each step rounded to FLOAT16. 1 finds a scale for each row, after it has
    been multiplied by its expert's row of `scaleOptional`, or by the only one.
    """
    options, (mode, out, places, *counts, scales_out) = Options(*rest[:-6]), rest[-6:]
    checks.require_kernel(call, FLOATS_FROM_A2, FROM_A2)
    require_dtypes(
        call,
        *((x, FLOATS_FROM_A2), (out, "INT8")),
        *((each, "INT32") for each in (chosen, places, *counts)),
        *((each, "FLOAT") for each in (scale, offset, scales_out)),
    )
    if are_empty(out, places, *counts, scales_out):
        return
    with checks.during_tiling():
        check_sorting(call, x, chosen, options, out, places, *counts)
        require_bounds(("quantMode", mode, STATIC, DYNAMIC))
        check_factors(mode, scale, offset, options.experts or 1, x.shape[1])
        if mode == DYNAMIC and (not scales_out or scales_out.shape != (math.prod(out.shape[:-1]),)):
            raise invalid("quantMode 1 needs a dynamicQuantScaleOutOptional with a value for each row")
    call.make_contiguous(*filter(None, (x, chosen, scale, offset)))
    if dispatch := _dispatched(call, chosen, options, places, *counts):
        write_codes(call, x, scale, offset, mode, dispatch, out, scales_out)
    else:
        clear(call, out, scales_out)


@operator(
    """MoeInitRoutingV2Grad(Tensor gradExpandedX, Tensor expandedRowIdx, int64_t topK, int64_t dropPadMode = 0,
    int64_t activeNum = 0, out const dense Tensor out)""",
    "transformer/moe_init_routing_v2_grad",
    {"gradExpandedX out": FLOATS_FROM_A2},
    results=lambda grad, places, k, *_: [(grad.dtype, (places.size // k, grad.shape[-1]))],
    step=kernel("MoeInitRoutingV2Grad"),
)
def moe_init_routing_v2_grad(
    call: Composer, grad: Operand, places: Operand, k: int, pads: int, active: int, out: Operand
) -> None:
    """The gradient of `aclnnMoeInitRoutingV2`'s `x`: for each token, the sum of the rows that it went to."""
    checks.require_kernel(call, FLOATS_FROM_A2, FROM_A2)
    require_dtypes(call, (grad, FLOATS_FROM_A2), (places, "INT32"), (out, grad.dtype))
    if out.is_empty:
        return
    with checks.during_tiling():
        require_bounds(("dropPadMode", pads, 0, 1), ("topK", k, 1, max(k, 1)), ("activeNum", active, 0, max(active, 0)))
        require_ranks((grad, 3) if pads else (grad, 2, 3), (places, *range(1, checks.MOST_AXES + 1)))
        tokens, width = places.shape[0] // k, grad.shape[1 + pads]
        require_shapes(
            (None if pads else grad, (active or places.shape[0], *grad.shape[1:])),
            *((out, (tokens, width)), (places, (tokens * k, *places.shape[1:]))),
        )
    with unchecked():
        require_ranks((grad, 2 + pads), (places, 1))
    rows = call.view(grad).reshape((grad.size // width, width))
    call.write(out, rows_at(rows, flat_indices(call, places).reshape((tokens, k))).to(DType.FLOAT).sum(1))
