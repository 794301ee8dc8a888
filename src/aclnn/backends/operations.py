"""The instructions for each operation of arithmetic. Values are as in `arithmetic`."""

import operator
from collections.abc import Callable, Sequence

from aclnn.backends.builder import Value, Variable, interleaved
from aclnn.backends.machine import Machine
from aclnn.core.dtypes import DType, Kind
from aclnn.core.undisturbed import undisturbed
from aclnn.ir.graph import Op

_PLAIN: dict[Op, Callable[[Value, Value], Value]] = {
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
}


def compute(op: Op, dtype: DType, operands: Sequence[Value], machine: Machine) -> Value:
    """`dtype` is that of the operands."""
    if op in _PLAIN or op in (Op.MAXIMUM, Op.MINIMUM):
        return combine(op, dtype, *operands)
    if dtype.kind is Kind.FLOAT:
        result = _on_floats(op, [operand.as_float() for operand in operands], machine)
    else:
        result = _on_integers(op, dtype.kind is Kind.SIGNED, *operands)
    return result.resized(8) if result.type.bits == 1 else result.as_bits()


def combine(op: Op, dtype: DType, a: Value, b: Value) -> Value:
    """The operations that a fold may use."""
    if dtype.kind is Kind.COMPLEX:
        (a_real, a_imaginary), (b_real, b_imaginary) = ([part.as_float() for part in complex_parts(x)] for x in (a, b))
        if op is Op.MULTIPLY:
            real, imaginary = a_real * b_real - a_imaginary * b_imaginary, a_real * b_imaginary + a_imaginary * b_real
        else:
            real, imaginary = _PLAIN[op](a_real, b_real), _PLAIN[op](a_imaginary, b_imaginary)
        return interleaved(real, imaginary).regrouped(dtype.bits)
    if dtype.kind is not Kind.FLOAT:
        sign = "s" if dtype.kind is Kind.SIGNED else "u"
        return _PLAIN[op](a, b) if op in _PLAIN else a.intrinsic(sign + op.name[:3].lower(), b)
    a, b = a.as_float(), b.as_float()
    if op in _PLAIN:
        return _PLAIN[op](a, b).as_bits()
    return b.differs(b).select(b, (b > a if op is Op.MAXIMUM else b < a).select(b, a)).as_bits()


def complex_parts(pairs: Value) -> tuple[Value, Value]:
    flat = pairs.regrouped(pairs.type.bits // 2)
    return flat.shuffle(range(0, flat.type.lanes, 2)), flat.shuffle(range(1, flat.type.lanes, 2))


def _on_floats(op: Op, operands: Sequence[Value], machine: Machine) -> Value:
    a, b = operands[0], operands[-1]
    match op:
        case Op.DIVIDE:
            return a / b
        case Op.NEGATE:
            return -a
        case Op.ABS:
            return a.intrinsic("fabs")
        case Op.SQRT:
            return a.intrinsic("sqrt")
        case Op.EQUAL:
            return a.equals(b)
        case Op.LESS:
            return a < b
        case Op.LESS_EQUAL:
            return a <= b
    with undisturbed():
        from aclnn.backends.elementary import BINARY, UNARY

    name = op.name.lower()
    return UNARY[name](a, machine) if len(operands) == 1 else BINARY[name](a, b, machine)


def _on_integers(op: Op, signed: bool, *operands: Value) -> Value:
    a, b = operands[0], operands[-1]
    match op:
        case Op.DIVIDE:
            return _quotient(a, b, signed)
        case Op.FMOD:
            return b.equals(0).select(0, a - _quotient(a, b, signed) * b)
        case Op.POWER:
            return _power(a, b, signed)
        case Op.NEGATE:
            return -a
        case Op.ABS:
            return (a < 0).select(-a, a) if signed else a
        case Op.SHIFT_RIGHT if signed:
            return a.shift_signed(b.intrinsic("umin", a.type.bits - 1))
        case Op.SHIFT_LEFT | Op.SHIFT_RIGHT:
            return b.below(a.type.bits).select(a << b if op is Op.SHIFT_LEFT else a >> b, 0)
        case Op.EQUAL:
            return a.equals(b)
        case Op.LESS:
            return a < b if signed else a.below(b)
        case Op.LESS_EQUAL:
            return a <= b if signed else ~b.below(a)
    raise AssertionError(f"{op} is not defined on integers")


def _quotient(a: Value, b: Value, signed: bool) -> Value:
    """Dividing by 0, or the lowest number by -1, would trap."""
    if not signed:
        return b.equals(0).select(0, a // b.equals(0).select(1, b))
    is_special = (b + 1).below(2)
    return is_special.select(a * b, a / is_special.select(1, b))


def _power(base: Value, exponent: Value, signed: bool) -> Value:
    code = base.code
    result, square, rest = Variable(base.like(1)), Variable(base), Variable(exponent)
    with code.loop() as loop:
        loop.only_while(
            code.call(base.type.times(0), f"llvm.vector.reduce.or.{base.type.suffix}", rest.get()).differs(0)
        )
        result.set((rest.get() & 1).differs(0).select(result.get() * square.get(), result.get()))
        square.set(square.get() * square.get())
        rest.set(rest.get() >> 1)
    if not signed:
        return result.get()
    return ((exponent < 0) & base.differs(1) & base.differs(-1)).select(0, result.get())
