"""aclnnConvolution."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from aclnn.core.spec import CHANNELS_FIRST
from aclnn.core.status import AclnnError, Status
from aclnn.ir.array import Array
from aclnn.ir.composites.convolution import Convolution
from aclnn.ir.composites.transposed_convolution import TransposedConvolution
from aclnn.ir.windows import Window, require_manageable
from aclnn.ops import Composer, Operand, Results, checks, imply, invalid, operator, step_failed, unsupported
from aclnn.ops.image import convolution_routes as routes
from aclnn.ops.image.convolution_limits import require_within_limits
from aclnn.ops.image.convolution_steps import Geometry, cast_values, write_made
from aclnn.ops.image.windows import require_values
from aclnn.ops.implied import for_each_axis
from aclnn.ops.matmul.cube import CUBE_FLOATS, CubeMath, as_multiplied, cube_dtype, multiplies_only_halves
from aclnn.ops.terms import ByChip, Chip, DType, Family, Format, Shape, dtypes, log_name

BIASES = ByChip("FLOAT FLOAT16 BF16")
USUAL_WINDOW = dict.fromkeys(("stride", "dilation"), for_each_axis(1))
USUAL_WINDOW |= dict.fromkeys(("padding", "output_padding"), for_each_axis(0))


def _channels_first(x: Operand) -> list[int]:
    """The order of axes that puts them so."""
    return [0, 4, 1, 2, 3] if x.spec.format is Format.NDHWC and x.rank == 5 else list(range(x.rank))


def _sizes(x: Operand) -> Shape:
    return tuple(x.shape[axis] for axis in _channels_first(x))


class Attributes(NamedTuple):
    stride: Shape
    padding: Shape
    dilation: Shape
    is_transposed: bool
    output_padding: Shape | None
    groups: int


def windows_of(kernel: Shape, given: Attributes) -> tuple[Window, ...]:
    padding = given.padding
    before, after = (padding, padding) if len(padding) == len(kernel) else (padding[::2], padding[1::2])
    return tuple(map(Window, kernel, given.stride, before, after, given.dilation))


def convolved_dtype(call: Composer, mode: int, *operands: Operand) -> DType:
    """Checks `cubeMathType`, and gives the dtype in which the chip multiplies."""
    dtype = cube_dtype(call, mode, *operands)
    return DType.FLOAT16 if mode == CubeMath.USE_FP16 and dtype.bits > 8 else dtype


def _geometry(x: Operand, weight: Operand, given: Attributes) -> tuple[tuple[Window, ...], Shape]:
    """The windows, and the result's shape with channels first."""
    stride, padding, dilation, is_transposed, output_padding, groups = given
    checks.require_rank(weight, x.rank)
    rank = x.rank - 2
    require_values("stride", stride, [rank], 1)
    require_values("dilation", dilation, [rank], 1)
    may_be_uneven = rank == 2 or (rank == 1 and not is_transposed)
    require_values("padding", padding, [rank, 2 * rank] if may_be_uneven else [rank], 0)
    batches, _, *space = _sizes(x)
    windows = windows_of(_sizes(weight)[2:], given)
    channels = _output_channels(x, weight, is_transposed, groups)
    if is_transposed:
        require_values("outputPadding", output_padding or (), [rank], 0)
        lengths = list(map(_transposed_length, windows, space, output_padding or ()))
    else:
        lengths = list(map(length_of, windows, space, [x.is_empty] * rank))
    if min(lengths) < (0 if x.is_empty or is_transposed else 1):
        raise invalid(
            f"input has shape {list(x.shape)} and weight {list(weight.shape)}, which with padding {list(padding)} "
            f"and dilation {list(dilation)} leaves the output the sizes {lengths}"
        )
    return windows, (batches, channels, *lengths)


def _in_order_of(x: Operand, sizes: Shape) -> Shape:
    return tuple(sizes[_channels_first(x).index(axis)] for axis in range(x.rank))


