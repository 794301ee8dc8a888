"""aclnnApplyRotaryPosEmb: queries and keys at once, in place."""

from aclnn.ir.array import Array
from aclnn.ops import Composer, Operand, checks, invalid, operator
from aclnn.ops.cache.updating import Kernel, floats, stored
from aclnn.ops.failures import unchecked
from aclnn.ops.rotary.pairs import Mode, in_pairs, rotated
from aclnn.ops.terms import ByChip, Chip, DType, resized

_VALUES = ByChip("FLOAT FLOAT16", from_a2="BF16", not_on_310b="FLOAT FLOAT16")
_TENSORS = "inout Tensor queryRef, inout Tensor keyRef, Tensor cos, Tensor sin, int64_t layout = 1"
_LAYOUTS = {1: "BSND", 2: "SBND", 3: "BNSD", 4: "TND"}
_MODES = {"half": Mode.HALF, "interleave": Mode.INTERLEAVE, "quarter": Mode.QUARTER}
_LARGEST_HEAD_ON_950 = 1024


@operator(
    f'ApplyRotaryPosEmbV2({_TENSORS}, mut char*? rotaryMode = "half")',
    "transformer/apply_rotary_pos_emb_v2",
    _VALUES,
    step=None,
)
def apply_rotary_v2(
    call: Composer, query: Operand, key: Operand, cos: Operand, sin: Operand, layout: int, mode_name: str | None
) -> None:
    """RotaryPositionEmbedding of queries and keys, in place. Only as much of each head as `cos` covers is rotated.

    `layout` 1 is BSND, 2 SBND, 3 BNSD and 4 TND, and `rotaryMode` "half", "interleave" or "quarter". The chips before
    the 950 have only BSND and TND, heads of 64 or 128 elements, and room for a limited number of them. They compute
    "half" whatever `rotaryMode` says, which `aclnn check` reports. They round each FLOAT16 product, and BF16 sums away
    from zero on a tie. The 950's limits rest on the documentation.
    """
    checks.require_kernel(call, _VALUES, "a 310P, a 910A or a later chip")
    checks.require_one_dtype(call, _VALUES, query, key, cos, sin)
    checks.require_plain_format(query, key, cos, sin)
    if query.is_empty and key.is_empty:
        return
    with checks.during_tiling():
        mode = _mode_taken(call, mode_name or "half")
        _check_shapes(call.chip, query, key, cos, sin, layout)
        if call.chip.is_950:
            _check_sizes_on_950(query, cos, mode)
        else:
            _check_sizes_before_950(call.chip, query, key, cos)
    with unchecked():
        checks.require_shape(key, (*key.shape[:-1], query.shape[-1]))
    kernel, dtype, is_950 = Kernel(call, "ApplyRotaryPosEmb", query, key, cos, sin), query.dtype, call.chip.is_950

    def narrow(product: Array) -> Array:
        return call.round(product, dtype).to(DType.FLOAT) if dtype is DType.FLOAT16 and not is_950 else product

    def finish(total: Array) -> Array:
        if dtype is DType.BF16 and not is_950:
            total = (total.reinterpreted(DType.INT32) + 0x8000 & -0x10000).reinterpreted(DType.FLOAT)
        return call.round(total, dtype)

    for x in (query, key):
        if not (x.is_empty or cos.is_empty):
            part = stored(x).sliced(-1, 0, cos.shape[-1])
            result = rotated(part.to(DType.FLOAT), floats(cos), floats(sin), mode, finish, narrow)
            kernel.write(x, in_pairs(part, mode), result)


@operator(f"ApplyRotaryPosEmb({_TENSORS})", "transformer/apply_rotary_pos_emb", _VALUES, step=None)
def apply_rotary(call: Composer, query: Operand, key: Operand, cos: Operand, sin: Operand, layout: int) -> None:
    """ApplyRotaryPosEmbV2 with the mode "half"."""
    apply_rotary_v2.compose(call, query, key, cos, sin, layout, "half")


def _mode_taken(call: Composer, name: str) -> Mode:
    if not call.chip.is_950:
        if name != "half":
            call.depart(f"rotaryMode is {name!r}, which {call.chip.name} lacks: it computes 'half' instead")
        return Mode.HALF
    if name not in _MODES:
        raise invalid(f"rotaryMode is {name!r}, but must be one of {', '.join(_MODES)}")
    return _MODES[name]


def _check_shapes(chip: Chip, query: Operand, key: Operand, cos: Operand, sin: Operand, layout: int) -> None:
    if layout not in (taken := _LAYOUTS if chip.is_950 else (1, 4)):
        raise invalid(f"layout is {layout}; {chip.name} takes {', '.join(f'{n} ({_LAYOUTS[n]})' for n in taken)}")
    axes = _LAYOUTS[layout]
    for x in (query, key, cos):
        checks.require_rank(x, len(axes))
    checks.require_shape(sin, cos.shape)
    heads, outer = axes.index("N"), query.shape[:-1]
    checks.require_shape(key, (*resized(outer, heads, key.shape[heads]), (query if chip.is_950 else key).shape[-1]))
    if chip.is_950 and "B" in axes and cos.shape[axes.index("B")] == 1:
        outer = resized(outer, axes.index("B"), 1)
    checks.require_shape(cos, (*resized(outer, heads, 1), cos.shape[-1]))


def _check_sizes_on_950(query: Operand, cos: Operand, mode: Mode) -> None:
    size, turned = query.shape[-1], cos.shape[-1]
    if not turned <= size <= _LARGEST_HEAD_ON_950 or turned % mode.step:
        wanted = f"a multiple of {mode.step}, and at most the head's size, which is at most {_LARGEST_HEAD_ON_950}"
        raise invalid(f"a head has {size} elements and cos {turned}, but the latter must be {wanted}")


def _check_sizes_before_950(chip: Chip, query: Operand, key: Operand, cos: Operand) -> None:
    size, turned = query.shape[-1], cos.shape[-1]
    if (size, turned) not in ((64, 64), (128, 64), (128, 128)) or query.is_empty or key.is_empty:
        raise invalid(f"a head has {size} elements and cos {turned}; {chip.name} needs 64 or 128, and no empty tensor")
    width = query.dtype.bits // 8
    is_widened = query.dtype is DType.BF16
    heads = query.shape[-2] + key.shape[-2]
    head_bytes, angle_bytes = heads * size * (4 if is_widened else width), turned * width
    needed = 4 * head_bytes + (6 if is_widened else 2) * angle_bytes
    if cos.size // turned > (chip.vector_cores if chip.is_a2_or_a3 else chip.cube_cores):  # several tokens on a core
        needed += head_bytes + 2 * angle_bytes
    if needed > (room := (192 if chip.is_a2_or_a3 else 256) * 1024):
        raise invalid(f"a token's {heads} heads need {needed} bytes of a core's buffer; {chip.name} has {room}")
