"""op-plugin's test/test_base_ops, at commit 517f2e7d, on an A2: whose the failures are."""

from tools.torch_suites.outcomes import Cause, Verdict


def _cause(verdict: Verdict, tests: str, message: str, why: str) -> Cause:
    return Cause(verdict, " ".join(f"test_base_ops/{each}" for each in tests.split()), message, why)


CAUSES = [
    _cause(
        Verdict.CHIP_REFUSES,
        "test_ceil.py::*.test_ceil_integer_identity_npu",
        "aclnnCeil: self is DT_INT8",
        "the wheel passes integers to aclnnCeil, whose list at ops-math's aclnn_ceil.cpp:31 has only floats",
    ),
    _cause(
        Verdict.CHIP_REFUSES,
        "test_scatter_reduce.py::*.test_scatter_reduce_cpu_fallback_before_cann_920",
        "aclnnScatterReduce: .* includeSelf is False",
        "ops-nn's aclnn_scatter.cpp:924 refuses this on an A2, and ScatterReduceKernelNpuOpApi.cpp:136 falls back only "
        "if the operator is missing. The test expects that of 9.1.0, but the sources of that number have it",
    ),
    _cause(
        Verdict.TORCH_NPU,
        "test_dtype_cast.py::*.test_dtype_cast_multidevice",
        "^warned: aclnn: sanitizer: stream-race in aclopCompileAndExecute",
        "CopyKernel.cpp:338 casts between two devices and returns, so the target's stream never waits for the source's",
    ),
    _cause(
        Verdict.TORCH_NPU,
        "test_lstm.py::*.test_lstm_packed_fallback",
        "ValueError: RNN input dtype .* does not match weight dtype",
        "test_lstm.py:56 mixes dtypes, which the wheel's libtorch_npu.so refuses by itself, unlike op-plugin's source",
    ),
    _cause(
        Verdict.THE_TEST,
        "test_*.py::*_device_check test_embedding.py::*.test_check_diff_device",
        'found at least two devices.*" does not match "Expected all tensors to be on the same device, but got',
        "it matches an older wording of PyTorch's common_device_check_failure, which is raised before any operator",
    ),
    _cause(
        Verdict.THE_TEST,
        "test_foreach_add_list.py::*_float16_shpae_tensor_num",
        r"result error \(\d+ of float16",
        "test_foreach_add_list.py:77 takes its FLOAT16 reference from the CPU, where an x86 rounds `alpha * y` only "
        "in the tail of its vector loop. Neither a kernel that rounds it nor one that does not can agree",
    ),
    _cause(
        Verdict.THE_TEST,
        "test_gt.py::*.test_gt_scalar_out test_greater.py::*.test_greater_scalar_out",
        r"result error \(117 of bool.* most False and True",
        "it draws a scalar, here 17.0865, which the CPU rounds up to FLOAT16. An A2 compares in DOUBLE: "
        "aclnn_gt_scalar.cpp:191",
    ),
    _cause(
        Verdict.THE_TEST,
        "test_addmv.py::*.test_addmv_fp16_to_fp32",
        "addmv input tensors must have the same dtype, but got Half, Float, and Float",
        "test_addmv.py:13 mixes dtypes on the CPU, which PyTorch refuses",
    ),
    _cause(
        Verdict.THE_TEST,
        "test_stft.py::*.test_stft_empty_input",
        "MKL FFT error",
        "test_stft.py:30 transforms an empty tensor on the CPU, which an x86 build of PyTorch refuses",
    ),
    _cause(
        Verdict.THE_TEST,
        "test_sign_bits_unpack.py::*.test_sign_bits_unpack",
        "only 0-dimensional arrays can be converted",
        "test_sign_bits_unpack.py:33 takes int() of a vector, which NumPy 2.4 refuses",
    ),
    _cause(
        Verdict.THE_TEST,
        "test_format_cast.py::*.test_format_cast test_format_cast.py::*.test_format_cast_inplace",
        "expectValue: 3, resultValue: NCHW",
        "it expects a private format, but npu_sys_ctrl.cpp:285 turns those off on an A2 unless a program asks",
    ),
    _cause(Verdict.OURS, "test_*.py::*", "by the single-operator path is not implemented", "a single operator"),
    _cause(Verdict.OURS, "test__npu_quant_rms_norm.py::*", "^raised: OSError", "the ATB library, libatb.so"),
    _cause(
        Verdict.OURS,
        "test_lerp.py::*.test_lerp_inplace_shape_format_910b",
        '"CheckShape failed" does not match .* error code is 161002',
        "the call is rightly refused, but the test matches a sentence of CANN's log",
    ),
    _cause(
        Verdict.OURS,
        "test_upsample_linear1d_backward.py::*_scale test_upsample_bilinear2d.py::*2d_common_shape_format "
        "test_grid_sampler_2d_backward.py::*_fp32",
        r"result error \(\d+ of float32",
        "we work out coordinates in DOUBLE, and the reference has the errors of FLOAT ones",
    ),
    _cause(
        Verdict.OURS,
        "test_binary_cross_entropy_with_logits_backward.py::*_module_float16",
        r"result error \(\d+ of float16",
        "our formula avoids a cancellation that the reference has, so the last place differs",
    ),
    _cause(
        Verdict.OURS,
        "test_foreach_addcdiv_scalar_list.py::*_float16_* test_foreach_addcmul_scalar_list.py::*_float16_*",
        "result error",
        "the reference rounds each step to FLOAT16. Our Addcdiv and Addcmul round once; an A2's kernels are closed",
    ),
    _cause(
        Verdict.OURS,
        "test_prompt_flash_attention.py::*.test_op_exec",
        r"result error \(\d+ of float16",
        "the reference rounds the scores to FLOAT16 and then scales them by 128. We keep them in FLOAT",
    ),
]
