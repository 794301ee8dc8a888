"""Plans and runs a call at once, allocating its result. A repeat with the same layouts skips all but the launch."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from aclnn.core import views
from aclnn.core.chips import current_chip
from aclnn.core.spec import Shape, dense_spec
from aclnn.core.status import AclnnError, Status, invalid
from aclnn.core.tensor import Memory, Tensor, make_tensor, note_torch_write
from aclnn.functions.binding import bind, fit_tensors, specs_of, warn_caller
from aclnn.functions.exchange import as_tensor, is_torch
from aclnn.functions.gpu_arrays import gpu_allocator
from aclnn.functions.repeats import GLANCES, is_writable, learn_types
from aclnn.functions.results import DATA_FIELD, allocator_like, in_library_of, word_at
from aclnn.observers.sanitizing import busy, check_array_call
from aclnn.ops.declaration import Operator
from aclnn.ops.kinds import ParamKind
from aclnn.plans.gpu import runner_for
from aclnn.plans.operands import with_results
from aclnn.plans.plan import CACHED_PLANS, Plan, observers, plan_call


class _Prepared:
    """A program, and how to make its results."""

    def __init__(self, plan: Plan, model: object, memories: list[Memory | None]) -> None:
        """`memories` has None in the slot of each fresh result."""
        self.plan, self._runner = plan, runner_for(plan, memories)
        operator = plan.operator
        gpu = next((memory for memory in memories if memory and memory.device is not None), None)
        fresh = [(slot, plan.specs[slot]) for slot, memory in enumerate(memories) if memory is None]
        self._fresh = [
            (slot, gpu_allocator(model, gpu, spec.dtype) if gpu else allocator_like(model, spec.dtype), spec)
            for slot, spec in fresh
        ]
        self._fresh_slots = [slot for slot, _ in fresh]
        self.changed = next((place for place, param in enumerate(operator.inputs) if param.is_in_place), None)
        """The place of the input that is written."""
        self._is_single = len(operator.outputs) == 1

    def run(self, addresses: list[int], out: Any) -> Any:
        """`addresses` lacks those of the fresh results. `out` is the argument that is written, if any."""
        plan = self.plan
        if not self._fresh:
            if busy:
                check_array_call(plan, addresses)
            length = self._runner.run(addresses)
            if type(out) is Tensor:
                out._require_memory().note_written()
            elif type(out) is not _NDARRAY and is_torch(out):
                note_torch_write(out)
            return out if plan.shrinking_slot is None else _front(out, length)
        results = []
        for slot, allocate, spec in self._fresh:
            try:
                if slot == plan.shrinking_slot:
                    return self._run_shrinking(addresses)
                result, address = allocate(spec.shape)
            except (MemoryError, ValueError):
                reason = f"{plan.name}: there is no memory for a {spec.dtype} result of shape {list(spec.shape)}."
                raise AclnnError(Status.ACL_ERROR_RT_MEMORY_ALLOCATION, reason) from None
            if slot not in plan.written_slots:
                self._runner.clear(address, spec.byte_reach[1])  # a card leaves it unwritten
            addresses.insert(slot, address)
            results.append(result)
        if busy:
            check_array_call(plan, addresses, self._fresh_slots)
        self._runner.run_unaliased(addresses)
        if self._is_single:
            return result
        by_param = {plan.params[slot]: result for (slot, _, _), result in zip(self._fresh, results, strict=True)}
        return tuple(by_param.get(param) for param in plan.operator.outputs)

    def _run_shrinking(self, addresses: list[int]) -> Any:
        """The result is allocated once its length is known."""
        allocated = []

        def place(length: int) -> int:
            allocated.append(self._fresh[0][1]((length,)))
            return allocated[0][1]

        if busy:
            check_array_call(self.plan, [*addresses, 0], [len(addresses)])
        self._runner.run_unaliased([*addresses, 0], place)
        return allocated[0][0]


def _front(out: Any, length: int) -> Any:
    if hasattr(out, "__getitem__") and not isinstance(out, bytearray):
        return out[:length]
    whole = as_tensor(out, "out", is_output=True, may_copy=False)
    return make_tensor(whole._spec._replace(shape=(length,)), whole._memory)


_NDARRAY = np.ndarray
_prepared: dict[Hashable, _Prepared] = {}


def invoke(operator: Operator, inputs: Sequence[Any], out: Any = None, shape: Shape | None = None) -> Any:
    """`out` and `shape` are for an operator whose last parameter is its one output. `shape` is a fresh result's."""
    key: list[Any] = [operator, current_chip(), shape, out is None]
    addresses: list[int] = []
    try:
        for given in inputs if out is None else (*inputs, out):
            if type(given) is _NDARRAY:  # spelled out, since two more calls for each array would show
                key += given.dtype, given.shape, given.strides
                addresses.append(word_at(id(given) + DATA_FIELD).value)
            elif (glance := GLANCES[type(given)]) is None:
                key += type(given), given
            else:
                key.append(glance(given, addresses))
    except (LookupError, RuntimeError, AclnnError):
        key.clear()
    prepared = _prepared.get(tuple(key))
    if prepared and not observers:
        written = out if prepared.changed is None else inputs[prepared.changed]
        if written is None or is_writable(written):
            return prepared.run(addresses, written)

    learn_types((*inputs, out))
    prepared, model, tensors = _prepare(operator, inputs, out, shape)
    plan, bound = prepared.plan, [tensor._first_address() for tensor in tensors]
    if key and bound == addresses and not (plan.warnings or plan.reinterpreted_slots):  # nothing was converted
        if len(_prepared) >= CACHED_PLANS:
            _prepared.clear()
        _prepared[tuple(key)] = prepared
    written = out if prepared.changed is None else inputs[prepared.changed]
    result = prepared.run(bound, written)
    if written is not None:
        return result
    return tuple(in_library_of(model, x) for x in result) if type(result) is tuple else in_library_of(model, result)


