"""The chips as data, and the choice of the current one."""

import os
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from enum import Enum
from functools import lru_cache
from itertools import count

from aclnn.core.announcing import announce_end, announce_start
from aclnn.core.dtypes import DType, dtypes
from aclnn.core.lazy import lazy
from aclnn.core.status import AclnnError, invalid
from aclnn.core.symbolic.symbols import Shared


class Family(Enum):
    """Chips that take the same branches in CANN's host code. The value names the member that stands for all."""

    ASCEND310B = "Ascend310B4"
    ASCEND310P = "Ascend310P3"
    ASCEND910 = "Ascend910A"
    A2 = "Ascend910B3"
    A3 = "Ascend910_9391"
    ASCEND950 = "Ascend950PR_9579"

    __hash__ = object.__hash__  # Enum's own is slow


_BEFORE_A2 = (Family.ASCEND310B, Family.ASCEND310P, Family.ASCEND910)


@dataclass(frozen=True, eq=False)
class Chip(Shared):
    name: str
    family: Family
    vector_cores: int
    memory_gib: int
    saturates: bool  # its AI Core turns an infinite FLOAT16 result into the largest finite one, and NaN into 0

    @property
    def is_950(self) -> bool:
        return self.family is Family.ASCEND950

    @property
    def is_a2_or_a3(self) -> bool:
        return self.family in (Family.A2, Family.A3)

    @property
    def is_before_a2(self) -> bool:
        return self.family in _BEFORE_A2

    @property
    def cube_cores(self) -> int:
        return _CUBE_CORES.get(self.name) or _CUBE_CORES.get(self.family.value) or self.vector_cores // 2

    @property
    def l2_mib(self) -> int:
        own = (size for size, suffixes in _L2_MIB.items() if self.name.endswith(tuple(suffixes.split())))
        return next(own, _USUAL_L2_MIB[self.family])

    @lazy
    def code(self) -> int:
        """Its name as a number, for the C libraries."""
        return zlib.crc32(self.name.encode())

    @lazy
    def in_saturation_mode(self) -> "Chip":
        """A2 and A3 can be switched to it. The earlier chips have no other mode, and the 950 lacks this one."""
        return replace(self, saturates=True) if self.is_a2_or_a3 and not self.saturates else self


# From A2 on, a chip has two vector cores for each cube core.
_CUBE_CORES = {"Ascend310B4": 1, "Ascend310P3": 8, "Ascend310P1": 10, "Ascend910A": 32, "Ascend910ProB": 30}
_USUAL_L2_MIB = dict(zip(Family, (4, 16, 32, 192, 192, 128), strict=True))
_L2_MIB = {
    16: "950z",
    32: "950x 950y",
    96: "910B4 957d",
    112: "9573 9574 9577 9578 9583 9584 9587 9588 957b 957bx 957c 958b",
    168: "910B4-1 9362 9363",
}

# Family, prefix of the name, vector cores, then each member's suffix and memory in GiB.
_MEMBERS: tuple[tuple[Family, str, int, dict[str, int]], ...] = (
    (Family.ASCEND310B, "310B", 1, {"1": 32, "2": 32, "3": 32, "4": 32}),  # CANN gives the memory of the first only
    (Family.ASCEND310P, "310P", 8, {"1": 22}),
    (Family.ASCEND310P, "310P", 7, {"3": 22, "5": 22, "7": 22}),
    (Family.ASCEND910, "910", 0, {"A": 32, "ProA": 32, "ProB": 32, "PremiumA": 32}),
    (Family.A2, "910B", 48, {"1": 64, "2": 64, "2C": 64}),
    (Family.A2, "910B", 40, {"3": 64, "4": 32, "4-1": 32}),
    (Family.A3, "910_93", 40, {"62": 64, "63": 32, "72": 64}),
    (Family.A3, "910_93", 48, {"81": 64, "82": 64, "91": 64, "92": 64}),
    (Family.ASCEND950, "950PR_95", 8, {"0z": 24}),
    (Family.ASCEND950, "950PR_95", 56, {"79": 128, "7b": 112, "7bx": 112, "7c": 84, "7d": 96}),
    (Family.ASCEND950, "950PR_95", 64, {"89": 128, "8b": 112}),
    (Family.ASCEND950, "950PR_95", 72, {"99": 128}),
    (Family.ASCEND950, "950DT_95", 16, {"0x": 24, "0y": 16}),
    (Family.ASCEND950, "950DT_957", 56, {"1": 144, "2": 96, "3": 126, "4": 84, "5": 96, "6": 64, "7": 84, "8": 56}),
    (Family.ASCEND950, "950DT_958", 64, {"1": 144, "2": 96, "3": 126, "4": 84, "5": 96, "6": 64, "7": 84, "8": 56}),
    (Family.ASCEND950, "950DT_958", 64, {"1x": 144, "2x": 96}),
    (Family.ASCEND950, "950DT_95", 72, {"91": 144, "92": 96, "95": 96, "96": 64, "A1": 144, "A2": 96}),
)
CHIPS = {
    f"Ascend{prefix}{suffix}": Chip(f"Ascend{prefix}{suffix}", family, cores, memory, family in _BEFORE_A2)
    for family, prefix, cores, members in _MEMBERS
    for suffix, memory in members.items()
}
REPRESENTATIVES = tuple(CHIPS[family.value] for family in Family)
DEFAULT_CHIP = CHIPS[Family.ASCEND950.value]

