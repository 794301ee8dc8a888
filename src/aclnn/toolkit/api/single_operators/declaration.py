"""How a single operator is declared, and how it borrows the formula of an aclnn operator.

CANN publishes no contract for most of these operators, so no call of one is blamed on the chip: it is served, or it is
207000.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from aclnn.core.chips import CHIPS, ByChip, Chip, Family
from aclnn.core.dtypes import DType, log_name
from aclnn.core.scalar import Scalar, make_scalar
from aclnn.core.spec import CHANNELS_FIRST, Format, Spec, dense_spec
from aclnn.core.status import AclnnError, Unsupported, unsupported
from aclnn.ir import graph, views
from aclnn.ir.array import Array, full
from aclnn.level0.composer import Composer
from aclnn.level0.ledger import Ledger
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Step
from aclnn.ops.declaration import Operator, no_results
from aclnn.ops.kinds import Item, ParamKind
from aclnn.ops.registry import find_operator
from aclnn.ops.signature import Param, map_tensors, parse_signature
from aclnn.ops.terms import SHORT_FLOATS
from aclnn.plans.operands import with_results
from aclnn.toolkit.api.single_operators import layouts

_FIRST_BORROWED_SLOT = 1 << 20  # beyond those of any call


class Declined(Exception):
    """Its text says what it is about this call that we do not serve."""


class Job(NamedTuple):
    chip: Chip
    outputs: Sequence[Spec]

    def borrow(self, name: str, *given: Any, **named: Any) -> list[Any]:
        """The results of the aclnn operator: an `Array` for each tensor, and a list of them for each list.

        Before A2 it is asked as on an A2, since torch_npu often comes here because the chip lacks that operator.
        """
        operator = find_operator(name)
        chip = CHIPS[Family.A2.value].in_saturation_mode if self.chip.is_before_a2 else self.chip
        inputs = [*map(_as_argument, operator.inputs, operator.complete(operator.inputs, given, named))]
        nodes: list[graph.Strided] = []
        slots = itertools.count(_FIRST_BORROWED_SLOT)

        def spec_of(param: Param, x: Array) -> Spec:
            nodes.append(views.in_memory(x.node))
            return dense_spec(x.dtype, x.shape, CHANNELS_FIRST.get(x.rank, Format.ND) if param.is_image else Format.ND)

        def operand(param: Param, spec: Spec) -> Operand:
            return Operand(param.name, spec, next(slots), nodes.pop(0) if param.is_input else None)

        specs = with_results(operator, chip, map_tensors(operator.inputs, inputs, spec_of))
        call, operands = Composer(chip, operator.step), map_tensors(operator.params, specs, operand)
        compose_as(name, call, *operands)
        assert not (call.pickings or call.shrinking or call.reinterpreted), "these need tensors of the real call"
        outputs = [value for param, value in zip(operator.params, operands, strict=True) if not param.is_input]
        return map_tensors(operator.outputs, outputs, lambda param, out: _written(call, out))


def compose_as(name: str, call: Composer, *arguments: Any) -> None:
    try:
        find_operator(name).compose(call, *arguments)
    except AclnnError as error:
        raise Declined(f"aclnn{name}, by which we compute it, says that {error.reason}") from None


def _as_argument(param: Param, value: Any) -> Any:
    if value is not None and param.kind.is_sequence:
        return tuple(value)
    return make_scalar(value) if value is not None and param.kind.item is Item.SCALAR else value


def _written(call: Composer, out: Operand) -> Array:
    if out.is_empty:
        return full(out.shape, 0, out.dtype)
    ((target, value),) = (store for store in call.stores if store.target.base == out.slot)
    assert dense_spec(out.dtype, target.shape)._replace(strides=target.strides).is_contiguous
    return Array(value).reshape(out.shape)


Formula = Callable[..., Array | Sequence[Array | None]]
Declared = TypeVar("Declared", bound=Formula)


@dataclass(frozen=True)
class SingleOperator:
    name: str
    inputs: tuple[Param, ...]
    outputs: tuple[Param, ...]
    attributes: tuple[Param, ...]
    takes: ByChip | None
    only: Mapping[str, tuple[object, ...] | None]
    formula: Formula
    is_direct: bool = False  # the formula takes the `Composer`, and every argument as it is given
    _operators: dict[tuple[int, ...], Operator] = field(default_factory=dict)

    def operator(self, numbers: tuple[int, ...]) -> Operator:
        """To plan it by, where the inputs at these places are one number in the host's memory."""
        if numbers not in self._operators:
            inputs = [replace(p, kind=ParamKind.SCALAR) if i in numbers else p for i, p in enumerate(self.inputs)]
            params = (*inputs, *self.outputs, *self.attributes)
            made = Operator(f"aclop{self.name}", "", "", "", "", params, no_results, self._compose, Step(self.name))
            self._operators.setdefault(numbers, made)
        return self._operators[numbers]

    def lack(self, reason: object) -> Unsupported:
        return unsupported(f"running {self.name} by the single-operator path, where {reason},")

    def _compose(self, call: Composer, *arguments: Any) -> None:
        given, attributes = arguments[: len(self.inputs)], arguments[len(self.inputs) + len(self.outputs) :]
        outputs = arguments[len(self.inputs) :][: len(self.outputs)]
        try:
            if self.is_direct:
                self.formula(call, *arguments)
            else:
                self._by_values(call, given, outputs, attributes)
        except (Declined, layouts.Misfit) as error:
            raise self.lack(error) from None
        except (AclnnError, AssertionError, ArithmeticError, LookupError, ValueError):
            raise self.lack("its shapes and attributes do not fit each other") from None
        call.ledger = Ledger(call.chip)  # a card allocates this path's workspace by itself

    def _by_values(
        self, call: Composer, given: Sequence[Any], outputs: Sequence[Operand], attributes: Sequence[Any]
    ) -> None:
        inputs = [*map(partial(_values, call), given)]
        self._require_dtypes(call.chip, inputs)
        results = self.formula(Job(call.chip, [out.spec for out in outputs]), *inputs, *attributes)
        for out, result in zip(outputs, [results] if isinstance(results, Array) else results, strict=True):
            if result is not None:
                _write(call, out, result)

    def _require_dtypes(self, chip: Chip, inputs: Sequence[object]) -> None:
        arrays = [(param, x) for param, x in zip(self.inputs, inputs, strict=True) if isinstance(x, Array)]
        for place, (param, x) in enumerate(arrays):
            is_listed = place or self.takes is None or x.dtype in self.takes[chip]
            if not is_listed or (x.dtype is DType.BF16 and chip.is_before_a2):
                raise Declined(f"{param.name} is {log_name(x.dtype)}")


