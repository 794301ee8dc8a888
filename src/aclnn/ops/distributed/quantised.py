"""Quantised matrix products, summed over a communicator's ranks."""

import math
from functools import partial
from typing import Any

from aclnn.ir.array import Array
from aclnn.ops import Composer, Operand, Results, checks, invalid, operator, unsupported
from aclnn.ops.distributed.products import TURNS, summing_group
from aclnn.ops.matmul.grouped_values import restored
from aclnn.ops.matmul.layouts import is_blocked
from aclnn.ops.matmul.weights import Weight, blocked_weight, quantised_matrices
from aclnn.ops.quant.blocks import block_count
from aclnn.ops.quant.codes import quantised
from aclnn.ops.quant.scaling import PACKED, dequantised
from aclnn.ops.rules import kernel, require_among, require_bounds, require_dtypes, require_shapes
from aclnn.ops.terms import FP8, ByChip, DType, Family

_HALVES = ByChip("FLOAT16", on_310b="BF16", on_910="BF16", from_a2="BF16")
_BYTES, _WEIGHTS = ByChip("INT8"), ByChip("INT8 INT4", on_950=FP8)
_GROUP, _RUN_STEP = f'char* group, char* reduceOp = "sum", {TURNS}', 32


def _check_common(x1: Operand, x2: Operand, bias: Operand | None, x3: Operand | None, *rest: Any) -> None:
    operation, mode, output = rest
    require_among("reduceOp", operation, ("sum",))
    require_bounds(("streamMode", mode, 1, 1))
    checks.require_rank(x1, 2, 3)
    if is_blocked(x2) and x2.rank == 4:
        raise unsupported("an x2 with the shape of its blocks")
    checks.require_rank(x2, 2)
    shape = (*x1.shape[:-1], x2.shape[1])
    require_shapes((x2, (x1.shape[-1], shape[-1])), (output, shape), (x3, shape), (bias, shape[-1:]))


def _weight(call: Composer, x2: Operand) -> Weight:
    if is_blocked(x2) and call.chip.family is Family.ASCEND310P:
        raise unsupported("the 310P's x2 in FRACTAL_NZ")
    return blocked_weight(call, x2) if is_blocked(x2) else Weight.plain(quantised_matrices(call, x2))


def _as_rows(call: Composer, x: Operand) -> Array:
    return call.view(x).reshape((math.prod(x.shape[:-1]), x.shape[-1]))


def _own_share(call: Composer, product: Array, x3: Operand | None, dtype: DType) -> Array:
    product = call.round(product, dtype)
    return call.round(product.to(DType.FLOAT) + _as_rows(call, x3).to(DType.FLOAT), dtype) if x3 else product


def _quantised_sum(
    call: Composer, x1: Operand, x2: Operand, bias: Operand | None, x3: Operand | None, *rest: Any
) -> None:
    *scales, name, operation, _, mode, output = rest
    scale, (by_row, sent, returned) = scales[0], (*scales[1:], None, None, None)[:3]
    is_310p = call.chip.family is Family.ASCEND310P
    scale_dtypes = "BF16" if output.dtype is DType.BF16 else "FLOAT" if by_row else PACKED + " FLOAT" * (not is_310p)
    require_dtypes(
        call,
        *((x1, _BYTES), (x2, _BYTES), (output, _HALVES), (scale, scale_dtypes), (bias, "INT32"), (by_row, "FLOAT")),
        *((each, output.dtype) for each in (x3, sent, returned)),
    )
    _check_common(x1, x2, bias, x3, operation, mode, output)
    rows, row = math.prod(x1.shape[:-1]), x2.shape[1:]
    if bool(sent) != bool(returned):
        raise invalid("commQuantScale1Optional and commQuantScale2Optional go together")
    require_shapes(
        *((scale, row, (1, *row), (1,)), (by_row, (rows,))),
        *((sent, row, (1, *row)), (returned, sent and sent.shape)),
    )
    group = summing_group(call, name)
    if x1.is_empty and not output.is_empty:
        raise unsupported("a quantised product over an empty axis")
    if output.is_empty:
        return
    sums = _weight(call, x2).times(_as_rows(call, x1).to(DType.INT32))
    factors = call.read(scale), call.read(by_row).unsqueezed(1) if by_row else None, call.read(bias) if bias else None
    share = _own_share(call, dequantised(sums, output.dtype, *factors), x3, output.dtype)
    if not (sent and returned):
        call.write(output, group.all_reduce(share))
        return
    first, second = call.read(sent), call.read(returned)
    total = group.all_reduce(quantised(share.to(DType.FLOAT) / first, DType.INT8).to(DType.INT32))
    call.write(output, quantised(total.to(DType.FLOAT) * (first / second), DType.INT8).to(DType.FLOAT) * second)


