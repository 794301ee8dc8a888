"""The steps that only move data: Contiguous, ViewCopy, BroadcastTo and ReFormat."""

import math
from dataclasses import replace

from aclnn.core.chips import Chip, Family
from aclnn.core.dtypes import DType, dtypes, log_name
from aclnn.core.spec import Format, Shape
from aclnn.ir import graph, views
from aclnn.level0 import layouts
from aclnn.level0.composer import Composer, Core, Operand, require_inside_storage, require_no_gaps, step_failed
from aclnn.level0.launches import compute, launch

_NO_STRIDED_COPY = dtypes("COMPLEX32 FLOAT4_E2M1 FLOAT4_E1M2 INT4")


def contiguous(call: Composer, x: Operand) -> Operand:
    call.steps.append("Contiguous")
    spec = x.spec
    if spec.is_contiguous:
        return x
    require_inside_storage(x)
    copy = _account_for_gathering(call, x)
    return replace(copy, name=x.name, node=x.node, spec=copy.spec._replace(format=spec.format))


def _account_for_gathering(call: Composer, x: Operand) -> Operand:
    """Launches what a card would. The nodes only size its intermediates: our kernels read the view in place."""
    copies = layouts.copies_before_broadcast(x.spec)
    if copies is None:
        return launch(call, x.name, x.node, x)
    whole = x.node
    distinct = tuple(size if stride else 1 for size, stride in zip(x.shape, x.spec.strides, strict=True))
    repeats = 0 in x.spec.strides
    for _ in range(copies):
        x = launch(call, x.name, graph.Node(x.dtype, distinct), x)
    if repeats and x.dtype is DType.BOOL:
        x = compute(call, "Cast", Core.AICORE, graph.Node(DType.INT32, distinct), x)
        x = launch(call, x.name, graph.Node(DType.INT32, whole.shape), x)
        return compute(call, "Cast", Core.AICORE, whole, x)
    return launch(call, x.name, whole, x) if repeats else x


def broadcast_to(call: Composer, x: Operand, shape: Shape) -> Operand:
    call.steps.append("BroadcastTo")
    return launch(call, x.name, views.broadcast(x.node, shape), x)


def reformat(call: Composer, x: Operand, format: Format) -> Operand:
    call.steps.append("ReFormat")
    return replace(x, spec=x.spec._replace(format=format))


def view_copy(call: Composer, x: Operand, out: Operand) -> None:
    call.steps.append("ViewCopy")
    _require_copyable(x, out)
    spec = out.spec
    # The older chips write whole 32-byte blocks, so a kernel may write in place only at the end of a storage.
    ends_with_storage = math.prod(spec.storage_shape) == spec.offset + spec.size
    if x.memory and spec.is_contiguous and (ends_with_storage or not call.chip.is_before_a2):
        x.memory.in_workspace = False
    else:
        call.workspace.launch(x.memory)
        if spec.is_contiguous and (x.memory or _copies_by_memcpy(call.chip, spec.size * spec.dtype.bits // 8)):
            call.copies_between_arguments = True
    value = x.node if x.shape == out.shape else views.first_element(x.node, out.shape)
    call.stores.append(graph.Store(out.input, value))


def _copies_by_memcpy(chip: Chip, size: int) -> bool:
    return size <= {Family.ASCEND310P: 31, Family.ASCEND910: 800_000}.get(chip.family, 400_000)


def _require_copyable(x: Operand, out: Operand) -> None:
    if x.dtype is not out.dtype:
        raise step_failed(f"{out.name} is {log_name(out.dtype)}, but the result is {log_name(x.dtype)}")
    if x.spec.format not in (Format.ND, out.spec.format):
        raise step_failed(f"{out.name} has format {out.spec.format.name}, but the result has {x.spec.format.name}")
    if x.shape != out.shape and not x.size == out.size == 1:
        raise step_failed(f"{out.name} has shape {list(out.shape)}, but the result has shape {list(x.shape)}")
    if out.dtype in _NO_STRIDED_COPY:
        require_no_gaps(out)
