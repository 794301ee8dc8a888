"""aclnnScaledMaskedSoftmax and aclnnTransformBiasRescaleQkv, for attention that is put together from products."""

from aclnn.ir.formulas import exp, where
from aclnn.ops import Composer, Core, Operand, Step, checks, invalid, operator
from aclnn.ops.terms import ByChip, Shape

_SCORES, _MASKS = ByChip("FLOAT FLOAT16 BF16"), ByChip("BOOL")
_KERNELS = ByChip("", from_a2="FLOAT FLOAT16 BF16")
_CHIPS = "an A2, an A3 or a 950"
_MASKED_SCORE = -10000


@operator(
    """ScaledMaskedSoftmax(unchecked Tensor x, unchecked Tensor mask, double scale = 1.0, bool fixedTriuMask = false,
    out unchecked Tensor y)""",
    "nn/scaled_masked_softmax",
    {"x y": _KERNELS, "mask": _MASKS},
    step=Step("ScaledMaskedSoftmaxV2", Core.AICORE),
)
def scaled_masked_softmax(call: Composer, x: Operand, mask: Operand, scale: float, is_fixed: bool, y: Operand) -> None:
    """The softmax of `x * scale` along the last of four axes, with -10,000 for the scores where the mask is true.

    The mask may have 1 for its first two axes. A row has at most 4,096 elements, or 8,192 on the 950.
    """
    checks.require_one_dtype(call, _SCORES, x, y)
    checks.require_supported(call, _MASKS, mask)
    for each in (x, mask):
        checks.require_rank(each, 4)
    checks.require_shape(mask, (*(1 if mask.shape[axis] == 1 else x.shape[axis] for axis in (0, 1)), *x.shape[2:]))
    checks.require_shape(y, x.shape)
    most = 8192 if call.chip.is_950 else 4096
    if not 0 < x.shape[3] <= most:
        raise invalid(f"x has rows of {x.shape[3]}, but {call.chip.name} takes from 1 to {most}")
    if is_fixed:
        raise invalid("fixedTriuMask is true, but must be false")
    checks.require_kernel(call, _KERNELS, _CHIPS)
    if not x.is_empty:
        scores = where(call.read(mask), _MASKED_SCORE, call.read(x) * scale)
        weights = exp(scores - scores.max(-1))
        call.write(y, weights * (1 / weights.sum(-1)))


def _shape(qkv: Operand, heads: int) -> Shape:
    checks.require_rank(qkv, 3)
    batches, tokens, width = qkv.shape
    if heads < 1 or width % (3 * heads) or not width:
        raise invalid(f"qkv has rows of {width}, which do not hold three times numHeads, {heads}, heads")
    return batches, heads, tokens, width // (3 * heads)


@operator(
    """TransformBiasRescaleQkv(Tensor qkv, Tensor qkvBias, int64_t numHeads, out const Tensor qOut,
    out const Tensor kOut, out const Tensor vOut)""",
    "math/transform_bias_rescale_qkv",
    _KERNELS,
    results=lambda qkv, bias, heads: [(qkv.dtype, _shape(qkv, heads))] * 3,
    step=Step("TransformBiasRescaleQkv", Core.AICORE),
)
def transform_bias_rescale_qkv(call: Composer, qkv: Operand, bias: Operand, heads: int, *outputs: Operand) -> None:
    """Adds the bias, splits the rows into queries, keys and values by head, and divides the queries by `sqrt(D)`."""
    checks.require_kernel(call, _KERNELS, _CHIPS)
    checks.require_one_dtype(call, _KERNELS, qkv, bias, *outputs)
    checks.require_plain_format(qkv, bias, *outputs)
    with checks.during_tiling():
        shape = _shape(qkv, heads)
        checks.require_shape(bias, qkv.shape[2:])
    for out in outputs:
        checks.require_shape(out, shape)
    if qkv.is_empty:
        return
    sums = (call.read(qkv) + call.read(bias)).split(2, (3, heads, shape[3]))
    for number, out in enumerate(outputs):
        part = sums.sliced(2, number, number + 1).squeezed(2).moved(2, 1)
        call.write(out, part if number else part * shape[3] ** -0.5)
