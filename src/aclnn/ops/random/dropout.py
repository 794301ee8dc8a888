"""Dropout. Its mask has a bit for each element, the lowest of a byte first, in whole groups of 128. A 1 keeps it."""

import math
import sys
from functools import reduce
from operator import or_
from typing import Any

from aclnn.core.chips import ByChip, Chip
from aclnn.core.dtypes import DType, log_name
from aclnn.core.scalar import rounded
from aclnn.core.spec import Shape
from aclnn.core.status import invalid, undefined
from aclnn.core.symbolic.symbols import opaque
from aclnn.ir.array import Array, full
from aclnn.ir.formulas import where
from aclnn.ir.structure import take
from aclnn.level0.moves import as_given, contiguous, in_output
from aclnn.ops import Composer, Core, Interim, Operand, Step, checks, kernels, require_copyable, step_failed
from aclnn.ops.declaration import Results, operator
from aclnn.ops.failures import lacks_kernel
from aclnn.ops.promotion import require_result_fits
from aclnn.ops.random import routes, seeding
from aclnn.ops.random.philox import places
from aclnn.ops.random.seeding import State, draws_of, require_probability, seeded
from aclnn.ops.terms import HALVES, Family

_VALUES, _MASKS = ByChip("FLOAT FLOAT16", from_a2="BF16"), ByChip("UINT8")
_WITHOUT_950 = ByChip("FLOAT FLOAT16", from_a2="BF16", not_on_950="BF16")
_ONLY_950 = ByChip("", on_950="FLOAT FLOAT16 BF16")
DO_MASK = Step("DropoutDoMask", Core.AICORE, "DropOutDoMask")
UNIT_MASK = Step("DSAGenBitMask", Core.AICORE)
_MASK = Step("StatelessDropoutGenMask", ByChip("", on_950="UINT8"), "StatelessDropOutGenMask")
_FUSED = Step("DropoutV3", Core.AICORE, "DropOutV3")
_SEEDS = "int64_t seed, int64_t offset = 0"
_BITS = "The mask has a bit for each element, the lowest of a byte first, in groups of 16 bytes. A 1 keeps the element."


def mask_bytes(size: int) -> int:
    return (size + 127) // 128 * 16 if size >= -127 else -(-(size + 127) // 128) * 16  # C divides towards zero


def _wrapped(size: int) -> int:
    """As 64 bits hold it."""
    return size if abs(size) < 2**63 else (size + 2**63) % 2**64 - 2**63


def is_about(p: float, end: int) -> bool:
    return abs(p - end) <= sys.float_info.epsilon


def _require_mask_size(mask: Operand, size: int, *, may_be_longer: bool = False) -> None:
    if mask.size < mask_bytes(size) or (mask.size > mask_bytes(size) and not may_be_longer):
        raise invalid(f"{mask.name} has {mask.size} bytes, but {size} elements take {mask_bytes(size)}")


def _require_operands(call: Composer, takes: ByChip, x: Operand, mask: Operand, out: Operand) -> None:
    require_result_fits(x.dtype, out)
    checks.require_supported(call, takes, x)
    checks.require_supported(call, _MASKS, mask)
    checks.require_rank_at_most(call, checks.MOST_AXES, x)
    checks.require_shape(out, x.shape)


@opaque
def _least_kept_word(p: float) -> int:
    return min(round(p * 2**32), 2**32 - 1) if p > 0 else 0


def _random_mask(call: Composer, state: State, size: int, p: float) -> Array:
    """Two counters give the eight words that decide a byte."""
    draws, place = draws_of(call, state), places((size,)) * 2
    words, least = (*draws.words(place), *draws.words(place + 1)), full((), _least_kept_word(p), DType.UINT32)
    bits = (where(word >= least, full((), 1 << bit, DType.UINT32), 0) for bit, word in enumerate(words))
    return reduce(or_, bits).to(DType.UINT8)


def _is_set(mask: Array, shape: Shape) -> Array:
    place = places(shape)
    byte = take(mask.reshape([mask.size]), 0, place >> 3).to(DType.INT32)
    return (byte >> (place.to(DType.INT32) & 7) & 1).equals(1)


def _masked(scaled: Array, mask: Array) -> Array:
    return where(_is_set(mask, scaled.shape), scaled, 0)


def kept(call: Composer, state: State, shape: Shape, p: float) -> Array:
    """True for the elements that DropoutGenMask would keep."""
    if is_about(p, 0) or is_about(p, 1):
        return full(shape, p < 0.5, DType.BOOL)
    mask = _random_mask(call, state, mask_bytes(math.prod(shape)), rounded(p, DType.FLOAT))
    return _is_set(mask.stored(), shape)


