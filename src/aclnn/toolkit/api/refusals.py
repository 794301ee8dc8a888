"""The ways in which CANN's runtime refuses a call. What only we lack is `core.status.unsupported`."""

from aclnn.core.status import AclnnError, Status
from aclnn.device.contexts import streams
from aclnn.device.devices import process_chip


def require(holds: bool, reason: str, status: int = Status.ACL_ERROR_INVALID_PARAM) -> None:
    """By default a check of CANN's outer layer, which comes first."""
    if not holds:
        raise AclnnError(status, reason)


def require_value(holds: bool, reason: str) -> None:
    """A check of the inner layer."""
    require(holds, reason, Status.ACL_ERROR_RT_PARAM_INVALID)


def require_feature(holds: bool, reason: str) -> None:
    require(holds, reason, Status.ACL_ERROR_RT_FEATURE_NOT_SUPPORT)


def require_chip(has_it: bool, feature: str) -> None:
    require_feature(has_it, f"{process_chip().name} does not support {feature}")


def require_live(stream: int | None) -> None:
    """A stale stream is refused before the inner layer's checks, and a foreign one after them."""
    if stream:
        streams[stream]


def require_giant_pages() -> None:
    require_chip(not process_chip().is_before_a2, "pages of 1 GiB")
