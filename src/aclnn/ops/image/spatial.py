"""Where a tensor keeps its spatial axes, and the checks that pooling, resizing and sampling share."""

import math
from typing import NamedTuple

from aclnn.core.chips import ByChip, Family
from aclnn.core.dtypes import dtypes
from aclnn.core.spec import Format, Shape
from aclnn.core.status import invalid
from aclnn.ir.array import Array
from aclnn.ir.windows import Window
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.declaration import Results
from aclnn.ops.image.windows import require_values

FLOATS = ByChip("FLOAT FLOAT16", from_a2="BF16")
FLOATS_FROM_A2 = ByChip("", from_a2="FLOAT FLOAT16 BF16")
ALL_FLOATS = dtypes("FLOAT FLOAT16 BF16")
A2_AND_A3 = (Family.A2, Family.A3)
BEFORE_A2 = (Family.ASCEND310B, Family.ASCEND310P, Family.ASCEND910)
ON_310B_AND_910 = (Family.ASCEND310B, Family.ASCEND910)


class Layout(NamedTuple):
    """The spatial axes are the last ones, unless the channels follow them."""

    axes: int
    has_channels_last: bool = False

    def sizes(self, shape: Shape) -> Shape:
        return shape[-self.axes - 1 : -1] if self.has_channels_last else shape[-self.axes :]

    def resized(self, shape: Shape, sizes: Shape) -> Shape:
        if self.has_channels_last:
            return (*shape[: -self.axes - 1], *sizes, shape[-1])
        return (*shape[: -self.axes], *sizes)

    def channels_first(self, x: Array) -> Array:
        return x.moved(-1, -self.axes - 1) if self.has_channels_last else x

    def restored(self, x: Array) -> Array:
        return x.moved(-self.axes - 1, -1) if self.has_channels_last else x


def layout_of(x: Operand, axes: int) -> Layout:
    return Layout(axes, x.spec.format is {2: Format.NHWC, 3: Format.NDHWC}.get(axes))


def flattened(x: Array, axes: int) -> Array:
    """The last `axes` as one."""
    return x.reshape((*x.shape[:-axes], math.prod(x.shape[-axes:])))


def pooling_windows(
    axes: int, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape = (1,), *, least_dilation: int = 1
) -> list[Window]:
    """Each array has one value for all axes, or one for each. An empty `stride` means the kernel's size."""
    require_values("kernelSize", kernel, [1, axes], 1)
    require_values("stride", stride, [0, 1, axes], 1)
    require_values("padding", padding, [1, axes], 0)
    require_values("dilation", dilation, [1, axes], least_dilation)
    windows = list(
        map(Window, *((each * axes)[:axes] for each in (kernel, stride or kernel, padding, padding, dilation)))
    )
    if any(2 * window.before > window.size for window in windows):
        raise invalid(f"padding is {list(padding)}, but must be at most half of kernelSize, {list(kernel)}")
    return windows


def require_filled(x: Operand, last: int) -> None:
    if 0 in x.shape[-last:]:
        raise invalid(f"{x.name} has shape {list(x.shape)}, but its last {last} axes must not be empty")


def require_one_plain_format(x: Operand, *others: Operand) -> None:
    checks.require_plain_format(x)
    for other in others:
        checks.require_same_format(other, x)


def like_second(grad: Operand, x: Operand, *others: object) -> Results:
    return [(x.dtype, x.shape)]
