"""For operators with dozens of parameters: arguments by name, and contracts as tables."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

from aclnn.ops import AclnnError, Composer, Operand, Operator, Results, Status, checks, invalid, operator
from aclnn.ops.rules import require_dtypes
from aclnn.ops.signature import Param, Takes
from aclnn.ops.terms import ByChip, Chip, DType, Shape, log_name

Choices = Mapping[str, tuple[Any, Sequence[Any]]]
"""By its name, a value and what it may be."""

Form = tuple[Operand | None, DType, Shape]
"""A tensor, and what it must be unless it is null."""

HALVES_FROM_A2, BF16 = ByChip("", from_a2="FLOAT16 BF16"), ByChip("", from_a2="BF16")
INT32, FLOAT = ByChip("", from_a2="INT32"), ByChip("", from_a2="FLOAT")
FROM_A2 = "an A2, an A3 or a 950"
_NO_BOUND = 1 << 62
POSITIVE = range(1, _NO_BOUND)


def declare(
    signature: str,
    header: str,
    takes: Takes,
    compose: Callable[[Composer, SimpleNamespace], None],
    results: Callable[[SimpleNamespace], Results],
    doc: str = "",
    absent: Mapping[str, Any] | None = None,
    null_status: Status | None = None,
) -> Operator:
    """Both functions get the arguments without "Optional" in their names, and `absent` for what this version lacks."""

    @cache
    def spelling() -> dict[str, str]:
        return {param.name.removesuffix("Optional"): param.name for param in declared.params}

    def by_name(params: Sequence[Param], arguments: Sequence[Any]) -> SimpleNamespace:
        given = {param.name.removesuffix("Optional"): x for param, x in zip(params, arguments, strict=True)}
        return SimpleNamespace(spelling=spelling(), **{**(absent or {}), **given})

    def screen(chip: Chip, *arguments: Any) -> None:
        for param, x in zip(declared.params, arguments, strict=True):
            if null_status and x is None and not param.is_optional:
                raise AclnnError(null_status, f"{param.name} is null")

    declared: Operator = operator(
        signature,
        f"transformer/{header}",
        takes,
        results=lambda *arguments: results(by_name(declared.inputs, arguments)),
        step=None,
        before_nulls=screen if null_status else None,
        doc=doc or compose.__doc__ or "",
    )(lambda call, *arguments: compose(call, by_name(declared.params, arguments)))
    return declared


def optional_tensors(names: str) -> str:
    return ", ".join(f"Tensor? {name}Optional" for name in names.split())


def require_choices(call: Composer, choices: Choices) -> None:
    for name, (value, allowed) in choices.items():
        if not _is_among(value, allowed):
            raise invalid(f"{name} is {value!r}; {call.chip.name} takes {_listed(allowed)}")


def _is_among(value: Any, allowed: Sequence[Any]) -> bool:
    if isinstance(allowed, range):  # whose own `in` would pin the number
        return bool(allowed[0] <= value <= allowed[-1] and (value - allowed[0]) % allowed.step == 0)
    return value in allowed


def _listed(allowed: Sequence[Any]) -> str:
    if not isinstance(allowed, range):
        return " or ".join(map(repr, allowed))
    bounds = f"at least {allowed[0]}" if allowed.stop >= _NO_BOUND else f"{allowed[0]} to {allowed[-1]}"
    return bounds + (f", in steps of {allowed.step}" if allowed.step > 1 else "")


def require_forms(*forms: Form) -> None:
    for x, dtype, shape in forms:
        if x and x.dtype is not dtype:
            raise invalid(f"{x.name} is {log_name(x.dtype)}, but must be {log_name(dtype)} here")
        if x:
            checks.require_shape(x, shape)


def require_presence(given: SimpleNamespace, why: str, **wanted: bool | None) -> None:
    """Each optional tensor must be there, or must not; None leaves it to the caller."""
    for name, is_wanted in wanted.items():
        if is_wanted is not None and is_wanted != (getattr(given, name) is not None):
            raise invalid(f"{given.spelling.get(name, name)} {'is needed' if is_wanted else 'must be null'} with {why}")


def require_listed(call: Composer, takes: Mapping[str, ByChip], given: SimpleNamespace) -> None:
    """The dtypes of the declaration."""
    for names, supported in takes.items():
        require_dtypes(call, *((getattr(given, name.removesuffix("Optional")), supported) for name in names.split()))