def _write_dropped(call: Composer, x: Operand, mask: Array, p: float, out: Operand, *reads: Interim) -> None:
    """`reads` are a card's input and mask."""
    call.keep_strides(x)
    if is_about(p, 0):
        values, made = call.view(x), reads[0]
    elif is_about(p, 1):
        values, made = full(x.shape, 0, x.dtype), call.record(kernels.ZEROS_LIKE, reads[0])
    else:
        values, made = _masked(call.read(x) / rounded(1 - p, x.dtype), mask), call.record(DO_MASK, *reads)
    call.write(out, values, x.dtype, made=made)


def _apply_mask(call: Composer, x: Operand, mask: Operand, p: float, out: Operand) -> None:
    _write_dropped(call, x, Array(mask.node), p, out, contiguous(call, x), contiguous(call, mask))


def _write_even_mask(call: Composer, out: Operand, *, keeps: bool) -> None:
    call.launch(kernels.FILL, DType.INT8, made := in_output(out))
    call.write(out, full(out.shape, 255 if keeps else 0, DType.UINT8), made=made)


def _record_mask(call: Composer, step: Step, out: Operand, *reads: Interim) -> Interim:
    return call.record(step, *reads, dtype=DType.UINT8, shape=(out.size,), by=DType.UINT8)


def _record_mask_in_output(call: Composer, out: Operand) -> Interim:
    call.launch(UNIT_MASK, DType.UINT8, made := in_output(out))
    return made


def _generate(
    call: Composer, shape: tuple[int, ...], p: float, state: State, held_as: DType | None, out: Operand
) -> None:
    """Without `held_as`, a generator unit takes `p` as FLOAT, and writes straight into `out`."""
    checks.require_supported(call, _MASKS, out)
    require_probability("prob", p)
    _require_mask_size(out, _wrapped(size := math.prod(shape)))
    if out.is_empty:
        return
    if size != _wrapped(size):
        raise undefined(f"shape is {list(shape)}, whose size is beyond 63 bits")
    if is_about(p, 0) or is_about(p, 1):
        return _write_even_mask(call, out, keeps=p < 0.5)
    if uses_unit := seeding.has_generator_unit(call.chip) or (call.chip.is_before_a2 and len(state) > 2):
        if held_as is not None and held_as not in (DType.FLOAT, *HALVES):
            raise step_failed(f"probDataType is {log_name(held_as)}, but must be DT_FLOAT, DT_FLOAT16 or DT_BFLOAT16")
        p = rounded(p, DType.FLOAT if held_as is None else held_as)
    mask = _random_mask(call, state, out.size, p)
    if not uses_unit:
        made = _record_mask(call, _MASK, out, *routes.seeds(call, state))
    elif held_as is None:
        made = _record_mask_in_output(call, out)
    else:
        made = _record_mask(call, UNIT_MASK, out, *routes.seeds_of_unit(call, state))
        if call.chip.is_before_a2:
            lacks_kernel(call, UNIT_MASK.name, held_as)
    require_copyable(made, out)
    return call.write(out, mask, made=made)


def _mask_results(shape: tuple[int, ...], *rest: Any) -> Results:
    return [(DType.UINT8, (max(mask_bytes(math.prod(shape)), 0),))]


@seeded(
    f"DropoutGenMask(IntArray shape, double prob, {_SEEDS}, out Tensor out)",
    "math/dropout_gen_mask",
    {"out": _MASKS},
    results=_mask_results,
    doc=f"A mask that drops each element of a shape with the probability `prob`.\n\n{_BITS}",
)
def gen_mask(call: Composer, shape: tuple[int, ...], p: float, seed: int, offset: int, out: Operand) -> None:
    _generate(call, shape, p, (seed, offset), None, out)


@seeded(
    f'DropoutGenMaskV2(IntArray shape, double prob, {_SEEDS}, DataType probDataType = "FLOAT", out Tensor out)',
    "math/dropout_gen_mask",
    {"out": _MASKS},
    on_device=True,
    checks_nulls=False,
    results=_mask_results,
    doc=f"As DropoutGenMask, but A2 and A3 round `prob` to `probDataType`.\n\n{_BITS}",
)
def gen_mask_v2(call: Composer, shape: tuple[int, ...], p: float, *rest: Any) -> None:
    *state, held_as, out = rest
    _generate(call, shape, p, state, held_as, out)


@operator(
    "DropoutDoMask(Tensor self, Tensor mask, double prob, out Tensor out)",
    "math/dropout_do_mask",
    {"self": _VALUES, "mask": _MASKS},
    step=None,
    doc=f"Zeroes what a mask drops, and divides the rest by `1 - prob`, rounded to the dtype of `self`.\n\n{_BITS}",
)
def do_mask(call: Composer, x: Operand, mask: Operand, p: float, out: Operand) -> None:
    if x.is_empty or mask.is_empty:
        return
    _require_operands(call, _VALUES, x, mask, out)
    require_probability("prob", p)
    _require_mask_size(mask, x.size, may_be_longer=True)
    _apply_mask(call, x, mask, p, out)


