"""Writes LLVM IR as text: typed values with Python's operators, and structured control flow.

Mutable state lives in stack slots, which LLVM turns into registers. No flag ever relaxes floating-point rules.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Union


class Type(NamedTuple):
    element: str  # "i32", "float", "ptr", ...
    bits: int
    lanes: int = 0  # 0: a scalar

    @property
    def is_float(self) -> bool:
        return self.element in ("half", "float", "double")

    @property
    def suffix(self) -> str:
        """As the type appears in an intrinsic's name."""
        element = f"f{self.bits}" if self.is_float else "p0" if self.element == "ptr" else self.element
        return f"v{self.lanes}{element}" if self.lanes else element

    def times(self, lanes: int) -> "Type":
        return Type(self.element, self.bits, lanes)

    def __str__(self) -> str:
        return f"<{self.lanes} x {self.element}>" if self.lanes else self.element


def integer(bits: int, lanes: int = 0) -> Type:
    return Type(f"i{bits}", bits, lanes)


def floating(bits: int, lanes: int = 0) -> Type:
    return Type({16: "half", 32: "float", 64: "double"}[bits], bits, lanes)


I1, I8, I32, I64 = (integer(bits) for bits in (1, 8, 32, 64))
PTR, VOID = Type("ptr", 64), Type("void", 0)

Operand = Union["Value", int, float]


