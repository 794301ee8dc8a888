"""The files through which shells and build systems find a toolkit. They locate it themselves, so it can be moved."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

import aclnn

SITE_PACKAGES = "python/site-packages"
_INCLUDE_FOLDERS = ("include", "include/aclnn", "include/aclnnop")

_FOLDERS = {f"ASCEND_{name}": "" for name in ("TOOLKIT_HOME", "CUSTOM_PATH", "AICPU_PATH")} | {
    "ASCEND_OPP_PATH": "/opp"
}
_SEARCH_PATHS = {
    "LD_LIBRARY_PATH": "/lib64",
    "PKG_CONFIG_PATH": "/lib64/pkgconfig",
    "CMAKE_PREFIX_PATH": "",
    "PYTHONPATH": f"/{SITE_PACKAGES}",
}

_SET_ENV = """\
# Source this file to build and run programs against this toolkit.
ASCEND_HOME_PATH={root}
if [ -n "${{BASH_SOURCE:-}}" ]; then  # other shells cannot tell where this file is now
    ASCEND_HOME_PATH=$(CDPATH= cd -- "$(dirname -- "$BASH_SOURCE")" && pwd -P)
fi
export ASCEND_HOME_PATH
{exports}
"""

_PKG_CONFIG = """\
prefix=${{pcfiledir}}/../..

Name: aclnn
Description: CANN's runtime and operator API for machines with no Ascend card
Version: {version}
Cflags: {includes}
Libs: -L${{prefix}}/lib64 -lopapi -lnnopbase -lascendcl
"""

_CMAKE = """\
# Defines aclnn::aclnn, which is all that most programs need, and aclnn::<name> for each library.
get_filename_component(_aclnn_root "${{CMAKE_CURRENT_LIST_DIR}}/../../.." ABSOLUTE)
if(NOT TARGET aclnn::aclnn)
  foreach(_aclnn_library {libraries})
    add_library(aclnn::${{_aclnn_library}} SHARED IMPORTED)
    set_target_properties(aclnn::${{_aclnn_library}} PROPERTIES
      IMPORTED_LOCATION "${{_aclnn_root}}/lib64/lib${{_aclnn_library}}.so"
      INTERFACE_INCLUDE_DIRECTORIES "{includes}")
  endforeach()
  add_library(aclnn::aclnn INTERFACE IMPORTED)
  set_target_properties(aclnn::aclnn PROPERTIES
    INTERFACE_LINK_LIBRARIES "aclnn::opapi;aclnn::nnopbase;aclnn::ascendcl")
endif()
"""

_CMAKE_VERSION = """\
set(PACKAGE_VERSION "{version}")
if(NOT PACKAGE_FIND_VERSION VERSION_GREATER PACKAGE_VERSION)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
if(PACKAGE_FIND_VERSION VERSION_EQUAL PACKAGE_VERSION)
  set(PACKAGE_VERSION_EXACT TRUE)
endif()
"""


def environment_for(root: Path, before: Mapping[str, str]) -> dict[str, str]:
    """As after sourcing `set_env.sh`."""
    folders = {name: f"{root}{below}" for name, below in _FOLDERS.items()}
    searched = {name: f"{root}{below}:{before.get(name, '')}".rstrip(":") for name, below in _SEARCH_PATHS.items()}
    return {**before, "ASCEND_HOME_PATH": str(root), **folders, **searched}


def build_files(root: Path, libraries: Iterable[str]) -> dict[str, str]:
    """By path below `root`."""
    version = aclnn.__version__
    exports = [f'export {name}="$ASCEND_HOME_PATH{below}"' for name, below in _FOLDERS.items()]
    exports += [
        f'export {name}="$ASCEND_HOME_PATH{below}${{{name}:+:${name}}}"' for name, below in _SEARCH_PATHS.items()
    ]
    return {
        "set_env.sh": _SET_ENV.format(root=shlex.quote(str(root)), exports="\n".join(exports)),
        "lib64/pkgconfig/aclnn.pc": _PKG_CONFIG.format(
            version=version, includes=" ".join(f"-I${{prefix}}/{folder}" for folder in _INCLUDE_FOLDERS)
        ),
        # Not under lib64, where CMake on Debian does not look.
        "share/cmake/aclnn/aclnnConfig.cmake": _CMAKE.format(
            libraries=" ".join(libraries),
            includes=";".join(f"${{_aclnn_root}}/{folder}" for folder in _INCLUDE_FOLDERS),
        ),
        "share/cmake/aclnn/aclnnConfigVersion.cmake": _CMAKE_VERSION.format(version=version),
    }
