"""Puts the C functions under the sanitizer. Not imported with `ACLNN_SANITIZE=0`."""

import sys
from collections.abc import Callable
from typing import Any

from aclnn.observers.sanitizer import blocks, verdict
from aclnn.observers.sanitizer.findings import Kind
from aclnn.observers.sanitizer.lifetimes import History
from aclnn.observers.sanitizer.sites import is_in_libffi, python_site, thread
from aclnn.observers.sanitizing import THOROUGH, sanitizer
from aclnn.toolkit.api import descriptors
from aclnn.toolkit.api.executors import executors

_IS_PYTHON_PROGRAM = bool(sys.orig_argv)  # an interpreter that the loader starts has no command line


def with_call_site(name: str, function: Callable[..., Any]) -> Callable[[int, tuple[Any, ...]], Any]:
    def from_c(return_address: int, arguments: tuple[Any, ...]) -> Any:
        thread.call = name, return_address
        return function(*arguments)

    def from_c_or_python(return_address: int, arguments: tuple[Any, ...]) -> Any:
        thread.call = name, (is_in_libffi(return_address) and python_site()) or return_address
        return function(*arguments)

    return from_c_or_python if _IS_PYTHON_PROGRAM else from_c


def watch_lifetimes() -> None:
    histories = sanitizer().histories
    for table in (*descriptors.TABLES, executors):
        histories[table.kind] = History(table.kind, Kind.EXECUTOR if table is executors else Kind.USE_AFTER_FREE)
    if THOROUGH:
        verdict.leak_checks += [blocks.report_leaks, *(history.report_leaks for history in histories.values())]
