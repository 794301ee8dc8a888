"""op-plugin's tests of the operators for mixtures of experts: whose the failures are."""

from tools.torch_suites.outcomes import Cause, Verdict

CAUSES = [
    Cause(
        Verdict.THE_TEST,
        "TestNpuMoeInitRoutingV2.test_npu_moe_init_routing_*",
        r"TypeError: (Cannot interpret '(torch.float16|290)' as a data type|expected np.ndarray \(got Tensor\))",
        "test_npu_moe_init_routing_v2.py:743 and :48 mix up NumPy's and PyTorch's dtypes and arrays",
    ),
    Cause(
        Verdict.THE_TEST,
        "TestMoeReRouting.test_npu_moe_re_routing_hif8*",
        r"shape '\[290\]' is invalid",
        "test_npu_moe_re_routing.py:48 takes torch_npu.hifloat8, which is the number 290, for a dtype",
    ),
    Cause(
        Verdict.THE_TEST,
        "TestSwigluMxQuant.test_npu_add_rms_norm_quant_float8_e5m2_with_rstd",
        r"IndexError: tuple index out of range",
        "test_npu_swiglu_mx_quant.py:48 reads the third of two results",
    ),
    Cause(
        Verdict.THE_TEST,
        "TestGroupedMatmul.test_npu_grouped_matmul_quant_*",
        r"ValueError: matmul: Input operand 1 has a mismatch",
        "test_npu_grouped_matmul.py:39, in the test's own reference, gets operands whose shapes do not fit",
    ),
    Cause(
        Verdict.THE_TEST,
        "TestGroupedMatmul.test_npu_grouped_matmul_no_quant_case_1 TestGroupedMatmul.test_npu_grouped_matmul_quant_950",
        r"shape error \((float16\[1, 64, 1024\]|float32\[32\]) and",
        "test_npu_grouped_matmul.py:1034 and :1009 compare with a reference that has an axis too many or too few",
    ),
    Cause(
        Verdict.THE_TEST,
        "TestGroupedMatmul.test_npu_grouped_matmul_mx_a8w4_nz_sss",
        r"failed to match any schema: npu::npu_format_cast",
        "test_npu_grouped_matmul.py:1138 gives customize_dtype by position, but it is a keyword",
    ),
    Cause(
        Verdict.CHIP_REFUSES,
        "TestGroupedMatmulFinalizeRouting.test_npu_grouped_matmul_finalize_routing_mxfp8*",
        r"biasOptional has shape",
        "the bias is twice as wide as the weight, against aclnn_grouped_matmul_finalize_routing.cpp:429. That the 950 "
        "checks the same is inferred from the manual",
    ),
    Cause(
        Verdict.CHIP_REFUSES,
        "TestNpuGroupedMatmulSwigluQuant.test_npu_grouped_matmul_swiglu_quant_v2_nz_mxfp4_multi_weight_shape",
        r"output has shape \[16, 128\], but must have shape \[16, 256\]",
        "the weights' 256 bytes a row are 512 columns of FP4, but the scales and the result are for 256. The refusal "
        "is inferred from the manual",
    ),
]
