"""The first version of the prolog of latent attention, which torch_npu calls only by this path."""

from dataclasses import replace
from typing import Any

from aclnn.ops import Composer
from aclnn.toolkit.api.single_operators.declaration import Declined, compose_as, direct, tensors

_INPUTS = """token_x weight_dq weight_uq_qr weight_uk weight_dkv_kr rmsnorm_gamma_cq rmsnorm_gamma_ckv rope_sin rope_cos
cache_index kv_cache kr_cache dequant_scale_x? dequant_scale_w_dq? dequant_scale_w_uq_qr? dequant_scale_w_dkv_kr?
quant_scale_ckv? quant_scale_ckr? smooth_scales_cq?"""


@direct(
    f"""MlaProlog({tensors(_INPUTS)}, {tensors("query query_rope kv_cache_out kr_cache_out", "out ")},
    float rmsnorm_epsilon_cq = 1e-5, float rmsnorm_epsilon_ckv = 1e-5, char* cache_mode = "PA_BSND")"""
)
def mla_prolog(call: Composer, *arguments: Any) -> None:
    """The updated caches go to outputs of their own."""
    inputs, queries, outputs = arguments[:19], arguments[19:21], arguments[21:23]
    compose_as("MlaProlog", call, *inputs, *arguments[23:], *queries)
    for cache, out in zip(inputs[10:12], outputs, strict=True):
        if (out.dtype, out.shape) != (cache.dtype, cache.shape):
            raise Declined(f"{out.name} is not like {cache.name}")
        for place, store in enumerate(call.stores):
            if store.target.base == cache.slot:
                call.stores[place] = store._replace(target=replace(store.target, base=out.slot))