_BY_TYPED_NAME = {
    **{name.lower().removeprefix("ascend"): chip for name, chip in CHIPS.items()},
    "310b": CHIPS[Family.ASCEND310B.value],
    "310p": CHIPS[Family.ASCEND310P.value],
    "910": CHIPS[Family.ASCEND910.value],
    **dict.fromkeys(("910b", "a2"), CHIPS[Family.A2.value]),
    **dict.fromkeys(("910_93", "910c", "a3"), CHIPS[Family.A3.value]),
    **dict.fromkeys(("950", "950pr"), DEFAULT_CHIP),
    "950dt": CHIPS["Ascend950DT_9591"],
}


class ByChip:
    """A set of dtypes that mostly grows with the generations: all chips, then A2 and A3, then the 950."""

    def __init__(
        self,
        everywhere: str,
        *,
        from_a2: str = "",
        on_950: str = "",
        on_310b: str = "",
        on_310p: str = "",
        on_910: str = "",
        not_on_310b: str = "",
        not_on_950: str = "",
    ) -> None:
        first, a2 = dtypes(everywhere), dtypes(f"{everywhere} {from_a2}")
        self._by_family = {
            Family.ASCEND310B: (first | dtypes(on_310b)) - dtypes(not_on_310b),
            Family.ASCEND310P: first | dtypes(on_310p),
            Family.ASCEND910: first | dtypes(on_910),
            Family.A2: a2,
            Family.A3: a2,
            Family.ASCEND950: (a2 | dtypes(on_950)) - dtypes(not_on_950),
        }

    def __getitem__(self, chip: Chip) -> frozenset[DType]:
        return self._by_family[chip.family]

    def only_on(self, *families: Family) -> "ByChip":
        narrowed = ByChip("")
        narrowed._by_family |= {family: self._by_family[family] for family in families}
        return narrowed


def find_chip(name: str) -> Chip:
    if not isinstance(name, str):
        raise TypeError(f"expected a chip's name, such as 'Ascend910B3', not {type(name).__name__}")
    if name.strip().lower() == "ascend910b":
        raise invalid(
            f"the chip {name!r} is ambiguous: a card that reports this name is a first-generation 910, but people "
            "write it for the Atlas A2. Use Ascend910A for the first, or A2 for the second"
        )
    chip = _BY_TYPED_NAME.get(name.strip().lower().removeprefix("ascend").lstrip(" _-"))
    if chip is None:
        known = ", ".join(chip.name for chip in REPRESENTATIVES)
        short = "310b, 310p, 910a, 910b, A2, A3, 950"
        raise invalid(f"unknown chip {name!r}; use {known}, one of their siblings, or {short}")
    return chip


@dataclass(eq=False)
class _Block:
    """One `with soc(...)`. Copies of the context may outlive it."""

    moment: int
    thread: int
    has_ended: bool = False


_chosen: ContextVar[Chip | None] = ContextVar("aclnn_soc", default=None)  # toolkit/client/python.c reads it too
_block: ContextVar[_Block | None] = ContextVar("aclnn_soc_block", default=None)
next_moment = count(1).__next__


# Every call asks for the chip, and a miss in os.environ costs a quarter of a small call. Its dict is far quicker.
_environment = getattr(os.environ, "_data", os.environ)
_SOC_KEY = "ACLNN_SOC" if _environment is os.environ else os.environ.encodekey("ACLNN_SOC")


def current_chip() -> Chip:
    return _chosen.get() or _chip_from_environment(_environment.get(_SOC_KEY))


def environment_chip() -> Chip:
    """Whatever `soc` says at the moment."""
    return _chip_from_environment(_environment.get(_SOC_KEY))


@lru_cache(maxsize=16)
def _chip_from_environment(name: str | bytes | None) -> Chip:
    try:
        return find_chip(os.fsdecode(name)) if name else DEFAULT_CHIP
    except AclnnError as error:
        raise invalid(f"ACLNN_SOC: {error.reason}") from None


def chosen_chip() -> Chip | None:
    """What `soc` or ACLNN_SOC names, if either does.

    Not a chip that is left over in another thread's copy of the context: Dask's scheduler keeps that of the block in
    which it was started, and pickles every task again.
    """
    block = _block.get()
    if block and not (block.has_ended and block.thread != threading.get_ident()):
        return current_chip()
    return environment_chip() if _environment.get(_SOC_KEY) else None


def is_chosen_since(moment: int) -> bool:
    """Whether the innermost `soc` block began after `next_moment` gave `moment`."""
    block = _block.get()
    return block is not None and block.moment > moment


@contextmanager
def choosing(chip: Chip) -> Iterator[None]:
    block = _Block(next_moment(), threading.get_ident())
    chip_token, block_token = _chosen.set(chip), _block.set(block)
    try:
        announce_start(block, chip.code)
        yield
    finally:
        block.has_ended = True
        _chosen.reset(chip_token)
        _block.reset(block_token)
        announce_end(block)
