"""The report of `aclnn check`, for someone who ports a program."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from aclnn.cli.call_syntax import spell_briefly
from aclnn.cli.display import GLUE, Cell, counted, listed, print_paragraph, print_rows
from aclnn.cli.findings import Cause, Fallback, causes, fallbacks, with_change
from aclnn.cli.retyping import spell_changes
from aclnn.cli.tally import Kind, Tally, calls_of, elements_of, gist
from aclnn.cli.verdicts import SCOPE, Verdict, chip_heading, judge, kernels_on
from aclnn.core.chips import Chip
from aclnn.core.spec import CHANNELS_FIRST, Format, Spec, raw_spec
from aclnn.core.status import AclnnError
from aclnn.level0.steps import Core
from aclnn.observers.places import brief_names
from aclnn.observers.trace_format import Call, encode_call
from aclnn.ops.evidence import evidence_for
from aclnn.ops.signature import map_tensors
from aclnn.plans.operands import with_results

T = TypeVar("T")

MOST_ROWS = 12  # in each part, without --all

_RANKS = {"refused": 0, "other_values": 0, "not_known": 1, "aicpu": 2, "accepted": 3}
_CELLS = {
    "accepted": ("ok", "green"),
    "aicpu": ("AI CPU", "yellow"),
    "other_values": ("differs", "bold red"),
    "not_known": ("?", "magenta"),
}
_HEADINGS = {
    "refused": ("Refused", "bold red"),
    "other_values": ("Other values", "bold red"),
    "not_known": ("Not known", "bold magenta"),
    "warning": ("Warning", "bold"),
}
_TOTALS: dict[str, tuple[str, list[object], str]] = {  # a verdict's key, the values that count, and the style
    "refused": ("verdict", ["refused"], "bold red"),
    "differs": ("verdict", ["other_values"], "bold red"),
    "not known": ("verdict", ["not_known"], "magenta"),
    "accepted": ("verdict", ["accepted", "aicpu"], "green"),
    "on AI CPU": ("on_ai_cpu", [True], "yellow"),
    "core not known": ("on_ai_cpu", [None], ""),
}
_INDENT = "  "
_LONGEST_SITE = 24


class Report:
    def __init__(self, tally: Tally, *, shows_all: bool) -> None:
        self._tally, self._shows_all = tally, shows_all
        self._names = brief_names({place for kind in tally.kinds for site in kind.uses for place in site})

    def print(self) -> None:
        self._print_totals()
        found = causes(self._tally)
        for cause in self._first(found, "cause"):
            self._print_cause(cause)
        for fallback in self._first(fallbacks(self._tally), "use of the AI CPU", "uses of the AI CPU"):
            self._print_fallback(fallback)
        self._print_calls()
        print()
        for remark in self._limits(found):
            print_paragraph(remark, hanging=_INDENT, whole=True)

    def _first(self, items: Sequence[T], noun: str, plural: str = "") -> Iterator[T]:
        yield from items if self._shows_all else items[:MOST_ROWS]
        if not self._shows_all and (left := len(items) - MOST_ROWS) > 0:
            print_paragraph(f"... and {left:,} more {noun if left == 1 else plural or noun + 's'}, which --all lists")

    def _listed(self, names: Iterable[str], most: int) -> str:
        return ", ".join(names) if self._shows_all else listed(names, most)

    def _print_fact(self, name: str, text: str) -> None:
        print_paragraph(f"{name:4}{text}", _INDENT, hanging=" " * 4, whole=self._shows_all)

    def _print_totals(self) -> None:
        kinds, changes = self._tally.kinds, self._tally.changes
        changed = ", ".join(f"{old.numpy_name} as {new.numpy_name}" for old, new in changes.items())
        operators = counted(len({kind.name for kind in kinds}), "operator")
        print_paragraph(f"{counted(calls_of(kinds), 'call')} of {operators}" + f", with {changed}" * bool(changed))
        print()
        rows = [[chip_heading(chip), *self._totals(chip), ""] for chip in self._tally.chips]
        print_rows(["chip", *_TOTALS, ""], rows, figures=_TOTALS)

    def _totals(self, chip: Chip) -> Iterator[Cell]:
        for key, values, style in _TOTALS.values():
            calls = calls_of(kind for kind in self._tally.kinds if kind.verdicts[chip].get(key, "") in values)
            yield f"{calls:,}", style if calls else ""

    def _print_cause(self, cause: Cause) -> None:
        heading, style = _HEADINGS[cause.verdict]
        status = f" with {' or '.join(map(str, cause.statuses))}" * (cause.verdict == "refused")
        by_name = _calls_by_name(cause.kinds)
        if cause.dtype:
            what = f"no {cause.dtype.numpy_name}"
        else:
            what = f"no such operator{'s' * (len(by_name) > 1)}" if cause.lacks_operators else cause.reason
        print()
        where = f"{heading} on {_names(cause.chips)}{status}"
        is_one_of_many = what is cause.reason and by_name.total() > 1  # the others may have other numbers and names
        calls = counted(by_name.total(), "call") + ", such as" * is_one_of_many
        print_paragraph(f"{where}, {calls}: {what}", style=style, hanging=_INDENT)
        names = (f"{name}{GLUE}({count:,})" if len(by_name) > 1 else name for name, count in by_name.most_common())
        self._print_fact("in", self._listed(names, 12))
        self._print_sites(cause.kinds)
        for advice in self._advice(cause):
            self._print_fact("try", advice)

    def _advice(self, cause: Cause) -> Iterator[str]:
        if cause.dtype and cause.substitute:
            left = self._listed(cause.still_refused, 4)
            passing = f"{cause.helped:,} of these, but not in all of {left}" if left else "all of these"
            options = spell_changes(with_change(self._tally.changes, cause.dtype, cause.substitute)).replace(
                "--as ", f"--as{GLUE}"
            )
            yield f"{cause.substitute.numpy_name}, which passes in {passing}. Check that with {options}"
        for name in self._first([name for name, siblings in cause.siblings.items() if siblings], "operator"):
            siblings = cause.siblings[name]
            how = "takes the same operands" if siblings[0].takes_the_call else "needs other arguments or dtypes"
            yield f"{' or '.join(sibling.name for sibling in siblings)} for {name}: the chip has it, and it {how}"
        if cause.lacks_operators and not any(cause.siblings.values()):
            yield "simpler operators: aclnn knows of no sibling that the chip has"

    def _print_fallback(self, fallback: Fallback) -> None:
        kinds, call = fallback.kinds, fallback.kinds[0].call
        assert isinstance(call, Call)
        tensors = {spec.dtype.numpy_name: None for _, _, spec in call.operator.tensors_in(call.arguments)}
        kernels = f" (its {', '.join(fallback.kernels)})" * (fallback.kernels != [call.operator.name])
        size = f"{counted(calls_of(kinds), 'call')} on {counted(elements_of(kinds), 'element')}"
        what = f"{call.operator.name} of {', '.join(tensors)}{kernels}"
        print()
        print_paragraph(f"AI CPU on {_names(fallback.chips)}, {size}: {what}", style="bold yellow", hanging=_INDENT)
        self._print_sites(kinds)
        ways: dict[str, list[str]] = {}
        for old, new, names in fallback.ways:
            ways.setdefault(" and ".join(names) or old.numpy_name, []).append(new.numpy_name)
        said = ", or ".join(f"{' or '.join(news)} for {old}" for old, news in ways.items())
        self._print_fact("try", f"{said}, to stay on the AI Core" if ways else "another operator: no one dtype helps")

    def _print_sites(self, kinds: Sequence[Kind]) -> None:
        """The user's own lines, and then those in a package through which they made these calls."""
        own, inner, lines = Counter[str](), Counter[str](), []
        for site, use in (pair for kind in kinds for pair in kind.uses.items()):
            if site:
                own[self._names[site[-1]]] += use.calls
                inner.update({self._names[place]: use.calls for place in site[:-1]})
            else:
                lines.append(use.line)
        if own:
            places = (f"{place}{GLUE}({calls:,})" if len(own) > 1 else place for place, calls in own.most_common())
            self._print_fact("at", self._listed(places, 4))
        if inner:
            self._print_fact("via", self._listed((place for place, _ in inner.most_common()), 3))
        if lines:
            self._print_fact("at", f"trace line {self._listed(map(str, sorted(lines)), 6)}")

    def _print_calls(self) -> None:
        """Where they do not all fit, those that every chip takes are the first to go."""
        chips, kinds = self._tally.chips, sorted(self._tally.kinds, key=_rank)
        shown = kinds
        if len(kinds) > MOST_ROWS and not self._shows_all:
            shown = [kind for kind in kinds[:MOST_ROWS] if _rank(kind) < _RANKS["accepted"]]
        print()
        if shown:
            # One line of the user's, such as a call of `generate`, tells the rows apart less than a package's lines.
            depth = 0 if len({next(iter(kind.uses))[-1:] for kind in shown}) == 1 else -1
            rows = [self._row(kind, depth) for kind in shown]
            print_rows(
                [*map(chip_heading, chips), "calls", "first at", "first call"],
                rows,
                figures=["calls"],
                whole=self._shows_all,
            )
        if left := len(kinds) - len(shown):
            kinds_left = f"{left:,} {'more ' * bool(shown)}kind{'s' * (left > 1)} of call"
            print_paragraph(f"... and {kinds_left}, which --all lists" if shown else f"--all lists the {kinds_left}.")

    def _row(self, kind: Kind, depth: int) -> list[Cell]:
        site = next(iter(kind.uses))
        place = self._names[site[depth]] if site else f"trace line {kind.line}"
        place = place if len(place) <= _LONGEST_SITE else "..." + place[3 - _LONGEST_SITE :]
        return [*map(_cell, kind.verdicts.values()), f"{calls_of([kind]):,}", place, _spelled(kind)]

    def _limits(self, found: Sequence[Cause]) -> Iterator[str]:
        if any(cause.lacks_operators for cause in found):
            yield "torch_npu picks some operators by chip. To see if it avoids a missing one, record on that chip."
        unknown = Counter[str]()
        for kind in self._tally.kinds:
            verdicts = (verdict for verdict in kind.verdicts.values() if verdict.get("on_ai_cpu", False) is None)
            kernels = (kernel for verdict in verdicts for kernel in kernels_on(Core.UNKNOWN, verdict))
            unknown.update(dict.fromkeys(kernels, calls_of([kind])))
        if unknown:
            names = self._listed((name for name, _ in unknown.most_common()), 5)
            yield f"Core not known, so these kernels may run on the AI CPU too: {names}."
        if any(() in kind.uses for kind in self._tally.kinds):
            yield "A trace line is where a kind of call first stands in the file, which does not say who made it."
        yield from self._evidence()
        yield SCOPE

    def _evidence(self) -> Iterator[str]:
        """The operators with the worst verdicts are named first."""
        kinds = sorted(self._tally.kinds, key=_rank)
        names = dict.fromkeys(kind.name for kind in kinds if isinstance(kind.call, Call))
        chips_by_names: dict[tuple[str, ...], list[Chip]] = {}
        for chip in self._tally.chips if names else ():
            only_read = tuple(name for name in names if not evidence_for(name, chip).is_compared)
            chips_by_names.setdefault(only_read, []).append(chip)
        for only_read, chips in chips_by_names.items():
            compared = f"{len(names) - len(only_read):,} of {counted(len(names), 'operator')}"
            others = f" From source and documentation only: {self._listed(only_read, 5)}." * bool(only_read)
            yield f"Verdicts on {_names(chips)}: compared with CANN's host code for {compared}.{others}"


def _names(chips: Sequence[Chip]) -> str:
    return ", ".join(map(chip_heading, chips))


def _calls_by_name(kinds: Iterable[Kind]) -> Counter[str]:
    calls = Counter[str]()
    for kind in kinds:
        calls[kind.name] += calls_of([kind])
    return calls


def _rank(kind: Kind) -> int:
    return min(_RANKS[verdict["verdict"]] for verdict in kind.verdicts.values())


def _cell(verdict: Verdict) -> Cell:
    return _CELLS.get(verdict["verdict"], (str(verdict["status"]), "bold red"))


def _spelled(kind: Kind) -> str:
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
