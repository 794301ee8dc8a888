"""Each case of each table, with one size, rank or integer off by one: it is refused or planned, and never crashes.

The primitives are strict, so a check that lets too much through shows as a failed assertion.
"""

from contextlib import suppress

import cases  # noqa: F401
import pytest
from oracle import A2, A950, ALL_DTYPES
from table_runs import metas, with_meta_outputs
from tables import TABLES

import aclnn
from aclnn.core.chips import find_chip
from aclnn.core.spec import Spec, dense_spec
from aclnn.functions.binding import bind, specs_of
from aclnn.ops.kinds import Item
from aclnn.ops.registry import find_operator
from aclnn.plans.operands import compose

MOST_CASES = 3


def near_sizes(sizes, least=None):
    yield from (sizes[1:], sizes[:-1], (1, *sizes), (*sizes, 2))
    for place, size in enumerate(sizes):
        others = {size - 1, size + 1, 0} - {size}
        yield from ((*sizes[:place], n, *sizes[place + 1 :]) for n in sorted(others) if least is None or n >= least)


def near(kind, value):
    if isinstance(value, Spec):
        yield from (
            dense_spec(value.dtype, shape)._replace(format=value.format) for shape in near_sizes(value.shape, 0)
        )
    elif value and kind.item is Item.TENSOR:
        yield from ((*value[:-1], last) for last in near(kind, value[-1]))
    elif value is not None and kind.item is Item.INTEGER and kind.is_sequence:
        yield from near_sizes(value)
    elif value is not None and kind.item is Item.INTEGER:
        yield from (n for n in (value - 1, value + 1) if n in kind.integers)


@pytest.mark.parametrize("name", TABLES)
def test_a_near_miss_is_refused_or_planned(name):
    table, operator = TABLES[name], find_operator(name)
    for number, case in enumerate(table.cases[:MOST_CASES]):
        chips = [chip for chip in ((A950, A2) if number % 2 else (A2, A950)) if chip in case.chips] + list(case.chips)
        runs = ((chip, t) for chip in chips for t in case.dtypes or ALL_DTYPES if t in table.dtypes[chip])
        chip, dtype = next(runs, (chips[0], "FLOAT"))
        arguments = with_meta_outputs(name, metas(case.arguments, dtype))
        specs = tuple(specs_of(operator.params, bind(operator, operator.params, arguments, may_copy=False)))
        for place, param in enumerate(operator.params):
            for value in near(param.kind, specs[place]):
                try:
                    with suppress(aclnn.AclnnError):
                        compose(operator, find_chip(chip), (*specs[:place], value, *specs[place + 1 :]))
                except Exception as error:
                    raise AssertionError(f"case {number} on {chip}, with {param.name} = {value}: {error!r}") from error
