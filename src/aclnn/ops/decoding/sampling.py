"""Top-k, top-p and min-p: choosing among the likeliest tokens."""

import math
from typing import NamedTuple

from aclnn.ir.array import Array, full
from aclnn.ir.composites.sorting import Sort
from aclnn.ir.formulas import exp, iota, minimum, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import gather, scatter
from aclnn.level0 import moves
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, invalid, operator, undefined
from aclnn.ops.cache.updating import Kernel, floats, stored
from aclnn.ops.failures import fails_unnoticed, lacks_kernel
from aclnn.ops.reduction import sort_routes
from aclnn.ops.reduction.extremes import first_place
from aclnn.ops.terms import FLOAT_ALONE, ByChip, DType, Format

_FILTERED, _COUNTS, _TOKENS = ByChip("FLOAT FLOAT16 BF16"), ByChip("INT32"), ByChip("INT64")
_SAMPLED, _HALVES = (
    ByChip("", from_a2="FLOAT FLOAT16 BF16"),
    ByChip("", from_a2="FLOAT16 BF16", not_on_950="FLOAT16 BF16"),
)
_FILTER = Step("ApplyTopKTopPWithSorted", Core.AICORE)
_OPTIONS = "double eps = 1e-8, bool isNeedLogits = false, int64_t topKGuess = 32"
_OUTPUTS = "out const Tensor logitsSelectIdx, out const Tensor logitsTopKPSelect"
_LARGEST_K, _K_STEP, _LARGEST_VOCABULARY = 1024, 8, 1 << 20


@operator(
    "ApplyTopKTopP(Tensor logits, Tensor? p, Tensor? k, out Tensor out)",
    "nn/apply_top_k_top_p",
    {"logits p out": _FILTERED, "k": _COUNTS},
    step=None,
)
def apply_top_k_top_p(call: Composer, logits: Operand, p: Operand | None, k: Operand | None, out: Operand) -> None:
    """Each row of `logits`, with minus infinity for all but its `k` largest, and then for the unlikeliest `1 - p`.

    Values that equal the `k`-th stay, and a `k` outside the row keeps all. The largest always stays; of equal values,
    top-p keeps the later ones. The chips before A2 have no kernel, which phase 1 does not say and `aclnn check` does.
    """
    checks.require_one_dtype(call, _FILTERED, logits, *filter(None, (p, out)))
    checks.require_supported(call, _COUNTS, *filter(None, [k]))
    checks.require_rank(logits, 2)
    for x in (given := list(filter(None, (out, p, k)))):
        checks.require_shape(x, logits.shape if x is out else logits.shape[:1])
    for x in (logits, *given):
        checks.require_format(x, Format.ND)
    if logits.is_empty:
        return
    rows, *limits = (moves.contiguous(call, x) for x in (logits, *given[1:]))
    if (width := logits.shape[1]) == 1:
        return call.write(out, stored(logits), made=rows)
    made = call.record(_FILTER, *sort_routes.sort(call, rows, is_stable_ascending=True), *limits, rows)
    if call.chip.is_before_a2:
        return lacks_kernel(call, _FILTER.name, logits.dtype)
    if not limits:
        return fails_unnoticed(call, "p and k are both null, which the tiling refuses")
    rising, order = Sort(stored(logits), 1, False).results()
    values, rising = floats(logits), rising.stored().to(DType.FLOAT)
    least = full((1, 1), -math.inf, DType.FLOAT)
    if k:
        counts = _column(k).to(DType.INT64)
        least = where((counts > 0) & (counts < width), gather(rising, 1, width - counts), least).stored()
    is_dropped = values < least
    if p:
        totals = _softmax(rising, ~(rising < least)).scan(Op.ADD, 1).stored()
        cut = minimum((totals <= 1 - _column(p).to(DType.FLOAT)).to(DType.INT32).sum(1), width - 1).stored()
        value, place = (gather(each, 1, cut).stored() for each in (rising, order))
        is_dropped |= (values < value) | (values.equals(value) & (iota(logits.shape, 1) < place))
    call.write(out, where(is_dropped, -math.inf, values).to(out.dtype), made=made)


class _Limits(NamedTuple):
    k: Operand
    p: Operand
    least: Operand | None
    largest_k: int
    are_logits: bool


