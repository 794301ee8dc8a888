"""The devices of the C API. The environment is read once, by the first call that needs them."""

import os
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile

from aclnn.core.chips import CHIPS, Chip, Family, environment_chip
from aclnn.core.status import AclnnError, Status

DEFAULT_COUNT = 2
MOST_DEVICES = 64
_CARDS_IN_A_SERVER = 8
_RANKS_ON_THIS_HOST = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")

read_variable: Callable[[str], str | None] = os.environ.get


@dataclass(frozen=True)
class Device:
    id: int
    chip: Chip = field(compare=False)  # the one that was chosen when it was opened

    @property
    def memory_size(self) -> int:
        return self.chip.memory_gib << 30


class _Choice(threading.local):
    chip_code = 0  # of the chip that `aclnn.soc` has chosen in the client for the present call, if any


choice = _Choice()


def process_chip() -> Chip:
    return _chip_with(choice.chip_code)


@cache
def _chip_with(code: int) -> Chip:
    if code:
        if chosen := next((chip for chip in CHIPS.values() if chip.code == code), None):
            return chosen
        reason = "aclnn.soc has chosen a chip that this toolkit's aclnn does not have; run `aclnn toolkit` again"
        raise AclnnError(Status.ACL_ERROR_INVALID_PARAM, reason)
    try:
        return environment_chip()
    except AclnnError as error:
        raise AclnnError(Status.ACL_ERROR_INVALID_PARAM, error.reason) from None


def runs_the_program() -> bool:
    """The 310B's boards run the client on the chip's own CPU, in the chip's own memory. CANN calls that RC mode."""
    return process_chip().family is Family.ASCEND310B


def device_count() -> int:
    return len(visible_cards())


@cache
def visible_list() -> str | None:
    """Scripts set it after `import torch_npu`, which has made calls already."""
    return read_variable("ASCEND_RT_VISIBLE_DEVICES")


@cache
def visible_cards() -> tuple[int, ...]:
    """By device, its number among all that are installed."""
    given = os.environ.get("ACLNN_DEVICES", "").strip() or str(_default_count())
    if not (given.isdecimal() and len(given) < 9 and int(given) <= MOST_DEVICES):
        reason = f"ACLNN_DEVICES is {given!r}, but must be a whole number from 0 to {MOST_DEVICES}"
        raise AclnnError(Status.ACL_ERROR_INVALID_PARAM, reason)
    if (visible := visible_list()) is None:
        return tuple(range(int(given)))
    # The list ends at the first thing that is no card. One that does not ascend leaves no device.
    entries = takewhile(bool, re.split("[^0-9,]", visible)[0].split(",")[: int(given)])
    cards = [*takewhile(lambda card: card < int(given), (int(entry.lstrip("0")[:9] or 0) for entry in entries))]
    return tuple(cards) if cards == sorted(set(cards)) else ()


def _default_count() -> int:
    """Under torchrun or mpirun, whole servers' worth, with a card for each rank."""
    given = next(filter(None, map(os.environ.get, _RANKS_ON_THIS_HOST)), "")
    ranks = int(given) if given.isdecimal() and len(given) < 9 else 0
    return min(ranks + -ranks % _CARDS_IN_A_SERVER, MOST_DEVICES) or DEFAULT_COUNT


def find_device(device_id: int) -> Device:
    if not 0 <= device_id < device_count():
        reason = f"device {device_id} is outside the range [0, {device_count()}); ACLNN_DEVICES sets how many there are"
        raise AclnnError(Status.ACL_ERROR_RT_INVALID_DEVICEID, reason)
    return Device(device_id, process_chip())
