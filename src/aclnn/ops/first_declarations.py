"""Declarations by a list of parameters, for the families that have no signatures yet."""

import inspect
from collections.abc import Callable
from dataclasses import replace

from aclnn.core.chips import ByChip
from aclnn.level0.steps import Step
from aclnn.ops import declaration
from aclnn.ops.declaration import DECLARED, Operator, Results
from aclnn.ops.kinds import ParamKind
from aclnn.ops.signature import Param, Role


def tensor(name: str, dtypes: ByChip | None = None, *, const: bool = True) -> Param:
    return Param(name, ParamKind.TENSOR, dtypes, is_const=const)


def output(name: str, dtypes: ByChip | None = None, *, const: bool = False, dense: bool = False) -> Param:
    return Param(name, ParamKind.TENSOR, dtypes, Role.OUT, is_const=const, is_written_densely=dense)


def in_place(name: str, dtypes: ByChip | None = None, *, const: bool = False) -> Param:
    return Param(name, ParamKind.TENSOR, dtypes, Role.IN_OUT, is_const=const)


def tensor_list(name: str, dtypes: ByChip | None = None) -> Param:
    return Param(name, ParamKind.TENSOR_LIST, dtypes, is_const=True)


def scalar(name: str, dtypes: ByChip | None = None) -> Param:
    return Param(name, ParamKind.SCALAR, dtypes, is_const=True)


def int_array(name: str) -> Param:
    return Param(name, ParamKind.INT_ARRAY, is_const=True)


def dtype_param(name: str, dtypes: ByChip | None = None, *, const: bool = True) -> Param:
    return Param(name, ParamKind.DTYPE, dtypes, is_const=const)


def attribute(declared: str) -> Param:
    c_type, _, name = declared.removeprefix("const ").rpartition(" ")
    kind = next(kind for kind in ParamKind if kind.c_type == c_type)
    return Param(name, kind, is_const=declared.startswith("const "))


def optional(param: Param) -> Param:
    return replace(param, is_optional=True)


def image(param: Param) -> Param:
    return replace(param, is_image=True)


def operator(
    name: str, *params: Param, header: str, library: str, results: Callable[..., Results], doc: str = ""
) -> Callable[[Callable[..., None]], Operator]:
    def declare(compose: Callable[..., None]) -> Operator:
        summary, _, notes = inspect.cleandoc(doc or compose.__doc__ or "").partition("\n\n")
        summary = " ".join(summary.split())
        DECLARED[name] = Operator(name, summary, notes, header, library, params, results, compose, Step(name))
        return DECLARED[name]

    return declare


def declare_in_place(base: Operator, *, ref: str = "selfRef", const: bool = False) -> Operator:
    return declaration.declare_in_place(base, f"{'const ' * const}Tensor {ref}")
