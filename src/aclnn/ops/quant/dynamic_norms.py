"""RmsNorm and AddRmsNorm, fused with a quantisation that finds its own scales: for each row, or in the MX formats."""

import math
from collections.abc import Sequence
from typing import Any

from aclnn.ir.array import Array, full
from aclnn.ops import (
    Composer,
    Core,
    Interim,
    Operand,
    Results,
    Step,
    checks,
    invalid,
    kernel_refused,
    operator,
    require_copyable,
    undefined,
)
from aclnn.ops.failures import refusing_with, unchecked
from aclnn.ops.norm.common import require_float_or_like, require_size
from aclnn.ops.norm.rows import inverse_rms, statistic_shape
from aclnn.ops.quant.blocks import micro_scaled, paired_shape
from aclnn.ops.quant.codes import NIBBLES_IN_WORD, dynamically_quantised, element_dtype
from aclnn.ops.quant.contracts import (
    EXPONENTS,
    HALVES_ON_950,
    MICRO_CODES,
    MOST_MICRO_AXES,
    copy_out,
    lacking_kernel_unnoticed,
    launch,
    micro_rule,
    require_codes_shape,
    require_like,
    require_output,
)
from aclnn.ops.rules import require_among, require_axes
from aclnn.ops.terms import FLOAT_ALONE, FP8, HALF_FLOATS, ByChip, DType
from aclnn.ops.training import present

_VALUES, _CODES = ByChip("", from_a2="FLOAT16 BF16"), ByChip("INT8 INT4 INT32", on_950=FP8)
_BEFORE_950 = ByChip("", from_a2="FLOAT16 BF16", not_on_950="FLOAT16 BF16")
_INPUTS = "Tensor x1, Tensor x2, Tensor gamma, Tensor? smoothScale1Optional, Tensor? smoothScale2Optional"
_TAKES = {"x1 x2 gamma smoothScale1Optional smoothScale2Optional xOut": _VALUES, "scale1Out scale2Out": FLOAT_ALONE}

_Side = tuple[Operand | None, Operand, Operand]
"""A smoothing scale, and the outputs for the codes and their scales."""


def _normalised(call: Composer, values: Array, gamma: Operand, beta: Operand | None, epsilon: float) -> list[Array]:
    scale = inverse_rms(values, 1, epsilon, refined=call.chip.is_950)
    values = values * scale * call.read(gamma)
    return [values + call.read(beta) if beta else values, scale]


def by_rows(call: Composer, values: Array, smooth: Operand | None, dtype: DType) -> tuple[Array, Array]:
    """The codes and the scales. On the 950, the scale of an empty row is the largest of no magnitudes."""
    if not values.size:
        return full(values.shape, 0, DType.INT8).to(dtype), full(values.shape[:-1], -math.inf, DType.FLOAT)
    values = values * call.read(smooth) if smooth else values
    return dynamically_quantised(values, dtype, multiplies=not call.chip.is_950)


def _require_rows(x: Operand, *weights: Operand | None) -> None:
    for each in present(*weights):
        if each.rank != 1 or each.shape != x.shape[-1:]:
            raise invalid(f"{each.name} has shape {list(each.shape)}, but must be a row of {x.name}, {list(x.shape)}")


def _require_positive(epsilon: float) -> None:
    if epsilon <= 0:
        raise invalid(f"epsilon is {epsilon}, but must be positive")


def _wanted(first: Operand | None, second: Operand | None, mask: Sequence[bool] | None) -> Sequence[bool]:
    return (True, bool(first and second)) if mask is None else mask


def _results(x: Operand, x2: object, gamma: object, first: Any, second: Any, *rest: Any) -> Results:
    wanted = _wanted(first, second, rest[2] if len(rest) > 2 else None)
    codes = [(DType.INT8, x.shape if is_set else (1,)) for is_set in wanted]
    return [*codes, (x.dtype, x.shape), *[(DType.FLOAT, x.shape[:-1] if is_set else (1,)) for is_set in wanted]]


