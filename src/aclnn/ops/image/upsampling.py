"""The Upsample operators, which also shrink."""

from aclnn.core.chips import ByChip, Family
from aclnn.ops.image import interpolation_routes as between
from aclnn.ops.image import nearest_routes as beside
from aclnn.ops.image.resizers import needs_out, resizer, skips_empty
from aclnn.ops.image.resizing import bicubic, linear, nearest, nearest_exact, smoothed_cubic, smoothed_linear
from aclnn.ops.image.resizing_rules import (
    both_fit,
    double_needs_nhwc,
    dtype_in,
    first_length,
    formats,
    gradient_fits,
    grows_at_most,
    has_batch,
    has_channels,
    if_nchw,
    in_int32,
    input_formats,
    lengths,
    may_narrow_on_950,
    no_negative_scale,
    not_nhwc,
    on,
    one_dtype,
    one_dtype_if_kept,
    one_dtype_unless_kept,
    one_format,
    out_fits,
    out_fits_its_format,
    out_has_channels,
    out_has_channels_by_its_format,
    out_has_rank,
    out_has_sizes,
    out_starts_right,
    output_formats,
    positive_input_size,
    positive_old_sizes,
    positive_sizes,
    rows_in_int32,
    scales_agree,
    shrinks_at_most,
)
from aclnn.ops.image.spatial import A2_AND_A3, BEFORE_A2, FLOATS, FLOATS_FROM_A2

_ALL = "FLOAT FLOAT16 BF16"
_ANY_FLOAT, _WITH_DOUBLE = ByChip(_ALL), ByChip(f"{_ALL} DOUBLE")
_NEAREST = ByChip("FLOAT FLOAT16 DOUBLE UINT8", from_a2="BF16")
_EXACT = ByChip(f"{_ALL} UINT8", not_on_950="UINT8")
_NOT_ON_310B = ByChip("FLOAT FLOAT16", from_a2="BF16", not_on_310b=_ALL)

_BEFORE_950, _ON_A2 = ((*BEFORE_A2, *A2_AND_A3), "Before the 950"), (A2_AND_A3, "On the A2 and A3")
_ON_950 = [Family.ASCEND950], "On the 950"
_PLANAR, _EITHER, _ANY_2D = map(formats, ("NCHW ND", "NCHW NHWC", "NCHW NHWC ND"))
_ANY_3D = input_formats("NCDHW NDHWC ND")
_IN_INT32, _READ_IN_INT32 = in_int32(lambda r: r.x.shape + r.result), in_int32(lambda r: r.x.shape)
_BOTH_IN_INT32 = in_int32(lambda r: r.x.shape + r.out.shape[: r.x.rank])

_FORWARD = one_dtype, lengths, positive_sizes, has_channels
_BACKWARD = lengths, positive_sizes, gradient_fits
_BY_GRADIENT = one_format, lengths, out_has_rank, no_negative_scale, has_batch, positive_old_sizes
_SMOOTHED = dtype_in(_ANY_FLOAT), lengths, _PLANAR

_SELF, _SELF_OR_NULL = (f"image Tensor self, IntArray{mark} outputSize" for mark in ("", "?"))
_GRAD = "image Tensor gradOut, IntArray outputSize, IntArray inputSize"
_GRAD_OR_NULL = "image Tensor gradOutput, IntArray? outputSize, IntArray inputSize"
_OUT, _GRAD_INPUT = "out image Tensor out", "out image Tensor gradInput"
_CORNERS, _L, _HW = "bool alignCorners = false", "double scales = 0", "double scalesH = 0, double scalesW = 0"
_DHW = f"double scalesD = 0, {_HW}"

