"""HCCL's communicators. Of their settings only the name, the time limit and the buffer's size have an effect: a result
is always deterministic, and there is no algorithm or network card to choose."""

import math
import os
from contextlib import ExitStack

from aclnn.core.chips import Family
from aclnn.core.status import HcclResult
from aclnn.device.collectives import ROOT_INFO_BYTES, founding, interfaces, network, rank_table
from aclnn.device.collectives.communicator import Options, communicators
from aclnn.device.collectives.founding import Joining, RootInfo
from aclnn.device.contexts import current_context
from aclnn.device.devices import Device, device_count, find_device, visible_cards
from aclnn.toolkit import messages
from aclnn.toolkit.api.hccl_checks import (
    declared,
    find_communicator,
    lacking,
    require_argument,
    require_pointers,
    require_rank,
    require_support,
)
from aclnn.toolkit.api.hccl_groups import finish_join
from aclnn.toolkit.declaration import hcomm_api
from aclnn.toolkit.hccl_types import CONFIG_FIELDS, CONFIG_HEADING, CONFIG_MAGIC, HCCL_ENUMS, NAME_BYTES
from aclnn.toolkit.pointers import read_bytes, store_bytes, store_int32, store_pointer
from aclnn.toolkit.server.channel import client_pid, clients_path

founding.client_pid = client_pid

_DEFAULT_TIMEOUT, _DEFAULT_BUFFER_MIB, _MOST_INT32 = 1836, 200, 2**31 - 1
_DETERMINISM_LEVELS, _NOT_SET = (0, 1, 2), 2**32 - 1
_MOST_RANKS = 1 << 17
_MEANINGS = {
    HcclResult.HCCL_SUCCESS: "no error",
    HcclResult.HCCL_E_PARA: "parameter error",
    HcclResult.HCCL_E_PTR: "empty pointer",
    HcclResult.HCCL_E_NOT_SUPPORT: "not supported",
    HcclResult.HCCL_E_UNAVAIL: "resource unavailable",
    HcclResult.HCCL_E_TIMEOUT: "timeout",
}

_determinism = 0


def _usable(device: Device) -> Device:
    require_support(device.chip.family is not Family.ASCEND310B, f"{device.chip.name} has no HCCL")
    network.require_own_network()
    return device


def _options(config: int = 0) -> Options:
    name, timeout, buffer_mib = "", -1, _NOT_SET
    if config:
        size, magic = CONFIG_HEADING.unpack(read_bytes(config, CONFIG_HEADING.size))
        require_argument(magic == CONFIG_MAGIC, "config has not been through HcclCommConfigInit")
        content = read_bytes(config, max(min(size, CONFIG_FIELDS.size), CONFIG_HEADING.size))
        buffer_mib, level, padded, given = CONFIG_FIELDS.unpack(content.ljust(CONFIG_FIELDS.size, b"\0"))
        require_argument(level in (*_DETERMINISM_LEVELS, _NOT_SET), f"hcclDeterministic is {level}, not 0, 1 or 2")
        name = padded[: NAME_BYTES - 1].partition(b"\0")[0].decode(errors="replace")
        timeout = given if size >= CONFIG_FIELDS.size else timeout
    seconds = founding.number_in("HCCL_EXEC_TIMEOUT", _DEFAULT_TIMEOUT, 0, _MOST_INT32) if timeout < 0 else timeout
    if buffer_mib in (0, _NOT_SET):
        buffer_mib = int(founding.number_in("HCCL_BUFFSIZE", _DEFAULT_BUFFER_MIB, 1, _MOST_INT32))
    return Options(name, seconds or math.inf, buffer_mib)


@declared(hcomm_api, "HcclGetRootInfo(HcclRootInfo* rootInfo)")
def get_root_info(root_info: int) -> None:
    require_pointers(rootInfo=root_info)
    _usable(current_context().device)
    store_bytes(root_info, founding.new_root(interfaces.for_root()).pack())


