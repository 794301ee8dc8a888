"""Grouped products of narrow operands. Each case's reference restores them to DOUBLE, and loops over the groups."""

import numpy as np
import torch
from harness import STEP_FAILED, UNSUPPORTED, meta
from oracle import A2, A950, NAMES, NIBBLES, NUMPY, P310
from tables import Case, T, accepted, table
from torch.nn import functional

import aclnn
from cases.grouped_products import BYTES, OPERANDS, PLAIN, arguments, listed, product, refused, result_of
from cases.scaled_products import E4M3, E8M0, floats, packed, unpacked
from cases.variants import Call, ints

RANDOM, FP4 = np.random.default_rng(5), "FLOAT4_E2M1"
SIZES = 3, 0, 2  # of 6 rows


def drawn(dtype, *shape):
    is_whole = dtype.startswith("INT")
    values = RANDOM.integers(*((-8, 8) if dtype == "INT4" else (-128, 128)), shape) if is_whole else None
    return (RANDOM.uniform(-4, 4, shape) if values is None else values).astype(NUMPY[dtype])


def wide(values):
    return torch.from_numpy(np.asarray(values).astype("f8"))


def raw_bytes(values):
    raw = np.ascontiguousarray(values).view("u1").reshape(-1)
    return (raw[::2] & 15 | raw[1::2] << 4) if NAMES[values.dtype] in NIBBLES else raw


