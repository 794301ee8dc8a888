"""The words of `aclnn check`, which its text, its page and its JUnit file share."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from aclnn.cli.call_syntax import spell_briefly
from aclnn.cli.display import GLUE, counted, listed
from aclnn.cli.findings import Cause, Fallback, causes, fallbacks, with_change
from aclnn.cli.retyping import spell_changes
from aclnn.cli.tally import Kind, Tally, calls_of, elements_of, gist
from aclnn.cli.verdicts import SCOPE, Verdict, chip_heading, drawbacks, judge, kernels_on, other_warnings
from aclnn.core.chips import Chip
from aclnn.core.spec import CHANNELS_FIRST, Format, Spec, raw_spec
from aclnn.core.status import AclnnError
from aclnn.level0.steps import Core
from aclnn.observers.places import brief_names
from aclnn.observers.trace_format import Call, encode_call
from aclnn.ops.evidence import evidence_for
from aclnn.ops.signature import map_tensors
from aclnn.plans.operands import with_results

MOST_ROWS = 12  # in each part, without --all

RANKS = {"refused": 0, "other_values": 0, "not_known": 1, "aicpu": 2, "accepted": 3}
_CELLS = {"accepted": "ok", "aicpu": "AI CPU", "other_values": "differs", "not_known": "?"}
_HEADINGS = {"refused": "Refused", "other_values": "Other values", "not_known": "Not known", "warning": "Warning"}
TOTALS: dict[str, tuple[str, list[object], str]] = {  # a verdict's key, the values that count, and the outcome
    "refused": ("verdict", ["refused"], "refused"),
    "differs": ("verdict", ["other_values"], "other_values"),
    "not known": ("verdict", ["not_known"], "not_known"),
    "accepted": ("verdict", ["accepted", "aicpu"], "accepted"),
    "on AI CPU": ("on_ai_cpu", [True], "aicpu"),
    "core not known": ("on_ai_cpu", [None], ""),
}

Fact = tuple[str, str]


class Entry(NamedTuple):
    """A cause, or a use of the AI CPU."""

    outcome: str  # or "warning"
    title: str
    facts: list[Fact]
    chips: Sequence[Chip]
    kinds: Sequence[Kind]


class Findings(NamedTuple):
    tally: Tally
    causes: list[Cause]
    fallbacks: list[Fallback]

    @classmethod
    def of(cls, tally: Tally) -> "Findings":
        return cls(tally, causes(tally), fallbacks(tally))


class Wording:
    def __init__(self, findings: Findings, *, shows_all: bool) -> None:
        self.tally, self._findings, self.shows_all = findings.tally, findings, shows_all
        self.names = brief_names({place for kind in self.tally.kinds for site in kind.uses for place in site})

    @property
    def title(self) -> str:
        kinds, changes = self.tally.kinds, self.tally.changes
        changed = ", ".join(f"{old.numpy_name} as {new.numpy_name}" for old, new in changes.items())
        operators = counted(len({kind.name for kind in kinds}), "operator")
        return f"{counted(calls_of(kinds), 'call')} of {operators}" + f", with {changed}" * bool(changed)

    def totals(self, chip: Chip) -> Iterator[tuple[str, str]]:
        """Each count, with its outcome unless it is 0."""
        for key, values, outcome in TOTALS.values():
            calls = calls_of(kind for kind in self.tally.kinds if kind.verdicts[chip].get(key, "") in values)
            yield f"{calls:,}", outcome if calls else ""

    def causes(self) -> list[Entry]:
        return [*map(self._of_cause, self._findings.causes)]

    def fallbacks(self) -> list[Entry]:
        return [*map(self._of_fallback, self._findings.fallbacks)]

    def _listed(self, names: Iterable[str], most: int) -> str:
        return ", ".join(names) if self.shows_all else listed(names, most)

    def _of_cause(self, cause: Cause) -> Entry:
        status = f" with {' or '.join(map(str, cause.statuses))}" * (cause.verdict == "refused")
        by_name = _calls_by_name(cause.kinds)
        if cause.dtype:
            what = f"no {cause.dtype.numpy_name}"
        else:
            what = f"no such operator{'s' * (len(by_name) > 1)}" if cause.lacks_operators else cause.reason
        where = f"{_HEADINGS[cause.verdict]} on {_names(cause.chips)}{status}"
        is_one_of_many = what is cause.reason and by_name.total() > 1  # the others may have other numbers and names
        calls = counted(by_name.total(), "call") + ", such as" * is_one_of_many
        names = (f"{name}{GLUE}({count:,})" if len(by_name) > 1 else name for name, count in by_name.most_common())
        facts = [("in", self._listed(names, 12)), *self.sites(cause.kinds), *(("try", x) for x in self._advice(cause))]
        return Entry(cause.verdict, f"{where}, {calls}: {what}", facts, cause.chips, cause.kinds)

    def _advice(self, cause: Cause) -> Iterator[str]:
        if cause.dtype and cause.substitute:
            left = self._listed(cause.still_refused, 4)
            passing = f"{cause.helped:,} of these, but not in all of {left}" if left else "all of these"
            options = spell_changes(with_change(self.tally.changes, cause.dtype, cause.substitute)).replace(
                "--as ", f"--as{GLUE}"
            )
            yield f"{cause.substitute.numpy_name}, which passes in {passing}. Check that with {options}"
        names = [name for name, siblings in cause.siblings.items() if siblings]
        for name in names if self.shows_all else names[:MOST_ROWS]:
            siblings = cause.siblings[name]
            how = "takes the same operands" if siblings[0].takes_the_call else "needs other arguments or dtypes"
            yield f"{' or '.join(sibling.name for sibling in siblings)} for {name}: the chip has it, and it {how}"
        if not self.shows_all and len(names) > MOST_ROWS:
            yield f"... and {counted(len(names) - MOST_ROWS, 'more operator')}, which --all lists"
        if cause.lacks_operators and not any(cause.siblings.values()):
            yield "simpler operators: aclnn knows of no sibling that the chip has"

    def _of_fallback(self, fallback: Fallback) -> Entry:
        kinds, call = fallback.kinds, fallback.kinds[0].call
        assert isinstance(call, Call)
        tensors = {spec.dtype.numpy_name: None for _, _, spec in call.operator.tensors_in(call.arguments)}
        kernels = f" (its {', '.join(fallback.kernels)})" * (fallback.kernels != [call.operator.name])
        size = f"{counted(calls_of(kinds), 'call')} on {counted(elements_of(kinds), 'element')}"
        what = f"{call.operator.name} of {', '.join(tensors)}{kernels}"
        ways: dict[str, list[str]] = {}
        for old, new, names in fallback.ways:
            ways.setdefault(" and ".join(names) or old.numpy_name, []).append(new.numpy_name)
        said = ", or ".join(f"{' or '.join(news)} for {old}" for old, news in ways.items())
        advice = f"{said}, to stay on the AI Core" if ways else "another operator: no one dtype helps"
        title = f"AI CPU on {_names(fallback.chips)}, {size}: {what}"
        return Entry("aicpu", title, [*self.sites(kinds), ("try", advice)], fallback.chips, kinds)

    def sites(self, kinds: Sequence[Kind]) -> Iterator[Fact]:
        """The user's own lines, and then those in a package through which they made these calls."""
        own, inner, lines = Counter[str](), Counter[str](), []
        for site, use in (pair for kind in kinds for pair in kind.uses.items()):
            if site:
                own[self.names[site[-1]]] += use.calls
                inner.update({self.names[place]: use.calls for place in site[:-1]})
            else:
                lines.append(use.line)
        if own:
            places = (f"{place}{GLUE}({calls:,})" if len(own) > 1 else place for place, calls in own.most_common())
            yield "at", self._listed(places, 4)
        if inner:
            yield "via", self._listed((place for place, _ in inner.most_common()), 3)
        if lines:
            yield "at", f"trace line {self._listed(map(str, sorted(lines)), 6)}"

    def limits(self) -> Iterator[str]:
        if any(cause.lacks_operators for cause in self._findings.causes):
            yield "torch_npu picks some operators by chip. To see if it avoids a missing one, record on that chip."
        unknown = Counter[str]()
        for kind in self.tally.kinds:
            verdicts = (verdict for verdict in kind.verdicts.values() if verdict.get("on_ai_cpu", False) is None)
            kernels = (kernel for verdict in verdicts for kernel in kernels_on(Core.UNKNOWN, verdict))
            unknown.update(dict.fromkeys(kernels, calls_of([kind])))
        if unknown:
            names = self._listed((name for name, _ in unknown.most_common()), 5)
            yield f"Core not known, so these kernels may run on the AI CPU too: {names}."
        if any(() in kind.uses for kind in self.tally.kinds):
            yield "A trace line is where a kind of call first stands in the file, which does not say who made it."
        yield from self._evidence()
        yield SCOPE

    def _evidence(self) -> Iterator[str]:
        """The operators with the worst verdicts are named first."""
        kinds = sorted(self.tally.kinds, key=rank)
        names = dict.fromkeys(kind.name for kind in kinds if isinstance(kind.call, Call))
        chips_by_names: dict[tuple[str, ...], list[Chip]] = {}
        for chip in self.tally.chips if names else ():
            only_read = tuple(name for name in names if not evidence_for(name, chip).is_compared)
            chips_by_names.setdefault(only_read, []).append(chip)
        for only_read, chips in chips_by_names.items():
            compared = f"{len(names) - len(only_read):,} of {counted(len(names), 'operator')}"
            others = f" From source and documentation only: {self._listed(only_read, 5)}." * bool(only_read)
            yield f"Verdicts on {_names(chips)}: compared with CANN's host code for {compared}.{others}"


