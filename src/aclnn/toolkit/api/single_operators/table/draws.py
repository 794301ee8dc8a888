"""Random numbers. They are those of the aclnn operators, for the same seed and offset."""

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.ir.array import Array, full
from aclnn.ops.random.philox import Draws
from aclnn.ops.random.uniform import between
from aclnn.ops.terms import SHORT_FLOATS
from aclnn.toolkit.api.single_operators.declaration import Declined, Job, single

_PHILOX = 1
_PARAMS = "IntArray shape, IntArray key, IntArray counter, IntArray alg, out Tensor y"


def _draws(job: Job, key: Shape, counter: Shape, algorithm: Shape) -> Draws:
    (seed,), (low, offset) = key, counter
    if low or algorithm != (_PHILOX,) or job.outputs[0].dtype not in SHORT_FLOATS[job.chip]:
        raise Declined("counter does not start with 0, alg is not 1, or y is not of a short floating-point dtype")
    return Draws(full((), seed, DType.UINT64), full((), offset, DType.UINT64))


@single(f"StatelessRandomNormalV2({_PARAMS})", dtype=None)
def normal(job: Job, shape: Shape, *state: Shape) -> Array:
    return _draws(job, *state).normal(shape, DType.FLOAT)


@single(f"StatelessRandomUniformV2({_PARAMS})", dtype=None)
def uniform(job: Job, shape: Shape, *state: Shape) -> Array:
    return between(_draws(job, *state), shape, 0.0, 1.0, job.outputs[0].dtype)
