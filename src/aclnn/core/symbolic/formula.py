"""Writes a tape as a Python function: from a key to the result, or to None where a guard fails."""

import dataclasses
import struct
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any

from aclnn.core.symbolic.polynomials import UNBOUNDED, Polynomial, intersection, is_constant
from aclnn.core.symbolic.symbols import SIGNS, Shared, Symbol
from aclnn.core.symbolic.tape import Tape, Untraceable

Formula = Callable[[Any], Any]


def write_formula(tape: Tape, key: tuple[Any, ...], result: Any) -> Formula:
    """`key` is nested tuples with the tape's inputs in them. `result` may have dictionaries and dataclasses too."""
    writer = _Writer(tape)
    constants: list[tuple[str, Any]] = []
    writer.lines.append(f"{writer.pattern(key, constants)} = key")
    writer.refuse_if(" or ".join(f"{name} != {writer.constant(value)}" for name, value in constants))
    writer.write_guards()
    writer.lines.append(f"return {writer.built(result) or writer.constant(result)}")
    body = "\n        ".join(writer.lines)
    # A key of another form, or a number that an opaque function refuses, is for the ordinary code to judge.
    source = f"def formula(key):\n    try:\n        {body}\n    except Exception:\n        return None"
    exec(compile(source, "<formula>", "exec"), writer.names)  # every constant is passed by name, never as text
    formula: Formula = writer.names.pop("formula")
    formula.source = source  # type: ignore[attr-defined]
    return formula


def symbols_in(tree: Any) -> Iterator[Symbol]:
    if type(tree) is Symbol:
        yield tree
    elif isinstance(tree, tuple):
        for item in tree:
            yield from symbols_in(item)


