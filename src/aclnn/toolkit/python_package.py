"""The files of a toolkit's `acl` package. Its functions derive from the C prototypes."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from aclnn.toolkit.build_files import SITE_PACKAGES
from aclnn.toolkit.c_types import CALLBACKS, ENUMS, STRUCTS, VOID_HANDLES
from aclnn.toolkit.declaration import CFunction, base_api, parse, runtime_api

_START = "from ._top import EXPORTS as _EXPORTS\n\nglobals().update(_EXPORTS)\n"
_IN_ACL = """aclInit aclFinalize aclrtGetVersion aclrtGetSocName aclGetRecentErrMsg aclDataTypeSize aclFloat16ToFloat
    aclFloatToFloat16 aclGetDeviceCapability"""
_RENAMED = {"aclrtSetCurrentContext": "set_context", "aclrtGetCurrentContext": "get_context"}
_RENAMED |= {"aclrtUnSubscribeReport": "unsubscribe_report", "aclrtSetOpExecuteTimeOut": "set_op_execute_timeout"}
_ONLY_IN_C = ("aclrtLaunchHostFunc",)
_PLAIN_TYPES = {
    **dict.fromkeys((*VOID_HANDLES, *CALLBACKS, "size_t", "void*", "const void*", "char*"), "uint64_t"),
    **dict.fromkeys((*ENUMS, "aclError", "int"), "int32_t"),
    "aclFloat16": "uint16_t",
    "const char*": "string",
}


def package_files(functions: Iterable[CFunction]) -> dict[str, str]:
    """By path below the toolkit's folder."""
    modules: dict[str, dict[str, object]] = {"acl": {}, "acl.rt": {}}
    for result, name, parameters in (parse(f.prototype) for f in functions if f.api in (base_api, runtime_api)):
        if name in _IN_ACL.split() or (name.startswith("aclrt") and name not in _ONLY_IN_C):
            words = re.sub(r"(?<=.)(?=[A-Z])", "_", name.removeprefix("aclrt").removeprefix("acl")).lower()
            described = name, _plain(result), [(label, *_passed(c_type)) for c_type, label in parameters]
            modules["acl" if name in _IN_ACL.split() else "acl.rt"][_RENAMED.get(name, words)] = described
    structs = {name: [*map(_member, members)] for name, members in STRUCTS.items()}
    files = {path.name: path.read_text("utf-8") for path in Path(__file__).with_name("pyacl").glob("*.py")}
    files["__init__.py"] += _START
    files["functions.json"] = json.dumps({"modules": modules, "structs": structs})
    return {f"{SITE_PACKAGES}/acl/{name}": text for name, text in files.items()}


def _plain(c_type: str) -> str:
    return _PLAIN_TYPES.get(c_type, c_type)


def _passed(c_type: str) -> tuple[str, str]:
    """The type, and whether Python gives its value, gives what it points to, or gets that as a result."""
    if c_type in _PLAIN_TYPES or not c_type.endswith("*"):
        return _plain(c_type), "value"
    is_read = c_type.startswith("const ") or c_type == "aclrtPhysicalMemProp*"
    return _plain(c_type.removeprefix("const ")[:-1]), "reference" if is_read else "result"


def _member(declaration: str) -> tuple[str, str, int]:
    """Its name, its type, and its length if it is an array."""
    c_type, _, name = declaration.rpartition(" ")
    name, _, length = name.removesuffix("]").partition("[")
    return name, _plain(c_type), int(length or 0)
