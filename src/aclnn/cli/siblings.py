"""The operators that a chip has in place of one that it lacks. Names and parameters tell which are related."""

import re
from functools import cache
from typing import Any, NamedTuple

from aclnn.cli.advice import lacks_operator
from aclnn.cli.verdicts import judge
from aclnn.core.chips import Chip
from aclnn.core.status import AclnnError
from aclnn.functions.binding import attribute
from aclnn.observers.trace_format import Call
from aclnn.ops.declaration import Operator
from aclnn.ops.kinds import Item
from aclnn.ops.registry import all_operators
from aclnn.ops.signature import REQUIRED, Param
from aclnn.plans.operands import with_results

_VARIANT = re.compile(
    r"^(Inplace|Foreach|Fast)|Inplace$|V\d+|With(Mask|Indices|Argmax|ImplMode|outFromTo)|WeightNz|Scalar|Tensor|List"
)
_TELLING_PARAMS = 3


class Sibling(NamedTuple):
    name: str
    takes_the_call: bool  # with the arguments carried over by name, or else by place


def siblings_of(call: Call, chip: Chip) -> list[Sibling]:
    """The best of those that the chip has: they take the call, and have their operands in the same order."""
    ranked: dict[tuple[bool, bool], list[Sibling]] = {}
    for other in all_operators().values():
        carried = _are_related(call.operator, other) and _carried_over(call, other, chip)
        if carried and not lacks_operator(carried, chip, verdict := judge(carried, chip)):
            rank = not verdict["status"], _operands(other) == _operands(call.operator)
            ranked.setdefault(rank, []).append(Sibling(other.name, rank[0]))
    return ranked[max(ranked)] if ranked else []


def _operands(operator: Operator) -> list[Item]:
    return [param.kind.item for param in operator.inputs[:2]]


def _are_related(one: Operator, other: Operator) -> bool:
    if one is other or ("Inplace" in one.name) != ("Inplace" in other.name):
        return False
    return _stem(one) == _stem(other) or _job(one) == _job(other) is not None


def _stem(operator: Operator) -> str:
    """`Add` for ForeachAddScalarV2, and also for Adds, whose `s` says that it takes a scalar."""
    return _VARIANT.sub("", operator.name).replace("Grad", "Backward").removesuffix("s")


@cache
def _job(operator: Operator) -> tuple[object, ...] | None:
    """Its first tensors' names, where they begin with one that no other family has, as query, key and value do."""
    first = operator.params[:_TELLING_PARAMS]
    if sum(param.is_input and param.kind.item is Item.TENSOR for param in first) == _TELLING_PARAMS:
        families = {_family(other) for other in all_operators().values() if other.params[0].name == first[0].name}
        if len(families) == 1:
            return "Backward" in _stem(operator), *map(_plain_name, first)
    return None


def _family(operator: Operator) -> str:
    return all_operators().get(operator.name.removeprefix("Inplace"), operator).compose.__module__.rpartition(".")[0]


def _plain_name(param: Param) -> str:
    return param.name.lower().removesuffix("optional")


def _carried_over(call: Call, other: Operator, chip: Chip) -> Call | None:
    given = {param: x for param, x in zip(call.operator.params, call.arguments, strict=True) if param.is_input}
    named = {param: own for param in other.inputs for own in given if _is_same(param, own)}
    spare = [own for own in given if own not in named.values() and given[own] is not None]
    inputs = []
    for param in other.inputs:
        own = named.get(param)
        if own is None and not param.is_optional:
            own = next((each for each in spare if each.kind.item is param.kind.item), None)
            own = own if param.default is REQUIRED or param.kind.item is Item.SCALAR else None
            spare = [each for each in spare if each is not own]
        if own:
            inputs.append(_fitted(given[own], own, param))
        elif param.default is REQUIRED and param.kind.item is Item.TENSOR and not param.is_optional:
            return None
        else:
            inputs.append(_default(param))
    try:
        return Call(other, with_results(other, chip, inputs))
    except (AclnnError, TypeError):
        return None


def _is_same(one: Param, other: Param) -> bool:
    return _plain_name(one) == _plain_name(other) and one.kind.item is other.kind.item


def _fitted(value: Any, old: Param, new: Param) -> Any:
    """One of a list stands for all."""
    if value is None or old.kind.is_sequence == new.kind.is_sequence:
        return value
    return (value,) if new.kind.is_sequence else next(iter(value), None)


def _default(param: Param) -> Any:
    if param.default is not REQUIRED and param.default is not None:
        return attribute(param.kind, param.default, param.name)
    return None if param.kind.is_pointer else attribute(param.kind, 0, param.name)
