"""What each chip says to a call. Asking is no phase 1 of a program, so it is never traced."""

from typing import Annotated, Any

import typer

from aclnn.cli.errors import reading
from aclnn.core.chips import REPRESENTATIVES, Chip, find_chip
from aclnn.core.status import AclnnError
from aclnn.level0.steps import Core
from aclnn.observers.trace_format import Call
from aclnn.plans.plan import Plan

SCOPE = "This models the host's checks in phase 1, not tiling or missing kernels."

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


def judge(call: Call, chip: Chip) -> Verdict:
    try:
        plan = Plan(call.operator, chip, call.arguments)
    except AclnnError as error:
        return {"verdict": "refused", "status": error.status, "reason": error.reason}
    return {
        "verdict": "aicpu" if any(core is Core.AICPU for _, core in plan.kernels) else "accepted",
        "status": 0,
        "l0": plan.steps,
        "kernels": [f"{name}:{core.value}" for name, core in plan.kernels],
        "workspace_size": plan.workspace_size,
        "warnings": plan.warnings,
    }


def on_ai_cpu(verdict: Verdict) -> str:
    names = dict.fromkeys(kernel.partition(":")[0] for kernel in verdict["kernels"] if kernel.endswith(":AICPU"))
    return f"the slow AI CPU runs {', '.join(names)}"
