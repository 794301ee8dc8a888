"""aclnnQuantize."""

from aclnn.ir.array import identity
from aclnn.ir.formulas import maximum, minimum, round_to_even
from aclnn.ir.graph import Op
from aclnn.ops import Composer, Core, Operand, Step, checks, kernel_refused, operator, unsupported
from aclnn.ops.terms import FP8, ByChip, DType, Family, is_integer, log_name, resized

_INTEGERS = "INT8 UINT8 INT32"
_VALUES = ByChip("FLOAT FLOAT16", from_a2="BF16", not_on_310b="FLOAT FLOAT16")
_ZEROS, _RESULTS = ByChip(_INTEGERS, from_a2="BF16", on_950="FLOAT"), ByChip(_INTEGERS, on_950=FP8)
_STEP = Step("Quantize", Core.AICORE)


@operator(
    "Quantize(Tensor x, Tensor scales, Tensor? zeroPoints, DataType dtype, int32_t axis = 1, out Tensor out)",
    "nn/quantize",
    {"x scales": _VALUES, "zeroPoints": _ZEROS, "out": _RESULTS},
    results=lambda x, scales, zeros, dtype, axis: [(dtype, x.shape)],
    step=None,
)
def quantize(
    call: Composer, x: Operand, scales: Operand, zeros: Operand | None, dtype: DType, dim: int, out: Operand
) -> None:
    """`x / scales + zeroPoints`, rounded with ties to even, and clamped to the range of `dtype`.

    There is one scale, or one for each place along `axis`. The 910A has no kernel. 8-bit floats are not implemented.
    """
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, x.shape)
    factors, shape = [scales, *filter(None, [zeros])], (1,) * x.rank
    if scales.shape != (1,):
        axis = checks.real_axis_of("axis", dim, x)
        checks.require_shape(scales, x.shape[axis : axis + 1])
        shape = resized(shape, axis, scales.size)
    if zeros:
        checks.require_shape(zeros, scales.shape)
    for takes, each in zip((_VALUES, _RESULTS, _VALUES, _ZEROS), (x, out, *factors), strict=False):
        checks.require_supported(call, takes, each)
    checks.require_same_dtype(out, "dtype", dtype)
    for narrow in (each for each in factors if each.dtype is DType.BF16):
        for each in (x, *factors):
            checks.require_same_dtype(each, narrow.name, narrow.dtype)
    checks.require_plain_format(x, out, *factors)
    if x.is_empty:
        return
    if call.chip.family is Family.ASCEND910:
        raise kernel_refused(f"{call.chip.name} has no kernel for this operator")
    if not is_integer(dtype):
        raise unsupported(f"an out of {log_name(dtype)}")
    values = call.read(x) / call.read(scales, DType.FLOAT if scales.dtype is DType.FLOAT16 else None).reshape(shape)
    values = round_to_even(values + call.read(zeros).to(DType.FLOAT).reshape(shape) if zeros else values)
    lowest, highest = identity(Op.MAXIMUM, dtype), identity(Op.MINIMUM, dtype)
    call.write(out, call.step(_STEP, minimum(maximum(values.to(DType.DOUBLE), lowest), highest), dtype))
