"""The threads that serve the client's threads, one for each.

What the client has posted is served first, by whichever thread comes to it, unless it cannot bear on the request. A
thread of the client's that works alone thus has all its calls served by one thread here, with no hand-over.
"""

import ctypes
import os
import struct
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from aclnn.core.status import Status
from aclnn.device import devices, work_queue
from aclnn.observers import origins
from aclnn.toolkit import messages
from aclnn.toolkit.api.posted_launches import run_burst
from aclnn.toolkit.pointers import read_bytes
from aclnn.toolkit.protocol import FIRST_CALL_NUMBER, RING_BYTES, After, Order, Outcome, Service
from aclnn.toolkit.server import channel
from aclnn.toolkit.server.channel import HAS_CLOSED, ORDER, REPLY, Mailbox, end, output

_HEADING = struct.Struct("II")
_LONG_REQUEST = struct.Struct("8xQQ")
_ANSWER = int(Order.ANSWER)
_SUCCESS = REPLY.pack(0, Outcome.SUCCEEDED)

Respond = Callable[[bytes], Any]


class Call(NamedTuple):
    """What a call number stands for."""

    origin: origins.Call  # the function's name, and the place that calls it
    respond: Respond  # to a request: gives None, a number, or the bytes of an answer
    serve_post: Callable[[bytes], None] | None = None
    failure: int = Status.ACL_ERROR_INTERNAL_ERROR  # the status for a defect of ours
    may_overtake: bool = False  # no launch bears on its answer


class Unanswered(BaseException):
    """The request was the parent's, and this is a forked child."""


calls: dict[int, Call] = {}
posts_lock = threading.Lock()
_posts: Any = (ctypes.c_char * RING_BYTES)()


def start_servers() -> None:
    while True:
        mailbox = Mailbox(end.waiting.aclnn_await_new_mailbox())
        threading.Thread(target=_serve_for_life, args=(mailbox,), name="aclnn-server", daemon=True).start()


def _serve_for_life(mailbox: Mailbox) -> None:
    while serve(mailbox):
        pass


def serve(mailbox: Mailbox) -> bool:
    """Gives True when a host function has returned, and False when the client's thread has ended."""
    channel.thread.mailbox, work_queue.waiter.check = mailbox, mailbox.raise_if_interrupted
    number, request, read_heading, site = mailbox.number, mailbox.message, _HEADING.unpack_from, origins.thread
    wait, reply_and_wait, collect = end.waiting.aclnn_await, end.waiting.aclnn_reply_and_await, end.quick.aclnn_collect
    after_reply, after_posts, services = int(After.REPLY), int(After.POSTS), len(Service)
    size, chip = wait(number, after_reply), None
    while True:
        call = calls.get(read_heading(request)[1]) if size > 0 else None
        if not (call and call.may_overtake):
            with posts_lock:
                if posted := collect(_posts):
                    _serve_posts(_posts[:posted])
        if size <= 0:
            if size == HAS_CLOSED:
                end.quick.aclnn_free_mailbox(number)
                return False
            size = wait(number, after_posts)
            continue
        message = request[:size]
        chip_code, call_number = read_heading(message)
        if call_number < services:
            if call_number == Service.RETURNED:
                return True
            if call_number == Service.FETCH:
                message = read_bytes(*_LONG_REQUEST.unpack(message))
                _, call_number = read_heading(message)
        if chip_code != chip:
            devices.choice.chip_code = chip = chip_code
        site.call, respond, _, failure, _ = calls[call_number]
        try:
            result = respond(message)
            reply = _SUCCESS if result is None else _reply_with(result, mailbox)
        except Exception as error:
            reply = REPLY.pack(report(calls[call_number].origin[0], error, failure), Outcome.FAILED)
        except Unanswered:
            size = wait(number, after_reply)
            continue
        if output:
            mailbox.take_output()
        if mailbox.orders:
            reply = mailbox.with_orders(reply)
        size = reply_and_wait(number, reply, len(reply))


def _serve_posts(posts: bytes) -> None:
    start, read_heading, site = 0, _HEADING.unpack_from, origins.thread
    while start < len(posts):
        size, number = read_heading(posts, start)
        site.call, _, serve_post, _, _ = calls[number]
        if number >= FIRST_CALL_NUMBER and start < (start := run_burst(posts, start, calls)):
            continue
        serve_post(posts[start : (start := start + size)])  # type: ignore[misc]


def _reply_with(result: Any, mailbox: Mailbox) -> bytes:
    if type(result) is bytes:
        if len(result) > channel.LONGEST_CONTENT:
            mailbox.orders += channel.orders_with(Order.ANSWER, result)
        else:
            mailbox.orders.append(ORDER.pack(_ANSWER, len(result)) + result)
        return _SUCCESS
    if type(result) is float:
        return struct.pack("dQ", result, Outcome.SUCCEEDED)
    return REPLY.pack(result % 2**64, Outcome.SUCCEEDED)


def report(name: str, error: Exception, internal_status: int = Status.ACL_ERROR_INTERNAL_ERROR) -> int:
    """Leaves the message, and gives the status."""
    refusal = messages.as_refusal(error, internal_status)
    is_named = refusal.reason.startswith(name.removesuffix("GetWorkspaceSize") + ":")
    messages.record(refusal if is_named else refusal.reworded(f"{name}: {refusal.reason}"))
    return refusal.status


def end_abruptly(*unused: object) -> None:
    """A client would wait for good for a thread that has died, but it notices when the process has."""
    os._exit(1)
