"""Whether two tensors are equal, or nearly so."""

import math

from aclnn.core.scalar import rounded
from aclnn.ir.array import Array, computed_in, full
from aclnn.ir.formulas import is_nan
from aclnn.ir.graph import Op
from aclnn.ops import Composer, Core, Operand, Step, checks, kernel_refused, kernels, operator, promotion, step_failed
from aclnn.ops.binary.elementwise import REAL, Computation, elementwise, truth_dtype
from aclnn.ops.terms import NUMBERS, WIDE_UNSIGNED, ByChip, DType, log_name

_COMPARED = ByChip(f"{NUMBERS} BOOL {WIDE_UNSIGNED}", from_a2="BF16")
_TRUTHS = ByChip("BOOL")
_IS_CLOSE = Step("IsClose", ByChip("FLOAT FLOAT16 BF16 INT32"))


@operator(
    "Equal(Tensor self, Tensor other, out Tensor out)",
    "math/equal",
    {"self other": _COMPARED, "out": _TRUTHS},
    results=lambda x, y: [(DType.BOOL, (1,))],
    step=Step("TensorEqual", ByChip("FLOAT FLOAT16 INT8 INT32 UINT8 BOOL", on_950=f"INT16 INT64 {WIDE_UNSIGNED}")),
)
def equal(call: Composer, x: Operand, y: Operand, out: Operand) -> None:
    """Whether the two tensors have one shape and equal elements. `out` has shape [1]."""
    dtype = promotion.common_dtype(x, y)
    promotion.require_computable(call, dtype, _COMPARED)
    checks.require_supported(call, _TRUTHS, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, y)
    checks.require_shape(out, (1,))
    if x.shape != y.shape or x.is_empty:
        return call.write(out, call.step(kernels.FILL, full((1,), x.shape == y.shape, DType.BOOL)))
    dtype = DType.FLOAT if dtype is DType.BF16 else dtype
    call.write(out, call.read(x, dtype).equals(call.read(y, dtype)).reduce(Op.AND, range(x.rank)))


@elementwise(
    "IsClose(Tensor self, Tensor other, double rtol = 1e-5, double atol = 1e-8, bool equalNan = false, out Tensor out)",
    "isclose",
    {"self other": REAL},
    gives=truth_dtype,
)
def is_close(
    call: Composer, x: Operand, y: Operand, relative: float, absolute: float, nans_match: bool, out: Operand
) -> Computation:
    """Whether |self - other| <= atol + rtol * |other|. An infinity is close only to itself.

    Both tolerances are rounded to FLOAT. The 950 refuses a negative one, for the dtypes of its AI Core.
    """
    checks.require_same_dtype(y, x.name, x.dtype)
    if out.dtype is not DType.BOOL and not out.is_empty:
        raise step_failed(f"out is {log_name(out.dtype)}, but the result is DT_BOOL")
    relative, absolute = rounded(relative, DType.FLOAT), rounded(absolute, DType.FLOAT)
    is_tiled = call.chip.is_950 and _IS_CLOSE.core(call.chip, x.dtype) is Core.AICORE and not out.is_empty
    if is_tiled and (relative < 0 or absolute < 0):
        raise kernel_refused(f"rtol is {relative:g} and atol is {absolute:g}, but the 950 takes none below 0")
    wide = computed_in(x.dtype) if promotion.is_floating(x.dtype) else DType.DOUBLE

    def formula() -> Array:
        a, b = call.read(x).to(wide), call.read(y).to(wide)
        distance, bound = abs(a - b), abs(b) * relative + absolute
        close = a.equals(b) | ((distance <= bound) & (distance < math.inf))
        return close | (is_nan(a) & is_nan(b)) if nans_match else close

    return Computation(_IS_CLOSE, formula, x.dtype, ())
