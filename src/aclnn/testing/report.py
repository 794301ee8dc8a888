"""The outcome of a comparison, as figures, as text and as JSON."""

import math
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from aclnn.core.dtypes import COMPLEX_PART, DType
from aclnn.core.spec import Shape
from aclnn.testing.tolerances import FAR, Tolerance

ULP_CLASSES = (0, 1, 2, 4, FAR, math.inf)
"""The most ulp of each class in `Comparison.by_ulp`."""

_CLASS_NAMES = ("0", "1", "2", "3 to 4", f"5 to {FAR}", f"over {FAR}")


class Element(NamedTuple):
    at: Shape
    got: complex
    want: complex
    error: float
    ulp: float
    is_outside: bool


@dataclass(frozen=True, repr=False)
class Comparison:
    """It is true if it passed, and `str` gives the report. The largest errors leave out NaNs and infinities."""

    got: str
    want: str
    got_dtype: DType
    want_dtype: DType
    dtype: DType
    shape: Shape
    tolerance: Tolerance
    outside: int
    over_limit: int
    nan_mismatches: int
    infinity_mismatches: int
    max_abs_error: float
    max_relative_error: float
    mean_relative_error: float
    max_ulp: float
    by_ulp: tuple[int, ...]
    worst: tuple[Element, ...]
    pattern: str | None
    picture: tuple[str, ...]
    hint: str | None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def failures(self) -> list[str]:
        rule, found = self.tolerance, []
        if self.size and (self.size - self.outside) / self.size < rule.share:
            found.append(self._how_many_outside())
        if self.over_limit:
            found.append(f"{_are(self.over_limit, ' element' + 's' * (self.over_limit > 1))} over the hard limit")
        for count, what in (self.nan_mismatches, "NaN"), (self.infinity_mismatches, "infinity"):
            if count:
                found.append(f"{count:,} {what} mismatch{'es' * (count > 1)}")
        if rule.mean_relative and self.mean_relative_error >= rule.mean_relative:
            found.append(f"the mean relative error is {self.mean_relative_error:.3g}")
        return found

    @property
    def passed(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed

    def _how_many_outside(self) -> str:
        share = f" of {self.size:,} ({100 * self.outside / self.size:.3g}%)"
        return f"{_are(self.outside, share)} outside the tolerance"

    def _verdict(self) -> str:
        if self.failures:
            return f"FAILED: {'; '.join(self.failures)}"
        if not self.picture:
            rounded = ", once rounded" * (self.max_abs_error > 0)
            return f"passed: all {self.size:,} elements are equal{rounded}"
        if self.pattern:
            return "passed, but the largest errors do not look like rounding: see the pattern"
        return f"passed: {self._how_many_outside() if self.outside else 'every element is within the tolerance'}"

    def lines(self) -> list[str]:
        got, want = (
            label + f" ({held.numpy_name})" * (held is not self.dtype)
            for label, held in [(self.got, self.got_dtype), (self.want, self.want_dtype)]
        )
        facts = {"compared": f"{got} with {want}, as {self.dtype.numpy_name}{_listed(self.shape)}"}
        if self.picture or self.failures:
            classes = (f"{count:,} at {name}" for count, name in zip(self.by_ulp, _CLASS_NAMES, strict=True) if count)
            facts |= {
                "tolerance": str(self.tolerance),
                "largest": f"{_ulp(self.max_ulp)} ulp, {self.max_abs_error:.3g} absolute, "
                f"{self.max_relative_error:.3g} relative (mean {self.mean_relative_error:.3g})",
                "by ulp": ", ".join(classes),
                "pattern": self.pattern or "",
                "note": self.hint or "",
            }
        lines = [self._verdict(), *(f"  {name + ':':11}{fact}" for name, fact in facts.items() if fact)]
        for section in self.picture, self._table():
            lines += ["", *(f"  {line}" for line in section)] if section else []
        return lines

    def _table(self) -> list[str]:
        digits = {64: 17, 32: 9}.get(COMPLEX_PART.get(self.dtype, self.dtype).bits, 6)
        rows = [("worst", "got", "want", "error", "ulp")]
        for at, got, want, error, ulp, _ in self.worst:
            values = (str(x) if isinstance(x, int) else f"{x:.{digits}g}" for x in (got, want))
            rows.append((_listed(at), next(values), next(values), f"{error:.3g}", _ulp(ulp)))
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows] * bool(self.worst)

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def as_json(self) -> dict[str, Any]:
        """Plain data. As in a trace, NaN and the infinities are strings, and a complex number is a pair."""
        facts = {field.name: getattr(self, field.name) for field in fields(self)}
        facts["by_ulp"] = dict(zip(_CLASS_NAMES, self.by_ulp, strict=True))
        return {name: _plain(x) for name, x in ({"passed": self.passed, "failures": self.failures} | facts).items()}


def _are(count: int, detail: str = "") -> str:
    return f"{count:,}{detail} {'is' if count == 1 else 'are'}"


def _listed(numbers: Shape) -> str:
    return f"[{','.join(map(str, numbers))}]"


def _ulp(count: float) -> str:
    return f"{count:,.0f}" if count < 1e12 and count.is_integer() else f"{count:.3g}"


def _plain(value: Any) -> Any:
    if isinstance(value, Element | Tolerance):
        return {name: _plain(x) for name, x in value._asdict().items()}
    if isinstance(value, tuple):
        return list(map(_plain, value))
    if isinstance(value, complex):
        return [_plain(value.real), _plain(value.imag)]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value.numpy_name if isinstance(value, DType) else value
