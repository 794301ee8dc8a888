"""The lower or upper triangle of each matrix."""

from aclnn.ir.formulas import iota, where
from aclnn.ops import Composer, Core, Operand, Step, checks, declare_in_place, invalid
from aclnn.ops.movement.common import BASIC, mover, stored_size
from aclnn.ops.terms import WIDE_UNSIGNED, ByChip

_VALUES = ByChip(f"{BASIC} DOUBLE {WIDE_UNSIGNED}", from_a2="BF16", on_950="COMPLEX32 COMPLEX64")
_PARAMS = "(Tensor self, int64_t diagonal = 0, out Tensor out)"


def _keep(call: Composer, x: Operand, diagonal: int, out: Operand, *, lower: bool) -> None:
    checks.require_same_format(out, x)
    if x.rank < 2 and (lower or stored_size(x)):
        raise invalid(f"{x.name} has shape {list(x.shape)}, but must have at least 2 axes")
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, x.shape)
    if not x.is_empty:
        diagonals = iota(x.shape[-2:], 1) - iota(x.shape[-2:], 0)
        call.write(out, where(diagonals <= diagonal if lower else diagonals >= diagonal, call.view(x), 0))


@mover(f"Tril{_PARAMS}", "math/tril", _VALUES, step=Step("Tril", Core.AICORE, keeps_format=True))
def tril(call: Composer, x: Operand, diagonal: int, out: Operand) -> None:
    """Sets what lies above the given diagonal of each matrix to 0. The main one is 0, and those above are positive."""
    _keep(call, x, diagonal, out, lower=True)


@mover(f"Triu{_PARAMS}", "math/triu", _VALUES, step=Step("Triu", Core.AICORE, keeps_format=True))
def triu(call: Composer, x: Operand, diagonal: int, out: Operand) -> None:
    """Sets what lies below the given diagonal of each matrix to 0. The main one is 0, and those above are positive."""
    checks.require_plain_format(x)
    _keep(call, x, diagonal, out, lower=False)


declare_in_place(tril, "const Tensor selfRef")
declare_in_place(triu)
