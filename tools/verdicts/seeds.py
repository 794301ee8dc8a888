"""The calls that generation starts from: the cases and refusals of `tests/cases/`, and the hints.

A hint is a line of a file in `hints/`: an operator's name and a call. It leads to code that mutation does not find.
"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from aclnn.core.chips import REPRESENTATIVES, Chip, choosing, find_chip
from aclnn.core.status import AclnnError
from aclnn.functions.binding import bind, specs_of
from aclnn.ops.declaration import Operator
from tools.verdicts.calls import Call, read_call

ROOT = Path(__file__).resolve().parents[2]
_USUAL_DTYPES = ("FLOAT", "FLOAT16", "INT32")


def hints_for(operator: Operator) -> list[Call]:
    return [read_call(operator, text) for name, text in _hints() if name == operator.name]


def cases_for(operator: Operator) -> Iterator[Call]:
    tables, runs = _test_modules()
    table = tables.TABLES.get(operator.name)
    for case in table.cases if table else ():
        chip = max(case.chips, key=lambda name: len(table.dtypes[name]))
        taken = case.dtypes or sorted(table.dtypes[chip]) or _USUAL_DTYPES
        dtype = next((name for name in _USUAL_DTYPES if name in taken), taken[0])
        with suppress(AclnnError), choosing(_representative(chip)):
            inputs = runs.metas(case.arguments, dtype)
            outputs = runs.metas(runs.outputs_of(operator.name, inputs, case.out), dtype)
            yield _call(operator, chip, runs.in_c_order(operator.name, inputs, outputs))


def refusals_for(operator: Operator) -> Iterator[Call]:
    tables, runs = _test_modules()
    for refusal in tables.REFUSALS.get(operator.name, ()):
        with suppress(AclnnError), choosing(_representative(refusal.chip)):
            yield _call(operator, refusal.chip, runs.refused_arguments(operator.name, refusal))


@cache
def _hints() -> list[list[str]]:
    files = sorted((Path(__file__).parent / "hints").glob("*.txt"))
    lines = (line for file in files for line in file.read_text("utf-8").splitlines())
    return [line.split(maxsplit=1) for line in lines if line.strip() and not line.startswith("#")]


@cache
def _test_modules() -> tuple[Any, Any]:
    """Late, since they import PyTorch."""
    sys.path.insert(0, str(ROOT / "tests"))
    import_module("cases")
    return import_module("tables"), import_module("table_runs")


def _representative(name: str) -> Chip:
    return next(chip for chip in REPRESENTATIVES if chip.family is find_chip(name).family)


def _call(operator: Operator, chip: str, arguments: list[Any]) -> Call:
    specs = specs_of(operator.params, bind(operator, operator.params, arguments, may_copy=False))
    return read_call(operator, str(Call(operator, _representative(chip), tuple(specs))))
