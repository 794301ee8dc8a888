"""CANN's status codes, and the exception that carries one."""

from enum import IntEnum


class Status(IntEnum):
    ACL_ERROR_INVALID_PARAM = 100000
    ACL_ERROR_UNINITIALIZE = 100001
    ACL_ERROR_REPEAT_INITIALIZE = 100002
    ACL_ERROR_INVALID_FILE = 100003
    ACL_ERROR_PARSE_FILE = 100006
    ACL_ERROR_REPEAT_FINALIZE = 100037
    ACL_ERROR_BAD_ALLOC = 200000
    ACL_ERROR_API_NOT_SUPPORT = 200001
    ACL_ERROR_INVALID_DEVICE = 200002
    ACL_ERROR_FEATURE_UNSUPPORTED = 200006
    ACL_ERROR_INTERNAL_ERROR = 500000
    ACL_ERROR_FAILURE = 500001
    ACL_ERROR_RT_FAILURE = 500003

    ACL_ERROR_RT_PARAM_INVALID = 107000
    ACL_ERROR_RT_INVALID_DEVICEID = 107001
    ACL_ERROR_RT_CONTEXT_NULL = 107002
    ACL_ERROR_RT_STREAM_CONTEXT = 107003
    ACL_ERROR_RT_MODEL_CONTEXT = 107004
    ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID = 107006
    ACL_ERROR_RT_STREAM_SUBSCRIBE = 107011
    ACL_ERROR_RT_THREAD_SUBSCRIBE = 107012
    ACL_ERROR_RT_STREAM_NO_CB_REG = 107015
    ACL_ERROR_RT_INVALID_HANDLE = 107017
    ACL_ERROR_RT_TASK_TIMEOUT = 107020
    ACL_ERROR_RT_CAPTURE_DEPENDENCY = 107024
    ACL_ERROR_RT_STREAM_UNJOINED = 107025
    ACL_ERROR_RT_MODEL_CAPTURED = 107026
    ACL_ERROR_RT_STREAM_CAPTURED = 107027
    ACL_ERROR_RT_EVENT_CAPTURED = 107028
    ACL_ERROR_RT_STREAM_NOT_CAPTURED = 107029
    ACL_ERROR_RT_CAPTURE_MODE_NOT_SUPPORT = 107030
    ACL_ERROR_RT_STREAM_CAPTURE_IMPLICIT = 107031
    ACL_ERROR_STREAM_CAPTURE_CONFLICT = 107032
    ACL_ERROR_STREAM_TASK_GROUP_STATUS = 107033
    ACL_ERROR_STREAM_TASK_GROUP_INTR = 107034
    ACL_ERROR_RT_STREAM_CAPTURE_UNMATCHED = 107036
    ACL_ERROR_RT_MODEL_RUNNING = 107037
    ACL_ERROR_RT_STREAM_CAPTURE_WRONG_THREAD = 107038
    ACL_ERROR_RT_CAPTURE_MODE_BLOCK_ASYNC = 107041
    ACL_ERROR_RT_SUB_ACLGRAPH_IS_CAPTURING = 107045
    ACL_ERROR_RT_FEATURE_NOT_SUPPORT = 207000
    ACL_ERROR_RT_MEMORY_ALLOCATION = 207001
    ACL_ERROR_RT_NO_DEVICE = 207004
    ACL_ERROR_RT_INTERNAL_ERROR = 507000
    ACL_ERROR_RT_CONTEXT_RELEASE_ERROR = 507007
    ACL_ERROR_RT_TASK_TYPE_NOT_SUPPORT = 507009
    ACL_ERROR_RT_MODEL_EXECUTE = 507011
    ACL_ERROR_RT_REPORT_TIMEOUT = 507012
    ACL_ERROR_RT_SYS_DMA = 507013
    ACL_ERROR_RT_AICORE_TIMEOUT = 507014
    ACL_ERROR_RT_AICORE_EXCEPTION = 507015
    ACL_ERROR_RT_AICPU_TIMEOUT = 507017
    ACL_ERROR_RT_AICPU_EXCEPTION = 507018
    ACL_ERROR_RT_IPC_ERROR = 507022
    ACL_ERROR_RT_VECTOR_CORE_TIMEOUT = 507034
    ACL_ERROR_RT_VECTOR_CORE_EXCEPTION = 507035
    ACL_ERROR_RT_STREAM_SYNC_TIMEOUT = 507046
    ACL_ERROR_RT_EVENT_SYNC_TIMEOUT = 507047
    ACL_ERROR_RT_DRV_INTERNAL_ERROR = 507899
    ACL_ERROR_RT_STREAM_CAPTURE_INVALIDATED = 507903

    ACLNN_ERR_PARAM_NULLPTR = 161001
    ACLNN_ERR_PARAM_INVALID = 161002
    ACLNN_ERR_RUNTIME_ERROR = 361001
    ACLNN_ERR_INNER = 561000
    ACLNN_ERR_INNER_INFERSHAPE_ERROR = 561001
    ACLNN_ERR_INNER_TILING_ERROR = 561002
    ACLNN_ERR_INNER_FIND_KERNEL_ERROR = 561003
    ACLNN_ERR_INNER_CREATE_EXECUTOR = 561101
    ACLNN_ERR_INNER_NOT_TRANS_EXECUTOR = 561102
    ACLNN_ERR_INNER_NULLPTR = 561103


