"""The device process's end of the memory that it shares with its client. client/device_end.c does the waiting."""

import ctypes
import os
import struct
import threading
from collections import deque
from ctypes import c_uint64
from typing import Any

from aclnn.device.memory_files import memory_file
from aclnn.toolkit.protocol import MESSAGE_BYTES, After, Order, Outcome

REPLY = struct.Struct("QQ")
ORDER = struct.Struct("II")
HAS_CLOSED = -1
_FOUND = struct.Struct("q")
LONGEST_CONTENT = MESSAGE_BYTES - REPLY.size - ORDER.size
_UNFINISHED = REPLY.pack(0, Outcome.UNFINISHED)


class _End:
    """The functions of client/device_end.c."""

    waiting: Any  # lets go of the GIL
    quick: Any
    file: int | None = None

    def load(self, library: str) -> None:
        self.waiting, self.quick = ctypes.CDLL(library), ctypes.PyDLL(library)
        for name in ("aclnn_message", "aclnn_staging", "aclnn_clients_staging"):
            getattr(self.quick, name).restype = c_uint64


end = _End()
output: deque[bytes] = deque()
"""Orders to print. The client does that, so that this process holds none of its pipes and follows any redirection."""


def new_file(purpose: str) -> int:
    return memory_file(f"aclnn-{purpose}")


def path_of(file: int) -> bytes:
    """By which the client can open it, as a C string."""
    return f"/proc/{os.readlink('/proc/self')}/fd/{file}\0".encode()


def open_channel(file: int, gate: int = -1, kept_mailbox: int = -1) -> None:
    if number := end.waiting.aclnn_open_channel(file, gate, kept_mailbox):
        raise OSError(number, os.strerror(number))
    if end.file is not None:
        os.close(end.file)
    end.file = file


def client_pid() -> int:
    return int(end.quick.aclnn_client_pid())


def clients_path(path: str) -> str:
    """What the calling thread means by it, wherever its current folder is by now."""
    return os.path.join(f"/proc/{thread.mailbox.ask(Order.IDENTIFY)}/cwd", path)


def orders_with(kind: Order, content: bytes) -> list[bytes]:
    pieces = (content[start : start + LONGEST_CONTENT] for start in range(0, len(content), LONGEST_CONTENT))
    return [ORDER.pack(kind, len(piece)) + piece for piece in pieces]


def have_printed(kind: Order, text: bytes) -> None:
    output.extend(orders_with(kind, text))
    end.quick.aclnn_note_output(1)


class Mailbox:
    """Of one thread of the client's. While that waits for a reply, it carries out orders."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.message: Any = (ctypes.c_char * MESSAGE_BYTES).from_address(end.quick.aclnn_message(number))
        self.orders: list[bytes] = []  # not yet sent

    def order(self, kind: Order, *words: int, content: bytes = b"") -> None:
        self.orders.append(struct.pack(f"II{len(words)}Q", kind, 8 * len(words) + len(content), *words) + content)

    def ask(self, kind: Order, *words: int, content: bytes = b"") -> int:
        """Gives what the order found."""
        self.order(kind, *words, content=content)
        self.hand_over()
        found = self.await_found()
        if found < 0:
            raise OSError(-found, os.strerror(-found))
        return found

    def hand_over(self) -> None:
        """The client carries out the orders so far, while this thread goes on until `await_found`."""
        self.send(self.with_orders(_UNFINISHED))

    def send(self, message: bytes) -> None:
        end.quick.aclnn_send(self.number, message, len(message))

    def await_found(self) -> int:
        if end.waiting.aclnn_await(self.number, After.ORDERS) == HAS_CLOSED:
            raise ConnectionError("the calling thread has ended")
        return int(_FOUND.unpack_from(self.message)[0])

    def with_orders(self, reply: bytes) -> bytes:
        """Those that do not fit into one message go ahead of it."""
        orders, self.orders = self.orders, []
        message = reply + b"".join(orders)
        if len(message) <= MESSAGE_BYTES:
            return message
        batch = b""
        for order in orders:
            if REPLY.size + len(batch) + len(order) > MESSAGE_BYTES:
                self.send(_UNFINISHED + batch)
                self.await_found()
                batch = b""
            batch += order
        return reply + batch

    def take_output(self) -> None:
        end.quick.aclnn_note_output(0)
        try:
            while True:
                self.orders.append(output.popleft())
        except IndexError:
            return

    def raise_if_interrupted(self) -> None:
        if end.quick.aclnn_is_interrupted(self.number):
            raise InterruptedError("a signal's handler raised an exception while this call waited")


class _Thread(threading.local):
    mailbox: Mailbox  # the one that this thread serves


thread = _Thread()
