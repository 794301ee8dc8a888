"""aclnnConvolution."""

from typing import Any

from aclnn.core.chips import ByChip, Chip
from aclnn.core.dtypes import DType, dtypes, log_name
from aclnn.core.spec import CHANNELS_FIRST, Format, Shape
from aclnn.core.status import AclnnError, Status, invalid, unsupported
from aclnn.ir.array import Array
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.declaration import Results
from aclnn.ops.first_declarations import attribute, image, int_array, operator, optional, output, tensor
from aclnn.ops.image import correlation
from aclnn.ops.image.windows import Window, require_values
from aclnn.ops.matmul.cube import CubeMath, cube_dtype, cube_operands

_VALUES = ByChip("FLOAT FLOAT16", from_a2="BF16")
_BIASES = ByChip("FLOAT FLOAT16 BF16")
_EIGHT_BIT = dtypes("HIFLOAT8 FLOAT8_E4M3FN")


def _channels_first(x: Operand) -> list[int]:
    """The order of axes that puts them so."""
    return [0, 4, 1, 2, 3] if x.spec.format is Format.NDHWC and x.rank == 5 else list(range(x.rank))


def _sizes(x: Operand) -> Shape:
    return tuple(x.shape[axis] for axis in _channels_first(x))


class _Geometry:
    """The checked shapes of a call, with channels first."""

    def __init__(
        self,
        x: Operand,
        weight: Operand,
        stride: Shape,
        padding: Shape,
        dilation: Shape,
        is_transposed: bool,
        output_padding: Shape,
        groups: int,
    ) -> None:
        checks.require_rank(x, 3, 4, 5)
        checks.require_rank(weight, x.rank)
        rank = x.rank - 2
        require_values("stride", stride, [rank], 1)
        require_values("dilation", dilation, [rank], 1)
        may_be_uneven = rank == 2 or (rank == 1 and not is_transposed)
        require_values("padding", padding, [rank, 2 * rank] if may_be_uneven else [rank], 0)
        before, after = (padding, padding) if len(padding) == rank else (padding[::2], padding[1::2])
        batches, _, *lengths = _sizes(x)
        self.windows = list(map(Window, _sizes(weight)[2:], stride, before, after, dilation))
        self.channels = _output_channels(x, weight, is_transposed, groups)
        if is_transposed:
            require_values("outputPadding", output_padding, [rank], 0)
            self.lengths = tuple(map(_transposed_length, self.windows, lengths, output_padding))
        else:
            self.lengths = tuple(map(_length, self.windows, lengths, [x.is_empty] * rank))
        if min(self.lengths) < (0 if x.is_empty or is_transposed else 1):
            raise invalid(
                f"input has shape {list(x.shape)} and weight {list(weight.shape)}, which with padding {list(padding)} "
                f"and dilation {list(dilation)} leaves the output the sizes {list(self.lengths)}"
            )
        sizes, order = (batches, self.channels, *self.lengths), _channels_first(x)
        self.shape = tuple(sizes[order.index(axis)] for axis in range(x.rank))


def _output_channels(x: Operand, weight: Operand, is_transposed: bool, groups: int) -> int:
    channels, (whole, share) = _sizes(x)[1], _sizes(weight)[:2]
    if groups < 1 or whole % groups:
        raise invalid(f"groups is {groups}, but must be positive and divide the first axis of weight, {whole}")
    if channels != (wanted := whole if is_transposed else share * groups):
        given = f"weight has shape {list(weight.shape)} and groups is {groups}"
        raise invalid(f"input has {channels} channels, but must have {wanted}, as {given}")
    return share * groups if is_transposed else whole


def _length(window: Window, length: int, is_empty: bool) -> int:
    """CANN's division truncates, which shows only for an empty input: any other must hold a window."""
    room = length + window.before + window.after - window.span
    return 1 - -room // window.stride if room < 0 and is_empty else window.count(length)


def _transposed_length(window: Window, length: int, extra: int) -> int:
    if extra >= max(window.stride, window.dilation):
        limits = f"its stride, {window.stride}, or its dilation, {window.dilation}"
        raise invalid(f"outputPadding is {extra} for an axis, but must be less than {limits}")
    return (length - 1) * window.stride + window.span - window.before - window.after + extra


def _results(x: Operand, weight: Operand, bias: Operand | None, *attributes: Any) -> Results:
    stride, padding, dilation, is_transposed, output_padding, groups, _ = attributes
    geometry = _Geometry(x, weight, stride, padding, dilation, is_transposed, output_padding or (), groups)
    return [(x.dtype if x.dtype is weight.dtype else DType.FLOAT, geometry.shape)]


