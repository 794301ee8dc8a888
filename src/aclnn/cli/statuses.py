"""What each status usually means, and where to look."""

from aclnn.toolkit.status_codes import STATUS_CODES

_IN_A_KERNEL = (
    "Launches are asynchronous, so the guilty call is one queued before the call that returned this. The usual "
    "causes are an index outside its table, a view larger than its allocation, memory freed before the "
    "synchronise, and too small a workspace."
)
_NO_KERNELS = (
    "The usual cause is that the kernel package, which is installed apart from the toolkit, is missing or is for "
    "another chip. Install the one for this chip and this CANN release, and check that ASCEND_OPP_PATH leads to it."
)
_OTHER_RELEASE = "Check that the library and the kernel package are of one release."
_TIMED_OUT = "ran past its time limit. Look for a very large tensor, or for a wait that nothing ends."

MEANINGS = {
    0: "Success. From phase 2 it only means that the launch was queued; a fault shows at the next synchronise.",
    100000: "A runtime call got a null pointer, a size of zero or an unknown kind. aclrtFree(NULL) gives this too.",
    100001: "The library is not initialised. Call aclInit first.",
    100002: "aclInit was called again. The first call still holds, so this may be ignored.",
    100003: "A file cannot be opened, usually the configuration passed to aclInit.",
    100006: "A file cannot be parsed, usually the JSON configuration passed to aclInit.",
    100037: "aclFinalize was called again. One call undoes any number of aclInit calls.",
    107000: "A runtime call got a bad value, such as a copy longer than destMax or a timeout below -1.",
    107001: "The device id is not below aclrtGetDeviceCount. ASCEND_RT_VISIBLE_DEVICES renumbers devices from 0.",
    107002: "This thread has no context. A new thread inherits none: call aclrtSetDevice or aclrtSetCurrentContext.",
    107003: "The stream belongs to another context. Make the context that created it current.",
    107006: "An event has no timestamp yet. Synchronise both events before asking for the time between them.",
    107017: "A stream, event or other handle is not valid, usually because it was destroyed.",
    161001: "A required pointer is null: a tensor, workspaceSize, executor, or a workspace whose size is not zero. "
    "A failed aclCreateTensor returns null, so look at how each tensor was made.",
    161002: "The operator's own checks refuse an argument: a dtype that this chip does not take (DT_BFLOAT16 on the "
    "310P is common), a shape that does not match, more than 8 axes, or an axis out of range. `aclnn ops NAME` "
    "lists the dtypes, and `aclnn explain` with the call names the argument.",
    200000: "The host is out of memory.",
    200001: "This function is not supported on this chip or in this release.",
    200002: "The device is not valid.",
    200006: "This feature is not supported on this chip or in this release.",
    207000: "From an operator of this package, it means that aclnn lacks that operator or one of its options. The "
    "limit is aclnn's, and says nothing about a card: `aclnn check` shows such a call as not known, and Python raises "
    "aclnn.Unsupported. From a runtime function, here as on a card, it means that the chip or its driver lacks the "
    "feature, such as an asynchronous copy from host to host. aclGetRecentErrMsg tells which.",
    207001: "The device is out of memory. Look for a very large tensor or workspace, or for memory never freed.",
    207004: "No device is available. Look at the driver and at ASCEND_RT_VISIBLE_DEVICES.",
    361001: "A runtime call inside the operator failed. Look at the stream, the context and any earlier fault.",
    500000: "An internal error in the ACL layer. aclGetRecentErrMsg has the detail.",
    500001: "A failure in the ACL layer with no code of its own. aclGetRecentErrMsg has the detail.",
    500003: "A call from the ACL layer into the runtime failed. aclGetRecentErrMsg has the detail.",
    507000: "An internal error in the runtime. Asking for the elapsed time of an event never recorded gives it.",
    507007: "aclrtResetDevice was called for a device that was never set, or was already reset.",
    507011: "A model's run failed. This is not an exception in a core.",
    507014: f"An AI Core kernel {_TIMED_OUT}",
    507015: f"An AI Core exception: a kernel faulted. {_IN_A_KERNEL}",
    507017: f"An AI CPU kernel {_TIMED_OUT}",
    507018: f"An AI CPU exception: a kernel faulted. {_IN_A_KERNEL}",
    507034: f"A vector core kernel {_TIMED_OUT}",
    507035: f"A vector core exception: a kernel faulted. {_IN_A_KERNEL}",
    507046: "The stream did not finish within the timeout of the synchronise. Its work is still queued.",
    507047: "The event was not reached within the timeout of the synchronise.",
    507899: "An internal error in the driver. The device's logs have the detail.",
    561000: f"An internal error in the operator library. {_NO_KERNELS} The log then says that the operator's JSON "
    "configuration file cannot be found (EZ1013). A kernel file that cannot be read gives it too. So does "
    "aclSetAclOpExecutorRepeatable, for a plan that cannot be repeated; that executor is still good for one run.",
    561001: "A kernel could not infer its output's shape. The arguments' shapes probably do not fit together.",
    561002: "Tiling failed: the host's checks passed, but the kernel cannot take this shape, dtype or attribute. "
    "A cast to DT_INT4 with an odd last axis is one case. If every call fails so, the operator's tiling function "
    "or its kernel may be missing from the installed package.",
    561003: f"No kernel binary matches these dtypes and formats. {_NO_KERNELS}",
    561101: "The executor could not be created, usually for lack of host memory.",
    561102: "Phase 1 did not hand over its executor. That is a mistake in the operator's own host code.",
    561103: "A step inside the operator returned null. Despite the name, it is rarely a null pointer of yours: the "
    "arguments passed the first checks, and then a building block refused them. The usual causes are a pair of "
    "dtypes with no Cast kernel, a strided view that reaches outside its storage shape, and formats that differ. "
    "Setting an address on a null executor gives it too. `aclnn explain` with the call names the cause. If that "
    "accepts the call, suspect the card's kernel package: a step that fails with 561000 in phase 1 returns null too.",
    **dict.fromkeys(
        range(561104, 561120), "An operator package, or one of its JSON files, is missing or damaged. Reinstall it."
    ),
    561104: "The operator was given another number of attributes than its kernel has.",
    561105: "Two kernel binaries have the same key. Look for an operator that two installed packages define.",
    561106: "The operator's implementation mode is not valid.",
    561107: "ASCEND_OPP_PATH is not set, so no kernel can be found. Source the toolkit's set_env.sh.",
    561112: f"The operator's kernel binaries were not loaded. {_NO_KERNELS}",
    561114: f"The operator was given more attributes than its JSON file lists. {_OTHER_RELEASE}",
    561115: f"The operator was given fewer attributes than its JSON file lists. {_OTHER_RELEASE}",
    561116: "The operator's JSON file lists more than 32 inputs.",
}
NAMES = {0: "ACL_SUCCESS", **{code: name for name, code in reversed(STATUS_CODES.items())}}

# A log code stands for several statuses.
_BY_WORD = {
    "EZ1001": [161001, 161002, 561103],
    "EZ1013": [561000],
    "EZ9903": [361001],
    "EZ9999": [561000, 561001, 561002, 561003],
    "ACLNN_SUCCESS": [0],
    "ACL_SUCCESS": [0],
    **{name: [code] for name, code in STATUS_CODES.items()},
}


def statuses_for(word: str) -> list[int]:
    """What a number, a status's name or a log code stands for. Nothing, if the word is none of those."""
    return [int(word)] if word.isdecimal() and len(word) < 20 else _BY_WORD.get(word.upper(), [])
