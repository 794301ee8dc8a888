"""The text of every header, under CANN's file names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from aclnn.toolkit import hccl_types
from aclnn.toolkit.c_types import CALLBACKS, ENUMS, FLAGS, OPAQUE_STRUCTS, OPTIONS, SIZES, STRUCTS, VOID_HANDLES
from aclnn.toolkit.declaration import CFunction
from aclnn.toolkit.host_floats import HOST_FLOATS
from aclnn.toolkit.status_codes import STATUS_CODES

_INCLUDES = {
    "acl/acl.h": ["acl_rt.h", "acl_op.h", "acl_mdl.h"],
    "acl/acl_base.h": ["acl_base_rt.h"],
    "acl/acl_base_rt.h": ["error_codes/rt_error_codes.h"],
    "acl/acl_rt.h": ["acl_base.h"],
    "acl/acl_op.h": ["acl_rt.h"],
    "acl/acl_op_compiler.h": ["acl_op.h"],
    "acl/link_only.h": ["acl_base.h"],
    "acl/acl_mdl.h": ["acl_rt.h"],
    "hccl/hccl.h": ["hccl_comm.h"],
    "hccl/hccl_comm.h": ["hccl_types.h", "acl/acl.h"],
    "aclnn/acl_meta.h": ["acl/acl_base.h"],
    "aclnn/aclnn_base.h": ["aclnn/acl_meta.h"],
    **{path: ["acl/acl_base.h"] for path in HOST_FLOATS},
}
_ALWAYS_PRESENT_FAMILIES = ("math", "nn")

# CANN ships a library of bounded copies, and some of its samples use these. A failure clears the target.
_SECUREC = """\
typedef int errno_t;
#define EOK 0
static inline errno_t memset_s(void* dest, size_t destMax, int c, size_t count) {
    if (!destMax) return 34;
    if (!dest) return 22;
    __builtin_memset(dest, c, count > destMax ? destMax : count);
    return count > destMax ? 162 : EOK;
}
static inline errno_t memcpy_s(void* dest, size_t destMax, const void* src, size_t count) {
    if (!destMax) return 34;
    if (!dest) return 22;
    uintptr_t to = (uintptr_t)dest, from = (uintptr_t)src, apart = to > from ? to - from : from - to;
    errno_t status = !src ? 150 : count > destMax ? 162 : apart && apart < count ? 182 : EOK;
    if (status) __builtin_memset(dest, 0, destMax);
    else __builtin_memmove(dest, src, count);
    return status;
}
static inline errno_t strcpy_s(char* dest, size_t destMax, const char* src) {
    return memcpy_s(dest, destMax, src, src ? __builtin_strlen(src) + 1 : 0);
}"""


def headers(functions: Iterable[CFunction]) -> dict[str, str]:
    """By path below `include`."""
    bodies = defaultdict(list, _definitions())
    includes = defaultdict(list, _INCLUDES)
    families: dict[str, set[str]] = defaultdict(set, {family: set() for family in _ALWAYS_PRESENT_FAMILIES})
    for function in functions:
        path = function.api.header
        folder, _, name = path.partition("/")
        if function.summary:
            bodies[path].append(f"/* {function.summary.replace('*/', '* /')} */")
        bodies[path].append(f"{'ACLNN_API' if folder == 'aclnnop' else 'ACL_FUNC_VISIBILITY'} {function.prototype};")
        if folder == "aclnnop":
            includes.setdefault(path, ["aclnn/aclnn_base.h", "aclnn_util.h"])
            if "char* group," in function.prototype:  # it names a communicator
                includes[path] = [*includes[path], "hccl/hccl.h"]
            includes[f"aclnnop/level2/{name}"] = [f"../{name}"]
            families[function.api.libraries[0].removeprefix("opapi_")].add(name)
    includes.update({f"aclnnop/aclnn_ops_{family}.h": sorted(names) for family, names in families.items()})
    return {path: _header(path, includes[path], bodies[path]) for path in sorted({*includes, *bodies})}


def _definitions() -> dict[str, list[str]]:
    # A status's third digit names the layer that it comes from.
    of_runtime = [name for name, code in STATUS_CODES.items() if str(code)[2] == "7"]
    of_operators = [name for name in STATUS_CODES if name.startswith("ACLNN_")]
    outer = [(name, code) for name, code in STATUS_CODES.items() if name not in (*of_runtime, *of_operators)]
    visible = '__attribute__((visibility("default")))'
    return {
        "acl/error_codes/rt_error_codes.h": ["#define ACL_RT_SUCCESS 0", *map(_macro, of_runtime)],
        "aclnn/opdev/op_errno.h": ["#define ACLNN_SUCCESS 0", *map(_macro, of_operators)],
        **{path: [text] for path, text in HOST_FLOATS.items()},
        "securec.h": [_SECUREC],
        "hccl/hccl_types.h": [
            "typedef void* HcclComm;",
            *(f"#define {name} {value}" for name, value in hccl_types.MACROS.items()),
            *_enums(hccl_types.HCCL_ENUMS),
            "typedef union HcclConfigValue { int32_t value; } HcclConfigValue;",
            *_structs(hccl_types.STRUCTS),
        ],
        "hccl/hccl_comm.h": [hccl_types.CONFIG_INIT],
        "aclnnop/aclnn_util.h": [f"#define ACLNN_API {visible}"],
        "acl/acl_base_rt.h": [
            f"#define ACL_FUNC_VISIBILITY {visible}",
            "typedef int aclError;",
            "typedef uint16_t aclFloat16;",
            *(f"typedef void (*{name})(void* args);" for name in CALLBACKS),
            *(f"typedef void* {name};" for name in VOID_HANDLES),
            *(
                f"static const int {name} = {code};"
                for name, code in [("ACL_SUCCESS", 0), ("ACL_ERROR_NONE", 0), *outer]
            ),
            *(f"#define {name} {bits:#x}U" for name, bits in (FLAGS | OPTIONS).items()),
            *(f"#define {name} {size}" for name, size in SIZES.items()),
            *_enums(ENUMS),
            *_structs(STRUCTS),
        ],
        "aclnn/acl_meta.h": [
            "#ifndef ACLNN_META",  # clients that declare these types themselves define it
            "#define ACLNN_META",
            *(f"typedef struct {name} {name};" for name in OPAQUE_STRUCTS),
            "typedef int32_t aclnnStatus;",
            "static const aclnnStatus OK = 0;",
            "#endif",
        ],
    }


def _macro(name: str) -> str:
    return f"#define {name} {STATUS_CODES[name]}"


def _enums(enums: Mapping[str, Mapping[str, int]]) -> list[str]:
    return [_typedef("enum", name, [f"{k} = {v}," for k, v in members.items()]) for name, members in enums.items()]


def _structs(structs: Mapping[str, Iterable[str]]) -> list[str]:
    return [_typedef("struct", name, [f"{field};" for field in fields]) for name, fields in structs.items()]


def _typedef(kind: str, name: str, members: list[str]) -> str:
    return "\n    ".join([f"\ntypedef {kind} {name} {{", *members]) + f"\n}} {name};"


def _header(path: str, includes: list[str], body: list[str]) -> str:
    guard = "ACLNN_TOOLKIT_" + re.sub(r"\W", "_", path).upper()
    lines = ["/* Generated by `aclnn toolkit`. */", f"#ifndef {guard}", f"#define {guard}", ""]
    if path in ("acl/acl_base_rt.h", "hccl/hccl_types.h", "securec.h"):
        lines += ["#include <stdbool.h>", "#include <stddef.h>", "#include <stdint.h>"]
    if path == "aclnn/acl_meta.h":  # programs lean on what CANN's copy brings in
        lines += ["#ifdef __cplusplus", "#include <cstdint>", "#include <cstdlib>", "#endif"]
    lines += [f'#include "{name}"' for name in includes]
    if body:
        lines += [
            "",
            "#ifdef __cplusplus",
            'extern "C" {',
            "#endif",
            "",
            *body,
            "",
            "#ifdef __cplusplus",
            "}",
            "#endif",
        ]
    return "\n".join([*lines, "", "#endif", ""])
