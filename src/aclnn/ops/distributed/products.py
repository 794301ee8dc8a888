"""Matrix products with a collective before or after them."""

from typing import Any

from aclnn.core.chips import Family
from aclnn.core.spec import BLOCKED_FORMATS
from aclnn.ir.array import Array
from aclnn.ir.exchanges import Group
from aclnn.ir.structure import matmul
from aclnn.ops import Composer, Operand, Results, checks, invalid, operator, unsupported
from aclnn.ops.failures import unchecked
from aclnn.ops.matmul.layouts import is_transposed, without_copy
from aclnn.ops.matmul.weights import blocked_weight
from aclnn.ops.quant.scaling import dequantised
from aclnn.ops.rules import (
    FROM_A2,
    kernel,
    require_absent,
    require_among,
    require_bounds,
    require_dtypes,
    require_shapes,
)
from aclnn.ops.terms import ByChip, DType

_HALVES = ByChip("", from_a2="FLOAT16 BF16")
_HOSTS_HALVES = ByChip("FLOAT16 BF16")
_SIDES = ByChip(
    "", from_a2="FLOAT16 BF16 INT8", on_950="FLOAT8_E4M3FN FLOAT8_E5M2 HIFLOAT8 FLOAT4_E2M1", not_on_950="INT8"
)
_DEPTHS = 256, 65534
_MOST_RANKS = {Family.ASCEND310P: 4, Family.A2: 8, Family.A3: 32, Family.ASCEND950: 64}
TURNS = "int64_t commTurn = 0, int64_t streamMode = 1"
_SCALES = "Tensor? x1Scale, Tensor? x2Scale, Tensor? quantScale, int64_t blockSize = 0"
_MODE = 'int64_t groupSize = 0, char* commMode = "aiv"'
_V2_NOTE = """

    The A2 and A3 also take INT8, with an `x2Scale` for each column and perhaps an `x1Scale` for each row.

    Not implemented: the 950's 8-bit and 4-bit floats, and INT4.
    """


def _sizes(call: Composer, least: int = 2) -> tuple[int, ...]:
    return tuple(1 << power for power in range(_MOST_RANKS[call.chip.family].bit_length()) if 1 << power >= least)


def _group(call: Composer, name: str, owner: str, *sizes: int) -> Group:
    call.groups.append(group := Group(name, sizes, f"aclnn{owner}"))
    return group


def summing_group(call: Composer, name: str) -> Group:
    """For the one kernel of all forms of MatmulAllReduce."""
    has_it = call.chip.family in _MOST_RANKS and call.chip.family is not Family.A3
    checks.require_kernel(call, ByChip("FLOAT16" if has_it else ""), "a 310P, an A2 or a 950")
    return _group(call, name, "MatmulAllReduce", *_sizes(call, 1))


def _ranks_between(call: Composer, whole: Operand, part: Operand) -> int:
    """The communicator's size, as the rows of the two imply it."""
    with checks.during_tiling():
        count, rest = divmod(whole.shape[0], max(part.shape[0], 1))
        if rest or count not in _sizes(call):
            times = " or ".join(map(str, _sizes(call)))
            raise invalid(
                f"{whole.name} has {whole.shape[0]} rows, not {times} times the {part.shape[0]} of {part.name}"
            )
    return count


def _result_dtype(x1: Operand) -> DType:
    return DType.BF16 if x1.dtype is DType.INT8 else x1.dtype


