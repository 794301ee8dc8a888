"""The layer norm that `npu_layer_norm_eval` calls."""

from collections.abc import Sequence

from aclnn.core.dtypes import DType
from aclnn.ir.array import Array
from aclnn.ir.formulas import sqrt
from aclnn.ops.norm.rows import standardised
from aclnn.toolkit.api.single_operators.declaration import Declined, Job, single, tensors


@single(
    f"""LayerNormV3({tensors("x gamma beta")}, {tensors("y mean rstd", "out ")}, int64_t begin_norm_axis = 0,
    int64_t begin_params_axis = 0, float epsilon = 1e-5)"""
)
def layer_norm(job: Job, x: Array, gamma: Array, beta: Array, axis: int, start: int, epsilon: float) -> Sequence[Array]:
    if not -x.rank <= axis < x.rank or not gamma.shape == beta.shape == x.shape[start:]:
        raise Declined(f"x has shape {list(x.shape)}, which does not fit the two axes, gamma and beta")
    values, mean, variance = standardised(x.to(DType.FLOAT), len(x.shape[axis:]), epsilon)
    return values * gamma.to(DType.FLOAT) + beta.to(DType.FLOAT), mean, 1 / sqrt(variance + epsilon)
