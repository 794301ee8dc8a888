"""How an operator is declared. Its Python and C entry points and its documentation all derive from this."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType
from aclnn.core.lazy import lazy
from aclnn.core.spec import Shape, Spec
from aclnn.core.status import Status


class ParamKind(Enum):
    """The value is the C type."""

    TENSOR = "aclTensor*"
    TENSOR_LIST = "aclTensorList*"
    SCALAR = "aclScalar*"
    INT_ARRAY = "aclIntArray*"
    STRING = "char*"
    DTYPE = "aclDataType"
    BOOL = "bool"
    INT8 = "int8_t"
    INT32 = "int"
    INT64 = "int64_t"
    FLOAT = "float"
    DOUBLE = "double"

    __hash__ = object.__hash__  # Enum's own is slow

    @property
    def is_pointer(self) -> bool:
        return self.value.endswith("*")


INTEGER_BITS = {ParamKind.INT8: 8, ParamKind.INT32: 32, ParamKind.INT64: 64}
MOST_ITEMS = {ParamKind.INT_ARRAY: 1 << 20, ParamKind.TENSOR_LIST: 1 << 14}
"""Ours, not CANN's: phase 1 takes seconds at these lengths."""


@dataclass(frozen=True)
class Param:
    name: str
    kind: ParamKind
    dtypes: ByChip | None = None  # None: the operator has no list of its own for this parameter
    is_output: bool = False
    is_const: bool = False  # in the C prototype
    is_written_densely: bool = False  # a card ignores this output's strides
    is_optional: bool = False  # it may be null
    is_in_place: bool = False  # an output that the caller must supply, because it is an input too
    is_image: bool = False  # CANN refuses ND here: plain arrays count as NCL, NCHW or NCDHW, and results follow
    null_status: Status = Status.ACLNN_ERR_PARAM_NULLPTR

    @property
    def is_input(self) -> bool:
        return self.is_in_place or not self.is_output

    @property
    def c_declaration(self) -> str:
        return f"{'const ' * self.is_const}{self.kind.value} {self.name}"

    def as_on_a_card(self, spec: Spec) -> Spec:
        """The view that a card uses when it is given this one."""
        return spec.densified() if self.is_written_densely else spec


def tensor(name: str, dtypes: ByChip | None = None, *, const: bool = True) -> Param:
    return Param(name, ParamKind.TENSOR, dtypes, is_const=const)


def output(name: str, dtypes: ByChip | None = None, *, const: bool = False, dense: bool = False) -> Param:
    return Param(name, ParamKind.TENSOR, dtypes, is_output=True, is_const=const, is_written_densely=dense)


def in_place(name: str, dtypes: ByChip | None = None, *, const: bool = False) -> Param:
    return Param(name, ParamKind.TENSOR, dtypes, is_output=True, is_const=const, is_in_place=True)


def tensor_list(name: str, dtypes: ByChip | None = None) -> Param:
    return Param(name, ParamKind.TENSOR_LIST, dtypes, is_const=True)


def scalar(name: str, dtypes: ByChip | None = None) -> Param:
    return Param(name, ParamKind.SCALAR, dtypes, is_const=True)


def int_array(name: str) -> Param:
    return Param(name, ParamKind.INT_ARRAY, is_const=True)


def dtype_param(name: str, dtypes: ByChip | None = None, *, const: bool = True) -> Param:
    return Param(name, ParamKind.DTYPE, dtypes, is_const=const)


def attribute(declaration: str) -> Param:
    """A plain C value, as its prototype has it: "const int64_t dim"."""
    c_type, _, name = declaration.removeprefix("const ").rpartition(" ")
    return Param(name, ParamKind(c_type), is_const=declaration.startswith("const "))


def optional(param: Param) -> Param:
    return replace(param, is_optional=True)


def image(param: Param) -> Param:
    return replace(param, is_image=True)


Results = Sequence[tuple[DType, Shape] | None]


def like_first(x: Any, *others: object) -> Results:
    return [(x.dtype, x.shape)]


def no_results(*arguments: object) -> Results:
    return []


@dataclass(frozen=True, eq=False)
class Operator:
    """
    `compose` takes a `Composer` and the C arguments: an `Operand` for a tensor, a `Scalar`, a tuple for an array or a
    list, and None for an optional null. It checks them in CANN's order and writes the outputs. `results` takes the same
    arguments without the outputs, and gives the dtype and shape of each, or None to leave an optional one out. It may
    fail on bad arguments, since `compose` is then asked to name the fault.
    """

    name: str
    summary: str
    notes: str
    header: str
    library: str  # "math" for libopapi_math, and so on
    params: tuple[Param, ...]
    results: Callable[..., Results]
    compose: Callable[..., None]
    is_replayed: bool = False  # its verdicts were compared with those of upstream's own host code

    @lazy
    def inputs(self) -> tuple[Param, ...]:
        return tuple(param for param in self.params if param.is_input)

    @lazy
    def outputs(self) -> tuple[Param, ...]:
        """Those that `results` describes."""
        return tuple(param for param in self.params if param not in self.inputs)

    def tensors_in(self, arguments: Sequence[Any]) -> Iterator[tuple[Param, str, Any]]:
        """Each tensor that is not null, with its parameter and its name. Its place here is its slot."""
        for param, value in zip(self.params, arguments, strict=True):
            if param.kind is ParamKind.TENSOR and value is not None:
                yield param, param.name, value
            elif param.kind is ParamKind.TENSOR_LIST:
                members = enumerate(value or ())
                yield from ((param, f"{param.name}[{i}]", member) for i, member in members if member is not None)


def map_tensors(params: Sequence[Param], arguments: Sequence[Any], change: Callable[[Param, Any], Any]) -> list[Any]:
    """The arguments, with `change` applied to each tensor in the order of their slots."""
    changed = []
    for param, value in zip(params, arguments, strict=True):
        if param.kind is ParamKind.TENSOR and value is not None:
            value = change(param, value)
        elif param.kind is ParamKind.TENSOR_LIST and value is not None:
            value = tuple(None if member is None else change(param, member) for member in value)
        changed.append(value)
    return changed


DECLARED: dict[str, Operator] = {}


def operator(
    name: str,
    *params: Param,
    header: str,
    library: str,
    results: Callable[..., Results],
    doc: str = "",
    replayed: bool = False,
) -> Callable[[Callable[..., None]], Operator]:
    """Declares the decorated function as `aclnn<name>`.

    The first paragraph of `doc`, or else of the docstring, is the summary. The rest are notes for the reference page.
    """

    def declare(compose: Callable[..., None]) -> Operator:
        summary, _, notes = inspect.cleandoc(doc or compose.__doc__ or "").partition("\n\n")
        summary = " ".join(summary.split())
        DECLARED[name] = Operator(name, summary, notes, header, library, params, results, compose, replayed)
        return DECLARED[name]

    return declare


def declare_in_place(base: Operator, *, ref: str = "selfRef", const: bool = False) -> Operator:
    """`aclnnInplace<base>`: `base` with its first tensor as its one output too."""
    first, *others = base.inputs
    place = base.params.index(base.outputs[0])

    def compose(call: Any, *arguments: Any) -> None:
        base.compose(call, *arguments[:place], arguments[0], *arguments[place:])

    return operator(
        f"Inplace{base.name}",
        in_place(ref, first.dtypes, const=const),
        *others,
        header=base.header,
        library=base.library,
        results=no_results,
        doc=f"{base.name}, written back to `{ref}`.",
    )(compose)
