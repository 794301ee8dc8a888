"""op-plugin's tests of npu_fusion_attention: whose the failures are."""

from tools.torch_suites.outcomes import Cause, Verdict

CAUSES = [
    Cause(
        Verdict.TORCH_NPU,
        "test_custom_ops/test_npu_flash_attention*",
        r"^warned: aclnn: sanitizer: stream-race in a replay of aclnnDropoutGenMaskV2Tensor",
        "FlashAttentionKernelNpuOpApi.cpp:252-272 makes the dropout mask on a second stream, for which the attention's "
        "stream does not wait",
    ),
]
