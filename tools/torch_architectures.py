"""Compares tiny models of many architectures, and every optimiser, on `npu` with the CPU.

Usage: aclnn exec -- python tools/torch_architectures.py [NAME...]
"""

import copy
import inspect
import sys
from contextlib import nullcontext
from functools import partial
from unittest import mock

import torch
import torch_npu  # noqa: F401
import transformers
from torch import nn
from torch.nn.utils import parametrizations
from torch.utils._pytree import tree_leaves, tree_map_only

TOLERANCE = 1e-3  # of the largest element of each result
WORDS = 96
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
TEXT = SMALL | {"vocab_size": WORDS, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
GROUPED = TEXT | {"num_key_value_heads": 2, "head_dim": 8}
EXPERTS = GROUPED | {"num_experts_per_tok": 2, "moe_intermediate_size": 16}
PAIRED = {"d_model": 32} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in (("layers", 1), ("attention_heads", 4), ("ffn_dim", 48))
}
SPECIAL = {"vocab_size": WORDS, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
PATCHES = SMALL | {"image_size": 32, "patch_size": 8}


def text():
    words, mask = torch.randint(3, WORDS, (2, 12)), torch.arange(12) < torch.tensor([[12], [9]])
    return {"input_ids": words, "attention_mask": mask.long()}


def labelled():
    return text() | {"labels": torch.randint(3, WORDS, (2, 12))}


def image(size=32):
    return {"pixel_values": torch.randn(2, 3, size, size)}


def classified(size=32):
    return image(size) | {"labels": torch.arange(2)}


def segmented():
    return image() | {"labels": torch.randint(2, (2, 32, 32))}


def sound():
    return {"input_values": torch.randn(2, 400), "labels": torch.randint(3, WORDS, (2, 4))}


def spectrum():
    return {"input_features": torch.randn(2, 80, 24), "labels": torch.randint(3, WORDS, (2, 6))}


CAUSAL, MASKED, SEQUENCES, CLASSES = "ForCausalLM", "ForMaskedLM", "ForSeq2SeqLM", "ForImageClassification"
CONFIGURED = {
    **dict.fromkeys(
        ("llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text", "phi3", "olmo2"),
        (CAUSAL, labelled, GROUPED),
    ),
    **dict.fromkeys(("phi", "gpt_neox", "bloom", "falcon", "gpt_bigcode", "mpt"), (CAUSAL, labelled, TEXT)),
    "qwen3_moe": (CAUSAL, labelled, EXPERTS | {"num_experts": 4}),
    "mixtral": (CAUSAL, labelled, EXPERTS | {"num_local_experts": 4}),
    "gptj": (CAUSAL, labelled, TEXT | {"rotary_dim": 4}),
    "opt": (CAUSAL, labelled, TEXT | {"ffn_dim": 48, "word_embed_proj_dim": 16}),
    "mamba": (CAUSAL, labelled, TEXT | {"state_size": 4}),
    "mamba2": (CAUSAL, labelled, TEXT | {"state_size": 4, "num_heads": 8, "head_dim": 8, "chunk_size": 8}),
    "rwkv": (CAUSAL, labelled, TEXT),
    "xlnet": ("", text, {"vocab_size": WORDS, "d_model": 32, "n_layer": 2, "n_head": 4, "d_inner": 48}),
    **dict.fromkeys(("roberta", "albert", "modernbert", "convbert"), (MASKED, labelled, TEXT)),
    "deberta-v2": (MASKED, labelled, TEXT | {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]}),
    "longformer": (MASKED, labelled, TEXT | {"attention_window": 4}),
    "bart": (SEQUENCES, labelled, PAIRED | SPECIAL),
    "mt5": (SEQUENCES, labelled, SPECIAL | {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1}),
    "swin": (CLASSES, classified, {"embed_dim": 8, "depths": [2, 1], "num_heads": [2, 2], "window_size": 4}),
    "beit": (CLASSES, classified, PATCHES | {"use_relative_position_bias": True}),
    "dinov2": (CLASSES, partial(classified, 48), PATCHES),
    "convnextv2": (CLASSES, classified, STAGES | {"num_stages": 2}),
    "regnet": (CLASSES, classified, STAGES | {"embedding_size": 8, "groups_width": 4}),
    "mobilenet_v2": (CLASSES, partial(classified, 64), {"depth_multiplier": 0.1, "initializer_range": 0.2}),
    "efficientnet": (
        CLASSES,
        partial(classified, 64),
        {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128, "initializer_range": 0.5},
    ),
    "segformer": ("ForSemanticSegmentation", segmented, {"hidden_sizes": [8, 16, 20, 32], "depths": [1] * 4}),
    "detr": (
        "ForObjectDetection",
        image,
        PAIRED | {"num_queries": 5, "backbone_config": transformers.ResNetConfig(embedding_size=8, **STAGES)},
    ),
    "clip": ("", lambda: text() | image() | {"return_loss": True}, {"text_config": TEXT, "vision_config": PATCHES}),
    "wav2vec2": (
        "ForCTC",
        sound,
        TEXT | {"conv_dim": [8, 8], "conv_stride": [5, 2], "conv_kernel": [10, 3], "num_conv_pos_embeddings": 8},
    ),
    "whisper": ("ForSpeechSeq2Seq", spectrum, PAIRED | SPECIAL | {"max_source_positions": 12}),
}


