"""Accounts for the kernels that CANN's building blocks would launch on a card."""

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType
from aclnn.core.spec import Format, dense_spec
from aclnn.ir import graph
from aclnn.level0.composer import Composer, Core, Operand


def core_for(call: Composer, dtype: DType, on_ai_core: ByChip) -> Core:
    return Core.AICORE if dtype in on_ai_core[call.chip] else Core.AICPU


def launch(call: Composer, name: str, node: graph.Node, *inputs: Operand, format: Format = Format.ND) -> Operand:
    """Accounts for a kernel that reads `inputs` and leaves `node` in a new intermediate."""
    call.workspace.launch(*(operand.memory for operand in inputs))
    spec = dense_spec(node.dtype, node.shape, format)
    return Operand(name, spec, node, call.workspace.result(-(-spec.size * node.dtype.bits // 8)))


def compute(
    call: Composer, kernel: str, core: Core, node: graph.Node, *inputs: Operand, format: Format = Format.ND
) -> Operand:
    """As `launch`, for a kernel that computes rather than moves."""
    call.kernels.append((kernel, core))
    return launch(call, "the result", node, *inputs, format=format)
