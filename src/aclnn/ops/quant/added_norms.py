"""aclnnAddRmsNormQuant, in its two versions."""

import math
from typing import Any, NamedTuple

from aclnn.ops import (
    AclnnError,
    Composer,
    Operand,
    Results,
    Status,
    checks,
    invalid,
    operator,
    require_copyable,
    unsupported,
)
from aclnn.ops.failures import unchecked
from aclnn.ops.norm.rms import require_row
from aclnn.ops.norm.rows import inverse_rms
from aclnn.ops.quant.codes import quantised
from aclnn.ops.quant.contracts import lacking_kernel_unnoticed, launch, shifted
from aclnn.ops.quant.static_norms import SCALES, require_factor_dtypes
from aclnn.ops.rules import require_axes
from aclnn.ops.terms import FP8, ByChip, DType, Family, Shape
from aclnn.ops.training import present

_FLOATS = "FLOAT FLOAT16 BF16"
_ADDENDS = ByChip("", on_310p="FLOAT16", from_a2="FLOAT16 BF16", on_950="FLOAT")
_ZEROS, _CODES = ByChip("INT32", from_a2="BF16", on_950="FLOAT FLOAT16"), ByChip("INT8", on_950=FP8)
_TAKES = {
    "x1 x2 gamma xOut": _ADDENDS,
    "scales1 scales2Optional": SCALES,
    "zeroPoints1Optional zeroPoints2Optional": _ZEROS,
    "y1Out y2Out": _CODES,
}
_INPUTS = (
    "Tensor x1, Tensor x2, Tensor gamma, Tensor scales1, Tensor? scales2Optional, Tensor? zeroPoints1Optional, "
    "Tensor? zeroPoints2Optional"
)
_ATTRIBUTES = "int64_t axis = -1, double epsilon = 1e-6, bool divMode = true, out Tensor y1Out, out Tensor y2Out"
_LEAST_ROW_ON_310P = 32


class _Added(NamedTuple):
    """The arguments of AddRmsNormQuantV2."""

    x1: Operand
    x2: Operand
    gamma: Operand
    scales1: Operand
    scales2: Operand | None
    zeros1: Operand | None
    zeros2: Operand | None
    beta: Operand | None
    axis: int
    epsilon: float
    divides: bool
    y1: Operand
    y2: Operand
    total: Operand | None
    normalised: Operand | None

    @property
    def scales(self) -> list[Operand]:
        return present(self.scales1, self.scales2)

    @property
    def zeros(self) -> list[Operand]:
        return present(self.zeros1, self.zeros2)

    @property
    def values(self) -> list[Operand]:
        return present(self.x1, self.x2, self.gamma, self.beta, self.total, self.normalised)

    @property
    def is_idle(self) -> bool:
        return self.x1.is_empty or self.gamma.is_empty or self.y2.is_empty

    @property
    def has_one_scale(self) -> bool:
        """Whether the call has the form in which the chips before the 950 take a single scale."""
        if self.scales2 or self.zeros2 or not (self.divides and self.zeros1):
            return False
        is_row = self.gamma.shape in (self.x1.shape[-1:], (1, *self.x1.shape[-1:]))
        fits = bool(self.beta) == bool(self.total) != bool(self.normalised)
        return is_row and fits and self.scales1.shape == self.zeros1.shape == (1,)

    def check_dtypes(self, call: Composer, values: str, scales: str, zeros: str, codes: ByChip) -> None:
        lists = ByChip(values), ByChip(scales), ByChip(zeros), codes
        for takes, group in zip(lists, (self.values, self.scales, self.zeros, [self.y1, self.y2]), strict=True):
            checks.require_supported(call, takes, *group)

    def check_ranks(self) -> None:
        for each in (*self.values, *self.scales, *self.zeros, self.y1, self.y2):
            require_axes(each, 1)


def _added_results(x: Operand, *others: object) -> Results:
    return [(DType.INT8, x.shape), (DType.INT8, x.shape), (x.dtype, x.shape)]


@operator(
    f"AddRmsNormQuant({_INPUTS}, {_ATTRIBUTES}, out Tensor xOut)",
    "nn/add_rms_norm_quant",
    _TAKES,
    results=_added_results,
    step=None,
)
def add_rms_norm_quant(call: Composer, *arguments: Any) -> None:
    """AddRmsNorm, then `y / scales1 + zeroPoints1Optional`, rounded with ties to even and clamped.

    The scales have the shape of `gamma`, and multiply unless `divMode` is set. `y2Out` is written only with
    `scales2Optional`, and `axis` has no effect. The chips before the 950 round the sum to its dtype, and with FLOAT16
    also both products. Dtypes for which there is no kernel are refused in phase 1 here, and on a card only in phase 2.
    """
    given = _Added._make((*arguments[:7], None, *arguments[7:], None))
    given.check_dtypes(call, _FLOATS, _FLOATS, f"INT32 {_FLOATS}", ByChip(f"INT8 {FP8}"))
    checks.require_same_dtype(given.y2, "y1Out", given.y1.dtype)
    given.check_ranks()
    if not given.is_idle:
        _add_and_quantise(call, given, "AddRmsNormQuant", given.gamma.shape)


