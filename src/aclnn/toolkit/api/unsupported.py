"""Features that we lack. Clients link them, and fall back when they are refused."""

from aclnn.core.status import unsupported
from aclnn.device.contexts import find_stream
from aclnn.toolkit.declaration import link_only_api, meta_api
from aclnn.toolkit.messages import Level, log

_CACHE_OP_INFO = 4


@link_only_api("aclError aclrtSetStreamAttribute(aclrtStream stream, int stmAttrType)")
def set_stream_attribute(stream: int, attribute: int) -> None:
    """torch_npu sets the one for a profiler's cache around each capture."""
    find_stream(stream)
    if attribute != _CACHE_OP_INFO:
        raise unsupported(f"the stream attribute {attribute}")


def _declare_lacking(feature: str, names: str) -> None:
    def refuse() -> None:
        raise unsupported(feature)

    for name in names.split():
        link_only_api(f"aclError {name}(void)")(refuse)


for _feature, _names in {
    "dumping operators' data": "aclmdlInitDump aclmdlSetDump aclmdlFinalizeDump",
    "running a kernel of the client's own": "aclrtBinaryLoadFromData aclrtBinaryGetFunction aclrtGetFunctionAddr "
    "rtDevBinaryRegister rtFunctionRegister rtKernelLaunch rtGetC2cCtrlAddr",
    "sharing device memory between processes": "aclrtMemExportToShareableHandle aclrtMemImportFromShareableHandle "
    "aclrtMemSetPidToShareableHandle",
    "profiling": "MsprofGetHashId MsprofRegisterCallback MsprofReportAdditionalInfo MsprofReportApi "
    "MsprofReportCompactInfo MsprofSysCycleTime",
}.items():
    _declare_lacking(_feature, _names)


@link_only_api(
    "aclError aclAppLog(aclLogLevel level, const char* func, const char* file, uint32_t line, const char* fmt)"
)
def log_for_client(level: int, function: bytes | None, file: bytes | None, line: int, text: bytes | None) -> None:
    """The values that follow the format stay in the client, so the log has the format alone."""
    log(
        Level(min(max(level, 0), Level.ERROR)),
        b" ".join([file or b"", b"%d" % line, text or b""]).decode(errors="replace"),
    )


@meta_api(
    "aclnnStatus aclDumpOpTensors(const char* opType, const char* opName, aclTensor** tensors, "
    "size_t inputTensorNum, size_t outputTensorNum, aclrtStream stream)",
    not_null="opType opName tensors stream",
)
def dump_tensors(*arguments: object) -> None:
    """CANN writes files only while its data dump is switched on, and there is no such switch here."""
