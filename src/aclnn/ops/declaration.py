"""How an operator is declared. Its Python and C entry points and its documentation all derive from this."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from aclnn.core.dtypes import DType
from aclnn.core.lazy import lazy
from aclnn.core.spec import Shape
from aclnn.core.symbolic.symbols import Shared
from aclnn.level0.steps import Step
from aclnn.ops.implied import LEFT_OUT, Implied
from aclnn.ops.kinds import Item
from aclnn.ops.signature import REQUIRED, Param, Takes, parse_param, parse_signature
from aclnn.ops.spelling import keywords_for, snake_case, suggestion

Result = tuple[DType, Shape]
Results = Sequence[Result | list[Result] | None]
"""For each output: its dtype and shape, a list of those for a list, or None to leave an optional one out."""

NAMESAKE = Step("")
"""Stands for a step with the operator's name, whose core is not known."""


def like_first(x: Any, *others: object) -> Results:
    return [(x.dtype, x.shape)]


def no_results(*arguments: object) -> Results:
    return []


@dataclass(frozen=True, eq=False)
class Operator(Shared):
    """
    `compose` takes a `Composer` and the C arguments: an `Operand` for a tensor, a `Scalar`, a tuple for an array or a
    list, and None for an optional null. It checks them in CANN's order and writes the outputs. `results` takes the same
    arguments without the outputs, and `chip` if it has a keyword of that name. It may fail on bad ones, since `compose`
    is then asked to name the fault.

    `before_nulls` is what CANN does before it looks for null pointers. It takes the chip and the C arguments, with a
    `Spec` or None for a tensor. It may refuse, or give True where the call has succeeded with nothing to do.
    """

    name: str
    summary: str
    notes: str
    header: str
    library: str  # "math" for libopapi_math, and so on
    params: tuple[Param, ...]
    results: Callable[..., Results]
    compose: Callable[..., None]
    step: Step | None = None  # what computes the results, unless `compose` takes steps of its own
    before_nulls: Callable[..., bool | None] | None = None
    implied: dict[str, Implied] = field(default_factory=dict)  # by Python name. An in-place twin shares it

    @lazy
    def python_name(self) -> str:
        return snake_case(self.name)

    @lazy
    def keywords(self) -> dict[Param, str]:
        """Each parameter's name in Python."""
        return dict(zip(self.params, keywords_for([param.name for param in self.params]), strict=True))

    @lazy
    def _by_either_name(self) -> dict[str, Param]:
        return {name: param for param, name in self.keywords.items()} | {param.name: param for param in self.params}

    @lazy
    def c_name(self) -> str:
        """Of phase 2. It starts as the header's name does."""
        return self.header.partition("_")[0] + self.name

    @lazy
    def inputs(self) -> tuple[Param, ...]:
        return tuple(param for param in self.params if param.is_input)

    @lazy
    def outputs(self) -> tuple[Param, ...]:
        """Those that `results` describes."""
        return tuple(param for param in self.params if not param.is_input)

    @lazy
    def inputs_first(self) -> tuple[Param, ...]:
        """The order of a Python call with `out`."""
        return self.inputs + self.outputs

    @lazy
    def real_places(self) -> tuple[int, ...]:
        """Of the parameters that hold plain floats."""
        return tuple(place for place, param in enumerate(self.params) if param.kind.item is Item.REAL)

    @lazy
    def results_depend_on_chip(self) -> bool:
        return "chip" in inspect.signature(self.results).parameters

    def tensors_in(self, arguments: Sequence[Any]) -> Iterator[tuple[Param, str, Any]]:
        """Each tensor that is not null, with its parameter and its name. Its place here is its slot."""
        for param, value in zip(self.params, arguments, strict=True):
            if param.kind.item is not Item.TENSOR or value is None:
                continue
            if param.kind.is_sequence:
                yield from ((param, f"{param.name}[{i}]", x) for i, x in enumerate(value) if x is not None)
            else:
                yield param, param.name, value

    def complete(self, params: Sequence[Param], given: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        """A value for each of `params`: by place, by its name in C or Python, or its default or else `LEFT_OUT`."""
        rest, by_name = params[len(given) :], self._by_either_name
        values, problem = {}, f"it got {len(given)}" if len(given) > len(params) else ""
        for name, value in named.items():
            if (param := by_name.get(name)) not in params:
                problem = f"it has no {name}{suggestion(name, [self.keywords[param] for param in params])}"
            elif param in values or param not in rest:
                problem = f"it got {name} twice"
            values[param] = value
        completed = [*given, *[values.get(param, param.default) for param in rest]]
        missing = []
        for place, param in enumerate(rest, len(given)):
            if completed[place] is REQUIRED:
                completed[place] = LEFT_OUT
                missing += [param.name] * (self.keywords[param] not in self.implied)
        if problem or missing:
            names, problem = ", ".join(param.name for param in params), problem or f"it got no {', '.join(missing)}"
            raise TypeError(f"{self.c_name} takes {len(params)} arguments here ({names}), but {problem}")
        return completed


DECLARED: dict[str, Operator] = {}
SIZING: dict[str, Operator] = {}
"""By an operator's name: what answers its `GetMaxWorkspaceSize`, which only C has."""
HOMES: dict[str, str] = {}
"""By an operator's name: the module whose import declared it."""


def operator(
    signature: str,
    source: str,
    takes: Takes = {},  # noqa: B006 (never changed)
    *,
    results: Callable[..., Results] = like_first,
    step: Step | None = NAMESAKE,
    doc: str = "",
    before_nulls: Callable[..., bool | None] | None = None,
) -> Callable[[Callable[..., None]], Operator]:
    """Declares the decorated function. `source` is "math/one_hot" for ops-math's `aclnn_one_hot.h`.

    `step` is None where CANN only copies and casts. The first paragraph of `doc`, or else of the docstring, is the
    summary. The rest are notes for the reference page. A signature that starts with `acl` is for an operator whose C
    name and header have that in place of `aclnn`.
    """
    spelled, params = parse_signature(signature, takes)
    name, prefix = spelled.removeprefix("acl"), "acl" if spelled.startswith("acl") else "aclnn"
    library, _, stem = source.partition("/")
    results = results if any(not param.is_input for param in params) else no_results

    def declare(compose: Callable[..., None]) -> Operator:
        summary, _, notes = inspect.cleandoc(doc or compose.__doc__ or "").partition("\n\n")
        own, header = Step(name) if step is NAMESAKE else step, f"{prefix}_{stem}.h"
        summary = " ".join(summary.split())
        return _registered(Operator(name, summary, notes, header, library, params, results, compose, own, before_nulls))

    return declare


def declare_in_place(base: Operator, first: str = "Tensor selfRef", takes: Takes | None = None) -> Operator:
    """`aclnnInplace<base>`: `base` with its first tensor as its one output too, as `first` declares that."""
    original, *others = base.inputs
    place = base.params.index(base.outputs[0])
    ref = parse_param(f"inout {first}", takes or original.dtypes or {})

    def compose(call: Any, *arguments: Any) -> None:
        base.compose(call, *arguments[:place], arguments[0], *arguments[place:])

    changes: dict[str, Any] = {"summary": f"{base.name}, written back to `{ref.name}`.", "notes": ""}
    changes |= {"params": (ref, *others), "results": no_results, "compose": compose}
    return _registered(replace(base, name=f"Inplace{base.name}", **changes))


def declare_sizing(base: Operator, compose: Callable[..., None]) -> None:
    """`compose` gives a workspace that serves `base` whatever its arrays of lengths hold. Its plan is never run."""
    SIZING[base.name] = replace(base, compose=compose)


def imply(declared: Operator, **arguments: Implied) -> None:
    """Lets a Python caller leave out these arguments, which go by their names in Python."""
    declared.implied.update(arguments)


def _registered(declared: Operator) -> Operator:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    DECLARED[declared.name], HOMES[declared.name] = declared, frame.f_globals.get("__name__", "")
    return declared
