"""Recognises a call whose like has been seen before, at a glance, without building tensors.

A glance at an argument gives a tag and a layout. Together they hold all that decides how it is bound.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from aclnn.core.dtypes import DType, as_dtype
from aclnn.core.scalar import make_scalar
from aclnn.core.spec import Format, Shape, Spec, raw_spec, require_addressable
from aclnn.core.tensor import Tensor, make_tensor
from aclnn.functions.binding import with_format_of_image
from aclnn.functions.exchange import is_torch
from aclnn.functions.gpu_arrays import is_cupy
from aclnn.functions.results import Library, numpy_address
from aclnn.ops.implied import LeftOut
from aclnn.ops.kinds import Item
from aclnn.ops.signature import Param

Glance = tuple[Any, Any]


def _glance_at_numpy(array: "np.ndarray[Any, Any]", addresses: list[int]) -> Glance:
    addresses.append(numpy_address(array))
    return array.dtype, (array.shape, array.strides)


def _glance_at_torch(tensor: Any, addresses: list[int]) -> Glance:
    if tensor.is_conj() or tensor.is_neg():
        raise LookupError
    addresses.append(tensor.data_ptr())
    # The offset and the storage's size show that the storage still holds the view.
    layout = tensor.stride(), tensor.storage_offset(), tensor.untyped_storage().nbytes()
    if tensor.is_cpu:
        return Library.TORCH, (tensor.dtype, (*tensor.shape,), layout)
    return tensor.device, (tensor.dtype, tensor.shape, layout)


def _glance_at_cupy(array: Any, addresses: list[int]) -> Glance:
    addresses.append(array.data.ptr)
    return ("cupy", array.device.id), (array.dtype, array.shape, array.strides)


def _glance_at_tensor(tensor: Tensor, addresses: list[int]) -> Glance:
    memory = tensor._require_memory()
    addresses.append(memory.address + tensor._spec.offset_bytes)
    return Library.ACLNN if memory.device is None else (memory.device, memory.current_stream), tensor._spec


def _glance_at_sequence(items: Sequence[Any], addresses: list[int]) -> Glance:
    kinds = set(map(type, items))
    if kinds <= {int}:
        return tuple, tuple(items)
    if kinds & {list, tuple}:
        raise LookupError
    return list, tuple([glance(x, addresses) if (glance := GLANCES[type(x)]) else (type(x), x) for x in items])


def _glance_at_float(number: float, addresses: list[int]) -> Glance:
    return float if number else repr(number), number  # 0.0 equals -0.0


def _glance_at_numpy_float(number: Any, addresses: list[int]) -> Glance:
    """Python's number stands for it, since a template takes no other."""
    return (type(number), float(number)) if number else (f"{number.dtype.char}{float(number)}", number)


GLANCES: dict[type, Callable[[Any, list[int]], Glance] | None] = {
    np.ndarray: _glance_at_numpy,
    Tensor: _glance_at_tensor,
    **dict.fromkeys((list, tuple), _glance_at_sequence),
    float: _glance_at_float,
    **dict.fromkeys((np.float32, np.float64), _glance_at_numpy_float),
    **dict.fromkeys((np.int32, np.int64), lambda number, addresses: (type(number), int(number))),
    **dict.fromkeys((DType, str, int, bool, type, type(None), LeftOut)),
}
"""By exact type, since a subclass may behave differently. Each adds the address of every first element. None marks
values that stand for themselves, with their type as the tag."""


def learn_types(arguments: Iterable[Any]) -> None:
    """Adds the types that cannot be named in advance."""
    for given in arguments:
        kind = type(given)
        if kind in (list, tuple):
            learn_types({type(member): member for member in given if type(member) not in (list, tuple)}.values())
        elif is_torch(given) and kind.__module__ in ("torch", "torch.nn.parameter"):
            GLANCES[kind] = _glance_at_torch
        elif is_cupy(given) and kind.__module__ == "cupy":
            GLANCES[kind] = _glance_at_cupy
        elif isinstance(given, np.dtype) or (kind.__module__, kind.__name__) == ("torch", "dtype"):
            GLANCES[kind] = None


def stand_in(param: Param, tag: Any, layout: Any) -> Any:
    """An argument that binds as the one glanced at does, but has no memory. Its numbers may be symbols.

    Raises LookupError for any array but a plain one on the CPU.
    """
    if tag is list:
        return [stand_in(param, *item) for item in layout]
    if tag is Library.ACLNN:
        return make_tensor(layout, None)
    if tag is Library.TORCH:
        dtype, shape, (strides, offset, storage_bytes) = layout
        spec = _plain_spec(as_dtype(dtype), shape, strides)
        if offset * spec.dtype.bits // 8 + spec.byte_reach[1] > storage_bytes:
            raise LookupError
    elif isinstance(tag, np.dtype):
        shape, strides = layout
        if not tag.isnative or any(stride % tag.itemsize for stride in strides):
            raise LookupError
        spec = _plain_spec(as_dtype(tag), shape, tuple(stride // tag.itemsize for stride in strides))
    elif tag in (np.float32, np.int32) and param.kind.item is Item.SCALAR:
        return make_scalar(layout, as_dtype(tag))
    elif isinstance(tag, type | str):
        return layout
    else:
        raise LookupError
    return make_tensor(with_format_of_image(spec) if param.is_image else spec, None)


def _plain_spec(dtype: DType, shape: Shape, strides: Shape) -> Spec:
    if dtype.bits < 8 or dtype is DType.STRING or any(stride < 0 for stride in strides):
        raise LookupError
    spec = raw_spec(dtype, shape, strides, 0, Format.ND, None)
    require_addressable(spec)
    return spec


def library_behind(tag: Any, layout: Any) -> Library:
    """Of an array that `stand_in` takes, or of the first in a list."""
    return library_behind(*layout[0]) if tag is list else tag if isinstance(tag, Library) else Library.NUMPY


def is_writable(out: Any) -> bool:
    if isinstance(out, np.ndarray):
        return out.flags.writeable
    if isinstance(out, list | tuple):
        return all(map(is_writable, out))
    return out._require_memory().writable if isinstance(out, Tensor) else not getattr(out, "requires_grad", False)
