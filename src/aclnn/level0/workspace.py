"""The workspace that a card would ask for, by CANN's rule for placing intermediates."""

from dataclasses import dataclass
from heapq import heappop, heappush

from aclnn.core.dtypes import DType
from aclnn.core.spec import Format


@dataclass(eq=False)
class Intermediate:
    """A kernel's result. `born` and `last_read` count launches. What is born at 0 is the caller's own memory."""

    size: int
    born: int
    last_read: int
    in_workspace: bool = True  # False once its kernel is told to write straight into an output
    format: Format = Format.ND

    @classmethod
    def of_caller(cls, format: Format = Format.ND) -> "Intermediate":
        return cls(0, 0, 0, in_workspace=False, format=format)


class Workspace:
    def __init__(self) -> None:
        self._launches = 0
        self._intermediates: list[Intermediate] = []

    def launch(self, *inputs: Intermediate) -> int:
        """Records a kernel, and gives its number."""
        self._launches += 1
        for intermediate in inputs:
            intermediate.last_read = self._launches
        return self._launches

    def result(self, dtype: DType, size: int, launch: int, format: Format = Format.ND) -> Intermediate:
        """Memory for `size` elements that this launch writes."""
        self._intermediates.append(Intermediate(byte_size(dtype, size), launch, launch, format=format))
        return self._intermediates[-1]

    def total(self) -> int:
        """Each intermediate joins the newest slot that is free, whatever its size; a slot fits its largest tenant."""
        sizes: list[int] = []  # by slot
        busy: list[tuple[int, int]] = []  # a heap of the last read and the slot
        free: list[int] = []  # a heap of negated slots
        for each in sorted(self._intermediates, key=lambda each: each.born):
            while busy and busy[0][0] < each.born:
                heappush(free, -heappop(busy)[1])
            if each.in_workspace:
                slot = -heappop(free) if free else len(sizes)
                sizes[slot : slot + 1] = [max([each.size, *sizes[slot : slot + 1]])]
                heappush(busy, (each.last_read, slot))
        return sum(map(_padded, sizes))


def byte_size(dtype: DType, size: int) -> int:
    return -(-size * dtype.bits // 8)


def _padded(size: int) -> int:
    return -(-(size + 32) // 512) * 512
