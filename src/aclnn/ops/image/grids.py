"""aclnnGridSampler2D and 3D with their gradients, and aclnnAffineGrid."""

import math
from functools import reduce
from typing import Any

from aclnn.core.chips import ByChip, Chip
from aclnn.core.dtypes import DType
from aclnn.core.spec import Format, Shape, resized
from aclnn.core.status import invalid
from aclnn.ir.array import Array
from aclnn.ir.formulas import iota
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.declaration import operator
from aclnn.ops.image import sampling_routes as routes
from aclnn.ops.image.sampling import Interpolation, Padding, Sampler
from aclnn.ops.image.spatial import FLOATS, Layout, flattened, layout_of, require_filled
from aclnn.ops.image.trails import Trail, on_ai_cpu
from aclnn.ops.image.windows import require_values

_VALUES = ByChip("FLOAT FLOAT16 DOUBLE", from_a2="BF16")
_ANY_FLOAT = ByChip("FLOAT FLOAT16 DOUBLE BF16")
_NOT_ON_310P = ByChip("FLOAT FLOAT16 DOUBLE", from_a2="BF16", on_310b="BF16", on_910="BF16")
_OPTIONS = "int64_t interpolationMode = 0, int64_t paddingMode = 0, bool alignCorners = false"


def _layout(x: Operand, axes: int) -> Layout:
    """In two axes, CANN goes by the shape whatever the format."""
    return layout_of(x, 3) if axes == 3 else Layout(2)


def _sampled_shape(x: Operand, grid: Operand, axes: int) -> Shape:
    checks.require_rank(x, axes + 2)
    checks.require_rank(grid, axes + 2)
    checks.require_shape(grid, (x.shape[0], *grid.shape[1:-1], axes))
    return _layout(x, axes).resized(x.shape, grid.shape[1:-1])


def _require_call(x: Operand, grid: Operand, sampled: Operand, axes: int, interpolation: int, padding: int) -> None:
    if not 0 <= interpolation <= (Interpolation.BICUBIC if axes == 2 else Interpolation.NEAREST):
        known = "0 (bilinear), 1 (nearest) or 2 (bicubic)" if axes == 2 else "0 (bilinear) or 1 (nearest)"
        raise invalid(f"interpolationMode is {interpolation}, but must be {known}")
    if not 0 <= padding < len(Padding):
        raise invalid(f"paddingMode is {padding}, but must be 0 (zeros), 1 (border) or 2 (reflection)")
    checks.require_shape(sampled, _sampled_shape(x, grid, axes))


def _sampler(grid: Array, x: Operand, axes: int, *options: Any) -> Sampler:
    points = grid.reshape((grid.shape[0], math.prod(grid.shape[1:-1]), axes))
    return Sampler(points, _layout(x, axes).sizes(x.shape), *options)


def _rows(x: Trail, layout: Layout) -> Array:
    return flattened(layout.channels_first(x.numbers), layout.axes)


def _image(rows: Array, layout: Layout, like: Operand) -> Array:
    return layout.restored(rows.split(-1, layout.sizes(like.shape)))


def _has_no_mask(chip: Chip, *arguments: object) -> bool:
    return arguments[-3] is None


