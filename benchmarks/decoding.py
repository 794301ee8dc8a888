"""One token of examples/smollm2.py against one of transformers, in FLOAT, both with a KV cache."""

import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

import torch

from benchmarks.contestants import Contest, Unavailable, Way
from examples import smollm2

_CHECKED_TOKENS = 32


def next_token() -> Contest:
    try:
        sys.modules["torch_npu"] = None  # transformers would import it, which fails outside `aclnn exec`
        import transformers

        transformers.logging.disable_progress_bar()
        folder = smollm2.fetch()
        model, tokenizer = smollm2.load(folder, "float32")
    except (ImportError, OSError) as error:
        raise Unavailable(f"cannot load {smollm2.MODEL} ({type(error).__name__})") from None
    peer = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    prompt = tokenizer.encode(smollm2.CHAT.format(smollm2.QUESTION)).ids
    expected = list(islice(_generate(peer, prompt), _CHECKED_TOKENS))
    streams = {"aclnn": model.generate(prompt), "torch": _generate(peer, prompt)}

    def ways(name: str) -> list[Way]:
        return [_continuing(streams[name])] if name in streams else []

    weights = peer.num_parameters()
    return Contest("smollm2", weights, 4 * weights, None, ways, lambda answer: answer == expected)


def _continuing(stream: Iterator[int]) -> Way:
    """Each call adds a token, so it meets a new length, as in real decoding. The first completes the checked ones."""
    answer = list(islice(stream, _CHECKED_TOKENS - 1))

    def step() -> list[int]:
        answer.append(next(stream))
        return answer

    return step


@torch.inference_mode()
def _generate(model: Any, prompt: list[int]) -> Iterator[int]:
    """The model's `generate`, without the time that its options take."""
    tokens, cache = torch.tensor([prompt]), None
    while True:
        output = model(tokens, cache=cache, use_cache=True, logits_to_keep=1)
        tokens, cache = output.logits.argmax(-1), output.cache
        yield tokens.item()