def _values(call: Composer, given: Any) -> Any:
    if isinstance(given, Scalar):
        return full((), given.value, given.dtype)
    if not isinstance(given, Operand):
        return given
    return layouts.unpacked(call.view(call.reinterpret(given, given.dtype, given.spec.storage_shape)), given)


def _write(call: Composer, out: Operand, result: Array) -> None:
    if result.size != out.size:
        raise Declined(f"{out.name} has shape {list(out.shape)}, but the result {list(result.shape)}")
    stored = layouts.packed(call.round(result, out.dtype), out)
    call.write(call.reinterpret(out, out.dtype, out.spec.storage_shape), stored)


SERVED: dict[str, SingleOperator] = {}


def single(signature: str, takes: ByChip | None = SHORT_FLOATS, **only: Any) -> Callable[[Declared], Declared]:
    """Declares the decorated function. The signature has the inputs, the outputs, and then the attributes by name.

    The function takes a `Job`, the inputs and the attributes, and gives the outputs. A tensor is an `Array` of its
    stored dtype, whatever its format. An attribute with the name of a compile option is that option. `takes` has the
    dtypes of the first tensor that we serve, or is None for all. `only` has each further attribute that may be given,
    with the value or the tuple of values that we serve, or None if it changes no result.
    """
    name, params = parse_signature(signature, {})
    outputs = tuple(param for param in params if param.is_output)
    inputs, attributes = params[: params.index(outputs[0])], params[params.index(outputs[-1]) + 1 :]
    values = {key: value if value is None or isinstance(value, tuple) else (value,) for key, value in only.items()}

    def declare(formula: Declared) -> Declared:
        SERVED[name] = SingleOperator(name, inputs, outputs, attributes, takes, values, formula)
        return formula

    return declare


def direct(signature: str) -> Callable[[Callable[..., Any]], None]:
    """As `single`, for a function of the `Composer` and of all arguments as they are given, which writes by itself."""

    def declare(compose: Callable[..., Any]) -> None:
        single(signature, None)(compose)
        name = signature.partition("(")[0]
        SERVED[name] = replace(SERVED[name], is_direct=True)

    return declare


def tensors(names: str, mark: str = "") -> str:
    """For a signature. A name that ends in `?` is optional."""
    return ", ".join(f"{mark}Tensor{'?' * name.endswith('?')} {name.rstrip('?')}" for name in names.split())
