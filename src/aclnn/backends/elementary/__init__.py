"""The elementary functions of C, as generators of IR for vectors of floats or doubles.

The code calls no library, and each lane's result depends on that lane alone. Machines that fuse multiply-add give the
same bits as each other, NaN's aside. Only sin, cos, tan and fmod branch, for rare huge arguments.
"""

from collections.abc import Callable

from aclnn.backends.builder import Value
from aclnn.backends.elementary.arctangent import atan, atan2
from aclnn.backends.elementary.error_function import erf, erfc, normal_cdf
from aclnn.backends.elementary.exponential import exp, expm1, tanh
from aclnn.backends.elementary.logarithm import log, log1p
from aclnn.backends.elementary.powers import power
from aclnn.backends.elementary.remainder import fmod
from aclnn.backends.elementary.rounding import ceil, floor, round_to_even, trunc
from aclnn.backends.elementary.trigonometric import cos, sin, tan
from aclnn.backends.machine import Machine

UNARY: dict[str, Callable[[Value, Machine], Value]] = {
    "exp": exp,
    "expm1": expm1,
    "log": log,
    "log1p": log1p,
    "erf": erf,
    "erfc": erfc,
    "normal_cdf": normal_cdf,
    "tanh": tanh,
    "sin": sin,
    "cos": cos,
    "tan": tan,
    "atan": atan,
    "floor": floor,
    "ceil": ceil,
    "trunc": trunc,
    "round": round_to_even,
}
BINARY: dict[str, Callable[[Value, Value, Machine], Value]] = {"power": power, "atan2": atan2, "fmod": fmod}
