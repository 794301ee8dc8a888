"""Numbers in JSON and on the command line. Each is rounded once, from its digits, or refused."""

import json
import math
import re
from fractions import Fraction
from typing import Any

import numpy as np

from aclnn.core.dtypes import DType, Kind, numpy_dtype
from aclnn.core.formats import BinaryFormat

NOT_FINITE = re.compile(r"[-+]?(?:infinity|inf|nan)", re.IGNORECASE)


class Written(float):
    """A number with a point or an exponent. It keeps its digits, of which a double may hold too few."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return self.text


parse_json = json.JSONDecoder(parse_float=Written).decode


def is_number(value: Any) -> bool:
    """JSON has no infinity and no NaN, so those are strings."""
    return isinstance(value, int | float) or (isinstance(value, str) and bool(NOT_FINITE.fullmatch(value)))


def held_by(dtype: DType, number: int | float | str) -> int | float | None:
    """The nearest value of a floating-point dtype, or the same value of any other. None if it is out of range."""
    if dtype.kind is Kind.COMPLEX:
        dtype = DType.DOUBLE if dtype.bits == 128 else DType.FLOAT
    try:
        exact = _exact(number)
        if dtype.kind in (Kind.FLOAT, Kind.OPAQUE):
            return _stored(dtype, _nearest(dtype, exact) if isinstance(exact, Fraction) else exact)
        lowest = -(1 << dtype.bits - 1) if dtype.kind is Kind.SIGNED else 0
        count = 2 if dtype is DType.BOOL else 1 << dtype.bits
        return int(exact) if exact == int(exact) and lowest <= exact < lowest + count else None
    except (OverflowError, ValueError):
        return None


def _exact(number: int | float | str) -> Fraction | float:
    """A float for what a fraction cannot be: a signed zero, an infinity or NaN."""
    rough = float(number)
    if not isinstance(number, Written):
        return Fraction(number) if rough and math.isfinite(rough) else rough
    if math.isinf(rough):
        raise OverflowError
    if rough:
        return Fraction(number.text)
    # Its exponent may have any length, and no dtype tells such small numbers apart.
    return Fraction(int(math.copysign(1, rough)), 10**400) if re.match(r"[^eE]*[1-9]", number.text) else rough


def _nearest(dtype: DType, exact: Fraction) -> float:
    form, rough = dtype.format, float(exact)
    if not isinstance(form, BinaryFormat):  # FLOAT8_E8M0, which takes only its own values
        return rough
    step = Fraction(2) ** (max(math.frexp(rough)[1] - 1, 1 - form.bias) - form.mantissa_bits)
    return math.copysign(round(exact / step) * step, rough)


def _stored(dtype: DType, value: float) -> float | None:
    with np.errstate(all="ignore"):
        stored = float(np.array(value, numpy_dtype(dtype)))
    return value if stored == value or (math.isnan(stored) and math.isnan(value)) else None
