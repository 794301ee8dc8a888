"""The rows of the other operators, in the groups that `--group` picks and that the targets are about."""

from functools import partial

from benchmarks import decoding, operator_cases
from benchmarks.cases import Shape
from benchmarks.operator_cases import WeightLayout
from benchmarks.rows import Row, size_text

_LARGE = (2**24,)
_SQUARE = (4096, 4096)


def _elementwise(name: str, dtype: str, *shapes: Shape) -> Row:
    title = f"{name} {dtype} {' by '.join(map(size_text, dict.fromkeys(shapes)))}"
    return Row(title, partial(operator_cases.elementwise, name, dtype, *shapes), "elementwise")


def _along(name: str, dtype: str, shape: Shape, axis: int | None) -> Row:
    title = f"{name} {dtype} {size_text(shape)} {'whole' if axis is None else f'dim {axis}'}"
    group = "softmax" if "softmax" in name else "reduction"
    return Row(title, partial(operator_cases.along_axis, name, dtype, shape, axis), group)


def _norm(name: str, dtype: str, *shape: int) -> Row:
    return Row(f"{name} {dtype} {size_text(shape)} fresh", partial(operator_cases.norm, name, dtype, shape), "norm")


def _few_rows(dtype: str, rows: int, weight: Shape, layout: WeightLayout = "w.T") -> Row:
    title = f"mm {dtype} {rows} row{'s' * (rows > 1)} @ {size_text(weight)} {layout}"
    return Row(title, partial(operator_cases.few_rows, dtype, rows, weight, layout), "few-row")


def _large_product(left: Shape, right: Shape) -> Row:
    title = f"matmul f32 {size_text(left)} @ {size_text(right)}"
    return Row(title, partial(operator_cases.large_product, left, right), "large-product")


OPERATOR_ROWS = [
    *(_elementwise("add", dtype, _LARGE, _LARGE) for dtype in ("f32", "f16", "bf16")),
    *(_elementwise("mul", dtype, _SQUARE, (4096,)) for dtype in ("f32", "bf16")),
    *(
        _elementwise(name, "f32", _LARGE)
        for name in ("exp", "log", "tanh", "sin", "sigmoid", "silu", "gelu", "gelu_tanh")
    ),
    *(_elementwise(name, "f16", _LARGE) for name in ("exp", "silu")),
    *(_elementwise(name, "bf16", _LARGE) for name in ("tanh", "gelu")),
    *(_along("sum", "f32", _SQUARE, axis) for axis in (1, 0, None)),
    _along("sum", "bf16", _SQUARE, 1),
    *(_along(name, "f32", _SQUARE, 1) for name in ("mean", "amax", "argmax", "cumsum")),
    _along("softmax", "f32", (256, 32000), 1),
    _along("softmax", "f32", (2**17, 64), 1),
    _along("softmax", "bf16", _SQUARE, 1),
    _along("log_softmax", "f32", (256, 32000), 1),
    # malloc reuses blocks of up to 32 MiB. A larger output would mostly time the system's zeroing of new pages.
    *(_norm(name, dtype, 1024, 4096) for name in ("layer_norm", "rms_norm") for dtype in ("f32", "bf16")),
    _norm("group_norm", "f32", 4, 320, 64, 64),
    *(
        _few_rows(dtype, rows, weight)
        for dtype in ("f16", "bf16")
        for weight in (_SQUARE, (11008, 4096))
        for rows in (1, 4, 8)
    ),
    _few_rows("f16", 1, _SQUARE, "w"),
    _few_rows("f16", 1, _SQUARE, "w.T in NZ"),
    _few_rows("f32", 1, _SQUARE),
    _large_product((1024, 1024), (1024, 1024)),
    _large_product((2048, 2048), (2048, 2048)),
    _large_product((32, 512, 128), (32, 128, 512)),
    Row("smollm2 f32 next token", decoding.next_token, "model"),
]
