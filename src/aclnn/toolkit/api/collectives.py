"""HCCL's calls that move data. Each is checked in HCCL's order, and becomes a command on its stream."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

from aclnn.device.collectives.collective import AllReduce, Collective, Pieces, Reduction
from aclnn.device.collectives.communicator import Communicator
from aclnn.device.collectives.exchange import Piece
from aclnn.device.collectives.folds import Fold, Operation
from aclnn.device.collectives.pairwise import Transfer
from aclnn.device.contexts import ContextStream, own_stream
from aclnn.toolkit.api.hccl_checks import (
    Element,
    checked_element,
    declared,
    find_communicator,
    lacking,
    require_argument,
    require_counts,
    require_pointers,
    require_rank,
    require_support,
)
from aclnn.toolkit.api.hccl_groups import is_in_group, submit_transfers
from aclnn.toolkit.declaration import hccl_api, hcomm_api
from aclnn.toolkit.hccl_types import HCCL_ENUMS, ITEM
from aclnn.toolkit.pointers import read_bytes

_ON = "HcclComm comm, aclrtStream stream)"
_SEND, _RECEIVE = (HCCL_ENUMS["HcclSendRecvType"][name] for name in ("HCCL_SEND", "HCCL_RECV"))


class _Call:
    """Its communicator, its stream and its pointers, which are checked first, and then its elements."""

    def __init__(self, name: str, comm: int, stream: int, **pointers: int) -> None:
        require_pointers(stream=stream, comm=comm, **pointers)
        self.name, self._stream_handle = name, stream
        self.communicator: Communicator = find_communicator(comm)
        self.rank, self.size = self.communicator.rank, self.communicator.size
        self.terms: dict[str, object] = {}

    def take(self, data_type: int, counts: Sequence[int], operation: int | None = None) -> Element:
        require_counts(*counts)
        self.element = checked_element(self.name, self.communicator.device.chip, data_type, operation)
        self.terms["dataType"] = self.element.name
        if operation is not None:
            self.terms["op"] = Operation(operation).name
        return self.element

    def numbers_at(self, address: int, rows: int = 1) -> list[int]:
        return memoryview(read_bytes(address, 8 * self.size * rows)).cast("Q").tolist()

    def piece(self, address: int, count: int) -> Piece:
        return Piece(address, count * self.element.size)

    def for_each(self, address: int, count: int) -> Pieces:
        return dict.fromkeys(range(self.size), self.piece(address, count))

    def in_turn(self, address: int, count: int) -> Pieces:
        return self.placed(address, [count] * self.size, range(0, count * self.size, count))

    def placed(self, address: int, counts: Sequence[int], offsets: Iterable[int]) -> Pieces:
        starts = (address + offset * self.element.size for offset in offsets)
        return dict(enumerate(map(self.piece, starts, counts)))

    @property
    def stream(self) -> ContextStream:
        communicator, stream = self.communicator, own_stream(self._stream_handle)
        ours, theirs = communicator.device.id, stream.context.device.id
        require_argument(ours == theirs, f"the communicator is of device {ours}, but the stream is of device {theirs}")
        if communicator.has_faulted and (failure := communicator.failure):
            raise failure.reworded(failure.reason)
        return stream

    def move(self, sends: Pieces, receives: Pieces, *buffers: str, **terms: object) -> None:
        names = (buffers[0], buffers[0]) if buffers else ("sendBuf", "recvBuf")
        Collective(self.name, self.communicator, terms | self.terms, sends, receives, names).submit_to(self.stream)

    def reduce(self, sends: Pieces, target: Piece | None, kind: type[Reduction] = Reduction, **terms: object) -> None:
        stream, chip, size = self.stream, self.communicator.device.chip, self.element.size
        if any(piece and piece.size and piece.address % size for piece in (target, *sends.values())):
            raise lacking(f"a reduction of {self.element.name} without HCCL's {size}-byte alignment")
        operation = Operation[str(self.terms["op"])]
        fold = Fold(chip.in_saturation_mode if stream.saturates else chip, self.element.dtype, operation)
        kind(self.name, self.communicator, terms | self.terms, sends, target, fold).submit_to(stream)


@declared(
    hccl_api,
    f"HcclAllReduce(void* sendBuf, void* recvBuf, uint64_t count, HcclDataType dataType, HcclReduceOp op, {_ON}",
)
def all_reduce(source: int, target: int, count: int, data_type: int, operation: int, comm: int, stream: int) -> None:
    if count:
        call = _Call("HcclAllReduce", comm, stream, sendBuf=source, recvBuf=target)
        call.take(data_type, [count], operation)
        call.reduce(call.for_each(source, count), call.piece(target, count), AllReduce, count=count)


@declared(
    hccl_api,
    "HcclReduce(void* sendBuf, void* recvBuf, uint64_t count, HcclDataType dataType, HcclReduceOp op, uint32_t root, "
    + _ON,
)
def reduce(
    source: int, target: int, count: int, data_type: int, operation: int, root: int, comm: int, stream: int
) -> None:
    if count:
        call = _Call("HcclReduce", comm, stream, sendBuf=source, recvBuf=target)
        call.take(data_type, [count], operation)
        require_rank("root", root, call.size)
        result = call.piece(target, count) if call.rank == root else None
        call.reduce({root: call.piece(source, count)}, result, count=count, root=root)


@declared(
    hccl_api,
    "HcclReduceScatter(void* sendBuf, void* recvBuf, uint64_t recvCount, HcclDataType dataType, HcclReduceOp op, "
    + _ON,
)
def reduce_scatter(
    source: int, target: int, count: int, data_type: int, operation: int, comm: int, stream: int
) -> None:
    if count:
        call = _Call("HcclReduceScatter", comm, stream, sendBuf=source, recvBuf=target)
        call.take(data_type, [count], operation)
        call.reduce(call.in_turn(source, count), call.piece(target, count), recvCount=count)


@declared(
    hccl_api,
    "HcclReduceScatterV(void* sendBuf, const void* sendCounts, const void* sendDispls, void* recvBuf, "
    f"uint64_t recvCount, HcclDataType dataType, HcclReduceOp op, {_ON}",
)
def reduce_scatter_unevenly(
    source: int, counts_at: int, offsets_at: int, target: int, count: int, data_type: int, operation: int, *on: int
) -> None:
    call = _Call("HcclReduceScatterV", *on, sendCounts=counts_at, sendDispls=offsets_at, recvBuf=target or not count)
    if any(counts := call.numbers_at(counts_at)):
        require_pointers(sendBuf=source)
        call.take(data_type, [count, *counts], operation)
        call.reduce(call.placed(source, counts, call.numbers_at(offsets_at)), call.piece(target, count))


@declared(hccl_api, f"HcclBroadcast(void* buf, uint64_t count, HcclDataType dataType, uint32_t root, {_ON}")
def broadcast(buffer: int, count: int, data_type: int, root: int, comm: int, stream: int) -> None:
    if count:
        call = _Call("HcclBroadcast", comm, stream, buf=buffer)
        require_rank("root", root, call.size)
        call.take(data_type, [count])
        piece = call.piece(buffer, count)
        sends, receives = (
            (dict.fromkeys(call.communicator.others, piece), {}) if call.rank == root else ({}, {root: piece})
        )
        call.move(sends, receives, "buf", count=count, root=root)


@declared(
    hccl_api,
    f"HcclScatter(void* sendBuf, void* recvBuf, uint64_t recvCount, HcclDataType dataType, uint32_t root, {_ON}",
)
def scatter(source: int, target: int, count: int, data_type: int, root: int, comm: int, stream: int) -> None:
    if count:
        call = _Call("HcclScatter", comm, stream, recvBuf=target)
        require_pointers(sendBuf=source or call.rank != root)
        require_rank("root", root, call.size)
        call.take(data_type, [count])
        sends = call.in_turn(source, count) if call.rank == root else {}
        call.move(sends, {root: call.piece(target, count)}, recvCount=count, root=root)


@declared(hccl_api, f"HcclAllGather(void* sendBuf, void* recvBuf, uint64_t sendCount, HcclDataType dataType, {_ON}")
def all_gather(source: int, target: int, count: int, data_type: int, comm: int, stream: int) -> None:
    if count:
        call = _Call("HcclAllGather", comm, stream, sendBuf=source, recvBuf=target)
        call.take(data_type, [count])
        call.move(call.for_each(source, count), call.in_turn(target, count), sendCount=count)


@declared(
    hccl_api,
    "HcclAllGatherV(void* sendBuf, uint64_t sendCount, void* recvBuf, const void* recvCounts, const void* recvDispls, "
    f"HcclDataType dataType, {_ON}",
)
def all_gather_unevenly(
    source: int, count: int, target: int, counts_at: int, offsets_at: int, data_type: int, comm: int, stream: int
) -> None:
    call = _Call(
        "HcclAllGatherV", comm, stream, recvCounts=counts_at, recvDispls=offsets_at, sendBuf=source or not count
    )
    if any(counts := call.numbers_at(counts_at)):
        require_pointers(recvBuf=target)
        call.take(data_type, [count, *counts])
        call.move(call.for_each(source, count), call.placed(target, counts, call.numbers_at(offsets_at)))


@declared(
    hccl_api,
    "HcclAlltoAll(const void* sendBuf, uint64_t sendCount, HcclDataType sendType, const void* recvBuf, "
    f"uint64_t recvCount, HcclDataType recvType, {_ON}",
)
def all_to_all(
    source: int, sent: int, sent_type: int, target: int, count: int, data_type: int, comm: int, stream: int
) -> None:
    if sent or count:
        call = _Call("HcclAlltoAll", comm, stream, sendBuf=source, recvBuf=target)
        require_argument(sent == count, f"sendCount is {sent}, but recvCount is {count}")
        require_argument(sent_type == data_type, f"sendType is {sent_type}, but recvType is {data_type}")
        _require_apart(source, target)
        call.take(data_type, [count])
        call.move(call.in_turn(source, count), call.in_turn(target, count), sendCount=count)


@declared(
    hccl_api,
    "HcclAlltoAllV(const void* sendBuf, const void* sendCounts, const void* sdispls, HcclDataType sendType, "
    f"const void* recvBuf, const void* recvCounts, const void* rdispls, HcclDataType recvType, {_ON}",
)
def all_to_all_unevenly(
    source: int, sent_at: int, from_at: int, sent_type: int, target: int, got_at: int, to_at: int, kind: int, *on: int
) -> None:
    call = _Call("HcclAlltoAllV", *on, sendCounts=sent_at, sdispls=from_at, recvCounts=got_at, rdispls=to_at)
    sent, sent_from, received, received_to = map(call.numbers_at, (sent_at, from_at, got_at, to_at))
    _take_uneven(call, source, sent, sent_type, target, received, kind)
    call.move(call.placed(source, sent, sent_from), call.placed(target, received, received_to))


@declared(
    hccl_api,
    "HcclAlltoAllVC(const void* sendBuf, const void* sendCountMatrix, HcclDataType sendType, const void* recvBuf, "
    f"HcclDataType recvType, {_ON}",
)
def all_to_all_by_matrix(
    source: int, matrix_at: int, sent_type: int, target: int, data_type: int, comm: int, stream: int
) -> None:
    call = _Call("HcclAlltoAllVC", comm, stream, sendCountMatrix=matrix_at)
    matrix = call.numbers_at(matrix_at, call.size)
    sent, received = matrix[call.rank * call.size :][: call.size], matrix[call.rank :: call.size]
    _take_uneven(call, source, sent, sent_type, target, received, data_type)
    sends = call.placed(source, sent, accumulate(sent, initial=0))
    call.move(sends, call.placed(target, received, accumulate(received, initial=0)))


def _require_apart(source: int, target: int) -> None:
    require_argument(source != target or not source, "sendBuf is recvBuf, and an all-to-all cannot be in place")


def _take_uneven(
    call: _Call, source: int, sent: list[int], sent_type: int, target: int, received: list[int], data_type: int
) -> None:
    _require_apart(source, target)
    require_pointers(sendBuf=source or not any(sent), recvBuf=target or not any(received))
    call.take(data_type, sent + received)
    if sent_type != data_type:
        raise lacking("an all-to-all whose sendType is not its recvType")


@declared(hcomm_api, f"HcclBarrier({_ON}")
def barrier(comm: int, stream: int) -> None:
    _Call("HcclBarrier", comm, stream).move({}, {})


def _transfer(call: _Call, is_send: bool, buffer: int, count: int, data_type: int, rank: int) -> Transfer:
    element = call.take(data_type, [count])
    require_rank("the other rank", rank, call.size)
    return Transfer(call.communicator, is_send, rank, call.piece(buffer, count), f"{count} of {element.name}")


def _transfer_alone(call: _Call, is_send: bool, *arguments: int) -> None:
    transfer = _transfer(call, is_send, *arguments)
    is_to_itself = transfer.rank == call.rank and not is_in_group()
    require_support(not is_to_itself, f"rank {call.rank} names itself, which it may only in a batch or a group")
    submit_transfers(call.name, call.stream, [transfer])


@declared(hccl_api, f"HcclSend(void* sendBuf, uint64_t count, HcclDataType dataType, uint32_t destRank, {_ON}")
def send(buffer: int, count: int, data_type: int, rank: int, comm: int, stream: int) -> None:
    if count:
        _transfer_alone(_Call("HcclSend", comm, stream, sendBuf=buffer), True, buffer, count, data_type, rank)


@declared(hccl_api, f"HcclRecv(void* recvBuf, uint64_t count, HcclDataType dataType, uint32_t srcRank, {_ON}")
def receive(buffer: int, count: int, data_type: int, rank: int, comm: int, stream: int) -> None:
    if count:
        _transfer_alone(_Call("HcclRecv", comm, stream, recvBuf=buffer), False, buffer, count, data_type, rank)


@declared(hccl_api, f"HcclBatchSendRecv(HcclSendRecvItem* sendRecvInfo, uint32_t itemNum, {_ON}")
def send_and_receive(items: int, item_count: int, comm: int, stream: int) -> None:
    if not item_count:
        return
    call, transfers = _Call("HcclBatchSendRecv", comm, stream, sendRecvInfo=items), []
    for kind, buffer, count, data_type, rank in ITEM.iter_unpack(read_bytes(items, item_count * ITEM.size)):
        if count:
            require_pointers(buf=buffer)
            require_argument(kind in (_SEND, _RECEIVE), f"a sendRecvType is {kind}, neither HCCL_SEND nor HCCL_RECV")
            transfers.append(_transfer(call, kind == _SEND, buffer, count, data_type, rank))
    sent, received = (
        [each.content for each in transfers if each.channel == f"{way} {call.rank}"] for way in ("to", "from")
    )
    require_argument(sent == received, f"rank {call.rank} sends {sent} to itself, but receives {received}")
    submit_transfers(call.name, call.stream, transfers)
