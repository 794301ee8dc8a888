"""Follows a tensor through a card's steps, which change its shape, format and dtype on the way to an output."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType, log_name
from aclnn.core.spec import Format, Shape, dense_spec
from aclnn.core.status import invalid, undefined
from aclnn.ir.array import Array, computed_in
from aclnn.level0 import moves
from aclnn.level0.composer import Composer, Interim, require_copyable
from aclnn.level0.conversion import cast_value
from aclnn.level0.operand import Operand
from aclnn.level0.steps import Core, Step, kernel_refused, step_failed
from aclnn.ops.terms import HALVES

_CHANNEL_AXES = {Format.NCHW: 1, Format.NHWC: 3}


class Kernel(NamedTuple):
    """A kernel, and the dtypes for which each chip's AI Core has a binary of it."""

    step: Step
    built: ByChip | None = None  # None: whatever reaches it
    is_checked: bool = True  # its level-0 function fails when the launch does


def on_ai_core(name: str, built: ByChip | None = None, *, is_checked: bool = True) -> Kernel:
    return Kernel(Step(name, Core.AICORE), built, is_checked)


def on_ai_cpu(name: str) -> Kernel:
    return Kernel(Step(name, Core.AICPU))


class Trail:
    """Each method takes a step, or fails as it does. We compute the whole result at once, from `operand`."""

    def __init__(self, call: Composer, x: Operand, held: Interim | None = None) -> None:
        self._call, self._name = call, x.name
        self._value = held or moves.contiguous(call, x)
        self.shape, self.format = x.shape, x.spec.format
        self.operand = Array(x.node)  # as the first kernel reads it
        self._size: Callable[[Shape], int] = math.prod  # with the padding of a blocked format
        self._kernel: Kernel | None = None
        self._roundings: list[DType] = []  # by the latest kernel, and by the casts since
        self._doubt = ""

    @classmethod
    def of_constant(cls, call: Composer, dtype: DType, shape: Shape, format: Format = Format.ND) -> "Trail":
        x = Operand("a constant", dense_spec(dtype, shape)._replace(format=format), 0)
        return cls(call, x, moves.as_given(x))

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def numbers(self) -> Array:
        """`operand`, for arithmetic."""
        return self.operand.to(computed_in(self.operand.dtype))

    @property
    def is_tiled(self) -> bool:
        """Whether a refusal by the latest kernel's tiling would fail the call."""
        return bool(self._kernel and self._kernel.is_checked and not self._is_on_cpu)

    @property
    def _is_on_cpu(self) -> bool:
        return bool(self._kernel and self._kernel.step.core(self._call.chip, self._roundings[0]) is Core.AICPU)

    def cast(self, dtype: DType) -> "Trail":
        if dtype is not self.dtype:
            self._value = self._call.record_cast(self._value, dtype)
            if self._kernel:
                self._roundings.append(dtype)
            else:
                self.operand = Array(cast_value(self.operand.node, dtype, self._call.chip))
        return self

    def widened(self, narrow: frozenset[DType] = HALVES) -> "Trail":
        return self.cast(DType.FLOAT) if self.dtype in narrow else self

    def shaped(self, shape: Shape, format: Format | None = None) -> "Trail":
        """Squeezes or unsqueezes it, and perhaps labels it anew."""
        self.shape = shape
        return self.labelled(format) if format else self

    def unsqueezed(self, axis: int, format: Format) -> "Trail":
        return self.shaped((*self.shape[:axis], 1, *self.shape[axis:]), format)

    def labelled(self, format: Format) -> "Trail":
        if (rank := moves.FORMAT_RANKS.get(format, len(self.shape))) != len(self.shape):
            given = f"{self._name} has {len(self.shape)} axes"
            raise step_failed(f"{given} where a card labels it {format.name}, which is a format of {rank} axes")
        self.format = format
        return self

    def reshaped(self, shape: Shape) -> "Trail":
        if 0 in shape or math.prod(shape) != math.prod(self.shape):
            raise step_failed(f"{self._name} has shape {list(self.shape)}, which a card cannot make {list(shape)}")
        return self.shaped(shape, None if len(shape) == len(self.shape) else Format.ND)

    def transposed(self, *order: int) -> "Trail":
        if len(order) != len(self.shape):
            raise step_failed(f"{self._name} has shape {list(self.shape)}, where a card transposes {len(order)} axes")
        self._value = moves.transposed(self._call, self._value._replace(shape=self.shape), order)
        return self.shaped(self._value.shape)

    def copied(self) -> "Trail":
        """From the host to the device."""
        self._value = moves.copied(self._call, self._value)
        return self

    def channels_last(self) -> "Trail":
        return self.transposed(0, *range(2, len(self.shape)), 1)

    def channels_first(self) -> "Trail":
        return self.transposed(0, len(self.shape) - 1, *range(1, len(self.shape) - 1))

    def blocked(self, block: int = 16) -> "Trail":
        """TransData to NC1HWC0, which pads the channels to whole blocks."""
        axis = self._channel_axis(self.format)
        self.labelled(self.format)
        self._size = lambda shape: math.prod(shape) // shape[axis] * (-(-shape[axis] // block) * block)
        self._value = self._call.record_move("TransData", self._value, (self._size(self.shape),))
        return self

    def unblocked(self, format: Format) -> "Trail":
        self._channel_axis(format)
        self._size, self.format = math.prod, format
        self._value = self._call.record_move("TransData", self._value, self.shape)
        return self

    def through(self, kernel: Kernel, shape: Shape, *others: "Trail", dtype: DType | None = None) -> "Trail":
        """A kernel that reads this and `others`. Its result has that shape, and keeps the format."""
        step, reads = self._launched(kernel), (each._value for each in others)
        self._value = self._call.record(step, self._value, *reads, dtype=dtype, shape=(self._size(shape),))
        self._roundings = [self.dtype]
        return self.shaped(shape)

    def into(self, kernel: Kernel, target: "Trail", *others: "Trail") -> "Trail":
        """A kernel that writes over `target`."""
        reads = (each._value for each in others)
        self._call.launch(self._launched(kernel), self.dtype, self._value, target._value, *reads)
        self._value, self._size, self.format, self._roundings = target._value, target._size, target.format, [self.dtype]
        return self.shaped(target.shape)

    def beside(self, dtype: DType, shape: Shape | None = None) -> "Trail":
        """Another result of the kernel that has just run."""
        other = Trail.of_constant(self._call, dtype, shape or self.shape, self.format)
        other._value, other._name = self._call.record_result(dtype, other.shape), self._name
        other._kernel, other._roundings = self._kernel, [dtype]
        return other

    def doubted(self, fault: str, applies: bool = True) -> "Trail":
        """If the call gets through its remaining steps, it has no meaning."""
        self._doubt = self._doubt or (fault if applies else "")
        return self

    def require_shape(self, out: Operand) -> "Trail":
        """Where the host code compares the result's shape itself, before it copies."""
        if out.shape != self.shape and not out.size == math.prod(self.shape) == 1:
            raise invalid(f"{out.name} has shape {list(out.shape)}, but must have shape {list(self.shape)}")
        return self

    def require_copyable(self, *outs: Operand) -> "Trail":
        for out in outs:
            require_copyable(self._value._replace(shape=self.shape), out, self.format)
        if self._doubt:
            raise undefined(self._doubt)
        return self

    def write(self, out: Operand, values: Array) -> None:
        """`values` are what the latest kernel computes."""
        self.require_copyable(out)
        self._value.held.format = Format.ND
        self._call.write(out, self.as_stored(values), made=self._value)

    def as_stored(self, values: Array) -> Array:
        """What the latest kernel computes, as it rounds that and as the casts since then do."""
        if self._kernel:
            first, *casts = self._roundings
            values = values.to(first) if self._is_on_cpu else self._call.round(values, first)
            for dtype in casts:
                values = Array(cast_value(values.node, dtype, self._call.chip))
        return values

    def _launched(self, kernel: Kernel) -> Step:
        chip, step = self._call.chip, kernel.step
        if kernel.built and step.core(chip, self.dtype) is Core.AICORE and self.dtype not in kernel.built[chip]:
            lack = f"{chip.name} has no kernel {step.kernel_on(Core.AICORE)} for {log_name(self.dtype)}"
            if kernel.is_checked:
                raise kernel_refused(lack)
            self._call.depart(f"{lack}; a card passes phase 1 all the same, and cannot then run the call")
        self._kernel, self._name = kernel, "the result"
        return step

    def _channel_axis(self, format: Format) -> int:
        if format not in _CHANNEL_AXES:
            chip = self._call.chip.name
            raise step_failed(f"{self._name} is to be {format.name}, but {chip} works on blocks of NCHW or NHWC here")
        return _CHANNEL_AXES[format]


def padded(shape: Sequence[int], rank: int) -> Shape:
    """The first sizes as CANN reads them where it has not checked the rank: those past the end are 0."""
    return (*shape, *(0,) * rank)[:rank]
