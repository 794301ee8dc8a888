"""aclnnNonzero and aclnnNonzeroV2."""

from aclnn.core.chips import ByChip, Family
from aclnn.core.dtypes import DType
from aclnn.core.status import invalid
from aclnn.ir.array import Array, full
from aclnn.ir.formulas import iota, where
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Step
from aclnn.ops import checks
from aclnn.ops.declaration import operator

_EVERYWHERE = "FLOAT FLOAT16 DOUBLE INT8 INT16 INT32 INT64 UINT8 BOOL"
_WIDE_UNSIGNED = "UINT16 UINT32 UINT64"
_VALUES = ByChip(_EVERYWHERE, from_a2="BF16", on_950=_WIDE_UNSIGNED)
_VALUES_OF_V2 = ByChip(f"{_EVERYWHERE} {_WIDE_UNSIGNED}", from_a2="BF16")
_PLACES = ByChip("INT64")
_NON_ZERO = Step(
    "Nonzero",
    ByChip("", from_a2="FLOAT FLOAT16 BF16 INT8 UINT8 BOOL", on_950="INT16 UINT16 INT32 UINT32 INT64"),
    kernel="NonZero",
)
_LONGEST_AXIS = 2**31 - 1
_NOTES = (
    "\n\n`out` may have any shape: it is written densely, and phase 2 gives it the result's. If it is too small for "
    "the result, the run faults, where a card would write beyond it."
)


def _room(x: Operand) -> int:
    """For each index. An empty `out` would keep its shape, also where `self` has no axes and is 0."""
    return max(x.rank, 1)


def _is_nonzero(call: Composer, x: Operand, out: Operand, supported: ByChip) -> Array | None:
    """None where nothing is launched."""
    checks.require_supported(call, supported, x)
    checks.require_supported(call, _PLACES, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
    if any(size > _LONGEST_AXIS for size in x.shape):
        raise invalid(f"self has shape {list(x.shape)}, but no axis may be longer than {_LONGEST_AXIS}")
    if x.is_empty or out.is_empty:
        return None
    values = call.view(x)
    is_on_ai_cpu = x.rank == 0 and call.chip.family is not Family.ASCEND950
    call.launch(_NON_ZERO.only_if(not is_on_ai_cpu), x.dtype)
    return values.to(DType.BOOL)


@operator(
    "Nonzero(Tensor self, out dense Tensor out)",
    "nn/nonzero",
    {"self": _VALUES, "out": _PLACES},
    results=lambda x: [(DType.INT64, (x.size, _room(x)))],
    doc="The index of each element that is not 0, in row-major order, as a row of `out`." + _NOTES,
)
def nonzero(call: Composer, x: Operand, out: Operand) -> None:
    if (keep := _is_nonzero(call, x, out, _VALUES)) is not None:
        call.write_kept(out, [iota(x.shape, axis) for axis in range(x.rank)], keep)


@operator(
    "NonzeroV2(Tensor self, out dense Tensor out)",
    "nn/nonzero_v2",
    {"self": _VALUES_OF_V2, "out": _PLACES},
    results=lambda x: [(DType.INT64, (_room(x), x.size))],
    doc="The index of each element that is not 0, in row-major order, as a column of `out`." + _NOTES,
)
def nonzero_v2(call: Composer, x: Operand, out: Operand) -> None:
    if (keep := _is_nonzero(call, x, out, _VALUES_OF_V2)) is None:
        return
    shape = (x.rank, *x.shape)
    places = iota(shape, 1) if x.rank else full(shape, 0, DType.INT64)
    for axis in range(1, x.rank):
        places = where(iota(shape, 0).equals(axis), iota(shape, axis + 1), places)
    call.write_kept(out, places, keep, axis=1)