def _output_channels(x: Operand, weight: Operand, is_transposed: bool, groups: int) -> int:
    channels, (whole, share) = _sizes(x)[1], _sizes(weight)[:2]
    if groups < 1 or whole % groups:
        raise invalid(f"groups is {groups}, but must be positive and divide the first axis of weight, {whole}")
    if channels != (wanted := whole if is_transposed else share * groups):
        reason = f"weight has shape {list(weight.shape)} and groups is {groups}"
        raise invalid(f"input has {channels} channels, but must have {wanted}, as {reason}")
    return share * groups if is_transposed else whole


def length_of(window: Window, length: int, is_empty: bool) -> int:
    """CANN's division truncates, which shows only for an empty input: any other must hold a window."""
    room = length + window.before + window.after - window.span
    return 1 - -room // window.stride if room < 0 and is_empty else window.count(length)


def _transposed_length(window: Window, length: int, extra: int) -> int:
    if extra >= max(window.stride, window.dilation):
        limits = f"its stride, {window.stride}, or its dilation, {window.dilation}"
        raise invalid(f"outputPadding is {extra} for an axis, but must be less than {limits}")
    return (length - 1) * window.stride + window.span - window.before - window.after + extra


def _results(x: Operand, weight: Operand, bias: Operand | None, *attributes: Any) -> Results:
    _, sizes = _geometry(x, weight, Attributes(*attributes[:-1]))
    return [(x.dtype if x.dtype is weight.dtype else DType.FLOAT, _in_order_of(x, sizes))]


@operator(
    """Convolution(image Tensor input, image Tensor weight, Tensor? bias, IntArray stride, IntArray padding,
    IntArray dilation, bool transposed = false, IntArray? outputPadding, int64_t groups = 1, out image Tensor output,
    int8_t cubeMathType = 0)""",
    "nn/convolution",
    {"input weight output": CUBE_FLOATS, "bias": BIASES},
    results=_results,
    step=None,
)
def convolution(call: Composer, x: Operand, weight: Operand, bias: Operand | None, *rest: Any) -> None:
    """A convolution over one, two or three axes, or its transpose, with groups, dilation and a bias.

    The format is NCL, NCHW or NCDHW, and arrays count as such; chips before the 950 take NDHWC too. For two axes, and
    for one unless `transposed`, `padding` may give each axis two values: before, then after. `cubeMathType`
    rounds the operands as it does for Mm, except that 2 rounds BF16 to FLOAT16 too. The 310B takes only two axes, and
    no transpose. `Conv3DTranspose` among the kernels of A2 and A3 stands for its V2 too.

    Sizes, strides, padding or dilation beyond a chip's documented limits are 361001. Without `transposed`, they are
    561002 for three axes and on the 950, where a card fails only in phase 2.

    Not implemented: the 950's 8-bit floats, the 310P's FRACTAL_Z weight, and windows of over 2^48 elements in all.
    """
    chip, given, (out, mode) = call.chip, Attributes(*rest[:-2]), rest[-2:]
    is_transposed, rank = given.is_transposed, x.rank - 2
    if is_transposed and given.output_padding is None:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "outputPadding is null, but transposed needs an array")
    if bias is not None:
        checks.require_supported(call, BIASES, bias)
    eight_bit = dtypes("HIFLOAT8" + " FLOAT8_E4M3FN" * is_transposed) if chip.is_950 else frozenset()
    checks.require_supported(call, CUBE_FLOATS, *(each for each in (x, weight, out) if each.dtype not in eight_bit))
    _check_formats(chip, x, weight, bias, out, is_transposed)
    windows, sizes = _geometry(x, weight, given)
    if weight.spec.format is Format.FRACTAL_Z and (sizes[1], x.shape[1]) != (1, weight.shape[3]):
        raise invalid("weight is described as FRACTAL_Z, in which CANN finds one filter, with its channels last")
    if bias is not None:
        checks.require_shape(bias, sizes[1:2])
    checks.require_shape(out, _in_order_of(x, sizes))
    check_empty(chip, x, weight, out, is_transposed)
    dtype = convolved_dtype(call, mode, x, weight)
    if chip.family is Family.ASCEND310B and (is_transposed or rank != 2):
        raise invalid(f"{chip.name} convolves only over two axes, and does not transpose")
    if out.is_empty:
        return
    if is_transposed and not chip.is_950:
        _check_reach(chip, windows, given.padding)
    shapes = Geometry(_sizes(x), _sizes(weight), sizes, windows, given.groups, is_transposed)
    convolve(call, x, weight, bias, out, shapes, mode, dtype)