def _prepare(
    operator: Operator, inputs: Sequence[Any], out: Any, shape: Shape | None
) -> tuple[_Prepared, Any, list[Tensor]]:
    inputs = operator.complete(operator.inputs, inputs, {})
    bound = bind(operator, operator.inputs, inputs, may_copy=True)
    if out is not None:
        bound += bind(operator, operator.outputs, [out], may_copy=False)
        arguments = tuple(specs_of(operator.params, bound))
    else:
        arguments = with_results(operator, specs_of(operator.inputs, bound))
    if out is None and shape is not None:
        arguments = (*arguments[:-1], dense_spec(arguments[-1].dtype, shape))
    plan = plan_call(operator, current_chip(), arguments)
    given = dict(zip(operator.inputs + operator.outputs, bound, strict=False))
    tensors = []
    for param, name, tensor in operator.tensors_in([given.get(param) for param in operator.params]):
        if tensor._memory is None:
            raise invalid(f"{plan.name}: {name} is a meta tensor, which has no values; only plan takes those.")
        if param.is_output and views.overlaps_itself(spec := tensor._spec):
            layout = f"shape {list(spec.shape)} and strides {list(spec.strides)}"
            raise invalid(f"{plan.name}: {name} overlaps itself, with {layout}.")
        tensors.append(tensor)
    supplied = iter(tensors)
    by_slot = [next(supplied) if param in given else None for param in plan.params]
    if plan.reinterpreted_slots:
        fit_tensors(plan, by_slot)
    warn_caller(plan)
    model = _first_array(operator, inputs)
    return _Prepared(plan, model, [tensor and tensor._memory for tensor in by_slot]), model, tensors


def _first_array(operator: Operator, inputs: Sequence[Any]) -> Any:
    """The results are of its kind. Without one they are NumPy's."""
    for param, given in zip(operator.inputs, inputs, strict=True):
        if param.kind is ParamKind.TENSOR and given is not None:
            return given
        if param.kind is ParamKind.TENSOR_LIST and given:
            return given[0]
    return None
