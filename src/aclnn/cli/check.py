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
from aclnn.cli.errors import InputError, note, plain, reading
from aclnn.cli.tally import Row, Tally
from aclnn.cli.verdicts import (
    OUTCOMES,
    SCOPE,
    AsJson,
    Socs,
    Verdict,
    chip_heading,
    chips_named,
    drawbacks,
    exit_status,
    other_warnings,
)
from aclnn.core.chips import REPRESENTATIVES, Chip
from aclnn.observers.trace_reader import TraceReader

MOST_ROWS = 100
_CELLS = {
    "accepted": ("ok", "green"),
    "aicpu": ("AI CPU", "yellow"),
    "other_values": ("differs", "bold red"),
    "not_known": ("?", "magenta"),
}


def check(
    trace: Annotated[str, typer.Argument(help="A file recorded with ACLNN_TRACE=FILE, or - for stdin.")],
    soc: Socs = None,
    as_json: AsJson = False,
) -> None:
    """Check a recorded trace against every chip.

    Exits with 1 if a chip refuses a call or gives other values, else with 3 if a verdict is not known.
    """
    with closing(Tally(chips_named(soc) or REPRESENTATIVES)) as tally:
        try:
            _read(trace, tally)
            (_print_json if as_json else _print_report)(tally)
        except sqlite3.Error as error:
            raise InputError(f"cannot keep the distinct calls in the temporary folder: {error}") from None
    raise typer.Exit(exit_status({outcome for _, outcome in tally.outcomes}))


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
    totals = {
        chip.name: {outcome: tally.outcomes[chip, outcome] for outcome in OUTCOMES}
        | {"core_not_known": tally.on_ai_cpu[chip, None]}
        for chip in tally.chips
    }
    head = {"scope": SCOPE, "total": tally.calls, "distinct": tally.distinct, "chips": totals}
    print(json.dumps(head)[:-1], '"calls": [', sep=", ", end="")
    for place, row in enumerate(tally.rows()):
        entry = {"line": row.line, "count": row.calls, **row.call, "chips": dict(zip(names, row.verdicts, strict=True))}
        print("," * bool(place), json.dumps(entry), sep="\n", end="")
    print("\n]}")


def _print_report(tally: Tally) -> None:
    rows = list(tally.rows() if tally.distinct <= MOST_ROWS else tally.folded_rows(MOST_ROWS))
    cells = ([str(row.line), f"{row.calls:,}", _label(row), *map(_cell, row.verdicts)] for row in rows)
    print_table(
        ["line", "calls", "call", *map(chip_heading, tally.chips)], cells, wraps="call", figures=("line", "calls")
    )
    if hidden := tally.distinct - sum(row.distinct for row in rows):
        print(f"... and {counted(hidden, 'distinct call')} more, which --json lists")
    if findings := [plain(finding) for row in rows for finding in _findings(row, tally)]:
        print("", *findings, sep="\n")
    print(f"\n{counted(tally.calls, 'call')}, {tally.distinct:,} distinct. Of those:")
    figures = ("accepted", "other values", "refused", "not known")
    totals = (_totals(tally, chip) for chip in tally.chips)
    print_table(["chip", *figures, "on the AI CPU"], totals, wraps="on the AI CPU", figures=figures)
    print(f"\n{SCOPE}")


def _totals(tally: Tally, chip: Chip) -> list[str]:
    accepted, slow, *others = (tally.outcomes[chip, outcome] for outcome in OUTCOMES)
    known, unknown = tally.on_ai_cpu[chip, True], tally.on_ai_cpu[chip, None] + tally.outcomes[chip, "not_known"]
    on_ai_cpu = [f"{known:,}"] * bool(known or not unknown) + [f"not known for {unknown:,}"] * bool(unknown)
    return [chip.name, *(f"{count:,}" for count in (accepted + slow, *others)), "; ".join(on_ai_cpu)]


def _label(row: Row) -> str:
    return spell_call(row.call) + f" (and {row.distinct - 1:,} alike)" * (row.distinct > 1)


def _cell(verdict: Verdict) -> Cell:
    return _CELLS.get(verdict["verdict"], (str(verdict["status"]), "bold red"))


def _findings(row: Row, tally: Tally) -> Iterator[str]:
    """Chips that say the same share a line."""
    chips_by_text: dict[str, list[str]] = {}
    for chip, verdict in zip(tally.chips, row.verdicts, strict=True):
        for text in _remarks(verdict):
            chips_by_text.setdefault(text.replace(chip.name, "the chip"), []).append(chip.name)
    for text, names in chips_by_text.items():
        where = "every chip" if names == [chip.name for chip in REPRESENTATIVES] else ", ".join(names)
        yield f"line {row.line}, {row.call['op']} on {where}: {text}"


def _remarks(verdict: Verdict) -> list[str]:
    if verdict["verdict"] == "not_known":
        return [f"not known: {verdict['reason']}"]
    if verdict["verdict"] == "refused":
        return [f"refused with {verdict['status']}: {verdict['reason']}"]
    return [*drawbacks(verdict), *other_warnings(verdict)]
