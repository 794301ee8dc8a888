"""What threads compute together: within a warp by shuffles, and within a block through shared memory.

Values are vectors of one lane. Every thread of the block must take part.
"""

from aclnn.backends.builder import I32, VOID, Value, vector_of
from aclnn.backends.cuda.frame import BLOCK, WARP, Frame
from aclnn.backends.cuda.groups import WIDEST_ACCESS, load_aligned, store_aligned
from aclnn.backends.folds import Fold, Words
from aclnn.core.dtypes import DType
from aclnn.ir.graph import Op


def team_for(groups: int, items: int) -> int:
    """The threads that share an item of so many groups."""
    if groups <= 32:
        return 1 if groups <= 4 else 8
    return WARP if groups <= BLOCK or (groups <= 2048 and items >= 2048) else BLOCK


def barrier(frame: Frame) -> None:
    """The block's threads wait for each other, and then see all that the others have written."""
    frame.code.call(VOID, "llvm.nvvm.barrier0")


def fold_team(frame: Frame, op: Op, dtype: DType, value: Value, team: int) -> Value:
    return merge_team(frame, Fold(op, dtype), (value,), team)[0]


def scan_block(frame: Frame, op: Op, dtype: DType, value: Value) -> tuple[Value, Value]:
    (running,), (total,) = scan_totals(frame, Fold(op, dtype), (value,))
    return running, total


def merge_team(frame: Frame, fold: Fold, total: Words, team: int) -> Words:
    """Every member gets the result."""
    for level in range(min(team, WARP).bit_length() - 1):
        total = fold.merged(total, tuple(_shuffled(word, "bfly", 1 << level) for word in total))
    if team > WARP:
        total, *others = _totals_of_warps(frame, fold.tidied(total))
        for other in others:
            total = fold.merged(total, other)
    return fold.tidied(total)


def scan_totals(frame: Frame, fold: Fold, own: Words) -> tuple[Words, Words]:
    """The total of the block's threads up to and with this one, and that of all."""
    for level in range(WARP.bit_length() - 1):
        with_earlier = fold.merged(tuple(_shuffled(word, "up", 1 << level) for word in own), own)
        own = _chosen(frame.thread % WARP >= 1 << level, with_earlier, own)
    own = fold.tidied(own)
    before = total = fold.empty_total(frame.code, 1)
    for number, of_warp in enumerate(_totals_of_warps(frame, own)):
        before = _chosen((frame.thread // WARP).equals(number), total, before)
        total = fold.merged(total, of_warp)
    return fold.merged(before, own), total


def _chosen(condition: Value, if_true: Words, if_false: Words) -> Words:
    return tuple(condition.select(*pair) for pair in zip(if_true, if_false, strict=True))


def _totals_of_warps(frame: Frame, total: Words) -> list[Words]:
    return list(zip(*(_of_each_warp(frame, word) for word in total), strict=True))


def _shuffled(value: Value, mode: str, distance: int) -> Value:
    code, bits = value.code, value.type.bits
    words = value.resized(32) if bits < 32 else value.regrouped(32)
    everyone, last = code.constant(I32, -1), code.constant(I32, 0 if mode == "up" else WARP - 1)
    moved = [
        code.call(I32, f"llvm.nvvm.shfl.sync.{mode}.i32", everyone, word, code.constant(I32, distance), last)
        for word in words.each_lane()
    ]
    return vector_of(moved).resized(bits) if bits < 32 else vector_of(moved).bitcast(value.type)


def _of_each_warp(frame: Frame, value: Value) -> list[Value]:
    """The value in each warp's last thread."""
    code = frame.code
    shared = code.shared_bytes(BLOCK // WARP * WIDEST_ACCESS)
    with code.when((frame.thread % WARP).equals(WARP - 1)):
        store_aligned(shared.at(frame.thread // WARP * WIDEST_ACCESS), value)
    barrier(frame)
    values = [load_aligned(shared.at(warp * WIDEST_ACCESS), value.type) for warp in range(BLOCK // WARP)]
    barrier(frame)  # before anyone writes there again
    return values
