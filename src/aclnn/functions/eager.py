"""Plans and runs a call at once. One that is like an earlier one skips the binding of its arguments, too."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aclnn.core import views
from aclnn.core.chips import Chip, current_chip
from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape, dense_spec
from aclnn.core.status import AclnnError, invalid
from aclnn.core.tensor import Tensor
from aclnn.functions.binding import bind, fit_tensors, specs_of, warn_caller
from aclnn.functions.delivery import Delivery, deliver
from aclnn.functions.gpu_arrays import gpu_allocator
from aclnn.functions.repeats import GLANCES, is_writable, learn_types, library_behind, stand_in
from aclnn.functions.results import DATA_FIELD, Allocator, allocator_in, in_library_of, library_of, word_at
from aclnn.ops.declaration import Operator
from aclnn.ops.kinds import Item
from aclnn.plans.cache import Cache, bytes_in
from aclnn.plans.gpu import GpuRun, runner_for
from aclnn.plans.operands import Arguments, with_results
from aclnn.plans.plan import Plan
from aclnn.plans.planning import PLAN_BYTES, observers, plan_call
from aclnn.plans.templates import Key, Templates

_NDARRAY = np.ndarray
_HEAD = 4  # the parts of a key before the tag and the layout of each argument


def invoke(operator: Operator, inputs: Sequence[Any], out: Any = None, shape: Shape | None = None) -> Any:
    """`out` and `shape` are for an operator whose last parameter is its one output. `shape` is a fresh result's."""
    given = inputs if out is None else (*inputs, out)
    parts: list[Any] = [operator, current_chip(), shape, out is None]
    addresses: list[int] = []
    try:
        for x in given:
            kind = type(x)
            if kind is _NDARRAY:  # the commonest are spelled out, since more calls for each would show
                parts += x.dtype, (x.shape, x.strides)
                addresses.append(word_at(id(x) + DATA_FIELD).value)
            elif (glance := GLANCES[kind]) is None:
                parts += kind, x
            else:
                parts += glance(x, addresses)
    except (LookupError, RuntimeError, AclnnError):
        return _invoke_anew(operator, inputs, out, shape, None, addresses)
    key = tuple(parts)
    known = _known.get(key)
    if known is None:
        made = _templates.find(key)
        if made is None:
            return _invoke_anew(operator, inputs, out, shape, key, addresses)
        known = Plan.of(made[0]), made[1]
        if _known.is_lucky():
            _known.keep(key, known, _templates.bytes_of_latest_answer(operator))
    plan, delivery = known
    for place in delivery.written:
        if not is_writable(given[place]):
            return _invoke_anew(operator, inputs, out, shape, None, addresses)
    for observer in observers:
        observer(operator, plan.chip, plan.arguments, plan)
    return deliver(plan, delivery, addresses, given)


def forget_calls() -> None:
    _known.clear()
    _templates.clear()


def _invoke_anew(
    operator: Operator, inputs: Sequence[Any], out: Any, shape: Shape | None, key: Key | None, glanced: list[int]
) -> Any:
    learn_types((*inputs, out))
    if any(param.is_in_place for param in operator.inputs[len(inputs) :]):
        key = None  # a repeat would look for it among the arguments
    inputs = operator.complete(operator.inputs, inputs, {})
    chip = current_chip()
    bound, arguments = _bound(operator, chip, inputs, out, shape)
    plan = plan_call(operator, chip, arguments)
    tensors = _by_slot(plan, bound)
    for name, tensor in zip(plan.names, tensors, strict=True):
        if tensor and tensor._memory is None:
            raise invalid(f"{plan.name}: {name} is a meta tensor, which has no values; only plan takes those.")
    if plan.reinterpreted_slots:
        fit_tensors(plan, tensors)
    warn_caller(plan)

    place = _place_of_model(operator, inputs)
    model = None if place is None else inputs[place][0] if operator.inputs[place].kind.is_sequence else inputs[place]
    memories = [tensor._memory if tensor else None for tensor in tensors]
    gpu = runner_for(plan, memories)
    if isinstance(gpu, GpuRun):
        on_gpu = next(memory for memory in memories if memory and memory.device is not None)
        delivery = _delivery(plan, tensors, out, lambda dtype: gpu_allocator(model, on_gpu, dtype))._replace(gpu=gpu)
    else:
        delivery = _delivery(plan, tensors, out, lambda dtype: allocator_in(library_of(model), dtype))
    addresses = [tensor._first_address() for tensor in tensors if tensor]
    is_repeatable = key and addresses == glanced and not (plan.warnings or plan.reinterpreted_slots)
    result = deliver(plan, delivery, addresses, inputs if out is None else (*inputs, out))
    if key and is_repeatable:
        _known.keep(key, (plan, delivery), PLAN_BYTES + bytes_in(key) + plan.weight)
        if not delivery.gpu:
            _templates.learn(key, lambda: _as_data(plan, delivery))
    return _in_library_of(model, result, inputs) if delivery.fresh else result