@operator(
    f"AddRmsNormDynamicQuant({_INPUTS}, double epsilon = 1e-6, out Tensor y1Out, out Tensor y2Out, out Tensor xOut, "
    "out Tensor scale1Out, out Tensor scale2Out)",
    "nn/add_rms_norm_dynamic_quant",
    {**_TAKES, "y1Out y2Out": ByChip("INT8", on_950=FP8)},
    results=_results,
    step=None,
)
def add_rms_norm_dynamic_quant(
    call: Composer,
    x1: Operand,
    x2: Operand,
    gamma: Operand,
    first: Operand | None,
    second: Operand | None,
    epsilon: float,
    *outputs: Operand,
) -> None:
    """AddRmsNorm over the last axis, then DynamicQuant, and that once more if there are two smoothing scales.

    If there are not, `y2Out` and `scale2Out` must have one element, which becomes 0 here. Dtypes for which there is no
    kernel are refused in phase 1 here, and on a card only in phase 2.
    """
    y1, y2, total, scale1, scale2 = outputs
    checks.require_supported(call, HALF_FLOATS, *present(x1, x2, gamma, first, second, total))
    checks.require_one_dtype(call, ByChip(f"INT8 {FP8}"), y1, y2)
    checks.require_supported(call, FLOAT_ALONE, scale1, scale2)
    with checks.during_tiling():
        checks.require_shape(x2, x1.shape)
        _require_rows(x1, gamma, first, second)
    if not (x1.is_empty or y2.is_empty):
        sides = (first, y1, scale1), (second, y2, scale2)
        _add_and_quantise(call, x1, x2, gamma, None, epsilon, total, sides, None)


@operator(
    f"AddRmsNormDynamicQuantV2({_INPUTS}, Tensor? betaOptional, double epsilon = 1e-6, BoolArray? outputMask, "
    "out Tensor? y1Out, out Tensor? y2Out, out Tensor xOut, out Tensor? scale1Out, out Tensor? scale2Out)",
    "nn/add_rms_norm_dynamic_quant_v2",
    {**_TAKES, "betaOptional": _VALUES, "y1Out y2Out": _CODES},
    results=_results,
    step=None,
)
def add_rms_norm_dynamic_quant_v2(
    call: Composer,
    x1: Operand,
    x2: Operand,
    gamma: Operand,
    first: Operand | None,
    second: Operand | None,
    beta: Operand | None,
    epsilon: float,
    mask: Sequence[bool] | None,
    *outputs: Any,
) -> None:
    """AddRmsNormDynamicQuant with a `betaOptional`, and an `outputMask` that says which of the two results to make.

    The outputs of the other must still be there, with one element each. INT32 holds eight INT4 in each element.
    """
    y1, y2, total, scale1, scale2 = outputs
    wanted, sides = _wanted(first, second, mask), ((first, y1, scale1), (second, y2, scale2))
    if len(wanted) != 2 or not any(wanted):
        raise invalid(f"outputMask is {list(wanted)}, but must have two items, and ask for at least one result")
    for number, (is_set, (smooth, y, scale)) in enumerate(zip(wanted, sides, strict=True), 1):
        if smooth and not is_set:
            raise invalid(f"{smooth.name} is given, but y{number}Out is not asked for")
        for name, out in ((f"y{number}Out", y), (f"scale{number}Out", scale)):
            require_output(name, out, is_set)
    if not all(outputs):
        raise undefined("an output that is not asked for is null")
    if not (call.chip.is_950 and gamma.is_empty) and any(each.is_empty for each in (x1, x2, gamma, y2)):
        return
    made = [y for is_set, y in zip(wanted, (y1, y2), strict=True) if is_set]
    checks.require_same_dtype(made[-1], made[0].name, made[0].dtype)
    for y in made:
        if y.dtype is not DType.INT32:
            with checks.during_tiling():
                checks.require_shape(y, x1.shape)
        elif tuple(NIBBLES_IN_WORD * size for size in y.shape[-1:]) != x1.shape[-1:]:
            raise invalid(f"{y.name} has shape {list(y.shape)}, whose rows do not hold those of x1, {list(x1.shape)}")
    _add_and_quantise(call, x1, x2, gamma, beta, epsilon, total, sides, mask)


