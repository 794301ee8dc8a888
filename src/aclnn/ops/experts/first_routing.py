"""The first versions of aclnnMoeInitRouting, whose caller numbers the choices."""

from collections.abc import Callable
from typing import Any

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import iota
from aclnn.ir.structure import argsort, take
from aclnn.ops import Composer, Operand, Results, checks, operator
from aclnn.ops.experts.rows import flat_indices, placed
from aclnn.ops.experts.token_codes import statically_quantised
from aclnn.ops.rules import (
    FLOATS_BEFORE_950,
    FLOATS_FROM_A2,
    FROM_A2,
    ONLY_A2_A3,
    are_empty,
    kernel,
    require_bounds,
    require_dtypes,
    require_ranks,
    require_shapes,
)
from aclnn.ops.terms import ByChip, DType

_INPUTS = "Tensor x, Tensor rowIdx, Tensor expertIdx, int64_t activeNum"
_OUTPUTS = ", ".join(f"out const dense Tensor expanded{name}Out" for name in ("X", "RowIdx", "ExpertIdx"))


def _results(x: Operand, rows: Operand, chosen: Operand, active: int, *factors: float) -> Results:
    height = min(active, x.shape[0]) * chosen.shape[1]
    return [(DType.INT8 if factors else x.dtype, (height, x.shape[1])), *[(DType.INT32, (chosen.size,))] * 2]


def _route(call: Composer, takes: ByChip, dtype: DType, read: Callable[[Operand], Array], *arguments: Any) -> None:
    x, numbers, chosen, active, out, places_out, experts_out = arguments
    indices = numbers, chosen, places_out, experts_out
    require_dtypes(call, (x, takes), (out, dtype), *((each, "INT32") for each in indices))
    if are_empty(out, places_out, experts_out):
        return
    with checks.during_tiling():
        require_ranks((x, 2), (numbers, 2))
        require_bounds(("activeNum", active, 0, max(active, 0)))
        (tokens, width), k = x.shape, numbers.shape[1]
        require_shapes(
            *((numbers, (tokens, k)), (chosen, (tokens, k)), (out, (min(active, tokens) * k, width))),
            *((places_out, (tokens * k,)), (experts_out, (tokens * k,))),
        )
    call.check_indices(numbers, places_out, 0)
    values, sources, experts = read(x), flat_indices(call, numbers), flat_indices(call, chosen)
    order = argsort(experts).stored()
    sources = take(sources, 0, order).stored()
    front = sources.sliced(0, 0, out.shape[0])
    call.write(out, take(values, 0, front - front / tokens * tokens))
    call.write(places_out, placed(order.size, sources, iota(order.shape, 0)))
    call.write(experts_out, take(experts, 0, order))


@operator(
    f"MoeInitRouting({_INPUTS}, {_OUTPUTS})",
    "transformer/moe_init_routing",
    {"x expandedXOut": FLOATS_FROM_A2},
    results=_results,
    step=kernel("MoeInitRouting"),
)
def moe_init_routing(call: Composer, x: Operand, *rest: Any) -> None:
    """A copy of each row of `x` for each of its experts, sorted by expert, up to `activeNum * k` rows.

    `rowIdx` numbers the choices column by column, as `aclnnMoeGatingTopKSoftmax` does, and `expandedRowIdxOut` has the
    row of each number.
    """
    checks.require_kernel(call, FLOATS_FROM_A2, FROM_A2)
    _route(call, FLOATS_FROM_A2, x.dtype, call.view, x, *rest)


@operator(
    f"MoeInitRoutingQuant({_INPUTS}, double scale, double offset, {_OUTPUTS})",
    "transformer/moe_init_routing_quant",
    {"x": FLOATS_BEFORE_950},
    results=_results,
    step=kernel("MoeInitRoutingQuant"),
)
def moe_init_routing_quant(call: Composer, *arguments: Any) -> None:
    """`aclnnMoeInitRouting`, with the rows as the INT8 of `x * scale + offset`. Each step is rounded to FLOAT16."""

    def read(x: Operand) -> Array:
        return statically_quantised(call.read(x), *(full((), number, DType.FLOAT) for number in arguments[4:6]))

    checks.require_kernel(call, FLOATS_BEFORE_950, ONLY_A2_A3)
    _route(call, FLOATS_BEFORE_950, DType.INT8, read, *arguments[:4], *arguments[6:])
