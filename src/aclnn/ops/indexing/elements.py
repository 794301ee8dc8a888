"""Reading and writing single elements, which indices name."""

from typing import Any

from aclnn.ir import structure, views
from aclnn.ir.array import Array
from aclnn.ir.subscripts import spots, unravelled
from aclnn.level0 import moves
from aclnn.level0.layouts import needs_no_copy
from aclnn.ops import Composer, Operand, Step, checks, declare_in_place, invalid, kernels, operator
from aclnn.ops.indexing.places import as_limits, flat
from aclnn.ops.movement.indices import checked_places, launched
from aclnn.ops.movement.scattering import MEAN, SCATTERED, scatter_elements
from aclnn.ops.movement.touched import summed_at
from aclnn.ops.terms import COMPLEX, INDICES, NUMBERS, WIDE_UNSIGNED, ByChip, Chip, DType, Spec, log_name

_TAKEN = ByChip(f"{NUMBERS} BOOL {WIDE_UNSIGNED} {COMPLEX}", from_a2="BF16")
_ACCUMULATED = ByChip(f"{NUMBERS} BOOL {COMPLEX}")
_SCATTERED = {"self src out": SCATTERED, "index": INDICES}
ND_UPDATE = Step(
    "ScatterNdUpdate",
    ByChip("FLOAT FLOAT16 BOOL", from_a2="BF16 INT8 INT16 INT32 INT64", on_950="UINT8", not_on_950="INT16 INT32"),
)
_ADD = Step("ScatterNdAdd", ByChip("FLOAT FLOAT16 INT32 BOOL", on_950="INT64"))


def _in_a_row(x: Operand, places: Array) -> tuple[Array, Array]:
    """A vector in the memory of `x`, and where it has the elements that `places` name in row-major order."""
    if row := views.reshaped_in_place(x.node, (x.size,)):
        return Array(row), places
    found = spots(Array(x.node), *unravelled(places, x.shape))
    return found.run, found.places


def _require_elements(x: Operand, index: Operand) -> None:
    if x.is_empty and not index.is_empty:
        raise invalid(f"{x.name} is empty, so there is nothing for index to name")


@operator(
    "Take(Tensor self, Tensor index, out Tensor out)",
    "nn/take",
    {"self out": _TAKEN, "index": INDICES},
    results=lambda x, index: [(x.dtype, index.shape)],
    step=None,
)
def take(call: Composer, x: Operand, index: Operand, out: Operand) -> None:
    """The elements of `self` that `index` names, counting in row-major order. A negative index counts from the end."""
    checks.require_one_dtype(call, _TAKEN, x, out)
    checks.require_supported(call, INDICES, index)
    checks.require_rank_at_most(call, checks.MOST_AXES, index)
    checks.require_shape(out, index.shape)
    _require_elements(x, index)
    checks.require_plain_format(x, index, out)
    if not index.is_empty:
        made, core = launched(
            call, kernels.GATHER, moves.contiguous(call, x), moves.contiguous(call, index), shape=out.shape
        )
        places = checked_places(call, index, as_limits(x, (x.size,)), 0, from_end=True, core=core)
        table, places = _in_a_row(x, flat(places))
        call.write(out, structure.take(table, 0, places), made=made)


@operator(
    "InplacePut(inout Tensor selfRef, Tensor index, Tensor source, bool accumulate = false)",
    "nn/put",
    {"selfRef source": SCATTERED, "index": INDICES},
    step=None,
)
def put(call: Composer, x: Operand, index: Operand, source: Operand, accumulate: bool) -> None:
    """Writes, or adds, the elements of `source` to those of `selfRef` that `index` names, in row-major order.

    A negative index counts from the end. No chip accumulates BF16.
    """
    checks.require_one_dtype(call, _ACCUMULATED if accumulate else SCATTERED, x, source)
    checks.require_supported(call, INDICES, index)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, index)
    if source.size != index.size:
        raise invalid(f"source has {source.size} elements, but must have as many as index, which has {index.size}")
    _require_elements(x, index)
    if index.is_empty:
        return
    made, core = launched(
        call, _ADD if accumulate else ND_UPDATE, *(moves.contiguous(call, each) for each in (x, index, source))
    )
    places = flat(checked_places(call, index, as_limits(x, (x.size,)), 0, from_end=True, core=core))
    (background, places), values = _in_a_row(x, places), flat(Array(source.node))
    if accumulate:
        result = summed_at(call, core, background, 0, places, values, overlaps=background.size != x.size)
    else:
        result = structure.scatter(background, 0, places, values)
    if needs_no_copy(x.spec):
        return call.write(x, result)
    call.write_part(x, background, result, made=made)


@operator(
    "ScatterAdd(Tensor self, int64_t dim, Tensor index, Tensor src, out Tensor out)",
    "nn/scatter_add",
    _SCATTERED,
    step=None,
)
def scatter_add(call: Composer, x: Operand, dim: int, index: Operand, source: Operand, out: Operand) -> None:
    """Scatter, with `reduce` 1: the elements of `src` are added."""
    scatter_elements(call, x, dim, index, source, 1, out)


def _require_reduction(chip: Chip, x: Spec | None, *others: Any) -> None:
    reduce, with_self = others[3:5]
    if x and chip.is_a2_or_a3 and (x.dtype, reduce, with_self) != (DType.FLOAT, 1, True):
        given = f"self is {log_name(x.dtype)}, reduce is {reduce} and includeSelf is {with_self}"
        raise invalid(f"{given}; {chip.name} takes only DT_FLOAT, 1 and True")
    if not 0 <= reduce <= MEAN:
        raise invalid(f"reduce is {reduce}, but must be from 0 to {MEAN}")


@operator(
    "ScatterReduce(Tensor self, int64_t dim, Tensor index, Tensor src, int64_t reduce, bool includeSelf = true, "
    "out Tensor out)",
    "nn/scatter_reduce",
    _SCATTERED,
    step=None,
    before_nulls=_require_reduction,
)
def scatter_reduce(
    call: Composer, x: Operand, dim: int, index: Operand, source: Operand, reduce: int, with_self: bool, out: Operand
) -> None:
    """Scatter, with `reduce` from 0 to 5. Without `includeSelf`, an element of `self` counts only where none arrives.

    A2 and A3 take only the sum of FLOATs, with `includeSelf`. Not implemented: 3 to 5 for complex numbers, and 5 for
    BOOL.
    """
    scatter_elements(call, x, dim, index, source, reduce, out, with_self=with_self)


declare_in_place(scatter_reduce)
