"""aclnnConvolutionBackward."""

from collections.abc import Sequence
from typing import Any

from aclnn.core.spec import CHANNELS_FIRST
from aclnn.core.status import AclnnError, Status
from aclnn.ir.array import Array, full
from aclnn.ir.composites.convolution import Convolution, WeightGradient
from aclnn.ir.composites.transposed_convolution import TransposedConvolution
from aclnn.ir.windows import Window, require_manageable
from aclnn.level0 import moves
from aclnn.ops import (
    Composer,
    Interim,
    Operand,
    Results,
    checks,
    imply,
    invalid,
    kernel_refused,
    kernels,
    operator,
    require_copyable,
    step_failed,
    unsupported,
)
from aclnn.ops.failures import refusing_with
from aclnn.ops.image import convolution_backward_routes as routes
from aclnn.ops.image.convolution import USUAL_WINDOW, Attributes, convolved_dtype, windows_of
from aclnn.ops.image.convolution_limits import require_within_backward_limits
from aclnn.ops.image.convolution_steps import Geometry, Made, cast_values, write_made
from aclnn.ops.image.windows import require_values
from aclnn.ops.implied import Implied
from aclnn.ops.matmul.cube import CUBE_FLOATS, CubeMath, as_multiplied
from aclnn.ops.terms import ByChip, Chip, DType, Format, Shape, log_name

TRAINED = ByChip("FLOAT FLOAT16", from_a2="BF16", not_on_310b="FLOAT FLOAT16")
_OUTPUTS = ("gradInput", "gradWeight", "gradBias")


def _results(grad: Operand, x: Operand, weight: Operand, *rest: Any) -> Results:
    kinds = (x.dtype, x.shape), (weight.dtype, weight.shape), (grad.dtype, grad.shape[1:2])
    return [kind if is_wanted else None for kind, is_wanted in zip(kinds, rest[-2] or (), strict=True)]


@operator(
    """ConvolutionBackward(image Tensor gradOutput, image Tensor input, image Tensor weight, IntArray? biasSizes,
    IntArray stride, IntArray padding, IntArray dilation, bool transposed = false, IntArray outputPadding,
    int groups = 1, BoolArray outputMask = [true, true, true], int8_t cubeMathType = 0,
    out image Tensor? gradInput, out image Tensor? gradWeight, out Tensor? gradBias)""",
    "nn/convolution_backward",
    TRAINED,
    results=_results,
    step=None,
)
def convolution_backward(call: Composer, grad: Operand, x: Operand, weight: Operand, *rest: Any) -> None:
    """The gradients of Convolution's input, weight and bias. Those that `outputMask` leaves out are not written.

    The format is NCL, NCHW or NCDHW. Three axes need an A2, an A3 or a 950, and so does an empty input. A kernel, a
    stride, padding or dilation beyond a chip's documented limits is 561103. The 310B gives only the bias's gradient. On
    A2 and A3, `Conv3DBackpropInput` and `Conv3DBackpropFilter` among the kernels stand for their V2 too.

    Not implemented: the 950's 8-bit floats, and windows of over 2^48 elements in all.
    """
    bias_sizes, given, (mask, mode, *outputs) = rest[0], Attributes(*rest[1:7]), rest[7:]
    if len(mask) != 3:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, f"outputMask has {len(mask)} values, but must have 3")
    for name, is_wanted, out in zip(_OUTPUTS, mask, outputs, strict=True):
        if is_wanted and out is None:
            raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, f"{name} is null, but outputMask asks for it")
    _check_dtypes_and_formats(call, (x, weight, grad), outputs, given.is_transposed)
    _check_attributes(x.rank - 2, given)
    dtype = backward_dtype(call, mode, grad, x, weight)
    checks.require_rank(weight, x.rank)
    windows = windows_of(weight.shape[2:], given)
    wanted = [out if is_wanted else None for out, is_wanted in zip(outputs, mask, strict=True)]
    if call.chip.is_before_a2 or not (has_no_storage(x) or has_no_storage(weight)):
        _check_channels(call, grad, x, weight, outputs, given)
    if x.is_empty or weight.is_empty or grad.is_empty:
        return _write_zeros(call, grad, x, weight, bias_sizes, windows, given, wanted)
    if x.rank == 5:
        _check_lengths(grad, x, windows, given)
        _check_three_axes(call.chip, given.groups, dtype, wanted[1])
    for each in filter(None, (grad, x, weight, *wanted)):
        if each.dtype is DType.HIFLOAT8:
            raise unsupported(f"{each.name} of {log_name(each.dtype)}")
    held = [moves.contiguous(call, each) for each in (grad, x, weight)]
    shapes = Geometry(x.shape, weight.shape, grad.shape, windows, given.groups, given.is_transposed)
    is_solid, matrix_outputs = routes.has_three_axes(call.chip, shapes, (wanted[0], wanted[1])), wanted[:2]
    if x.rank == 3 or (x.rank == 4 and is_solid):  # a card gathers the outputs too, to give them more axes
        for out in filter(None, matrix_outputs):
            moves.contiguous(call, out)
    write_bias_gradient(call, grad, held[0], wanted[2])
    if any(matrix_outputs):
        _check_fit(grad, x, windows, given)
    made: list[Made | None] = [None, None]
    if is_solid:
        made = routes.by_products(call, mode, shapes, held, (wanted[0], wanted[1]))
    left = (None if made[0] else wanted[0]), (None if made[1] else wanted[1])
    if any(left):
        require_within_backward_limits(call.chip, shapes, of_input=bool(left[0]))
    if left[0] and is_solid and given.is_transposed:  # a card convolves all of gradOutput
        lengths = map(Window.count, windows, grad.shape[2:])
        checks.require_result_shape(left[0], (*x.shape[:2], *lengths), step_failed)
    if any(left) or not is_solid:
        made = [
            a or b
            for a, b in zip(made, routes.by_kernels(call, shapes, dtype, held, left, is_solid=is_solid), strict=True)
        ]
    if x.rank == 3 and not (call.chip.is_950 and x.spec.format is Format.NCL and routes.is_one_product(shapes)):
        for out in filter(None, matrix_outputs):
            require_copyable(moves.as_given(out), out, Format.NCL)
    return write_gradients(call, (grad, x, weight), shapes, mode, wanted[:2], made)


