"""From the settings of a tuned pass to its code."""

from collections.abc import Callable

from aclnn.backends.cpu.schedule import Schedule
from aclnn.backends.cpu.target import Target
from aclnn.ir.kernels import TunedPass

_SCHEDULERS: dict[type, Callable[[TunedPass, Target], Schedule]] = {}


def schedule_tuned(tuned: TunedPass, target: Target) -> Schedule:
    return _SCHEDULERS[type(tuned.settings)](tuned, target)
