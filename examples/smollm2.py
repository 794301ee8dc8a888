"""Chats with SmolLM2-135M-Instruct, a Llama model, by greedy decoding. The first run downloads 270 MB.

Every value is computed by an aclnn operator. NumPy only holds the memory and makes views of it.

    pip install -e ".[examples]"
    python examples/smollm2.py --dtype bfloat16 "Why is the sky blue?"

--check needs PyTorch and transformers too, which the "bench" extra has.
"""

import argparse
import json
import math
import statistics
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (lets NumPy hold the BF16 weights of the file)
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from aclnn import call

Array = NDArray[Any]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "Explain in detail how a rainbow forms."
CHAT = (  # what the model's chat template makes of one question
    "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n"
    "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
)
KEEP_DTYPE = 0  # the cubeMathType that does not round FLOAT operands
ROTATE_HALVES = 0  # RotaryPositionEmbedding's mode


def linear(x: Array, weight: Array) -> Array:
    return call("Mm", x, weight.T, KEEP_DTYPE)


class Layer:
    def __init__(self, config: dict[str, Any], weights: dict[str, Array], prefix: str) -> None:
        def joined(*names: str) -> Array:
            return call("Cat", [weights[f"{prefix}.{name}.weight"] for name in names], 0)

        self.attention_norm = weights[f"{prefix}.input_layernorm.weight"]
        self.qkv = joined("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")
        self.output = weights[f"{prefix}.self_attn.o_proj.weight"]
        self.mlp_norm = weights[f"{prefix}.post_attention_layernorm.weight"]
        self.gate_and_up = joined("mlp.gate_proj", "mlp.up_proj")
        self.down = weights[f"{prefix}.mlp.down_proj.weight"]

        self.heads, self.kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
        self.head_size = config["hidden_size"] // self.heads
        cache = (self.kv_heads, config["max_position_embeddings"], self.head_size)
        self.keys, self.values = np.empty(cache, self.qkv.dtype), np.empty(cache, self.qkv.dtype)

    def attend(self, x: Array, cos: Array, sin: Array, mask: Array) -> Array:
        """`mask` has a row for each new token, and a column for each token so far."""
        count, end = mask.shape
        qkv = linear(x, self.qkv).reshape(1, count, -1, self.head_size)
        qk = call("RotaryPositionEmbedding", qkv[:, :, : -self.kv_heads], cos, sin, ROTATE_HALVES)[0].swapaxes(0, 1)
        call("InplaceCopy", self.keys[:, end - count : end], qk[self.heads :])
        call("InplaceCopy", self.values[:, end - count : end], qkv[0, :, -self.kv_heads :].swapaxes(0, 1))

        # A group of query heads shares one head of the cache, which broadcasts over the group.
        queries = qk[: self.heads].reshape(self.kv_heads, -1, count, self.head_size)
        scores = call("Matmul", queries, self.keys[:, None, :end].mT, KEEP_DTYPE)
        shares = call("Softmax", call("Add", mask, scores, self.head_size**-0.5), -1)
        mixed = call("Matmul", shares, self.values[:, None, :end], KEEP_DTYPE)
        return linear(call("Permute", mixed, [2, 0, 1, 3]).reshape(count, -1), self.output)

    def feed_forward(self, x: Array) -> Array:
        return linear(call("SwiGlu", linear(x, self.gate_and_up), -1), self.down)


