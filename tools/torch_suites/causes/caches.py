"""The caches and scatters in op-plugin's test/test_custom_ops, at commit 517f2e7d: whose the failures are."""

from tools.torch_suites.outcomes import Cause, Verdict

CAUSES = [
    Cause(
        Verdict.THE_TEST,
        "test_npu_gather_pa_kv_cache.py::*",
        "NameError: name 'key' is not defined",
        "test_npu_gather_pa_kv_cache.py:147 reads `key`, but the reference's parameter is `key_out`",
    ),
    Cause(
        Verdict.THE_TEST,
        "test_npu_scatter_pa_cache.py::*",
        "IndexError: index 16 is out of bounds",
        "the reference in test_npu_scatter_pa_cache.py:19 takes each of 256 slots for one of 16 blocks",
    ),
    Cause(
        Verdict.THE_TEST,
        "test_npu_quant_scatter.py::*_fp8",
        "NameError: name 'msg' is not defined",
        "test_npu_quant_scatter.py:62 uses `msg`, which the file never defines",
    ),
]
