"""Contests for the work that models do. Every contestant allocates its results, and keeps nothing between calls."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

import aclnn
from benchmarks.cases import TYPES, Array, Shape, empty
from benchmarks.contestants import Contest, Way, torch_view

aten = torch.ops.aten
_KEEP_DTYPE = 0  # cubeMathType
_EPSILON = 1e-5
_NO_LIMIT = 2**31 - 1
# An error counts against the element's magnitude plus the mean one. Long FLOAT sums differ with their order.
_TOLERANCES = {"f32": 1e-4, "f16": 2**-9, "bf16": 2**-6}


class Work(NamedTuple):
    """Each function takes the inputs, and gives one result or several. PyTorch's, in DOUBLE, is the reference."""

    inputs: Sequence[Array]
    ours: Callable[..., Any]
    torch: Callable[..., Any]
    numpy: Callable[..., Any] | None = None
    onnx: tuple[str, dict[str, Any]] | None = None  # the operator and its attributes
    multiply_adds: int = 0
    dtype: str = "f32"


def contest(make: Callable[..., Work], *arguments: Any) -> Contest:
    work = make(*arguments)
    tensors = [torch_view(x) for x in work.inputs]
    expected = _several(work.torch(*(x.double() if x.is_floating_point() else x for x in tensors)))

    def ways(name: str) -> list[Way]:
        if name == "ort" and work.onnx:
            from benchmarks import onnx_peer  # slow to import, and a tuning run does without

            return onnx_peer.single(*work.onnx, work.inputs, len(expected), aclnn.get_num_threads())
        function = {"aclnn": work.ours, "torch": work.torch, "numpy": work.numpy}.get(name)
        return [partial(function, *(tensors if name == "torch" else work.inputs))] if function else []

    def is_right(result: Any) -> bool:
        return all(_agrees(*pair, work.dtype) for pair in zip(_several(result), expected, strict=False))

    moved = sum(x.nbytes for x in work.inputs)
    return Contest(make.__name__, work.inputs[0].size, moved, None, ways, is_right, work.multiply_adds)


def _several(result: Any) -> list[torch.Tensor]:
    results = result if isinstance(result, tuple | list) else [result]
    return [x if isinstance(x, torch.Tensor) else torch_view(x) for x in results if x is not None]


def _agrees(found: torch.Tensor, expected: torch.Tensor, dtype: str) -> bool:
    found = found.reshape(expected.shape)
    if not expected.is_floating_point():
        return bool((found == expected).all())
    return bool(((found - expected).abs() <= (expected.abs() + expected.abs().mean()) * _TOLERANCES[dtype]).all())


def _placed(values: Array) -> Array:
    placed = empty(values.shape, values.dtype)
    placed[...] = values
    return placed


def _normal(*shapes: Shape, dtype: str = "f32") -> list[Array]:
    draw = np.random.default_rng(0).standard_normal
    return [_placed(draw(shape, np.float32).astype(TYPES[dtype])) for shape in shapes]


def _indices(stop: int, *shape: int) -> Array:
    return _placed(np.random.default_rng(1).integers(stop, size=shape))


def _distinct(shape: Shape) -> Array:
    """No row has two equal values, so every contestant must give the same indices."""
    row = np.unique(np.random.default_rng(0).standard_normal(2 * shape[-1], np.float32))
    row = np.random.default_rng(1).choice(row, shape[-1], replace=False)
    return _placed(np.random.default_rng(2).permuted(np.broadcast_to(row, shape), axis=-1))


def linear(dtype: str, rows: int, inputs: int, outputs: int) -> Work:
    return Work(
        _normal((rows, inputs), (outputs, inputs), (outputs,), dtype=dtype),
        lambda x, w, bias: aclnn.call("Addmm", bias, x, w.T, 1, 1, _KEEP_DTYPE),
        functional.linear,
        (lambda x, w, bias: np.add(y := x @ w.T, bias, out=y)) if dtype == "f32" else None,
        ("Gemm", {"transB": 1}) if dtype == "f32" else None,
        rows * inputs * outputs,
        dtype,
    )


