"""What `ACLNN_SANITIZE` asks for. The sanitizer itself is imported only once there is something to check."""

import os
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from aclnn.core.tensor import Memory
from aclnn.core.undisturbed import undisturbed
from aclnn.device.observer import before_each_stream
from aclnn.plans.plan import Plan

if TYPE_CHECKING:
    from aclnn.observers.sanitizer.observer import Sanitizer
    from aclnn.observers.sanitizer.order import Timeline

_SETTING = os.environ.get("ACLNN_SANITIZE", "").strip().lower()
_OFF = ("0", "off", "false", "no")


def is_thorough(setting: str) -> bool:
    """Whether it also asks for what a card forgives, and for what Python raises at once anyway."""
    return setting.strip().lower() not in ("", *_OFF)


SANITIZING = _SETTING not in _OFF
THOROUGH = is_thorough(_SETTING)
STRICT = _SETTING == "strict"

busy: "dict[Timeline, None]" = {}
"""The streams with work that the host has not waited for, the longest-waiting first."""


@cache
def sanitizer() -> "Sanitizer":
    """It watches from the first call of this on."""
    with undisturbed():
        from aclnn.observers.sanitizer.observer import SANITIZER
    return SANITIZER


def check_array_call(plan: Plan, addresses: Sequence[int], fresh: Sequence[int] = ()) -> None:
    """To be called only while `busy`. Nothing can be queued on the results in the `fresh` slots."""
    sanitizer().array_call(plan, addresses, fresh)


def report_short_workspace(plan: Plan, workspace: Memory, *, is_on_stream: bool) -> None:
    if THOROUGH or (SANITIZING and is_on_stream):
        sanitizer().short_workspace(plan, workspace)


if THOROUGH:
    sanitizer()
elif SANITIZING:
    before_each_stream.append(sanitizer)
