"""The Upsample operators, which also shrink."""

from aclnn.core.chips import ByChip, Family
from aclnn.ops.image.resizers import (
    double_needs_nhwc,
    fits_int32,
    formats,
    grows_at_most,
    may_be_empty,
    may_narrow_on_950,
    needs_batch,
    no_kernel_on,
    no_negative_scale,
    on,
    resizer,
    scales_agree,
    shrinks_at_most,
    skips_empty,
)
from aclnn.ops.image.resizing import bicubic, linear, nearest, nearest_exact, smoothed_cubic, smoothed_linear
from aclnn.ops.image.spatial import BEFORE_A2, FLOATS, ON_310B_AND_910

_ALL = "FLOAT FLOAT16 BF16"
_ANY_FLOAT, _WITH_DOUBLE = ByChip(_ALL), ByChip(f"{_ALL} DOUBLE")
_NEAREST = ByChip("FLOAT FLOAT16 DOUBLE UINT8", from_a2="BF16")
_EXACT = ByChip(f"{_ALL} UINT8", not_on_950="UINT8")
_NOT_ON_310B = ByChip("FLOAT FLOAT16", from_a2="BF16", not_on_310b=_ALL)

_BEFORE_950 = (*BEFORE_A2, Family.A2, Family.A3), "Before the 950"
_ON_A2 = (Family.A2, Family.A3), "On the A2 and A3"
_NOT_ON_310 = no_kernel_on((Family.ASCEND310B, Family.ASCEND310P), "The 310B and 310P")
_NOT_ON_310B_OR_910 = no_kernel_on(ON_310B_AND_910, "The 310B and 910A")
_FROM_A2 = no_kernel_on(BEFORE_A2, "The chips before A2")
_PLANAR, _EITHER, _ANY_2D, _ANY_3D = map(formats, ("NCHW ND", "NCHW NHWC", "NCHW NHWC ND", "NCDHW NDHWC ND"))

_SELF = "image Tensor self, IntArray outputSize"
_GRAD, _GRAD_OUTPUT = (
    f"image Tensor {name}, IntArray outputSize, IntArray inputSize" for name in ("gradOut", "gradOutput")
)
_OUT, _GRAD_INPUT = "out image Tensor out", "out image Tensor gradInput"
_CORNERS, _L, _HW = "bool alignCorners = false", "double scales = 0", "double scalesH = 0, double scalesW = 0"
_DHW = f"double scalesD = 0, {_HW}"

# fmt: off
_NEAREST_STEPS = "ResizeNearestNeighborV2 UpsampleNearest3dNcdhw ResizeNearestNeighborV2"
_NEAREST_GRAD_STEPS = "ResizeNearestNeighborV2Grad ResizeNearestNeighborV2Grad5Hd"
resizer(f"UpsampleNearest1d({_SELF}, {_OUT})", "nearest_1d", nearest, _NEAREST, _NEAREST_STEPS, formats("NCL"))
resizer(
    f"UpsampleNearest1dV2({_SELF}, float scaleL = 0, {_OUT})",
    "nearest_1d_v2", nearest, _NEAREST, _NEAREST_STEPS, formats("NCL"),
)
resizer(
    f"UpsampleNearest2dV2({_SELF}, float scalesH = 0, float scalesW = 0, {_OUT})",
    "nearest_2d_v2", nearest, _NEAREST, _NEAREST_STEPS, _EITHER, skips_empty,
)
resizer(
    f"UpsampleNearest3d({_SELF}, {_DHW}, {_OUT})",
    "nearest_3d",
    nearest,
    ByChip("FLOAT FLOAT16", from_a2="DOUBLE BF16", on_310b="DOUBLE BF16", on_910="DOUBLE BF16", on_950="UINT8"),
    "UpsampleNearest3dNcdhw",
)
resizer(
    f"UpsampleNearest1dBackward({_GRAD}, {_L}, {_OUT})",
    "nearest_1d_backward", nearest, _WITH_DOUBLE, _NEAREST_GRAD_STEPS,
)
resizer(
    f"UpsampleNearest2dBackward({_GRAD}, {_HW}, {_GRAD_INPUT})",
    "nearest_2d_backward", nearest, FLOATS, _NEAREST_GRAD_STEPS,
)
resizer(
    f"UpsampleNearest3dBackward({_GRAD}, {_DHW}, {_GRAD_INPUT})",
    "nearest_3d_backward", nearest, _WITH_DOUBLE, "UpsampleNearest3dGradNcdhw", fits_int32,
)

