"""The lower or upper triangle of each matrix."""

from aclnn.core.chips import ByChip
from aclnn.core.dtype_groups import WIDE_UNSIGNED
from aclnn.core.status import invalid
from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, where
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.declaration import like_first
from aclnn.ops.first_declarations import attribute, declare_in_place, operator, output, tensor
from aclnn.ops.movement.common import BASIC

_VALUES = ByChip(f"{BASIC} DOUBLE {WIDE_UNSIGNED}", from_a2="BF16", on_950="COMPLEX32 COMPLEX64")
_PARAMS = tensor("self", _VALUES), attribute("int64_t diagonal"), output("out", _VALUES)


def _check(call: Composer, x: Operand, out: Operand, *, needs_matrices: bool) -> None:
    checks.require_one_dtype(call, _VALUES, x, out)
    checks.require_same_format(out, x)
    if needs_matrices and x.rank < 2:
        raise invalid(f"{x.name} has shape {list(x.shape)}, but must have at least 2 axes")
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, x.shape)


def _diagonals(x: Operand) -> Array:
    """The number of the diagonal that each element lies on."""
    return iota(x.shape[-2:], 1) - iota(x.shape[-2:], 0)


@operator("Tril", *_PARAMS, header="aclnn_tril.h", library="math", results=like_first)
def tril(call: Composer, x: Operand, diagonal: int, out: Operand) -> None:
    """Sets what lies above the given diagonal of each matrix to 0. The main one is 0, and those above are positive."""
    _check(call, x, out, needs_matrices=True)
    if not x.is_empty:
        call.write(out, where(_diagonals(x) <= diagonal, call.view(x), 0))


@operator("Triu", *_PARAMS, header="aclnn_triu.h", library="math", results=like_first)
def triu(call: Composer, x: Operand, diagonal: int, out: Operand) -> None:
    """Sets what lies below the given diagonal of each matrix to 0. The main one is 0, and those above are positive."""
    checks.require_plain_format(x)
    _check(call, x, out, needs_matrices=not x.is_empty)
    if not x.is_empty:
        call.write(out, where(_diagonals(x) >= diagonal, call.view(x), 0))


declare_in_place(tril, const=True)
declare_in_place(triu)
