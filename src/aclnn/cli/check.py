"""`aclnn check`: a recorded trace against every chip."""

import json
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from typing import Annotated

import typer

from aclnn.cli.call_syntax import spell_call
from aclnn.cli.display import Cell, counted, print_table
from aclnn.cli.errors import REFUSED, InputError, note, plain, reading
from aclnn.cli.tally import Row, Tally
from aclnn.cli.verdicts import SCOPE, AsJson, Socs, Verdict, chips_named, on_ai_cpu
from aclnn.core.chips import REPRESENTATIVES
from aclnn.observers.trace_reader import TraceReader

MOST_ROWS = 100
_OUTCOMES = ("accepted", "aicpu", "refused")


def check(
    trace: Annotated[str, typer.Argument(help="A file recorded with ACLNN_TRACE=FILE, or - for stdin.")],
    soc: Socs = None,
    as_json: AsJson = False,
) -> None:
    """Check a recorded trace against every chip. Exits with 1 if a chip refuses a call."""
    with closing(Tally(chips_named(soc) or REPRESENTATIVES)) as tally:
        try:
            _read(trace, tally)
            (_print_json if as_json else _print_report)(tally)
        except sqlite3.Error as error:
            raise InputError(f"cannot keep the distinct calls in the temporary folder: {error}") from None
    if any(tally.outcomes[chip, "refused"] for chip in tally.chips):
        raise typer.Exit(REFUSED)


def _read(trace: str, tally: Tally) -> None:
    name = "stdin" if trace == "-" else trace
    reader = TraceReader(tally.register, lambda line: note(f"{name}: line {line}: skipped a call that was cut off"))
    with reading(name), open(sys.stdin.fileno() if trace == "-" else trace, "rb", closefd=trace != "-") as file:
        tally.count(reader.read(file))
        if not tally.calls:
            raise InputError("it holds no calls")


def _print_json(tally: Tally) -> None:
    """One document, written a call at a time."""
    names = [chip.name for chip in tally.chips]
    totals = {chip.name: {outcome: tally.outcomes[chip, outcome] for outcome in _OUTCOMES} for chip in tally.chips}
    head = {"scope": SCOPE, "total": tally.calls, "distinct": tally.distinct, "chips": totals}
    print(json.dumps(head)[:-1], '"calls": [', sep=", ", end="")
    for place, row in enumerate(tally.rows()):
        entry = {"line": row.line, "count": row.calls, **row.call, "chips": dict(zip(names, row.verdicts, strict=True))}
        print("," * bool(place), json.dumps(entry), sep="\n", end="")
    print("\n]}")


def _print_report(tally: Tally) -> None:
    rows = list(tally.rows() if tally.distinct <= MOST_ROWS else tally.folded_rows(MOST_ROWS))
    chips = [chip.name.removeprefix("Ascend") for chip in tally.chips]
    cells = ([str(row.line), f"{row.calls:,}", _label(row), *map(_cell, row.verdicts)] for row in rows)
    print_table(["line", "calls", "call", *chips], cells, wraps="call", figures=("line", "calls"))
    if hidden := tally.distinct - sum(row.distinct for row in rows):
        print(f"... and {counted(hidden, 'distinct call')} more, which --json lists")
    if findings := [plain(finding) for row in rows for finding in _findings(row, tally)]:
        print("", *findings, sep="\n")
    print(f"\n{counted(tally.calls, 'call')}, {tally.distinct:,} distinct. Of those:")
    totals = ([chip.name, *(f"{tally.outcomes[chip, outcome]:,}" for outcome in _OUTCOMES)] for chip in tally.chips)
    figures = ("accepted", "on the AI CPU", "refused")
    print_table(["chip", *figures], totals, wraps="chip", figures=figures)
    print(f"\n{SCOPE}")


def _label(row: Row) -> str:
    return spell_call(row.call) + f" (and {row.distinct - 1:,} alike)" * (row.distinct > 1)


def _cell(verdict: Verdict) -> Cell:
    if verdict["status"]:
        return str(verdict["status"]), "bold red"
    return ("AI CPU", "yellow") if verdict["verdict"] == "aicpu" else ("ok", "green")


def _findings(row: Row, tally: Tally) -> Iterator[str]:
    """Chips that say the same share a line."""
    chips_by_text: dict[str, list[str]] = {}
    for chip, verdict in zip(tally.chips, row.verdicts, strict=True):
        if verdict["status"]:
            texts = [f"refused with {verdict['status']}: {verdict['reason'].replace(chip.name, 'the chip')}"]
        else:
            texts = [on_ai_cpu(verdict)] * (verdict["verdict"] == "aicpu") + verdict["warnings"]
        for text in texts:
            chips_by_text.setdefault(text, []).append(chip.name)
    for text, names in chips_by_text.items():
        yield f"line {row.line}, {row.call['op']} on {', '.join(names)}: {text}"