def _add_and_quantise(
    call: Composer,
    x: Operand,
    x2: Operand,
    gamma: Operand,
    beta: Operand | None,
    epsilon: float,
    total: Operand,
    sides: Sequence[_Side],
    mask: Sequence[bool] | None,
) -> None:
    smooths = [smooth for smooth, _, _ in sides]
    wanted = _wanted(smooths[0], smooths[1], mask)
    leading = sides[0 if wanted[0] else 1][1]
    stored = leading.dtype
    (sums,) = launch(call, "AddRmsNormDynamicQuant", (x, x2, gamma, *smooths, beta), (total.dtype, total.shape))
    made: list[tuple[Interim, Interim]] = []
    for is_set, (_, y, scale) in zip(wanted, sides, strict=True):
        codes = call.record_result(element_dtype(stored), x.shape) if is_set else call.record_result(stored, (1,))
        made.append((codes, call.record_result(scale.dtype, scale.shape if is_set else (1,))))
        require_copyable(made[-1][1], scale)
        if not (is_set and stored is DType.INT32):
            require_copyable(codes, y)
    with lacking_kernel_unnoticed():
        checks.require_one_dtype(call, _VALUES, x, x2, total, *present(gamma, beta, *smooths))
        checks.require_supported(call, FLOAT_ALONE, *(scale for _, _, scale in sides))
        checks.require_dtype_in(call, "the codes' dtype", stored, _CODES)
    with unchecked():
        require_axes(x, 2 if call.chip.is_950 else 1)
        _require_rows(x, gamma, beta, *smooths)
        for each in (x2, total):
            checks.require_shape(each, x.shape)
        if not call.chip.is_950:
            _require_positive(epsilon)
        if mask is None and smooths[1] and not smooths[0]:
            raise invalid("smoothScale2Optional is given without smoothScale1Optional")
        for is_set, (_, y, scale) in zip(wanted, sides, strict=True):
            if is_set:
                require_codes_shape(y, x)
                require_size(math.prod(x.shape[:-1]), scale)
    added = call.read(x) + call.read(x2)
    values = added if x.is_empty else _normalised(call, added, gamma, beta, epsilon)[0]
    for is_set, (smooth, *outputs), results in zip(wanted, sides, made, strict=True):
        unused = [full((1,), 0, DType.FLOAT).to(out.dtype) for out in outputs]
        written = by_rows(call, values, smooth, element_dtype(stored)) if is_set else unused
        for out, part, result in zip(outputs, written, results, strict=True):
            copy_out(call, out, part, result)
        if is_set and outputs[0] is leading:  # so that the sum joins its kernel
            call.write(total, added, made=sums)


@operator(
    "RmsNormDynamicQuant(Tensor x, Tensor gamma, Tensor? smoothScalesOptional, Tensor? betaOptional, "
    "double epsilon = 1e-6, int64_t dstType = 2, out const Tensor yOut, out const Tensor scaleOut)",
    "nn/rms_norm_dynamic_quant",
    {"x gamma smoothScalesOptional betaOptional": _BEFORE_950, "yOut": ByChip("INT8"), "scaleOut": FLOAT_ALONE},
    results=lambda x, *others: [(DType.INT8, x.shape), (DType.FLOAT, x.shape[:-1])],
    step=Step("RmsNormDynamicQuant", Core.AICORE),
)
def rms_norm_dynamic_quant(
    call: Composer,
    x: Operand,
    gamma: Operand,
    smooth: Operand | None,
    beta: Operand | None,
    epsilon: float,
    number: int,
    y: Operand,
    scale: Operand,
) -> None:
    """DynamicQuant of `RmsNorm(x) + betaOptional` over the last axis, for the A2 and the A3."""
    checks.require_kernel(call, _BEFORE_950, "an A2 or an A3")
    checks.require_one_dtype(call, _BEFORE_950, x, gamma, *present(smooth, beta))
    for takes, each in ((ByChip("INT8"), y), (FLOAT_ALONE, scale)):
        checks.require_supported(call, takes, each)
    if y.is_empty and scale.is_empty:
        return
    with checks.during_tiling():
        _require_positive(epsilon)
        _require_rows(x, gamma, smooth, beta)
        for each, shape in ((y, x.shape), (scale, x.shape[:-1])):
            checks.require_shape(each, shape)
        if x.is_empty:
            raise invalid(f"x has shape {list(x.shape)}, but must not be empty unless both outputs are")
    values, _ = _normalised(call, call.read(x), gamma, beta, epsilon)
    for out, result in zip((y, scale), by_rows(call, values, smooth, y.dtype), strict=True):
        call.write(out, result)


