"""aclnnCtcLoss and its gradient: sums over all paths through a target, with one pass for each step in time.

A path's states are the target's labels with a blank before, between and after them.
"""

import math
from functools import reduce
from itertools import accumulate
from operator import add

from aclnn.ir.array import Array, full
from aclnn.ir.formulas import exp, iota, log, maximum, minimum, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import concatenate, gather, integers, padded, scatter, take
from aclnn.ops import Composer, Core, Operand, Results, Step, checks, invalid, operator, undefined, unsupported
from aclnn.ops.terms import INDICES, ByChip, Chip, DType, Family, Shape, log_name

_SCORES = ByChip("FLOAT DOUBLE", from_a2="FLOAT16 BF16")
_TARGETS = ByChip("INT32 INT64 BOOL FLOAT FLOAT16")
_MOST_SAMPLES, _MOST_CLASSES, _MOST_LABELS = 8180, 200000, 1000  # of the A2's and A3's own kernel
_MOST_SAMPLES_BACKWARD = 10000
_MOST_STEPS = 16384  # each is a pass of the program, which phase 1 has to make
_NEVER = -math.inf


class _Lattice:
    """In DOUBLE, since the logarithms grow with time while their differences matter.

    Arrays are [time, sample, state].
    """

    def __init__(self, call: Composer, x: Operand, targets: Operand, times: Shape, lengths: Shape, blank: int) -> None:
        steps, samples, states = x.shape[0], len(times), 2 * max(lengths) + 1
        self.scores = call.read(x).reshape((steps, samples, x.shape[-1])).to(DType.DOUBLE)
        self.times, self.last = integers(times).reshape((1, samples, 1)), 2 * integers(lengths).reshape((1, samples, 1))
        self.longest_time = max(1, *times)
        if self.longest_time > _MOST_STEPS:
            raise unsupported(f"an input length above {_MOST_STEPS:,}")
        self.state = iota((1, samples, states), 2)
        labels = full(self.state.shape, blank, DType.INT64)
        listed = call.read(targets, _index_dtype(call, targets)).to(DType.INT64)
        if not targets.is_empty:
            starts = accumulate(lengths[:-1] if targets.rank == 1 else [targets.shape[1]] * (samples - 1), initial=0)
            places = integers(list(starts)).reshape((1, samples, 1)) + (self.state >> 1)
            is_label = (self.state & 1).equals(1) & (self.state < self.last)
            labels = where(is_label, take(listed.reshape((targets.size,)), 0, places), labels)
        self.labels = labels.stored()
        is_class = (self.labels >= 0) & (self.labels < x.shape[-1])
        emitted = where(is_class, gather(self.scores, 2, self.labels), math.nan)
        self.is_live = (iota((steps, 1, 1), 0) < self.times) & (self.state <= self.last)
        self.emitted = where(self.is_live, emitted, _NEVER).stored()

    def sweep(self, direction: int) -> Array:
        """The logarithm of the chance of all paths to each state from the start (1), or from it to the end (-1)."""
        steps, _, states = self.emitted.shape
        begins = self.state <= 1 if direction > 0 else self.state >= self.last - 1
        first = full((), 0, DType.INT64) if direction > 0 else self.times - 1
        near, far = (self.state - direction * distance for distance in (1, 2))
        has_near = (near >= 0) & (near < states)
        may_skip = ((far >= 0) & (far < states) & gather(self.labels, 2, far).differs(self.labels)).stored()
        rows = [full(self.state.shape, _NEVER, DType.DOUBLE).stored()]
        for step in range(self.longest_time)[::direction]:
            moved = (
                where(may, gather(rows[-1], 2, source), _NEVER) for may, source in ((has_near, near), (may_skip, far))
            )
            arrived = where(
                first.equals(step), where(begins, full((), 0, DType.DOUBLE), _NEVER), _joined(rows[-1], *moved)
            )
            rows.append((arrived + self.emitted.sliced(0, step, step + 1)).stored())
        swept = concatenate(rows[1:], 0).stored().sliced(0, None, None, direction)
        return swept if steps == self.longest_time else padded(swept, 0, 0, steps - self.longest_time, _NEVER)

    def likelihood(self, forward: Array) -> Array:
        final = gather(forward, 0, self.times - 1)
        ends = _joined(gather(final, 2, self.last), where(self.last > 0, gather(final, 2, self.last - 1), _NEVER))
        return where(self.times > 0, ends, where(self.last > 0, _NEVER, full((), 0, DType.DOUBLE))).stored()