imply(convolution, **USUAL_WINDOW)


def convolve(
    call: Composer,
    x: Operand,
    weight: Operand,
    bias: Operand | None,
    out: Operand,
    shapes: Geometry,
    mode: int,
    dtype: DType,
    *,
    may_multiply: bool = True,
) -> None:
    """After the checks of the arguments, none of which is empty."""
    chip = call.chip
    is_product = may_multiply and routes.is_one_product(chip, x, shapes, has_bias=bias is not None)
    is_framed = routes.cuts_long_frames(shapes)
    if not is_product or 8 in (weight.dtype.bits, out.dtype.bits) or weight.spec.format is Format.FRACTAL_Z:
        check_kernel(chip, x, weight, bias, out, dtype, shapes.is_transposed, mode)
    of_bias = routes.bias_dtype(chip, shapes, dtype, bias.dtype if bias else dtype, out.dtype, mode)
    of_bias = DType.FLOAT if routes.takes_plain_points(chip, shapes) and not is_product else of_bias
    held = routes.gathered(call, shapes, x, weight, *filter(None, [bias]))
    if is_product or is_framed:
        held = [call.record_cast(each, to) for each, to in zip(held, (dtype, dtype, of_bias), strict=False)]
    if is_product:
        made = routes.by_product(call, mode, shapes, out.dtype, *held)
    elif is_framed:
        made = routes.by_frames(call, shapes, out.dtype, *held[:2])
    else:
        made = routes.by_kernel(call, shapes, dtype, of_bias, out.dtype, *held)
        require_within_limits(chip, shapes)
    if is_framed and bias:
        call.depart("input has one channel and is cut into frames of 64 or more, so a card leaves out the bias")
    added = None if is_framed or not bias else cast_values(call, bias, of_bias)
    write_made(
        call, out, convolved(call, x, weight, added, out, shapes, mode if made.has_hf32 else 0, dtype, is_framed), made
    )


