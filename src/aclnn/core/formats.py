"""Each floating-point format, described once. Kernels and printing both derive from these descriptions."""

import math
from dataclasses import dataclass
from enum import Enum, auto

from aclnn.core.lazy import lazy


class Specials(Enum):
    IEEE = auto()  # the top exponent holds infinity and the NaNs
    NAN_ONLY = auto()  # only the all-ones magnitude is NaN, and overflow gives it
    NONE = auto()  # every code is finite: overflow gives the largest value and NaN gives +0


@dataclass(frozen=True)
class BinaryFormat:
    """Sign, biased exponent and mantissa, with subnormals. Rounds to nearest, ties to even."""

    exponent_bits: int
    mantissa_bits: int
    bias: int
    specials: Specials = Specials.IEEE

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.mantissa_bits

    @property
    def magnitude_mask(self) -> int:
        return (1 << self.bits - 1) - 1

    @property
    def overflow_code(self) -> int:
        """The magnitude code of anything too large."""
        if self.specials is Specials.IEEE:
            return self.magnitude_mask >> self.mantissa_bits << self.mantissa_bits
        return self.magnitude_mask

    @property
    def nan_code(self) -> int:
        if self.specials is Specials.IEEE:
            return self.overflow_code | 1 << self.mantissa_bits - 1
        return self.magnitude_mask if self.specials is Specials.NAN_ONLY else 0

    @property
    def largest(self) -> float:
        return self.value(self.overflow_code - (self.specials is not Specials.NONE))

    def value(self, code: int) -> float:
        magnitude = code & self.magnitude_mask
        sign = 1.0 if magnitude == code else -1.0
        if self.specials is not Specials.NONE and magnitude >= self.overflow_code:
            is_infinite = self.specials is Specials.IEEE and magnitude == self.overflow_code
            return math.copysign(math.inf if is_infinite else math.nan, sign)
        exponent, mantissa = divmod(magnitude, 1 << self.mantissa_bits)
        significand = mantissa + (1 << self.mantissa_bits if exponent else 0)
        return sign * math.ldexp(significand, max(exponent, 1) - self.bias - self.mantissa_bits)


@dataclass(frozen=True)
class TaperedFormat:
    """Eight bits whose prefix trades mantissa for exponent. Rounds to nearest, ties away from zero.

    After the sign and a prefix come the exponent's sign, its magnitude without the leading one, and the mantissa.
    Codes below the first prefix are powers of two. There is one zero; the code of -0 is NaN.
    """

    fields: tuple[tuple[int, int, int], ...]  # first code, bits of the exponent with its sign, mantissa bits
    smallest_exponent: int
    infinity_code: int
    nan_code = 0x80
    bits = 8

    @lazy
    def magnitudes(self) -> tuple[float, ...]:
        """The value of each positive code, with infinity at its nominal value, which decides rounding."""
        values = [0.0] + [2.0 ** (self.smallest_exponent + code) for code in range(self.fields[0][0] - 1)]
        for _, exponent_bits, mantissa_bits in self.fields:
            sizes = range(1 << exponent_bits >> 1, 1 << exponent_bits)
            exponents = [*sizes, *(-size for size in sizes if size)]
            steps = 1 << mantissa_bits
            values += [2.0**exponent * (1 + step / steps) for exponent in exponents for step in range(steps)]
        return tuple(values)

    @property
    def largest(self) -> float:
        return sorted(self.magnitudes)[-2]

    def value(self, code: int) -> float:
        if code == self.nan_code:
            return math.nan
        magnitude = math.inf if code & 0x7F == self.infinity_code else self.magnitudes[code & 0x7F]
        return -magnitude if code & 0x80 else magnitude


FloatFormat = BinaryFormat | TaperedFormat

DOUBLE = BinaryFormat(11, 52, 1023)
SINGLE = BinaryFormat(8, 23, 127)
HALF = BinaryFormat(5, 10, 15)
BRAIN = BinaryFormat(8, 7, 127)
E5M2 = BinaryFormat(5, 2, 15)
E4M3FN = BinaryFormat(4, 3, 7, Specials.NAN_ONLY)
E2M1 = BinaryFormat(2, 1, 1, Specials.NONE)
E1M2 = BinaryFormat(1, 2, 1, Specials.NONE)
HIFLOAT8 = TaperedFormat(
    fields=((0x08, 0, 3), (0x10, 1, 3), (0x20, 2, 3), (0x40, 3, 2), (0x60, 4, 1)),
    smallest_exponent=-22,
    infinity_code=0x6F,
)
