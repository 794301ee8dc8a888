"""Which Python the libraries start, and how they find this package in it."""

import importlib.util
import os
import sys
import sysconfig
from pathlib import Path

import aclnn

_REMEDY = "Run `aclnn toolkit` on this toolkit's folder again, from a Python environment that has aclnn installed."

# A running Python of another version is joined too, but has to have its own copy of the package.
_BOOTSTRAP = """\
import sys
if sys.version_info[:2] == {python_version!a}:
    sys.path += [folder for folder in {folders!a} if folder not in sys.path]
import aclnn
if aclnn.__version__ != {version!a}:
    raise ImportError("the toolkit was built by aclnn %s, but %s is installed" % ({version!a}, aclnn.__version__))
from aclnn.toolkit import dispatch, exiting
"""


class ToolkitError(Exception):
    """The toolkit cannot be built. The message says what to do."""


def find_libpython() -> Path:
    variable = sysconfig.get_config_var
    names = [variable("INSTSONAME"), f"libpython{variable('LDVERSION')}.so.1.0", f"libpython{variable('LDVERSION')}.so"]
    roots = [Path(sys.base_prefix, "lib"), Path(variable("LIBDIR") or sys.base_prefix)]
    for folder in (*roots, *(root / (variable("MULTIARCH") or "") for root in roots)):
        for name in names:
            if name and ".so" in name and (folder / name).is_file():
                return folder / name
    version = sysconfig.get_python_version()
    raise ToolkitError(
        f"this Python has no shared library (libpython{version}.so is not in {roots[1]}). Install it (on Debian and "
        f"Ubuntu: apt install libpython{version}), or use a Python that was configured with --enable-shared."
    )


def environment_header() -> str:
    """The constants that the loader is compiled with."""
    folders = [_folder_holding(package) for package in ("aclnn", "numpy", "llvmlite", "platformdirs")]
    bootstrap = _BOOTSTRAP.format(
        python_version=tuple(sys.version_info[:2]), folders=list(dict.fromkeys(folders)), version=aclnn.__version__
    )
    constants = {
        "PYTHON": sys.executable,
        "LIBPYTHON": str(find_libpython()),
        "STDLIB": os.path.join(sysconfig.get_path("stdlib"), "encodings"),
        "SITE_PACKAGES": sysconfig.get_path("purelib") if sys.prefix != sys.base_prefix else _folder_holding("numpy"),
        "BOOTSTRAP": bootstrap,
        "REMEDY": _REMEDY,
    }
    return "".join(f"#define {name} {_c_string(text)}\n" for name, text in constants.items())


def _folder_holding(package: str) -> str:
    found = importlib.util.find_spec(package)
    if not (found and found.origin):
        raise ToolkitError(f"{package} is missing from this Python environment; install aclnn again.")
    return str(Path(found.origin).absolute().parent.parent)


def _c_string(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'
