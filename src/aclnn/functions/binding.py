"""Reads Python arguments as an operator's C parameters."""

import operator as builtin
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from aclnn.core.dtypes import DType, as_dtype
from aclnn.core.scalar import Scalar, make_scalar
from aclnn.core.spec import CHANNELS_FIRST, Format
from aclnn.core.status import AclnnError, AclnnWarning, invalid, shown
from aclnn.core.tensor import Tensor
from aclnn.functions.exchange import as_tensor, is_torch
from aclnn.ops.declaration import INTEGER_BITS, MOST_ITEMS, Operator, Param, ParamKind, map_tensors
from aclnn.runtime.operands import require_length
from aclnn.runtime.program import Program


def bind(operator: Operator, params: Sequence[Param], given: Sequence[Any], *, may_copy: bool) -> list[Any]:
    """A `Tensor` for each tensor, None for each null pointer, and a plain value for each other argument."""
    if len(given) != len(params):
        names = ", ".join(param.name for param in params)
        raise TypeError(f"aclnn{operator.name} takes {len(params)} arguments here ({names}), but got {len(given)}")
    pairs = zip(params, given, strict=True)
    return [_bound(param, param.kind, value, f"aclnn{operator.name}: {param.name}", may_copy) for param, value in pairs]


def specs_of(params: Sequence[Param], bound: Sequence[Any]) -> list[Any]:
    return map_tensors(params, bound, lambda param, tensor: tensor._spec)


def _bound(param: Param, kind: ParamKind, value: Any, where: str, may_copy: bool) -> Any:
    if value is None and kind.is_pointer:
        return None
    if kind is ParamKind.TENSOR:
        tensor = as_tensor(value, where, is_output=param.is_output, may_copy=may_copy)
        if param.is_image and tensor is not value:  # an array, which has no format of its own
            tensor._spec = tensor._spec._replace(format=CHANNELS_FIRST.get(tensor._spec.rank, Format.ND))
        return tensor
    if kind is ParamKind.TENSOR_LIST:
        if not isinstance(value, list | tuple):
            raise TypeError(f"{where}: expected a list of arrays, not {type(value).__name__}")
        require_length(where, kind, len(value))
        return tuple(_bound(param, ParamKind.TENSOR, x, f"{where}[{i}]", may_copy) for i, x in enumerate(value))
    return attribute(kind, value, where)


def attribute(kind: ParamKind, value: Any, where: str) -> Any:
    try:
        return _READERS[kind](value)
    except AclnnError as error:
        raise invalid(f"{where}: {error.reason}.") from None
    except OverflowError as error:
        verb = "holds" if kind is ParamKind.INT_ARRAY else "is"
        raise invalid(f"{where} {verb} {error}, which does not fit its C type, {kind.value}.") from None
    except TypeError as error:
        raise TypeError(f"{where}: {error}") from None


def _expected(wanted: str, value: Any) -> TypeError:
    return TypeError(f"expected {wanted}, not {type(value).__name__}")


def _boolean(value: Any) -> bool:
    if not isinstance(value, int | np.bool_ | np.integer):
        raise _expected("True or False", value)
    return bool(value)


def _integer(bits: int, value: Any) -> int:
    try:
        number = builtin.index(value)
    except TypeError:
        raise _expected("an integer", value) from None
    if not -(1 << bits - 1) <= number < 1 << bits - 1:
        raise OverflowError(shown(number))
    return number


def _integers(value: Any) -> tuple[int, ...]:
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        raise _expected("a sequence of integers", value)
    items = tuple(islice(value, MOST_ITEMS[ParamKind.INT_ARRAY] + 1))  # it may have no end
    require_length("it", ParamKind.INT_ARRAY, len(items))
    return tuple(_integer(64, item) for item in items)


def _scalar(value: Any) -> Scalar:
    if isinstance(value, Scalar):
        return value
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


def _real(dtype: DType, value: Any) -> float:
    number = _scalar(value).value
    if isinstance(number, complex):
        raise _expected("a real number", value)
    return float(make_scalar(number, dtype).value)


def _string(value: Any) -> str:
    if not isinstance(value, str):
        raise _expected("a string", value)
    return value


_READERS: dict[ParamKind, Callable[[Any], Any]] = {
    ParamKind.SCALAR: _scalar,
    ParamKind.INT_ARRAY: _integers,
    ParamKind.STRING: _string,
    ParamKind.DTYPE: as_dtype,
    ParamKind.BOOL: _boolean,
    ParamKind.FLOAT: partial(_real, DType.FLOAT),
    ParamKind.DOUBLE: partial(_real, DType.DOUBLE),
    **{kind: partial(_integer, bits) for kind, bits in INTEGER_BITS.items()},
}


def fit_tensors(program: Program, tensors: Sequence[Tensor | None]) -> None:
    """Checks the buffers that the program uses beyond their tensors' views, and makes its changes to descriptors."""
    for slot, (param, tensor) in enumerate(zip(program.params, tensors, strict=True)):
        if tensor and tensor._memory and (param.is_written_densely or slot in program.reinterpreted_slots):
            try:
                tensor._memory.require_holds(program.specs[slot])
            except AclnnError as error:
                use = "written densely" if param.is_written_densely else "stored in whole blocks"
                raise invalid(f"{program.name}: {program.names[slot]} is {use}, and {error.reason}.") from None
    for slot, spec in program.relabelled.items():
        if tensor := tensors[slot]:
            tensor._spec = spec


def warn_caller(program: Program) -> None:
    """Issues the program's warnings from the nearest line outside this package."""
    for message in program.warnings:
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("aclnn."):
            frame, level = frame.f_back, level + 1
        warnings.warn(message, AclnnWarning, stacklevel=level)
