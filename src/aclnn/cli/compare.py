"""`aclnn compare`: a kernel's result against golden values."""

import json
import os
import re
from typing import Annotated, Any

import typer

from aclnn import testing
from aclnn.cli.case_folder import output_file
from aclnn.cli.display import Cell, listed, print_lines
from aclnn.cli.errors import REFUSED, InputError, plain, reading
from aclnn.cli.verdicts import AsJson
from aclnn.core.dtypes import as_dtype
from aclnn.files import manifest
from aclnn.files.descriptions import FILE, integers
from aclnn.files.stored import entries_of, of_entry
from aclnn.testing.sides import MANIFEST, of_stored
from aclnn.testing.tolerances import STANDARDS

_STYLES = {"#": "bold red", "x": "red", "!": "bold magenta", "o": "yellow", ".": "dim"}
_PICTURE_LINE = re.compile(r"( +[\d,]+  )([-.ox#!]+)")


def compare(
    got: Annotated[str, typer.Argument(help="The kernel's result.")],
    want: Annotated[str, typer.Argument(help="The golden values, or a case.json that lists them.")],
    dtype: Annotated[
        str | None, typer.Option("--dtype", metavar="DTYPE", help="The result's dtype, where the files do not say.")
    ] = None,
    shape: Annotated[str | None, typer.Option(metavar="2,3", help="Its shape, where the files do not say.")] = None,
    standard: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"CANN's: {', '.join(STANDARDS)}. The first is the default.")
    ] = None,
    rtol: Annotated[float | None, typer.Option(help="Instead, allow each element atol + rtol * |want|.")] = None,
    atol: Annotated[float | None, typer.Option(help="See --rtol.")] = None,
    ulp: Annotated[float | None, typer.Option(help="Instead, allow each element this many ulp.")] = None,
    worst: Annotated[int, typer.Option(min=0, max=100_000, help="How many elements to list.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Compare a kernel's result with golden values, and show where the errors lie.

    A tensor is x.npy, x.safetensors:NAME, x.bin:float16[2,3] or case.json:NAME. Exits with 1 if they are not close.

    Example: aclnn compare output/output.bin output/golden.bin --dtype bfloat16 --shape 8,2048
    """
    with reading("--dtype"):
        named = None if dtype is None else as_dtype(dtype)
    with reading("--shape"):
        sizes = None if shape is None else integers(shape)
    options: dict[str, Any] = {"standard": standard, "rtol": rtol, "atol": atol, "ulp": ulp, "worst": worst}
    for word in (got, want):
        file = FILE.fullmatch(word) or MANIFEST.fullmatch(word)
        with reading(file[1] if file else word):
            os.stat(file[1] if file else word)
    with reading():
        found = [testing.compare(*pair, dtype=named, shape=sizes, **options) for pair in _pairs(got, want)]
    if as_json:
        print(json.dumps({"passed": all(found), "tensors": [each.as_json() for each in found]}))
    else:
        lines = [line for each in found for line in [*each.lines(), ""]]
        lines[-1:] = ["", f"{sum(map(bool, found)):,} of {len(found):,} tensors passed"] * (len(found) > 1)
        print_lines(*map(_styled, lines))
    if not all(found):
        raise typer.Exit(REFUSED)


def _pairs(got: str, want: str) -> list[tuple[Any, Any]]:
    """Files of several tensors are paired by name. A folder holds a harness's results for a manifest."""
    wanted = _members(want)
    if os.path.isdir(got) and wanted and want.lower().endswith(".json"):
        results = {name: os.path.join(got, output_file("output", name, len(wanted))) for name in wanted}
        if missing := [path for path in results.values() if not os.path.isfile(path)]:
            raise InputError(f"{listed(missing, 8)}: no such file")
    else:
        results = _members(got)
    if not (results and wanted) or len(results) == len(wanted) == 1:
        return [(next(iter(results.values())) if len(results) == 1 else got, want)]
    for path, lacked in (got, wanted.keys() - results.keys()), (want, results.keys() - wanted.keys()):
        if lacked:
            raise InputError(f"{path} lacks {listed(sorted(lacked), 8)}; to compare one tensor, write FILE:NAME")
    return [(results[name], wanted[name]) for name in wanted]


def _members(word: str) -> dict[str, Any]:
    with reading(word):
        if word.lower().endswith(".json") and os.path.isfile(word):
            return {output.name: f"{word}:{output.name}" for output in manifest.outputs_in(word)}
        if word.lower().endswith(".safetensors") and os.path.isfile(word):
            return {entry.name: of_stored(of_entry(word, entry), f"{word}:{entry.name}") for entry in entries_of(word)}
    return {}


def _styled(line: str) -> list[Cell]:
    if drawn := _PICTURE_LINE.fullmatch(line):
        return [drawn[1], *((glyph, _STYLES.get(glyph, "")) for glyph in drawn[2])]
    return [(plain(line), "bold red" if line.startswith("FAILED") else "bold" * line.startswith("passed"))]