@operator(
    f"AddRmsNormQuantV2({_INPUTS}, Tensor? betaOptional, {_ATTRIBUTES}, out Tensor? xOut, out Tensor? rmsNormOut)",
    "nn/add_rms_norm_quant_v2",
    {**_TAKES, "betaOptional rmsNormOut": _ADDENDS},
    results=lambda *arguments: [*_added_results(*arguments), None],
    step=None,
)
def add_rms_norm_quant_v2(call: Composer, *arguments: Any) -> None:
    """AddRmsNormQuant with a `betaOptional` that is added before the scales. `rmsNormOut` has the values without it.

    The 950 takes any choice of outputs. The earlier chips need `xOut` and no `rmsNormOut`, but also take a single scale
    and zero point in two forms: with `betaOptional` and `xOut`, or with neither and `rmsNormOut`.
    """
    given = _Added._make(arguments)
    if not call.chip.is_950:
        given = given._replace(
            scales1=_widened(call, given.scales1, DType.FLOAT16, DType.FLOAT),
            zeros1=given.zeros1 and _widened(call, given.zeros1, DType.INT8, DType.INT32),
        )
    if given.is_idle:
        return
    has_kernel = bool(_ADDENDS[call.chip])
    is_second = call.chip.is_950 or (has_kernel and given.has_one_scale)
    if not is_second:
        if given.normalised or not given.total:
            reason = f"with these scales, {call.chip.name} needs xOut, and a null rmsNormOut"
            raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, reason)
        given.check_ranks()
    if call.chip.is_950 or not has_kernel:
        given.check_dtypes(call, _FLOATS, _FLOATS, f"INT32 {_FLOATS}", _CODES)
    else:
        given.check_dtypes(call, "FLOAT16 BF16", "FLOAT BF16", "INT32 BF16", _CODES)
    for each in present(given.y1, given.y2, given.total, given.normalised, None if is_second else given.x2):
        checks.require_shape(each, given.x1.shape)
    if is_second:
        checks.require_one_dtype(call, ByChip(_FLOATS), given.x1, given.x2, given.gamma)
        checks.require_rank_at_most(call, checks.MOST_AXES, *given.values, given.scales1, *present(given.zeros1))
        return _add_and_quantise(call, given, "AddRmsNormQuantV2", _row_shape(given.gamma))
    for each in present(given.beta, *(given.scales + given.zeros if has_kernel else [])):
        checks.require_shape(each, given.gamma.shape)
    require_row(given.x1, given.gamma)
    if call.chip.family is Family.ASCEND310P and given.gamma.size < _LEAST_ROW_ON_310P:
        raise invalid(f"gamma has {given.gamma.size} elements; {call.chip.name} needs {_LEAST_ROW_ON_310P}")
    _add_and_quantise(call, given, "AddRmsNormQuant", given.gamma.shape)


def _widened(call: Composer, x: Operand, narrow: DType, wide: DType) -> Operand:
    """As the checks see it after a Cast step. It still reads as it is stored."""
    if x.dtype is not narrow:
        return x
    call.view(x, wide)
    return x.described_as(x.spec._replace(dtype=wide))


def _row_shape(x: Operand) -> Shape:
    """Where a matrix is reshaped to its last size."""
    return x.shape[1:] if x.rank == 2 else x.shape


def _check_shapes(call: Composer, given: _Added, row: Shape, is_single: bool) -> None:
    checks.require_shape(given.x2, given.x1.shape)
    if not row or row != given.x1.shape[-len(row) :] or math.prod(row) != given.gamma.size:
        raise invalid(f"gamma has shape {list(given.gamma.shape)}, which is no row of x1, {list(given.x1.shape)}")
    for each in present(given.beta, *([] if is_single else given.scales + given.zeros)):
        if each.size != given.gamma.size or (call.chip.is_950 and each.shape[-1:] != row[-1:]):
            raise invalid(f"{each.name} has shape {list(each.shape)}, but gamma has shape {list(given.gamma.shape)}")


def _add_and_quantise(call: Composer, given: _Added, kernel: str, row: Shape) -> None:
    x, is_second = given.x1, kernel.endswith("V2")
    codes, like_x, is_single = (given.y1.dtype, x.shape), (x.dtype, x.shape), is_second and not call.chip.is_950
    results = codes, codes if given.scales2 else (given.y1.dtype, (1,)), like_x, *[like_x] * is_second
    made = launch(call, kernel, given[:8], *results)
    outputs = given.y1, given.scales2 and given.y2, given.total, given.normalised
    for out, result in zip(outputs, made, strict=False):
        if out:
            require_copyable(result, out)
    with lacking_kernel_unnoticed():
        checks.require_one_dtype(call, _ADDENDS, *given.values)
        checks.require_supported(call, _CODES, given.y1)
        require_factor_dtypes(call, given.x1, given.scales, given.zeros)
    with unchecked():
        _check_shapes(call, given, row, is_single)
    if is_second and given.zeros2 and not given.scales2:
        raise unsupported("zeroPoints2Optional without scales2Optional")
    total, gamma = call.read(x) + call.read(given.x2), call.read(given.gamma).reshape(row)
    total = total if call.chip.is_950 else call.round(total, x.dtype).to(DType.FLOAT)
    unit = total * inverse_rms(total, len(row), given.epsilon)
    if x.dtype is DType.FLOAT16 and not (is_single or call.chip.is_950):
        normalised = call.round(unit.rounded(x.dtype) * gamma, x.dtype).to(DType.FLOAT)
    else:
        normalised = unit * gamma
    values = normalised + call.read(given.beta).reshape(row) if given.beta else normalised
    first, second = (
        quantised(shifted(call, values, scales, zeros, row, given.divides, is_single), given.y1.dtype)
        if scales
        else None
        for scales, zeros in ((given.scales1, given.zeros1), (given.scales2, given.zeros2))
    )
    for out, written, result in zip(outputs, (first, second, total, normalised), made, strict=False):
        if out and written is not None:
            call.write(out, written, made=result)
