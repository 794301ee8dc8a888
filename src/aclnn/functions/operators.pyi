# Generated from the declarations in aclnn/ops by `python -m tools.reference`.
# ruff: noqa
# fmt: off

from collections.abc import Sequence
from typing import Literal

from aclnn.functions.annotations import Array, ArrayLike, Arrays, Bool, DTypeLike, Float, Int, Ints, Scalar, Writable

Activation = Int | Literal["NONE", "none", "RELU", "relu", "GELU_TANH", "gelu_tanh", "GELU_ERF", "gelu_erf", "FAST_GELU", "fast_gelu", "SILU", "silu"]
Approximation = Int | Literal["NONE", "none", "TANH", "tanh"]
AttentionDType = Int | Literal["FLOAT16", "float16", "BF16", "bf16"]
AttentionMode = Int | Literal["ABSORBED", "absorbed"]
AttentionPrecision = Int | Literal["HIGH_PRECISION", "high_precision", "HIGH_PERFORMANCE", "high_performance", "PRECISE_EMPTY_ROWS", "precise_empty_rows", "FAST_EMPTY_ROWS", "fast_empty_rows"]
BagMode = Int | Literal["SUM", "sum", "MEAN", "mean", "MAX", "max"]
CacheQuantMode = Int | Literal["PLAIN", "plain", "BY_TENSOR", "by_tensor", "BY_CHANNEL", "by_channel", "BY_TILE", "by_tile"]
ClampMode = Int | Literal["BEFORE_SILU", "before_silu", "AFTER_SILU", "after_silu"]
CubeMathType = Int | Literal["KEEP_DTYPE", "keep_dtype", "ALLOW_FP32_DOWN_PRECISION", "allow_fp32_down_precision", "USE_FP16", "use_fp16", "USE_HF32", "use_hf32", "USE_FP32_ADD", "use_fp32_add"]
DTypeNumber = DTypeLike
DequantMode = Int | Literal["BY_COLUMN", "by_column", "BY_GROUP", "by_group", "MX", "mx"]
DispatchQuantMode = Int | Literal["NONE", "none", "STATIC", "static", "DYNAMIC", "dynamic"]
DistanceMode = Int | Literal["USE_MM_IF_NECESSARY", "use_mm_if_necessary", "USE_MM", "use_mm", "DO_NOT_USE_MM", "do_not_use_mm"]
DivisionMode = Int | Literal["NONE", "none", "TRUNC", "trunc", "FLOOR", "floor"]
DropPadMode = Int | Literal["DROPLESS", "dropless", "DROP_PAD", "drop_pad", "DROPLESS_BY_TOKEN", "dropless_by_token", "DROP_PAD_BY_TOKEN", "drop_pad_by_token"]
ExpertCounts = Int | Literal["NONE", "none", "ENDS", "ends", "SIZES", "sizes"]
FftNorm = Int | Literal["BACKWARD", "backward", "FORWARD", "forward", "ORTHO", "ortho"]
GateNorm = Int | Literal["SOFTMAX", "softmax", "SIGMOID", "sigmoid", "ROOT_OF_SOFTPLUS", "root_of_softplus", "PLAIN_SIGMOID", "plain_sigmoid"]
GatherMode = Int | Literal["SCATTERED", "scattered", "CLUSTERED", "clustered", "OUT_OF_RANGE", "out_of_range"]
GroupListType = Int | Literal["ENDS", "ends", "SIZES", "sizes", "PAIRS", "pairs"]
GroupQuantMode = Int | Literal["BY_BLOCK", "by_block", "MX", "mx", "STATIC", "static", "BY_GROUP", "by_group"]
GroupSelectMode = Int | Literal["MAX", "max", "TOP2_SUM", "top2_sum"]
GroupType = Int | Literal["NO_SPLIT", "no_split", "SPLIT_M", "split_m", "SPLIT_N", "split_n", "SPLIT_K", "split_k"]
ImplMode = Int | Literal["HIGH_PRECISION", "high_precision", "HIGH_PERFORMANCE", "high_performance", "KEEP_FLOAT16", "keep_float16"]
IndexAddMode = Int | Literal["ROWS", "rows", "AI_CPU", "ai_cpu"]
IndexType = Int | Literal["GATHER", "gather", "SCATTER", "scatter"]
InnerPrecise = Int | Literal["HIGH_PRECISION", "high_precision", "HIGH_PERFORMANCE", "high_performance"]
InterpolationMode = Int | Literal["BILINEAR", "bilinear", "NEAREST", "nearest", "BICUBIC", "bicubic"]
KlDivReduction = Int | Literal["NONE", "none", "MEAN", "mean", "SUM", "sum", "BATCHMEAN", "batchmean"]
LengthType = Int | Literal["ENDS", "ends", "SIZES", "sizes"]
PaddingMode = Int | Literal["ZEROS", "zeros", "BORDER", "border", "REFLECTION", "reflection"]
ProductPrecision = Int | Literal["FLOAT", "float", "HF32", "hf32"]
PseType = Int | Literal["OUTER_MUL_ADD", "outer_mul_add", "OUTER_ADD_MUL", "outer_add_mul", "INNER_MUL_ADD", "inner_mul_add", "INNER_MUL_ADD_SQRT", "inner_mul_add_sqrt"]
QrMode = Int | Literal["REDUCED", "reduced", "COMPLETE", "complete", "R", "r"]
QuantScatterReduction = Int | Literal["UPDATE", "update"]
QueryQuantMode = Int | Literal["PLAIN", "plain", "BY_TOKEN_HEAD", "by_token_head"]
Reduction = Int | Literal["NONE", "none", "MEAN", "mean", "SUM", "sum"]
RepoMode = Int | Literal["APART", "apart", "JOINED", "joined"]
RotaryLayout = Int | Literal["BSND", "bsnd", "SBND", "sbnd", "BNSD", "bnsd", "TND", "tnd"]
RotaryMode = Int | Literal["HALF", "half", "INTERLEAVE", "interleave", "QUARTER", "quarter", "INTERLEAVE_HALF", "interleave_half"]
RoutedDType = Int | Literal["FLOAT", "float"]
ScaleAlgorithm = Int | Literal["OCP", "ocp", "CUBLAS", "cublas", "DYNAMIC_DTYPE_RANGE", "dynamic_dtype_range"]
ScaleMode = Int | Literal["CHANNEL", "channel", "TOKEN", "token", "HEAD", "head", "TOKEN_HEAD", "token_head", "PAGED_TOKEN", "paged_token", "PAGED_TOKEN_HEAD", "paged_token_head", "TOKEN_GROUP", "token_group"]
ScaleRounding = Int | Literal["TRUNCATE", "truncate", "NEAREST", "nearest"]
ScatterReduction = Int | Literal["NONE", "none", "ADD", "add", "MUL", "mul", "MAX", "max", "MIN", "min", "MEAN", "mean"]
SectionOrder = Int | Literal["DEFAULT", "default", "INTERLEAVE", "interleave"]
SparseMode = Int | Literal["DEFAULT", "default", "ALL_MASK", "all_mask", "LEFT_UP_CAUSAL", "left_up_causal", "RIGHT_DOWN_CAUSAL", "right_down_causal", "BAND", "band", "PREFIX", "prefix", "PREFIX_COMPRESS", "prefix_compress", "RIGHT_DOWN_CAUSAL_BAND", "right_down_causal_band", "BAND_LEFT_UP_CAUSAL", "band_left_up_causal"]
SparseScaleMode = Int | Literal["BY_TILE", "by_tile"]
SplitItem = Int | Literal["X_Y_SEPARATED", "x_y_separated", "Y_SEPARATED", "y_separated", "X_SEPARATED", "x_separated", "NO_SEPARATED", "no_separated"]
SwigluMode = Int | Literal["PLAIN", "plain", "INTERLEAVED", "interleaved", "CLIPPED", "clipped", "CLIPPED_LATE", "clipped_late"]
TokenQuantMode = Int | Literal["NONE", "none", "STATIC", "static", "DYNAMIC", "dynamic", "MX_E5M2", "mx_e5m2", "MX_E4M3FN", "mx_e4m3fn", "GROUP_E5M2", "group_e5m2", "GROUP_E4M3FN", "group_e4m3fn", "HIFLOAT8_CAST", "hifloat8_cast", "HIFLOAT8_BY_TENSOR", "hifloat8_by_tensor", "HIFLOAT8_BY_ROW", "hifloat8_by_row", "MX_E2M1", "mx_e2m1", "BLOCK_E5M2", "block_e5m2", "BLOCK_E4M3FN", "block_e4m3fn", "INT4", "int4", "CLAMPED_GROUP_E5M2", "clamped_group_e5m2", "CLAMPED_GROUP_E4M3FN", "clamped_group_e4m3fn", "CLAMPED_MX_E5M2", "clamped_mx_e5m2", "CLAMPED_MX_E4M3FN", "clamped_mx_e4m3fn"]
UpdateType = Int | Literal["WITHOUT_LSE", "without_lse", "WITH_LSE", "with_lse"]
WeightQuantMode = Int | Literal["PLAIN", "plain", "PARTLY_INT8", "partly_int8", "INT8", "int8", "MICRO", "micro", "FP8", "fp8", "HIFLOAT8", "hifloat8"]

__all__ = [
    "abs",
    "acos",
    "acosh",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool2d_backward",
    "adaptive_avg_pool3d",
    "adaptive_avg_pool3d_backward",
    "adaptive_max_pool2d",
    "adaptive_max_pool2d_backward",
    "adaptive_max_pool3d",
    "adaptive_max_pool3d_backward",
    "add",
    "add_layer_norm",
    "add_layer_norm_grad",
    "add_layer_norm_quant",
    "add_layer_norm_quant_v2",
    "add_lora",
    "add_relu",
    "add_rms_norm",
    "add_rms_norm_cast",
    "add_rms_norm_dynamic_mx_quant",
    "add_rms_norm_dynamic_quant",
    "add_rms_norm_dynamic_quant_v2",
    "add_rms_norm_quant",
    "add_rms_norm_quant_v2",
    "add_v3",
    "addbmm",
    "addcdiv",
    "addcmul",
    "addmm",
    "addmm_weight_nz",
    "addmv",
    "addr",
    "adds",
    "advance_step",
    "advance_step_v2",
    "affine_grid",
    "all",
    "all_gather_matmul",
    "all_gather_matmul_v2",
    "amax",
    "amin",
    "aminmax",
    "aminmax_all",
    "aminmax_dim",
    "amp_update_scale",
    "angle_v2",
    "anti_mx_quant",
    "any",
    "apply_adam_w_v2",
    "apply_rotary_pos_emb",
    "apply_rotary_pos_emb_v2",
    "apply_top_k_top_p",
    "arange",
    "argmax",
    "argmin",
    "argsort",
    "ascend_anti_quant",
    "ascend_quant",
    "ascend_quant_v3",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "attention_update",
    "avg_pool2d",
    "avg_pool2d_backward",
    "avg_pool3d",
    "avg_pool3d_backward",
    "baddbmm",
    "batch_matmul",
    "batch_matmul_weight_nz",
    "batch_norm",
    "batch_norm_backward",
    "batch_norm_elemt",
    "batch_norm_elemt_backward",
    "batch_norm_gather_stats_with_counts",
    "batch_norm_reduce",
    "batch_norm_reduce_backward",
    "batch_norm_stats",
    "bernoulli",
    "bernoulli_tensor",
    "binary_cross_entropy",
    "binary_cross_entropy_backward",
    "binary_cross_entropy_with_logits",
    "binary_cross_entropy_with_logits_backward",
    "bincount",
    "bitwise_and_scalar",
    "bitwise_and_tensor",
    "bitwise_not",
    "bitwise_or_scalar",
    "bitwise_or_tensor",
    "bitwise_xor_scalar",
    "bitwise_xor_tensor",
    "block_sparse_attention",
    "block_sparse_attention_grad",
    "bucketize",
    "cat",
    "cdist",
    "cdist_backward",
    "ceil",
    "celu",
    "channel_shuffle",
    "chunk_cat",
    "chunk_gated_delta_rule",
    "clamp",
    "clamp_max",
    "clamp_max_tensor",
    "clamp_min",
    "clamp_min_tensor",
    "clamp_tensor",
    "clipped_swiglu",
    "clipped_swiglu_grad",
    "clipped_swiglu_v2",
    "complex",
    "constant_pad_nd",
    "conv_depthwise2d",
    "conv_tbc",
    "conv_tbc_backward",
    "convert_weight_to_int4_pack",
    "convolution",
    "convolution_backward",
    "cos",
    "cosh",
    "ctc_loss",
    "ctc_loss_backward",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "deep_norm",
    "deep_norm_grad",
    "dequant_bias",
    "dequant_rope_quant_kvcache",
    "dequant_swiglu_quant",
    "dequant_swiglu_quant_v2",
    "div",
    "div_mod",
    "div_mods",
    "divs",
    "dot",
    "dropout",
    "dropout_backward",
    "dropout_do_mask",
    "dropout_gen_mask",
    "dropout_gen_mask_v2",
    "dropout_gen_mask_v2_tensor",
    "dropout_v3",
    "dropout_v3_grad",
    "dual_level_quant_matmul_weight_nz",
    "dynamic_block_mx_quant",
    "dynamic_block_quant",
    "dynamic_block_quant_v2",
    "dynamic_dual_level_mx_quant",
    "dynamic_mx_quant",
    "dynamic_mx_quant_v2",
    "dynamic_mx_quant_v3",
    "dynamic_mx_quant_with_dual_axis",
    "dynamic_mx_quant_with_dual_axis_v2",
    "dynamic_quant",
    "dynamic_quant_v2",
    "dynamic_quant_v3",
    "dynamic_quant_v4",
    "einsum",
    "elu",
    "elu_backward",
    "embedding_bag",
    "embedding_dense_backward",
    "embedding_renorm",
    "eq_scalar",
    "eq_tensor",
    "equal",
    "erf",
    "erfc",
    "erfinv",
    "exp",
    "exp2",
    "expand",
    "expm1",
    "eye",
    "ffn",
    "ffn_v2",
    "ffn_v3",
    "fake_quant_per_channel_affine_cachemask",
    "fake_quant_per_tensor_affine_cachemask",
    "fast_gelu",
    "fast_gelu_backward",
    "fast_layer_norm",
    "fatrelu_mul",
    "flash_attention_score",
    "flash_attention_score_grad",
    "flash_attention_score_grad_v2",
    "flash_attention_score_grad_v3",
    "flash_attention_score_grad_v4",
    "flash_attention_score_v2",
    "flash_attention_score_v3",
    "flash_attention_score_v4",
    "flash_attention_unpadding_score_grad",
    "flash_attention_unpadding_score_grad_v2",
    "flash_attention_unpadding_score_grad_v3",
    "flash_attention_unpadding_score_grad_v4",
    "flash_attention_unpadding_score_grad_v5",
    "flash_attention_var_len_score",
    "flash_attention_var_len_score_v2",
    "flash_attention_var_len_score_v3",
    "flash_attention_var_len_score_v4",
    "flash_attention_var_len_score_v5",
    "flat_quant",
    "flat_quant_v2",
    "flat_quant_v3",
    "flatten",
    "flip",
    "floor",
    "floor_divide",
    "floor_divides",
    "fmod_scalar",
    "fmod_tensor",
    "foreach_abs",
    "foreach_acos",
    "foreach_add_list",
    "foreach_add_list_v2",
    "foreach_add_scalar",
    "foreach_add_scalar_list",
    "foreach_add_scalar_v2",
    "foreach_addcdiv_scalar",
    "foreach_addcdiv_scalar_list",
    "foreach_addcdiv_scalar_v2",
    "foreach_addcmul_scalar",
    "foreach_addcmul_scalar_list",
    "foreach_addcmul_scalar_v2",
    "foreach_asin",
    "foreach_atan",
    "foreach_copy",
    "foreach_cos",
    "foreach_cosh",
    "foreach_div_list",
    "foreach_div_scalar",
    "foreach_div_scalar_list",
    "foreach_div_scalar_v2",
    "foreach_erf",
    "foreach_erfc",
    "foreach_exp",
    "foreach_expm1",
    "foreach_lerp_list",
    "foreach_lerp_scalar",
    "foreach_log",
    "foreach_log10",
    "foreach_log1p",
    "foreach_log2",
    "foreach_maximum_list",
    "foreach_maximum_scalar",
    "foreach_maximum_scalar_list",
    "foreach_maximum_scalar_v2",
    "foreach_minimum_list",
    "foreach_minimum_scalar",
    "foreach_minimum_scalar_list",
    "foreach_minimum_scalar_v2",
    "foreach_mul_list",
    "foreach_mul_scalar",
    "foreach_mul_scalar_list",
    "foreach_mul_scalar_v2",
    "foreach_neg",
    "foreach_non_finite_check_and_unscale",
    "foreach_norm",
    "foreach_pow_list",
    "foreach_pow_scalar",
    "foreach_pow_scalar_and_tensor",
    "foreach_pow_scalar_list",
    "foreach_pow_scalar_v2",
    "foreach_reciprocal",
    "foreach_round_off_number",
    "foreach_round_off_number_v2",
    "foreach_sigmoid",
    "foreach_sign",
    "foreach_sin",
    "foreach_sinh",
    "foreach_sqrt",
    "foreach_sub_list",
    "foreach_sub_list_v2",
    "foreach_sub_scalar",
    "foreach_sub_scalar_list",
    "foreach_sub_scalar_v2",
    "foreach_tan",
    "foreach_tanh",
    "foreach_zero_inplace",
    "frac",
    "fused_causal_conv1d",
    "fused_cross_entropy_loss_with_max_sum",
    "fused_infer_attention_score",
    "fused_infer_attention_score_v2",
    "fused_infer_attention_score_v3",
    "fused_infer_attention_score_v4",
    "fused_infer_attention_score_v5",
    "fused_linear_cross_entropy_loss_grad",
    "fused_linear_online_max_sum",
    "fused_matmul",
    "fused_quant_matmul",
    "fused_quant_matmul_weight_nz",
    "fused_sgd",
    "gru",
    "gru_backward",
    "gather",
    "gather_pa_kv_cache",
    "gather_v2",
    "gather_v3",
    "gcd",
    "geglu",
    "geglu_backward",
    "geglu_v3",
    "geglu_v3_backward",
    "ge_scalar",
    "ge_tensor",
    "gelu",
    "gelu_backward",
    "gelu_backward_v2",
    "gelu_mul",
    "gelu_quant",
    "gelu_v2",
    "gemma_rms_norm",
    "ger",
    "glu",
    "glu_backward",
    "grid_sampler2d",
    "grid_sampler2d_backward",
    "grid_sampler3d",
    "grid_sampler3d_backward",
    "group_norm",
    "group_norm_backward",
    "group_norm_silu",
    "group_norm_silu_v2",
    "group_norm_swish",
    "group_norm_swish_grad",
    "group_quant",
    "grouped_dynamic_block_quant",
    "grouped_dynamic_block_quant_v2",
    "grouped_dynamic_mx_quant",
    "grouped_dynamic_mx_quant_v2",
    "grouped_dynamic_mx_quant_with_dual_axis",
    "grouped_matmul",
    "grouped_matmul_add",
    "grouped_matmul_add_v2",
    "grouped_matmul_finalize_routing",
    "grouped_matmul_finalize_routing_v2",
    "grouped_matmul_finalize_routing_v3",
    "grouped_matmul_finalize_routing_weight_nz",
    "grouped_matmul_finalize_routing_weight_nz_v2",
    "grouped_matmul_swiglu_quant",
    "grouped_matmul_swiglu_quant_v2",
    "grouped_matmul_swiglu_quant_weight_nz",
    "grouped_matmul_swiglu_quant_weight_nz_v2",
    "grouped_matmul_v2",
    "grouped_matmul_v3",
    "grouped_matmul_v4",
    "grouped_matmul_v5",
    "grouped_matmul_weight_nz",
    "grouped_quant_max",
    "gt_scalar",
    "gt_tensor",
    "hardshrink",
    "hardshrink_backward",
    "hardsigmoid",
    "hardsigmoid_backward",
    "hardswish",
    "hardswish_backward",
    "hardswish_backward_v2",
    "hardtanh",
    "hardtanh_backward",
    "heaviside",
    "histc",
    "im2col",
    "im2col_backward",
    "incre_flash_attention",
    "incre_flash_attention_v2",
    "incre_flash_attention_v3",
    "incre_flash_attention_v4",
    "index",
    "index_add",
    "index_add_v2",
    "index_copy",
    "index_fill",
    "index_fill_tensor",
    "index_put_impl",
    "index_select",
    "inplace_acos",
    "inplace_acosh",
    "inplace_add",
    "inplace_add_relu",
    "inplace_add_rms_norm",
    "inplace_add_v3",
    "inplace_addbmm",
    "inplace_addcdiv",
    "inplace_addcmul",
    "inplace_addmm",
    "inplace_addr",
    "inplace_adds",
    "inplace_asin",
    "inplace_asinh",
    "inplace_atan",
    "inplace_atan2",
    "inplace_atanh",
    "inplace_baddbmm",
    "inplace_bernoulli",
    "inplace_bernoulli_tensor",
    "inplace_bitwise_and_scalar",
    "inplace_bitwise_and_tensor",
    "inplace_bitwise_or_scalar",
    "inplace_bitwise_or_tensor",
    "inplace_bitwise_xor_scalar",
    "inplace_bitwise_xor_tensor",
    "inplace_ceil",
    "inplace_celu",
    "inplace_clamp_max",
    "inplace_clamp_max_tensor",
    "inplace_clamp_min_tensor",
    "inplace_copy",
    "inplace_cos",
    "inplace_cosh",
    "inplace_cumprod",
    "inplace_div",
    "inplace_div_mod",
    "inplace_div_mods",
    "inplace_divs",
    "inplace_elu",
    "inplace_eq_scalar",
    "inplace_eq_tensor",
    "inplace_erf",
    "inplace_erfc",
    "inplace_erfinv",
    "inplace_exp",
    "inplace_exp2",
    "inplace_expm1",
    "inplace_fill_diagonal",
    "inplace_fill_scalar",
    "inplace_fill_tensor",
    "inplace_floor",
    "inplace_floor_divide",
    "inplace_floor_divides",
    "inplace_fmod_scalar",
    "inplace_fmod_tensor",
    "inplace_frac",
    "inplace_fused_causal_conv1d",
    "inplace_ge_scalar",
    "inplace_ge_tensor",
    "inplace_gt_scalar",
    "inplace_gt_tensor",
    "inplace_hardsigmoid",
    "inplace_hardswish",
    "inplace_hardtanh",
    "inplace_index_copy",
    "inplace_index_fill",
    "inplace_index_fill_tensor",
    "inplace_le_scalar",
    "inplace_le_tensor",
    "inplace_leaky_relu",
    "inplace_lerp",
    "inplace_lerps",
    "inplace_log",
    "inplace_log10",
    "inplace_log1p",
    "inplace_log2",
    "inplace_logical_and",
    "inplace_logical_not",
    "inplace_logical_or",
    "inplace_lt_scalar",
    "inplace_lt_tensor",
    "inplace_masked_fill_scalar",
    "inplace_masked_fill_tensor",
    "inplace_masked_scatter",
    "inplace_mish",
    "inplace_mul",
    "inplace_muls",
    "inplace_nan_to_num",
    "inplace_ne_scalar",
    "inplace_ne_tensor",
    "inplace_neg",
    "inplace_normal",
    "inplace_normal_tensor",
    "inplace_one",
    "inplace_pow_tensor_scalar",
    "inplace_pow_tensor_tensor",
    "inplace_put",
    "inplace_quant_scatter",
    "inplace_quant_scatter_v2",
    "inplace_rrelu_with_noise",
    "inplace_random",
    "inplace_random_tensor",
    "inplace_random_without_from_to",
    "inplace_random_without_from_to_tensor",
    "inplace_reciprocal",
    "inplace_relu",
    "inplace_remainder_tensor_scalar",
    "inplace_remainder_tensor_tensor",
    "inplace_renorm",
    "inplace_round",
    "inplace_round_decimals",
    "inplace_rsqrt",
    "inplace_scatter",
    "inplace_scatter_reduce",
    "inplace_scatter_update",
    "inplace_scatter_value",
    "inplace_sigmoid",
    "inplace_sin",
    "inplace_sinc",
    "inplace_sinh",
    "inplace_sqrt",
    "inplace_sub",
    "inplace_subs",
    "inplace_tan",
    "inplace_tanh",
    "inplace_threshold",
    "inplace_tril",
    "inplace_triu",
    "inplace_trunc",
    "inplace_uniform",
    "inplace_uniform_tensor",
    "inplace_xlogy_scalar_other",
    "inplace_xlogy_tensor",
    "inplace_zero",
    "interleave_rope",
    "inverse",
    "isclose",
    "isfinite",
    "isin_scalar_tensor",
    "isin_tensor_scalar",
    "isinf",
    "isneginf",
    "isposinf",
    "kl_div",
    "kl_div_backward",
    "kl_div_target_backward",
    "kthvalue",
    "kv_quant_sparse_flash_attention",
    "kv_quant_sparse_flash_attention_v2",
    "kv_rms_norm_rope_cache",
    "kv_rms_norm_rope_cache_v2",
    "l1_loss",
    "l1_loss_backward",
    "lstm",
    "layer_norm",
    "layer_norm_backward",
    "layer_norm_quant",
    "layer_norm_with_impl_mode",
    "le_scalar",
    "le_tensor",
    "leaky_relu",
    "leaky_relu_backward",
    "left_shift",
    "left_shifts",
    "lerp",
    "lerps",
    "less_scalar",
    "lightning_indexer",
    "linalg_cholesky",
    "linalg_cross",
    "linalg_qr",
    "linalg_vector_norm",
    "linspace",
    "log",
    "log10",
    "log1p",
    "log2",
    "logaddexp",
    "logaddexp2",
    "log_sigmoid",
    "log_sigmoid_backward",
    "log_sigmoid_forward",
    "log_softmax",
    "log_softmax_backward",
    "logspace",
    "logsumexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "logit",
    "logit_grad",
    "lstm_backward",
    "lt_scalar",
    "lt_tensor",
    "masked_scale",
    "masked_softmax_with_rel_pos_bias",
    "matmul",
    "matmul_all_reduce",
    "matmul_all_reduce_v2",
    "matmul_reduce_scatter",
    "matmul_reduce_scatter_v2",
    "matmul_weight_nz",
    "max",
    "max_dim",
    "max_pool",
    "max_pool2d_with_indices",
    "max_pool2d_with_indices_backward",
    "max_pool2d_with_mask",
    "max_pool2d_with_mask_backward",
    "max_pool3d_with_argmax",
    "max_pool3d_with_argmax_backward",
    "max_unpool2d",
    "max_unpool3d",
    "maximum",
    "mean",
    "median",
    "median_dim",
    "mhc_post",
    "mhc_pre",
    "mhc_pre_v2",
    "min",
    "min_dim",
    "minimum",
    "mish",
    "mish_backward",
    "mla_prolog",
    "mla_prolog_v2_weight_nz",
    "mla_prolog_v3_weight_nz",
    "mm",
    "moe_compute_expert_tokens",
    "moe_distribute_combine_v2",
    "moe_distribute_combine_v3",
    "moe_distribute_dispatch_v2",
    "moe_distribute_dispatch_v3",
    "moe_finalize_routing",
    "moe_finalize_routing_v2",
    "moe_finalize_routing_v2_grad",
    "moe_finalize_routing_v3",
    "moe_finalize_routing_v4",
    "moe_gating_top_k",
    "moe_gating_top_k_backward",
    "moe_gating_top_k_softmax",
    "moe_gating_top_k_softmax_v2",
    "moe_gating_top_k_v2",
    "moe_init_routing",
    "moe_init_routing_quant",
    "moe_init_routing_quant_v2",
    "moe_init_routing_v2",
    "moe_init_routing_v2_grad",
    "moe_init_routing_v3",
    "moe_re_routing",
    "moe_token_permute",
    "moe_token_permute_grad",
    "moe_token_permute_with_ep",
    "moe_token_permute_with_ep_grad",
    "moe_token_permute_with_routing_map",
    "moe_token_permute_with_routing_map_grad",
    "moe_token_unpermute",
    "moe_token_unpermute_grad",
    "moe_token_unpermute_with_ep",
    "moe_token_unpermute_with_ep_grad",
    "moe_token_unpermute_with_routing_map",
    "moe_token_unpermute_with_routing_map_grad",
    "mse_loss",
    "mse_loss_backward",
    "mul",
    "muls",
    "multilabel_margin_loss",
    "multinomial",
    "multinomial_tensor",
    "mv",
    "mx_to_block_mx_quant",
    "nll_loss",
    "nll_loss2d",
    "nll_loss2d_backward",
    "nll_loss_backward",
    "nanmedian",
    "nanmedian_dim",
    "nan_to_num",
    "ne_scalar",
    "ne_tensor",
    "neg",
    "nonzero",
    "nonzero_v2",
    "norm",
    "normal_float_float",
    "normal_float_tensor",
    "normal_tensor_float",
    "normal_tensor_tensor",
    "npu_format_cast",
    "nsa_compress",
    "nsa_compress_attention",
    "nsa_compress_attention_infer",
    "nsa_compress_grad",
    "nsa_compress_with_cache",
    "nsa_selected_attention",
    "nsa_selected_attention_grad",
    "nsa_selected_attention_infer",
    "pdist",
    "permute",
    "polar",
    "pow_scalar_tensor",
    "pow_tensor_scalar",
    "pow_tensor_tensor",
    "prelu",
    "prelu_backward",
    "prod_dim",
    "prompt_flash_attention",
    "prompt_flash_attention_v2",
    "prompt_flash_attention_v3",
    "qkv_rms_norm_rope_cache",
    "quant_batch_matmul_inplace_add",
    "quant_grouped_matmul_dequant",
    "quant_grouped_matmul_dequant_weight_nz",
    "quant_grouped_matmul_inplace_add",
    "quant_lightning_indexer",
    "quant_matmul_all_reduce",
    "quant_matmul_all_reduce_v2",
    "quant_matmul_all_reduce_v3",
    "quant_matmul_dequant",
    "quant_matmul_reduce_sum_weight_nz",
    "quant_matmul_v3",
    "quant_matmul_v4",
    "quant_matmul_v5",
    "quant_matmul_weight_nz",
    "quant_max",
    "quantize",
    "rrelu_with_noise",
    "randperm",
    "range",
    "real",
    "reciprocal",
    "recurrent_gated_delta_rule",
    "reduce_nansum",
    "reduce_sum",
    "reflection_pad1d",
    "reflection_pad1d_backward",
    "reflection_pad2d",
    "reflection_pad2d_backward",
    "reflection_pad3d",
    "reflection_pad3d_backward",
    "relu",
    "remainder_scalar_tensor",
    "remainder_tensor_scalar",
    "remainder_tensor_tensor",
    "renorm",
    "repeat",
    "repeat_interleave",
    "repeat_interleave_grad",
    "repeat_interleave_int",
    "repeat_interleave_int_with_dim",
    "repeat_interleave_tensor",
    "repeat_interleave_with_dim",
    "replication_pad1d",
    "replication_pad1d_backward",
    "replication_pad2d",
    "replication_pad2d_backward",
    "replication_pad3d",
    "replication_pad3d_backward",
    "rfft1d",
    "right_shift",
    "ring_attention_update",
    "ring_attention_update_v2",
    "rms_norm",
    "rms_norm_dynamic_mx_quant",
    "rms_norm_dynamic_quant",
    "rms_norm_grad",
    "rms_norm_grad_quant",
    "rms_norm_quant",
    "rms_norm_quant_v3",
    "roll",
    "rope_with_sin_cos_cache",
    "rope_with_sin_cos_cache_v2",
    "rotary_position_embedding",
    "rotary_position_embedding_grad",
    "rotary_position_embedding_v2",
    "rotate_quant",
    "round",
    "round_decimals",
    "rsqrt",
    "rsub",
    "rsubs",
    "s_where",
    "scaled_masked_softmax",
    "scatter",
    "scatter_add",
    "scatter_list",
    "scatter_nd_update",
    "scatter_pa_cache",
    "scatter_pa_kv_cache",
    "scatter_reduce",
    "scatter_value",
    "searchsorted",
    "searchsorteds",
    "sigmoid",
    "sigmoid_backward",
    "sign",
    "signbit",
    "silu",
    "silu_backward",
    "sim_thread_exponential",
    "sin",
    "sinc",
    "sinh",
    "slice",
    "slogdet",
    "smooth_l1_loss",
    "smooth_l1_loss_backward",
    "soft_margin_loss",
    "soft_margin_loss_backward",
    "softmax",
    "softmax_backward",
    "softmax_cross_entropy_with_logits",
    "softplus",
    "softplus_backward",
    "softshrink",
    "softshrink_backward",
    "sort",
    "sparse_flash_attention",
    "sparse_flash_attention_v2",
    "split_with_size",
    "sqrt",
    "stack",
    "std",
    "std_mean_correction",
    "stft",
    "sub",
    "subs",
    "sum",
    "svd",
    "swiglu",
    "swiglu_grad",
    "swiglu_quant",
    "swiglu_quant_v2",
    "swiglu_backward_mx_quant_with_dual_axis",
    "swiglu_group",
    "swiglu_group_grad",
    "swiglu_group_quant",
    "swiglu_group_quant_grad",
    "swiglu_mx_quant",
    "swiglu_mx_quant_with_dual_axis",
    "swish",
    "take",
    "tan",
    "tanh",
    "tanh_backward",
    "thnn_fused_lstm_cell",
    "thnn_fused_lstm_cell_backward",
    "threshold",
    "threshold_backward",
    "top_k_top_p_sample",
    "top_k_top_p_sample_v2",
    "topk",
    "trace",
    "trans_matmul_weight",
    "trans_quant_param_v2",
    "trans_quant_param_v3",
    "transform_bias_rescale_qkv",
    "transpose_batch_matmul",
    "transpose_batch_matmul_weight_nz",
    "transpose_quant_batch_matmul",
    "transpose_quant_batch_matmul_weight_nz",
    "triangular_solve",
    "tril",
    "triu",
    "trunc",
    "unfold_grad",
    "unique",
    "unique2",
    "unique_consecutive",
    "unique_dim",
    "upsample_bicubic2d",
    "upsample_bicubic2d_aa",
    "upsample_bicubic2d_aa_grad",
    "upsample_bicubic2d_backward",
    "upsample_bilinear2d",
    "upsample_bilinear2d_aa",
    "upsample_bilinear2d_aa_backward",
    "upsample_bilinear2d_backward",
    "upsample_bilinear2d_backward_v2",
    "upsample_linear1d",
    "upsample_linear1d_backward",
    "upsample_nearest1d",
    "upsample_nearest1d_backward",
    "upsample_nearest1d_v2",
    "upsample_nearest2d",
    "upsample_nearest2d_backward",
    "upsample_nearest2d_v2",
    "upsample_nearest3d",
    "upsample_nearest3d_backward",
    "upsample_nearest_exact1d",
    "upsample_nearest_exact1d_backward",
    "upsample_nearest_exact2d",
    "upsample_nearest_exact2d_backward",
    "upsample_nearest_exact3d",
    "upsample_nearest_exact3d_backward",
    "upsample_trilinear3d",
    "upsample_trilinear3d_backward",
    "var_correction",
    "var_mean",
    "weight_quant_batch_matmul_nz",
    "weight_quant_batch_matmul_v2",
    "weight_quant_batch_matmul_v3",
    "weight_quant_matmul_all_reduce",
    "weight_quant_preprocess",
    "xlogy_scalar_other",
    "xlogy_scalar_self",
    "xlogy_tensor",
]

