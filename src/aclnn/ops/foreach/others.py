"""The Foreach operators that copy, clear, reduce or check."""

import math

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType, log_name
from aclnn.core.scalar import Scalar
from aclnn.core.status import invalid
from aclnn.ir.array import full
from aclnn.ir.formulas import maximum, sqrt, where
from aclnn.ir.structure import concatenate
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks
from aclnn.ops.declaration import operator
from aclnn.ops.foreach import family
from aclnn.ops.foreach.family import NOTES, Tensors, from_a2, require_lists, source_of, step_of
from aclnn.ops.foreach.interfaces import BY_HAND, GENERATED

_COPIED = from_a2("FLOAT FLOAT16 BF16 DOUBLE INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 BOOL")
_CONVERTED = [{DType.FLOAT, narrow} for narrow in (DType.FLOAT16, DType.BF16)]
_FLOATS, _CLEARED = from_a2("FLOAT FLOAT16 BF16"), from_a2("FLOAT FLOAT16 BF16 INT16 INT32")
_GRADIENTS, _FLAGS = ByChip("", from_a2="FLOAT FLOAT16 BF16", on_310p="FLOAT FLOAT16"), ByChip("FLOAT")


@operator(
    "ForeachCopy(TensorList x, out TensorList out)",
    source_of("Copy"),
    _COPIED,
    results=family.like_first_list,
    step=None,
    before_nulls=family.before_nulls(BY_HAND, ("x", "out")),
    doc=f"Copies each tensor of a list. It also converts between FLOAT and FLOAT16 or BF16.\n\n{NOTES}",
)
def copy(call: Composer, xs: Tensors, outs: Tensors) -> None:
    for each in (xs, outs):
        require_lists(call, _COPIED, BY_HAND, each)
    if xs[0].dtype is not outs[0].dtype and {xs[0].dtype, outs[0].dtype} not in _CONVERTED:
        raise invalid(f"x is {log_name(xs[0].dtype)}, which this operator cannot convert to {log_name(outs[0].dtype)}")
    with BY_HAND.launching():
        made = family.launch(call, "Copy", BY_HAND, xs, outs)
        family.require_few(call, xs)
        for x, out, held in zip(xs, outs, made, strict=True):
            family.write_front(call, out, call.view(x), held)


@operator(
    "ForeachZeroInplace(inout const TensorList x)", source_of("ZeroInplace"), _CLEARED, step=step_of("ZeroInplace")
)
def zero(call: Composer, xs: Tensors) -> None:
    """Sets each tensor of a list to zero."""
    require_lists(call, _CLEARED, GENERATED, xs)
    family.require_few(call, xs)
    for x in xs:
        call.write(x, full(x.shape, 0, x.dtype))


@operator(
    "ForeachNorm(TensorList x, Scalar scalar = 2.0, out const TensorList out)",
    source_of("Norm"),
    {"x out": _FLOATS},
    results=lambda xs, order: [[(x.dtype, ()) for x in xs]],
    step=step_of("Norm"),
)
def norm(call: Composer, xs: Tensors, scalar: Scalar, outs: Tensors) -> None:
    """The norm of each tensor of a list, of order 1 or 2, or on the 950 of infinite order.

    Any other order is taken as 1 if it truncates to that, and else as 2, with a warning.
    """
    require_lists(call, _FLOATS, GENERATED, xs, outs)
    family.require_few(call, xs)
    wanted = scalar.value.real
    order = 1 if 1 <= wanted < 2 else math.inf if wanted == math.inf and call.chip.is_950 else 2
    if order != wanted:
        call.depart(f"{call.chip.name} has no norm of order {wanted}, and gives that of order {order}")
    for x, out in zip(xs, outs, strict=True):
        family.require_size(out, 1)
        sizes, axes = abs(call.read(x)), range(x.rank)
        if order == 2:
            call.write(out, sqrt((sizes * sizes).sum(axes)))
        else:
            call.write(out, sizes.sum(axes) if order == 1 else maximum(sizes.max(axes), 0))


@operator(
    "ForeachNonFiniteCheckAndUnscale(inout const TensorList scaledGrads, inout const Tensor foundInf, Tensor invScale)",
    source_of("NonFiniteCheckAndUnscale"),
    {"scaledGrads": _GRADIENTS, "foundInf invScale": _FLAGS},
    step=step_of("NonFiniteCheckAndUnscale"),
)
def check_and_unscale(call: Composer, grads: Tensors, found: Operand, inverse_scale: Operand) -> None:
    """Multiplies each gradient by `invScale`, and sets `foundInf` to 1 if any held an infinity or a NaN."""
    require_lists(call, _GRADIENTS, GENERATED, grads)
    checks.require_supported(call, _FLAGS, found, inverse_scale)
    family.require_few(call, grads, is_checked=True)
    before, factor = (family.read_single(call, x) for x in (found, inverse_scale))
    values = {x: call.read(x) for x in grads if not x.is_empty}
    if not values:
        return
    # A vector of flags, since one formula over all the tensors would be compiled anew for each count.
    flags = [(~(abs(each) < math.inf)).to(DType.FLOAT).max(range(each.rank)).reshape([1]) for each in values.values()]
    call.write(found, where(concatenate(flags, 0).max(0) > 0, 1, before))
    for x, each in values.items():
        call.write(x, each * factor)
