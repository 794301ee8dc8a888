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


_KEEP_WITH_FLOAT_SUMS = -1
_DOWN_TO_FLOAT16 = (CubeMath.ALLOW_FP32_DOWN_PRECISION, CubeMath.USE_FP16)
_DOWN_TO_HF32 = (CubeMath.ALLOW_FP32_DOWN_PRECISION, CubeMath.USE_HF32)


def multiplies_only_halves(chip: Chip) -> bool:
    """In a convolution or a pooling. For a matrix product, CANN counts the 310B among these too."""
    return chip.family in (Family.ASCEND310P, Family.ASCEND910)


def cube_dtype(call: Composer, cube_math_type: int, *operands: Operand, is_product: bool = False) -> DType:
    """Checks `cubeMathType`, and gives the dtype in which the chip multiplies. HF32 counts as FLOAT."""
    if is_product and cube_math_type == _KEEP_WITH_FLOAT_SUMS and not call.chip.is_950:
        cube_math_type = CubeMath.KEEP_DTYPE
    if not 0 <= cube_math_type < len(CubeMath):
        known = ", ".join(f"{mode.value} ({mode.name})" for mode in CubeMath)
        raise invalid(f"cubeMathType is {cube_math_type}, but must be one of {known}")
    mode, given = CubeMath(cube_math_type), {x.dtype for x in operands}
    if call.chip.is_before_a2 if is_product else multiplies_only_halves(call.chip):
        for x in operands:
            if x.dtype is DType.FLOAT and mode not in _DOWN_TO_FLOAT16:
                raise invalid(
                    f"{x.name} is FLOAT and cubeMathType is {mode.value} ({mode.name}), but {call.chip.name} "
                    "multiplies only in FLOAT16, which cubeMathType 1 and 2 allow"
                )
        return DType.FLOAT16
    if len(given) == 1 and DType.FLOAT not in given:
        return given.pop()
    return DType.FLOAT16 if mode is CubeMath.USE_FP16 else DType.FLOAT


def cube_operands(call: Composer, cube_math_type: int, dtype: DType, *operands: Operand) -> list[Array]:
    """Each operand in FLOAT, with the values that the chip would multiply in `dtype`."""
    arrays = [call.read(x, dtype) for x in operands]
    if dtype is not DType.FLOAT or cube_math_type not in _DOWN_TO_HF32:
        return arrays
    # HF32 holds every value of the narrower floats.
    return [_as_hf32(a, call.chip) if x.dtype is dtype else a for x, a in zip(operands, arrays, strict=True)]


def product_dtype(call: Composer, cube_math_type: int, left: Operand, right: Operand, out: Operand) -> DType:
    """What the sums are rounded to before their cast to `out`. Even a FLOAT `out` may get FLOAT16's values."""
    dtype = cube_dtype(call, cube_math_type, left, right, is_product=True)
    is_narrowed = not (left.dtype is right.dtype is dtype or call.chip.is_before_a2)
    return DType.FLOAT if out.dtype is DType.FLOAT and not is_narrowed else dtype


def _as_hf32(x: Array, chip: Chip) -> Array:
    """FLOAT's exponent with 11 bits of fraction, or 10 on the 950. Ties go away from zero."""
    last_place = 1 << (13 if chip.is_950 else 12)
    rounded = (x.reinterpreted(DType.INT32) + last_place // 2) & -last_place
    return where(x.equals(x), rounded.reinterpreted(DType.FLOAT), x)  # the carry could turn a NaN into a number
