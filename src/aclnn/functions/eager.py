"""Plans and runs a call at once, allocating its result. A repeat with the same layouts skips all but the launch."""

import ctypes
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from aclnn.core import views
from aclnn.core.chips import current_chip
from aclnn.core.spec import Shape, Spec, dense_spec, require_addressable
from aclnn.core.status import AclnnError, Status, invalid
from aclnn.core.tensor import Tensor, make_tensor, note_torch_write
from aclnn.functions.binding import bind, warn_caller
from aclnn.functions.exchange import as_tensor, is_torch
from aclnn.functions.repeats import GLANCES, is_writable, learn_types
from aclnn.functions.results import DATA_FIELD, allocator_like, in_library_of, word_at
from aclnn.ops.declaration import Operator
from aclnn.runtime.program import CACHED_PLANS, Program, observers, plan_program
from aclnn.runtime.sanitizing import SANITIZING

if SANITIZING:
    from aclnn.runtime.sanitizer import order, python_work


class _Prepared:
    """A program, and how to make its result."""

    def __init__(self, program: Program, model: object, has_out: bool) -> None:
        self.program = program
        self._spec = program.specs[-1]
        self._allocate = None if has_out else allocator_like(model, self._spec.dtype)

    def run(self, addresses: list[int], out: Any) -> Any:
        program = self.program
        if SANITIZING and order.busy:
            python_work.check_array_call(program, addresses)
        if self._allocate is None:
            length = program.run(addresses)
            if type(out) is Tensor:
                out._require_memory().note_written()
            elif type(out) is not _NDARRAY and is_torch(out):
                note_torch_write(out)
            return out if program.shrinking_slot is None else _front(out, length)
        try:
            if program.shrinking_slot is not None:
                return self._run_shrinking(addresses)
            result, address = self._allocate(self._spec.shape)
        except (MemoryError, ValueError):
            reason = (
                f"{program.name}: there is no memory for a {self._spec.dtype} result of shape {list(self._spec.shape)}."
            )
            raise AclnnError(Status.ACL_ERROR_RT_MEMORY_ALLOCATION, reason) from None
        addresses.append(address)
        if program.written_slots:
            program.run_unaliased(addresses)
        else:
            ctypes.memset(address, 0, self._spec.byte_reach[1])  # a card leaves it unwritten
        return result

    def _run_shrinking(self, addresses: list[int]) -> Any:
        """The result is allocated once its length is known."""
        allocated = []

        def place(length: int) -> int:
            assert self._allocate
            allocated.append(self._allocate((length,)))
            return allocated[0][1]

        self.program.run_unaliased([*addresses, 0], place)
        return allocated[0][0]


def _front(out: Any, length: int) -> Any:
    if hasattr(out, "__getitem__") and not isinstance(out, bytearray):
        return out[:length]
    whole = as_tensor(out, "out", is_output=True, may_copy=False)
    return make_tensor(whole._spec._replace(shape=(length,)), whole._memory)


_NDARRAY = np.ndarray
_prepared: dict[Hashable, _Prepared] = {}


def invoke(operator: Operator, inputs: Sequence[Any], out: Any = None, shape: Shape | None = None) -> Any:
    """Runs an operator whose last parameter is its one output. `shape` overrides that of a fresh result."""
    key: list[Hashable] = [operator, current_chip(), shape, out is None]
    addresses = []
    try:
        for given in inputs if out is None else (*inputs, out):
            if type(given) is _NDARRAY:  # spelled out, since two more calls for each array would show
                key += given.dtype, given.shape, given.strides
                addresses.append(word_at(id(given) + DATA_FIELD).value)
            elif (glance := GLANCES[type(given)]) is None:
                key.append(given)
            else:
                layout, address = glance(given)
                key.append(layout)
                addresses.append(address)
    except (LookupError, RuntimeError, AclnnError):
        key.clear()
    prepared = _prepared.get(tuple(key))
    if prepared and not observers and (out is None or is_writable(out)):
        return prepared.run(addresses, out)

    learn_types((*inputs, out))
    prepared, model, tensors = _prepare(operator, inputs, out, shape)
    bound = [tensor._first_address() for tensor in tensors]
    if key and bound == addresses and not prepared.program.warnings:  # nothing was converted on the way in
        if len(_prepared) >= CACHED_PLANS:
            _prepared.clear()
        _prepared[tuple(key)] = prepared
    result = prepared.run(bound, out)
    return in_library_of(model, result) if out is None else result


def _prepare(
    operator: Operator, inputs: Sequence[Any], out: Any, shape: Shape | None
) -> tuple[_Prepared, Any, list[Tensor]]:
    bound = bind(operator, operator.inputs, inputs, may_copy=True)
    if out is not None:
        bound += bind(operator, operator.params[-1:], [out], may_copy=False)
    arguments = [value._spec if isinstance(value, Tensor) else value for value in bound]
    if out is None:  # with a null input there is no result to describe, and planning refuses the call
        arguments.append(None if None in arguments else _result_spec(operator, arguments, shape))
    program = plan_program(operator, current_chip(), tuple(arguments))
    tensors = [value for value in bound if isinstance(value, Tensor)]
    for param, tensor in zip(operator.tensors, tensors, strict=False):
        if tensor._memory is None:
            raise invalid(f"{program.name}: {param.name} is a meta tensor, which has no values; only plan takes those.")
    if out is not None and views.overlaps_itself(spec := program.specs[-1]):
        raise invalid(
            f"{program.name}: out overlaps itself, with shape {list(spec.shape)} and strides {list(spec.strides)}."
        )
    warn_caller(program)
    model = next(given for given, value in zip(inputs, bound, strict=False) if isinstance(value, Tensor))
    return _Prepared(program, model, out is not None), model, tensors


def _result_spec(operator: Operator, arguments: list[Any], shape: Shape | None) -> Spec:
    ((dtype, declared_shape),) = operator.results(*arguments)
    source = next(spec for spec in arguments if isinstance(spec, Spec))
    # An operator that keeps the shape keeps the format too, and its final copy insists on it.
    spec = dense_spec(dtype, declared_shape if shape is None else shape)
    spec = spec._replace(format=source.format) if spec.shape == source.shape else spec
    try:
        require_addressable(spec)
    except AclnnError as error:
        raise invalid(f"aclnn{operator.name}: the result is {error.reason}.") from None
    return spec