# fmt: off
resizer(
    f"UpsampleNearest1d({_SELF}, {_OUT})", "nearest_1d", nearest, _NEAREST, beside.nearest_1d,
    one_dtype, first_length, has_channels, formats("NCL"),
)
resizer(
    f"UpsampleNearest1dV2({_SELF}, float scaleL = 0, {_OUT})", "nearest_1d_v2", nearest, _NEAREST, beside.nearest_1d,
    one_dtype, first_length, has_channels, formats("NCL"), out_has_sizes,
)
resizer(
    f"UpsampleNearest2d({_SELF}, {_OUT})", "nearest_2d", nearest, _NEAREST, beside.nearest_2d,
    *_FORWARD, input_formats("NCHW NHWC"), one_format, out_starts_right, _IN_INT32,
)
resizer(
    f"UpsampleNearest2dV2({_SELF_OR_NULL}, float scalesH = 0, float scalesW = 0, {_OUT})",
    "nearest_2d_v2", nearest, _NEAREST, beside.nearest_2d,
    skips_empty, *_FORWARD, _EITHER, out_has_channels, out_has_sizes,
)
resizer(
    f"UpsampleNearest3d({_SELF}, {_DHW}, {_OUT})", "nearest_3d", nearest,
    ByChip("FLOAT FLOAT16", from_a2="DOUBLE BF16", on_310b="DOUBLE BF16", on_910="DOUBLE BF16", on_950="UINT8"),
    beside.nearest_3d, *_FORWARD, out_fits,
)
resizer(
    f"UpsampleNearest1dBackward({_GRAD}, {_L}, {_OUT})",
    "nearest_1d_backward", nearest, _WITH_DOUBLE, beside.nearest_1d_backward, one_dtype, *_BACKWARD, out_has_channels,
)
resizer(
    f"UpsampleNearest2dBackward({_GRAD}, {_HW}, {_GRAD_INPUT})",
    "nearest_2d_backward", nearest, FLOATS, beside.nearest_2d_backward,
    one_dtype, *_BACKWARD, output_formats("NCHW NHWC"), out_has_channels_by_its_format,
)
resizer(
    f"UpsampleNearest3dBackward({_GRAD}, {_DHW}, {_GRAD_INPUT})",
    "nearest_3d_backward", nearest, _WITH_DOUBLE, beside.nearest_3d_backward,
    one_dtype, *_BACKWARD, out_fits_its_format, _IN_INT32,
)

resizer(
    f"UpsampleNearestExact1d({_SELF}, {_L}, {_OUT})", "nearest_exact1d", nearest_exact, _EXACT, beside.exact_1d,
    *_FORWARD, has_batch, needs_out,
)
resizer(
    f"UpsampleNearestExact2d({_SELF}, {_HW}, {_OUT})", "nearest_exact2d", nearest_exact, _EXACT, beside.exact_2d,
    skips_empty, *_FORWARD, _ANY_2D, one_format, out_has_channels,
)
resizer(
    f"UpsampleNearestExact3d({_SELF}, {_DHW}, {_OUT})", "nearest_exact3d", nearest_exact,
    ByChip("FLOAT FLOAT16", from_a2="BF16", on_310b="BF16", on_910="BF16"), beside.exact_3d,
    *_FORWARD, out_fits, scales_agree(1e-5, lambda _, axes: all(axis.scale > 0 for axis in axes)),
)
resizer(
    f"UpsampleNearestExact1dBackward({_GRAD_OR_NULL}, {_L}, {_OUT})",
    "nearest_exact1d_backward", nearest_exact, _ANY_FLOAT, beside.exact_1d_backward,
    one_dtype, *_BY_GRADIENT, out_has_channels, grows_at_most(50, to_gradient=True),
)
resizer(
    f"UpsampleNearestExact2dBackward({_GRAD_OR_NULL}, {_HW}, {_OUT})",
    "nearest_exact2d_backward", nearest_exact, _ANY_FLOAT, beside.exact_2d_backward,
    skips_empty, one_dtype, not_nhwc, *_BY_GRADIENT, out_has_channels, grows_at_most(50, to_gradient=True),
)
resizer(
    f"UpsampleNearestExact3dBackward({_GRAD}, {_DHW}, {_GRAD_INPUT})",
    "nearest_exact3d_backward", nearest_exact, _ANY_FLOAT, beside.exact_3d_backward,
    one_dtype, *_BACKWARD, out_fits_its_format, grows_at_most(50), _READ_IN_INT32,
)

