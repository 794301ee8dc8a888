"""The collectives within an operator, such as MatmulAllReduce. They run on its stream's thread, between its kernels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from aclnn.core.dtypes import DType
from aclnn.core.status import AclnnError, Status, unsupported
from aclnn.device.collectives import network
from aclnn.device.collectives.collective import AllReduce, Collective, Pieces, Reduction
from aclnn.device.collectives.communicator import Communicator, communicators
from aclnn.device.collectives.exchange import Piece
from aclnn.device.collectives.folds import Fold, Operation
from aclnn.device.contexts import current_context, streams
from aclnn.device.devices import Device
from aclnn.device.gate import writing
from aclnn.ir import exchanges
from aclnn.ir.exchanges import Group
from aclnn.ir.graph import Routine

_CHANNEL = "fused"  # they are on another stream than the client's own collectives, so the two orders are unrelated


def require_group(group: Group, device: Device | None = None) -> Communicator:
    network.require_own_network()
    device = device or current_context().device
    here = [each for each in communicators.copy().values() if each.device == device]
    found = next((each for each in here if each.name == group.name), None)
    if found is None:
        known = ", ".join(repr(each.name) for each in here) or "none"
        problem = f"device {device.id} has no communicator named {group.name!r}; HcclGetCommName gives {known}"
    elif found.size not in group.sizes:
        problem = f"{group.name} has {found.size} ranks, but this call is for {' or '.join(map(str, group.sizes))}"
    elif group.rank not in (-1, found.rank):
        problem = f"this is rank {found.rank} of {group.name}, but the call says that it is rank {group.rank}"
    elif group.buffer_bytes > found.buffer_mib << 20:
        needed = -(-group.buffer_bytes >> 20)
        problem = f"HCCL_BUFFSIZE gives {group.name} {found.buffer_mib} MiB, but this call needs {needed}"
    else:
        return found
    raise AclnnError(Status.ACLNN_ERR_INNER_TILING_ERROR, problem)


def _carry(routine: Routine, group: Group, dtype: DType, operand: NDArray[Any], result: NDArray[Any]) -> None:
    stream = next((each for each in streams.copy().values() if each.queue.is_served_by_this_thread), None)
    if stream is None:
        raise unsupported("an operator that communicates, outside the C libraries,")
    communicator = require_group(group, stream.context.device)
    size, chip = communicator.size, communicator.device.chip
    source, target = np.array(operand, order="C"), np.empty_like(result)  # what is still on its way may outlive a fault
    whole, goal = Piece(source.ctypes.data, source.nbytes), Piece(target.ctypes.data, target.nbytes)
    is_split = routine in (Routine.ALL_TO_ALL, Routine.REDUCE_SCATTER)
    sends = _split(whole, size) if is_split else dict.fromkeys(range(size), whole)
    terms = {"dtype": dtype.name, "shape": f"{list(source.shape)}{group.terms}"}
    collective: Collective
    if routine in (Routine.ALL_GATHER, Routine.ALL_TO_ALL):
        collective = Collective(group.operator, communicator, terms, sends, _split(goal, size))
    else:
        fold = Fold(chip.in_saturation_mode if stream.saturates else chip, dtype, Operation.SUM)
        collective = (Reduction if is_split else AllReduce)(group.operator, communicator, terms, sends, goal, fold)
    collective.channels, collective.held = [(communicator, _CHANNEL)], (source, target)
    with writing.left():
        collective.run_unless(None)
    result[...] = target


def _split(whole: Piece, count: int) -> Pieces:
    size = whole.size // count
    return {rank: Piece(whole.address + rank * size, size) for rank in range(count)}


exchanges.carriers.append(_carry)
