"""The checks that operators share, and their wording. All fail with 161002."""

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType, log_name, log_names
from aclnn.core.spec import Format, Shape, broadcast_shapes
from aclnn.core.status import AclnnError, NotImplementedHere, Status, invalid
from aclnn.level0.composer import Composer, Operand

MOST_AXES = 8

_BLOCKED_FORMATS = {format for format in Format if "C1" in format.name or format.name.startswith("FRACTAL")}


def require_dtype_in(call: Composer, name: str, dtype: DType, supported: ByChip) -> None:
    if dtype not in supported[call.chip]:
        raise invalid(f"{name} is {log_name(dtype)}; {call.chip.name} takes {log_names(supported[call.chip])}")


def require_supported(call: Composer, supported: ByChip, *operands: Operand) -> None:
    for x in operands:
        require_dtype_in(call, x.name, x.dtype, supported)


def require_same_dtype(x: Operand, other_name: str, other: DType) -> None:
    if x.dtype is not other:
        raise invalid(f"{x.name} is {log_name(x.dtype)}, but must match {other_name}, which is {log_name(other)}")


def require_rank_at_most(call: Composer, most: int, *operands: Operand) -> None:
    for x in operands:
        if x.rank > most:
            raise invalid(f"{x.name} has {x.rank} axes; {call.chip.name} takes at most {most}")


def require_shape(x: Operand, shape: Shape) -> None:
    if x.shape != shape:
        raise invalid(f"{x.name} has shape {list(x.shape)}, but must have shape {list(shape)}")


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


def broadcast_shape(*operands: Operand) -> Shape:
    shape: Shape | None = ()
    for x in operands:
        if (shape := broadcast_shapes(shape or (), x.shape)) is None:
            given = " and ".join(f"{x.name} has shape {list(x.shape)}" for x in operands)
            raise invalid(f"{given}, which do not broadcast")
    return shape or ()


def require_plain_format(*operands: Operand) -> None:
    """Refuses the blocked formats, which CANN calls private."""
    for x in operands:
        if x.spec.format in _BLOCKED_FORMATS:
            raise invalid(f"{x.name} has format {x.spec.format.name}, but must have a plain one, such as ND")


def not_implemented(option: str) -> AclnnError:
    """For what a card would accept."""
    return NotImplementedHere(
        Status.ACLNN_ERR_PARAM_INVALID, f"{option} is not implemented here, though a card may accept it"
    )
