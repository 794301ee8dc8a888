"""Arrays in, arrays out. Each function is one operator, so it is refused exactly where the current chip would."""

import numbers
from collections.abc import Hashable
from functools import lru_cache
from typing import Any, SupportsIndex

import numpy as np

from aclnn.core.dtypes import DType, DTypeLike, is_integer, numpy_dtype
from aclnn.core.spec import Spec
from aclnn.core.status import invalid
from aclnn.core.tensor import Tensor
from aclnn.functions.binding import attribute
from aclnn.functions.eager import invoke
from aclnn.functions.exchange import as_tensor
from aclnn.functions.keywords import suggesting_keywords
from aclnn.functions.portable import portable
from aclnn.ops.cast import cast as _CAST
from aclnn.ops.embedding import embedding as _EMBEDDING
from aclnn.ops.kinds import ParamKind
from aclnn.ops.masked_select import masked_select as _MASKED_SELECT
from aclnn.ops.one_hot import one_hot as _ONE_HOT
from aclnn.ops.prod import prod as _PROD
from aclnn.ops.prod import prod_dim as _PROD_DIM

Array = Any
"""A NumPy array, a PyTorch tensor, anything with DLPack, an `aclnn.Tensor`, or nested lists."""


@portable
@suggesting_keywords
def cast(x: Array, dtype: DTypeLike, *, out: Array = None) -> Array:
    """Converts `x` to `dtype`, by the current chip's rules for rounding and overflow."""
    return invoke(_CAST, (x, dtype), out)


@portable
@suggesting_keywords
def embedding(weight: Array, indices: Array, *, out: Array = None) -> Array:
    """The rows of `weight` at `indices`. An index outside the table raises, and nothing is written."""
    return invoke(_EMBEDDING, (weight, indices), out)


@portable
@suggesting_keywords
def masked_select(x: Array, mask: Array, *, out: Array = None) -> Array:
    """The elements of `x` where `mask` holds, after both are broadcast.

    `out` has one axis, as long as the whole broadcast; its filled front is returned.
    """
    return invoke(_MASKED_SELECT, (x, mask), out)


@portable
@suggesting_keywords
def one_hot(
    labels: Array,
    num_classes: SupportsIndex,
    *,
    on_value: Any = 1,
    off_value: Any = 0,
    axis: SupportsIndex = -1,
    dtype: DTypeLike = None,
    out: Array = None,
) -> Array:
    """Adds an axis of `num_classes` with `on_value` at each label. A label outside the classes sets nothing.

    The dtype is `dtype`, else that of `out`, else int64.
    """
    if dtype is None:
        dtype = DType.INT64 if out is None else _dtype_of(out, "aclnnOneHot: out")
    dtype = attribute(ParamKind.DTYPE, dtype, "aclnnOneHot: dtype")
    on, off = _fill_value("on_value", on_value, dtype), _fill_value("off_value", off_value, dtype)
    return invoke(_ONE_HOT, (labels, num_classes, on, off, axis), out)


@portable
@suggesting_keywords
def prod(
    x: Array, dim: SupportsIndex | None = None, *, keepdim: bool = False, dtype: DTypeLike = None, out: Array = None
) -> Array:
    """The product of all elements, or along `dim`.

    The dtype is `dtype`, else that of `out`, else int64 for integers and booleans and that of `x` for the rest.
    """
    if dtype is None and out is not None:
        dtype = _dtype_of(out, "aclnnProd: out")
    elif dtype is None:
        dtype = _dtype_of(x, "aclnnProd: self")
        dtype = DType.INT64 if dtype is DType.BOOL or is_integer(dtype) else dtype
    if dim is not None:
        return invoke(_PROD_DIM, (x, dim, keepdim, dtype), out)
    if keepdim is False or not attribute(ParamKind.BOOL, keepdim, "aclnnProd: keepdim"):
        return invoke(_PROD, (x, dtype), out)
    return invoke(_PROD, (x, dtype), out, (1,) * _spec_of(x, "aclnnProd: self").rank)


def _spec_of(array: Array, where: str) -> Spec:
    return as_tensor(array, where, is_output=False, may_copy=True)._spec


def _dtype_of(array: Array, where: str) -> DType:
    if type(array) is np.ndarray or type(array).__module__ in ("torch", Tensor.__module__):
        return _named_dtype(array.dtype, where)
    return _spec_of(array, where).dtype


@lru_cache(maxsize=256, typed=True)
def _named_dtype(given: Hashable, where: str) -> DType:
    dtype: DType = attribute(ParamKind.DTYPE, given, where)
    return dtype


def _fill_value(name: str, value: Any, dtype: DType) -> Tensor:
    if type(value) not in (int, float):
        values = as_tensor(value, f"aclnnOneHot: {name}", is_output=False, may_copy=True).numpy()
        if values.size != 1:
            raise invalid(f"aclnnOneHot: {name} has shape {list(values.shape)}, but must be a single number.")
        value = values.item()
        if not isinstance(value, numbers.Real):
            raise TypeError(f"aclnnOneHot: {name}: expected a real number, not {type(value).__name__}")
    return _constant(name, value, repr(value), dtype)


@lru_cache(maxsize=64)
def _constant(name: str, value: float, spelling: str, dtype: DType) -> Tensor:
    """`spelling` keeps 0.0 and -0.0 apart in the cache."""
    same_bytes = numpy_dtype(dtype)
    if same_bytes is None:
        return Tensor.meta(dtype, ())  # OneHot takes no such dtype, and says so
    try:
        with np.errstate(all="ignore"):
            array = np.array(value, same_bytes)
        fits = array.item() == value or not is_integer(dtype)
    except (OverflowError, ValueError):
        fits = False
    if not fits:
        raise invalid(f"aclnnOneHot: {name} is {spelling}, which {dtype} cannot hold; choose another dtype.")
    return Tensor.from_buffer(array, dtype, ())
