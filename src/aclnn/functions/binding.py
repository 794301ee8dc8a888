"""Reads Python arguments as an operator's C parameters."""

import operator as builtin
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from types import SimpleNamespace
from typing import Any

import numpy as np

from aclnn.core.dtypes import DType, as_dtype
from aclnn.core.scalar import Scalar, make_scalar, rounded
from aclnn.core.spec import CHANNELS_FIRST, Format, Spec
from aclnn.core.status import AclnnError, AclnnWarning, invalid, shown
from aclnn.core.symbolic.symbols import type_of
from aclnn.core.tensor import Tensor
from aclnn.core.undisturbed import undisturbed
from aclnn.functions.exchange import as_tensor, is_torch
from aclnn.ops.declaration import Operator
from aclnn.ops.implied import LEFT_OUT, copies_of_one
from aclnn.ops.kinds import Item, ParamKind
from aclnn.ops.signature import Param, map_tensors
from aclnn.plans.operands import require_length
from aclnn.plans.plan import Plan


def bind(operator: Operator, params: Sequence[Param], given: Sequence[Any], *, may_copy: bool) -> list[Any]:
    """A `Tensor` for each tensor, None for each null pointer, and a plain value for each other argument."""
    given = given if len(given) == len(params) else operator.complete(params, given, {})
    pairs = list(zip(params, given, strict=True))
    later = {param: value for param, value in pairs if _needs_the_others(operator, param, value)}
    bound = [None if param in later else _bound(operator, param, value, may_copy) for param, value in pairs]
    if later:
        others = dict(zip(params, specs_of(params, bound), strict=True))
        known = SimpleNamespace(**{name: others.get(param) for param, name in operator.keywords.items()})
        for param, value in later.items():
            bound[params.index(param)] = _bound(operator, param, _implied(operator, param, value, known), may_copy)
    return bound


def _needs_the_others(operator: Operator, param: Param, value: Any) -> bool:
    if not operator.implied or operator.keywords[param] not in operator.implied:
        return False
    return value is LEFT_OUT or (param.kind.is_sequence and _is_integer(value))


def _implied(operator: Operator, param: Param, value: Any, known: SimpleNamespace) -> Any:
    """A single number takes the place of each in the implied list."""
    try:
        usual = operator.implied[operator.keywords[param]].value(known)
    except (AttributeError, LookupError):  # a tensor is null or lacks an axis, which the contract will say
        usual = () if param.kind.is_sequence else DType.FLOAT if param.kind.item is Item.DTYPE else 1
    return usual if value is LEFT_OUT else [value] * len(usual)


def _is_integer(value: Any) -> bool:
    return type_of(value) is int or isinstance(value, np.integer)


def specs_of(params: Sequence[Param], bound: Sequence[Any]) -> list[Any]:
    return map_tensors(params, bound, lambda param, tensor: tensor._spec)


def _bound(operator: Operator, param: Param, value: Any, may_copy: bool) -> Any:
    kind, where = param.kind, f"aclnn{operator.name}: {param.name}"
    if value is None and kind.is_pointer:
        return None
    if kind.is_sequence and (_is_integer(value) if kind.item is Item.INTEGER else not isinstance(value, list | tuple)):
        value = [value] * copies_of_one(operator.name, param.name, kind) or value
    elif kind.item is Item.INTEGER and not kind.is_sequence and not _is_integer(value):
        value = number_named(operator, param, value, where)
    if kind.item is not Item.TENSOR:
        return attribute(kind, value, where)
    if not param.kind.is_sequence:
        return _tensor(param, value, where, may_copy)
    if not isinstance(value, list | tuple):
        raise TypeError(f"{where}: expected a list of arrays, not {type(value).__name__}")
    require_length(where, param.kind, len(value))
    return tuple(None if x is None else _tensor(param, x, f"{where}[{i}]", may_copy) for i, x in enumerate(value))


def _tensor(param: Param, value: Any, where: str, may_copy: bool) -> Tensor:
    tensor = as_tensor(value, where, is_output=param.is_output, may_copy=may_copy)
    if param.is_image and tensor is not value:  # an array, which has no format of its own
        tensor._spec = with_format_of_image(tensor._spec)
    return tensor


def with_format_of_image(spec: Spec) -> Spec:
    return spec._replace(format=CHANNELS_FIRST.get(spec.rank, Format.ND))


