"""Compiled kernels on disk. Whatever goes wrong here is a miss, never an error."""

import contextlib
import hashlib
import os
import re
import stat
import time
from collections.abc import Callable
from functools import cache

import platformdirs

_LARGEST_ENTRY = 16 << 20
_ABANDONED_AFTER_SECONDS = 3600


def cache_directory() -> str:
    chosen = os.environ.get("ACLNN_CACHE_DIR")
    if chosen:
        return os.path.expanduser(chosen)
    return platformdirs.user_cache_dir("aclnn", appauthor=False)


def cached(identity: bytes, make: Callable[[], bytes]) -> bytes:
    key = _digest(identity).hex()[:40]
    code = _load(key)
    if code is None:
        _store(key, code := make())
    return code


def _digest(content: bytes) -> bytes:
    # BLAKE2 is CPython's own. The others come from OpenSSL, which is gone by the time static destructors call in.
    return hashlib.blake2b(content, digest_size=32).digest()


def _path(key: str) -> str:
    return os.path.join(cache_directory(), key + ".kernel")


def _seal(key: str, code: bytes) -> bytes:
    """Covers the key, so that a sound entry under another name is refused too."""
    return _digest(key.encode() + code)


def _is_trusted(facts: os.stat_result) -> bool:
    """Entries are machine code, so nobody else may have been able to write them."""
    if not stat.S_ISREG(facts.st_mode) or facts.st_size > _LARGEST_ENTRY:
        return False
    return facts.st_uid in (0, os.geteuid()) and not facts.st_mode & 0o022


def _load(key: str) -> bytes | None:
    try:
        # Without O_NONBLOCK a pipe of this name would hang the call.
        with open(_path(key), "rb", opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK)) as file:
            facts = os.fstat(file.fileno())
            entry = file.read(facts.st_size) if _is_trusted(facts) else b""
    except (OSError, ValueError, RuntimeError):
        return None
    seal, code = entry[:32], entry[32:]
    return code if seal == _seal(key, code) else None


def _store(key: str, code: bytes) -> None:
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        path = _path(key)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        _remove_abandoned(os.path.dirname(path))
        unfinished = f"{path}.{os.urandom(8).hex()}.tmp"
        try:
            with open(unfinished, "xb", opener=lambda name, flags: os.open(name, flags, 0o644)) as file:
                file.write(_seal(key, code) + code)
            os.replace(unfinished, path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(unfinished)


@cache
def _remove_abandoned(folder: str) -> None:
    """Once in a process: the unfinished entries of writers that were killed."""
    with contextlib.suppress(OSError):
        for name in filter(re.compile(r"[0-9a-f]{40}\.kernel\.[0-9a-f]{16}\.tmp").fullmatch, os.listdir(folder)):
            with contextlib.suppress(OSError):
                path = os.path.join(folder, name)
                if time.time() - os.lstat(path).st_mtime > _ABANDONED_AFTER_SECONDS:
                    os.unlink(path)
