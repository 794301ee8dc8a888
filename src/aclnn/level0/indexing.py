"""The steps that pick elements: GatherV2, Embedding, OneHot and MaskedSelect."""

import math

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape
from aclnn.ir import graph, views
from aclnn.ir.array import Array
from aclnn.ir.graph import Op
from aclnn.ir.structure import take
from aclnn.level0.composer import Composer, Core, Operand, step_failed
from aclnn.level0.launches import compute, core_for

_GATHER_ON_AI_CORE = ByChip(
    "FLOAT FLOAT16 BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64", from_a2="BF16", on_950="DOUBLE COMPLEX64"
)


def gather_v2(call: Composer, table: Operand, indices: Operand, *, high_performance: bool = False) -> Operand:
    call.steps.append("GatherV2WithImplMode" if high_performance else "GatherV2")
    return _gather(call, "GatherV2", core_for(call, table.dtype, _GATHER_ON_AI_CORE), table, indices)


def embedding(call: Composer, table: Operand, indices: Operand) -> Operand:
    call.steps.append("Embedding")
    return _gather(call, "Embedding", Core.AICORE, table, indices)


def _gather(call: Composer, kernel: str, core: Core, table: Operand, indices: Operand) -> Operand:
    call.check_indices(indices, table, 0, core=core)
    return compute(call, kernel, core, take(Array(table.node), 0, Array(indices.node)).node, table, indices)


def one_hot(call: Composer, labels: Operand, shape: Shape, axis: int, on: Operand, off: Operand) -> Operand:
    """`shape` is the result's, with the classes along `axis`."""
    call.steps.append("OneHot")
    for value in (on, off):
        if value.is_empty:
            raise step_failed(f"{value.name} has shape {list(value.shape)}; it needs at least one element")
    wanted, classes = graph.convert(labels.node, DType.INT64), graph.Iota(DType.INT64, shape, axis)
    if axis == len(shape) - 1 or labels.dtype is not DType.INT64:
        # Narrow lanes compare faster, and along the last axis narrowing costs only one step for each row.
        wanted = _as_class(labels.node)
    is_hot = graph.apply(Op.EQUAL, views.repeat_along(wanted, shape, (axis,)), graph.convert(classes, wanted.dtype))
    node = graph.apply(Op.SELECT, is_hot, views.first_element(on.node, shape), views.first_element(off.node, shape))
    return compute(call, "OneHot", Core.AICORE, node, labels, format=on.spec.format)


def _as_class(labels: graph.Node) -> graph.Node:
    """As INT32, which holds every class. A label that does not fit becomes -1, which is none."""
    narrow = graph.convert(labels, DType.INT32)
    fits = graph.apply(Op.EQUAL, graph.convert(narrow, labels.dtype), labels)
    return graph.apply(Op.SELECT, fits, narrow, graph.constant_like(narrow, -1))


def masked_select(call: Composer, x: Operand, mask: Operand, shape: Shape, out: Operand, core: Core) -> None:
    """Writes to `out` itself. `shape` is the broadcast of both inputs."""
    name = "MaskedSelectV3" if core is Core.AICORE else "MaskedSelect"
    call.steps.append(name)
    call.kernels.append((name, core))
    call.workspace.launch(x.memory, mask.memory)
    values, keep = views.broadcast(x.node, shape), views.broadcast(mask.node, shape)
    call.stores.append(graph.Store(out.input, graph.Compact(x.dtype, (math.prod(shape),), values, keep)))
