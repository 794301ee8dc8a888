"""Addresses on a GPU that are reserved first, and cost memory only while they are in use."""

import threading
from collections import defaultdict

from aclnn.backends.cuda.driver import Device, api, checked
from aclnn.core.status import AclnnError, Status


class Mappings:
    """The driver maps whole granules, so each is kept until its last user has gone. All needs `Device.current`."""

    def __init__(self, device: Device) -> None:
        self._device, self._api = device, (cuda := api())
        if not device.attribute("VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED"):
            reason = f"the driver of GPU {device.number} cannot reserve addresses"
            raise AclnnError(Status.ACL_ERROR_RT_FEATURE_NOT_SUPPORT, reason)
        self._kind, self._access = cuda.CUmemAllocationProp(), cuda.CUmemAccessDesc()
        self._kind.type = cuda.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        self._access.flags = cuda.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
        for place in (self._kind.location, self._access.location):
            place.type, place.id = cuda.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, device.number
        least = cuda.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
        self._granule = int(checked(cuda.cuMemGetAllocationGranularity, self._kind, least))
        self._users: defaultdict[int, set[int]] = defaultdict(set)  # by granule: the first address of each in it
        self._mapped: set[int] = set()
        self._lock = threading.RLock()  # a finaliser may discard in the middle of anything

    def reserve(self, size: int, wish: int) -> int:
        size, wish = (number + -number % self._granule for number in (size, wish))
        return int(checked(self._api.cuMemAddressReserve, size, self._granule, wish, 0))

    def _granules(self, start: int, size: int) -> range:
        return range(start - start % self._granule, start + size, self._granule)

    def commit(self, start: int, size: int) -> None:
        """New granules hold zeros, as the host's new pages do."""
        with self._lock:
            try:
                for granule in self._granules(start, size):
                    self._users[granule].add(max(start, granule))
                    if granule not in self._mapped:
                        self._map(granule)
            except AclnnError:
                self.discard(start, min(size, granule + self._granule - start))
                raise

    def _map(self, granule: int) -> None:
        cuda, size = self._api, self._granule
        handle = checked(cuda.cuMemCreate, size, self._kind, 0)
        try:
            checked(cuda.cuMemMap, granule, size, 0, handle, 0)
        finally:
            checked(cuda.cuMemRelease, handle)  # the mapping holds it
        self._mapped.add(granule)
        checked(cuda.cuMemSetAccess, granule, size, [self._access], 1)
        self._device.clear(granule, size, 0)

    def discard(self, start: int, size: int) -> None:
        with self._lock:
            self._device.wait(0)
            for granule in self._granules(start, size):
                if (users := self._users.get(granule)) is None:
                    continue
                users.difference_update([user for user in tuple(users) if start <= user < start + size])
                if not users and self._users.pop(granule, None) is not None and granule in self._mapped:
                    self._mapped.remove(granule)
                    checked(self._api.cuMemUnmap, granule, self._granule)
