"""Runs real models through torch_npu beside the CPU. Usage: aclnn exec -- python tools/torch_models.py [NAME...]"""

import contextlib
import copy
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
import torch_npu  # noqa: F401
import transformers

TOKENS, STEPS, WARM_RUNS = 32, 20, 3
SMOLLM2, PROMPT_TOKENS = "HuggingFaceTB/SmolLM2-135M-Instruct", 128
PROMPT = "translate English to German: The history of the printing press begins with"
TOLERANCE = 1e-3  # of the largest output, or of the loss


def timed(work):
    start = time.perf_counter()
    result = work()
    torch.npu.synchronize()
    return result, time.perf_counter() - start


def on_both(model, run):
    """Gives each device's result, and the ratio of their warm times. They take turns, since machines are noisy."""
    models, results, seconds = {"cpu": model, "npu": copy.deepcopy(model).to("npu")}, {}, {"cpu": [], "npu": []}
    for device in [*models] * (1 + WARM_RUNS):
        results[device], spent = timed(partial(run, models[device], device))
        seconds[device].append(spent)
    return results, ratio({device: statistics.median(times[1:]) for device, times in seconds.items()})


def generation(name, kind):
    inputs = transformers.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt")
    options = {"max_new_tokens": TOKENS, "min_new_tokens": TOKENS, "do_sample": False}
    tokens, speed = on_both(load(kind, name), lambda model, on: model.generate(**moved(inputs, on), **options).tolist())
    return tokens["npu"] == tokens["cpu"], f"{TOKENS} greedy tokens; {speed}"


@torch.no_grad()
def inference(name, **inputs):
    model = load(transformers.AutoModel, name)
    outputs, speed = on_both(model, lambda model, on: model(**moved(inputs, on)).last_hidden_state.cpu())
    return compared(outputs, speed)


@torch.no_grad()
def prefill(name):
    model, prompt = load(transformers.AutoModelForCausalLM, name), words(1, PROMPT_TOKENS)
    return compared(*on_both(model, lambda model, on: model(prompt.to(on), logits_to_keep=1).logits.cpu()))


@torch.no_grad()
def decode(name):
    """Each turn goes on from the last, so that every length is new. Both devices are given the same tokens."""
    model, prompt, tokens, caches = (
        load(transformers.AutoModelForCausalLM, name),
        words(1, PROMPT_TOKENS),
        words(TOKENS),
        {},
    )

    def run(model, on):
        if on not in caches:
            caches[on] = model(prompt.to(on), logits_to_keep=1).past_key_values
        return torch.cat([model(each.view(1, 1).to(on), past_key_values=caches[on]).logits.cpu() for each in tokens])

    return compared(*on_both(model, run))


def compared(outputs, speed):
    error = float((outputs["npu"] - outputs["cpu"]).abs().max() / outputs["cpu"].abs().max())
    return error < TOLERANCE, f"largest error {error:.1e} of the largest output; {speed}"


def training(make, optimiser, **inputs):
    """With dropout off it must follow the CPU's losses. With it on, and in BF16, it must learn."""
    model, losses, seconds = make(0.0), {}, {}
    for device in ("cpu", "npu"):
        losses[device], seconds[device] = train(copy.deepcopy(model).to(device), optimiser, moved(inputs, device))
    error = max(abs(a - b) for a, b in zip(*losses.values(), strict=True)) / losses["cpu"][0]
    mixed, _ = train(make(0.1).to("npu"), optimiser, moved(inputs, "npu"), in_bf16=True)
    curves = f"loss {losses['npu'][0]:.3f} to {losses['npu'][-1]:.3f}, in BF16 {mixed[0]:.3f} to {mixed[-1]:.3f}"
    return error < TOLERANCE and mixed[-1] < mixed[0] / 2, f"{curves}; largest gap {error:.1e}; {ratio(seconds)}"


def train(model, optimiser, inputs, *, in_bf16=False):
    optimiser = optimiser(model.train().parameters())

    def step():
        optimiser.zero_grad()
        with torch.autocast("npu", torch.bfloat16, enabled=in_bf16):
            loss = model(**inputs).loss
        loss.backward()
        optimiser.step()
        return loss.item()

    losses, seconds = zip(*(timed(step) for _ in range(STEPS)), strict=True)
    return losses, statistics.median(seconds)


def memory():
    """A small model, whose learning rate and dropout change with every step."""
    sizes = {"vocab_size": 1000, "dim": 64, "hidden_dim": 128, "n_layers": 2, "n_heads": 4}
    model = transformers.DistilBertForSequenceClassification(transformers.DistilBertConfig(**sizes)).to("npu").train()
    optimiser, held = torch.optim.AdamW(model.parameters()), {}
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 1500)
    for step in range(1, 1501):
        optimiser.zero_grad()
        model(input_ids=torch.randint(1000, (4, 16)).npu(), labels=torch.randint(2, (4,)).npu()).loss.backward()
        optimiser.step()
        schedule.step()
        if step in (10, 500, 1500):
            torch.npu.synchronize()
            held[step] = resident_mib()
    return held[1500] < 1.02 * held[500], ", ".join(f"{mib} MiB after {step} steps" for step, mib in held.items())