def linear_backward(rows: int, inputs: int, outputs: int) -> Work:
    def both(multiply: Callable[[Any, Any], Any]) -> Callable[..., Any]:
        return lambda gradient, x, w: (multiply(gradient, w), multiply(gradient.T, x))

    return Work(
        _normal((rows, outputs), (rows, inputs), (outputs, inputs)),
        both(lambda a, b: aclnn.call("Mm", a, b, _KEEP_DTYPE)),
        both(torch.mm),
        both(np.matmul),
        multiply_adds=2 * rows * inputs * outputs,
    )


def product(dtype: str, left: Shape, right: Shape) -> Work:
    return Work(
        _normal(left, right, dtype=dtype),
        lambda a, b: aclnn.call("Matmul", a, b, _KEEP_DTYPE),
        torch.matmul,
        np.matmul if dtype == "f32" else None,
        ("MatMul", {}) if dtype == "f32" else None,
        math.prod(left) * right[-1],
        dtype,
    )


def int8_product(rows: int, inputs: int, outputs: int, is_transposed: bool = False) -> Work:
    shapes = (rows, inputs), (outputs, inputs) if is_transposed else (inputs, outputs)
    x, w = (_placed((_indices(256, *shape) - 128).astype(np.int8)) for shape in shapes)
    scale, out = np.ones(1, np.float32), partial(np.empty, (rows, outputs), np.int32)

    def ours(x: Array, w: Array) -> Array:
        with aclnn.soc("910b"):
            return aclnn.call("QuantMatmulV5", x, w, None, scale, *[None] * 5, False, is_transposed, 0, out=out())

    if is_transposed:
        return Work([x, w], ours, lambda x, w: torch._int_mm(x, w.T))
    return Work([x, w], ours, torch._int_mm, onnx=("MatMulInteger", {}))


