"""The checks that come before promotion. Each operator lists those that it makes, in CANN's order."""

from collections.abc import Callable
from typing import Any, NamedTuple

from aclnn.ops import Composer, Operand, checks
from aclnn.ops.signature import Param


class Given(NamedTuple):
    arguments: dict[Param, Any]
    inputs: list[Operand]
    out: Operand


Rule = Callable[[Composer, Given], None] | None
UNLESS_EMPTY = None
"""Among rules: with an empty input, the call succeeds here."""


def listed_dtypes(call: Composer, given: Given) -> None:
    for param, value in given.arguments.items():
        if param.dtypes and value is not None:
            checks.require_dtype_in(call, getattr(value, "name", param.name), value.dtype, param.dtypes)


def few_axes(call: Composer, given: Given) -> None:
    checks.require_rank_at_most(call, checks.MOST_AXES, *given.inputs, given.out)


def broadcasts(call: Composer, given: Given) -> None:
    checks.require_shape(given.out, checks.broadcast_shape(*given.inputs))


def plain_formats(call: Composer, given: Given) -> None:
    checks.require_plain_format(*given.inputs, given.out)


USUAL = listed_dtypes, few_axes, broadcasts
IN_PLAIN_FORMATS = *USUAL, plain_formats
OF_ANY_RANK = listed_dtypes, broadcasts