@operator(
    "DropoutBackward(Tensor gradOutput, Tensor mask, double scale, out Tensor out)",
    "math/dropout_backward",
    {"gradOutput": _VALUES, "mask": _MASKS},
    step=None,
)
def dropout_backward(call: Composer, grad: Operand, mask: Operand, scale: float, out: Operand) -> None:
    """The gradient of Dropout: DropoutDoMask, with `scale` for `1 / (1 - prob)`."""
    _require_operands(call, _VALUES, grad, mask, out)
    p = 1 if is_about(scale, 0) else 1 - 1 / scale
    if p < 0 or p > 1:
        raise invalid(f"scale is {scale}, but must be 0, or at least 1")
    _require_mask_size(mask, grad.size)
    if not grad.is_empty:
        _apply_mask(call, grad, mask, p, out)


def _both_results(x: Operand, *rest: Any) -> Results:
    return [(x.dtype, x.shape), *_mask_results(x.shape)]


@seeded(
    f"Dropout(Tensor input, double p = 0.5, bool train = true, {_SEEDS}, out Tensor out, out Tensor maskOut)",
    "math/dropout",
    {"input": _WITHOUT_950, "maskOut": _MASKS},
    results=_both_results,
    step=None,
)
def dropout(call: Composer, x: Operand, p: float, train: bool, *rest: Any) -> None:
    """DropoutGenMask and DropoutDoMask in one call.

    Outside training it copies the input. Then, and where `p` is 0 or 1, the mask is left unwritten.
    """
    *state, out, mask_out = rest
    _require_operands(call, _WITHOUT_950, x, mask_out, out)
    require_probability("p", p)
    _require_mask_size(mask_out, x.size)
    if x.is_empty:
        return
    mask = _random_mask(call, state, mask_out.size, p).stored()
    is_drawn, made = train and p not in (0, 1), as_given(mask_out)
    if is_drawn and call.chip.family is Family.A2:  # an A3 has the generator unit too, but CANN does not use it here
        made = _record_mask_in_output(call, mask_out)
    elif is_drawn:
        made = _record_mask(call, _MASK, mask_out)
    _write_dropped(call, x, mask, p if train else 0, out, contiguous(call, x), made)
    if is_drawn:
        require_copyable(made, mask_out)
        call.write(mask_out, mask, made=made)


@seeded(
    f"DropoutV3(Tensor input, Tensor? optionalNoiseShape, double p = 0.5, {_SEEDS}, out Tensor out, "
    "out Tensor maskOut)",
    "math/dropout_v3",
    {"input": _VALUES, "maskOut": _MASKS},
    results=_both_results,
    step=None,
    doc="Zeroes each element with the probability `p`, divides the rest by `1 - p`, and gives the mask too.\n\n"
    f"{_BITS} `optionalNoiseShape` must be null. Only the 950 has the kernel: on any other chip, the call passes with "
    "a warning.",
)
def dropout_v3(call: Composer, x: Operand, noise_shape: Operand | None, p: float, *rest: Any) -> None:
    *state, out, mask_out = rest
    _require_operands(call, _VALUES, x, mask_out, out)
    if noise_shape:
        raise invalid("optionalNoiseShape is given, but must be null")
    require_probability("p", p)
    _require_mask_size(mask_out, x.size)
    if x.is_empty:
        return
    given = contiguous(call, x)
    call.keep_strides(x)
    if p in (0, 1):
        made = call.record(kernels.ZEROS_LIKE, given) if p else given
        call.write(out, full(x.shape, 0, x.dtype) if p else call.view(x), x.dtype, made=made)
        return _write_even_mask(call, mask_out, keeps=not p)
    if call.chip.is_950:
        seeding.expect_whole_counter(call, state[1])
    else:
        lacks_kernel(call, _FUSED.kernel, x.dtype)
    mask = _random_mask(call, state, mask_out.size, p).stored()
    call.write(out, _masked(call.read(x) * (1 / (1 - p)), mask), x.dtype, made=call.record(_FUSED, given))
    return call.write(mask_out, mask, made=in_output(mask_out))


def _require_950(chip: Chip, *arguments: object) -> None:
    if not chip.is_950:
        raise invalid(f"{chip.name} does not have this operator")


@operator(
    "DropoutV3Grad(Tensor gradY, Tensor mask, double scale, out Tensor gradX)",
    "math/dropout_v3_grad",
    {"gradY": _ONLY_950, "mask": _MASKS},
    step=Step("DropoutV3Grad", Core.AICORE, "DropOutV3Grad"),
    before_nulls=_require_950,
)
def dropout_v3_grad(call: Composer, grad: Operand, mask: Operand, scale: float, out: Operand) -> None:
    """The gradient of DropoutV3: zeroes what the mask drops, and multiplies the rest by `scale`."""
    _require_operands(call, _ONLY_950, grad, mask, out)
    _require_mask_size(mask, grad.size)
    if not grad.is_empty:
        call.write(out, _masked(call.read(grad) * scale, call.view(mask)), grad.dtype)