_EXACT_STEPS = "ResizeNearestNeighborV2 UpsampleNearestExact2d"
_EXACT_GRAD_STEPS = "UpsampleNearestExact2dGrad"
resizer(
    f"UpsampleNearestExact1d({_SELF}, {_L}, {_OUT})",
    "nearest_exact1d", nearest_exact, _EXACT, _EXACT_STEPS, needs_batch, _NOT_ON_310B_OR_910,
)
resizer(
    f"UpsampleNearestExact2d({_SELF}, {_HW}, {_OUT})",
    "nearest_exact2d", nearest_exact, _EXACT, _EXACT_STEPS, _ANY_2D, skips_empty, _NOT_ON_310B_OR_910,
)
resizer(
    f"UpsampleNearestExact3d({_SELF}, {_DHW}, {_OUT})",
    "nearest_exact3d",
    nearest_exact,
    ByChip("FLOAT FLOAT16", from_a2="BF16", on_310b="BF16", on_910="BF16"),
    "UpsampleNearestExact3dNcdhw",
    scales_agree(1e-5, lambda _, axes: all(axis.scale > 0 for axis in axes)),
    _NOT_ON_310B_OR_910,
)
resizer(
    f"UpsampleNearestExact1dBackward({_GRAD_OUTPUT}, {_L}, {_OUT})",
    "nearest_exact1d_backward", nearest_exact, _ANY_FLOAT, _EXACT_GRAD_STEPS, _FROM_A2,
    needs_batch, no_negative_scale, grows_at_most(50),
)
resizer(
    f"UpsampleNearestExact2dBackward({_GRAD_OUTPUT}, {_HW}, {_OUT})",
    "nearest_exact2d_backward", nearest_exact, _ANY_FLOAT, _EXACT_GRAD_STEPS, _FROM_A2,
    _PLANAR, skips_empty, no_negative_scale, grows_at_most(50),
)
resizer(
    f"UpsampleNearestExact3dBackward({_GRAD}, {_DHW}, {_GRAD_INPUT})",
    "nearest_exact3d_backward", nearest_exact, _ANY_FLOAT,
    "UpsampleNearestExact3dGradNcdhw", _FROM_A2, grows_at_most(50), fits_int32,
)

