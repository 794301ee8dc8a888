"""Reads off a call's graph which values are rounded on the way to its results."""

import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from aclnn.core.dtypes import DType, Kind
from aclnn.core.scalar import rounded
from aclnn.ir import graph
from aclnn.ir.composites.resolution import resolved
from aclnn.ir.graph import Node, Op

NARROW = DType.FLOAT16, DType.BF16
BEFORE_A_CAST = "before its last cast"
_LONGEST_FORMULA, _DEEPEST_FORMULA = 48, 4
_SCALAR = "scalar"  # any number but 1, so that calls with other numbers give the same formula
_CHOOSING = (Op.MAXIMUM, Op.MINIMUM, Op.NEGATE, Op.ABS, Op.REAL, Op.IMAGINARY, Op.COMPLEX)
_COMPARING = (Op.LESS, Op.LESS_EQUAL, Op.EQUAL)
_INFIX = {Op.ADD: "+", Op.SUBTRACT: "-", Op.DIVIDE: "/", Op.POWER: "**"}
_FOLDS = {Op.ADD: "sum", Op.MULTIPLY: "prod", Op.MAXIMUM: "max", Op.MINIMUM: "min"}


class Findings(NamedTuple):
    computes: bool  # a result may need rounding at all
    rounded: frozenset[tuple[str, DType | None]]  # what is, before the results, and to what; None is a whole number
    unrounded: frozenset[tuple[str, str]]  # a result, and another whose value it uses before that is rounded


def findings_in(stores: Sequence[graph.Store], names: Sequence[str], probes: Mapping[str, float]) -> Findings:
    """`names` are by slot. `probes` are arguments with values that no narrow float holds, and no other has."""
    return _Reader(resolved(stores, {}), names, probes).findings()


def _is_narrow(dtype: DType) -> bool:
    return dtype.kind is Kind.FLOAT and dtype.bits < 32


def _is_conversion(node: Node) -> bool:
    return type(node) is graph.Map and node.op is Op.CONVERT


def _value_of(node: Node) -> float | None:
    if type(node) is graph.Number and node.dtype in (DType.FLOAT, DType.DOUBLE):
        whole, real = "if" if node.dtype is DType.FLOAT else "qd"
        return struct.unpack(real, struct.pack(whole, node.bits))[0]
    return node.value if type(node) is graph.Constant else None


def _sources(node: Node) -> tuple[Sequence[Node], Sequence[Node]]:
    """The operands whose values it only hands on, and those that it computes with. Indices are neither."""
    match node:
        case graph.Strided(base=graph.Temporary(value=value)) | graph.View(source=value) | graph.Gather(table=value):
            return [value], ()
        case graph.Pieces():
            return [box for _, box in node.boxes], ()
        case graph.Map(op=Op.SELECT):
            return node.operands[1:], node.operands[:1]
        case graph.Map() if node.op in (*_CHOOSING, Op.CONVERT):
            return node.operands, ()
        case graph.Map() | graph.Call():
            return (), node.operands
        case graph.Reduce() | graph.Scan():
            return ([node.source], ()) if node.op in _CHOOSING else ((), [node.source])
        case graph.Scatter():
            both = [node.background, node.values]
            return (both, ()) if node.op in (None, *_CHOOSING) else ((), both)
        case graph.Product():
            return (), [node.left, node.right]
        case graph.Compact():
            return node.sources, ()
    return (), ()


def _is_bound_check(node: Node) -> bool:
    """As saturation makes, which uses no value."""
    if type(node) is not graph.Map or node.op not in _COMPARING:
        return False
    return node.operands[0] is node.operands[1] or any(type(each) is graph.Constant for each in node.operands)


def _core(node: Node, *, through_conversions: bool) -> Node:
    """Without the views, temporaries and saturation around it."""
    while True:
        handed_on, computed = _sources(node)
        if type(node) is graph.Map and node.op is Op.SELECT and _is_bound_check(computed[0]):
            handed_on = [each for each in handed_on if type(each) is not graph.Constant]
        elif type(node) in (graph.Map, graph.Reduce, graph.Scan) and not (through_conversions and _is_conversion(node)):
            return node
        if len(handed_on) != 1:
            return node
        node = handed_on[0]


def _last_conversions(node: Node) -> Iterator[Node]:
    while _is_conversion(node := _core(node, through_conversions=False)):
        yield node
        node = node.operands[0]


