"""Where a mixture's experts are among the ranks, what the chips allow of that, and each token's way to them."""

from contextlib import AbstractContextManager
from typing import NamedTuple

from aclnn.core.chips import Family
from aclnn.ir.array import Array, full
from aclnn.ir.exchanges import Group
from aclnn.ir.formulas import iota, where
from aclnn.ir.graph import Op
from aclnn.ir.structure import concatenate, gather
from aclnn.ops import Composer, Operand, checks, invalid, unsupported
from aclnn.ops.failures import unchecked
from aclnn.ops.rules import require_absent, require_among, require_bounds, require_dtypes, require_shapes
from aclnn.ops.terms import LARGEST_INT32, ByChip, DType

TOKENS = ByChip("", from_a2="FLOAT16 BF16")
PLACES = """char* groupEp, int64_t epWorldSize, int64_t epRankId, int64_t moeExpertNum, char*? groupTp = "",
    int64_t tpWorldSize = 0, int64_t tpRankId = 0, int64_t expertShardType = 0, int64_t sharedExpertNum = 1,
    int64_t sharedExpertRankNum = 0"""
IDLE_EXPERTS = "int64_t zeroExpertNum = 0, int64_t copyExpertNum = 0, int64_t constExpertNum = 0"
_RANKS_IN_A_SERVER = 8
_LABEL_BYTES = 44  # that go with each token on a card


def tiling(call: Composer) -> AbstractContextManager[None]:
    """The 950 is held to the A3's rules, but what breaks one may be fine there."""
    return unchecked() if call.chip.is_950 else checks.during_tiling()


def is_a2(call: Composer) -> bool:
    return call.chip.family is Family.A2


class Route(NamedTuple):
    """Of each token's choices, and then of its shared experts."""

    is_sent: Array
    place: Array  # its row in what goes to all ranks
    local_expert: Array


