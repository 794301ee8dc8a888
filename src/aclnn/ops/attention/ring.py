"""RingAttentionUpdate: joins the attention over two sets of keys."""

from types import SimpleNamespace

from aclnn.ir.array import Array
from aclnn.ir.formulas import exp, iota, maximum, where
from aclnn.ir.structure import take
from aclnn.ops import Composer, Status, checks, invalid
from aclnn.ops.attention import named
from aclnn.ops.attention.named import POSITIVE
from aclnn.ops.attention.sequences import Sequences
from aclnn.ops.cache.updating import Kernel, floats, stored
from aclnn.ops.failures import failing_as, unchecked
from aclnn.ops.rules import require_ranks
from aclnn.ops.terms import ByChip, DType, Format

_VALUES = ByChip("FLOAT FLOAT16 BF16")
_LANES = 8


def _update(call: Composer, given: SimpleNamespace) -> None:
    """The result and the two statistics of attention over two sets of keys, from those over each.

    It needs an A2, an A3 or a 950. In the layout SBH the statistics are [B, N, S, 8]. In TND they are [T, N, 8], but
    lie as FlashAttentionVarLenScore leaves them; the lengths are running sums that start with 0.
    """
    results, layout = (given.prevAttnOut, given.curAttnOut, given.attnOutOut), given.inputLayout
    inputs = given.prevSoftmaxMax, given.prevSoftmaxSum, given.curSoftmaxMax, given.curSoftmaxSum
    statistics, lengths, first = (*inputs, given.softmaxMaxOut, given.softmaxSumOut), given.actualSeqQlen, results[0]
    checks.require_one_dtype(call, _VALUES, *results)
    if not any(x.dtype is DType.FLOAT for x in statistics):
        raise invalid("none of the statistics is DT_FLOAT, but all must be")
    choices = {f"the size of {x.name}": (x.size, POSITIVE) for x in (*results[:2], *inputs)}
    named.require_choices(call, {**choices, "inputLayoutOptional": (layout, ["SBH", "TND"])})
    require_ranks(*((x, 3) for x in results[:2]), *((x, 4 if layout == "SBH" else 3) for x in inputs))
    limits = {"N": (first.shape[1], range(1, 257)), "D": (first.shape[2], range(1, 769))} if layout == "TND" else {}
    named.require_choices(call, {**{f"the last size of {x.name}": (x.shape[-1], [_LANES]) for x in inputs}, **limits})
    with failing_as(Status.ACLNN_ERR_PARAM_NULLPTR):
        named.require_presence(given, "TND", actualSeqQlen=layout == "TND" or None)
    for x in (*results, *statistics):
        if x.spec.format is Format.FRACTAL_NZ:
            raise invalid(f"{x.name} has format FRACTAL_NZ, but must have a plain one")
    heads = inputs[0].shape[1]
    shape = (first.shape[1], heads, first.shape[0], _LANES) if layout == "SBH" else (*first.shape[:2], _LANES)
    with failing_as(Status.ACLNN_ERR_PARAM_NULLPTR):  # as CANN takes a launch that fails
        checks.require_kernel(call, named.FLOAT, named.FROM_A2)
        named.require_choices(call, {"inputSoftmaxOutLayout": (given.inputSoftmaxOutLayout, ["", "SBH", "TND"])})
        forms = [(x, first.dtype, first.shape) for x in results] + [(x, DType.FLOAT, shape) for x in statistics]
        named.require_forms(*forms, (lengths, DType.INT64, lengths and lengths.shape))
    is_by_head = layout == "TND" and given.inputSoftmaxOutLayout != "TND"
    with unchecked():
        sizes = {"H % N": (first.shape[2] % heads, [0])} if layout == "SBH" else {}
        named.require_choices(call, {"the count of lengths": (lengths.size, POSITIVE)} if is_by_head else sizes)
    Kernel(call, "RingAttentionUpdate", *results[:2], *inputs, lengths)
    peak = maximum(stored(inputs[0]), stored(inputs[2]))
    shares = [stored(total) * exp(stored(own) - peak) for own, total in (inputs[:2], inputs[2:])]
    total = shares[0] + shares[1]
    factors = [(share / total).sliced(-1, 0, 1).stored() for share in shares]
    if layout == "SBH":
        factors = [x.moved(2, 0) for x in factors]
    elif is_by_head:
        places = _places(stored(lengths).reshape((lengths.size,)), first.shape[0], heads)
        factors = [take(x.reshape((x.size, 1)), 0, places).stored() for x in factors]
    old, new = (floats(x).split(2, (heads, x.shape[2] // heads)) if layout == "SBH" else floats(x) for x in results[:2])
    call.write(given.attnOutOut, old * factors[0] + new * factors[1])
    call.write(given.softmaxMaxOut, peak)
    call.write(given.softmaxSumOut, total)


def _places(ends: Array, count: int, heads: int) -> Array:
    """Of each token's and head's statistic, where each sequence has all of one head before the next."""
    sequences = Sequences.of_ends(ends)
    tokens, head = sequences.tokens(count), iota((1, heads), 1)
    start, length = (tokens.of_owners(x).unsqueezed(1) for x in sequences)
    own = start * heads + head * length + tokens.positions.unsqueezed(1)
    return where(tokens.is_real.unsqueezed(1), own, iota((count, 1), 0) * heads + head).stored()


_IN = """Tensor prevAttnOut, Tensor prevSoftmaxMax, Tensor prevSoftmaxSum, Tensor curAttnOut, Tensor curSoftmaxMax,
    Tensor curSoftmaxSum, Tensor? actualSeqQlenOptional, mut char* inputLayoutOptional = "SBH\""""
_V2 = "RingAttentionUpdate, whose statistics in TND lie as [T, N, 8] if `inputSoftmaxOutLayout` is TND."
for _version, _more, _doc in (("", "", ""), ("V2", 'mut char* inputSoftmaxOutLayout = "",', _V2)):
    named.declare(
        f"""RingAttentionUpdate{_version}({_IN}, {_more} out const Tensor attnOutOut, out const Tensor softmaxMaxOut,
        out const Tensor softmaxSumOut)""",
        "ring_attention_update",
        {"prevAttnOut curAttnOut attnOutOut": ByChip("", from_a2="FLOAT FLOAT16 BF16")},
        _update,
        lambda given: [(x.dtype, x.shape) for x in (given.prevAttnOut, given.prevSoftmaxMax, given.prevSoftmaxSum)],
        _doc,
        {"inputSoftmaxOutLayout": ""},
    )
