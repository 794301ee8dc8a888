"""What `ACLNN_SANITIZE` asks for. The sanitizer itself is imported only once there is something to check."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from aclnn.plans.plan import Plan

if TYPE_CHECKING:
    from aclnn.observers.sanitizer.order import Timeline

_SETTING = os.environ.get("ACLNN_SANITIZE", "").strip().lower()

SANITIZING = _SETTING not in ("", "0", "off", "false", "no")
STRICT = _SETTING == "strict"

busy: "dict[Timeline, None]" = {}
"""The streams with work that the host has not waited for, the longest-waiting first."""


def check_array_call(plan: Plan, addresses: Sequence[int], fresh: Sequence[int] = ()) -> None:
    """To be called only while `busy`. Nothing can be queued on the results in the `fresh` slots."""
    from aclnn.observers.sanitizer import python_work

    python_work.check_array_call(plan, addresses, fresh)
