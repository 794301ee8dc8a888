"""An operator's signature: `Name(Tensor self, Tensor? bias, int64_t dim = -1, out Tensor out)`.

A parameter is any marks, a kind of `kinds.py`, `?` if it may be null, its name, and perhaps a default in JSON.

| Mark | Means |
|---|---|
| `out`, `inout` | it is written; `inout` is read too, so the caller must supply it |
| `const`, `mut` | the C pointer is, or is not, const. Unmarked, only inputs are |
| `dense` | a card ignores this output's strides |
| `image` | CANN refuses ND here: plain arrays count as NCL, NCHW or NCDHW, and results follow |
| `sparse` | a list whose members may be null, which the operator then judges |
| `unchecked` | CANN finds a null only when a step fails, which is 561103 and not 161001 |
| `unchecked_before_950` | the same, but the 950 checks |
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from aclnn.core.chips import ByChip, Family
from aclnn.core.spec import Spec
from aclnn.core.symbolic.symbols import Shared
from aclnn.ops.kinds import Item, ParamKind

Takes = ByChip | Mapping[str, ByChip]
"""The dtypes of every tensor, or those of the parameters that each key names, with spaces between."""

REQUIRED: Any = object()

_KINDS = {kind.spelling: kind for kind in ParamKind}
_UNCHECKED_ON = {"unchecked": frozenset(Family), "unchecked_before_950": frozenset(Family) - {Family.ASCEND950}}
_MARKS = ["out", "inout", "const", "mut", "dense", "image", "sparse", *_UNCHECKED_ON]
_PARAM = re.compile(rf"\s*((?:(?:{'|'.join(_MARKS)}) )*)([\w*]+)(\??) (\w+)(?: = (.+?))?\s*")
_BETWEEN_PARAMS = re.compile(r",(?![^\[]*\])")


class Role(Enum):
    IN = "in"
    OUT = "out"
    IN_OUT = "inout"


@dataclass(frozen=True, eq=False)
class Param(Shared):
    name: str
    kind: ParamKind
    dtypes: ByChip | None = None  # None: the operator has no list of its own for this parameter
    role: Role = Role.IN
    default: Any = REQUIRED  # as a Python caller would give it
    is_optional: bool = False
    is_const: bool = False
    is_written_densely: bool = False
    is_image: bool = False
    is_sparse: bool = False
    unchecked_on: frozenset[Family] = frozenset()  # where a null is found only by a step

    @property
    def is_input(self) -> bool:
        return self.role is not Role.OUT

    @property
    def is_output(self) -> bool:
        return self.role is not Role.IN

    @property
    def is_in_place(self) -> bool:
        return self.role is Role.IN_OUT

    @property
    def c_declaration(self) -> str:
        return f"{'const ' * self.is_const}{self.kind.c_type} {self.name}"

    def as_on_a_card(self, spec: Spec) -> Spec:
        """The view that a card uses when it is given this one."""
        return spec.densified() if self.is_written_densely else spec


def parse_signature(signature: str, takes: Takes) -> tuple[str, tuple[Param, ...]]:
    name, _, listed = signature.strip().removesuffix(")").partition("(")
    params = tuple(parse_param(text, takes) for text in _BETWEEN_PARAMS.split(listed))
    named = set() if isinstance(takes, ByChip) else set(" ".join(takes).split())
    if strangers := named - {param.name for param in params}:
        raise ValueError(f"{name} has no parameter {', '.join(sorted(strangers))}")
    return name, params


def parse_param(text: str, takes: Takes) -> Param:
    match = _PARAM.fullmatch(text)
    if not match or match[2] not in _KINDS:
        raise ValueError(f"cannot read the parameter {text.strip()!r}; its kind must be one of {', '.join(_KINDS)}")
    marks, kind, is_optional, name = match[1].split(), _KINDS[match[2]], bool(match[3]), match[4]
    role = next((role for role in Role if role.value in marks), Role.IN)
    if isinstance(takes, ByChip):
        dtypes = takes if kind.item is Item.TENSOR else None
    else:
        dtypes = next((dtypes for names, dtypes in takes.items() if name in names.split()), None)
    return Param(
        name,
        kind,
        dtypes,
        role,
        default=json.loads(match[5]) if match[5] else None if is_optional and role is Role.IN else REQUIRED,
        is_optional=is_optional,
        is_const="const" in marks or (kind.is_pointer and role is Role.IN and "mut" not in marks),
        is_written_densely="dense" in marks,
        is_image="image" in marks,
        is_sparse="sparse" in marks,
        unchecked_on=next((_UNCHECKED_ON[mark] for mark in marks if mark in _UNCHECKED_ON), frozenset()),
    )


def map_tensors(params: Sequence[Param], arguments: Sequence[Any], change: Callable[[Param, Any], Any]) -> list[Any]:
    """The arguments, with `change` applied to each tensor in the order of their slots."""
    changed = []
    for param, value in zip(params, arguments, strict=True):
        if param.kind.item is Item.TENSOR and value is not None:
            if param.kind.is_sequence:
                value = tuple(None if member is None else change(param, member) for member in value)
            else:
                value = change(param, value)
        changed.append(value)
    return changed