def _results(x1: Operand, x2: Operand, bias: object, x3: object, scale: Operand, *rest: object) -> Results:
    return [(DType.BF16 if scale.dtype is DType.BF16 else DType.FLOAT16, (*x1.shape[:-1], x2.shape[1]))]


def _declare(version: str, scales: str, doc: str) -> None:
    optional = "Optional" if version else ""
    operator(
        f"""QuantMatmulAllReduce{version}(Tensor x1, Tensor x2, Tensor? bias{optional}, Tensor? x3{optional},
        Tensor dequantScale, {scales} {_GROUP}, out const Tensor output)""",
        f"transformer/quant_matmul_all_reduce{version and '_'}{version.lower()}",
        {"x1 x2": _BYTES, "output": _HALVES},
        results=_results,
        step=kernel("MatmulAllReduce"),
        doc=doc,
    )(_quantised_sum)


_BY_ROW = "Tensor? pertokenScaleOptional,"
_declare("", "", "The sum over a communicator's ranks of `(x1 @ x2 + bias) * dequantScale + x3`, for INT8 operands.")
_declare("V2", _BY_ROW, "`aclnnQuantMatmulAllReduce`, with a scale for each row too.")
_declare(
    "V3",
    f"{_BY_ROW} Tensor? commQuantScale1Optional, Tensor? commQuantScale2Optional,",
    "`aclnnQuantMatmulAllReduceV2`, where each rank's share, and then the sum, travel as INT8 with these two scales.",
)


@operator(
    f"""WeightQuantMatmulAllReduce(Tensor x1, Tensor x2, Tensor? bias, Tensor antiquantScale, Tensor? antiquantOffset,
    Tensor? x3, {_GROUP}, int64_t antiquantGroupSize = 0, out const Tensor output)""",
    "transformer/weight_quant_matmul_all_reduce",
    {"x1 antiquantScale antiquantOffset x3 output": _HALVES, "x2": _WEIGHTS},
    results=lambda x1, x2, *rest: [(x1.dtype, (*x1.shape[:-1], x2.shape[1]))],
    step=kernel("MatmulAllReduce"),
)
def weight_quant_matmul_all_reduce(call: Composer, x1: Operand, x2: Operand, bias: Operand | None, *rest: Any) -> None:
    """`aclnnMatmulAllReduceV2` with the weight `(x2 + antiquantOffset) * antiquantScale`.

    The two have one value, one for each column, or a row for each `antiquantGroupSize` rows of `x2`.
    """
    scale, offset, x3, name, operation, _, mode, run, output = rest
    takes_float = x1.dtype is DType.BF16 and x2.dtype.format is not None
    require_dtypes(
        call,
        *((x1, _HALVES), (x2, _WEIGHTS), (bias, "BF16 FLOAT" if takes_float else x1.dtype)),
        *((each, x1.dtype) for each in (scale, offset, x3, output)),
    )
    _check_common(x1, x2, bias, x3, operation, mode, output)
    depth, columns = x2.shape
    if depth:
        if run and (run % _RUN_STEP or not 0 < run < depth):
            raise invalid(f"antiquantGroupSize is {run}, but must be 0, or a multiple of {_RUN_STEP} below {depth}")
        shapes = [(block_count(depth, run), columns)] if run else [(columns,), (1, columns), (1,)]
        require_shapes((scale, *shapes), (offset, scale.shape))
    group = summing_group(call, name)
    if output.is_empty:
        return
    left = _as_rows(call, x1).to(DType.FLOAT)
    if depth:
        factors = [call.read(x).reshape((1, *x.shape)[-2:]) for x in (scale, offset) if x]
        sums = _weight(call, x2).times(left, partial(restored, x1.dtype), factors, run)
    else:
        sums = left.sum(1).broadcast_to((left.shape[0], columns))
    call.write(output, group.all_reduce(_own_share(call, sums + call.read(bias) if bias else sums, x3, output.dtype)))
