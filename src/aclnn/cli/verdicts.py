"""What each chip says to a call. Asking is no phase 1 of a program, so it is never traced."""

from collections.abc import Collection, Iterator
from typing import Annotated, Any

import typer

from aclnn.cli.errors import NOT_KNOWN, REFUSED, reading
from aclnn.core.chips import REPRESENTATIVES, Chip, find_chip
from aclnn.core.status import AclnnError, Unsupported
from aclnn.level0.steps import Core
from aclnn.observers.trace_format import Call, UnknownCall
from aclnn.ops.signature import Param, map_tensors
from aclnn.plans.operands import compose

SCOPE = "This models phase 1. A card may refuse more, in tiling or for want of a kernel."

OUTCOMES = ("accepted", "aicpu", "other_values", "refused", "not_known")
"""A call has one of these on a chip. The first three are kinds of acceptance."""

Verdict = dict[str, Any]
"""As `--json` prints it."""

Socs = Annotated[
    list[str] | None,
    typer.Option(
        "--soc", metavar="CHIP", help="A chip, such as 310p, 910b, A3 or 950, or all. Repeat it, or use commas."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead.")]


def chips_named(options: list[str] | None) -> list[Chip]:
    chips: list[Chip] = []
    with reading("--soc"):
        for name in (name for option in options or () for name in option.split(",")):
            chips += REPRESENTATIVES if name.strip().lower() == "all" else [find_chip(name)]
    return list(dict.fromkeys(chips))


def chip_heading(chip: Chip) -> str:
    """Short, so that a column for each family fits a terminal. `--soc` takes it."""
    short = (name for name in ("310B", "310P", "A2", "A3", "950") if find_chip(name) is chip)
    return next(short, chip.name.removeprefix("Ascend"))


def judge(call: Call | UnknownCall, chip: Chip, *, with_workspace: bool = True) -> Verdict:
    if isinstance(call, UnknownCall):
        return _failure(call.error)
    arguments = call.arguments
    if any(param.is_written_densely for param in call.operator.params):
        arguments = tuple(map_tensors(call.operator.params, arguments, Param.as_on_a_card))
    try:
        composed = compose(call.operator, chip, arguments)
    except AclnnError as error:
        return _failure(error)
    ledger = composed.ledger
    cores = {core for _, core in ledger.kernels}
    return {
        "verdict": "other_values" if composed.departures else "aicpu" if Core.AICPU in cores else "accepted",
        "status": 0,
        "l0": ledger.steps,
        "kernels": [f"{name}:{core.value}" for name, core in ledger.kernels],
        "on_ai_cpu": True if Core.AICPU in cores else None if Core.UNKNOWN in cores else False,
        "workspace_size": ledger.workspace.total() if with_workspace else None,
        "warnings": [f"aclnn{call.operator.name}: {warning}" for warning in composed.warnings],
        "departures": composed.departures,
    }


def _failure(error: AclnnError) -> Verdict:
    outcome = "not_known" if isinstance(error, Unsupported) else "refused"
    return {"verdict": outcome, "status": error.status, "reason": error.reason}


def exit_status(outcomes: Collection[str]) -> int:
    if "refused" in outcomes or "other_values" in outcomes:
        return REFUSED
    return NOT_KNOWN if "not_known" in outcomes else 0


def kernels_on(core: Core, verdict: Verdict) -> list[str]:
    kernels = (kernel.rpartition(":") for kernel in verdict["kernels"])
    return list(dict.fromkeys(name for name, _, where in kernels if where == core.value))


def drawbacks(verdict: Verdict) -> Iterator[str]:
    """Of an accepted call."""
    yield from (f"it gives other values: {departure}" for departure in verdict["departures"])
    if verdict["on_ai_cpu"]:
        yield f"the slow AI CPU runs {', '.join(kernels_on(Core.AICPU, verdict))}"


def other_warnings(verdict: Verdict) -> list[str]:
    """A departure is a warning too, but has a line of its own."""
    return [warning for warning in verdict["warnings"] if not warning.endswith(tuple(verdict["departures"]))]
