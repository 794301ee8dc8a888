"""What a comparison found, for whoever mends the operator."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from aclnn.core.chips import Chip
from aclnn.core.dtypes import DType
from aclnn.core.spec import Format
from tools.verdicts.answers import Answer, Route, computing
from tools.verdicts.calls import CHIP_NAMES, CHIPS, DTYPE_NAMES
from tools.verdicts.comparison import Compared, Kind, Verdict
from tools.verdicts.generation import Answered
from tools.verdicts.mutations import tensors_of

_MARKS = {"AICORE": "", "AICPU": ":cpu", "UNKNOWN": ":?"}
_DTYPES = {dtype.value: dtype for dtype in DType}


def written_route(route: Route) -> str:
    return " ".join(name + _MARKS[core] for name, core in route)


def tally(counts: Counter[Kind]) -> str:
    kinds = ", ".join(f"{kind.name.lower()} {counts[kind]}" for kind in Kind if counts[kind])
    return f"{sum(counts.values())} calls: {kinds}"


def causes(results: Sequence[Compared], kinds: Sequence[Kind], most: int) -> Iterator[str]:
    """For each kind, its `most` commonest causes, each with its smallest call."""
    for kind in kinds:
        groups = defaultdict(list)
        for result in results:
            if result.kind is kind:
                groups[_cause(result)].append(result)
        for group in sorted(groups.values(), key=len, reverse=True)[:most]:
            chips = " ".join(name for name, chip in CHIPS.items() if any(each.call.chip is chip for each in group))
            firsts = {x.dtype for each in group for x in tensors_of(each.call)[:1]}
            named = (
                " ".join(name for dtype, name in DTYPE_NAMES.items() if dtype in firsts) if len(firsts) < 9 else "any"
            )
            yield f"  {kind.name} x{len(group)} on {chips}; first tensor {named}"
            yield from (f"    {line}" for line in described(min(group, key=lambda each: len(str(each.call)))))
        if len(groups) > most:
            yield f"  {kind.name}: {len(groups) - most} more causes"


def described(result: Compared) -> list[str]:
    return [result.call.with_names(), f"theirs {_theirs(result.theirs)}", f"ours   {_ours(result.ours)}"]


def _cause(result: Compared) -> object:
    theirs, ours = result.theirs, result.ours
    if result.kind is Kind.CORE:
        return frozenset(computing(theirs.route)) - frozenset(ours.route)
    if result.kind in (Kind.KERNELS, Kind.WORKSPACE):
        expected, given = (Counter(name for name, _ in computing(route)) for route in (theirs.route, ours.route))
        difference = frozenset(expected - given), frozenset(given - expected)
        return difference if result.kind is Kind.KERNELS else frozenset(theirs.steps.split())
    return theirs.status and theirs.site, theirs.closed, theirs.crash, ours.site


def _theirs(answer: Answer) -> str:
    if answer.status or answer.crash:
        places = " < ".join(dict.fromkeys(place.rpartition("/")[2] for place, _ in answer.errors[1:]))
        cause = (
            f"{answer.site}: {answer.errors[0][1][:140]} < {places}".rstrip(" <") if answer.errors else "(no message)"
        )
        return f"{answer.status or answer.crash} {cause}" + (f"; after {answer.steps}" if answer.steps else "")
    kernels = [
        f"{written_route(((kernel.name, kernel.core),))}({_dtypes(kernel.inputs)}>{_dtypes(kernel.outputs)})"
        for kernel in answer.kernels[:24]
    ]
    end = f"closed: {answer.closed}" if answer.closed else f"ws {answer.workspace}"
    end += f"; {answer.unlisted} has no such binary, which only phase 2 would find" * bool(answer.unlisted)
    return f"{' '.join(kernels) or 'no kernel'}; {end}; steps {answer.steps[:300]}"


def _ours(verdict: Verdict) -> str:
    if verdict.status != 0:
        return f"{verdict.status or 'raises'} {verdict.site}: {verdict.reason[:140]}"
    return f"{written_route(verdict.route[:24]) or 'no kernel'}; ws {verdict.workspace}; steps {verdict.steps[:300]}"


def _dtypes(numbers: Iterable[int]) -> str:
    return ",".join(DTYPE_NAMES[_DTYPES[number]] if number in _DTYPES and number >= 0 else "-" for number in numbers)


def cores(answered: Answered) -> Iterator[str]:
    """Each kernel's `Step`, by the dtype of its first input. What no call tried follows the other chips."""
    seen: dict[str, dict[Chip, dict[DType, set[str]]]] = {}
    keeps_format: dict[str, set[bool]] = defaultdict(set)
    for call, answer in answered:
        for kernel in answer.kernels:
            if kernel.name != "Cast" and kernel.step not in ("Contiguous", "ViewCopy"):
                dtype = _DTYPES.get([*kernel.inputs, *kernel.outputs, -1][0], DType.DT_UNDEFINED)
                by_chip = seen.setdefault(kernel.name, {chip: {} for chip in CHIPS.values()})
                by_chip[call.chip].setdefault(dtype, set()).add(kernel.core)
                if kernel.formats and kernel.formats[0] != Format.ND.value:
                    keeps_format[kernel.name].add(kernel.formats[0] == kernel.formats[1])
    for name, by_chip in sorted(seen.items()):
        used = {core for by_dtype in by_chip.values() for both in by_dtype.values() for core in both}
        absent = " ".join(CHIP_NAMES[chip] for chip, by_dtype in by_chip.items() if not by_dtype)
        step = f"Core.{min(used)}" if len(used) == 1 else _by_chip(by_chip)
        step += ", keeps_format=True" * (keeps_format[name] == {True})
        yield f'Step("{name}", {step})' + (f"  # never launched on {absent}" if absent else "")
        if len(keeps_format[name]) > 1:
            yield "    # only some of its results keep the format"
        for chip, by_dtype in by_chip.items():
            if mixed := _names(dtype for dtype, both in by_dtype.items() if len(both) > 1):
                yield f"    # on {CHIP_NAMES[chip]}, more than the first dtype decides for {mixed}"


def _by_chip(seen: dict[Chip, dict[DType, set[str]]]) -> str:
    on, off = (
        {CHIP_NAMES[chip]: {d for d, both in seen[chip].items() if ("AICORE" in both) is wanted} for chip in seen}
        for wanted in (True, False)
    )
    on_a2, off_a2 = on["A2"] | on["A3"], off["A2"] | off["A3"]
    everywhere = (on["310P"] | on["910A"]) - off["310P"] - off["910A"] - off_a2
    from_a2 = on_a2 - everywhere
    named = {
        "from_a2": from_a2,
        "on_950": on["950"] - everywhere - from_a2,
        "on_310b": on["310B"] - everywhere,
        "on_310p": on["310P"] - everywhere,
        "on_910": on["910A"] - everywhere,
        "not_on_310b": everywhere & off["310B"],
        "not_on_950": (everywhere | from_a2) & off["950"],
    }
    others = "".join(f', {keyword}="{_names(dtypes)}"' for keyword, dtypes in named.items() if dtypes)
    return f'ByChip("{_names(everywhere)}"{others})'


def _names(dtypes: Iterable[DType]) -> str:
    given = set(dtypes)
    return " ".join(dtype.name for dtype in DType if dtype in given)
