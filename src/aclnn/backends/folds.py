"""How a long sum or product of floats stays close to the exact result.

Each lane folds a short *run* of terms in the cheapest way that is safe. The run then goes into a *total*, which has
digits and range to spare. Runs and totals are tuples of vectors, called words.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from aclnn.backends.arithmetic import folded_lanes, identity, lane_type
from aclnn.backends.builder import Function, Type, Value, Variable, floating, integer, interleaved
from aclnn.backends.machine import Machine
from aclnn.backends.operations import combine, complex_parts
from aclnn.core.dtypes import DType, Kind
from aclnn.core.undisturbed import undisturbed
from aclnn.ir.graph import Op

Words = tuple[Value, ...]

_FLOAT, _DOUBLE = floating(32), floating(64)
_MANTISSA_BITS = {32: 23, 64: 52}
_BIAS = {32: 127, 64: 1023}
_WITH_FLOAT_PARTS = DType.FLOAT, DType.COMPLEX64
_TERMS_IN_A_RUN = 16
_FLOATS_IN_A_DOUBLE = 8  # the product of so many normal FLOATs is a normal DOUBLE


class Fold:
    """The plain way: there is a single run, in the terms' dtype, and it is the total."""

    run_length: int | None = None
    _real = _DOUBLE  # of a total's parts

    def __init__(self, op: Op, dtype: DType, machine: Machine | None = None) -> None:
        self.op, self.dtype, self._machine = op, dtype, machine or Machine()
        self._is_complex = dtype.kind is Kind.COMPLEX
        self._part_bits = dtype.bits // 2 if self._is_complex else dtype.bits

    @property
    def run_types(self) -> tuple[Type, ...]:
        return (lane_type(self.dtype),)

    @property
    def total_types(self) -> tuple[Type, ...]:
        return self.run_types

    def empty_run(self, code: Function, lanes: int) -> Words:
        return (identity(code, self.op, self.dtype, lanes),)

    def empty_total(self, code: Function, lanes: int) -> Words:
        return self.empty_run(code, lanes)

    def extended(self, run: Words, term: Value) -> Words:
        return (combine(self.op, self.dtype, run[0], term),)

    def absorbed(self, total: Words, run: Words) -> Words:
        return run

    def merged(self, a: Words, b: Words) -> Words:
        """Of two totals. After some dozens of these, the total must be `tidied`."""
        return self.extended(a, b[0])

    def tidied(self, total: Words) -> Words:
        return total

    def result(self, total: Words) -> Value:
        return total[0]

    def single_terms(self, terms: Value) -> list[Value]:
        """Terms of one lane, which stand for all of these."""
        return [folded_lanes(self.op, self.dtype, terms)]

    def alone(self, term: Value) -> Words:
        """The total of this term and no other."""
        if self.run_length is None:
            return (term,)
        code, lanes = term.code, term.type.lanes
        return self.absorbed(self.empty_total(code, lanes), self.extended(self.empty_run(code, lanes), term))

    def across_lanes(self, total: Words) -> Words:
        while (lanes := total[0].type.lanes) > 1:
            total = self.merged(*zip(*(word.split(lanes // 2) for word in total), strict=True))
        return total

    def _widened(self, number: Value) -> Words:
        """Its parts, as a total has them."""
        parts = complex_parts(number) if self._is_complex else (number,)
        return tuple(part.as_float().cast("fpext", self._real) for part in parts)

    def _narrowed(self, parts: Sequence[Value]) -> Value:
        parts = [part.cast("fptrunc", floating(self._part_bits)) for part in parts]
        return interleaved(*parts).regrouped(self.dtype.bits) if self._is_complex else parts[0].as_bits()


class _WideSum(Fold):
    """FLOAT parts. A total has them as DOUBLEs."""

    run_length = _TERMS_IN_A_RUN

    @property
    def total_types(self) -> tuple[Type, ...]:
        return (_DOUBLE,) * (self.dtype.bits // 32)

    def empty_total(self, code: Function, lanes: int) -> Words:
        return tuple(code.constant(type.times(lanes), 0) for type in self.total_types)

    def absorbed(self, total: Words, run: Words) -> Words:
        return self.merged(total, self._widened(run[0]))

    def merged(self, a: Words, b: Words) -> Words:
        return tuple(x + y for x, y in zip(a, b, strict=True))

    def result(self, total: Words) -> Value:
        return self._narrowed(total)


class _CompensatedSum(_WideSum):
    """DOUBLE parts. A total has each of them, and then what rounding took from each."""

    def absorbed(self, total: Words, run: Words) -> Words:
        parts = self._widened(run[0])
        return self.merged(total, (*parts, *(part.like(-0.0) for part in parts)))

    def merged(self, a: Words, b: Words) -> Words:
        count = len(a) // 2
        sums = super().merged(a, b)
        errors = (_error_of_sum(a[part], b[part], sums[part]) + sums[count + part] for part in range(count))
        return (*sums[:count], *errors)

    def result(self, total: Words) -> Value:
        count = len(total) // 2
        pairs = zip(total[:count], total[count:], strict=True)
        # Beside an infinity the error is NaN, and means nothing.
        return self._narrowed([(_magnitude(error) < math.inf).select(part + error, part) for part, error in pairs])


class _WideProduct(Fold):
    """FLOAT parts. A total has them as DOUBLEs near 1, and then a power of two, so only the result can overflow.

    Even a run is in DOUBLE. The product of two FLOATs near 1 often lies just off a tie, and mostly on the same side.
    """

    run_length = _FLOATS_IN_A_DOUBLE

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
        return self._narrowed([part.cast("fpext", _DOUBLE) * first * second for part in self._parts(total[:-1])])

    def single_terms(self, terms: Value) -> list[Value]:
        return terms.split(1)

    def _parts(self, digits: Sequence[Value]) -> Sequence[Value]:
        return digits

    def _times(self, a: Words, b: Words) -> Words:
        if self._is_complex:
            return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]
        return (a[0] * b[0],)


class _CoarseProduct(_WideProduct):
    """For a result of 16 bits or fewer. FLOAT has the digits for that, and holds the product of 8 normal FLOAT16s."""

    _real = _FLOAT
    _LARGEST_EXPONENT = 1 << 24  # far past any way back, and a few dozen of them still add up within 32 bits

    def tidied(self, total: Words) -> Words:
        digits, exponent = super().tidied(total)
        return digits, exponent.max(-self._LARGEST_EXPONENT).min(self._LARGEST_EXPONENT)


class _CompensatedProduct(_WideProduct):
    """DOUBLE parts. A total has each, then what rounding took from each, then a power of two. So has a run."""

    run_length = _TERMS_IN_A_RUN  # a subnormal factor is scaled to no less than 2^-53

    @property
    def run_types(self) -> tuple[Type, ...]:
        return self.total_types

    def extended(self, run: Words, term: Value) -> Words:
        *parts, exponent = self.tidied((*self._widened(term), run[-1]))
        return (*self._times(run[:-1], tuple(parts)), exponent)

    def absorbed(self, total: Words, run: Words) -> Words:
        return self.tidied(self.merged(total, run))

    def _parts(self, digits: Sequence[Value]) -> Sequence[Value]:
        count = len(digits) // 2
        pairs = zip(digits[:count], digits[count:], strict=True)
        # Beside an infinity the error is NaN, and no error may change a zero's sign.
        return [(_magnitude(error) > 0).select(part + error, part) for part, error in pairs]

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
        return _Rounded(value, _error_of_sum(self.value, other.value, value) + (self.error + other.error))


def _error_of_sum(a: Value, b: Value, rounded: Value) -> Value:
    share_of_b = rounded - a
    return (a - (rounded - share_of_b)) + (b - share_of_b)


def _full_product(a: Value, b: Value, machine: Machine) -> tuple[Value, Value]:
    with undisturbed():
        from aclnn.backends.elementary.twofold import full_product

    return full_product(a, b, machine)


def _magnitude(number: Value) -> Value:
    return number.intrinsic("fabs")


def _power_of_two_in(number: Value) -> Value:
    bits = number.type.bits
    return (number.as_bits() & 2 * _BIAS[bits] + 1 << _MANTISSA_BITS[bits]).as_float()


def way_to_fold(op: Op, dtype: DType, terms: int, in_turn: int, stored_as: DType | None = None) -> type[Fold]:
    """No lane takes more than `in_turn` of the terms."""
    if dtype.kind not in (Kind.FLOAT, Kind.COMPLEX):
        return Fold
    if op is Op.ADD and in_turn > _TERMS_IN_A_RUN:
        return long_sum(dtype)
    if op is not Op.MULTIPLY or terms <= _FLOATS_IN_A_DOUBLE:
        return Fold
    if dtype is DType.FLOAT and stored_as and stored_as.bits <= 16:
        return _CoarseProduct
    return _WideProduct if dtype in _WITH_FLOAT_PARTS else _CompensatedProduct


def long_sum(dtype: DType) -> type[Fold]:
    return _WideSum if dtype in _WITH_FLOAT_PARTS else _CompensatedSum


def bytes_of(types: Sequence[Type]) -> int:
    return sum(type.bits for type in types) // 8


class Variables:
    def __init__(self, initial: Words) -> None:
        self._variables = [Variable(word) for word in initial]

    def get(self) -> Words:
        return tuple(variable.get() for variable in self._variables)

    def set(self, words: Words) -> None:
        for variable, word in zip(self._variables, words, strict=True):
            variable.set(word)


class Tally:
    """The runs and totals of some folds that take their terms in step."""

    def __init__(self, code: Function, folds: Sequence[Fold], lanes: int) -> None:
        self._code, self._folds, self.lanes = code, folds, lanes
        self.run_length = min((fold.run_length for fold in folds if fold.run_length), default=None)
        self._runs = [Variables(fold.empty_run(code, lanes)) for fold in folds]
        self._totals = [Variables(fold.empty_total(code, lanes)) for fold in folds]
        self._taken = Variable(code.i64(0))

    def make_room(self, terms: Value | int) -> None:
        """For so many more of each fold, which are at most a run."""
        if self.run_length is None:
            return
        self._taken.add(terms)
        with self._code.when(self._taken.get() > self.run_length):
            self._taken.set(terms)
            for fold, run, total in zip(self._folds, self._runs, self._totals, strict=True):
                if fold.run_length:
                    total.set(fold.absorbed(total.get(), run.get()))
                    run.set(fold.empty_run(self._code, self.lanes))

    def add(self, *terms: Value) -> None:
        for fold, run, term in zip(self._folds, self._runs, terms, strict=True):
            run.set(fold.extended(run.get(), term))

    def totals(self) -> list[Words]:
        each = zip(self._folds, self._runs, self._totals, strict=True)
        return [fold.absorbed(total.get(), run.get()) for fold, run, total in each]
