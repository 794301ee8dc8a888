"""Every operator's table: its values, the dtypes that it takes, its refusals, and its place in a trace."""

import json
import re
from itertools import groupby

import cases  # noqa: F401
import pytest
from harness import INVALID, UNSUPPORTED, plan, refused, status
from oracle import ALL_DTYPES, CHIPS
from shares import IS_WHOLE, lot
from table_runs import metas, refused_arguments, run_case, swept_arguments, with_meta_outputs
from tables import REFUSALS, TABLES

from aclnn.functions.binding import bind, specs_of
from aclnn.observers.trace_format import Call, decode_call, encode_call, fields_of
from aclnn.ops.registry import all_operators, find_operator
from aclnn.plans import planning

each_table = pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)


def runs_of(table):
    """The first case takes every dtype, and the others two in turn. Chips and layouts alternate."""
    turn = 0
    for number, case in enumerate(table.cases):
        taken = [name for name in ALL_DTYPES if any(name in table.dtypes[chip] for chip in case.chips)]
        dtypes = case.dtypes or (taken if number == 0 else dict.fromkeys([taken[0], taken[number % len(taken)]]))
        for place, dtype in enumerate(dtypes):
            chips = [chip for chip in case.chips if dtype in table.dtypes[chip]] or list(case.chips)
            for odd in (False, True) if place == 0 else (turn % 2 == 0,):
                turn += 1
                yield number, chips[-turn % len(chips)], dtype, odd


def share_of_runs(table):
    """Each case once, on a drawn dtype, chip and layout. The first runs twice: plain, and odd on another dtype."""
    family = re.sub(r"^Inplace|V\d+$", "", table.name)  # these draw alike, and so share kernels
    first, *runs = runs_of(table)
    yield first
    for number, own in groupby(runs, key=lambda run: run[0]):
        if number == 0:
            _, chip, dtype, _ = min(own, key=lambda run: (run[2] == first[2], lot(family, run[2])))
            yield number, chip, dtype, True
        else:
            yield min(own, key=lambda run: lot(family, number, *run[2:]))


def texts_of(operator):
    return {param.name for param in operator.params if param.kind.c_type.endswith("char*")}


def test_every_operator_has_a_table():
    tested_apart = {"Cast", "Embedding", "MaskedSelect", "OneHot", "Prod", "ProdDim"}
    tested_apart.add("WeightQuantPreprocess")
    tested_apart |= {name for name, each in all_operators().items() if {"group", "groupEp"} & texts_of(each)}
    assert set(TABLES) == set(all_operators()) - tested_apart


@each_table
def test_values(table):
    for number, chip, dtype, odd in runs_of(table) if IS_WHOLE else share_of_runs(table):
        try:
            run_case(table, table.cases[number], chip, dtype, odd=odd)
        except Exception as error:
            raise AssertionError(f"case {number}, {dtype} on {chip}, {'odd' if odd else 'plain'}: {error}") from error


@each_table
def test_only_the_declared_dtypes_are_accepted(table, monkeypatch):
    monkeypatch.setattr(planning, "_other_chips", lambda *call: "")  # this hint would plan each refusal five times more
    calls = {dtype: swept_arguments(table, dtype) for dtype in ALL_DTYPES}
    for chip in CHIPS:
        statuses = {dtype: status(chip, table.name, *arguments) for dtype, arguments in calls.items()}
        passing = table.dtypes[chip] | (table.idle[chip] if table.idle else set())
        assert {dtype for dtype, code in statuses.items() if code == 0} == passing, chip
        refusals = {INVALID, UNSUPPORTED, 561000, 561002, 561003, 561103, 361001, 507018}
        if table.name.startswith(("FlashAttentionScoreGrad", "FlashAttentionUnpadding", "RingAttentionUpdate")):
            refusals.add(161001)  # it takes a failed launch for a null pointer
        assert set(statuses.values()) - {0} <= refusals
        # Phase 1 may have changed the descriptors of a call that it accepted.
        calls |= {dtype: swept_arguments(table, dtype) for dtype in table.dtypes[chip]}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusals(name):
    for refusal in REFUSALS[name]:
        with refused(refusal.status, f"aclnn{name}: .*{refusal.match}"):
            plan(refusal.chip, name, *refused_arguments(name, refusal))


@each_table
def test_calls_come_back_from_a_trace(table):
    operator = find_operator(table.name)
    for case in table.cases:
        arguments = with_meta_outputs(table.name, metas(case.arguments, "FLOAT"))
        call = Call(
            operator, tuple(specs_of(operator.params, bind(operator, operator.params, arguments, may_copy=False)))
        )
        line = json.dumps(encode_call(call), allow_nan=False)
        assert repr(decode_call(fields_of(json.loads(line)))) == repr(call)