imply(convolution_backward, **USUAL_WINDOW)
imply(
    convolution_backward,
    bias_sizes=Implied("the channels of `grad_output`", lambda given: given.grad_output.shape[1:2]),
)


def backward_dtype(call: Composer, mode: int, *operands: Operand) -> DType:
    if mode == CubeMath.USE_FP32_ADD:
        raise invalid(f"cubeMathType is {mode}, but must be from 0 to 3")
    dtype = convolved_dtype(call, mode, *operands)
    return DType.FLOAT16 if call.chip.is_before_a2 and mode == CubeMath.ALLOW_FP32_DOWN_PRECISION else dtype


def write_bias_gradient(call: Composer, grad: Operand, held: Interim, out: Operand | None) -> None:
    if out is None:
        return
    summed = call.record(kernels.REDUCE_SUM, held, shape=out.shape)
    if out.spec.format is not Format.ND:
        raise step_failed(f"{out.name} has format {out.spec.format.name}, into which a card cannot turn the sums")
    sums = cast_values(call, grad).to(DType.FLOAT).sum([0, *range(2, grad.rank)])
    write_made(call, out, sums, Made(call.record_cast(summed, out.dtype), grad.dtype, (grad.dtype,)))


def write_gradients(
    call: Composer,
    operands: Sequence[Operand],
    shapes: Geometry,
    mode: int,
    outputs: Sequence[Operand | None],
    made: routes.Gradients,
) -> None:
    """Of the input and of the weight. `operands` are the upstream gradient, the input and the weight."""
    (grad, x, weight), groups, windows = operands, shapes.groups, shapes.windows

    def factors(way: Made, *pair: Operand) -> list[Array]:
        rounding = mode if way.has_hf32 else CubeMath.KEEP_DTYPE
        return [as_multiplied(call.chip, rounding, cast_values(call, each, way.factors), each.dtype) for each in pair]

    if outputs[0] and made[0]:
        upstream, filters = factors(made[0], grad, weight)
        kind = Convolution if shapes.is_transposed else TransposedConvolution
        write_made(call, outputs[0], _result_of(kind(upstream, filters, groups, windows, x.shape[2:])), made[0])
    if outputs[1] and made[1]:
        image, by_window = factors(made[1], *((grad, x) if shapes.is_transposed else (x, grad)))
        write_made(call, outputs[1], _result_of(WeightGradient(image, by_window, groups, windows)), made[1])


def has_no_storage(x: Operand) -> bool:
    """That is what CANN asks here, and not whether the view is empty."""
    return x.is_empty and 0 in x.spec.storage_shape


def _check_three_axes(chip: Chip, groups: int, dtype: DType, of_weight: Operand | None) -> None:
    if chip.is_before_a2:
        raise invalid(f"input has three axes of space, but {chip.name} takes one or two")
    if of_weight and of_weight.dtype is DType.FLOAT is not dtype and groups > 1 and not chip.is_950:
        raise invalid(f"gradWeight is DT_FLOAT, which with groups {chip.name} does not give from {log_name(dtype)}")


def _check_fit(grad: Operand, x: Operand, windows: Sequence[Window], given: Attributes) -> None:
    """What only the kernels look at."""
    with refusing_with(kernel_refused):
        checks.require_shape(grad, (x.shape[0], *grad.shape[1:]))
        _check_lengths(grad, x, windows, given)
    if (channels := (x if given.is_transposed else grad).shape[1]) % given.groups:
        raise kernel_refused(f"groups is {given.groups}, but must divide the first axis of weight, {channels}")


def _result_of(node: Convolution | TransposedConvolution | WeightGradient) -> Array:
    require_manageable(node.most_elements)
    return node.results()[0]


