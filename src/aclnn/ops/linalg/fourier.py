"""aclStft and aclRfft1D, the two operators whose names lack the "nn"."""

import math
from typing import Any

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import cos, from_parts, iota, minimum, sin
from aclnn.ir.structure import concatenate, matmul, padded
from aclnn.level0.moves import as_given, contiguous, reshaped, swapped
from aclnn.ops import (
    Composer,
    Core,
    Interim,
    Operand,
    Results,
    Step,
    checks,
    imply,
    invalid,
    kernels,
    operator,
    require_copyable,
    undefined,
)
from aclnn.ops.implied import Implied
from aclnn.ops.terms import COMPLEX_PART, ByChip, Chip, DType, Format, Kind, Shape, resized

_SIGNALS, _FLOAT = ByChip("", from_a2="FLOAT DOUBLE COMPLEX64 COMPLEX128"), ByChip("", from_a2="FLOAT")
_WHOLE = {DType.FLOAT: DType.COMPLEX64, DType.DOUBLE: DType.COMPLEX128}
_LARGEST_RADIX = 32
_LONGEST_RFFT = 1 << 18
_NORM_POWERS = {1: 0, 2: -1, 3: -0.5}
_MOST_TABLE_BYTES, _MOST_WORKING_BYTES = 500 << 20, 35 << 30  # for aclStft on the AI Core
_STFT, _RFFT = Step("Stft", Core.AICORE, "STFT"), Step("Rfft1D", Core.AICORE)


def _turned(counts: Array, whole: int) -> Array:
    """exp(-2πi * counts / whole). The integers are reduced first, so that the angle is accurate."""
    angles = (counts - counts / whole * whole).to(DType.DOUBLE) * (-2 * math.pi / whole)
    return from_parts(cos(angles), sin(angles)).stored()


def _conjugate(x: Array) -> Array:
    return from_parts(x.real, -x.imag)


def _spectra(rows: Array) -> Array:
    """The discrete Fourier transform of each row of a COMPLEX128 matrix, by Cooley and Tukey's splitting."""
    count, size = rows.shape
    if size == 1:
        return rows
    radix = next(each for each in range(_LARGEST_RADIX, 0, -1) if size % each == 0)
    if radix == 1:
        return _by_convolution(rows)
    rest, places = size // radix, iota((radix,), 0)
    x, turns = rows.stored().split(1, (radix, rest)).moved(1, 2), _turned(places.unsqueezed(1) * places, radix)
    a, b, c, d = (part.stored() for part in (x.real, x.imag, turns.real, turns.imag))
    inner = from_parts(matmul(a, c) - matmul(b, d), matmul(a, d) + matmul(b, c))
    inner = inner * _turned(iota((rest, 1), 0) * places, size) if rest > 1 else inner
    outer = _spectra(inner.moved(1, 2).reshape((count * radix, rest)))
    return outer.split(0, (count, radix)).moved(1, 2).reshape((count, size))


def _by_convolution(rows: Array) -> Array:
    """Bluestein's way, for a length with no small factor."""
    size = rows.shape[1]
    longer = 1 << (2 * size).bit_length()
    distances = minimum(iota((1, longer), 1), longer - iota((1, longer), 1))
    chirp = _turned(distances * distances, 2 * size)
    front = chirp.sliced(1, 0, size)
    product = _spectra(padded(rows * front, 1, 0, longer - size)) * _spectra(_conjugate(chirp)).stored()
    return _conjugate(_spectra(_conjugate(product))).sliced(1, 0, size) * front * (1 / longer)


def _transformed(x: Array, kept: int, factor: float) -> Array:
    """Along the last axis: the first `kept` frequencies, times `factor`."""
    rows = x.to(DType.COMPLEX128).reshape((math.prod(x.shape[:-1]), x.shape[-1]))
    spectra = _spectra(rows).reshape(x.shape).sliced(-1, 0, kept)
    return from_parts(spectra.real * factor, spectra.imag * factor)


def _in_pairs(x: Array) -> Array:
    return concatenate([x.real.unsqueezed(-1), x.imag.unsqueezed(-1)], -1)


