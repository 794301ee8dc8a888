"""Sums up in a few sentences where an operator's sample calls round."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from aclnn.core.dtypes import DType
from aclnn.ops.description import chips_text, grouped
from tools.reference.roundings import BEFORE_A_CAST, Findings

Setting = tuple[str, str]
"""A chip, and the dtype that a table sweeps."""

Found = Mapping[Setting, Sequence[Findings]]
"""The first call of each is the plainest."""

_MOST_LISTED = 6


def in_words(found: Found) -> str:
    if not found:
        return "Not known, since no test call writes a value."
    if not any(each.computes or each.rounded for calls in found.values() for each in calls):
        return "The results need no rounding."
    usual, others = (list(_roundings(found, is_usual)) for is_usual in (True, False))
    nothing_else = "A plain call rounds only its results" if others else "Only the results are rounded"
    sentences = [
        f"Rounded on the way{_joined(usual)}" if usual else nothing_else,
        *_uses(found),
        *[f"Other options or shapes {'also ' * bool(usual)}round{_joined(others)}"] * bool(others),
    ]
    return " ".join(f"{sentence}." for sentence in sentences)


def _joined(parts: Sequence[tuple[str, str]]) -> str:
    return ": " + "; ".join(values + where for where, values in parts)


def _roundings(found: Found, is_usual: bool) -> Iterator[tuple[str, str]]:
    def values(setting: Setting, calls: Sequence[Findings]) -> Iterator[str]:
        later = frozenset().union(*(each.rounded for each in calls)) - calls[0].rounded
        later = frozenset(each for each in later if not each[0].endswith(BEFORE_A_CAST))  # the index says so of all
        for text, dtype in calls[0].rounded if is_usual else later:
            is_own = dtype is DType[setting[1]]
            yield text if is_own else f"{text} (to {dtype.name if dtype else 'whole numbers'})"

    for where, listed in _by_condition(found, values).items():
        rest = f" and {len(listed) - _MOST_LISTED} more" * (len(listed) > _MOST_LISTED)
        yield where, ", ".join(listed[:_MOST_LISTED]) + rest


def _uses(found: Found) -> Iterator[str]:
    for where, pairs in _by_condition(found, lambda _, calls: calls[0].unrounded).items():
        for source, uses in grouped(pairs, lambda pair: pair[1]).items():
            users = ", ".join(f"`{user}`" for user, _ in uses)
            yield f"{users} use{'s' * (len(uses) == 1)} the unrounded `{source}`{where}"


def _by_condition(
    found: Found, facts_of: Callable[[Setting, Sequence[Findings]], Iterable[Any]]
) -> dict[str, list[Any]]:
    """The most general first."""
    facts: dict[Any, set[Setting]] = {}
    for setting, calls in found.items():
        for fact in facts_of(setting, calls):
            facts.setdefault(fact, set()).add(setting)
    ordered = sorted(facts, key=lambda fact: (-len(facts[fact]), len(str(fact)), fact))
    return grouped(ordered, lambda fact: _condition(facts[fact], set(found)))


def _condition(settings: set[Setting], surveyed: set[Setting]) -> str:
    """Such as " for FLOAT16 before the 950". It leaves out what holds for all that was surveyed."""
    chips = {chip for chip, _ in settings}
    if settings == {setting for setting in surveyed if setting[0] in chips}:
        return f" {chips_text(chips)}" * (settings != surveyed)
    parts = []
    for dtype in sorted({dtype for _, dtype in settings}):
        own, possible = ({chip for chip, each in among if each == dtype} for among in (settings, surveyed))
        parts.append(f"for {dtype}" + f" {chips_text(own)}" * (own != possible))
    return " " + " and ".join(parts)
