"""Counts a trace's calls by kind and by site. Its memory grows with those, and not with the calls."""

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from aclnn.cli.call_text import call_fields, json_digest, json_text
from aclnn.cli.retyping import Changes, dtypes_in, retyped
from aclnn.cli.verdicts import Verdict, judge
from aclnn.core.chips import Chip
from aclnn.core.symbolic.symbols import Shared, opaque_call, with_loose_quotes
from aclnn.observers.places import Places
from aclnn.observers.trace_format import Call, UnknownCall
from aclnn.observers.trace_patterns import Entry

_NUMBERS = re.compile(r"(?<!\w)-?\d[\d.e+-]*(?:, -?\d+)*")


class Use:
    """Of one kind of call at one site."""

    __slots__ = ("calls", "elements", "line")

    def __init__(self, line: int) -> None:
        self.line, self.calls, self.elements = line, 0, 0


class Kind(Shared):
    """Calls of one operator with the same dtypes, to which each chip says the same but for the numbers."""

    def __init__(self, call: Call | UnknownCall, verdicts: dict[Chip, Verdict]) -> None:
        self.call, self.verdicts = call, verdicts  # of the first
        self.name = call.name if isinstance(call, UnknownCall) else call.operator.name
        self.uses: dict[Places, Use] = {}

    @property
    def line(self) -> int:
        """Where it first appears."""
        return next(iter(self.uses.values())).line


def calls_of(kinds: Iterable[Kind]) -> int:
    return sum(use.calls for kind in kinds for use in kind.uses.values())


def elements_of(kinds: Iterable[Kind]) -> int:
    return sum(use.elements for kind in kinds for use in kind.uses.values())


class Examined(NamedTuple):
    kind: Kind
    elements: int  # of its largest tensor
    digest: bytes = b""  # equal for equal calls, however their lines spell them
    text: bytes = b""  # the call and its verdicts, as JSON


Line = tuple[int, Entry[Examined]]


class Tally:
    def __init__(self, chips: Sequence[Chip], changes: Changes, *, makes_json: bool) -> None:
        self.chips, self.changes = chips, changes
        self._makes_json = makes_json
        self._kinds: dict[Hashable, Kind] = {}

    @property
    def kinds(self) -> list[Kind]:
        """In the order of the trace."""
        return [kind for kind in self._kinds.values() if kind.uses]

    def examine(self, call: Call | UnknownCall) -> Examined:
        """It is traced, so it may be given symbols, though never as the first of a kind."""
        outline: Hashable
        if isinstance(call, Call):
            call = retyped(call, self.changes) if self.changes else call
            outline = call.operator, *dtypes_in(call)
            sizes = [spec.size for _, _, spec in call.operator.tensors_in(call.arguments)]
        else:
            outline, sizes = call.name, []
        verdicts = {chip: self._judge(call, chip) for chip in self.chips}
        key = outline, *map(gist, verdicts.values())
        kind = self._kinds.get(key) or self._kinds.setdefault(key, Kind(call, verdicts))
        elements = opaque_call(max, 0, 0, *sizes)
        if not self._makes_json:
            return Examined(kind, elements)
        fields, by_name = call_fields(call), {chip.name: verdict for chip, verdict in verdicts.items()}
        return Examined(kind, elements, json_digest(fields), json_text(fields | {"chips": by_name}))

    def _judge(self, call: Call | UnknownCall, chip: Chip) -> Verdict:
        """The text shows one reason of each kind, so one template serves refusals that quote other numbers."""
        if self._makes_json:
            return judge(call, chip)
        return with_loose_quotes(lambda: judge(call, chip, with_workspace=False), lambda verdict: verdict["status"])

    def count(self, lines: Iterable[Line]) -> None:
        for line, ((kind, elements, _, _), site, count) in lines:
            use = kind.uses.get(site) or kind.uses.setdefault(site, Use(line))
            use.calls += count
            use.elements += count * elements


def without_numbers(text: str) -> str:
    return _NUMBERS.sub("#", text)


def gist(verdict: Verdict) -> Hashable:
    """Equal for verdicts that differ only in their numbers."""
    if verdict["status"]:
        return verdict["status"], without_numbers(verdict["reason"])
    warnings = dict.fromkeys(map(without_numbers, verdict["warnings"]))
    return verdict["verdict"], *dict.fromkeys(verdict["kernels"]), *warnings
