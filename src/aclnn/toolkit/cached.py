"""The toolkit that `aclnn exec` keeps in the cache: one for each Python environment, built again when that changes."""

import fcntl
import hashlib
import os
import sys
from pathlib import Path

import aclnn
from aclnn.backends.disk_cache import cache_directory
from aclnn.toolkit.environment import ToolkitError

_PACKAGE = Path(aclnn.__file__).parent


def cached_toolkit() -> Path:
    home = Path(cache_directory(), f"toolkit-{_digest([os.geteuid(), sys.executable, _PACKAGE])}").absolute()
    root, stamp = home / "cann", home / "built-from"
    try:
        home.mkdir(0o700, parents=True, exist_ok=True)
        if (facts := home.lstat()).st_uid != os.geteuid() or facts.st_mode & 0o022:  # the libraries are machine code
            raise ToolkitError(f"another user could have written to {home}; delete it, or set ACLNN_CACHE_DIR.")
        with open(stamp, "a+") as built_from:
            fcntl.flock(built_from, fcntl.LOCK_EX)  # the ranks of one job start together
            built_from.seek(0)
            if built_from.read() != (sources := _sources()) or not (root / "set_env.sh").exists():
                from aclnn.toolkit.build import build_toolkit

                built_from.truncate(0)
                build_toolkit(root)
                built_from.write(sources)
    except OSError as error:
        raise ToolkitError(f"cannot write {home}: {error.strerror}; set ACLNN_CACHE_DIR to another folder.") from None
    return root


def _sources() -> str:
    paths = sorted(path for path in _PACKAGE.rglob("*") if path.suffix in (".py", ".c", ".h"))
    return _digest([(path, (facts := path.stat()).st_size, facts.st_mtime_ns) for path in paths])


def _digest(facts: object) -> str:
    return hashlib.blake2b(ascii(facts).encode(), digest_size=8).hexdigest()
