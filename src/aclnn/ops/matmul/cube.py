"""What `cubeMathType` does to the operands of a product. Sums are always taken in FLOAT."""

from enum import IntEnum

from aclnn.ir.array import Array
from aclnn.ir.formulas import where
from aclnn.ops import Composer, Operand, invalid
from aclnn.ops.terms import ByChip, Chip, DType, Family

CUBE_FLOATS = ByChip("FLOAT FLOAT16", from_a2="BF16", on_310b="BF16")


class CubeMath(IntEnum):
    KEEP_DTYPE = 0
    ALLOW_FP32_DOWN_PRECISION = 1
    USE_FP16 = 2
    USE_HF32 = 3
    USE_FP32_ADD = 4


FLOAT_RESULT = -1
"""As KEEP_DTYPE, with a matrix product's sums stored in FLOAT."""

DOWN_TO_HF32 = (CubeMath.ALLOW_FP32_DOWN_PRECISION, CubeMath.USE_HF32)
DOWN_TO_FLOAT16 = (CubeMath.ALLOW_FP32_DOWN_PRECISION, CubeMath.USE_FP16)


def multiplies_only_halves(chip: Chip) -> bool:
    """In a convolution or a pooling. For a matrix product, CANN counts the 310B among these too."""
    return chip.family in (Family.ASCEND310P, Family.ASCEND910)


def require_mode(mode: int) -> None:
    if not 0 <= mode < len(CubeMath):
        known = ", ".join(f"{each.value} ({each.name})" for each in CubeMath)
        raise invalid(f"cubeMathType is {mode}, but must be one of {known}")


def require_halves(chip: Chip, mode: int, *operands: Operand) -> None:
    for x in operands:
        if x.dtype is DType.FLOAT and mode not in DOWN_TO_FLOAT16:
            raise invalid(
                f"{x.name} is FLOAT and cubeMathType is {mode} ({CubeMath(max(mode, 0)).name}), but {chip.name} "
                "multiplies only in FLOAT16, which cubeMathType 1 and 2 allow"
            )


def cube_dtype(call: Composer, cube_math_type: int, *operands: Operand) -> DType:
    """Checks `cubeMathType`, and gives the dtype in which the chip multiplies. HF32 counts as FLOAT."""
    require_mode(cube_math_type)
    if multiplies_only_halves(call.chip):
        require_halves(call.chip, cube_math_type, *operands)
        return DType.FLOAT16
    given = {x.dtype for x in operands}
    if len(given) == 1 and DType.FLOAT not in given:
        return given.pop()
    return DType.FLOAT16 if cube_math_type == CubeMath.USE_FP16 else DType.FLOAT


def as_multiplied(chip: Chip, mode: int, values: Array, origin: DType) -> Array:
    """In FLOAT. HF32 holds every value that came from a narrower float."""
    is_rounded = values.dtype is origin is DType.FLOAT and mode in DOWN_TO_HF32
    return _as_hf32(values, chip) if is_rounded else values.to(DType.FLOAT)


def _as_hf32(x: Array, chip: Chip) -> Array:
    """FLOAT's exponent with 11 bits of fraction, or 10 on the 950. Ties go away from zero."""
    last_place = 1 << (13 if chip.is_950 else 12)
    rounded = (x.reinterpreted(DType.INT32) + last_place // 2) & -last_place
    return where(x.equals(x), rounded.reinterpreted(DType.FLOAT), x)  # the carry could turn a NaN into a number
