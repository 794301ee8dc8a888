"""Our verdict on a call, and how it stands to the other implementation's."""

import traceback
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from aclnn.core.status import AclnnError, Status, Undefined, Unsupported
from aclnn.level0.steps import KernelRefusal
from aclnn.ops.signature import Param, map_tensors
from aclnn.plans.operands import compose
from tools.verdicts.answers import MOVERS, Answer, Route, computing
from tools.verdicts.calls import Call

_FIRST_CHECKS = (Status.ACLNN_ERR_PARAM_NULLPTR, Status.ACLNN_ERR_PARAM_INVALID)
_OVERRUN = "is read past its end"  # of an array: then even their first checks go by whatever lies behind it


class Kind(Enum):
    EXCEPTION = "our phase 1 raises something that is no verdict"
    ACCEPTS = "we accept what they refuse, or crash on"
    REFUSES = "we refuse what they accept"
    STATUS = "both refuse, with different statuses"
    KERNELS = "the kernels differ"
    CORE = "the kernels agree, and a core differs"
    WORKSPACE = "only the workspace differs"
    LACKING = "we answer 207000"
    UNDEFINED = "we answer 207000, since they let through a call that has no meaning"
    TILING = "we refuse for a tiling or a kernel, which they do not run"
    DOUBTFUL = "we refuse by a first check, where they go on into closed code"
    UNPROVED = "they reach closed code, and agree until then"
    SLOW = "our phase 1 was given up, as for thousands of recurrent steps"
    AGREES = "all agrees"


WRONG = (Kind.EXCEPTION, Kind.ACCEPTS, Kind.REFUSES, Kind.STATUS, Kind.KERNELS, Kind.CORE)
"""One such call keeps an operator from counting as compared."""


class Verdict(NamedTuple):
    status: int | None  # None after an exception
    route: Route = ()
    workspace: int = 0
    steps: str = ""
    site: str = ""  # where we refused
    reason: str = ""
    is_for_kernel: bool = False
    is_undefined: bool = False


class Compared(NamedTuple):
    call: Call
    theirs: Answer
    ours: Verdict
    kind: Kind


def our_verdict(call: Call) -> Verdict:
    try:
        arguments = map_tensors(call.operator.params, call.arguments, Param.as_on_a_card)
        ledger = compose(call.operator, call.chip, tuple(arguments)).ledger
        route = tuple((name, core.name) for name, core in ledger.kernels)
        return Verdict(0, route, ledger.workspace.total(), " ".join(ledger.steps))
    except AclnnError as error:
        is_for_kernel = isinstance(error, KernelRefusal) or error.status == Status.ACLNN_ERR_INNER_TILING_ERROR
        status = Status.ACL_ERROR_RT_FEATURE_NOT_SUPPORT.value if isinstance(error, Unsupported) else error.status
        marks = {"is_for_kernel": is_for_kernel, "is_undefined": isinstance(error, Undefined)}
        return Verdict(status, site=_site(error), reason=error.reason, **marks)
    except TimeoutError:
        raise
    except Exception as error:
        return Verdict(None, site=_site(error), reason=repr(error))


def _site(error: BaseException) -> str:
    """The innermost line of an operator's own, or else the innermost of all."""
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    own = [place for place in places if "/ops/" in place[0] and not place[0].endswith(("checks.py", "promotion.py"))]
    file, line = (own or places)[-1]
    return f"{'/'.join(Path(file).parts[-2:])}:{line}"


def compare(call: Call, theirs: Answer) -> Compared:
    ours = our_verdict(call)
    return Compared(call, theirs, ours, _kind(theirs, ours))


def _kind(theirs: Answer, ours: Verdict) -> Kind:
    if ours.status is None:
        return Kind.EXCEPTION
    if ours.status == Status.ACL_ERROR_RT_FEATURE_NOT_SUPPORT:
        if ours.is_undefined and _OVERRUN in ours.reason:
            return Kind.UNDEFINED
        if theirs.status and theirs.status in _FIRST_CHECKS:
            return Kind.STATUS  # a card's checks that we know come first
        return Kind.UNDEFINED if ours.is_undefined and not theirs.status else Kind.LACKING
    if ours.status == 0:
        return Kind.ACCEPTS if theirs.status or theirs.crash else _kind_of_route(theirs, ours)
    if theirs.crash or ours.status == theirs.status:
        return Kind.AGREES
    if theirs.closed:
        return Kind.DOUBTFUL if ours.status in _FIRST_CHECKS and theirs.steps else Kind.UNPROVED
    if ours.is_for_kernel and (theirs.status not in _FIRST_CHECKS or computing(theirs.route)):
        return Kind.TILING
    return Kind.STATUS if theirs.status else Kind.REFUSES


def _kind_of_route(theirs: Answer, ours: Verdict) -> Kind:
    expected, given = computing(theirs.route), computing(ours.route)
    given = given[: len(expected)] if theirs.closed else given
    if [name for name, _ in given] != [name for name, _ in expected]:
        return Kind.KERNELS
    if given != expected:
        return Kind.CORE
    if theirs.closed:
        return Kind.UNPROVED
    if strays := {kernel for kernel in ours.route if kernel[0] in MOVERS} - set(theirs.route):
        return Kind.CORE if {name for name, _ in strays} <= {name for name, _ in theirs.route} else Kind.KERNELS
    return Kind.AGREES if ours.workspace == theirs.workspace else Kind.WORKSPACE