def _declare(axes: int, summary: str) -> None:
    differentiated = _VALUES if axes == 2 else _ANY_FLOAT

    @operator(
        f"GridSampler{axes}D(image Tensor input, Tensor grid, {_OPTIONS}, out image Tensor out)",
        f"cv/grid_sampler{axes}d",
        _NOT_ON_310P if axes == 2 else _VALUES,
        step=None,
        results=lambda x, grid, *options: [(x.dtype, _sampled_shape(x, grid, axes))],
        doc=summary,
    )
    def sample(call: Composer, x: Operand, grid: Operand, *rest: Any) -> None:
        *options, out = rest
        checks.require_one_dtype(call, _NOT_ON_310P if axes == 2 else _ANY_FLOAT, x, grid, out)
        _require_call(x, grid, out, axes, *options[:2])
        require_filled(x, 2)
        for each in (x, out) if axes == 3 else ():
            checks.require_format(each, Format.NCDHW, Format.NDHWC, Format.ND)
        if x.is_empty or grid.is_empty:
            return
        trail, points, layout = Trail(call, x), Trail(call, grid), _layout(x, axes)
        (routes.planes if axes == 2 else routes.volumes)(call.chip, trail, points, *options[:2]).require_copyable(out)
        sampled = _sampler(points.numbers, x, axes, *options).sample(_rows(trail, layout))
        trail.write(out, _image(sampled, layout, out))

    @operator(
        f"""GridSampler{axes}DBackward(Tensor gradOutput, Tensor input, Tensor grid, {_OPTIONS},
        BoolArray? outputMask = [true, true], out image Tensor inputGrad, out Tensor gridGrad)""",
        f"cv/grid_sampler{axes}d_backward",
        differentiated,
        step=None,
        before_nulls=_has_no_mask,
        results=lambda grad, x, grid, *options: [(x.dtype, x.shape), (grid.dtype, grid.shape)],
        doc=f"The gradients of GridSampler{axes}D.\n\nAn output is written only where `outputMask` is true for it.",
    )
    def backward(call: Composer, grad: Operand, x: Operand, grid: Operand, *rest: Any) -> None:
        *options, wanted, x_grad, grid_grad = rest
        checks.require_one_dtype(call, differentiated, x, grad, grid, x_grad, grid_grad)
        _require_call(x, grid, grad, axes, *options[:2])
        if axes == 2:
            require_filled(x, 2)
        checks.require_shape(x_grad, x.shape)
        checks.require_shape(grid_grad, grid.shape)
        if len(wanted) != 2:
            raise invalid(f"outputMask has {len(wanted)} entries, but must have 2")
        if grad.is_empty or x.is_empty or not any(wanted):
            return
        trails = {each: Trail(call, each) for each in ((grid, grad, x) if axes == 2 else (grad, x, grid))}
        trail, image, points = trails[grad], trails[x], trails[grid]
        route = routes.planes_back if axes == 2 else routes.volumes_back
        of_image, of_grid = route(call.chip, trail, image, points, options[1], wanted, x_grad.spec.format)
        layout, sampler = _layout(x, axes), _sampler(points.numbers, x, axes, *options)
        grads, rows = _rows(trail, layout), _rows(image, layout)
        if wanted[0]:
            of_image.write(x_grad, _image(sampler.image_gradient(grads), layout, x))
        if wanted[1]:
            of_grid.write(grid_grad, sampler.grid_gradient(grads, rows))


_MODES = "`paddingMode` is 0 for zeros, 1 for the border and 2 for reflection. `interpolationMode` is 0 for linear"
_declare(
    2,
    f"""Reads images at the points of `grid`, which are (x, y) from -1 to 1.

{_MODES}, 1 for the nearest element and 2 for cubic, which needs A2 or later and is not for DOUBLE.""",
)
_declare(
    3,
    f"""Reads volumes at the points of `grid`, which are (x, y, z) from -1 to 1.

{_MODES} and 1 for the nearest element.""",
)


def _grid_shape(size: Shape) -> Shape:
    require_values("size", size, [4, 5], -(2**63))
    return (size[0], *size[2:], len(size) - 2)


@operator(
    "AffineGrid(Tensor theta, IntArray size, bool alignCorners = false, out Tensor out)",
    "math/affine_grid",
    FLOATS,
    step=None,
    results=lambda theta, size, _: [(theta.dtype, _grid_shape(size))],
)
def affine_grid(call: Composer, theta: Operand, size: Shape, aligns_corners: bool, out: Operand) -> None:
    """A grid for a sampler: `theta` times (x, y, 1), or (x, y, z, 1), for each element of images of `size`."""
    checks.require_one_dtype(call, FLOATS, theta, out)
    checks.require_shape(out, _grid_shape(size))
    axes = len(size) - 2
    checks.require_shape(theta, (size[0], axes, axes + 1))
    require_filled(theta, 3)
    trail = Trail(call, theta).through(on_ai_cpu("AffineGrid"), out.shape).reshaped(out.shape).labelled(Format.ND)
    matrices = trail.numbers.reshape((size[0], *(1,) * axes, axes, axes + 1))
    *columns, shift = (matrices.sliced(-1, column, column + 1).squeezed(-1) for column in range(axes + 1))
    terms = []
    for axis, column in enumerate(reversed(columns), 1):
        count = out.shape[axis]
        steps = iota(resized((1,) * out.rank, axis, count), axis) * 2 - (count - 1)
        terms.append(column * (steps.to(DType.FLOAT) / max(count - aligns_corners, 1)).stored())
    trail.write(out, reduce(Array.__add__, terms) + shift)
