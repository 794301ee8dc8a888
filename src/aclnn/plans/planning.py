"""Phase 1. A call is looked for in the cache, then among the templates, and is planned only if neither has it."""

from collections.abc import Callable
from typing import Any

from aclnn.core.chips import REPRESENTATIVES, Chip
from aclnn.core.status import AclnnError, Unsupported
from aclnn.ops.declaration import Operator
from aclnn.plans.cache import Cache, bytes_in
from aclnn.plans.operands import Arguments, compose
from aclnn.plans.plan import Plan, on_compile
from aclnn.plans.templates import Key, Templates

PLAN_BYTES = 1536  # beside its arguments and its compiled program
_LONGEST_REASON = 800

observers: list[Callable[[Operator, Chip, Arguments, Plan | AclnnError], None]] = []
"""Told of every phase 1, cached or not, with its verdict."""


def plan_call(operator: Operator, chip: Chip, arguments: Arguments, is_kept_by_caller: bool = False) -> Plan:
    key = _key(operator, chip, arguments) if operator.real_places else (operator, chip, arguments)
    plan = _plans.get(key)
    if plan is None:
        try:
            plan = _new_plan(key, is_kept_by_caller)
        except AclnnError as error:
            for observer in observers:
                observer(operator, chip, arguments, error)
            others = "" if isinstance(error, Unsupported) else _other_chips(operator, chip, arguments)
            raise error.reworded(f"aclnn{operator.name}: {_shortened(error.reason)}.{others}") from None
    for observer in observers:
        observer(operator, chip, arguments, plan)
    return plan


def in_saturation_mode(plan: Plan) -> Plan:
    """The same call on a stream of that mode, which phase 1 cannot know of."""
    key = _key(plan.operator, plan.chip.in_saturation_mode, plan.arguments)
    return plan if key[1] is plan.chip else _plans.get(key) or _new_plan(key)


def forget_plans() -> None:
    _plans.clear()
    _templates.clear()


def _key(operator: Operator, chip: Chip, arguments: Arguments) -> Key:
    """0.0 equals -0.0, so the zeros among the floats are spelled out."""
    reals = (arguments[place] for place in operator.real_places)
    zeros = (repr(x) for real in reals for x in (real if type(real) is tuple else (real,)) if x == 0)
    return (operator, chip, arguments, *zeros)


def _new_plan(key: Key, is_kept_by_caller: bool = False) -> Plan:
    if fields := _templates.find(key):
        plan = Plan.of(fields)
        if not is_kept_by_caller and _plans.is_lucky():
            _plans.keep(key, plan, _templates.bytes_of_latest_answer(key[0]))
        return plan
    plan = Plan(*key[:3])
    _plans.keep(key, plan, PLAN_BYTES + plan.weight)
    _templates.learn(key, lambda: _fields(plan))
    return plan


_compiled_operators: set[Operator] = set()
"""Their templates give compiled plans. Those of any other leave LLVM unloaded, for whoever only asks for verdicts."""


def _fields(plan: Plan) -> dict[str, Any]:
    return (
        plan.fields_with("compiled", "hazards", "elements")
        if plan.operator in _compiled_operators
        else plan.fields_with()
    )


def _note_compiled(plan: Plan) -> None:
    if plan.operator not in _compiled_operators:
        _compiled_operators.add(plan.operator)
        _templates.forget(plan.operator)
    if not _templates.is_tracing and _plans.get(key := _key(plan.operator, plan.chip, plan.arguments)) is plan:
        _plans.keep(key, plan, bytes_in(plan.compiled))


on_compile.append(_note_compiled)
_plans: Cache[Plan] = Cache(96 << 20)
_templates: Templates[dict[str, Any]] = Templates(lambda key: _fields(Plan(*key[:3])), 32 << 20)


def _shortened(reason: str) -> str:
    """A reason may quote a whole array. What is wrong with it comes at the end."""
    half = _LONGEST_REASON // 2
    return reason if len(reason) <= _LONGEST_REASON else f"{reason[:half]} ... {reason[-half:]}"


def _other_chips(operator: Operator, chip: Chip, arguments: Arguments) -> str:
    names: dict[str, list[str]] = {}
    for other in REPRESENTATIVES:
        if other.family is not chip.family and (outcome := _outcome(operator, other, arguments)):
            names.setdefault(outcome, []).append(other.name)
    said = "".join(f" {outcome} {', '.join(chips)}." for outcome, chips in names.items())
    return said or " No chip accepts this call."


def _outcome(operator: Operator, chip: Chip, arguments: Arguments) -> str | None:
    try:
        departs = compose(operator, chip, arguments).departures
    except AclnnError as error:
        return "Its verdict is not known on" if isinstance(error, Unsupported) else None
    return "It gives other values on" if departs else "This call is accepted by"
