"""Holds training and generation on several devices against one process on the CPU.

Usage: aclnn exec --soc 910b -- torchrun --nproc-per-node 4 tools/torch_ranks.py [JOB...]

`ddp`, `fsdp` and `fsdp2` train a small transformer, each rank on its share of every batch, and must follow the loss
curve of the whole batches. `generate` splits a language model's layers over the ranks, and must give the same tokens.
"""

import argparse
import copy
import os
import sys

import torch
import torch.distributed as dist
import torch.nn.functional as F
import torch_npu  # noqa: F401
from torch import nn

VOCABULARY, WIDTH, HEADS, LENGTH, BATCH = 64, 32, 4, 16, 8
LOSS_TOLERANCE = 1e-4  # relative
PROMPT = "The three laws of motion are"


class Block(nn.Module):
    def __init__(self, has_attention: bool) -> None:
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH) if has_attention else None
        self.norm = nn.LayerNorm(WIDTH) if has_attention else nn.Identity()
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.qkv:
            q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
            x = x + F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        return x + self.down(F.relu(self.up(x)))


def losses(model: nn.Module, batches: torch.Tensor) -> torch.Tensor:
    optimiser, curve = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.8), []
    for tokens in batches:
        loss = F.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        curve.append(loss.detach())
    return torch.stack(curve)


def spread(model: nn.Sequential, job: str) -> nn.Module:
    from torch.distributed import fsdp

    if job == "ddp":
        return nn.parallel.DistributedDataParallel(model, device_ids=[torch.npu.current_device()])
    if job == "fsdp":
        return fsdp.FullyShardedDataParallel(model, auto_wrap_policy=fsdp.wrap.ModuleWrapPolicy([Block]))
    for module in (*model[1:-1], model):
        fsdp.fully_shard(module)
    return model


def train(job: str, options: argparse.Namespace) -> tuple[bool, str]:
    torch.manual_seed(0)
    blocks = [Block(not options.tiny) for _ in range(2)]
    model = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), *blocks, nn.Linear(WIDTH, VOCABULARY))
    starts = torch.randint(VOCABULARY, (options.steps, BATCH, 1))
    batches = (starts + 3 * torch.arange(LENGTH + 1)) % VOCABULARY
    wanted = losses(copy.deepcopy(model), batches)
    curve = losses(spread(model.npu(), job), batches.chunk(dist.get_world_size(), 1)[dist.get_rank()].npu())
    dist.all_reduce(curve)
    got = curve.cpu() / dist.get_world_size()
    error = ((got - wanted).abs() / wanted).max()
    account = f"the loss goes from {got[0]:.4f} to {got[-1]:.4f} in {options.steps} steps, within {error:.1e}"
    return bool(error < LOSS_TOLERANCE and got[-1] < got[0]), account


def generate(options: argparse.Namespace) -> tuple[bool, str]:
    from torch.distributed.tensor import Replicate
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    mesh = dist.init_device_mesh("npu", (dist.get_world_size(),))
    if options.tiny:
        torch.manual_seed(0)
        model = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), Block(False), nn.Linear(WIDTH, VOCABULARY))
        prompt, plan, shown = torch.tensor([[1]]), {"1.up": ColwiseParallel(), "1.down": RowwiseParallel()}, str

        def continued(tokens: torch.Tensor) -> list[int]:
            return [(tokens := model(tokens).argmax(-1)).item() for _ in range(options.steps)]
    else:
        from transformers import AutoModelForCausalLM, AutoTokenizer

        model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(options.model)
        prompt, shown = tokenizer(PROMPT, return_tensors="pt").input_ids, tokenizer.decode
        # SmolLM2's three key heads do not divide among the ranks, so attention's projections are gathered again.
        layer = {f"self_attn.{name}_proj": ColwiseParallel(output_layouts=Replicate()) for name in "qkv"}
        layer |= {"self_attn.o_proj": RowwiseParallel(input_layouts=Replicate()), "mlp.down_proj": RowwiseParallel()}
        layer |= {f"mlp.{name}_proj": ColwiseParallel() for name in ("gate", "up")}
        plan = {f"model.layers.*.{name}": style for name, style in layer.items()}

        def continued(tokens: torch.Tensor) -> list[int]:
            return model.generate(tokens, max_new_tokens=options.steps, do_sample=False)[0].tolist()

    with torch.no_grad():
        wanted = continued(prompt)
        parallelize_module(model.npu(), mesh, plan)
        got = continued(prompt.npu())
    split = sum(
        hasattr(weight, "to_local") and weight.to_local().numel() < weight.numel() for weight in model.parameters()
    )
    return got == wanted and split > 0, f"{split} weights are split, and give {shown(got)!r}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=["ddp", "fsdp", "fsdp2"], metavar="JOB")
    parser.add_argument("--steps", type=int, default=20, help="of training, or tokens to generate")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="one with Llama's layers")
    parser.add_argument("--tiny", action="store_true", help="models of a few linear layers")
    options = parser.parse_args()
    if unknown := set(options.jobs) - {"ddp", "fsdp", "fsdp2", "generate"}:
        parser.error(f"there is no job {min(unknown)}")
    torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("hccl")
    failures = 0
    for job in options.jobs:
        agrees, account = generate(options) if job == "generate" else train(job, options)
        failures += not agrees
        if dist.get_rank() == 0 or not agrees:
            print(f"{job} on {dist.get_world_size()} ranks {'agrees' if agrees else 'DIFFERS'}: {account}", flush=True)
    dist.destroy_process_group()
    return failures


if __name__ == "__main__":
    sys.exit(main())