def _from_key(key: Key) -> tuple[dict[str, Any], Delivery]:
    """As `_invoke_anew` up to the run, with nothing but a key."""
    operator, chip, shape, has_no_out = key[:_HEAD]
    glances = list(zip(key[_HEAD::2], key[_HEAD + 1 :: 2], strict=True))
    out = None if has_no_out else stand_in(operator.outputs[0], *glances.pop())
    inputs = [stand_in(param, *glance) for param, glance in zip(operator.inputs, glances, strict=False)]
    bound, arguments = _bound(operator, chip, operator.complete(operator.inputs, inputs, {}), out, shape)
    plan = Plan(operator, chip, arguments)
    if plan.warnings or plan.reinterpreted_slots:
        raise LookupError
    place = _place_of_model(operator, inputs)
    library = library_of(None) if place is None else library_behind(*glances[place])
    return _as_data(plan, _delivery(plan, _by_slot(plan, bound), out, lambda dtype: allocator_in(library, dtype)))


def _as_data(plan: Plan, delivery: Delivery) -> tuple[dict[str, Any], Delivery]:
    return plan.fields_with("compiled", *["hazards"] * bool(delivery.written)), delivery


_known: Cache[tuple[Plan, Delivery]] = Cache(96 << 20)
_templates = Templates(_from_key, 32 << 20)


def _bound(
    operator: Operator, chip: Chip, inputs: Sequence[Any], out: Any, shape: Shape | None
) -> tuple[list[Any], Arguments]:
    """The inputs and any `out` as they are bound, and all the arguments of phase 1."""
    bound = bind(operator, operator.inputs, inputs, may_copy=True)
    if out is not None:
        bound += bind(operator, operator.outputs, [out], may_copy=False)
        return bound, tuple(specs_of(operator.params, bound))
    arguments = with_results(operator, chip, specs_of(operator.inputs, bound))
    return bound, arguments if shape is None else (*arguments[:-1], dense_spec(arguments[-1].dtype, shape))


def _by_slot(plan: Plan, bound: list[Any]) -> list[Tensor | None]:
    """With None for each result that is yet to be allocated."""
    operator = plan.operator
    given = dict(zip(operator.inputs + operator.outputs, bound, strict=False))
    tensors = []
    for param, name, tensor in operator.tensors_in([given.get(param) for param in operator.params]):
        if param.is_output and views.overlaps_itself(spec := tensor._spec):
            layout = f"shape {list(spec.shape)} and strides {list(spec.strides)}"
            raise invalid(f"{plan.name}: {name} overlaps itself, with {layout}.")
        tensors.append(tensor)
    supplied = iter(tensors)
    return [next(supplied) if param in given else None for param in plan.params]


def _delivery(plan: Plan, tensors: list[Tensor | None], out: Any, allocator: Callable[[DType], Allocator]) -> Delivery:
    operator = plan.operator
    fresh = tuple((slot, allocator(plan.specs[slot].dtype)) for slot, tensor in enumerate(tensors) if tensor is None)
    written = [place for place, param in enumerate(operator.inputs) if param.is_in_place]
    results = [param for param in operator.params if param.is_output]
    is_single = len(results) == 1 and not (results[0].kind.is_sequence or results[0].is_optional)
    return Delivery(fresh, (*written, *[len(operator.inputs)] * (out is not None)), is_single)


def _place_of_model(operator: Operator, inputs: Sequence[Any]) -> int | None:
    """Of the first array, or list of arrays. The results are of its kind; without one they are NumPy's."""
    for place, (param, given) in enumerate(zip(operator.inputs, inputs, strict=False)):
        if param.kind.item is Item.TENSOR and given is not None and not (param.kind.is_sequence and not given):
            return place
    return None


def _in_library_of(model: Any, result: Any, inputs: Sequence[Any]) -> Any:
    """What was changed in place comes back as it was given."""
    if any(result is given for given in inputs):
        return result
    if type(result) in (tuple, list):
        return type(result)(_in_library_of(model, member, inputs) for member in result)
    return in_library_of(model, result)
