"""Reading at places that a tensor of indices names."""

from aclnn.core.chips import ByChip
from aclnn.core.dtype_groups import COMPLEX, WIDE_UNSIGNED
from aclnn.core.spec import Shape, resized
from aclnn.core.status import invalid
from aclnn.ir import structure
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import step_failed
from aclnn.ops import checks
from aclnn.ops.declaration import Results
from aclnn.ops.first_declarations import attribute, operator, output, tensor
from aclnn.ops.movement import indices
from aclnn.ops.movement.common import BASIC, with_an_axis
from aclnn.ops.movement.indices import INDICES, checked_places
from aclnn.ops.signature import Param

_TAKEN = ByChip(f"{BASIC} DOUBLE {COMPLEX}", from_a2="BF16", on_950="UINT16")
_SELECTED = ByChip(f"{BASIC} DOUBLE {WIDE_UNSIGNED} {COMPLEX}", from_a2="BF16")
_GATHERED = ByChip(f"{BASIC} DOUBLE {WIDE_UNSIGNED}", from_a2="BF16", on_950="FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT8_E8M0")


def _params(values: ByChip, dim: str = "int64_t dim") -> tuple[Param, ...]:
    return tensor("self", values), attribute(dim), tensor("index", INDICES), output("out", values)


def _taken_shape(x: Operand, dim: int, index: Operand) -> Shape:
    axis = checks.axis_of("dim", dim, x)
    return resized(x.shape, axis, *index.shape or (1,)) if x.rank else ()


def _taken_results(x: Operand, dim: int, index: Operand) -> Results:
    return [(x.dtype, _taken_shape(x, dim, index))]


def _take(call: Composer, x: Operand, dim: int, index: Operand, out: Operand, *, from_end: bool) -> None:
    axis = checks.axis_of("dim", dim, x)
    places = checked_places(call, index, x, axis, from_end=from_end)
    call.write(out, structure.take(call.view(x), axis, places) if x.rank else call.view(x))


def _warn_if_unwritten(call: Composer, x: Operand, index: Operand, out: Operand) -> None:
    if not out.is_empty:
        empty = x if x.is_empty else index
        call.warnings.append(f"out has {out.size} elements, but a card sets none, as {empty.name} is empty")


@operator("GatherV2", *_params(_TAKEN), header="aclnn_gather_v2.h", library="nn", results=_taken_results)
def gather_v2(call: Composer, x: Operand, dim: int, index: Operand, out: Operand) -> None:
    """The slices along the axis `dim` that `index` names. The axes of `index` take that axis's place.

    A negative index counts from the end. An `index` without axes counts as having shape [1]. A `self` without axes is
    copied, however many indices name it.
    """
    checks.require_one_dtype(call, _TAKEN, x, out)
    checks.require_supported(call, INDICES, index)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, index)
    checks.require_shape(out, _taken_shape(x, dim, index))
    if not (x.is_empty or index.is_empty):
        _take(call, x, dim, index, out, from_end=True)
    else:
        _warn_if_unwritten(call, x, index, out)


@operator("IndexSelect", *_params(_SELECTED), header="aclnn_index_select.h", library="nn", results=_taken_results)
def index_select(call: Composer, x: Operand, dim: int, index: Operand, out: Operand) -> None:
    """The slices along the axis `dim` that the vector `index` names."""
    checks.require_one_dtype(call, _SELECTED, x, out)
    checks.require_supported(call, INDICES, index)
    checks.require_plain_format(x, index, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    shape = _taken_shape(x, dim, index)
    checks.require_rank(index, 0, 1)
    has_work = not (x.is_empty or index.is_empty)
    if has_work or not x.rank:
        checks.require_shape(out, shape)
    if has_work:
        if not x.rank and index.size != 1:
            raise step_failed(f"index has {index.size} elements, but must have one, as self has no axes")
        _take(call, x, dim, index, out, from_end=False)
    else:
        _warn_if_unwritten(call, x, index, out)


@operator(
    "Gather",
    *_params(_GATHERED, "const int64_t dim"),
    header="aclnn_gather.h",
    library="nn",
    results=lambda x, dim, index: [(x.dtype, index.shape)],
)
def gather(call: Composer, x: Operand, dim: int, index: Operand, out: Operand) -> None:
    """For each index, the element of `self` at the index's own position, but at that place along the axis `dim`.

    A negative index counts from the end.
    """
    checks.require_one_dtype(call, _GATHERED, x, out)
    if not index.is_empty:
        checks.require_supported(call, INDICES, index)
    indices.require_rank_of(x, index)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, index.shape)
    axis = checks.axis_of("dim", dim, x)
    if index.is_empty:
        return
    indices.require_within(index, x, axis)
    if x.is_empty:
        raise invalid(f"self has shape {list(x.shape)}, with nothing along axis {axis} for index to name")
    places = checked_places(call, index, x, axis, from_end=True)
    call.write(out, structure.gather(indices.front(with_an_axis(call, x), places.shape, axis), axis, places))
