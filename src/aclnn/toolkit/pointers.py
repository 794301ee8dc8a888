"""Reads and writes through the pointers that a client passes. They point into its process, so it does the work.

A store takes effect when the call returns. A read costs a round trip.
"""

import ctypes
import struct
from collections.abc import Callable

from aclnn.toolkit.protocol import Order
from aclnn.toolkit.server import channel, staging

Store = Callable[[int, float], None]


def _store(value_format: str) -> Store:
    order = struct.Struct(f"=IIQ{value_format}")
    pack, kind, size = order.pack, int(Order.STORE), order.size - channel.ORDER.size

    def store(address: int, value: float) -> None:
        channel.thread.mailbox.orders.append(pack(kind, size, address, value))

    return store


store_pointer = store_uint64 = _store("Q")
store_int32 = _store("i")
store_float = _store("f")


def store_bytes(address: int, content: bytes) -> None:
    order = struct.pack("Q", address) + content
    channel.thread.mailbox.orders.append(channel.ORDER.pack(int(Order.STORE), len(order)) + order)


def allocated_copy(content: bytes) -> int:
    """On the client's heap, for the client to free."""
    address = channel.thread.mailbox.ask(Order.ALLOCATE, len(content))
    store_bytes(address, content)
    return address


def read_bytes(address: int, count: int) -> bytes:
    content = ctypes.create_string_buffer(count)
    staging.fetch(ctypes.addressof(content), count, address, count, count, 1)
    return content.raw
