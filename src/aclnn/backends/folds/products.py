"""Long products."""

from collections.abc import Sequence
from typing import NamedTuple

from aclnn.backends.builder import Function, Type, Value, floating, integer
from aclnn.backends.folds.fold import Fold, Words
from aclnn.backends.folds.sums import error_of_sum
from aclnn.backends.machine import Machine
from aclnn.core.undisturbed import undisturbed

FLOATS_IN_A_DOUBLE = 8  # the product of so many normal FLOATs is a normal DOUBLE

_SAFE_RANGE = 2.0**900  # leaves room for a rounding error below, and for one more factor above
_MANTISSA_BITS = {32: 23, 64: 52}
_BIAS = {32: 127, 64: 1023}


class WideProduct(Fold):
    """FLOAT parts. A total has them as DOUBLEs near 1, and then a power of two, so only the result can overflow.

    Even a run is in DOUBLE. The product of two FLOATs near 1 often lies just off a tie, and mostly on the same side.
    """

    run_length: int | None = FLOATS_IN_A_DOUBLE
    likely_run_length: int | None = 64

    @property
    def _digit_types(self) -> tuple[Type, ...]:
        return (self._real,) * (self.dtype.bits // 32)

    @property
    def run_types(self) -> tuple[Type, ...]:
        return self._digit_types

    @property
    def total_types(self) -> tuple[Type, ...]:
        return (*self._digit_types, integer(self._real.bits))

    def empty_run(self, code: Function, lanes: int) -> Words:
        return self.empty_total(code, lanes)[: len(self.run_types)]

    def empty_total(self, code: Function, lanes: int) -> Words:
        return tuple(code.constant(type.times(lanes), word == 0) for word, type in enumerate(self.total_types))

    def extended(self, run: Words, term: Value) -> Words:
        return self._times(run, self._widened(term))

    def is_sound(self, run: Words) -> Value:
        return self._is_within(run, _SAFE_RANGE)

    def _is_within(self, run: Words, most: float) -> Value:
        size = run[0].intrinsic("fabs")
        if self._is_complex:
            size += run[1].intrinsic("fabs")
        has_left = ~((size > 1 / most) & (size < most))
        return has_left.bitcast(integer(has_left.type.lanes)).equals(0)

    def absorbed(self, total: Words, run: Words) -> Words:
        return self.tidied((*self._times(total[:-1], run), total[-1]))

    def merged(self, a: Words, b: Words) -> Words:
        return (*self._times(a[:-1], b[:-1]), a[-1] + b[-1])

    def tidied(self, total: Words) -> Words:
        """Brings the larger part into [0.5, 1). Scaling leaves zeros, infinities and NaN what they are."""
        *digits, exponent = total
        largest = _power_of_two_in(digits[0])
        if self._is_complex:
            other = _power_of_two_in(digits[1])
            largest = (other > largest).select(other, largest)
        stored, bias = _MANTISSA_BITS[self._real.bits], _BIAS[self._real.bits]
        bits = (largest < 2.0 ** (bias - 2)).select(largest, 2.0 ** (bias - 2)).as_bits()
        scale = (bits.like(2 * bias - 1 << stored) - bits).as_float()
        return (*(word * scale for word in digits), exponent + ((bits >> stored) - (bias - 1)))

    def result(self, total: Words) -> Value:
        stored, bias = _MANTISSA_BITS[64], _BIAS[64]
        exponent = total[-1].resized(64, signed=True).max(-2 * (bias - 1)).min(2 * bias)
        half = exponent.shift_signed(1)
        first, second = ((step + bias << stored).as_float() for step in (half, exponent - half))
        return self._narrowed([part.cast("fpext", floating(64)) * first * second for part in self._parts(total[:-1])])

    def single_terms(self, terms: Value) -> list[Value]:
        return terms.split(1)

    def _parts(self, digits: Sequence[Value]) -> Sequence[Value]:
        return digits

    def _times(self, a: Words, b: Words) -> Words:
        if self._is_complex:
            return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]
        return (a[0] * b[0],)


