"""The plain fold, whose steps the careful ones replace."""

from collections.abc import Sequence

from aclnn.backends.arithmetic import folded_lanes, identity, lane_type
from aclnn.backends.builder import Function, Type, Value, floating, interleaved
from aclnn.backends.machine import Machine
from aclnn.backends.operations import combine, complex_parts
from aclnn.core.dtypes import DType, Kind
from aclnn.ir.graph import Op

Words = tuple[Value, ...]


class Fold:
    """The plain way: there is a single run, in the terms' dtype, and it is the total."""

    run_length: int | None = None
    likely_run_length: int | None = None  # a longer one, which most data allows: `is_sound` tells afterwards
    _real = floating(64)  # of a total's parts

    def __init__(self, op: Op, dtype: DType, machine: Machine | None = None) -> None:
        self.op, self.dtype, self._machine = op, dtype, machine or Machine()
        self._is_complex = dtype.kind is Kind.COMPLEX
        self._part_bits = dtype.bits // 2 if self._is_complex else dtype.bits

    @property
    def run_types(self) -> tuple[Type, ...]:
        return (lane_type(self.dtype),)

    @property
    def total_types(self) -> tuple[Type, ...]:
        return self.run_types

    def empty_run(self, code: Function, lanes: int) -> Words:
        return (identity(code, self.op, self.dtype, lanes),)

    def empty_total(self, code: Function, lanes: int) -> Words:
        return self.empty_run(code, lanes)

    def extended(self, run: Words, term: Value) -> Words:
        return (combine(self.op, self.dtype, run[0], term),)

    def absorbed(self, total: Words, run: Words) -> Words:
        return run

    def extended_on_trial(self, run: Words, term: Value) -> Words:
        """In a run of the likely length."""
        return self.extended(run, term)

    def is_sound(self, run: Words) -> Value:
        """Whether such a run has stayed in range in every lane."""
        raise NotImplementedError

    def merged(self, a: Words, b: Words) -> Words:
        """Of two totals. After some dozens of these, the total must be `tidied`."""
        return self.extended(a, b[0])

    def tidied(self, total: Words) -> Words:
        return total

    def result(self, total: Words) -> Value:
        return total[0]

    def single_terms(self, terms: Value) -> list[Value]:
        """Terms of one lane, which stand for all of these."""
        return [folded_lanes(self.op, self.dtype, terms)]

    def alone(self, term: Value) -> Words:
        """The total of this term and no other."""
        if type(self) is Fold:
            return (term,)
        code, lanes = term.code, term.type.lanes
        return self.absorbed(self.empty_total(code, lanes), self.extended(self.empty_run(code, lanes), term))

    def across_lanes(self, total: Words) -> Words:
        while (lanes := total[0].type.lanes) > 1:
            total = self.merged(*zip(*(word.split(lanes // 2) for word in total), strict=True))
        return total

    def _widened(self, number: Value) -> Words:
        """Its parts, as a total has them."""
        parts = complex_parts(number) if self._is_complex else (number,)
        return tuple(part.as_float().cast("fpext", self._real) for part in parts)

    def _narrowed(self, parts: Sequence[Value]) -> Value:
        parts = [part.cast("fptrunc", floating(self._part_bits)) for part in parts]
        return interleaved(*parts).regrouped(self.dtype.bits) if self._is_complex else parts[0].as_bits()


def bytes_of(types: Sequence[Type]) -> int:
    return sum(type.bits for type in types) // 8
