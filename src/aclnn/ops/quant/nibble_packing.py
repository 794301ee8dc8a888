"""aclnnConvertWeightToINT4Pack."""

from aclnn.ir.array import Array
from aclnn.ir.formulas import where
from aclnn.level0.layouts import needs_no_copy
from aclnn.level0.private_formats import layout_of
from aclnn.ops import Composer, Operand, Results, checks, invalid, operator, undefined
from aclnn.ops.matmul.layouts import BLOCK_ROWS, is_blocked
from aclnn.ops.matmul.weights import NIBBLES_OF
from aclnn.ops.quant.codes import NIBBLES_IN_WORD, packed_as
from aclnn.ops.terms import ByChip, DType, Format, describe_view

_WORDS = ByChip("INT32 FLOAT")
_HALF = 126 << 1


def _results(weight: Operand) -> Results:
    return [(weight.dtype, (*weight.shape[:-1], weight.shape[-1] // NIBBLES_IN_WORD))]


@operator(
    "ConvertWeightToINT4Pack(Tensor weight, out Tensor weightInt4Pack)",
    "nn/convert_weight_to_int4_pack",
    {"weight": _WORDS, "weightInt4Pack": ByChip("INT4 INT32 FLOAT4_E2M1 FLOAT")},
    results=_results,
    step=None,
)
def pack_nibbles(call: Composer, weight: Operand, out: Operand) -> None:
    """Packs the low 4 bits of each INT32, or the FLOAT4_E2M1 code of each FLOAT, from the low bits of a byte on.

    The result has 4-bit elements, or the weight's dtype with eight to an element. A FLOAT is cut to one bit of
    fraction, and gives 0 unless FLOAT4_E2M1 has that value. In FRACTAL_NZ, strips have 64 values; but on the 950 they
    have 16, or 32 if the storage shape ends in that.

    A card does this work on the host, in phase 1. Here phase 2 does it, in the order of its stream.
    """
    for each in (each for each in (weight, out) if not needs_no_copy(each.spec)):
        raise invalid(f"{each.name} is {describe_view(each.spec)}, but must be contiguous")
    checks.require_supported(call, _WORDS, weight)
    dtype = NIBBLES_OF[weight.dtype]
    checks.require_supported(call, ByChip(f"{dtype.name} {weight.dtype.name}"), out)
    checks.require_format(weight, Format.ND)
    checks.require_format(out, Format.ND, Format.FRACTAL_NZ)
    for each in (weight, out):
        checks.require_rank(each, 2, 3)
    (rows, columns), in_element = weight.shape[-2:], out.dtype.bits // dtype.bits
    if columns % max(in_element, 2):
        raise invalid(f"weight has {columns} columns, but needs a multiple of {max(in_element, 2)}")
    checks.require_shape(out, (*out.shape[:-2], rows, columns // in_element))
    width = _strip_width(call, out) if is_blocked(out) else 0
    if out.size * in_element != weight.size:
        raise undefined(f"weight has shape {list(weight.shape)}, but weightInt4Pack has another batch")
    if weight.is_empty:
        return
    values = _nibbles(call.view(weight))
    if width and (layout := layout_of(weight.shape, Format.FRACTAL_NZ, width)):
        if weight.size > rows * columns and layout.padded != weight.shape:
            raise undefined("the matrices of this batch need padding, for which a card leaves no room between them")
        values = layout.pack(values)
    if width or in_element == 1:
        call.write(call.reinterpret(out, DType.INT4, values.shape), values << 28 >> 28)
    else:
        call.write(out, packed_as(values, DType.INT32).reinterpreted(out.dtype))


def _nibbles(words: Array) -> Array:
    """In the low bits of INT32."""
    if words.dtype is DType.INT32:
        return words
    bits = words.reinterpreted(DType.INT32)
    size = bits >> 22 & 0x1FF  # the exponent, and one bit of fraction
    code = where(size.equals(_HALF), 1, where((size >= _HALF + 2) & (size < _HALF + 8), size - _HALF, 0))
    return where(size.equals(0) | (code > 0), code | bits >> 28 & 8, 0)


def _strip_width(call: Composer, out: Operand) -> int:
    """In values. CANN checks the storage shape of floats only for its number of axes."""
    storage, (rows, columns) = out.spec.storage_shape, out.shape[-2:]
    last = storage[-1] if storage else 0
    width = (32 if last == 32 else 16) if call.chip.is_950 else 64
    wanted = (2 if call.chip.is_950 else 8) if out.dtype is DType.INT32 else max(last, 1) if call.chip.is_950 else 64
    blocks = (-(-columns // wanted), -(-rows // BLOCK_ROWS), BLOCK_ROWS, wanted)
    if len(storage) not in (4, 5) or not columns or (not out.dtype.format and storage[-4:] != blocks):
        raise invalid(f"weightInt4Pack has the storage shape {list(storage)}, but needs 4 or 5 axes of {list(blocks)}")
    return width