class _Writer:
    def __init__(self, tape: Tape) -> None:
        self.lines: list[str] = []
        self.names: dict[str, Any] = {"new": tuple.__new__, "bits": _bits}
        self._tape = tape
        self._written: dict[Any, str] = {}  # entries by their numbers, polynomials, and expressions by their text
        self._constants: dict[int, str] = {}
        self._is_guarded = False  # whether all guards have been written, and may be relied on

    def constant(self, value: Any) -> str:
        if value is None or (type(value) in (int, bool) and abs(value) < 1 << 256):
            return f"({value!r})"
        name = self._constants.setdefault(id(value), f"c{len(self._constants)}")
        self.names[name] = value  # which also keeps its id from being given out again
        return name

    def refuse_if(self, condition: str) -> None:
        if condition:
            self.lines.append(f"if {condition}: return None")

    def pattern(self, tree: Any, constants: list[tuple[str, Any]]) -> str:
        """Takes a key apart as far as its inputs. The other parts are added to `constants`."""
        if type(tree) is Symbol:
            number = tree.polynomial[0][0][0] if tree.polynomial else tree.entry
            self._written[number] = f"x{number}"
            return f"x{number}"
        if next(symbols_in(tree), None) is not None:
            return f"({''.join(f'{self.pattern(item, constants)}, ' for item in tree)})"
        constants.append((f"k{len(constants)}", tree))
        return constants[-1][0]

    def write_guards(self) -> None:
        """Each as early as it can be, since it may be what makes a later entry safe."""
        tape, by_last_entry = self._tape, dict[int, list[Polynomial]]()
        for base in tape.bounds:
            by_last_entry.setdefault(max(max(monomial) for monomial, _ in base), []).append(base)
        for number, (function, _, value) in enumerate(tape.entries):
            if number in tape.pinned:
                name = self._entry(number)
                if type(value) is bool:
                    self.refuse_if(f"not {name}" if value else name)
                elif type(value) in (float, complex):
                    self.refuse_if(f"bits({name}) != {self.constant(_bits(value))}")
                else:
                    self.refuse_if(f"{name} != {self.constant(value)}")
            elif function and not _cannot_fail(tape, number):
                self._entry(number)
            for base in by_last_entry.get(number, ()):
                self._guard(base)
        self._is_guarded = True

    def _guard(self, base: Polynomial) -> None:
        implied, (low, high) = self._tape.implied_bounds(base), self._tape.bounds.get(base, UNBOUNDED)
        least, most = intersection(implied, (low, high))
        tests = [f"< {low}"] * (low > implied[0]) + [f"> {high}"] * (high < implied[1])
        tests = [f"!= {low}"] if tests and low == high else tests
        tests += [f"== {value}" for value in self._tape.excluded.get(base, ()) if least <= value <= most]
        self.refuse_if(" or ".join(f"{self._polynomial(base)} {test}" for test in tests))

    def built(self, tree: Any) -> str | None:
        """An expression that makes the like of `tree`. None if it holds no symbol."""
        kind = type(tree)
        if kind is Symbol:
            return self._operand(tree)
        if isinstance(tree, tuple):
            items = self._items(tree)
            return items and self._named(f"({items})" if kind is tuple else f"new({self.constant(kind)}, ({items}))")
        if kind is dict:
            texts = {key: self.built(value) for key, value in tree.items()}
            changing = "".join(f", {self.constant(key)}: {text}" for key, text in texts.items() if text)
            shared = {key: None if texts[key] else value for key, value in tree.items()}
            return f"{{**{self.constant(shared)}{changing}}}" if changing else None
        if tree is None or isinstance(tree, Shared | Enum | int | float | str | bytes | frozenset) or callable(tree):
            return None
        if dataclasses.is_dataclass(tree):
            items = self._items(tuple(getattr(tree, field.name) for field in dataclasses.fields(tree)))
            return items and self._named(f"{self.constant(kind)}({items})")
        raise Untraceable(f"a {kind.__name__} could hide a symbol")

    def _items(self, items: tuple[Any, ...]) -> str | None:
        texts = [self.built(item) for item in items]
        if not any(texts):
            return None
        return "".join(f"{text or self.constant(item)}, " for text, item in zip(texts, items, strict=True))

    def _named(self, expression: str) -> str:
        if expression not in self._written:
            self._written[expression] = name = f"v{len(self.lines)}"
            self.lines.append(f"{name} = {expression}")
        return self._written[expression]

    def _operand(self, x: Any) -> str:
        if type(x) is not Symbol:
            return self.constant(x)
        if x.tape is not self._tape:
            return self.constant(x.value)
        if not x.polynomial:
            return self._entry(x.entry)
        low, high = self._tape.bounds_of(x.polynomial)
        return self.constant(x.value) if low == high and self._is_guarded else self._polynomial(x.polynomial)

    def _entry(self, number: int) -> str:
        if number not in self._written:
            function, arguments, _ = self._tape.entries[number]
            texts = [self._operand(argument) for argument in arguments]
            call = f" {SIGNS[function]} ".join(texts) if function in SIGNS else ""
            self._written[number] = self._named(call or f"{self.constant(function)}({', '.join(texts)})")
        return self._written[number]

    def _polynomial(self, polynomial: Polynomial) -> str:
        assert not is_constant(polynomial)
        terms = []
        for monomial, coefficient in reversed(polynomial):
            factors = [self._entry(number) for number in monomial]
            if len(factors) > 1:
                factors = [self._named(" * ".join(factors))]
            terms.append(" * ".join(factors + [str(coefficient)] * (coefficient != 1 or not factors)))
        text = " + ".join(terms)
        return text if text.isidentifier() else self._named(text)


def _bits(number: complex) -> bytes:
    """They tell 0.0 from -0.0, and a NaN from all but itself."""
    return struct.pack("2d", number.real, number.imag)


def _cannot_fail(tape: Tape, number: int) -> bool:
    """Any other entry is evaluated even where nothing uses it, since the run would have stopped at its error."""
    function, arguments, value = tape.entries[number]
    if type(value) is not int or function is int.bit_length:
        return function is int.bit_length
    sign, last = SIGNS.get(function), arguments[-1]
    if sign in ("//", "%"):
        low, high = tape.bounds_of(last.polynomial or ()) if type(last) is Symbol else (last, last)
        return bool(low > 0 or high < 0)
    return sign in ("*", "&", "|", "^")