def number_named(operator: Operator, param: Param, value: Any, where: str) -> Any:
    """What `value` stands for, if the parameter is an enumeration and `value` is no number already."""
    if hasattr(type(value), "__index__"):
        return value
    with undisturbed():
        from aclnn.ops.enumerations import enumeration_of  # it loads several families of operators

    enumeration = enumeration_of(operator.name, param)
    return _read(lambda kind, name: enumeration.number_of(name), param.kind, value, where) if enumeration else value


def attribute(kind: ParamKind, value: Any, where: str) -> Any:
    """An argument that holds no tensor."""
    return _read(_sequence if kind.is_sequence else _READERS[kind.item], kind, value, where)


def _read(reader: Callable[[ParamKind, Any], Any], kind: ParamKind, value: Any, where: str) -> Any:
    try:
        return reader(kind, value)
    except AclnnError as error:
        raise error.reworded(f"{where}: {error.reason}.") from None
    except OverflowError as error:
        verb = "holds" if kind.is_sequence else "is"
        raise invalid(f"{where} {verb} {error}, which does not fit its C type, {kind.c_type}.") from None
    except TypeError as error:
        raise TypeError(f"{where}: {error}") from None


def _expected(wanted: str, value: Any) -> TypeError:
    return TypeError(f"expected {wanted}, not {type(value).__name__}")


def _boolean(kind: ParamKind, value: Any) -> bool:
    if not isinstance(value, int | np.bool_ | np.integer):
        raise _expected("True or False", value)
    return bool(value)


def _integer(kind: ParamKind, value: Any) -> int:
    try:
        number: int = value if type_of(value) is int else builtin.index(value)
    except TypeError:
        raise _expected("an integer", value) from None
    if not kind.integers.start <= number < kind.integers.stop:
        raise OverflowError(shown(number))
    return number


def _sequence(kind: ParamKind, value: Any) -> tuple[Any, ...]:
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        raise _expected(f"a sequence of {'integers' if kind.item is Item.INTEGER else 'numbers'}", value)
    items = tuple(islice(value, kind.most_items + 1))  # it may have no end
    require_length("an array", kind, len(items))
    return tuple(map(partial(_READERS[kind.item], kind), items))


def _scalar(value: Any) -> Scalar:
    if isinstance(value, Scalar):
        return value
    if type_of(value) in (float, int):
        return make_scalar(value)
    if isinstance(value, np.ndarray | Tensor) or is_torch(value):
        if value.shape:
            raise _expected("a number", value)
        value = as_tensor(value, "the scalar", is_output=False, may_copy=True).numpy()[()]
    if isinstance(value, np.generic):
        return make_scalar(value)
    plain: Any
    for plain in (bool, int, float, complex):
        if isinstance(value, plain):
            return make_scalar(plain(value))
    raise _expected("a number", value)


def _real(kind: ParamKind, value: Any) -> float:
    number = value if type_of(value) is float else _scalar(value).value
    if isinstance(number, complex):
        raise _expected("a real number", value)
    return rounded(number, DType.FLOAT if kind.bits == 32 else DType.DOUBLE)


def _string(kind: ParamKind, value: Any) -> str:
    if not isinstance(value, str):
        raise _expected("a string", value)
    return value


_READERS: dict[Item, Callable[[ParamKind, Any], Any]] = {
    Item.SCALAR: lambda kind, value: _scalar(value),
    Item.DTYPE: lambda kind, value: as_dtype(value),
    Item.TEXT: _string,
    Item.TRUTH: _boolean,
    Item.INTEGER: _integer,
    Item.REAL: _real,
}


def fit_tensors(plan: Plan, tensors: Sequence[Tensor | None]) -> None:
    """Checks the buffers that the program uses beyond their tensors' views, and makes its changes to descriptors."""
    for slot, (param, tensor) in enumerate(zip(plan.params, tensors, strict=True)):
        if tensor and tensor._memory and (param.is_written_densely or slot in plan.reinterpreted_slots):
            try:
                tensor._memory.require_holds(plan.specs[slot])
            except AclnnError as error:
                use = "written densely" if param.is_written_densely else "stored in whole blocks"
                raise invalid(f"{plan.name}: {plan.names[slot]} is {use}, and {error.reason}.") from None
    for slot, spec in plan.relabelled.items():
        if tensor := tensors[slot]:
            tensor._spec = spec


def warn_caller(plan: Plan) -> None:
    """Issues the program's warnings from the nearest line outside this package."""
    for message in plan.warnings:
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("aclnn."):
            frame, level = frame.f_back, level + 1
        warnings.warn(message, AclnnWarning, stacklevel=level)
