"""Contests for the operators that have no array function. Results are held to PyTorch's in DOUBLE."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch.nn import functional

import aclnn
from benchmarks.cases import TYPES, Array, Shape, empty, sample, tiled
from benchmarks.contestants import Contest, Way, copies, torch_view

WeightLayout = Literal["w.T", "w", "w.T in NZ"]

_KEEP_DTYPE = 0  # cubeMathType
_EPSILON = 1e-5
# An error counts against the element's magnitude plus the mean one. Long FLOAT sums differ with their order.
_TOLERANCES = {"f32": 1e-5, "f16": 2**-10, "bf16": 2**-7}

# The operator, its attributes, and PyTorch's function, which takes `out=`.
_ELEMENTWISE: dict[str, tuple[str, tuple[Any, ...], Callable[..., torch.Tensor]]] = {
    "add": ("Add", (1,), torch.add),
    "mul": ("Mul", (), torch.mul),
    "exp": ("Exp", (), torch.exp),
    "log": ("Log", (), torch.log),
    "tanh": ("Tanh", (), torch.tanh),
    "sin": ("Sin", (), torch.sin),
    "sigmoid": ("Sigmoid", (), torch.sigmoid),
    "silu": ("Silu", (), torch._C._nn.silu),  # what `functional` calls, but with `out=`
    "gelu": ("GeluV2", (0,), functional.gelu),
    "gelu_tanh": ("Gelu", (), partial(functional.gelu, approximate="tanh")),
}


def elementwise(name: str, dtype: str, *shapes: Shape) -> Contest:
    operator, attributes, function = _ELEMENTWISE[name]
    inputs = _inputs(dtype, *shapes, positive=name == "log")
    return _into_out(name, dtype, inputs, function, lambda out: aclnn.plan(operator, *inputs, *attributes, out))


def along_axis(name: str, dtype: str, shape: Shape, axis: int | None) -> Contest:
    """Sums get positive terms, so that cancelling does not decide their error."""
    (x,) = _inputs(dtype, shape, positive=name in ("sum", "mean", "cumsum"))
    axes = list(range(x.ndim)) if axis is None else [axis]
    operator, attributes, function = {
        "sum": ("ReduceSum", (axes, False, x.dtype), partial(torch.sum, dim=axes)),
        "mean": ("Mean", (axes, False, x.dtype), partial(torch.mean, dim=axes)),
        "amax": ("Amax", (axes, False), partial(torch.amax, dim=axes)),
        "argmax": ("ArgMax", (axis, False), partial(torch.argmax, dim=axis)),
        "cumsum": ("Cumsum", (axis, x.dtype), partial(torch.cumsum, dim=axis)),
        # The `out=` of the public functions may compute elsewhere and copy.
        "softmax": ("Softmax", (axis,), partial(torch._softmax, dim=axis, half_to_float=False)),
        "log_softmax": ("LogSoftmax", (axis,), partial(torch._log_softmax, dim=axis, half_to_float=False)),
    }[name]
    return _into_out(name, dtype, [x], function, lambda out: aclnn.plan(operator, x, *attributes, out))


def norm(name: str, dtype: str, shape: Shape, groups: int = 32) -> Contest:
    """Both sides allocate, since PyTorch's norms cannot write to a given output."""
    x, gamma, beta = inputs = _inputs(dtype, shape, shape[1:2], shape[1:2])
    ours, theirs = {
        "layer_norm": (
            partial(aclnn.call, "LayerNorm", x, gamma.shape, gamma, beta, _EPSILON),
            lambda x, gamma, beta: functional.layer_norm(x, gamma.shape, gamma, beta, _EPSILON),
        ),
        "rms_norm": (
            partial(aclnn.call, "RmsNorm", x, gamma, _EPSILON),
            lambda x, gamma, beta: functional.rms_norm(x, gamma.shape, gamma, _EPSILON),
        ),
        "group_norm": (
            partial(aclnn.call, "GroupNorm", x, gamma, beta, *shape[:2], x[0, 0].size, groups, _EPSILON),
            lambda x, gamma, beta: functional.group_norm(x, groups, gamma, beta, _EPSILON),
        ),
    }[name]
    ways = {"aclnn": lambda: ours()[0], "torch": partial(theirs, *map(torch_view, inputs))}
    moved = 2 * x.nbytes
    return Contest(name, x.size, moved, None, _offer(ways, moved), _judge(_reference(theirs, inputs), dtype))