def _names(chips: Sequence[Chip]) -> str:
    return ", ".join(map(chip_heading, chips))


def by_operator(kinds: Iterable[Kind]) -> dict[str, list[Kind]]:
    grouped: dict[str, list[Kind]] = {}
    for kind in kinds:
        grouped.setdefault(kind.name, []).append(kind)
    return grouped


def remarks(verdict: Verdict) -> list[str]:
    """All that a chip has to say of a call."""
    return [verdict["reason"]] if verdict["status"] else [*drawbacks(verdict), *other_warnings(verdict)]


def _calls_by_name(kinds: Iterable[Kind]) -> Counter[str]:
    return Counter({name: calls_of(own) for name, own in by_operator(kinds).items()})


def rank(kind: Kind) -> int:
    return min(RANKS[verdict["verdict"]] for verdict in kind.verdicts.values())


def cell_of(verdict: Verdict) -> str:
    return _CELLS.get(verdict["verdict"], str(verdict["status"]))


def spelled(kind: Kind) -> str:
    """torch_npu labels every tensor with a format and a storage. They are left out where no verdict depends on them."""
    call = kind.call
    if not isinstance(call, Call):
        return spell_briefly(encode_call(call))
    bare = Call(call.operator, tuple(map_tensors(call.operator.params, call.arguments, _bare)))
    if all(gist(judge(bare, chip)) == gist(verdict) for chip, verdict in kind.verdicts.items()):
        call = bare
    fields = encode_call(call)
    if all(_has_usual_outputs(call, chip) for chip in kind.verdicts):
        fields["args"] = {param.name: fields["args"][param.name] for param in call.operator.inputs}
    return spell_briefly(fields)


def _has_usual_outputs(call: Call, chip: Chip) -> bool:
    inputs = [x for param, x in zip(call.operator.params, call.arguments, strict=True) if param.is_input]
    try:
        return with_results(call.operator, chip, inputs) == call.arguments
    except AclnnError:
        return False


def _bare(_: Any, spec: Spec) -> Spec:
    layout = Format.ND if spec.format is CHANNELS_FIRST.get(spec.rank) else spec.format
    return raw_spec(spec.dtype, spec.shape, spec.strides, spec.offset, layout, None)
