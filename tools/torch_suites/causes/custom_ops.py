"""op-plugin's test/test_custom_ops, at commit 517f2e7d, on an A2: what is not run, and what we lack."""

from tools.torch_suites.outcomes import Cause, Verdict


def _cause(verdict: Verdict, tests: str, message: str, why: str) -> Cause:
    return Cause(verdict, " ".join(f"test_custom_ops/{each}" for each in tests.split()), message, why)


CAUSES = [
    Cause(
        Verdict.THE_TEST,
        "test_npu_mhc_post.py::*",
        "dtype error",
        "test_npu_mhc_post.py:54 and 80 drop the result of `.to(x_dtype)`, so the reference stays FLOAT",
    ),
    _cause(
        Verdict.LEFT_OUT,
        "test_atb_reshape_and_cache.py::*_int8 test_npu_exponential.py::*.test_npu_exponential "
        "test_npu_grouped_matmul.py::*_0_multi_dim",
        "",
        "its own reference on the CPU takes minutes",
    ),
    _cause(Verdict.LEFT_OUT, "test_npu_exponential.py::*_no_zero", "", "it draws 50 billion numbers"),
    _cause(
        Verdict.OURS,
        "test_atb_*",
        r"^raised: (OSError: \[Errno None\]|Unsupported: Observed exception)",
        "it needs ATB, a library of operators that is no part of aclnn",
    ),
    _cause(
        Verdict.OURS,
        "test_npu_attention_worker_combine.py::* test_npu_ffn_worker_batching.py::*",
        "not in libopapi.so",
        "its operator follows addresses that it finds in a tensor, which no kernel of ours can",
    ),
]
