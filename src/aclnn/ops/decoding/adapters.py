"""aclnnAddLora: each row has a low-rank adapter of its own."""

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import where
from aclnn.ir.structure import take
from aclnn.ops import Composer, Core, Operand, checks, invalid, operator, undefined
from aclnn.ops.cache.updating import Kernel, floats, report_strides, stored
from aclnn.ops.indexing.places import as_limits
from aclnn.ops.terms import ByChip, DType, Family

_VALUES, _NUMBERS = ByChip("", from_a2="FLOAT16", on_310p="FLOAT16", not_on_950="FLOAT16"), ByChip("INT32")
_STEP, _LARGEST_RANK, _MOST_WEIGHTS, _WIDEST = 16, 128, 32, 131072


@operator(
    "AddLora(inout const Tensor y, Tensor x, Tensor weightB, Tensor indices, Tensor? weightAOptional, "
    "int64_t layerIdx = 0, double scale = 0.001, int64_t yOffset = 0, int64_t ySliceSize = -1, out const Tensor out)",
    "math/add_lora",
    {"y x weightB weightAOptional out": _VALUES, "indices": _NUMBERS},
    step=None,
)
def add_lora(
    call: Composer,
    y: Operand,
    x: Operand,
    up: Operand,
    indices: Operand,
    down: Operand | None,
    layer: int,
    scale: float,
    start: int,
    length: int,
    out: Operand,
) -> None:
    """Adds `weightB[i, layerIdx] @ weightA[i, layerIdx] @ x[row] * scale` to each row of `y`, from `yOffset` on.

    `i` is `indices[row]`, and a negative one leaves the row alone. Each product, and `scale`, is rounded to FLOAT16.
    The kernel changes `y` itself, never writes `out`, and takes no notice of `ySliceSize`. The A3 has no kernel.
    """
    checks.require_kernel(call, ByChip("") if call.chip.family is Family.A3 else _VALUES, "a 310P or an A2")
    checks.require_one_dtype(call, _VALUES, y, x, up, out, *filter(None, [down]))
    checks.require_supported(call, _NUMBERS, indices)
    if y.is_empty:
        return
    with checks.during_tiling():
        _check_shapes(y, x, up, indices, down)
        count, layers, width, rank = up.shape
        for name, value, lowest, highest in (
            ("layerIdx", layer, 0, layers - 1),
            ("yOffset", start, 0, y.shape[1] - max(width, 1)),
            ("ySliceSize", length, -1, width),
        ):
            if not lowest <= value <= highest:
                raise invalid(f"{name} is {value}, but must be from {lowest} to {highest} for these shapes")
    if not down and x.shape[1] != rank:
        raise undefined(f"x has {x.shape[1]} columns, but without weightAOptional needs those of weightB, {rank}")
    if 0 <= length < width:
        call.depart(f"ySliceSize is {length}, but the kernel adds all {width} rows of weightB")
    given = [y, x, up, indices, *filter(None, [down])]
    kernel = Kernel(call, "AddLora", *given, in_view=given)
    report_strides(call, *given)
    call.check_indices(indices, as_limits(up, (count + 1,)), 0, skips_negative=True, core=Core.AICORE)

    def narrow(values: Array) -> Array:
        return call.round(values, DType.FLOAT16).to(DType.FLOAT)

    rows, numbers = floats(x), stored(indices)
    for weights in filter(None, (down, up)):
        chosen = take(stored(weights).sliced(1, layer, layer + 1).squeezed(1), 0, numbers).to(DType.FLOAT)
        rows = narrow((chosen * rows.unsqueezed(1)).sum(2).squeezed(2)).stored()
    part = stored(y).sliced(1, start, start + width)
    sums = part.to(DType.FLOAT) + narrow(rows * full((), scale, DType.FLOAT16).to(DType.FLOAT))
    kernel.write(y, part, where(((numbers >= 0) & (numbers < count)).unsqueezed(1), call.round(sums, y.dtype), part))


def _check_shapes(y: Operand, x: Operand, up: Operand, indices: Operand, down: Operand | None) -> None:
    for each, axes in ((y, 2), (x, 2), (up, 4)):
        checks.require_rank(each, axes)
    count, layers, width, rank = up.shape
    for given, shape in (
        (x, (y.shape[0], x.shape[1])),
        (indices, y.shape[:1]),
        (down, (count, layers, rank, x.shape[1])),
    ):
        if given:
            checks.require_shape(given, shape)
    for name, size, step, most in (
        ("the adapters' rank", rank, _STEP, _LARGEST_RANK if down else max(rank, _WIDEST)),
        ("the number of adapters", count, 1, _MOST_WEIGHTS),
        ("the number of layers", layers, 1, _MOST_WEIGHTS),
        ("the width of x", x.shape[1], _STEP, _WIDEST),
        ("the width of y", y.shape[1], _STEP, _WIDEST),
        ("the number of rows of weightB", width, _STEP, y.shape[1]),
    ):
        if size % step or size > most:
            raise invalid(f"{name} is {size}, but must be {f'a multiple of {step}, ' * (step > 1)}at most {most}")
