"""Convolutions and matrix products. Compile options do what `cubeMathType` does for an aclnn operator."""

from collections.abc import Sequence
from typing import Any

from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.ir.array import Array, full
from aclnn.ops.matmul.cube import CubeMath, multiplies_only_halves
from aclnn.toolkit.api.single_operators.declaration import Declined, Formula, Job, single

_OPTIONS = 'char* ACL_PRECISION_MODE = "allow_fp32_to_fp16", char* ACL_ALLOW_HF32 = "10"'
_WINDOWS = f"out Tensor y, IntArray strides, IntArray pads, IntArray dilations, int64_t groups = 1, {_OPTIONS}"


def _cube_math(job: Job, x: Array, precision: str, hf32: str, *, is_product: bool) -> CubeMath:
    """`hf32` has a digit for convolutions, and then one for products."""
    if not (job.chip.is_before_a2 if is_product else multiplies_only_halves(job.chip)):
        return CubeMath.USE_HF32 if hf32[is_product] == "1" else CubeMath.KEEP_DTYPE
    if x.dtype is DType.FLOAT and precision == "must_keep_origin_dtype":
        raise Declined(f"FLOAT is to be multiplied under the precision mode {precision}")
    return CubeMath.USE_FP16


def _geometry(job: Job, x: Array, strides: Shape, pads: Shape, dilations: Shape, *rest: Any) -> dict[str, Any]:
    groups, *options = rest
    return {
        "stride": strides[2:],
        "padding": pads[::2] if pads[::2] == pads[1::2] else pads,
        "dilation": dilations[2:],
        "transposed": False,
        "outputPadding": (0,) * (x.rank - 2),
        "groups": groups,
        "cubeMathType": _cube_math(job, x, *options, is_product=False),
    }


def convolution(job: Job, x: Array, weight: Array, bias: Array | None, *windows: Any) -> Sequence[Array]:
    return job.borrow("Convolution", x, weight, bias, **_geometry(job, x, *windows))


def _gradient(job: Job, place: int, grad: Array, x: Array, weight: Array, windows: Sequence[Any]) -> Array:
    mask = [each == place for each in range(3)]
    gradient: Array = job.borrow(
        "ConvolutionBackward", grad, x, weight, None, outputMask=mask, **_geometry(job, grad, *windows)
    )[place]
    return gradient


def input_gradient(job: Job, shape: Shape, weight: Array, grad: Array, *windows: Any) -> Array:
    return _gradient(job, 0, grad, full(shape, 0, grad.dtype), weight, windows)


def weight_gradient(job: Job, x: Array, shape: Shape, grad: Array, *windows: Any) -> Array:
    return _gradient(job, 1, grad, x, full(shape, 0, job.outputs[0].dtype), windows)


def transposed_convolution(job: Job, shape: Shape, x: Array, weight: Array, bias: Array | None, *windows: Any) -> Array:
    return _biased(input_gradient(job, shape, weight, x, *windows), bias, x.rank - 2)


def _biased(x: Array, bias: Array | None, later_axes: int = 0) -> Array:
    if bias is None:
        return x
    return x.to(DType.FLOAT) + bias.to(DType.FLOAT).reshape(bias.shape + (1,) * later_axes)


_KINDS: dict[str, Formula] = {
    "(Tensor x, Tensor filter, Tensor? bias": convolution,
    "BackpropInput(IntArray input_size, Tensor filter, Tensor out_backprop": input_gradient,
    "BackpropFilter(Tensor x, IntArray filter_size, Tensor out_backprop": weight_gradient,
    "Transpose(IntArray input_size, Tensor x, Tensor filter, Tensor? bias": transposed_convolution,
}
for _name, _format in ("Conv2D", "NCHW"), ("Conv3D", "NCDHW"):
    for _start, _formula in _KINDS.items():  # `input_size` says all that `output_padding` would
        single(f"{_name}{_start}, {_WINDOWS})", data_format=_format, output_padding=None)(_formula)

_FACTORS = "Tensor x1, Tensor x2, Tensor? bias, out Tensor y"
_TRANSPOSES = "bool transpose_x1 = false, bool transpose_x2 = false"


@single(f"MatMul({_FACTORS}, {_TRANSPOSES}, {_OPTIONS})")
@single(f"MatMulV2({_FACTORS}, {_TRANSPOSES}, {_OPTIONS})", offset_x=0)
@single(f"BatchMatMul({_FACTORS}, bool adj_x1 = false, bool adj_x2 = false, {_OPTIONS})", bias=0)
def product(job: Job, left: Array, right: Array, bias: Array | None, *rest: Any) -> Sequence[Array]:
    factors = [x.moved(-1, -2) if is_turned else x for x, is_turned in zip((left, right), rest[:2], strict=True)]
    mode = _cube_math(job, left, *rest[2:], is_product=True)
    if bias is not None and left.rank == right.rank == 2:  # added before the sums are rounded
        return job.borrow("Addmm", bias.to(left.dtype), *factors, 1, 1, cubeMathType=mode)
    return [_biased(job.borrow("Matmul", *factors, cubeMathType=mode)[0], bias)]
