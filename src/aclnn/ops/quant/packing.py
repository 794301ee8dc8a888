"""aclnnTransQuantParamV2, which packs the scales of an integer product."""

from aclnn.ir.formulas import maximum, minimum, round_to_even
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, invalid, operator, unsupported
from aclnn.ops.quant.scaling import OFFSET_PLACE, PACKED, SCALE_BITS
from aclnn.ops.terms import ByChip, DType, Format

_FLOAT, _WORDS, _ON_CHIPS = ByChip("FLOAT"), ByChip(PACKED), ByChip("", on_310p="FLOAT", from_a2="FLOAT")
_IS_SIGNED = 1 << 46


def _results(scale: Operand, offset: Operand | None) -> Results:
    return [(DType.UINT64, offset.shape if offset and offset.size > scale.size else scale.shape)]


@operator(
    "TransQuantParamV2(Tensor scale, Tensor? offset, const out Tensor out)",
    "nn/trans_quant_param_v2",
    {"scale offset": _FLOAT, "out": _WORDS},
    results=_results,
    step=Step("TransQuantParamV2", Core.AICORE),
)
def pack(call: Composer, scale: Operand, offset: Operand | None, out: Operand) -> None:
    """Packs each scale, cut to its top 19 bits, with its offset, rounded and clamped to 9 bits, into 64 bits.

    An INT64 `out` becomes UINT64. One that has another shape than the longer input is not implemented, nor are
    matrices whose lengths do not broadcast.
    """
    given = [scale, *filter(None, [offset])]
    checks.require_supported(call, _FLOAT, *given)
    checks.require_supported(call, _WORDS, out)
    for each in (*given, out):
        checks.require_format(each, Format.ND)
    for each in given:
        is_row = each.rank == 1 or (each.rank == 2 and (each.shape[0] == 1 or (each is scale and call.chip.is_950)))
        if each.is_empty or not is_row:
            raise invalid(f"{each.name} has shape {list(each.shape)}, but must be one row, and not empty")
    if offset and offset.rank == 1 and 1 != scale.shape[0] != offset.size != 1:
        raise invalid(f"scale has shape {list(scale.shape)}, but offset has {offset.size} elements")
    checks.require_kernel(call, _ON_CHIPS, "a 310P, an A2 or a later chip")
    longer = max(given, key=lambda each: each.size)
    if out.shape != longer.shape or any(each.size not in (1, out.size) for each in given):
        raise unsupported("these shapes of scale, offset and out")
    if out.dtype is DType.INT64:
        call.relabelled[out.slot] = out.spec._replace(dtype=DType.UINT64)
    words = call.read(scale).reinterpreted(DType.INT32).to(DType.INT64) & SCALE_BITS | _IS_SIGNED
    if offset:
        steps = minimum(maximum(round_to_even(call.read(offset)), -256), 255).to(DType.INT64)
        words = words.reshape([scale.size]) | (steps.reshape([offset.size]) & 0x1FF) << OFFSET_PLACE
    call.write(out, words)
