"""`aclnn check`: a recorded trace against every chip."""

import gc
import os
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from typing import IO, Annotated

import typer

from aclnn.cli.check_json import print_json
from aclnn.cli.check_junit import junit_of
from aclnn.cli.check_page import page_of
from aclnn.cli.check_text import Report
from aclnn.cli.check_wording import Findings, Wording
from aclnn.cli.distinct_calls import DistinctCalls
from aclnn.cli.errors import InputError, note, reading
from aclnn.cli.files import place_of, require_replaceable, whole_files
from aclnn.cli.retyping import changes_named
from aclnn.cli.tally import Line, Tally, calls_of
from aclnn.cli.verdicts import AsJson, Socs, chips_named, exit_status
from aclnn.core.chips import REPRESENTATIVES
from aclnn.observers.trace_reader import TraceReader

_BATCH = 512  # lines


def check(
    trace: Annotated[str, typer.Argument(help="A file recorded with --trace or ACLNN_TRACE, or - for stdin.")],
    soc: Socs = None,
    dtypes: Annotated[
        list[str] | None,
        typer.Option("--as", metavar="OLD=NEW", help="Check as if the program used another dtype: bf16=float16."),
    ] = None,
    shows_all: Annotated[bool, typer.Option("--all", help="Shorten no list.")] = False,
    as_json: AsJson = False,
    html: Annotated[str | None, typer.Option(metavar="FILE", help="Also write a page to pass round.")] = None,
    junit: Annotated[str | None, typer.Option(metavar="FILE", help="Also write JUnit XML, for CI.")] = None,
) -> None:
    """Check a recorded trace against every chip: what it refuses and why, and what falls to the slow AI CPU.

    Exits with 1 if a chip refuses a call or gives other values, else with 3 if a verdict is not known.
    """
    tally = Tally(chips_named(soc) or REPRESENTATIVES, changes_named(dtypes), makes_json=as_json)
    _require_outputs(trace, [path for path in (html, junit) if path is not None])
    if as_json:
        _check_for_json(trace, tally)
    else:
        _read(trace, tally)
    if not as_json or html or junit:
        findings = Findings.of(tally)
        _write_files(Wording(findings, shows_all=True), trace, html, junit)
        if not as_json:
            Report(Wording(findings, shows_all=shows_all)).print()
    raise typer.Exit(exit_status({verdict["verdict"] for kind in tally.kinds for verdict in kind.verdicts.values()}))


def _require_outputs(trace: str, paths: list[str]) -> None:
    if len({*map(place_of, paths)}) < len(paths):
        raise InputError("--html and --junit name the same file")
    for path in paths:
        require_replaceable(path, (), force=False)
        with suppress(OSError):  # either is missing
            if os.path.samestat(os.stat(path), os.stat(sys.stdin.fileno() if trace == "-" else trace)):
                raise InputError(f"{path}: it is the trace; choose another name")


def _write_files(wording: Wording, trace: str, html: str | None, junit: str | None) -> None:
    with whole_files() as create:
        if html:
            with create(html) as file:
                file.write(page_of(wording, trace))
        if junit:
            with create(junit) as file:
                file.write(junit_of(wording))


def _check_for_json(trace: str, tally: Tally) -> None:
    try:
        with closing(DistinctCalls()) as calls:
            _read(trace, tally, calls.add)
            print_json(tally, calls)
    except sqlite3.Error as error:
        raise InputError(f"cannot keep the distinct calls in the temporary folder: {error}") from None


def _read(trace: str, tally: Tally, keep: Callable[[list[Line]], None] | None = None) -> None:
    name = "stdin" if trace == "-" else trace
    reader = TraceReader(tally.examine, lambda line: note(f"{name}: line {line}: skipped a call that was cut off"))
    with (
        reading(name),
        open(sys.stdin.fileno() if trace == "-" else trace, "rb", closefd=trace != "-") as file,
        _progress(file) as advance,
        _seldom_collecting(),
    ):
        lines = reader.read(file)
        while batch := list(islice(lines, _BATCH)):
            tally.count(batch)
            if keep:
                keep(batch)
            advance(batch[-1][0])
        if not tally.kinds:
            raise InputError("it holds no calls")
        if calls_of(tally.kinds) >> 63:
            raise InputError("its counts add up to more than 63 bits hold")


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """Each line leaves tuples in the reader's tables, and the collector would go through them again and again."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def _progress(file: IO[bytes]) -> Iterator[Callable[[int], None]]:
    """Gives what to tell the number of the latest line. A pipe has no size, so its bar only shows life."""
    if not sys.stderr.isatty():
        yield lambda line: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    size = os.fstat(file.fileno()).st_size if file.seekable() else 0
    columns = "checking", BarColumn(), TaskProgressColumn(), "line {task.fields[line]:,}", TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("", total=size or None, line=0)
        yield lambda line: progress.update(task, completed=file.tell() if size and not file.closed else size, line=line)
