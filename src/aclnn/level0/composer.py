"""The record of one phase 1: what a card would do, and the graph that we compute instead."""

from dataclasses import dataclass
from enum import Enum

from aclnn.core.chips import ByChip, Chip
from aclnn.core.dtypes import DType
from aclnn.core.spec import Format, Shape, Spec, dense_spec
from aclnn.core.status import AclnnError, Status
from aclnn.ir import graph
from aclnn.level0.workspace import Intermediate, Workspace


class Core(Enum):
    AICORE = "AICORE"
    AICPU = "AICPU"


@dataclass(frozen=True)
class Operand:
    """An argument or an intermediate. `spec` is how a card would hold it, and `node` how we compute it."""

    name: str
    spec: Spec
    node: graph.Node
    memory: Intermediate | None = None  # None: the caller's

    @property
    def dtype(self) -> DType:
        return self.spec.dtype

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def rank(self) -> int:
        return self.spec.rank

    @property
    def size(self) -> int:
        return self.spec.size

    @property
    def is_empty(self) -> bool:
        return 0 in self.spec.shape

    @property
    def input(self) -> graph.Input:
        """The caller's tensor that this is, or is a plain copy of."""
        assert isinstance(self.node, graph.Input)
        return self.node


class Composer:
    def __init__(self, chip: Chip) -> None:
        self.chip = chip
        self.steps: list[str] = []
        self.kernels: list[tuple[str, Core]] = []
        self.warnings: list[str] = []
        self.workspace = Workspace()
        self.stores: list[graph.Store] = []
        self.gather_core = Core.AICORE  # decides the status of a bad index
        self.copies_between_arguments = False  # by a memory copy, which CANN cannot repeat

    def core_for(self, dtype: DType, on_ai_core: ByChip) -> Core:
        return Core.AICORE if dtype in on_ai_core[self.chip] else Core.AICPU

    def launch(self, name: str, node: graph.Node, *inputs: Operand, format: Format = Format.ND) -> Operand:
        """Accounts for a kernel that reads `inputs` and leaves `node` in a new intermediate."""
        self.workspace.launch(*(operand.memory for operand in inputs))
        spec = dense_spec(node.dtype, node.shape, format)
        return Operand(name, spec, node, self.workspace.result(-(-spec.size * node.dtype.bits // 8)))

    def compute(
        self, kernel: str, core: Core, node: graph.Node, *inputs: Operand, format: Format = Format.ND
    ) -> Operand:
        """As `launch`, for a kernel that computes rather than moves."""
        self.kernels.append((kernel, core))
        return self.launch("the result", node, *inputs, format=format)


def step_failed(reason: str) -> AclnnError:
    """What the caller sees when a building block returns null."""
    return AclnnError(Status.ACLNN_ERR_INNER_NULLPTR, reason)
