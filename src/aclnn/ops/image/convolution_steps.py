"""What the routes of a convolution and of its gradients share: the blocked formats, and the matrix products."""

import math
from typing import NamedTuple

from aclnn.core.spec import dense_spec, row_major
from aclnn.ir.array import Array
from aclnn.ir.windows import Window
from aclnn.level0.conversion import cast_value
from aclnn.ops import Composer, Interim, Operand, kernels, step_failed
from aclnn.ops.matmul import routes
from aclnn.ops.matmul.layouts import swapped
from aclnn.ops.matmul.multiplying import older_types, record_kernel
from aclnn.ops.matmul.strided import aligned
from aclnn.ops.terms import DType, Shape, Spec

MOST_GROUPS = 65535


class Geometry(NamedTuple):
    """The shapes have their channels first."""

    x: Shape
    weight: Shape
    result: Shape
    windows: tuple[Window, ...]
    groups: int
    is_transposed: bool

    @property
    def is_plain(self) -> bool:
        """One group, and windows without padding or gaps."""
        return self.groups == 1 and not any(w.before or w.after or w.dilation > 1 for w in self.windows)

    @property
    def is_pointwise(self) -> bool:
        return self.is_plain and all(w.size == w.stride == 1 for w in self.windows)


class Made(NamedTuple):
    """Where a card has an output at last, and the dtypes that it had on its way."""

    held: Interim
    factors: DType
    roundings: tuple[DType, ...]
    has_hf32: bool = True


def cast_values(call: Composer, x: Operand, *dtypes: DType) -> Array:
    """As Cast steps give them, which the route has recorded."""
    node = Array(x.node).node
    for dtype in dtypes:
        node = cast_value(node, dtype, call.chip)
    return Array(node)


def write_made(call: Composer, out: Operand, sums: Array, made: Made) -> None:
    """The first rounding is a kernel's, and the others are casts."""
    node = call.round(sums, made.roundings[0]).node
    for dtype in (*made.roundings[1:], out.dtype):
        node = cast_value(node, dtype, call.chip)
    call.write(out, Array(node), made=made.held)


def image_blocks(shape: Shape, dtype: DType) -> Shape:
    """NC1HWC0 fills up the channels to 32 bytes."""
    return (shape[0], aligned(shape[1], 256 // dtype.bits), *shape[2:])


def weight_blocks(shape: Shape, dtype: DType, groups: int) -> Shape:
    """FRACTAL_Z does so too, after it has merged groups until they fill whole blocks."""
    outputs, inputs, block = shape[0] // groups, shape[1], 256 // dtype.bits
    merged = min(math.lcm(block // math.gcd(inputs, block), 16 // math.gcd(outputs, 16)), groups) if groups > 1 else 1
    return (-(-groups // merged) * aligned(merged * outputs), aligned(merged * inputs, block), *shape[2:])


def blocked_image(call: Composer, x: Interim, shape: Shape) -> Interim:
    return call.record_move("TransData", x, image_blocks(shape, x.dtype))


def blocked_weight(call: Composer, weight: Interim, shape: Shape, groups: int) -> Interim:
    if groups > MOST_GROUPS:
        raise step_failed(f"groups reaches {groups}, but in its blocks {call.chip.name} takes at most {MOST_GROUPS}")
    weight = call.record_move("TransData", weight, weight_blocks(shape, weight.dtype, 1))
    return call.record_move("TransData", weight, weight_blocks(shape, weight.dtype, groups)) if groups > 1 else weight


def matrices(x: Interim, *shape: int, is_turned: bool = False) -> tuple[Interim, Spec]:
    """`shape` is the one that is multiplied."""
    spec = dense_spec(x.dtype, shape)
    return x, spec._replace(strides=swapped(row_major(swapped(shape)))) if is_turned else spec


def batch_product(
    call: Composer, mode: int, left: tuple[Interim, Spec], right: tuple[Interim, Spec], dtype: DType, *bias: Interim
) -> Made:
    """With its casts, and one to `dtype` at the end."""
    (a, first), (b, second) = left, right
    types = older_types(call, mode, a.dtype, b.dtype, dtype)._replace(bias=bias[0].dtype if bias else None)
    route = routes.batch_route(call.chip, first, second, types)
    is_mul = route.kernel is kernels.MUL
    widens = routes.are_narrow(call.chip, a.dtype, b.dtype) and dtype is DType.FLOAT
    sums = DType.FLOAT if types.sums is DType.FLOAT or (is_mul and widens) else types.factors
    a, b = (call.record_cast(each, types.factors) for each in (a, b))
    a, b = (call.record_cast(each, sums if is_mul else types.factors) for each in (a, b))
    shape = (*max(first.shape[:-2], second.shape[:-2]), first.shape[-2], second.shape[-1])
    product = record_kernel(call, route._replace(types=types._replace(sums=sums)), first, second, shape, a, b, *bias)
    return Made(call.record_cast(product, dtype), types.factors, (sums,), not is_mul)


def matrix_product(call: Composer, mode: int, left: tuple[Interim, Spec], right: tuple[Interim, Spec]) -> Made:
    """With its casts, and one to the dtype of `left` at the end."""
    (a, first), (b, second) = left, right
    types = older_types(call, mode, a.dtype, b.dtype, a.dtype)
    route = routes.matrix_route(call.chip, mode, first, second, types, keeps_sums=True)
    factors = (call.record_cast(each, types.factors) for each in (a, b))
    product = record_kernel(call, route, first, second, (first.shape[0], second.shape[1]), *factors)
    return Made(
        call.record_cast(product, a.dtype), types.factors, (product.dtype, a.dtype), route.kernel is not kernels.MUL
    )
