"""Features that we lack. Clients link them, and fall back when they are refused."""

from aclnn.core.status import unsupported
from aclnn.toolkit.declaration import meta_api, model_api


@model_api("aclError aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode mode)")
@model_api("aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI* modelRI)")
@model_api("aclError aclmdlRIExecuteAsync(aclmdlRI modelRI, aclrtStream stream)")
@model_api("aclError aclmdlRIDestroy(aclmdlRI modelRI)")
def graph_capture(*arguments: int) -> None:
    raise unsupported("graph capture")


@meta_api(
    "aclnnStatus aclDumpOpTensors(const char* opType, const char* opName, aclTensor** tensors, "
    "size_t inputTensorNum, size_t outputTensorNum, aclrtStream stream)",
    not_null="opType opName tensors stream",
)
def dump_tensors(*arguments: object) -> None:
    """CANN writes files only while its data dump is switched on, and there is no such switch here."""
