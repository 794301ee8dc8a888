"""What a card would do for one call: its steps, its compute kernels, and the memory between them."""

import math

from aclnn.core.chips import Chip, Family
from aclnn.core.dtypes import DType
from aclnn.core.spec import Format, Spec
from aclnn.level0 import layouts
from aclnn.level0.steps import Core
from aclnn.level0.workspace import Intermediate, Workspace, byte_size

_MOST_BYTES_BY_MEMCPY = {Family.ASCEND310B: 0, Family.ASCEND310P: 31, Family.ASCEND910: 800_000}


class Ledger:
    def __init__(self, chip: Chip) -> None:
        self.steps: list[str] = []
        self.kernels: list[tuple[str, Core]] = []
        self.workspace = Workspace()
        self.copies_between_arguments = False  # by a memory copy, which CANN cannot repeat
        self._chip = chip

    def launch(
        self, dtype: DType, size: int, *inputs: Intermediate, kernel: tuple[str, Core] | None = None
    ) -> Intermediate:
        """A kernel that leaves `size` elements in its first input's format. Without a name it only moves them."""
        self.kernels += [kernel] if kernel else []
        return self.workspace.result(
            dtype, size, self.workspace.launch(*inputs), inputs[0].format if inputs else Format.ND
        )

    def contiguous(self, spec: Spec) -> Intermediate:
        self.steps.append("Contiguous")
        held = Intermediate.of_caller(spec.format)
        if layouts.needs_no_copy(spec):
            return held
        dtype, copies = spec.dtype, layouts.copies_before_broadcast(spec)
        if copies is None:
            return self.launch(dtype, spec.size, held)
        distinct = math.prod(size for size, stride in zip(spec.shape, spec.strides, strict=True) if stride)
        for _ in range(copies):
            held = self.launch(dtype, distinct, held)
        if 0 not in spec.strides:
            return held
        if dtype is not DType.BOOL:
            return self.launch(dtype, spec.size, held)
        held = self.launch(DType.INT32, distinct, held, kernel=("Cast", Core.AICORE))
        return self.launch(dtype, spec.size, self.launch(DType.INT32, spec.size, held), kernel=("Cast", Core.AICORE))

    def cast(self, held: Intermediate, target: DType, size: int, core: Core | None) -> Intermediate:
        """Without a core, the dtype is the target already."""
        self.steps.append("Cast")
        return self.launch(target, size, held, kernel=("Cast", core)) if core else held

    def view_copy(self, held: Intermediate, out: Spec) -> None:
        self.steps.append("ViewCopy")
        is_dense = layouts.needs_no_copy(out)
        is_own = held.in_workspace  # what lies in one output is the caller's to the next
        # Two older chips write whole 32-byte blocks, so a kernel may write in place only at the end of a storage.
        may_overrun = self._chip.family in (Family.ASCEND310P, Family.ASCEND910)
        if is_own and is_dense and not (may_overrun and math.prod(out.storage_shape) != out.offset + out.size):
            held.in_workspace = False
            return
        self.workspace.launch(held)
        most = _MOST_BYTES_BY_MEMCPY.get(self._chip.family, 400_000)
        if is_dense and (is_own or byte_size(out.dtype, out.size) <= most):
            self.copies_between_arguments = True
