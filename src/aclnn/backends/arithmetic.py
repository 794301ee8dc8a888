"""Evaluates expressions on vectors.

Every value is an integer vector that holds its dtype's bits: a byte for BOOL and for the 4-bit types, and both parts
of a complex number in one lane. LLVM removes the casts to and from float types.
"""

from collections.abc import Callable, Sequence

from aclnn.backends import floats
from aclnn.backends.builder import Function, Type, Value, floating, integer, interleaved
from aclnn.backends.machine import Machine
from aclnn.backends.operations import combine, complex_parts, compute
from aclnn.core.dtypes import DType, Kind
from aclnn.core.formats import BinaryFormat
from aclnn.ir import array
from aclnn.ir.expressions import Apply, Expr, Literal
from aclnn.ir.graph import Op


def lane_type(dtype: DType, lanes: int = 0) -> Type:
    return integer(max(dtype.bits, 8), lanes)


def literal(code: Function, dtype: DType, number: float, lanes: int) -> Value:
    if dtype.kind is Kind.COMPLEX:
        return code.vector(floating(dtype.bits // 2), [number, 0] * lanes).regrouped(dtype.bits)
    if dtype.kind is Kind.FLOAT and number != 0:
        assert dtype.bits >= 32, "narrow constants are conversions of FLOAT ones"
        return code.constant(floating(dtype.bits, lanes), number).as_bits()
    return code.constant(lane_type(dtype, lanes), number)


def identity(code: Function, op: Op, dtype: DType, lanes: int) -> Value:
    return literal(code, dtype, array.identity(op, dtype), lanes)


def folded_lanes(op: Op, dtype: DType, vector: Value) -> Value:
    """As a vector of one lane."""
    while vector.type.lanes > 1:
        vector = combine(op, dtype, *vector.split(vector.type.lanes // 2))
    return vector


class Evaluation:
    """The values of expressions at one place. `known` answers for leaves, and for whatever was computed earlier."""

    def __init__(self, code: Function, machine: Machine, lanes: int, known: Callable[[Expr], Value | None]) -> None:
        self._code, self._machine, self._lanes, self._known = code, machine, lanes, known
        self._values: dict[Expr, Value] = {}

    def __call__(self, expr: Expr) -> Value:
        if expr not in self._values:
            value = self._known(expr)
            self._values[expr] = self._compute(expr) if value is None else value
        return self._values[expr]

    def _compute(self, expr: Expr) -> Value:
        if isinstance(expr, Literal):
            return literal(self._code, expr.dtype, float.fromhex(expr.text), self._lanes)
        assert isinstance(expr, Apply)
        if expr.op is Op.CONVERT:
            return self._convert(expr.operands[0], expr.dtype)
        operands = [self(operand) for operand in expr.operands]
        match expr.op:
            case Op.REAL | Op.IMAGINARY:
                return complex_parts(operands[0])[expr.op is Op.IMAGINARY]
            case Op.COMPLEX:
                return interleaved(*operands).regrouped(expr.dtype.bits)
            case Op.REINTERPRET:
                return operands[0]
            case Op.SELECT:
                return operands[0].differs(0).select(operands[1], operands[2])
        return compute(expr.op, expr.operands[0].dtype, operands, self._machine)

    def _convert(self, operand: Expr, target: DType) -> Value:
        shortcut = self._shortcut(operand, target)
        if shortcut is not None:
            return shortcut
        source, value = operand.dtype, self(operand)
        if source.kind is Kind.FLOAT:
            return self._convert_float(value, source, target)
        if source is DType.BOOL or target is DType.BOOL:
            value = value.differs(0).resized(8)
        elif source is DType.INT4:
            value = (value << 4).shift_signed(4)
        signed = source.kind is Kind.SIGNED
        if target.kind is Kind.FLOAT:
            if source.bits < 32:
                value, signed = value.resized(32, signed=signed), True
            return value.cast("sitofp" if signed else "uitofp", floating(target.bits)).as_bits()
        return value.resized(8) & 15 if target is DType.INT4 else value.resized(target.bits, signed=signed)

    def _shortcut(self, operand: Expr, target: DType) -> Value | None:
        """Some chains of conversions have a much shorter way to the same bits."""
        origin = _converted_from(operand)
        if origin is None:
            return None
        if (origin.dtype, operand.dtype, target) == (DType.FLOAT, DType.INT64, DType.UINT8):
            return self._machine.narrowed(_low_byte_of_clamped(self(origin).as_float()), 8)
        if operand.dtype is not DType.FLOAT or not origin.dtype.format or not target.format:
            return None
        if origin.dtype.bits <= 8 and target.bits == 16:
            return floats.lengthen(self(origin), origin.dtype.format, target.format, self._machine)
        wide = _converted_from(origin)
        if wide and (wide.dtype, origin.dtype, target.bits) == (DType.FLOAT, DType.BF16, 4):
            half = _converted_from(wide)
            source = half if half and half.dtype is DType.FLOAT16 else wide
            assert isinstance(source.dtype.format, BinaryFormat) and isinstance(target.format, BinaryFormat)
            return floats.shorten_through_brain(self(source), source.dtype.format, target.format, self._machine)
        return floats.shorten(self(origin), origin.dtype.format, target.format, self._machine)

    def _convert_float(self, value: Value, source: DType, target: DType) -> Value:
        assert source.format
        if source.bits < 32:
            return floats.decode(value, source.format, self._machine).as_bits()
        number = value.as_float()
        if target is DType.BOOL:
            return number.differs(0).resized(8)
        if not target.format:
            return _clamped_integer(number, target)
        if target.bits >= 32:
            return self._machine.resized_float(number, target.bits).as_bits()
        return floats.encode(
            number if source.bits == 32 else floats.round_to_odd(number, self._machine), target.format, self._machine
        )


def _converted_from(expr: Expr) -> Expr | None:
    return expr.operands[0] if isinstance(expr, Apply) and expr.op is Op.CONVERT else None


def _clamped_integer(number: Value, target: DType) -> Value:
    # LLVM's saturating intrinsics go lane by lane on x86. A plain conversion is poison out of range, which is
    # harmless in a lane that is not selected.
    signed = target.kind is Kind.SIGNED
    lowest, beyond = (-(1 << target.bits - 1), 1 << target.bits - 1) if signed else (0, 1 << target.bits)
    truncated = number.cast("fptosi" if signed else "fptoui", integer(target.bits))
    result = (number > lowest).select(truncated, (number <= lowest).select(truncated.like(lowest), 0))
    return (number >= beyond).select(beyond - 1, result)


def _low_byte_of_clamped(number: Value) -> Value:
    """From 2^31 on a FLOAT is a multiple of 256, so its low byte is 0 until the clamp to INT64 makes it 255."""
    small = (number.intrinsic("fabs") < 2.0**31).select(number.cast("fptosi", integer(32)), 0)
    return (number >= 2.0**63).select(255, small & 255)


def is_bad_index(dtype: DType, scalars: Sequence[Value], index: Value) -> Value:
    """`scalars` are a guard's."""
    index = index.resized(16) if dtype is DType.UINT8 else index  # comparisons are signed
    lowest, highest, *ignored = (scalar.resized(index.type.bits) for scalar in scalars)
    is_outside = (index < lowest) | (index > highest)
    return is_outside & index.differs(*ignored) if ignored else is_outside
