"""What threads compute together: within a warp by shuffles, and within a block through shared memory.

Values are vectors of one lane. Every thread of the block must take part.
"""

from aclnn.backends.arithmetic import identity
from aclnn.backends.builder import I32, VOID, Value, integer, vector_of
from aclnn.backends.cuda.frame import BLOCK, WARP, Frame
from aclnn.backends.cuda.groups import WIDEST_ACCESS, load_aligned, store_aligned
from aclnn.backends.operations import combine
from aclnn.core.dtypes import DType
from aclnn.ir.graph import Op


def team_for(groups: int, items: int) -> int:
    """The threads that share an item of so many groups."""
    if groups <= 32:
        return 1 if groups <= 4 else 8
    return WARP if groups <= BLOCK or (groups <= 2048 and items >= 2048) else BLOCK


def fold_team(frame: Frame, op: Op, dtype: DType, value: Value, team: int) -> Value:
    """Every member gets the result."""
    for level in range(min(team, WARP).bit_length() - 1):
        value = combine(op, dtype, value, _shuffled(value, "bfly", 1 << level))
    if team > WARP:
        value, *others = _of_each_warp(frame, value)
        for other in others:
            value = combine(op, dtype, value, other)
    return value


def scan_block(frame: Frame, op: Op, dtype: DType, value: Value) -> tuple[Value, Value]:
    """The fold of the values up to and with this thread's, and that of all."""
    for level in range(WARP.bit_length() - 1):
        with_earlier = combine(op, dtype, _shuffled(value, "up", 1 << level), value)
        value = (frame.thread % WARP >= 1 << level).select(with_earlier, value)
    before = total = identity(frame.code, op, dtype, 1)
    for number, of_warp in enumerate(_of_each_warp(frame, value)):
        before = (frame.thread // WARP).equals(number).select(total, before)
        total = combine(op, dtype, total, of_warp)
    return combine(op, dtype, before, value), total


def _shuffled(value: Value, mode: str, distance: int) -> Value:
    code, bits = value.code, value.type.bits
    words = value.resized(32) if bits < 32 else value.regrouped(32)
    everyone, last = code.constant(I32, -1), code.constant(I32, 0 if mode == "up" else WARP - 1)
    moved = [
        code.call(I32, f"llvm.nvvm.shfl.sync.{mode}.i32", everyone, word, code.constant(I32, distance), last)
        for word in words.each_lane()
    ]
    return vector_of(moved).resized(bits) if bits < 32 else vector_of(moved).bitcast(integer(bits, 1))


def _of_each_warp(frame: Frame, value: Value) -> list[Value]:
    """The value in each warp's last thread."""
    code = frame.code
    shared = code.shared_bytes(BLOCK // WARP * WIDEST_ACCESS)
    with code.when((frame.thread % WARP).equals(WARP - 1)):
        store_aligned(shared.at(frame.thread // WARP * WIDEST_ACCESS), value)
    code.call(VOID, "llvm.nvvm.barrier0")
    values = [load_aligned(shared.at(warp * WIDEST_ACCESS), value.type) for warp in range(BLOCK // WARP)]
    code.call(VOID, "llvm.nvvm.barrier0")  # before anyone writes there again
    return values