def _scattered_results(x1: Operand, x2: Operand, *others: Any) -> Results:
    return [(_result_dtype(x1), (x1.shape[0] // 2, x2.shape[1]))]


def _gathered_results(x1: Operand, x2: Operand, *others: Any) -> Results:
    return [(_result_dtype(x1), (x1.shape[0] * 2, x2.shape[1])), (x1.dtype, (x1.shape[0] * 2, x1.shape[1]))]


def _require_matrices(x1: Operand, x2: Operand, output: Operand) -> None:
    for matrix in x1, x2, output:
        checks.require_rank(matrix, 2)
    if is_transposed(x1.spec) and 1 not in x1.shape:
        raise invalid("x1 is transposed, which only x2 may be")
    require_shapes((x2, (x1.shape[1], x2.shape[1])), (output, (output.shape[0], x2.shape[1])))
    require_bounds(("the summed axis", x1.shape[1], *_DEPTHS))


def _check_first_version(call: Composer, mode: int, x1: Operand, *others: Operand | None) -> None:
    checks.require_one_dtype(call, _HOSTS_HALVES, x1, *filter(None, others))
    require_bounds(("streamMode", mode, 1, 1))
    if x1.rank > 1 and not x1.shape[1]:
        raise invalid("the summed axis of x1 is empty")


def _check_second_version(
    call: Composer, x1: Operand, x2: Operand, scales: list[Any], options: list[Any], output: Operand
) -> None:
    (row_scale, column_scale, out_scale, block_size), (mode, group_size, comm_mode) = scales, options
    checks.require_supported(call, _SIDES, x1, x2)
    require_bounds(("streamMode", mode, 1, 1), ("blockSize", block_size, 0, 0))
    require_among("commMode", comm_mode, ("ai_cpu", "ccu") if call.chip.is_950 else ("aiv",))
    require_absent("in this version", out_scale)
    if x1.dtype in _HALVES[call.chip]:
        checks.require_one_dtype(call, _HALVES, x1, x2, output)
        require_absent("where x1 is not quantised", row_scale, column_scale)
    elif call.chip.is_950:
        raise unsupported("a product of 8-bit or 4-bit floats with a collective")
    else:
        checks.require_same_dtype(x2, "x1", x1.dtype)
        if not column_scale:
            raise invalid("x2Scale is null, but INT8 needs it")
        packed = " INT64" * (output.dtype is DType.FLOAT16)
        require_dtypes(call, (output, _HALVES), (row_scale, "FLOAT"), (column_scale, f"FLOAT{packed}"))
    require_bounds(("groupSize", group_size, 0, 0))


def _require_extras(x1: Operand, x2: Operand, bias: Operand | None, *scales: Operand | None) -> None:
    (rows, _), (_, columns), (row_scale, column_scale) = x1.shape, x2.shape, scales or (None, None)
    require_shapes((bias, (columns,)), (row_scale, (rows, 1), (rows,)), (column_scale, (1, columns), (columns,)))


def _product(
    call: Composer,
    left: Array,
    x2: Operand,
    bias: Operand | None,
    dtype: DType,
    by_row: Array | None = None,
    column_scale: Operand | None = None,
) -> Array:
    """As its kernel stores it, in `dtype`."""
    wide = DType.INT32 if left.dtype is DType.INT8 else DType.FLOAT
    if x2.spec.format in BLOCKED_FORMATS:
        sums = blocked_weight(call, x2).times(left.to(wide))
    else:
        sums = matmul(left.to(wide), call.view(without_copy(x2)).to(wide))
    scale = call.view(column_scale).reshape((x2.shape[1],)) if column_scale else None
    return call.round(dequantised(sums, dtype, scale, by_row, call.read(bias) if bias else None), dtype)


def _by_row(call: Composer, scale: Operand | None) -> Array | None:
    return call.view(scale).reshape((scale.size, 1)) if scale else None


def _reduced_results(x1: Operand, x2: Operand, *others: Any) -> Results:
    return [(x1.dtype, (*x1.shape[:-1], x2.shape[1]))]


_ALL_REDUCED = ByChip("FLOAT16", on_310b="BF16", on_910="BF16", from_a2="BF16")


@operator(
    f'MatmulAllReduceV2(Tensor x1, Tensor x2, Tensor? bias, Tensor? x3, char* group, char* reduceOp = "sum", {TURNS}, '
    "out const Tensor output)",
    "transformer/matmul_all_reduce_v2",
    _ALL_REDUCED,
    results=_reduced_results,
    step=kernel("MatmulAllReduce"),
)
def all_reduce_v2(
    call: Composer,
    x1: Operand,
    x2: Operand,
    bias: Operand | None,
    x3: Operand | None,
    name: str,
    operation: str,
    turn: int,
    mode: int,
    output: Operand,
) -> None:
    """The sum over a communicator's ranks of `x1 @ x2 + bias + x3`.

    The A3 has no such kernel. The A2 takes 1, 2, 4 or 8 ranks.
    """
    family = call.chip.family
    checks.require_one_dtype(call, _ALL_REDUCED, x1, *filter(None, (x2, bias, x3, output)))
    require_among("reduceOp", operation, ("sum",))
    require_bounds(("streamMode", mode, 1, 1))
    if family is not Family.ASCEND310P:
        checks.require_plain_format(x2)
    elif x3:
        raise invalid(f"x3 is given, which {call.chip.name} does not take")
    checks.require_rank(x1, 2, 3)
    if x2.spec.format in BLOCKED_FORMATS:
        raise unsupported("the 310P's x2 in FRACTAL_NZ")
    checks.require_rank(x2, 2)
    shape = (*x1.shape[:-1], x2.shape[1])
    require_shapes((x2, (x1.shape[-1], shape[-1])), (output, shape), (x3, shape), (bias, shape[-1:]))
    group = summing_group(call, name)
    values = _product(call, call.view(x1), x2, bias, output.dtype)
    if x3:
        values = call.round(values.to(DType.FLOAT) + call.read(x3), output.dtype)
    call.write(output, group.all_reduce(values))


@operator(
    f'MatmulAllReduce(Tensor x1, Tensor x2, Tensor? bias, char* group, char* reduceOp = "sum", {TURNS}, '
    "out const Tensor output)",
    "transformer/matmul_all_reduce",
    _ALL_REDUCED,
    results=_reduced_results,
    step=kernel("MatmulAllReduce"),
)
def all_reduce(call: Composer, x1: Operand, x2: Operand, bias: Operand | None, *others: Any) -> None:
    """The sum over a communicator's ranks of `x1 @ x2 + bias`."""
    all_reduce_v2.compose(call, x1, x2, bias, None, *others)


def _scatter(
    call: Composer,
    x1: Operand,
    x2: Operand,
    bias: Operand | None,
    name: str,
    operation: str,
    turn: int,
    output: Operand,
    row_scale: Operand | None = None,
    column_scale: Operand | None = None,
    takes_blocks: bool = False,
) -> None:
    _require_matrices(x1, x2, output)
    checks.require_kernel(call, _HALVES, FROM_A2)
    with checks.during_tiling():
        require_among("reduceOp", operation, ("sum",))
        require_bounds(("commTurn", turn, 0, 0))
        checks.require_plain_format(x1, output, *[x2] * (call.chip.is_950 or not takes_blocks))
    count = _ranks_between(call, x1, output)
    with unchecked():
        _require_extras(x1, x2, bias, row_scale, column_scale)
    values = _product(call, call.view(x1), x2, bias, output.dtype, _by_row(call, row_scale), column_scale)
    group = _group(call, name, "MatmulReduceScatter", count)
    call.write(output, group.reduce_scatter(values.reshape((count, *output.shape))))


def _warn_of_bias(call: Composer, bias: Operand | None) -> None:
    if bias:
        call.warnings.append("a card vouches for the result only if bias is all zeros")


@operator(
    f'MatmulReduceScatter(Tensor x1, Tensor x2, Tensor? bias, char* group, char* reduceOp = "sum", {TURNS}, '
    "out const Tensor output)",
    "transformer/matmul_reduce_scatter",
    _HALVES,
    results=_scattered_results,
    step=kernel("MatmulReduceScatter"),
)
def reduce_scatter(call: Composer, x1: Operand, x2: Operand, bias: Operand | None, *others: Any) -> None:
    """This rank's share of the rows of the sum, over a communicator's ranks, of `x1 @ x2 + bias`.

    The summed axis has 256 to 65,534 elements. The ranks are a power of two: up to 8 on the A2, and 32 on the A3.
    """
    name, operation, turn, mode, output = others
    _warn_of_bias(call, bias)
    _check_first_version(call, mode, x1, x2, output, bias)
    if not (x1.is_empty or x2.is_empty):
        _scatter(call, x1, x2, bias, name, operation, turn, output)


@operator(
    f'MatmulReduceScatterV2(Tensor x1, Tensor x2, Tensor? bias, {_SCALES}, char* group, char* reduceOp = "sum", '
    f"{TURNS}, {_MODE}, out Tensor output, out Tensor? amaxOutOptional)",
    "transformer/matmul_reduce_scatter_v2",
    {"x1 x2": _SIDES},
    results=lambda *given: [*_scattered_results(*given), None],
    step=kernel("MatmulReduceScatterV2"),
    doc="MatmulReduceScatter, with scales and a choice of the engine that communicates." + _V2_NOTE,
)
def reduce_scatter_v2(call: Composer, x1: Operand, x2: Operand, bias: Operand | None, *others: Any) -> None:
    *scales, name, operation, turn, mode, group_size, comm_mode, output, _ = others
    _check_second_version(call, x1, x2, scales, [mode, group_size, comm_mode], output)
    require_dtypes(call, (bias, "FLOAT FLOAT16 BF16"))
    if not (call.chip.is_950 and output.is_empty):
        _scatter(call, x1, x2, bias, name, operation, turn, output, scales[0], scales[1], takes_blocks=True)


def _gather(
    call: Composer,
    x1: Operand,
    x2: Operand,
    bias: Operand | None,
    name: str,
    index: int,
    turn: int,
    output: Operand,
    gathered: Operand | None,
    row_scale: Operand | None = None,
    column_scale: Operand | None = None,
    takes_blocks: bool = False,
) -> None:
    gathered = None if gathered is None or gathered.is_empty else gathered
    _require_matrices(x1, x2, output)
    require_shapes((gathered, (*gathered.shape[:1], x1.shape[1]) if gathered else ()))
    checks.require_kernel(call, _HALVES, FROM_A2)
    with checks.during_tiling():
        require_bounds(("gatherIndex", index, 0, 0), ("commTurn", turn, 0, 0))
        checks.require_plain_format(x1, output, *[x2] * (call.chip.is_950 or not takes_blocks))
    count, rows = _ranks_between(call, output, x1), output.shape[0]
    with unchecked():
        _require_extras(x1, x2, bias, row_scale, column_scale)
        require_shapes((gathered, (rows, x1.shape[1])))
        require_dtypes(call, (gathered, x1.dtype))
    group, own_scale = _group(call, name, "AllGatherMatmul", count), _by_row(call, row_scale)
    left = group.all_gather(call.view(x1)).reshape((rows, x1.shape[1]))
    by_row = None if own_scale is None else group.all_gather(own_scale).reshape((rows, 1))
    call.write(output, _product(call, left, x2, bias, output.dtype, by_row, column_scale))
    if gathered:
        call.write(gathered, left)


@operator(
    f"AllGatherMatmul(Tensor x1, Tensor x2, Tensor? bias, char* group, int64_t gatherIndex = 0, {TURNS}, "
    "out const Tensor output, out const Tensor? gatherOut)",
    "transformer/all_gather_matmul",
    _HALVES,
    results=_gathered_results,
    step=kernel("AllGatherMatmul"),
)
def all_gather(call: Composer, x1: Operand, x2: Operand, bias: Operand | None, *others: Any) -> None:
    """The rows of `x1` from all of a communicator's ranks, in `gatherOut`, and their product with `x2`, plus `bias`.

    The limits are those of MatmulReduceScatter.
    """
    name, index, turn, mode, output, gathered = others
    _warn_of_bias(call, bias)
    _check_first_version(call, mode, x1, x2, output, bias)
    if not x1.is_empty:
        _gather(call, x1, x2, bias, name, index, turn, output, gathered)


@operator(
    f"AllGatherMatmulV2(Tensor x1, Tensor x2, Tensor? bias, {_SCALES}, char* group, int64_t gatherIndex = 0, "
    f"{TURNS}, {_MODE}, out Tensor output, out Tensor? gatherOut, out Tensor? amaxOut)",
    "transformer/all_gather_matmul_v2",
    {"x1 x2": _SIDES},
    results=lambda *given: [*_gathered_results(*given), None],
    step=kernel("AllGatherMatmulV2"),
    doc="AllGatherMatmul, with scales and a choice of the engine that communicates." + _V2_NOTE,
)
def all_gather_v2(call: Composer, x1: Operand, x2: Operand, bias: Operand | None, *others: Any) -> None:
    *scales, name, index, turn, mode, group_size, comm_mode, output, gathered, _ = others
    if call.chip.is_a2_or_a3 and x1.dtype is x2.dtype is DType.INT4:
        raise unsupported("a product of INT4 with a collective")
    _check_second_version(call, x1, x2, scales, [mode, group_size, comm_mode], output)
    if not call.chip.is_950:
        require_absent(f"on {call.chip.name}", bias)
    require_dtypes(call, (bias, _HALVES))
    if not (call.chip.is_950 and x1.is_empty):
        _gather(call, x1, x2, bias, name, index, turn, output, gathered, scales[0], scales[1], takes_blocks=True)
