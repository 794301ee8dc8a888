"""One direction of one GRU layer. torch_npu comes here where dtypes are mixed, as under autocast."""

from collections.abc import Sequence
from typing import Any

from aclnn.core.dtypes import DType
from aclnn.ir.array import Array, full
from aclnn.toolkit.api.single_operators.declaration import Declined, Job, single, tensors

_SETTINGS: dict[str, Any] = {
    "direction": "UNIDIRECTIONAL",
    "cell_depth": 1,
    "keep_prob": 1,
    "cell_clip": -1,
    "num_proj": 0,
    "time_major": True,
    "activation": "tanh",
    "gate_order": "rzh",
    "reset_after": True,
    "is_training": None,
    "bias_type": None,
}
_KEPT = "update reset new hidden_new"


def _wide(x: Array | None, *shape: int) -> Array:
    """In FLOAT, and in this shape if there is one. A null is zeros."""
    return full(shape, 0, DType.FLOAT) if x is None else x.to(DType.FLOAT).reshape(shape or x.shape)


def _params(weights: Sequence[Array], biases: Sequence[Array | None], lengths: Array | None) -> list[Array]:
    """As aclnnGRU takes them. For no lengths, torch_npu may pass a single number."""
    if lengths is not None and lengths.rank:
        raise Declined("seq_length is given")
    return [*(_wide(each).moved(0, 1) for each in weights), *(_wide(each, weights[0].shape[1]) for each in biases)]


@single(
    f"""DynamicGRUV2({tensors("x weight_input weight_hidden bias_input? bias_hidden? seq_length? init_h?")},
    {tensors(f"y output_h {_KEPT}", "out ")})""",
    **_SETTINGS,
)
def forward(job: Job, x: Array, *rest: Any) -> Sequence[Array]:
    params, first = _params(rest[:2], rest[2:4], rest[4]), _wide(rest[5], 1, x.shape[1], rest[1].shape[0])
    output, _, (reset,), (update,), (new,), (own,), _ = job.borrow("GRU", _wide(x), params, first, None, train=True)
    return output, output, update, reset, new, own


@single(
    f"""DynamicGRUV2Grad({tensors(f"x weight_input weight_hidden y init_h h dy dh {_KEPT} seq_length? mask?")},
    {tensors("dw_input dw_hidden db_input db_hidden dx dh_prev", "out ")})""",
    **_SETTINGS,
)
def backward(job: Job, x: Array, weight: Array, hidden_weight: Array, y: Array, *rest: Any) -> Sequence[Array]:
    first, by_last = (_wide(each, 1, *y.shape[1:]) for each in (rest[0], rest[3]))
    hiddens, by_output, update, reset, new, own = map(_wide, (*rest[1:3], *rest[4:8]))
    params = _params([weight, hidden_weight], [None] * 2, rest[8])
    kept = [[each] for each in (reset, update, new, own, hiddens)]
    by_x, by_first, by_params = job.borrow("GRUBackward", _wide(x), params, first, by_output, by_last, *kept, None)
    return *(each.moved(0, 1) for each in by_params[:2]), *by_params[2:], by_x, by_first