def _check_dtypes_and_formats(
    call: Composer, models: tuple[Operand, Operand, Operand], outputs: Sequence[Operand | None], is_transposed: bool
) -> None:
    """`models` has the input whose dtype each output takes."""
    for each in filter(None, (models[2], *models[:2], *outputs)):
        if not (call.chip.is_950 and is_transposed and each.dtype is DType.HIFLOAT8):
            checks.require_supported(call, CUBE_FLOATS, each)
    for model, out in zip(models, outputs, strict=True):
        if out is not None and call.chip.is_950:
            checks.require_same_dtype(out, model.name, model.dtype)
    for each in filter(None, (models[2], *models[:2], *outputs[:2])):
        checks.require_rank(each, 3, 4, 5)
        checks.require_format(each, CHANNELS_FIRST[each.rank], *[Format.ND] * (each.rank == 3))
    if outputs[2] is not None and not (is_transposed or call.chip.is_before_a2):
        checks.require_format(outputs[2], Format.ND)


def _check_attributes(rank: int, given: Attributes) -> None:
    extras, counts = given.output_padding or (), [rank, 4] if rank == 2 else [rank]
    require_values("stride", given.stride, [rank], 1)
    require_values("padding", given.padding, counts, 0)
    require_values("dilation", given.dilation, [rank], 1)
    require_values("outputPadding", extras, counts, 0)
    if any(extras) and not given.is_transposed:
        raise invalid(f"outputPadding is {list(extras)}, but must be all 0 unless transposed")
    if rank == 3 and any(extra >= stride for extra, stride in zip(extras, given.stride, strict=True)):
        raise invalid(f"outputPadding is {list(extras)}, but must be less than stride, {list(given.stride)}")
    if given.groups < 1:
        raise invalid(f"groups is {given.groups}, but must be positive")


def _check_channels(
    call: Composer, grad: Operand, x: Operand, weight: Operand, outputs: Sequence[Operand | None], given: Attributes
) -> None:
    checks.require_rank(grad, x.rank)
    if has_no_storage(grad) or weight.is_empty:
        raise invalid(f"gradOutput has shape {list(grad.shape)} and weight {list(weight.shape)}, but one is empty")
    for out, shape in zip(outputs, (x.shape, weight.shape, grad.shape[1:2]), strict=True):
        if out is not None:
            checks.require_shape(out, shape)
    image, by_window = (grad, x) if given.is_transposed else (x, grad)
    for each, channels in ((by_window, weight.shape[0]), (image, weight.shape[1] * given.groups)):
        _require_channels(each, channels, weight, given.groups)
    if weight.shape[0] % given.groups and weight.shape[1] == 1 and not call.chip.is_950:
        raise invalid(f"groups is {given.groups}, but must divide the first axis of weight, {weight.shape[0]}")


def _require_channels(x: Operand, channels: int, weight: Operand, groups: int) -> None:
    if x.shape[1] != channels:
        reason = f"weight has shape {list(weight.shape)} and groups is {groups}"
        raise invalid(f"{x.name} has {x.shape[1]} channels, but must have {channels}, as {reason}")


def _check_lengths(grad: Operand, x: Operand, windows: Sequence[Window], given: Attributes) -> None:
    image, by_window = (grad, x) if given.is_transposed else (x, grad)
    axes = zip(windows, image.shape[2:], given.output_padding or (), strict=False)
    # The padding of the output adds a window only where it reaches the stride, which a dilation allows.
    counts = [window.count(length - (extra if extra >= window.stride else 0)) for window, length, extra in axes]
    checks.require_shape(by_window, (*by_window.shape[:2], *counts))


def _write_zeros(
    call: Composer,
    grad: Operand,
    x: Operand,
    weight: Operand,
    bias_sizes: Shape | None,
    windows: Sequence[Window],
    given: Attributes,
    outputs: Sequence[Operand | None],
) -> None:
    channels = (weight.shape[1] * given.groups,) if given.is_transposed else grad.shape[1:2]
    if outputs[2] and (not channels or bias_sizes != channels):
        raise invalid(f"biasSizes must be {list(channels)}, for the channels, where input or weight is empty")
    if outputs[0] and 0 not in x.shape[:2]:
        raise invalid(f"input has shape {list(x.shape)}, but for gradInput only a batch or channels may be missing")
    if weight.shape[0] % given.groups or (given.is_transposed and not weight.shape[0]):
        raise invalid(f"weight has shape {list(weight.shape)}, which does not suit {given.groups} groups")
    if given.is_transposed:
        _require_channels(x, weight.shape[0], weight, given.groups)
    else:
        _require_channels(x, weight.shape[1] * given.groups, weight, given.groups)
        if min(map(Window.count, windows, x.shape[2:])) < 1:
            raise invalid(f"input has shape {list(x.shape)}, which even when padded holds no window")
    for out, shape in zip(outputs[1:], (weight.shape, channels), strict=True):
        if out is not None and not out.is_empty:
            model = [moves.contiguous(call, weight)] if out is outputs[1] else []
            made = call.record(kernels.ZEROS_LIKE, *model, dtype=weight.dtype, shape=shape)
            require_copyable(made, out, made.held.format)
            call.write(out, full(shape, 0, out.dtype), made=made)