def _joined(*logarithms: Array) -> Array:
    largest = reduce(maximum, logarithms)
    shift = where(largest.equals(_NEVER), 0, largest)
    return shift + log(reduce(add, (exp(each - shift) for each in logarithms)))


def _check_inputs(call: Composer, x: Operand, targets: Operand, times: Shape, lengths: Shape, blank: int) -> None:
    checks.require_rank(targets, 1, 2)
    samples, classes, longest = x.shape[1] if x.rank == 3 else 1, x.shape[-1], max((0, *lengths))
    if x.shape[0] == 0 or not 0 <= blank < classes:
        raise invalid(f"logProbs has shape {list(x.shape)}, but must have a step, and the class of blank, {blank}")
    if not len(times) == len(lengths) == samples or max(times, default=0) > x.shape[0]:
        raise invalid(f"the lengths must be one for each of {samples} samples, and no input longer than {x.shape[0]}")
    if targets.rank == 1:
        checks.require_shape(targets, (sum(lengths),))
    elif targets.shape[0] != samples or targets.shape[1] < longest:
        raise invalid(f"targets has shape {list(targets.shape)}, but must have {samples} rows of at least {longest}")
    checks.require_supported(call, _TARGETS, targets)


def _check_sizes(call: Composer, x: Operand, forward: Operand, lengths: Shape) -> None:
    """Without an axis for the samples, CANN takes the classes for them."""
    classes, labels = x.shape[2] if x.rank == 3 else 0, (forward.shape[2] - 1) // 2
    is_large = x.shape[1] > _MOST_SAMPLES or classes > _MOST_CLASSES or labels > _MOST_LABELS
    if is_large and x.dtype.bits == 16 and call.chip.is_a2_or_a3:
        raise invalid(f"of {log_name(x.dtype)}, {call.chip.name} takes 8180 samples, 200000 classes and 1000 labels")
    if min((0, *lengths)) < 0:
        raise undefined("a length is negative")


def _index_dtype(call: Composer, targets: Operand) -> DType:
    return targets.dtype if targets.dtype in INDICES[call.chip] else DType.INT64


