"""The stand-ins for numbers, and the functions that take them whole."""

import math
import operator
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from numbers import Number
from typing import TYPE_CHECKING, Any, TypeVar, cast

from aclnn.core.symbolic.polynomials import Polynomial

if TYPE_CHECKING:
    from aclnn.core.symbolic.tape import Tape

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
ARITHMETIC |= {"lshift": "<<", "rshift": ">>", "and": "&", "or": "|", "xor": "^"}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
SIGNS = {getattr(operator, f"__{name}__"): sign for name, sign in (ARITHMETIC | COMPARISONS).items()}
_NUMBERS = (int, bool, float, complex)
_quoted: "ContextVar[list[Symbol] | None]" = ContextVar("quoted", default=None)


class Shared:
    """Marks a class whose objects never hold a symbol, so that a formula may share them without looking inside."""

    __slots__ = ()


class Symbol:
    """An int, a float or bytes. An int has a `polynomial`; any other is the result of its `entry` on the tape."""

    __slots__ = ("entry", "polynomial", "serial", "tape", "value")

    def __init__(self, tape: "Tape", value: Any, serial: int, entry: int, polynomial: Polynomial | None) -> None:
        self.tape, self.value, self.serial, self.entry, self.polynomial = tape, value, serial, entry, polynomial

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` takes the branches that it takes for the value."""
        return type(self.value)

    def pinned(self) -> Any:
        self.tape.pin(self)
        return self.value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # a protocol that NumPy or the like asks after
            raise AttributeError(name)
        return getattr(self.pinned(), name)

    @property
    def real(self) -> "Symbol":
        return self

    @property
    def imag(self) -> Any:
        return self.value.imag

    def bit_length(self) -> Any:
        return self.tape.call(int.bit_length, (self,))

    def __bool__(self) -> bool:
        return bool(self.tape.apply(operator.ne, self, 0)) if type(self.value) in _NUMBERS else bool(self.pinned())

    def __neg__(self) -> Any:
        return self * -1 if self.polynomial else self.tape.call(operator.neg, (self,))

    def __pos__(self) -> Any:
        return self

    def __invert__(self) -> Any:
        return -self - 1

    def __abs__(self) -> Any:
        return (-self if self < 0 else self) if self.polynomial else self.tape.call(abs, (self,))

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    if TYPE_CHECKING:

        def _binary(self, other: Any) -> Any: ...

        __mul__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __lt__ = _binary


def _add_operator(name: str, *, is_reflected: bool = False) -> None:
    function = getattr(operator, f"__{name}__")

    def method(self: Symbol, other: Any) -> Any:
        if type(other) is Symbol or type(other) in _NUMBERS:
            return self.tape.apply(function, *((other, self) if is_reflected else (self, other)))
        if not (isinstance(other, Number | bytes | bytearray) or hasattr(other, "__array__")):
            return NotImplemented  # `other` is asked next: an `Array` takes us whole, and a repetition pins us
        return function(other, self.pinned()) if is_reflected else function(self.pinned(), other)

    setattr(Symbol, f"__{'r' * is_reflected}{name}__", method)


def _add_pinning(name: str, function: Callable[..., Any]) -> None:
    setattr(Symbol, f"__{name}__", lambda self, *others: function(self.pinned(), *others))


def _add_quoting(function: Callable[..., str]) -> None:
    def method(self: Symbol, *others: Any) -> str:
        if (quoted := _quoted.get()) is None or type(self.value) not in _NUMBERS:
            return function(self.pinned(), *others)
        quoted.append(self)
        return function(self.value, *others)

    setattr(Symbol, f"__{function.__name__}__", method)


def _add_rounding(name: str, function: Callable[..., Any]) -> None:
    setattr(Symbol, f"__{name}__", lambda self, *others: self.tape.call(function, (self, *others)))


for _name in ARITHMETIC | COMPARISONS:
    _add_operator(_name)
for _name in ARITHMETIC:
    _add_operator(_name, is_reflected=True)
for _function in (hash, int, float, complex, bytes, operator.index):
    _add_pinning(_function.__name__, _function)
for _text in (str, repr, format):
    _add_quoting(_text)
for _rounding in (round, math.floor, math.ceil, math.trunc):
    _add_rounding(_rounding.__name__, _rounding)


def opaque(function: F) -> F:
    """A pure function whose result has one type. A formula calls it again, where its insides would pin its arguments.

    Symbols count only as whole arguments, not inside tuples. A result of True or False becomes a guard.
    """

    @wraps(function)
    def call(*arguments: Any) -> Any:
        for argument in arguments:
            if type(argument) is Symbol:
                return argument.tape.call(function, arguments)
        return function(*arguments)

    return cast(F, call)


def opaque_call(function: Callable[..., Any], *arguments: Any) -> Any:
    """As `opaque`, for one call with many arguments."""
    if Symbol in map(type, arguments):
        return next(x for x in arguments if type(x) is Symbol).tape.call(function, arguments)
    return function(*arguments)


def with_loose_quotes(make: Callable[[], T], are_ignored: Callable[[T], object]) -> T:
    """The numbers that `make` puts into words are not pinned if the caller, given its result, will ignore them."""
    quoted: list[Symbol] = []
    before = _quoted.set(quoted)
    try:
        result = make()
    finally:
        _quoted.reset(before)
    if quoted and not are_ignored(result):
        for symbol in quoted:
            symbol.pinned()
    return result


def argument_behind(value: Any, function: Callable[[Any], Any]) -> Any:
    """What `function` was given, if `value` is a symbol for its result. Else None."""
    if type(value) is not Symbol or not value.tape.is_open or value.polynomial:
        return None
    maker, arguments, _ = value.tape.entries[value.entry]
    return arguments[0] if maker is function else None


def type_of(value: Any) -> type:
    """`type`, which sees through a symbol."""
    return type(value.value) if type(value) is Symbol else type(value)
