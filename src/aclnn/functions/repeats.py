"""Recognises a call whose layouts have been seen before, at a glance, without building tensors."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from aclnn.core.dtypes import DType
from aclnn.core.tensor import Tensor
from aclnn.functions.exchange import is_torch


def _glance_at_torch(tensor: Any) -> tuple[Hashable, int]:
    if not tensor.is_cpu or tensor.is_conj() or tensor.is_neg():
        raise LookupError
    # The offset and the storage's size show that the storage still holds the view.
    layout = tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.untyped_storage().nbytes()
    return layout, tensor.data_ptr()


def _glance_at_tensor(tensor: Tensor) -> tuple[Hashable, int]:
    return tensor._spec, tensor._first_address()


GLANCES: dict[type, Callable[[Any], tuple[Hashable, int]] | None] = {
    Tensor: _glance_at_tensor,
    **dict.fromkeys((DType, str, int, bool, type, np.int32, np.int64)),
}
"""By exact type, since a subclass may behave differently: all that decides how an array is bound, and the address of
its first element. None marks immutable values, which stand for themselves. `invoke` reads NumPy arrays itself."""


def learn_types(arguments: Iterable[Any]) -> None:
    """Adds the types that cannot be named in advance."""
    for given in arguments:
        kind = type(given)
        if is_torch(given) and kind.__module__ in ("torch", "torch.nn.parameter"):
            GLANCES[kind] = _glance_at_torch
        elif isinstance(given, np.dtype) or (kind.__module__, kind.__name__) == ("torch", "dtype"):
            GLANCES[kind] = None


def is_writable(out: Any) -> bool:
    if isinstance(out, np.ndarray):
        return out.flags.writeable
    return out._require_memory().writable if isinstance(out, Tensor) else not out.requires_grad