def _require_chip(chip: Chip, *arguments: object) -> None:
    if chip.is_before_a2:
        raise invalid(f"{chip.name} does not have this operator")


def _stft_result(x: Operand, size: int, hop: int, is_one_sided: bool, is_complex: bool) -> tuple[DType, Shape]:
    batch = x.shape[:-1] if x.shape[0] else ()  # CANN takes an empty batch for none
    shape = (*batch, size // 2 + 1 if is_one_sided else size, (x.shape[-1] - size) // hop + 1)
    return (_WHOLE.get(x.dtype, x.dtype), shape) if is_complex else (COMPLEX_PART.get(x.dtype, x.dtype), (*shape, 2))


def _stft_route(call: Composer, x: Operand, window: Operand | None, out: Operand, *options: Any) -> Interim:
    """The AI Core multiplies the frames with a table, whose rows are padded to whole blocks."""
    size, hop, length, *flags = options
    is_tuned = (size, hop, *flags) == (400, 160, False, True, False)
    kept, frames = out.shape[x.rank - 1 : x.rank + 1]
    width, batch = size + -size % (8 if is_tuned else 32), math.prod(x.shape[:-1])
    working_bytes = 4 * batch * (x.shape[-1] + frames * (4 * kept + width))
    fits = x.dtype is DType.FLOAT and 8 * kept * width <= _MOST_TABLE_BYTES and working_bytes <= _MOST_WORKING_BYTES
    signal, weights = contiguous(call, x), [as_given(window)] if window else []
    if fits and length < width:
        weights = weights or [call.record(kernels.ONES_LIKE, dtype=x.dtype, shape=(length,))]
        weights = [call.record(kernels.PAD, *weights, shape=(width,))]
    if fits and is_tuned and weights:
        weights = [call.record(kernels.MUL, *weights, shape=(2, kept, width))]
    return call.record(_STFT.only_if(fits), signal, *weights, dtype=out.dtype, shape=out.shape)


@operator(
    """aclStft(Tensor self, Tensor? windowOptional, out Tensor out, int64_t nFft, int64_t hopLength, int64_t winLength,
    bool normalized = false, bool onesided = true, bool returnComplex = true)""",
    "math/stft",
    _SIGNALS,
    results=lambda x, _, size, hop, length, is_normalised, *options: [_stft_result(x, size, hop, *options)],
    step=None,
    before_nulls=_require_chip,
)
def stft(call: Composer, x: Operand, window: Operand | None, out: Operand, *options: Any) -> None:
    """The Fourier transform of each frame of a signal, or of a batch of signals: by frequency, then by frame.

    Its C name is `aclStft`. The window, or else `winLength` ones, lies in the middle of the frame. Without
    `returnComplex`, a last axis holds the real and imaginary parts. A card ignores the window's strides; we do not.
    """
    size, hop, length, is_normalised, is_one_sided, is_complex = options
    checks.require_one_dtype(call, _SIGNALS, x, *filter(None, [window]))
    checks.require_supported(call, _SIGNALS, out)
    checks.require_format(x, Format.ND)
    checks.require_rank(x, 1, 2)
    if not 0 < length <= size <= x.shape[-1]:
        given = f"winLength is {length}, nFft is {size} and a signal has {x.shape[-1]} elements"
        raise invalid(f"{given}, but each must be positive and at most the next")
    if hop <= 0:
        raise invalid(f"hopLength is {hop}, but must be positive")
    if window:
        checks.require_shape(window, (length if length < size else window.size,))
    if is_one_sided and x.dtype.kind is Kind.COMPLEX:
        raise invalid("onesided is set, but self is complex")
    dtype, shape = _stft_result(x, size, hop, is_one_sided, is_complex)
    checks.require_shape(out, shape)
    if x.is_empty:
        return
    require_copyable(full(shape, 0, dtype), out)
    if window and window.size != length:
        raise undefined(f"windowOptional has {window.size} elements, but winLength is {length}")
    if window and not window.spec.is_contiguous:
        call.depart("windowOptional is not contiguous, and a card reads it as if it were")
    made = _stft_route(call, x, window, out, *options)
    kept, frames = shape[x.rank - 1 : x.rank + 1]
    wide = DType.COMPLEX128 if x.dtype.kind is Kind.COMPLEX else DType.DOUBLE
    weights, left = Array(window.node).to(wide) if window else full((length,), 1, wide), (size - length) // 2
    signal = Array(x.node).sliced(-1, left, None).windows(-1, frames, length, hop).to(wide) * weights
    spectra = _transformed(padded(signal, -1, left, size - length - left), kept, size**-0.5 if is_normalised else 1)
    spectra = spectra.moved(-1, -2)
    call.write(out, spectra if is_complex else _in_pairs(spectra), made=made)


imply(
    stft,
    hop_length=Implied("`n_fft // 4`", lambda given: given.n_fft // 4),
    win_length=Implied("`n_fft`", lambda given: given.n_fft),
)


def _rfft_route(call: Composer, x: Interim, axis: int, size: int) -> Interim:
    """A card cuts or pads all signals at once, with their elements as the outer axis."""
    rank, length = len(x.shape), x.shape[axis]
    signals = swapped(call, x, axis, -1) if rank > 1 else x
    shape, count = signals.shape[:-1], x.size // length
    columns = swapped(call, reshaped(signals, (count, length)), 0, 1)
    if size < length:
        signals = swapped(call, call.record_move("Slice", columns, (size, count)), 0, 1)
    elif size > length:
        signals = swapped(call, call.record(kernels.PAD_WITH_ZEROS, columns, shape=(size, count)), 0, 1)
    spectra = call.record(_RFFT, signals, shape=(*shape, size // 2 + 1, 2))
    return swapped(call, spectra, axis, -2) if rank > 1 else spectra


def _rfft_results(x: Operand, size: int, dim: int, norm: object) -> Results:
    size = x.shape[dim] if size == -1 else max(size, 0)
    return [(x.dtype, (*resized(x.shape, dim % x.rank, size // 2 + 1), 2))]


@operator(
    "aclRfft1D(Tensor self, int64_t n, int64_t dim = -1, int64_t norm = 1, out Tensor out)",
    "math/rfft1d",
    _FLOAT,
    results=_rfft_results,
    step=None,
    before_nulls=_require_chip,
)
def rfft(call: Composer, x: Operand, size: int, dim: int, norm: int, out: Operand) -> None:
    """The Fourier transform of real values, cut or padded to `n` along `dim`, with the two parts along a last axis.

    Its C name is `aclRfft1D`. `norm` 1 leaves the sums as they are, 2 divides them by `n`, and 3 by its square root.
    CANN's checks let an `n` of -1 through, but it does not stand for the length of the axis.
    """
    if x.is_empty:
        return
    checks.require_supported(call, _FLOAT, x)
    checks.require_rank(x, *range(1, 8))
    if not (0 < size <= _LONGEST_RFFT or size == -1):
        raise invalid(f"n is {size}, but must be from 1 to {_LONGEST_RFFT}, or -1")
    if norm not in _NORM_POWERS:
        raise invalid(f"norm is {norm}, but must be 1, 2 or 3")
    axis = checks.axis_of("dim", dim, x)
    held = contiguous(call, x)
    checks.require_shape(out, (*resized(x.shape, axis, max(size, 0) // 2 + 1), 2))
    require_copyable(full(out.shape, 0, x.dtype), out)
    if size == -1:
        raise undefined("n is -1, which is no length")
    made = _rfft_route(call, held, axis, size)
    signal = Array(x.node).moved(axis, -1).sliced(-1, 0, size)
    spectra = _transformed(padded(signal, -1, 0, size - signal.shape[-1]), size // 2 + 1, size ** _NORM_POWERS[norm])
    call.write(out, _in_pairs(spectra.moved(-1, axis)).to(DType.FLOAT), made=made)


imply(rfft, n=Implied("the size of `x` along `dim`", lambda given: given.x.shape[given.dim]))
