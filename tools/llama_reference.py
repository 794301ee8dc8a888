"""A Llama's forward pass in NumPy: all positions at once, with no cache."""

import numpy as np


def quantised(x):
    """Each row's INT8 codes, and its scale."""
    scales = np.abs(x).max(-1, keepdims=True) / 127
    return np.rint(x / scales), scales


def product(x, weight):
    return x @ weight.T


def w8a8_product(x, weight):
    (x_codes, x_scales), (codes, scales) = quantised(x), quantised(weight)
    return x_codes @ codes.T * x_scales * scales.T


def w8a8_leeway(x, weight):
    """How far that product moves if each code that lies on a tie, as near as FLOAT can tell, rounds the other way."""
    (x_codes, x_scales), (codes, scales) = quantised(x), quantised(weight)
    x_ties, ties = (np.float32(np.abs(each % 1 - 0.5) < 2**-15) for each in (x / x_scales, weight / scales))
    return (x_ties @ (np.abs(codes) + ties).T + np.abs(x_codes) @ ties.T) * x_scales * scales.T


def logits(config, weights, tokens, first=0, layers_product=product):
    """For the token after each position from `first` on. `weights` are FLOAT arrays, by their names on the hub."""
    heads, count = config["num_attention_heads"], len(tokens)
    size, group = config["hidden_size"] // heads, heads // config["num_key_value_heads"]
    base = config.get("rope_parameters", config)["rope_theta"]
    turns = np.exp(1j * np.outer(np.arange(count), base ** (-np.arange(0, size, 2) / size))).astype(np.complex64)
    future = np.triu(np.full((count, count), -np.inf, np.float32), 1)

    def normed(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"]) * weights[f"{name}.weight"]

    def linear(x, name):
        return layers_product(x, weights[f"{name}.weight"])

    def rotated(x):
        turned = (x[..., : size // 2] + 1j * x[..., size // 2 :]) * turns
        return np.concatenate([turned.real, turned.imag], -1)

    x = weights["model.embed_tokens.weight"][tokens]
    for layer in (f"model.layers.{i}" for i in range(config["num_hidden_layers"])):
        y = normed(x, f"{layer}.input_layernorm")
        q, k, v = (linear(y, f"{layer}.self_attn.{n}_proj").reshape(count, -1, size).swapaxes(0, 1) for n in "qkv")
        scores = rotated(q) @ rotated(k).repeat(group, 0).mT * size**-0.5 + future
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = shares @ v.repeat(group, 0) / shares.sum(-1, keepdims=True)
        x = x + linear(mixed.swapaxes(0, 1).reshape(count, -1), f"{layer}.self_attn.o_proj")
        y = normed(x, f"{layer}.post_attention_layernorm")
        gate = linear(y, f"{layer}.mlp.gate_proj")
        silu = gate * (1 + np.tanh(gate / 2)) / 2
        x = x + linear(silu * linear(y, f"{layer}.mlp.up_proj"), f"{layer}.mlp.down_proj")
    return product(normed(x[first:], "model.norm"), weights.get("lm_head.weight", weights["model.embed_tokens.weight"]))


def forced_logits(config, weights, prompts, answers, layers_product=product):
    """By request and step, where each request goes on with its given answer."""
    rows = zip(prompts, answers, strict=True)
    return np.stack([logits(config, weights, [*p, *a[:-1]], len(p) - 1, layers_product) for p, a in rows])
