"""aclnnAttentionUpdate, which joins the results of attention over parts of the keys."""

import math
from collections.abc import Callable
from functools import reduce

from aclnn.ir.array import Array
from aclnn.ir.formulas import exp, log, maximum, where
from aclnn.ops import (
    Composer,
    Core,
    Operand,
    Results,
    Step,
    checks,
    invalid,
    kernel_refused,
    operator,
    require_copyable,
)
from aclnn.ops.terms import FLOAT_ALONE, ByChip, DType

_VALUES = ByChip("FLOAT FLOAT16 BF16")
_KERNELS = ByChip("", from_a2="FLOAT FLOAT16 BF16")
_LONGEST_HEAD, _HEAD_UNIT = 512, 8
_PARTS_AT_ONCE = 16

Operands = tuple[Operand, ...]


def _results(lse: Operands, parts: Operands, update_type: int) -> Results:
    return [(parts[0].dtype, parts[0].shape), (DType.FLOAT, lse[0].shape) if update_type == 1 else None]


@operator(
    """AttentionUpdate(TensorList lse, TensorList localOut, int64_t updateType = 0, out Tensor out,
    out Tensor? lseOut)""",
    "transformer/attention_update",
    {"lse lseOut": FLOAT_ALONE, "localOut out": _KERNELS},
    results=_results,
    step=Step("AttentionUpdate", Core.AICORE),
)
def attention_update(
    call: Composer, lse: Operands, parts: Operands, update_type: int, out: Operand, lse_out: Operand | None
) -> None:
    """The mean of the rows of `localOut`, weighted by `exp(lse)`. With `updateType` 1, also the weights' log-sum-exp.

    There are up to 128 parts, or 16 on the 950. Infinity in `lse` marks a part that saw no key, as
    FusedInferAttentionScore gives it, and counts as minus infinity. A row with only such parts gives NaN.
    """
    if update_type not in (0, 1) or bool(lse_out) != bool(update_type):
        raise invalid(f"updateType is {update_type}, but must be 1 with lseOut, and 0 without it")
    most = 16 if call.chip.is_950 else 128
    if not 0 < len(lse) == len(parts) <= most:
        raise invalid(f"lse holds {len(lse)} tensors and localOut {len(parts)}, but both need as many, up to {most}")
    checks.require_supported(call, FLOAT_ALONE, *(x for x in lse if not x.is_empty))
    checks.require_supported(call, _VALUES, *(x for x in parts if not x.is_empty), out)
    if call.chip.is_950:
        checks.require_one_dtype(call, _VALUES, out, parts[0], *(x for x in parts if not x.is_empty))
        checks.require_supported(call, FLOAT_ALONE, *filter(None, [lse_out]))
    checks.require_rank(parts[0], 2)
    rows, size = parts[0].shape
    if not 0 < size <= _LONGEST_HEAD or size % _HEAD_UNIT:
        raise invalid(f"localOut has rows of {size}, but needs a multiple of {_HEAD_UNIT} up to {_LONGEST_HEAD}")
    for x in (*lse, *filter(None, [lse_out])):
        checks.require_shape(x, (rows,))
    for x in (*parts, out):
        checks.require_shape(x, (rows, size))
    if not rows:
        return
    if not _KERNELS[call.chip] or any(x.dtype is not parts[0].dtype for x in parts):
        raise kernel_refused("the kernel needs an A2, an A3 or a 950, and one dtype for all of localOut")
    logarithms = [where(x.equals(math.inf), -math.inf, x).unsqueezed(1) for x in map(call.read, lse)]
    peak = _folded(maximum, logarithms).stored()
    whole = (peak + log(_folded(Array.__add__, [exp(x - peak) for x in logarithms]))).stored()
    terms = [exp(x - whole).stored() * call.read(part) for x, part in zip(logarithms, parts, strict=True)]
    result = _folded(Array.__add__, terms)
    require_copyable(result.to(parts[0].dtype), out)
    call.write(out, result)
    if lse_out:
        require_copyable(whole.squeezed(1), lse_out)
        call.write(lse_out, whole)


def _folded(fold: Callable[[Array, Array], Array], terms: list[Array]) -> Array:
    """A few to a kernel."""
    runs = [reduce(fold, terms[start : start + _PARTS_AT_ONCE]) for start in range(0, len(terms), _PARTS_AT_ONCE)]
    return runs[0] if len(runs) == 1 else reduce(fold, (run.stored() for run in runs))
