"""Any tensor of a single operator may be stored in a private format."""

import math

from aclnn.core.spec import Format
from aclnn.ir.array import Array
from aclnn.level0.operand import Operand
from aclnn.level0.private_formats import NZ_FORMATS, Layout, layout_of

_PLAIN = (Format.ND, Format.NCHW, Format.NCDHW, Format.NCL, Format.NC)


class Misfit(Exception):
    """The storage shape is not that of the tensor in its format."""


def _layout(x: Operand) -> Layout | None:
    """None if the elements are stored in row-major order."""
    format, storage = x.spec.format, x.spec.storage_shape
    if math.prod(storage) == x.size and (format in _PLAIN or x.is_empty):
        return None
    if format in NZ_FORMATS:
        shape = (*x.shape, 1, 1)[: max(x.rank, 2)]
    else:  # an image of fewer axes begins with its channels
        shape = (1, *x.shape, 1, 1, 1)[:4] if x.rank < 4 else x.shape
    layout = layout_of(shape, format, storage[-1]) if storage and 0 not in storage else None
    if not layout or math.prod(layout.padded) != math.prod(storage):
        raise Misfit(f"{x.name} has shape {list(x.shape)}, and in {format.name} the storage shape {list(storage)}")
    return layout


def unpacked(storage: Array, x: Operand) -> Array:
    return (layout.unpack(storage) if (layout := _layout(x)) else storage).reshape(x.shape)


def packed(values: Array, out: Operand) -> Array:
    """In the storage's order, though perhaps with other axes."""
    return layout.pack(values) if (layout := _layout(out)) else values
