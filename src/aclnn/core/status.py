"""CANN's status codes, and the exception that carries one."""

from enum import IntEnum


class Status(IntEnum):
    ACLNN_ERR_PARAM_NULLPTR = 161001
    ACLNN_ERR_PARAM_INVALID = 161002
    ACL_ERROR_RT_MEMORY_ALLOCATION = 207001
    ACL_ERROR_RT_AICORE_EXCEPTION = 507015
    ACL_ERROR_RT_AICPU_EXCEPTION = 507018
    ACL_ERROR_RT_VECTOR_CORE_EXCEPTION = 507035
    ACLNN_ERR_INNER = 561000
    ACLNN_ERR_INNER_TILING_ERROR = 561002
    ACLNN_ERR_INNER_NULLPTR = 561103


class AclnnError(Exception):
    """A call was refused, or faulted while it ran.

    `status` is the code that the C API returns, and `reason` the message without the codes.
    """

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(int(status), reason)
        self.status = int(status)
        self.reason = reason

    def __str__(self) -> str:
        names = [status.name for status in Status if status == self.status]
        return f"{self.reason} [{', '.join([f'status {self.status}', *names, log_code(self.status)])}]"


class AclnnWarning(UserWarning):
    """A call was accepted, but CANN would log a warning about it."""


def log_code(status: int) -> str:
    """The code under which CANN logs a failure."""
    # 561103 reports a building block's refusal, which that block has logged as a parameter error.
    if status // 100_000 == 1 or status == Status.ACLNN_ERR_INNER_NULLPTR:
        return "EZ1001"
    return "EZ9903" if status // 100_000 == 3 else "EZ9999"


def invalid(reason: str) -> AclnnError:
    return AclnnError(Status.ACLNN_ERR_PARAM_INVALID, reason)
