"""The way to the bytes of device memory, and to the kernels that work on them. By default they are the host's."""

import ctypes
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from aclnn.core import views
from aclnn.core.spec import Spec
from aclnn.plans.launch import Launch
from aclnn.plans.plan import Plan


class Cell(Protocol):
    value: int


class Residence:
    """Any address may also be the host's own. Each method returns when its work is done."""

    def is_out_of_reach(self, address: int) -> bool:
        """Of this process's own loads and stores."""
        return False

    def launch(self, plan: Plan, addresses: Sequence[int]) -> Launch:
        return Launch(plan, addresses)

    def move(self, target: int, source: int, size: int) -> None:
        ctypes.memmove(target, source, size)

    def move_rows(self, target: tuple[int, int], source: tuple[int, int], width: int, height: int) -> None:
        """Each side is an address and a pitch."""
        written = views.raw_view(target[0], 1, (height, width), (target[1], 1), writable=True)
        written[...] = views.raw_view(source[0], 1, (height, width), (source[1], 1))

    def fill(self, address: int, byte: int, count: int) -> None:
        ctypes.memset(address, byte, count)

    def read(self, address: int, size: int) -> bytes:
        return ctypes.string_at(address, size)

    def write(self, address: int, content: bytes) -> None:
        self.move(address, np.frombuffer(content, np.uint8).ctypes.data, len(content))

    def values(self, spec: Spec, first: int) -> NDArray[Any]:
        """Only to read."""
        return views.values(spec, first)

    def cell(self, address: int) -> Cell:
        return ctypes.c_uint64.from_address(address)


current = Residence()
"""The device process replaces it before the first allocation, if at all."""