class HcclResult(IntEnum):
    HCCL_SUCCESS = 0
    HCCL_E_PARA = 1
    HCCL_E_PTR = 2
    HCCL_E_MEMORY = 3
    HCCL_E_INTERNAL = 4
    HCCL_E_NOT_SUPPORT = 5
    HCCL_E_NOT_FOUND = 6
    HCCL_E_UNAVAIL = 7
    HCCL_E_SYSCALL = 8
    HCCL_E_TIMEOUT = 9
    HCCL_E_OPEN_FILE_FAILURE = 10
    HCCL_E_TCP_CONNECT = 11
    HCCL_E_ROCE_CONNECT = 12
    HCCL_E_TCP_TRANSFER = 13
    HCCL_E_ROCE_TRANSFER = 14
    HCCL_E_RUNTIME = 15
    HCCL_E_DRV = 16
    HCCL_E_PROFILING = 17
    HCCL_E_CCE = 18
    HCCL_E_NETWORK = 19
    HCCL_E_AGAIN = 20
    HCCL_E_REMOTE = 21
    HCCL_E_SUSPENDING = 22
    HCCL_E_OPRETRY_FAIL = 23
    HCCL_E_OOM = 24
    HCCL_E_RESERVED = 25


class AclnnError(Exception):
    """A call was refused, or faulted while it ran.

    `status` is the code that the C API returns, and `reason` the message without the codes.
    """

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(int(status), reason)
        self.status = int(status)
        self.reason = reason

    def reworded(self, reason: str) -> "AclnnError":
        return type(self)(self.status, reason)

    def __str__(self) -> str:
        names = [status.name for status in Status if status == self.status]
        return f"{self.reason} [{', '.join([f'status {self.status}', *names, log_code(self.status)])}]"


class Unsupported(AclnnError):
    """The limit is ours: aclnn lacks an operator or an option. It says nothing about what a card would do."""


class AclnnWarning(UserWarning):
    """A call was accepted, but CANN would log a warning about it."""


def log_code(status: int) -> str:
    """The code under which CANN logs a failure."""
    # 561103 reports a building block's refusal, which that block has logged as a parameter error.
    if status // 100_000 == 1 or status == Status.ACLNN_ERR_INNER_NULLPTR:
        return "EZ1001"
    return "EZ9903" if status // 100_000 == 3 else "EZ9999"


def shown(number: object) -> str:
    """Python refuses to print very long integers."""
    is_long = isinstance(number, int) and (bits := number.bit_length()) > 128
    return f"an integer of {bits} bits" if is_long else str(number)


def invalid(reason: str) -> AclnnError:
    return AclnnError(Status.ACLNN_ERR_PARAM_INVALID, reason)


def unsupported(what: str) -> Unsupported:
    """Raise it only after every check that a card is known to make."""
    reason = f"{what} is not implemented here; the limit is aclnn's, and a card may accept the call"
    return Unsupported(Status.ACL_ERROR_RT_FEATURE_NOT_SUPPORT, reason)


class Undefined(Unsupported):
    """CANN's host code lets through a call that has no meaning, and what its kernel does with it is not public."""


def undefined(fault: str) -> Undefined:
    reason = f"{fault}; CANN's host code does not check this, and what a card then does is not known"
    return Undefined(Status.ACL_ERROR_RT_FEATURE_NOT_SUPPORT, reason)
