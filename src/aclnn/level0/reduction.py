"""ReduceProd, and the Fill that stands in for a reduction of nothing."""

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType, Kind
from aclnn.core.spec import Shape
from aclnn.ir import graph
from aclnn.ir.array import Array
from aclnn.ir.graph import Op
from aclnn.level0.composer import Composer, Operand
from aclnn.level0.conversion import cast_value
from aclnn.level0.launches import compute, core_for

_PRODUCT_ON_AI_CORE = ByChip("FLOAT FLOAT16 BF16 INT8 UINT8 INT64", from_a2="INT32", on_950="BOOL")
_FILL_ON_AI_CORE = ByChip("FLOAT FLOAT16 INT8 INT32 INT64 BOOL", from_a2="BF16")


def fill(call: Composer, dtype: DType, shape: Shape, value: float) -> Operand:
    call.steps.append("Fill")
    node = cast_value(graph.Constant(DType.FLOAT, shape, value), dtype, call.chip)
    return compute(call, "Fill", core_for(call, dtype, _FILL_ON_AI_CORE), node)


def reduce_prod(call: Composer, x: Operand, axes: tuple[int, ...], keep_axes: bool) -> Operand:
    call.steps.append("ReduceProd")
    if x.rank == 0:
        return x
    factors = cast_value(x.node, _accumulator(x.dtype), call.chip)
    product = graph.reduce(Op.AND if x.dtype is DType.BOOL else Op.MULTIPLY, factors, axes)
    if not keep_axes:
        product = Array(product).squeezed(axes).node
    core = core_for(call, x.dtype, _PRODUCT_ON_AI_CORE)
    return compute(call, "ReduceProd", core, cast_value(product, x.dtype, call.chip), x)


def _accumulator(dtype: DType) -> DType:
    if dtype.kind is Kind.FLOAT and dtype.bits < 32:
        return DType.FLOAT
    if dtype is DType.COMPLEX32:
        return DType.COMPLEX64
    if dtype is DType.BOOL:
        return DType.UINT8
    # Low bits do not depend on high ones, and CPUs multiply nothing narrower than 16 bits.
    return DType.INT16 if dtype.bits < 16 else dtype
