"""CANN's enums, flags and structs, with the numbers that compiled programs rely on."""

from aclnn.core.dtypes import DType
from aclnn.core.spec import Format


def _enum(prefix: str, names: str = "", **numbered: int) -> dict[str, int]:
    """`names` count from 0."""
    numbers = {name: number for number, name in enumerate(names.split())} | numbered
    return {prefix + name: number for name, number in numbers.items()}


ENUMS = {
    "aclDataType": {f"ACL_{dtype.name}": dtype.value for dtype in sorted(DType, key=lambda dtype: dtype.value)},
    "aclFormat": {
        f"ACL_{'' if format is Format.FRACTAL_Z_3D else 'FORMAT_'}{format.name}": format.value for format in Format
    },
    "aclLogLevel": _enum("ACL_", "DEBUG INFO WARNING ERROR"),
    "aclrtRunMode": _enum("ACL_", "DEVICE HOST"),
    "aclrtFloatOverflowMode": _enum("ACL_RT_OVERFLOW_MODE_", "SATURATION INFNAN UNDEF"),
    "aclrtLastErrLevel": _enum("ACL_RT_", "THREAD_LEVEL"),
    "aclrtMemcpyKind": _enum(
        "ACL_MEMCPY_",
        "HOST_TO_HOST HOST_TO_DEVICE DEVICE_TO_HOST DEVICE_TO_DEVICE DEFAULT HOST_TO_BUF_TO_DEVICE "
        "INNER_DEVICE_TO_DEVICE INTER_DEVICE_TO_DEVICE",
    ),
    "aclrtMemMallocPolicy": _enum(
        "ACL_MEM_MALLOC_",
        "HUGE_FIRST HUGE_ONLY NORMAL_ONLY HUGE_FIRST_P2P HUGE_ONLY_P2P NORMAL_ONLY_P2P HUGE1G_ONLY HUGE1G_ONLY_P2P",
    )
    | _enum("ACL_MEM_", TYPE_LOW_BAND_WIDTH=0x100, TYPE_HIGH_BAND_WIDTH=0x1000, ACCESS_USER_SPACE_READONLY=0x100000),
    "aclrtMemAttr": _enum(
        "ACL_",
        "DDR_MEM HBM_MEM DDR_MEM_HUGE DDR_MEM_NORMAL HBM_MEM_HUGE HBM_MEM_NORMAL DDR_MEM_P2P_HUGE DDR_MEM_P2P_NORMAL "
        "HBM_MEM_P2P_HUGE HBM_MEM_P2P_NORMAL HBM_MEM_HUGE1G HBM_MEM_P2P_HUGE1G MEM_NORMAL MEM_HUGE MEM_HUGE1G "
        "MEM_P2P_NORMAL MEM_P2P_HUGE MEM_P2P_HUGE1G",
    ),
    "aclrtStreamStatus": _enum("ACL_STREAM_STATUS_", "COMPLETE NOT_READY", RESERVED=0xFFFF),
    "aclrtEventStatus": _enum("ACL_EVENT_STATUS_", "COMPLETE NOT_READY RESERVED"),
    "aclrtEventRecordedStatus": _enum("ACL_EVENT_RECORDED_STATUS_", "NOT_READY COMPLETE"),
    "aclrtEventWaitStatus": _enum("ACL_EVENT_WAIT_STATUS_", "COMPLETE NOT_READY", RESERVED=0xFFFF),
    "aclrtMemLocationType": _enum("ACL_MEM_LOCATION_TYPE_", "HOST DEVICE UNREGISTERED MANAGED HOST_NUMA"),
    "aclrtMemAllocationType": _enum("ACL_MEM_ALLOCATION_TYPE_", "PINNED"),
    "aclrtMemHandleType": _enum("ACL_MEM_HANDLE_TYPE_", "NONE", POSIX=2),
    "aclrtMemGranularityOptions": _enum("ACL_RT_MEM_ALLOC_GRANULARITY_", "MINIMUM RECOMMENDED", UNDEF=0xFFFF),
    "aclrtHostRegisterType": _enum("ACL_HOST_REGISTER_", MAPPED=0, IOMEMORY=4, READONLY=8),
    "aclDeviceInfo": _enum("ACL_DEVICE_INFO_", "AI_CORE_NUM VECTOR_CORE_NUM L2_SIZE", UNDEFINED=-1),
    "aclSysParamOpt": _enum("ACL_OPT_", "DETERMINISTIC ENABLE_DEBUG_KERNEL STRONG_CONSISTENCY"),
    "aclCANNPackageName": _enum("ACL_PKG_NAME_", "CANN RUNTIME COMPILER HCCL TOOLKIT OPP OPP_KERNEL DRIVER"),
    "aclCompileOpt": _enum(
        "ACL_",
        "PRECISION_MODE AICORE_NUM AUTO_TUNE_MODE OP_SELECT_IMPL_MODE OPTYPELIST_FOR_IMPLMODE OP_DEBUG_LEVEL DEBUG_DIR "
        "OP_COMPILER_CACHE_MODE OP_COMPILER_CACHE_DIR OP_PERFORMANCE_MODE OP_JIT_COMPILE OP_DETERMINISTIC "
        "CUSTOMIZE_DTYPES OP_PRECISION_MODE ALLOW_HF32 PRECISION_MODE_V2 OP_DEBUG_OPTION",
    ),
    "aclmdlRICaptureStatus": _enum("ACL_MODEL_RI_CAPTURE_STATUS_", "NONE ACTIVE INVALIDATED"),
    "aclmdlRICaptureMode": _enum("ACL_MODEL_RI_CAPTURE_MODE_", "GLOBAL THREAD_LOCAL RELAXED"),
    "aclmdlRICondHandleFlag": _enum("ACL_MODEL_RI_COND_HANDLE_", ASSIGN_DEFAULT=1),
    "aclmdlRICondTaskType": _enum("ACL_MODEL_RI_COND_TYPE_", "IF WHILE SWITCH"),
    "aclrtCallbackBlockType": _enum("ACL_CALLBACK_", "NO_BLOCK BLOCK"),
}

