"""GatherElements and ScatterElements, whose kernels and cores go by shapes too. Axes count from 0."""

import math

from aclnn.core.chips import ByChip, Chip, Family
from aclnn.core.dtype_groups import INTEGERS, WIDE_UNSIGNED
from aclnn.core.dtypes import DType, dtypes
from aclnn.core.spec import Shape, resized
from aclnn.level0.steps import Core, Step

_GATHERED = ByChip(
    f"FLOAT FLOAT16 BF16 {INTEGERS} {WIDE_UNSIGNED}", on_950="BOOL FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT8_E8M0"
)
_GATHER = Step("GatherElements", _GATHERED)
SCATTERED_ON_AI_CORE = ByChip("FLOAT FLOAT16 INT8 INT32 UINT8", from_a2="BF16")
_SCATTERED_ON_950 = {
    "none": dtypes(f"FLOAT FLOAT16 BF16 {INTEGERS} BOOL DOUBLE"),
    "add": dtypes(f"FLOAT FLOAT16 BF16 {INTEGERS} BOOL"),
    "mul": dtypes(f"FLOAT FLOAT16 BF16 {INTEGERS}"),
}
SCATTER_IN_PLACE = Step("ScatterElements", Core.AICORE, "ScatterElementsV2", keeps_format=True)
_SCATTER = Step("ScatterElements", Core.AICORE, keeps_format=True)


def gather_step(chip: Chip, dtype: DType, table: Shape, index_dtype: DType, index: Shape, axis: int) -> Step:
    """Before the 950, many reads from a large table go to the AI CPU, unless its rows fit the buffer."""
    if chip.is_950 or dtype not in _GATHERED[chip]:
        return _GATHER
    table_bytes = math.prod(table) * dtype.bits // 8
    is_small = table_bytes <= 3000 * 1024 or math.prod(index) <= 2000
    suits = is_small or (axis == len(table) - 1 and _rows_fit(chip, dtype, table, index_dtype, index))
    return _GATHER.only_if(suits and table_bytes < 2**31 and table[axis] < 2**30)


def _rows_fit(chip: Chip, dtype: DType, table: Shape, index_dtype: DType, index: Shape) -> bool:
    room, width, index_width = (190 if chip.is_a2_or_a3 else 254) * 1024, dtype.bits // 8, index_dtype.bits // 8
    block, row = 32 // min(width, index_width), table[-1] * width
    needed = row + index[-1] * (width + index_width)
    if table[:-1] != index[:-1]:
        return index[-1] >= block and needed < room
    if chip.is_a2_or_a3 and dtype in (DType.FLOAT16, DType.BF16) and needed + index[-1] * index_width < room:
        return True
    if index[-1] % block == 0:
        return needed < room or 2 * row <= room
    return _rows_to_whole_blocks(index[-1], block) * needed < room


def _rows_to_whole_blocks(length: int, block: int) -> int:
    return next(rows for rows in (1, 2, 4, 8, 16, 32) if rows * length % block == 0)


def scatter_step(
    chip: Chip, dtype: DType, shapes: tuple[Shape, Shape, Shape], axis: int, reduction: str, with_self: bool = True
) -> Step:
    """`shapes` are those of the data, the indices and the updates. `reduction` is none, add, mul, max, min or mean."""
    data, index, _ = shapes
    is_listed, is_last = dtype in SCATTERED_ON_AI_CORE[chip], axis == len(data) - 1
    if chip.is_950:
        is_in_place = dtype in _SCATTERED_ON_950.get(reduction, ())
    elif chip.is_a2_or_a3:
        is_in_place = is_listed and (is_last or axis == 0) and all(each[1:-1] == data[1:-1] for each in shapes)
    elif chip.family is Family.ASCEND310P:
        is_matrix = is_last and len(index) == 2 and index[0] >= 3 and data[axis] < 48_000
        is_in_place = is_listed and is_matrix and reduction in ("none", "add")
    else:
        is_plain = chip.family is Family.ASCEND910 and with_self and reduction in ("none", "add", "mul")
        return _SCATTER.only_if(is_plain and is_listed and _suits_910(dtype, *shapes, axis))
    return SCATTER_IN_PLACE if is_in_place else _SCATTER.only_if(False)


def _suits_910(dtype: DType, data: Shape, index: Shape, updates: Shape, axis: int) -> bool:
    if any(size < other for size, other in zip(index, updates, strict=False)):
        return False
    length, block, covers = data[axis], 256 // dtype.bits, resized(data, axis) == resized(index, axis)
    blocks, room = -(-length // block), 4096
    if axis == len(data) - 1 and blocks <= room:
        if covers:
            return _rows_to_whole_blocks(length, block) * blocks <= room
        if length >= block:
            return True
    return math.prod(data) <= 2**21 and math.prod(index) <= (30_000 if covers else 5500)
