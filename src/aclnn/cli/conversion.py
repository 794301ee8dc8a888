"""Converts floating-point values a chunk at a time, and measures what that loses."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import aclnn
from aclnn.cli.verdicts import judge
from aclnn.core.chips import DEFAULT_CHIP, Chip
from aclnn.core.dtypes import DType
from aclnn.core.formats import BinaryFormat, Specials
from aclnn.core.spec import dense_spec
from aclnn.core.tensor import Tensor
from aclnn.observers.trace_format import Call
from aclnn.ops.registry import find_operator


@dataclass
class Loss:
    """The errors leave out the values that overflowed, and those that were not finite to begin with."""

    overflowed: int = 0
    flushed_to_zero: int = 0
    max_error: float = 0.0
    _squared_error: float = 0.0
    _squared_values: float = 0.0

    @property
    def relative_error(self) -> float:
        return math.sqrt(self._squared_error / self._squared_values) if self._squared_values else 0.0

    def add(self, before: NDArray[Any], after: NDArray[Any], target: DType) -> None:
        fits = _fits(np.abs(before), target) & np.isfinite(after)
        if not fits.all():
            self.overflowed += int(np.count_nonzero(np.isfinite(before) & ~fits))
            before, after = before[fits], after[fits]
        self.flushed_to_zero += int(np.count_nonzero((after == 0) & (before != 0)))
        errors = before - after
        self.max_error = max(self.max_error, float(np.abs(errors).max(initial=0)))
        self._squared_error += float(np.einsum("i,i", errors, errors, dtype=np.float64))
        self._squared_values += float(np.einsum("i,i", before, before, dtype=np.float64))


def _fits(magnitudes: NDArray[Any], target: DType) -> NDArray[np.bool_]:
    """Whether rounding stays within the format, whatever a chip then does about those that do not."""
    form = target.format
    assert isinstance(form, BinaryFormat)
    half_step = math.ldexp(1, math.frexp(form.largest)[1] - form.mantissa_bits - 2)
    limit = np.float64(form.largest + half_step)
    # A tie goes to the even code, which is the largest value only where NaN has taken the odd one.
    fits: NDArray[np.bool_] = magnitudes <= limit if form.specials is Specials.NAN_ONLY else magnitudes < limit
    return fits


class Conversion:
    """With no chip, each value is rounded once, to nearest even. With one, it is that chip's Cast."""

    def __init__(self, source: DType, target: DType, chip: Chip | None) -> None:
        self._source, self._target, self._chip = source, target, chip
        call = Call(find_operator("Cast"), (dense_spec(source, (2,)), target, dense_spec(target, (2,))))
        self._is_direct = chip is not None and not judge(call, chip)["status"]
        self.loss = Loss()

    def convert(self, raw: bytes) -> NDArray[np.uint8]:
        chunk = Tensor.from_buffer(raw, self._source, (len(raw) * 8 // self._source.bits,))
        with np.errstate(all="ignore"):
            before = _values(chunk)
            if not self._is_direct:  # a chip that cannot read the source gets the same values as FLOAT
                chunk = self._prepared(before)
            result = _cast(chunk, self._target, self._chip or DEFAULT_CHIP)
            self.loss.add(before, _values(result), self._target)
        return result.raw()

    def _prepared(self, values: NDArray[Any]) -> Tensor:
        """Cast rounds twice on some paths. Rounding to odd beforehand makes the first of the two exact."""
        if values.dtype == np.float64 and self._target.bits < 32:
            values = values.astype(np.float32) if self._chip else _float32_rounded_to_odd(values)
        if self._target.bits == 4 and not self._chip:  # by way of BF16
            bits = values.view(np.uint32)
            values = ((bits | (bits & 0xFFFF) + 0xFFFF) & 0xFFFF0000).view(np.float32)
        return Tensor.from_buffer(values, values.dtype, values.shape)


def _float32_rounded_to_odd(values: NDArray[np.float64]) -> NDArray[np.float32]:
    nearest = values.astype(np.float32)
    toward_zero = nearest.view(np.uint32) - (np.abs(nearest) > np.abs(values))
    odd: NDArray[np.uint32] = toward_zero | (nearest != values)
    return odd.view(np.float32)


def _cast(tensor: Tensor, dtype: DType, chip: Chip) -> Tensor:
    with aclnn.soc(chip.name):
        result: Tensor = aclnn.cast(tensor, dtype)
    return result


def _values(tensor: Tensor) -> NDArray[Any]:
    """Exactly, as float32 or float64."""
    return (tensor if tensor.dtype.bits >= 32 else _cast(tensor, DType.FLOAT, DEFAULT_CHIP)).numpy()