resizer(
    f"UpsampleLinear1d({_SELF}, {_CORNERS}, double scale = -1, {_OUT})",
    "linear_1d", linear, _ANY_FLOAT, between.linear_1d,
    *_FORWARD, out_fits, on(*_BEFORE_950, scales_agree(0, lambda axis, _: axis.scale >= 0)),
)
resizer(
    f"UpsampleLinear1dBackward({_GRAD}, {_CORNERS}, {_L}, {_OUT})",
    "linear_1d_backward", linear, ByChip("", from_a2=_ALL, on_910=_ALL), between.linear_1d_backward,
    *_BACKWARD, one_dtype_if_kept, on(*_ON_950, out_fits), out_has_channels, _BOTH_IN_INT32, needs_out,
)
resizer(
    f"UpsampleBilinear2d(unchecked {_SELF_OR_NULL}, {_CORNERS}, {_HW}, unchecked {_OUT})",
    "bilinear_2d", linear, _WITH_DOUBLE, between.bilinear_2d,
    one_dtype, lengths, _EITHER, one_format, double_needs_nhwc, out_fits, no_negative_scale,
)
resizer(
    f"UpsampleBilinear2dBackward({_GRAD}, {_CORNERS}, {_HW}, {_OUT})",
    "bilinear_2d_backward", linear, ByChip("FLOAT FLOAT16", on_950="BF16"), between.bilinear_2d_backward,
    *_BACKWARD, both_fit("NCHW"), may_narrow_on_950, input_formats("NCHW NHWC"), out_has_channels,
    on(*_ON_950, one_format), needs_out,
)
resizer(
    f"UpsampleBilinear2dBackwardV2({_GRAD}, {_CORNERS}, {_HW}, {_OUT})",
    "bilinear_2d_backward_v2", linear, _NOT_ON_310B, between.bilinear_2d_backward_v2,
    *_BACKWARD, _EITHER, out_has_channels, one_dtype_unless_kept, _READ_IN_INT32,
)
resizer(
    f"UpsampleTrilinear3d({_SELF}, {_CORNERS}, {_DHW}, {_OUT})", "trilinear_3d", linear,
    ByChip("FLOAT FLOAT16", from_a2="DOUBLE BF16", on_910="DOUBLE BF16", not_on_950="DOUBLE"), between.trilinear_3d,
    *_FORWARD, _ANY_3D, out_fits_its_format, _IN_INT32,
)
resizer(
    f"UpsampleTrilinear3dBackward({_GRAD}, {_CORNERS}, {_DHW}, {_GRAD_INPUT})",
    "trilinear_3d_backward", linear, _WITH_DOUBLE, between.trilinear_3d_backward,
    one_dtype, *_BACKWARD, _ANY_3D, out_starts_right, _READ_IN_INT32,
)

resizer(
    f"UpsampleBicubic2d({_SELF}, {_CORNERS}, {_HW}, {_OUT})", "bicubic_2d", bicubic, FLOATS, between.bicubic_2d,
    *_FORWARD, _ANY_2D, one_format, out_fits, _IN_INT32,
    on(*_BEFORE_950, scales_agree(1e-5, lambda axis, _: not axis.scale <= 0)),
)
resizer(
    f"UpsampleBicubic2dBackward({_GRAD}, {_CORNERS}, {_HW}, {_GRAD_INPUT})",
    "bicubic_2d_backward", bicubic, FLOATS, between.bicubic_2d_backward,
    one_dtype, lengths, out_has_rank, both_fit("NCHW ND"), input_formats("NCHW NHWC ND"),
    on(*_BEFORE_950, not_nhwc), on(*_ON_950, one_format), on(*_ON_A2, rows_in_int32),
)

resizer(
    f"UpsampleBilinear2dAA(image Tensor input, IntArray outputSize, {_CORNERS}, {_HW}, {_OUT})",
    "bilinear2d_aa", smoothed_linear, FLOATS_FROM_A2, between.smoothing("UpsampleBilinear2dAA", copies=True),
    *_SMOOTHED, one_format, out_has_rank, if_nchw(out_has_channels), no_negative_scale, positive_sizes, has_batch,
    on(*_ON_A2, rows_in_int32), on(*_BEFORE_950, shrinks_at_most(50, in_whole_times=True)),
)
resizer(
    f"UpsampleBilinear2dAABackward({_GRAD_OR_NULL}, {_CORNERS}, {_HW}, {_OUT})",
    "bilinear2d_aa_backward", smoothed_linear, FLOATS_FROM_A2,
    between.smoothing("UpsampleBilinear2dAABackward", copies=True),
    *_SMOOTHED, one_format, out_has_rank, if_nchw(out_has_channels), no_negative_scale, positive_sizes,
    positive_input_size, on(*_ON_A2, rows_in_int32), on(*_ON_A2, grows_at_most(50)),
)
resizer(
    f"UpsampleBicubic2dAA(image Tensor x, IntArray outputSize, {_CORNERS}, {_HW}, {_OUT})",
    "bicubic2d_aa", smoothed_cubic, FLOATS_FROM_A2, between.smoothing("UpsampleBicubic2dAA"),
    *_SMOOTHED, positive_sizes, has_channels, out_has_sizes, _IN_INT32, on(*_BEFORE_950, shrinks_at_most(50)),
)
resizer(
    f"UpsampleBicubic2dAAGrad({_GRAD_OR_NULL}, {_CORNERS}, {_HW}, {_OUT})",
    "bicubic2d_aa_grad", smoothed_cubic, FLOATS_FROM_A2, between.smoothing("UpsampleBicubic2dAAGrad", widens=False),
    *_SMOOTHED, *_BY_GRADIENT, if_nchw(out_has_channels), _IN_INT32,
    on(*_BEFORE_950, grows_at_most(50, to_gradient=True)),
)
# fmt: on