class _Reader:
    def __init__(self, stores: Sequence[graph.Store], names: Sequence[str], probes: Mapping[str, float]) -> None:
        self._stores = [store for store in stores if isinstance(store.target.base, int)]
        self._names, self._probes = names, probes
        self._fitting: dict[tuple[Node, DType, bool], bool] = {}
        self._results: dict[Node, str] = {}  # the value of each narrow result, before it is rounded
        for target, value in self._stores:
            if self._rounds(last := _core(value, through_conversions=False)):
                exact = _core(last.operands[0], through_conversions=False)
                if math.prod(exact.shape) == math.prod(value.shape):  # and not a part of it
                    self._results.setdefault(exact, names[target.base])

    def findings(self) -> Findings:
        found, unrounded = set(), set()
        for target, value in self._stores:
            own, ends = self._names[target.base], set(_last_conversions(value))
            for node, is_used, is_multiplied in self._walk(value):
                if self._rounds(node) and is_used:
                    found.add((self._described(node.operands[0], own), node.dtype))
                elif self._rounds(node) and node.dtype is not target.dtype and node in ends:
                    found.add((f"`{own}` {BEFORE_A_CAST}", node.dtype))
                elif self._rounds(node) and node.dtype is not target.dtype:
                    found.add((self._described(node.operands[0], own), node.dtype))
                elif type(node) is graph.Map and node.op is Op.ROUND and is_multiplied:
                    found.add((self._described(node.operands[0], own), None))
                elif (number := _value_of(node)) is not None and (is_used or not _is_narrow(target.dtype)):
                    found |= set(self._probes_rounded_to(number))
                elif is_used and self._results.get(node, own) != own:
                    unrounded.add((own, self._results[node]))
        computes = not all(self._fits(value, target.dtype, as_stored=False) for target, value in self._stores)
        return Findings(computes, frozenset(found), frozenset(unrounded))

    def _walk(self, root: Node) -> Iterator[tuple[Node, bool, bool]]:
        """Each node; whether its very value is computed with; and whether it leads into a matrix product."""
        pending, seen = [(root, False, False)], set()
        while pending:
            if (state := pending.pop()) in seen:
                continue
            seen.add(state)
            yield state
            node, is_used, is_multiplied = state
            handed_on, computed = _sources(node)
            is_multiplied |= type(node) is graph.Product
            pending += [(each, is_used and not self._rounds(node), is_multiplied) for each in handed_on]
            pending += [(each, True, is_multiplied) for each in computed if not _is_bound_check(node)]

    def _rounds(self, node: Node) -> bool:
        return _is_conversion(node) and _is_narrow(node.dtype) and not self._fits(node.operands[0], node.dtype)

    def _fits(self, node: Node, dtype: DType, *, as_stored: bool = True) -> bool:
        """Whether `dtype` surely holds its values. Without `as_stored`, before any conversion to that dtype."""
        if as_stored and (node.dtype is dtype or node.dtype is DType.BOOL):
            return True
        if (number := _value_of(node)) is not None:
            return number != number or dtype not in NARROW or rounded(number, dtype) == number
        key = node, dtype, as_stored
        if key not in self._fitting:
            handed_on, computed = _sources(node)
            if handed_on:
                self._fitting[key] = all(self._fits(each, dtype, as_stored=as_stored) for each in handed_on)
            elif node.dtype.kind in (Kind.FLOAT, Kind.COMPLEX):
                self._fitting[key] = not computed and (node.dtype is dtype or node.dtype.bits <= 8 < dtype.bits)
            else:
                self._fitting[key] = node.dtype.bits <= 8 or dtype.kind is not Kind.FLOAT
        return self._fitting[key]

    def _probes_rounded_to(self, number: float) -> Iterator[tuple[str, DType]]:
        for name, probe in self._probes.items():
            yield from ((f"`{name}`", dtype) for dtype in NARROW if abs(number) == abs(rounded(probe, dtype)))

    def _described(self, node: Node, own: str) -> str:
        for depth in range(_DEEPEST_FORMULA, 0, -1):
            if len(text := self._formula(node, depth, own)[0]) <= _LONGEST_FORMULA:
                break
        return f"`{text}`"

    def _formula(self, node: Node, depth: int, own: str) -> tuple[str, bool]:
        """And whether it needs brackets as an operand."""
        node = _core(node, through_conversions=True)

        def inner(operand: Node, *, is_bare: bool = False) -> str:
            text, is_loose = self._formula(operand, depth - 1, own)
            return f"({text})" if is_loose and not is_bare else text

        if type(node) is graph.Strided and isinstance(node.base, int):
            return self._names[node.base], False
        if type(node) in (graph.Number, graph.Constant):
            number = _value_of(node) or 0
            probed = (name for name, x in self._probes.items() if abs(number - x) < abs(x) / 200)
            return next(probed, "1" if number == 1 else _SCALAR), False
        if self._results.get(node, own) != own:
            return self._results[node], False
        if depth == 0:
            return "…", False
        match node:
            case graph.Map(op=Op.MULTIPLY):
                return " * ".join(_SCALAR if text == "1" else text for text in map(inner, node.operands)), True
            case graph.Map() if node.op in _INFIX:
                return f" {_INFIX[node.op]} ".join(map(inner, node.operands)), True
            case graph.Map(op=Op.NEGATE):
                return f"-{inner(node.operands[0])}", False
            case graph.Map(op=Op.SELECT):
                return f"where(…, {', '.join(inner(each, is_bare=True) for each in node.operands[1:])})", False
            case graph.Map() | graph.Call():
                name = (node.op if type(node) is graph.Map else node.routine).name.lower()
                return f"{name}({', '.join(inner(each, is_bare=True) for each in node.operands)})", False
            case graph.Reduce() | graph.Scan() if node.op in _FOLDS:
                name = "cum" * (type(node) is graph.Scan) + _FOLDS[node.op]
                return f"{name}({inner(node.source, is_bare=True)})", False
            case graph.Product():
                return f"{inner(node.left)} @ {inner(node.right)}", True
            case graph.Scatter():
                return f"scatter({inner(node.background, is_bare=True)}, {inner(node.values, is_bare=True)})", False
            case graph.Pieces() | graph.Compact():
                parts = {self._formula(each, depth, own) for each in _sources(node)[0]} - {(_SCALAR, False)}
                return parts.pop() if len(parts) == 1 else ("…", False)
        return "…", False
