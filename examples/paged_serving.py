"""Serves SmolLM2-135M-Instruct through torch_npu, as an inference engine does. The first run downloads 270 MB.

Several requests share a paged KV cache. A step of decoding is captured once, and each replay gets its new lengths
through a task update. With --w8a8 the layers' weights and activations are INT8.

    pip install -e ".[torch,examples]"
    aclnn exec --soc 910b -- python examples/paged_serving.py "Why is the sky blue?" "Name three rivers."
"""

import argparse
import json
from collections.abc import Callable, Iterator
from itertools import accumulate, count, islice
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch_npu
from torch import Tensor
from torch.nn import functional

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = ["Explain in detail how a rainbow forms.", "Tell a long story about a fox who learns to sail a boat."]
CHAT = (  # what the model's chat template makes of one question
    "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n"
    "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
)
PAGE = 128  # tokens
CAUSAL, CAUSAL_MASK_SIZE = 3, 2048  # the sparse mode whose last query sees every key, and the mask that it takes


class Linear:
    def __init__(self, weight: Tensor) -> None:
        self.weight = weight.half().npu()

    def __call__(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight)


class QuantisedLinear:
    """One scale for each output channel, and one for each token."""

    def __init__(self, weight: Tensor) -> None:
        self.codes, self.scales = torch_npu.npu_dynamic_quant(weight.half().npu())

    def __call__(self, x: Tensor) -> Tensor:
        codes, scales = torch_npu.npu_dynamic_quant(x)
        return torch_npu.npu_quant_matmul(codes, self.codes.T, self.scales, pertoken_scale=scales, output_dtype=x.dtype)


class Step(NamedTuple):
    """The new tokens of all requests, one after another. The lists are on the host, so a graph cannot read them."""

    numbers: Tensor  # three rows: each token, its position, and its slot in the cache
    pages: Tensor  # a row for each request
    ends: list[int]  # of each request's new tokens
    lengths: list[int]  # of each request so far


Attention = Callable[[Step], object]
Launcher = Callable[[Attention, Step], object]


def launch_now(attention: Attention, step: Step) -> None:
    attention(step)


class Layer:
    def __init__(self, config: dict[str, Any], weights: dict[str, Tensor], pages: int, linear: type) -> None:
        def joined(*names: str) -> Any:
            return linear(torch.cat([weights[f"{name}.weight"] for name in names]))

        self.qkv = joined("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")
        self.output = joined("self_attn.o_proj")
        self.gate_and_up, self.down = joined("mlp.gate_proj", "mlp.up_proj"), joined("mlp.down_proj")
        self.attention_norm = weights["input_layernorm.weight"].half().npu()
        self.mlp_norm = weights["post_attention_layernorm.weight"].half().npu()
        self.heads, self.kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
        self.head_size = config["hidden_size"] // self.heads
        cache = (pages, PAGE, self.kv_heads, self.head_size)
        self.keys, self.values = (torch.zeros(cache, dtype=torch.float16, device="npu") for _ in range(2))

    def attend(self, x: Tensor, cos: Tensor, sin: Tensor, mask: Tensor, step: Step, launch: Launcher) -> Tensor:
        qkv = self.qkv(x).view(len(x), -1, self.head_size)
        qk = torch_npu.npu_rotary_mul(qkv[None, :, : -self.kv_heads], cos, sin)[0]
        query, key, value = (
            t.contiguous() for t in (qk[:, : self.heads], qk[:, self.heads :], qkv[:, -self.kv_heads :])
        )
        torch_npu.npu_scatter_pa_kv_cache(key, value, self.keys, self.values, step.numbers[2], cache_mode="Norm")

        tensors, results = (
            (query, self.keys.flatten(2), self.values.flatten(2)),
            [torch.empty_like(query), x.new_empty(1)],
        )

        def attention(step: Step) -> None:
            torch_npu.npu_fused_infer_attention_score.out(
                *tensors,
                atten_mask=mask,
                sparse_mode=CAUSAL,
                input_layout="TND",
                block_table=step.pages,
                block_size=PAGE,
                actual_seq_lengths=step.ends,
                actual_seq_lengths_kv=step.lengths,
                num_heads=self.heads,
                num_key_value_heads=self.kv_heads,
                scale=self.head_size**-0.5,
                out=results,
            )

        launch(attention, step)
        return self.output(results[0].flatten(1))


