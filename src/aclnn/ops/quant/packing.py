"""aclnnTransQuantParamV2 and V3, which pack the scales of an integer product."""

from aclnn.ir.array import Array
from aclnn.ir.formulas import maximum, minimum, round_to_even, where
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, invalid, operator, undefined
from aclnn.ops.quant.scaling import OFFSET_PLACE, PACKED, SCALE_BITS
from aclnn.ops.terms import FLOAT_ALONE, ByChip, DType, Format

_WORDS, _ON_CHIPS = ByChip(PACKED), ByChip("", on_310p="FLOAT", from_a2="FLOAT")
IS_SIGNED = 1 << 46


def _results(scale: Operand, offset: Operand | None, *others: object) -> Results:
    return [(DType.UINT64, offset.shape if offset and offset.size > scale.size else scale.shape)]


@operator(
    "TransQuantParamV3(Tensor scale, Tensor? offset, int64_t roundMode = 0, const out Tensor out)",
    "nn/trans_quant_param_v3",
    {"scale offset": FLOAT_ALONE, "out": _WORDS},
    results=_results,
    step=Step("TransQuantParamV2", Core.AICORE),
)
def pack(call: Composer, scale: Operand, offset: Operand | None, mode: int, out: Operand) -> None:
    """Packs each scale, cut to its top 19 bits, with its offset, rounded and clamped to 9 bits, into 64 bits.

    `roundMode` 1 rounds the scale to the nearest, and a subnormal one to zero. An INT64 `out` becomes UINT64.
    """
    given = [scale, *filter(None, [offset])]
    checks.require_supported(call, FLOAT_ALONE, *given)
    checks.require_supported(call, _WORDS, out)
    for each in (*given, out):
        checks.require_format(each, Format.ND)
    for each in given:
        is_row = each.rank == 1 or (each.rank == 2 and (each.shape[0] == 1 or (each is scale and call.chip.is_950)))
        if each.is_empty or not is_row:
            raise invalid(f"{each.name} has shape {list(each.shape)}, but must be one row, and not empty")
    if offset and offset.rank == 1 and 1 != scale.shape[0] != offset.size != 1:
        raise invalid(f"scale has shape {list(scale.shape)}, but offset has {offset.size} elements")
    if mode not in (0, 1):
        raise invalid(f"roundMode is {mode}, but must be 0 or 1")
    checks.require_kernel(call, _ON_CHIPS, "a 310P, an A2 or a later chip")
    sizes = [each.size for each in given]
    if out.size != max(sizes) or not set(sizes) <= {1, out.size}:
        raise undefined(f"the inputs have {sizes} elements, and out has {out.size}")
    if out.dtype is DType.INT64:
        call.relabelled[out.slot] = out.spec._replace(dtype=DType.UINT64)
    bits = call.read(scale).reinterpreted(DType.INT32).to(DType.INT64)
    words = (_rounded(bits) if mode else bits) & SCALE_BITS | IS_SIGNED
    if offset:
        steps = minimum(maximum(round_to_even(call.read(offset)), -256), 255).to(DType.INT64)
        words = words.reshape([scale.size]) | (steps.reshape([offset.size]) & 0x1FF) << OFFSET_PLACE
    call.write(out, words)


def _rounded(bits: Array) -> Array:
    """With the carry that rounds the top 19 bits of a FLOAT, ties to even."""
    exponent = bits >> 23 & 255
    carried = where(exponent.equals(255), bits, bits + 0xFFF + (bits >> 13 & 1))
    return where(exponent.equals(0), bits & 1 << 31, carried)


@operator(
    "TransQuantParamV2(Tensor scale, Tensor? offset, const out Tensor out)",
    "nn/trans_quant_param_v2",
    {"scale offset": FLOAT_ALONE, "out": _WORDS},
    results=_results,
    step=pack.step,
)
def pack_truncated(call: Composer, scale: Operand, offset: Operand | None, out: Operand) -> None:
    """Packs each scale, cut to its top 19 bits, with its offset: `aclnnTransQuantParamV3` with `roundMode` 0."""
    pack.compose(call, scale, offset, 0, out)
