"""The private formats. Each pads some axes with zeros, cuts them into blocks, and stores the pieces in an order."""

import math
import string
from typing import NamedTuple

from aclnn.core.spec import Format, Shape
from aclnn.ir.array import Array
from aclnn.ir.structure import padded
from aclnn.level0.operand import Operand

_ROWS = 16  # of a block, where two axes are cut
_MATRIX = ("mk", "kmMK")
_PLAIN = (Format.ND, Format.NCHW, Format.NCDHW, Format.NCL, Format.NC)

# The tensor's axes, and the storage's. A small letter counts the blocks of the axis whose capital runs through one.
_ORDERS = {
    Format.NC1HWC0: ("nchw", "nchwC"),
    Format.FRACTAL_Z: ("nchw", "chwnNC"),
    Format.NDHWC: ("ncdhw", "ndhwc"),
    Format.NDC1HWC0: ("ncdhw", "ndchwC"),
    Format.FRACTAL_Z_3D: ("ncdhw", "dchwnNC"),
} | {format: _MATRIX for format in Format if format.name.startswith("FRACTAL_NZ")}


class Misfit(Exception):
    """The storage shape is not that of the tensor in its format."""


class _Layout(NamedTuple):
    shape: Shape  # the tensor's, with as many axes as the format has
    padded: Shape
    pieces: Shape  # `padded`, with two axes for each that is cut
    order: list[int]  # of the pieces in the storage


def _layout(x: Operand) -> _Layout | None:
    """None if the elements are stored in row-major order."""
    format, storage = x.spec.format, x.spec.storage_shape
    if math.prod(storage) == x.size and (format in _PLAIN or x.is_empty):
        return None
    misfit = Misfit(f"{x.name} has shape {list(x.shape)}, and in {format.name} the storage shape {list(storage)}")
    if format not in _ORDERS or not storage or 0 in storage:
        raise misfit
    axes, stored = _ORDERS[format]
    if (axes, stored) == _MATRIX:
        batch, shape = string.punctuation[: max(0, x.rank - 2)], (*x.shape, 1, 1)[: max(x.rank, 2)]
        axes, stored = batch + axes, batch + stored
    else:  # an image of fewer axes begins with its channels
        shape = (1, *x.shape, 1, 1, 1)[:4] if x.rank < 4 else x.shape
    if len(shape) != len(axes):
        raise misfit
    sizes: dict[str, int] = {}
    whole = []
    for letter, size in zip(axes, shape, strict=True):
        is_cut = letter.isalpha() and letter.upper() in stored
        block = 1 if not is_cut else storage[-1] if stored[-1] == letter.upper() else _ROWS
        sizes[letter] = -(-size // block)
        sizes |= {letter.upper(): block} if is_cut else {}
        whole.append(sizes[letter] * block)
    if math.prod(whole) != math.prod(storage):
        raise misfit
    return _Layout(shape, tuple(whole), tuple(sizes.values()), [list(sizes).index(letter) for letter in stored])


def unpacked(storage: Array, x: Operand) -> Array:
    if layout := _layout(x):
        storage = storage.reshape(layout.pieces[axis] for axis in layout.order)
        storage = storage.permute(map(layout.order.index, range(storage.rank))).reshape(layout.padded)
        for axis, size in enumerate(layout.shape):
            storage = storage.sliced(axis, 0, size)
    return storage.reshape(x.shape)


def packed(values: Array, out: Operand) -> Array:
    """In the storage's order, though perhaps with other axes."""
    if not (layout := _layout(out)):
        return values
    values = values.reshape(layout.shape)
    for axis, size in enumerate(layout.shape):
        values = padded(values, axis, 0, layout.padded[axis] - size)
    return values.reshape(layout.pieces).permute(layout.order)
