"""The axes of attention's tensors: B is the batch, S the sequence, N the head, D its size, and H is N * D.

T is all sequences end to end. A layout without B has one batch, and T is its S.
"""

from typing import NamedTuple

from aclnn.core.spec import Shape
from aclnn.core.status import invalid
from aclnn.ir.array import Array
from aclnn.level0.operand import Operand
from aclnn.ops import checks

_NAMES = "BSH BSND BNSD NSD TND NTD BNSD_BSND BSH_BNSD BSND_BNSD NTD_TND TND_NTD BSH_NBSD BSND_NBSD BNSD_NBSD SH"
LAYOUTS = {name: (name.partition("_")[0], name.rpartition("_")[2]) for name in _NAMES.split()}
"""By `inputLayout`: that of the inputs, and that of the result."""


class Sizes(NamedTuple):
    batches: int
    heads: int
    length: int
    head_size: int

    def shape_in(self, layout: str) -> Shape:
        return tuple((*self, self.heads * self.head_size)["BNSDH".index(x)] for x in layout.replace("T", "S"))


def sizes_of(x: Operand, layout: str, heads_name: str, heads: int) -> Sizes:
    checks.require_rank(x, len(layout))
    named = dict(zip(layout.replace("T", "S"), x.shape, strict=True))
    if named.get("N", heads) != heads or named.get("H", 0) % heads:
        raise invalid(f"{x.name} has shape {list(x.shape)}, which as {layout} does not have {heads_name}, {heads}")
    return Sizes(named.get("B", 1), heads, named["S"], named["D"] if "D" in named else named["H"] // heads)


def grouped(x: Array, layout: str, heads: int, key_heads: int) -> Array:
    """A view with the axes (B, key head, head of that group, S, D)."""
    letters = layout.replace("T", "S")
    if "H" in letters:
        x, letters = x.split(-1, (heads, x.shape[-1] // heads)), letters.replace("H", "ND")
    if "B" not in letters:
        x, letters = x.unsqueezed(0), "B" + letters
    return x.permute(map(letters.index, "BNSD")).split(1, (key_heads, heads // key_heads))
