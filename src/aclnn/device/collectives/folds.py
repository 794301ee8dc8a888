"""A reduction's arithmetic: the ranks' terms in the order of their ranks, with each step rounded to the dtype."""

import operator
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from aclnn.core.chips import Chip
from aclnn.core.dtypes import DType
from aclnn.core.spec import dense_spec
from aclnn.device import residence
from aclnn.ir.array import Array
from aclnn.ir.formulas import maximum, minimum
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Core, Step
from aclnn.ops.declaration import Operator, like_first
from aclnn.ops.signature import parse_signature
from aclnn.plans.plan import Plan


class Operation(IntEnum):
    SUM = 0
    PROD = 1
    MAX = 2
    MIN = 3


_FORMULAS: dict[int, Callable[[Array, Array], Array]] = dict(enumerate((operator.add, operator.mul, maximum, minimum)))


def _compose(call: Composer, total: Operand, term: Operand, operation: int, out: Operand) -> None:
    call.write(out, _FORMULAS[operation](call.read(total), call.read(term)))


_NAME, _PARAMS = parse_signature("Fold(Tensor total, Tensor term, int64_t operation, out Tensor out)", {})
_FOLD = Operator(_NAME, "", "", "", "", _PARAMS, like_first, _compose, Step(_NAME, Core.AICORE))  # in no registry


class Fold(NamedTuple):
    chip: Chip
    dtype: DType
    operation: Operation

    def apply(self, terms: Sequence[int], spare: int, target: int, size: int) -> None:
        """Of two or more terms. `spare` takes the partial results, and may be one of the first two."""
        plan, total = _plan(self, size * 8 // self.dtype.bits), terms[0]
        for place, term in enumerate(terms[1:], 2):
            addresses = total, term, (total := target if place == len(terms) else spare)
            residence.current.launch(plan, addresses).run_to_end()


@lru_cache(maxsize=1024)
def _plan(fold: Fold, count: int) -> Plan:
    spec = dense_spec(fold.dtype, (count,))
    return Plan(_FOLD, fold.chip, (spec, spec, int(fold.operation), spec))