@declared(
    hcomm_api, "HcclCommInitRootInfo(uint32_t nRanks, const HcclRootInfo* rootInfo, uint32_t rank, HcclComm* comm)"
)
def join_root(size: int, root_info: int, rank: int, comm: int, config: int = 0) -> None:
    require_pointers(rootInfo=root_info, comm=comm)
    require_argument(0 < size <= _MOST_RANKS, f"nRanks is {size}, but must be from 1 to {_MOST_RANKS}")
    require_rank("rank", rank, size)
    root, options = RootInfo.unpack(read_bytes(root_info, ROOT_INFO_BYTES)), _options(config)
    joining = Joining(root, size, rank, _usable(current_context().device), options)
    finish_join(lambda: store_pointer(comm, joining.finish().handle))


@declared(
    hcomm_api,
    "HcclCommInitRootInfoConfig(uint32_t nRanks, const HcclRootInfo* rootInfo, uint32_t rank, "
    "const HcclCommConfig* config, HcclComm* comm)",
)
def join_root_with(size: int, root_info: int, rank: int, config: int, comm: int) -> None:
    require_pointers(config=config)
    join_root(size, root_info, rank, comm, config)


@declared(hcomm_api, "HcclCommInitClusterInfo(const char* clusterInfo, uint32_t rank, HcclComm* comm)")
def join_table(path: bytes, rank: int, comm: int, config: int = 0) -> None:
    require_pointers(clusterInfo=path, comm=comm)
    options, device, name = _options(config), _usable(current_context().device), os.fsdecode(path)
    table = rank_table.read_table(clients_path(name), name)
    require_rank("rank", rank, len(table.cards))
    listed, card = table.cards[rank], visible_cards()[device.id]
    require_argument(listed == card, f"the rank table gives rank {rank} the card {listed}, but it has set card {card}")
    with ExitStack() as until_joined:
        root = until_joined.enter_context(rank_table.root_of(table, rank))
        joining, kept = Joining(root, len(table.cards), rank, device, options), until_joined.pop_all()

    def finish() -> None:
        with kept:
            store_pointer(comm, joining.finish().handle)

    finish_join(finish)


@declared(
    hcomm_api,
    "HcclCommInitClusterInfoConfig(const char* clusterInfo, uint32_t rank, HcclCommConfig* config, HcclComm* comm)",
)
def join_table_with(path: bytes, rank: int, config: int, comm: int) -> None:
    require_pointers(config=config)
    join_table(path, rank, comm, config)


@declared(hcomm_api, "HcclCommInitAll(uint32_t ndev, int32_t* devices, HcclComm* comms)")
def join_all(count: int, devices: int, comms: int) -> None:
    require_argument(0 < count <= device_count(), f"ndev is {count}, but ACLNN_DEVICES gives {device_count()} devices")
    require_pointers(devices=devices, comms=comms)
    listed = memoryview(read_bytes(devices, 4 * count)).cast("i").tolist()
    require_argument(len(set(listed)) == count, f"devices has one of them twice: {listed}")
    chosen, options = [_usable(find_device(each)) for each in listed], _options()
    root = founding.new_root(interfaces.LOOPBACK)
    for rank, joining in enumerate([Joining(root, count, *each, options) for each in enumerate(chosen)]):
        store_pointer(comms + 8 * rank, joining.finish().handle)


