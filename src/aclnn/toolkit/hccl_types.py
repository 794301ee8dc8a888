"""HCCL's enums and structs, with the numbers and layouts that compiled programs rely on."""

import struct

from aclnn.core.dtypes import DType
from aclnn.core.status import HcclResult
from aclnn.device.collectives import ROOT_INFO_BYTES
from aclnn.device.collectives.folds import Operation

_TYPES = (
    "INT8 INT16 INT32 FP16:FLOAT16 FP32:FLOAT INT64 UINT64 UINT8 UINT16 UINT32 FP64:DOUBLE BFP16:BF16 "
    "INT128:DT_UNDEFINED - HIF8:HIFLOAT8 FP8E4M3:FLOAT8_E4M3FN FP8E5M2:FLOAT8_E5M2 FP8E8M0:FLOAT8_E8M0"
)
DATA_TYPES = {
    number: (names.partition(":")[0], DType[names.rpartition(":")[2]])
    for number, names in enumerate(_TYPES.split())
    if names != "-"
}
"""By number: HCCL's name, and our dtype."""

_CAPABILITIES = (
    "BUFFER_SIZE DETERMINISTIC COMM_NAME OP_EXPANSION_MODE SUPPORT_INIT_BY_ENV WORLD_RANKID JOBID "
    "ACLGRAPH_ZEROCOPY_ENABLE EXEC_TIMEOUT ALGO RETRY BUFFER_NAME RESERVED"
)
HCCL_ENUMS: dict[str, dict[str, int]] = {
    "HcclResult": {result.name: result.value for result in HcclResult},
    "HcclReduceOp": {f"HCCL_REDUCE_{each.name}": each.value for each in Operation} | {"HCCL_REDUCE_RESERVED": 255},
    "HcclDataType": {f"HCCL_DATA_TYPE_{name}": number for number, (name, _) in DATA_TYPES.items()}
    | {"HCCL_DATA_TYPE_RESERVED": 255},
    "HcclConfig": {"HCCL_DETERMINISTIC": 0, "HCCL_CONFIG_RESERVED": 1},
    "HcclSendRecvType": {"HCCL_SEND": 0, "HCCL_RECV": 1, "HCCL_SEND_RECV_RESERVED": 2},
    "HcclCommConfigCapability": {f"HCCL_COMM_CONFIG_{name}": n for n, name in enumerate(_CAPABILITIES.split())},
}

NAME_BYTES, CONFIG_MAGIC = 128, 0xF0F0F0F0
_NOT_SET = {
    "hcclBufferSize": "BUFFSIZE",
    "hcclDeterministic": "DETERMINISTIC",
    "hcclRdmaTrafficClass": "TRAFFIC_CLASS",
    "hcclRdmaServiceLevel": "SERVICE_LEVEL",
    "hcclExecTimeOut": "EXECTIMEOUT",
    "hcclQos": "QOS",
}
MACROS: dict[str, object] = {
    "HCCL_ROOT_INFO_BYTES": ROOT_INFO_BYTES,
    **dict.fromkeys(("COMM_NAME_MAX_LENGTH", "UDI_MAX_LENGTH", "BUFFER_NAME_MAX_LENGTH"), NAME_BYTES),
    "HCCL_COMM_ALGO_MAX_LENGTH": 1600,
    "HCCL_COMM_RETRY_ENABLE_MAX_LENGTH": 50,
    "HCCL_COMM_RETRY_PARAMS_MAX_LENGTH": 128,
    "HCCL_COMM_CONFIG_INFO_BYTES": 24,
    "HCCL_COMM_CONFIG_MAGIC_WORD": f"{CONFIG_MAGIC:#x}U",
    "HCCL_COMM_CONFIG_VERSION": 10,
    "HCCL_COMM_DEFAULT_BUFFSIZE": 200,
    "HCCL_COMM_DEFAULT_DETERMINISTIC": 0,
    "HCCL_COMM_DEFAULT_OP_EXPANSION_MODE": 0,
    **{f"HCCL_COMM_{name}_CONFIG_NOT_SET": "(-1)" if "TIME" in name else "0xffffffffU" for name in _NOT_SET.values()},
}

STRUCTS = {
    "HcclRootInfo": ("char internal[HCCL_ROOT_INFO_BYTES]",),
    "HcclCommConfig": (
        "char reserved[HCCL_COMM_CONFIG_INFO_BYTES]",
        "uint32_t hcclBufferSize",
        "uint32_t hcclDeterministic",
        "char hcclCommName[COMM_NAME_MAX_LENGTH]",
        "char hcclUdi[UDI_MAX_LENGTH]",
        "uint32_t hcclOpExpansionMode",
        "uint32_t hcclRdmaTrafficClass",
        "uint32_t hcclRdmaServiceLevel",
        "uint32_t hcclWorldRankID",
        "uint64_t hcclJobID",
        "uint8_t aclGraphZeroCopyEnable",
        "int32_t hcclExecTimeOut",
        "char hcclAlgo[HCCL_COMM_ALGO_MAX_LENGTH]",
        "char hcclRetryEnable[HCCL_COMM_RETRY_ENABLE_MAX_LENGTH]",
        "char hcclRetryParams[HCCL_COMM_RETRY_PARAMS_MAX_LENGTH]",
        "char hcclBufferName[BUFFER_NAME_MAX_LENGTH]",
        "uint32_t hcclQos",
    ),
    "HcclSendRecvItem": (
        "HcclSendRecvType sendRecvType",
        "void* buf",
        "uint64_t count",
        "HcclDataType dataType",
        "uint32_t remoteRank",
    ),
}
CONFIG_HEADING = struct.Struct("QI")  # its size, which older headers give as less, and the magic word
CONFIG_FIELDS = struct.Struct("24xII128s156xi")  # hcclBufferSize, hcclDeterministic, hcclCommName, hcclExecTimeOut
ITEM = struct.Struct("iQQiI")

CONFIG_INIT = (
    "\n    ".join(
        [
            "static inline void HcclCommConfigInit(HcclCommConfig* config) {",
            "struct { size_t size; uint32_t magic, version; } heading =",
            "    {sizeof *config, HCCL_COMM_CONFIG_MAGIC_WORD, HCCL_COMM_CONFIG_VERSION};",
            "if (!config) return;",
            "__builtin_memset(config, 0, sizeof *config);",
            "__builtin_memcpy(config->reserved, &heading, sizeof heading);",
            *(f"config->{field} = HCCL_COMM_{name}_CONFIG_NOT_SET;" for field, name in _NOT_SET.items()),
        ]
    )
    + "\n}"
)
