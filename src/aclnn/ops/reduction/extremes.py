"""The largest and the smallest elements, and their places. NaN counts as both."""

from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, is_nan, where
from aclnn.ir.graph import Op
from aclnn.ops import Composer, Operand, Step, checks, invalid, operator, promotion, step_failed
from aclnn.ops.reduction.axes import Axes, fill, read_with_an_axis, reduced_axes, reduced_shape
from aclnn.ops.terms import INDICES, NUMBERS, ByChip, DType, Family, is_integer

_ORDERED = ByChip(f"{NUMBERS} BOOL", from_a2="BF16")
_FOR_ARG_MAX = ByChip(NUMBERS, from_a2="BF16", on_310b="BF16", on_950="UINT16")
_FOR_ARG_MIN = ByChip(NUMBERS, from_a2="BF16", on_310b="BF16")
_WITH_PLACES = ByChip("FLOAT FLOAT16 INT64 BOOL", from_a2="BF16", on_950="INT32")


def require_elements_along(x: Operand, axes: Axes) -> None:
    for axis in axes:
        if x.rank and x.shape[axis] == 0:
            raise invalid(f"{x.name} has shape {list(x.shape)}, but axis {axis}, which is reduced, must not be empty")


def _compared_as(x: Operand) -> DType:
    return DType.FLOAT if x.dtype is DType.BOOL else x.dtype


def _write_extreme(call: Composer, out: Operand, extreme: Array, dtype: DType) -> None:
    """It is one of the elements, so narrowing it again rounds nothing, and no chip saturates it."""
    call.write(out, extreme.to(dtype), dtype)


def _first_place(values: Array, extreme: Array, axis: int) -> Array:
    length = values.shape[axis]
    is_extreme = values.equals(extreme)
    if promotion.is_floating(values.dtype):
        is_extreme |= is_nan(values)
    places = iota(values.shape, axis).to(DType.INT32 if length < 2**31 else DType.INT64)  # twice as many to a vector
    return where(is_extreme, places, length).min(axis)


def _place_dtype(call: Composer, out: Operand) -> DType:
    """What the kernel gives. Before the 950, a Cast turns that into any dtype."""
    if call.chip.is_950:
        checks.require_supported(call, INDICES, out)
    return out.dtype if call.chip.is_950 else DType.INT32


def _declare(name: str, op: Op, word: str) -> None:
    @operator(
        f"{name}(Tensor self, out Tensor out)",
        f"math/{name.lower()}",
        _ORDERED,
        results=lambda x: [(x.dtype, ())],
        step=Step(f"Reduce{name}"),
        doc=f"The {word} of all elements.\n\nIf there are none, `out` is left as it is.",
    )
    def overall(call: Composer, x: Operand, out: Operand) -> None:
        checks.require_supported(call, _ORDERED, x, out)
        checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
        if not (x.is_empty or out.is_empty):
            checks.require_result_shape(out, ())
            _write_extreme(call, out, call.read(x, _compared_as(x)).reduce(op, range(x.rank)), _compared_as(x))

    @operator(
        f"A{name.lower()}(Tensor self, IntArray dim = [], bool keepDim = false, out Tensor out)",
        f"math/a{name.lower()}",
        _ORDERED,
        results=lambda x, dims, keep: [(x.dtype, reduced_shape(x, dims, keep))],
        step=Step(f"Reduce{name}"),
        doc=f"The {word} elements along `dim`, or of all if that is empty.",
    )
    def along_axes(call: Composer, x: Operand, dims: Axes, keep: bool, out: Operand) -> None:
        checks.require_one_dtype(call, _ORDERED, x, out)
        axes = reduced_axes("dim", dims, x)
        require_elements_along(x, axes if dims else ())
        checks.require_rank_at_most(call, checks.MOST_AXES, x)
        checks.require_shape(out, reduced_shape(x, dims, keep))
        if not x.is_empty:
            _write_extreme(call, out, read_with_an_axis(call, x, _compared_as(x)).reduce(op, axes), _compared_as(x))

    @operator(
        f"{name}Dim(Tensor self, int64_t dim, bool keepdim = false, out Tensor out, out Tensor indices)",
        f"math/{name.lower()}_dim",
        {"self out": _WITH_PLACES, "indices": INDICES},
        results=lambda x, dim, keep: [(dtype, reduced_shape(x, [dim], keep)) for dtype in (x.dtype, DType.INT64)],
        step=Step(f"Arg{name}WithValue"),
        doc=f"The {word} element along `dim`, and the index at which it first stands.\n\n"
        "The 310B and 310P round INT64 elements to FLOAT first.",
    )
    def with_place(call: Composer, x: Operand, dim: int, keep: bool, out: Operand, indices: Operand) -> None:
        checks.require_one_dtype(call, _WITH_PLACES, x, out)
        checks.require_rank_at_most(call, checks.MOST_AXES, x, out, indices)
        axis = checks.axis_of("dim", dim, x)
        if x.is_empty:
            return
        for result in (indices, out):
            checks.require_result_shape(result, reduced_shape(x, [dim], keep))
        lacks_kernel = x.dtype is DType.INT64 and call.chip.family in (Family.ASCEND310B, Family.ASCEND310P)
        dtype = DType.FLOAT if lacks_kernel else _compared_as(x)
        values = read_with_an_axis(call, x, dtype)
        extreme = values.reduce(op, axis)
        call.write(indices, _first_place(values, extreme, axis), _place_dtype(call, indices))
        _write_extreme(call, out, extreme, dtype)


_declare("Max", Op.MAXIMUM, "largest")
_declare("Min", Op.MINIMUM, "smallest")


@operator(
    "ArgMax(Tensor self, int64_t dim, bool keepdim = false, out Tensor out)",
    "math/argmax",
    {"self": _FOR_ARG_MAX, "out": INDICES},
    results=lambda x, dim, keep: [(DType.INT64, reduced_shape(x, [dim], keep))],
    step=Step("ArgMaxV2"),
)
def arg_max(call: Composer, x: Operand, dim: int, keep: bool, out: Operand) -> None:
    """The index of the first largest element along `dim`, or of the first NaN."""
    checks.require_supported(call, _FOR_ARG_MAX, x)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
    axis = checks.axis_of("dim", dim, x)
    if not (x.is_empty or out.is_empty):
        checks.require_result_shape(out, reduced_shape(x, [dim], keep))
        values = read_with_an_axis(call, x)
        call.write(out, _first_place(values, values.max(axis), axis), _place_dtype(call, out))


@operator(
    "ArgMin(Tensor self, int64_t dim, bool keepdim = false, out Tensor out)",
    "math/argmin",
    {"self": _FOR_ARG_MIN, "out": INDICES},
    results=arg_max.results,
)
def arg_min(call: Composer, x: Operand, dim: int, keep: bool, out: Operand) -> None:
    """The index of the first smallest element along `dim`, or of the first NaN."""
    axis = checks.axis_of("dim", dim, x)
    checks.require_supported(call, _FOR_ARG_MIN, x)
    checks.require_supported(call, INDICES, out)
    checks.require_plain_format(x, out)
    checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
    require_elements_along(x, (axis,))
    if x.is_empty:
        return
    checks.require_result_shape(out, reduced_shape(x, [dim], keep), invalid if x.rank else step_failed)
    if not x.rank:
        return fill(call, out, 0)
    call.view(x, DType.INT64 if is_integer(x.dtype) else None)  # a card's Cast, which changes no order
    values, dtype = call.read(x), DType.INT32 if call.chip.family is Family.ASCEND310P else out.dtype
    call.write(out, _first_place(values, values.min(axis), axis), dtype)
