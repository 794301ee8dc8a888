"""The largest sizes, strides, padding and dilation that each chip's convolution kernels take."""

from collections.abc import Iterator, Sequence

from aclnn.core.chips import Chip, Family
from aclnn.core.spec import Shape
from aclnn.core.status import AclnnError, Status
from aclnn.ir.windows import Window
from aclnn.ops import checks, step_failed

_MILLION = 1_000_000


def require_within_limits(
    chip: Chip, x: Shape, weight: Shape, windows: Sequence[Window], groups: int, is_transposed: bool
) -> None:
    """Channels come first in the shapes."""
    if chip.family is Family.ASCEND310P and x[2:-2] == weight[2:-2] == (1,) and not windows[0].before:
        windows = windows if is_transposed else windows[1:]  # a depth of 1 goes to the kernel for two axes
    for name, sizes, most in _limits(chip, x, weight, windows, groups, is_transposed):
        if max(sizes) > most:
            reason = f"{name} reaches {max(sizes)}, but for this convolution {chip.name} takes at most {most}"
            if is_transposed or (len(windows) < 3 and not chip.is_950):
                raise AclnnError(Status.ACLNN_ERR_RUNTIME_ERROR, reason)
            raise checks.tiling_failed(reason)  # which CANN drops for these kernels, so that its phase 2 fails


def require_within_backward_limits(chip: Chip, windows: Sequence[Window], groups: int, is_transposed: bool) -> None:
    plane, limits = windows[-2:], [("groups", groups, 65535)]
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
            raise step_failed(f"{name} reaches {size}, but for these gradients {chip.name} takes at most {most}")


def _limits(
    chip: Chip, x: Shape, weight: Shape, windows: Sequence[Window], groups: int, is_transposed: bool
) -> Iterator[tuple[str, Sequence[int], int]]:
    rank, plane = len(windows), windows[-2:]
    kernel, padding = [w.size for w in plane], [max(w.before, w.after) for w in plane]
    yield "groups", [groups], 65535
    if not chip.is_950:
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
    if rank == 3 and chip.is_950:
        depth = windows[0]
        yield "the stride, padding or dilation of the depth", [depth.stride, depth.before, depth.dilation], _MILLION