def convolved(
    call: Composer,
    x: Operand,
    weight: Operand,
    bias: Array | None,
    out: Operand,
    shapes: Geometry,
    mode: int,
    dtype: DType,
    is_framed: bool = False,
) -> Array:
    """In FLOAT, and in the order of `out`."""
    values, filters = (
        as_multiplied(call.chip, mode, cast_values(call, each, dtype), each.dtype) for each in (x, weight)
    )
    values, filters = values.permute(_channels_first(x)), filters.permute(_channels_first(weight))
    if is_framed and shapes.x[0] > 1 and (length := shapes.result[2] * shapes.weight[2]) < shapes.x[2]:
        call.depart(
            "input is cut into frames of 64 or more, so a card starts each signal with the rest of the one before"
        )
        values = values.reshape((x.size,)).sliced(0, 0, shapes.x[0] * length).reshape((shapes.x[0], 1, length))
    kind = TransposedConvolution if shapes.is_transposed else Convolution
    by_group = (shapes.groups, shapes.result[1] // shapes.groups, *(1,) * len(shapes.windows))
    added = None if bias is None else bias.to(DType.FLOAT).reshape(by_group)
    is_late = routes.adds_bias_afterwards(call.chip, shapes)
    node = kind(values, filters, shapes.groups, shapes.windows, shapes.result[2:], None if is_late else added)
    require_manageable(node.most_elements)
    (result,) = node.results()
    if is_late and added is not None:
        result = call.round(result, dtype).to(DType.FLOAT) + added
    if out.spec.format is Format.NDHWC:
        result = result.moved(1, -1).moved(1, -1)  # the group, and the channel of the group
    return result


def check_kernel(
    chip: Chip,
    x: Operand,
    weight: Operand,
    bias: Operand | None,
    out: Operand,
    dtype: DType,
    is_transposed: bool,
    mode: int,
) -> None:
    """Whether the chip has one for these dtypes and formats."""
    if weight.spec.format is Format.FRACTAL_Z and (chip.family is not Family.ASCEND310P or x.dtype is not weight.dtype):
        raise invalid("weight has format FRACTAL_Z, which needs a 310P, and the dtype of input")
    if not is_transposed and (x.dtype is DType.HIFLOAT8) != (weight.dtype is DType.HIFLOAT8):
        raise step_failed(f"input is {log_name(x.dtype)} and weight {log_name(weight.dtype)}, which do not go together")
    widens = is_transposed and out.dtype is DType.FLOAT and dtype in (DType.FLOAT16, DType.BF16)
    if widens and mode != CubeMath.USE_FP16 and not multiplies_only_halves(chip):
        reason = f"output is DT_FLOAT, but {chip.name} transposes {log_name(dtype)} only into the same dtype"
        raise AclnnError(Status.ACLNN_ERR_RUNTIME_ERROR, reason)
    if is_transposed and bias and dtype.bits == 8:
        raise invalid(f"input is {log_name(dtype)}, whose transposed convolution takes no bias")
    for each in (x, weight, out):
        if each.dtype.bits == 8 or each.spec.format is Format.FRACTAL_Z:
            raise unsupported(f"{each.name} of {log_name(each.dtype)} in the format {each.spec.format.name}")


def _check_formats(
    chip: Chip, x: Operand, weight: Operand, bias: Operand | None, out: Operand, is_transposed: bool
) -> None:
    checks.require_rank(x, 3, 4, 5)
    formats = [CHANNELS_FIRST[x.rank], *([Format.NDHWC] if x.rank == 5 and not chip.is_950 else [])]
    checks.require_format(x, *formats)
    may_be_blocked = x.rank == 4 and not (is_transposed or chip.is_950)
    checks.require_format(weight, *formats, *[Format.FRACTAL_Z] * may_be_blocked)
    checks.require_format(out, x.spec.format)
    if bias is not None:
        checks.require_format(bias, Format.ND, *CHANNELS_FIRST.values())


def check_empty(chip: Chip, x: Operand, weight: Operand, out: Operand, is_transposed: bool) -> None:
    if is_transposed and 0 in (x.shape[1:] if chip.is_950 else _sizes(x)[1:2]):
        raise invalid(f"input has shape {list(x.shape)}, which is too empty for a transposed convolution")
    for size, length in zip(_sizes(weight)[2:], _sizes(out)[2:], strict=True):
        if size == 0 and not (is_transposed and chip.is_950 and length == 0):
            raise invalid(f"weight has shape {list(weight.shape)}, but its kernel must not be empty")
    if (x.is_empty or weight.is_empty) and not out.is_empty:
        raise invalid(f"input or weight is empty, so output must be too, but it has shape {list(out.shape)}")


def _check_reach(chip: Chip, windows: Sequence[Window], padding: Shape) -> None:
    """These chips transpose by padding the input, and have one byte for that padding along the last two axes.

    Of four values of `padding`, CANN takes the second for the left one here.
    """
    for window, pad in list(zip(windows, padding, strict=False))[-2:]:
        reach, least = window.span - 1 - pad, 0 if len(windows) == 3 else None
        if reach > 255 or (least is not None and reach < least):
            wanted = "at most 255" if least is None else "from 0 to 255"
            raise invalid(f"(kernel size - 1) * dilation - padding is {reach}, but {chip.name} transposes {wanted}")