class ShortProduct(WideProduct):
    """So few FLOATs that a single run holds whatever the result can."""

    run_length = likely_run_length = None

    @property
    def total_types(self) -> tuple[Type, ...]:
        return self.run_types

    def absorbed(self, total: Words, run: Words) -> Words:
        return run

    def merged(self, a: Words, b: Words) -> Words:
        return self._times(a, b)

    def tidied(self, total: Words) -> Words:
        return total

    def result(self, total: Words) -> Value:
        return self._narrowed(total)

    def is_sound(self, run: Words) -> Value:
        """Tried on a longer row: whether no product of these lanes can leave the range."""
        return self._is_within(run, _SAFE_RANGE ** (1 / run[0].type.lanes))


class CoarseProduct(WideProduct):
    """For a result of 16 bits or fewer. FLOAT has the digits for that, and holds the product of 8 normal FLOAT16s."""

    likely_run_length = None
    _real = floating(32)
    _LARGEST_EXPONENT = 1 << 24  # far past any way back, and a few dozen of them still add up within 32 bits

    def tidied(self, total: Words) -> Words:
        digits, exponent = super().tidied(total)
        return digits, exponent.max(-self._LARGEST_EXPONENT).min(self._LARGEST_EXPONENT)


class CompensatedProduct(WideProduct):
    """DOUBLE parts. A total has each, then what rounding took from each, then a power of two. So has a run."""

    run_length = 16  # a subnormal factor is scaled to no less than 2^-53

    @property
    def run_types(self) -> tuple[Type, ...]:
        return self.total_types

    def extended(self, run: Words, term: Value) -> Words:
        *parts, exponent = self.tidied((*self._widened(term), run[-1]))
        return (*self._times(run[:-1], tuple(parts)), exponent)

    def extended_on_trial(self, run: Words, term: Value) -> Words:
        return (*self._times(run[:-1], self._widened(term)), run[-1])

    def absorbed(self, total: Words, run: Words) -> Words:
        return self.tidied(self.merged(total, run))

    def _parts(self, digits: Sequence[Value]) -> Sequence[Value]:
        count = len(digits) // 2
        pairs = zip(digits[:count], digits[count:], strict=True)
        # Beside an infinity the error is NaN, and no error may change a zero's sign.
        return [(error.intrinsic("fabs") > 0).select(part + error, part) for part, error in pairs]

    def _times(self, a: Words, b: Words) -> Words:
        """`b` may come without errors."""
        count = len(a) // 2

        def product(i: int, j: int) -> _Rounded:
            value, error = _full_product(a[i], b[j], self._machine)
            if len(b) > count:
                error = self._machine.multiply_add(a[i], b[count + j], error)
            return _Rounded(value, self._machine.multiply_add(a[count + i], b[j], error))

        if not self._is_complex:
            return product(0, 0)
        real, imaginary = product(0, 0).plus(product(1, 1).negated()), product(0, 1).plus(product(1, 0))
        return real.value, imaginary.value, real.error, imaginary.error


class _Rounded(NamedTuple):
    value: Value
    error: Value

    def negated(self) -> "_Rounded":
        return _Rounded(-self.value, -self.error)

    def plus(self, other: "_Rounded") -> "_Rounded":
        value = self.value + other.value
        return _Rounded(value, error_of_sum(self.value, other.value, value) + (self.error + other.error))


def _full_product(a: Value, b: Value, machine: Machine) -> tuple[Value, Value]:
    with undisturbed():
        from aclnn.backends.elementary.twofold import full_product

    return full_product(a, b, machine)


def _power_of_two_in(number: Value) -> Value:
    bits = number.type.bits
    return (number.as_bits() & 2 * _BIAS[bits] + 1 << _MANTISSA_BITS[bits]).as_float()