def _declare_micro(name: str, stem: str, addends: list[str], doc: str) -> None:
    count = len(addends)

    def results(*arguments: Any) -> Results:
        x, (*_, number, has_rstd) = arguments[0], arguments
        rstd = (DType.FLOAT, statistic_shape(x, 1)) if has_rstd else None
        sums = [(x.dtype, x.shape)] * (count - 1)
        return [(DType(number), x.shape), *sums, (DType.FLOAT8_E8M0, paired_shape(x.shape)), rstd]

    def compose(call: Composer, *arguments: Any) -> None:
        x, *others = arguments[:count]
        gamma, beta, epsilon, algorithm, mode, number, has_rstd, y, *sums, scales, rstd = arguments[count:]
        rstd = require_output("rstdOut", rstd, has_rstd)
        if 0 in x.shape[: max(x.rank - gamma.rank, 0)]:
            return
        beta = None if others and beta and beta.is_empty else beta
        with refusing_with(kernel_refused):
            checks.require_one_dtype(call, HALVES_ON_950, x, *others, *sums)
            require_float_or_like(x, gamma)
            checks.require_supported(call, MICRO_CODES, y)
            require_among("scaleAlg", algorithm, (0, 1))
            rule = micro_rule(y, number, mode, algorithm)
            require_axes(x, 1, MOST_MICRO_AXES)
            _require_rows(x, gamma)
            require_codes_shape(y, x)
            likes = [(x.dtype, x.shape, each) for each in others + sums] + [(gamma.dtype, gamma.shape, beta)]
            likes += [(DType.FLOAT8_E8M0, paired_shape(x.shape), scales), (DType.FLOAT, statistic_shape(x, 1), rstd)]
            for like in likes:
                require_like(*like)
        outputs = [y, *sums, scales, *present(rstd)]
        made = launch(call, name, (x, *others, gamma, beta), *((out.dtype, out.shape) for out in outputs))
        if x.is_empty:
            return call.write(rstd, full((), math.nan, DType.FLOAT), made=made[-1]) if rstd else None
        total = call.read(x) + call.read(others[0]) if others else call.read(x)
        values, scale = _normalised(call, total, gamma, beta, epsilon)
        codes, exponents = micro_scaled(values.to(x.dtype).stored().to(DType.FLOAT), y.dtype, rule=rule)
        for out, written, result in zip(outputs, (codes, *[total] * len(sums), exponents, scale), made, strict=False):
            call.write(out, written, made=result)

    inputs, sum_name = ", ".join(f"Tensor {each}" for each in addends), ["xOut"] * (count - 1)
    outputs = ", ".join(f"out Tensor {each}" for each in ("yOut", *sum_name, "mxscaleOut"))
    operator(
        f"{name}({inputs}, Tensor gamma, Tensor? beta, double epsilon = 1e-6, int64_t scaleAlg = 0, "
        f"mut char*? roundMode, int64_t dstType = 40, bool outputRstd = false, {outputs}, out Tensor? rstdOut)",
        f"nn/{stem}",
        {
            " ".join(addends + sum_name): HALVES_ON_950,
            "gamma beta": ByChip("FLOAT FLOAT16 BF16"),
            "yOut": MICRO_CODES,
            "mxscaleOut": EXPONENTS,
            "rstdOut": FLOAT_ALONE,
        },
        results=results,
        step=None,
        doc=doc,
    )(compose)


_declare_micro(
    "RmsNormDynamicMxQuant",
    "rms_norm_dynamic_mx_quant",
    ["x"],
    "DynamicMxQuant of `RmsNorm(x) + beta` over the last axis, which is first rounded to the dtype of `x`.",
)
_declare_micro(
    "AddRmsNormDynamicMxQuant",
    "add_rms_norm_dynamic_mx_quant",
    ["x1", "x2"],
    "RmsNormDynamicMxQuant of `x1 + x2`, which is written to `xOut` too.",
)
