"""What would help a call that a chip refuses or runs slowly. Each answer comes from asking phase 1."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations

from aclnn.cli.retyping import dtypes_in, retyped
from aclnn.cli.tally import without_numbers
from aclnn.cli.verdicts import Verdict, judge, kernels_on
from aclnn.core.chips import REPRESENTATIVES, Chip
from aclnn.core.dtypes import DType, dtypes, is_integer, log_name
from aclnn.level0.steps import Core
from aclnn.observers.trace_format import Call
from aclnn.ops.declaration import Operator

_EVERYDAY = dtypes("FLOAT FLOAT16 BF16 INT8 INT16 INT32 INT64 UINT8 COMPLEX64")
_NEAREST = 3  # how many other dtypes are tried on a refusal
_MOST_PARAMS = 4  # of one dtype, for each choice among them to be tried
_DTYPE_NAMES = re.compile(r"\bDT_\w+(?:(?:, | or )DT_\w+)*")
_LACKING = re.compile(r"(does not have|has no kernel for) this operator|no longer has this version")


def substitutes(dtype: DType) -> list[DType]:
    """The nearest first: those of its kind that hold as many bits, then narrower ones, then other kinds."""

    def distance(other: DType) -> tuple[int, ...]:
        is_alike = other.kind is dtype.kind or (is_integer(other) and (is_integer(dtype) or dtype is DType.BOOL))
        if not is_alike:
            return 1, -other.bits, other.value
        return 0, other.bits < dtype.bits, abs(other.bits - dtype.bits), other.value

    fitting = (other for other in _EVERYDAY - {dtype} if other.kind is dtype.kind or _may_hold(other, dtype))
    return sorted(fitting, key=distance)


def _may_hold(other: DType, dtype: DType) -> bool:
    """A real number can stand for an integer or a truth, but nothing can stand for a real or complex number."""
    return (is_integer(dtype) or dtype is DType.BOOL) and other is not DType.COMPLEX64


def _declares_nothing(operator: Operator, chip: Chip) -> bool:
    return any(param.dtypes and not param.dtypes[chip] and not param.is_optional for param in operator.params)


def _says_it_lacks(verdict: Verdict) -> bool:
    return verdict["verdict"] == "refused" and bool(_LACKING.search(verdict["reason"]))


def lacks_operator(call: Call, chip: Chip, verdict: Verdict) -> bool:
    """Also where the chip finds fault with a dtype first."""
    if verdict["verdict"] != "refused":
        return False
    if _says_it_lacks(verdict) or _declares_nothing(call.operator, chip):
        return True
    named = _named_dtypes(call, verdict)[:1]
    return any(_says_it_lacks(judge(retyped(call, {old: new}), chip)) for old in named for new in substitutes(old)[:1])


def missing_dtype(call: Call, chip: Chip, verdict: Verdict) -> DType | None:
    """The dtype for which the chip refuses the call. One that merely fails to match another is not that."""
    lists = {param.name: param.dtypes[chip] for param in call.operator.params if param.dtypes}
    unlisted = {dtype for name, dtype in dtypes_in(call) if name in lists and dtype not in lists[name]}
    for dtype in _named_dtypes(call, verdict):
        if dtype in unlisted:
            return dtype
        others = (judge(retyped(call, {dtype: other}), chip) for other in substitutes(dtype)[:_NEAREST])
        if any(_fault(other) != _fault(verdict) for other in others) and _is_up_to_the_chip(call):
            return dtype
    return None


def _named_dtypes(call: Call, verdict: Verdict) -> list[DType]:
    """Those of the call that the reason speaks of, in its order. A list is of what the chip would take."""
    own = {log_name(dtype): dtype for _, dtype in dtypes_in(call)}
    return list(dict.fromkeys(own[name] for name in _DTYPE_NAMES.findall(verdict["reason"]) if name in own))


def _fault(verdict: Verdict) -> str:
    return _DTYPE_NAMES.sub("", without_numbers(verdict.get("reason", "")))


def _is_up_to_the_chip(call: Call) -> bool:
    return any(judge(call, chip)["verdict"] != "refused" for chip in REPRESENTATIVES)


def best_substitute(calls: Sequence[Call], chip: Chip, dtype: DType) -> tuple[DType, list[bool]] | None:
    """The nearest dtype with which the chip takes the most of these calls, and which of them it takes."""
    tried = (
        (other, [not judge(retyped(call, {dtype: other}), chip)["status"] for call in calls])
        for other in substitutes(dtype)[:_NEAREST]
    )
    best = max(tried, key=lambda pair: sum(pair[1]), default=None)
    return best if best and any(best[1]) else None


def ways_to_the_ai_core(call: Call, chip: Chip, verdict: Verdict) -> Iterator[tuple[DType, DType, tuple[str, ...]]]:
    """An old dtype and a new one, the nearest first, with the parameters to change unless it is all that have it."""
    slow, names_by_dtype = set(kernels_on(Core.AICPU, verdict)), dict[DType, list[str]]()
    for name, dtype in dtypes_in(call):
        names_by_dtype.setdefault(dtype, []).append(name)
    for old, names in names_by_dtype.items():
        for new in substitutes(old):
            for chosen in _choices(names):
                if _stays_on_the_ai_core(judge(retyped(call, {old: new}, chosen), chip), slow):
                    yield old, new, chosen if len(chosen) < len(names) else ()
                    break


def _choices(names: list[str]) -> Iterator[tuple[str, ...]]:
    """All first. Indices, say, may have to stay INT64 where the values change."""
    fewest = 1 if len(names) <= _MOST_PARAMS else len(names) - 1
    for size in range(len(names), fewest - 1, -1):
        yield from combinations(names, size)


def _stays_on_the_ai_core(verdict: Verdict, slow: set[str]) -> bool:
    """A Cast to its own dtype launches nothing, which is no advice."""
    if verdict["verdict"] != "accepted":
        return False
    return bool(kernels_on(Core.AICORE, verdict)) and slow.isdisjoint(kernels_on(Core.UNKNOWN, verdict))
