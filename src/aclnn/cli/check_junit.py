"""`aclnn check --junit`: a suite for each chip, with a case for each operator."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, indent, tostring

from aclnn.cli.check_wording import Wording, by_operator, remarks, spelled
from aclnn.cli.display import GLUE, counted
from aclnn.cli.errors import plain
from aclnn.cli.markup import add
from aclnn.cli.tally import Kind, calls_of
from aclnn.cli.verdicts import chip_heading
from aclnn.core.chips import Chip

_TAGS = {"refused": "failure", "other_values": "failure", "not_known": "skipped"}


def junit_of(wording: Wording) -> bytes:
    root, operators = Element("testsuites", name="aclnn check"), by_operator(wording.tally.kinds)
    calls = {kind: spelled(kind) for kind in wording.tally.kinds if any(map(remarks, kind.verdicts.values()))}
    for chip in wording.tally.chips:
        suite = add(root, "testsuite", name=chip_heading(chip))
        for name, kinds in sorted(operators.items()):
            case = add(suite, "testcase", classname=f"aclnn.{chip_heading(chip)}", name=name)
            _add_outcome(case, wording, chip, [kind for kind in kinds if remarks(kind.verdicts[chip])], calls)
    for each in (*root, root):
        counts = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        each.attrib |= {name: str(len(each.findall(f".//{tag}"))) for name, tag in counts.items()}
    indent(root)
    document: bytes = tostring(root, "utf-8", xml_declaration=True)
    return document + b"\n"


def _add_outcome(case: Element, wording: Wording, chip: Chip, kinds: Sequence[Kind], calls: dict[Kind, str]) -> None:
    def told(kind: Kind) -> str:
        facts = (f"  {name} {text}" for name, text in wording.sites([kind]))
        lines = f"{counted(calls_of([kind]), 'call')}, such as {calls[kind]}", *facts
        return "\n".join(
            plain(x.replace(GLUE, " ")) for x in (*lines, *(f"  {x}" for x in remarks(kind.verdicts[chip])))
        )

    for tag in ("failure", "skipped"):
        if own := [kind for kind in kinds if _TAGS.get(kind.verdicts[chip]["verdict"]) == tag]:
            verdict = own[0].verdicts[chip]
            status = f"{verdict['status']}: " * bool(verdict["status"])
            add(case, tag, message=status + remarks(verdict)[0]).text = "\n\n".join(map(told, own))
            kinds = [kind for kind in kinds if kind not in own]
            break
    if kinds:
        add(case, "system-out").text = "\n\n".join(map(told, kinds))
