"""op-plugin's tests of FusedInferAttentionScore in test/test_custom_ops, on a 950: whose the failures are."""

from tools.torch_suites.outcomes import Cause, Verdict

_FIRST, _SECOND = (f"test_custom_ops/test_npu_fused_infer_attention_score{each}.py::*" for each in ("", "_v2"))

CAUSES = [
    Cause(
        Verdict.CHIP_REFUSES,
        f"{_FIRST}_nsd_d_unequal",
        "inputLayout is 'NSD'",
        "CommonChecker::CheckInputLayout in ops-transformer's common_checker.cpp lists no NSD for the 950",
    ),
    Cause(
        Verdict.CHIP_REFUSES,
        f"{_FIRST}_v3_d_unequal",
        r"key\[0\] has shape \[32, 8, 2048, 128\]",
        "its query has heads of 192 and its key of 128, which CommonChecker::CheckKeyDVaild there refuses",
    ),
    Cause(
        Verdict.CHIP_REFUSES,
        f"{_SECOND}_with_outdtype",
        "attentionOut is DT_FLOAT8_E5M2",
        "PostQuantChecker::CheckFeatureAttenOut in ops-transformer's post_quant_checker.cpp lists no FLOAT8_E5M2",
    ),
    Cause(
        Verdict.THE_TEST,
        f"{_SECOND}_v2_d_unequal {_SECOND}_page_attention {_SECOND}_antiquant",
        "module 'torch_npu' has no attribute '(npu_fused_infer_attention_v2|float4_e1m2)'",
        "lines 213, 231, 249 and 265 use names that torch_npu does not have",
    ),
    Cause(
        Verdict.THE_TEST,
        f"{_SECOND}_nsd_d_unequal",
        "name 'softmax_scale' is not defined",
        "line 371 uses a variable that the test never sets",
    ),
    Cause(
        Verdict.THE_TEST,
        f"{_SECOND}_without_outdtype",
        "\"normal_kernel_cpu\" not implemented for 'Char'",
        "after the call has passed, line 292 asks the CPU for torch.randn of int8",
    ),
]
