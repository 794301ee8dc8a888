"""What HCCL's functions check, and what each chip takes."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from aclnn.core.chips import REPRESENTATIVES, ByChip, Chip, Family
from aclnn.core.dtypes import DType
from aclnn.core.status import AclnnError, HcclResult, Unsupported
from aclnn.device.collectives import network
from aclnn.device.collectives.communicator import Communicator, communicators
from aclnn.device.collectives.folds import Operation
from aclnn.toolkit.api.refusals import require
from aclnn.toolkit.declaration import Api, Implementation
from aclnn.toolkit.hccl_types import DATA_TYPES

_MOST_ELEMENTS = 0x7FFFFFFFF
_MOVED = ByChip(
    "INT8 UINT8 INT16 UINT16 INT32 UINT32 INT64 UINT64 FLOAT16 FLOAT DOUBLE",
    from_a2="BF16",
    on_950="HIFLOAT8 FLOAT8_E4M3FN FLOAT8_E5M2 FLOAT8_E8M0",
)
_REDUCED = ByChip(
    "INT8 INT32 FLOAT16 FLOAT", on_310p="INT16", on_910="INT64", from_a2="INT16 INT64 BF16", on_950="UINT64 DOUBLE"
)
_NOT_REDUCED_UNEVENLY = {
    Family.ASCEND310P: {DType.INT8, DType.INT32},
    Family.A2: {DType.INT64},
    Family.ASCEND950: {DType.UINT64, DType.DOUBLE},
}
_LACKS = {
    Family.ASCEND310P: ("HcclBroadcast", "HcclReduce", "HcclScatter", "HcclAlltoAllVC"),
    Family.ASCEND910: ("HcclAllGatherV", "HcclReduceScatterV", "HcclAlltoAllVC"),
}


class Element(NamedTuple):
    name: str
    dtype: DType

    @property
    def size(self) -> int:
        return self.dtype.bits // 8


def declared(api: Api, prototype: str) -> Callable[[Implementation], Implementation]:
    """For a function that gives an `HcclResult`, in which the runtime's own statuses have no place."""

    def declare(function: Implementation) -> Implementation:
        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            try:
                return function(*arguments)
            except AclnnError as error:
                if error.status < HcclResult.HCCL_E_RESERVED:
                    raise
                raise AclnnError(HcclResult.HCCL_E_RUNTIME, f"{error.reason} (runtime status {error.status})") from None

        api(f"HcclResult {prototype}")(call)
        return function

    return declare


def require_argument(holds: bool, reason: str) -> None:
    require(holds, reason, HcclResult.HCCL_E_PARA)


def require_support(holds: bool, reason: str) -> None:
    require(holds, reason, HcclResult.HCCL_E_NOT_SUPPORT)


def require_pointers(**pointers: object) -> None:
    for name, pointer in pointers.items():
        require(pointer not in (0, None), f"{name} is null", HcclResult.HCCL_E_PTR)


def lacking(what: str) -> Unsupported:
    reason = f"{what} is not implemented here; the limit is aclnn's, and a card may accept the call"
    return Unsupported(HcclResult.HCCL_E_NOT_SUPPORT, reason)


def find_communicator(handle: int) -> Communicator:
    network.require_own_network()
    return communicators[handle]


def require_rank(name: str, rank: int, size: int) -> None:
    require_argument(rank < size, f"{name} is {rank}, but the ranks are 0 to {size - 1}")


def require_counts(*counts: int) -> None:
    require_argument(max(counts) <= _MOST_ELEMENTS, f"a count is {max(counts)}, but at most {_MOST_ELEMENTS} fit")


def checked_element(function: str, chip: Chip, number: int, operation: int | None = None) -> Element:
    require_support(number in DATA_TYPES, f"the data type {number} is no HcclDataType")
    require_argument(operation in (None, *Operation), f"op is {operation}, which is no HcclReduceOp")
    element = Element(*DATA_TYPES[number])
    if objection := _objection(function, chip, element, operation):
        takers = [each.name for each in REPRESENTATIVES if not _objection(function, each, element, operation)]
        others = f"This call is accepted by {', '.join(takers)}" if takers else "No chip accepts this call"
        raise AclnnError(HcclResult.HCCL_E_NOT_SUPPORT, f"{objection}. {others}.")
    return element


def _objection(function: str, chip: Chip, element: Element, operation: int | None) -> str:
    family, is_uneven = chip.family, function == "HcclReduceScatterV"
    if family is Family.ASCEND310B or function in _LACKS.get(family, ()):
        return f"{chip.name} does not have this function"
    taken = _MOVED[chip] if operation is None else _REDUCED[chip]
    taken -= _NOT_REDUCED_UNEVENLY.get(family, set()) if is_uneven else set()
    if element.dtype not in taken:
        listed = ", ".join(name for name, dtype in DATA_TYPES.values() if dtype in taken)
        return f"the data type is HCCL_DATA_TYPE_{element.name}; {chip.name} takes {listed}"
    if operation in (None, Operation.SUM):
        return ""
    if operation == Operation.PROD:
        is_refused = element.dtype in (DType.INT16, DType.BF16) or (is_uneven and not chip.is_950)
    else:
        is_refused = family is Family.ASCEND310P and (is_uneven or element.dtype is DType.INT16)
    return f"{chip.name} has no HCCL_REDUCE_{Operation(operation).name} of {element.name} here" if is_refused else ""
