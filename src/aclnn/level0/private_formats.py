"""The private formats. Each pads some axes with zeros, cuts them into blocks, and stores the pieces in an order."""

import math
import string
from typing import NamedTuple

from aclnn.core.spec import Format, Shape
from aclnn.ir.array import Array
from aclnn.ir.structure import padded

_ROWS = 16  # of a block, where two axes are cut

NZ_WIDTHS = {format: int(format.name.rpartition("_")[2]) for format in Format if format.name.startswith("FRACTAL_NZ_")}
"""Of the kinds of FRACTAL_NZ that name the width of their strips."""
NZ_FORMATS = (Format.FRACTAL_NZ, *NZ_WIDTHS)

# The tensor's usual axes, and the storage's, with spaces between its axes. A small letter counts the blocks of the axis
# whose capital runs through one.
_ORDERS = {
    Format.NC1HWC0: ("nchw", "n c h w C"),
    Format.FRACTAL_Z: ("nchw", "chw n N C"),
    Format.NDHWC: ("ncdhw", "n d h w c"),
    Format.NDC1HWC0: ("ncdhw", "n d c h w C"),
    Format.FRACTAL_Z_3D: ("ncdhw", "dchw n N C"),
} | dict.fromkeys(NZ_FORMATS, ("mk", "k m M K"))


class Layout(NamedTuple):
    shape: Shape  # the tensor's
    padded: Shape
    pieces: Shape  # `padded`, with two axes for each that is cut
    order: list[int]  # of the pieces in the storage
    storage_shape: Shape

    def unpack(self, storage: Array) -> Array:
        storage = storage.reshape(self.pieces[axis] for axis in self.order)
        values = storage.permute(map(self.order.index, range(storage.rank))).reshape(self.padded)
        for axis, size in enumerate(self.shape):
            values = values.sliced(axis, 0, size)
        return values

    def pack(self, values: Array) -> Array:
        """In the storage's order, though perhaps with more axes."""
        values = values.reshape(self.shape)
        for axis, size in enumerate(self.shape):
            values = padded(values, axis, 0, self.padded[axis] - size)
        return values.reshape(self.pieces).permute(self.order)


def layout_of(shape: Shape, format: Format, width: int, plain: Format = Format.ND) -> Layout | None:
    """None if the format has no place for these axes. `width` is the last axis of a block; `plain` names the axes."""
    if format not in _ORDERS:
        return None
    axes, stored = _ORDERS[format]
    if format in NZ_FORMATS:
        batch = string.punctuation[: max(0, len(shape) - 2)]
        axes, stored = batch + axes, " ".join([*batch, stored])
    elif plain is not Format.ND:
        axes = plain.name.lower()
    if len(shape) != len(axes):
        return None
    sizes: dict[str, int] = {}
    whole = []
    for letter, size in zip(axes, shape, strict=True):
        is_cut = letter.isalpha() and letter.upper() in stored
        block = 1 if not is_cut else width if stored[-1] == letter.upper() else _ROWS
        sizes[letter] = -(-size // block)
        sizes |= {letter.upper(): block} if is_cut else {}
        whole.append(sizes[letter] * block)
    order = [list(sizes).index(letter) for letter in stored.replace(" ", "")]
    storage = tuple(math.prod(sizes[letter] for letter in letters) for letters in stored.split())
    return Layout(shape, tuple(whole), tuple(sizes.values()), order, storage)