def _step(call: Composer, x: Operand, targets: Operand, forward: Operand, most_samples: int, suffix: str = "") -> Step:
    chip, labels = call.chip, (forward.shape[2] - 1) // 2
    samples, steps, classes = forward.shape[0], x.shape[0], x.shape[-1]
    general = Step(f"CTCLossV2{suffix}", Core.AICORE)
    if targets.is_empty or x.dtype is DType.DOUBLE or chip.is_950:
        return general.only_if(not targets.is_empty and x.dtype is not DType.DOUBLE)
    if labels <= _MOST_LABELS and classes <= _MOST_CLASSES and samples <= most_samples and not chip.is_before_a2:
        return Step(f"CTCLossV3{suffix}", Core.AICORE)
    # The older kernel holds a sample's data, and a few numbers for each sample, in a core's own memory.
    room, index = (254 if chip.family is Family.ASCEND910 else 190) * 1024, _index_dtype(call, targets).bits // 8
    needed = max(classes * 329 // 16 + steps * index + labels * (96 + index), samples * (index + 4))
    return general.only_if(x.dtype is DType.FLOAT and labels <= _MOST_LABELS and needed < room)


def _results(x: Operand, targets: Operand, times: Shape, lengths: Shape, *others: object, chip: Chip) -> Results:
    return [(x.dtype, x.shape[1:-1]), (x.dtype, (len(times), x.shape[0], _width(chip, lengths)))]


def _width(chip: Chip, lengths: Shape) -> int:
    states = 2 * max((0, *lengths)) + 1
    return states if chip.is_950 else (states + 7) // 8 * 8


@operator(
    "CtcLoss(Tensor logProbs, Tensor targets, IntArray inputLengths, IntArray targetlengths, int64_t blank = 0, "
    "bool zeroInfinity = false, out Tensor negLogLikelihoodOut, out Tensor logAlphaOut)",
    "nn/ctc_loss",
    {"logProbs negLogLikelihoodOut logAlphaOut": _SCORES, "targets": _TARGETS},
    results=_results,
    step=None,
)
def ctc_loss(
    call: Composer,
    x: Operand,
    targets: Operand,
    times: Shape,
    lengths: Shape,
    blank: int,
    zeroes_infinity: bool,
    out: Operand,
    forward_out: Operand,
) -> None:
    """The connectionist temporal classification loss of each sample in `logProbs` [T, N, C].

    `logAlphaOut` is [N, T, 2 * S + 1] for the longest target S; before the 950 its last size is rounded up to a
    multiple of 8. As in PyTorch's `_ctc_loss`, `zeroInfinity` bears only on the gradient. A label that is no class
    gives NaN. Not implemented: an input length above 16,384.
    """
    checks.require_rank(x, 2, 3)
    checks.require_one_dtype(call, _SCORES, x, out, forward_out)
    _check_inputs(call, x, targets, times, lengths, blank)
    checks.require_shape(out, x.shape[1:-1])
    checks.require_shape(forward_out, (len(times), x.shape[0], _width(call.chip, lengths)))
    _check_sizes(call, x, forward_out, (*times, *lengths))
    if times:
        lattice = _Lattice(call, x, targets, times, lengths, blank)
        forward = lattice.sweep(1)
        step = _step(call, x, targets, forward_out, _MOST_SAMPLES)
        call.write(out, call.step(step, -lattice.likelihood(forward), x.dtype))
        call.write(forward_out, padded(forward, 2, 0, forward_out.shape[2] - forward.shape[2], _NEVER).moved(0, 1))


@operator(
    "CtcLossBackward(Tensor gradOut, Tensor logProbs, Tensor targets, IntArray inputLengths, IntArray targetLengths, "
    "Tensor negLogLikelihood, Tensor logAlpha, int64_t blank = 0, bool zeroInfinity = false, out Tensor out)",
    "nn/ctc_loss_backward",
    {"gradOut logProbs negLogLikelihood logAlpha out": _SCORES, "targets": _TARGETS},
    results=lambda grad, x, *others: [(x.dtype, x.shape)],
    step=None,
)
def ctc_loss_backward(
    call: Composer,
    grad: Operand,
    x: Operand,
    targets: Operand,
    times: Shape,
    lengths: Shape,
    loss: Operand,
    forward: Operand,
    blank: int,
    zeroes_infinity: bool,
    out: Operand,
) -> None:
    """The gradient of CtcLoss, as PyTorch defines it: that by the logits of which `logProbs` is the LogSoftmax.

    Not implemented: an input length above 16,384.
    """
    checks.require_rank(x, 3)
    checks.require_one_dtype(call, _SCORES, x, grad, loss, forward, out)
    _check_inputs(call, x, targets, times, lengths, blank)
    states = 2 * max((0, *lengths)) + 1
    width = max(states, *forward.shape[2:3], 0)
    for each, shape in (
        (grad, x.shape[1:2]),
        (loss, x.shape[1:2]),
        (out, x.shape),
        (forward, (len(times), x.shape[0], width)),
    ):
        checks.require_shape(each, shape)
    _check_sizes(call, x, forward, (*times, *lengths))
    if not times:
        return
    call.make_contiguous(grad, x, loss, forward)
    lattice = _Lattice(call, x, targets, times, lengths, blank)
    grads, losses = (call.read(each).reshape((1, len(times), 1)).to(DType.DOUBLE) for each in (grad, loss))
    through = call.read(forward).sliced(2, 0, states).moved(0, 1).to(DType.DOUBLE) + lattice.sweep(-1)
    shares = where(lattice.is_live, exp(through + losses - lattice.emitted), 0)
    classes = minimum(maximum(lattice.labels, 0), x.shape[2] - 1).broadcast_to(shares.shape)
    used = scatter(full(x.shape, 0, DType.DOUBLE), 2, classes, shares, Op.ADD)
    is_counted = iota(x.shape, 0) < lattice.times
    is_counted = is_counted & losses.differs(math.inf) if zeroes_infinity else is_counted
    values = where(is_counted, where(losses.equals(math.inf), math.nan, (exp(lattice.scores) - used) * grads), 0)
    call.write(out, call.step(_step(call, x, targets, forward, _MOST_SAMPLES_BACKWARD, "Grad"), values, x.dtype))