resizer(
    f"UpsampleLinear1d({_SELF}, {_CORNERS}, double scale = -1, {_OUT})",
    "linear_1d", linear, _ANY_FLOAT, "ResizeLinear UpsampleLinear1dNcdhw ResizeD",
    on(*_BEFORE_950, scales_agree(0, lambda axis, _: axis.scale >= 0)), _NOT_ON_310,
)
resizer(
    f"UpsampleLinear1dBackward({_GRAD}, {_CORNERS}, {_L}, {_OUT})",
    "linear_1d_backward", linear, ByChip("", from_a2=_ALL, on_910=_ALL),
    "ResizeLinearGrad UpsampleBilinear2dGrad ResizeBilinearV2Grad5Hd", fits_int32,
    on(*_ON_A2, grows_at_most(500, below=1_000_000)),
)
resizer(
    f"UpsampleBilinear2d(unchecked {_SELF}, {_CORNERS}, {_HW}, unchecked {_OUT})",
    "bilinear_2d", linear, _WITH_DOUBLE, "ResizeBilinearV2With4d ResizeBilinearV2",
    _EITHER, double_needs_nhwc, no_negative_scale, may_be_empty,
)
resizer(
    f"UpsampleBilinear2dBackward({_GRAD}, {_CORNERS}, {_HW}, {_OUT})",
    "bilinear_2d_backward", linear, ByChip("FLOAT FLOAT16", on_950="BF16"),
    "ResizeBilinearV2Grad ResizeBilinearV2Grad5Hd", on([Family.ASCEND950], "On the 950", _EITHER), may_narrow_on_950,
)
resizer(
    f"UpsampleBilinear2dBackwardV2({_GRAD}, {_CORNERS}, {_HW}, {_OUT})",
    "bilinear_2d_backward_v2", linear, _NOT_ON_310B,
    "ResizeBilinearV2Grad UpsampleBilinear2dGrad ResizeBilinearV2Grad5Hd", _EITHER, fits_int32,
)
resizer(
    f"UpsampleTrilinear3d({_SELF}, {_CORNERS}, {_DHW}, {_OUT})",
    "trilinear_3d",
    linear,
    ByChip("FLOAT FLOAT16", from_a2="DOUBLE BF16", on_910="DOUBLE BF16", not_on_950="DOUBLE"),
    "UpsampleTrilinear3dNcdhw", _ANY_3D, fits_int32,
)
resizer(
    f"UpsampleTrilinear3dBackward({_GRAD}, {_CORNERS}, {_DHW}, {_GRAD_INPUT})",
    "trilinear_3d_backward", linear, _WITH_DOUBLE, "UpsampleTrilinear3dGradNcdhw", _ANY_3D, fits_int32,
)

resizer(
    f"UpsampleBicubic2d({_SELF}, {_CORNERS}, {_HW}, {_OUT})",
    "bicubic_2d", bicubic, FLOATS, "ResizeBicubicV2 UpsampleBicubic2d", _ANY_2D, fits_int32,
    on(*_BEFORE_950, scales_agree(1e-5, lambda axis, _: axis.scale > 0)),
)
resizer(
    f"UpsampleBicubic2dBackward({_GRAD}, {_CORNERS}, {_HW}, {_GRAD_INPUT})",
    "bicubic_2d_backward", bicubic, FLOATS, "ResizeBicubicV2Grad UpsampleBicubic2dGrad ResizeGradD",
    _ANY_2D, on(*_BEFORE_950, _PLANAR), fits_int32, _NOT_ON_310,
)

resizer(
    f"UpsampleBilinear2dAA(image Tensor input, IntArray outputSize, {_CORNERS}, {_HW}, {_OUT})",
    "bilinear2d_aa", smoothed_linear, _ANY_FLOAT, "UpsampleBilinear2dAA", _FROM_A2,
    _PLANAR, needs_batch, no_negative_scale, fits_int32, on(*_BEFORE_950, shrinks_at_most(50, in_whole_times=True)),
)
resizer(
    f"UpsampleBilinear2dAABackward({_GRAD_OUTPUT}, {_CORNERS}, {_HW}, {_OUT})",
    "bilinear2d_aa_backward", smoothed_linear, _ANY_FLOAT,
    "UpsampleBilinear2dAABackward", _FROM_A2,
    _PLANAR, needs_batch, no_negative_scale, fits_int32, on(*_ON_A2, grows_at_most(50)),
)
resizer(
    f"UpsampleBicubic2dAA(image Tensor x, IntArray outputSize, {_CORNERS}, {_HW}, {_OUT})",
    "bicubic2d_aa", smoothed_cubic, _ANY_FLOAT, "UpsampleBicubic2dAA", _FROM_A2,
    _PLANAR, fits_int32, on(*_BEFORE_950, shrinks_at_most(50)),
)
resizer(
    f"UpsampleBicubic2dAAGrad({_GRAD_OUTPUT}, {_CORNERS}, {_HW}, {_OUT})",
    "bicubic2d_aa_grad", smoothed_cubic, _ANY_FLOAT, "UpsampleBicubic2dAAGrad", _FROM_A2,
    _PLANAR, needs_batch, no_negative_scale, fits_int32, on(*_BEFORE_950, grows_at_most(50)),
)
# fmt: on
