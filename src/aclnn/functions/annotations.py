"""The types in the named functions' signatures."""

from collections.abc import Sequence
from typing import Any, Protocol, SupportsIndex

import numpy as np

from aclnn.core.tensor import Tensor

__all__ = ["Array", "ArrayLike", "Arrays", "Bool", "DTypeLike", "Float", "Int", "Ints", "Scalar", "Writable"]


class _HasArray(Protocol):
    def __array__(self) -> Any: ...


class _HasDLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...


Array = Any
"""A result: it is of the same kind as the first array that was passed."""

Writable = _HasArray | _HasDLPack | Tensor | bytearray | memoryview
ArrayLike = Writable | list[Any] | tuple[Any, ...] | range | complex
Arrays = list[Any] | tuple[Any, ...]
Scalar = complex | _HasArray | Tensor
Int = SupportsIndex
Ints = Sequence[SupportsIndex] | _HasArray
Float = float | np.floating[Any] | np.integer[Any]
Bool = bool | np.bool_
DTypeLike = Any