def few_rows(dtype: str, rows: int, weight_shape: Shape, layout: WeightLayout) -> Contest:
    """PyTorch has no FRACTAL_NZ, so reads the plain weight there."""
    x, weight = _inputs(dtype, (rows, weight_shape[layout != "w"]), weight_shape)
    right = weight if layout == "w" else weight.T
    ours = _transposed_in_nz(weight) if layout == "w.T in NZ" else right
    numpy = np.matmul if dtype == "f32" else None
    return _into_out("mm", dtype, [x, right], torch.mm, lambda out: aclnn.plan("Mm", x, ours, out, _KEEP_DTYPE), numpy)


def large_product(*shapes: Shape) -> Contest:
    inputs = _inputs("f32", *shapes)

    def plan(out: Array) -> aclnn.Executor:
        return aclnn.plan("Matmul", *inputs, out, _KEEP_DTYPE)

    return _into_out("matmul", "f32", inputs, torch.matmul, plan, np.matmul, with_copy=False)


def _transposed_in_nz(weight: Array) -> aclnn.Tensor:
    """Its sizes are multiples of 16, so the blocks need no padding."""
    blocks = tiled(weight, weight.shape)
    stored = aclnn.Tensor.from_buffer(blocks, weight.dtype, weight.shape)
    aclnn.call("TransMatmulWeight", stored)
    view = weight.dtype, weight.T.shape, (1, weight.shape[1])
    return aclnn.Tensor.from_buffer(blocks, *view, format="FRACTAL_NZ", storage_shape=stored.storage_shape)


def _inputs(dtype: str, *shapes: Shape, positive: bool = False) -> list[Array]:
    """Normally distributed, each from another place in the sample."""
    block = sample("f32", "f32")
    block = (abs(block) + 0.01 if positive else block).astype(TYPES[dtype])
    return [tiled(np.roll(block, 50_000 * place), shape) for place, shape in enumerate(shapes)]


def _into_out(
    name: str,
    dtype: str,
    inputs: Sequence[Array],
    function: Callable[..., torch.Tensor],
    plan: Callable[[Array], aclnn.Executor],
    numpy: Callable[..., Array] | None = None,
    with_copy: bool = True,
) -> Contest:
    expected = _reference(function, inputs)
    out = empty(tuple(expected.shape), TYPES[dtype] if expected.is_floating_point() else np.int64)
    executor = plan(out)

    def ours() -> Array:
        executor.run()
        return out

    ways = {"aclnn": ours, "torch": partial(function, *map(torch_view, inputs), out=torch_view(out))}
    if numpy:
        ways["numpy"] = partial(numpy, *inputs, out=out)
    moved = sum(array.nbytes for array in (*inputs, out))
    return Contest(name, inputs[0].size, moved, out, _offer(ways, moved * with_copy), _judge(expected, dtype))


def _offer(ways: dict[str, Way], copied: int) -> Callable[[str], list[Way]]:
    return lambda name: copies(copied) if name == "copy" and copied else [ways[name]] if name in ways else []


def _reference(function: Callable[..., torch.Tensor], inputs: Sequence[Array]) -> torch.Tensor:
    return function(*(torch_view(array).double() for array in inputs))


def _judge(expected: torch.Tensor, dtype: str) -> Callable[[Any], bool]:
    """Indices must be equal."""
    tolerance = _TOLERANCES[dtype] if expected.is_floating_point() else 0
    expected = expected.float()
    bound = expected.abs()
    bound.add_(bound.mean()).mul_(tolerance)

    def is_right(result: Any) -> bool:
        found = torch_view(result) if isinstance(result, np.ndarray) else result
        return found.shape == expected.shape and bool(((found - expected).abs_() <= bound).all())

    return is_right