def laid(values, *, turned=False, width=0, words=None):
    """A tensor of these matrices: transposed in memory, in FRACTAL_NZ strips, or eight to one of such `words`."""
    stored = memory = values.swapaxes(-1, -2) if turned else values
    *batch, rows, columns = stored.shape
    if width:
        memory = np.ones((*batch, rows + -rows % 16, columns + -columns % width), values.dtype)
        memory[..., :rows, :columns] = stored
        memory = np.moveaxis(memory.reshape(*batch, -1, 16, memory.shape[-1] // width, width), -2, -4)
    together = 8 if words else 1
    like = np.empty((*batch, rows, columns // together), "u1")
    like = like.swapaxes(-1, -2) if turned else like
    blocks = {"format": "FRACTAL_NZ", "storage_shape": (*memory.shape[:-1], width // together)} if width else {}
    return aclnn.Tensor.from_buffer(raw_bytes(memory), words or NAMES[values.dtype], like.shape, like.strides, **blocks)


def exponents(*shape, turned=None):
    """The tensor, with the axis `turned` and the next exchanged in memory; and its values."""
    fields = RANDOM.integers(124, 131, shape, np.uint8)
    view = fields if turned is None else fields.swapaxes(turned, turned + 1).copy().swapaxes(turned, turned + 1)
    memory = fields if turned is None else view.swapaxes(turned, turned + 1)
    return aclnn.Tensor.from_buffer(memory, E8M0, shape, view.strides), wide(2.0 ** (fields - 127.0))


def along(scales, axis, depth, run=32):
    """Scales in pairs, as one for each place along the summed axis."""
    scales = scales.movedim(-1, axis + 1).flatten(axis, axis + 1)
    return scales.repeat_interleave(run, axis).narrow(axis, 0, depth)


def by_groups(x, weights, sizes=SIZES, owners=None):
    out, start = torch.zeros(len(x), weights.shape[-1]).double(), 0
    for owner, size in zip(owners or range(len(sizes)), sizes, strict=True):
        out[start : start + size] = x[start : start + size].double() @ weights[owner].double()
        start += size
    return out


def for_rows(values, sizes=SIZES, rows=6):
    """From values by group, and zeros after the last."""
    repeated = values.repeat_interleave(torch.tensor(sizes), 0)
    return torch.cat([repeated, repeated.new_zeros(rows - len(repeated), *values.shape[1:])])


def scales_of(words):
    return unpacked(torch.ones(()).double(), words)


NAMED = ["x", "weight", "bias", "scale", "offset", "by_weight", "weight_offset", "by_row"]
UNUSED = {"first": None, "second": None, "third": None}
GMM = Call(
    {"out": None, "features": None, "scales": None},
    **dict.fromkeys(NAMED),
    **{"groups": listed(*SIZES), **UNUSED, "split": 3, "kind": 0, "list_type": 1, "activation": 0, "tuning": None},
)


def lists(changes):
    return {
        name: [x] if name in (*NAMED, "out") and not isinstance(x, list | type(None)) else x
        for name, x in changes.items()
    }


def case(formula, gives, chips=(A2, A950), **changes):
    """`formula` takes the tensors by name: the first of each list."""

    def reference(*given):
        out = formula(**{name: x[0] if x else None for name, x in zip(NAMED, given, strict=False)})
        return out if isinstance(out, list) else [out], None, None

    made = GMM.case("FLOAT16", chips, gives=gives, reference=reference, whole="out" in changes, **lists(changes))
    made.dense = True
    return made


def refusal(match, status=161002, chip=A950, **changes):
    return GMM.refused(match, status, chip, **lists({**changes, "out": T(6, 64)}))


def restored(weight, scale, offset, dtype):
    """The vector unit computes in FLOAT16 for that dtype, and else in FLOAT."""
    computed = torch.half if dtype is torch.half else torch.float
    scale, offset = (
        each.reshape(3, -1, 64).repeat_interleave(weight.shape[1] * 192 // each.numel(), 1).to(computed)
        for each in (scale, torch.zeros_like(scale) if offset is None else offset)
    )
    return ((wide(weight).to(computed) + offset) * scale).to(dtype)


W8, W4, X4 = drawn("INT8", 3, 64, 64), drawn("INT4", 3, 256, 64), drawn("INT4", 6, 256)
F8, F4, LEFT4 = drawn(E4M3, 3, 64, 64), drawn(FP4, 3, 128, 64), drawn(FP4, 6, 128)
CODES, DEEP_CODES = (ints(6, depth, low=-128, high=127, dtype="INT8") for depth in (64, 256))
SMALL = T(3, 64, dtype="FLOAT", low=1e-5, high=1e-4)
(BY_COLUMN, COLUMNS), (BY_TOKEN, TOKENS) = exponents(3, 2, 64, 2), exponents(6, 2, 2)
(TURNED_SCALES, TURNED_VALUES), (UNPAIRED, SINGLES) = exponents(3, 2, 64, 2, turned=1), exponents(3, 4, 64)
ACTIVATIONS = {
    1: torch.relu,
    2: lambda x: functional.gelu(x, approximate="tanh"),
    4: lambda x: x * torch.sigmoid(1.702 * x),
    5: functional.silu,
}


def bytes_case(activation, **layout):
    def formula(x, scale, by_row, **_):
        return ACTIVATIONS[activation](by_groups(x, wide(W8)) * for_rows(scale) * by_row[:, None])

    return case(
        formula, "FLOAT16", x=CODES, weight=laid(W8, **layout), scale=SMALL, by_row=floats(6), activation=activation
    )


def nibbles_alone(x, by_weight, weight_offset, **_):
    return by_groups(x, restored(W4, by_weight, weight_offset, torch.half))


def split_sums(x, bias, scale, offset, by_row, **_):
    weights = wide(W4) * scales_of(scale).repeat_interleave(256 // scale.shape[1], 1)
    shifts = 0 if offset is None else x.sum(1, keepdim=True) * for_rows(offset[:, 0])
    return (by_groups(x.double() - 8, weights) + for_rows(bias) + shifts) * by_row.reshape(-1, 1)


def both_nibbles(scale, by_row, **_):
    return by_groups(wide(X4), wide(W4) * scales_of(scale).repeat_interleave(128, 1)) * by_row[:, None]


def micro_nibbles(bias, **_):
    return by_groups(wide(LEFT4) * along(TOKENS, 1, 128), wide(F4) * along(COLUMNS, 1, 128)) + for_rows(bias)


DEPTHS, LONG_X = (70, 0, 130), drawn(E4M3, 5, 200)
(DEPTH_X, DEPTH_XS), (DEPTH_W, DEPTH_WS) = exponents(5, 6, 2, turned=0), exponents(6, 4, 2)
X_BLOCKS = RANDOM.uniform(0.5, 2, (5, 4)).astype("f4")


def along_depth(weight, first, second, run, span):
    """The scales have a row for each `run` places, and each group's begin on a further `span`."""
    starts, products = np.cumsum([0, *DEPTHS]), []
    for n, (start, size) in enumerate(zip(starts, DEPTHS, strict=False)):
        rows = (start // span + n) * (span // run) + torch.arange(size) // run
        part = slice(start, start + size)
        products.append((wide(LONG_X)[:, part] * first[:, rows]) @ (weight[part] * second[rows]))
    return torch.stack(products)


def depth_case(formula, **scales):
    operands = {"x": laid(LONG_X, turned=True), "weight": T(200, 4, dtype=E4M3), "groups": listed(*DEPTHS), "kind": 2}
    return case(formula, None, [A950], **operands, **scales, out=floats(3, 5, 4))


def scaled_along_depth(weight, scale, by_row, **_):
    return along_depth(weight, torch.ones(5, 4), torch.ones(4, 4), 128, 128) * scale[:, None] * by_row[..., None]


OWN_X, OWN_WEIGHTS = drawn("FLOAT16", 5, 9), [drawn("FLOAT16", 4, 3), drawn("FLOAT16", 5, 2)]
SPLIT = {"x": DEEP_CODES, "bias": floats(3, 64), "scale": packed(3, 1, 64), "by_row": floats(6, 1)}
ALONE = {"x": T(6, 256), "weight": laid(W4, words="INT32"), "by_weight": T(3, 64)}
MICRO = {"x": laid(LEFT4), "weight": laid(F4), "scale": BY_COLUMN, "by_row": BY_TOKEN}
table(
    "GroupedMatmulV5",
    product,
    OPERANDS,
    [
        Case(*arguments(*PLAIN, more=[[7]]), dense=True),
        bytes_case(1),
        bytes_case(5, turned=True),
        case(
            lambda x, **_: by_groups(x, wide(W8), (4, 1, 0), (2, 0, 1)),
            "INT32",
            x=CODES,
            weight=laid(W8),
            groups=listed((2, 4), (0, 1), (1, 0)),
            list_type=2,
        ),
        case(nibbles_alone, "FLOAT16", **{**ALONE, "by_weight": T(3, 2, 64)}, weight_offset=T(3, 2, 64)),
        case(nibbles_alone, "FLOAT16", [A950], **{**ALONE, "weight": laid(W4, turned=True, words="INT32")}),
        case(
            lambda x, by_weight, **_: by_groups(x, restored(F8, by_weight, None, torch.half)),
            *("FLOAT16", [A950]),
            x=T(6, 64),
            weight=laid(F8, turned=True),
            by_weight=T(3, 64),
        ),
        case(split_sums, "FLOAT16", [A2], **SPLIT, weight=laid(W4, words="INT32"), offset=floats(3, 1, 64)),
        case(
            both_nibbles,
            *("FLOAT16", [A2]),
            x=laid(X4, words="INT32"),
            weight=laid(W4),
            scale=packed(3, 2, 64),
            by_row=floats(6),
        ),
        case(micro_nibbles, None, [A950], **MICRO, bias=floats(3, 64), out=floats(6, 64)),
        depth_case(
            lambda weight, **_: along_depth(weight, DEPTH_XS.flatten(1), along(DEPTH_WS, 0, 12, 1), 32, 64),
            scale=DEPTH_W,
            by_row=DEPTH_X,
        ),
        depth_case(
            lambda weight, scale, **_: along_depth(weight, wide(X_BLOCKS), scale, 128, 128),
            scale=floats(4, 1),
            by_row=laid(X_BLOCKS, turned=True),
        ),
        depth_case(scaled_along_depth, scale=floats(3, 4), by_row=floats(3, 5)),
        case(
            lambda **_: [x @ wide(w) for x, w in zip(wide(OWN_X).split([4, 5], 1), OWN_WEIGHTS, strict=True)],
            "FLOAT16",
            x=laid(OWN_X, turned=True),
            weight=OWN_WEIGHTS,
            groups=None,
            kind=2,
            split=0,
        ),
        bytes_case(2),
    ],
    [
        refused(*PLAIN, more=[[8]], match="begins with 8"),
        refusal("both quantised", **ALONE, activation=1),
        refusal("need groupType 0", **{**ALONE, "weight": [ints(256, 8)] * 3}),
        refusal("biasOptional.0. is DT_FLOAT", **ALONE, bias=floats(3, 64)),
        refusal("biasOptional.0. has shape", **ALONE, bias=T(3, 63)),
        refusal("activationInputOptional.0. is given", **ALONE, first=[T(3)]),
        refusal("antiquantScaleOptional is null", **{**ALONE, "by_weight": None}),
        refusal("perTokenScaleOptional.0. is given", **ALONE, by_row=floats(6)),
        refusal("antiquantScaleOptional.0. is DT_FLOAT", **{**ALONE, "by_weight": floats(3, 64)}),
        refusal("antiquantScaleOptional.0. has shape", **{**ALONE, "by_weight": T(2, 64)}),
        refusal("antiquantOffsetOptional.0. has shape", **ALONE, weight_offset=T(3, 2, 64)),
        refusal("a row for each run", **{**ALONE, "by_weight": T(3, 16, 64)}),
        refusal("must be transposed", x=T(6, 64), weight=laid(F8), by_weight=T(3, 64)),
        refusal("only in the WeightNz form", UNSUPPORTED, **SPLIT, weight=laid(W4)),
        refusal(
            "scaleOptional.0. is DT_FLOAT", STEP_FAILED, A2, **{**SPLIT, "scale": floats(3, 1, 64)}, weight=laid(W4)
        ),
        refusal(
            "a multiple of 64", STEP_FAILED, A2, **{**SPLIT, "x": ints(6, 32, dtype="INT8")}, weight=ints(3, 32, 8)
        ),
        refusal("needs groupType 0, one x", UNSUPPORTED, A2, **{**SPLIT, "bias": None}, weight=laid(W4)),
        refusal("antiquantScaleOptional.0. is given", UNSUPPORTED, A2, **SPLIT, weight=laid(W4), by_weight=T(3, 64)),
        refusal("3 runs", UNSUPPORTED, A2, **{**SPLIT, "scale": packed(3, 3, 64)}, weight=laid(W4)),
        refusal("is DT_FLOAT16", UNSUPPORTED, A2, **{**SPLIT, "by_row": T(6)}, weight=laid(W4)),
        refusal(r"must have shape \[6, 1\]", UNSUPPORTED, A2, **{**SPLIT, "by_row": floats(5)}, weight=laid(W4)),
        refusal("a second value of 1", UNSUPPORTED, A2, **SPLIT, weight=laid(W4), tuning=[0, 1]),
    ],
    gives=result_of,
)

HALF_WEIGHTS = drawn("FLOAT16", 3, 16, 32)
IN_BYTES = {"x": DEEP_CODES, "weight": laid(W4, width=32, words="INT32"), "by_weight": T(3, 2, 64)}
IN_BYTES |= {"scale": SMALL, "by_row": floats(6)}
MIXED = {"x": T(6, 128, dtype=E4M3), "weight": laid(F4, turned=True, width=32, words="FLOAT")}
MIXED |= {"by_weight": TURNED_SCALES, "by_row": BY_TOKEN}
SPLIT_950 = {**SPLIT, "weight": IN_BYTES["weight"], "by_row": floats(6)}


def in_bytes(x, by_weight, scale, by_row, **_):
    return by_groups(x, restored(W4, by_weight, None, torch.half).round()) * for_rows(scale) * by_row[:, None]


table(
    "GroupedMatmulWeightNz",
    lambda x, weight, *rest: product(x, [wide(HALF_WEIGHTS[:, : x[0].shape[1]])], *rest),
    accepted("", from_a2="FLOAT16", on_310p="FLOAT16"),
    [
        Case(*arguments(T(7, 16), laid(HALF_WEIGHTS, width=16), PLAIN[2]), dense=True),
        Case(*arguments(T(7, 5), laid(HALF_WEIGHTS[:, :5], width=16), PLAIN[2]), chips=[P310], dense=True),
        bytes_case(4, width=32, turned=True),
        case(
            split_sums,
            "FLOAT16",
            [A2],
            **{**SPLIT, "scale": packed(3, 2, 64)},
            weight=laid(W4, width=64, words="INT32"),
        ),
        case(split_sums, "FLOAT16", [A950], **SPLIT_950),
        case(in_bytes, "FLOAT16", [A950], **IN_BYTES),
        case(
            lambda x, **_: by_groups(x, wide(F4) * SINGLES.repeat_interleave(32, 1)),
            *("FLOAT16", [A950]),
            x=T(6, 128),
            weight=laid(F4, width=16, words="FLOAT"),
            by_weight=UNPAIRED,
        ),
        case(
            lambda x, **_: by_groups(x * along(TOKENS, 1, 128), wide(F4) * along(TURNED_VALUES, 1, 128)),
            *("BF16", [A950]),
            **MIXED,
        ),
        case(micro_nibbles, "BF16", [A950], **{**MICRO, "weight": laid(F4, width=64)}, bias=floats(3, 64)),
        bytes_case(5, width=32),
    ],
    [
        refused(*PLAIN, out=[T(7, 16, dtype="BF16")], match="must match"),
        refused(PLAIN[0], T(3, 5, 16, format="FRACTAL_NZ"), PLAIN[2], match="with 5 rows of 16"),
        refused(*BYTES, None, packed(2, 3), dtype="INT8", match=r"out\[0\] is DT_INT8"),
        refusal("scaleOptional is null", **{**IN_BYTES, "scale": None}),
        refusal("scaleOptional.0. is DT_FLOAT16", **{**IN_BYTES, "scale": T(3, 64)}),
        refusal("scaleOptional.0. has shape", **{**IN_BYTES, "scale": floats(3)}),
        refusal("perTokenScaleOptional is null", **{**MIXED, "by_row": None}),
        refusal("perTokenScaleOptional.0. is DT_FLOAT", **{**MIXED, "by_row": floats(6)}),
        refusal("perTokenScaleOptional.0. has shape", **{**MIXED, "by_row": meta(E8M0, (6, 3, 2))}),
        refusal("biasOptional is null", **{**SPLIT_950, "bias": None}),
        refusal("scaleOptional.0. has shape", **{**SPLIT_950, "scale": packed(3, 2, 64)}),
        refusal("need groupListType 1", **SPLIT_950, list_type=0),
    ],
)
