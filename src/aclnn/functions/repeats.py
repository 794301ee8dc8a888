"""Recognises a call whose layouts have been seen before, at a glance, without building tensors."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from aclnn.core.dtypes import DType
from aclnn.core.tensor import Tensor
from aclnn.functions.exchange import is_torch
from aclnn.functions.gpu_arrays import is_cupy
from aclnn.functions.results import numpy_address


def _glance_at_torch(tensor: Any, addresses: list[int]) -> Hashable:
    if tensor.is_conj() or tensor.is_neg():
        raise LookupError
    addresses.append(tensor.data_ptr())
    # The offset and the storage's size show that the storage still holds the view.
    layout = tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.untyped_storage().nbytes()
    return layout if tensor.is_cpu else (layout, tensor.device)


def _glance_at_cupy(array: Any, addresses: list[int]) -> Hashable:
    addresses.append(array.data.ptr)
    return "cupy", array.dtype, array.shape, array.strides, array.device.id


def _glance_at_tensor(tensor: Tensor, addresses: list[int]) -> Hashable:
    memory = tensor._require_memory()
    addresses.append(memory.address + tensor._spec.offset_bytes)
    return tensor._spec, memory.device, memory.current_stream


def _glance_at_sequence(items: Sequence[Any], addresses: list[int]) -> Hashable:
    layouts: list[Hashable] = [list]
    for item in items:
        if type(item) is int:
            layouts.append(item)
        elif type(item) is np.ndarray:
            layouts.append((item.dtype, item.shape, item.strides))
            addresses.append(numpy_address(item))
        elif type(item) not in (list, tuple) and (glance := GLANCES[type(item)]):
            layouts.append((glance, glance(item, addresses)))
        else:
            raise LookupError
    return tuple(layouts)


GLANCES: dict[type, Callable[[Any, list[int]], Hashable] | None] = {
    Tensor: _glance_at_tensor,
    **dict.fromkeys((list, tuple), _glance_at_sequence),
    **dict.fromkeys(
        (float, np.float32, np.float64), lambda x, _: (type(x).__name__, float(x).hex())
    ),  # keeps -0.0 apart
    **dict.fromkeys((DType, str, int, bool, type, type(None), np.int32, np.int64)),
}
"""By exact type, since a subclass may behave differently: gives all that decides how an argument is bound, and adds the
address of each first element. None marks values that stand for themselves. `invoke` reads NumPy arrays itself."""


def learn_types(arguments: Iterable[Any]) -> None:
    """Adds the types that cannot be named in advance."""
    for given in arguments:
        kind = type(given)
        if is_torch(given) and kind.__module__ in ("torch", "torch.nn.parameter"):
            GLANCES[kind] = _glance_at_torch
        elif is_cupy(given) and kind.__module__ == "cupy":
            GLANCES[kind] = _glance_at_cupy
        elif isinstance(given, np.dtype) or (kind.__module__, kind.__name__) == ("torch", "dtype"):
            GLANCES[kind] = None


def is_writable(out: Any) -> bool:
    if isinstance(out, np.ndarray):
        return out.flags.writeable
    return out._require_memory().writable if isinstance(out, Tensor) else not getattr(out, "requires_grad", False)
