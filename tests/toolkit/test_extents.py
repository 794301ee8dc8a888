import random

from aclnn.core.dtypes import DType
from aclnn.core.spec import Format, Spec, require_addressable, row_major
from aclnn.core.status import AclnnError
from aclnn.device.extents import extent_of


def test_the_quick_way_agrees_with_the_views_own_measures():
    chance, dense = random.Random(0), 0
    numbers = [0, 1, 1, 2, 3, 5, 1 << 28, 1 << 55, 1 << 62]
    for _ in range(5000):
        shape = tuple(chance.choices(numbers, k=chance.randrange(4)))
        strides = tuple(step if chance.random() < 0.8 else -chance.choice(numbers) for step in row_major(shape))
        dtype = chance.choice([DType.INT4, DType.BOOL, DType.FLOAT, DType.COMPLEX128])
        spec = Spec(dtype, shape, strides, chance.choice([-3, *numbers]), Format.ND, (chance.choice(numbers),))
        try:
            problem = require_addressable(spec) or ""
        except AclnnError as error:
            problem = error.reason
        extent = extent_of(spec)
        assert (extent.offset, (extent.low, extent.high), extent.problem) == (
            spec.offset_bytes,
            spec.byte_reach,
            problem,
        )
        assert spec.is_contiguous or not extent.is_dense
        dense += extent.is_dense
    assert dense > 500
