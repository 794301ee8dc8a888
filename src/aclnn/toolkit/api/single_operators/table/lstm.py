"""One direction of one LSTM layer. Version 2 has the two weights apart, and the first has one above the other.

torch_npu comes here for nn.LSTMCell, and for any nn.LSTM but one layer in one direction, with biases and without BF16.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import where
from aclnn.ir.structure import concatenate, matmul
from aclnn.ops.recurrent.gradients import Retrace, back_through_lstm, in_order, states_before, weight_gradient
from aclnn.ops.recurrent.layers import through_lstm
from aclnn.ops.recurrent.stack import MOST_STEPS, Run
from aclnn.ops.terms import ByChip, DType, Shape
from aclnn.toolkit.api.single_operators.declaration import Declined, Formula, Job, single, tensors

_SETTINGS: dict[str, Any] = {
    "cell_type": ("LSTM", True),  # torch_npu passes one of its strings as a bool
    "cell_depth": (0, 1),
    "use_peephole": False,
    "keep_prob": (1, -1),
    "cell_clip": -1,
    "num_proj": 0,
    "time_major": True,
    "activation": "tanh",
    "recurrent_activation": "sigmoid",
    "forget_bias": 0,
    "is_training": None,
    "stateful": False,
    "merge_mode": "concat",
}
_GATES = "i j f o tanhc"
_HISTORY = f"y init_h init_c h c dy dh dc {_GATES} seq_length?"


def _declared(name: str, inputs: str, outputs: str) -> Callable[[Formula], Formula]:
    signature = f"{name}({tensors(inputs)}, {tensors(outputs, 'out ')}, char* direction, char* gate_order)"
    on_310p = "" if name.endswith("Grad") else "FLOAT FLOAT16"
    return single(signature, ByChip("", on_310p=on_310p, from_a2="FLOAT FLOAT16 BF16"), **_SETTINGS)


def _floats(x: Array, shape: Shape) -> Array:
    if x.shape not in (shape, (1, *shape), shape[shape[0] == 1 :]) or not x.size:
        raise Declined(f"a tensor is empty, or has shape {list(x.shape)} in place of {list(shape)}")
    return x.to(DType.FLOAT).reshape(shape)


class _Layer:
    """Its arrays have time first, in the order in which it runs."""

    def __init__(self, x: Array, weights: Sequence[Array], mask: Array | None, direction: str, order: str) -> None:
        if direction not in ("UNIDIRECTIONAL", "REDIRECTIONAL") or order not in ("ifjo", "ifco"):
            raise Declined(f"direction is {direction} and gate_order {order}")
        steps, batch, columns = (1, *x.shape)[-3:]
        if steps > MOST_STEPS:
            raise Declined(f"it has more than {MOST_STEPS:,} steps")
        size = weights[0].shape[1] // 4
        self.shape, self.turned = (steps, batch, size), partial(in_order, is_reversed=direction == "REDIRECTIONAL")
        self.x = self.turned(_floats(x, (steps, batch, columns)))
        weights = weights if weights[1:] else [weights[0].sliced(0, 0, columns), weights[0].sliced(0, columns, None)]
        self.weight, self.hidden_weight = map(_floats, weights, [(columns, 4 * size), (size, 4 * size)])
        # For no mask, torch_npu may pass a single number.
        self.is_active = self.by_step(mask).sliced(2, 0, 1).differs(0) if mask is not None and mask.rank > 1 else None

    def by_step(self, x: Array) -> Array:
        return self.turned(_floats(x, self.shape))

    def states(self, given: Sequence[Array]) -> list[Array]:
        return [_floats(each, (1, *self.shape[1:])) for each in given]


@_declared("DynamicRNN", "x w b seq_length? init_h init_c", f"y output_h output_c {_GATES}")
@_declared("DynamicRNNV2", "x weight_input weight_hidden b? seq_length? init_h init_c", f"y output_h output_c {_GATES}")
def forward(job: Job, x: Array, *rest: Any) -> list[Array]:
    *weights, bias, mask, hidden, cell, direction, order = rest
    layer = _Layer(x, weights, mask, direction, order)
    bias = full((), 0, DType.FLOAT) if bias is None else _floats(bias, layer.weight.shape[1:])
    inputs, states = matmul(layer.x, layer.weight).stored(), layer.states([hidden, cell])
    history = through_lstm(Run(inputs, layer.hidden_weight, bias, states, layer.is_active))
    return [*map(layer.turned, [history.output, *history.states, *history.kept[:4], history.kept[6]])]


def _gradients(x: Array, weights: Sequence[Array], history: Sequence[Any]) -> list[Array]:
    """`history` has the tensors of `_HISTORY`, any that are not read, and the attributes."""
    layer = _Layer(x, weights, history[13], *history[-2:])
    hiddens, cells, by_output, *gates, squashed = map(layer.by_step, (*history[3:6], *history[8:13]))
    before, kept = states_before(layer.states(history[1:3]), [hiddens, cells]), [*gates, hiddens, cells, squashed]
    by_sums, _, by_first = back_through_lstm(
        Retrace(by_output, layer.states(history[6:8]), layer.hidden_weight.moved(0, 1), kept, before, layer.is_active)
    )
    values = layer.x if layer.is_active is None else where(layer.is_active, layer.x, 0)
    by_weights = [weight_gradient(by_sums, each).moved(0, 1) for each in (values, before[0])]
    by_x = layer.turned(matmul(by_sums, layer.weight.moved(0, 1)))
    return [*(by_weights if weights[1:] else [concatenate(by_weights, 0)]), by_sums.sum([0, 1]), by_x, *by_first]


@_declared("DynamicRNNGrad", f"x w b {_HISTORY} mask? wci? wcf? wco?", "dw db dx dh_prev dc_prev")
def backward(job: Job, x: Array, weight: Array, bias: Array, *history: Any) -> list[Array]:
    return _gradients(x, [weight], history)


@_declared("DynamicRNNV2Grad", f"x w_x w_h {_HISTORY} wci? wcf? wco? mask?", "dw_x dw_h db dx dh_prev dc_prev")
def backward_apart(job: Job, x: Array, weight: Array, hidden_weight: Array, *history: Any) -> list[Array]:
    return _gradients(x, [weight, hidden_weight], history)
