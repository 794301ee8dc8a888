"""The files through which shells and build systems find a toolkit. They locate it themselves, so it can be moved."""

import shlex
from collections.abc import Iterable
from pathlib import Path

import aclnn

_INCLUDE_FOLDERS = ("include", "include/aclnn", "include/aclnnop")

_SET_ENV = """\
# Source this file to build and run programs against this toolkit.
ASCEND_HOME_PATH={root}
if [ -n "${{BASH_SOURCE:-}}" ]; then  # other shells cannot tell where this file is now
    ASCEND_HOME_PATH=$(CDPATH= cd -- "$(dirname -- "$BASH_SOURCE")" && pwd -P)
fi
export ASCEND_HOME_PATH
export ASCEND_TOOLKIT_HOME="$ASCEND_HOME_PATH"
export ASCEND_CUSTOM_PATH="$ASCEND_HOME_PATH"
export ASCEND_AICPU_PATH="$ASCEND_HOME_PATH"
export ASCEND_OPP_PATH="$ASCEND_HOME_PATH/opp"
export LD_LIBRARY_PATH="$ASCEND_HOME_PATH/lib64${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
export PKG_CONFIG_PATH="$ASCEND_HOME_PATH/lib64/pkgconfig${{PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}}"
export CMAKE_PREFIX_PATH="$ASCEND_HOME_PATH${{CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}}"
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


def build_files(root: Path, libraries: Iterable[str]) -> dict[str, str]:
    """By path below `root`."""
    version = aclnn.__version__
    return {
        "set_env.sh": _SET_ENV.format(root=shlex.quote(str(root))),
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
