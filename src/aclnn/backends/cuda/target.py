"""The GPU that code is generated for."""

from dataclasses import dataclass

from aclnn.backends.builder import Value
from aclnn.backends.machine import Machine

_MANTISSA_BITS = {16: 10, 32: 23, 64: 52}


@dataclass(frozen=True, eq=False)
class Gpu(Machine):
    cpu: str
    features: str  # the oldest PTX that knows this architecture, so that the oldest driver takes it
    triple: str = "nvptx64-nvidia-cuda"

    has_cheap_loads = converts_half = shifts_halfwords = fuses_multiply_add = rounds_floats = True

    def resized_float(self, value: Value, bits: int) -> Value:
        """A GPU gives one NaN for all. This keeps the sign and payload, as CPUs do."""
        width, code = value.type.bits, value.as_bits()
        shift, stored = _MANTISSA_BITS[bits] - _MANTISSA_BITS[width], _MANTISSA_BITS[bits]
        payload = code & (1 << _MANTISSA_BITS[width]) - 1
        payload = payload.resized(bits) << shift if shift > 0 else (payload >> -shift).resized(bits)
        nan = payload | (code >> width - 1).resized(bits) << bits - 1 | (1 << bits - 1) - (1 << stored - 1)
        converted = super().resized_float(value, bits).as_bits()
        return value.differs(value).select(nan, converted).as_float()

    def keeping_nan(self, operand: Value, result: Value) -> Value:
        return operand.differs(operand).select(operand, result)


GPUS = {70: Gpu("sm_70", "+ptx63"), 80: Gpu("sm_80", "+ptx70"), 90: Gpu("sm_90", "+ptx78")}
"""By compute capability. A driver compiles the PTX for its own GPU, or any later one."""

DEFAULT_GPU = GPUS[80]
