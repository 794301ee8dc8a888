"""`aclnn explain`: one call, or one status."""

import json
import sys
import textwrap
from collections.abc import Mapping, Sequence
from typing import Annotated

import typer

from aclnn.cli.call_syntax import parse_arguments, spell_call
from aclnn.cli.display import print_facts
from aclnn.cli.errors import InputError, plain, reading
from aclnn.cli.statuses import MEANINGS, NAMES, statuses_for
from aclnn.cli.verdicts import (
    AsJson,
    Socs,
    Verdict,
    chips_named,
    drawbacks,
    exit_status,
    judge,
    kernels_on,
    other_warnings,
)
from aclnn.core.chips import REPRESENTATIVES, Chip, current_chip, find_chip
from aclnn.core.status import Unsupported, log_code
from aclnn.level0.steps import Core
from aclnn.observers.trace_format import Call, UnknownCall, decode_call, encode_call, fields_of
from aclnn.observers.trace_reader import LONGEST_LINE
from aclnn.observers.written_numbers import parse_json
from aclnn.ops.registry import find_operator
from aclnn.ops.signature import map_tensors

_Calls = Mapping[Chip, Call | UnknownCall]
"""An output that was left out may differ by chip."""


def explain(
    subject: Annotated[str, typer.Argument(help="An operator, a status, a line of a trace, or - for one on stdin.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="In C order, or as NAME=VALUE.")] = None,
    soc: Socs = None,
    as_json: AsJson = False,
) -> None:
    """Explain one call, or a status such as 561103.

    For a call it shows the steps, kernels and workspace, or why it is refused.

    A tensor is float16[2,3] or float16:2x3, then perhaps :strides=1,2 :offset=4 :format=NCHW. Outputs may be left out.

    Examples: aclnn explain Cast bfloat16:8x128 float16 --soc 310p; aclnn explain 561103
    """
    if statuses := statuses_for(subject):
        return _explain_statuses(statuses, as_json)
    chips = chips_named(soc)
    calls: _Calls
    with reading():
        if subject == "-" or subject.lstrip().startswith("{"):
            if arguments:
                raise InputError("a line of a trace is one argument, so quote it")
            call, recorded_chip = _read_line(sys.stdin.readline(LONGEST_LINE) if subject == "-" else subject)
            chips = chips or [find_chip(str(recorded_chip)) if recorded_chip else current_chip()]
            calls = dict.fromkeys((*chips, *REPRESENTATIVES), call)
        else:
            chips = chips or [current_chip()]
            calls = _read_words(subject, arguments or [], (*chips, *REPRESENTATIVES))

    call, verdicts = calls[chips[0]], {chip: judge(calls[chip], chip) for chip in chips}
    if as_json:
        print(json.dumps({**encode_call(call), "chips": {chip.name: verdict for chip, verdict in verdicts.items()}}))
    else:
        print(plain(spell_call(encode_call(call))))
        for chip, verdict in verdicts.items():
            _print_verdict(calls, chip, verdict)
    raise typer.Exit(exit_status({verdict["verdict"] for verdict in verdicts.values()}))


def _read_line(line: str) -> tuple[Call | UnknownCall, object]:
    try:
        fields = fields_of(parse_json(line.lstrip("\ufeff")))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"the line is not JSON: {error}") from None
    return decode_call(fields), fields.get("soc")


def _read_words(name: str, words: list[str], chips: Sequence[Chip]) -> _Calls:
    try:
        operator = find_operator(name)
    except Unsupported as error:
        if not name.isidentifier():
            raise InputError(f"{name!r} is not an operator's name, a status or a line of a trace") from None
        return dict.fromkeys(chips, UnknownCall(name, {}, error))

    def call_on(chip: Chip) -> Call:
        given = parse_arguments(operator, chip, words)[0]
        return Call(operator, tuple(map_tensors(operator.params, given, lambda param, x: param.as_on_a_card(x._spec))))

    if operator.results_depend_on_chip:
        return {chip: call_on(chip) for chip in chips}
    return dict.fromkeys(chips, call_on(chips[0]))


def _print_verdict(calls: _Calls, chip: Chip, verdict: Verdict) -> None:
    if verdict["verdict"] == "not_known":
        print(f"\n{chip.name}: not known")
        return print_facts([("reason", verdict["reason"])], "  ")
    if status := verdict["status"]:
        print(f"\n{chip.name}: refused with {status} ({NAMES.get(status)}, {log_code(status)})")
        return print_facts([("reason", verdict["reason"]), *_other_chips(calls)], "  ")
    print(f"\n{chip.name}: accepted" + (f", but {but}" if (but := ", and ".join(drawbacks(verdict))) else ""))
    facts = [
        ("steps", " -> ".join(verdict["l0"]) or "none"),
        ("kernels", ", ".join(kernel.replace(":", " (") + ")" for kernel in verdict["kernels"]) or "none"),
        ("workspace", f"{verdict['workspace_size']} bytes"),
    ]
    if unknown := kernels_on(Core.UNKNOWN, verdict):
        facts.append(("AI CPU", f"not known for {', '.join(unknown)}"))
    print_facts(facts + [("warning", warning) for warning in other_warnings(verdict)], "  ")


def _other_chips(calls: _Calls) -> list[tuple[str, str]]:
    labels = {
        "accepted": "accepted by",
        "aicpu": "accepted by",
        "other_values": "differs on",
        "not_known": "not known on",
    }
    names: dict[str, list[str]] = {}
    for chip in REPRESENTATIVES:
        if label := labels.get(judge(calls[chip], chip)["verdict"]):
            names.setdefault(label, []).append(chip.name)
    return [(label, ", ".join(chips)) for label, chips in sorted(names.items())] or [("accepted by", "no chip")]


def _explain_statuses(statuses: list[int], as_json: bool) -> None:
    if not all(status in MEANINGS or status in NAMES for status in statuses):
        raise InputError(f"{statuses[0]} is not a status that this release knows")
    facts = [{"status": status, "name": NAMES.get(status), "meaning": MEANINGS.get(status)} for status in statuses]
    paragraphs = [
        f"{status} {NAMES.get(status, '')}\n{textwrap.indent(textwrap.fill(MEANINGS.get(status, ''), 78), '  ')}"
        for status in statuses
    ]
    print(json.dumps(facts) if as_json else "\n\n".join(paragraphs))
