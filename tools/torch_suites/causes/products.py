"""op-plugin's tests of the quantised and fused products, at commit 517f2e7d, on a 950: whose the failures are."""

from tools.torch_suites.outcomes import Cause, Verdict


def _of_the_test(tests: str, message: str, why: str) -> Cause:
    return Cause(Verdict.THE_TEST, " ".join(f"test_custom_ops/{each}" for each in tests.split()), message, why)


_QUANTISED = "test_npu_quant_matmul.py::*"

CAUSES = [
    _of_the_test(
        f"{_QUANTISED} test_quant_matmul_inplace_add.py::*",
        "random_update_from_to.* not implemented for 'Float8|to - 1 is out of bounds for signed char",
        "it asks torch.randint on the CPU for 8-bit floats, or for an int8 of up to 255, before it uses a device",
    ),
    _of_the_test(
        f"{_QUANTISED} test_npu_transpose_quant_batchmatmul.py::*",
        "name '(np|trans_np_hifuint8_tensor_to_float32)' is not defined|local variable 'scale_clone'",
        "it uses a name that its file neither imports nor has assigned",
    ),
    _of_the_test(
        "test_npu_weight_quant_batchmatmul.py::*_with_hifloat8",
        "result error",
        "it rounds random weights to HIFLOAT8, with at most 3 bits of fraction, and expects the product of the "
        "unrounded ones to within 0.001",
    ),
    _of_the_test(
        "test_npu_convert_weight_to_int4pack.py::*_3dim_nd",
        "dtype error",
        "it compares a shape's integers with the float n/8, and assertRtolEqual wants one dtype",
    ),
    _of_the_test(
        "test_npu_dual_level_quant_matmul.py::*",
        "failed to match any schema",
        "it gives npu_format_cast its customize_dtype by position, which npu_native_functions.yaml:81 takes by keyword",
    ),
    _of_the_test(
        "test_npu_fused_matmul.py::*_gelu_erf",
        "result error",
        "it rounds the product to FLOAT16 before GELU and allows under one last place, where the kernel keeps "
        "the product in FLOAT (ops-nn's fused_mat_mul_gelu_basic_cmct.h:56)",
    ),
]
