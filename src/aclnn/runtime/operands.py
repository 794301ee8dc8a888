"""Hands a call's arguments to its operator: for the contract, and for the shapes of its results."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from aclnn.core.chips import Chip
from aclnn.core.dtypes import DType
from aclnn.core.spec import Spec, dense_spec, require_addressable
from aclnn.core.status import AclnnError, NotImplementedHere, Status, invalid
from aclnn.ir import graph
from aclnn.level0.composer import Composer, Operand
from aclnn.ops.declaration import MOST_ITEMS, Operator, Param, ParamKind

Arguments = tuple[Any, ...]
"""The C arguments in order: a `Spec` for a tensor, a tuple for a list or an array, None for null, else the value."""

_NEEDED = {
    ParamKind.TENSOR: "a tensor",
    ParamKind.TENSOR_LIST: "a list of tensors",
    ParamKind.SCALAR: "a scalar",
    ParamKind.INT_ARRAY: "an array",
    ParamKind.STRING: "a string",
}


def compose(operator: Operator, chip: Chip, arguments: Arguments) -> Composer:
    call = Composer(chip)
    operator.compose(call, *_operands(operator.params, arguments))
    call.finish(operator.name)
    return call


def with_results(operator: Operator, inputs: Sequence[Any]) -> Arguments:
    """All the arguments, with a dense tensor for each output. Bad inputs get any outputs, for planning to refuse."""
    first = next((x for value in inputs for x in _members(value) if isinstance(x, Spec)), None)
    try:
        results = operator.results(*_operands(operator.inputs, inputs))
    except (AclnnError, ArithmeticError, LookupError, ValueError):
        results = [(first.dtype, first.shape) if first else (DType.FLOAT, ())] * len(operator.outputs)
    given = dict(zip(operator.inputs, inputs, strict=True))
    for param, result in zip(operator.outputs, results, strict=True):
        given[param] = result and _result_spec(operator, param, dense_spec(result[0], tuple(result[1])), first)
    return tuple(given[param] for param in operator.params)


def require_length(name: str, kind: ParamKind, length: int) -> None:
    if length > MOST_ITEMS[kind]:
        reason = f"{name} has more than {MOST_ITEMS[kind]:,} entries, the most that are taken here"
        raise NotImplementedHere(Status.ACLNN_ERR_PARAM_INVALID, reason)


def _members(value: Any) -> Sequence[Any]:
    return value if type(value) is tuple else (value,)


def _result_spec(operator: Operator, param: Param, spec: Spec, first: Spec | None) -> Spec:
    try:
        require_addressable(spec)
    except AclnnError:
        result = f"a {spec.dtype} result of shape {list(spec.shape)}"
        raise invalid(f"aclnn{operator.name}: {result} has a size beyond 63 bits.") from None
    # An operator that keeps the shape keeps the format too, and its final copy insists on it.
    return spec._replace(format=first.format) if first and (param.is_image or spec.shape == first.shape) else spec


def _operands(params: Sequence[Param], arguments: Sequence[Any]) -> list[Any]:
    slots = count()

    def operand(name: str, spec: Spec | None) -> Operand:
        if spec is None:
            raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, f"{name} is null, but a tensor is required")
        if spec.shape and min(spec.shape) < 0:
            raise invalid(f"{name} has the shape {list(spec.shape)}, with a negative size")
        return Operand(name, spec, graph.argument(next(slots), spec))

    operands = []
    for param, value in zip(params, arguments, strict=True):
        if value is None and not param.is_optional:
            reason = f"{param.name} is null, but {_NEEDED[param.kind]} is required"
            raise AclnnError(param.null_status, reason)
        if value is not None and param.kind in MOST_ITEMS:
            require_length(param.name, param.kind, len(value))
        if value is not None and param.kind is ParamKind.TENSOR:
            value = operand(param.name, value)
        elif value is not None and param.kind is ParamKind.TENSOR_LIST:
            value = tuple(operand(f"{param.name}[{place}]", member) for place, member in enumerate(value))
        operands.append(value)
    return operands
