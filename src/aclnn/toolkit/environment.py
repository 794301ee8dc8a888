"""Which Python the libraries start, and how they find this package in it."""

import importlib.util
import os
import sys
import sysconfig
from pathlib import Path

import aclnn
from aclnn.toolkit.protocol import fingerprint

_REMEDY = "Run `aclnn toolkit` on this toolkit's folder again, from a Python environment that has aclnn installed."

# Nothing is imported from the program's current folder.
# What it prints before it is ready becomes the reason why every call fails.
_BOOTSTRAP = """\
import gc, sys
gc.disable()
sys.path[:] = [*(folder for folder in {folders!a} if folder not in sys.path), *filter(None, sys.path)]
try:
    import aclnn
    if aclnn.__version__ != {version!a}:
        raise ImportError("the toolkit was built by aclnn %s, but %s is installed" % ({version!a}, aclnn.__version__))
    from aclnn.toolkit.server.main import main
    main({fingerprint}, *sys.argv[1:])
except Exception as error:
    sys.stderr.write(str(error))
"""


class ToolkitError(Exception):
    """The toolkit cannot be built. The message says what to do."""


def environment_header() -> str:
    """The constants that the client is compiled with."""
    folders = [_folder_holding(package) for package in ("aclnn", "numpy", "llvmlite", "platformdirs")]
    bootstrap = _BOOTSTRAP.format(
        folders=list(dict.fromkeys(folders)), version=aclnn.__version__, fingerprint=fingerprint()
    )
    constants = {
        "PYTHON": sys.executable,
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
