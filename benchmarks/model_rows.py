"""The work that models spend their time in, on the shapes of distilbert, ResNet, SmolLM2 and larger language models."""

from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks import model_cases as cases
from benchmarks.model_cases import Layer, Work
from benchmarks.rows import Row, size_text

MODEL_WORK = "model-work"

_LAYERS = [
    Layer(8, 3, 224, 64, 7, 2),
    Layer(8, 64, 56, 64, 3),
    Layer(8, 64, 56, 128, 3, 2),
    Layer(8, 256, 14, 256, 3),
    Layer(8, 512, 7, 512, 3),
    Layer(8, 256, 56, 64, 1),
    Layer(32, 16, 32, 16, 3),
    Layer(8, 128, 56, 128, 3, groups=32),
    Layer(8, 384, 14, 384, 7, groups=384),
    Layer(8, 144, 56, 144, 3, groups=144),
    Layer(8, 576, 14, 576, 5, 2, 576),
]
_HEADS = [((1, 9, 1024, 64), True), ((8, 12, 128, 64), False), ((1, 8, 2048, 128), True)]


def _row(title: str, make: Callable[..., Work], *arguments: Any) -> Row:
    return Row(title, partial(cases.contest, make, *arguments), MODEL_WORK)


def _sized(make: Callable[..., Work], *arguments: Any, note: str = "") -> Row:
    """Of FLOAT work whose first argument is a shape."""
    return _row(f"{make.__name__} f32 {size_text(arguments[0])}{note}", make, *arguments)


def _counted(make: Callable[..., Work], *sizes: int, dtype: str = "f32") -> Row:
    return _row(f"{make.__name__} {dtype} {size_text(sizes)}", make, *sizes)


def _linear(dtype: str, *sizes: int) -> Row:
    return _row(f"linear {dtype} {size_text(sizes)}", cases.linear, dtype, *sizes)


def _product(dtype: str, left: tuple[int, ...], right: tuple[int, ...]) -> Row:
    return _row(f"product {dtype} {size_text(left)} @ {size_text(right)}", cases.product, dtype, left, right)


def _groups_text(layer: Layer) -> str:
    return "" if layer.groups == 1 else " depthwise" if layer.groups == layer.inputs else f" in {layer.groups} groups"


def _layer(make: Callable[..., Work], layer: Layer) -> Row:
    notes = f"/{layer.stride}" * (layer.stride > 1) + _groups_text(layer)
    kernel = f"{layer.outputs} of {layer.size}x{layer.size}{notes}"
    return _row(f"{make.__name__} f32 {size_text(layer.shapes[0])}, {kernel}", make, layer)


MODEL_ROWS = [
    *(_linear("f32", *sizes) for sizes in [(256, 768, 3072), (128, 576, 1536), (16, 4096, 4096), (1, 576, 49152)]),
    *(_linear(dtype, 512, 2048, 4096) for dtype in ("f32", "f16", "bf16")),
    _product("f32", (2048, 2048), (2048, 2048)),
    _product("f32", (96, 128, 64), (96, 64, 128)),
    _product("f32", (32, 512, 512), (32, 512, 128)),
    _counted(cases.linear_backward, 256, 768, 3072),
    *(_counted(cases.int8_product, rows, 4096, 4096, dtype="i8") for rows in (1, 16, 512)),
    _row("int8_product i8 4x4096x4096 w.T", cases.int8_product, 4, 4096, 4096, True),
    *(_layer(make, layer) for make in (cases.convolution, cases.convolution_backward) for layer in _LAYERS),
    *(
        _sized(make, shape, is_causal, note=" causal" * is_causal)
        for make in (cases.attention, cases.attention_backward)
        for shape, is_causal in _HEADS
    ),
    *(_sized(cases.top_k, shape, k, note=f", best {k}") for shape, k in [((8, 151936), 50), ((4096, 64), 8)]),
    *(_sized(cases.sort, shape) for shape in [(8, 151936), (4096, 256)]),
    *(_sized(cases.gather, (4096, 1024), axis, (4096, 1024), note=f" dim {axis}") for axis in (0, 1)),
    *(_sized(cases.scatter_add, (4096, 1024), axis, (4096, 1024), note=f" dim {axis}") for axis in (0, 1)),
    _counted(cases.index_add, 2048, 2048, 4096),
    _counted(cases.embedding_backward, 30522, 768, 1024),
    _counted(cases.layer_norm_backward, 1024, 768),
    _sized(cases.softmax_backward, (96, 128, 128)),
    _sized(cases.gelu_backward, (1024, 3072)),
    *(_sized(make, (8, 64, 56, 56)) for make in (cases.batch_norm, cases.batch_norm_backward)),
    *(_sized(make, (8, 64, 112, 112)) for make in (cases.max_pool, cases.max_pool_backward)),
    _sized(cases.adamw, (3072, 768)),
]
