"""And, or and exclusive or, of truth values and of bits."""

from operator import and_, or_, xor

from aclnn.ir.array import Array
from aclnn.level0 import moves
from aclnn.level0.conversion import cast_value
from aclnn.ops import Composer, Operand, Step, checks, declare_in_place, kernels, promotion
from aclnn.ops.binary import rules
from aclnn.ops.binary.elementwise import REAL_OR_COMPLEX, Computation, Value, elementwise, truth_dtype
from aclnn.ops.terms import COMPLEX, COMPLEX_PART, INTEGRAL, NUMBERS, WIDE_UNSIGNED, ByChip, DType, Scalar, dtypes

_BITS = ByChip("INT16 INT32 UINT16", from_a2="INT64")
_MORE_BITS = ByChip("INT16 INT32 UINT16", from_a2="INT64", on_950="INT8 UINT8 UINT32 UINT64")
_KINDS = {
    "And": (and_, Step("BitwiseAnd", _BITS), kernels.LOGICAL_AND),
    "Or": (or_, Step("BitwiseOr", _MORE_BITS), kernels.LOGICAL_OR),
    "Xor": (xor, Step("BitwiseXor", _MORE_BITS), kernels.NOT_EQUAL),
}
_PARAMS = "(Tensor self, Tensor other, out Tensor out)"
_ANY = f"{NUMBERS} BOOL {COMPLEX}"
_OR_LISTS = {"self other": REAL_OR_COMPLEX, "out": ByChip(_ANY, from_a2="BF16", on_950=WIDE_UNSIGNED)}
_OR_KERNELS_OF_950 = dtypes(f"{INTEGRAL} FLOAT FLOAT16 BF16")


@elementwise(f"LogicalAnd{_PARAMS}", "logical_and", {"self other": ByChip(f"{_ANY} BF16")}, gives=truth_dtype)
def logical_and(call: Composer, x: Operand, y: Operand, out: Operand) -> Computation:
    """Whether self and other are both nonzero."""
    return Computation(kernels.LOGICAL_AND, and_, DType.BOOL, (x, y))


@elementwise(f"LogicalOr{_PARAMS}", "logical_or", _OR_LISTS, gives=truth_dtype)
def logical_or(call: Composer, x: Operand, y: Operand, out: Operand) -> Computation:
    """Whether self or other is nonzero."""
    has_kernel = call.chip.is_950 and x.dtype is y.dtype and x.dtype in _OR_KERNELS_OF_950
    return Computation(kernels.LOGICAL_OR, or_, DType.BOOL, (x, y), casts=not has_kernel, copied_first=(x, y))


@elementwise(f"LogicalXor{_PARAMS}", "logical_xor", REAL_OR_COMPLEX, gives=truth_dtype)
def logical_xor(call: Composer, x: Operand, y: Operand, out: Operand) -> Computation:
    """Whether exactly one of self and other is nonzero."""
    return Computation(kernels.NOT_EQUAL, lambda: _truth(call, x) ^ _truth(call, y), DType.BOOL, ())


def _truth(call: Composer, x: Operand) -> Array:
    """A card gives the parts of a complex number an axis of their own, and folds it."""
    if not promotion.is_complex(x.dtype):
        return call.read(x, DType.BOOL)
    checks.require_rank_at_most(call, checks.MOST_AXES - 1, x)
    parts = moves.contiguous(call, x)._replace(dtype=COMPLEX_PART[x.dtype], shape=(*x.shape, 2))
    truths = Array(cast_value(x.node, DType.BOOL, call.chip))
    return call.step(kernels.REDUCE_ANY, truths, reads=[call.record_cast(parts, DType.BOOL)])


def _scalar_dtype(call: Composer, word: str, x: Operand, y: Scalar) -> DType:
    if call.chip.is_950:
        return promotion.common_with_scalar(call.chip, x, y)
    is_narrowed = word != "And" and y.dtype is DType.INT64 and -(2**31) <= y.value < 2**31
    return promotion.defined(promotion.promote(x.dtype, DType.INT32 if is_narrowed else y.dtype), x, y)


def _bitwise(word: str, form: str, operands: ByChip) -> None:
    formula, step, for_bools = _KINDS[word]

    @elementwise(
        f"Bitwise{word}{form}(Tensor self, {form} other, out Tensor out)",
        f"bitwise_{word}_{form}".lower(),
        {"self other": operands},
        rules=rules.IN_PLAIN_FORMATS if word == "And" else rules.USUAL,
        doc=f"The bitwise {word.upper()} of self and other{', a scalar' * (form == 'Scalar')}.",
    )
    def declared(call: Composer, x: Operand, y: Value, out: Operand) -> Computation:
        dtype = promotion.common_dtype(x, y) if isinstance(y, Operand) else _scalar_dtype(call, word, x, y)
        promotion.require_result_fits(dtype, out)
        first = (x, y) if word == "Xor" and isinstance(y, Operand) else ()
        return Computation(for_bools if dtype is DType.BOOL else step, formula, dtype, (x, y), copied_first=first)

    declare_in_place(declared, f"{'const ' * (word == 'And')}Tensor selfRef")


declare_in_place(logical_and)
declare_in_place(logical_or)
for _form in ("Tensor", "Scalar"):
    _bitwise("And", _form, ByChip(f"{INTEGRAL} UINT16"))
    _bitwise("Xor", _form, ByChip(INTEGRAL, on_950=WIDE_UNSIGNED))
_bitwise("Or", "Tensor", ByChip(f"{INTEGRAL} {WIDE_UNSIGNED}"))
_bitwise("Or", "Scalar", ByChip(f"{INTEGRAL} UINT16", on_950=WIDE_UNSIGNED))