class Value:
    """An SSA value. Comparisons are signed, `>>` is logical, `/` is signed, and `//` and `%` are unsigned."""

    __slots__ = ("code", "name", "type")

    def __init__(self, code: "Function", type: Type, name: str) -> None:
        self.code, self.type, self.name = code, type, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("a generated value has no truth at generation time; use Function.when")

    def like(self, other: Operand) -> "Value":
        """`other` in this value's type: a number becomes a constant, and a scalar fills the lanes."""
        if not isinstance(other, Value):
            return self.code.constant(self.type, other)
        return other.splat(self.type.lanes) if self.type.lanes and not other.type.lanes else other

    def _binary(self, on_integers: str, other: Operand, on_floats: str = "", result: Type | None = None) -> "Value":
        right = self.like(other)
        assert right.type == self.type, f"{self} and {right}"
        return self.code.emit(
            result or self.type, f"{on_floats if self.type.is_float else on_integers} {self}, {right.name}"
        )

    def _compare(self, on_integers: str, other: Operand, on_floats: str = "") -> "Value":
        return self._binary(f"icmp {on_integers}", other, f"fcmp {on_floats}", I1.times(self.type.lanes))

    def __add__(self, other: Operand) -> "Value":
        return self._binary("add", other, "fadd")

    def __sub__(self, other: Operand) -> "Value":
        return self._binary("sub", other, "fsub")

    def __mul__(self, other: Operand) -> "Value":
        return self._binary("mul", other, "fmul")

    def __truediv__(self, other: Operand) -> "Value":
        return self._binary("sdiv", other, "fdiv")

    def __neg__(self) -> "Value":
        return self.code.emit(self.type, f"fneg {self}") if self.type.is_float else self.like(0) - self

    def __floordiv__(self, other: Operand) -> "Value":
        return self._binary("udiv", other)

    def __mod__(self, other: Operand) -> "Value":
        return self._binary("urem", other)

    def __and__(self, other: Operand) -> "Value":
        return self._binary("and", other)

    def __or__(self, other: Operand) -> "Value":
        return self._binary("or", other)

    def __xor__(self, other: Operand) -> "Value":
        return self._binary("xor", other)

    def __invert__(self) -> "Value":
        return self ^ -1

    def __lshift__(self, other: Operand) -> "Value":
        return self._binary("shl", other)

    def __rshift__(self, other: Operand) -> "Value":
        return self._binary("lshr", other)

    def shift_signed(self, other: Operand) -> "Value":
        return self._binary("ashr", other)

    def __lt__(self, other: Operand) -> "Value":
        return self._compare("slt", other, "olt")

    def __le__(self, other: Operand) -> "Value":
        return self._compare("sle", other, "ole")

    def __gt__(self, other: Operand) -> "Value":
        return self._compare("sgt", other, "ogt")

    def __ge__(self, other: Operand) -> "Value":
        return self._compare("sge", other, "oge")

    def equals(self, other: Operand) -> "Value":
        return self._compare("eq", other, "oeq")

    def differs(self, other: Operand) -> "Value":
        """True for NaN."""
        return self._compare("ne", other, "une")

    def below(self, other: Operand) -> "Value":
        """Unsigned less-than."""
        return self._compare("ult", other)

    def intrinsic(self, name: str, *others: Operand) -> "Value":
        """An overloaded intrinsic whose arguments and result all have this type: smin, umax, fabs, ctpop, ..."""
        return self.code.call(self.type, f"llvm.{name}.{self.type.suffix}", self, *map(self.like, others))

    def min(self, other: Operand) -> "Value":
        return self.intrinsic("smin", other)

    def max(self, other: Operand) -> "Value":
        return self.intrinsic("smax", other)

    def select(self, if_true: Operand, if_false: Operand) -> "Value":
        """At least one choice is a value, and gives the type."""
        model = if_true if isinstance(if_true, Value) else if_false
        assert isinstance(model, Value)
        return self.code.emit(model.type, f"select {self}, {model.like(if_true)}, {model.like(if_false)}")

    def cast(self, instruction: str, element: Type) -> "Value":
        result = element.times(self.type.lanes)
        return self if result == self.type else self.code.emit(result, f"{instruction} {self} to {result}")

    def resized(self, bits: int, *, signed: bool = False) -> "Value":
        return self.cast("trunc" if bits < self.type.bits else "sext" if signed else "zext", integer(bits))

    def bitcast(self, result: Type) -> "Value":
        return self if result == self.type else self.code.emit(result, f"bitcast {self} to {result}")

    def as_float(self) -> "Value":
        return self.cast("bitcast", floating(self.type.bits))

    def as_bits(self) -> "Value":
        return self.cast("bitcast", integer(self.type.bits))

    def regrouped(self, bits: int) -> "Value":
        """The same bytes as lanes of another width."""
        return self.bitcast(integer(bits, self.type.bits * self.type.lanes // bits))

    def shuffle(self, picks: Iterable[int], other: "Value | None" = None) -> "Value":
        """Lanes by number, counting on into `other`. -1 leaves a lane undefined."""
        lanes = ["i32 poison" if pick < 0 else f"i32 {pick}" for pick in picks]
        second = other if other is not None else f"{self.type} poison"
        mask = f"<{len(lanes)} x i32> <{', '.join(lanes)}>"
        return self.code.emit(self.type.times(len(lanes)), f"shufflevector {self}, {second}, {mask}")

    def splat(self, lanes: int) -> "Value":
        """A scalar or a one-lane vector in every lane."""
        if lanes == self.type.lanes:
            return self
        return vector_of([self.lane(0)]).shuffle([0] * lanes)

    def lane(self, number: int) -> "Value":
        return self.code.emit(self.type.times(0), f"extractelement {self}, i32 {number}") if self.type.lanes else self

    def each_lane(self) -> list["Value"]:
        return [self.lane(number) for number in range(self.type.lanes)]

    def split(self, lanes: int) -> list["Value"]:
        """Pieces of `lanes` each. A shorter vector is padded with zeros."""
        have = self.type.lanes
        if have < lanes:
            return [self.shuffle([min(lane, have) for lane in range(lanes)], self.like(0))]
        return [self] if have == lanes else [self.shuffle(range(at, at + lanes)) for at in range(0, have, lanes)]

    def at(self, byte_offset: "Value | int") -> "Value":
        offset = byte_offset if isinstance(byte_offset, Value) else self.code.constant(I64, byte_offset)
        return self.code.emit(PTR, f"getelementptr i8, {self}, {offset}")

    def load(self, type: Type, alignment: int = 1) -> "Value":
        """Users' arrays promise no alignment."""
        return self.code.emit(type, f"load {type}, {self}, align {alignment}")

    def store(self, value: "Value", alignment: int = 1) -> None:
        self.code.statement(f"store {value}, {self}, align {alignment}")

    def word(self, index: "Value | int", type: Type = I64) -> "Value":
        """An entry of a table of 64-bit words."""
        return self.at(index * 8).load(type)


def vector_of(scalars: Sequence[Value]) -> Value:
    code, type = scalars[0].code, scalars[0].type.times(len(scalars))
    vector = Value(code, type, "poison")
    for lane, scalar in enumerate(scalars):
        vector = code.emit(type, f"insertelement {vector}, {scalar}, i32 {lane}")
    return vector


def joined(pieces: Sequence[Value], lanes: int | None = None) -> Value:
    """Undoes `Value.split`. The number of pieces is a power of two."""
    while len(pieces) > 1:
        pieces = [a.shuffle(range(2 * a.type.lanes), b) for a, b in zip(pieces[::2], pieces[1::2], strict=True)]
    return pieces[0] if lanes in (None, pieces[0].type.lanes) else pieces[0].shuffle(range(lanes or 0))


def interleaved(even: Value, odd: Value) -> Value:
    lanes = even.type.lanes
    return even.shuffle([lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)], odd)


class Variable:
    def __init__(self, initial: Value) -> None:
        self._initial = initial
        self._slot = initial.code.stack_slot(str(initial.type))
        self.set(initial)

    def get(self) -> Value:
        return self._slot.load(self._initial.type)

    def set(self, value: Operand) -> None:
        self._slot.store(self._initial.like(value))

    def add(self, amount: Operand) -> None:
        self.set(self.get() + amount)


class Function:
    def __init__(self, module: "Module", name: str, result: Type, params: Sequence[Type], linkage: str) -> None:
        self.module = module
        self.params = [Value(self, type, f"%p{i}") for i, type in enumerate(params)]
        self._header = f"define {linkage}{result} @{name}({', '.join(map(str, self.params))}) #0 {{"
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._names = 0

    def __str__(self) -> str:
        return "\n".join([self._header, "entry:", *self._slots, *self._lines, "}"])

    def _fresh(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def statement(self, text: str) -> None:
        self._lines.append("  " + text)

    def emit(self, type: Type, text: str) -> Value:
        name = self._fresh("%v")
        self._lines.append(f"  {name} = {text}")
        return Value(self, type, name)

    def constant(self, type: Type, number: float) -> Value:
        text = _literal(type, number)
        return Value(self, type, f"splat ({type.element} {text})" if type.lanes else text)

    def i64(self, number: int) -> Value:
        return self.constant(I64, number)

    def vector(self, element: Type, numbers: Iterable[float]) -> Value:
        lanes = [f"{element.element} {_literal(element, number)}" for number in numbers]
        return Value(self, element.times(len(lanes)), f"<{', '.join(lanes)}>")

    def call(self, result: Type, name: str, *arguments: Value) -> Value:
        self.module.declare(name, result, [argument.type for argument in arguments])
        return self.call_pointer(result, Value(self, PTR, "@" + name), *arguments)

    def call_pointer(self, result: Type, function: Value, *arguments: Value) -> Value:
        text = f"call {result} {function.name}({', '.join(map(str, arguments))})"
        if result is not VOID:
            return self.emit(result, text)
        self.statement(text)
        return Value(self, VOID, "")

    def stack_slot(self, type: str, alignment: str = "") -> Value:
        name = self._fresh("%slot")
        self._slots.append(f"  {name} = alloca {type}{alignment}")
        return Value(self, PTR, name)

    def stack_bytes(self, size: int) -> Value:
        return self.stack_slot(f"[{size} x i8]", ", align 64")

    def shared_bytes(self, size: int) -> Value:
        """On a GPU, the same memory for all threads of a block."""
        return self.emit(PTR, f"addrspacecast ptr addrspace(3) {self.module.shared_bytes(size)} to ptr")

    def table(self, content: bytes) -> Value:
        return Value(self, PTR, self.module.constant_bytes(content))

    def copy_bytes(self, target: Value, source: Value, count: Value) -> None:
        self.call(VOID, "llvm.memcpy.p0.p0.i64", target, source, count, self.constant(I1, 0))

    def returns(self, value: Value | None = None) -> None:
        self.statement(f"ret {'void' if value is None else value}")

    def _enter(self, label: str, jump_to: str | None = None) -> None:
        self._lines += [f"  br label %{jump_to or label}", f"{label}:"]

    def _branch(self, condition: Value, if_true: str, if_false: str, weights: str = "") -> None:
        self._lines += [f"  br {condition}, label %{if_true}, label %{if_false}{weights}", f"{if_true}:"]

    @contextmanager
    def when(self, condition: Value, *, rarely: bool = False) -> Iterator[None]:
        body, after = self._fresh("then"), self._fresh("after")
        self._branch(condition, body, after, ', !prof !{!"branch_weights", i32 1, i32 100}' if rarely else "")
        yield
        self._enter(after)

    def either(self, condition: Value) -> Iterator[bool]:
        """`for taken in either(condition)` writes the loop's body once for each branch."""
        yes, no, after = self._fresh("yes"), self._fresh("no"), self._fresh("after")
        self._branch(condition, yes, no)
        yield True
        self._enter(no, after)
        yield False
        self._enter(after)

    @contextmanager
    def loop(self) -> Iterator["Loop"]:
        top, after = self._fresh("loop"), self._fresh("done")
        self._enter(top)
        yield Loop(self, after)
        self._enter(after, top)

    @contextmanager
    def count(self, start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        """As Python's `range`."""
        index = Variable(start if isinstance(start, Value) else self.i64(start))
        with self.loop() as loop:
            current = index.get()
            loop.only_while(current < stop)
            yield current
            index.set(current + step)


class Loop:
    def __init__(self, code: Function, after: str) -> None:
        self._code, self._after = code, after

    def only_while(self, condition: Value) -> None:
        self._code._branch(condition, self._code._fresh("body"), self._after)


class Module:
    def __init__(self, attributes: str = "") -> None:
        self._attributes = attributes
        self._functions: dict[str, Function] = {}
        self._declarations: dict[str, str] = {}
        self._constants: dict[bytes, str] = {}

    def function(
        self, name: str, result: Type, params: Sequence[Type], *, private: bool = False, convention: str = ""
    ) -> Function:
        linkage = "internal " * private + (convention and convention + " ")
        self._declarations.pop(name, None)
        self._functions[name] = Function(self, name, result, params, linkage)
        return self._functions[name]

    @property
    def function_names(self) -> list[str]:
        return list(self._functions)

    @property
    def imported_names(self) -> list[str]:
        return list(self._declarations)

    def declare(self, name: str, result: Type, params: Sequence[Type]) -> None:
        if name not in self._functions:
            self._declarations[name] = f"declare {result} @{name}({', '.join(map(str, params))})"

    def shared_bytes(self, size: int) -> str:
        name = f"@shared{size}"
        self._declarations[name] = f"{name} = internal addrspace(3) global [{size} x i8] undef, align 16"
        return name

    def constant_bytes(self, content: bytes) -> str:
        return self._constants.setdefault(content, f"@table{len(self._constants)}")

    def __str__(self) -> str:
        escaped = {
            name: (len(data), "".join(f"\\{byte:02X}" for byte in data)) for data, name in self._constants.items()
        }
        constants = [f'{name} = private constant [{n} x i8] c"{text}", align 64' for name, (n, text) in escaped.items()]
        attributes = f"attributes #0 = {{ nounwind noinline {self._attributes} }}"
        return "\n".join(
            [*constants, *map(str, self._functions.values()), *self._declarations.values(), attributes, ""]
        )


def _literal(type: Type, number: float) -> str:
    if type.is_float:
        if type.bits == 32:
            (number,) = struct.unpack("f", struct.pack("f", number))  # LLVM refuses a constant that needs rounding
        # LLVM spells every float as the bits of the equal double.
        return "0x" + struct.pack(">d", number).hex()
    wrapped = int(number) & (1 << type.bits) - 1
    return str(wrapped - (wrapped >> type.bits - 1 << type.bits))
