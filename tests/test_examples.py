"""The Llama of examples/smollm2.py, with tiny random weights, against a forward pass in plain PyTorch."""

import runpy
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

import aclnn

Llama = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "smollm2.py"))["Llama"]

WIDTH, INNER, HEADS, KV_HEADS, HEAD_SIZE, LAYERS, WORDS, CONTEXT = 48, 80, 6, 2, 8, 2, 101, 12
CONFIG = {
    "hidden_size": WIDTH,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "num_hidden_layers": LAYERS,
    "max_position_embeddings": CONTEXT,
    "rms_norm_eps": 1e-2,
    "rope_theta": 100,
}
PROMPT = [5, 100, 0, 17, 5]


def random_weights(is_tied):
    in_a_layer = {
        "input_layernorm": (WIDTH,),
        "self_attn.q_proj": (WIDTH, WIDTH),
        "self_attn.k_proj": (KV_HEADS * HEAD_SIZE, WIDTH),
        "self_attn.v_proj": (KV_HEADS * HEAD_SIZE, WIDTH),
        "self_attn.o_proj": (WIDTH, WIDTH),
        "post_attention_layernorm": (WIDTH,),
        "mlp.gate_proj": (INNER, WIDTH),
        "mlp.up_proj": (INNER, WIDTH),
        "mlp.down_proj": (WIDTH, INNER),
    }
    shapes = {f"model.layers.{i}.{name}": shape for i in range(LAYERS) for name, shape in in_a_layer.items()}
    shapes |= {"model.embed_tokens": (WORDS, WIDTH), "model.norm": (WIDTH,)}
    shapes |= {} if is_tied else {"lm_head": (WORDS, WIDTH)}
    random = np.random.default_rng(0)
    return {
        f"{name}.weight": random.normal(len(shape) == 1, shape[-1] ** -0.5, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


def reference_logits(weights, tokens):
    """For every position at once, in DOUBLE and without a cache."""
    weights = {name.removesuffix(".weight"): torch.from_numpy(weight).double() for name, weight in weights.items()}
    frequencies = CONFIG["rope_theta"] ** (-torch.arange(0, HEAD_SIZE, 2).double() / HEAD_SIZE)
    turns = torch.exp(1j * torch.arange(len(tokens))[:, None] * frequencies)

    def norm(x, name):
        return functional.rms_norm(x, [WIDTH], weights[name], CONFIG["rms_norm_eps"])

    def linear(x, name):
        return functional.linear(x, weights[name])

    def rotated(x):
        turned = torch.complex(*x.chunk(2, -1)) * turns
        return torch.cat([turned.real, turned.imag], -1)

    x = weights["model.embed_tokens"][tokens]
    for layer in (f"model.layers.{i}" for i in range(LAYERS)):
        y = norm(x, f"{layer}.input_layernorm")
        q, k, v = (linear(y, f"{layer}.self_attn.{n}_proj").unflatten(1, (-1, HEAD_SIZE)).swapaxes(0, 1) for n in "qkv")
        y = functional.scaled_dot_product_attention(rotated(q), rotated(k), v, is_causal=True, enable_gqa=True)
        x = x + linear(y.swapaxes(0, 1).flatten(1), f"{layer}.self_attn.o_proj")
        y = norm(x, f"{layer}.post_attention_layernorm")
        y = functional.silu(linear(y, f"{layer}.mlp.gate_proj")) * linear(y, f"{layer}.mlp.up_proj")
        x = x + linear(y, f"{layer}.mlp.down_proj")
    return linear(norm(x, "model.norm"), "lm_head" if "lm_head" in weights else "model.embed_tokens").numpy()


@pytest.mark.parametrize(
    ("chip", "dtype"), [("950", "float32"), ("910b", "float32"), ("910b", "float16"), ("950", "bfloat16")]
)
def test_logits_of_a_prompt_in_two_parts_and_one_more_token(chip, dtype):
    weights, tokens = random_weights(is_tied=True), [*PROMPT, 42]
    expected = reference_logits(weights, tokens)
    # The logits are of the order of 1, and some thirty roundings lead to each.
    tolerance = 16 * torch.finfo(getattr(torch, dtype)).eps
    with aclnn.soc(chip):
        model = Llama(CONFIG, weights, dtype)
        for start, end in ((0, 3), (3, 5), (5, 6)):
            found = model.logits(np.array(tokens[start:end]), start)
            assert found.dtype.name == dtype
            np.testing.assert_allclose(found[0].astype(np.float64), expected[end - 1], rtol=0, atol=tolerance)


def test_greedy_decoding_fills_the_context_and_can_start_again():
    weights = random_weights(is_tied=False)
    model = Llama(CONFIG, weights)
    answer = list(model.generate(PROMPT))
    assert len(PROMPT + answer) == CONTEXT + 1
    assert len(set(answer)) > 2
    assert answer == reference_logits(weights, PROMPT + answer[:-1])[len(PROMPT) - 1 :].argmax(-1).tolist()
    assert list(islice(model.generate(PROMPT), 2)) == answer[:2]
