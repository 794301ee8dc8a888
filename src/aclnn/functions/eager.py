"""Plans and runs a call at once. One that is like an earlier one skips the binding of its arguments, too."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aclnn.core import views
from aclnn.core.chips import Chip, current_chip
from aclnn.core.dtypes import DType
from aclnn.core.spec import BLOCKED_FORMATS, Shape, Spec, dense_spec
from aclnn.core.status import AclnnError, invalid
from aclnn.core.tensor import Tensor
from aclnn.functions.binding import bind, fit_tensors, specs_of, warn_caller
from aclnn.functions.delivery import Delivery, deliver, sources_of
from aclnn.functions.gpu_arrays import gpu_allocator
from aclnn.functions.repeats import GLANCES, is_writable, learn_types, library_behind, stand_in
from aclnn.functions.results import DATA_FIELD, Allocator, Library, allocator_in, in_library_of, library_of, word_at
from aclnn.ops.declaration import Operator
from aclnn.ops.kinds import Item
from aclnn.ops.signature import Param
from aclnn.plans.cache import Cache, bytes_in
from aclnn.plans.gpu import GpuRun, runner_for
from aclnn.plans.operands import Arguments, with_results
from aclnn.plans.plan import Plan
from aclnn.plans.planning import PLAN_BYTES, observers, plan_call
from aclnn.plans.templates import Key, Templates

Outs = tuple[Any, ...]
"""Nothing, or for each output what the caller gave to hold it, with None for one that we allocate."""

_NDARRAY = np.ndarray
_HEAD = 4  # the parts of a key before the tag and the layout of each argument


def invoke(operator: Operator, inputs: Sequence[Any], out: Any = None, shape: Shape | None = None) -> Any:
    """With `out`, no input may be left out. `shape` is a fresh result's, where that is the last parameter."""
    outs = () if out is None else (out,) if len(operator.outputs) == 1 else _several_outs(operator, out)
    given = (*inputs, *outs) if outs else inputs
    parts: list[Any] = [operator, current_chip(), shape, not outs]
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
        return _invoke_anew(operator, inputs, outs, shape, None, addresses)
    key = tuple(parts)
    known = _known.get(key)
    if known is None:
        made = _templates.find(key)
        if made is None:
            return _invoke_anew(operator, inputs, outs, shape, key, addresses)
        known = Plan.of(made[0]), made[1]
        if _known.is_lucky():
            _known.keep(key, known, _templates.bytes_of_latest_answer(operator))
    plan, delivery = known
    for place in delivery.written:
        if not is_writable(given[place]):
            return _invoke_anew(operator, inputs, outs, shape, None, addresses)
    for observer in observers:
        observer(operator, plan.chip, plan.arguments, plan)
    return deliver(plan, delivery, addresses, given)


def forget_calls() -> None:
    _known.clear()
    _templates.clear()


def _several_outs(operator: Operator, out: Any) -> Outs:
    if isinstance(out, tuple) and len(out) == len(operator.outputs) > 0:
        return out
    names = ", ".join(operator.keywords[param] for param in operator.outputs)
    if not names:
        raise TypeError(f"{operator.c_name} works in place, so it takes no out")
    raise TypeError(f"{operator.c_name}: out must be a tuple ({names}), with None for any that is to be allocated")


def _invoke_anew(
    operator: Operator, inputs: Sequence[Any], outs: Outs, shape: Shape | None, key: Key | None, glanced: list[int]
) -> Any:
    learn_types((*inputs, *outs))
    if any(param.is_in_place for param in operator.inputs[len(inputs) :]):
        key = None  # a repeat would look for it among the arguments
    if outs and _tensors_among(operator.inputs_first) != _tensors_among(operator.params):
        key = None  # a repeat would have its addresses in another order than the slots
    inputs = operator.complete(operator.inputs, inputs, {})
    chip = current_chip()
    bound, arguments = _bound(operator, chip, inputs, outs, [not isinstance(out, Tensor) for out in outs], shape)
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
        delivery = _delivery(plan, tensors, outs, lambda dtype: gpu_allocator(model, on_gpu, dtype))._replace(gpu=gpu)
    else:
        delivery = _delivery(plan, tensors, outs, lambda dtype: allocator_in(library_of(model), dtype))
    addresses = [tensor._first_address() for tensor in tensors if tensor]
    is_repeatable = key and addresses == glanced and not (plan.warnings or plan.reinterpreted_slots)
    given = (*inputs, *outs)
    result = deliver(plan, delivery, addresses, given)
    if key and is_repeatable:
        _known.keep(key, (plan, delivery), PLAN_BYTES + bytes_in(key) + plan.weight)
        if not delivery.gpu:
            _templates.learn(key, lambda: _as_data(plan, delivery))
    return _in_library_of(model, result, given) if delivery.fresh else result


def _tensors_among(params: Sequence[Param]) -> list[Param]:
    return [param for param in params if param.kind.item is Item.TENSOR]


