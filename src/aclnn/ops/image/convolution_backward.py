"""aclnnConvolutionBackward."""

from collections.abc import Sequence
from typing import Any

from aclnn.core.spec import CHANNELS_FIRST
from aclnn.core.status import AclnnError, Status
from aclnn.ir.array import Array, full
from aclnn.ir.composites.convolution import Convolution, WeightGradient
from aclnn.ir.composites.transposed_convolution import TransposedConvolution
from aclnn.ir.windows import Window, require_manageable
from aclnn.ops import Composer, Operand, Results, Step, checks, invalid, operator, step_failed, unsupported
from aclnn.ops.image.convolution import Attributes, convolved_dtype, windows_of
from aclnn.ops.image.convolution_limits import require_within_backward_limits
from aclnn.ops.image.windows import require_values
from aclnn.ops.matmul.cube import CubeMath, cube_operands
from aclnn.ops.terms import ByChip, DType, Format, Shape, dtypes, log_name

TRAINED = ByChip("FLOAT FLOAT16", from_a2="BF16", not_on_310b="FLOAT FLOAT16")
_EIGHT_BIT = dtypes("HIFLOAT8 FLOAT8_E4M3FN")
_OUTPUTS = ("gradInput", "gradWeight", "gradBias")


def _results(grad: Operand, x: Operand, weight: Operand, *rest: Any) -> Results:
    kinds = (x.dtype, x.shape), (weight.dtype, weight.shape), (grad.dtype, grad.shape[1:2])
    return [kind if is_wanted else None for kind, is_wanted in zip(kinds, rest[-2] or (), strict=True)]


@operator(
    """ConvolutionBackward(image Tensor gradOutput, image Tensor input, image Tensor weight, IntArray? biasSizes,
    IntArray stride, IntArray padding, IntArray dilation, bool transposed, IntArray outputPadding, int groups = 1,
    BoolArray outputMask = [true, true, true], int8_t cubeMathType = 0,
    out image Tensor? gradInput, out image Tensor? gradWeight, out Tensor? gradBias)""",
    "nn/convolution_backward",
    TRAINED,
    results=_results,
    step=None,
)
def convolution_backward(call: Composer, grad: Operand, x: Operand, weight: Operand, *rest: Any) -> None:
    """The gradients of Convolution's input, weight and bias. Those that `outputMask` leaves out are not written.

    The format is NCL, NCHW or NCDHW. Three axes need an A2, an A3 or a 950, and so does an empty input. A kernel, a
    stride, padding or dilation beyond a chip's documented limits is 561103.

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
    checks.require_rank(grad, x.rank)
    checks.require_rank(weight, x.rank)
    windows = windows_of(weight.shape[2:], given)
    wanted = [out if is_wanted else None for out, is_wanted in zip(outputs, mask, strict=True)]
    if call.chip.is_before_a2 or not (x.is_empty or weight.is_empty):
        _check_channels(call, grad, x, weight, outputs, given)
    if x.is_empty or weight.is_empty:
        return _write_zeros(call, grad, x, weight, bias_sizes, windows, given, wanted)
    if x.rank == 5:
        _check_lengths(grad, x, windows, given)
        if call.chip.is_before_a2:
            raise invalid(f"input has three axes of space, but {call.chip.name} takes one or two")
    if wanted[0] or wanted[1]:
        with checks.during_tiling():
            checks.require_shape(grad, (x.shape[0], *grad.shape[1:]))
            _check_lengths(grad, x, windows, given)
    return write_gradients(call, grad, x, weight, windows, given, mode, dtype, wanted)


def backward_dtype(call: Composer, mode: int, *operands: Operand) -> DType:
    if mode == CubeMath.USE_FP32_ADD:
        raise invalid(f"cubeMathType is {mode}, but must be from 0 to 3")
    return convolved_dtype(call, mode, *operands)


def write_gradients(
    call: Composer,
    grad: Operand,
    x: Operand,
    weight: Operand,
    windows: tuple[Window, ...],
    given: Attributes,
    mode: int,
    dtype: DType,
    outputs: Sequence[Operand | None],
) -> None:
    """Channels come first, and no operand is empty. A null output is not wanted."""
    of_x, of_weight, of_bias = outputs
    if of_bias is not None:
        sums = call.read(grad).sum([0, *range(2, grad.rank)])
        call.write(of_bias, call.step(Step("ReduceSum"), sums, grad.dtype), grad.dtype)
    if of_x is None and of_weight is None:
        return
    if max((x if given.is_transposed else grad).shape[2:]) > 1:  # a single window is a matrix product
        require_within_backward_limits(call.chip, windows, given.groups, given.is_transposed)
    prefix, (upstream,) = f"Conv{max(len(windows), 2)}D", cube_operands(call, mode, dtype, grad)
    if of_x is not None:
        kind = Convolution if given.is_transposed else TransposedConvolution
        (filters,) = cube_operands(call, mode, dtype, weight)
        node = kind(upstream, filters, given.groups, windows, x.shape[2:])
        step = Step(prefix if given.is_transposed else f"{prefix}BackpropInput")
        call.write(of_x, call.step(step, _result_of(node), dtype), dtype)
    if of_weight is not None:
        (values,) = cube_operands(call, mode, dtype, x)
        image, by_window = (upstream, values) if given.is_transposed else (values, upstream)
        result = _result_of(WeightGradient(image, by_window, given.groups, windows))
        call.write(of_weight, call.step(Step(f"{prefix}BackpropFilter"), result), DType.FLOAT)


def _result_of(node: Convolution | TransposedConvolution | WeightGradient) -> Array:
    require_manageable(node.most_elements)
    return node.results()[0]


def _check_dtypes_and_formats(
    call: Composer, models: tuple[Operand, Operand, Operand], outputs: Sequence[Operand | None], is_transposed: bool
) -> None:
    """`models` has the input whose dtype each output takes."""
    for each in filter(None, (models[2], *models[:2], *outputs)):
        if call.chip.is_950 and is_transposed and each.dtype in _EIGHT_BIT:
            raise unsupported(f"{each.name} of {log_name(each.dtype)}")
        checks.require_supported(call, TRAINED, each)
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
    if grad.is_empty or weight.is_empty:
        raise invalid(f"gradOutput has shape {list(grad.shape)} and weight {list(weight.shape)}, but one is empty")
    for out, shape in zip(outputs, (x.shape, weight.shape, grad.shape[1:2]), strict=True):
        if out is not None:
            checks.require_shape(out, shape)
    image, by_window = (grad, x) if given.is_transposed else (x, grad)
    for each, channels in ((by_window, weight.shape[0]), (image, weight.shape[1] * given.groups)):
        _require_channels(each, channels, weight, given.groups)
    if weight.shape[0] % given.groups:
        failure = invalid if weight.shape[1] == 1 and not call.chip.is_950 else checks.tiling_failed
        raise failure(f"groups is {given.groups}, but must divide the first axis of weight, {weight.shape[0]}")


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
    channels = weight.shape[1] * given.groups if given.is_transposed else grad.shape[1]
    if outputs[2] and bias_sizes != (channels,):
        raise invalid(f"biasSizes must be [{channels}] where input or weight is empty")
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
    for out, shape in zip(outputs[1:], (weight.shape, (channels,)), strict=True):
        if out is not None and not out.is_empty:
            checks.require_result_shape(out, shape, step_failed)
            call.write(out, call.step(Step("ZerosLike"), full(shape, 0, out.dtype)))