def configured(name):
    head, inputs, sizes = CONFIGURED[name]
    config = transformers.AutoConfig.for_model(name, **sizes)
    for setting, value in config.to_dict().items():
        if isinstance(value, float) and ("drop" in setting or setting.endswith("_prob")):
            setattr(config, setting, 0.0)
    return getattr(transformers, f"AutoModel{head}").from_config(config), inputs()


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"), nn.GroupNorm(2, 8), nn.SiLU())
        self.inner = nn.Sequential(
            *(nn.MaxPool2d(2), nn.Conv2d(8, 8, 3, 2, 1), nn.InstanceNorm2d(8, affine=True), nn.PReLU(8)),
            *(nn.ConvTranspose2d(8, 8, 2, 2), nn.Mish(), nn.Upsample(scale_factor=2, mode="bilinear")),
        )
        self.last = nn.Sequential(nn.Conv2d(16, 8, 1), nn.PixelShuffle(2))

    def forward(self, input):
        skipped = self.first(input)
        return self.last(torch.cat([skipped, self.inner(skipped)], 1))


class Gan(nn.Module):
    """With a penalty on the critic's gradient, which takes second derivatives."""

    def __init__(self):
        super().__init__()
        weighted, spectral = parametrizations.weight_norm, parametrizations.spectral_norm
        self.maker = nn.Sequential(
            weighted(nn.ConvTranspose2d(4, 8, 4)), nn.BatchNorm2d(8), nn.ReLU(), nn.ConvTranspose2d(8, 3, 4, 2, 1)
        )
        self.critic = nn.Sequential(
            spectral(nn.Conv2d(3, 8, 4, 2, 1)), nn.LeakyReLU(0.2), nn.Flatten(), spectral(nn.Linear(128, 1))
        )

    def forward(self, input):
        made = self.maker(input).tanh()
        scores = self.critic(made)
        (slopes,) = torch.autograd.grad(scores.sum(), made, create_graph=True)
        return nn.functional.softplus(scores), (slopes.flatten(1).norm(dim=1) - 1) ** 2


