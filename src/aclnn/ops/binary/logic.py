"""And, or and exclusive or, of truth values and of bits."""

from collections.abc import Callable
from operator import and_, or_, xor

from aclnn.core.chips import ByChip
from aclnn.core.dtype_groups import COMPLEX, INTEGRAL, NUMBERS, WIDE_UNSIGNED
from aclnn.core.dtypes import DType
from aclnn.core.scalar import Scalar
from aclnn.ir.array import Array
from aclnn.level0.composer import Composer
from aclnn.level0.operand import Operand
from aclnn.ops import checks, promotion
from aclnn.ops.binary.elementwise import (
    REAL_OR_COMPLEX,
    Computation,
    Value,
    elementwise,
    promoted,
    promoted_with_scalar,
    truth_dtype,
)
from aclnn.ops.declaration import Operator
from aclnn.ops.first_declarations import declare_in_place, output, scalar, tensor

_FORMULAS: dict[str, Callable[[Array, Array], Array]] = {"And": and_, "Or": or_, "Xor": xor}
_ANY_NAMES = f"{NUMBERS} BOOL {COMPLEX}"


def _logical(word: str, operands: ByChip, out: ByChip | None, doc: str) -> Operator:
    @elementwise(
        f"Logical{word}",
        tensor("self", operands),
        tensor("other", operands),
        output("out", out),
        header=f"aclnn_logical_{word.lower()}.h",
        doc=doc,
        gives=truth_dtype,
    )
    def declared(call: Composer, x: Operand, y: Operand, out: Operand) -> Computation:
        if word == "Xor" and not out.is_empty:  # a card gives the parts of a complex number an axis of their own
            complex_ones = (each for each in (x, y) if promotion.is_complex(each.dtype))
            checks.require_rank_at_most(call, checks.MOST_AXES - 1, *complex_ones)
        return Computation(DType.BOOL, _FORMULAS[word], (x, y))

    return declared


_OR_OUT = ByChip(_ANY_NAMES, from_a2="BF16", on_950=WIDE_UNSIGNED)

declare_in_place(_logical("And", ByChip(f"{_ANY_NAMES} BF16"), None, "Whether self and other are both nonzero."))
declare_in_place(_logical("Or", REAL_OR_COMPLEX, _OR_OUT, "Whether self or other is nonzero."))
_logical("Xor", REAL_OR_COMPLEX, REAL_OR_COMPLEX, "Whether exactly one of self and other is nonzero.")


def _scalar_dtype(call: Composer, word: str, x: Operand, y: Scalar) -> DType:
    if call.chip.is_950:
        return promoted_with_scalar(call, x, y)
    is_narrowed = word != "And" and y.dtype is DType.INT64 and -(2**31) <= y.value < 2**31
    return promotion.defined(promotion.promote(x.dtype, DType.INT32 if is_narrowed else y.dtype), x, y)


def _bitwise(word: str, form: str, operands: ByChip) -> None:
    is_scalar = form == "Scalar"

    @elementwise(
        f"Bitwise{word}{form}",
        tensor("self", operands),
        scalar("other", operands) if is_scalar else tensor("other", operands),
        output("out"),
        header=f"aclnn_bitwise_{word}_{form}.h".lower(),
        doc=f"The bitwise {word.upper()} of self and other{', a scalar' * is_scalar}.",
        plain_formats=word == "And",
    )
    def declared(call: Composer, x: Operand, y: Value, out: Operand) -> Computation:
        dtype = promoted(x, y) if isinstance(y, Operand) else _scalar_dtype(call, word, x, y)
        promotion.require_result_fits(dtype, out)
        return Computation(dtype, _FORMULAS[word], (x, y))

    declare_in_place(declared, const=word == "And")


for _form in ("Tensor", "Scalar"):
    _bitwise("And", _form, ByChip(f"{INTEGRAL} UINT16"))
    _bitwise("Xor", _form, ByChip(INTEGRAL, on_950=WIDE_UNSIGNED))
_bitwise("Or", "Tensor", ByChip(f"{INTEGRAL} {WIDE_UNSIGNED}"))
_bitwise("Or", "Scalar", ByChip(f"{INTEGRAL} UINT16", on_950=WIDE_UNSIGNED))