@operator(
    "Convolution",
    image(tensor("input", _VALUES)),
    image(tensor("weight", _VALUES)),
    optional(tensor("bias", _BIASES)),
    int_array("stride"),
    int_array("padding"),
    int_array("dilation"),
    attribute("bool transposed"),
    optional(int_array("outputPadding")),
    attribute("const int64_t groups"),
    image(output("output", _VALUES)),
    attribute("int8_t cubeMathType"),
    header="aclnn_convolution.h",
    library="nn",
    results=_results,
)
def convolution(
    call: Composer,
    x: Operand,
    weight: Operand,
    bias: Operand | None,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    is_transposed: bool,
    output_padding: Shape | None,
    groups: int,
    out: Operand,
    cube_math_type: int,
) -> None:
    """A convolution over one, two or three axes, or its transpose, with groups, dilation and a bias.

    The format is NCL, NCHW or NCDHW, and arrays count as such; chips before the 950 take NDHWC too. For two axes, and
    for one unless `transposed`, `padding` may give each axis two values: before, then after. `cubeMathType`
    rounds the operands as it does for Mm, except that 2 rounds BF16 to FLOAT16 too.

    Not implemented, and refused: 8-bit floats, a FRACTAL_Z weight, and windows of over 2^48 elements in all.
    """
    if is_transposed and output_padding is None:
        raise AclnnError(Status.ACLNN_ERR_PARAM_NULLPTR, "outputPadding is null, but transposed needs an array")
    if bias is not None:
        checks.require_supported(call, _BIASES, bias)
    if call.chip.is_950 and x.dtype in _EIGHT_BIT:
        raise unsupported(f"an input of {log_name(x.dtype)}")
    checks.require_supported(call, _VALUES, x, weight, out)
    _check_formats(call.chip, x, weight, bias, out, is_transposed)
    geometry = _Geometry(x, weight, stride, padding, dilation, is_transposed, output_padding or (), groups)
    if bias is not None:
        checks.require_shape(bias, (geometry.channels,))
    checks.require_shape(out, geometry.shape)
    _check_empty(call.chip, x, weight, out, is_transposed)
    dtype = cube_dtype(call, cube_math_type, x, weight)
    if cube_math_type == CubeMath.USE_FP16:
        dtype = DType.FLOAT16
    if out.is_empty:
        return
    if is_transposed and not call.chip.is_950:
        _check_reach(call.chip, geometry.windows)

    values, filters = cube_operands(call, cube_math_type, dtype, x, weight)
    values, filters = values.permute(_channels_first(x)), filters.permute(_channels_first(weight))
    compute = correlation.transposed if is_transposed else correlation.correlated
    result = compute(values, filters, groups, geometry.windows, geometry.lengths)
    if bias is not None:
        result += call.read(bias).reshape((*result.shape[1:3], *(1,) * len(geometry.lengths)))
    stays_wide = is_transposed and out.dtype is DType.FLOAT and not call.chip.is_before_a2
    if stays_wide and cube_math_type != CubeMath.USE_FP16:
        dtype = out.dtype
    call.write(out, _in_format_of(out, result), dtype)


def _in_format_of(out: Operand, result: Array) -> Array:
    """The channels are two axes here: group, and channel of the group."""
    return result.moved(1, -1).moved(1, -1) if out.spec.format is Format.NDHWC else result


def _check_formats(
    chip: Chip, x: Operand, weight: Operand, bias: Operand | None, out: Operand, is_transposed: bool
) -> None:
    checks.require_rank(x, 3, 4, 5)
    formats = [CHANNELS_FIRST[x.rank], *([Format.NDHWC] if x.rank == 5 and not chip.is_950 else [])]
    checks.require_format(x, *formats)
    if weight.spec.format is Format.FRACTAL_Z and x.rank == 4 and not (is_transposed or chip.is_950):
        raise unsupported("a weight in the format FRACTAL_Z")
    checks.require_format(weight, *formats)
    checks.require_format(out, x.spec.format)
    if bias is not None:
        checks.require_format(bias, Format.ND, *CHANNELS_FIRST.values())


def _check_empty(chip: Chip, x: Operand, weight: Operand, out: Operand, is_transposed: bool) -> None:
    if is_transposed and 0 in (x.shape[1:] if chip.is_950 else _sizes(x)[1:2]):
        raise invalid(f"input has shape {list(x.shape)}, which is too empty for a transposed convolution")
    for size, length in zip(_sizes(weight)[2:], _sizes(out)[2:], strict=True):
        if size == 0 and not (is_transposed and chip.is_950 and length == 0):
            raise invalid(f"weight has shape {list(weight.shape)}, but its kernel must not be empty")
    if (x.is_empty or weight.is_empty) and not out.is_empty:
        raise invalid(f"input or weight is empty, so output must be too, but it has shape {list(out.shape)}")


def _check_reach(chip: Chip, windows: list[Window]) -> None:
    """These chips transpose by padding the input, and have one byte for that padding along the last two axes."""
    for window in windows[-2:]:
        reach, least = window.span - 1 - window.before, 0 if len(windows) == 3 else None
        if reach > 255 or (least is not None and reach < least):
            wanted = "at most 255" if least is None else "from 0 to 255"
            raise invalid(f"(kernel size - 1) * dilation - padding is {reach}, but {chip.name} transposes {wanted}")
