"""The largest and the smallest elements, and their places. NaN counts as both."""

from aclnn.core.chips import ByChip, Family
from aclnn.core.dtype_groups import NUMBERS
from aclnn.core.dtypes import DType
from aclnn.ir.array import Array
from aclnn.ir.formulas import iota, is_nan, where
from aclnn.ir.graph import Op
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks, promotion
from aclnn.ops.first_declarations import attribute, int_array, operator, output, tensor
from aclnn.ops.reduction.axes import Axes, read_with_an_axis, reduced_axes, reduced_shape, require_elements_along

_ORDERED = ByChip(f"{NUMBERS} BOOL", from_a2="BF16")
_WITH_PLACES = ByChip("FLOAT FLOAT16 INT64 BOOL", from_a2="BF16", on_950="INT32")
_PLACES = ByChip("INT32 INT64")

_WORD = {Op.MAXIMUM: "largest", Op.MINIMUM: "smallest"}


def _declare_overall(name: str, op: Op) -> None:
    @operator(
        name,
        tensor("self", _ORDERED),
        output("out", _ORDERED),
        header=f"aclnn_{name.lower()}.h",
        library="math",
        results=lambda x: [(x.dtype, ())],
        doc=f"The {_WORD[op]} of all elements.\n\nIf there are none, `out` is left as it is.",
    )
    def compose(call: Composer, x: Operand, out: Operand) -> None:
        checks.require_supported(call, _ORDERED, x, out)
        checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
        if not (x.is_empty or out.is_empty):
            checks.require_result_shape(out, ())
            call.write(out, call.read(x).reduce(op, range(x.rank)), x.dtype)


def _declare_along_axes(name: str, op: Op) -> None:
    @operator(
        name,
        tensor("self", _ORDERED),
        int_array("dim"),
        attribute("bool keepDim"),
        output("out", _ORDERED),
        header=f"aclnn_{name.lower()}.h",
        library="math",
        results=lambda x, dims, keep: [(x.dtype, reduced_shape(x, dims, keep))],
        doc=f"The {_WORD[op]} elements along `dim`, or of all if that is empty.",
    )
    def compose(call: Composer, x: Operand, dims: Axes, keep: bool, out: Operand) -> None:
        checks.require_same_dtype(out, "self", x.dtype)
        checks.require_supported(call, _ORDERED, x)
        axes = reduced_axes("dim", dims, x)
        require_elements_along(x, axes if dims else ())
        checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
        checks.require_shape(out, reduced_shape(x, dims, keep))
        if not x.is_empty:
            call.write(out, read_with_an_axis(call, x).reduce(op, axes))


def _declare_place(name: str, op: Op, supported: ByChip) -> None:
    @operator(
        name,
        tensor("self", supported),
        attribute("int64_t dim"),
        attribute("bool keepdim"),
        output("out", _PLACES),
        header=f"aclnn_{name.lower()}.h",
        library="math",
        results=lambda x, dim, keep: [(DType.INT64, reduced_shape(x, [dim], keep))],
        doc=f"The index of the first {_WORD[op]} element along `dim`, or of the first NaN.",
    )
    def compose(call: Composer, x: Operand, dim: int, keep: bool, out: Operand) -> None:
        checks.require_supported(call, supported, x)
        checks.require_supported(call, _PLACES, out)
        checks.require_rank_at_most(call, checks.MOST_AXES, x, out)
        axis = checks.axis_of("dim", dim, x)
        if op is Op.MINIMUM:  # CANN checks more for ArgMin than for ArgMax
            checks.require_plain_format(x, out)
            require_elements_along(x, [axis])
        elif out.is_empty:
            return
        if not x.is_empty:
            checks.require_result_shape(out, reduced_shape(x, [dim], keep))
            values = read_with_an_axis(call, x)
            call.write(out, _first_place(values, values.reduce(op, axis), axis))


def _declare_value_and_place(name: str, op: Op, header: str) -> None:
    @operator(
        name,
        tensor("self", _WITH_PLACES),
        attribute("int64_t dim"),
        attribute("bool keepdim"),
        output("out", _WITH_PLACES),
        output("indices", _PLACES),
        header=header,
        library="math",
        results=lambda x, dim, keep: [(dtype, reduced_shape(x, [dim], keep)) for dtype in (x.dtype, DType.INT64)],
        doc=f"The {_WORD[op]} element along `dim`, and the index at which it first stands.\n\n"
        "The 310P rounds INT64 elements to FLOAT first.",
    )
    def compose(call: Composer, x: Operand, dim: int, keep: bool, out: Operand, indices: Operand) -> None:
        checks.require_supported(call, _WITH_PLACES, x)
        checks.require_same_dtype(out, "self", x.dtype)
        checks.require_rank_at_most(call, checks.MOST_AXES, x, out, indices)
        axis = checks.axis_of("dim", dim, x)
        if x.is_empty:
            return
        checks.require_supported(call, _PLACES, indices)
        for result in (indices, out):
            checks.require_result_shape(result, reduced_shape(x, [dim], keep))
        dtype = DType.FLOAT if x.dtype is DType.INT64 and call.chip.family is Family.ASCEND310P else x.dtype
        values = read_with_an_axis(call, x, dtype)
        extreme = values.reduce(op, axis)
        call.write(indices, _first_place(values, extreme, axis))
        call.write(out, extreme, dtype)


def _first_place(values: Array, extreme: Array, axis: int) -> Array:
    length = values.shape[axis]
    is_extreme = values.equals(extreme)
    if promotion.is_floating(values.dtype):
        is_extreme |= is_nan(values)
    places = iota(values.shape, axis).to(DType.INT32 if length < 2**31 else DType.INT64)  # twice as many to a vector
    return where(is_extreme, places, length).min(axis)


_declare_overall("Max", Op.MAXIMUM)
_declare_overall("Min", Op.MINIMUM)
_declare_along_axes("Amax", Op.MAXIMUM)
_declare_along_axes("Amin", Op.MINIMUM)
_declare_place("ArgMax", Op.MAXIMUM, ByChip(NUMBERS, from_a2="BF16", on_950="UINT16"))
_declare_place("ArgMin", Op.MINIMUM, ByChip(NUMBERS, from_a2="BF16"))
_declare_value_and_place("MaxDim", Op.MAXIMUM, "aclnn_max_dim.h")
_declare_value_and_place("MinDim", Op.MINIMUM, "aclnn_min_dim.h")
