"""The steps and the values of a product: what every operator that uses the Cube unit's matrix kernels shares."""

import math
from typing import NamedTuple

from aclnn.core.spec import dense_spec
from aclnn.ir import structure
from aclnn.ir.array import Array, full
from aclnn.level0.composer import Value
from aclnn.ops import (
    AclnnError,
    Composer,
    Interim,
    Operand,
    checks,
    invalid,
    kernel_refused,
    kernels,
    step_failed,
    unsupported,
)
from aclnn.ops.matmul import routes, strided
from aclnn.ops.matmul.cube import FLOAT_RESULT, CubeMath, as_multiplied, require_halves, require_mode
from aclnn.ops.matmul.layouts import is_blocked, is_transposed, is_turned, strips_of, strips_shape, swapped
from aclnn.ops.matmul.routes import Route, Types
from aclnn.ops.matmul.weights import Weight
from aclnn.ops.terms import SHORT_FLOATS, DType, Format, Shape, Spec, broadcast_shapes


class Factor(NamedTuple):
    """An operand of a product. `spec` is what the product's step is given, after any earlier steps."""

    x: Operand
    spec: Spec
    values: Array | None = None  # if those steps have read it


def given(x: Operand) -> Factor:
    return Factor(x, x.spec)


def gathered(call: Composer, x: Operand, shape: Shape, dtype: DType | None = None) -> Factor:
    """Made contiguous, even if it is only transposed, and taken in another shape."""
    require_unblocked(x)
    return Factor(x, dense_spec(dtype or x.dtype, shape), call.view(x, dtype))


def require_cube_dtypes(call: Composer, mode: int, left: Operand, right: Operand, *others: Operand) -> None:
    checks.require_supported(call, SHORT_FLOATS, left, right, *others)
    if call.chip.is_before_a2 and FLOAT_RESULT <= mode <= CubeMath.USE_HF32:
        require_halves(call.chip, mode, left, right)
    elif not call.chip.is_before_a2 and (mode != FLOAT_RESULT or call.chip.is_950):
        require_mode(mode)


def product_shape(left: Operand, right: Operand) -> Shape:
    """As `numpy.matmul` gives."""
    batch = broadcast_shapes(left.shape[:-2], right.shape[:-2])
    if not (left.rank and right.rank):
        problem = "each must have an axis"
    elif left.shape[-1] != right.shape[-min(right.rank, 2)]:
        problem = "the columns of one must match the rows of the other"
    elif batch is None:
        problem = "their batches do not broadcast"
    else:
        return batch + left.shape[-2:-1] + right.shape[1:][-1:]
    raise invalid(f"{left.name} has shape {list(left.shape)} and {right.name} {list(right.shape)}, but {problem}")


def require_unblocked(*operands: Operand) -> None:
    """Where a card may take a blocked format."""
    for x in operands:
        try:
            checks.require_plain_format(x)
        except AclnnError:
            raise unsupported(f"{x.name} in the format {x.spec.format.name}") from None


def refuse_fractal_nz(*operands: Operand) -> None:
    for x in filter(is_blocked, operands):
        raise invalid(f"{x.name} has format FRACTAL_NZ, which only the right operand may have")


def zeros(call: Composer, shape: Shape, dtype: DType) -> Array:
    return call.step(kernels.FILL, full(shape, 0, dtype), reads=[])


def stored(call: Composer, factor: Factor, *, in_place: bool = False) -> Array:
    """A transposed operand takes no workspace, and is not checked against its storage shape."""
    x = factor.x
    if factor.values is not None:
        return factor.values
    if is_blocked(x):
        return call.view(strips_of(call, x))
    require_unblocked(x)
    return call.view(x.described_as(x.spec.densified()) if in_place or is_turned(x.spec) else x)


def sums_of(call: Composer, mode: int, left: Factor, right: Factor, a: Array, b: Array) -> Array:
    """In FLOAT, from the values that the kernel reads. A vector gets an axis of size 1."""
    require_unblocked(left.x)
    a, b = (as_multiplied(call.chip, mode, each, factor.spec.dtype) for each, factor in ((a, left), (b, right)))
    a = a.unsqueezed(0) if a.rank == 1 else a
    if is_blocked(right.x):
        is_transpose = is_transposed(right.x.spec)
        return Weight.of_strips(b, swapped(right.x.shape) if is_transpose else right.x.shape, is_transpose).times(a)
    return structure.matmul(a, b.unsqueezed(1) if b.rank == 1 else b)


def matrix_product(
    call: Composer, mode: int, left: Factor, right: Factor, types: Types, bias: Operand | None = None
) -> Array:
    """As the kernel stores it. Neither is empty. `left` may be a batch whose matrices follow one another."""
    chip, (*rows, depth) = call.chip, left.spec.shape
    in_place = strided.is_slice_of_rows(chip, left.spec, right.spec, mode)
    in_place = in_place and strided.reads_slice(
        chip, left.spec.dtype, mode, math.prod(rows), depth, right.spec.shape[1]
    )
    if left.spec.rank > 2:
        left = left._replace(spec=dense_spec(left.spec.dtype, (math.prod(rows), depth)))
    route = routes.matrix_route(chip, mode, left.spec, right.spec, types)
    a = stored(call, left, in_place=in_place)
    a = a if in_place else call.cast(a, types.factors, left.x.name)
    b = call.cast(stored(call, right), types.factors, right.x.name)
    if in_place and (label := right.spec.format) is not Format.ND:
        raise step_failed(f"{right.x.name} has format {label.name}, but needs ND where {left.x.name} is a slice")
    return _multiply(call, mode, route, left, right, a, b, bias)