class Llama:
    """Takes the configuration and the weights as Hugging Face stores them, and computes in FLOAT16."""

    def __init__(self, config: dict[str, Any], weights: dict[str, Tensor], pages: int, *, w8a8: bool = False) -> None:
        def of_layer(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): weight for name, weight in weights.items() if name.startswith(prefix)}

        linear, layers = QuantisedLinear if w8a8 else Linear, range(config["num_hidden_layers"])
        self.layers = [Layer(config, of_layer(f"model.layers.{i}."), pages, linear) for i in layers]
        self.table = weights["model.embed_tokens.weight"].half().npu()
        self.head = weights.get("lm_head.weight", weights["model.embed_tokens.weight"]).float().npu()
        self.norms = [*(layer.attention_norm for layer in self.layers), weights["model.norm.weight"].half().npu()]
        self.pages, self.epsilon, self.context = pages, config["rms_norm_eps"], config["max_position_embeddings"]
        self.mask = torch.ones(CAUSAL_MASK_SIZE, CAUSAL_MASK_SIZE, dtype=torch.int8).triu(1).npu()

        # transformers 5 saves the base one level down.
        base, head_size = config.get("rope_parameters", config)["rope_theta"], self.layers[0].head_size
        frequencies = base ** (-torch.arange(0, head_size, 2).double() / head_size)
        angles = torch.outer(torch.arange(self.context), frequencies.repeat(2))
        self.cos, self.sin = angles.cos().half().npu(), angles.sin().half().npu()

    def logits(self, step: Step, launch: Launcher = launch_now) -> Tensor:
        """The scores for each request's next token."""
        tokens, positions, _ = step.numbers
        cos, sin = (functional.embedding(positions, table)[None, :, None] for table in (self.cos, self.sin))
        residual = functional.embedding(tokens, self.table)
        x, _ = torch_npu.npu_rms_norm(residual, self.norms[0], self.epsilon)
        for layer, next_norm in zip(self.layers, self.norms[1:], strict=True):
            x = layer.attend(x, cos, sin, self.mask, step, launch)
            x, _, residual = torch_npu.npu_add_rms_norm(residual, x, layer.mlp_norm, self.epsilon)
            x = layer.down(torch_npu.npu_swiglu(layer.gate_and_up(x)))
            x, _, residual = torch_npu.npu_add_rms_norm(residual, x, next_norm, self.epsilon)
        if len(x) > len(step.ends):
            x = torch.stack([x[end - 1] for end in step.ends])
        return functional.linear(x.float(), self.head)  # in FLOAT16, close scores would tie


class CapturedDecoding:
    """`Llama.logits` for one new token of each request."""

    def __init__(self, model: Llama, step: Step) -> None:
        self.graph, self.updating, self.inputs = torch.npu.NPUGraph(), torch.npu.Stream(), step
        self.groups: list[tuple[Attention, Any, Any]] = []
        with torch.npu.graph(self.graph):
            self.logits = model.logits(step, self._launch_in_group)

    def _launch_in_group(self, attention: Attention, step: Step) -> None:
        stream, updated = torch.npu.current_stream(), torch.npu.ExternalEvent()
        updated.wait(stream)
        updated.reset(stream)
        torch.npu.graph_task_group_begin(stream)
        attention(step)
        self.groups.append((attention, torch.npu.graph_task_group_end(stream), updated))

    def __call__(self, step: Step) -> Tensor:
        self.inputs.numbers.copy_(step.numbers)  # a replay reads the captured addresses
        self.inputs.pages.copy_(step.pages)
        self.updating.wait_stream(torch.npu.current_stream())  # the last replay must be done with the old tasks
        self.graph.replay()  # each layer waits for its update
        with torch.npu.stream(self.updating):
            for attention, group, updated in self.groups:
                torch.npu.graph_task_update_begin(self.updating, group)
                attention(self.inputs._replace(lengths=step.lengths))
                torch.npu.graph_task_update_end(self.updating)
                updated.record(self.updating)
        return self.logits


