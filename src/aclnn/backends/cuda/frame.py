"""A kernel on the GPU: its `Form` decides the code, and everything else is a parameter of the launch.

The parameters are the address of each counter's memory, that of the scratch, and then 64-bit words: the kernel's
scalars, the nests, and the form's own numbers. Grids depend on shapes and layouts only, never on the GPU, so neither
do results.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from aclnn.backends.builder import I32, I64, PTR, VOID, Module, Value
from aclnn.backends.machine import Machine
from aclnn.ir.kernels import Kernel, Nest, points_in

BLOCK = 256
WARP = 32
MOST_BLOCKS = 1 << 14

Offsets = list[Value]
"""The value of each counter."""


class Signature(NamedTuple):
    counters: int
    scalars: int
    depths: tuple[int, ...]
    numbers: int


class Form(Hashable, Protocol):
    def emit(self, module: Module, machine: Machine) -> None: ...


class Schedule(NamedTuple):
    form: Form
    stages: tuple[tuple[str, int], ...]  # each function, and its blocks
    words: tuple[int, ...]
    alignments: dict[int, int]  # by counter: the bytes that the form assumes its address to be a multiple of
    scratch_bytes: int = 0
    stage_words: tuple[tuple[int, ...], ...] = ()  # if each stage has more of its own


def parameters(kernel: Kernel, nests: Sequence[Nest], *numbers: int) -> tuple[Signature, tuple[int, ...]]:
    words = list(kernel.scalars)
    for nest in nests:
        words.append(points_in(nest))
        for axis in reversed(nest):
            words += *divisor_words(axis.size), *axis.strides
    signature = Signature(kernel.counters, len(kernel.scalars), tuple(map(len, nests)), len(numbers))
    return signature, tuple(word % 2**64 for word in (*words, *numbers))


def divisor_words(divisor: int) -> tuple[int, int, int]:
    """A GPU has no instruction that divides. Multiplying by the reciprocal, rounded up, is exact below 2^63."""
    shift = (divisor - 1).bit_length()
    return divisor, -(-(1 << 63 + shift) // divisor), shift


def divided(number: Value, divisor: Sequence[Value]) -> tuple[Value, Value]:
    """The quotient and the remainder."""
    size, reciprocal, shift = divisor
    quotient = ((number << 1).resized(128) * reciprocal.resized(128) >> 64).resized(64) >> shift
    return quotient, number - quotient * size


def blocks_for(threads: int) -> int:
    return max(1, min(MOST_BLOCKS, -(-threads // BLOCK)))


def moved(offsets: Offsets, strides: Offsets, steps: Value | int = 1) -> Offsets:
    return [offset + stride * steps for offset, stride in zip(offsets, strides, strict=True)]


class Loops:
    """A nest's numbers."""

    def __init__(self, words: Iterator[Value], depth: int, counters: int) -> None:
        self.points = next(words)
        self._zeros = [self.points.like(0)] * counters
        self._axes = [([next(words) for _ in range(3)], [next(words) for _ in range(counters)]) for _ in range(depth)]
        self.innermost_size = self._axes[0][0] if depth else []
        """As a divisor."""
        self.innermost_strides = self._axes[0][1] if depth else self._zeros

    def offsets_at(self, point: Value, base: Offsets | None = None) -> Offsets:
        offsets = base or self._zeros
        for number, (divisor, strides) in enumerate(self._axes, 1):
            point, index = (point, point) if number == len(self._axes) else divided(point, divisor)
            offsets = moved(offsets, strides, index)
        return offsets


class Frame:
    """One function while it is being written."""

    def __init__(self, module: Module, machine: Machine, name: str, signature: Signature) -> None:
        counters, scalars, depths, numbers = signature
        words = scalars + sum(1 + depth * (3 + counters) for depth in depths) + numbers
        self.machine = machine
        self.code = module.function(name, VOID, [PTR] * (counters + 1) + [I64] * words, convention="ptx_kernel")
        *self.addresses, self.scratch = self.code.params[: counters + 1]
        rest = iter(self.code.params[counters + 1 :])
        self.scalars = [next(rest) for _ in range(scalars)]
        self.nests = [Loops(rest, depth, counters) for depth in depths]
        self.numbers = list(rest)
        self.thread, self.block, self.blocks = (
            self.code.call(I32, f"llvm.nvvm.read.ptx.sreg.{register}.x").resized(64)
            for register in ("tid", "ctaid", "nctaid")
        )

    def in_grid(self) -> tuple[Value, Value]:
        """This thread's number, and how many there are."""
        return self.block * BLOCK + self.thread, self.blocks * BLOCK

    @contextmanager
    def team_items(self, items: Value, team: int) -> Iterator[tuple[Value, Value, Value]]:
        """Gives each team of threads its items in turn: the item, whether it is real, and the thread's place.

        A whole block makes the same turns, as barriers and shuffles need. A team without an item repeats the last.
        """
        teams = BLOCK // team
        with self.code.count(self.block * teams, items, self.blocks * teams) as first:
            item = first + self.thread // team
            yield item.min(items - 1), item < items, self.thread % team
