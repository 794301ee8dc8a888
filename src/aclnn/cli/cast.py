"""`aclnn cast`: a safetensors checkpoint in another floating-point dtype."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Annotated, Any, BinaryIO

import typer

import aclnn
from aclnn.cli.conversion import Conversion, Loss
from aclnn.cli.display import Cell, counted, print_table
from aclnn.cli.errors import InputError, note, plain, reading
from aclnn.cli.files import Force, require_replaceable, whole_files
from aclnn.cli.verdicts import AsJson
from aclnn.core.chips import Chip, find_chip
from aclnn.core.dtypes import DType, Kind, as_dtype
from aclnn.files.checkpoint import CODES, DTYPES, Entry, header_bytes, read_header
from aclnn.files.stored import open_input

CHUNK_BYTES = 1 << 20

_FLOATS = {code: dtype for code, dtype in DTYPES.items() if dtype.kind is Kind.FLOAT}
_TARGETS = ", ".join(dtype.numpy_name for dtype in _FLOATS.values())


def cast(
    checkpoint: Annotated[str, typer.Argument(help="A .safetensors file.")],
    to: Annotated[str, typer.Option(metavar="DTYPE", help=f"One of {_TARGETS}.")],
    output: Annotated[str, typer.Option("--output", "--out", "-o", metavar="FILE", help="The new checkpoint.")],
    soc: Annotated[str | None, typer.Option(metavar="CHIP", help="Round and overflow as this chip does.")] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Leave tensors with such names as they are.")
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Convert a checkpoint's floating-point tensors. Reports overflow and error for each."""
    target, chip = _target_and_chip(to, soc)
    with reading(checkpoint):
        source = open_input(checkpoint)
    with source:
        with reading(checkpoint):
            entries, metadata = read_header(source)
        require_replaceable(output, [checkpoint], force)
        for pattern in keep or ():
            if not any(fnmatchcase(entry.name, pattern) for entry in entries):
                raise InputError(f"--keep: no tensor's name matches {pattern!r}")
        planned = {entry.name: _planned(entry, target, keep or []) for entry in entries}
        # The widest elements go first, so that every tensor is aligned.
        order = sorted(entries, key=lambda entry: -planned[entry.name].length // max(entry.size, 1))
        losses = {}
        total = sum(entry.length for entry in entries)
        with whole_files() as create, create(output) as file, _progress(total) as advance:
            file.write(header_bytes([planned[entry.name] for entry in order], metadata))
            for entry in order:
                is_kept = planned[entry.name] is entry
                conversion = None if is_kept else Conversion(DTYPES[entry.code], target, chip)
                for chunk in _chunks(source, entry):
                    file.write(conversion.convert(chunk).data if conversion else chunk)
                    advance(len(chunk))
                losses[entry.name] = conversion.loss if conversion else None

    rows = [_facts(entry, planned[entry.name], losses[entry.name]) for entry in entries]
    if as_json:
        print(json.dumps({"output": output, "soc": chip and chip.name, "tensors": rows}))
    else:
        _print_report(rows, output, target, chip)


def _target_and_chip(to: str, soc: str | None) -> tuple[DType, Chip | None]:
    with reading():
        target, chip = as_dtype(to), find_chip(soc) if soc else None
    if target not in _FLOATS.values():
        raise InputError(f"--to is {to}, but must be a floating-point dtype of safetensors: {_TARGETS}")
    if chip:
        with aclnn.soc(chip.name):  # raises if the chip has no such dtype
            aclnn.plan("Cast", aclnn.Tensor.meta(DType.FLOAT, 2), target, aclnn.Tensor.meta(target, 2))
    return target, chip


def _planned(entry: Entry, target: DType, keep: list[str]) -> Entry:
    """The entry itself, if it is to be copied."""
    if _FLOATS.get(entry.code, target) is target or any(fnmatchcase(entry.name, pattern) for pattern in keep):
        return entry
    if target.bits == 4 and (not entry.shape or entry.shape[-1] % 2):
        note(f"{entry.name} stays {entry.code}: 4-bit values pack in pairs, which needs a last axis of even size")
        return entry
    return entry._replace(code=CODES[target], length=entry.size * target.bits // 8)


def _chunks(source: BinaryIO, entry: Entry) -> Iterator[bytes]:
    source.seek(entry.start)
    for done in range(0, entry.length, CHUNK_BYTES):
        wanted = min(CHUNK_BYTES, entry.length - done)
        with reading(source.name):
            if len(chunk := source.read(wanted)) < wanted:
                raise InputError("it became shorter while it was read")
        yield chunk


@contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    columns = "Converting", BarColumn(), DownloadColumn(binary_units=True), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("", total=total)
        yield lambda done: bar.advance(task, done)


def _facts(before: Entry, after: Entry, loss: Loss | None) -> dict[str, Any]:
    measures = ("overflowed", "flushed_to_zero", "max_error", "relative_error")
    facts = {"name": before.name, "shape": before.shape, "from": before.code, "to": after.code}
    return facts | {name: getattr(loss or Loss(), name) for name in measures}


def _cells(row: dict[str, Any]) -> list[Cell]:
    if row["from"] == row["to"]:
        return [row["name"], row["from"], ("kept", "dim")]
    overflowed = f"{row['overflowed']:,}", "bold red" if row["overflowed"] else ""
    errors = f"{row['max_error']:.2e}", f"{row['relative_error']:.2e}"
    return [row["name"], row["from"], overflowed, f"{row['flushed_to_zero']:,}", *errors]


def _print_report(rows: list[dict[str, Any]], output: str, target: DType, chip: Chip | None) -> None:
    figures = ("overflowed", "to zero", "max error", "rel. error")
    print_table(["tensor", "from", *figures], map(_cells, rows), wraps="tensor", figures=figures)
    converted, overflowed = sum(row["from"] != row["to"] for row in rows), sum(row["overflowed"] for row in rows)
    rules = f"the rules of {chip.name}" if chip else "IEEE rounding"
    print(
        f"\n{plain(output)}: converted {converted:,} of {counted(len(rows), 'tensor')} to {target.numpy_name} "
        f"with {rules}; {counted(overflowed, 'value')} overflowed"
    )
