"""The largest sizes, strides, padding and dilation that each chip's convolution kernels take."""

from collections.abc import Iterator, Sequence

from aclnn.core.chips import Chip, Family
from aclnn.core.status import Status
from aclnn.ir.windows import Window
from aclnn.level0.steps import KernelRefusal
from aclnn.ops import checks, kernel_refused
from aclnn.ops.image.convolution_routes import is_flat_on_310p
from aclnn.ops.image.convolution_steps import MOST_GROUPS, Geometry

_MILLION = 1_000_000


def require_within_limits(chip: Chip, shapes: Geometry) -> None:
    windows = shapes.windows[is_flat_on_310p(chip, shapes) :]
    for name, sizes, most in _limits(chip, shapes, windows):
        if max(sizes) > most:
            reason = f"{name} reaches {max(sizes)}, but for this convolution {chip.name} takes at most {most}"
            if shapes.is_transposed or (len(windows) < 3 and not chip.is_950):
                raise KernelRefusal(Status.ACLNN_ERR_RUNTIME_ERROR, reason)
            raise checks.tiling_failed(reason)  # which CANN drops for these kernels, so that its phase 2 fails


def require_within_backward_limits(chip: Chip, shapes: Geometry, *, of_input: bool) -> None:
    windows, is_transposed = shapes.windows, shapes.is_transposed
    if chip.family is Family.ASCEND310B:
        raise kernel_refused(f"{chip.name} has no kernels for the gradients of a convolution's input and weight")
    plane, limits = windows[-2:], [("groups", shapes.groups, MOST_GROUPS)]
    # CANN's pages limit these too, but torch_npu's own tests ask an A2 for frames of 256.
    is_framed = len(windows) == 1 and windows[0].stride == windows[0].size and not is_transposed
    if is_transposed == chip.is_950 and not (chip.is_before_a2 or is_framed):
        limits.append(("the kernel's height or width", max(w.size for w in plane), 255))
    if not (is_transposed or chip.is_950 or chip.is_before_a2):
        limits.append(("the padding of height or width", max(max(w.before, w.after) for w in plane), 255))
        limits.append(("dilation", max(w.dilation for w in windows), 255))
        limits += [("the stride of height or width", max(w.stride for w in plane), 63)] * (len(windows) == 3)
    for name, size, most in limits:
        if size > most:
            raise kernel_refused(f"{name} reaches {size}, but for these gradients {chip.name} takes at most {most}")
    if is_transposed and of_input and (chip.is_950 or len(windows) == 3):  # it is a convolution over three axes
        solid = (Window(1),) * (3 - len(windows)) + windows
        require_within_limits(chip, Geometry(shapes.result, shapes.weight, shapes.x, solid, shapes.groups, False))


def _limits(chip: Chip, shapes: Geometry, windows: Sequence[Window]) -> Iterator[tuple[str, Sequence[int], int]]:
    x, weight, result, _, groups, is_transposed = shapes
    rank, plane = len(windows), windows[-2:]
    kernel, padding = [w.size for w in plane], [max(w.before, w.after) for w in plane]
    yield "groups", [groups], MOST_GROUPS
    if not (chip.is_950 and is_transposed):
        yield "an axis of input or weight", x + weight, _MILLION
    if chip.family is Family.ASCEND310P and rank > 1:
        yield "the height or width of input", x[-2:], 4096
        yield "the kernel's size", weight[2:], 255
    if is_transposed and chip.is_950:
        return
    if is_transposed and not chip.is_before_a2:
        yield "the kernel's height or width", kernel, 255
    if is_transposed:
        yield "dilation", [w.dilation for w in windows], 255
    if rank == 3 or not (is_transposed or chip.is_950):
        yield "the padding of height or width", padding, 255
    if rank == 3:
        yield "the stride of height or width", [w.stride for w in plane], 63
        yield "the dilation of height or width", [w.dilation for w in plane], 255
        yield "the kernel's height or width", kernel, 511
    if chip.is_950:
        yield "a stride, padding or dilation", [max(w.stride, w.before, w.after, w.dilation) for w in windows], _MILLION
        yield "an axis of the result", result, _MILLION
