"""A recorded call as a program would make it with other dtypes."""

import math
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any

from aclnn.cli.errors import InputError, reading
from aclnn.core.dtypes import DType, Kind, as_dtype, numpy_dtype
from aclnn.core.scalar import NO_SCALAR, Scalar, make_scalar
from aclnn.core.spec import Spec
from aclnn.core.symbolic.symbols import opaque_call
from aclnn.observers.trace_format import Call
from aclnn.ops.kinds import Item

Changes = Mapping[DType, DType]


def changes_named(options: list[str] | None) -> Changes:
    changes: dict[DType, DType] = {}
    with reading("--as"):
        for pair in (pair for option in options or () for pair in option.split(",")):
            if pair.count("=") != 1:
                raise InputError(f"expected two dtypes, as in bf16=float16, not {pair!r}")
            old, new = (as_dtype(name.strip().removeprefix("torch.")) for name in pair.split("="))
            if changes.setdefault(old, new) is not new:
                raise InputError(f"{old.numpy_name} cannot become both {changes[old].numpy_name} and {new.numpy_name}")
    return changes


def spell_changes(changes: Changes) -> str:
    return " ".join(f"--as {old.numpy_name}={new.numpy_name}" for old, new in changes.items())


def dtypes_in(call: Call) -> Iterator[tuple[str, DType]]:
    """Those of its tensors, dtype attributes and scalars, each with its parameter's name."""
    for param, value in zip(call.operator.params, call.arguments, strict=True):
        if value is not None and param.kind.item in (Item.TENSOR, Item.SCALAR, Item.DTYPE):
            members = (x for x in (value if param.kind.is_sequence else [value]) if x is not None)
            yield from ((param.name, dtype) for dtype in dict.fromkeys(getattr(x, "dtype", x) for x in members))


def retyped(call: Call, changes: Changes, only: Collection[str] | None = None) -> Call:
    """All changes are made at once. `only` names the parameters to make them in."""
    pairs = zip(call.operator.params, call.arguments, strict=True)
    arguments = (_retyped(x, changes) if only is None or param.name in only else x for param, x in pairs)
    return Call(call.operator, tuple(arguments))


def _retyped(value: Any, changes: Changes) -> Any:
    if type(value) is tuple:
        return tuple(_retyped(member, changes) for member in value)
    if type(value) is DType:
        return changes.get(value, value)
    if type(value) is Spec and value.dtype in changes:
        return value._replace(dtype=changes[value.dtype])
    if type(value) is Scalar and (new := changes.get(value.dtype)) and numpy_dtype(new) and new not in NO_SCALAR:
        return Scalar(new, opaque_call(partial(_converted, value.dtype, new), value.content))
    return value


def _converted(old: DType, new: DType, content: bytes) -> bytes:
    """A finite value stays finite, as `finfo(dtype).min` does when a model changes its dtype."""
    value = Scalar(old, content).value
    if new.kind is not Kind.COMPLEX:
        value = value.real
    if new.kind in (Kind.SIGNED, Kind.UNSIGNED):
        lowest = -(1 << new.bits - 1) if new.kind is Kind.SIGNED else 0
        value = 0 if math.isnan(value) else int(min(max(value, lowest), lowest + (1 << new.bits) - 1))
    elif new.format and math.isfinite(value):
        value = min(max(float(value), -new.format.largest), new.format.largest)
    return make_scalar(value, new).content