class Layer(NamedTuple):
    """A convolution with square images and kernels, padded by half a kernel."""

    batch: int
    inputs: int
    side: int
    outputs: int
    size: int
    stride: int = 1
    groups: int = 1

    @property
    def shapes(self) -> tuple[Shape, Shape, Shape]:
        """Of the input, the weight and the result."""
        side = -(-self.side // self.stride)
        weight = (self.outputs, self.inputs // self.groups, self.size, self.size)
        return (self.batch, self.inputs, self.side, self.side), weight, (self.batch, self.outputs, side, side)

    @property
    def attributes(self) -> tuple[Any, ...]:
        return [self.stride] * 2, [self.size // 2] * 2, [1, 1], False, [0, 0], self.groups

    @property
    def multiply_adds(self) -> int:
        return math.prod(self.shapes[1][1:]) * math.prod(self.shapes[2])


def convolution(layer: Layer) -> Work:
    return Work(
        _normal(*layer.shapes[:2]),
        lambda x, w: aclnn.call("Convolution", x, w, None, *layer.attributes, _KEEP_DTYPE),
        lambda x, w: torch.convolution(x, w, None, *layer.attributes),
        onnx=("Conv", {"strides": [layer.stride] * 2, "pads": [layer.size // 2] * 4, "group": layer.groups}),
        multiply_adds=layer.multiply_adds,
    )


def convolution_backward(layer: Layer) -> Work:
    rest = ([layer.outputs], *layer.attributes, [True, True, False])
    return Work(
        _normal(*layer.shapes),
        lambda x, w, gradient: aclnn.call("ConvolutionBackward", gradient, x, w, *rest, _KEEP_DTYPE)[:2],
        lambda x, w, gradient: aten.convolution_backward(gradient, x, w, *rest)[:2],
        multiply_adds=2 * layer.multiply_adds,
    )


def _attention_options(shape: Shape, is_causal: bool) -> tuple[Array | None, tuple[Any, ...]]:
    """The mask, and the attributes. Sparse mode 2 is causal, and takes this triangle for any length."""
    mask = np.triu(np.ones((2048, 2048), bool), 1) if is_causal else None
    return mask, (shape[-1] ** -0.5, 1.0, _NO_LIMIT, _NO_LIMIT, shape[1], "BNSD", 0, 2 * is_causal)


def attention(shape: Shape, is_causal: bool) -> Work:
    mask, options = _attention_options(shape, is_causal)
    return Work(
        _normal(shape, shape, shape),
        lambda *qkv: aclnn.call("FlashAttentionScore", *qkv, None, None, None, mask, None, *options)[3],
        partial(functional.scaled_dot_product_attention, is_causal=is_causal),
        onnx=("Attention", {"is_causal": int(is_causal)}),
    )


def attention_backward(shape: Shape, is_causal: bool) -> Work:
    mask, options = _attention_options(shape, is_causal)
    *qkv, gradient = _normal(shape, shape, shape, shape)
    peak, total, _, result = aclnn.call("FlashAttentionScore", *qkv, None, None, None, mask, None, *options)
    saved = (None, None, None, mask, peak, total, None, result, None)
    theirs = aten._scaled_dot_product_flash_attention_for_cpu(*map(torch_view, qkv), 0.0, is_causal)

    def backward(q: Any, k: Any, v: Any, gradient: Any) -> Any:
        kept = (x.to(q.dtype) for x in theirs)
        return aten._scaled_dot_product_flash_attention_for_cpu_backward(gradient, q, k, v, *kept, 0.0, is_causal)

    return Work([*qkv, gradient], lambda *x: aclnn.call("FlashAttentionScoreGrad", *x, *saved, *options)[:3], backward)


def top_k(shape: Shape, k: int) -> Work:
    def numpy(x: Array) -> tuple[Array, Array]:
        best = np.argpartition(x, -k)[:, -k:]
        best = np.take_along_axis(best, np.argsort(-np.take_along_axis(x, best, -1)), -1)
        return np.take_along_axis(x, best, -1), best

    onnx = ("TopK", {"constants": [np.array([k])]})
    return Work(
        [_distinct(shape)], lambda x: aclnn.call("Topk", x, k, -1, True, True), lambda x: x.topk(k), numpy, onnx
    )


def sort(shape: Shape) -> Work:
    return Work(
        [_distinct(shape)],
        lambda x: aclnn.call("Sort", x, True, -1, False),
        lambda x: x.sort(stable=True),
        lambda x: (np.take_along_axis(x, order := np.argsort(x), -1), order),
        ("TopK", {"constants": [np.array(shape[-1:])], "largest": 0}),
    )


def gather(shape: Shape, axis: int, picks: Shape) -> Work:
    return Work(
        [*_normal(shape), _indices(shape[axis], *picks)],
        lambda x, index: aclnn.call("Gather", x, axis, index),
        lambda x, index: x.gather(axis, index),
        lambda x, index: np.take_along_axis(x, index, axis),
        ("GatherElements", {"axis": axis}),
    )


def scatter_add(shape: Shape, axis: int, picks: Shape) -> Work:
    table, values = _normal(shape, picks)
    return Work(
        [table, _indices(shape[axis], *picks), values],
        lambda x, index, values: aclnn.call("ScatterAdd", x, axis, index, values),
        lambda x, index, values: x.scatter_add(axis, index, values),
        onnx=("ScatterElements", {"axis": axis, "reduction": "add"}),
    )


def index_add(rows: int, width: int, picks: int) -> Work:
    table, values = _normal((rows, width), (picks, width))
    return Work(
        [table, _indices(rows, picks), values],
        lambda x, index, values: aclnn.call("IndexAdd", x, 0, index, values, 1),
        lambda x, index, values: x.index_add(0, index, values),
    )


def embedding_backward(rows: int, width: int, picks: int) -> Work:
    return Work(
        [*_normal((picks, width)), _indices(rows, picks)],
        lambda gradient, index: aclnn.call("EmbeddingDenseBackward", gradient, index, rows, 2**63 - 1, False),
        lambda gradient, index: aten.embedding_dense_backward(gradient, index, rows, -1, False),
    )


def layer_norm_backward(rows: int, width: int) -> Work:
    gradient, x, gamma, beta = _normal((rows, width), (rows, width), (width,), (width,))
    mean, rstd = x.mean(1, keepdims=True), (x.var(1, keepdims=True) + _EPSILON) ** -0.5

    def by(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda gradient, x, *rest: function(gradient, x, [width], *rest, [True] * 3)

    ours, theirs = by(partial(aclnn.call, "LayerNormBackward")), by(aten.native_layer_norm_backward)
    return Work([gradient, x, mean, rstd, gamma, beta], ours, theirs)


def softmax_backward(shape: Shape) -> Work:
    gradient, x = _normal(shape, shape)
    return Work(
        [gradient, _placed(torch_view(x).softmax(-1).numpy())],
        lambda gradient, y: aclnn.call("SoftmaxBackward", gradient, y, -1),
        lambda gradient, y: aten._softmax_backward_data(gradient, y, -1, y.dtype),
    )


def gelu_backward(shape: Shape) -> Work:
    return Work(_normal(shape, shape), lambda *x: aclnn.call("GeluBackwardV2", *x, "none"), aten.gelu_backward)


def batch_norm(shape: Shape) -> Work:
    def by(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *inputs: function(*inputs, None, None, True, 0.1, _EPSILON)[:2]

    ours, theirs = by(partial(aclnn.call, "BatchNorm")), by(torch.native_batch_norm)
    return Work(_normal(shape, shape[1:2], shape[1:2]), ours, theirs)


def batch_norm_backward(shape: Shape) -> Work:
    gradient, x, gamma = _normal(shape, shape, shape[1:2])
    mean, variance = (moment(x, (0, 2, 3), np.float64).astype(np.float32) for moment in (np.mean, np.var))
    rest = (True, _EPSILON, [True] * 3)
    return Work(
        [gradient, x, gamma, mean, (variance + _EPSILON) ** -0.5],
        lambda *x: aclnn.call("BatchNormBackward", *x[:3], None, None, *x[3:], *rest),
        lambda *x: aten.native_batch_norm_backward(*x[:3], None, None, *x[3:], *rest),
    )


_POOLING = ([3, 3], [2, 2], [1, 1], [1, 1], False)  # ResNet's


def max_pool(shape: Shape) -> Work:
    ours = partial(aclnn.call, "MaxPool2dWithIndices")
    return Work(_normal(shape), lambda x: ours(x, *_POOLING), lambda x: aten.max_pool2d_with_indices(x, *_POOLING))


def max_pool_backward(shape: Shape) -> Work:
    (x,) = _normal(shape)
    gradient, places = (each.numpy() for each in aten.max_pool2d_with_indices(torch_view(x), *_POOLING))
    narrow = places.astype(np.int32)
    return Work(
        [gradient, x, places],
        lambda gradient, x, _: aclnn.call("MaxPool2dWithIndicesBackward", gradient, x, narrow, *_POOLING),
        lambda gradient, x, places: aten.max_pool2d_with_indices_backward(gradient, x, *_POOLING, places),
    )


def adamw(shape: Shape) -> Work:
    """Each contestant steps a state of its own."""
    weight, gradient = _normal(shape, shape)
    step, states = np.ones(1, np.float32), {}

    def state_of(name: object, view: Callable[[Array], Any]) -> list[Any]:
        if name not in states:
            states[name] = [view(_placed(x)) for x in (weight, 0 * weight, 0 * weight)]
        return states[name]

    state = state_of("aclnn", np.asarray)

    def ours(gradient: Array) -> Array:
        aclnn.call("ApplyAdamWV2", *state, None, gradient, step - 1, 1e-3, 0.9, 0.999, 0.01, 1e-8, False, False)
        return state[0]

    def theirs(gradient: torch.Tensor) -> torch.Tensor:
        weight, first, second = state_of(gradient.dtype, lambda x: torch_view(x).to(gradient.dtype))
        options = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0.01, "eps": 1e-8}
        lists = [weight], [gradient], [first], [second], [], [torch_view(step)]
        torch._fused_adamw_(*lists, **options, amsgrad=False, maximize=False)
        return weight

    return Work([gradient], ours, theirs)
