"""Scaling down the slices whose norm is too large."""

from aclnn.core.scalar import rounded
from aclnn.ir import structure
from aclnn.ir.array import Array
from aclnn.ir.formulas import where
from aclnn.level0.composer import Value
from aclnn.level0.moves import expanded, in_place
from aclnn.ops import Composer, Core, Operand, Step, checks, declare_in_place, invalid, kernels, operator
from aclnn.ops.failures import failing_as_null
from aclnn.ops.indexing.places import flat
from aclnn.ops.movement.indices import checked_places
from aclnn.ops.reduction.magnitudes import as_real, norm_of_vectors
from aclnn.ops.reduction.routes import require_bf16_kernel
from aclnn.ops.terms import INDICES, SHORT_FLOATS, ByChip, DType, Format, Scalar

_SCALED = ByChip("FLOAT FLOAT16", from_a2="BF16", on_310b="BF16", on_310p="BF16")
_FACTORS = Step("Renorm", Core.AICORE)


def _factors(call: Composer, values: Array, p: float, axis: int, limit: float, dtype: DType) -> Array:
    """One for each slice, rounded to `dtype`."""
    others = tuple(other for other in range(values.rank) if other != axis)
    norms = norm_of_vectors(values, p, others).to(DType.FLOAT)
    return call.step(_FACTORS, where(norms > limit, limit / (norms + 1e-7), 1), dtype, reads=[values])


def _working_dtype(call: Composer, x: Operand) -> DType:
    return DType.FLOAT if call.chip.is_950 else x.dtype


@operator(
    "Renorm(Tensor self, Scalar p, int64_t dim, Scalar maxNorm, out Tensor out)", "nn/renorm", SHORT_FLOATS, step=None
)
def renorm(call: Composer, x: Operand, p: Scalar, dim: int, limit: Scalar, out: Operand) -> None:
    """`self`, with each slice along the axis `dim` whose p-norm is above `maxNorm` scaled down to that."""
    checks.require_one_dtype(call, _SCALED, x, out)
    checks.require_same_format(out, x)
    checks.require_rank(x, *range(2, checks.MOST_AXES + 1))
    checks.require_shape(out, x.shape)
    axis = checks.axis_of("dim", dim, x)
    order, most = rounded(as_real(call, "p", p), DType.FLOAT), as_real(call, "maxNorm", limit)
    if order < 0 or rounded(most, DType.FLOAT) < 0:
        raise invalid(f"p is {p.value} and maxNorm is {limit.value}, but neither may be negative")
    if x.is_empty:
        return
    require_bf16_kernel(call, x)
    dtype = _working_dtype(call, x)
    values = call.read(x, dtype)
    factors = _factors(call, values, order, axis, most, dtype)
    reads: list[Value] = [values, expanded(call, factors, x.shape)]
    call.write(out, call.step(kernels.MUL, values * factors.to(DType.FLOAT).stored(), dtype, reads=reads), dtype)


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
    with failing_as_null():
        places, table = flat(checked_places(call, indices, x, 0, from_end=False)), call.view(x)
    dtype = _working_dtype(call, x)
    rows = call.cast(call.step(kernels.GATHER, structure.take(table, 0, places)), dtype)
    values = rows.stored().to(DType.FLOAT)
    factors = _factors(call, values, rounded(p, DType.FLOAT), 0, limit, dtype)
    picked = call.record(kernels.GATHER, factors, call.record(kernels.RANGE, dtype=DType.INT32, shape=places.shape))
    scaled = call.step(kernels.MUL, values * factors.to(DType.FLOAT).stored(), dtype, reads=[rows, picked])
    scaled = call.cast(scaled, x.dtype)
    updated = structure.scatter(table, 0, places.unsqueezed(1), scaled)
    made = in_place(call, kernels.SCATTER_UPDATE, call.record_cast(table, x.dtype), call.view(indices), scaled)
    call.write(x, updated, made=made)