class Layout(NamedTuple):
    name: str
    ranks: int
    rank: int
    experts: int
    tensor_group: str | None
    tensor_ranks: int
    tensor_rank: int
    shard_type: int
    shared_experts: int
    shared_ranks: int
    global_tokens: int
    algorithm: str | None
    zero_experts: int
    copy_experts: int
    const_experts: int

    @property
    def experts_on_a_rank(self) -> int:
        return self.experts // (self.ranks - self.shared_ranks)

    @property
    def experts_here(self) -> int:
        return 1 if self.rank < self.shared_ranks else self.experts_on_a_rank

    @property
    def idle_experts(self) -> int:
        return self.zero_experts + self.copy_experts + self.const_experts

    def most_tokens(self, ids: Operand) -> int:
        """Of any one rank."""
        return self.global_tokens // self.ranks or ids.shape[0]

    def capacity(self, ids: Operand) -> int:
        """The most rows that go from one rank to another."""
        return self.most_tokens(ids) * min(self.experts_on_a_rank, ids.shape[1])

    def most_rows(self, ids: Operand) -> int:
        """That come to this rank. CANN calls it A."""
        if self.rank >= self.shared_ranks:
            return self.ranks * self.capacity(ids)
        return self.most_tokens(ids) * -(-self.ranks // (self.shared_ranks // self.shared_experts))

    def on_chip(self, call: Composer) -> "Layout":
        """The A2 ignores what it has not got."""
        return self._replace(tensor_ranks=0, shared_experts=0, shared_ranks=0) if is_a2(call) else self

    def check(self, call: Composer, ids: Operand, rows: Operand, mask: Operand | None, elastic: Operand | None) -> None:
        checks.require_rank(ids, 2)
        checks.require_rank(rows, 2)
        require_dtypes(call, (rows, TOKENS), (ids, "INT32"), (mask, "BOOL"), (elastic, "INT32"))
        require_bounds(("the length of groupEp", len(self.name), 1, 127), ("epRankId", self.rank, 0, self.ranks - 1))
        (self._check_a2 if is_a2(call) else self._check_a3)(ids, rows.shape[1], mask, elastic)
        if self.experts % (self.ranks - self.shared_ranks):
            raise invalid(f"{self.experts} experts do not divide among {self.ranks - self.shared_ranks} ranks")
        if self.global_tokens and (self.global_tokens % self.ranks or self.most_tokens(ids) < ids.shape[0]):
            raise invalid(f"globalBs is {self.global_tokens}, not 0 or epWorldSize times the most tokens of any rank")
        if elastic or self.tensor_ranks > 1:
            raise unsupported("elasticInfo" if elastic else "a tpWorldSize of 2")

    def _check_a2(self, ids: Operand, width: int, mask: Operand | None, elastic: Operand | None) -> None:
        require_among("commAlg", self.algorithm or "", ("", "fullmesh", "hierarchy"))
        require_bounds(
            ("epWorldSize", self.ranks, _RANKS_IN_A_SERVER, 256),
            ("the remainder of epWorldSize by 8", self.ranks % _RANKS_IN_A_SERVER, 0, 0),
            ("moeExpertNum", self.experts, 1, 512),
            ("the number of zero, copy and constant experts", self.idle_experts, 0, 0),
            ("a token's width", width, 1, 10240 if self.algorithm == "hierarchy" else 7168),
            ("the remainder of a token's width by 32", width % 32, 0, 0),
            ("the number of tokens", ids.shape[0], 1, 256),
            ("the number of a token's experts", ids.shape[1], 1, 16),
        )
        require_absent("on an A2", elastic)
        require_shapes((mask, ids.shape[:1]))

    def _check_a3(self, ids: Operand, width: int, mask: Operand | None, elastic: Operand | None) -> None:
        require_bounds(
            ("epWorldSize", self.ranks, 2, 768),
            ("tpWorldSize", self.tensor_ranks, 0, 2),
            ("tpRankId", self.tensor_rank, 0, max(self.tensor_ranks - 1, 0)),
            ("expertShardType", self.shard_type, 0, 0),
            ("sharedExpertNum", self.shared_experts, int(self.shared_ranks > 0), 4 if self.shared_ranks else 1),
            ("sharedExpertRankNum", self.shared_ranks, 0, self.ranks - 1),
            ("the remainder of sharedExpertRankNum", self.shared_ranks % max(self.shared_experts, 1), 0, 0),
            ("moeExpertNum", self.experts, 1, 1024),
            ("the fewest of the zero, copy and constant experts", min(self[-3:]), 0, LARGEST_INT32),
            ("the number of all experts", self.experts + self.idle_experts, 1, LARGEST_INT32),
            ("a token's width", width, 1024, 8192),
            ("the number of tokens", ids.shape[0], 1, 512),
            ("the number of a token's experts", ids.shape[1], 1, min(16, self.experts + self.idle_experts)),
        )
        require_shapes((mask, ids.shape[:1], ids.shape), (elastic, (4 + 2 * self.ranks,)))
        if self.most_tokens(ids) > ids.shape[0]:
            require_absent("where the ranks differ in their numbers of tokens", mask)

    def group(self, call: Composer, owner: str, ids: Operand, width: int) -> Group:
        tokens, choices = self.most_tokens(ids), ids.shape[1] + self.shared_experts * bool(self.shared_ranks)
        arriving = self.experts_on_a_rank * self.ranks * _aligned(_aligned(2 * width, 32) + _LABEL_BYTES, 512)
        window = 2 * tokens * (arriving + choices * _aligned(2 * width, 512)) * (call.chip.family is Family.A3)
        terms = f", moeExpertNum={self.experts}, sharedExpertRankNum={self.shared_ranks}"
        call.groups.append(group := Group(self.name, (self.ranks,), f"aclnn{owner}", terms, self.rank, window))
        return group

    def route(self, call: Composer, ids: Operand, mask: Operand | None) -> Route:
        """To each rank go its tokens in their order. One that names no expert of the ranks' goes nowhere."""
        chosen, is_active = call.view(ids), active_choices(call, ids, mask)
        tokens, each = ids.shape[0], self.experts_on_a_rank
        is_sent = is_active & (chosen >= 0) & (chosen < self.experts)
        nth = _quotient(where(is_sent, chosen, 0), each)
        target, local = nth + self.shared_ranks, chosen - nth * each
        if self.shared_ranks:
            shape, copies = (tokens, self.shared_experts), self.shared_ranks // self.shared_experts
            is_live = is_active.to(DType.INT32).max(1) > 0
            is_sent = concatenate([is_sent, is_live.broadcast_to(shape)], 1)
            target = concatenate([target, counted(shape, 1) * copies + self.rank % copies], 1)
            local = concatenate([local, full(shape, 0, DType.INT32)], 1)
        flat = where(is_sent, target, -1).stored().reshape((1, target.size))
        so_far = flat.equals(counted((self.ranks, 1), 0)).to(DType.INT32).scan(Op.ADD, 1)
        turn, capacity = gather(so_far, 0, flat).reshape(target.shape) - 1, self.capacity(ids)
        return Route((is_sent & (turn < capacity)).stored(), (target * capacity + turn).stored(), local)


def active_choices(call: Composer, ids: Operand, mask: Operand | None) -> Array:
    if not mask:
        return full(ids.shape, 1, DType.BOOL)
    return call.read(mask).reshape((*mask.shape, 1)[:2]).broadcast_to(ids.shape)


def counted(shape: tuple[int, ...], axis: int) -> Array:
    return iota(shape, axis).to(DType.INT32).broadcast_to(shape)


def _quotient(numbers: Array, divisor: int) -> Array:
    """Exact for the few thousand experts that there can be."""
    return ((numbers.to(DType.FLOAT) + 0.5) / divisor).to(DType.INT32)


def _aligned(size: int, step: int) -> int:
    return size + -size % step