class Llama:
    """Takes the configuration and the weights as Hugging Face stores them."""

    def __init__(self, config: dict[str, Any], weights: dict[str, Array], dtype: str = "float32") -> None:
        weights = {name: call("Cast", weight, dtype) for name, weight in weights.items()}
        self.table = weights["model.embed_tokens.weight"]
        self.layers = [Layer(config, weights, f"model.layers.{i}") for i in range(config["num_hidden_layers"])]
        self.norms = [*(layer.attention_norm for layer in self.layers), weights["model.norm.weight"]]
        self.head = weights.get("lm_head.weight", self.table)
        self.epsilon, self.context = config["rms_norm_eps"], config["max_position_embeddings"]

        # transformers 5 saves the base one level down.
        base, head_size = config.get("rope_parameters", config)["rope_theta"], self.layers[0].head_size
        frequencies = call("PowScalarTensor", float(base), call("Divs", call("Arange", 0.0, head_size, 2), -head_size))
        angles = call("Ger", call("Arange", 0.0, self.context, 1), call("Repeat", frequencies, [2]))
        self.cos, self.sin = (call("Cast", call(name, angles), dtype)[None, :, None] for name in ("Cos", "Sin"))

    def logits(self, tokens: Array, start: int) -> Array:
        """The scores for the token after `tokens`. The cache must hold the `start` tokens before them."""
        end = start + len(tokens)
        cos, sin = self.cos[:, start:end], self.sin[:, start:end]
        mask = call("InplaceFillScalar", np.empty((len(tokens), end), self.table.dtype), -math.inf)
        call("InplaceTriu", mask, start + 1)

        residual = call("Embedding", self.table, tokens)
        x, _ = call("RmsNorm", residual, self.norms[0], self.epsilon)
        for layer, next_norm in zip(self.layers, self.norms[1:], strict=True):
            x, _, residual = call("AddRmsNorm", residual, layer.attend(x, cos, sin, mask), layer.mlp_norm, self.epsilon)
            x, _, residual = call("AddRmsNorm", residual, layer.feed_forward(x), next_norm, self.epsilon)
        return linear(x[-1:], self.head)

    def generate(self, prompt: list[int]) -> Iterator[int]:
        """The likeliest token each time, until the context is full."""
        tokens, start = np.array(prompt, np.int64), 0
        while (end := start + len(tokens)) <= self.context:
            tokens, start = call("ArgMax", self.logits(tokens, start), -1, False), end
            yield tokens.item()


def fetch(model: str = MODEL) -> Path:
    if Path(model).is_dir():
        return Path(model)
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(model, allow_patterns=["config.json", "model.safetensors", "tokenizer*.json"]))


def load(folder: Path, dtype: str) -> tuple[Llama, Any]:
    """The model and its tokenizer."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    if hasattr(tokenizer, "compile"):  # needed from tokenizers 1.0 on
        tokenizer = tokenizer.compile()
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    return Llama(config, load_file(folder / "model.safetensors"), dtype), tokenizer


def answer_of_transformers(folder: Path, question: str, dtype: str, count: int) -> list[int]:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    chat = [{"role": "user", "content": question}]
    prompt = AutoTokenizer.from_pretrained(folder).apply_chat_template(
        chat, add_generation_prompt=True, return_tensors="pt", return_dict=True
    )
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    return model.generate(**prompt, max_new_tokens=count, do_sample=False)[0, prompt["input_ids"].shape[1] :].tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("question", nargs="?", default=QUESTION)
    parser.add_argument("--model", default=MODEL, help="a name on the Hugging Face hub, or a local folder")
    parser.add_argument("--dtype", choices=("float32", "float16", "bfloat16"), default="float32")
    parser.add_argument("--tokens", type=int, default=32, help="the most to generate (default: 32)")
    parser.add_argument("--check", action="store_true", help="compare with transformers; in float32, fail if unequal")
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("--tokens must be at least 1")

    try:
        folder = fetch(options.model)
        model, tokenizer = load(folder, options.dtype)
    except (OSError, ValueError) as error:
        parser.error(f"cannot load {options.model}: {error}")
    prompt = tokenizer.encode(CHAT.format(options.question)).ids
    if len(prompt) > model.context:
        parser.error(f"the prompt has {len(prompt)} tokens, but the model takes at most {model.context}")

    answer, seconds, start = [], [], time.perf_counter()
    for token in islice(model.generate(prompt), options.tokens):
        answer.append(token)
        seconds.append(time.perf_counter() - start)
        if token == tokenizer.token_to_id("<|im_end|>"):
            break
        start = time.perf_counter()
    print(tokenizer.decode(answer))
    print(f"\n{len(prompt)} prompt tokens in {seconds[0]:.2f} s, with any compiling.")
    if seconds[1:]:
        print(f"{len(seconds) - 1} more tokens at {statistics.median(seconds[1:]) * 1e3:.1f} ms each (median).")

    if options.check:
        expected = answer_of_transformers(folder, options.question, options.dtype, options.tokens)
        same = next((i for i, (a, b) in enumerate(zip(answer, expected, strict=False)) if a != b), len(answer))
        print(f"The first {same} of {len(expected)} tokens are those of transformers.")
        # In 16 bits the two round at different steps, so a near tie may go either way.
        if answer != expected and options.dtype == "float32":
            raise SystemExit(f"transformers says: {tokenizer.decode(expected)}")


if __name__ == "__main__":
    main()
