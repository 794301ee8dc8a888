"""What counts as close. The figures are from `docs/*/ops_precision_standard` of CANN's opbase."""

import math
from typing import NamedTuple

from aclnn.core.dtypes import COMPLEX_PART, DType

RELATIVE_FLOOR = 1e-7
"""The relative standard adds it to the size of a wanted value before it divides."""

FAR = 32
"""In ulp. The mixed standard's hard limit lets this much pass in any dtype."""


class Tolerance(NamedTuple):
    """An element is within it if its error is at most `atol + rtol * |want|`, or at most `ulp`."""

    name: str
    rtol: float = 0.0
    atol: float = 0.0
    ulp: float | None = 0
    share: float = 1.0  # of the elements, which must be within it
    limit: float | None = None  # no error may be over both this and `limit_ulp`
    limit_ulp: float = FAR
    mean_relative: float | None = None  # which the mean relative error must stay under

    def __str__(self) -> str:
        terms = [_figure(self.atol)] * bool(self.atol) + [f"{_figure(self.rtol)} * |want|"] * bool(self.rtol)
        bounds = [" + ".join(terms)] * bool(terms) + [f"{self.ulp or 0:g} ulp"] * bool(self.ulp)
        rule = f"within {' or '.join(bounds)}" if bounds else "equal"
        if self.mean_relative:
            mean = _figure(self.mean_relative)
            return f"{self.name}: the mean relative error under {mean}, and each under 10 * {mean}"
        if self.limit is None:
            return f"every element {rule}"
        limit = f"both {self.limit:.3g} and " * bool(self.limit)
        return f"{self.name}: {self.share:.0%} {rule}, and none off by over {limit}{self.limit_ulp:g} ulp"


def _figure(number: float) -> str:
    mantissa, exponent = math.frexp(number)
    return f"2^{exponent - 1}" if mantissa == 0.5 and number < 1 else f"{number:g}"


# By dtype: the powers of two of rtol and atol, the hard limit, and the power of two of the relative standard.
_PUBLISHED = {
    DType.FLOAT16: (-9, -9, 0.1, -10),
    DType.BF16: (-6, -6, 1.0, -7),
    DType.FLOAT: (-10, -16, 0.01, -13),
    DType.FLOAT8_E4M3FN: (-2, -4, 1.0, -3),
    DType.FLOAT8_E5M2: (-1, -3, 0.1, -2),
}
_HF32 = (-9, -10, 0.1, -11)
_DERIVED = {
    DType.HIFLOAT8: _PUBLISHED[DType.FLOAT8_E4M3FN],  # which has as many digits near 1
    DType.DOUBLE: (-39, -45, 0.01 * 2.0**-29, -42),  # FLOAT's, for 29 more bits
}
STANDARDS = ("mixed", "relative", "mixed-hf32", "relative-hf32")


def tolerance_for(
    dtype: DType, standard: str | None, rtol: float | None, atol: float | None, ulp: float | None
) -> Tolerance:
    own = {name: x for name, x in {"rtol": rtol, "atol": atol, "ulp": ulp}.items() if x is not None}
    for name, bound in own.items():
        if not 0 <= bound < math.inf:
            raise ValueError(f"{name} is {bound}, but must be finite and not negative")
    if own and standard:
        raise ValueError(f"give either a standard or {' and '.join(own)}")
    if own:
        return Tolerance("given", rtol or 0.0, atol or 0.0, ulp or 0)
    standard, part = (standard or "mixed").lower(), COMPLEX_PART.get(dtype, dtype)
    if standard not in STANDARDS:
        raise ValueError(f"there is no standard {standard!r}; there are {', '.join(STANDARDS)}")
    if not part.format:
        return Tolerance("exact")
    own_rule = f"aclnn's rule, as CANN has none for {part.numpy_name}"
    if part.bits == 4:
        return Tolerance(own_rule, share=0.99, limit=0.0, limit_ulp=1)
    is_hf32 = standard.endswith("hf32") and part is DType.FLOAT
    relative, absolute, limit, threshold = _HF32 if is_hf32 else (_PUBLISHED | _DERIVED)[part]
    name = own_rule if part in _DERIVED else "CANN's standard" + " for HF32" * is_hf32
    if standard.startswith("mixed"):
        return Tolerance(name, 2.0**relative, 2.0**absolute, share=0.99, limit=limit)
    most = 10 * 2.0**threshold
    return Tolerance(name, most, most * RELATIVE_FLOOR, None, mean_relative=2.0**threshold)