@declared(
    hcomm_api,
    "HcclCreateSubCommConfig(HcclComm* comm, uint32_t rankNum, uint32_t* rankIds, uint64_t subCommId, "
    "uint32_t subCommRankId, HcclCommConfig* config, HcclComm* subComm)",
)
def create_part(comm: int, count: int, rank_ids: int, number: int, rank: int, config: int, part: int) -> None:
    if not rank_ids and number == _NOT_SET:  # how a rank says that it is no member
        return
    require_pointers(comm=comm, rankIds=rank_ids, config=config, subComm=part)
    whole = find_communicator(int.from_bytes(read_bytes(comm, 8), "little"))
    require_argument(0 < count <= whole.size, f"rankNum is {count}, but the communicator has {whole.size} ranks")
    require_rank("subCommRankId", rank, count)
    ranks = memoryview(read_bytes(rank_ids, 4 * count)).cast("I").tolist()
    require_rank("one of rankIds", max(ranks), whole.size)
    require_argument(len(set(ranks)) == count, f"rankIds has a rank twice: {ranks}")
    require_argument(ranks[rank] == whole.rank, f"rankIds[{rank}] is {ranks[rank]}, but this is rank {whole.rank}")
    options = _options(config)
    with network.changed:
        store_pointer(part, whole.part(ranks, number, rank, options).handle)


@declared(hcomm_api, "HcclCommDestroy(HcclComm comm)")
def destroy(comm: int) -> None:
    communicator = communicators[comm]
    with network.changed:
        communicator.destroy()


@declared(hcomm_api, "HcclGetRankSize(HcclComm comm, uint32_t* rankSize)")
def get_size(comm: int, size: int) -> None:
    require_pointers(comm=comm, rankSize=size)
    store_int32(size, communicators[comm].size)


@declared(hcomm_api, "HcclGetRankId(HcclComm comm, uint32_t* rank)")
def get_rank(comm: int, rank: int) -> None:
    require_pointers(comm=comm, rank=rank)
    store_int32(rank, communicators[comm].rank)


@declared(hcomm_api, "HcclGetCommName(HcclComm comm, char* commName)")
def get_name(comm: int, name: int) -> None:
    require_pointers(comm=comm, commName=name)
    store_bytes(name, communicators[comm].name.encode()[: NAME_BYTES - 1] + b"\0")


@declared(hcomm_api, "HcclGetCommAsyncError(HcclComm comm, HcclResult* asyncError)")
def get_async_error(comm: int, result: int) -> None:
    require_pointers(comm=comm, asyncError=result)
    communicator = find_communicator(comm)
    with network.changed:
        error = communicator.async_error()
    if error:
        messages.record(error)
    store_int32(result, error.status if error else 0)


@hcomm_api("const char* HcclGetErrorString(HcclResult code)")
def describe_result(code: int) -> bytes:
    plain = {result: result.name.removeprefix("HCCL_E_").replace("_", " ").lower() + " error" for result in HcclResult}
    return {int(result): text for result, text in (plain | _MEANINGS).items()}.get(code, "unknown error").encode()


@hcomm_api("uint32_t HcclGetCommConfigCapability(void)")
def get_capability() -> int:
    return HCCL_ENUMS["HcclCommConfigCapability"]["HCCL_COMM_CONFIG_RESERVED"]


@declared(hcomm_api, "HcclSetConfig(HcclConfig config, HcclConfigValue configValue)")
def set_option(option: int, value: int) -> None:
    global _determinism
    if option == HCCL_ENUMS["HcclConfig"]["HCCL_DETERMINISTIC"]:
        require_argument(value in _DETERMINISM_LEVELS, f"HCCL_DETERMINISTIC is {value}, but must be 0, 1 or 2")
        _determinism = value


@declared(hcomm_api, "HcclGetConfig(HcclConfig config, HcclConfigValue* configValue)")
def get_option(option: int, value: int) -> None:
    require_pointers(configValue=value)
    if option == HCCL_ENUMS["HcclConfig"]["HCCL_DETERMINISTIC"]:
        store_int32(value, _determinism)


def _declare_lacking(prototype: str, feature: str) -> None:
    @declared(hcomm_api, prototype)
    def refuse(comm: int, *others: object) -> None:
        find_communicator(comm)
        raise lacking(feature)


for _name in ("HcclCommSuspend", "HcclCommResume"):
    _declare_lacking(f"{_name}(HcclComm comm)", "suspending and resuming a communicator")