def converted_product(
    call: Composer, mode: int, left: Factor, right: Factor, is_wide: bool, bias: Operand | None = None
) -> Array:
    """CANN's older way to a matrix product, whose result is cast to FLOAT if it `is_wide`, or else as `left` is."""
    chip, first, second = call.chip, left.spec.dtype, right.spec.dtype
    result = DType.FLOAT if is_wide or mode == FLOAT_RESULT else first
    types = older_types(call, mode, first, second, result)
    if bias is not None:
        types = types._replace(bias=DType.FLOAT if bias.dtype is DType.BF16 and not chip.is_950 else bias.dtype)
    route = routes.matrix_route(chip, mode, left.spec, right.spec, types, keeps_sums=True)
    a, b = (call.cast(stored(call, each), types.factors, each.x.name) for each in (left, right))
    return call.cast(_multiply(call, mode, route, left, right, a, b, bias), result)


def older_types(call: Composer, mode: int, left: DType, right: DType, result: DType) -> Types:
    if call.chip.is_before_a2:
        return Types(DType.FLOAT16, result)
    if mode == CubeMath.USE_FP16 and DType.BF16 not in (left, right):
        return Types(DType.FLOAT16, DType.FLOAT16)
    if left is not right:
        return Types(DType.FLOAT, DType.FLOAT)
    return Types(left, DType.FLOAT if mode == CubeMath.USE_FP32_ADD else result)


def batch_product(
    call: Composer,
    mode: int,
    left: Factor,
    right: Factor,
    types: Types,
    bias: Operand | None = None,
    *,
    is_added: bool = False,
) -> Array:
    """As the kernel stores it. Neither is empty."""
    route, a, b = batch_factors(call, mode, left, right, types, is_added=is_added)
    return _multiply(call, mode, route, left, right, a, b, bias)


def batch_factors(
    call: Composer, mode: int, left: Factor, right: Factor, types: Types, *, is_added: bool = False
) -> tuple[Route, Array, Array]:
    """The steps before the kernel, and what it reads."""
    pair = left, right
    in_place = strided.batches_read_in_place(call.chip, left.spec, right.spec, mode, has_bias=bool(types.bias))
    if all(in_place) and types.factors is not left.spec.dtype:
        types = Types(left.spec.dtype, left.spec.dtype, types.bias)
    read = [stored(call, each, in_place=is_kept) for each, is_kept in zip(pair, in_place, strict=True)]
    a, b = (
        values if is_kept else call.cast(values, types.factors, each.x.name)
        for each, values, is_kept in zip(pair, read, in_place, strict=True)
    )
    return routes.batch_route(call.chip, left.spec, right.spec, types, is_added=is_added), a, b


def _multiply(
    call: Composer, mode: int, route: Route, left: Factor, right: Factor, a: Array, b: Array, bias: Operand | None
) -> Array:
    sums = sums_of(call, CubeMath.KEEP_DTYPE if route.kernel is kernels.MUL else mode, left, right, a, b)
    added = [call.view(bias, route.types.bias)] if bias else []
    record_kernel(call, route, left.spec, right.spec, sums.shape, a, b, *added)
    return call.round(sum((each.to(DType.FLOAT) for each in added), sums), route.types.sums)


def record_kernel(call: Composer, route: Route, left: Spec, right: Spec, shape: Shape, *reads: Value) -> Interim:
    """With the TransData steps around it. It `reads` the two factors, and perhaps a bias."""
    factors, dtype = list(reads[:2]), route.types.sums
    if factors[0].dtype is not factors[1].dtype:
        raise kernel_refused(f"{call.chip.name} does not cast this strided operand, so cubeMathType must not be 2")
    if route.kernel in (routes.MAT_MUL_V3, routes.BATCH_V3) and max(left.shape[-2:] + right.shape[-1:]) >= 2**31:
        sizes = f"{list(left.shape[-2:])} and {list(right.shape[-2:])}"
        raise kernel_refused(f"the matrices have the shapes {sizes}, but {call.chip.name} takes sizes below 2^31")
    for place, spec in enumerate((left, right)):
        if route.blocks_factors and spec.format is not Format.FRACTAL_NZ:
            factors[place] = call.record_move("TransData", factors[place], strips_shape(spec.shape, DType.FLOAT16))
    if not route.blocks_sums:
        return call.record(route.kernel, *factors, *reads[2:], dtype=dtype, shape=shape)
    blocks = call.record(route.kernel, *factors, *reads[2:], dtype=dtype, shape=strips_shape(shape, DType.FLOAT16))
    return call.record_move("TransData", blocks, shape)
