"""The 310P's products that quantise their left operand by themselves: plain, and by groups of rows."""

from typing import Any

from aclnn.ops import AclnnError, Composer, Operand, Status, checks, invalid, operator
from aclnn.ops.experts.tiles import ENDS, Groups
from aclnn.ops.failures import unchecked
from aclnn.ops.matmul.grouped_values import Factors, grouped_product
from aclnn.ops.matmul.layouts import is_blocked, strips_shape
from aclnn.ops.matmul.weights import Weight
from aclnn.ops.quant import codes, scaled_values, scaling
from aclnn.ops.rules import kernel, require_dtypes, require_shapes
from aclnn.ops.terms import ByChip, DType, Format, Shape
from aclnn.ops.training import present

_HALVES = ByChip("", on_310p="FLOAT16")
_TAKES = {"x out": _HALVES, "weight": ByChip("", on_310p="INT8")}
_OPTIONS = """Tensor? biasOptional, Tensor? xScaleOptional, Tensor? xOffsetOptional, Tensor? smoothScaleOptional,
    mut char* xQuantMode = "pertoken", bool transposeWeight = true"""


def _stored_shape(weight: Operand) -> Shape:
    return weight.spec.storage_shape or weight.shape


def _is_plain(weight: Operand, is_grouped: bool) -> bool:
    formats = (Format.ND, Format.NCL) if is_grouped else (Format.ND,)
    is_aligned = not any(size % 16 for size in weight.shape[-2:])
    return weight.rank == 2 + is_grouped and weight.spec.format in formats and is_aligned


def _require_mode(mode: str, rows: int, by_row: Operand | None, is_merged: bool) -> None:
    if mode != "pertensor" and (is_merged or mode != "pertoken"):
        raise invalid(f"xQuantMode is {mode!r}, and not 'pertensor', or 'pertoken' with a DT_FLOAT weightScale")
    if (by_row.size if by_row else rows if mode == "pertoken" else 0) != (rows if mode == "pertoken" else 1):
        raise invalid(f"xQuantMode is {mode!r}, for which xScaleOptional does not have the right size")


def _multiply(call: Composer, x: Operand, weight: Operand, scale: Operand, ends: Operand | None, *rest: Any) -> None:
    bias, by_row, offset, smoothing, mode, is_transposed, out = rest
    if not is_transposed:
        raise invalid("transposeWeight must be true")
    if bias or offset:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "biasOptional and xOffsetOptional must be null")
    is_merged = scale.dtype is DType.INT64
    checks.require_one_dtype(call, _HALVES, x, out, *present(smoothing))
    require_dtypes(
        call, (weight, "INT8"), (scale, "FLOAT INT64"), (ends, "INT64"), (by_row, "FLOAT16" if is_merged else "FLOAT")
    )
    if any(each.is_empty for each in present(x, weight, scale, ends)):
        return
    is_plain, stored = _is_plain(weight, bool(ends)), _stored_shape(weight) if ends else weight.shape
    is_taken = is_plain or (is_blocked(weight) and len(stored) == 4 + bool(ends))
    if not (is_taken and out.spec.is_contiguous and (weight.spec.is_contiguous or not (is_plain or ends))):
        raise invalid("out and weight must be contiguous, and weight a matrix of multiples of 16, or its blocks")
    with unchecked():
        checks.require_rank(x, 2)
        if ends:
            checks.require_rank(scale, 2)
        (rows, depth), (*front, columns) = x.shape, scale.shape if ends else (scale.size,)
        matrices, blocks = (*front, columns, depth), (*front, -(-depth // 32), -(-columns // 16), 16, 32)
        if is_plain:
            checks.require_shape(weight, matrices)
        elif stored != blocks:
            raise invalid(f"weight is stored as {list(stored)}, but x and weightScale need the blocks {list(blocks)}")
        require_shapes((ends, tuple(front)), (out, (rows, columns)), (smoothing, (depth,)))
        _require_mode(mode, rows, by_row, is_merged)
    values = call.read(x) * call.read(smoothing) if smoothing else call.read(x)
    steps = call.read(by_row).reshape((by_row.size, 1)) if by_row else abs(values).max(1) / 127
    if is_plain:
        right = Weight.plain(call.view(weight).moved(-1, -2))
    else:
        strips = call.reinterpret(weight, weight.dtype, strips_shape(matrices, weight.dtype))
        right = Weight.of_strips(call.view(strips), matrices, True)
    left, row_scale = codes.quantised(values / steps, DType.INT8).stored(), None if is_merged else steps
    by_column = call.read(scale).reshape((*front, columns))
    if ends:
        groups = Groups.of(call.read(ends), ENDS, rows)
        result = groups.masked(
            grouped_product(left, right, groups, Factors(scale=by_column, row_scale=row_scale), out.dtype)
        )
    else:
        result = scaling.dequantised(scaled_values.sums_of(left, right), out.dtype, by_column, row_scale, None)
    call.write(out, result)


@operator(
    f"QuantMatmulDequant(Tensor x, Tensor weight, Tensor weightScale, {_OPTIONS}, out const Tensor out)",
    "nn/quant_matmul_dequant",
    _TAKES,
    results=lambda x, weight, scale, *others: [(x.dtype, (x.shape[0], scale.shape[0]))],
    step=kernel("QuantMatmulDequant"),
)
def quant_matmul_dequant(call: Composer, x: Operand, weight: Operand, scale: Operand, *rest: Any) -> None:
    """Quantises `x * smoothScale` to INT8, multiplies it by `weight.T`, and scales the sums back, on the 310P.

    Without `xScaleOptional`, each row gets the scale that maps its largest magnitude to 127. `xQuantMode` is
    `pertoken`, or `pertensor` for one given scale. An INT64 `weightScale` has a FLOAT in its low bits, and includes
    that scale already. The weight's sizes are multiples of 16; in FRACTAL_NZ, its shape is that of its blocks.
    """
    _multiply(call, x, weight, scale, None, *rest)


def _declare_grouped(form: str, doc: str) -> None:
    def compose(call: Composer, x: Operand, weight: Operand, *rest: Any) -> None:
        if form:
            if len(_stored_shape(weight)) != 5:
                raise invalid(f"weight is stored as {list(_stored_shape(weight))}, but must have five axes there")
            weight = weight.described_as(weight.spec._replace(format=Format.FRACTAL_NZ))
        _multiply(call, x, weight, *rest)

    operator(
        f"""QuantGroupedMatmulDequant{form}(Tensor x, Tensor weight, Tensor weightScale, Tensor groupList, {_OPTIONS},
        out {"" if form else "const "}Tensor out)""",
        f"transformer/quant_grouped_matmul_dequant{form and '_weight_nz'}",
        _TAKES,
        results=lambda x, weight, scale, *others: [(x.dtype, (x.shape[0], scale.shape[1]))],
        step=kernel("QuantGroupedMatmulDequant"),
        doc=doc,
    )(compose)


_declare_grouped(
    "",
    """`aclnnQuantMatmulDequant` with a weight and a row of scales for each group of rows, on the 310P.

    `groupList` has the groups' ends. Rows after the last group get zeros, where a card leaves them undefined.""",
)
_declare_grouped("WeightNZ", "`aclnnQuantGroupedMatmulDequant`, which takes the weight to be in FRACTAL_NZ.")