def resident_mib():
    """Of this process and its device process, whose last argument is this one's number."""
    pages = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if int(process.name) == os.getpid() or (process / "cmdline").read_bytes().endswith(b"\0%d\0" % os.getpid()):
                pages += int((process / "statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") >> 20


def start():
    def seconds(code):
        run = partial(subprocess.run, [sys.executable, "-c", code], check=True, capture_output=True)
        return statistics.median(timed(run)[1] for _ in range(WARM_RUNS))

    alone = seconds("import torch, torch_npu")
    more = seconds("import torch, torch_npu; x = torch.ones(4).npu(); assert (x + x).sum().item() == 8") - alone
    return more <= 3, f"a first result takes {more:.1f} s more than the import's {alone:.1f} s"


def cold():
    """Two whole runs of a script that takes one training step. The first begins with no kernel in the cache."""
    script = "import runpy, sys; runpy.run_path(sys.argv[1])['one_step']()"
    with tempfile.TemporaryDirectory() as cache:
        command, environment = [sys.executable, "-c", script, __file__], os.environ | {"ACLNN_CACHE_DIR": cache}
        run = partial(subprocess.run, command, env=environment, check=True, capture_output=True)
        first, second = timed(run)[1], timed(run)[1]
        kernels = len([*Path(cache).glob("*.kernel")])
    return (
        first - second <= 10,
        f"{first - second:.1f} s more than the second run's {second:.1f} s, for {kernels} kernels",
    )


def one_step():
    model = distilbert(0.1).to("npu").train()
    optimiser = torch.optim.AdamW(model.parameters())
    model(input_ids=words(8, 32).npu(), labels=(torch.arange(8) % 2).npu()).loss.backward()
    optimiser.step()
    torch.npu.synchronize()


def load(kind, name, **options):
    return kind.from_pretrained(name, dtype=torch.float32, **options)


def moved(inputs, device):
    return {name: tensor.to(device) for name, tensor in inputs.items()}


def ratio(seconds):
    return f"{seconds['npu'] / seconds['cpu']:.2f}x the CPU's time ({seconds['npu']:.3f} s)"


def distilbert(dropout):
    rates = dict.fromkeys(("dropout", "attention_dropout", "seq_classif_dropout"), dropout)
    return load(transformers.AutoModelForSequenceClassification, "distilbert/distilbert-base-uncased", **rates)


def resnet18(dropout):
    sizes = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "layer_type": "basic", "num_labels": 10}
    return transformers.ResNetForImageClassification(transformers.ResNetConfig(**sizes))


def words(*shape):
    return torch.randint(1000, 20000, shape)


MODELS = {
    "start": start,
    "cold": cold,
    "memory": memory,
    "distilgpt2": lambda: generation("distilbert/distilgpt2", transformers.AutoModelForCausalLM),
    "smollm2": lambda: generation(SMOLLM2, transformers.AutoModelForCausalLM),
    "smollm2-prefill": lambda: prefill(SMOLLM2),
    "smollm2-decode": lambda: decode(SMOLLM2),
    "t5-small": lambda: generation("google-t5/t5-small", transformers.AutoModelForSeq2SeqLM),
    "bert": lambda: inference("google-bert/bert-base-uncased", input_ids=words(2, 64)),
    "vit": lambda: inference("google/vit-base-patch16-224", pixel_values=torch.randn(1, 3, 224, 224)),
    "resnet-50": lambda: inference("microsoft/resnet-50", pixel_values=torch.randn(1, 3, 224, 224)),
    "whisper-tiny": lambda: inference(
        "openai/whisper-tiny", input_features=torch.randn(1, 80, 3000), decoder_input_ids=words(1, 8)
    ),
    "distilbert-adamw": lambda: training(
        distilbert, partial(torch.optim.AdamW, lr=2e-5), input_ids=words(8, 32), labels=torch.arange(8) % 2
    ),
    "resnet-18-sgd": lambda: training(
        resnet18,
        partial(torch.optim.SGD, lr=1e-3, momentum=0.9),
        pixel_values=torch.randn(8, 3, 64, 64),
        labels=torch.arange(8),
    ),
}


def main():
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.npu.conv.allow_hf32 = torch.npu.matmul.allow_hf32 = False
    verdicts = []
    for name in sys.argv[1:] or MODELS:
        # Otherwise GELU is computed by tanh. But with it, max pooling takes a gradient that has no BF16 on A2.
        torch.npu.use_compatible_impl(not name.startswith("resnet"))
        torch.manual_seed(0)
        agrees, account = MODELS[name]()
        verdicts.append(agrees)
        print(f"{name}: {'passes' if agrees else 'FAILS'}: {account}", flush=True)
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
