"""Scenes for scripts.py: graph capture as PyTorch's users write it."""

import copy
import sys
from pathlib import Path

import torch
from single_operators import raises
from torch import nn
from torch.testing import assert_close


def graph_replays():
    x, side, graph = torch.zeros(8).npu(), torch.npu.Stream(), torch.npu.NPUGraph()
    captured_x = x
    with torch.npu.graph(graph):
        side.wait_stream(torch.npu.current_stream())
        with torch.npu.stream(side):
            squares = x * x
        doubles = x + x
        torch.npu.current_stream().wait_stream(side)
        y, noise = squares + doubles, torch.rand(8, device="npu")
    for start in (0.0, 5.0):
        values = torch.arange(start, start + 8)
        x.copy_(values)
        graph.replay()
        assert_close(y.cpu(), values * (values + 2))

    x = torch.ones(8).npu()  # the graph keeps the old address
    graph.replay()
    assert_close(y.cpu(), captured_x.cpu() * (captured_x.cpu() + 2))

    torch.manual_seed(1)
    eager = [torch.rand(8, device="npu").cpu() for _ in range(2)]
    torch.manual_seed(1)
    for expected in eager:
        graph.replay()
        assert torch.equal(noise.cpu(), expected)
    assert not torch.equal(*eager)


def graph_updates():
    """As vLLM's plug-in does it: the replay is queued first, and waits for its update."""
    x, y = torch.arange(4.0).npu(), torch.empty(4, device="npu")
    graph, event, updating = torch.npu.NPUGraph(), torch.npu.ExternalEvent(), torch.npu.Stream()
    with torch.npu.graph(graph):
        stream = torch.npu.current_stream()
        event.wait(stream)
        event.reset(stream)
        torch.npu.graph_task_group_begin(stream)
        torch.add(x, x, alpha=2, out=y)
        group = torch.npu.graph_task_group_end(stream)
    for alpha in (3, 4):
        graph.replay()
        with torch.npu.stream(updating):
            torch.npu.graph_task_update_begin(updating, group)
            torch.add(x, x, alpha=alpha, out=y)
            torch.npu.graph_task_update_end(updating)
            event.record(updating)
        assert_close(y.cpu(), torch.arange(4.0) * (1 + alpha))


def graphed_training():
    on_cpu = nn.Sequential(nn.Linear(6, 5), nn.Tanh())
    graphed = torch.npu.make_graphed_callables(copy.deepcopy(on_cpu).npu(), (torch.zeros(3, 6).npu(),))
    for x in torch.randn(2, 3, 6):
        on_cpu(x).sum().backward()
        graphed(x.npu()).sum().backward()
        assert_close(graphed[0].weight.grad.cpu(), on_cpu[0].weight.grad)
        on_cpu.zero_grad(), graphed.zero_grad()


def graphed_serving():
    """A tiny Llama with random weights, whose second request grows into a new page."""
    sys.path.append(str(Path(__file__).parents[2]))
    from tools.torch_serving import judge

    config = {"hidden_size": 256, "num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": 2}
    config |= {"max_position_embeddings": 256, "rms_norm_eps": 1e-5, "rope_theta": 1000}
    shapes = {f"self_attn.{name}_proj": (128 if name in "kv" else 256, 256) for name in "qkvo"}
    shapes |= {f"mlp.{name}_proj": (256, 256) for name in ("gate", "up", "down")}
    shapes |= {"input_layernorm": (256,), "post_attention_layernorm": (256,)}
    shapes = {f"model.layers.{i}.{name}": shape for i in range(2) for name, shape in shapes.items()}
    shapes |= {"model.embed_tokens": (96, 256), "lm_head": (96, 256), "model.norm": (256,)}
    weights = {f"{name}.weight": torch.randn(shape) / 16 + (len(shape) == 1) for name, shape in shapes.items()}
    tokens, claims = judge(config, weights, [[5, 9, 0], torch.randint(96, [126]).tolist()], 5)
    assert all(claims.values()) and len(set(tokens[0])) > 1, (claims, tokens)


def graph_refusals():
    x = torch.ones(4).npu()
    with torch.npu.graph(torch.npu.NPUGraph()):
        raises(x.sum().item, "107027", "is being captured")
        raises(torch.npu.synchronize, "107027", "wait for its device")
