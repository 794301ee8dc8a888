"""Weights that are stored in private formats, or packed, as further names for scripts.py."""

import copy

import torch
import torch_npu
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close
from torch_npu import Format, npu_format_cast

PRIVATE = {2: Format.FRACTAL_NZ, 4: Format.FRACTAL_Z}


def _trained(network, x, optimiser):
    """torch_npu's operators on lists refuse private formats."""
    optimiser, labels = optimiser(network.parameters(), lr=0.05, foreach=False), torch.arange(4).to(x.device) % 3
    for step in range(3):
        optimiser.zero_grad()
        F.cross_entropy(network.train(step < 2)(x), labels).backward()
        optimiser.step()
    return {name: each.cpu() for name, each in network.state_dict().items()}


def training_in_private_formats():
    torch.npu.config.allow_internal_format, torch.npu.conv.allow_hf32 = True, False
    pools = nn.MaxPool2d(3, 1, 1), nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(2)
    images = nn.Sequential(nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), *pools, nn.Flatten())
    layers = nn.Sequential(nn.Linear(20, 24), nn.ReLU(), nn.Linear(24, 3)).half()
    for network, x, format, optimiser, tolerance in (
        (images, torch.randn(4, 3, 10, 10), Format.NC1HWC0, torch.optim.AdamW, 1e-4),
        (layers, torch.randn(4, 20).half(), Format.ND, torch.optim.SGD, 2e-3),
    ):
        ours = copy.deepcopy(network).npu()
        weights = [each for each in ours.parameters() if each.ndim > 1]
        for each in weights:
            each.data = npu_format_cast(each.data, PRIVATE[each.ndim])
        state = _trained(ours, npu_format_cast(x.npu(), format), optimiser)
        assert_close(state, _trained(network, x, optimiser), rtol=tolerance, atol=tolerance)
        assert all(torch_npu.get_npu_format(each) == PRIVATE[each.ndim] for each in weights)


def _agree(result, expected):
    assert_close(result.cpu().float(), expected, rtol=2**-7, atol=expected.abs().max().item() * 2**-9)


def quantised_weights():
    torch.npu.config.allow_internal_format = True
    x, weight, by_row, by_column = torch.randint(-8, 8, (3, 128)), torch.randint(-8, 8, (64, 128)), *torch.rand(2, 64)
    expected, bytes_ = (x @ weight.T * by_column).float(), npu_format_cast(weight.char().npu(), Format.FRACTAL_NZ)
    options = {"pertoken_scale": by_row[:3].npu(), "output_dtype": torch.bfloat16}
    _agree(
        torch_npu.npu_quant_matmul(x.char().npu(), bytes_.T, by_column.npu(), **options), expected * by_row[:3, None]
    )
    words = torch_npu.npu_convert_weight_to_int4pack(npu_format_cast(weight.int().npu(), Format.FRACTAL_NZ))
    _agree(torch_npu.npu_weight_quant_batchmatmul(x.half().npu(), words.T, by_column.half().npu()), expected)


def packed_floats():
    torch.npu.config.allow_internal_format = True
    sizes, codes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6]), torch.randint(0, 8, (64, 128), dtype=torch.uint8)
    x, weight = torch.randint(-8, 8, (3, 128)).float(), sizes[codes.long()]
    blocks = npu_format_cast(weight.T.contiguous().npu(), Format.FRACTAL_NZ)
    assert torch_npu.get_npu_format(blocks) == 50 and blocks.cpu().equal(weight.T)
    words, scales = torch_npu.npu_convert_weight_to_int4pack(blocks), torch.full((4, 64), 0.5).half().npu()
    _agree(
        torch_npu.npu_weight_quant_batchmatmul(x.half().npu(), words, scales, antiquant_group_size=32), x @ weight.T / 2
    )
    fp4, e8m0, pairs = torch_npu.float4_e2m1fn_x2, torch_npu.float8_e8m0fnu, codes[:, ::2] | codes[:, 1::2] << 4
    blocks = npu_format_cast(pairs.npu(), 29, customize_dtype=torch.float8_e4m3fn, input_dtype=fp4)
    twos, halves = (torch.full((rows, 2, 2), field, dtype=torch.uint8).npu() for rows, field in ((3, 129), (64, 126)))
    options = {"x2_dtype": fp4, "scale_dtype": e8m0, "pertoken_scale_dtype": e8m0, "group_sizes": [0, 0, 32]}
    operands = x.to(torch.float8_e4m3fn).npu(), blocks.T, halves.transpose(0, 1)
    _agree(
        torch_npu.npu_quant_matmul(*operands, pertoken_scale=twos, output_dtype=torch.bfloat16, **options),
        x @ weight.T * 2,
    )
