"""The C source of each library: one function for each prototype, which hands its arguments to the loader."""

from collections import defaultdict
from collections.abc import Iterable

from aclnn.core.status import Status
from aclnn.toolkit.c_types import ENUMS, VOID_HANDLES
from aclnn.toolkit.declaration import CFunction, parse

LOADER = "acl_python"

# In an order in which they can be linked. Clients look for nnopbase's functions through an operator library's handle.
_NEEDS = {
    "acl_rt": [],
    "ascendcl": [],
    "acl_op_compiler": ["ascendcl"],
    "nnopbase": ["acl_rt"],
    "opapi": ["nnopbase"],
    "opapi_math": ["nnopbase"],
    "opapi_nn": ["opapi_math", "nnopbase"],
}
_RESULTS = {"aclError": "GIVES_STATUS", "aclnnStatus": "GIVES_STATUS", "float": "GIVES_REAL"}


def library_needs(library: str) -> list[str]:
    return [*_NEEDS.get(library, ["opapi_math", "nnopbase"]), LOADER]


def library_sources(functions: Iterable[CFunction]) -> dict[str, str]:
    """Each library comes after those that it needs."""
    members: dict[str, list[CFunction]] = defaultdict(list, {library: [] for library in _NEEDS})
    for function in functions:
        for library in function.api.libraries:
            members[library].append(function)
    return {library: _source(held) for library, held in members.items()}


def _source(functions: list[CFunction]) -> str:
    includes = ["loader.h", *sorted({function.api.header for function in functions})]
    return "\n".join([*(f'#include "{name}"' for name in includes), *(_stub(each.prototype) for each in functions), ""])


def _stub(prototype: str) -> str:
    result, name, parameters = parse(prototype)
    passed = [(*_passing(c_type), parameter) for c_type, parameter in parameters]
    formats = "".join(format for format, _, _ in passed)
    arguments = "".join(f", {cast}{parameter}" for _, cast, parameter in passed)
    gives = "GIVES_MESSAGE" if name == "aclGetRecentErrMsg" else _RESULTS.get(result, "GIVES_VALUE")
    failure = Status.ACLNN_ERR_INNER if result == "aclnnStatus" else Status.ACL_ERROR_INTERNAL_ERROR
    return (
        f"{prototype} {{\n"
        f'    static AclnnEntry entry = {{"{prototype}", "({formats})", {gives}, {int(failure)}, 0}};\n'
        f"    AclnnResult answer = aclnn_forward(&entry, __builtin_return_address(0){arguments});\n"
        f"    return ({result})answer.{'real' if result == 'float' else 'integer'};\n"
        "}"
    )


def _passing(c_type: str) -> tuple[str, str]:
    """A type's letter for Py_BuildValue, and the cast to what that letter reads."""
    if c_type in ("const char*", "char*"):
        return "y", ""
    plain = c_type.removeprefix("const ")
    if plain in ("float", "double"):
        return "d", "(double)"
    if plain in ENUMS:
        return "i", "(int)"
    if plain.endswith("*") or plain.startswith("uint") or plain in (*VOID_HANDLES, "aclrtHostFunc", "size_t"):
        return "K", "(unsigned long long)"
    return "L", "(long long)"
