"""Judges examples/paged_serving.py. Usage: aclnn exec --soc 910b -- python -m tools.torch_serving [TOKENS]"""

import statistics
import sys
import time
from itertools import islice

import numpy as np
import torch

from examples import paged_serving as serving
from tools import llama_reference as reference

# With its answer, the second request grows from one page to two.
QUESTIONS = [
    serving.QUESTIONS[0],
    "Here are some notes. A lighthouse keeper named Ada lives on a small rock far out at sea. She keeps bees, writes "
    "letters that she never sends, and counts the ships that pass in the night. One winter the lamp fails during a "
    "storm, while a fishing boat is still out, and the only oil left is in her kitchen. Turn these notes into a long "
    "story, and begin with the weather.",
]


def decoded(model, prompts, count, *, captured):
    """The logits by request and step, and the median seconds of a step."""
    logits, times = [], [time.perf_counter()]
    for each in islice(serving.steps(model, prompts, captured=captured), count):
        logits.append(each)
        times.append(time.perf_counter())
    return torch.stack(logits, 1).float().numpy(), statistics.median(np.diff(times))


def distance(found, expected):
    """The root mean square of the logits' errors, over that of the logits. A shift of a whole row changes nothing."""
    return float(np.sqrt((found - expected).var(-1).mean() / expected.var(-1).mean()))


def worst_product(model, weights, prompts):
    """Of each INT8 product of a prefill, on the input that it really had: its error, over its row's largest element.

    From layer to layer a code that rounds the other way grows into noise. This has none of that.
    """
    errors = []

    def watched(linear, weight):
        def call(x):
            y, given = linear(x), x.cpu().float().numpy()
            expected = reference.w8a8_product(given, weight)
            excess = np.abs(y.cpu().numpy() - expected) - reference.w8a8_leeway(given, weight)
            errors.append((excess.max(-1) / np.abs(expected).max(-1)).max())
            return y

        return call

    names = {
        "qkv": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
        "output": ["self_attn.o_proj"],
        "gate_and_up": ["mlp.gate_proj", "mlp.up_proj"],
        "down": ["mlp.down_proj"],
    }
    for number, layer in enumerate(model.layers):
        for field, parts in names.items():
            weight = np.concatenate([weights[f"model.layers.{number}.{part}.weight"] for part in parts])
            setattr(layer, field, watched(getattr(layer, field), weight))
    next(serving.steps(model, prompts, captured=False))
    return float(max(errors))


def judge(config, tensors, prompts, count):
    """Gives the FLOAT16 model's tokens, and for each claim whether it holds."""
    weights = {name: tensor.half().float().numpy() for name, tensor in tensors.items()}
    pages, claims = serving.pages_for(prompts, count), {}
    for name, w8a8 in (("FLOAT16", False), ("W8A8", True)):
        model = serving.Llama(config, tensors, pages, w8a8=w8a8)
        (eager, slow), (found, quick) = (decoded(model, prompts, count, captured=each) for each in (False, True))
        speeds = f"{quick * 1e3:.1f} ms a step against {slow * 1e3:.1f}"
        claims[f"{name}: captured decoding gives the very logits of eager; {speeds}"] = np.array_equal(found, eager)
        answers = found.argmax(-1).tolist()
        exact = reference.forced_logits(config, weights, prompts, answers)
        if not w8a8:
            tokens, error = answers, distance(found, exact)
            claims[f"{name}: the logits are {error:.1e} from NumPy's in FLOAT"] = error < 2**-6
            continue
        expected = reference.forced_logits(config, weights, prompts, answers, reference.w8a8_product)
        error, loss = distance(found, expected), distance(expected, exact)
        claims[f"{name}: the logits are {error:.1e} from NumPy's W8A8, which is {loss:.1e} from FLOAT"] = error < loss
        error = worst_product(model, weights, prompts)
        claims[f"{name}: each product is within {error:.1e} of NumPy's on the same input, but for ties"] = (
            error < 2**-10
        )
    return tokens, claims


def main(count=32):
    from transformers import AutoModelForCausalLM

    folder, config, tensors, tokenizer = serving.load(serving.MODEL)
    prompts = [tokenizer.encode(serving.CHAT.format(question)).ids for question in QUESTIONS]
    tokens, claims = judge(config, tensors, prompts, count)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    for prompt, answer in zip(prompts, tokens, strict=True):
        with torch.no_grad():  # if each token is its choice after those before, the whole is its greedy answer
            logits = model(torch.tensor([prompt + answer[:-1]])).logits[0, len(prompt) - 1 :]
        shortfalls = logits.max(-1).values - logits[range(count), answer]
        claim = f"FLOAT16: {count} tokens after a prompt of {len(prompt)} are those of transformers on the CPU"
        claim += "".join(f"; token {i} scores {gap:.1e} below its best" for i, gap in enumerate(shortfalls) if gap)
        claims[claim] = not shortfalls.any()
    for claim, holds in claims.items():
        print("ok    " if holds else "FAILED", claim)
    return not all(claims.values())


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
