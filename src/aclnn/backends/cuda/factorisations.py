"""The factorisations, as one block works out each. Every branch around a barrier is the same for all its threads."""

import math
from typing import NamedTuple

from aclnn.backends.builder import I64, Value, Variable, vector_of
from aclnn.backends.cuda.frame import BLOCK, WARP
from aclnn.backends.cuda.matrices import F64, Block, Index, Matrix, Number, NumberVariable, team_sum
from aclnn.backends.operations import compute
from aclnn.core.dtypes import DType
from aclnn.ir.graph import Op

# Of squared lengths, where the largest element is about 1.
_UNDERFLOWING, _NEGLIGIBLE = 1e-290, 1e-40
_MOST_SWEEPS = 60


class Problem(NamedTuple):
    block: Block
    matrix: Matrix
    rows: Value
    columns: Value
    scale: Value  # a power of two, near its largest element
    packed: Value  # where the results go
    dtype: DType
    failed: Variable

    def result(self, start: Index, columns: Index) -> Matrix:
        return Matrix(self.packed.at(start * (self.dtype.bits // 8)), self.dtype, columns, 1)

    def fail_if(self, condition: Value) -> None:
        self.failed.set(self.failed.get() | condition.resized(64))


def _identity(block: Block, row: Value, column: Value) -> Number:
    return block.zero.unless(row.equals(column), 1)


def _eliminate(block: Block, work: Matrix, step: Value, size: Value, width: Value, top: Index) -> tuple[Number, Value]:
    """Clears a column from row `top` on, with the largest pivot. Gives that, and whether rows were swapped for it."""
    code = block.code
    best, place = Variable(code.i64(-1)), Variable(step)
    with block.each(step, size) as row:
        found = work[row, step].size_bits()
        place.set((found > best.get()).select(row, place.get()))
        best.set(found.max(best.get()))
    chosen = -block.largest(best.get().equals(block.largest(best.get())).select(-place.get(), -size))
    with block.each(step, width) as column:
        work[step, column], work[chosen, column] = work[chosen, column], work[step, column]
    pivot = work[step, step]
    with code.when(pivot.size_bits().differs(0)):
        with block.each(top, size) as row, code.when(row.differs(step)):
            work[row, step] /= pivot
        with block.cells((top, size), (step + 1, width)) as (row, column), code.when(row.differs(step)):
            work[row, column] -= work[row, step] * work[step, column]
    return pivot, chosen.differs(step)


def invert(problem: Problem) -> None:
    """By Gauss and Jordan, beside the identity."""
    block, size = problem.block, problem.rows
    work, inverse = block.by_rows(size, size * 2), problem.result(0, size)
    with block.cells((0, size), (0, size)) as (row, column):
        work[row, column], work[row, column + size] = problem.matrix[row, column], _identity(block, row, column)
    with block.code.count(0, size) as step:
        pivot, _ = _eliminate(block, work, step, size, size * 2, 0)
        problem.fail_if(pivot.size_bits().equals(0))
    with block.cells((0, size), (0, size)) as (row, column):
        inverse[row, column] = work[row, column + size] / work[row, row]


def _copied(problem: Problem) -> Matrix:
    work = problem.block.by_rows(problem.rows, problem.columns)
    with problem.block.cells((0, problem.rows), (0, problem.columns)) as cell:
        work[cell] = problem.matrix[cell]
    return work


def find_determinant(problem: Problem) -> None:
    block, size, work = problem.block, problem.rows, _copied(problem)
    sign, total = NumberVariable(block.zero.like(1)), Variable(block.zero.real)
    is_singular = Variable(size.equals(0))
    with block.code.count(0, size) as step:
        pivot, swapped = _eliminate(block, work, step, size, size, step + 1)
        larger = pivot.size_bits().as_float()
        length = (pivot / larger).squared().intrinsic("sqrt")
        sign.set(sign.get() * (pivot / larger / swapped.select(-length, length)))
        logarithms = compute(Op.LOG, DType.DOUBLE, [vector_of([larger, length]).as_bits()], block.frame.machine)
        total.add(logarithms.lane(0).as_float() + logarithms.lane(1).as_float())
        is_singular.set(is_singular.get() | larger.equals(0))
    with block.each(0, 1):
        results = problem.result(0, 1)
        results[0, 0] = sign.get().unless(is_singular.get(), 0)
        results[1, 0] = block.zero.like(is_singular.get().select(-math.inf, total.get()))


def find_cholesky_factor(problem: Problem) -> None:
    block, size, work = problem.block, problem.rows, _copied(problem)
    with block.code.count(0, size) as step:
        square = work[step, step].real
        problem.fail_if(~(square > 0))
        root = square.intrinsic("sqrt")
        block.wait()
        with block.each(step, size) as row:
            work[row, step] = (work[row, step] / root).unless(row.equals(step), root)
            work[step, row] = work[row, step].conjugate()  # so that a warp reads it along a row
        with block.cells((step + 1, size), (step + 1, size)) as (row, column), block.code.when(column <= row):
            work[row, column] -= work[row, step] * work[step, column]
    with block.cells((0, size), (0, size)) as (row, column):
        problem.result(0, size)[row, column] = work[row, column].unless(column > row, 0)


def _reflect(
    block: Block, mirrors: Matrix, step: Value, weight: Number, target: Matrix, rows: Value, span: tuple[Value, Value]
) -> None:
    def mirror(row: Value) -> Number:
        return mirrors[row, step].unless(row.equals(step), 1)

    with block.each_by_a_warp(*span) as column:
        along = weight * team_sum(
            block.frame, WARP, (step, rows), block.zero, lambda row: mirror(row).conjugate() * target[row, column]
        )
        with block.code.count(block.lane + step, rows, WARP) as row:
            target[row, column] -= along * mirror(row)


def _triangulate(block: Block, work: Matrix, rows: Value, columns: Value, width: Value) -> Matrix:
    """By Householder's reflections, with LAPACK's signs. Leaves R in the upper triangle, and gives so much of Q."""
    code, steps = block.code, rows.min(columns)
    weights, basis = block.by_rows(steps, 1), block.by_columns(rows, width)
    with code.count(0, steps) as step:
        head, nothing = work[step, step], Number(block.zero.real)
        tail = team_sum(block.frame, BLOCK, (step + 1, rows), nothing, lambda row: Number(work[row, step].squared()))
        is_done = tail.real + (head - head.like(head.real)).squared() < _UNDERFLOWING
        length = (tail.real + head.squared()).intrinsic("sqrt")
        image = head.like((head.real.as_bits() < 0).select(length, -length))
        weight = ((image - head) / image.real).unless(is_done, 0)
        with block.each(step, rows) as row:
            below = (work[row, step] / (head - image)).unless(is_done, 0)
            work[row, step] = below.unless(row.equals(step), image.unless(is_done, head))
            with code.when(row.equals(step)):
                weights[step, 0] = weight
        _reflect(block, work, step, weight.conjugate(), work, rows, (step + 1, columns))
    with block.cells((0, width), (0, rows)) as (column, row):
        basis[row, column] = _identity(block, row, column)
    with code.count(0, steps) as done:
        step = steps - 1 - done
        _reflect(block, work, step, weights[step, 0], basis, rows, (step, width))
    return basis


def find_qr(problem: Problem, is_full: bool) -> None:
    block, rows, columns = problem.block, problem.rows, problem.columns
    work, width = block.by_columns(rows, columns), rows if is_full else rows.min(columns)
    with block.cells((0, rows), (0, columns)) as cell:
        work[cell] = problem.matrix[cell] / problem.scale
    basis = _triangulate(block, work, rows, columns, width)
    with block.cells((0, rows), (0, width)) as cell:
        problem.result(0, width)[cell] = basis[cell]
    with block.cells((0, width), (0, columns)) as (row, column):
        problem.result(rows * width, columns)[row, column] = (work[row, column] * problem.scale).unless(row > column, 0)


def _dot(block: Block, work: Matrix, rows: Value, left: Value, right: Value) -> Number:
    return team_sum(block.frame, WARP, (0, rows), block.zero, lambda at: work[at, left].conjugate() * work[at, right])


def _rotate(block: Block, work: Matrix, rows: Value, height: Value, pair: tuple[Value, Value]) -> Value:
    """Makes the first `rows` of two columns orthogonal. False if they were."""
    code, (left, right) = block.code, pair
    first, second = (_dot(block, work, rows, column, column).real for column in pair)
    product, tolerance = _dot(block, work, rows, left, right), rows.cast("sitofp", F64) * 2.0**-102
    is_needed = (product.squared() > first * second * tolerance) & (first > _NEGLIGIBLE) & (second > _NEGLIGIBLE)
    with code.when(is_needed):
        size = product.squared().intrinsic("sqrt")
        phase, slope, one = (product / size).conjugate(), (second - first) / (size * 2), size.like(1)
        root = (slope * slope + 1).intrinsic("sqrt")
        tangent = one / (slope + (slope < 0).select(-root, root))
        cosine = one / (tangent * tangent + 1).intrinsic("sqrt")
        with code.count(block.lane, height, WARP) as row:
            x, y = work[row, left] * cosine, work[row, right] * phase * cosine
            work[row, left], work[row, right] = x - y * tangent, y + x * tangent
    return is_needed


def _orthogonalise(problem: Problem, work: Matrix, rows: Value, columns: Value, height: Value) -> None:
    """By Jacobi's rotations. The columns meet as in a round-robin tournament, with a warp for each pair."""
    block, code = problem.block, problem.block.code
    rounds, sweeps, moved = columns - 1 | 1, Variable(code.i64(0)), Variable(code.i64(1))
    with code.loop() as loop:
        loop.only_while(moved.get().differs(0) & (sweeps.get() < _MOST_SWEEPS))
        moved.set(0)
        with code.count(0, rounds) as turn, block.each_by_a_warp(0, rounds + 1 >> 1) as table:
            pair = (turn + table) % rounds, table.equals(0).select(rounds, (turn + rounds - table) % rounds)
            with code.when(pair[1] < columns):
                moved.set(_rotate(block, work, rows, height, pair).resized(64) | moved.get())
        moved.set(block.largest(moved.get()))
        sweeps.add(1)
    problem.fail_if(moved.get().differs(0))


def find_svd(problem: Problem, is_wide: bool, has_vectors: bool, is_full: bool) -> None:
    """Of a tall matrix, or of a wide one's adjoint. The rotations also turn an identity below it, into V.

    U comes from a QR of the turned columns, which completes it where they are too few or vanish.
    """
    block, code = problem.block, problem.block.code
    long, short = (problem.columns, problem.rows) if is_wide else (problem.rows, problem.columns)
    height, width = long + short if has_vectors else long, long if is_full else short
    work, lengths, order = block.by_columns(height, short), block.by_rows(short, 1), block.new_room(short)
    with block.cells((0, short), (0, long)) as (column, row):
        given = problem.matrix[column, row].conjugate() if is_wide else problem.matrix[row, column]
        work[row, column] = given / problem.scale
    with block.cells((0, short), (long, height)) as (column, row):
        work[row, column] = _identity(block, row - long, column)
    _orthogonalise(problem, work, long, short, height)
    with block.each_by_a_warp(0, short) as column:
        length = _dot(block, work, long, column, column).real.intrinsic("sqrt")
        with code.when(block.lane.equals(0)):
            lengths[column, 0] = block.zero.like(length)
    values_at = code.i64(0) if not has_vectors else short * short if is_wide else long * width
    with block.each(0, short) as column:
        own, rank = lengths[column, 0], Variable(code.i64(0))
        with code.count(0, short) as other:
            excess = lengths[other, 0].size_bits() - own.size_bits()
            rank.add(((excess > 0) | excess.equals(0) & (other < column)).resized(64))
        order.at(rank.get() * 8).store(column, 8)
        problem.result(values_at, 1)[rank.get(), 0] = own * problem.scale
    if not has_vectors:
        return
    ordered = block.by_columns(long, short)
    with block.cells((0, short), (0, long)) as (column, row):
        ordered[row, column] = work[row, order.at(column * 8).load(I64, 8)]
    basis = _triangulate(block, ordered, long, short, width)
    left, right = problem.result(0, short if is_wide else width), problem.result(values_at + short, problem.columns)

    def give(is_left: bool, row: Value, column: Value, number: Number) -> None:
        if is_left:
            left[row, column] = number
        else:
            right[column, row] = number.conjugate()

    with block.cells((0, width), (0, long)) as (column, row):
        diagonal, found = column.min(short - 1), basis[row, column]
        is_reversed = (column < short) & (ordered[diagonal, diagonal].real < 0)
        give(not is_wide, row, column, found.unless(is_reversed, block.zero - found))
    with block.cells((0, short), (0, short)) as (column, row):
        give(is_wide, row, column, work[long + row, order.at(column * 8).load(I64, 8)])