def _from_key(key: Key) -> tuple[dict[str, Any], Delivery]:
    """As `_invoke_anew` up to the run, with nothing but a key."""
    operator, chip, shape, has_no_out = key[:_HEAD]
    glances = list(zip(key[_HEAD::2], key[_HEAD + 1 :: 2], strict=True))
    given = [stand_in(param, *glance) for param, glance in zip(operator.inputs_first, glances, strict=False)]
    inputs, outs = given[: len(operator.inputs)], () if has_no_out else tuple(given[len(operator.inputs) :])
    are_arrays = [tag is not Library.ACLNN for tag, _ in glances[len(operator.inputs) :]]
    bound, arguments = _bound(operator, chip, operator.complete(operator.inputs, inputs, {}), outs, are_arrays, shape)
    plan = Plan(operator, chip, arguments)
    if plan.warnings or plan.reinterpreted_slots:
        raise LookupError
    place = _place_of_model(operator, inputs)
    library = library_of(None) if place is None else library_behind(*glances[place])
    return _as_data(plan, _delivery(plan, _by_slot(plan, bound), outs, lambda dtype: allocator_in(library, dtype)))


def _as_data(plan: Plan, delivery: Delivery) -> tuple[dict[str, Any], Delivery]:
    return plan.fields_with("compiled", *["hazards"] * bool(delivery.written)), delivery


_known: Cache[tuple[Plan, Delivery]] = Cache(96 << 20)
_templates = Templates(_from_key, 32 << 20)


def _bound(
    operator: Operator, chip: Chip, inputs: Sequence[Any], outs: Outs, are_arrays: Sequence[bool], shape: Shape | None
) -> tuple[dict[Param, Any], Arguments]:
    """The inputs and the outputs that were given, as they are bound; and all the arguments of phase 1."""
    supplied = {param: out for param, out in zip(operator.outputs, outs, strict=False) if out is not None}
    params = (*operator.inputs, *supplied)
    bound = bind(operator, params, (*inputs, *supplied.values()), may_copy=True)
    specs = dict(zip(params, specs_of(params, bound), strict=True))
    for param in supplied:
        if param.is_written_densely:
            _require_dense(operator, param, specs[param])
    usual = dict(zip(operator.params, with_results(operator, chip, [specs[p] for p in operator.inputs]), strict=True))
    for param, is_array in zip(operator.outputs, are_arrays, strict=False):
        if is_array and param in supplied and not param.kind.is_sequence and usual[param]:
            specs[param] = _in_format_of(usual[param], specs[param])
    arguments = tuple((usual | specs).values())
    if shape is not None and not outs:
        arguments = (*arguments[:-1], dense_spec(arguments[-1].dtype, shape))
    return dict(zip(params, bound, strict=True)), arguments


def _in_format_of(result: Spec, out: Spec) -> Spec:
    """An array has no format of its own, so it gets the one that a fresh result would."""
    is_alike = out.shape == result.shape if result.format in BLOCKED_FORMATS else out.rank == result.rank
    return out._replace(format=result.format) if is_alike else out


def _require_dense(operator: Operator, param: Param, spec: Spec) -> None:
    """A card would ignore the strides. We honour those of a vector."""
    if not param.kind.is_sequence and spec.rank > 1 and not spec.is_contiguous:
        raise invalid(f"{operator.c_name}: {param.name} is written densely, so it must be contiguous.")


def _by_slot(plan: Plan, bound: dict[Param, Any]) -> list[Tensor | None]:
    """With None for each result that is yet to be allocated."""
    operator = plan.operator
    tensors = []
    for param, name, tensor in operator.tensors_in([bound.get(param) for param in operator.params]):
        if param.is_output and views.overlaps_itself(spec := tensor._spec):
            layout = f"shape {list(spec.shape)} and strides {list(spec.strides)}"
            raise invalid(f"{plan.name}: {name} overlaps itself, with {layout}.")
        tensors.append(tensor)
    supplied = iter(tensors)
    return [next(supplied) if param in bound else None for param in plan.params]


def _delivery(
    plan: Plan, tensors: list[Tensor | None], outs: Outs, allocator: Callable[[DType], Allocator]
) -> Delivery:
    operator = plan.operator
    fresh = tuple((slot, allocator(plan.specs[slot].dtype)) for slot, tensor in enumerate(tensors) if tensor is None)
    written = [place for place, param in enumerate(operator.inputs) if param.is_in_place]
    written += [place for place, out in enumerate(outs, len(operator.inputs)) if out is not None]
    results = [param for param in operator.params if param.is_output]
    is_single = len(results) == 1 and not (results[0].kind.is_sequence or results[0].is_optional)
    return Delivery(fresh, tuple(written), is_single, sources_of(plan, [slot for slot, _ in fresh], written))


def _place_of_model(operator: Operator, inputs: Sequence[Any]) -> int | None:
    """Of the first array, or list of arrays. The results are of its kind; without one they are NumPy's."""
    for place, (param, given) in enumerate(zip(operator.inputs, inputs, strict=False)):
        if param.kind.item is Item.TENSOR and given is not None and not (param.kind.is_sequence and not given):
            return place
    return None


def _in_library_of(model: Any, result: Any, given: Sequence[Any]) -> Any:
    """What the caller gave to be written comes back as it is."""
    if any(result is each for each in given):
        return result
    if type(result) in (tuple, list):
        return type(result)(_in_library_of(model, member, given) for member in result)
    return in_library_of(model, result)
