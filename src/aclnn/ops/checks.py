"""The checks that operators share, and their wording. All fail with 161002, unless they say otherwise."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType, log_name, log_names
from aclnn.core.spec import BLOCKED_FORMATS, Format, Shape, broadcast_shapes
from aclnn.core.status import AclnnError, Status, invalid
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import KernelRefusal
from aclnn.ops.failures import refusing_with

MOST_AXES = 8


def require_dtype_in(call: Composer, name: str, dtype: DType, supported: ByChip) -> None:
    if dtype not in (listed := supported[call.chip]):
        takes = f"takes {log_names(listed)}" if listed else "does not have this operator"
        raise invalid(f"{name} is {log_name(dtype)}; {call.chip.name} {takes}")


def require_supported(call: Composer, supported: ByChip, *operands: Operand) -> None:
    for x in operands:
        require_dtype_in(call, x.name, x.dtype, supported)


def require_same_dtype(x: Operand, other_name: str, other: DType) -> None:
    if x.dtype is not other:
        raise invalid(f"{x.name} is {log_name(x.dtype)}, but must match {other_name}, which is {log_name(other)}")


def require_one_dtype(call: Composer, supported: ByChip, x: Operand, *others: Operand) -> None:
    require_supported(call, supported, x)
    for other in others:
        require_same_dtype(other, x.name, x.dtype)


def require_kernel(call: Composer, supported: ByChip, chips: str) -> None:
    """561003, as a generated entry point gives. One that is written by hand has an empty list, or a step that fails."""
    if not supported[call.chip]:
        reason = f"{call.chip.name} has no kernel for this operator, which needs {chips}"
        raise KernelRefusal(Status.ACLNN_ERR_INNER_FIND_KERNEL_ERROR, reason)


def require_rank_at_most(call: Composer, most: int, *operands: Operand) -> None:
    for x in operands:
        if x.rank > most:
            raise invalid(f"{x.name} has {x.rank} axes; {call.chip.name} takes at most {most}")


def require_shape(x: Operand, shape: Shape) -> None:
    if x.shape != shape:
        raise invalid(f"{x.name} has shape {list(x.shape)}, but must have shape {list(shape)}")


def require_result_shape(out: Operand, shape: Shape, failure: Callable[[str], AclnnError] = invalid) -> None:
    """As `require_shape`, but a single element may have any number of axes."""
    if out.shape != shape and set(out.shape + shape) != {1}:
        raise failure(f"{out.name} has shape {list(out.shape)}, but must have shape {list(shape)}")


def require_in_range(name: str, value: int, lowest: int, highest: int, x: Operand) -> None:
    if not lowest <= value <= highest:
        raise invalid(f"{name} is {value}, but must be from {lowest} to {highest}, as {x.name} has {x.rank} axes")


def require_rank(x: Operand, *ranks: int) -> None:
    if x.rank not in ranks:
        raise invalid(f"{x.name} has shape {list(x.shape)}, but must have {' or '.join(map(str, ranks))} axes")


def axis_of(name: str, value: int, x: Operand) -> int:
    """From 0. A tensor without axes counts as having one."""
    rank = max(x.rank, 1)
    require_in_range(name, value, -rank, rank - 1, x)
    return value % rank


def real_axis_of(name: str, value: int, x: Operand) -> int:
    """As `axis_of`, where a tensor without axes is refused."""
    if not x.rank:
        raise invalid(f"{x.name} has no axes, but must have one for {name} to name")
    return axis_of(name, value, x)


def axes_of(name: str, dims: Sequence[int], x: Operand, *, may_repeat: bool = False) -> list[int]:
    axes = [axis_of(f"{name}[{place}]", dim, x) for place, dim in enumerate(dims)]
    if len(set(axes)) < len(axes) and not may_repeat:
        raise invalid(f"{name} is {list(dims)}, but must name no axis twice")
    return axes


def broadcast_shape(*operands: Operand) -> Shape:
    shape: Shape | None = ()
    for x in operands:
        if (shape := broadcast_shapes(shape or (), x.shape)) is None:
            given = " and ".join(f"{x.name} has shape {list(x.shape)}" for x in operands)
            raise invalid(f"{given}, which do not broadcast")
    return shape or ()


def require_format(x: Operand, *formats: Format) -> None:
    if x.spec.format not in formats:
        wanted = " or ".join(format.name for format in formats)
        raise invalid(f"{x.name} has format {x.spec.format.name}, but must have {wanted}")


def require_same_format(x: Operand, other: Operand) -> None:
    if x.spec.format is not other.spec.format:
        theirs = f"{other.name}, which has {other.spec.format.name}"
        raise invalid(f"{x.name} has format {x.spec.format.name}, but must match {theirs}")


def require_plain_format(*operands: Operand) -> None:
    """Refuses the blocked formats, which CANN calls private."""
    for x in operands:
        if x.spec.format in BLOCKED_FORMATS:
            raise invalid(f"{x.name} has format {x.spec.format.name}, but must have a plain one, such as ND")


def tiling_failed(reason: str) -> AclnnError:
    """For a fault that a card finds only when it divides the work among its cores."""
    return AclnnError(Status.ACLNN_ERR_INNER_TILING_ERROR, reason)


def during_tiling() -> AbstractContextManager[None]:
    """Any refusal inside that is the chip's becomes 561002."""
    return refusing_with(tiling_failed)
