"""Long sums."""

import math

from aclnn.backends.builder import Function, Type, Value, floating
from aclnn.backends.folds.fold import Fold, Words

TERMS_IN_A_RUN = 16


class IntegerSum(Fold):
    """Exact in any order, for kernels that work in runs."""

    def absorbed(self, total: Words, run: Words) -> Words:
        return self.merged(total, run)


class WideSum(Fold):
    """FLOAT parts. A total has them as DOUBLEs."""

    run_length = TERMS_IN_A_RUN

    @property
    def total_types(self) -> tuple[Type, ...]:
        return (floating(64),) * (self.dtype.bits // 32)

    def empty_total(self, code: Function, lanes: int) -> Words:
        return tuple(code.constant(type.times(lanes), 0) for type in self.total_types)

    def absorbed(self, total: Words, run: Words) -> Words:
        return self.merged(total, self._widened(run[0]))

    def merged(self, a: Words, b: Words) -> Words:
        return tuple(x + y for x, y in zip(a, b, strict=True))

    def result(self, total: Words) -> Value:
        return self._narrowed(total)


class CompensatedSum(WideSum):
    """DOUBLE parts. A total has each of them, and then what rounding took from each."""

    def absorbed(self, total: Words, run: Words) -> Words:
        parts = self._widened(run[0])
        return self.merged(total, (*parts, *(part.like(-0.0) for part in parts)))

    def merged(self, a: Words, b: Words) -> Words:
        count = len(a) // 2
        sums = super().merged(a, b)
        errors = (error_of_sum(a[part], b[part], sums[part]) + sums[count + part] for part in range(count))
        return (*sums[:count], *errors)

    def result(self, total: Words) -> Value:
        count = len(total) // 2
        pairs = zip(total[:count], total[count:], strict=True)
        # Beside an infinity the error is NaN, and means nothing.
        return self._narrowed(
            [(error.intrinsic("fabs") < math.inf).select(part + error, part) for part, error in pairs]
        )


def error_of_sum(a: Value, b: Value, rounded: Value) -> Value:
    share_of_b = rounded - a
    return (a - (rounded - share_of_b)) + (b - share_of_b)
