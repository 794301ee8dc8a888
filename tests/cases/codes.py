"""What the tables of the quantising operators share: references for codes and scales, and variations of a call."""

import math

import numpy as np
import torch
from harness import INVALID
from oracle import A950, CHIPS, NUMPY
from table_runs import metas, outputs_of
from tables import Case, Refused, T

import aclnn
from aclnn.ops.registry import find_operator

INT8, INT32, INT4, HIF8, E5M2, E4M3, E2M1, E1M2 = 2, 3, 29, 34, 35, 36, 40, 41
NAMED = {INT8: "INT8", INT32: "INT32", INT4: "INT4", HIF8: "HIFLOAT8", E5M2: "FLOAT8_E5M2", E4M3: "FLOAT8_E4M3FN"}
NAMED |= {E2M1: "FLOAT4_E2M1", E1M2: "FLOAT4_E1M2"}
LARGEST = {"INT8": 127, "UINT8": 255, "INT4": 7, "INT32": 2**31 - 1, "HIFLOAT8": 32768, "FLOAT8_E5M2": 57344}
LARGEST |= {"FLOAT8_E4M3FN": 448, "FLOAT4_E2M1": 6, "FLOAT4_E1M2": 1.75}
FLOATS, HALVES = "FLOAT FLOAT16 BF16", "FLOAT16 BF16"
E8M0, LEAST_POWER = "FLOAT8_E8M0", 2.0**-127
WHOLE = {"round": torch.round, "floor": torch.floor, "ceil": torch.ceil, "trunc": torch.trunc}


def of(dtype, *shape, **options):
    return T(*shape, dtype=dtype, **options)


def strided(dtype, *shape):
    """With gaps between its elements, for a refusal."""
    strides = [2 * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return aclnn.Tensor.meta(dtype, shape, strides)


def int8(swept):
    return "INT8"


def rounded(values, name):
    return torch.from_numpy(values.numpy().astype(NUMPY[name]).astype(np.float64))


def codes(values, name, mode="round"):
    most = LARGEST[name]
    if "INT" in name:
        return WHOLE[mode](values).clamp(0 if name == "UINT8" else -most - 1, most).long()
    return rounded(values.clamp(-most, most), name)


def stored(values, number, mode="round"):
    """For that `aclDataType`, where INT32 holds eight INT4."""
    if number != INT32:
        return codes(values, NAMED[number], mode)
    nibbles = (codes(values, "INT4", mode) & 15).unflatten(-1, (-1, 8))
    return (nibbles * 16 ** torch.arange(8)).sum(-1).int()


def dynamic(values, number=INT8, axes=-1, limit=0):
    scale = values.abs().amax(axes, keepdim=True) / (limit or LARGEST[NAMED[INT4 if number == INT32 else number]])
    return stored((values / scale).nan_to_num(0), number), scale.squeeze(axes)


def power_for(block, name, algorithm=0, limit=0, least=0):
    """The OCP's rule, or the least power of two with which nothing exceeds the limit."""
    peak = block.abs().max().item()
    if not math.isfinite(peak) or peak == 0:
        return LEAST_POWER if peak == 0 else math.nan
    if algorithm == 0:
        return 2.0 ** (math.floor(math.log2(peak)) - math.floor(math.log2(LARGEST[name])))
    return 2.0 ** math.ceil(math.log2(max(peak, least) / (limit or LARGEST[name])))


def micro_codes(values, name, mode=None):
    values = values.nan_to_num(0)
    if mode in (None, "rint"):
        return codes(values, name)
    grid = torch.from_numpy(np.unique(np.arange(16, dtype=np.uint8).view(NUMPY[name]).astype(np.float64)))
    if mode == "floor":
        return grid[(torch.bucketize(values.contiguous(), grid, right=True) - 1).clamp(min=0)]
    return grid[torch.bucketize(values.abs().contiguous(), (grid[1:] + grid[:-1]) / 2, right=True)] * values.sign()


def in_tiles(x, height, width, scale_of):
    """Each tile's scale over the last two axes, and the same for each element."""
    matrices = x.reshape(-1, *x.shape[-2:])
    scales = [[[scale_of(tile) for tile in band.split(width, 1)] for band in each.split(height)] for each in matrices]
    scales = torch.tensor(scales, dtype=torch.float64)
    scales = scales.reshape(*x.shape[:-2], *scales.shape[1:])
    spread = scales.repeat_interleave(height, -2).repeat_interleave(width, -1)
    return scales, spread[..., : x.shape[-2], : x.shape[-1]]


def in_pairs(scales, axis):
    padded = torch.nn.functional.pad(scales.movedim(axis, -1), (0, scales.shape[axis] % 2), value=LEAST_POWER)
    return padded.unflatten(-1, (-1, 2)).movedim(-2, axis % scales.ndim)


def micro(x, axis=-1, mode=None, number=E2M1, block=32, *rule):
    rows = x.movedim(axis, -1)[None]
    tiled = in_tiles(rows, 1, block, lambda tile: power_for(tile, NAMED[number], *rule))
    scales, spread = (each[0].movedim(-1, axis) for each in tiled)
    return micro_codes(x / spread, NAMED[number], mode), in_pairs(scales, axis)


class Valid:
    """A call that `chip` takes with `dtype`. It and its variations name their arguments as C does.

    Outputs that are not named are those that `aclnn.call` would make: for the variation, if it can tell.
    """

    def __init__(self, name, /, *inputs, chip=A950, dtype="FLOAT16", **named):
        self.name, self.chip, self.dtype, self._operator = name, chip, dtype, find_operator(name)
        self._given = {param.name: x for param, x in zip(self._operator.inputs, inputs, strict=False)} | named

    def but(self, name=None, /, **changes):
        return Valid(name or self.name, **({"chip": self.chip, "dtype": self.dtype} | self._given | changes))

    def _inputs(self):
        assert set(self._given) <= {param.name for param in self._operator.params}, self._given
        return [self._given.get(param.name, param.default) for param in self._operator.inputs]

    def _outputs(self, like):
        with aclnn.soc(self.chip):
            made = outputs_of(self.name, metas(like._inputs(), self.dtype))
        return [self._given.get(param.name, x) for param, x in zip(self._operator.outputs, made, strict=True)]

    def everywhere(self, **options):
        """For all chips and dtypes."""
        return Case(*self._inputs(), **{"chips": CHIPS, **options})

    def case(self, reference=None, precision=None, **changes):
        call = self.but(**changes)
        options = {"dtypes": call.dtype, "chips": [call.chip], "reference": reference, "precision": precision}
        return Case(*call._inputs(), out=call._outputs(call), **options)

    def refused(self, match, status=INVALID, /, **changes):
        call = self.but(**changes)
        try:
            outputs = call._outputs(call)
        except aclnn.AclnnError:
            outputs = call._outputs(self)
        return Refused(*call._inputs(), match=match, status=status, chip=call.chip, dtype=call.dtype, out=outputs)
