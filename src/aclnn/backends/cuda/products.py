"""A pass for cuBLAS in that library's terms, and the kernels of our own that go with it."""

import math
from typing import NamedTuple

from aclnn.backends.cuda.cublas import Layout, Multiplication
from aclnn.backends.cuda.offers import lead_of
from aclnn.core.dtypes import DType
from aclnn.core.spec import Shape, dense_spec, row_major
from aclnn.ir.expressions import Element, Expr, Folded, applied, elements
from aclnn.ir.graph import Op
from aclnn.ir.kernels import Access, Axis, MapKernel, ReduceKernel, TunedPass, in_memory_order

SPARE_SLOT = -1


class _Matrices(NamedTuple):
    access: Access
    shape: Shape
    strides: Shape

    @property
    def turned(self) -> "_Matrices":
        return _Matrices(self.access, *((each[0], each[2], each[1]) for each in (self.shape, self.strides)))

    @property
    def lead(self) -> int | None:
        return lead_of(self.shape, self.strides)

    def layout(self) -> Layout:
        """To cuBLAS, our rows are columns."""
        lead = self.lead or self.turned.lead
        assert lead
        return Layout(self.access.view.dtype, lead, self.strides[0], not self.lead)

    @property
    def is_writable(self) -> bool:
        """cuBLAS writes plain rows, and matrices that lie one after another."""
        return bool(self.lead and (self.shape[0] == 1 or self.strides[0] >= self.lead * self.shape[1]))


class Product(NamedTuple):
    multiplication: Multiplication
    accesses: tuple[Access, ...]  # of a, b and c
    copy: MapKernel | None  # from the spare slot, if the result is first made there
    spare_bytes: int


def _operands(step: TunedPass) -> list[_Matrices]:
    found = []
    for expr, shape in step.operands:
        (element,) = elements(expr)
        access = step.accesses[element.counter]
        assert access
        found.append(_Matrices(access, shape, tuple(axis.strides[element.counter] for axis in step.axes)))
    return found


def _element(matrices: _Matrices, counter: int) -> Element:
    return Element(matrices.access.view.dtype, matrices.access.view.stored_bits, counter)


def product_of(step: TunedPass) -> Product:
    left, right, result = _operands(step)
    copy, spare_bytes, dtype = None, 0, result.access.view.dtype
    if not result.is_writable and result.turned.is_writable:
        left, right, result = right, left, result.turned
    elif not result.is_writable:
        spare = _Matrices(Access(SPARE_SLOT, dense_spec(dtype, result.shape)), result.shape, row_major(result.shape))
        axes = zip(result.shape, result.strides, spare.strides, strict=True)
        nest = in_memory_order(tuple(Axis(size, tuple(strides)) for size, *strides in axes), 0)
        copy = MapKernel((result.access, spare.access), (), nest, ((_element(result, 0), _element(spare, 1)),))
        result, spare_bytes = spare, math.prod(result.shape) * dtype.bits // 8
    (batch, rows, columns), terms = result.shape, left.shape[2]
    layouts = right.turned.layout(), left.layout(), result.layout()
    multiplication = Multiplication((columns, rows, terms), batch, layouts, step.settings.summed_in)
    return Product(multiplication, (right.access, left.access, result.access), copy, spare_bytes)


def as_reduction(step: TunedPass) -> ReduceKernel:
    """For what cuBLAS turns out not to take."""
    left, right, result = operands = _operands(step)
    wide = step.settings.summed_in

    def converted(expr: Expr, dtype: DType) -> Expr:
        return expr if expr.dtype is dtype else applied(dtype, Op.CONVERT, (expr,))

    (batch, rows, columns), (a, b, c) = result.shape, (each.strides for each in operands)
    outer = Axis(batch, (a[0], b[0], c[0])), Axis(rows, (a[1], 0, c[1])), Axis(columns, (0, b[1], c[2]))
    inner, target = (Axis(left.shape[2], (a[2], b[2], 0)),), _element(result, 2)
    term = applied(wide, Op.MULTIPLY, (converted(_element(right, 1), wide), converted(_element(left, 0), wide)))
    accesses, value = tuple(each.access for each in operands), converted(Folded(wide), target.dtype)
    return ReduceKernel(accesses, (), in_memory_order(outer, 1), target, value, inner, Op.ADD, term)
