"""Scaling down the slices whose norm is too large."""

from aclnn.core.scalar import rounded
from aclnn.ir import structure
from aclnn.ir.array import Array
from aclnn.ir.formulas import where
from aclnn.ops import Composer, Operand, Step, checks, declare_in_place, invalid, operator
from aclnn.ops.indexing.places import flat
from aclnn.ops.movement.indices import checked_places
from aclnn.ops.reduction.magnitudes import norm_of_vectors
from aclnn.ops.terms import INDICES, SHORT_FLOATS, DType, Format, Scalar


def _limited(call: Composer, values: Array, p: float, axis: int, limit: float, dtype: DType) -> Array:
    """The 950 works in FLOAT. The other chips round each factor to `dtype`."""
    dtype = DType.FLOAT if call.chip.is_950 else dtype
    others = tuple(other for other in range(values.rank) if other != axis)
    norms = norm_of_vectors(values, rounded(p, DType.FLOAT), others).to(DType.FLOAT)
    factors = call.step(Step("Renorm"), where(norms > limit, limit / (norms + 1e-7), 1), dtype)
    return call.step(Step("Mul"), values * factors.to(DType.FLOAT).stored(), dtype)


@operator(
    "Renorm(Tensor self, Scalar p, int64_t dim, Scalar maxNorm, out Tensor out)", "nn/renorm", SHORT_FLOATS, step=None
)
def renorm(call: Composer, x: Operand, p: Scalar, dim: int, limit: Scalar, out: Operand) -> None:
    """`self`, with each slice along the axis `dim` whose p-norm is above `maxNorm` scaled down to that."""
    checks.require_one_dtype(call, SHORT_FLOATS, x, out)
    checks.require_same_format(out, x)
    checks.require_rank(x, *range(2, checks.MOST_AXES + 1))
    checks.require_shape(out, x.shape)
    axis = checks.axis_of("dim", dim, x)
    if p.value.real < 0 or limit.value.real < 0:
        raise invalid(f"p is {p.value} and maxNorm is {limit.value}, but neither may be negative")
    if not x.is_empty:
        cast = DType.FLOAT if call.chip.is_950 else None
        call.write(out, _limited(call, call.read(x, cast), p.value.real, axis, limit.value.real, x.dtype), cast)


declare_in_place(renorm)


@operator(
    "EmbeddingRenorm(inout Tensor selfRef, Tensor indices, double maxNorm, double normType = 2.0)",
    "nn/embedding_renorm",
    {"selfRef": SHORT_FLOATS, "indices": INDICES},
    step=None,
)
def embedding_renorm(call: Composer, x: Operand, indices: Operand, limit: float, p: float) -> None:
    """Scales each row of the table that `indices` names down to a `normType`-norm of at most `maxNorm`."""
    checks.require_supported(call, SHORT_FLOATS, x)
    checks.require_supported(call, INDICES, indices)
    checks.require_rank(x, 2)
    checks.require_rank_at_most(call, checks.MOST_AXES, indices)
    for each in (x, indices):
        if each.spec.format is Format.FRACTAL_NZ:
            raise invalid(f"{each.name} has format FRACTAL_NZ, but must have another")
    if x.is_empty or indices.is_empty:
        return
    table, places = call.view(x), flat(checked_places(call, indices, x, 0, from_end=False))
    rows = call.step(Step("GatherV2"), structure.take(table, 0, places)).stored().to(DType.FLOAT)
    rows = _limited(call, rows, p, 0, limit, x.dtype).to(x.dtype)
    call.write(x, call.step(Step("ScatterUpdate"), structure.scatter(table, 0, places.unsqueezed(1), rows)))
