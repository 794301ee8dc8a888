"""`aclnn ops`: the operators, as they are declared."""

import shutil
import textwrap
from typing import Annotated

import typer

from aclnn.cli.call_syntax import usage
from aclnn.cli.display import print_facts, print_table
from aclnn.cli.errors import reading
from aclnn.cli.verdicts import Socs, chip_heading, chips_named
from aclnn.core.chips import REPRESENTATIVES, ByChip, Chip
from aclnn.core.dtypes import DType
from aclnn.functions.signatures import argument_lines, usage_in_python
from aclnn.ops.declaration import Operator
from aclnn.ops.description import rounding_of
from aclnn.ops.evidence import evidence_for
from aclnn.ops.registry import all_operators, find_operator


def ops(name: Annotated[str | None, typer.Argument(help="An operator.")] = None, soc: Socs = None) -> None:
    """List the operators, or show one: its signatures, dtypes by chip, roundings, and how its verdicts are known."""
    chips = chips_named(soc) or list(REPRESENTATIVES)
    if name is None:
        rows = ([operator.name, operator.summary] for operator in all_operators().values())
        return print_table(["operator", "summary"], rows, wraps="summary", figures=())
    with reading():
        operator = find_operator(name)
    print(f"aclnn{operator.name}: {operator.summary}\n\n{_prototypes(operator)}\n")
    print_facts([("header", f"aclnnop/{operator.header}"), ("arguments", usage(operator))])
    print("\nIn Python:", *map(_indented, [usage_in_python(operator), *argument_lines(operator)]), sep="\n")

    names_by_dtypes: dict[ByChip, list[str]] = {}
    for param in operator.params:
        if param.dtypes:
            names_by_dtypes.setdefault(param.dtypes, []).append(param.name)
    for supported, names in names_by_dtypes.items():
        print()
        _print_dtypes(", ".join(names), supported, chips)
    if rounding := rounding_of(operator):
        print(f"\nWhere aclnn rounds:\n{_indented(rounding)}")
    if operator.notes:
        print(f"\nNotes:\n{_indented(operator.notes)}")
    print("\nHow its verdicts are known:")
    print_facts(((chip_heading(chip), evidence_for(operator.name, chip)) for chip in chips), "  ")
    print("\nA chip may still refuse a combination of these; `aclnn explain` checks a whole call.")


def _indented(text: str) -> str:
    width = shutil.get_terminal_size().columns
    return textwrap.fill(" ".join(text.split()), width, initial_indent="  ", subsequent_indent="  ")


def _prototypes(operator: Operator) -> str:
    params = [param.c_declaration for param in operator.params]
    return (
        f"aclnnStatus aclnn{operator.name}GetWorkspaceSize(\n    {', '.join(params)},\n"
        "    uint64_t* workspaceSize, aclOpExecutor** executor);\n"
        f"aclnnStatus aclnn{operator.name}(\n"
        "    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);"
    )


def _print_dtypes(title: str, supported: ByChip, chips: list[Chip]) -> None:
    """The dtypes that the same chips take share a row."""
    names_by_marks: dict[tuple[str, ...], list[str]] = {}
    for dtype in DType:
        marks = tuple("yes" if dtype in supported[chip] else "-" for chip in chips)
        if "yes" in marks:
            names_by_marks.setdefault(marks, []).append(dtype.name)
    rows = ([*marks, " ".join(names)] for marks, names in sorted(names_by_marks.items(), reverse=True))
    print_table([*map(chip_heading, chips), title], rows, wraps=title, figures=())
