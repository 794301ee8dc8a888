"""The C source of the libraries: one function for each prototype, which hands its arguments to the client."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from aclnn.toolkit.c_types import STRUCTS
from aclnn.toolkit.declaration import FORWARD_ONCE, CFunction, failure_status, parse
from aclnn.toolkit.encoding import as_read_only, letter, word_format

CLIENT = "acl_client"

# In an order in which they can be linked. Clients look for nnopbase's functions through an operator library's handle.
_NEEDS = {
    "acl_rt": [],
    "ascendcl": [],
    "acl_op_compiler": ["ascendcl"],
    **{name: [] for name in ("ge_runner", "graph", "acl_tdt_channel", "runtime")},  # clients link them
    "hcomm": [],
    "hccl": [],
    "nnopbase": ["acl_rt"],
    "opapi": ["nnopbase"],
    "opapi_math": ["nnopbase"],
    "opapi_nn": ["opapi_math", "nnopbase"],
}
_RESULTS = dict.fromkeys(("aclError", "aclnnStatus", "HcclResult"), "GIVES_STATUS") | {"float": "GIVES_REAL"}
_MOST_STEADY_ARGUMENTS = 3


def library_needs(library: str) -> list[str]:
    return [*_NEEDS.get(library, ["opapi_math", "nnopbase"]), CLIENT]


def stub_sources(functions: Iterable[CFunction]) -> dict[tuple[str, ...], str]:
    """By the libraries that hold them, so that each function is compiled once."""
    members: dict[tuple[str, ...], list[CFunction]] = defaultdict(list)
    for function in functions:
        members[function.api.libraries].append(function)
    return {libraries: _source(held) for libraries, held in members.items()}


def libraries_in(groups: Iterable[tuple[str, ...]]) -> list[str]:
    """Each comes after those that it needs."""
    return list(dict.fromkeys(chain(_NEEDS, *groups)))


def _source(functions: list[CFunction]) -> str:
    includes = ["stubs.h", *sorted({function.api.header for function in functions})]
    return "\n".join([*(f'#include "{name}"' for name in includes), *map(_stub, functions), ""])


def _stub(function: CFunction) -> str:
    result, name, parameters = parse(function.prototype)
    # An operator only reads its strings, though CANN declares some without const.
    c_types = [c_type if function.is_forwarded else as_read_only(c_type) for c_type, _ in parameters]
    letters, names = "".join(map(letter, c_types)), [name for _, name in parameters]
    if function.handler == FORWARD_ONCE and (len(letters) > _MOST_STEADY_ARGUMENTS or letters.strip("np")):
        raise ValueError(f"{name} cannot be steady: it must have up to {_MOST_STEADY_ARGUMENTS} numbers and pointers")
    gives = "GIVES_MESSAGE" if name == "aclGetRecentErrMsg" else _RESULTS.get(result, "GIVES_VALUE")
    not_null = sum(1 << names.index(required) for required in function.not_null.split())
    entry = f"{gives}, {failure_status(result)}, HANDLER_{function.handler}, {function.detail}, {not_null}"
    words = ", ".join(map(_word, c_types, names)) or "0"
    return (
        f"{function.prototype} {{\n"
        f'    static const AclnnEntry entry_ = {{"{function.prototype}", "{letters}", {entry}}};\n'
        f"    AclnnWord result_ = {{aclnn_call(&entry_, __builtin_return_address(0), (uint64_t[]){{{words}}})}};\n"
        f"    return ({result})result_.{'real' if result == 'float' else 'bits'};\n"
        "}"
    )


def _word(c_type: str, name: str) -> str:
    if c_type in STRUCTS:  # passed by value, and read through its address
        return f"(uint64_t)&{name}"
    if c_type == "HcclConfigValue":
        return f"(uint64_t){name}.value"
    word = word_format(c_type)
    return f"(AclnnWord){{.real = {name}}}.bits" if word == "d" else f"(uint64_t){'(int)' * ('i' in word)}{name}"
