"""Triangular solves, with a team for each column, and factorisations, with a block for each matrix."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from aclnn.backends.builder import Module, Variable
from aclnn.backends.cuda import factorisations
from aclnn.backends.cuda.frame import (
    BLOCK,
    WARP,
    Frame,
    Schedule,
    Signature,
    blocks_for,
    divided,
    divisor_words,
    parameters,
)
from aclnn.backends.cuda.matrices import Block, Matrix, Number, team_sum, zero_of
from aclnn.backends.machine import Machine
from aclnn.core.dtypes import DType, Kind
from aclnn.core.spec import Spec
from aclnn.ir.graph import Routine
from aclnn.ir.kernels import Axis, Kernel, LibraryCall, merge_axes, points_in

_MOST_BLOCKS, _MOST_SCRATCH = 1024, 1 << 30
_COLUMNS_THAT_FILL_A_GPU = 1 << 13
_INFINITE_EXPONENT = 0x7FF


def _batched(call: LibraryCall, axes: int) -> tuple[Kernel, list[Spec]]:
    """The loops over all but the last `axes` of the result, and each operand's view."""
    views = [access.view for access in call.accesses if access]
    sizes = views[-1].shape[:-axes]
    nest = tuple(Axis(size, tuple(view.strides[axis] for view in views)) for axis, size in enumerate(sizes))
    return Kernel(call.accesses, (), merge_axes(nest)), views


@dataclass(frozen=True)
class SolveForm:
    """Its numbers are the rows, the columns as a divisor, and two strides for each matrix."""

    signature: Signature
    dtype: DType
    team: int

    def emit(self, module: Module, machine: Machine) -> None:
        frame = Frame(module, machine, "solve", self.signature)
        code, (batch,), (rows, *numbers) = frame.code, frame.nests, frame.numbers
        with frame.team_items(batch.points * numbers[0], self.team) as (item, is_real, member):
            number, column = divided(item, numbers[:3])
            a, b, x = (
                Matrix(frame.addresses[n].at(offset * (self.dtype.bits // 8)), self.dtype, *numbers[3 + 2 * n :][:2])
                for n, offset in enumerate(batch.offsets_at(number))
            )
            with code.count(0, rows) as row:
                known = team_sum(
                    frame, self.team, (0, row), zero_of(frame, self.dtype), lambda at: a[row, at] * x[at, column]
                )
                with code.when(is_real & member.equals(row % self.team)):  # the only member that will read it
                    x[row, column] = (b[row, column] - known) / a[row, row]
        code.returns()


def schedule_solve(call: LibraryCall) -> Schedule:
    kernel, views = _batched(call, 2)
    rows, columns = views[-1].shape[-2:]
    items = points_in(kernel.nest) * columns
    team = 1 if rows <= WARP or (columns >= WARP and items >= _COLUMNS_THAT_FILL_A_GPU) else WARP
    strides = [stride for view in views for stride in view.strides[-2:]]
    signature, words = parameters(kernel, [kernel.nest], rows, *divisor_words(columns), *strides)
    return Schedule(SolveForm(signature, views[-1].dtype, team), (("solve", blocks_for(items * team)),), words, {})


@dataclass(frozen=True)
class FactorForm:
    """Its numbers are the matrix's sizes and strides, the count of its results, and a block's bytes of scratch."""

    signature: Signature
    dtype: DType
    routine: Routine
    is_wide: bool

    def _algorithm(self) -> Callable[[factorisations.Problem], None]:
        routine, is_full = self.routine, self.routine in (Routine.FULL_QR, Routine.FULL_SVD)
        if routine in (Routine.QR, Routine.FULL_QR):
            return partial(factorisations.find_qr, is_full=is_full)
        has_vectors = routine is not Routine.SINGULAR_VALUES
        return {
            Routine.INVERSE: factorisations.invert,
            Routine.SLOGDET: factorisations.find_determinant,
            Routine.CHOLESKY: factorisations.find_cholesky_factor,
        }.get(routine) or partial(
            factorisations.find_svd, is_wide=self.is_wide, has_vectors=has_vectors, is_full=is_full
        )

    def emit(self, module: Module, machine: Machine) -> None:
        frame = Frame(module, machine, "factorise", self.signature)
        code, (batch,), (rows, columns, down, across, results, room) = frame.code, frame.nests, frame.numbers
        with code.count(frame.block, batch.points, frame.blocks) as number:
            offsets = zip(frame.addresses, batch.offsets_at(number), strict=True)
            start, packed = (address.at(offset * (self.dtype.bits // 8)) for address, offset in offsets)
            block = Block(frame, self.dtype, frame.scratch.at(frame.block * room))
            matrix, largest = Matrix(start, self.dtype, down, across), Variable(code.i64(0))
            with block.cells((0, rows), (0, columns)) as cell:
                largest.set(largest.get().max(matrix[cell].size_bits()))
            exponent = block.largest(largest.get()) >> 52
            scale, failed = (
                (exponent.max(1) << 52).as_float(),
                Variable(exponent.equals(_INFINITE_EXPONENT).resized(64)),
            )
            problem = factorisations.Problem(block, matrix, rows, columns, scale, packed, self.dtype, failed)
            with code.when(failed.get().equals(0)):
                self._algorithm()(problem)
            with code.when(failed.get().differs(0)), block.each(0, results) as place:
                problem.result(0, 1)[place, 0] = Number(*(part.like(math.nan) for part in block.zero.parts))
        code.returns()


def _cells(routine: Routine, rows: int, columns: int) -> int:
    """Of the matrices that the algorithm works in."""
    whole, long, short = rows * columns, max(rows, columns), min(rows, columns)
    for_svd = 2 * whole + short * short + 3 * short
    return {
        Routine.INVERSE: 2 * whole,
        Routine.QR: whole + short + rows * short,
        Routine.FULL_QR: whole + short + rows * rows,
        Routine.SINGULAR_VALUES: whole + 2 * short,
        Routine.SVD: for_svd + whole,
        Routine.FULL_SVD: for_svd + long * long,
    }.get(routine, whole)


def schedule_factorisation(call: LibraryCall) -> Schedule:
    kernel, (matrices, packed) = _batched(call, 1)
    (rows, columns), dtype, routine = matrices.shape[-2:], matrices.dtype, call.routine
    room = _cells(routine, rows, columns) * (16 if dtype.kind is Kind.COMPLEX else 8)
    blocks = blocks_for(min(points_in(kernel.nest), _MOST_BLOCKS, _MOST_SCRATCH // room) * BLOCK)
    signature, words = parameters(kernel, [kernel.nest], rows, columns, *matrices.strides[-2:], packed.shape[-1], room)
    is_wide = rows < columns and routine not in (Routine.QR, Routine.FULL_QR)
    return Schedule(FactorForm(signature, dtype, routine, is_wide), (("factorise", blocks),), words, {}, blocks * room)