def abs(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The absolute value of each element, which for a complex number is real. Returns out."
def acos(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The arccosine of each element. Returns out."
def acosh(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The inverse hyperbolic cosine of each element. Returns out."
def adaptive_avg_pool2d(x: ArrayLike, output_size: Ints | Int, *, out: Writable | None = None) -> Array:
    "The means of windows that cover the last two axes, `outputSize` of them along each. Returns out."
def adaptive_avg_pool2d_backward(grad_output: ArrayLike, x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The gradient of AdaptiveAvgPool2d. Returns out."
def adaptive_avg_pool3d(x: ArrayLike, output_size: Ints | Int, *, out: Writable | None = None) -> Array:
    "The means of windows that cover the last three axes, `outputSize` of them along each. Returns out."
def adaptive_avg_pool3d_backward(grad_output: ArrayLike, x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The gradient of AdaptiveAvgPool3d. Returns out."
def adaptive_max_pool2d(x: ArrayLike, output_size: Ints | Int, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The maxima of windows that cover the last two axes, `outputSize` of them along each, and their places. Returns output_out, indices_out."
def adaptive_max_pool2d_backward(grad_output: ArrayLike, x: ArrayLike, indices: ArrayLike, *, out: Writable | None = None) -> Array:
    "The gradient of AdaptiveMaxPool2d. Returns grad_input."
def adaptive_max_pool3d(x: ArrayLike, output_size: Ints | Int, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The maxima of windows that cover the last three axes, `outputSize` of them along each, and their places. Returns output_out, indices_out."
def adaptive_max_pool3d_backward(grad_output: ArrayLike, x: ArrayLike, indices: ArrayLike, *, out: Writable | None = None) -> Array:
    "The gradient of AdaptiveMaxPool3d. Returns grad_input."
def add(x: ArrayLike, other: ArrayLike, alpha: Scalar = 1, *, out: Writable | None = None) -> Array:
    "self + alpha * other. Returns out."
def add_layer_norm(x1: ArrayLike, x2: ArrayLike, gamma: ArrayLike, beta: ArrayLike, bias: ArrayLike | None = None, epsilon: Float = 1e-05, additional_output: Bool = False, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "LayerNorm of `x1 + x2 + biasOptional` over the axes of `gamma`. Only `additionalOutput` has `xOut` written. Returns y_out, mean_out, rstd_out, x_out."
def add_layer_norm_grad(dy: ArrayLike, x1: ArrayLike, x2: ArrayLike, rstd: ArrayLike, mean: ArrayLike, gamma: ArrayLike, dsum: ArrayLike | None = None, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "The gradients of AddLayerNorm's sum, to which `dsumOptional` is added, and of its `gamma` and `beta`. Returns dx_out, dgamma_out, dbeta_out."
def add_layer_norm_quant(x1: ArrayLike, x2: ArrayLike, gamma: ArrayLike, beta: ArrayLike, bias: ArrayLike | None = None, scales1: ArrayLike | None = None, scales2: ArrayLike | None = None, zero_points1: ArrayLike | None = None, zero_points2: ArrayLike | None = None, quant_mode: str = "dynamic", epsilon: Float = 1e-05, additional_output: Bool = False, div_mode: Bool = True, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array, Array]:
    "AddLayerNorm, quantised once, or twice if there is a `scales2Optional`. Returns y1_out, y2_out, x_out, out_scales1_out, out_scales2_out."
def add_layer_norm_quant_v2(x1: ArrayLike, x2: ArrayLike, gamma: ArrayLike, beta: ArrayLike, bias: ArrayLike | None = None, scales1: ArrayLike | None = None, scales2: ArrayLike | None = None, zero_points1: ArrayLike | None = None, zero_points2: ArrayLike | None = None, quant_mode: str = "dynamic", epsilon: Float = 1e-05, additional_output: Bool = False, div_mode: Bool = True, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array, Array, Array]:
    "AddLayerNormQuant, with the normalised values too, and a form for one scale, whose `gamma` is [1, N]. Returns y1_out, y2_out, x_out, layernorm_res, out_scales1_out, out_scales2_out."
def add_lora(y: Writable, x: ArrayLike, weight_b: ArrayLike, indices: ArrayLike, weight_a: ArrayLike | None = None, layer_idx: Int = 0, scale: Float = 0.001, y_offset: Int = 0, y_slice_size: Int = -1, *, out: Writable | None = None) -> tuple[Array, Array]:
    "Adds `weightB[i, layerIdx] @ weightA[i, layerIdx] @ x[row] * scale` to each row of `y`, from `yOffset` on. Returns y, out."
def add_relu(x: ArrayLike, other: ArrayLike, alpha: Scalar = 1, *, out: Writable | None = None) -> Array:
    "Relu of `self + alpha * other`. Returns out."
def add_rms_norm(x1: ArrayLike, x2: ArrayLike, gamma: ArrayLike, epsilon: Float = 1e-06, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "RmsNorm of `x1 + x2`, which is written to `xOut` too. Returns y_out, rstd_out, x_out."
def add_rms_norm_cast(x1: ArrayLike, x2: ArrayLike, gamma: ArrayLike, epsilon: Float = 1e-06, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "AddRmsNorm, with its result as FLOAT too. On the A2 and the A3, `y1Out` has just the digits of `y2Out`. Returns y1_out, y2_out, rstd_out, x_out."
def add_rms_norm_dynamic_mx_quant(x1: ArrayLike, x2: ArrayLike, gamma: ArrayLike, beta: ArrayLike | None = None, epsilon: Float = 1e-06, scale_alg: ScaleAlgorithm = "OCP", round_mode: str | None = None, dst_type: DTypeNumber = "FLOAT4_E2M1", output_rstd: Bool = False, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "RmsNormDynamicMxQuant of `x1 + x2`, which is written to `xOut` too. Returns y_out, x_out, mxscale_out, rstd_out."
def add_rms_norm_dynamic_quant(x1: ArrayLike, x2: ArrayLike, gamma: ArrayLike, smooth_scale1: ArrayLike | None = None, smooth_scale2: ArrayLike | None = None, epsilon: Float = 1e-06, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array, Array]:
    "AddRmsNorm over the last axis, then DynamicQuant, and that once more if there are two smoothing scales. Returns y1_out, y2_out, x_out, scale1_out, scale2_out."
def add_rms_norm_dynamic_quant_v2(x1: ArrayLike, x2: ArrayLike, gamma: ArrayLike, smooth_scale1: ArrayLike | None = None, smooth_scale2: ArrayLike | None = None, beta: ArrayLike | None = None, epsilon: Float = 1e-06, output_mask: Sequence[Bool] | None = None, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array, Array]:
    "AddRmsNormDynamicQuant with a `betaOptional`, and an `outputMask` that says which of the two results to make. Returns y1_out, y2_out, x_out, scale1_out, scale2_out."
def add_rms_norm_quant(x1: ArrayLike, x2: ArrayLike, gamma: ArrayLike, scales1: ArrayLike, scales2: ArrayLike | None = None, zero_points1: ArrayLike | None = None, zero_points2: ArrayLike | None = None, axis: Int = -1, epsilon: Float = 1e-06, div_mode: Bool = True, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "AddRmsNorm, then `y / scales1 + zeroPoints1Optional`, rounded with ties to even and clamped. Returns y1_out, y2_out, x_out."
def add_rms_norm_quant_v2(x1: ArrayLike, x2: ArrayLike, gamma: ArrayLike, scales1: ArrayLike, scales2: ArrayLike | None = None, zero_points1: ArrayLike | None = None, zero_points2: ArrayLike | None = None, beta: ArrayLike | None = None, axis: Int = -1, epsilon: Float = 1e-06, div_mode: Bool = True, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "AddRmsNormQuant with a `betaOptional` that is added before the scales. `rmsNormOut` has the values without it. Returns y1_out, y2_out, x_out, rms_norm_out."
def add_v3(x: Scalar, other: ArrayLike, alpha: Scalar = 1, *, out: Writable | None = None) -> Array:
    "The scalar self, plus alpha * other. Returns out."
def addbmm(x: ArrayLike, batch1: ArrayLike, batch2: ArrayLike, beta: Scalar = 1, alpha: Scalar = 1, cube_math_type: CubeMathType = "KEEP_DTYPE", *, out: Writable | None = None) -> Array:
    "`beta * self + alpha * (batch1 @ batch2).sum(0)`. A batch of one broadcasts. Returns out."
def addcdiv(x: ArrayLike, tensor1: ArrayLike, tensor2: ArrayLike, value: Scalar = 1, *, out: Writable | None = None) -> Array:
    "self + value * (tensor1 / tensor2). Returns out."
def addcmul(x: ArrayLike, tensor1: ArrayLike, tensor2: ArrayLike, value: Scalar = 1, *, out: Writable | None = None) -> Array:
    "self + value * tensor1 * tensor2. Returns out."
def addmm(x: ArrayLike, mat1: ArrayLike, mat2: ArrayLike, beta: Scalar = 1, alpha: Scalar = 1, cube_math_type: CubeMathType = "KEEP_DTYPE", *, out: Writable | None = None) -> Array:
    "`beta * self + alpha * (mat1 @ mat2)`, for two matrices. Returns out."
def addmm_weight_nz(x: ArrayLike, mat1: ArrayLike, mat2: ArrayLike, beta: Scalar = 1, alpha: Scalar = 1, cube_math_type: CubeMathType = "KEEP_DTYPE", *, out: Writable | None = None) -> Array:
    "`aclnnAddmm` with `mat2` in FRACTAL_NZ. Returns out."
def addmv(x: ArrayLike, mat: ArrayLike, vec: ArrayLike, alpha: Scalar = 1, beta: Scalar = 1, cube_math_type: CubeMathType = "KEEP_DTYPE", *, out: Writable | None = None) -> Array:
    "`beta * self + alpha * (mat @ vec)`, for a matrix and a vector. `alpha` comes before `beta` here. Returns out."
def addr(x: ArrayLike, vec1: ArrayLike, vec2: ArrayLike, beta: Scalar | None = None, alpha: Scalar | None = None, *, out: Writable | None = None) -> Array:
    "`beta * self + alpha * outer(vec1, vec2)`. Returns out."
def adds(x: ArrayLike, other: Scalar, alpha: Scalar = 1, *, out: Writable | None = None) -> Array:
    "self + alpha * other, a scalar. Returns out."
def advance_step(input_tokens: Writable, sampled_token_ids: ArrayLike, input_positions: Writable, seq_lens: Writable, slot_mapping: Writable, block_tables: ArrayLike, num_seqs: Int, num_queries: Int, block_size: Int) -> tuple[Array, Array, Array, Array]:
    "Gives each of the first `numQueries` sequences its sampled token, its old length as its position, and a slot. Returns input_tokens, input_positions, seq_lens, slot_mapping."
def advance_step_v2(input_tokens: Writable, sampled_token_ids: ArrayLike, input_positions: Writable, seq_lens: Writable, slot_mapping: Writable, block_tables: ArrayLike, spec_token: ArrayLike | None = None, accepted_num: ArrayLike | None = None, *, num_seqs: Int, num_queries: Int, block_size: Int) -> tuple[Array, Array, Array, Array]:
    "AdvanceStep for speculative decoding, where a sequence has one token and then its row of `specToken`. Returns input_tokens, input_positions, seq_lens, slot_mapping."
def affine_grid(theta: ArrayLike, size: Ints, align_corners: Bool = False, *, out: Writable | None = None) -> Array:
    "A grid for a sampler: `theta` times (x, y, 1), or (x, y, z, 1), for each element of images of `size`. Returns out."
def all(x: ArrayLike, dim: Ints | Int = (), keepdim: Bool = False, *, out: Writable | None = None) -> Array:
    "Whether no element is zero along `dim`, or at all if that is empty. Returns out."
def all_gather_matmul(x1: ArrayLike, x2: ArrayLike, bias: ArrayLike | None = None, *, group: str, gather_index: Int = 0, comm_turn: Int = 0, stream_mode: Int = 1, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The rows of `x1` from all of a communicator's ranks, in `gatherOut`, and their product with `x2`, plus `bias`. Returns output, gather_out."
def all_gather_matmul_v2(x1: ArrayLike, x2: ArrayLike, bias: ArrayLike | None = None, x1_scale: ArrayLike | None = None, x2_scale: ArrayLike | None = None, quant_scale: ArrayLike | None = None, block_size: Int = 0, *, group: str, gather_index: Int = 0, comm_turn: Int = 0, stream_mode: Int = 1, group_size: Int = 0, comm_mode: str = "aiv", out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "AllGatherMatmul, with scales and a choice of the engine that communicates. Returns output, gather_out, amax_out."
def amax(x: ArrayLike, dim: Ints | Int = (), keepdim: Bool = False, *, out: Writable | None = None) -> Array:
    "The largest elements along `dim`, or of all if that is empty. Returns out."
def amin(x: ArrayLike, dim: Ints | Int = (), keepdim: Bool = False, *, out: Writable | None = None) -> Array:
    "The smallest elements along `dim`, or of all if that is empty. Returns out."
def aminmax(x: ArrayLike, dim: Ints | Int, keepdim: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The smallest and the largest elements along `dim`. Returns min_out, max_out."
def aminmax_all(x: ArrayLike, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The smallest and the largest of all elements. Returns min_out, max_out."
def aminmax_dim(x: ArrayLike, dim: Int, keepdim: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The smallest and the largest elements along the axis `dim`. Returns min_out, max_out."
def amp_update_scale(current_scale: ArrayLike, growth_tracker: ArrayLike, found_inf: ArrayLike, growth_factor: Float = 2, backoff_factor: Float = 0.5, growth_interval: Int = 2000, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Shrinks a loss scale after an overflow, and grows it after `growthInterval` steps without one. Returns updated_scale, updated_growth_tracker."
def angle_v2(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The angle of each element in the complex plane: for a real one, pi if it is negative and else 0. Returns out."
def anti_mx_quant(x: ArrayLike, mxscale: ArrayLike, axis: Int = -1, dst_type: DTypeNumber = "BF16", *, out: Writable | None = None) -> Array:
    "The reverse of DynamicMxQuant, for blocks of 32 along the last axis. Only the 950 has a kernel. Returns y."
def any(x: ArrayLike, dim: Ints | Int = (), keepdim: Bool = False, *, out: Writable | None = None) -> Array:
    "Whether some element is not zero along `dim`, or at all if that is empty. Returns out."
def apply_adam_w_v2(var: Writable, m: Writable, v: Writable, max_grad_norm: Writable | None, grad: ArrayLike, step: ArrayLike, lr: Float, beta1: Float = 0.9, beta2: Float = 0.999, weight_decay: Float = 0.01, eps: Float = 1e-08, amsgrad: Bool = False, maximize: Bool = False) -> tuple[Array, Array, Array, Array]:
    "One step of AdamW, in place. `step` counts those that came before. Returns var, m, v, max_grad_norm."
def apply_rotary_pos_emb(query: Writable, key: Writable, cos: ArrayLike, sin: ArrayLike, layout: RotaryLayout = "BSND") -> tuple[Array, Array]:
    "ApplyRotaryPosEmbV2 with the mode \"half\". Returns query, key."
def apply_rotary_pos_emb_v2(query: Writable, key: Writable, cos: ArrayLike, sin: ArrayLike, layout: RotaryLayout = "BSND", rotary_mode: str | None = "half") -> tuple[Array, Array]:
    "RotaryPositionEmbedding of queries and keys, in place. Only as much of each head as `cos` covers is rotated. Returns query, key."
def apply_top_k_top_p(logits: ArrayLike, p: ArrayLike | None = None, k: ArrayLike | None = None, *, out: Writable | None = None) -> Array:
    "Each row of `logits`, with minus infinity for all but its `k` largest, and then for the unlikeliest `1 - p`. Returns out."
def arange(start: Scalar, end: Scalar, step: Scalar = 1, *, out: Writable | None = None) -> Array:
    "The numbers from `start` up to `end`, which is left out, `step` apart. Returns out."
def argmax(x: ArrayLike, dim: Int, keepdim: Bool = False, *, out: Writable | None = None) -> Array:
    "The index of the first largest element along `dim`, or of the first NaN. Returns out."
def argmin(x: ArrayLike, dim: Int, keepdim: Bool = False, *, out: Writable | None = None) -> Array:
    "The index of the first smallest element along `dim`, or of the first NaN. Returns out."
def argsort(x: ArrayLike, dim: Int = -1, descending: Bool = False, *, out: Writable | None = None) -> Array:
    "The indices that would sort the elements along `dim`. Returns out."
def ascend_anti_quant(x: ArrayLike, scale: ArrayLike, offset: ArrayLike | None = None, dst_type: DTypeNumber = "FLOAT16", sqrt_mode: Bool = False, *, out: Writable | None = None) -> Array:
    "`(x + offset) * scale`, worked out in FLOAT. With `sqrtMode`, the scale is squared. Returns y."
def ascend_quant(x: ArrayLike, scale: ArrayLike, offset: ArrayLike | None = None, sqrt_mode: Bool = False, round_mode: str | None = "round", dst_type: DTypeNumber = "INT8", *, out: Writable | None = None) -> Array:
    "AscendQuantV3 along the last axis, for the chips before the 950. Returns y."
def ascend_quant_v3(x: ArrayLike, scale: ArrayLike, offset: ArrayLike | None = None, sqrt_mode: Bool = False, round_mode: str | None = "round", dst_type: DTypeNumber = "INT8", axis: Int = -1, *, out: Writable | None = None) -> Array:
    "`x * scale + offset`, rounded and clamped. With `sqrtMode`, `x` is multiplied by `scale` twice. Returns y."
def asin(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The arcsine of each element. Returns out."
def asinh(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The inverse hyperbolic sine of each element. Returns out."
def atan(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The arctangent of each element. Returns out."
def atan2(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "The angle of the point (other, self), from -pi to pi. Returns out."
def atanh(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The inverse hyperbolic tangent of each element. Returns out."
def attention_update(lse: Arrays, local_out: Arrays, update_type: UpdateType = "WITHOUT_LSE", *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The mean of the rows of `localOut`, weighted by `exp(lse)`. With `updateType` 1, also the weights' log-sum-exp. Returns out, lse_out."
def avg_pool2d(x: ArrayLike, kernel_size: Ints | Int, strides: Ints | Int = (), paddings: Ints | Int = (0,), ceil_mode: Bool = False, count_include_pad: Bool = True, divisor_override: Int = 0, cube_math_type: CubeMathType = "KEEP_DTYPE", *, out: Writable | None = None) -> Array:
    "The mean of each window over the last two axes. Returns out."
def avg_pool2d_backward(grad_output: ArrayLike, x: ArrayLike, kernel_size: Ints | Int, stride: Ints | Int | None = None, padding: Ints | Int = (0,), ceil_mode: Bool = False, count_include_pad: Bool = True, divisor_override: Int = 0, cube_math_type: CubeMathType = "KEEP_DTYPE", *, out: Writable | None = None) -> Array:
    "The gradient of AvgPool2d. Returns grad_input."
def avg_pool3d(x: ArrayLike, kernel_size: Ints | Int, stride: Ints | Int = (), padding: Ints | Int = (0,), ceil_mode: Bool = False, count_include_pad: Bool = True, divisor_override: Int = 0, *, out: Writable | None = None) -> Array:
    "The mean of each window over the last three axes. Returns out."
def avg_pool3d_backward(grad_output: ArrayLike, x: ArrayLike, kernel_size: Ints | Int, stride: Ints | Int = (), padding: Ints | Int = (0,), ceil_mode: Bool = False, count_include_pad: Bool = True, divisor_override: Int = 0, *, out: Writable | None = None) -> Array:
    "The gradient of AvgPool3d. Returns output."
def baddbmm(x: ArrayLike, batch1: ArrayLike, batch2: ArrayLike, beta: Scalar = 1, alpha: Scalar = 1, cube_math_type: CubeMathType = "KEEP_DTYPE", *, out: Writable | None = None) -> Array:
    "`beta * self + alpha * (batch1 @ batch2)`, for two batches of matrices. Returns out."
def batch_matmul(x: ArrayLike, mat2: ArrayLike, cube_math_type: CubeMathType = "KEEP_DTYPE", *, out: Writable | None = None) -> Array:
    "The products of two batches of matrices. A batch of one broadcasts. Returns out."
def batch_matmul_weight_nz(x: ArrayLike, mat2: ArrayLike, cube_math_type: CubeMathType = "KEEP_DTYPE", *, out: Writable | None = None) -> Array:
    "`aclnnBatchMatMul` with `mat2` in FRACTAL_NZ. Returns out."
def batch_norm(x: ArrayLike, weight: ArrayLike | None = None, bias: ArrayLike | None = None, running_mean: Writable | None = None, running_var: Writable | None = None, training: Bool = False, momentum: Float = 0.1, eps: Float = 1e-05, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array, Array]:
    "Brings each channel to mean 0 and variance 1, and applies its weight and bias. Returns running_mean, running_var, output, save_mean, save_invstd."
def batch_norm_backward(grad_out: ArrayLike, x: ArrayLike, weight: ArrayLike | None = None, running_mean: ArrayLike | None = None, running_var: ArrayLike | None = None, save_mean: ArrayLike | None = None, save_invstd: ArrayLike | None = None, training: Bool = False, eps: Float = 1e-05, output_mask: Sequence[Bool] = (True, True, True), *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "The gradients of BatchNorm's input, weight and bias: those that `outputMask` asks for. Returns grad_input, grad_weight, grad_bias."
def batch_norm_elemt(x: ArrayLike, weight: ArrayLike | None = None, bias: ArrayLike | None = None, *, mean: ArrayLike, invstd: ArrayLike, eps: Float = 1e-05, out: Writable | None = None) -> Array:
    "`(input - mean) * invstd * weight + bias`, by channel. Returns output."
def batch_norm_elemt_backward(grad_out: ArrayLike, x: ArrayLike, mean: ArrayLike, invstd: ArrayLike, weight: ArrayLike | None = None, *, sum_dy: ArrayLike, sum_dy_xmu: ArrayLike, counter: ArrayLike, out: Writable | None = None) -> Array:
    "The gradient of BatchNorm's input, from BatchNormReduceBackward's sums and the counts of all parts. Returns grad_input."
def batch_norm_gather_stats_with_counts(x: ArrayLike, mean: ArrayLike, invstd: ArrayLike, running_mean: Writable | None = None, running_var: Writable | None = None, momentum: Float = 0.1, eps: Float = 1e-05, *, counts: ArrayLike, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "Joins the BatchNormStats of several parts of a batch, a row for each, and moves the running statistics. Returns running_mean, running_var, mean_all, invstd_all."
def batch_norm_reduce(x: ArrayLike, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Each channel's sum, and its sum of squares. `sum` must be contiguous. Returns sum, square_sum."
def batch_norm_reduce_backward(grad_out: ArrayLike, x: ArrayLike, mean: ArrayLike, invstd: ArrayLike, weight: ArrayLike | None = None, input_g: Bool = True, weight_g: Bool = True, bias_g: Bool = True, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "Each channel's sums for BatchNormElemtBackward, and the gradients of its weight and bias. Returns sum_dy, sum_dy_xmu, grad_weight, grad_bias."
def batch_norm_stats(x: ArrayLike, eps: Float = 1e-05, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Each channel's mean, and `1 / sqrt(variance + eps)`. Returns mean, invstd."
def bernoulli(x: ArrayLike, prob: Scalar = 0.5, *, seed: Int, offset: Int = 0, out: Writable | None = None) -> Array:
    "For each element of `self`, 1 with the probability `prob`, and otherwise 0. Returns out."
def bernoulli_tensor(x: ArrayLike, prob: ArrayLike, seed: Int, offset: Int = 0, *, out: Writable | None = None) -> Array:
    "For each element of `self`, 1 with its own probability, and otherwise 0. Returns out."
def binary_cross_entropy(x: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None, reduction: Reduction = "MEAN", *, out: Writable | None = None) -> Array:
    "`-weight * (target * log(self) + (1 - target) * log(1 - self))` of each element, or their mean or sum. Returns out."
def binary_cross_entropy_backward(grad_output: ArrayLike, x: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None, reduction: Reduction = "MEAN", *, out: Writable | None = None) -> Array:
    "The gradient of BinaryCrossEntropy. Returns out."
def binary_cross_entropy_with_logits(x: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None, pos_weight: ArrayLike | None = None, reduction: Reduction = "MEAN", *, out: Writable | None = None) -> Array:
    "BinaryCrossEntropy of `sigmoid(self)`, in which `posWeightOptional` weighs the term of the target. Returns out."
def binary_cross_entropy_with_logits_backward(grad_output: ArrayLike, x: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None, pos_weight: ArrayLike | None = None, reduction: Reduction = "MEAN", *, out: Writable | None = None) -> Array:
    "The gradient of BinaryCrossEntropyWithLogits. Returns out."
def bincount(x: ArrayLike, weights: ArrayLike | None = None, *, minlength: Int, out: Writable | None = None) -> Array:
    "How often each number from 0 on occurs in the vector `self`, or the sum of its `weights`. Returns out."
def bitwise_and_scalar(x: ArrayLike, other: Scalar, *, out: Writable | None = None) -> Array:
    "The bitwise AND of self and other, a scalar. Returns out."
def bitwise_and_tensor(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "The bitwise AND of self and other. Returns out."
def bitwise_not(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "Flips every bit of each integer, or negates each boolean. Returns out."
def bitwise_or_scalar(x: ArrayLike, other: Scalar, *, out: Writable | None = None) -> Array:
    "The bitwise OR of self and other, a scalar. Returns out."
def bitwise_or_tensor(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "The bitwise OR of self and other. Returns out."
def bitwise_xor_scalar(x: ArrayLike, other: Scalar, *, out: Writable | None = None) -> Array:
    "The bitwise XOR of self and other, a scalar. Returns out."
def bitwise_xor_tensor(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "The bitwise XOR of self and other. Returns out."
def block_sparse_attention(query: ArrayLike, key: ArrayLike, value: ArrayLike, block_sparse_mask: ArrayLike | None = None, atten_mask: ArrayLike | None = None, block_shape: Ints | None = None, actual_seq_lengths: Ints | None = None, actual_seq_lengths_kv: Ints | None = None, block_table: ArrayLike | None = None, q_input_layout: str = "TND", kv_input_layout: str = "TND", num_key_value_heads: Int = 1, mask_type: Int = 0, scale_value: Float = 1, inner_precise: AttentionPrecision = "HIGH_PRECISION", block_size: Int = 0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, softmax_lse_flag: Int = 0, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Attention over the pairs of blocks for which `blockSparseMask`, by sequence and head, is not 0. Returns attention_out, softmax_lse."
def block_sparse_attention_grad(dout: ArrayLike, query: ArrayLike, key: ArrayLike, value: ArrayLike, attention_out: ArrayLike, softmax_lse: ArrayLike, block_sparse_mask: ArrayLike, atten_mask: ArrayLike | None = None, *, block_shape: Ints, actual_seq_lengths: Ints | None = None, actual_seq_lengths_kv: Ints | None = None, q_input_layout: str = "TND", kv_input_layout: str = "TND", num_key_value_heads: Int = 1, mask_type: Int = 0, scale_value: Float = 1, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "The gradients of `aclnnBlockSparseAttention`. The 950's limits are taken to be the A2's, with BSND too. Returns dq, dk, dv."
def bucketize(x: ArrayLike, boundaries: ArrayLike, out_int32: Bool = False, right: Bool = False, *, out: Writable | None = None) -> Array:
    "For each element, how many of the ascending `boundaries` lie below it, or with `right` not above it. Returns out."
def cat(tensors: Arrays, dim: Int = 0, *, out: Writable | None = None) -> Array:
    "Joins the tensors along the axis `dim`, in their common dtype. Returns out."
def cdist(x1: ArrayLike, x2: ArrayLike, p: Float = 2, compute_mode: DistanceMode = "DO_NOT_USE_MM", *, out: Writable | None = None) -> Array:
    "The p-norm distance from each row of `x1` to each row of `x2`. Their batches broadcast. Returns out."
def cdist_backward(grad: ArrayLike, x1: ArrayLike, x2: ArrayLike, cdist: ArrayLike, p: Float = 2, *, out: Writable | None = None) -> Array:
    "The gradient of `aclnnCdist` for `x1`, which must have the whole batch. Returns out."
def ceil(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "Rounds each element up to a whole number. Returns out."
def celu(x: ArrayLike, alpha: Scalar = 1, *, out: Writable | None = None) -> Array:
    "Each positive element, and `alpha * (exp(x / alpha) - 1)` of any other. Returns out."
def channel_shuffle(x: ArrayLike, groups: Int, *, out: Writable | None = None) -> Array:
    "Cuts the second axis into `groups`, and takes a channel from each in turn. Returns out."
def chunk_cat(tensors: Arrays, dim: Int, num_chunks: Int, *, out: Writable | None = None) -> Array:
    "Cuts each tensor into `numChunks` along its first axis, padded with zeros. Row `i` joins every chunk `i`. Returns out."
def chunk_gated_delta_rule(query: ArrayLike, key: ArrayLike, value: ArrayLike, beta: ArrayLike, initial_state: ArrayLike, actual_seq_lengths: ArrayLike, g: ArrayLike | None = None, scale_value: Float = 1.0, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Linear attention for whole sequences, by the gated delta rule. Returns out, final_state."
def clamp(x: ArrayLike, min: Scalar | None = None, max: Scalar | None = None, *, out: Writable | None = None) -> Array:
    "self, kept between two scalars. Returns out."
def clamp_max(x: ArrayLike, max: Scalar, *, out: Writable | None = None) -> Array:
    "self, lowered to at most a scalar. Returns out."
def clamp_max_tensor(x: ArrayLike, max: ArrayLike, *, out: Writable | None = None) -> Array:
    "self, lowered to at most a tensor. Returns out."
def clamp_min(x: ArrayLike, min: Scalar, *, out: Writable | None = None) -> Array:
    "self, raised to at least a scalar. Returns out."
def clamp_min_tensor(x: ArrayLike, min: ArrayLike, *, out: Writable | None = None) -> Array:
    "self, raised to at least a tensor. Returns out."
def clamp_tensor(x: ArrayLike, min: ArrayLike | None = None, max: ArrayLike | None = None, *, out: Writable | None = None) -> Array:
    "self, kept between two tensors. Returns out."
def clipped_swiglu(x: ArrayLike, group_index: ArrayLike | None = None, dim: Int = -1, alpha: Float = 1.702, limit: Float = 7.0, bias: Float = 1.0, interleaved: Bool = True, *, out: Writable | None = None) -> Array:
    "`a * sigmoid(alpha * a) * (b + bias)`, where `a` is at most `limit`, and `b` at most that in magnitude. Returns out."
def clipped_swiglu_grad(grad_y: ArrayLike, x: ArrayLike, group_index: ArrayLike | None = None, dim: Int = -1, alpha: Float = 1.702, limit: Float = 7.0, bias: Float = 1.0, interleaved: Bool = True, *, out: Writable | None = None) -> Array:
    "The gradient of `aclnnClippedSwiglu`. Rows beyond the sum of `groupIndexOptional` get zeros. Returns grad_x_out."
def clipped_swiglu_v2(x: ArrayLike, group_index: ArrayLike | None = None, dim: Int = -1, alpha: Float = 1.702, limit: Float = 7.0, bias: Float = 1.0, interleaved: Bool = True, clamp_mode: ClampMode = "BEFORE_SILU", *, out: Writable | None = None) -> Array:
    "`aclnnClippedSwiglu` on the 950, or with `clampMode` 1 `min(silu(a), limit)` times the clamped `b`. Returns out."
def complex(real: ArrayLike, imag: ArrayLike, *, out: Writable | None = None) -> Array:
    "real + imag * i. Returns out."
def constant_pad_nd(x: ArrayLike, pad: Ints, value: Scalar = 0, *, out: Writable | None = None) -> Array:
    "Pads the last axes with `value`. `pad` holds pairs from the last axis backwards, and a negative amount crops. Returns out."
def conv_depthwise2d(x: ArrayLike, weight: ArrayLike, kernel_size: Ints | Int | None = None, bias: ArrayLike | None = None, stride: Ints | Int = (1, 1), padding: Ints | Int = (0, 0), dilation: Ints | Int = (1, 1), cube_math_type: CubeMathType = "KEEP_DTYPE", *, out: Writable | None = None) -> Array:
    "Convolution over two axes, with a group for each channel of `self`. All tensors have one dtype. Returns out."
def conv_tbc(x: ArrayLike, weight: ArrayLike, bias: ArrayLike, pad: Int = 0, cube_math_type: CubeMathType = "KEEP_DTYPE", *, out: Writable | None = None) -> Array:
    "Convolution of (time, batch, channel) with a weight of (tap, input channel, output channel). Returns output."
def conv_tbc_backward(x: ArrayLike, input: ArrayLike, weight: ArrayLike, bias: ArrayLike, pad: Int = 0, cube_math_type: CubeMathType = "KEEP_DTYPE", *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "The gradients of ConvTbc's input, weight and bias. `self` is that of its result. Returns grad_input, grad_weight, grad_bias."
def convert_weight_to_int4_pack(weight: ArrayLike, *, out: Writable | None = None) -> Array:
    "Packs the low 4 bits of each INT32, or the FLOAT4_E2M1 code of each FLOAT, from the low bits of a byte on. Returns weight_int4_pack."
def convolution(x: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None, stride: Ints | Int | None = None, padding: Ints | Int | None = None, dilation: Ints | Int | None = None, transposed: Bool = False, output_padding: Ints | Int | None = None, groups: Int = 1, cube_math_type: CubeMathType = "KEEP_DTYPE", *, out: Writable | None = None) -> Array:
    "A convolution over one, two or three axes, or its transpose, with groups, dilation and a bias. Returns output."
def convolution_backward(grad_output: ArrayLike, x: ArrayLike, weight: ArrayLike, bias_sizes: Ints | Int | None = None, stride: Ints | Int | None = None, padding: Ints | Int | None = None, dilation: Ints | Int | None = None, transposed: Bool = False, output_padding: Ints | Int | None = None, groups: Int = 1, output_mask: Sequence[Bool] = (True, True, True), cube_math_type: CubeMathType = "KEEP_DTYPE", *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "The gradients of Convolution's input, weight and bias. Those that `outputMask` leaves out are not written. Returns grad_input, grad_weight, grad_bias."
def cos(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The cosine of each element. Returns out."
def cosh(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The hyperbolic cosine of each element. Returns out."
def ctc_loss(log_probs: ArrayLike, targets: ArrayLike, input_lengths: Ints, target_lengths: Ints, blank: Int = 0, zero_infinity: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The connectionist temporal classification loss of each sample in `logProbs` [T, N, C]. Returns neg_log_likelihood_out, log_alpha_out."
def ctc_loss_backward(grad_out: ArrayLike, log_probs: ArrayLike, targets: ArrayLike, input_lengths: Ints, target_lengths: Ints, neg_log_likelihood: ArrayLike, log_alpha: ArrayLike, blank: Int = 0, zero_infinity: Bool = False, *, out: Writable | None = None) -> Array:
    "The gradient of CtcLoss, as PyTorch defines it: that by the logits of which `logProbs` is the LogSoftmax. Returns out."
def cummax(x: ArrayLike, dim: Int, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The largest element so far along `dim`, and the last index at which it stands. Returns values_out, indices_out."
def cummin(x: ArrayLike, dim: Int, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The smallest element so far along `dim`, and the last index at which it stands. Returns values_out, indices_out."
def cumprod(x: ArrayLike, dim: Scalar, dtype: DTypeLike = "DT_UNDEFINED", *, out: Writable | None = None) -> Array:
    "The running products along `dim`, after converting the elements to `dtype`. Returns out."
def cumsum(x: ArrayLike, dim: Int, dtype: DTypeLike | None = None, *, out: Writable | None = None) -> Array:
    "The running sums along `dim`, after converting the elements to `dtype`. Returns out."
def deep_norm(x: ArrayLike, gx: ArrayLike, beta: ArrayLike, gamma: ArrayLike, alpha: Float = 0.3, epsilon: Float = 1e-06, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "LayerNorm of `alpha * x + gx` over the axes of `gamma`, which leave at least one. Returns mean_out, rstd_out, y_out."
def deep_norm_grad(dy: ArrayLike, x: ArrayLike, gx: ArrayLike, gamma: ArrayLike, mean: ArrayLike, rstd: ArrayLike, alpha: Float = 0.3, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "The gradients of DeepNorm's `x`, `gx`, `beta` and `gamma`. Returns dx_out, dgx_out, dbeta_out, dgamma_out."
def dequant_bias(x: ArrayLike, weight_scale: ArrayLike, activate_scale: ArrayLike | None = None, bias: ArrayLike | None = None, output_dtype: DTypeNumber = "FLOAT16", *, out: Writable | None = None) -> Array:
    "A matrix of sums, times a `weightScale` for each column and an `activateScaleOptional` for each row. Returns out."
def dequant_rope_quant_kvcache(x: ArrayLike, cos: ArrayLike, sin: ArrayLike, k_cache: Writable, v_cache: Writable, indices: ArrayLike, scale_k: ArrayLike, scale_v: ArrayLike, offset_k: ArrayLike | None = None, offset_v: ArrayLike | None = None, weight_scale: ArrayLike | None = None, activation_scale: ArrayLike | None = None, bias: ArrayLike | None = None, *, size_splits: Ints, quant_mode: str | None = "static", layout: str | None = "BSND", kv_output: Bool = False, cache_mode: str | None = "contiguous", out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array, Array]:
    "Splits the last axis of `x` by `sizeSplits`, rotates queries and keys by halves, and fills two INT8 caches. Returns k_cache, v_cache, q_out, k_out, v_out."
def dequant_swiglu_quant(x: ArrayLike, weight_scale: ArrayLike | None = None, activation_scale: ArrayLike | None = None, bias: ArrayLike | None = None, quant_scale: ArrayLike | None = None, quant_offset: ArrayLike | None = None, group_index: ArrayLike | None = None, activate_left: Bool = False, quant_mode: str | None = None, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Scales INT32 sums by column and row, takes SwiGLU of each row, and quantises it to INT8. Returns y_out, scale_out."
def dequant_swiglu_quant_v2(x: ArrayLike, weight_scale: ArrayLike | None = None, activation_scale: ArrayLike | None = None, bias: ArrayLike | None = None, quant_scale: ArrayLike | None = None, quant_offset: ArrayLike | None = None, group_index: ArrayLike | None = None, activate_left: Bool = False, quant_mode: str | None = None, dst_type: DTypeNumber = "INT8", round_mode: str | None = None, activate_dim: Int = -1, swiglu_mode: SwigluMode = "PLAIN", clamp_limit: Float = 7.0, glu_alpha: Float = 1.702, glu_bias: Float = 1.0, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "`aclnnDequantSwigluQuant` with the variants of SwiGLU, and on the 950 with narrow floats and along any axis. Returns y_out, scale_out."
def div(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "self / other. Returns out."
def div_mod(x: ArrayLike, other: ArrayLike, mode: DivisionMode = "NONE", *, out: Writable | None = None) -> Array:
    "self / other, rounded as `mode` says. Returns out."
def div_mods(x: ArrayLike, other: Scalar, mode: DivisionMode = "NONE", *, out: Writable | None = None) -> Array:
    "self / other, a scalar, rounded as `mode` says. Returns out."
def divs(x: ArrayLike, other: Scalar, *, out: Writable | None = None) -> Array:
    "self / other, a scalar. Returns out."
def dot(x: ArrayLike, tensor: ArrayLike, *, out: Writable | None = None) -> Array:
    "The inner product of two vectors. Returns out."
def dropout(x: ArrayLike, p: Float = 0.5, train: Bool = True, *, seed: Int, offset: Int = 0, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "DropoutGenMask and DropoutDoMask in one call. Returns out, mask_out."
def dropout_backward(grad_output: ArrayLike, mask: ArrayLike, scale: Float, *, out: Writable | None = None) -> Array:
    "The gradient of Dropout: DropoutDoMask, with `scale` for `1 / (1 - prob)`. Returns out."
def dropout_do_mask(x: ArrayLike, mask: ArrayLike, prob: Float, *, out: Writable | None = None) -> Array:
    "Zeroes what a mask drops, and divides the rest by `1 - prob`, rounded to the dtype of `self`. Returns out."
def dropout_gen_mask(shape: Ints, prob: Float, seed: Int, offset: Int = 0, *, out: Writable | None = None) -> Array:
    "A mask that drops each element of a shape with the probability `prob`. Returns out."
def dropout_gen_mask_v2(shape: Ints, prob: Float, seed: Int, offset: Int = 0, prob_data_type: DTypeLike = "FLOAT", *, out: Writable | None = None) -> Array:
    "As DropoutGenMask, but A2 and A3 round `prob` to `probDataType`. Returns out."
def dropout_gen_mask_v2_tensor(shape: Ints, prob: Float, seed_tensor: ArrayLike | None = None, offset_tensor: ArrayLike | None = None, offset: Int = 0, prob_data_type: DTypeLike = "FLOAT", *, out: Writable | None = None) -> Array:
    "DropoutGenMaskV2, with its seed and offset in tensors. Returns out."
def dropout_v3(x: ArrayLike, noise_shape: ArrayLike | None = None, p: Float = 0.5, *, seed: Int, offset: Int = 0, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Zeroes each element with the probability `p`, divides the rest by `1 - p`, and gives the mask too. Returns out, mask_out."
def dropout_v3_grad(grad_y: ArrayLike, mask: ArrayLike, scale: Float, *, out: Writable | None = None) -> Array:
    "The gradient of DropoutV3: zeroes what the mask drops, and multiplies the rest by `scale`. Returns grad_x."
def dual_level_quant_matmul_weight_nz(x1: ArrayLike, x2: ArrayLike, x1_level0_scale: ArrayLike, x2_level0_scale: ArrayLike, x1_level1_scale: ArrayLike, x2_level1_scale: ArrayLike, bias: ArrayLike | None = None, transpose_x1: Bool = False, transpose_x2: Bool = True, level0_group_size: Int = 512, level1_group_size: Int = 32, *, out: Writable | None = None) -> Array:
    "`x1 @ x2.T + bias` of FLOAT4_E2M1, with a FLOAT scale for each 512 elements and a FLOAT8_E8M0 one for each 32. Returns out."
def dynamic_block_mx_quant(x: ArrayLike, round_mode: str | None = None, dst_type: DTypeNumber = "FLOAT4_E2M1", scale_alg: ScaleAlgorithm = "OCP", dst_type_max: Float = 0, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "DynamicMxQuantV2 in blocks of 32 by 32, so that the same codes serve a matrix and its transposition. Returns y_out, scale1_out, scale2_out."
def dynamic_block_quant(x: ArrayLike, min_scale: Float = 0, round_mode: str | None = None, dst_type: DTypeNumber = "FLOAT8_E5M2", row_block_size: Int = 1, col_block_size: Int = 128, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Divides each tile of the last two axes by the scale that maps its largest magnitude to the largest code. Returns y_out, scale_out."
def dynamic_block_quant_v2(x: ArrayLike, min_scale: Float = 0, round_mode: str | None = None, dst_type: DTypeNumber = "FLOAT8_E5M2", row_block_size: Int = 1, col_block_size: Int = 128, dst_type_max: Float = 0, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "DynamicBlockQuant, where a `dstTypeMax` of 15, 56 or 224 stands for the largest code of HIFLOAT8. Returns y_out, scale_out."
def dynamic_dual_level_mx_quant(x: ArrayLike, smooth_scale: ArrayLike | None = None, round_mode: str | None = None, level0_block_size: Int = 512, level1_block_size: Int = 32, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "Scales each 512 elements of a row of `x * smoothScaleOptional` to at most 6, and then does DynamicMxQuant. Returns y_out, level0_scale_out, level1_scale_out."
def dynamic_mx_quant(x: ArrayLike, axis: Int = -1, round_mode: str | None = None, dst_type: DTypeNumber = "FLOAT4_E2M1", block_size: Int = 32, scale_alg: ScaleAlgorithm = "OCP", *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Divides each `blocksize` elements along `axis` by a power of two, and rounds them to an 8- or a 4-bit float. Returns y_out, mxscale_out."
def dynamic_mx_quant_v2(x: ArrayLike, axis: Int = -1, round_mode: str | None = None, dst_type: DTypeNumber = "FLOAT4_E2M1", block_size: Int = 32, scale_alg: ScaleAlgorithm = "OCP", dst_type_max: Float = 0, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "DynamicMxQuant, where a `dstTypeMax` from 6 to 12 stands for the largest code if `scaleAlg` is 2. Returns y_out, mxscale_out."
def dynamic_mx_quant_v3(x: ArrayLike, axis: Int = -1, round_mode: str | None = None, dst_type: DTypeNumber = "FLOAT4_E2M1", block_size: Int = 32, scale_alg: ScaleAlgorithm = "OCP", dst_type_max: Float = 0, max_low_bound: Float = 0, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "DynamicMxQuantV2, where with a `scaleAlg` of 1 a largest magnitude other than 0 counts as `maxLowBound` at least. Returns y_out, mxscale_out."
def dynamic_mx_quant_with_dual_axis(x: ArrayLike, round_mode: str | None = None, dst_type: DTypeNumber = "FLOAT4_E2M1", scale_alg: ScaleAlgorithm = "OCP", *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "DynamicMxQuant in blocks of 32, once along the last axis and once along the one before it. Returns y1_out, mxscale1_out, y2_out, mxscale2_out."
def dynamic_mx_quant_with_dual_axis_v2(x: ArrayLike, round_mode: str | None = None, dst_type: DTypeNumber = "FLOAT4_E2M1", scale_alg: ScaleAlgorithm = "OCP", dst_type_max: Float = 0, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "DynamicMxQuantWithDualAxis with the `dstTypeMax` of DynamicMxQuantV2. Returns y1_out, mxscale1_out, y2_out, mxscale2_out."
def dynamic_quant(x: ArrayLike, smooth_scales: ArrayLike | None = None, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Divides each row of `x * smoothScalesOptional` by the scale that maps its largest magnitude to the largest code. Returns y_out, scale_out."
def dynamic_quant_v2(x: ArrayLike, smooth_scales: ArrayLike | None = None, group_index: ArrayLike | None = None, dst_type: DTypeNumber = "INT8", *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "DynamicQuant with a row of smoothing scales for each expert, whose rows end at its `groupIndexOptional`. Returns y_out, scale_out, offset_out."
def dynamic_quant_v3(x: ArrayLike, smooth_scales: ArrayLike | None = None, group_index: ArrayLike | None = None, dst_type: DTypeNumber = "INT8", is_symmetrical: Bool = True, quant_mode: str = "pertoken", *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "DynamicQuantV2 for the 950, with a scale \"pertoken\", \"pertensor\" or \"perchannel\". Returns y_out, scale_out, offset_out."
def dynamic_quant_v4(x: ArrayLike, smooth_scales: ArrayLike | None = None, group_index: ArrayLike | None = None, dst_type: DTypeNumber = "INT8", is_symmetrical: Bool = True, quant_mode: str = "pertoken", dst_type_max: Float = 0, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "DynamicQuantV3, where a `dstTypeMax` other than 0 stands for the largest code of HIFLOAT8. Returns y_out, scale_out, offset_out."
def einsum(tensors: Arrays, equation: str, *, out: Writable | None = None) -> Array:
    "The product of two tensors by the equation `a,b->ab` or `abcd,abced->abce`, in any letters. Returns output."
def elu(x: ArrayLike, alpha: Scalar = 1, scale: Scalar = 1, input_scale: Scalar = 1, *, out: Writable | None = None) -> Array:
    "`scale * x` where `x` is positive, and `scale * alpha * (exp(inputScale * x) - 1)` elsewhere. Returns out."
def elu_backward(grad_output: ArrayLike, alpha: Scalar = 1, scale: Scalar = 1, input_scale: Scalar = 1, is_result: Bool = False, *, self_or_result: ArrayLike, out: Writable | None = None) -> Array:
    "The gradient of Elu, from its input, or with `isResult` from its result. Returns grad_input."
def embedding_bag(weight: ArrayLike, indices: ArrayLike, offsets: ArrayLike, scale_grad_by_freq: Bool = False, mode: BagMode = "SUM", sparse: Bool = False, per_sample_weights: ArrayLike | None = None, include_last_offset: Bool = False, padding_idx: Int = -1, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "The sum (`mode` 0), the mean (1) or the maximum of the rows that each bag of `indices` names. Returns output, offset2bag, bag_size, max_indices."
def embedding_dense_backward(grad: ArrayLike, indices: ArrayLike, num_weights: Int, padding_idx: Int = 18446744073709551615, scale_grad_by_freq: Bool = False, *, out: Writable | None = None) -> Array:
    "The gradient of Embedding's table: each row is the sum of the rows of `grad` whose index names it. Returns out."
def embedding_renorm(x: Writable, indices: ArrayLike, max_norm: Float, norm_type: Float = 2.0) -> Array:
    "Scales each row of the table that `indices` names down to a `normType`-norm of at most `maxNorm`. Returns x."
def eq_scalar(x: ArrayLike, other: Scalar, *, out: Writable | None = None) -> Array:
    "Whether self == other, a scalar. Returns out."
def eq_tensor(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "Whether self == other. Returns out."
def equal(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "Whether the two tensors have one shape and equal elements. `out` has shape [1]. Returns out."
def erf(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The error function of each element. Returns out."
def erfc(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "`1 - erf(x)`, accurate for large `x`, of each element. Returns out."
def erfinv(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The inverse error function of each element. Returns out."
def exp(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The exponential of each element. Returns out."
def exp2(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "Two to the power of each element. Returns out."
def expand(x: ArrayLike, size: Ints, *, out: Writable | None = None) -> Array:
    "Copies `self`, broadcast to the shape `size`. Returns out."
def expm1(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "`exp(x) - 1`, accurate near zero, of each element. Returns out."
def eye(n: Int, m: Int | None = None, *, out: Writable | None = None) -> Array:
    "A matrix of `n` rows and `m` columns, with 1 on its diagonal and 0 elsewhere. Returns out."
def ffn(x: ArrayLike, weight1: ArrayLike, weight2: ArrayLike, expert_tokens: Ints | None = None, bias1: ArrayLike | None = None, bias2: ArrayLike | None = None, scale: ArrayLike | None = None, offset: ArrayLike | None = None, deq_scale1: ArrayLike | None = None, deq_scale2: ArrayLike | None = None, antiquant_scale1: ArrayLike | None = None, antiquant_scale2: ArrayLike | None = None, antiquant_offset1: ArrayLike | None = None, antiquant_offset2: ArrayLike | None = None, *, activation: str, inner_precise: InnerPrecise = "HIGH_PRECISION", out: Writable | None = None) -> Array:
    "`activation(x @ weight1 + bias1) @ weight2 + bias2`, where `expertTokens` gives each expert so many rows. Returns y."
def ffn_v2(x: ArrayLike, weight1: ArrayLike, weight2: ArrayLike, expert_tokens: Ints | None = None, bias1: ArrayLike | None = None, bias2: ArrayLike | None = None, scale: ArrayLike | None = None, offset: ArrayLike | None = None, deq_scale1: ArrayLike | None = None, deq_scale2: ArrayLike | None = None, antiquant_scale1: ArrayLike | None = None, antiquant_scale2: ArrayLike | None = None, antiquant_offset1: ArrayLike | None = None, antiquant_offset2: ArrayLike | None = None, *, activation: str, inner_precise: InnerPrecise = "HIGH_PRECISION", tokens_index_flag: Bool = False, out: Writable | None = None) -> Array:
    "`aclnnFFN`, where `tokensIndexFlag` lists the experts' ends. The 310P has it for one FLOAT16 expert. Returns y."
def ffn_v3(x: ArrayLike, weight1: ArrayLike, weight2: ArrayLike, expert_tokens: ArrayLike | None = None, bias1: ArrayLike | None = None, bias2: ArrayLike | None = None, scale: ArrayLike | None = None, offset: ArrayLike | None = None, deq_scale1: ArrayLike | None = None, deq_scale2: ArrayLike | None = None, antiquant_scale1: ArrayLike | None = None, antiquant_scale2: ArrayLike | None = None, antiquant_offset1: ArrayLike | None = None, antiquant_offset2: ArrayLike | None = None, *, activation: str, inner_precise: InnerPrecise = "HIGH_PRECISION", tokens_index_flag: Bool = False, out: Writable | None = None) -> Array:
    "`aclnnFFNV2`, with the experts' rows listed in a tensor. Returns y."
def fake_quant_per_channel_affine_cachemask(x: ArrayLike, scale: ArrayLike, zero_point: ArrayLike, axis: Int, quant_min: Int, quant_max: Int, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "As `aclnnFakeQuantPerTensorAffineCachemask`, with a scale and a zero point for each place along `axis`. Returns out, mask."
def fake_quant_per_tensor_affine_cachemask(x: ArrayLike, scale: ArrayLike, zero_point: ArrayLike, fake_quant_enabled: Float = 1, *, quant_min: Int, quant_max: Int, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Rounds `self / scale + zeroPoint` to an integer from `quantMin` to `quantMax`, and scales it back. Returns out, mask."
def fast_gelu(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "`x * sigmoid(1.702 * x)` of each element. It needs an A2 or a later chip. Returns out."
def fast_gelu_backward(grad_output: ArrayLike, x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The gradient of FastGelu. Returns grad_input."
def fast_layer_norm(x: ArrayLike, normalized_shape: Ints | Int, weight: ArrayLike | None = None, bias: ArrayLike | None = None, eps: Float = 1e-05, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "LayerNorm, always by the kernel that gives its statistics as FLOAT. Returns out, mean_out, rstd_out."
def fatrelu_mul(x: ArrayLike, threshold: ArrayLike, *, out: Writable | None = None) -> Array:
    "The first half of each row, with zeros for what is below `threshold`, times the second half. Returns out."
def flash_attention_score(query: ArrayLike, key: ArrayLike, value: ArrayLike, real_shift: ArrayLike | None = None, drop_mask: ArrayLike | None = None, padding_mask: ArrayLike | None = None, atten_mask: ArrayLike | None = None, prefix: Ints | None = None, scale_value: Float = 1.0, keep_prob: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, head_num: Int = 1, input_layout: str = "BSH", inner_precise: AttentionPrecision = "HIGH_PRECISION", sparse_mode: SparseMode = "DEFAULT", *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "Attention for training: `dropout(softmax((query @ key.T + pse) * scaleValue)) @ value`, where the mask is false. Returns softmax_max_out, softmax_sum_out, softmax_out_out, attention_out_out."
def flash_attention_score_grad(query: ArrayLike, key: ArrayLike, value: ArrayLike, dy: ArrayLike, pse_shift: ArrayLike | None = None, drop_mask: ArrayLike | None = None, padding_mask: ArrayLike | None = None, atten_mask: ArrayLike | None = None, softmax_max: ArrayLike | None = None, softmax_sum: ArrayLike | None = None, softmax_in: ArrayLike | None = None, attention_in: ArrayLike | None = None, prefix: Ints | None = None, scale_value: Float = 1.0, keep_prob: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, head_num: Int = 1, input_layout: str = "BSH", inner_precise: AttentionPrecision = "HIGH_PRECISION", sparse_mode: SparseMode = "DEFAULT", *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "The gradients of FlashAttentionScore's query, key and value, from its result and its two statistics. Returns dq_out, dk_out, dv_out, dpse_out."
def flash_attention_score_grad_v2(query: ArrayLike, key: ArrayLike, value: ArrayLike, dy: ArrayLike, pse_shift: ArrayLike | None = None, drop_mask: ArrayLike | None = None, padding_mask: ArrayLike | None = None, atten_mask: ArrayLike | None = None, softmax_max: ArrayLike | None = None, softmax_sum: ArrayLike | None = None, softmax_in: ArrayLike | None = None, attention_in: ArrayLike | None = None, prefix: Ints | None = None, q_start_idx: Ints | None = None, kv_start_idx: Ints | None = None, scale_value: Float = 1.0, keep_prob: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, head_num: Int = 1, input_layout: str = "BSH", inner_precise: AttentionPrecision = "HIGH_PRECISION", sparse_mode: SparseMode = "DEFAULT", pse_type: PseType = "OUTER_ADD_MUL", *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "As FlashAttentionScoreGrad, for FlashAttentionScoreV2. Returns dq_out, dk_out, dv_out, dpse_out."
def flash_attention_score_grad_v3(query: ArrayLike, key: ArrayLike, value: ArrayLike, dy: ArrayLike, pse_shift: ArrayLike | None = None, drop_mask: ArrayLike | None = None, padding_mask: ArrayLike | None = None, atten_mask: ArrayLike | None = None, softmax_max: ArrayLike | None = None, softmax_sum: ArrayLike | None = None, softmax_in: ArrayLike | None = None, attention_in: ArrayLike | None = None, sink_in: ArrayLike | None = None, prefix: Ints | None = None, q_start_idx: Ints | None = None, kv_start_idx: Ints | None = None, scale_value: Float = 1.0, keep_prob: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, head_num: Int = 1, input_layout: str = "BSH", inner_precise: AttentionPrecision = "HIGH_PRECISION", sparse_mode: SparseMode = "DEFAULT", pse_type: PseType = "OUTER_ADD_MUL", *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array, Array]:
    "As FlashAttentionScoreGrad, for FlashAttentionScoreV3, with the gradient of the sink. Returns dq_out, dk_out, dv_out, dpse_out, dsink_out."
def flash_attention_score_grad_v4(query: ArrayLike, key: ArrayLike, value: ArrayLike, dy: ArrayLike, pse_shift: ArrayLike | None = None, drop_mask: ArrayLike | None = None, padding_mask: ArrayLike | None = None, atten_mask: ArrayLike | None = None, softmax_max: ArrayLike | None = None, softmax_sum: ArrayLike | None = None, softmax_in: ArrayLike | None = None, attention_in: ArrayLike | None = None, sink_in: ArrayLike | None = None, query_rope: ArrayLike | None = None, key_rope: ArrayLike | None = None, d_scale_q: ArrayLike | None = None, d_scale_k: ArrayLike | None = None, d_scale_v: ArrayLike | None = None, d_scale_dy: ArrayLike | None = None, d_scale_o: ArrayLike | None = None, prefix: Ints | None = None, actual_seq_q_len: Ints | None = None, actual_seq_kv_len: Ints | None = None, q_start_idx: Ints | None = None, kv_start_idx: Ints | None = None, scale_value: Float = 1.0, keep_prob: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, head_num: Int = 1, input_layout: str = "BSH", softmax_in_layout: str = "", inner_precise: AttentionPrecision = "HIGH_PRECISION", sparse_mode: SparseMode = "DEFAULT", pse_type: PseType = "OUTER_ADD_MUL", seed: Int = 0, offset: Int = 0, out_dtype: AttentionDType = "FLOAT16", *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array, Array, Array, Array]:
    "As FlashAttentionScoreGradV3, for FlashAttentionScoreV4. Returns dq_out, dk_out, dv_out, dq_rope_out, dk_rope_out, dpse_out, dsink_out."
def flash_attention_score_v2(query: ArrayLike, key: ArrayLike, value: ArrayLike, real_shift: ArrayLike | None = None, drop_mask: ArrayLike | None = None, padding_mask: ArrayLike | None = None, atten_mask: ArrayLike | None = None, prefix: Ints | None = None, q_start_idx: Ints | None = None, kv_start_idx: Ints | None = None, scale_value: Float = 1.0, keep_prob: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, head_num: Int = 1, input_layout: str = "BSH", inner_precise: AttentionPrecision = "HIGH_PRECISION", sparse_mode: SparseMode = "DEFAULT", pse_type: PseType = "OUTER_ADD_MUL", *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "FlashAttentionScore, with more kinds of shift. Returns softmax_max_out, softmax_sum_out, softmax_out_out, attention_out_out."
def flash_attention_score_v3(query: ArrayLike, key: ArrayLike, value: ArrayLike, real_shift: ArrayLike | None = None, drop_mask: ArrayLike | None = None, padding_mask: ArrayLike | None = None, atten_mask: ArrayLike | None = None, sink: ArrayLike | None = None, prefix: Ints | None = None, q_start_idx: Ints | None = None, kv_start_idx: Ints | None = None, scale_value: Float = 1.0, keep_prob: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, head_num: Int = 1, input_layout: str = "BSH", inner_precise: AttentionPrecision = "HIGH_PRECISION", sparse_mode: SparseMode = "DEFAULT", pse_type: PseType = "OUTER_ADD_MUL", *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "FlashAttentionScoreV2, with a sink: for each head, one more score that has no value. Returns softmax_max_out, softmax_sum_out, softmax_out_out, attention_out_out."
def flash_attention_score_v4(query: ArrayLike, key: ArrayLike, value: ArrayLike, real_shift: ArrayLike | None = None, drop_mask: ArrayLike | None = None, padding_mask: ArrayLike | None = None, atten_mask: ArrayLike | None = None, query_rope: ArrayLike | None = None, key_rope: ArrayLike | None = None, d_scale_q: ArrayLike | None = None, d_scale_k: ArrayLike | None = None, d_scale_v: ArrayLike | None = None, sink: ArrayLike | None = None, prefix: Ints | None = None, actual_seq_q_len: Ints | None = None, actual_seq_kv_len: Ints | None = None, q_start_idx: Ints | None = None, kv_start_idx: Ints | None = None, scale_value: Float = 1.0, keep_prob: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, head_num: Int = 1, input_layout: str = "BSH", inner_precise: AttentionPrecision = "HIGH_PRECISION", sparse_mode: SparseMode = "DEFAULT", out_dtype: AttentionDType = "FLOAT16", pse_type: PseType = "OUTER_ADD_MUL", softmax_out_layout: str = "", seed: Int = 0, offset: Int = 0, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "FlashAttentionScoreV3 and FlashAttentionVarLenScoreV5 in one, with a seed and an offset for the 950's own dropout. Returns softmax_max_out, softmax_sum_out, softmax_out_out, attention_out_out."
def flash_attention_unpadding_score_grad(query: ArrayLike, key: ArrayLike, value: ArrayLike, dy: ArrayLike, pse_shift: ArrayLike | None = None, drop_mask: ArrayLike | None = None, padding_mask: ArrayLike | None = None, atten_mask: ArrayLike | None = None, softmax_max: ArrayLike | None = None, softmax_sum: ArrayLike | None = None, softmax_in: ArrayLike | None = None, attention_in: ArrayLike | None = None, prefix: Ints | None = None, actual_seq_q_len: Ints | None = None, actual_seq_kv_len: Ints | None = None, scale_value: Float = 1.0, keep_prob: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, head_num: Int = 1, input_layout: str = "TND", inner_precise: AttentionPrecision = "HIGH_PRECISION", sparse_mode: SparseMode = "DEFAULT", *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "As FlashAttentionScoreGrad, for FlashAttentionVarLenScore. Returns dq_out, dk_out, dv_out, dpse_out."
def flash_attention_unpadding_score_grad_v2(query: ArrayLike, key: ArrayLike, value: ArrayLike, dy: ArrayLike, pse_shift: ArrayLike | None = None, drop_mask: ArrayLike | None = None, padding_mask: ArrayLike | None = None, atten_mask: ArrayLike | None = None, softmax_max: ArrayLike | None = None, softmax_sum: ArrayLike | None = None, softmax_in: ArrayLike | None = None, attention_in: ArrayLike | None = None, prefix: Ints | None = None, actual_seq_q_len: Ints | None = None, actual_seq_kv_len: Ints | None = None, q_start_idx: Ints | None = None, kv_start_idx: Ints | None = None, scale_value: Float = 1.0, keep_prob: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, head_num: Int = 1, input_layout: str = "TND", inner_precise: AttentionPrecision = "HIGH_PRECISION", sparse_mode: SparseMode = "DEFAULT", pse_type: PseType = "OUTER_ADD_MUL", *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "As FlashAttentionScoreGrad, for FlashAttentionVarLenScoreV2. Returns dq_out, dk_out, dv_out, dpse_out."
def flash_attention_unpadding_score_grad_v3(query: ArrayLike, query_rope: ArrayLike | None = None, *, key: ArrayLike, key_rope: ArrayLike | None = None, value: ArrayLike, dy: ArrayLike, pse_shift: ArrayLike | None = None, drop_mask: ArrayLike | None = None, padding_mask: ArrayLike | None = None, atten_mask: ArrayLike | None = None, softmax_max: ArrayLike | None = None, softmax_sum: ArrayLike | None = None, softmax_in: ArrayLike | None = None, attention_in: ArrayLike | None = None, prefix: Ints | None = None, actual_seq_q_len: Ints | None = None, actual_seq_kv_len: Ints | None = None, q_start_idx: Ints | None = None, kv_start_idx: Ints | None = None, scale_value: Float = 1.0, keep_prob: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, head_num: Int = 1, input_layout: str = "TND", inner_precise: AttentionPrecision = "HIGH_PRECISION", sparse_mode: SparseMode = "DEFAULT", pse_type: PseType = "OUTER_ADD_MUL", out: tuple[Writable | None, Writable | None, Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array, Array, Array]:
    "As FlashAttentionScoreGrad, for FlashAttentionVarLenScoreV3. Returns dq_out, dq_rope_out, dk_out, dk_rope_out, dv_out, dpse_out."
def flash_attention_unpadding_score_grad_v4(query: ArrayLike, key: ArrayLike, value: ArrayLike, dy: ArrayLike, pse_shift: ArrayLike | None = None, drop_mask: ArrayLike | None = None, padding_mask: ArrayLike | None = None, atten_mask: ArrayLike | None = None, softmax_max: ArrayLike | None = None, softmax_sum: ArrayLike | None = None, softmax_in: ArrayLike | None = None, attention_in: ArrayLike | None = None, prefix: Ints | None = None, actual_seq_q_len: Ints | None = None, actual_seq_kv_len: Ints | None = None, scale_value: Float = 1.0, keep_prob: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, head_num: Int = 1, input_layout: str = "TND", inner_precise: AttentionPrecision = "HIGH_PRECISION", sparse_mode: SparseMode = "DEFAULT", softmax_in_layout: str = "", *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "As FlashAttentionScoreGrad, for FlashAttentionVarLenScoreV4. Returns dq_out, dk_out, dv_out, dpse_out."
def flash_attention_unpadding_score_grad_v5(query: ArrayLike, query_rope: ArrayLike | None = None, *, key: ArrayLike, key_rope: ArrayLike | None = None, value: ArrayLike, dy: ArrayLike, pse_shift: ArrayLike | None = None, drop_mask: ArrayLike | None = None, padding_mask: ArrayLike | None = None, atten_mask: ArrayLike | None = None, softmax_max: ArrayLike | None = None, softmax_sum: ArrayLike | None = None, softmax_in: ArrayLike | None = None, attention_in: ArrayLike | None = None, sink_in: ArrayLike | None = None, prefix: Ints | None = None, actual_seq_q_len: Ints | None = None, actual_seq_kv_len: Ints | None = None, q_start_idx: Ints | None = None, kv_start_idx: Ints | None = None, scale_value: Float = 1.0, keep_prob: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, head_num: Int = 1, input_layout: str = "TND", inner_precise: AttentionPrecision = "HIGH_PRECISION", sparse_mode: SparseMode = "DEFAULT", pse_type: PseType = "OUTER_ADD_MUL", softmax_in_layout: str = "", out: tuple[Writable | None, Writable | None, Writable | None, Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array, Array, Array, Array]:
    "As FlashAttentionScoreGrad, for FlashAttentionVarLenScoreV5. Returns dq_out, dq_rope_out, dk_out, dk_rope_out, dv_out, dpse_out, dsink_out."
def flash_attention_var_len_score(query: ArrayLike, key: ArrayLike, value: ArrayLike, real_shift: ArrayLike | None = None, drop_mask: ArrayLike | None = None, padding_mask: ArrayLike | None = None, atten_mask: ArrayLike | None = None, prefix: Ints | None = None, actual_seq_q_len: Ints | None = None, actual_seq_kv_len: Ints | None = None, scale_value: Float = 1.0, keep_prob: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, head_num: Int = 1, input_layout: str = "TND", inner_precise: AttentionPrecision = "HIGH_PRECISION", sparse_mode: SparseMode = "DEFAULT", *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "FlashAttentionScore for sequences that lie one after another, in the layout TND. Returns softmax_max_out, softmax_sum_out, softmax_out_out, attention_out_out."
def flash_attention_var_len_score_v2(query: ArrayLike, key: ArrayLike, value: ArrayLike, real_shift: ArrayLike | None = None, drop_mask: ArrayLike | None = None, padding_mask: ArrayLike | None = None, atten_mask: ArrayLike | None = None, prefix: Ints | None = None, actual_seq_q_len: Ints | None = None, actual_seq_kv_len: Ints | None = None, q_start_idx: Ints | None = None, kv_start_idx: Ints | None = None, scale_value: Float = 1.0, keep_prob: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, head_num: Int = 1, input_layout: str = "TND", inner_precise: AttentionPrecision = "HIGH_PRECISION", sparse_mode: SparseMode = "DEFAULT", pse_type: PseType = "OUTER_ADD_MUL", *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "FlashAttentionVarLenScore, with the kinds of shift of FlashAttentionScoreV2. Returns softmax_max_out, softmax_sum_out, softmax_out_out, attention_out_out."
def flash_attention_var_len_score_v3(query: ArrayLike, query_rope: ArrayLike | None = None, *, key: ArrayLike, key_rope: ArrayLike | None = None, value: ArrayLike, real_shift: ArrayLike | None = None, drop_mask: ArrayLike | None = None, padding_mask: ArrayLike | None = None, atten_mask: ArrayLike | None = None, prefix: Ints | None = None, actual_seq_q_len: Ints | None = None, actual_seq_kv_len: Ints | None = None, q_start_idx: Ints | None = None, kv_start_idx: Ints | None = None, scale_value: Float = 1.0, keep_prob: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, head_num: Int = 1, input_layout: str = "TND", inner_precise: AttentionPrecision = "HIGH_PRECISION", sparse_mode: SparseMode = "DEFAULT", pse_type: PseType = "OUTER_ADD_MUL", out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "FlashAttentionVarLenScoreV2, with rotary parts that lengthen each query and key. Returns softmax_max_out, softmax_sum_out, softmax_out_out, attention_out_out."
def flash_attention_var_len_score_v4(query: ArrayLike, key: ArrayLike, value: ArrayLike, real_shift: ArrayLike | None = None, drop_mask: ArrayLike | None = None, padding_mask: ArrayLike | None = None, atten_mask: ArrayLike | None = None, prefix: Ints | None = None, actual_seq_q_len: Ints | None = None, actual_seq_kv_len: Ints | None = None, scale_value: Float = 1.0, keep_prob: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, head_num: Int = 1, input_layout: str = "TND", inner_precise: AttentionPrecision = "HIGH_PRECISION", sparse_mode: SparseMode = "DEFAULT", softmax_out_layout: str = "", *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "FlashAttentionVarLenScore, whose statistics lie as [T, N, 8] if `softmaxOutLayout` is `same_as_input`. Returns softmax_max_out, softmax_sum_out, softmax_out_out, attention_out_out."
def flash_attention_var_len_score_v5(query: ArrayLike, query_rope: ArrayLike | None = None, *, key: ArrayLike, key_rope: ArrayLike | None = None, value: ArrayLike, real_shift: ArrayLike | None = None, drop_mask: ArrayLike | None = None, padding_mask: ArrayLike | None = None, atten_mask: ArrayLike | None = None, sink: ArrayLike | None = None, prefix: Ints | None = None, actual_seq_q_len: Ints | None = None, actual_seq_kv_len: Ints | None = None, q_start_idx: Ints | None = None, kv_start_idx: Ints | None = None, scale_value: Float = 1.0, keep_prob: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, head_num: Int = 1, input_layout: str = "TND", inner_precise: AttentionPrecision = "HIGH_PRECISION", sparse_mode: SparseMode = "DEFAULT", pse_type: PseType = "OUTER_ADD_MUL", softmax_out_layout: str = "", out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "FlashAttentionVarLenScoreV3, with the layout of V4 and the sink of FlashAttentionScoreV3. Returns softmax_max_out, softmax_sum_out, softmax_out_out, attention_out_out."
def flat_quant(x: ArrayLike, kronecker_p1: ArrayLike, kronecker_p2: ArrayLike, clip_ratio: Float = 1, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Quantises `kroneckerP1 @ (x @ kroneckerP2)` to INT4, where `clipRatio` of each matrix's largest magnitude is 7. Returns out, quant_scale."
def flat_quant_v2(x: ArrayLike, kronecker_p1: ArrayLike, kronecker_p2: ArrayLike, clip_ratio: Float = 1, dst_type_max: Float = 0, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "FlatQuant, where a `dstTypeMax` from 6 to 12 scales FLOAT4_E2M1 as DynamicMxQuantV2's `scaleAlg` of 2 does. Returns out, quant_scale."
def flat_quant_v3(x: ArrayLike, kronecker_p1: ArrayLike, kronecker_p2: ArrayLike, group_list: ArrayLike | None = None, clip_ratio: Float = 1, dst_type_max: Float = 0, group_list_type: GroupListType = "ENDS", *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "FlatQuantV2 of only the matrices in the groups, which `groupListType` counts as aclnnGroupedMatmulV5's does. Returns out, quant_scale."
def flatten(x: ArrayLike, axis: Int = 1, *, out: Writable | None = None) -> Array:
    "Copies `self` into a matrix, whose rows are the axes before `axis` and whose columns are the others. Returns out."
def flip(x: ArrayLike, dims: Ints | Int, *, out: Writable | None = None) -> Array:
    "Reverses the axes `dims`. Returns out."
def floor(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "Rounds each element down to a whole number. Returns out."
def floor_divide(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "self / other, rounded down. Returns out."
def floor_divides(x: ArrayLike, other: Scalar, *, out: Writable | None = None) -> Array:
    "self / other, a scalar, rounded down. Returns out."
def fmod_scalar(x: ArrayLike, other: Scalar, *, out: Writable | None = None) -> Array:
    "The remainder of self / other, a scalar, with the sign of self. Returns out."
def fmod_tensor(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "The remainder of self / other, with the sign of self. Returns out."
def foreach_abs(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "The absolute value, for each tensor of a list. Returns out."
def foreach_acos(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "The arccosine, for each tensor of a list. Returns out."
def foreach_add_list(x1: Arrays, x2: Arrays, alpha: ArrayLike, *, out: Arrays | None = None) -> list[Array]:
    "`x1 + alpha * x2`, for each tensor of the lists. Returns out."
def foreach_add_list_v2(x1: Arrays, x2: Arrays, alpha: Scalar = 1, *, out: Arrays | None = None) -> list[Array]:
    "`x1 + alpha * x2`, for each tensor of the lists. Returns out."
def foreach_add_scalar(x: Arrays, scalar: ArrayLike, *, out: Arrays | None = None) -> list[Array]:
    "`x + scalar`, for each tensor of a list. Returns out."
def foreach_add_scalar_list(x: Arrays, scalars: Sequence[Scalar], *, out: Arrays | None = None) -> list[Array]:
    "`x + scalar`, for each tensor of a list. Returns out."
def foreach_add_scalar_v2(x: Arrays, scalar: Scalar, *, out: Arrays | None = None) -> list[Array]:
    "`x + scalar`, for each tensor of a list. Returns out."
def foreach_addcdiv_scalar(x1: Arrays, x2: Arrays, x3: Arrays, scalar: ArrayLike, *, out: Arrays | None = None) -> list[Array]:
    "`x1 + scalar * x2 / x3`, for each tensor of the lists. Returns out."
def foreach_addcdiv_scalar_list(x1: Arrays, x2: Arrays, x3: Arrays, scalars: ArrayLike, *, out: Arrays | None = None) -> list[Array]:
    "`x1 + scalar * x2 / x3`, for each tensor of the lists. Returns out."
def foreach_addcdiv_scalar_v2(x1: Arrays, x2: Arrays, x3: Arrays, scalar: Scalar, *, out: Arrays | None = None) -> list[Array]:
    "`x1 + scalar * x2 / x3`, for each tensor of the lists. Returns out."
def foreach_addcmul_scalar(x1: Arrays, x2: Arrays, x3: Arrays, scalar: ArrayLike, *, out: Arrays | None = None) -> list[Array]:
    "`x1 + scalar * x2 * x3`, for each tensor of the lists. Returns out."
def foreach_addcmul_scalar_list(x1: Arrays, x2: Arrays, x3: Arrays, scalars: ArrayLike, *, out: Arrays | None = None) -> list[Array]:
    "`x1 + scalar * x2 * x3`, for each tensor of the lists. Returns out."
def foreach_addcmul_scalar_v2(x1: Arrays, x2: Arrays, x3: Arrays, scalar: Scalar, *, out: Arrays | None = None) -> list[Array]:
    "`x1 + scalar * x2 * x3`, for each tensor of the lists. Returns out."
def foreach_asin(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "The arcsine, for each tensor of a list. Returns out."
def foreach_atan(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "The arctangent, for each tensor of a list. Returns out."
def foreach_copy(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "Copies each tensor of a list. It also converts between FLOAT and FLOAT16 or BF16. Returns out."
def foreach_cos(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "The cosine, for each tensor of a list. Returns out."
def foreach_cosh(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "The hyperbolic cosine, for each tensor of a list. Returns out."
def foreach_div_list(x1: Arrays, x2: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "`x1 / x2`, for each tensor of the lists. Returns out."
def foreach_div_scalar(x: Arrays, scalar: ArrayLike, *, out: Arrays | None = None) -> list[Array]:
    "`x / scalar`, for each tensor of a list. Returns out."
def foreach_div_scalar_list(x: Arrays, scalars: Sequence[Scalar], *, out: Arrays | None = None) -> list[Array]:
    "`x / scalar`, for each tensor of a list. Returns out."
def foreach_div_scalar_v2(x: Arrays, scalar: Scalar, *, out: Arrays | None = None) -> list[Array]:
    "`x / scalar`, for each tensor of a list. Returns out."
def foreach_erf(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "The error function, for each tensor of a list. Returns out."
def foreach_erfc(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "`1 - erf(x)`, for each tensor of a list. Returns out."
def foreach_exp(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "The exponential, for each tensor of a list. Returns out."
def foreach_expm1(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "`exp(x) - 1`, for each tensor of a list. Returns out."
def foreach_lerp_list(x1: Arrays, x2: Arrays, weight: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "`x1 + weight * (x2 - x1)`, for each tensor of the lists. Returns out."
def foreach_lerp_scalar(x1: Arrays, x2: Arrays, weight: Scalar, *, out: Arrays | None = None) -> list[Array]:
    "`x1 + weight * (x2 - x1)`, for each tensor of the lists. Returns out."
def foreach_log(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "The natural logarithm, for each tensor of a list. Returns out."
def foreach_log10(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "The base-10 logarithm, for each tensor of a list. Returns out."
def foreach_log1p(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "`log(1 + x)`, for each tensor of a list. Returns out."
def foreach_log2(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "The base-2 logarithm, for each tensor of a list. Returns out."
def foreach_maximum_list(x1: Arrays, x2: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "The greater of `x1` and `x2`, for each tensor of the lists. Returns out."
def foreach_maximum_scalar(x: Arrays, scalar: ArrayLike, *, out: Arrays | None = None) -> list[Array]:
    "The greater of `x` and a scalar, for each tensor of a list. Returns out."
def foreach_maximum_scalar_list(x: Arrays, scalars: Sequence[Scalar], *, out: Arrays | None = None) -> list[Array]:
    "The greater of `x` and a scalar, for each tensor of a list. Returns out."
def foreach_maximum_scalar_v2(x: Arrays, scalar: Scalar, *, out: Arrays | None = None) -> list[Array]:
    "The greater of `x` and a scalar, for each tensor of a list. Returns out."
def foreach_minimum_list(x1: Arrays, x2: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "The lesser of `x1` and `x2`, for each tensor of the lists. Returns out."
def foreach_minimum_scalar(x: Arrays, scalar: ArrayLike, *, out: Arrays | None = None) -> list[Array]:
    "The lesser of `x` and a scalar, for each tensor of a list. Returns out."
def foreach_minimum_scalar_list(x: Arrays, scalars: Sequence[Scalar], *, out: Arrays | None = None) -> list[Array]:
    "The lesser of `x` and a scalar, for each tensor of a list. Returns out."
def foreach_minimum_scalar_v2(x: Arrays, scalar: Scalar, *, out: Arrays | None = None) -> list[Array]:
    "The lesser of `x` and a scalar, for each tensor of a list. Returns out."
def foreach_mul_list(x1: Arrays, x2: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "`x1 * x2`, for each tensor of the lists. Returns out."
def foreach_mul_scalar(x: Arrays, scalar: ArrayLike, *, out: Arrays | None = None) -> list[Array]:
    "`x * scalar`, for each tensor of a list. Returns out."
def foreach_mul_scalar_list(x: Arrays, scalars: Sequence[Scalar], *, out: Arrays | None = None) -> list[Array]:
    "`x * scalar`, for each tensor of a list. Returns out."
def foreach_mul_scalar_v2(x: Arrays, scalar: Scalar, *, out: Arrays | None = None) -> list[Array]:
    "`x * scalar`, for each tensor of a list. Returns out."
def foreach_neg(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "`-x`, for each tensor of a list. Returns out."
def foreach_non_finite_check_and_unscale(scaled_grads: Arrays, found_inf: Writable, inv_scale: ArrayLike) -> tuple[Array, Array]:
    "Multiplies each gradient by `invScale`, and sets `foundInf` to 1 if any held an infinity or a NaN. Returns scaled_grads, found_inf."
def foreach_norm(x: Arrays, scalar: Scalar = 2.0, *, out: Arrays | None = None) -> list[Array]:
    "The norm of each tensor of a list, of order 1 or 2, or on the 950 of infinite order. Returns out."
def foreach_pow_list(x1: Arrays, x2: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "`x1` to the power of `x2`, for each tensor of the lists. Returns out."
def foreach_pow_scalar(x: Arrays, scalar: ArrayLike, *, out: Arrays | None = None) -> list[Array]:
    "`x` to the power of a scalar, for each tensor of a list. Returns out."
def foreach_pow_scalar_and_tensor(scalar: Scalar, x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "A scalar to the power of `x`, for each tensor of a list. Returns out."
def foreach_pow_scalar_list(x: Arrays, scalars: Sequence[Scalar], *, out: Arrays | None = None) -> list[Array]:
    "`x` to the power of a scalar, for each tensor of a list. Returns out."
def foreach_pow_scalar_v2(x: Arrays, scalar: Scalar, *, out: Arrays | None = None) -> list[Array]:
    "`x` to the power of a scalar, for each tensor of a list. Returns out."
def foreach_reciprocal(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "The reciprocal, for each tensor of a list. Returns out."
def foreach_round_off_number(x: Arrays, round_mode: ArrayLike, *, out: Arrays | None = None) -> list[Array]:
    "Rounds by a mode: 1 to the nearest even, 2 down, 3 up, 4 to the nearest, 5 towards zero, 6 to an odd one, and 7 to its fraction, for each tensor of a list. Returns out."
def foreach_round_off_number_v2(x: Arrays, round_mode: Scalar, *, out: Arrays | None = None) -> list[Array]:
    "Rounds by a mode: 1 to the nearest even, 2 down, 3 up, 4 to the nearest, 5 towards zero, 6 to an odd one, and 7 to its fraction, for each tensor of a list. Returns out."
def foreach_sigmoid(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "`1 / (1 + exp(-x))`, for each tensor of a list. Returns out."
def foreach_sign(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "-1, 0 or 1, for each tensor of a list. Returns out."
def foreach_sin(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "The sine, for each tensor of a list. Returns out."
def foreach_sinh(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "The hyperbolic sine, for each tensor of a list. Returns out."
def foreach_sqrt(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "The square root, for each tensor of a list. Returns out."
def foreach_sub_list(x1: Arrays, x2: Arrays, alpha: ArrayLike, *, out: Arrays | None = None) -> list[Array]:
    "`x1 - alpha * x2`, for each tensor of the lists. Returns out."
def foreach_sub_list_v2(x1: Arrays, x2: Arrays, alpha: Scalar = 1, *, out: Arrays | None = None) -> list[Array]:
    "`x1 - alpha * x2`, for each tensor of the lists. Returns out."
def foreach_sub_scalar(x: Arrays, scalar: ArrayLike, *, out: Arrays | None = None) -> list[Array]:
    "`x - scalar`, for each tensor of a list. Returns out."
def foreach_sub_scalar_list(x: Arrays, scalars: Sequence[Scalar], *, out: Arrays | None = None) -> list[Array]:
    "`x - scalar`, for each tensor of a list. Returns out."
def foreach_sub_scalar_v2(x: Arrays, scalar: Scalar, *, out: Arrays | None = None) -> list[Array]:
    "`x - scalar`, for each tensor of a list. Returns out."
def foreach_tan(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "The tangent, for each tensor of a list. Returns out."
def foreach_tanh(x: Arrays, *, out: Arrays | None = None) -> list[Array]:
    "The hyperbolic tangent, for each tensor of a list. Returns out."
def foreach_zero_inplace(x: Arrays) -> Array:
    "Sets each tensor of a list to zero. Returns x."
def frac(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The fractional part of each element, with the element's sign. Returns out."
def fused_causal_conv1d(x: ArrayLike, weight: ArrayLike, conv_states: Writable, query_start_loc: ArrayLike | None = None, cache_indices: ArrayLike | None = None, initial_state_mode: ArrayLike | None = None, bias: ArrayLike | None = None, num_accepted_tokens: ArrayLike | None = None, num_computed_tokens: ArrayLike | None = None, block_idx_first_scheduled_token: ArrayLike | None = None, block_idx_last_scheduled_token: ArrayLike | None = None, initial_state_idx: ArrayLike | None = None, activation_mode: Int = 0, pad_slot_id: Int = -1, run_mode: Int = 0, max_query_len: Int = -1, residual_connection: Int = 0, block_size: Int = 128, conv_mode: Int = 0, *, out: Writable | None = None) -> tuple[Array, Array]:
    "Convolves each channel of each sequence with three weights, after the tokens that `convStates` has kept. Returns conv_states, y."
def fused_cross_entropy_loss_with_max_sum(logits_max: ArrayLike, sum_exp_logits: ArrayLike, predicted_logits: ArrayLike, label_smoothing: Float = 0.0, x: ArrayLike | None = None, weight: ArrayLike | None = None, vocab_parallel_logits: ArrayLike | None = None, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The cross entropy of each row from the statistics of FusedLinearOnlineMaxSum; given the logits, also the softmax. Returns loss_out, soft_max_out."
def fused_infer_attention_score(query: ArrayLike, key: Arrays | ArrayLike, value: Arrays | ArrayLike, pse_shift: ArrayLike | None = None, atten_mask: ArrayLike | None = None, actual_seq_lengths: Ints | None = None, actual_seq_lengths_kv: Ints | None = None, deq_scale1: ArrayLike | None = None, quant_scale1: ArrayLike | None = None, deq_scale2: ArrayLike | None = None, quant_scale2: ArrayLike | None = None, quant_offset2: ArrayLike | None = None, antiquant_scale: ArrayLike | None = None, antiquant_offset: ArrayLike | None = None, block_table: ArrayLike | None = None, query_padding_size: ArrayLike | None = None, kv_padding_size: ArrayLike | None = None, num_heads: Int = 1, scale_value: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, input_layout: str = "BSH", num_key_value_heads: Int = 0, sparse_mode: SparseMode = "DEFAULT", inner_precise: AttentionPrecision = "HIGH_PRECISION", block_size: Int = 0, antiquant_mode: ScaleMode = "CHANNEL", softmax_lse_flag: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Attention for inference: `softmax(scaleValue * query @ key.T + pseShift) @ value`, where the mask is false. Returns attention_out, softmax_lse."
def fused_infer_attention_score_v2(query: ArrayLike, key: Arrays | ArrayLike, value: Arrays | ArrayLike, pse_shift: ArrayLike | None = None, atten_mask: ArrayLike | None = None, actual_seq_lengths: Ints | None = None, actual_seq_lengths_kv: Ints | None = None, deq_scale1: ArrayLike | None = None, quant_scale1: ArrayLike | None = None, deq_scale2: ArrayLike | None = None, quant_scale2: ArrayLike | None = None, quant_offset2: ArrayLike | None = None, antiquant_scale: ArrayLike | None = None, antiquant_offset: ArrayLike | None = None, block_table: ArrayLike | None = None, query_padding_size: ArrayLike | None = None, kv_padding_size: ArrayLike | None = None, key_antiquant_scale: ArrayLike | None = None, key_antiquant_offset: ArrayLike | None = None, value_antiquant_scale: ArrayLike | None = None, value_antiquant_offset: ArrayLike | None = None, key_shared_prefix: ArrayLike | None = None, value_shared_prefix: ArrayLike | None = None, actual_shared_prefix_len: Ints | None = None, num_heads: Int = 1, scale_value: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, input_layout: str = "BSH", num_key_value_heads: Int = 0, sparse_mode: SparseMode = "DEFAULT", inner_precise: AttentionPrecision = "HIGH_PRECISION", block_size: Int = 0, antiquant_mode: ScaleMode = "CHANNEL", softmax_lse_flag: Bool = False, key_antiquant_mode: ScaleMode = "CHANNEL", value_antiquant_mode: ScaleMode = "CHANNEL", *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Attention for inference: `softmax(scaleValue * query @ key.T + pseShift) @ value`, where the mask is false. Returns attention_out, softmax_lse."
def fused_infer_attention_score_v3(query: ArrayLike, key: Arrays | ArrayLike, value: Arrays | ArrayLike, pse_shift: ArrayLike | None = None, atten_mask: ArrayLike | None = None, actual_seq_lengths: Ints | None = None, actual_seq_lengths_kv: Ints | None = None, deq_scale1: ArrayLike | None = None, quant_scale1: ArrayLike | None = None, deq_scale2: ArrayLike | None = None, quant_scale2: ArrayLike | None = None, quant_offset2: ArrayLike | None = None, antiquant_scale: ArrayLike | None = None, antiquant_offset: ArrayLike | None = None, block_table: ArrayLike | None = None, query_padding_size: ArrayLike | None = None, kv_padding_size: ArrayLike | None = None, key_antiquant_scale: ArrayLike | None = None, key_antiquant_offset: ArrayLike | None = None, value_antiquant_scale: ArrayLike | None = None, value_antiquant_offset: ArrayLike | None = None, key_shared_prefix: ArrayLike | None = None, value_shared_prefix: ArrayLike | None = None, actual_shared_prefix_len: Ints | None = None, query_rope: ArrayLike | None = None, key_rope: ArrayLike | None = None, key_rope_antiquant_scale: ArrayLike | None = None, num_heads: Int = 1, scale_value: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, input_layout: str = "BSH", num_key_value_heads: Int = 0, sparse_mode: SparseMode = "DEFAULT", inner_precise: AttentionPrecision = "HIGH_PRECISION", block_size: Int = 0, antiquant_mode: ScaleMode = "CHANNEL", softmax_lse_flag: Bool = False, key_antiquant_mode: ScaleMode = "CHANNEL", value_antiquant_mode: ScaleMode = "CHANNEL", *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Attention for inference: `softmax(scaleValue * query @ key.T + pseShift) @ value`, where the mask is false. Returns attention_out, softmax_lse."
def fused_infer_attention_score_v4(query: ArrayLike, key: Arrays | ArrayLike, value: Arrays | ArrayLike, pse_shift: ArrayLike | None = None, atten_mask: ArrayLike | None = None, actual_seq_lengths: Ints | None = None, actual_seq_lengths_kv: Ints | None = None, deq_scale1: ArrayLike | None = None, quant_scale1: ArrayLike | None = None, deq_scale2: ArrayLike | None = None, quant_scale2: ArrayLike | None = None, quant_offset2: ArrayLike | None = None, antiquant_scale: ArrayLike | None = None, antiquant_offset: ArrayLike | None = None, block_table: ArrayLike | None = None, query_padding_size: ArrayLike | None = None, kv_padding_size: ArrayLike | None = None, key_antiquant_scale: ArrayLike | None = None, key_antiquant_offset: ArrayLike | None = None, value_antiquant_scale: ArrayLike | None = None, value_antiquant_offset: ArrayLike | None = None, key_shared_prefix: ArrayLike | None = None, value_shared_prefix: ArrayLike | None = None, actual_shared_prefix_len: Ints | None = None, query_rope: ArrayLike | None = None, key_rope: ArrayLike | None = None, key_rope_antiquant_scale: ArrayLike | None = None, dequant_scale_query: ArrayLike | None = None, learnable_sink: ArrayLike | None = None, num_heads: Int = 1, scale_value: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, input_layout: str = "BSH", num_key_value_heads: Int = 0, sparse_mode: SparseMode = "DEFAULT", inner_precise: AttentionPrecision = "HIGH_PRECISION", block_size: Int = 0, antiquant_mode: ScaleMode = "CHANNEL", softmax_lse_flag: Bool = False, key_antiquant_mode: ScaleMode = "CHANNEL", value_antiquant_mode: ScaleMode = "CHANNEL", query_quant_mode: ScaleMode = "CHANNEL", *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Attention for inference: `softmax(scaleValue * query @ key.T + pseShift) @ value`, where the mask is false. Returns attention_out, softmax_lse."
def fused_infer_attention_score_v5(query: ArrayLike, key: Arrays | ArrayLike, value: Arrays | ArrayLike, pse_shift: ArrayLike | None = None, atten_mask: ArrayLike | None = None, actual_seq_lengths: Ints | None = None, actual_seq_lengths_kv: Ints | None = None, deq_scale1: ArrayLike | None = None, quant_scale1: ArrayLike | None = None, deq_scale2: ArrayLike | None = None, quant_scale2: ArrayLike | None = None, quant_offset2: ArrayLike | None = None, antiquant_scale: ArrayLike | None = None, antiquant_offset: ArrayLike | None = None, block_table: ArrayLike | None = None, query_padding_size: ArrayLike | None = None, kv_padding_size: ArrayLike | None = None, key_antiquant_scale: ArrayLike | None = None, key_antiquant_offset: ArrayLike | None = None, value_antiquant_scale: ArrayLike | None = None, value_antiquant_offset: ArrayLike | None = None, key_shared_prefix: ArrayLike | None = None, value_shared_prefix: ArrayLike | None = None, actual_shared_prefix_len: Ints | None = None, query_rope: ArrayLike | None = None, key_rope: ArrayLike | None = None, key_rope_antiquant_scale: ArrayLike | None = None, dequant_scale_query: ArrayLike | None = None, learnable_sink: ArrayLike | None = None, q_start_idx: Ints | None = None, kv_start_idx: Ints | None = None, num_heads: Int = 1, scale_value: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 2147483647, input_layout: str = "BSH", num_key_value_heads: Int = 0, sparse_mode: SparseMode = "DEFAULT", inner_precise: AttentionPrecision = "HIGH_PRECISION", block_size: Int = 0, antiquant_mode: ScaleMode = "CHANNEL", softmax_lse_flag: Bool = False, key_antiquant_mode: ScaleMode = "CHANNEL", value_antiquant_mode: ScaleMode = "CHANNEL", query_quant_mode: ScaleMode = "CHANNEL", pse_type: PseType = "OUTER_MUL_ADD", *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Attention for inference: `softmax(scaleValue * query @ key.T + pseShift) @ value`, where the mask is false. Returns attention_out, softmax_lse."
def fused_linear_cross_entropy_loss_grad(grad: ArrayLike, x: ArrayLike, weight: ArrayLike, target_mask: ArrayLike, masked_target: ArrayLike, label_smoothing: Float = 0.0, logits_max: ArrayLike | None = None, sum_exp_logits: ArrayLike | None = None, softmax: ArrayLike | None = None, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The gradients of FusedCrossEntropyLossWithMaxSum's loss by the `input` and `weight` of FusedLinearOnlineMaxSum. Returns input_grad_out, weight_grad_out."
def fused_linear_online_max_sum(x: ArrayLike, weight: ArrayLike, target: ArrayLike, vocab_start_index: Int, vocab_end_index: Int, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array, Array, Array]:
    "For each row of `input @ weight.T`: its maximum and, less that, its sum of exponentials and its target's logit. Returns logits_max_local_out, sum_exp_logits_local_out, predicted_logits_local_out, target_mask_out, masked_target_out, vocab_parallel_logits_out."
def fused_matmul(x1: ArrayLike, x2: ArrayLike, bias: ArrayLike | None = None, x3: ArrayLike | None = None, fused_op_type: str = "", cube_math_type: CubeMathType = "KEEP_DTYPE", *, out: Writable | None = None) -> Array:
    "`x1 @ x2 + bias`, and then what `fusedOpType` names, on the 950. Batches do not broadcast. Returns y."
def fused_quant_matmul(x1: ArrayLike, x2: ArrayLike, x1_scale: ArrayLike, x2_scale: ArrayLike, y_scale: ArrayLike | None = None, x1_offset: ArrayLike | None = None, x2_offset: ArrayLike | None = None, y_offset: ArrayLike | None = None, bias: ArrayLike | None = None, x3: ArrayLike | None = None, fused_op_type: str = "gelu_erf", group_size: Int = 0, *, out: Writable | None = None) -> Array:
    "`aclnnQuantMatmulV5` of INT8 or INT4 with a scale for each row, and then `gelu_erf` or `gelu_tanh`. Returns out."
def fused_quant_matmul_weight_nz(x1: ArrayLike, x2: ArrayLike, x1_scale: ArrayLike, x2_scale: ArrayLike, y_scale: ArrayLike | None = None, x1_offset: ArrayLike | None = None, x2_offset: ArrayLike | None = None, y_offset: ArrayLike | None = None, bias: ArrayLike | None = None, x3: ArrayLike | None = None, fused_op_type: str = "gelu_erf", group_size: Int = 0, *, out: Writable | None = None) -> Array:
    "`aclnnFusedQuantMatmul` with `x2` in FRACTAL_NZ. Returns out."
def fused_sgd(params: Arrays, grads: Arrays, momentum_buffer_list: Arrays | None, grad_scale: ArrayLike | None = None, weight_decay: Float = 0, momentum: Float = 0, *, lr: Float, dampening: Float = 0, nesterov: Bool = False, maximize: Bool = False, is_first_step: Bool = False) -> tuple[Array, Array, Array]:
    "One step of SGD for each tensor of a list, in place. Returns params, grads, momentum_buffer_list."
def gru(x: ArrayLike, params: Arrays, hx: ArrayLike | None = None, batch_sizes: ArrayLike | None = None, has_bias: Bool = True, num_layers: Int = 1, dropout: Float = 0, train: Bool = False, bidirection: Bool = False, batch_first: Bool = False, *, out: tuple[Writable | None, Writable | None, Arrays | None, Arrays | None, Arrays | None, Arrays | None, Arrays | None] | None = None) -> tuple[Array, Array, list[Array], list[Array], list[Array], list[Array], list[Array]]:
    "Layers of gated recurrent units. Returns output, hy, r_out, z_out, n_out, hn_out, h_out."
def gru_backward(x: ArrayLike, params: Arrays, hx: ArrayLike, dy: ArrayLike, dh: ArrayLike, r: Arrays, z: Arrays, n: Arrays, hn: Arrays, h: Arrays, batch_sizes: ArrayLike | None = None, has_bias: Bool = True, num_layers: Int = 1, bidirection: Bool = False, batch_first: Bool = False, *, out: tuple[Writable | None, Writable | None, Arrays | None] | None = None) -> tuple[Array, Array, list[Array]]:
    "The gradients of `aclnnGRU`, from the lists that it kept with `train`. Returns dx_out, dh_prev_out, dparams_out."
def gather(x: ArrayLike, dim: Int, index: ArrayLike, *, out: Writable | None = None) -> Array:
    "For each index, the element of `self` at the index's own position, but at that place along the axis `dim`. Returns out."
def gather_pa_kv_cache(key_cache: ArrayLike, value_cache: ArrayLike, block_tables: ArrayLike, seq_lens: ArrayLike, key: Writable, value: Writable, seq_offset: ArrayLike | None = None, cache_mode: str | None = None, is_seq_lens_cumsum: Bool = False) -> tuple[Array, Array]:
    "Copies the tokens of each sequence from the blocks that its row of `blockTables` names, one after another. Returns key, value."
def gather_v2(x: ArrayLike, dim: Int, index: ArrayLike, *, out: Writable | None = None) -> Array:
    "The slices along the axis `dim` that `index` names. The axes of `index` take that axis's place. Returns out."
def gather_v3(x: ArrayLike, dim: Int, index: ArrayLike, batch_dims: Int = 0, mode: GatherMode = "CLUSTERED", *, out: Writable | None = None) -> Array:
    "GatherV2, where `index` shares its first `batchDims` axes with `self`, and no index is negative. Returns out."
def gcd(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "The greatest common divisor of self and other. Returns out."
def geglu(x: ArrayLike, dim: Int = -1, approximate: Approximation = "TANH", *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "GeGluV3 with the second half activated. Returns out, out_gelu."
def geglu_backward(grad_output: ArrayLike, x: ArrayLike, gelu: ArrayLike, dim: Int = -1, approximate: Approximation = "TANH", *, out: Writable | None = None) -> Array:
    "The gradient of `aclnnGeGlu`, from its `outGelu`. Returns grad_input."
def geglu_v3(x: ArrayLike, dim: Int = -1, approximate: Approximation = "TANH", activate_left: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "GELU of one half of a tensor along `dim`, and its product with the other half. Returns out, out_gelu."
def geglu_v3_backward(grad_output: ArrayLike, x: ArrayLike, gelu: ArrayLike, dim: Int = -1, approximate: Approximation = "TANH", activate_left: Bool = False, *, out: Writable | None = None) -> Array:
    "The gradient of `aclnnGeGluV3`, from its `outGelu`. Returns grad_input."
def ge_scalar(x: ArrayLike, other: Scalar, *, out: Writable | None = None) -> Array:
    "Whether self >= other, a scalar. Returns out."
def ge_tensor(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "Whether self >= other. Returns out."
def gelu(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "GELU of each element, by the tanh approximation. Returns out."
def gelu_backward(grad_output: ArrayLike, x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The gradient of Gelu, which is the tanh approximation. Returns grad_input."
def gelu_backward_v2(grad_output: ArrayLike, x: ArrayLike, approximate: str = "none", *, out: Writable | None = None) -> Array:
    "The gradient of GELU: of the exact form if `approximate` is \"none\", and of the approximation if it is \"tanh\". Returns grad_input."
def gelu_mul(x: ArrayLike, approximate: str | None = None, *, out: Writable | None = None) -> Array:
    "GELU of the first half of each row, times the second half. `approximateOptional` is \"none\" or \"tanh\". Returns out."
def gelu_quant(x: ArrayLike, input_scale: ArrayLike | None = None, input_offset: ArrayLike | None = None, approximate: str = "none", quant_mode: str = "dynamic", round_mode: str = "rint", dst_type: DTypeNumber = "INT8", *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "GELU times `inputScaleOptional`, and then \"static\" adds the offset and rounds, while \"dynamic\" is DynamicQuant. Returns y, out_scale."
def gelu_v2(x: ArrayLike, approximate: Approximation = "NONE", *, out: Writable | None = None) -> Array:
    "GELU of each element: by the tanh approximation if `approximate` is 1, and else exactly. Returns y."
def gemma_rms_norm(x: ArrayLike, gamma: ArrayLike, epsilon: Float = 1e-06, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "RmsNorm with the weights `1 + gamma`. Only on the 950 may `gamma` be FLOAT whatever `x` is. Returns y_out, rstd_out."
def ger(x: ArrayLike, vec2: ArrayLike, *, out: Writable | None = None) -> Array:
    "The outer product of two vectors. Returns out."
def glu(x: ArrayLike, dim: Int = -1, *, out: Writable | None = None) -> Array:
    "The first half along `dim`, times the sigmoid of the second. Returns out."
def glu_backward(grad_out: ArrayLike, x: ArrayLike, dim: Int = -1, *, out: Writable | None = None) -> Array:
    "The gradient of Glu. Returns out."
def grid_sampler2d(x: ArrayLike, grid: ArrayLike, interpolation_mode: InterpolationMode = "BILINEAR", padding_mode: PaddingMode = "ZEROS", align_corners: Bool = False, *, out: Writable | None = None) -> Array:
    "Reads images at the points of `grid`, which are (x, y) from -1 to 1. Returns out."
def grid_sampler2d_backward(grad_output: ArrayLike, x: ArrayLike, grid: ArrayLike, interpolation_mode: InterpolationMode = "BILINEAR", padding_mode: PaddingMode = "ZEROS", align_corners: Bool = False, output_mask: Sequence[Bool] | None = (True, True), *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The gradients of GridSampler2D. Returns input_grad, grid_grad."
def grid_sampler3d(x: ArrayLike, grid: ArrayLike, interpolation_mode: InterpolationMode = "BILINEAR", padding_mode: PaddingMode = "ZEROS", align_corners: Bool = False, *, out: Writable | None = None) -> Array:
    "Reads volumes at the points of `grid`, which are (x, y, z) from -1 to 1. Returns out."
def grid_sampler3d_backward(grad_output: ArrayLike, x: ArrayLike, grid: ArrayLike, interpolation_mode: InterpolationMode = "BILINEAR", padding_mode: PaddingMode = "ZEROS", align_corners: Bool = False, output_mask: Sequence[Bool] | None = (True, True), *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The gradients of GridSampler3D. Returns input_grad, grid_grad."
def group_norm(x: ArrayLike, gamma: ArrayLike | None = None, beta: ArrayLike | None = None, n: Int | None = None, c: Int | None = None, hxw: Int | None = None, *, group: Int, eps: Float = 1e-05, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "Brings each group of channels to mean 0 and variance 1, and applies each channel's `gamma` and `beta`. Returns out, mean_out, rstd_out."
def group_norm_backward(grad_out: ArrayLike, x: ArrayLike, mean: ArrayLike, rstd: ArrayLike, gamma: ArrayLike | None = None, n: Int | None = None, c: Int | None = None, hxw: Int | None = None, *, group: Int, output_mask: Sequence[Bool] = (True, True, True), out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "The gradients of GroupNorm's input, `gamma` and `beta`: those that `outputMask` asks for. Returns grad_input, grad_gamma_out, grad_beta_out."
def group_norm_silu(x: ArrayLike, gamma: ArrayLike | None = None, beta: ArrayLike | None = None, *, group: Int, eps: Float = 1e-05, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "`aclnnGroupNorm`, and then SiLU. On the 950 the statistics have the dtype of `gamma`. Returns out, mean_out, rstd_out."
def group_norm_silu_v2(x: ArrayLike, gamma: ArrayLike | None = None, beta: ArrayLike | None = None, *, group: Int, eps: Float = 1e-05, activate_silu: Bool = True, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "`aclnnGroupNormSilu`, where SiLU is optional. Returns out, mean_out, rstd_out."
def group_norm_swish(x: ArrayLike, gamma: ArrayLike, beta: ArrayLike, num_groups: Int, data_format: str | None = None, eps: Float = 1e-05, activate_swish: Bool = True, swish_scale: Float = 1, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "`aclnnGroupNorm`, and then `y * sigmoid(swishScale * y)`. The channels are second, whatever the format says. Returns y_out, mean_out, rstd_out."
def group_norm_swish_grad(dy: ArrayLike, mean: ArrayLike, rstd: ArrayLike, x: ArrayLike, gamma: ArrayLike, beta: ArrayLike, num_groups: Int, data_format: str | None = None, swish_scale: Float = 1, dgamma_is_require: Bool = True, dbeta_is_require: Bool = True, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "The gradients of `aclnnGroupNormSwish`. One that is not required is zeros. The limits are the manual's. Returns dx_out, dgamma_out, dbeta_out."
def group_quant(x: ArrayLike, scale: ArrayLike, group_index: ArrayLike, offset: ArrayLike | None = None, dst_type: DTypeNumber = "INT8", *, out: Writable | None = None) -> Array:
    "`x * scale + offsetOptional`, rounded and clamped, with a row of `scale` for each group of rows. Returns y."
def grouped_dynamic_block_quant(x: ArrayLike, group_list: ArrayLike, min_scale: Float = 0, round_mode: str | None = None, dst_type: DTypeNumber = "FLOAT8_E5M2", row_block_size: Int = 1, col_block_size: Int = 128, group_list_type: GroupListType = "ENDS", *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "DynamicBlockQuant, where each group of rows, which ends at its `groupList`, starts its own tiles. Returns y_out, scale_out."
def grouped_dynamic_block_quant_v2(x: ArrayLike, group_list: ArrayLike, min_scale: Float = 0, round_mode: str | None = None, dst_type: DTypeNumber = "FLOAT8_E5M2", row_block_size: Int = 1, col_block_size: Int = 128, group_list_type: GroupListType = "ENDS", dst_type_max: Float = 0, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "GroupedDynamicBlockQuant, where a `dstTypeMax` other than 0 stands for the largest code of HIFLOAT8. Returns y_out, scale_out."
def grouped_dynamic_mx_quant(x: ArrayLike, group_index: ArrayLike, round_mode: str = "rint", dst_type: DTypeNumber = "FLOAT8_E5M2", block_size: Int = 32, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "DynamicMxQuant down a matrix's columns, where each group of rows, which ends at its `groupIndex`, starts anew. Returns y, mxscale."
def grouped_dynamic_mx_quant_v2(x: ArrayLike, group_index: ArrayLike, round_mode: str = "rint", dst_type: DTypeNumber = "FLOAT8_E5M2", block_size: Int = 32, scale_alg: ScaleAlgorithm = "OCP", dst_type_max: Float = 0, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "GroupedDynamicMxQuant with the formats and options of DynamicMxQuantV2. Returns y, mxscale."
def grouped_dynamic_mx_quant_with_dual_axis(x: ArrayLike, group_index: ArrayLike, round_mode: str | None = None, scale_alg: ScaleAlgorithm = "CUBLAS", dst_dtype: DTypeNumber = "FLOAT8_E5M2", max_dtype_value: Float = 0, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "A matrix as 8-bit floats twice: as by DynamicMxQuant along its rows, and by GroupedDynamicMxQuantV2 down them. Returns y1_out, y1_scale_out, y2_out, y2_scale_out."
def grouped_matmul(x: Arrays, weight: Arrays, bias: Arrays | None = None, scale: Arrays | None = None, offset: Arrays | None = None, antiquant_scale: Arrays | None = None, antiquant_offset: Arrays | None = None, group_list: Ints | None = None, split_item: SplitItem = "X_Y_SEPARATED", *, out: Arrays | None = None) -> list[Array]:
    "A matrix product for each tensor of `weight`. Returns y."
def grouped_matmul_add(x: ArrayLike, weight: ArrayLike, group_list: ArrayLike, y: Writable, transpose_x: Bool = True, transpose_weight: Bool = False, group_type: GroupType = "SPLIT_K") -> Array:
    "Adds `x.T @ weight`, over each group of rows, to that group's matrix in `yRef`: the experts' weight gradients. Returns y."
def grouped_matmul_add_v2(x: ArrayLike, weight: ArrayLike, group_list: ArrayLike, y: Writable, transpose_x: Bool = True, transpose_weight: Bool = False, group_type: GroupType = "SPLIT_K", group_list_type: GroupListType = "ENDS") -> Array:
    "`aclnnGroupedMatmulAdd`, where `groupListType` 1 lists the groups' sizes. Returns y."
def grouped_matmul_finalize_routing(x: ArrayLike, w: ArrayLike, scale: ArrayLike | None = None, bias: ArrayLike | None = None, pertoken_scale: ArrayLike | None = None, group_list: ArrayLike | None = None, shared_input: ArrayLike | None = None, logit: ArrayLike | None = None, row_index: ArrayLike | None = None, dtype: RoutedDType = "FLOAT", shared_input_weight: Float = 1.0, shared_input_offset: Int = 0, transpose_x: Bool = False, transpose_w: Bool = False, group_list_type: GroupListType = "SIZES", *, out: Writable | None = None) -> Array:
    "A grouped product of INT8 and INT4, whose rows are weighted by `logit` and added to those in `rowIndex`. Returns y."
def grouped_matmul_finalize_routing_v2(x1: ArrayLike, x2: ArrayLike, scale: ArrayLike | None = None, bias: ArrayLike | None = None, offset: ArrayLike | None = None, antiquant_scale: ArrayLike | None = None, antiquant_offset: ArrayLike | None = None, pertoken_scale: ArrayLike | None = None, group_list: ArrayLike | None = None, shared_input: ArrayLike | None = None, logit: ArrayLike | None = None, row_index: ArrayLike | None = None, dtype: RoutedDType = "FLOAT", shared_input_weight: Float = 1.0, shared_input_offset: Int = 0, transpose_x1: Bool = False, transpose_x2: Bool = False, group_list_type: GroupListType = "SIZES", *, out: Writable | None = None) -> Array:
    "`aclnnGroupedMatmulFinalizeRouting`, with an offset for each column of the weights. Returns out."
def grouped_matmul_finalize_routing_v3(x1: ArrayLike, x2: ArrayLike, scale: ArrayLike | None = None, bias: ArrayLike | None = None, offset: ArrayLike | None = None, antiquant_scale: ArrayLike | None = None, antiquant_offset: ArrayLike | None = None, pertoken_scale: ArrayLike | None = None, group_list: ArrayLike | None = None, shared_input: ArrayLike | None = None, logit: ArrayLike | None = None, row_index: ArrayLike | None = None, dtype: RoutedDType = "FLOAT", shared_input_weight: Float = 1.0, shared_input_offset: Int = 0, transpose_x1: Bool = False, transpose_x2: Bool = False, group_list_type: GroupListType = "SIZES", tuning_config: Ints | None = None, *, out: Writable | None = None) -> Array:
    "`aclnnGroupedMatmulFinalizeRoutingV2` with hints for a card's speed; on the 950, for MX operands. Returns out."
def grouped_matmul_finalize_routing_weight_nz(x1: ArrayLike, x2: ArrayLike, scale: ArrayLike | None = None, bias: ArrayLike | None = None, pertoken_scale: ArrayLike | None = None, group_list: ArrayLike | None = None, shared_input: ArrayLike | None = None, logit: ArrayLike | None = None, row_index: ArrayLike | None = None, dtype: RoutedDType = "FLOAT", shared_input_weight: Float = 1.0, shared_input_offset: Int = 0, transpose_x1: Bool = False, transpose_x2: Bool = False, group_list_type: GroupListType = "SIZES", *, out: Writable | None = None) -> Array:
    "`aclnnGroupedMatmulFinalizeRouting` for weights of INT8 or INT4 in FRACTAL_NZ. Returns out."
def grouped_matmul_finalize_routing_weight_nz_v2(x1: ArrayLike, x2: ArrayLike, scale: ArrayLike | None = None, bias: ArrayLike | None = None, offset: ArrayLike | None = None, antiquant_scale: ArrayLike | None = None, antiquant_offset: ArrayLike | None = None, pertoken_scale: ArrayLike | None = None, group_list: ArrayLike | None = None, shared_input: ArrayLike | None = None, logit: ArrayLike | None = None, row_index: ArrayLike | None = None, dtype: RoutedDType = "FLOAT", shared_input_weight: Float = 1.0, shared_input_offset: Int = 0, transpose_x1: Bool = False, transpose_x2: Bool = False, group_list_type: GroupListType = "SIZES", tuning_config: Ints | None = None, *, out: Writable | None = None) -> Array:
    "`aclnnGroupedMatmulFinalizeRoutingWeightNz` with the options of V3, and on the 950 for 8-bit floats too. Returns out."
def grouped_matmul_swiglu_quant(x: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None, offset: ArrayLike | None = None, *, weight_scale: ArrayLike, x_scale: ArrayLike, group_list: ArrayLike, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "A grouped product of INT8 with scales by column and row, SwiGLU of each row, and that as INT8 with its scale. Returns output, output_scale, output_offset."
def grouped_matmul_swiglu_quant_v2(x: ArrayLike, weight: Arrays, weight_scale: Arrays, weight_assist_matrix: Arrays | None = None, bias: ArrayLike | None = None, *, x_scale: ArrayLike, smooth_scale: ArrayLike | None = None, group_list: ArrayLike, dequant_mode: DequantMode = "BY_COLUMN", dequant_dtype: DTypeNumber = "FLOAT", quant_mode: DequantMode = "BY_COLUMN", group_list_type: GroupListType = "ENDS", tuning_config: Ints | None = None, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "`aclnnGroupedMatmulSwigluQuant` for a list of weights too, with the groups' sizes, and with more dtypes. Returns output, output_scale."
def grouped_matmul_swiglu_quant_weight_nz(x: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None, offset: ArrayLike | None = None, *, weight_scale: ArrayLike, x_scale: ArrayLike, group_list: ArrayLike, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "`aclnnGroupedMatmulSwigluQuant`, which takes the weight to be in FRACTAL_NZ. Returns output, output_scale, output_offset."
def grouped_matmul_swiglu_quant_weight_nz_v2(x: ArrayLike, weight: Arrays, weight_scale: Arrays, weight_assist_matrix: Arrays | None = None, bias: ArrayLike | None = None, *, x_scale: ArrayLike, smooth_scale: ArrayLike | None = None, group_list: ArrayLike, dequant_mode: DequantMode = "BY_COLUMN", dequant_dtype: DTypeNumber = "FLOAT", quant_mode: DequantMode = "BY_COLUMN", group_list_type: GroupListType = "ENDS", tuning_config: Ints | None = None, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "`aclnnGroupedMatmulSwigluQuantV2`, which takes the weights to be in FRACTAL_NZ. Returns output, output_scale."
def grouped_matmul_v2(x: Arrays, weight: Arrays, bias: Arrays | None = None, scale: Arrays | None = None, offset: Arrays | None = None, antiquant_scale: Arrays | None = None, antiquant_offset: Arrays | None = None, group_list: Ints | None = None, split_item: SplitItem = "NO_SEPARATED", group_type: GroupType = "SPLIT_M", *, out: Arrays | None = None) -> list[Array]:
    "`aclnnGroupedMatmulV3` with at most 128 ends on the host, of which the last must be that of `x`. Returns y."
def grouped_matmul_v3(x: Arrays, weight: Arrays, bias: Arrays | None = None, scale: Arrays | None = None, offset: Arrays | None = None, antiquant_scale: Arrays | None = None, antiquant_offset: Arrays | None = None, group_list: ArrayLike | None = None, split_item: SplitItem = "NO_SEPARATED", group_type: GroupType = "SPLIT_M", *, out: Arrays | None = None) -> list[Array]:
    "`aclnnGroupedMatmulV4` with the groups' ends, and without scales by token, activations or INT32 for INT4. Returns y."
def grouped_matmul_v4(x: Arrays, weight: Arrays, bias: Arrays | None = None, scale: Arrays | None = None, offset: Arrays | None = None, antiquant_scale: Arrays | None = None, antiquant_offset: Arrays | None = None, per_token_scale: Arrays | None = None, group_list: ArrayLike | None = None, activation_input: Arrays | None = None, activation_quant_scale: Arrays | None = None, activation_quant_offset: Arrays | None = None, split_item: SplitItem = "NO_SEPARATED", group_type: GroupType = "SPLIT_M", group_list_type: GroupListType = "ENDS", act_type: Activation = "NONE", *, out: tuple[Arrays | None, Arrays | None, Arrays | None] | None = None) -> tuple[list[Array], list[Array], list[Array]]:
    "A matrix product for each of several groups. Returns out, activation_feature_out, dyn_quant_scale_out."
def grouped_matmul_v5(x: Arrays, weight: Arrays, bias: Arrays | None = None, scale: Arrays | None = None, offset: Arrays | None = None, antiquant_scale: Arrays | None = None, antiquant_offset: Arrays | None = None, per_token_scale: Arrays | None = None, group_list: ArrayLike | None = None, activation_input: Arrays | None = None, activation_quant_scale: Arrays | None = None, activation_quant_offset: Arrays | None = None, split_item: SplitItem = "NO_SEPARATED", group_type: GroupType = "SPLIT_M", group_list_type: GroupListType = "ENDS", act_type: Activation = "NONE", tuning_config: Ints | None = None, *, out: tuple[Arrays | None, Arrays | None, Arrays | None] | None = None) -> tuple[list[Array], list[Array], list[Array]]:
    "`aclnnGroupedMatmulV4`, with hints for a card's speed that change no value. Returns out, activation_feature_out, dyn_quant_scale_out."
def grouped_matmul_weight_nz(x: Arrays, weight: Arrays, bias: Arrays | None = None, scale: Arrays | None = None, offset: Arrays | None = None, antiquant_scale: Arrays | None = None, antiquant_offset: Arrays | None = None, per_token_scale: Arrays | None = None, group_list: ArrayLike | None = None, activation_input: Arrays | None = None, activation_quant_scale: Arrays | None = None, activation_quant_offset: Arrays | None = None, split_item: SplitItem = "NO_SEPARATED", group_type: GroupType = "SPLIT_M", group_list_type: GroupListType = "ENDS", act_type: Activation = "NONE", tuning_config: Ints | None = None, quant_group_size: Int = 0, *, out: tuple[Arrays | None, Arrays | None, Arrays | None] | None = None) -> tuple[list[Array], list[Array], list[Array]]:
    "`aclnnGroupedMatmulV5` with FRACTAL_NZ weights. Returns out, activation_feature_out, dyn_quant_scale_out."
def grouped_quant_max(x: ArrayLike, scale: ArrayLike, group_list: ArrayLike, round_mode: str | None = "rint", dst_type: DTypeNumber = "FLOAT8_E5M2", *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "QuantMax for each of at most 384 groups along the first axis, which ends at its `groupList`. Returns y, amax."
def gt_scalar(x: ArrayLike, other: Scalar, *, out: Writable | None = None) -> Array:
    "Whether self > other, a scalar. Returns out."
def gt_tensor(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "Whether self > other. Returns out."
def hardshrink(x: ArrayLike, lambd: Scalar = 0.5, *, out: Writable | None = None) -> Array:
    "Replaces each element from `-lambd` to `lambd` by zero. Returns out."
def hardshrink_backward(grad_output: ArrayLike, x: ArrayLike, lambd: Scalar = 0.5, *, out: Writable | None = None) -> Array:
    "The gradient of Hardshrink. Returns grad_input."
def hardsigmoid(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "`x / 6 + 1 / 2` of each element, clamped between 0 and 1. Returns out."
def hardsigmoid_backward(grad_output: ArrayLike, x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The gradient of Hardsigmoid. Returns out."
def hardswish(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "`x * hardsigmoid(x)` of each element. Returns out."
def hardswish_backward(grad_output: ArrayLike, x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The gradient of Hardswish, with the curve's slope at -3 and at 3. Returns out."
def hardswish_backward_v2(grad_output: ArrayLike, x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The gradient of Hardswish, with the slope 0 at -3 and the slope 1 at 3. Returns out."
def hardtanh(x: ArrayLike, min: Scalar = -1, max: Scalar = 1, *, out: Writable | None = None) -> Array:
    "Clamps each element between two bounds. Returns out."
def hardtanh_backward(grad_output: ArrayLike, x: ArrayLike, min: Scalar = -1, max: Scalar = 1, *, out: Writable | None = None) -> Array:
    "The gradient of Hardtanh: `gradOutput` strictly between the bounds, and zero elsewhere. Returns out."
def heaviside(x: ArrayLike, values: ArrayLike, *, out: Writable | None = None) -> Array:
    "1 where `input` is above zero, `values` where it is zero, and 0 elsewhere, for NaN too. The operands broadcast. Returns out."
def histc(x: ArrayLike, bins: Int = 100, min: Scalar = 0, max: Scalar = 0, *, out: Writable | None = None) -> Array:
    "How many elements lie in each of `bins` equal parts of the range from `min` to `max`, both included. Returns out."
def im2col(x: ArrayLike, kernel_size: Ints | Int, dilation: Ints | Int = (1, 1), padding: Ints | Int = (0, 0), stride: Ints | Int = (1, 1), *, out: Writable | None = None) -> Array:
    "Copies each window of an image into a column, as `torch.nn.functional.unfold` does. Returns out."
def im2col_backward(grad_output: ArrayLike, input_size: Ints, kernel_size: Ints | Int, dilation: Ints | Int = (1, 1), padding: Ints | Int = (0, 0), stride: Ints | Int = (1, 1), *, out: Writable | None = None) -> Array:
    "Adds each column to its window of an image, as `torch.nn.functional.fold` does. Sums are taken in FLOAT. Returns out."
def incre_flash_attention(query: ArrayLike, key: Arrays | ArrayLike, value: Arrays | ArrayLike, pse_shift: ArrayLike | None = None, atten_mask: ArrayLike | None = None, actual_seq_lengths: Ints | None = None, num_heads: Int = 1, scale_value: Float = 1.0, input_layout: str = "BSH", num_key_value_heads: Int = 0, *, out: Writable | None = None) -> Array:
    "Attention for a single query in each batch. `actualSeqLengths` counts the keys. Returns attention_out."
def incre_flash_attention_v2(query: ArrayLike, key: Arrays | ArrayLike, value: Arrays | ArrayLike, pse_shift: ArrayLike | None = None, atten_mask: ArrayLike | None = None, actual_seq_lengths: Ints | None = None, dequant_scale1: ArrayLike | None = None, quant_scale1: ArrayLike | None = None, dequant_scale2: ArrayLike | None = None, quant_scale2: ArrayLike | None = None, quant_offset2: ArrayLike | None = None, num_heads: Int = 1, scale_value: Float = 1.0, input_layout: str = "BSH", num_key_value_heads: Int = 0, *, out: Writable | None = None) -> Array:
    "Attention for a single query in each batch. `actualSeqLengths` counts the keys. Returns attention_out."
def incre_flash_attention_v3(query: ArrayLike, key: Arrays | ArrayLike, value: Arrays | ArrayLike, pse_shift: ArrayLike | None = None, atten_mask: ArrayLike | None = None, actual_seq_lengths: Ints | None = None, deq_scale1: ArrayLike | None = None, quant_scale1: ArrayLike | None = None, deq_scale2: ArrayLike | None = None, quant_scale2: ArrayLike | None = None, quant_offset2: ArrayLike | None = None, antiquant_scale: ArrayLike | None = None, antiquant_offset: ArrayLike | None = None, block_table: ArrayLike | None = None, num_heads: Int = 1, scale_value: Float = 1.0, input_layout: str = "BSH", num_key_value_heads: Int = 0, block_size: Int = 0, inner_precise: AttentionPrecision = "HIGH_PERFORMANCE", *, out: Writable | None = None) -> Array:
    "Attention for a single query in each batch. `actualSeqLengths` counts the keys. Returns attention_out."
def incre_flash_attention_v4(query: ArrayLike, key: Arrays | ArrayLike, value: Arrays | ArrayLike, pse_shift: ArrayLike | None = None, atten_mask: ArrayLike | None = None, actual_seq_lengths: Ints | None = None, dequant_scale1: ArrayLike | None = None, quant_scale1: ArrayLike | None = None, dequant_scale2: ArrayLike | None = None, quant_scale2: ArrayLike | None = None, quant_offset2: ArrayLike | None = None, antiquant_scale: ArrayLike | None = None, antiquant_offset: ArrayLike | None = None, block_table: ArrayLike | None = None, kv_padding_size: ArrayLike | None = None, num_heads: Int = 1, scale_value: Float = 1.0, input_layout: str = "BSH", num_key_value_heads: Int = 0, block_size: Int = 0, inner_precise: AttentionPrecision = "HIGH_PERFORMANCE", *, out: Writable | None = None) -> Array:
    "Attention for a single query in each batch. `actualSeqLengths` counts the keys. Returns attention_out."
def index(x: ArrayLike, indices: Arrays, *, out: Writable | None = None) -> Array:
    "`self[indices]`, as in NumPy and PyTorch. An empty tensor among `indices` stands for a whole axis. Returns out."
def index_add(x: ArrayLike, dim: Int, index: ArrayLike, source: ArrayLike, alpha: Scalar = 1, *, out: Writable | None = None) -> Array:
    "`self`, with `alpha` times each slice of `source` added to the slice along the axis `dim` that `index` names. Returns out."
def index_add_v2(x: ArrayLike, dim: Int, index: ArrayLike, source: ArrayLike, alpha: Scalar = 1, mode: IndexAddMode = "ROWS", *, out: Writable | None = None) -> Array:
    "`aclnnIndexAdd`. A `mode` of 0 takes only the rows of a matrix, and ignores `alpha`. Any other uses the AI CPU. Returns out."
def index_copy(x: ArrayLike, dim: Int, index: ArrayLike, source: ArrayLike, *, out: Writable | None = None) -> Array:
    "`selfRef`, with the slices along the axis `dim` that the vector `index` names replaced by those of `source`. Returns out."
def index_fill(x: ArrayLike, dim: Int, index: ArrayLike, value: Scalar, *, out: Writable | None = None) -> Array:
    "`self`, with the slices along the axis `dim` that the tensor `index` names set to `value`. Returns out."
def index_fill_tensor(x: ArrayLike, dim: Int, index: Ints, value: Scalar, *, out: Writable | None = None) -> Array:
    "`self`, with the slices along the axis `dim` that `index` names set to `value`. Returns out."
def index_put_impl(x: Writable, indices: Arrays, values: ArrayLike, accumulate: Bool = False, unsafe: Bool = False) -> Array:
    "`selfRef[indices] = values`, or with `accumulate` `+=`. An empty tensor among `indices` stands for a whole axis. Returns x."
def index_select(x: ArrayLike, dim: Int, index: ArrayLike, *, out: Writable | None = None) -> Array:
    "The slices along the axis `dim` that the vector `index` names. Returns out."
def inplace_acos(x: Writable) -> Array:
    "Acos, written back to `inputRef`. Returns x."
def inplace_acosh(x: Writable) -> Array:
    "Acosh, written back to `selfRef`. Returns x."
def inplace_add(x: Writable, other: ArrayLike, alpha: Scalar = 1) -> Array:
    "Add, written back to `selfRef`. Returns x."
def inplace_add_relu(x: Writable, other: ArrayLike, alpha: Scalar = 1) -> Array:
    "AddRelu, written back to `selfRef`. Returns x."
def inplace_add_rms_norm(x1: Writable, x2: Writable, gamma: ArrayLike, epsilon: Float = 1e-06, *, out: Writable | None = None) -> tuple[Array, Array, Array]:
    "AddRmsNorm, with the result written to `x1Ref` and the sum to `x2Ref`. Returns x1, x2, rstd_out."
def inplace_add_v3(x: Scalar, other: Writable, alpha: Scalar = 1) -> Array:
    "AddV3, written back to `other`. Returns other."
def inplace_addbmm(x: Writable, batch1: ArrayLike, batch2: ArrayLike, beta: Scalar = 1, alpha: Scalar = 1, cube_math_type: CubeMathType = "KEEP_DTYPE") -> Array:
    "Addbmm, written back to `selfRef`. Returns x."
def inplace_addcdiv(x: Writable, tensor1: ArrayLike, tensor2: ArrayLike, value: Scalar = 1) -> Array:
    "Addcdiv, written back to `selfRef`. Returns x."
def inplace_addcmul(x: Writable, tensor1: ArrayLike, tensor2: ArrayLike, value: Scalar = 1) -> Array:
    "Addcmul, written back to `selfRef`. Returns x."
def inplace_addmm(x: Writable, mat1: ArrayLike, mat2: ArrayLike, beta: Scalar = 1, alpha: Scalar = 1, cube_math_type: CubeMathType = "KEEP_DTYPE") -> Array:
    "Addmm, written back to `selfRef`. Returns x."
def inplace_addr(x: Writable, vec1: ArrayLike, vec2: ArrayLike, beta: Scalar | None = None, alpha: Scalar | None = None) -> Array:
    "Addr, written back to `selfRef`. Returns x."
def inplace_adds(x: Writable, other: Scalar, alpha: Scalar = 1) -> Array:
    "Adds, written back to `selfRef`. Returns x."
def inplace_asin(x: Writable) -> Array:
    "Asin, written back to `selfRef`. Returns x."
def inplace_asinh(x: Writable) -> Array:
    "Asinh, written back to `inputRef`. Returns x."
def inplace_atan(x: Writable) -> Array:
    "Atan, written back to `inputRef`. Returns x."
def inplace_atan2(x: Writable, other: ArrayLike) -> Array:
    "Atan2, written back to `selfRef`. Returns x."
def inplace_atanh(x: Writable) -> Array:
    "Atanh, written back to `inputRef`. Returns x."
def inplace_baddbmm(x: Writable, batch1: ArrayLike, batch2: ArrayLike, beta: Scalar = 1, alpha: Scalar = 1, cube_math_type: CubeMathType = "KEEP_DTYPE") -> Array:
    "Baddbmm, written back to `selfRef`. Returns x."
def inplace_bernoulli(x: Writable, prob: Scalar = 0.5, *, seed: Int, offset: Int = 0) -> Array:
    "Bernoulli, written back to `selfRef`. Returns x."
def inplace_bernoulli_tensor(x: Writable, prob: ArrayLike, seed: Int, offset: Int = 0) -> Array:
    "BernoulliTensor, written back to `selfRef`. Returns x."
def inplace_bitwise_and_scalar(x: Writable, other: Scalar) -> Array:
    "BitwiseAndScalar, written back to `selfRef`. Returns x."
def inplace_bitwise_and_tensor(x: Writable, other: ArrayLike) -> Array:
    "BitwiseAndTensor, written back to `selfRef`. Returns x."
def inplace_bitwise_or_scalar(x: Writable, other: Scalar) -> Array:
    "BitwiseOrScalar, written back to `selfRef`. Returns x."
def inplace_bitwise_or_tensor(x: Writable, other: ArrayLike) -> Array:
    "BitwiseOrTensor, written back to `selfRef`. Returns x."
def inplace_bitwise_xor_scalar(x: Writable, other: Scalar) -> Array:
    "BitwiseXorScalar, written back to `selfRef`. Returns x."
def inplace_bitwise_xor_tensor(x: Writable, other: ArrayLike) -> Array:
    "BitwiseXorTensor, written back to `selfRef`. Returns x."
def inplace_ceil(x: Writable) -> Array:
    "Ceil, written back to `selfRef`. Returns x."
def inplace_celu(x: Writable, alpha: Scalar = 1) -> Array:
    "Celu, written back to `selfRef`. Returns x."
def inplace_clamp_max(x: Writable, max: Scalar) -> Array:
    "ClampMax, written back to `selfRef`. Returns x."
def inplace_clamp_max_tensor(x: Writable, max: ArrayLike) -> Array:
    "ClampMaxTensor, written back to `selfRef`. Returns x."
def inplace_clamp_min_tensor(x: Writable, min: ArrayLike) -> Array:
    "ClampMinTensor, written back to `selfRef`. Returns x."
def inplace_copy(x: Writable, src: ArrayLike) -> Array:
    "Copies `src` into `selfRef`, casting and broadcasting it. Returns x."
def inplace_cos(x: Writable) -> Array:
    "Cos, written back to `inputRef`. Returns x."
def inplace_cosh(x: Writable) -> Array:
    "Cosh, written back to `selfRef`. Returns x."
def inplace_cumprod(x: Writable, dim: Scalar) -> Array:
    "Cumprod, written back to `input`. Returns x."
def inplace_div(x: Writable, other: ArrayLike) -> Array:
    "Div, written back to `selfRef`. Returns x."
def inplace_div_mod(x: Writable, other: ArrayLike, mode: DivisionMode = "NONE") -> Array:
    "DivMod, written back to `selfRef`. Returns x."
def inplace_div_mods(x: Writable, other: Scalar, mode: DivisionMode = "NONE") -> Array:
    "DivMods, written back to `selfRef`. Returns x."
def inplace_divs(x: Writable, other: Scalar) -> Array:
    "Divs, written back to `selfRef`. Returns x."
def inplace_elu(x: Writable, alpha: Scalar = 1, scale: Scalar = 1, input_scale: Scalar = 1) -> Array:
    "Elu, written back to `selfRef`. Returns x."
def inplace_eq_scalar(x: Writable, other: Scalar) -> Array:
    "EqScalar, written back to `selfRef`. Returns x."
def inplace_eq_tensor(x: Writable, other: ArrayLike) -> Array:
    "EqTensor, written back to `selfRef`. Returns x."
def inplace_erf(x: Writable) -> Array:
    "Erf, written back to `selfRef`. Returns x."
def inplace_erfc(x: Writable) -> Array:
    "Erfc, written back to `selfRef`. Returns x."
def inplace_erfinv(x: Writable) -> Array:
    "Erfinv, written back to `selfRef`. Returns x."
def inplace_exp(x: Writable) -> Array:
    "Exp, written back to `selfRef`. Returns x."
def inplace_exp2(x: Writable) -> Array:
    "Exp2, written back to `selfRef`. Returns x."
def inplace_expm1(x: Writable) -> Array:
    "Expm1, written back to `selfRef`. Returns x."
def inplace_fill_diagonal(x: Writable, fill_value: Scalar, wrap: Bool = False) -> Array:
    "Sets the elements whose indices are all alike to `fillValue`. Returns x."
def inplace_fill_scalar(x: Writable, value: Scalar) -> Array:
    "Sets every element of `selfRef` to `value`. Returns x."
def inplace_fill_tensor(x: Writable, value: ArrayLike) -> Array:
    "Sets every element of `selfRef` to the one element of `value`. Returns x."
def inplace_floor(x: Writable) -> Array:
    "Floor, written back to `selfRef`. Returns x."
def inplace_floor_divide(x: Writable, other: ArrayLike) -> Array:
    "FloorDivide, written back to `selfRef`. Returns x."
def inplace_floor_divides(x: Writable, other: Scalar) -> Array:
    "FloorDivides, written back to `selfRef`. Returns x."
def inplace_fmod_scalar(x: Writable, other: Scalar) -> Array:
    "FmodScalar, written back to `selfRef`. Returns x."
def inplace_fmod_tensor(x: Writable, other: ArrayLike) -> Array:
    "FmodTensor, written back to `selfRef`. Returns x."
def inplace_frac(x: Writable) -> Array:
    "Frac, written back to `inputRef`. Returns x."
def inplace_fused_causal_conv1d(x: Writable, weight: ArrayLike, conv_states: Writable, query_start_loc: ArrayLike | None = None, cache_indices: ArrayLike | None = None, initial_state_mode: ArrayLike | None = None, bias: ArrayLike | None = None, num_accepted_tokens: ArrayLike | None = None, num_computed_tokens: ArrayLike | None = None, block_idx_first_scheduled_token: ArrayLike | None = None, block_idx_last_scheduled_token: ArrayLike | None = None, initial_state_idx: ArrayLike | None = None, activation_mode: Int = 0, pad_slot_id: Int = -1, run_mode: Int = 0, max_query_len: Int = -1, residual_connection: Int = 0, block_size: Int = 128, conv_mode: Int = 0) -> tuple[Array, Array]:
    "FusedCausalConv1d, written back to `x`. Returns x, conv_states."
def inplace_ge_scalar(x: Writable, other: Scalar) -> Array:
    "GeScalar, written back to `selfRef`. Returns x."
def inplace_ge_tensor(x: Writable, other: ArrayLike) -> Array:
    "GeTensor, written back to `selfRef`. Returns x."
def inplace_gt_scalar(x: Writable, other: Scalar) -> Array:
    "GtScalar, written back to `selfRef`. Returns x."
def inplace_gt_tensor(x: Writable, other: ArrayLike) -> Array:
    "GtTensor, written back to `selfRef`. Returns x."
def inplace_hardsigmoid(x: Writable) -> Array:
    "Hardsigmoid, written back to `self`. Returns x."
def inplace_hardswish(x: Writable) -> Array:
    "Hardswish, written back to `self`. Returns x."
def inplace_hardtanh(x: Writable, min: Scalar = -1, max: Scalar = 1) -> Array:
    "Hardtanh, written back to `selfRef`. Returns x."
def inplace_index_copy(x: Writable, dim: Int, index: ArrayLike, source: ArrayLike) -> Array:
    "IndexCopy, written back to `selfRef`. Returns x."
def inplace_index_fill(x: Writable, dim: Int, index: ArrayLike, value: Scalar) -> Array:
    "IndexFill, written back to `selfRef`. Returns x."
def inplace_index_fill_tensor(x: Writable, dim: Int, index: Ints, value: Scalar) -> Array:
    "IndexFillTensor, written back to `selfRef`. Returns x."
def inplace_le_scalar(x: Writable, other: Scalar) -> Array:
    "LeScalar, written back to `selfRef`. Returns x."
def inplace_le_tensor(x: Writable, other: ArrayLike) -> Array:
    "LeTensor, written back to `selfRef`. Returns x."
def inplace_leaky_relu(x: Writable, negative_slope: Scalar = 0.01) -> Array:
    "LeakyRelu, written back to `selfRef`. Returns x."
def inplace_lerp(x: Writable, end: ArrayLike, weight: ArrayLike) -> Array:
    "Lerp, written back to `selfRef`. Returns x."
def inplace_lerps(x: Writable, end: ArrayLike, weight: Scalar) -> Array:
    "Lerps, written back to `selfRef`. Returns x."
def inplace_log(x: Writable) -> Array:
    "Log, written back to `selfRef`. Returns x."
def inplace_log10(x: Writable) -> Array:
    "Log10, written back to `selfRef`. Returns x."
def inplace_log1p(x: Writable) -> Array:
    "Log1p, written back to `selfRef`. Returns x."
def inplace_log2(x: Writable) -> Array:
    "Log2, written back to `selfRef`. Returns x."
def inplace_logical_and(x: Writable, other: ArrayLike) -> Array:
    "LogicalAnd, written back to `selfRef`. Returns x."
def inplace_logical_not(x: Writable) -> Array:
    "LogicalNot, written back to `selfRef`. Returns x."
def inplace_logical_or(x: Writable, other: ArrayLike) -> Array:
    "LogicalOr, written back to `selfRef`. Returns x."
def inplace_lt_scalar(x: Writable, other: Scalar) -> Array:
    "LtScalar, written back to `selfRef`. Returns x."
def inplace_lt_tensor(x: Writable, other: ArrayLike) -> Array:
    "LtTensor, written back to `selfRef`. Returns x."
def inplace_masked_fill_scalar(x: Writable, mask: ArrayLike, value: Scalar) -> Array:
    "Sets selfRef to value where mask holds. Returns x."
def inplace_masked_fill_tensor(x: Writable, mask: ArrayLike, value: ArrayLike) -> Array:
    "Sets `selfRef` to `value`, a tensor without axes, where `mask` holds. Returns x."
def inplace_masked_scatter(x: Writable, mask: ArrayLike, source: ArrayLike) -> Array:
    "Writes the elements of `source`, in row-major order, to the places of `selfRef` where `mask` holds. Returns x."
def inplace_mish(x: Writable) -> Array:
    "Mish, written back to `selfRef`. Returns x."
def inplace_mul(x: Writable, other: ArrayLike) -> Array:
    "Mul, written back to `selfRef`. Returns x."
def inplace_muls(x: Writable, other: Scalar) -> Array:
    "Muls, written back to `selfRef`. Returns x."
def inplace_nan_to_num(x: Writable, nan: Float = 0, posinf: Float | None = None, neginf: Float | None = None) -> Array:
    "NanToNum, written back to `selfRef`. Returns x."
def inplace_ne_scalar(x: Writable, other: Scalar) -> Array:
    "NeScalar, written back to `selfRef`. Returns x."
def inplace_ne_tensor(x: Writable, other: ArrayLike) -> Array:
    "NeTensor, written back to `selfRef`. Returns x."
def inplace_neg(x: Writable) -> Array:
    "Neg, written back to `selfRef`. Returns x."
def inplace_normal(x: Writable, mean: Float = 0, std: Float = 1, *, seed: Int, offset: Int = 0) -> Array:
    "Fills a tensor with normally distributed numbers. Returns x."
def inplace_normal_tensor(x: Writable, mean: Float = 0, std: Float = 1, *, seed_tensor: ArrayLike, offset_tensor: ArrayLike, offset: Int = 0) -> Array:
    "InplaceNormal, with its seed and offset in tensors. Returns x."
def inplace_one(x: Writable) -> Array:
    "Sets every element of `selfRef` to 1. Returns x."
def inplace_pow_tensor_scalar(x: Writable, exponent: Scalar) -> Array:
    "PowTensorScalar, written back to `self`. Returns x."
def inplace_pow_tensor_tensor(x: Writable, exponent: ArrayLike) -> Array:
    "PowTensorTensor, written back to `self`. Returns x."
def inplace_put(x: Writable, index: ArrayLike, source: ArrayLike, accumulate: Bool = False) -> Array:
    "Writes, or adds, the elements of `source` to those of `selfRef` that `index` names, in row-major order. Returns x."
def inplace_quant_scatter(x: Writable, indices: ArrayLike, updates: ArrayLike, quant_scales: ArrayLike, quant_zero_points: ArrayLike | None = None, axis: Int = -2, quant_axis: Int = -1, reduction: QuantScatterReduction = "UPDATE") -> Array:
    "InplaceScatterUpdate of `updates / quantScales + quantZeroPoints`, rounded to INT8. Returns x."
def inplace_quant_scatter_v2(x: Writable, indices: ArrayLike, updates: ArrayLike, quant_scales: ArrayLike, quant_zero_points: ArrayLike | None = None, axis: Int = -2, quant_axis: Int = -1, reduction: QuantScatterReduction = "UPDATE", round_mode: str = "rint") -> Array:
    "InplaceQuantScatter on the 950, also into 8-bit floats. HIFLOAT8 takes `roundMode` \"round\" or \"hybrid\". Returns x."
def inplace_rrelu_with_noise(x: Writable, noise: Writable, lower: Scalar = 0.125, upper: Scalar = 0.3333333333333333, training: Bool = False, *, seed: Int, offset: Int = 0) -> tuple[Array, Array]:
    "RReluWithNoise, written back to `self`. Returns x, noise."
def inplace_random(x: Writable, from_: Int, to: Int, seed: Int, offset: Int = 0) -> Array:
    "Fills a tensor with whole numbers from `from` to `to - 1`, each as likely as any other. Returns x."
def inplace_random_tensor(x: Writable, from_: Int, to: Int, seed_tensor: ArrayLike | None = None, offset_tensor: ArrayLike | None = None, offset: Int = 0) -> Array:
    "InplaceRandom, with its seed and offset in tensors. Returns x."
def inplace_random_without_from_to(x: Writable, seed: Int, offset: Int = 0) -> Array:
    "Fills a tensor with whole numbers from 0 to the last before its dtype skips or lacks one. Returns x."
def inplace_random_without_from_to_tensor(x: Writable, seed_tensor: ArrayLike | None = None, offset_tensor: ArrayLike | None = None, offset: Int = 0) -> Array:
    "InplaceRandomWithoutFromTo, with its seed and offset in tensors. Returns x."
def inplace_reciprocal(x: Writable) -> Array:
    "Reciprocal, written back to `selfRef`. Returns x."
def inplace_relu(x: Writable) -> Array:
    "Relu, written back to `selfRef`. Returns x."
def inplace_remainder_tensor_scalar(x: Writable, other: Scalar) -> Array:
    "RemainderTensorScalar, written back to `selfRef`. Returns x."
def inplace_remainder_tensor_tensor(x: Writable, other: ArrayLike) -> Array:
    "RemainderTensorTensor, written back to `selfRef`. Returns x."
def inplace_renorm(x: Writable, p: Scalar, dim: Int, max_norm: Scalar) -> Array:
    "Renorm, written back to `selfRef`. Returns x."
def inplace_round(x: Writable) -> Array:
    "Round, written back to `selfRef`. Returns x."
def inplace_round_decimals(x: Writable, decimals: Int = 0) -> Array:
    "RoundDecimals, written back to `selfRef`. Returns x."
def inplace_rsqrt(x: Writable) -> Array:
    "Rsqrt, written back to `selfRef`. Returns x."
def inplace_scatter(x: Writable, dim: Int, index: ArrayLike, src: ArrayLike, reduce: ScatterReduction = "NONE") -> Array:
    "Scatter, written back to `selfRef`. Returns x."
def inplace_scatter_reduce(x: Writable, dim: Int, index: ArrayLike, src: ArrayLike, reduce: ScatterReduction, include_self: Bool = True) -> Array:
    "ScatterReduce, written back to `selfRef`. Returns x."
def inplace_scatter_update(data: Writable, indices: ArrayLike, updates: ArrayLike, axis: Int) -> Array:
    "Writes `updates[i]` into `data[i]`, from the place `indices[i]` along `axis` on. Returns data."
def inplace_scatter_value(x: Writable, dim: Int, index: ArrayLike, value: Scalar, reduce: ScatterReduction = "NONE") -> Array:
    "ScatterValue, written back to `selfRef`. Returns x."
def inplace_sigmoid(x: Writable) -> Array:
    "Sigmoid, written back to `selfRef`. Returns x."
def inplace_sin(x: Writable) -> Array:
    "Sin, written back to `selfRef`. Returns x."
def inplace_sinc(x: Writable) -> Array:
    "Sinc, written back to `selfRef`. Returns x."
def inplace_sinh(x: Writable) -> Array:
    "Sinh, written back to `selfRef`. Returns x."
def inplace_sqrt(x: Writable) -> Array:
    "Sqrt, written back to `self`. Returns x."
def inplace_sub(x: Writable, other: ArrayLike, alpha: Scalar = 1) -> Array:
    "Sub, written back to `selfRef`. Returns x."
def inplace_subs(x: Writable, other: Scalar, alpha: Scalar = 1) -> Array:
    "Subs, written back to `selfRef`. Returns x."
def inplace_tan(x: Writable) -> Array:
    "Tan, written back to `selfRef`. Returns x."
def inplace_tanh(x: Writable) -> Array:
    "Tanh, written back to `selfRef`. Returns x."
def inplace_threshold(x: Writable, threshold: Scalar, value: Scalar) -> Array:
    "Threshold, written back to `selfRef`. Returns x."
def inplace_tril(x: Writable, diagonal: Int = 0) -> Array:
    "Tril, written back to `selfRef`. Returns x."
def inplace_triu(x: Writable, diagonal: Int = 0) -> Array:
    "Triu, written back to `selfRef`. Returns x."
def inplace_trunc(x: Writable) -> Array:
    "Trunc, written back to `selfRef`. Returns x."
def inplace_uniform(x: Writable, from_: Float = 0, to: Float = 1, *, seed: Int, offset: Int = 0) -> Array:
    "Fills a tensor with numbers that are evenly spread from `from` to just under `to`. Returns x."
def inplace_uniform_tensor(x: Writable, from_: Float = 0, to: Float = 1, seed_tensor: ArrayLike | None = None, offset_tensor: ArrayLike | None = None, offset: Int = 0) -> Array:
    "InplaceUniform, with its seed and offset in tensors. Returns x."
def inplace_xlogy_scalar_other(x: Writable, other: Scalar) -> Array:
    "XLogYScalarOther, written back to `selfRef`. Returns x."
def inplace_xlogy_tensor(x: Writable, other: ArrayLike) -> Array:
    "XLogYTensor, written back to `selfRef`. Returns x."
def inplace_zero(x: Writable) -> Array:
    "Sets every element of `selfRef` to 0. Returns x."
def interleave_rope(x: ArrayLike, cos: ArrayLike, sin: ArrayLike, *, out: Writable | None = None) -> Array:
    "RotaryPositionEmbedding's mode 3: neighbours are paired, and written to the two halves of the last axis. Returns out."
def inverse(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The inverse of each matrix. Returns out."
def isclose(x: ArrayLike, other: ArrayLike, rtol: Float = 1e-05, atol: Float = 1e-08, equal_nan: Bool = False, *, out: Writable | None = None) -> Array:
    "Whether |self - other| <= atol + rtol * |other|. An infinity is close only to itself. Returns out."
def isfinite(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "Whether each element is neither infinite nor NaN. Returns out."
def isin_scalar_tensor(element: Scalar, test_elements: ArrayLike, assume_unique: Bool = False, invert: Bool = False, *, out: Writable | None = None) -> Array:
    "Whether the scalar equals any of `testElements`, or with `invert` none. Returns out."
def isin_tensor_scalar(element: ArrayLike, test_element: Scalar, assume_unique: Bool = False, invert: Bool = False, *, out: Writable | None = None) -> Array:
    "Whether each element equals the scalar, or with `invert` differs from it. Returns out."
def isinf(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "Whether each element is plus or minus infinity. Returns out."
def isneginf(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "Whether each element is minus infinity. Returns out."
def isposinf(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "Whether each element is plus infinity. Returns out."
def kl_div(x: ArrayLike, target: ArrayLike, reduction: KlDivReduction = "MEAN", log_target: Bool = False, *, out: Writable | None = None) -> Array:
    "`target * (log(target) - self)`: each (`reduction` 0), the mean (1), the sum (2), or the sum for each sample (3). Returns out."
def kl_div_backward(grad_output: ArrayLike, x: ArrayLike, target: ArrayLike, reduction: KlDivReduction = "MEAN", log_target: Bool = False, *, out: Writable | None = None) -> Array:
    "The gradient of KlDiv by `self`. Returns out."
def kl_div_target_backward(grad_output: ArrayLike, x: ArrayLike, target: ArrayLike, reduction: KlDivReduction = "MEAN", log_target: Bool = False, *, out: Writable | None = None) -> Array:
    "The gradient of KlDiv by `target`. Returns grad_target."
def kthvalue(x: ArrayLike, k: Int, dim: Int = -1, keepdim: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The `k`-th smallest element along `dim`, counting from 1, and its index. NaN counts as the largest. Returns values_out, indices_out."
def kv_quant_sparse_flash_attention(query: ArrayLike, key: ArrayLike, value: ArrayLike, sparse_indices: ArrayLike, key_dequant_scale: ArrayLike | None = None, value_dequant_scale: ArrayLike | None = None, block_table: ArrayLike | None = None, actual_seq_lengths_query: ArrayLike | None = None, actual_seq_lengths_kv: ArrayLike | None = None, scale_value: Float = 1.0, key_quant_mode: SparseScaleMode = "BY_TILE", value_quant_mode: SparseScaleMode = "BY_TILE", sparse_block_size: Int = 1, layout_query: str = "BSND", layout_kv: str = "BSND", sparse_mode: SparseMode = "RIGHT_DOWN_CAUSAL", pre_tokens: Int = 9223372036854775807, next_tokens: Int = 9223372036854775807, attention_mode: AttentionMode = "ABSORBED", quant_scale_repo_mode: RepoMode = "JOINED", tile_size: Int = 128, rope_head_dim: Int = 64, *, out: Writable | None = None) -> Array:
    "SparseFlashAttention over the rows of 656 bytes that MlaPrologV3WeightNz caches. Returns attention_out."
def kv_quant_sparse_flash_attention_v2(query: ArrayLike, key: ArrayLike, value: ArrayLike, sparse_indices: ArrayLike, key_dequant_scale: ArrayLike | None = None, value_dequant_scale: ArrayLike | None = None, block_table: ArrayLike | None = None, actual_seq_lengths_query: ArrayLike | None = None, actual_seq_lengths_kv: ArrayLike | None = None, sinks: ArrayLike | None = None, scale_value: Float = 1.0, key_quant_mode: SparseScaleMode = "BY_TILE", value_quant_mode: SparseScaleMode = "BY_TILE", sparse_block_size: Int = 1, layout_query: str = "BSND", layout_kv: str = "BSND", sparse_mode: SparseMode = "RIGHT_DOWN_CAUSAL", pre_tokens: Int = 9223372036854775807, next_tokens: Int = 9223372036854775807, attention_mode: AttentionMode = "ABSORBED", quant_scale_repo_mode: RepoMode = "JOINED", tile_size: Int = 128, rope_head_dim: Int = 64, *, out: Writable | None = None) -> Array:
    "KvQuantSparseFlashAttention, with a sink on the 950: for each head, one more score that has no value. Returns attention_out."
def kv_rms_norm_rope_cache(kv: ArrayLike, gamma: ArrayLike, cos: ArrayLike, sin: ArrayLike, index: ArrayLike, k_cache: Writable, ckv_cache: Writable, k_rope_scale: ArrayLike | None = None, c_kv_scale: ArrayLike | None = None, k_rope_offset: ArrayLike | None = None, c_kv_offset: ArrayLike | None = None, epsilon: Float = 1e-05, cache_mode: str | None = "Norm", is_output_kv: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "Splits `kv`, [batch, 1, length, size]: its front gets RmsNorm, its rest InterleaveRope, and each goes to a cache. Returns k_cache, ckv_cache, k_rope_out, c_kv_out."
def kv_rms_norm_rope_cache_v2(kv: ArrayLike, gamma: ArrayLike, cos: ArrayLike, sin: ArrayLike, index: ArrayLike, k_cache: Writable, ckv_cache: Writable, k_rope_scale: ArrayLike | None = None, c_kv_scale: ArrayLike | None = None, k_rope_offset: ArrayLike | None = None, c_kv_offset: ArrayLike | None = None, v: ArrayLike | None = None, epsilon: Float = 1e-05, cache_mode: str | None = "Norm", is_output_kv: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "KvRmsNormRopeCache; or with `vOptional` as the values, the keys are all of `kv`, normalised, its front rotated. Returns k_cache, ckv_cache, k_rope_out, c_kv_out."
def l1_loss(x: ArrayLike, target: ArrayLike, reduction: Reduction = "MEAN", *, out: Writable | None = None) -> Array:
    "The absolute differences (`reduction` 0), their mean (1) or their sum (2). Returns out."
def l1_loss_backward(grad_output: ArrayLike, x: ArrayLike, target: ArrayLike, reduction: Reduction = "MEAN", *, out: Writable | None = None) -> Array:
    "The gradient of L1Loss. Returns grad_input."
def lstm(x: ArrayLike, params: Arrays, hx: Arrays | None = None, batch_sizes: ArrayLike | None = None, has_bias: Bool = True, num_layers: Int = 1, dropout: Float = 0, train: Bool = False, bidirectional: Bool = False, batch_first: Bool = False, *, out: tuple[Writable | None, Writable | None, Writable | None, Arrays | None, Arrays | None, Arrays | None, Arrays | None, Arrays | None, Arrays | None, Arrays | None] | None = None) -> tuple[Array, Array, Array, list[Array], list[Array], list[Array], list[Array], list[Array], list[Array], list[Array]]:
    "Layers of long short-term memory. `hx` has the first hidden state and cell state. Returns output, hy, cy, i_out, j_out, f_out, o_out, h_out, c_out, tanh_c_out."
def layer_norm(x: ArrayLike, normalized_shape: Ints | Int, weight: ArrayLike | None = None, bias: ArrayLike | None = None, eps: Float = 1e-05, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "Brings the last axes, those of `normalizedShape`, to mean 0 and variance 1, and applies a weight and a bias. Returns out, mean_out, rstd_out."
def layer_norm_backward(grad_out: ArrayLike, x: ArrayLike, normalized_shape: Ints | Int, mean: ArrayLike, rstd: ArrayLike, weight: ArrayLike | None = None, bias: ArrayLike | None = None, output_mask: Sequence[Bool] = (True, True, True), *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "The gradients of LayerNorm's input, weight and bias: those that `outputMask` asks for. Returns grad_input_out, grad_weight_out, grad_bias_out."
def layer_norm_quant(x: ArrayLike, gamma: ArrayLike, beta: ArrayLike, scale: ArrayLike, zero_points: ArrayLike | None = None, quant_mode: Int = 0, epsilon: Float = 1e-05, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "LayerNorm over the last axis, divided by one scale, plus a zero point. `quantMode` is 0, so `scaleOut` is unused. Returns res, scale_out."
def layer_norm_with_impl_mode(x: ArrayLike, normalized_shape: Ints | Int, weight: ArrayLike | None = None, bias: ArrayLike | None = None, eps: Float = 1e-05, impl_mode: ImplMode = "HIGH_PRECISION", *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "LayerNorm, with leave for a card to trade precision for speed. Returns out, mean_out, rstd_out."
def le_scalar(x: ArrayLike, other: Scalar, *, out: Writable | None = None) -> Array:
    "Whether self <= other, a scalar. Returns out."
def le_tensor(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "Whether self <= other. Returns out."
def leaky_relu(x: ArrayLike, negative_slope: Scalar = 0.01, *, out: Writable | None = None) -> Array:
    "Multiplies each negative element by `negativeSlope`. Returns out."
def leaky_relu_backward(grad_output: ArrayLike, x: ArrayLike, negative_slope: Scalar = 0.01, self_is_result: Bool = False, *, out: Writable | None = None) -> Array:
    "The gradient of LeakyRelu, from its input or its result. Returns out."
def left_shift(x: ArrayLike, shift_bits: ArrayLike, *, out: Writable | None = None) -> Array:
    "self << shiftBits. Returns out."
def left_shifts(x: ArrayLike, shift_bits: Scalar, *, out: Writable | None = None) -> Array:
    "self << a scalar. Returns out."
def lerp(x: ArrayLike, end: ArrayLike, weight: ArrayLike, *, out: Writable | None = None) -> Array:
    "self + weight * (end - self). Returns out."
def lerps(x: ArrayLike, end: ArrayLike, weight: Scalar, *, out: Writable | None = None) -> Array:
    "self + weight * (end - self), with a scalar weight. Returns out."
def less_scalar(x: ArrayLike, other: Scalar, *, out: Writable | None = None) -> Array:
    "Whether self <= other, a scalar: `aclnnLeScalar` under the name that torch_npu calls for `scalar >= tensor`. Returns out."
def lightning_indexer(query: ArrayLike, key: ArrayLike, weights: ArrayLike, actual_seq_lengths_query: ArrayLike | None = None, actual_seq_lengths_key: ArrayLike | None = None, block_table: ArrayLike | None = None, layout_query: str = "BSND", layout_key: str = "BSND", sparse_count: Int = 2048, sparse_mode: SparseMode = "RIGHT_DOWN_CAUSAL", pre_tokens: Int = 9223372036854775807, next_tokens: Int = 9223372036854775807, return_values: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "For each query, the `sparseCount` keys with the highest `sum(weights * relu(query @ key))` over its heads. Returns sparse_indices_out, sparse_values_out."
def linalg_cholesky(x: ArrayLike, upper: Bool = False, *, out: Writable | None = None) -> Array:
    "The lower or upper Cholesky factor of each matrix, from the same triangle of `self`. Returns out."
def linalg_cross(x: ArrayLike, other: ArrayLike, dim: Int = -1, *, out: Writable | None = None) -> Array:
    "The cross products of the vectors along the axis `dim` of `self`, which has size 3. The operands broadcast. Returns out."
def linalg_qr(x: ArrayLike, mode: QrMode = "REDUCED", *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Each matrix as `Q @ R`, where `Q` has orthonormal columns and `R` is upper triangular. Returns q, r."
def linalg_vector_norm(x: ArrayLike, ord: Scalar = 2.0, dims: Ints | Int = (), keepdim: Bool = False, dtype: DTypeLike | None = None, *, out: Writable | None = None) -> Array:
    "Norm, as `dtype`, and for real numbers only. Returns out."
def linspace(start: Scalar, end: Scalar, steps: Int, *, out: Writable | None = None) -> Array:
    "`steps` evenly spaced numbers from `start` to `end`. Returns out."
def log(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The natural logarithm of each element. Returns out."
def log10(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The base-10 logarithm of each element. Returns out."
def log1p(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "`log(1 + x)`, accurate near zero, of each element. Returns out."
def log2(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The base-2 logarithm of each element. Returns out."
def logaddexp(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "log(exp(self) + exp(other)), without overflow. Returns out."
def logaddexp2(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "log2(2^self + 2^other), without overflow. Returns out."
def log_sigmoid(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The logarithm of the sigmoid of each element. Returns out."
def log_sigmoid_backward(grad_output: ArrayLike, x: ArrayLike, buffer: ArrayLike, *, out: Writable | None = None) -> Array:
    "The gradient of LogSigmoid. `buffer` is not read. Returns grad_input."
def log_sigmoid_forward(x: ArrayLike, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "LogSigmoid. `buffer` is not written. Returns out, buffer."
def log_softmax(x: ArrayLike, dim: Int = -1, *, out: Writable | None = None) -> Array:
    "The logarithm of the softmax along `dim`, after converting the elements to the dtype of `out`. Returns out."
def log_softmax_backward(grad_output: ArrayLike, output: ArrayLike, dim: Int = -1, *, out: Writable | None = None) -> Array:
    "The gradient of LogSoftmax, from its result. Returns out."
def logspace(start: Scalar, end: Scalar, steps: Int, base: Float = 10.0, *, out: Writable | None = None) -> Array:
    "`base` to the power of each of `steps` evenly spaced numbers from `start` to `end`. Returns result."
def logsumexp(x: ArrayLike, dim: Ints | Int = (), keepdim: Bool = False, *, out: Writable | None = None) -> Array:
    "The logarithm of the sum of exponentials along `dim`, or of all elements if that is empty. Returns out."
def logical_and(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "Whether self and other are both nonzero. Returns out."
def logical_not(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "Whether each element is zero. Returns out."
def logical_or(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "Whether self or other is nonzero. Returns out."
def logical_xor(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "Whether exactly one of self and other is nonzero. Returns out."
def logit(x: ArrayLike, eps: Float = -1, *, out: Writable | None = None) -> Array:
    "`log(x / (1 - x))` of each element, after clamping it between `eps` and `1 - eps` unless `eps` is negative. Returns out."
def logit_grad(x: ArrayLike, dy: ArrayLike, eps: Float = -1, *, out: Writable | None = None) -> Array:
    "The gradient of Logit. Returns out."
def lstm_backward(x: ArrayLike, hx: Arrays, params: Arrays, dy: ArrayLike | None = None, dh: ArrayLike | None = None, dc: ArrayLike | None = None, *, i: Arrays, g: Arrays, f: Arrays, o: Arrays, h: Arrays, c: Arrays, tanhc: Arrays, batch_sizes: ArrayLike | None = None, has_bias: Bool = True, num_layers: Int = 1, dropout: Float = 0, train: Bool = True, bidirectional: Bool = False, batch_first: Bool = False, output_mask: Sequence[Bool] | None = None, out: tuple[Writable | None, Writable | None, Writable | None, Arrays | None] | None = None) -> tuple[Array, Array, Array, list[Array]]:
    "The gradients of `aclnnLSTM`, from the lists that it kept with `train`. Returns dx_out, dh_prev_out, dc_prev_out, dparams_out."
def lt_scalar(x: ArrayLike, other: Scalar, *, out: Writable | None = None) -> Array:
    "Whether self < other, a scalar. Returns out."
def lt_tensor(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "Whether self < other. Returns out."
def masked_scale(x: ArrayLike, mask: ArrayLike, scale: Float, *, out: Writable | None = None) -> Array:
    "self * mask * scale. All three tensors have one shape. Returns out."
def masked_softmax_with_rel_pos_bias(x: ArrayLike, atten_mask: ArrayLike | None = None, *, relative_pos_bias: ArrayLike, scale_value: Float = 1, inner_precision_mode: Int = 0, out: Writable | None = None) -> Array:
    "The softmax of `scaleValue * x + mask + bias`, where the mask goes by window, and the bias by head. Returns out."
def matmul(x: ArrayLike, mat2: ArrayLike, cube_math_type: CubeMathType = "KEEP_DTYPE", *, out: Writable | None = None) -> Array:
    "The product of vectors, matrices or batches of them, as `numpy.matmul` gives. Returns out."
def matmul_all_reduce(x1: ArrayLike, x2: ArrayLike, bias: ArrayLike | None = None, *, group: str, reduce_op: str = "sum", comm_turn: Int = 0, stream_mode: Int = 1, out: Writable | None = None) -> Array:
    "The sum over a communicator's ranks of `x1 @ x2 + bias`. Returns output."
def matmul_all_reduce_v2(x1: ArrayLike, x2: ArrayLike, bias: ArrayLike | None = None, x3: ArrayLike | None = None, *, group: str, reduce_op: str = "sum", comm_turn: Int = 0, stream_mode: Int = 1, out: Writable | None = None) -> Array:
    "The sum over a communicator's ranks of `x1 @ x2 + bias + x3`. Returns output."
def matmul_reduce_scatter(x1: ArrayLike, x2: ArrayLike, bias: ArrayLike | None = None, *, group: str, reduce_op: str = "sum", comm_turn: Int = 0, stream_mode: Int = 1, out: Writable | None = None) -> Array:
    "This rank's share of the rows of the sum, over a communicator's ranks, of `x1 @ x2 + bias`. Returns output."
def matmul_reduce_scatter_v2(x1: ArrayLike, x2: ArrayLike, bias: ArrayLike | None = None, x1_scale: ArrayLike | None = None, x2_scale: ArrayLike | None = None, quant_scale: ArrayLike | None = None, block_size: Int = 0, *, group: str, reduce_op: str = "sum", comm_turn: Int = 0, stream_mode: Int = 1, group_size: Int = 0, comm_mode: str = "aiv", out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "MatmulReduceScatter, with scales and a choice of the engine that communicates. Returns output, amax_out."
def matmul_weight_nz(x: ArrayLike, mat2: ArrayLike, cube_math_type: CubeMathType = "KEEP_DTYPE", *, out: Writable | None = None) -> Array:
    "`aclnnMatmul` for two matrices, the second in FRACTAL_NZ. Returns out."
def max(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The largest of all elements. Returns out."
def max_dim(x: ArrayLike, dim: Int, keepdim: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The largest element along `dim`, and the index at which it first stands. Returns out, indices."
def max_pool(x: ArrayLike, kernel_shape: Ints, strides: Ints = (), auto_pad: Int = 0, pads: Ints = (), dilations: Ints = (), ceil_mode: Int = 0, *, out: Writable | None = None) -> Array:
    "The largest element of each window over the last two axes. Returns out."
def max_pool2d_with_indices(x: ArrayLike, kernel_size: Ints | Int, stride: Ints | Int = (), padding: Ints | Int = (0,), dilation: Ints | Int = (1,), ceil_mode: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The largest element of each window over two axes, and its place: `row * width + column`. Returns out, indices."
def max_pool2d_with_indices_backward(grad_output: ArrayLike, x: ArrayLike, indices: ArrayLike, kernel_size: Ints | Int, stride: Ints | Int = (), padding: Ints | Int = (0,), dilation: Ints | Int = (1,), ceil_mode: Bool = False, *, out: Writable | None = None) -> Array:
    "The gradient of MaxPool2dWithIndices. Returns grad_input."
def max_pool2d_with_mask(x: ArrayLike, kernel_size: Ints | Int, stride: Ints | Int = (), padding: Ints | Int = (0,), dilation: Ints | Int = (1,), ceil_mode: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The largest element of each window over two axes, and a mask that only MaxPool2dWithMaskBackward reads. Returns out, indices."
def max_pool2d_with_mask_backward(grad_output: ArrayLike, x: ArrayLike, indices: ArrayLike, kernel_size: Ints | Int, stride: Ints | Int = (), padding: Ints | Int = (0,), dilation: Ints | Int = (1,), ceil_mode: Bool = False, *, out: Writable | None = None) -> Array:
    "The gradient of MaxPool2dWithMask. Returns grad_input."
def max_pool3d_with_argmax(x: ArrayLike, kernel_size: Ints | Int, stride: Ints | Int = (), padding: Ints | Int = (0,), dilation: Ints | Int = (1,), ceil_mode: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The largest element of each window over three axes, and its place in row-major order of those. Returns out, indices."
def max_pool3d_with_argmax_backward(grad_output: ArrayLike, x: ArrayLike, indices: ArrayLike, kernel_size: Ints | Int, stride: Ints | Int = (), padding: Ints | Int = (0,), dilation: Ints | Int = (1,), ceil_mode: Bool = False, *, out: Writable | None = None) -> Array:
    "The gradient of MaxPool3dWithArgmax. Returns grad_input."
def max_unpool2d(x: ArrayLike, indices: ArrayLike, output_size: Ints | Int, *, out: Writable | None = None) -> Array:
    "Images of zeros, with each element of `self` at the place that `indices` gives: `row * width + column`. Returns out."
def max_unpool3d(x: ArrayLike, indices: ArrayLike, output_size: Ints | Int, stride: Ints | Int = (1, 1, 1), padding: Ints | Int = (0, 0, 0), *, out: Writable | None = None) -> Array:
    "Volumes of zeros, with each element of `self` at the place in row-major order that `indices` gives. Returns out."
def maximum(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "The larger of self and other, or NaN if either is. Returns out."
def mean(x: ArrayLike, dim: Ints | Int = (), keepdim: Bool = False, dtype: DTypeLike | None = None, *, out: Writable | None = None) -> Array:
    "Averages the elements along `dim`, or all if that is empty, after converting them to `dtype`. Returns out."
def median(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The median of all elements, or NaN if there is one. Returns values_out."
def median_dim(x: ArrayLike, dim: Int = -1, keepdim: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The median along `dim` and its index, or NaN if there is one. Returns values_out, indices_out."
def mhc_post(x: ArrayLike, h_res: ArrayLike | None = None, *, h_out: ArrayLike, h_post: ArrayLike, out: Writable | None = None) -> Array:
    "Each token's next streams: `hRes.T @ x`, plus the layer's output `hOut` times that stream's weight in `hPost`. Returns out."
def mhc_pre(x: ArrayLike, phi: ArrayLike, alpha: ArrayLike, bias: ArrayLike, gamma: ArrayLike | None = None, norm_eps: Float = 1e-06, hc_eps: Float = 1e-06, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array, Array, Array]:
    "A layer's input as a gated sum of each token's streams, with the weights that `aclnnMhcPost` needs after it. Returns h_in, h_post, h_res, inv_rms, h_mix, h_pre."
def mhc_pre_v2(x: ArrayLike, phi: ArrayLike, alpha: ArrayLike, bias: ArrayLike, gamma: ArrayLike | None = None, norm_eps: Float = 1e-06, hc_eps: Float = 1e-06, op_impl_mode: ProductPrecision = "FLOAT", *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array, Array, Array]:
    "`aclnnMhcPre`, whose product the 950 takes in HF32 if `opImplMode` is 1. Returns h_in, h_post, h_res, inv_rms, h_mix, h_pre."
def min(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The smallest of all elements. Returns out."
def min_dim(x: ArrayLike, dim: Int, keepdim: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The smallest element along `dim`, and the index at which it first stands. Returns out, indices."
def minimum(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "The smaller of self and other, or NaN if either is. Returns out."
def mish(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "`x * tanh(softplus(x))` of each element. Returns out."
def mish_backward(grad_output: ArrayLike, x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The gradient of Mish. Returns grad_input."
def mla_prolog(token_x: ArrayLike, weight_dq: ArrayLike, weight_uq_qr: ArrayLike, weight_uk: ArrayLike, weight_dkv_kr: ArrayLike, rmsnorm_gamma_cq: ArrayLike, rmsnorm_gamma_ckv: ArrayLike, rope_sin: ArrayLike, rope_cos: ArrayLike, cache_index: ArrayLike, kv_cache: Writable, kr_cache: Writable, dequant_scale_x: ArrayLike | None = None, dequant_scale_w_dq: ArrayLike | None = None, dequant_scale_w_uq_qr: ArrayLike | None = None, dequant_scale_w_dkv_kr: ArrayLike | None = None, quant_scale_ckv: ArrayLike | None = None, quant_scale_ckr: ArrayLike | None = None, smooth_scales_cq: ArrayLike | None = None, rmsnorm_epsilon_cq: Float = 1e-05, rmsnorm_epsilon_ckv: Float = 1e-05, cache_mode: str = "PA_BSND", *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "What precedes multi-head latent attention: makes its queries, and writes each token's keys to the two caches. Returns kv_cache, kr_cache, query_out, query_rope_out."
def mla_prolog_v2_weight_nz(token_x: ArrayLike, weight_dq: ArrayLike, weight_uq_qr: ArrayLike, weight_uk: ArrayLike, weight_dkv_kr: ArrayLike, rmsnorm_gamma_cq: ArrayLike, rmsnorm_gamma_ckv: ArrayLike, rope_sin: ArrayLike, rope_cos: ArrayLike, cache_index: ArrayLike, kv_cache: Writable, kr_cache: Writable, dequant_scale_x: ArrayLike | None = None, dequant_scale_w_dq: ArrayLike | None = None, dequant_scale_w_uq_qr: ArrayLike | None = None, dequant_scale_w_dkv_kr: ArrayLike | None = None, quant_scale_ckv: ArrayLike | None = None, quant_scale_ckr: ArrayLike | None = None, smooth_scales_cq: ArrayLike | None = None, rmsnorm_epsilon_cq: Float = 1e-05, rmsnorm_epsilon_ckv: Float = 1e-05, cache_mode: str = "PA_BSND", *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array, Array]:
    "MlaProlog, which also quantises each head of the query where the tokens and the cache are INT8. Returns kv_cache, kr_cache, query_out, query_rope_out, dequant_scale_q_nope_out."
def mla_prolog_v3_weight_nz(token_x: ArrayLike, weight_dq: ArrayLike, weight_uq_qr: ArrayLike, weight_uk: ArrayLike, weight_dkv_kr: ArrayLike, rmsnorm_gamma_cq: ArrayLike, rmsnorm_gamma_ckv: ArrayLike, rope_sin: ArrayLike, rope_cos: ArrayLike, kv_cache: Writable, kr_cache: Writable, cache_index: ArrayLike | None = None, dequant_scale_x: ArrayLike | None = None, dequant_scale_w_dq: ArrayLike | None = None, dequant_scale_w_uq_qr: ArrayLike | None = None, dequant_scale_w_dkv_kr: ArrayLike | None = None, quant_scale_ckv: ArrayLike | None = None, quant_scale_ckr: ArrayLike | None = None, smooth_scales_cq: ArrayLike | None = None, actual_seq_len: ArrayLike | None = None, k_nope_clip_alpha: ArrayLike | None = None, rmsnorm_epsilon_cq: Float = 1e-05, rmsnorm_epsilon_ckv: Float = 1e-05, cache_mode: str = "PA_BSND", weight_quant_mode: WeightQuantMode = "PLAIN", kv_cache_quant_mode: CacheQuantMode = "PLAIN", query_quant_mode: QueryQuantMode = "PLAIN", ckvkr_repo_mode: RepoMode = "APART", quant_scale_repo_mode: RepoMode = "APART", tile_size: Int = 128, qc_qr_scale: Float = 1.0, kc_scale: Float = 1.0, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array, Array, Array, Array]:
    "MlaPrologV2WeightNz for the 950 too, with more modes, and with the normalised low-rank query as an output. Returns kv_cache, kr_cache, query_out, query_rope_out, dequant_scale_q_nope_out, query_norm_out, dequant_scale_q_norm_out."
def mm(x: ArrayLike, mat2: ArrayLike, cube_math_type: CubeMathType = "KEEP_DTYPE", *, out: Writable | None = None) -> Array:
    "The product of two matrices. Returns out."
def moe_compute_expert_tokens(sorted_experts: ArrayLike, num_experts: Int, *, out: Writable | None = None) -> Array:
    "Where the rows of each expert end in a sorted list. Returns out."
def moe_distribute_combine_v2(expand_x: ArrayLike, expert_ids: ArrayLike, assist_info_for_combine: ArrayLike, ep_send_counts: ArrayLike, expert_scales: ArrayLike, tp_send_counts: ArrayLike | None = None, x_active_mask: ArrayLike | None = None, activation_scale: ArrayLike | None = None, weight_scale: ArrayLike | None = None, group_list: ArrayLike | None = None, expand_scales: ArrayLike | None = None, shared_expert_x: ArrayLike | None = None, *, group_ep: str, ep_world_size: Int, ep_rank_id: Int, moe_expert_num: Int, group_tp: str | None = "", tp_world_size: Int = 0, tp_rank_id: Int = 0, expert_shard_type: Int = 0, shared_expert_num: Int = 1, shared_expert_rank_num: Int = 0, global_bs: Int = 0, out_dtype: Int = 0, comm_quant_mode: DispatchQuantMode = "NONE", group_list_type: GroupListType = "ENDS", comm_alg: str | None = None, out: Writable | None = None) -> Array:
    "MoeDistributeCombineV3 without elastic ranks and without zero, copy and constant experts. Returns x_out."
def moe_distribute_combine_v3(expand_x: ArrayLike, expert_ids: ArrayLike, assist_info_for_combine: ArrayLike, ep_send_counts: ArrayLike, expert_scales: ArrayLike, tp_send_counts: ArrayLike | None = None, x_active_mask: ArrayLike | None = None, activation_scale: ArrayLike | None = None, weight_scale: ArrayLike | None = None, group_list: ArrayLike | None = None, expand_scales: ArrayLike | None = None, shared_expert_x: ArrayLike | None = None, elastic_info: ArrayLike | None = None, ori_x: ArrayLike | None = None, const_expert_alpha1: ArrayLike | None = None, const_expert_alpha2: ArrayLike | None = None, const_expert_v: ArrayLike | None = None, *, group_ep: str, ep_world_size: Int, ep_rank_id: Int, moe_expert_num: Int, group_tp: str | None = "", tp_world_size: Int = 0, tp_rank_id: Int = 0, expert_shard_type: Int = 0, shared_expert_num: Int = 1, shared_expert_rank_num: Int = 0, global_bs: Int = 0, out_dtype: Int = 0, comm_quant_mode: DispatchQuantMode = "NONE", group_list_type: GroupListType = "ENDS", comm_alg: str | None = None, zero_expert_num: Int = 0, copy_expert_num: Int = 0, const_expert_num: Int = 0, out: Writable | None = None) -> Array:
    "Returns the experts' results to their tokens' ranks, and sums them by `expertScales`, with the shared experts'. Returns x_out."
def moe_distribute_dispatch_v2(x: ArrayLike, expert_ids: ArrayLike, scales: ArrayLike | None = None, x_active_mask: ArrayLike | None = None, expert_scales: ArrayLike | None = None, *, group_ep: str, ep_world_size: Int, ep_rank_id: Int, moe_expert_num: Int, group_tp: str | None = "", tp_world_size: Int = 0, tp_rank_id: Int = 0, expert_shard_type: Int = 0, shared_expert_num: Int = 1, shared_expert_rank_num: Int = 0, quant_mode: DispatchQuantMode = "NONE", global_bs: Int = 0, expert_token_nums_type: LengthType = "SIZES", comm_alg: str | None = None, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array, Array, Array, Array]:
    "MoeDistributeDispatchV3 without elastic ranks and without zero, copy and constant experts. Returns expand_x_out, dynamic_scales_out, assist_info_for_combine_out, expert_token_nums_out, ep_recv_counts_out, tp_recv_counts_out, expand_scales_out."
def moe_distribute_dispatch_v3(x: ArrayLike, expert_ids: ArrayLike, scales: ArrayLike | None = None, x_active_mask: ArrayLike | None = None, expert_scales: ArrayLike | None = None, elastic_info: ArrayLike | None = None, *, group_ep: str, ep_world_size: Int, ep_rank_id: Int, moe_expert_num: Int, group_tp: str | None = "", tp_world_size: Int = 0, tp_rank_id: Int = 0, expert_shard_type: Int = 0, shared_expert_num: Int = 1, shared_expert_rank_num: Int = 0, quant_mode: DispatchQuantMode = "NONE", global_bs: Int = 0, expert_token_nums_type: LengthType = "SIZES", comm_alg: str | None = None, zero_expert_num: Int = 0, copy_expert_num: Int = 0, const_expert_num: Int = 0, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array, Array, Array, Array]:
    "Sends each token to the ranks of its experts. `expandXOut` has what arrives: by expert, rank and token. Returns expand_x_out, dynamic_scales_out, assist_info_for_combine_out, expert_token_nums_out, ep_recv_counts_out, tp_recv_counts_out, expand_scales_out."
def moe_finalize_routing(expanded_x: ArrayLike, x1: ArrayLike, x2: ArrayLike | None = None, *, bias: ArrayLike, scales: ArrayLike, expanded_row_idx: ArrayLike, expanded_expert_idx: ArrayLike, out: Writable | None = None) -> Array:
    "`aclnnMoeFinalizeRoutingV2` with `dropPadMode` 0, on the A2 and A3. Returns out."
def moe_finalize_routing_v2(expanded_x: ArrayLike, expanded_row_idx: ArrayLike, x1: ArrayLike | None = None, x2: ArrayLike | None = None, bias: ArrayLike | None = None, scales: ArrayLike | None = None, expert_idx: ArrayLike | None = None, drop_pad_mode: DropPadMode = "DROPLESS", *, out: Writable | None = None) -> Array:
    "For each token, `x1 + x2` and the sum over its experts of `scales * (expandedX[row] + bias[expert])`. Returns out."
def moe_finalize_routing_v2_grad(grad_y: ArrayLike, expanded_row_idx: ArrayLike, expanded_x: ArrayLike | None = None, scales: ArrayLike | None = None, expert_idx: ArrayLike | None = None, bias: ArrayLike | None = None, drop_pad_mode: DropPadMode = "DROPLESS", active_num: Int = 0, expert_num: Int = 0, expert_capacity: Int = 0, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The gradients of `aclnnMoeFinalizeRoutingV2`'s rows and scales. Returns grad_expanded_x_out, grad_scales_out."
def moe_finalize_routing_v3(expanded_x: ArrayLike, expanded_row_idx: ArrayLike, x1: ArrayLike | None = None, x2: ArrayLike | None = None, bias: ArrayLike | None = None, scales: ArrayLike | None = None, expert_idx: ArrayLike | None = None, x: ArrayLike | None = None, alpha1: ArrayLike | None = None, alpha2: ArrayLike | None = None, v: ArrayLike | None = None, drop_pad_mode: DropPadMode = "DROPLESS", zero_expert_range: Ints | None = None, copy_expert_range: Ints | None = None, constant_expert_range: Ints | None = None, *, out: Writable | None = None) -> Array:
    "`aclnnMoeFinalizeRoutingV2`, with ranges of experts that give nothing, `x`, or `alpha1 * x + alpha2 * v`. Returns out."
def moe_finalize_routing_v4(expanded_x: ArrayLike, expanded_row_idx: ArrayLike, x1: ArrayLike | None = None, x2: ArrayLike | None = None, bias: ArrayLike | None = None, scales: ArrayLike | None = None, expert_idx: ArrayLike | None = None, x: ArrayLike | None = None, alpha1: ArrayLike | None = None, alpha2: ArrayLike | None = None, v: ArrayLike | None = None, drop_pad_mode: DropPadMode = "DROPLESS", zero_expert_range: Ints | None = None, copy_expert_range: Ints | None = None, constant_expert_range: Ints | None = None, k: Int = 1, *, out: Writable | None = None) -> Array:
    "`aclnnMoeFinalizeRoutingV3`, where `k` counts a token's experts if there are no scales. Returns out."
def moe_gating_top_k(x: ArrayLike, bias: ArrayLike | None = None, *, k: Int, k_group: Int = 1, group_count: Int = 1, group_select_mode: GroupSelectMode = "MAX", renorm: Int = 0, norm_type: GateNorm = "SOFTMAX", out_flag: Bool = False, routed_scaling_factor: Float = 1.0, eps: Float = 1e-20, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "The `k` best experts for each row of `x`, from the `kGroup` best of `groupCount` groups, and their weights. Returns y_out, expert_idx_out, out_out."
def moe_gating_top_k_backward(x_norm: ArrayLike, grad_y: ArrayLike, expert_idx: ArrayLike, renorm: Int = 0, norm_type: GateNorm = "SIGMOID", routed_scaling_factor: Float = 1.0, eps: Float = 1e-20, *, out: Writable | None = None) -> Array:
    "The gradient of `aclnnMoeGatingTopK`'s `x`, from its `outOut` and `expertIdxOut`. Returns out."
def moe_gating_top_k_softmax(x: ArrayLike, finished: ArrayLike | None = None, *, k: Int, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "The `k` largest of each row's softmax, and their experts. Returns y_out, expert_idx_out, row_idx_out."
def moe_gating_top_k_softmax_v2(x: ArrayLike, finished: ArrayLike | None = None, *, k: Int, renorm: Int = 0, output_softmax_result_flag: Bool = False, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "`aclnnMoeGatingTopKSoftmax`, or with `renorm` 1 the softmax of each row's `k` largest. Returns y_out, expert_idx_out, softmax_result_out."
def moe_gating_top_k_v2(x: ArrayLike, bias: ArrayLike | None = None, input_ids: ArrayLike | None = None, tid2eid: ArrayLike | None = None, *, k: Int, k_group: Int = 1, group_count: Int = 1, group_select_mode: GroupSelectMode = "MAX", renorm: Int = 0, norm_type: GateNorm = "SOFTMAX", out_flag: Bool = False, routed_scaling_factor: Float = 1.0, eps: Float = 1e-20, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "`aclnnMoeGatingTopK`, or given both tensors, the experts `tid2eidOptional[inputIdsOptional]`. Returns y_out, expert_idx_out, out_out."
def moe_init_routing(x: ArrayLike, row_idx: ArrayLike, expert_idx: ArrayLike, active_num: Int, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "A copy of each row of `x` for each of its experts, sorted by expert, up to `activeNum * k` rows. Returns expanded_x_out, expanded_row_idx_out, expanded_expert_idx_out."
def moe_init_routing_quant(x: ArrayLike, row_idx: ArrayLike, expert_idx: ArrayLike, active_num: Int, scale: Float, offset: Float, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "`aclnnMoeInitRouting`, with the rows as the INT8 of `x * scale + offset`. Each step is rounded to FLOAT16. Returns expanded_x_out, expanded_row_idx_out, expanded_expert_idx_out."
def moe_init_routing_quant_v2(x: ArrayLike, expert_idx: ArrayLike, scale: ArrayLike | None = None, offset: ArrayLike | None = None, active_num: Int = 0, expert_capacity: Int = 0, expert_num: Int = 0, drop_pad_mode: DropPadMode = "DROPLESS", expert_tokens_count_or_cumsum_flag: ExpertCounts = "NONE", expert_tokens_before_capacity_flag: Bool = False, quant_mode: TokenQuantMode = "DYNAMIC", *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array, Array]:
    "`aclnnMoeInitRoutingV2`, with the rows as INT8. Returns expanded_x_out, expanded_row_idx_out, expert_tokens_count_or_cumsum_out, expert_tokens_before_capacity_out, dynamic_quant_scale_out."
def moe_init_routing_v2(x: ArrayLike, expert_idx: ArrayLike, active_num: Int = 0, expert_capacity: Int = 0, expert_num: Int = 0, drop_pad_mode: DropPadMode = "DROPLESS", expert_tokens_count_or_cumsum_flag: ExpertCounts = "NONE", expert_tokens_before_capacity_flag: Bool = False, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "A copy of each row of `x` for each of its experts, sorted by expert, and the row that each choice went to. Returns expanded_x_out, expanded_row_idx_out, expert_tokens_count_or_cumsum_out, expert_tokens_before_capacity_out."
def moe_init_routing_v2_grad(grad_expanded_x: ArrayLike, expanded_row_idx: ArrayLike, top_k: Int, drop_pad_mode: DropPadMode = "DROPLESS", active_num: Int = 0, *, out: Writable | None = None) -> Array:
    "The gradient of `aclnnMoeInitRoutingV2`'s `x`: for each token, the sum of the rows that it went to. Returns out."
def moe_init_routing_v3(x: ArrayLike, expert_idx: ArrayLike, scale: ArrayLike | None = None, offset: ArrayLike | None = None, active_num: Int = -1, expert_capacity: Int = -1, expert_num: Int = -1, drop_pad_mode: DropPadMode = "DROPLESS", expert_tokens_num_type: GroupListType = "ENDS", expert_tokens_num_flag: Bool = True, quant_mode: TokenQuantMode = "NONE", active_expert_range: Ints | None = None, row_idx_type: IndexType = "GATHER", *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "`aclnnMoeInitRoutingV2` for a range of active experts, with the rows quantised or their scales moved along. Returns expanded_x_out, expanded_row_idx_out, expert_tokens_count_or_cumsum_out, expanded_scale_out."
def moe_re_routing(tokens: ArrayLike, expert_token_num_per_rank: ArrayLike, per_token_scales: ArrayLike | None = None, expert_token_num_type: LengthType = "SIZES", idx_type: IndexType = "GATHER", *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "Tokens that lie by rank and then by expert, and their scales, sorted by expert and then by rank. Returns permute_tokens_out, permute_per_token_scales_out, permute_token_idx_out, expert_token_num_out."
def moe_token_permute(tokens: ArrayLike, indices: ArrayLike, num_out_tokens: Int = 0, padded_mode: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "A copy of each token for each of its experts, sorted by expert, and the row that each choice went to. Returns permute_tokens_out, sorted_indices_out."
def moe_token_permute_grad(permuted_output_grad: ArrayLike, sorted_indices: ArrayLike, num_topk: Int, padded_mode: Bool = False, *, out: Writable | None = None) -> Array:
    "The gradient of `aclnnMoeTokenPermute`'s tokens: for each, the sum of the rows that it went to. Returns out."
def moe_token_permute_with_ep(tokens: ArrayLike, indices: ArrayLike, probs: ArrayLike | None = None, range: Ints | None = None, num_out_tokens: Int = 0, padded_mode: Bool = False, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "The rows of `aclnnMoeTokenPermute` from `rangeOptional[0]` up to `rangeOptional[1]`, and the weight of each. Returns permute_tokens_out, sorted_indices_out, permute_probs_out."
def moe_token_permute_with_ep_grad(permuted_tokens_output_grad: ArrayLike, sorted_indices: ArrayLike, permuted_probs_output_grad: ArrayLike | None = None, *, num_topk: Int, range: Ints | None = None, padded_mode: Bool = False, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The gradients of `aclnnMoeTokenPermuteWithEp`'s tokens and weights. Returns token_grad_out, probs_grad_out."
def moe_token_permute_with_routing_map(tokens: ArrayLike, routing_map: ArrayLike, probs: ArrayLike | None = None, *, num_out_tokens: Int, drop_and_pad: Bool = False, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "The tokens of each expert in turn, and their weights. Returns permute_tokens_out, permute_probs_out, sorted_indices_out."
def moe_token_permute_with_routing_map_grad(permuted_token_output_grad: ArrayLike, permuted_probs_output_grad: ArrayLike | None = None, *, sorted_indices: ArrayLike, routing_map: ArrayLike | None = None, num_experts: Int, tokens_num: Int, drop_and_pad: Bool = False, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The gradients of `aclnnMoeTokenPermuteWithRoutingMap`'s tokens and weights. Returns tokens_grad_out, probs_grad_out."
def moe_token_unpermute(permuted_tokens: ArrayLike, sorted_indices: ArrayLike, probs: ArrayLike | None = None, padded_mode: Bool = False, restore_shape: Ints | None = None, *, out: Writable | None = None) -> Array:
    "For each token, the sum of its rows times their `probsOptional`; without those, each token has one row. Returns out."
def moe_token_unpermute_grad(permute_tokens: ArrayLike | None = None, *, unpermuted_tokens_grad: ArrayLike, sorted_indices: ArrayLike, probs: ArrayLike | None = None, padded_mode: Bool = False, restore_shape: Ints | None = None, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The gradients of `aclnnMoeTokenUnpermute`'s rows and weights. Returns permuted_tokens_grad_out, probs_grad_out."
def moe_token_unpermute_with_ep(permuted_tokens: ArrayLike, sorted_indices: ArrayLike, probs: ArrayLike | None = None, *, num_topk: Int, range: Ints | None = None, padded_mode: Bool = False, restore_shape: Ints | None = None, out: Writable | None = None) -> Array:
    "`aclnnMoeTokenUnpermute`, where `permutedTokens` has only the rows in the range, and the others add nothing. Returns out."
def moe_token_unpermute_with_ep_grad(unpermuted_tokens_grad: ArrayLike, sorted_indices: ArrayLike, permuted_tokens: ArrayLike | None = None, probs: ArrayLike | None = None, padded_mode: Bool = False, restore_shape: Ints | None = None, range: Ints | None = None, topk_num: Int = 1, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The gradients of `aclnnMoeTokenUnpermuteWithEp`'s rows and weights. The range counts as a slice does. Returns permuted_tokens_grad_out, probs_grad_out."
def moe_token_unpermute_with_routing_map(permuted_tokens: ArrayLike, sorted_indices: ArrayLike, routing_map: ArrayLike | None = None, probs: ArrayLike | None = None, padded_mode: Bool = False, restore_shape: Ints | None = None, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "For each token, the sum of its rows, each times the token's weight for that expert. Returns unpermuted_tokens, out_index, permute_token_id, permute_probs."
def moe_token_unpermute_with_routing_map_grad(unpermuted_tokens_grad: ArrayLike, out_index: ArrayLike, permute_token_id: ArrayLike, routing_map: ArrayLike | None = None, permuted_tokens: ArrayLike | None = None, probs: ArrayLike | None = None, drop_and_pad: Bool = False, restore_shape: Ints | None = None, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The gradients of `aclnnMoeTokenUnpermuteWithRoutingMap`'s rows and weights. Returns permuted_tokens_grad_out, probs_grad_out."
def mse_loss(x: ArrayLike, target: ArrayLike, reduction: Reduction = "MEAN", *, out: Writable | None = None) -> Array:
    "The squared differences (`reduction` 0), their mean (1) or their sum (2). Returns out."
def mse_loss_backward(grad_output: ArrayLike, x: ArrayLike, target: ArrayLike, reduction: Reduction = "MEAN", *, out: Writable | None = None) -> Array:
    "The gradient of MseLoss. Returns out."
def mul(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "self * other. Returns out."
def muls(x: ArrayLike, other: Scalar, *, out: Writable | None = None) -> Array:
    "self * other, a scalar. Returns out."
def multilabel_margin_loss(x: ArrayLike, target: ArrayLike, reduction: Reduction = "MEAN", *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "For each row, the sum of `max(0, 1 - self[t] + self[i])` over its targets `t` and all other `i`, over its length. Returns out, is_target."
def multinomial(x: ArrayLike, num_samples: Int, replacement: Bool = False, *, seed: Int, offset: Int = 0, out: Writable | None = None) -> Array:
    "Draws categories for each row of weights, which need not add up to 1. Returns out."
def multinomial_tensor(x: ArrayLike, num_samples: Int, replacement: Bool = False, *, seed_tensor: ArrayLike, offset_tensor: ArrayLike, offset: Int = 0, out: Writable | None = None) -> Array:
    "Multinomial, with its seed and offset in tensors. Returns out."
def mv(x: ArrayLike, vec: ArrayLike, cube_math_type: CubeMathType = "KEEP_DTYPE", *, out: Writable | None = None) -> Array:
    "The product of a matrix and a vector. Returns out."
def mx_to_block_mx_quant(x: ArrayLike, mxscale: ArrayLike, dst_type: DTypeNumber = "FLOAT8_E4M3FN", *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "From DynamicMxQuant's 4-bit floats to DynamicBlockMxQuant's 8-bit ones. Returns y, scale1, scale2."
def nll_loss(x: ArrayLike, target: ArrayLike, weight: ArrayLike, reduction: Reduction = "MEAN", ignore_index: Int = -100, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "For each sample, minus the element of its target class, times that class's weight. The mean is by those weights. Returns out, total_weight_out."
def nll_loss2d(x: ArrayLike, target: ArrayLike, weight: ArrayLike, reduction: Reduction = "MEAN", ignore_index: Int = -100, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "NLLLoss for each pixel of images [N, C, H, W]. Returns out, total_weight_out."
def nll_loss2d_backward(grad_output: ArrayLike, x: ArrayLike, target: ArrayLike, weight: ArrayLike, reduction: Reduction = "MEAN", ignore_index: Int = -100, *, total_weight: ArrayLike, out: Writable | None = None) -> Array:
    "The gradient of NLLLoss2d. Returns out."
def nll_loss_backward(grad_output: ArrayLike, x: ArrayLike, target: ArrayLike, weight: ArrayLike, reduction: Reduction = "MEAN", ignore_index: Int = -100, *, total_weight: ArrayLike, out: Writable | None = None) -> Array:
    "The gradient of NLLLoss. Returns out."
def nanmedian(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The median of all elements, leaving NaN out. Returns out."
def nanmedian_dim(x: ArrayLike, dim: Int = -1, keepdim: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The median along `dim` and its index, leaving NaN out. Returns values_out, indices_out."
def nan_to_num(x: ArrayLike, nan: Float = 0, posinf: Float | None = None, neginf: Float | None = None, *, out: Writable | None = None) -> Array:
    "Replaces NaN and the two infinities by the numbers given. Returns out."
def ne_scalar(x: ArrayLike, other: Scalar, *, out: Writable | None = None) -> Array:
    "Whether self != other, a scalar. Returns out."
def ne_tensor(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "Whether self != other. Returns out."
def neg(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "Negates each element. Returns out."
def nonzero(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The index of each element that is not 0, in row-major order, as a row of `out`. Returns out."
def nonzero_v2(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The index of each element that is not 0, in row-major order, as a column of `out`. Returns out."
def norm(x: ArrayLike, p_scalar: Scalar = 2.0, dim: Ints | Int = (), keepdim: Bool = False, *, out: Writable | None = None) -> Array:
    "The vector p-norm along `dim`, or of all elements if that is empty. Returns out."
def normal_float_float(mean: Float, std: Float, seed: Int, offset: Int = 0, *, out: Writable | None = None) -> Array:
    "Normally distributed numbers, of one mean and one standard deviation, as many as `out` holds. Returns out."
def normal_float_tensor(mean: Float, std: ArrayLike, seed: Int, offset: Int = 0, *, out: Writable | None = None) -> Array:
    "Normally distributed numbers, of one mean, each with its own standard deviation. Returns out."
def normal_tensor_float(mean: ArrayLike, std: Float, seed: Int, offset: Int = 0, *, out: Writable | None = None) -> Array:
    "Normally distributed numbers, of one standard deviation, each with its own mean. Returns out."
def normal_tensor_tensor(mean: ArrayLike, std: ArrayLike, seed: Int, offset: Int = 0, *, out: Writable | None = None) -> Array:
    "Normally distributed numbers, each with its own mean and standard deviation. Returns out."
def npu_format_cast(src_tensor: ArrayLike, dst_tensor: Writable) -> Array:
    "Copies a contiguous tensor into a private format, or out of it, as the two descriptors' formats say. Returns dst_tensor."
def nsa_compress(x: ArrayLike, weight: ArrayLike, act_seq_len: Ints | None = None, layout: str = "TND", compress_block_size: Int = 32, compress_stride: Int = 16, act_seq_len_type: LengthType = "ENDS", *, out: Writable | None = None) -> Array:
    "For each sequence, the weighted sum of every `compressBlockSize` tokens, `compressStride` apart. Returns output."
def nsa_compress_attention(query: ArrayLike, key: ArrayLike, value: ArrayLike, atten_mask: ArrayLike | None = None, topk_mask: ArrayLike | None = None, actual_seq_q_len: Ints | None = None, actual_cmp_seq_kv_len: Ints | None = None, actual_sel_seq_kv_len: Ints | None = None, scale_value: Float = 1.0, head_num: Int = 1, input_layout: str = "TND", sparse_mode: SparseMode = "DEFAULT", compress_block_size: Int = 32, compress_stride: Int = 16, select_block_size: Int = 64, select_block_count: Int = 16, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "Attention over compressed keys, and for each query and key head the blocks of original keys that weigh most. Returns softmax_max_out, softmax_sum_out, attention_out_out, topk_indices_out."
def nsa_compress_attention_infer(query: ArrayLike, key: ArrayLike, value: ArrayLike, attention_mask: ArrayLike | None = None, block_table: ArrayLike | None = None, actual_q_seq_len: Ints | None = None, actual_cmp_kv_seq_len: Ints | None = None, actual_sel_kv_seq_len: Ints | None = None, top_k_mask: ArrayLike | None = None, num_heads: Int = 1, num_key_value_heads: Int = 1, select_block_size: Int = 64, select_block_count: Int = 16, compress_block_size: Int = 32, compress_block_stride: Int = 16, scale_value: Float = 1.0, layout: str = "TND", page_block_size: Int = 128, sparse_mode: SparseMode = "DEFAULT", *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "NsaCompressAttention for one new token of each sequence, whose compressed keys are paged. Returns output, top_k_output."
def nsa_compress_grad(output_grad: ArrayLike, x: ArrayLike, weight: ArrayLike, act_seq_len: Ints | None = None, compress_block_size: Int = 32, compress_stride: Int = 16, act_seq_len_type: LengthType = "ENDS", layout: str = "TND", *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The gradients of NsaCompress's input and weights. Returns input_grad_out, weight_grad_out."
def nsa_compress_with_cache(x: ArrayLike, weight: ArrayLike, slot_mapping: ArrayLike, act_seq_len: Ints | None = None, block_table: ArrayLike | None = None, layout: str = "TND", compress_block_size: Int = 32, compress_stride: Int = 16, act_seq_len_type: LengthType = "SIZES", page_block_size: Int = 128, *, output_cache: Writable) -> Array:
    "NsaCompress while generating: where a sequence has just completed a window, writes it to `outputCache`. Returns output_cache."
def nsa_selected_attention(query: ArrayLike, key: ArrayLike, value: ArrayLike, topk_indices: ArrayLike, atten_mask: ArrayLike | None = None, actual_seq_q_len: Ints | None = None, actual_seq_kv_len: Ints | None = None, scale_value: Float = 1.0, head_num: Int = 1, input_layout: str = "TND", sparse_mode: SparseMode = "DEFAULT", selected_block_size: Int = 64, selected_block_count: Int = 16, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "Attention in which each query and key head sees the blocks of keys that `topkIndices` names. Returns softmax_max_out, softmax_sum_out, attention_out."
def nsa_selected_attention_grad(query: ArrayLike, key: ArrayLike, value: ArrayLike, attention_out: ArrayLike, attention_out_grad: ArrayLike, softmax_max: ArrayLike, softmax_sum: ArrayLike, topk_indices: ArrayLike, actual_seq_q_len: Ints | None = None, actual_seq_kv_len: Ints | None = None, atten_mask: ArrayLike | None = None, scale_value: Float = 1.0, selected_block_size: Int = 64, selected_block_count: Int = 16, head_num: Int = 1, input_layout: str = "TND", sparse_mode: SparseMode = "DEFAULT", *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "The gradients of NsaSelectedAttention's query, key and value. Returns dq_out, dk_out, dv_out."
def nsa_selected_attention_infer(query: ArrayLike, key: ArrayLike, value: ArrayLike, topk_indices: ArrayLike, atten_mask: ArrayLike | None = None, block_table: ArrayLike | None = None, actual_q_seq_len: Ints | None = None, actual_kv_seq_len: Ints | None = None, layout: str = "BSND", num_heads: Int = 1, num_key_value_heads: Int = 1, select_block_size: Int = 64, select_block_count: Int = 16, page_block_size: Int = 64, scale_value: Float = 1.0, sparse_mode: SparseMode = "DEFAULT", *, out: Writable | None = None) -> Array:
    "NsaSelectedAttention for one new token of each sequence, whose keys are paged. Returns output."
def pdist(x: ArrayLike, p: Float = 2, *, out: Writable | None = None) -> Array:
    "The p-norm distance from each row to each later one. Returns out."
def permute(x: ArrayLike, dims: Ints | Int, *, out: Writable | None = None) -> Array:
    "Copies `self` with its axes in the order `dims`. Returns out."
def polar(x: ArrayLike, angle: ArrayLike, *, out: Writable | None = None) -> Array:
    "input * (cos(angle) + sin(angle) * i). Returns out."
def pow_scalar_tensor(x: Scalar, exponent: ArrayLike, *, out: Writable | None = None) -> Array:
    "self, a scalar, to the power of exponent. Returns out."
def pow_tensor_scalar(x: ArrayLike, exponent: Scalar, *, out: Writable | None = None) -> Array:
    "self to the power of exponent, a scalar. Returns out."
def pow_tensor_tensor(x: ArrayLike, exponent: ArrayLike, *, out: Writable | None = None) -> Array:
    "self to the power of exponent. Returns out."
def prelu(x: ArrayLike, weight: ArrayLike, *, out: Writable | None = None) -> Array:
    "Multiplies each negative element by the one `weight`, or by that of its channel along axis 1. Returns out."
def prelu_backward(grad_output: ArrayLike, x: ArrayLike, weight: ArrayLike, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The gradients of Prelu's input and weight. Returns grad_input, grad_weight."
def prod_dim(x: ArrayLike, dim: Int, keepdim: Bool = False, dtype: DTypeLike | None = None, *, out: Writable | None = None) -> Array:
    "Multiplies the elements along one axis, after converting them to `dtype`. Returns out."
def prompt_flash_attention(query: ArrayLike, key: ArrayLike, value: ArrayLike, pse_shift: ArrayLike | None = None, atten_mask: ArrayLike | None = None, actual_seq_lengths: Ints | None = None, num_heads: Int = 1, scale_value: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 0, input_layout: str = "BSH", num_key_value_heads: Int = 0, *, out: Writable | None = None) -> Array:
    "Attention for the queries of a prompt, with heads of any size. A FLOAT16 mask adds -10,000 times itself. Returns attention_out."
def prompt_flash_attention_v2(query: ArrayLike, key: ArrayLike, value: ArrayLike, pse_shift: ArrayLike | None = None, atten_mask: ArrayLike | None = None, actual_seq_lengths: Ints | None = None, actual_seq_lengths_kv: Ints | None = None, deq_scale1: ArrayLike | None = None, quant_scale1: ArrayLike | None = None, deq_scale2: ArrayLike | None = None, quant_scale2: ArrayLike | None = None, quant_offset2: ArrayLike | None = None, num_heads: Int = 1, scale_value: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 0, input_layout: str = "BSH", num_key_value_heads: Int = 0, sparse_mode: SparseMode = "DEFAULT", *, out: Writable | None = None) -> Array:
    "Attention for the queries of a prompt, with heads of any size. A FLOAT16 mask adds -10,000 times itself. Returns attention_out."
def prompt_flash_attention_v3(query: ArrayLike, key: ArrayLike, value: ArrayLike, pse_shift: ArrayLike | None = None, atten_mask: ArrayLike | None = None, actual_seq_lengths: Ints | None = None, actual_seq_lengths_kv: Ints | None = None, deq_scale1: ArrayLike | None = None, quant_scale1: ArrayLike | None = None, deq_scale2: ArrayLike | None = None, quant_scale2: ArrayLike | None = None, quant_offset2: ArrayLike | None = None, num_heads: Int = 1, scale_value: Float = 1.0, pre_tokens: Int = 2147483647, next_tokens: Int = 0, input_layout: str = "BSH", num_key_value_heads: Int = 0, sparse_mode: SparseMode = "DEFAULT", inner_precise: AttentionPrecision = "HIGH_PRECISION", *, out: Writable | None = None) -> Array:
    "Attention for the queries of a prompt, with heads of any size. A FLOAT16 mask adds -10,000 times itself. Returns attention_out."
def qkv_rms_norm_rope_cache(qkv: ArrayLike, q_gamma: ArrayLike, k_gamma: ArrayLike, cos: ArrayLike, sin: ArrayLike, index: ArrayLike, q_out: Writable, k_cache: Writable, v_cache: Writable, k_scale: ArrayLike | None = None, v_scale: ArrayLike | None = None, k_offset: ArrayLike | None = None, v_offset: ArrayLike | None = None, *, qkv_size: Ints, head_nums: Ints, epsilon: Float = 1e-06, cache_mode: str | None = "PA_NZ", out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array, Array, Array]:
    "Splits `qkv`, [tokens, heads * 128]. Queries and keys get RmsNorm and then rotate by halves. Returns q_out, k_cache, v_cache, q_out_before_quant, k_out_before_quant, v_out_before_quant."
def quant_batch_matmul_inplace_add(x1: ArrayLike, x2: ArrayLike, x1_scale: ArrayLike, x2_scale: ArrayLike, y: Writable, transpose_x1: Bool = False, transpose_x2: Bool = False, group_size: Int = 0) -> Array:
    "Adds a product of two matrices of 8-bit floats to `yRef`, as a weight's gradient is gathered, on the 950. Returns y."
def quant_grouped_matmul_dequant(x: ArrayLike, weight: ArrayLike, weight_scale: ArrayLike, group_list: ArrayLike, bias: ArrayLike | None = None, x_scale: ArrayLike | None = None, x_offset: ArrayLike | None = None, smooth_scale: ArrayLike | None = None, x_quant_mode: str = "pertoken", transpose_weight: Bool = True, *, out: Writable | None = None) -> Array:
    "`aclnnQuantMatmulDequant` with a weight and a row of scales for each group of rows, on the 310P. Returns out."
def quant_grouped_matmul_dequant_weight_nz(x: ArrayLike, weight: ArrayLike, weight_scale: ArrayLike, group_list: ArrayLike, bias: ArrayLike | None = None, x_scale: ArrayLike | None = None, x_offset: ArrayLike | None = None, smooth_scale: ArrayLike | None = None, x_quant_mode: str = "pertoken", transpose_weight: Bool = True, *, out: Writable | None = None) -> Array:
    "`aclnnQuantGroupedMatmulDequant`, which takes the weight to be in FRACTAL_NZ. Returns out."
def quant_grouped_matmul_inplace_add(x1: ArrayLike, x2: ArrayLike, scale1: ArrayLike | None = None, scale2: ArrayLike | None = None, group_list: ArrayLike | None = None, *, y: Writable, group_list_type: GroupListType = "ENDS", group_size: Int = 0) -> Array:
    "Adds `x1 @ x2`, over each group of the summed axis, to that group's matrix in `yRef`. It needs a 950. Returns y."
def quant_lightning_indexer(query: ArrayLike, key: ArrayLike, weights: ArrayLike, query_dequant_scale: ArrayLike, key_dequant_scale: ArrayLike, actual_seq_lengths_query: ArrayLike | None = None, actual_seq_lengths_key: ArrayLike | None = None, block_table: ArrayLike | None = None, query_quant_mode: Int = 0, key_quant_mode: Int = 0, layout_query: str = "BSND", layout_key: str = "BSND", sparse_count: Int = 2048, sparse_mode: SparseMode = "RIGHT_DOWN_CAUSAL", pre_tokens: Int = 9223372036854775807, next_tokens: Int = 9223372036854775807, *, out: Writable | None = None) -> Array:
    "LightningIndexer for queries and keys of 8 bits, with a scale for each head of each token. Returns sparse_indices_out."
def quant_matmul_all_reduce(x1: ArrayLike, x2: ArrayLike, bias: ArrayLike | None = None, x3: ArrayLike | None = None, *, dequant_scale: ArrayLike, group: str, reduce_op: str = "sum", comm_turn: Int = 0, stream_mode: Int = 1, out: Writable | None = None) -> Array:
    "The sum over a communicator's ranks of `(x1 @ x2 + bias) * dequantScale + x3`, for INT8 operands. Returns output."
def quant_matmul_all_reduce_v2(x1: ArrayLike, x2: ArrayLike, bias: ArrayLike | None = None, x3: ArrayLike | None = None, *, dequant_scale: ArrayLike, pertoken_scale: ArrayLike | None = None, group: str, reduce_op: str = "sum", comm_turn: Int = 0, stream_mode: Int = 1, out: Writable | None = None) -> Array:
    "`aclnnQuantMatmulAllReduce`, with a scale for each row too. Returns output."
def quant_matmul_all_reduce_v3(x1: ArrayLike, x2: ArrayLike, bias: ArrayLike | None = None, x3: ArrayLike | None = None, *, dequant_scale: ArrayLike, pertoken_scale: ArrayLike | None = None, comm_quant_scale1: ArrayLike | None = None, comm_quant_scale2: ArrayLike | None = None, group: str, reduce_op: str = "sum", comm_turn: Int = 0, stream_mode: Int = 1, out: Writable | None = None) -> Array:
    "`aclnnQuantMatmulAllReduceV2`, where each rank's share, and then the sum, travel as INT8 with these two scales. Returns output."
def quant_matmul_dequant(x: ArrayLike, weight: ArrayLike, weight_scale: ArrayLike, bias: ArrayLike | None = None, x_scale: ArrayLike | None = None, x_offset: ArrayLike | None = None, smooth_scale: ArrayLike | None = None, x_quant_mode: str = "pertoken", transpose_weight: Bool = True, *, out: Writable | None = None) -> Array:
    "Quantises `x * smoothScale` to INT8, multiplies it by `weight.T`, and scales the sums back, on the 310P. Returns out."
def quant_matmul_reduce_sum_weight_nz(x1: ArrayLike, x2: ArrayLike, x1_scale: ArrayLike, x2_scale: ArrayLike, y_scale: ArrayLike | None = None, x1_offset: ArrayLike | None = None, x2_offset: ArrayLike | None = None, y_offset: ArrayLike | None = None, bias: ArrayLike | None = None, transpose_x1: Bool = False, transpose_x2: Bool = False, group_size: Int = 0, dims: Ints | Int = (0,), keepdim: Bool = False, *, out: Writable | None = None) -> Array:
    "The sum over the batch of `x1 @ x2 * x2Scale * x1Scale`, for INT8 with `x2` in FRACTAL_NZ, on A2 and A3. Returns out."
def quant_matmul_v3(x1: ArrayLike, x2: ArrayLike, scale: ArrayLike, offset: ArrayLike | None = None, bias: ArrayLike | None = None, transpose_x1: Bool = False, transpose_x2: Bool = False, *, out: Writable | None = None) -> Array:
    "`aclnnQuantMatmulV4` without scales for the rows. Returns out."
def quant_matmul_v4(x1: ArrayLike, x2: ArrayLike, scale: ArrayLike, offset: ArrayLike | None = None, pertoken_scale: ArrayLike | None = None, bias: ArrayLike | None = None, transpose_x1: Bool = False, transpose_x2: Bool = False, *, out: Writable | None = None) -> Array:
    "`aclnnQuantMatmulV5` without groups: `scale` and `offset` are those of `x2`. The 310P takes a plain `x2` too. Returns out."
def quant_matmul_v5(x1: ArrayLike, x2: ArrayLike, x1_scale: ArrayLike | None = None, *, x2_scale: ArrayLike, y_scale: ArrayLike | None = None, x1_offset: ArrayLike | None = None, x2_offset: ArrayLike | None = None, y_offset: ArrayLike | None = None, bias: ArrayLike | None = None, transpose_x1: Bool = False, transpose_x2: Bool = False, group_size: Int = 0, out: Writable | None = None) -> Array:
    "`(x1 * x1Scale) @ (x2 * x2Scale) + bias`, for INT8, and for 8-bit floats on the 950. Batches broadcast. Returns out."
def quant_matmul_weight_nz(x1: ArrayLike, x2: ArrayLike, x1_scale: ArrayLike | None = None, *, x2_scale: ArrayLike, y_scale: ArrayLike | None = None, x1_offset: ArrayLike | None = None, x2_offset: ArrayLike | None = None, y_offset: ArrayLike | None = None, bias: ArrayLike | None = None, transpose_x1: Bool = False, transpose_x2: Bool = False, group_size: Int = 0, out: Writable | None = None) -> Array:
    "`aclnnQuantMatmulV5` with `x2` in FRACTAL_NZ, as `aclnnNpuFormatCast` leaves it. Returns out."
def quant_max(x: ArrayLike, scale: ArrayLike, round_mode: str | None = "rint", dst_type: DTypeNumber = "FLOAT8_E5M2", *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "`x * scale` as an 8-bit float, and the largest magnitude of `x`. The rounding modes are those of GeluQuant. Returns y, amax."
def quantize(x: ArrayLike, scales: ArrayLike, zero_points: ArrayLike | None = None, *, dtype: DTypeLike, axis: Int = 1, out: Writable | None = None) -> Array:
    "`x / scales + zeroPoints`, rounded with ties to even, and clamped to the range of `dtype`. Returns out."
def rrelu_with_noise(x: ArrayLike, noise: Writable, lower: Scalar = 0.125, upper: Scalar = 0.3333333333333333, training: Bool = False, *, seed: Int, offset: Int = 0, out: Writable | None = None) -> tuple[Array, Array]:
    "Multiplies each negative element by a random slope from `lower` to `upper`. Returns noise, out."
def randperm(n: Int, seed: Int, offset: Int = 0, *, out: Writable | None = None) -> Array:
    "The numbers from 0 to `n - 1` in a random order. Returns out."
def range(start: Scalar, end: Scalar, step: Scalar = 1, *, out: Writable | None = None) -> Array:
    "Arange, but with `end` included. A scalar that is not finite is not implemented. Returns out."
def real(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The real part of each element. Returns out."
def reciprocal(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The reciprocal of each element. Returns out."
def recurrent_gated_delta_rule(query: ArrayLike, key: ArrayLike, value: ArrayLike, beta: ArrayLike, state: Writable, actual_seq_lengths: ArrayLike, ssm_state_indices: ArrayLike, g: ArrayLike | None = None, gk: ArrayLike | None = None, num_accepted_tokens: ArrayLike | None = None, scale_value: Float = 1.0, *, out: Writable | None = None) -> tuple[Array, Array]:
    "Linear attention for a few new tokens of each sequence, by the gated delta rule. Returns state, out."
def reduce_nansum(x: ArrayLike, dim: Ints | Int = (), keepdim: Bool = False, dtype: DTypeLike | None = None, *, out: Writable | None = None) -> Array:
    "Adds the elements along `dim`, or all if that is empty, after converting them to `dtype`. NaN counts as 0. Returns out."
def reduce_sum(x: ArrayLike, dims: Ints | Int = (), keepdim: Bool = False, dtype: DTypeLike | None = None, *, out: Writable | None = None) -> Array:
    "Adds the elements along `dims`, or all if that is empty, after converting them to `dtype`. Returns out."
def reflection_pad1d(x: ArrayLike, padding: Ints | Int, *, out: Writable | None = None) -> Array:
    "Pads 1-D data with their mirror image, without the edge. `padding` is left, right. Returns out."
def reflection_pad1d_backward(grad_output: ArrayLike, x: ArrayLike, padding: Ints | Int, *, out: Writable | None = None) -> Array:
    "The gradient of ReflectionPad1d. Returns grad_input."
def reflection_pad2d(x: ArrayLike, padding: Ints | Int, *, out: Writable | None = None) -> Array:
    "Pads 2-D data with their mirror image, without the edge. `padding` is left, right, top, bottom. Returns out."
def reflection_pad2d_backward(grad_output: ArrayLike, x: ArrayLike, padding: Ints | Int, *, out: Writable | None = None) -> Array:
    "The gradient of ReflectionPad2d. Returns grad_input."
def reflection_pad3d(x: ArrayLike, padding: Ints | Int, *, out: Writable | None = None) -> Array:
    "Pads 3-D data with their mirror image, without the edge. `padding` is left, right, top, bottom, front, back. Returns out."
def reflection_pad3d_backward(grad_output: ArrayLike, x: ArrayLike, padding: Ints | Int, *, out: Writable | None = None) -> Array:
    "The gradient of ReflectionPad3d. Returns grad_input."
def relu(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "Replaces each negative element by zero. Returns out."
def remainder_scalar_tensor(x: Scalar, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "The remainder of the scalar self divided by other, with the sign of other. Returns out."
def remainder_tensor_scalar(x: ArrayLike, other: Scalar, *, out: Writable | None = None) -> Array:
    "The remainder of self / other, a scalar, with the sign of other. Returns out."
def remainder_tensor_tensor(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "The remainder of self / other, with the sign of other. Returns out."
def renorm(x: ArrayLike, p: Scalar, dim: Int, max_norm: Scalar, *, out: Writable | None = None) -> Array:
    "`self`, with each slice along the axis `dim` whose p-norm is above `maxNorm` scaled down to that. Returns out."
def repeat(x: ArrayLike, repeats: Ints, *, out: Writable | None = None) -> Array:
    "Tiles `self`, `repeats[i]` times along axis `i`. Extra entries at the front add axes. Returns out."
def repeat_interleave(x: ArrayLike, repeats: ArrayLike, output_size: Int, *, out: Writable | None = None) -> Array:
    "Flattens `self`, and repeats each element as often as `repeats` says. Returns out."
def repeat_interleave_grad(y_grad: ArrayLike, repeats: ArrayLike, axis: Int = -1, *, out: Writable | None = None) -> Array:
    "Sums the runs of slices along `axis` whose lengths `repeats` gives. It needs an A2 or a later chip. Returns out."
def repeat_interleave_int(x: ArrayLike, repeats: Int, output_size: Int | None = None, *, out: Writable | None = None) -> Array:
    "Flattens `self`, and repeats each element `repeats` times. `outputSize` is the length of the result. Returns out."
def repeat_interleave_int_with_dim(x: ArrayLike, repeats: Int, dim: Int, output_size: Int | None = None, *, out: Writable | None = None) -> Array:
    "Repeats each slice along the axis `dim` `repeats` times. `outputSize` is that axis's new size. Returns out."
def repeat_interleave_tensor(repeats: ArrayLike, output_size: Int, *, out: Writable | None = None) -> Array:
    "Each of the numbers 0, 1, 2 and so on, as often as the vector `repeats` says. Returns out."
def repeat_interleave_with_dim(x: ArrayLike, repeats: ArrayLike, dim: Int, output_size: Int, *, out: Writable | None = None) -> Array:
    "Repeats each slice along the axis `dim` as often as `repeats` says. Returns out."
def replication_pad1d(x: ArrayLike, padding: Ints | Int, *, out: Writable | None = None) -> Array:
    "Pads 1-D data with copies of the edge. `padding` is left, right. Returns out."
def replication_pad1d_backward(grad_output: ArrayLike, x: ArrayLike, padding: Ints | Int, *, out: Writable | None = None) -> Array:
    "The gradient of ReplicationPad1d. Returns grad_input."
def replication_pad2d(x: ArrayLike, padding: Ints | Int, *, out: Writable | None = None) -> Array:
    "Pads 2-D data with copies of the edge. `padding` is left, right, top, bottom. Returns out."
def replication_pad2d_backward(grad_output: ArrayLike, x: ArrayLike, padding: Ints | Int, *, out: Writable | None = None) -> Array:
    "The gradient of ReplicationPad2d. Returns grad_input."
def replication_pad3d(x: ArrayLike, padding: Ints | Int, *, out: Writable | None = None) -> Array:
    "Pads 3-D data with copies of the edge. `padding` is left, right, top, bottom, front, back. Returns out."
def replication_pad3d_backward(grad_output: ArrayLike, x: ArrayLike, padding: Ints | Int, *, out: Writable | None = None) -> Array:
    "The gradient of ReplicationPad3d. Returns grad_input."
def rfft1d(x: ArrayLike, n: Int | None = None, dim: Int = -1, norm: FftNorm = "BACKWARD", *, out: Writable | None = None) -> Array:
    "The Fourier transform of real values, cut or padded to `n` along `dim`, with the two parts along a last axis. Returns out."
def right_shift(x: ArrayLike, shift_bits: ArrayLike, *, out: Writable | None = None) -> Array:
    "input >> shiftBits. Returns out."
def ring_attention_update(prev_attn_out: ArrayLike, prev_softmax_max: ArrayLike, prev_softmax_sum: ArrayLike, cur_attn_out: ArrayLike, cur_softmax_max: ArrayLike, cur_softmax_sum: ArrayLike, actual_seq_qlen: ArrayLike | None = None, input_layout: str = "SBH", *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "The result and the two statistics of attention over two sets of keys, from those over each. Returns attn_out_out, softmax_max_out, softmax_sum_out."
def ring_attention_update_v2(prev_attn_out: ArrayLike, prev_softmax_max: ArrayLike, prev_softmax_sum: ArrayLike, cur_attn_out: ArrayLike, cur_softmax_max: ArrayLike, cur_softmax_sum: ArrayLike, actual_seq_qlen: ArrayLike | None = None, input_layout: str = "SBH", input_softmax_out_layout: str = "", *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "RingAttentionUpdate, whose statistics in TND lie as [T, N, 8] if `inputSoftmaxOutLayout` is TND. Returns attn_out_out, softmax_max_out, softmax_sum_out."
def rms_norm(x: ArrayLike, gamma: ArrayLike, epsilon: Float = 1e-06, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "`x * rstd * gamma`, where `rstd` is `1 / sqrt(mean(x * x) + epsilon)` over the last axes, those of `gamma`. Returns y_out, rstd_out."
def rms_norm_dynamic_mx_quant(x: ArrayLike, gamma: ArrayLike, beta: ArrayLike | None = None, epsilon: Float = 1e-06, scale_alg: ScaleAlgorithm = "OCP", round_mode: str | None = None, dst_type: DTypeNumber = "FLOAT4_E2M1", output_rstd: Bool = False, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "DynamicMxQuant of `RmsNorm(x) + beta` over the last axis, which is first rounded to the dtype of `x`. Returns y_out, mxscale_out, rstd_out."
def rms_norm_dynamic_quant(x: ArrayLike, gamma: ArrayLike, smooth_scales: ArrayLike | None = None, beta: ArrayLike | None = None, epsilon: Float = 1e-06, dst_type: DTypeNumber = "INT8", *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "DynamicQuant of `RmsNorm(x) + betaOptional` over the last axis, for the A2 and the A3. Returns y_out, scale_out."
def rms_norm_grad(dy: ArrayLike, x: ArrayLike, rstd: ArrayLike, gamma: ArrayLike, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The gradients of RmsNorm's `x` and `gamma`. Returns dx_out, dgamma_out."
def rms_norm_grad_quant(dy: ArrayLike, x: ArrayLike, rstd: ArrayLike, gamma: ArrayLike, scales_x: ArrayLike, offset_x: ArrayLike | None = None, quant_mode: str = "static", div_mode: Bool = True, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "RmsNormGrad for the 950, with the gradient of `x` quantised by one scale. `rstd` lacks the axes of `gamma`. Returns dx_out, dgamma_out."
def rms_norm_quant(x: ArrayLike, gamma: ArrayLike, beta: ArrayLike, scale: ArrayLike, offset: ArrayLike, epsilon: Float = 1e-06, *, out: Writable | None = None) -> Array:
    "`(RmsNorm(x) + beta) / scale + offset` over the last axis, rounded with ties to even and clamped. Returns y."
def rms_norm_quant_v3(x: ArrayLike, gamma: ArrayLike, scale: ArrayLike, offset: ArrayLike | None = None, beta: ArrayLike | None = None, epsilon: Float = 1e-06, div_mode: Bool = True, output_rstd: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "RmsNormQuant for the 950, where the scale multiplies unless `divMode` is set, and `rstd` can be kept. Returns y, rstd."
def roll(x: ArrayLike, shifts: Ints | Int, dims: Ints | Int = (), *, out: Writable | None = None) -> Array:
    "Rotates each axis in `dims` by its shift. With empty `dims`, one shift rotates the flattened tensor. Returns out."
def rope_with_sin_cos_cache(positions: ArrayLike, query: ArrayLike, key: ArrayLike, cos_sin_cache: ArrayLike, mrope_section: Ints | None = None, *, head_size: Int, is_neox_style: Bool = True, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "RopeWithSinCosCacheV2 with `cacheMode` 0. Returns query_out, key_out."
def rope_with_sin_cos_cache_v2(positions: ArrayLike, query: ArrayLike, key: ArrayLike, cos_sin_cache: ArrayLike, mrope_section: Ints | None = None, *, head_size: Int, is_neox_style: Bool = True, cache_mode: SectionOrder = "DEFAULT", out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Rotates the front of each head of [tokens, heads * size], by the row of `cosSinCache` at the token's position. Returns query_out, key_out."
def rotary_position_embedding(x: ArrayLike, cos: ArrayLike, sin: ArrayLike, mode: RotaryMode = "HALF", *, out: Writable | None = None) -> Array:
    "Rotates pairs of elements along the last axis: `(a, b)` becomes `(a * cos - b * sin, b * cos + a * sin)`. Returns out."
def rotary_position_embedding_grad(dy: ArrayLike, cos: ArrayLike, sin: ArrayLike, x: ArrayLike | None = None, mode: RotaryMode = "HALF", *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "The gradients of RotaryPositionEmbedding. Without `xOptional`, `dcosOut` and `dsinOut` are not written. Returns dx_out, dcos_out, dsin_out."
def rotary_position_embedding_v2(x: ArrayLike, cos: ArrayLike, sin: ArrayLike, mode: RotaryMode = "HALF", rotate: ArrayLike | None = None, *, out: Writable | None = None) -> Array:
    "RotaryPositionEmbedding; or with the matrix `rotate`, which only A2 and A3 take, `x * cos + x @ rotate * sin`. Returns out."
def rotate_quant(x: ArrayLike, rotation: ArrayLike, alpha: ArrayLike | None = None, axis: Int = -1, round_mode: str | None = None, scale_alg: ScaleAlgorithm = "OCP", dst_type_max: Float = 0, trans: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Multiplies each K elements of a row by `rotation`, and then does DynamicQuant, or on the 950 DynamicMxQuantV2. Returns y_out, scale_out."
def round(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "Rounds each element to the nearest whole number, and ties to the even one. Returns out."
def round_decimals(x: ArrayLike, decimals: Int = 0, *, out: Writable | None = None) -> Array:
    "Rounds each element to that many places after the point, or before it if `decimals` is negative. Returns out."
def rsqrt(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "One over the square root of each element. Returns out."
def rsub(x: ArrayLike, other: ArrayLike, alpha: Scalar = 1, *, out: Writable | None = None) -> Array:
    "other - alpha * self. Returns out."
def rsubs(x: ArrayLike, other: Scalar, alpha: Scalar = 1, *, out: Writable | None = None) -> Array:
    "The scalar other, minus alpha * self. Returns out."
def s_where(condition: ArrayLike, x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "self where condition holds, and other elsewhere. Returns out."
def scaled_masked_softmax(x: ArrayLike, mask: ArrayLike, scale: Float = 1.0, fixed_triu_mask: Bool = False, *, out: Writable | None = None) -> Array:
    "The softmax of `x * scale` along the last of four axes, with -10,000 for the scores where the mask is true. Returns y."
def scatter(x: ArrayLike, dim: Int, index: ArrayLike, src: ArrayLike, reduce: ScatterReduction = "NONE", *, out: Writable | None = None) -> Array:
    "`self`, with each element of `src` at its own position, but at its index's place along the axis `dim`. Returns out."
def scatter_add(x: ArrayLike, dim: Int, index: ArrayLike, src: ArrayLike, *, out: Writable | None = None) -> Array:
    "Scatter, with `reduce` 1: the elements of `src` are added. Returns out."
def scatter_list(var: Arrays, indice: ArrayLike, updates: ArrayLike, mask: ArrayLike | None = None, reduce: str | None = "update", axis: Int = -2) -> Array:
    "Writes `updates[i]` into the tensor `varRef[i]`, from the place `indice[i]` on, unless `maskOptional[i]` is 0. Returns var."
def scatter_nd_update(var: Writable, indices: ArrayLike, updates: ArrayLike) -> Array:
    "Replaces slices of `varRef`. The last axis of `indices` has the coordinates of each, on the first axes. Returns var."
def scatter_pa_cache(key: ArrayLike, key_cache: Writable, slot_mapping: ArrayLike, compress_lens: ArrayLike | None = None, compress_seq_offset: ArrayLike | None = None, seq_lens: ArrayLike | None = None, cache_mode: str | None = None) -> Array:
    "ScatterPaKvCache for keys alone, on the 950. Returns key_cache."
def scatter_pa_kv_cache(key: ArrayLike, key_cache: Writable, slot_mapping: ArrayLike, value: ArrayLike | None = None, *, value_cache: Writable | None, compress_lens: ArrayLike | None = None, compress_seq_offset: ArrayLike | None = None, seq_lens: ArrayLike | None = None, cache_mode: str | None = None, scatter_mode: str | None = None, strides: Ints | None = None, offsets: Ints | None = None) -> tuple[Array, Array]:
    "Writes each token's key and value, [tokens, heads, size], to its slot in a paged cache. Returns key_cache, value_cache."
def scatter_reduce(x: ArrayLike, dim: Int, index: ArrayLike, src: ArrayLike, reduce: ScatterReduction, include_self: Bool = True, *, out: Writable | None = None) -> Array:
    "Scatter, with `reduce` from 0 to 5. Without `includeSelf`, an element of `self` counts only where none arrives. Returns out."
def scatter_value(x: ArrayLike, dim: Int, index: ArrayLike, value: Scalar, reduce: ScatterReduction = "NONE", *, out: Writable | None = None) -> Array:
    "`self`, with `value` at each index's own position, but at that place along the axis `dim`. Returns out."
def searchsorted(sorted_sequence: ArrayLike, x: ArrayLike, out_int32: Bool = False, right: Bool = False, sorter: ArrayLike | None = None, *, out: Writable | None = None) -> Array:
    "For each element of `self`, the first place in a row of `sortedSequence` where it would keep the order. Returns out."
def searchsorteds(sorted_sequence: ArrayLike, x: Scalar, out_int32: Bool = False, right: Bool = False, sorter: ArrayLike | None = None, *, out: Writable | None = None) -> Array:
    "SearchSorted for one scalar, in a vector. Returns out."
def sigmoid(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "`1 / (1 + exp(-x))` of each element. Returns out."
def sigmoid_backward(grad_output: ArrayLike, output: ArrayLike, *, out: Writable | None = None) -> Array:
    "The gradient of Sigmoid, from its result. Returns grad_input."
def sign(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The sign of each element: -1, 0 or 1. Returns result."
def signbit(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "Whether each element's sign is minus. Returns out."
def silu(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "`x * sigmoid(x)` of each element. Returns out."
def silu_backward(grad_output: ArrayLike, x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The gradient of Silu. Returns grad_input."
def sim_thread_exponential(x: Writable, count: Int | None = None, lambd: Float = 1, *, seed: Int, offset: Int = 0) -> Array:
    "Fills a tensor of `count` elements with exponentially distributed numbers, whose mean is `1 / lambda`. Returns x."
def sin(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The sine of each element. Returns out."
def sinc(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "`sin(pi * x) / (pi * x)` of each element, and 1 for 0. Returns out."
def sinh(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The hyperbolic sine of each element. Returns out."
def slice(x: ArrayLike, dim: Int = 0, start: Int = 0, end: Int = 9223372036854775807, step: Int = 1, *, out: Writable | None = None) -> Array:
    "Copies `start:end:step` of the axis `dim`, by Python's rules for a positive step. Returns out."
def slogdet(x: ArrayLike, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The sign of each matrix's determinant, and the logarithm of its magnitude. Returns sign_out, log_out."
def smooth_l1_loss(x: ArrayLike, target: ArrayLike, reduction: Reduction = "MEAN", beta: Float = 1, *, out: Writable | None = None) -> Array:
    "L1Loss less `beta / 2`, with a parabola for the differences below `beta`. Returns result."
def smooth_l1_loss_backward(grad_out: ArrayLike, x: ArrayLike, target: ArrayLike, reduction: Reduction = "MEAN", beta: Float = 1, *, out: Writable | None = None) -> Array:
    "The gradient of SmoothL1Loss. Returns grad_input."
def soft_margin_loss(x: ArrayLike, target: ArrayLike, reduction: Reduction = "MEAN", *, out: Writable | None = None) -> Array:
    "`log(1 + exp(-self * target))` of each element (`reduction` 0), their mean (1) or their sum (any other). Returns out."
def soft_margin_loss_backward(grad_output: ArrayLike, x: ArrayLike, target: ArrayLike, reduction: Reduction = "MEAN", *, out: Writable | None = None) -> Array:
    "The gradient of SoftMarginLoss. Returns out."
def softmax(x: ArrayLike, dim: Int = -1, *, out: Writable | None = None) -> Array:
    "The exponentials, scaled to add up to 1 along `dim`. Returns out."
def softmax_backward(grad_output: ArrayLike, output: ArrayLike, dim: Int = -1, *, out: Writable | None = None) -> Array:
    "The gradient of Softmax, from its result. Returns out."
def softmax_cross_entropy_with_logits(features: ArrayLike, labels: ArrayLike, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "For each row, `-sum(labels * log(softmax(features)))`; and `softmax(features) - labels`. `labels` broadcasts. Returns loss, backprop."
def softplus(x: ArrayLike, beta: Scalar = 1, threshold: Scalar = 20, *, out: Writable | None = None) -> Array:
    "`log(1 + exp(beta * x)) / beta` of each element, or `x` itself where `beta * x` exceeds `threshold`. Returns out."
def softplus_backward(grad_output: ArrayLike, x: ArrayLike, beta: Scalar = 1, threshold: Scalar = 20, *, out: Writable | None = None) -> Array:
    "The gradient of Softplus. Returns grad_input."
def softshrink(x: ArrayLike, lambd: Scalar = 0.5, *, out: Writable | None = None) -> Array:
    "Moves each element by `lambd` towards zero, and no further. Returns out."
def softshrink_backward(grad_output: ArrayLike, x: ArrayLike, lambd: Scalar = 0.5, *, out: Writable | None = None) -> Array:
    "The gradient of Softshrink. From two dtypes, the result is FLOAT. Returns grad_input."
def sort(x: ArrayLike, stable: Bool = False, dim: Int = -1, descending: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Sorts the elements along `dim`, and gives the index that each had. Returns values_out, indices_out."
def sparse_flash_attention(query: ArrayLike, key: ArrayLike, value: ArrayLike, sparse_indices: ArrayLike, block_table: ArrayLike | None = None, actual_seq_lengths_query: ArrayLike | None = None, actual_seq_lengths_kv: ArrayLike | None = None, query_rope: ArrayLike | None = None, key_rope: ArrayLike | None = None, scale_value: Float = 1.0, sparse_block_size: Int = 1, layout_query: str = "BSND", layout_kv: str = "BSND", sparse_mode: SparseMode = "RIGHT_DOWN_CAUSAL", pre_tokens: Int = 9223372036854775807, next_tokens: Int = 9223372036854775807, attention_mode: AttentionMode = "ABSORBED", return_softmax_lse: Bool = False, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "Multi-head latent attention in which each query sees only the blocks of keys that `sparseIndices` names. Returns attention_out, softmax_max_out, softmax_sum_out."
def sparse_flash_attention_v2(query: ArrayLike, key: ArrayLike, value: ArrayLike, sparse_indices: ArrayLike, block_table: ArrayLike | None = None, actual_seq_lengths_query: ArrayLike | None = None, actual_seq_lengths_kv: ArrayLike | None = None, query_rope: ArrayLike | None = None, key_rope: ArrayLike | None = None, sinks: ArrayLike | None = None, scale_value: Float = 1.0, sparse_block_size: Int = 1, layout_query: str = "BSND", layout_kv: str = "BSND", sparse_mode: SparseMode = "RIGHT_DOWN_CAUSAL", pre_tokens: Int = 9223372036854775807, next_tokens: Int = 9223372036854775807, attention_mode: AttentionMode = "ABSORBED", return_softmax_lse: Bool = False, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "SparseFlashAttention, with a sink on the 950: for each head, one more score that has no value. Returns attention_out, softmax_max_out, softmax_sum_out."
def split_with_size(x: ArrayLike, split_size: Ints, dim: Int = 0, *, out: Arrays | None = None) -> list[Array]:
    "Copies consecutive parts along the axis `dim`, of the sizes `splitSize`, into the tensors of `out`. Returns out."
def sqrt(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The square root of each element. Returns out."
def stack(tensors: Arrays, dim: Int = 0, *, out: Writable | None = None) -> Array:
    "Joins tensors of one shape along a new axis `dim`, in their common dtype. Returns out."
def std(x: ArrayLike, dim: Ints | Int | None = None, correction: Int = 1, keepdim: Bool = False, *, out: Writable | None = None) -> Array:
    "The standard deviation along `dim`. Returns out."
def std_mean_correction(x: ArrayLike, dim: Ints | Int | None = None, correction: Int = 1, keepdim: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The standard deviation and the mean along `dim`. Returns std_out, mean_out."
def stft(x: ArrayLike, window: ArrayLike | None = None, *, n_fft: Int, hop_length: Int | None = None, win_length: Int | None = None, normalized: Bool = False, onesided: Bool = True, return_complex: Bool = True, out: Writable | None = None) -> Array:
    "The Fourier transform of each frame of a signal, or of a batch of signals: by frequency, then by frame. Returns out."
def sub(x: ArrayLike, other: ArrayLike, alpha: Scalar = 1, *, out: Writable | None = None) -> Array:
    "self - alpha * other. Returns out."
def subs(x: ArrayLike, other: Scalar, alpha: Scalar = 1, *, out: Writable | None = None) -> Array:
    "self - alpha * other, a scalar. Returns out."
def sum(tensors: Arrays, *, out: Writable | None = None) -> Array:
    "Adds the tensors of a list, which broadcast. Returns out."
def svd(x: ArrayLike, full_matrices: Bool = True, compute_uv: Bool = True, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "Each matrix as `u @ diag(sigma) @ v.T`, with the singular values in descending order. Returns sigma, u, v."
def swiglu(x: ArrayLike, dim: Int = -1, *, out: Writable | None = None) -> Array:
    "`silu(a) * b`, where `a` and `b` are the first and second halves of `x` along `dim`. Returns out."
def swiglu_grad(y_grad: ArrayLike, x: ArrayLike, dim: Int = -1, *, out: Writable | None = None) -> Array:
    "The gradient of `aclnnSwiGlu`, with its limits. Returns out."
def swiglu_quant(x: ArrayLike, smooth_scales: ArrayLike | None = None, offsets: ArrayLike | None = None, group_index: ArrayLike | None = None, activate_left: Bool = False, quant_mode: str | None = None, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "SwiGLU of each row, times its group's `smoothScalesOptional`, as INT8. `groupIndexOptional` has the groups' ends. Returns y_out, scale_out."
def swiglu_quant_v2(x: ArrayLike, smooth_scales: ArrayLike | None = None, offsets: ArrayLike | None = None, group_index: ArrayLike | None = None, activate_left: Bool = False, quant_mode: str | None = None, group_list_type: GroupListType = "ENDS", dst_type: DTypeNumber = "INT8", *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "`aclnnSwiGluQuant` for groups by their ends or, with `groupListType` 1, sizes; as INT8 (2) or INT4 (29). Returns y_out, scale_out."
def swiglu_backward_mx_quant_with_dual_axis(x: ArrayLike, y_grad: ArrayLike, group_index: ArrayLike | None = None, activate_left: Bool = True, round_mode: str | None = None, scale_alg: ScaleAlgorithm = "CUBLAS", dst_dtype: DTypeNumber = "FLOAT8_E4M3FN", max_dtype_value: Float = 0, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "`aclnnSwiGluGrad`, quantised as in `aclnnSwigluMxQuantWithDualAxis`. The options must keep their defaults. Returns y1_out, mxscale1_out, y2_out, mxscale2_out."
def swiglu_group(x: ArrayLike, weight: ArrayLike | None = None, group_index: ArrayLike | None = None, clamp_limit: Float = -1.0, *, out: Writable | None = None) -> Array:
    "`aclnnSwiGlu` of each row, times its weight. A positive `clampLimit` clamps as in `aclnnClippedSwiglu`. Returns out."
def swiglu_group_grad(grad_y: ArrayLike, x: ArrayLike, weight: ArrayLike | None = None, y_origin: ArrayLike | None = None, group_index: ArrayLike | None = None, clamp_limit: Float = 0, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "`aclnnSwigluGroupQuantGrad`, where a `clampLimit` of 0 is none, and the weights of all rows get a gradient. Returns grad_x_out, grad_weight_out."
def swiglu_group_quant(x: ArrayLike, weight: ArrayLike | None = None, group_index: ArrayLike | None = None, scale: ArrayLike | None = None, dst_type: DTypeNumber = "FLOAT8_E4M3FN", quant_mode: GroupQuantMode = "BY_BLOCK", block_size: Int = 0, round_scale: Bool = False, clamp_limit: Float = -1.0, dst_type_max: Float = 15.0, output_origin: Bool = False, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "`aclnnSwigluGroup`, quantised. With `outputOrigin`, `yOriginOut` has the values, after the last group too. Returns y_out, y_scale_out, y_origin_out."
def swiglu_group_quant_grad(grad_y: ArrayLike, x: ArrayLike, weight: ArrayLike | None = None, y_origin: ArrayLike | None = None, group_index: ArrayLike | None = None, clamp_limit: Float = -1.0, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The gradients of `aclnnSwigluGroup`. That of a weight is its row's sum of `gradY * yOriginOptional`. Returns grad_x_out, grad_weight_out."
def swiglu_mx_quant(x: ArrayLike, group_index: ArrayLike | None = None, activate_dim: Int = -1, activate_left: Bool = False, swiglu_mode: SwigluMode = "PLAIN", clamp_limit: Float = 7.0, glu_alpha: Float = 1.702, glu_bias: Float = 1.0, group_mode: Int = 0, axis: Int = -1, dst_type: DTypeNumber = "FLOAT4_E2M1", round_mode: str | None = None, scale_alg: ScaleAlgorithm = "OCP", max_dtype_value: Float = 0, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "SwiGLU as in `aclnnDequantSwigluQuantV2`, rounded to the dtype of `x`, and then `aclnnDynamicMxQuant`. Returns y_out, mxscale_out."
def swiglu_mx_quant_with_dual_axis(x: ArrayLike, group_index: ArrayLike | None = None, activate_left: Bool = True, round_mode: str | None = None, scale_alg: ScaleAlgorithm = "CUBLAS", dst_type: DTypeNumber = "FLOAT8_E4M3FN", max_dtype_value: Float = 0, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "`aclnnSwigluMxQuant` of a matrix, along its rows and down its columns. The groups are listed by their ends. Returns y1_out, mxscale1_out, y2_out, mxscale2_out."
def swish(x: ArrayLike, beta: Scalar | None = None, *, out: Writable | None = None) -> Array:
    "`x * sigmoid(beta * x)` of each element, where a null `beta` is 1. Returns out."
def take(x: ArrayLike, index: ArrayLike, *, out: Writable | None = None) -> Array:
    "The elements of `self` that `index` names, counting in row-major order. A negative index counts from the end. Returns out."
def tan(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The tangent of each element. Returns out."
def tanh(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The hyperbolic tangent of each element. Returns out."
def tanh_backward(grad_output: ArrayLike, output: ArrayLike, *, out: Writable | None = None) -> Array:
    "The gradient of Tanh, from its result. Returns grad_input."
def thnn_fused_lstm_cell(input_gates: ArrayLike, hidden_gates: ArrayLike, cx: ArrayLike, input_bias: ArrayLike | None = None, hidden_bias: ArrayLike | None = None, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "An LSTM's next hidden state and cell state, from the products of its input and of its hidden state. Returns hy_out, cy_out, storage_out."
def thnn_fused_lstm_cell_backward(grad_hy: ArrayLike, grad_c: ArrayLike, cx: ArrayLike, cy: ArrayLike, storage: ArrayLike, has_bias: Bool = True, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "The gradients of `aclnnThnnFusedLstmCell`. The two products share one, and so do the two biases. Returns grad_gates_out, grad_cx_out, grad_bias_out."
def threshold(x: ArrayLike, threshold: Scalar, value: Scalar, *, out: Writable | None = None) -> Array:
    "Replaces each element that is at most `threshold` by `value`. Returns out."
def threshold_backward(grad_output: ArrayLike, x: ArrayLike, threshold: Scalar = 0, *, out: Writable | None = None) -> Array:
    "The gradient of Threshold and of Relu: zero where `self` is at most `threshold`, and `gradOutput` elsewhere. Returns out."
def top_k_top_p_sample(logits: ArrayLike, top_k: ArrayLike, top_p: ArrayLike, q: ArrayLike | None = None, eps: Float = 1e-08, is_need_logits: Bool = False, top_k_guess: Int = 32, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Chooses a token for each row: of its `topK` largest, the fewest whose probability reaches `topP` take part. Returns logits_select_idx, logits_top_kp_select."
def top_k_top_p_sample_v2(logits: ArrayLike, top_k: ArrayLike, top_p: ArrayLike, q: ArrayLike | None = None, min_ps: ArrayLike | None = None, eps: Float = 1e-08, is_need_logits: Bool = False, top_k_guess: Int = 32, ks_max: Int = 1024, input_is_logits: Bool = True, is_need_sample_result: Bool = False, *, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "TopKTopPSample, which then also drops what is less likely than `minPs` times the likeliest. Returns logits_select_idx, logits_top_kp_select, logits_idx, logits_sort_masked."
def topk(x: ArrayLike, k: Int, dim: Int = -1, largest: Bool = True, sorted: Bool = True, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The `k` largest or smallest elements along `dim`, and their indices. Returns values_out, indices_out."
def trace(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "The sum of a matrix's diagonal, for integers as INT64. Returns out."
def trans_matmul_weight(mm_weight: Writable) -> Array:
    "Reorders a weight in place into FRACTAL_NZ, the blocked format that the matrix products read. Returns mm_weight."
def trans_quant_param_v2(scale: ArrayLike, offset: ArrayLike | None = None, *, out: Writable | None = None) -> Array:
    "Packs each scale, cut to its top 19 bits, with its offset: `aclnnTransQuantParamV3` with `roundMode` 0. Returns out."
def trans_quant_param_v3(scale: ArrayLike, offset: ArrayLike | None = None, round_mode: ScaleRounding = "TRUNCATE", *, out: Writable | None = None) -> Array:
    "Packs each scale, cut to its top 19 bits, with its offset, rounded and clamped to 9 bits, into 64 bits. Returns out."
def transform_bias_rescale_qkv(qkv: ArrayLike, qkv_bias: ArrayLike, num_heads: Int, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "Adds the bias, splits the rows into queries, keys and values by head, and divides the queries by `sqrt(D)`. Returns q_out, k_out, v_out."
def transpose_batch_matmul(x1: ArrayLike, x2: ArrayLike, bias: ArrayLike | None = None, scale: ArrayLike | None = None, perm_x1: Ints = (0, 1, 2), perm_x2: Ints = (0, 1, 2), perm_y: Ints = (1, 0, 2), cube_math_type: CubeMathType = "KEEP_DTYPE", batch_split_factor: Int = 1, *, out: Writable | None = None) -> Array:
    "`x1.permute(permX1) @ x2.permute(permX2)`, with the rows as its first axis and the batch as its second. Returns out."
def transpose_batch_matmul_weight_nz(x1: ArrayLike, x2: ArrayLike, bias: ArrayLike | None = None, scale: ArrayLike | None = None, perm_x1: Ints = (0, 1, 2), perm_x2: Ints = (0, 1, 2), perm_y: Ints = (1, 0, 2), cube_math_type: CubeMathType = "KEEP_DTYPE", batch_split_factor: Int = 1, *, out: Writable | None = None) -> Array:
    "`aclnnTransposeBatchMatMul` with `x2` in FRACTAL_NZ. Returns out."
def transpose_quant_batch_matmul(x1: ArrayLike, x2: ArrayLike, bias: ArrayLike | None = None, x1_scale: ArrayLike | None = None, *, x2_scale: ArrayLike, dtype: DTypeNumber = "FLOAT16", group_size: Int = 0, perm_x1: Ints = (1, 0, 2), perm_x2: Ints = (0, 1, 2), perm_y: Ints = (1, 0, 2), batch_split_factor: Int = 1, out: Writable | None = None) -> Array:
    "`aclnnTransposeBatchMatMul` for 8-bit floats with scales, on the 950. `x1` has its rows first. Returns out."
def transpose_quant_batch_matmul_weight_nz(x1: ArrayLike, x2: ArrayLike, bias: ArrayLike | None = None, x1_scale: ArrayLike | None = None, *, x2_scale: ArrayLike, dtype: DTypeNumber = "FLOAT16", group_size: Int = 0, perm_x1: Ints = (1, 0, 2), perm_x2: Ints = (0, 1, 2), perm_y: Ints = (1, 0, 2), batch_split_factor: Int = 1, out: Writable | None = None) -> Array:
    "`aclnnTransposeQuantBatchMatMul` with `x2` in FRACTAL_NZ, and FLOAT8_E8M0 scales. Returns out."
def triangular_solve(x: ArrayLike, a: ArrayLike, upper: Bool = True, transpose: Bool = False, unitriangular: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "Solves `A @ xOut = self`, reading one triangle of `A`. Returns x_out, m_out."
def tril(x: ArrayLike, diagonal: Int = 0, *, out: Writable | None = None) -> Array:
    "Sets what lies above the given diagonal of each matrix to 0. The main one is 0, and those above are positive. Returns out."
def triu(x: ArrayLike, diagonal: Int = 0, *, out: Writable | None = None) -> Array:
    "Sets what lies below the given diagonal of each matrix to 0. The main one is 0, and those above are positive. Returns out."
def trunc(x: ArrayLike, *, out: Writable | None = None) -> Array:
    "Rounds each element towards zero. Returns out."
def unfold_grad(grad_out: ArrayLike, input_sizes: Ints, dim: Int, size: Int, step: Int, *, out: Writable | None = None) -> Array:
    "The gradient of PyTorch's `unfold`: adds each window, of `size` elements and `step` from the last, to its place. Returns grad_in."
def unique(x: ArrayLike, sorted: Bool = True, return_inverse: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The distinct elements, in order whatever `sorted` says. Returns value_out, inverse_out."
def unique2(x: ArrayLike, sorted: Bool = True, return_inverse: Bool = False, return_counts: Bool = False, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "Unique, with counts. Returns value_out, inverse_out, counts_out."
def unique_consecutive(x: ArrayLike, return_inverse: Bool = False, return_counts: Bool = False, dim: Int = 1000, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "The first of each run of equal slices along `dim`, or of equal elements if that is 1000. Returns value_out, inverse_out, counts_out."
def unique_dim(x: ArrayLike, sorted: Bool = True, return_inverse: Bool = False, dim: Int = 0, *, out: tuple[Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array]:
    "The distinct slices along the axis `dim`, in order whatever `sorted` says. Returns value_out, inverse_out, counts_out."
def upsample_bicubic2d(x: ArrayLike, output_size: Ints | Int, align_corners: Bool = False, scales_h: Float = 0, scales_w: Float = 0, *, out: Writable | None = None) -> Array:
    "Resizes 2-D data: each element lies on a cubic through its four neighbours along each axis. Returns out."
def upsample_bicubic2d_aa(x: ArrayLike, output_size: Ints | Int, align_corners: Bool = False, scales_h: Float = 0, scales_w: Float = 0, *, out: Writable | None = None) -> Array:
    "Resizes 2-D data: cubic, with a kernel that widens as an axis shrinks, against aliasing. Returns out."
def upsample_bicubic2d_aa_grad(grad_output: ArrayLike, output_size: Ints | Int | None = None, *, input_size: Ints, align_corners: Bool = False, scales_h: Float = 0, scales_w: Float = 0, out: Writable | None = None) -> Array:
    "The gradient of UpsampleBicubic2dAA. Returns out."
def upsample_bicubic2d_backward(grad_out: ArrayLike, output_size: Ints | Int, input_size: Ints, align_corners: Bool = False, scales_h: Float = 0, scales_w: Float = 0, *, out: Writable | None = None) -> Array:
    "The gradient of UpsampleBicubic2d. Returns grad_input."
def upsample_bilinear2d(x: ArrayLike, output_size: Ints | Int | None = None, align_corners: Bool = False, scales_h: Float = 0, scales_w: Float = 0, *, out: Writable | None = None) -> Array:
    "Resizes 2-D data: each element lies on the line between its two neighbours along each axis. Returns out."
def upsample_bilinear2d_aa(x: ArrayLike, output_size: Ints | Int, align_corners: Bool = False, scales_h: Float = 0, scales_w: Float = 0, *, out: Writable | None = None) -> Array:
    "Resizes 2-D data: linear, with a kernel that widens as an axis shrinks, against aliasing. Returns out."
def upsample_bilinear2d_aa_backward(grad_output: ArrayLike, output_size: Ints | Int | None = None, *, input_size: Ints, align_corners: Bool = False, scales_h: Float = 0, scales_w: Float = 0, out: Writable | None = None) -> Array:
    "The gradient of UpsampleBilinear2dAA. Returns out."
def upsample_bilinear2d_backward(grad_out: ArrayLike, output_size: Ints | Int, input_size: Ints, align_corners: Bool = False, scales_h: Float = 0, scales_w: Float = 0, *, out: Writable | None = None) -> Array:
    "The gradient of UpsampleBilinear2d. Returns out."
def upsample_bilinear2d_backward_v2(grad_out: ArrayLike, output_size: Ints | Int, input_size: Ints, align_corners: Bool = False, scales_h: Float = 0, scales_w: Float = 0, *, out: Writable | None = None) -> Array:
    "The gradient of UpsampleBilinear2d. Returns out."
def upsample_linear1d(x: ArrayLike, output_size: Ints | Int, align_corners: Bool = False, scale: Float = -1, *, out: Writable | None = None) -> Array:
    "Resizes 1-D data: each element lies on the line between its two neighbours along each axis. Returns out."
def upsample_linear1d_backward(grad_out: ArrayLike, output_size: Ints | Int, input_size: Ints, align_corners: Bool = False, scales: Float = 0, *, out: Writable | None = None) -> Array:
    "The gradient of UpsampleLinear1d. Returns out."
def upsample_nearest1d(x: ArrayLike, output_size: Ints | Int, *, out: Writable | None = None) -> Array:
    "Resizes 1-D data: place `i` takes place `floor(i / scale)`. Returns out."
def upsample_nearest1d_backward(grad_out: ArrayLike, output_size: Ints | Int, input_size: Ints, scales: Float = 0, *, out: Writable | None = None) -> Array:
    "The gradient of UpsampleNearest1d. Returns out."
def upsample_nearest1d_v2(x: ArrayLike, output_size: Ints | Int, scale_l: Float = 0, *, out: Writable | None = None) -> Array:
    "Resizes 1-D data: place `i` takes place `floor(i / scale)`. Returns out."
def upsample_nearest2d(x: ArrayLike, output_size: Ints | Int, *, out: Writable | None = None) -> Array:
    "Resizes 2-D data: place `i` takes place `floor(i / scale)`. Returns out."
def upsample_nearest2d_backward(grad_out: ArrayLike, output_size: Ints | Int, input_size: Ints, scales_h: Float = 0, scales_w: Float = 0, *, out: Writable | None = None) -> Array:
    "The gradient of UpsampleNearest2d. Returns grad_input."
def upsample_nearest2d_v2(x: ArrayLike, output_size: Ints | Int | None = None, scales_h: Float = 0, scales_w: Float = 0, *, out: Writable | None = None) -> Array:
    "Resizes 2-D data: place `i` takes place `floor(i / scale)`. Returns out."
def upsample_nearest3d(x: ArrayLike, output_size: Ints | Int, scales_d: Float = 0, scales_h: Float = 0, scales_w: Float = 0, *, out: Writable | None = None) -> Array:
    "Resizes 3-D data: place `i` takes place `floor(i / scale)`. Returns out."
def upsample_nearest3d_backward(grad_out: ArrayLike, output_size: Ints | Int, input_size: Ints, scales_d: Float = 0, scales_h: Float = 0, scales_w: Float = 0, *, out: Writable | None = None) -> Array:
    "The gradient of UpsampleNearest3d. Returns grad_input."
def upsample_nearest_exact1d(x: ArrayLike, output_size: Ints | Int, scales: Float = 0, *, out: Writable | None = None) -> Array:
    "Resizes 1-D data: place `i` takes place `floor((i + 0.5) / scale)`. Returns out."
def upsample_nearest_exact1d_backward(grad_output: ArrayLike, output_size: Ints | Int | None = None, *, input_size: Ints, scales: Float = 0, out: Writable | None = None) -> Array:
    "The gradient of UpsampleNearestExact1d. Returns out."
def upsample_nearest_exact2d(x: ArrayLike, output_size: Ints | Int, scales_h: Float = 0, scales_w: Float = 0, *, out: Writable | None = None) -> Array:
    "Resizes 2-D data: place `i` takes place `floor((i + 0.5) / scale)`. Returns out."
def upsample_nearest_exact2d_backward(grad_output: ArrayLike, output_size: Ints | Int | None = None, *, input_size: Ints, scales_h: Float = 0, scales_w: Float = 0, out: Writable | None = None) -> Array:
    "The gradient of UpsampleNearestExact2d. Returns out."
def upsample_nearest_exact3d(x: ArrayLike, output_size: Ints | Int, scales_d: Float = 0, scales_h: Float = 0, scales_w: Float = 0, *, out: Writable | None = None) -> Array:
    "Resizes 3-D data: place `i` takes place `floor((i + 0.5) / scale)`. Returns out."
def upsample_nearest_exact3d_backward(grad_out: ArrayLike, output_size: Ints | Int, input_size: Ints, scales_d: Float = 0, scales_h: Float = 0, scales_w: Float = 0, *, out: Writable | None = None) -> Array:
    "The gradient of UpsampleNearestExact3d. Returns grad_input."
def upsample_trilinear3d(x: ArrayLike, output_size: Ints | Int, align_corners: Bool = False, scales_d: Float = 0, scales_h: Float = 0, scales_w: Float = 0, *, out: Writable | None = None) -> Array:
    "Resizes 3-D data: each element lies on the line between its two neighbours along each axis. Returns out."
def upsample_trilinear3d_backward(grad_out: ArrayLike, output_size: Ints | Int, input_size: Ints, align_corners: Bool = False, scales_d: Float = 0, scales_h: Float = 0, scales_w: Float = 0, *, out: Writable | None = None) -> Array:
    "The gradient of UpsampleTrilinear3d. Returns grad_input."
def var_correction(x: ArrayLike, dim: Ints | Int | None = None, correction: Int = 1, keepdim: Bool = False, *, out: Writable | None = None) -> Array:
    "The variance along `dim`. Returns out."
def var_mean(x: ArrayLike, dim: Ints | Int | None = None, correction: Int = 1, keepdim: Bool = False, *, out: tuple[Writable | None, Writable | None] | None = None) -> tuple[Array, Array]:
    "The variance and the mean along `dim`. Returns var_out, mean_out."
def weight_quant_batch_matmul_nz(x: ArrayLike, weight: ArrayLike, antiquant_scale: ArrayLike, antiquant_offset: ArrayLike | None = None, quant_scale: ArrayLike | None = None, quant_offset: ArrayLike | None = None, bias: ArrayLike | None = None, antiquant_group_size: Int = 0, *, out: Writable | None = None) -> Array:
    "`aclnnWeightQuantBatchMatmulV2` for the 950, with a weight in FRACTAL_NZ. Returns y."
def weight_quant_batch_matmul_v2(x: ArrayLike, weight: ArrayLike, antiquant_scale: ArrayLike, antiquant_offset: ArrayLike | None = None, quant_scale: ArrayLike | None = None, quant_offset: ArrayLike | None = None, bias: ArrayLike | None = None, antiquant_group_size: Int = 0, *, out: Writable | None = None) -> Array:
    "`x @ ((weight + antiquantOffset) * antiquantScale) + bias`, for a weight of 8 or 4 bits. Returns y."
def weight_quant_batch_matmul_v3(x: ArrayLike, weight: ArrayLike, antiquant_scale: ArrayLike, antiquant_offset: ArrayLike | None = None, quant_scale: ArrayLike | None = None, quant_offset: ArrayLike | None = None, bias: ArrayLike | None = None, antiquant_group_size: Int = 0, inner_precise: InnerPrecise = "HIGH_PRECISION", *, out: Writable | None = None) -> Array:
    "`aclnnWeightQuantBatchMatmulV2`, where `innerPrecise` 1 lets a card be less exact. Here it changes nothing. Returns y."
def weight_quant_matmul_all_reduce(x1: ArrayLike, x2: ArrayLike, bias: ArrayLike | None = None, *, antiquant_scale: ArrayLike, antiquant_offset: ArrayLike | None = None, x3: ArrayLike | None = None, group: str, reduce_op: str = "sum", comm_turn: Int = 0, stream_mode: Int = 1, antiquant_group_size: Int = 0, out: Writable | None = None) -> Array:
    "`aclnnMatmulAllReduceV2` with the weight `(x2 + antiquantOffset) * antiquantScale`. Returns output."
def weight_quant_preprocess(weight: ArrayLike, weight_scale: ArrayLike, weight_offset: ArrayLike | None = None, bias: ArrayLike | None = None, *, x_dtype: DTypeLike, x_scale_dtype: DTypeLike, k_group_size: Int = 32, out: tuple[Writable | None, Writable | None, Writable | None, Writable | None] | None = None) -> tuple[Array, Array, Array, Array]:
    "Copies a weight, or one for each group, into FRACTAL_NZ_C0_32, and its scales and its bias as they are. Returns out_weight, out_weight_scale, out_weight_offset, out_bias."
def xlogy_scalar_other(x: ArrayLike, other: Scalar, *, out: Writable | None = None) -> Array:
    "self * log(other), or 0 where self is 0 and other is not NaN. Returns out."
def xlogy_scalar_self(x: Scalar, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "self * log(other), or 0 where self is 0 and other is not NaN. Returns out."
def xlogy_tensor(x: ArrayLike, other: ArrayLike, *, out: Writable | None = None) -> Array:
    "self * log(other), or 0 where self is 0 and other is not NaN. Returns out."
