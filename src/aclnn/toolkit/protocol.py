"""The numbers that the client and the device process agree on. The client's `protocol.h` is written from them."""

import struct
import zlib
from collections.abc import Iterable
from enum import IntEnum
from pathlib import Path

from aclnn.core.dtypes import DType, log_name
from aclnn.core.scalar import NO_SCALAR
from aclnn.core.spec import LARGEST_RANK, Format
from aclnn.core.status import Status
from aclnn.device.handles import EXECUTOR, HANDLE_STEP, first_handle
from aclnn.observers.origins import Role
from aclnn.ops.kinds import Item, ParamKind

CLIENT_FOLDER = Path(__file__).with_name("client")

MAILBOXES = 4096  # the most threads that can use the libraries at once
MESSAGE_BYTES = 1 << 14
RING_BYTES = 1 << 16
STAGING_BYTES = 1 << 22
RECIPES = 1 << 14  # chains, of the plans that the device process can launch without Python
MOST_RECIPE_SLOTS = 64
LONGEST_BURST = 64  # launches
FIRST_CALL_NUMBER = 16  # those below are services

DESCRIPTORS = tuple(kind for kind in ParamKind if kind.c_type.startswith("acl") and kind.is_pointer)
HANDLE_KINDS = (*(kind.c_type.removesuffix("*") for kind in DESCRIPTORS), EXECUTOR)
"""What lives in the client, by the number of its kind."""

_FIRST_HANDLES = [first_handle(kind) for kind in HANDLE_KINDS]


class Service(IntEnum):
    """What the client sends besides the program's own calls."""

    DEFINE = 0  # a call number
    FORGET = 1  # a plan
    FETCH = 2  # a request that is too long for the mailbox
    REFUSE = 3
    FLUSH = 4
    RETURNED = 5  # from a host function
    FORK = 6
    FINISH = 7
    CONCLUDE = 8
    FAULT = 9
    WANTS_LINES = 10
    ROLE = 11  # of a Python file
    DEFINE_LINES = 12  # a call number, from another and Python lines
    TOUCH = 13  # of guarded pinned memory


class Order(IntEnum):
    """What the device process can have a waiting thread of the client do. See client/orders.c."""

    STORE = 0
    ANSWER = 1
    COPY = 2
    PROBE = 3
    PRINT = 4
    PRINT_ERROR = 5
    RESERVE = 6
    OPEN = 7
    SHARE = 8
    CLOSE = 9
    START_THREAD = 10
    IDENTIFY = 11
    ALLOCATE = 12
    PROTECT = 13
    READ_VARIABLE = 14


class Outcome(IntEnum):
    SUCCEEDED = 0
    FAILED = 1
    UNFINISHED = 2  # the client is to send back what the last order found


class After(IntEnum):
    """What a server has just done, which decides what it waits for."""

    ORDERS = 0
    REPLY = 1
    POSTS = 2


class Field(IntEnum):
    """Of a tensor."""

    SHAPE = 0
    STRIDES = 1
    STORAGE_SHAPE = 2
    OFFSET = 3
    FORMAT = 4
    DTYPE = 5
    ADDRESS = 6


def member_kind(kind: ParamKind) -> ParamKind | None:
    """What a list owns."""
    is_list = kind.is_sequence and kind.item in (Item.TENSOR, Item.SCALAR)
    return next(each for each in DESCRIPTORS if each.item is kind.item and not each.is_sequence) if is_list else None


def client_sources() -> list[Path]:
    return sorted(CLIENT_FOLDER.glob("*.[ch]"))


def fingerprint() -> int:
    """Differs wherever a client that was built earlier could misunderstand this package."""
    return zlib.crc32(b"".join([protocol_header([]).encode(), *map(Path.read_bytes, client_sources())]))


def protocol_header(handlers: Iterable[str]) -> str:
    sizes = {"MAILBOXES": MAILBOXES, "MESSAGE_BYTES": MESSAGE_BYTES, "RING_BYTES": RING_BYTES}
    sizes |= {"STAGING_BYTES": STAGING_BYTES, "FIRST_CALL_NUMBER": FIRST_CALL_NUMBER, "KINDS": len(HANDLE_KINDS)}
    sizes |= {"HANDLE_STEP": HANDLE_STEP, "LARGEST_RANK": LARGEST_RANK}
    sizes |= {"RECIPES": RECIPES, "MOST_RECIPE_SLOTS": MOST_RECIPE_SLOTS, "LONGEST_BURST": LONGEST_BURST}
    kinds = [*(kind.name for kind in DESCRIPTORS), "EXECUTOR"]
    members = [DESCRIPTORS.index(member) if (member := member_kind(kind)) else -1 for kind in DESCRIPTORS]
    dtypes = [dtype for dtype in DType if dtype.value >= 0]
    formats = sum(1 << format.value for format in Format if format.value >= 0)
    scalar_bytes = (f"[{dtype.value}] = {-(-dtype.bits // 8)}" for dtype in dtypes if dtype not in NO_SCALAR)
    shared = [
        "#pragma once",
        *(f"#define {name} {size}" for name, size in sizes.items()),
        *(_enum(kind.__name__, kind) for kind in (Service, Outcome, After, Field, Role)),
        _enum("OrderKind", Order),
        f"enum Kind {{ {', '.join(f'KIND_{name}' for name in kinds)} }};",
        f"#define HANDLERS(X) {' '.join(f'X({name})' for name in handlers)}",
        "#define NUMBER_HANDLER(name) HANDLER_##name,",
        "enum Handler { HANDLERS(NUMBER_HANDLER) };",
    ]
    private = [
        f"enum {{ {', '.join(f'{status.name} = {status.value}' for status in Status)} }};",
        _table("uint64_t FIRST_HANDLES[]", map(hex, _FIRST_HANDLES)),
        _table("int MEMBER_KINDS[]", members),
        _table("int ITEM_BYTES[]", (struct.calcsize(kind.letter) for kind in DESCRIPTORS)),
        _table("char *const DTYPE_NAMES[64]", (f'[{dtype.value}] = "{log_name(dtype)}"' for dtype in dtypes)),
        _table("int SCALAR_BYTES[64]", scalar_bytes),
        f"#define KNOWN_FORMATS UINT64_C({formats:#x})",
    ]
    return "\n".join([*shared, "#ifdef IS_CLIENT", *private, "#endif", ""])


def _enum(name: str, members: type[IntEnum]) -> str:
    prefix = members.__name__.upper()
    return f"enum {name} {{ {', '.join(f'{prefix}_{member.name} = {member.value}' for member in members)} }};"


def _table(declaration: str, items: Iterable[object]) -> str:
    return f"static const {declaration} = {{{', '.join(map(str, items))}}};"
