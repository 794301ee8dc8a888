"""The axes of attention's tensors: B is the batch, S the sequence, N the head, D its size, and H is N * D."""

from typing import NamedTuple

from aclnn.core.spec import Shape
from aclnn.core.status import invalid
from aclnn.ir.array import Array
from aclnn.level0.operand import Operand
from aclnn.ops import checks

LAYOUTS = {"BSH": ("BSH", "BSH"), "BSND": ("BSND", "BSND"), "BNSD": ("BNSD", "BNSD"), "BNSD_BSND": ("BNSD", "BSND")}
"""By `inputLayout`: that of the inputs, and that of the result."""


class Sizes(NamedTuple):
    batches: int
    heads: int
    length: int
    head_size: int

    def shape_in(self, layout: str) -> Shape:
        return tuple((*self, self.heads * self.head_size)["BNSDH".index(letter)] for letter in layout)


def sizes_of(x: Operand, layout: str, heads_name: str, heads: int) -> Sizes:
    checks.require_rank(x, len(layout))
    named = dict(zip(layout, x.shape, strict=True))
    if named.get("N", heads) != heads or named.get("H", 0) % heads:
        raise invalid(f"{x.name} has shape {list(x.shape)}, which as {layout} does not have {heads_name}, {heads}")
    return Sizes(named["B"], heads, named["S"], named["D"] if "D" in named else named["H"] // heads)


def grouped(x: Array, layout: str, heads: int, key_heads: int) -> Array:
    """A view with the axes (B, key head, head of that group, S, D)."""
    if layout == "SBH":
        x = x.moved(0, 1)
    if "H" in layout:
        x = x.split(2, (heads, x.shape[2] // heads))
    return (x if layout == "BNSD" else x.moved(2, 1)).split(1, (key_heads, heads // key_heads))
