"""Hands a call's arguments to its operator: for the contract, and for the shapes of its results."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from aclnn.core.chips import Chip, Family
from aclnn.core.dtypes import DType
from aclnn.core.spec import BLOCKED_FORMATS, LARGEST_RANK, LARGEST_SIZE, Spec, dense_spec, require_addressable
from aclnn.core.status import AclnnError, Status, invalid, unsupported
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops.declaration import Operator, Result
from aclnn.ops.kinds import Item, ParamKind
from aclnn.ops.signature import Param

Arguments = tuple[Any, ...]
"""The C arguments in order: a `Spec` for a tensor, a tuple for a list or an array, None for null, else the value."""

_ONE = {Item.TENSOR: "a tensor", Item.SCALAR: "a scalar", Item.TEXT: "a string"}
_SEVERAL = {Item.TENSOR: "a list of tensors", Item.SCALAR: "a list of scalars"}


def compose(operator: Operator, chip: Chip, arguments: Arguments) -> Composer:
    call = Composer(chip, operator.step)
    if operator.before_nulls and operator.before_nulls(chip, *arguments):
        return call
    operator.compose(call, *_operands(operator.params, arguments, chip.family))
    call.finish()
    return call


def with_results(operator: Operator, chip: Chip, inputs: Sequence[Any]) -> Arguments:
    """All the arguments, with a dense tensor for each output. Bad inputs get any outputs, for planning to refuse."""
    first = next((x for value in inputs for x in _members(value) if isinstance(x, Spec)), None)
    named = {"chip": chip} if operator.results_depend_on_chip else {}
    try:
        results = operator.results(*_operands(operator.inputs, inputs), **named)
    except (AclnnError, ArithmeticError, LookupError, ValueError):
        any_result = (first.dtype, first.shape) if first else (DType.FLOAT, ())
        results = [[any_result] if param.kind.is_sequence else any_result for param in operator.outputs]
    given = dict(zip(operator.inputs, inputs, strict=True))
    for param, result in zip(operator.outputs, results, strict=True):
        if isinstance(result, list):
            given[param] = tuple(_result_spec(operator, param, member, first) for member in result)
        else:
            given[param] = result and _result_spec(operator, param, result, first)
    return tuple(given[param] for param in operator.params)


def require_length(name: str, kind: ParamKind, length: int) -> None:
    if length > kind.most_items:
        raise unsupported(f"{name} with more than {kind.most_items:,} entries")


def _members(value: Any) -> Sequence[Any]:
    return value if type(value) is tuple else (value,)


def _result_spec(operator: Operator, param: Param, result: Result, first: Spec | None) -> Spec:
    if len(result[1]) > LARGEST_RANK:
        raise invalid(f"aclnn{operator.name}: {param.name} would have more than {LARGEST_RANK} axes.")
    if any(abs(size) > LARGEST_SIZE for size in result[1]):
        raise invalid(f"aclnn{operator.name}: {param.name} would have a size beyond 63 bits.")
    spec = dense_spec(result[0], tuple(result[1]))
    try:
        require_addressable(spec)
    except AclnnError:
        named = f"a {spec.dtype} result of shape {list(spec.shape)}"
        raise invalid(f"aclnn{operator.name}: {named} has a size beyond 63 bits.") from None
    if not first:
        return spec
    # Many operators that keep the rank keep the format too, and their final copy insists on it.
    is_alike = spec.shape == first.shape if first.format in BLOCKED_FORMATS else spec.rank == first.rank
    return spec._replace(format=first.format) if param.is_image or is_alike else spec


def _operands(params: Sequence[Param], arguments: Sequence[Any], family: Family | None = None) -> list[Any]:
    slots = count()

    def operand(name: str, spec: Spec) -> Operand:
        if any(size < 0 for size in spec.shape):
            raise invalid(f"{name} has the shape {list(spec.shape)}, with a negative size")
        return Operand(name, spec, next(slots))

    def item(param: Param, name: str, value: Any) -> Any:
        if value is None and family and param.is_sparse:
            return None
        if value is None:
            raise _null(name, _ONE[param.kind.item])
        return operand(name, value) if param.kind.item is Item.TENSOR else value

    operands = []
    for param, value in zip(params, arguments, strict=True):
        kind = param.kind
        if value is None and not param.is_optional:
            needed = _SEVERAL.get(kind.item, "an array") if kind.is_sequence else _ONE[kind.item]
            raise _null(param.name, needed, is_checked=family not in param.unchecked_on)
        if value is not None and kind.is_sequence:
            require_length(param.name, kind, len(value))
            if kind.item in _SEVERAL:
                value = tuple(item(param, f"{param.name}[{place}]", member) for place, member in enumerate(value))
        elif value is not None:
            value = item(param, param.name, value)
        operands.append(value)
    return operands


def _null(name: str, needed: str, *, is_checked: bool = True) -> AclnnError:
    status = Status.ACLNN_ERR_PARAM_NULLPTR if is_checked else Status.ACLNN_ERR_INNER_NULLPTR
    return AclnnError(status, f"{name} is null, but {needed} is required")