class _Candidates(NamedTuple):
    """A row is in falling order if anything but min-p limits it, and otherwise as it was given."""

    tokens: Array
    values: Array
    chances: Array
    is_kept: Array
    ranks: Array  # among those that are kept


def _sample_results(logits: Operand, *others: object) -> Results:
    whole = logits.shape
    return [(DType.INT64, whole[:1]), (DType.FLOAT, whole), (DType.INT64, whole), (DType.FLOAT, whole)]


@operator(
    f"TopKTopPSampleV2(Tensor logits, Tensor topK, Tensor topP, Tensor? q, Tensor? minPs, {_OPTIONS}, "
    f"int64_t ksMax = 1024, bool inputIsLogits = true, bool isNeedSampleResult = false, {_OUTPUTS}, "
    "out const Tensor logitsIdx, out const Tensor logitsSortMasked)",
    "nn/top_k_top_p_sample_v2",
    {
        "logits topP minPs": _SAMPLED,
        "topK": _COUNTS,
        "q logitsTopKPSelect logitsSortMasked": FLOAT_ALONE,
        "logitsSelectIdx logitsIdx": _TOKENS,
    },
    results=_sample_results,
    step=None,
)
def sample_v2(
    call: Composer,
    logits: Operand,
    k: Operand,
    p: Operand,
    noise: Operand | None,
    least: Operand | None,
    epsilon: float,
    gives_logits: bool,
    guess: int,
    largest_k: int,
    are_logits: bool,
    gives_candidates: bool,
    chosen: Operand,
    kept: Operand,
    tokens: Operand,
    chances: Operand,
) -> None:
    """TopKTopPSample, which then also drops what is less likely than `minPs` times the likeliest.

    `ksMax`, rounded up to a multiple of 8, lowers the largest `topK` that counts. Without `inputIsLogits`, the rows are
    probabilities already, and 0 stands for what was dropped. `isNeedSampleResult` chooses nothing: it gives the
    probabilities that remain, and their tokens, at the front of rows of zeros.
    """
    checks.require_kernel(call, _SAMPLED, "an A2 or later")
    checks.require_one_dtype(call, _SAMPLED, logits, p, *filter(None, [least]))
    _check_dtypes(call, k, [chosen, tokens], [noise, kept, chances])
    largest_k = min(-(-(largest_k % 2**32) // _K_STEP) * _K_STEP, _LARGEST_K)
    limits, whole = _Limits(k, p, least, largest_k, are_logits), [noise, kept if gives_logits else None]
    with checks.during_tiling():
        _check_shapes(
            logits, [k, p, least, None if gives_candidates else chosen], whole + [tokens, chances] * gives_candidates
        )
        if noise and gives_candidates:
            raise invalid("isNeedSampleResult is true, so q must be null")
    candidates = _candidates(call, "TopKTopPSampleV2", logits, limits, noise)
    if gives_logits:
        call.write(kept, _in_place(candidates, -math.inf if are_logits else 0))
    if not gives_candidates:
        return call.write(chosen, _choice(candidates, noise, epsilon))
    for out, values in ((tokens, candidates.tokens), (chances, candidates.chances)):
        call.write(out, scatter(full(out.shape, 0, out.dtype), 1, candidates.ranks, values, keep=candidates.is_kept))


@operator(
    f"TopKTopPSample(Tensor logits, Tensor topK, Tensor topP, Tensor? q, {_OPTIONS}, {_OUTPUTS})",
    "nn/top_k_top_p_sample",
    {"logits topP": _HALVES, "topK": _COUNTS, "q logitsTopKPSelect": FLOAT_ALONE, "logitsSelectIdx": _TOKENS},
    results=lambda *arguments: _sample_results(*arguments)[:2],
    step=None,
)
def sample(
    call: Composer,
    logits: Operand,
    k: Operand,
    p: Operand,
    noise: Operand | None,
    epsilon: float,
    gives_logits: bool,
    guess: int,
    chosen: Operand,
    kept: Operand,
) -> None:
    """Chooses a token for each row: of its `topK` largest, the fewest whose probability reaches `topP` take part.

    The winner has the largest probability over `abs(q) + eps`, where the candidates take the front of a row of `q` in
    falling order; or in their own, if neither limit applies. A `topK` outside 1 to 1024, or a `topP` of 1, is no limit.
    `isNeedLogits` also gives the logits, with minus infinity for the others. `topKGuess` changes nothing.
    """
    checks.require_kernel(call, _HALVES, "an A2 or an A3")
    checks.require_one_dtype(call, _HALVES, logits, p)
    _check_dtypes(call, k, [chosen], [noise, kept])
    with checks.during_tiling():
        _check_shapes(logits, [k, p, chosen], [noise, kept])
    candidates = _candidates(call, "TopKTopPSample", logits, _Limits(k, p, None, _LARGEST_K, True), noise)
    if gives_logits:
        call.write(kept, _in_place(candidates, -math.inf))
    call.write(chosen, _choice(candidates, noise, epsilon))


def _check_dtypes(call: Composer, k: Operand, tokens: list[Operand | None], reals: list[Operand | None]) -> None:
    for dtypes, operands in ((_COUNTS, [k]), (_TOKENS, tokens), (FLOAT_ALONE, reals)):
        checks.require_supported(call, dtypes, *filter(None, operands))


def _check_shapes(logits: Operand, by_row: list[Operand | None], whole: list[Operand | None]) -> None:
    if logits.rank < 2 or logits.shape[1] > _LARGEST_VOCABULARY:
        raise invalid(f"logits has shape {list(logits.shape)}, but must have rows of at most {_LARGEST_VOCABULARY}")
    if logits.rank > 2 or logits.is_empty:
        raise undefined(f"logits has shape {list(logits.shape)}, but the kernel is for a matrix that is not empty")
    for operands, shape in ((by_row, logits.shape[:1]), (whole, logits.shape)):
        for x in filter(None, operands):
            checks.require_shape(x, shape)


def _column(x: Operand) -> Array:
    return stored(x).unsqueezed(1)


def _softmax(values: Array, counts: Array) -> Array:
    """Over the elements that count, among which is the largest."""
    weights = where(counts, exp(values - values.max(1)), 0)
    return (weights / weights.sum(1)).stored()


def _candidates(call: Composer, name: str, logits: Operand, limits: _Limits, noise: Operand | None) -> _Candidates:
    Kernel(call, name, logits, limits.k, limits.p, noise, limits.least)
    places, k, p = iota(logits.shape, 1), _column(limits.k).to(DType.INT64), _column(limits.p).to(DType.FLOAT)
    least = _column(limits.least).to(DType.FLOAT) if limits.least else full((1, 1), 0, DType.FLOAT)
    has_k, has_p = (k > 0) & (k <= min(limits.largest_k, logits.shape[1])), p < 1
    _, falling = Sort(stored(logits), 1, True).results()
    tokens = where(has_k | has_p | (least >= 1), falling, places).stored()
    values, is_kept = gather(stored(logits), 1, tokens).to(DType.FLOAT).stored(), ~has_k | (places < k)
    chances = _softmax(values, is_kept) if limits.are_logits else values
    is_kept &= ~has_p | (chances.scan(Op.ADD, 1) - chances < p) | places.equals(0)
    if limits.are_logits:
        chances = where(p <= 0, 1, chances)
    if not limits.least:
        return _Candidates(tokens, values, chances, is_kept.stored(), places)
    is_likely = (least <= 0) | ((least < 1) & (chances >= chances.max(1) * least)) | ((least >= 1) & places.equals(0))
    is_kept = (is_kept & is_likely).stored()
    return _Candidates(tokens, values, chances, is_kept, is_kept.to(DType.INT32).scan(Op.ADD, 1).stored() - 1)


def _in_place(candidates: _Candidates, dropped: float) -> Array:
    tokens, values, _, is_kept, _ = candidates
    return scatter(full(values.shape, dropped, DType.FLOAT), 1, tokens, values, keep=is_kept)


def _choice(candidates: _Candidates, noise: Operand | None, epsilon: float) -> Array:
    scores = candidates.chances
    if noise:
        scores /= abs(gather(stored(noise), 1, candidates.ranks)) + epsilon
    scores = where(candidates.is_kept, scores, -math.inf).stored()
    return gather(candidates.tokens, 1, first_place(scores, scores.max(1), 1).stored())