FLAGS = (
    _enum("ACL_EVENT_", SYNC=1, CAPTURE_STREAM_PROGRESS=2, TIME_LINE=8, DEVICE_USE_ONLY=0x10, EXTERNAL=0x20, IPC=0x40)
    | _enum("ACL_STREAM_", FAST_LAUNCH=1, FAST_SYNC=2, PERSISTENT=4, HUGE=8, CPU_SCHEDULE=0x10, DEVICE_USE_ONLY=0x20)
    | _enum("ACL_HOST_REG_", MAPPED=2, IOMEMORY=4, READONLY=8, PINNED=0x10000000)
    | _enum("ACL_", "CONTINUE_ON_FAILURE STOP_ON_FAILURE")
)
OPTIONS = (
    _enum("ACL_EVENT_RECORD_", "DEFAULT EXTERNAL")
    | _enum("ACL_EVENT_WAIT_", "DEFAULT EXTERNAL")
    | _enum("ACL_STREAM_WAIT_VALUE_", "GEQ EQ AND NOR")
    | _enum("ACL_RT_IPC_MEM_EXPORT_FLAG_", "DEFAULT DISABLE_PID_VALIDATION")
    | _enum("ACL_RT_IPC_MEM_IMPORT_FLAG_", "DEFAULT ENABLE_PEER_ACCESS")
    | _enum("ACL_MDLRI_DEBUG_JSON_PRINT_", "SUMMARY VERBOSE")
)
"""Macros too, but no bits."""

VERSION_SIZE, VERSION_PART_SIZE = 128, 64
EVENT_HANDLE_SIZE = 64
SIZES = {
    "ACL_PKG_VERSION_MAX_SIZE": VERSION_SIZE,
    "ACL_PKG_VERSION_PARTS_MAX_SIZE": VERSION_PART_SIZE,
    "ACL_IPC_EVENT_HANDLE_SIZE": EVENT_HANDLE_SIZE,
}

VOID_HANDLES = (
    "aclrtStream",
    "aclrtEvent",
    "aclrtContext",
    "aclrtDrvMemHandle",
    "aclmdlRI",
    "aclrtTaskGrp",
    "aclmdlRICondHandle",
)
CALLBACKS = ("aclrtHostFunc", "aclrtCallback")
OPAQUE_STRUCTS = (
    "aclOpExecutor",
    "aclTensor",
    "aclScalar",
    "aclIntArray",
    "aclFloatArray",
    "aclBoolArray",
    "aclTensorList",
    "aclScalarList",
)
STRUCTS = {
    "aclrtMemLocation": ("uint32_t id", "aclrtMemLocationType type"),
    "aclrtPtrAttributes": ("aclrtMemLocation location", "uint32_t pageSize", "uint32_t rsv[4]"),
    "aclmdlRICondTaskParams": (
        "aclmdlRICondHandle handle",
        "aclmdlRICondTaskType type",
        "uint32_t size",
        "aclmdlRI* modelRIArray",
    ),
    "aclrtIpcEventHandle": (f"char reserved[{EVENT_HANDLE_SIZE}]",),
    "aclrtUuid": ("char bytes[16]",),
    "aclCANNPackageVersion": (
        f"char version[{VERSION_SIZE}]",
        *(f"char {part}Version[{VERSION_PART_SIZE}]" for part in ("major", "minor", "release", "patch")),
        f"char reserved[{VERSION_SIZE}]",
    ),
    "aclrtPhysicalMemProp": (
        "aclrtMemHandleType handleType",
        "aclrtMemAllocationType allocationType",
        "aclrtMemAttr memAttr",
        "aclrtMemLocation location",
        "uint64_t reserve",
    ),
}
