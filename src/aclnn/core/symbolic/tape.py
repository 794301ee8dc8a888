"""The record of one run on symbols: how each was made, and what the run took for granted about it."""

import math
import operator
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from aclnn.core.symbolic import polynomials
from aclnn.core.symbolic.polynomials import UNBOUNDED, Bounds, Polynomial, constant, intersection, is_constant
from aclnn.core.symbolic.symbols import Symbol, opaque_call

_MOST_OPERATIONS = 2_000_000
_MOST_TERMS = 16  # of a product, beyond which it is not multiplied out
_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_UNKNOWN: Any = object()


class Untraceable(BaseException):
    """No formula can stand for this run. It is no `Exception`, so that the code under trace cannot swallow it."""


class Entry(NamedTuple):
    """An input, which has no function, or a call."""

    function: Callable[..., Any] | None
    arguments: tuple[Any, ...]
    value: Any


class Tape:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.bounds: dict[Polynomial, Bounds] = {}  # guards, each on a primitive polynomial
        self.excluded: dict[Polynomial, set[int]] = {}  # guards too: values that it does not have
        self.pinned: set[int] = set()  # the entries, not integers, that must have the same value again
        self.is_open = True
        self._integers: dict[Polynomial, Symbol] = {}
        self._results: dict[Hashable, Any] = {}
        self._serials = self._operations = 0

    def input(self, value: Any) -> Any:
        return self._enter(None, (), value)

    def close(self) -> None:
        """A symbol may live on in a cache, whose key has pinned it. From now on it is just its value."""
        self.is_open = False
        for table in (self.entries, self.bounds, self.excluded, self.pinned, self._integers, self._results):
            table.clear()

    def apply(self, function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
        """One of Python's binary operators."""
        if not self.is_open or (type(b) is Symbol and not b.tape.is_open):
            return function(*(x.value if type(x) is Symbol and not x.tape.is_open else x for x in (a, b)))
        self._operations += 1
        if self._operations > _MOST_OPERATIONS:
            raise Untraceable
        key = function, _identity(a), _identity(b)
        result = self._results.get(key, _UNKNOWN)
        if result is _UNKNOWN:
            left, right = _polynomial(a), _polynomial(b)
            if left and function in _COMPARISONS and type(b) is float and not math.isfinite(b):
                return function(0, b)  # as for any integer
            if left is None or right is None:
                return self.call(function, (a, b))
            result = self._results[key] = self._on_integers(function, a, b, left, right)
        return result

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        if not self.is_open:
            return opaque_call(function, *(x.value if type(x) is Symbol and x.tape is self else x for x in arguments))
        key = function, *map(_identity, arguments)
        if key not in self._results:
            self._results[key] = self._enter(function, arguments, _evaluated(function, arguments))
            if function is operator.pow:  # 2 ** -1 is no integer, and (-1.0) ** 0.5 no float
                self.call(type, (self._results[key],))
        return self._results[key]

    def pin(self, symbol: Symbol) -> None:
        if self.is_open and symbol.polynomial:
            self.apply(operator.eq, symbol, symbol.value)
        elif self.is_open:
            self.pinned.add(symbol.entry)

    def bounds_of(self, polynomial: Polynomial) -> Bounds:
        """As far as the guards so far tell."""
        if is_constant(polynomial):
            return (polynomial[0][1],) * 2 if polynomial else (0, 0)
        base, factor, shift = polynomials.primitive(polynomial)
        known = intersection(self.implied_bounds(base), self.bounds.get(base, UNBOUNDED))
        low, high = polynomials.times(known, (factor, factor))
        return low + shift, high + shift

    def implied_bounds(self, base: Polynomial) -> Bounds:
        """Without the guards on this primitive polynomial itself."""
        if len(base) > 1 or len(base[0][0]) > 1:
            return polynomials.bounds_from_factors(base, lambda number: self.bounds_of((((number,), 1),)))
        function, arguments, _ = self.entries[base[0][0][0]]
        if function is int.bit_length:
            return 0, math.inf
        if function not in (operator.floordiv, operator.mod) or type(divisor := arguments[1]) is not int or divisor < 0:
            return UNBOUNDED
        if function is operator.mod:
            return 0, divisor - 1
        low, high = (x // divisor if math.isfinite(x) else x for x in self.bounds_of(arguments[0].polynomial))
        return low, high

    def _enter(self, function: Callable[..., Any] | None, arguments: tuple[Any, ...], value: Any) -> Any:
        number = len(self.entries)
        self.entries.append(Entry(function, arguments, value))
        if type(value) is int:
            return self._integer((((number,), 1),), value)
        if type(value) in (float, bytes):
            return self._symbol(value, number, None)
        self.pinned.add(number)
        return value

    def _symbol(self, value: Any, entry: int, polynomial: Polynomial | None) -> Symbol:
        self._serials += 1
        return Symbol(self, value, self._serials, entry, polynomial)

    def _integer(self, polynomial: Polynomial, value: int) -> Any:
        if is_constant(polynomial):
            return value
        if polynomial not in self._integers:
            self._integers[polynomial] = self._symbol(value, -1, polynomial)
        return self._integers[polynomial]

    def _on_integers(self, function: Callable[..., Any], a: Any, b: Any, left: Polynomial, right: Polynomial) -> Any:
        value = _evaluated(function, (a, b))
        if function in _COMPARISONS:
            difference = polynomials.collected(left + polynomials.scaled(right, -1))
            self._require_sign(function, difference, _value(a) - _value(b))
            return value
        if function in (operator.add, operator.sub):
            signed = right if function is operator.add else polynomials.scaled(right, -1)
            return self._integer(polynomials.collected(left + signed), value)
        if function is operator.mul and len(left) * len(right) <= _MOST_TERMS:
            return self._integer(polynomials.product(left, right), value)
        if function in (operator.lshift, operator.rshift) and type(b) is not Symbol:
            return a * (1 << b) if function is operator.lshift else a // (1 << b)
        if function in (operator.floordiv, operator.mod) and len(right) == 1 and right[0][1] > 0 and b != 0:
            return self._divided(function, left, right, b, value, _value(a))
        return self.call(function, (a, b))

    def _divided(
        self, function: Callable[..., Any], left: Polynomial, right: Polynomial, divisor: Any, value: int, whole: int
    ) -> Any:
        """Only what the divisor leaves over takes an entry."""
        quotient, rest = polynomials.divided(left, *right[0])
        if is_constant(rest) and (not rest or type(divisor) is not Symbol):
            return self._integer(quotient, value) if function is operator.floordiv else value
        rest_value = sum(math.prod((self.entries[n].value for n in monomial), start=c) for monomial, c in rest)
        part = self.call(function, (self._integer(rest, rest_value), divisor))
        if function is operator.mod:
            return part
        return self._integer(quotient, (whole - rest_value) // _value(divisor)) + part

    def _require_sign(self, comparison: Callable[..., Any], difference: Polynomial, value: int) -> None:
        """Guards that `comparison(difference, 0)` comes out as it does for `value`."""
        if is_constant(difference):
            return
        base, factor, shift = polynomials.primitive(difference)
        now, (edge, inexact) = (value - shift) // factor, divmod(-shift, factor)
        wanted: Bounds
        if comparison not in (operator.eq, operator.ne):
            # The outcome changes between two neighbouring values of the base, at one side of the edge or the other.
            at_edge, beyond = (comparison(factor * x + shift, 0) for x in (edge, edge + 1))
            last = edge if at_edge != beyond else edge - 1
            wanted = (-math.inf, last) if now <= last else (last + 1, math.inf)
        elif value:
            if not inexact:
                self.excluded.setdefault(base, set()).add(edge)
            wanted = UNBOUNDED
        else:
            wanted = now, now
        low, high = intersection(self.bounds.get(base, UNBOUNDED), wanted)
        while low in self.excluded.get(base, ()):
            low += 1
        self.bounds[base] = low, high


def _value(x: Any) -> Any:
    return x.value if type(x) is Symbol else x


def _polynomial(x: Any) -> Polynomial | None:
    return x.polynomial if type(x) is Symbol else constant(x) if type(x) in (int, bool) else None


def _identity(x: Any) -> Any:
    """Equal only where the two are the same for any numbers. It pins nothing, and tells 0.0 from -0.0."""
    if type(x) is Symbol:
        return x.serial if x.tape.is_open else _identity(x.value)
    return type(x), repr(x) if type(x) in (float, complex) else x


def _evaluated(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        return function(*map(_value, arguments))
    except Exception as error:  # whoever caught it would have branched on the value with no guard
        raise Untraceable from error
