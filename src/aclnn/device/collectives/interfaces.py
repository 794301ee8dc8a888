"""Where a rank listens: on loopback, unless the job's own settings name another address."""

import ipaddress
import os
import socket
from functools import cache
from pathlib import Path
from typing import NamedTuple

from aclnn.core.status import AclnnError, HcclResult, Unsupported
from aclnn.device import devices

_ANY_PORT = 9


class Interface(NamedTuple):
    name: str
    address: str

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.address)


LOOPBACK = Interface("lo", "127.0.0.1")


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def setting(name: str) -> str:
    return (devices.read_variable(name) or "").strip()


@cache
def host_identity() -> str:
    """Processes with the same one share their loopback interface, and so count as sharing their cards."""
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/net")


def for_root() -> Interface:
    if chosen := _chosen():
        return chosen
    # torchrun makes MASTER_ADDR up from the host's name, also for a job that never leaves the host.
    is_local = setting("WORLD_SIZE") and setting("WORLD_SIZE") == setting("LOCAL_WORLD_SIZE")
    master = setting("MASTER_ADDR")
    return _facing(resolved(master, "MASTER_ADDR")) if master and not is_local else LOOPBACK


def for_member(root_address: str) -> Interface:
    return LOOPBACK if is_loopback(root_address) else _chosen() or _facing(root_address)


def resolved(host: str, origin: str) -> str:
    try:
        return str(min(socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))[4][0])  # IPv4 first
    except (OSError, UnicodeError) as error:
        raise _bad_setting(f"{origin} is {host!r}, which names no host ({error})") from None


def _chosen() -> Interface | None:
    if address := setting("HCCL_IF_IP"):
        try:
            address = str(ipaddress.ip_address(address.partition("%")[0]))
        except ValueError:
            raise _bad_setting(f"HCCL_IF_IP is {address!r}, but must be one IPv4 or IPv6 address") from None
        return _holding(address, "HCCL_IF_IP")
    if not (pattern := setting("HCCL_SOCKET_IFNAME")):
        return None
    is_exact, names = pattern.removeprefix("^").startswith("="), tuple(filter(None, pattern.lstrip("^=").split(",")))
    for interface in (known := _interfaces()):
        if (interface.name in names if is_exact else interface.name.startswith(names)) != pattern.startswith("^"):
            return LOOPBACK if interface.is_loopback else interface
    listed = ", ".join(dict.fromkeys(interface.name for interface in known))
    raise _bad_setting(f"HCCL_SOCKET_IFNAME is {pattern!r}, which matches none of this host's interfaces ({listed})")


def _facing(address: str) -> Interface:
    if is_loopback(address):
        return LOOPBACK
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.connect((address, _ANY_PORT))  # it only looks the route up, and sends nothing
            return _holding(probe.getsockname()[0], f"the source of the route to {address}")
    except OSError as error:
        raise AclnnError(HcclResult.HCCL_E_TCP_CONNECT, f"{address} is out of reach: {error.strerror}") from None


def _holding(address: str, origin: str) -> Interface:
    if is_loopback(address):
        return LOOPBACK
    known = _interfaces()
    interface = next((each for each in known if each.address == address), None)
    if interface is None:
        raise _bad_setting(f"{origin} is {address}, which no interface of this host has")
    first = next(each for each in known if each.name == interface.name and (":" in each.address) == (":" in address))
    if first != interface:
        reason = f"{origin} is {address}, but aclnn can listen only on the first address of {first.name}"
        raise Unsupported(HcclResult.HCCL_E_NOT_SUPPORT, f"{reason}, {first.address}; a card may accept it")
    return interface


def _interfaces() -> list[Interface]:
    """In HCCL's order of preference."""
    import psutil

    states = psutil.net_if_stats()
    found = [
        Interface(name, entry.address)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family in (socket.AF_INET, socket.AF_INET6) and "%" not in entry.address
        if name in states and states[name].isup
    ]
    return sorted(found, key=lambda it: (":" in it.address, it.is_loopback, it.name.startswith("docker"), it.name))


def _bad_setting(reason: str) -> AclnnError:
    return AclnnError(HcclResult.HCCL_E_PARA, reason)
