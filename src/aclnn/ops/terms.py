"""The terms in which an operator states its contract: chips, dtypes, scalars, shapes and formats."""

from aclnn.core.chips import ByChip, Chip, Family
from aclnn.core.dtype_groups import COMPLEX, FP4, FP8, INTEGERS, INTEGRAL, NUMBERS, WIDE_UNSIGNED
from aclnn.core.dtypes import COMPLEX_PART, DType, Kind, dtypes, is_integer, log_name
from aclnn.core.scalar import Scalar
from aclnn.core.spec import Format, Shape, Spec, broadcast_shapes, describe_view, resized

HALVES = dtypes("FLOAT16 BF16")
FLOAT_ALONE, HALF_FLOATS = ByChip("FLOAT"), ByChip("FLOAT16 BF16")
INDICES = ByChip("INT32 INT64")
SHORT_FLOATS = ByChip("FLOAT FLOAT16", from_a2="BF16")
LARGEST_INT32 = 2**31 - 1
