"""How an operator is declared. Its Python and C entry points and its documentation all derive from this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum

from aclnn.core.chips import ByChip
from aclnn.core.dtypes import DType
from aclnn.core.lazy import lazy
from aclnn.core.spec import Shape, Spec


class ParamKind(Enum):
    """The value is the C type."""

    TENSOR = "aclTensor*"
    DTYPE = "aclDataType"
    BOOL = "bool"
    INT32 = "int"
    INT64 = "int64_t"


@dataclass(frozen=True)
class Param:
    name: str
    kind: ParamKind
    dtypes: ByChip | None = None  # None: the operator has no list of its own for this parameter
    is_output: bool = False
    is_const: bool = False  # in the C prototype
    is_written_densely: bool = False  # a card ignores this output's strides

    def as_on_a_card(self, spec: Spec) -> Spec:
        """The view that a card uses when it is given this one."""
        return spec.densified() if self.is_written_densely else spec


def tensor(name: str, dtypes: ByChip | None = None) -> Param:
    return Param(name, ParamKind.TENSOR, dtypes, is_const=True)


def output(name: str, dtypes: ByChip | None = None, *, const: bool = False, dense: bool = False) -> Param:
    return Param(name, ParamKind.TENSOR, dtypes, is_output=True, is_const=const, is_written_densely=dense)


def dtype_param(name: str, dtypes: ByChip | None = None) -> Param:
    return Param(name, ParamKind.DTYPE, dtypes, is_const=True)


Results = Sequence[tuple[DType, Shape]]


@dataclass(frozen=True, eq=False)
class Operator:
    """
    `compose` takes a `Composer` and the C arguments, with each tensor as an `Operand`. It checks them in CANN's order
    and records the steps. `results` takes the arguments without the outputs, with each tensor as a `Spec`, and gives
    the dtype and shape of each output. It must not fail: bad arguments are for `compose` to name.
    """

    name: str
    summary: str
    header: str
    library: str  # "math" for libopapi_math, and so on
    params: tuple[Param, ...]
    results: Callable[..., Results]
    compose: Callable[..., None]

    @lazy
    def inputs(self) -> tuple[Param, ...]:
        return tuple(param for param in self.params if not param.is_output)

    @lazy
    def tensors(self) -> tuple[Param, ...]:
        """A tensor's place here is its slot."""
        return tuple(param for param in self.params if param.kind is ParamKind.TENSOR)


DECLARED: dict[str, Operator] = {}


def operator(
    name: str, *params: Param, header: str, library: str, results: Callable[..., Results]
) -> Callable[[Callable[..., None]], Operator]:
    """Declares the decorated function as `aclnn<name>`. The first line of its docstring is the summary."""

    def declare(compose: Callable[..., None]) -> Operator:
        summary = (compose.__doc__ or "").partition("\n")[0]
        DECLARED[name] = Operator(name, summary, header, library, params, results, compose)
        return DECLARED[name]

    return declare
