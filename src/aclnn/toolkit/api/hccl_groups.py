"""HcclGroupStart and HcclGroupEnd, between which a thread's sends, receives and joins are gathered."""

import threading
from collections.abc import Callable

from aclnn.device.collectives.pairwise import Transfer, Transfers
from aclnn.device.contexts import ContextStream
from aclnn.toolkit.api.hccl_checks import declared, require_support
from aclnn.toolkit.declaration import hcomm_api


class _Group(threading.local):
    def __init__(self) -> None:
        self.depth = 0
        self.transfers: dict[ContextStream, list[Transfer]] = {}
        self.joins: list[Callable[[], None]] = []


_group = _Group()


def is_in_group() -> bool:
    return _group.depth > 0


def submit_transfers(name: str, stream: ContextStream, transfers: list[Transfer]) -> None:
    if _group.depth:
        _group.transfers.setdefault(stream, []).extend(transfers)
    elif transfers:
        Transfers(name, transfers).submit_to(stream)


def finish_join(finish: Callable[[], None]) -> None:
    _group.joins.append(finish) if _group.depth else finish()


@declared(hcomm_api, "HcclGroupStart(void)")
def start_group() -> None:
    _group.depth += 1


@declared(hcomm_api, "HcclGroupEnd(void)")
def end_group() -> None:
    require_support(_group.depth > 0, "this thread has begun no group")
    _group.depth -= 1
    if _group.depth:
        return
    joins, transfers, _group.joins, _group.transfers = _group.joins, _group.transfers, [], {}
    for finish in joins:
        finish()
    for stream, listed in transfers.items():
        submit_transfers("HcclGroupEnd", stream, listed)
