"""BatchNorm's kernels, and the way that a batch and its vectors take to them and back."""

import math
from typing import NamedTuple

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import maximum
from aclnn.level0.composer import Value
from aclnn.level0.moves import require_label_fits
from aclnn.ops import (
    Composer,
    Core,
    Interim,
    Operand,
    Step,
    checks,
    invalid,
    kernel_refused,
    kernels,
    require_copyable,
)
from aclnn.ops.terms import Chip, DType, Family, Format
from aclnn.ops.training import present

V3, INFER = Step("BatchNormV3", Core.AICORE), Step("BNInfer", Core.AICORE)
REDUCE, UPDATE = Step("BNTrainingReduce", Core.AICORE), Step("BNTrainingUpdate", Core.AICORE)
GRAD_V3, INFER_GRAD = Step("BatchNormGradV3", Core.AICORE), Step("BNInferGrad", Core.AICORE)
UPDATE_GRAD, REDUCE_GRAD = Step("BNTrainingUpdateGrad", Core.AICORE), Step("BNTrainingReduceGrad", Core.AICORE)

_CHANNELS_LAST = (Format.NHWC, Format.NDHWC)


class Vector(NamedTuple):
    """A number for each channel: as FLOAT, to broadcast against the batch, and where a card has it."""

    values: Array
    held: Value
    dtype: DType


Source = Operand | Vector


def channel_axis(x: Operand, chip: Chip) -> int:
    return x.rank - 1 if chip.is_950 and x.spec.format in _CHANNELS_LAST else 1


def variance_of(call: Composer, rstd: Array, dtype: DType, epsilon: float) -> Array:
    """In four steps, each rounded to `dtype`."""
    square = call.step(kernels.MUL, rstd * rstd, dtype, reads=[rstd])
    ones = call.record(kernels.ONES_LIKE, square)
    total = call.step(kernels.DIV, 1 / square.to(DType.FLOAT), dtype, reads=[ones, square])
    rest = total.to(DType.FLOAT) - full((), epsilon, dtype).to(DType.FLOAT)
    return call.step(kernels.SUB, rest, dtype, reads=[total])


class Channels:
    """A batch, whose statistics are each channel's over all other axes."""

    def __init__(self, call: Composer, x: Operand, axis: int = 1) -> None:
        checks.require_rank_at_most(call, checks.MOST_AXES, x)
        if x.rank < 2:
            raise invalid(f"{x.name} has shape {list(x.shape)}, but must have at least 2 axes")
        checks.require_plain_format(x)
        self.call, self.x, self.count = call, x, x.shape[axis]
        axis = axis if x.rank <= 5 or self.count != x.shape[1] else 1  # further axes are merged, and count as NCDHW
        self.others = [other for other in range(x.rank) if other != axis]
        self.shape = tuple(self.count if other == axis else 1 for other in range(x.rank))
        self.samples = math.prod(x.shape[other] for other in self.others)

    def require_one_each(self, *vectors: Operand | None) -> None:
        for each in present(*vectors):
            checks.require_shape(each, (self.count,))

    def or_filled(self, given: Source | None, value: float, dtype: DType = DType.FLOAT) -> Source:
        if given:
            return given
        made = self.call.record(kernels.FILL, dtype=dtype, shape=(self.count,))
        return Vector(full(self.shape, value, DType.FLOAT), made, dtype)

    def take(self, source: Source, dtype: DType | None = DType.FLOAT) -> Vector:
        """After the Cast step, which never narrows; or as it is, without a `dtype`."""
        if isinstance(source, Vector):
            return Vector(source.values, self.call.record_cast(source.held, dtype), dtype) if dtype else source
        held = self.call.view(source, dtype)
        return Vector(held.to(DType.FLOAT).reshape(self.shape), held, held.dtype)

    def moments(self, values: Array) -> tuple[Array, Array, Array]:
        """The centred values, the mean and the variance. `rest` is the mean's own rounding."""
        mean = values.mean(self.others).stored()
        centred = values - mean
        rest = centred.mean(self.others).stored()
        variance = maximum((centred * centred).mean(self.others) - rest * rest, 0).stored()
        return centred - rest, mean, variance

    def record_vector(self, step: Step | None = None, *reads: Value, dtype: DType = DType.FLOAT) -> Interim:
        """A kernel with a result for each channel; or without a `step`, a further one of the latest kernel."""
        if step:
            return self.call.record(step, *reads, dtype=dtype, shape=(self.count,))
        return self.call.record_result(dtype, (self.count,))

    @property
    def kernel_format(self) -> Format:
        """The kernels get four axes or five."""
        return Format.NCHW if self.x.rank < 4 else Format.NCDHW if self.x.rank > 5 else self.x.spec.format

    @property
    def is_volume(self) -> bool:
        return self.x.rank > 4

    @property
    def needs_blocks(self) -> bool:
        """Whether the kernels for five axes read only NDC1HWC0."""
        return self.is_volume and self.call.chip.family in (Family.ASCEND310B, Family.ASCEND910)

    def in_training(self, step: Step) -> Step:
        return step._replace(name=step.name.replace("BN", "BN3D")) if self.is_volume else step

    def blocked(self, value: Value) -> Value:
        """The TransData step that pads the channels to a multiple of 16, where one is needed."""
        if not self.needs_blocks:
            return value
        return self.call.record_move("TransData", value, (value.size // self.count, -(-self.count // 16) * 16))

    def unblocked(self, made: Interim, *, is_vector: bool = False) -> Interim:
        shape = (self.count,) if is_vector else self.x.shape
        return self.call.record_move("TransData", made, shape) if self.needs_blocks else made

    def require_format_of_v3(self, *formats: Format) -> None:
        format = self.kernel_format
        of_rank = (Format.NCDHW, Format.NDHWC) if self.is_volume else (Format.NCHW, Format.NHWC, Format.ND)
        if format not in formats or format not in of_rank or self.count != self._second_or_last:
            given = f"{self.x.name} has shape {list(self.x.shape)} and format {self.x.spec.format.name}"
            taken = " or ".join(each.name for each in formats)
            raise kernel_refused(f"{given}; the kernel of {self.call.chip.name} takes {taken}, with as many axes")

    @property
    def _second_or_last(self) -> int:
        return self.x.shape[-1 if self.kernel_format in _CHANNELS_LAST else 1]

    def write(self, out: Operand | None, values: Array, made: Interim, *, is_rearranged: bool = False) -> None:
        """A result like the batch. A volume that `is_rearranged` for its kernel comes back as NCDHW."""
        if self.x.rank < 4:
            require_label_fits(self.x, self.x.shape)
        if out:
            made = made._replace(shape=self.x.shape)
            require_copyable(made, out, Format.NCDHW if is_rearranged and self.x.rank == 5 else Format.ND)
            self.call.write(out, values, made=made)
