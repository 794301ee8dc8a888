"""Reads Python arguments as an operator's C parameters."""

import operator as builtin
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from aclnn.core.dtypes import as_dtype
from aclnn.core.status import AclnnError, AclnnWarning, invalid
from aclnn.functions.exchange import as_tensor
from aclnn.ops.declaration import Operator, Param, ParamKind
from aclnn.runtime.program import Program

_INTEGER_BITS = {ParamKind.INT32: 32, ParamKind.INT64: 64}


def bind(operator: Operator, params: Sequence[Param], given: Sequence[Any], *, may_copy: bool) -> list[Any]:
    """A `Tensor` or None for each tensor parameter, and a plain value for each other one."""
    if len(given) != len(params):
        names = ", ".join(param.name for param in params)
        raise TypeError(f"aclnn{operator.name} takes {len(params)} arguments here ({names}), but got {len(given)}")
    bound = []
    for param, value in zip(params, given, strict=True):
        where = f"aclnn{operator.name}: {param.name}"
        if param.kind is not ParamKind.TENSOR:
            value = attribute(param.kind, value, where)
        elif value is not None:
            value = as_tensor(value, where, is_output=param.is_output, may_copy=may_copy)
        bound.append(value)
    return bound


def attribute(kind: ParamKind, value: Any, where: str) -> Any:
    if kind is ParamKind.DTYPE:
        try:
            return as_dtype(value)
        except AclnnError as error:
            raise invalid(f"{where}: {error.reason}.") from None
        except TypeError as error:
            raise TypeError(f"{where}: {error}") from None
    if kind is ParamKind.BOOL:
        if not isinstance(value, int | np.bool_ | np.integer):
            raise TypeError(f"{where}: expected True or False, not {type(value).__name__}")
        return bool(value)
    try:
        number = builtin.index(value)
    except TypeError:
        raise TypeError(f"{where}: expected an integer, not {type(value).__name__}") from None
    if not -(1 << _INTEGER_BITS[kind] - 1) <= number < 1 << _INTEGER_BITS[kind] - 1:
        raise invalid(f"{where} is {number}, which does not fit its C type, {kind.value}.")
    return number


def warn_caller(program: Program) -> None:
    """Issues the program's warnings from the nearest line outside this package."""
    for message in program.warnings:
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("aclnn."):
            frame, level = frame.f_back, level + 1
        warnings.warn(message, AclnnWarning, stacklevel=level)
