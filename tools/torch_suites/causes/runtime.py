"""Ascend/pytorch's test/npu, at commit 9e73e708a: what is not run, what we lack, and whose the other failures are."""

from tools.torch_suites.outcomes import Cause, Verdict


def _left_out(tests: str, why: str) -> Cause:
    return Cause(Verdict.LEFT_OUT, " ".join(f"npu/{each}" for each in tests.split()), "", why)


CAUSES = [
    _left_out(
        "test_uce.py::* test_c10d.py::ProcessGroupHCCLTest.* test_fault_mode.py::*.test_distributed_init_param",
        "it opens a process group, whose store listens on a port of every interface",
    ),
    _left_out("test_fault_mode.py::*.test_aclrtSetDevice", "it starts 100 processes at once"),
    _left_out(
        "test_fault_mode.py::*.test_aclrtMallocAlign32 test_ipc_event.py::*.test_d2d_copy3",
        "it fills 24 GiB of memory or more",
    ),
    _left_out("test_allocator_trace_tracker.py::*", "it runs a build script of the checkout, which writes there"),
    _left_out(
        "test_public_bindings.py::*.test_modules_can_be_imported test_public_bindings.py::*.test_correct_module_names",
        "it imports, and so runs, every module of both packages",
    ),
    Cause(
        Verdict.OURS,
        "npu/test_aclgraph_pin_memory.py::*",
        "^skipped: CANN driver",
        "we give no version of a driver, so torch_npu offers no expandable segments of pinned memory",
    ),
    Cause(
        Verdict.OURS,
        "npu/test_aclgraph_* npu/test_compile_aclgraph_update.py::*",
        r"^raised: OSError: \[Errno None\]",
        "it needs ATB, a library of operators that is no part of aclnn",
    ),
    Cause(
        Verdict.THE_TEST,
        "npu/test_aclgraph_launch_host_func.py::*",
        "^warned: aclnn: sanitizer: stream-race in a replay of aclnnMatmul",
        "test_aclgraph_launch_host_func.py:16 reads on a stream that no replay waits for, which our sanitizer reports",
    ),
    Cause(
        Verdict.THE_TEST,
        "npu/test_math_operations.py::*.test_trapz",
        "'numpy' has no attribute 'trapz'",
        "test_math_operations.py:163 calls np.trapz, which NumPy 2.4 no longer has",
    ),
    Cause(
        Verdict.THE_TEST,
        "npu/test_sanitizer_record_stream.py::TestDataRaceDetection.* "
        "npu/test_sanitizer_record_stream.py::TestSanitizerDisabled.*",
        "^warned: aclnn: sanitizer: stream-race in aclnnAdds",
        "these classes of test_sanitizer_record_stream.py race two streams on purpose, which our sanitizer reports",
    ),
]
