"""A rank table: its file, and how its ranks get the root info from rank 0."""

import json
import os
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from typing import Any, NamedTuple

from aclnn.core.status import AclnnError, HcclResult
from aclnn.device import work_queue
from aclnn.device.collectives import ROOT_INFO_BYTES, founding, interfaces
from aclnn.device.collectives.communicator import digest
from aclnn.device.collectives.founding import RootInfo

_LONGEST_FILE = 1 << 26
_BASE_PORT, _PORTS = 60000, range(1024, 65521)
_SECONDS_BETWEEN_TRIES = 0.05

_uses: Counter[tuple[str, int]] = Counter()


class RankTable(NamedTuple):
    identity: str
    cards: list[int]  # by rank
    is_one_server: bool
    root_address: str  # of the server with rank 0, if the table tells


class _Row(NamedTuple):
    rank: int
    card: int
    server: str
    host_ip: str


def read_table(path: str, shown: str) -> RankTable:
    try:
        with open(path, "rb") as file:
            content = file.read(_LONGEST_FILE)
    except OSError as error:
        raise _bad_table(shown, f"cannot be read: {error.strerror}") from None
    try:
        table = json.loads(content)
        rows = sorted(_rows(table))
    except KeyError as error:
        raise _bad_table(shown, f"lacks the field {error}") from None
    except (ValueError, TypeError, AttributeError, IndexError, RecursionError) as error:
        raise _bad_table(shown, f"is malformed: {error}") from None
    if table.get("status", "completed") != "completed":
        raise _bad_table(shown, f"has the status {table['status']!r}, not 'completed'")
    if not rows or [row.rank for row in rows] != list(range(len(rows))):
        raise _bad_table(shown, "must list each rank once, counting from 0")
    servers = {row.server for row in rows}
    if int(table.get("server_count", len(servers))) != len(servers):
        raise _bad_table(shown, f"has a server_count of {table['server_count']}, but lists {len(servers)}")
    named = next(filter(_is_address, (rows[0].host_ip, rows[0].server)), "")
    return RankTable(digest(rows), [row.card for row in rows], len(servers) == 1, named)


def _rows(table: Any) -> Iterator[_Row]:
    if "rank_list" in table:  # the 950's
        for rank in table["rank_list"]:
            server = rank["level_list"][0]["net_instance_id"]
            yield _Row(int(rank["rank_id"]), int(rank["device_id"]), str(server), str(rank.get("host_ip", "")))
        return
    int(table.get("server_count", 0))
    for server in table["server_list"]:
        for device in server["device"]:
            names = str(server["server_id"]), str(server.get("host_ip", ""))
            yield _Row(int(device["rank_id"]), int(device["device_id"]), *names)


def _is_address(text: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(text))
    return False


def _bad_table(path: str, problem: str) -> AclnnError:
    return AclnnError(HcclResult.HCCL_E_PARA, f"the rank table {path} {problem}")


@contextmanager
def root_of(table: RankTable, rank: int) -> Iterator[RootInfo]:
    """While it lasts, rank 0 hands the root info to whoever connects."""
    _uses[table.identity, rank] += 1
    heading = digest(table.identity, _uses[table.identity, rank]).encode()
    host = interfaces.LOOPBACK.address if table.is_one_server else _root_host(table)
    place: Any = f"\0aclnn-hccl-{os.getuid()}-{heading.decode()}" if table.is_one_server else (host, _port())
    family = socket.AF_UNIX if table.is_one_server else socket.AF_INET6 if ":" in host else socket.AF_INET
    if rank:
        yield _fetch(family, place, heading)
        return
    root = founding.new_root(interfaces.for_member(host))
    try:
        server = socket.create_server(place, family=family)
    except OSError as error:
        where = "for this table, which another job may be using" if table.is_one_server else f"at {host}:{place[1]}"
        raise AclnnError(HcclResult.HCCL_E_UNAVAIL, f"rank 0 cannot listen {where}: {error.strerror}") from None
    with server:
        threading.Thread(target=_hand_out, args=(server, heading + root.pack()), daemon=True).start()
        try:
            yield root
        finally:
            server.shutdown(socket.SHUT_RDWR)


def _root_host(table: RankTable) -> str:
    if table.root_address:
        return table.root_address
    if master := interfaces.setting("MASTER_ADDR"):
        return interfaces.resolved(master, "MASTER_ADDR")
    reason = "the rank table has several servers, and there are no cards' ports to reach them by. Give rank 0's server"
    raise AclnnError(HcclResult.HCCL_E_NOT_SUPPORT, f"{reason} a host_ip, or set MASTER_ADDR; the limit is aclnn's")


def _port() -> int:
    given = interfaces.setting("HCCL_IF_BASE_PORT") or str(_BASE_PORT)
    if not (given.isdecimal() and len(given) < 9 and int(given) in _PORTS):
        reason = f"HCCL_IF_BASE_PORT is {given!r}, but must be from {_PORTS[0]} to {_PORTS[-1]}"
        raise AclnnError(HcclResult.HCCL_E_PARA, reason)
    return int(given)


def _hand_out(server: socket.socket, content: bytes) -> None:
    with suppress(OSError):  # until it is shut down
        while True:
            with server.accept()[0] as connection, suppress(OSError):
                connection.sendall(content)


def _fetch(family: int, place: Any, heading: bytes) -> RootInfo:
    timeout, start = founding.connect_timeout(), time.monotonic()
    while time.monotonic() < start + timeout:
        with socket.socket(family) as connection, suppress(OSError):
            connection.settimeout(1)
            connection.connect(place)
            with connection.makefile("rb") as stream:
                if stream.read(len(heading)) == heading:  # or else it is another job's
                    return RootInfo.unpack(stream.read(ROOT_INFO_BYTES))
        if work_queue.waiter.check:
            work_queue.waiter.check()
        time.sleep(_SECONDS_BETWEEN_TRIES)
    reason = f"rank 0 did not open this rank table within the {timeout:.0f} s of HCCL_CONNECT_TIMEOUT"
    raise AclnnError(HcclResult.HCCL_E_TIMEOUT, reason)