class Packed(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.layers = layers

    def forward(self, input):
        rows, _ = self.layers(nn.utils.rnn.pack_padded_sequence(input, [3, 5, 2], enforce_sorted=False))
        return nn.utils.rnn.pad_packed_sequence(rows)[0]


def given(model, *shape):
    return model, {"input": torch.randn(shape)}


def transformer():
    inputs = {"src": torch.randn(7, 2, 16), "tgt": torch.randn(5, 2, 16)}
    return nn.Transformer(16, 2, 1, 1, 24, 0.0), inputs | {"tgt_mask": torch.ones(5, 5, dtype=torch.bool).triu(1)}


MODELS = {name: partial(configured, name) for name in CONFIGURED} | {
    "u-net": lambda: given(UNet(), 2, 3, 16, 16),
    "gan": lambda: given(Gan(), 4, 4, 1, 1),
    "transformer": transformer,
    "rnn": lambda: given(nn.RNN(4, 6, 2), 5, 3, 4),
    "lstm": lambda: given(nn.LSTM(4, 6, 2, batch_first=True, bidirectional=True), 3, 5, 4),
    "one-lstm": lambda: given(nn.LSTM(4, 6), 5, 3, 4),
    "gru": lambda: given(nn.GRU(4, 6, 2, batch_first=True, bidirectional=True), 3, 5, 4),
    "packed-lstm": lambda: given(Packed(nn.LSTM(4, 6, 2, bidirectional=True)), 5, 3, 4),
    "lstm-cell": lambda: given(nn.LSTMCell(4, 6), 3, 4),
    "gru-cell": lambda: given(nn.GRUCell(4, 6), 3, 4),
}


def trained(model, inputs):
    """The outputs, and the gradients and the buffers as one vector each."""
    results = model.train()(**inputs)
    outputs = [x for x in tree_leaves(results) if isinstance(x, torch.Tensor) and x.requires_grad]
    torch.manual_seed(1)
    sum((x * torch.randn(x.shape).to(x.device)).sum() for x in outputs).backward()
    gradients = torch.cat([x.grad.flatten() for x in model.parameters() if x.grad is not None])
    buffers = [x.flatten().float().cpu() for x in model.buffers()]
    return [*outputs, gradients, torch.cat([torch.zeros(1), *buffers])]


def generated(model, inputs, **options):
    return [model.eval().generate(inputs["input_ids"], max_new_tokens=8, **options)]


def addmm_as_on_a_card(term, left, right, *, beta=1, alpha=1):
    """CANN scales the term in a kernel of its own. In BF16, Muon's iteration turns that rounding into 2%."""
    return ((term.float() * beta).to(term.dtype) + alpha * (left.float() @ right.float())).to(term.dtype)


def optimised(kind, options, model, inputs):
    optimiser = kind(model.parameters(), lr=0.01, **options)

    def loss():
        optimiser.zero_grad()
        (value := model(**inputs).square().sum()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 2.0, foreach=options.get("foreach"))
        nn.utils.clip_grad_value_(model.parameters(), 0.5, foreach=options.get("foreach"))
        return value

    before = nn.utils.parameters_to_vector(model.parameters()).detach()
    with mock.patch("torch.addmm", addmm_as_on_a_card) if before.is_cpu and kind is torch.optim.Muon else nullcontext():
        for _ in range(7):  # RAdam changes its rule at the sixth
            optimiser.step(loss)
    return [nn.utils.parameters_to_vector(model.parameters()) - before]


def perceptron():
    return given(nn.Sequential(nn.Linear(4, 6, bias=False), nn.Tanh(), nn.Linear(6, 3, bias=False)), 5, 4)


def trials():
    """By name: what makes a model and its inputs, and what is done with them."""
    yield from ((name, make, trained) for name, make in MODELS.items())
    penalties = {"repetition_penalty": 1.3, "no_repeat_ngram_size": 2}
    for name in ("llama", "bart"):
        yield f"{name}-beams", MODELS[name], partial(generated, num_beams=3, **penalties)
    # Random numbers differ from the CPU's, so each filter leaves a single word.
    for name, value in {"top_k": 1, "top_p": 1e-6, "min_p": 1.0, "typical_p": 1e-6}.items():
        yield f"llama-{name}", MODELS["llama"], partial(generated, do_sample=True, temperature=0.7, **{name: value})
    for name in sorted({name for name in torch.optim.__all__ if name[0].isupper()} - {"Optimizer", "SparseAdam"}):
        kind = getattr(torch.optim, name)
        takes = inspect.signature(kind).parameters
        extras = {
            key: value for key, value in {"weight_decay": 0.1, "momentum": 0.9, "max_iter": 3}.items() if key in takes
        }
        yield name, perceptron, partial(optimised, kind, extras | ({"foreach": False} if "foreach" in takes else {}))
        for way in sorted({"foreach", "fused"} & set(takes)):
            yield f"{name}-{way}", perceptron, partial(optimised, kind, extras | {way: True})


def largest_error(make, work):
    torch.manual_seed(0)
    model, inputs = make()
    expected, actual = (
        work(copy.deepcopy(model).to(device), tree_map_only(torch.Tensor, lambda x, to=device: x.to(to), inputs))
        for device in ("cpu", "npu")
    )
    errors = [
        (ours.cpu().double() - theirs.double()).where(ours.cpu() != theirs, 0).abs().max()
        / theirs.double().nan_to_num(0, 0, 0).abs().max().clamp(1e-6)
        for ours, theirs in zip(actual, expected, strict=True)
    ]
    return torch.stack(errors).max().item()


def main():
    transformers.logging.set_verbosity_error()
    torch.npu.conv.allow_hf32 = torch.npu.matmul.allow_hf32 = False
    verdicts = []
    for name, make, work in trials():
        if name in (sys.argv[1:] or [name]):
            try:
                error = largest_error(make, work)
                account = f"{'agrees' if error < TOLERANCE else 'DIFFERS'}, with a largest error of {error:.1e}"
            except Exception as failure:
                error, account = TOLERANCE, f"FAILS: {type(failure).__name__}: {failure}"
            verdicts.append(error < TOLERANCE)
            print(f"{name}: {account}", flush=True)
    print(f"{sum(verdicts)} of {len(verdicts)} agree")
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
