"""What the client asks for besides the program's own calls."""

import os
import re
import struct
from collections.abc import Callable
from functools import cache
from typing import NoReturn

from aclnn.core.status import AclnnError, Status
from aclnn.device import memory, work_queue
from aclnn.device.handles import EXECUTOR, describe_misfit
from aclnn.observers import origins
from aclnn.observers.places import Place
from aclnn.observers.sanitizing import SANITIZING, THOROUGH
from aclnn.toolkit import dispatch
from aclnn.toolkit.api.executors import plans
from aclnn.toolkit.api.posted_launches import forget_plan
from aclnn.toolkit.declaration import failure_status, parse
from aclnn.toolkit.encoding import decoder
from aclnn.toolkit.protocol import HANDLE_KINDS, Order, Service
from aclnn.toolkit.server import channel, forking, python_lines
from aclnn.toolkit.server.serving import Call, Respond, calls, report

if SANITIZING:
    from aclnn.observers.sanitizer import blocks, lifetimes, verdict

_DEFINITION = struct.Struct("8xQQQ")
_WORD = struct.Struct("8xQ")
_REFUSAL = struct.Struct("8xQiiIIIIQQQ")
_INDEPENDENT = re.compile(r"aclnn\w+WorkspaceSize|aclrt(Create|Destroy)Event\w*")  # of earlier launches
_CONSUMED = "destroyed, or consumed by phase 2 (aclSetAclOpExecutorRepeatable keeps one for more runs)"


def _define(message: bytes) -> None:
    number, is_python, position = _DEFINITION.unpack_from(message)
    path, function, prototype = map(os.fsdecode, message[_DEFINITION.size :].split(b"\0"))
    place = Place(path, position, function) if is_python else origins.Code(path, position, function)
    result, name, _ = parse(prototype)
    may_overtake = bool(_INDEPENDENT.fullmatch(name))
    calls[number] = Call((name, (place,)), *_implementation(prototype), failure_status(result), may_overtake)


@cache
def _implementation(prototype: str) -> tuple[Respond, Callable[[bytes], None] | None]:
    function = dispatch.find(prototype)
    if function is None or function.call is None:
        return _refuse_outdated, None
    if not function.is_forwarded:
        return function.call, function.serve_post
    call, decode = function.call, decoder([c_type for c_type, _ in parse(prototype).parameters])
    return lambda message: call(*decode(message)), None


def _refuse_outdated(message: bytes) -> NoReturn:
    reason = "the installed aclnn no longer has this function in this form; run `aclnn toolkit` again"
    raise AclnnError(Status.ACL_ERROR_INTERNAL_ERROR, reason)


def _forget(message: bytes) -> None:
    forget_plan(*_WORD.unpack(message))


def _refuse(message: bytes) -> None:
    """The client has refused a call by itself. This reads the `Refusal` of client/client.h."""
    number, status, kind, is_stale, was_given, made_by, ended_by, handle, plan, slot = _REFUSAL.unpack_from(message)
    call, reason = calls[number].origin, message[_REFUSAL.size :].decode()
    if is_stale:
        name = HANDLE_KINDS[kind]
        ending = (_CONSUMED if name == EXECUTOR else "destroyed") if was_given else None
        reason = reason.format(handle=describe_misfit(name, handle, ending), slot=plan and plans[plan].names[slot])
        if SANITIZING and was_given:
            history = (calls[made_by].origin, calls[ended_by].origin) if ended_by else None
            lifetimes.report_stale(call, name, handle, history)
    report(call[0], AclnnError(status, reason))


def _conclude(message: bytes) -> int:
    """After the client's last destructor. Gives the exit code that is to replace 0."""
    if THOROUGH:
        blocks.report_leaks()
        alive = [(HANDLE_KINDS[kind], calls[maker].origin) for kind, maker in struct.iter_unpack("II", message[8:])]
        lifetimes.report_leaks(alive)
    return verdict.conclude() if SANITIZING else 0


def _explain_fault(message: bytes) -> None:
    (address,) = _WORD.unpack(message)
    if block := memory.block_at(address):
        place = f"{address - block} bytes into {blocks.describe(block)}" if SANITIZING else memory.whereabouts(address)
        advice = "As on a card, only a copy such as aclrtMemcpy can reach device memory"
        line = f"aclnn: the host loaded or stored at {address:#x}, which is {place}. {advice}.\n"
        channel.have_printed(Order.PRINT_ERROR, os.fsencode(line))


def offer_services() -> None:
    requests: dict[Service, Respond] = {
        Service.REFUSE: _refuse,
        Service.FLUSH: lambda message: channel.thread.mailbox.take_output(),
        Service.FORK: lambda message: forking.fork(),
        Service.FINISH: lambda message: work_queue.finish_queued_work(),
        Service.CONCLUDE: _conclude,
        Service.FAULT: _explain_fault,
        Service.WANTS_LINES: python_lines.are_wanted,
        Service.ROLE: python_lines.role,
    }
    for service, respond in requests.items():
        calls[service] = Call((service.name.lower(), None), respond)
    posts = {Service.DEFINE: _define, Service.DEFINE_LINES: python_lines.define, Service.FORGET: _forget}
    for service, serve_post in posts.items():
        calls[service] = Call((service.name.lower(), None), serve_post, serve_post)
