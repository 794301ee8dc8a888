"""The quantisers and fused norms in op-plugin's test/test_custom_ops, at commit 517f2e7d: whose the failures are."""

from tools.torch_suites.outcomes import Cause, Verdict

CAUSES = [
    Cause(
        Verdict.CHIP_REFUSES,
        "test_npu_add_rms_norm_quant.py::*_950_*",
        "aclnnAddRmsNormQuant(V2)?: zeroPoints1Optional is DT_INT32",
        "ops-nn's add_rms_norm_quant_def.cpp has INT32 zero points only beside FLOAT scales and 16-bit inputs, and "
        "add_rms_norm_quant_tiling_arch35.cpp:390 and :408 refuse the test's two other combinations",
    ),
    Cause(
        Verdict.THE_TEST,
        "test_npu_add_rms_norm_quant.py::*_950_dst_type test_npu_rms_norm_quant.py::*_quant_float8_e5m2",
        "failed: AssertionError: False is not true",
        "torch_npu holds HIFLOAT8 in a UINT8 tensor, so test_npu_add_rms_norm_quant.py:562 and "
        "test_npu_rms_norm_quant.py:232 compare its bits with values; test_npu_rms_norm_quant_v2.py:162 decodes them",
    ),
    Cause(
        Verdict.THE_TEST,
        "test_npu_rms_norm_quant_v2.py::*_gamma_multi_float8_e5m2",
        "failed: AssertionError: False is not true",
        "for a gamma of [1, 32], test_npu_rms_norm_quant_v2.py:110 takes the mean down the columns, while ops-nn's "
        "aclnn_rms_norm_quant_v3.cpp reshapes gamma to [32] and normalises the rows",
    ),
    Cause(
        Verdict.THE_TEST,
        "test_npu_anti_quant.py::*.test_anti_quant_invalid_dtype",
        r"data_type enum value \(-10\) is out of range",
        "it expects a later check's wording than that of torch_npu's CalcuOpUtil.cpp:181, which precedes any operator",
    ),
]
