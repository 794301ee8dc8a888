"""How a C function is declared: its prototype, beside the Python function that does its work.

That function takes pointers and handles as integers, and strings as bytes. It returns None for success and raises
`AclnnError` for any other status. Headers, libraries and stubs all derive from these declarations.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from aclnn.core.status import AclnnError, Status

Implementation = TypeVar("Implementation", bound=Callable[..., Any])


class Prototype(NamedTuple):
    result: str
    name: str
    parameters: tuple[tuple[str, str], ...]  # type and name


def parse(prototype: str) -> Prototype:
    head, _, listed = prototype.removesuffix(")").partition("(")
    result, _, name = head.rpartition(" ")
    parts = [parameter.rpartition(" ") for parameter in listed.split(", ") if parameter != "void"]
    return Prototype(result, name, tuple((c_type, name) for c_type, _, name in parts))


class CFunction(NamedTuple):
    prototype: str
    api: "Api"
    call: Callable[..., Any]
    summary: str = ""


DECLARED: dict[str, CFunction] = {}
"""By prototype. Operators are not here: theirs derive from their own declarations."""


@dataclass(frozen=True)
class Api:
    """The functions of one header. An instance is the decorator that declares them."""

    header: str
    libraries: tuple[str, ...]

    def __call__(self, prototype: str, not_null: str = "") -> Callable[[Implementation], Implementation]:
        def declare(function: Implementation) -> Implementation:
            call = _refusing_null(function, parse(prototype), not_null.split()) if not_null else function
            DECLARED[prototype] = CFunction(prototype, self, call)
            return function

        return declare


def _refusing_null(function: Callable[..., Any], prototype: Prototype, names: list[str]) -> Callable[..., Any]:
    places = {[name for _, name in prototype.parameters].index(name): name for name in names}
    status = Status.ACL_ERROR_INVALID_PARAM if prototype.result == "aclError" else Status.ACLNN_ERR_PARAM_NULLPTR

    def checked(*arguments: Any) -> Any:
        for place in places:
            if not arguments[place]:
                raise AclnnError(status, f"{places[place]} is null")
        return function(*arguments)

    return checked


def operator_api(header: str, library: str) -> Api:
    return Api(f"aclnnop/{header}", (f"opapi_{library}", "opapi"))


base_api = Api("acl/acl_base_rt.h", ("acl_rt", "ascendcl"))
runtime_api = Api("acl/acl_rt.h", base_api.libraries)
model_api = Api("acl/acl_mdl.h", base_api.libraries)
meta_api = Api("aclnn/acl_meta.h", ("nnopbase",))
aclnn_api = Api("aclnn/aclnn_base.h", meta_api.libraries)