def steps(model: Llama, prompts: list[list[int]], *, captured: bool) -> Iterator[Tensor]:
    """The logits of greedy decoding, on the host, until the context or the cache is full."""
    new, lengths, free_pages = prompts, [0] * len(prompts), [*range(model.pages)]
    pages = torch.zeros(len(prompts), -(-model.context // PAGE), dtype=torch.int32)
    forward: Callable[[Step], Tensor] = model.logits
    for number in count():
        columns = []
        for request, tokens in enumerate(new):
            for position, token in enumerate(tokens, lengths[request]):
                page, place = divmod(position, PAGE)
                if position == model.context or not (place or free_pages):
                    return
                if not place:
                    pages[request, page] = free_pages.pop()
                columns.append((token, position, int(pages[request, page]) * PAGE + place))
        lengths = [length + len(tokens) for length, tokens in zip(lengths, new, strict=True)]
        numbers = torch.tensor(columns, dtype=torch.int32).T.contiguous()
        step = Step(numbers.npu(), pages.npu(), [*accumulate(map(len, new))], lengths)
        if captured and number == 1:
            forward = CapturedDecoding(model, step)
        yield (logits := forward(step).cpu())
        new = logits.argmax(-1, keepdim=True).tolist()


def load(name: str) -> tuple[Path, dict[str, Any], dict[str, Tensor], Any]:
    """A model's folder, configuration, weights and tokenizer."""
    from huggingface_hub import snapshot_download
    from safetensors.torch import load_file
    from tokenizers import Tokenizer

    files = ["config.json", "model.safetensors", "tokenizer*.json"]
    folder = Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=files))
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    if hasattr(tokenizer, "compile"):  # needed from tokenizers 1.0 on
        tokenizer = tokenizer.compile()
    return folder, config, load_file(folder / "model.safetensors"), tokenizer


def pages_for(prompts: list[list[int]], new_tokens: int) -> int:
    return sum(-(-(len(prompt) + new_tokens) // PAGE) for prompt in prompts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("questions", nargs="*", default=QUESTIONS)
    parser.add_argument("--model", default=MODEL, help="a name on the Hugging Face hub, or a local folder")
    parser.add_argument("--tokens", type=int, default=32, help="the most to generate (default: 32)")
    parser.add_argument("--eager", action="store_true", help="capture no graph")
    parser.add_argument("--w8a8", action="store_true", help="quantise the layers' weights and activations")
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("--tokens must be at least 1")
    try:
        _, config, weights, tokenizer = load(options.model)
    except (OSError, ValueError) as error:
        parser.error(f"cannot load {options.model}: {error}")
    prompts = [tokenizer.encode(CHAT.format(question)).ids for question in options.questions]
    longest, context = max(map(len, prompts)), config["max_position_embeddings"]
    if longest > context:
        parser.error(f"a prompt has {longest} tokens, but the model takes at most {context}")

    most = min(options.tokens, context)
    model = Llama(config, weights, pages_for(prompts, most), w8a8=options.w8a8)
    chosen = [logits.argmax(-1) for logits in islice(steps(model, prompts, captured=not options.eager), most)]
    end = tokenizer.token_to_id("<|im_end|>")
    for question, answer in zip(options.questions, torch.stack(chosen, 1).tolist(), strict=True):
        print(f"> {question}\n{tokenizer.decode(answer[: [*answer, end].index(end)])}\n")


if __name__ == "__main__":
    main()
