"""What a trace's kinds of call come to: the causes for which chips refuse them, and their trips to the AI CPU."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import compress, islice

from aclnn.cli.advice import best_substitute, lacks_operator, missing_dtype, ways_to_the_ai_core
from aclnn.cli.retyping import Changes, dtypes_in
from aclnn.cli.siblings import Sibling, siblings_of
from aclnn.cli.tally import Kind, Tally, calls_of, elements_of, without_numbers
from aclnn.cli.verdicts import kernels_on, other_warnings
from aclnn.core.chips import Chip
from aclnn.core.dtypes import DType
from aclnn.level0.steps import Core
from aclnn.observers.trace_format import Call
from aclnn.ops.kinds import Item

_ORDER = ("refused", "other_values", "not_known", "warning")
_MOST_WAYS = 2


@dataclass
class Cause:
    verdict: str  # one of _ORDER
    kinds: list[Kind]  # the commonest first
    statuses: list[int]
    reason: str  # for the first of them
    dtype: DType | None = None  # that the chips do not take in these calls
    substitute: DType | None = None  # for that dtype
    helped: int = 0  # the calls that pass with it
    still_refused: list[str] = field(default_factory=list)  # the operators that the substitute does not help
    lacks_operators: bool = False
    siblings: dict[str, list[Sibling]] = field(default_factory=dict)  # by operator
    chips: list[Chip] = field(default_factory=list, compare=False)


@dataclass
class Fallback:
    """Calls of one operator with the same dtypes."""

    kinds: list[Kind]
    kernels: list[str]
    ways: list[tuple[DType, DType, tuple[str, ...]]]  # as `ways_to_the_ai_core` gives them
    chips: list[Chip] = field(default_factory=list, compare=False)


def causes(tally: Tally) -> list[Cause]:
    """The worst and commonest first. Chips that say the same share one."""
    merged: dict[Hashable, list[Cause]] = {}
    kinds = sorted(tally.kinds, key=lambda kind: -calls_of([kind]))
    for chip in tally.chips:
        groups: dict[tuple[str, Hashable], list[Kind]] = {}
        reasons: dict[Hashable, str] = {}
        for kind in kinds:
            for verdict, root, reason in _faults(kind, chip):
                groups.setdefault((verdict, root), []).append(kind)
                reasons.setdefault((verdict, root), reason)
        for key, members in groups.items():
            cause, alike = _cause(chip, *key, members, reasons[key]), merged.setdefault(key, [])
            if cause not in alike:
                alike.append(cause)
            alike[alike.index(cause)].chips.append(chip)
    every = (cause for alike in merged.values() for cause in alike)
    return sorted(every, key=lambda cause: (_ORDER.index(cause.verdict), -calls_of(cause.kinds)))


def _faults(kind: Kind, chip: Chip) -> Iterator[tuple[str, Hashable, str]]:
    """Each with what it has in common with others of its cause: a dtype, None for a missing operator, or words."""
    call, verdict = kind.call, kind.verdicts[chip]
    if verdict["status"]:
        said = [(verdict["verdict"], verdict["reason"])]
    else:
        said = [("other_values", departure) for departure in verdict["departures"]]
        said += [("warning", warning.partition(": ")[2]) for warning in other_warnings(verdict)]
    for outcome, text in dict.fromkeys(said):
        reason = text.replace(chip.name, "the chip")
        if not isinstance(call, Call):
            yield outcome, kind.name, reason
        elif outcome == "refused" and lacks_operator(call, chip, verdict):
            yield outcome, None, reason
        else:
            dtype = missing_dtype(call, chip, verdict) if outcome == "refused" else None
            yield outcome, dtype or _words(call, reason), reason


def _words(call: Call, reason: str) -> str:
    tensors = "|".join(param.name for param in call.operator.params if param.kind.item is Item.TENSOR)
    return re.sub(rf"\b({tensors})\b", "", without_numbers(reason))


def _cause(chip: Chip, verdict: str, root: Hashable, kinds: list[Kind], reason: str) -> Cause:
    kinds = list(dict.fromkeys(kinds))
    cause = Cause(verdict, kinds, sorted({kind.verdicts[chip]["status"] for kind in kinds}), reason)
    calls = [kind.call for kind in kinds if isinstance(kind.call, Call)]
    if root is None:
        cause.lacks_operators = True
        for call in calls:
            if call.operator.name not in cause.siblings:
                cause.siblings[call.operator.name] = siblings_of(call, chip)
    elif isinstance(root, DType):
        cause.dtype = root
        if best := best_substitute(calls, chip, root):
            cause.substitute, cause.helped = best[0], calls_of(compress(kinds, best[1]))
            left = (kind.name for kind, is_taken in zip(kinds, best[1], strict=True) if not is_taken)
            cause.still_refused = list(dict.fromkeys(left))
    return cause


def with_change(changes: Changes, old: DType, new: DType) -> Changes:
    """What to give `--as` for one more change, since they are all made at once."""
    return {old: new} | {source: new if target is old else target for source, target in changes.items()}


def fallbacks(tally: Tally) -> list[Fallback]:
    """The commonest first, and among those the largest."""
    merged: dict[Hashable, list[Fallback]] = {}
    for chip in tally.chips:
        groups: dict[Hashable, list[Kind]] = {}
        for kind in tally.kinds:
            if isinstance(kind.call, Call) and kind.verdicts[chip].get("on_ai_cpu"):
                key: Hashable = kind.name, *dtypes_in(kind.call), *kernels_on(Core.AICPU, kind.verdicts[chip])
                groups.setdefault(key, []).append(kind)
        for key, kinds in groups.items():
            call, verdict = kinds[0].call, kinds[0].verdicts[chip]
            assert isinstance(call, Call)
            ways = list(islice(ways_to_the_ai_core(call, chip, verdict), _MOST_WAYS))
            fallback, alike = Fallback(kinds, kernels_on(Core.AICPU, verdict), ways), merged.setdefault(key, [])
            if fallback not in alike:
                alike.append(fallback)
            alike[alike.index(fallback)].chips.append(chip)
    every = (fallback for alike in merged.values() for fallback in alike)
    return sorted(every, key=lambda fallback: (-calls_of(fallback.kinds), -elements_of(fallback.kinds)))
