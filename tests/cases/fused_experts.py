"""Grouped products with more work fused to them, and FFN."""

import numpy as np
import torch
from harness import INVALID, NULL, STEP_FAILED, TILING, UNSUPPORTED
from oracle import A2, A950, P310
from tables import Refused, T, accepted, table

from cases.codes import E4M3 as E4M3_NUMBER
from cases.codes import dynamic, int8, micro, of
from cases.gates import swiglu
from cases.grouped_products import listed
from cases.grouped_scales import (
    ACTIVATIONS,
    SIZES,
    SMALL,
    W4,
    W8,
    X4,
    along,
    by_groups,
    drawn,
    exponents,
    for_rows,
    laid,
    scales_of,
    split_sums,
    wide,
)
from cases.scaled_products import E4M3, floats, packed
from cases.variants import Call, ints, singles

CODES, ENDS, ON_A2 = T(6, 64, low=-128, high=127), listed(3, 3, 5), accepted("", from_a2="INT8", not_on_950="INT8")
DEEP, BLOCKED, ROW_SCALES = T(6, 256, low=-128, high=127), laid(W8, width=32), singles(6, low=1e-4, high=2e-4)


def dense(*cases):
    """A weight in FRACTAL_NZ is a tensor that is already laid out."""
    for each in cases:
        each.dense = True
    return list(cases)


def gated_bytes(x, scale, by_row):
    return dynamic(swiglu(by_groups(x, wide(W8)) * for_rows(scale) * by_row[:, None]))


def gated_nibbles(x, weight, bias, offset, scale, by_row, ends):
    return *dynamic(swiglu(split_sums(x, bias, scale, None, by_row))), None


OUTPUTS = {"out": of("INT8", 6, 32), "scales": singles(6)}
call = Call(
    OUTPUTS | {"offsets": None},
    x=CODES,
    weight=BLOCKED,
    bias=None,
    offset=None,
    scale=SMALL,
    by_row=floats(6),
    ends=ENDS,
)
NIBBLES = {"x": DEEP, "bias": singles(3, 64), "scale": packed(3, 2, 64), "by_row": ROW_SCALES}
for form, weight, refusals in [
    (
        "",
        laid(W4, words="INT32"),
        [
            call.refused("must be in FRACTAL_NZ, with a multiple", INVALID, dtype="INT8", weight=T(3, 64, 64)),
            call.refused("bias is null", NULL, dtype="INT8", weight=laid(W4)),
            call.refused("only in FRACTAL_NZ", INVALID, dtype="INT8", weight=laid(W4, turned=True), **NIBBLES),
            call.refused("no kernel", STEP_FAILED, A950, "INT8"),
        ],
    ),
    ("WeightNZ", laid(W4, width=64), [call.refused("storage shape of 5", INVALID, dtype="INT8", weight=T(3, 64, 64))]),
]:
    table(
        f"GroupedMatmulSwigluQuant{form}",
        lambda x, weight, bias, offset, scale, by_row, ends: (*gated_bytes(x, scale, by_row), None),
        ON_A2,
        dense(
            call.first(precision="FLOAT16"),
            call.case("INT8", [A2], reference=gated_nibbles, precision="FLOAT16", weight=weight, **NIBBLES),
        ),
        refusals,
        gives=int8,
    )

X8, WIDE8 = drawn(E4M3, 6, 64), drawn(E4M3, 3, 64, 128)
(BY_COLUMN, COLUMNS), (BY_TOKEN, TOKENS) = exponents(3, 1, 128, 2), exponents(6, 1, 2)


def micro_sums():
    return by_groups(wide(X8) * along(TOKENS, 1, 64), wide(WIDE8) * along(COLUMNS, 1, 64))


def gated_micro(*given):
    return micro(swiglu(micro_sums()).bfloat16().double(), -1, None, E4M3_NUMBER)


def both_nibbles(x, weight, scale, assist, bias, by_row, smooth, *options):
    sums = by_groups(wide(X4), wide(W4)) * for_rows(scales_of(scale[0])) * by_row[:, None]
    return dynamic(swiglu(sums) * for_rows(smooth))


call = Call(
    OUTPUTS,
    x=CODES,
    weight=[BLOCKED],
    scale=[SMALL],
    assist=None,
    bias=None,
    by_row=floats(6),
    smooth=None,
    sizes=listed(*SIZES),
    mode=0,
    sums=0,
    codes=0,
    list_type=1,
    tuning=None,
)
MICRO = {"x": laid(X8), "scale": [BY_COLUMN], "by_row": BY_TOKEN, "mode": 2, "codes": 2}
BOTH = {"x": laid(X4), "scale": [packed(3, 64)], "by_row": singles(6, low=0.01, high=0.02), "smooth": floats(3, 32)}
for form, width in [("", 0), ("WeightNz", 32)]:
    table(
        f"GroupedMatmulSwigluQuant{form}V2",
        lambda x, weight, scale, assist, bias, by_row, *_: gated_bytes(x, torch.cat(scale).reshape(3, 64), by_row),
        accepted("", from_a2="INT8"),
        dense(
            call.first(precision="FLOAT16"),
            call.case(
                "INT8",
                [A2],
                precision="FLOAT16",
                weight=[laid(each, width=32) for each in W8],
                scale=[singles(64, low=1e-5, high=1e-4)] * 3,
            ),
            call.case(
                "INT8", [A2], reference=both_nibbles, precision="FLOAT16", weight=[laid(W4, width=2 * width)], **BOTH
            ),
            call.case("INT8", [A950], gives=E4M3, reference=gated_micro, weight=[laid(WIDE8, width=width)], **MICRO),
        ),
        [
            call.refused("dequantMode must be 0", INVALID, A950, "INT8", mode=1),
            call.refused("smoothScale is given", INVALID, dtype="INT8", smooth=floats(3, 32)),
            call.refused("xScale has shape", INVALID, dtype="INT8", by_row=floats(5)),
            call.refused("number of groups is 4", INVALID, dtype="INT8", sizes=listed(1, 1, 1, 1)),
            call.refused("must have 2 axes", INVALID, dtype="INT8", x=T(2, 3, 64)),
            call.refused("groupListType is 2", INVALID, dtype="INT8", list_type=2),
            call.refused("x has format", INVALID, dtype="INT8", x=T(6, 64, format="FRACTAL_NZ")),
            call.refused("bias is given", INVALID, A950, "INT8", bias=singles(3, 64)),
            call.refused("size of tuningConfigOptional is 1", INVALID, A950, "INT8", tuning=[1]),
            call.refused("xScale has shape", INVALID, A950, "INT8", by_row=floats(5)),
            call.refused(
                "a tensor for each weight",
                INVALID,
                dtype="INT8",
                x=DEEP,
                weight=[laid(W4, width=64)],
                scale=[packed(3, 64)],
            ),
        ],
        gives=int8,
    )

LONG8, PLACES = drawn("INT8", 3, 16, 256), listed(3, 0, 3, 1, 0, 2)
WIDE4 = drawn("INT4", 3, 192, 128)


def finalized(sums, shared, logits, places, dtype, factor, start, *flags):
    out = torch.zeros_like(sums).index_add(0, places[:5].long(), (sums * logits[:, None])[:5])
    out[start : start + len(shared)] += shared * factor
    return out


def routed(sums_of, has_offsets):
    def reference(x, weight, scale, bias, *rest):
        offset, _, _, by_row, _, *rest = rest if has_offsets else (None, None, None, *rest)
        return finalized(sums_of(x, scale, bias, offset, by_row), *rest)

    return reference


def nibble_sums(x, scale, bias, offset, by_row):
    shifts = 0 if offset is None else x.sum(1, keepdim=True) * for_rows(offset[:, 0])
    return (by_groups(x - 8.0, wide(WIDE4) * scales_of(scale)) + for_rows(bias) + shifts) * by_row[:, None]


def byte_sums(x, scale, bias, offset, by_row):
    return by_groups(x, wide(LONG8)) * for_rows(scale) * by_row[:, None]


for form in ("", "V2", "V3", "WeightNz", "WeightNzV2"):
    is_blocked, has_offsets = "Nz" in form, form.endswith(("V2", "V3"))
    depth, columns = (16, 256) if is_blocked else (192, 128)
    call = Call(
        {"out": singles(6, columns)},
        x=T(6, depth, low=-128, high=127),
        weight=laid(LONG8, width=32) if is_blocked else laid(WIDE4, words="INT32"),
        scale=singles(3, 256, low=1e-4, high=1e-3) if is_blocked else T(values=packed(3, 1, 128).values, dtype="INT64"),
        bias=None if is_blocked else singles(3, 128),
        **(
            {"offset": None if is_blocked else singles(3, 1, 128), "first": None, "second": None} if has_offsets else {}
        ),
        by_row=floats(6),
        sizes=listed(*SIZES),
        shared=of("BF16", 2, columns),
        logits=floats(6),
        places=PLACES,
        kind=0,
        factor=0.5,
        start=3,
        swaps_x=False,
        swaps=False,
        list_type=1,
        **({"tuning": None} if form in ("V3", "WeightNzV2") else {}),
    )
    cases, refusals = (
        [call.first()],
        [call.refused("need scale, groupList and rowIndex", NULL, dtype="INT8", places=None)],
    )
    if form == "V3":
        reference = routed(lambda x, scale, bias, *_: micro_sums() + for_rows(bias), True)
        micros = {"x": laid(X8), "weight": laid(WIDE8), "scale": BY_COLUMN, "by_row": BY_TOKEN, "offset": None}
        cases.append(call.case("INT8", [A950], reference=reference, bias=of("BF16", 3, 128), **micros))
        short = micros | {"bias": None, "by_row": of("FLOAT8_E8M0", 5, 1, 2)}
        refusals.append(call.refused("pertokenScaleOptional has shape", INVALID, A950, "INT8", **short))
    if not form:
        refusals += [
            call.refused("dtype must be 0", INVALID, dtype="INT8", kind=1),
            call.refused("pertokenScaleOptional is DT_BFLOAT16", INVALID, dtype="INT8", by_row=of("BF16", 6)),
            call.refused("pertokenScaleOptional has shape", INVALID, dtype="INT8", by_row=floats(5)),
            call.refused("must have 2 axes", INVALID, dtype="INT8", shared=of("BF16", 128)),
            call.refused("logitOptional has shape", INVALID, dtype="INT8", logits=floats(5)),
            call.refused("sharedInputOffset is 5", INVALID, dtype="INT8", start=5),
            call.refused("multiples of 64 and 8", INVALID, dtype="INT8", x=T(6, 64), weight=of("INT32", 3, 64, 16)),
            call.refused("only the forms V3", STEP_FAILED, A950, "INT8"),
            call.refused("no kernel", STEP_FAILED, P310, "INT8"),
        ]
    table(
        f"GroupedMatmulFinalizeRouting{form}",
        routed(byte_sums if is_blocked else nibble_sums, has_offsets),
        accepted("", from_a2="INT8") if form == "WeightNzV2" else ON_A2,
        dense(*cases),
        refusals,
        gives=lambda swept: "FLOAT",
    )


def added(x, weight, groups, y, *options):
    ends = (groups.cumsum(0) if options[3:] == (1,) else groups).tolist()
    products = [a.T @ b for a, b in zip(x.tensor_split(ends)[:-1], weight.tensor_split(ends), strict=False)]
    return y + torch.stack(products).reshape(y.shape)


HALVES = accepted("", from_a2="FLOAT16 BF16")
call = Call({}, x=T(6, 4), weight=T(6, 5), ends=ENDS, y=singles(12, 5), swaps_x=True, swaps=False, kind=2)
table(
    "GroupedMatmulAdd",
    added,
    HALVES,
    [call.first()],
    [
        call.refused("groupType is 0", UNSUPPORTED, kind=0),
        call.refused("must have 2 axes", x=T(2, 3, 4)),
        call.refused("weight has shape", weight=T(5, 5)),
    ],
)
table(
    "GroupedMatmulAddV2",
    added,
    HALVES,
    [(T(70, 4), T(70, 5), listed(3, 0, 66), singles(3, 4, 5), True, False, 2, 1)],
    [Refused(*call.inputs.values(), 2, match="groupListType is 2", status=TILING, chip=A2, dtype="BF16")],
)

NAMED = dict(zip(("relu", "gelu", "fastgelu", "silu"), ACTIVATIONS.values(), strict=True))
GATED = {"reglu": "relu", "geglu": "gelu", "swiglu": "silu"}


def feed_forward(x, first, second, tokens, bias1, bias2, scale, offset, *rest):
    factors, name, has_ends = rest[:6], rest[6], rest[8:]
    sizes = [x[..., 0].numel()] if tokens is None else np.diff([0, *tokens]) if any(has_ends) else tokens
    outs = []
    for expert, rows in enumerate(x.flatten(0, -2).double().split([int(size) for size in sizes])):

        def of_expert(tensor, otherwise=None, expert=expert):
            return otherwise if tensor is None else tensor if tokens is None else tensor[expert]

        def layer(rows, weight, bias, by_column, by_weight, weight_offset):
            weight = (of_expert(weight).double() + of_expert(weight_offset, 0)) * of_expert(by_weight, 1)
            return (rows @ weight + of_expert(bias, 0)) * of_expert(by_column, 1)

        hidden = layer(rows, first, bias1, *factors[::2])
        if name in GATED:
            hidden = hidden.chunk(2, 1)[0] * NAMED[GATED[name]](hidden.chunk(2, 1)[1])
        else:
            hidden = NAMED[name](hidden)
        if scale is not None:
            hidden = (hidden * of_expert(scale) + of_expert(offset)).round().clamp(-128, 127)
        outs.append(layer(hidden, second, bias2, *factors[1::2]))
    return torch.cat(outs).reshape(x.shape)


def network(**more):
    names = ["bias1", "bias2", "scale", "offset", "deq1", "deq2", "scale1", "scale2", "offset1", "offset2"]
    inputs = {"x": T(6, 8), "first": T(8, 12), "second": T(12, 8), "tokens": None, **dict.fromkeys(names)}
    return Call({"out": T(6, 8)}, **inputs, name="gelu", inner=0, **more)


def all_of(value, *shape):
    return T(values=np.full(shape, value), dtype="FLOAT")


EXPERTS = {"first": T(3, 8, 12), "second": T(3, 12, 8), "bias1": T(3, 12), "bias2": T(3, 8), "inner": 1}
BYTES = {"first": ints(3, 8, 12, low=-4, high=4, dtype="INT8"), "second": ints(3, 12, 8, low=-4, high=4, dtype="INT8")}
QUANTISED = {"x": ints(6, 8, low=-4, high=4, dtype="INT8"), "bias1": ints(3, 12, high=9), "name": "relu", **BYTES}
QUANTISED |= {"scale": all_of(2, 3), "offset": all_of(-3, 3), "deq1": all_of(0.25, 3, 12), "deq2": floats(3, 8)}
RESTORED = {"scale1": T(3, 12), "scale2": T(3, 8), "offset1": T(3, 12), "offset2": T(3, 8), "name": "silu", **BYTES}
BEFORE_950 = accepted("", from_a2="FLOAT16 BF16", not_on_950="FLOAT16 BF16")
call = network()
table(
    "FFN",
    feed_forward,
    BEFORE_950,
    [
        call.first(precision="BF16"),
        call.case("FLOAT16", [A2], precision="BF16", x=T(2, 3, 8), tokens=(4, 0, 2), **RESTORED),
    ],
    [
        call.refused("activation is 'tanh'", INVALID, name="tanh"),
        call.refused("x has format", INVALID, x=T(6, 8, format="FRACTAL_NZ")),
        call.refused("must have 2 or 3", INVALID, x=T(8), out=T(8)),
        call.refused("length of a row of x is 65536", INVALID, x=T(6, 65536)),
        call.refused("weight1 has shape", INVALID, first=T(7, 12)),
        call.refused("weight1 is DT_FLOAT;", INVALID, first=singles(8, 12)),
        call.refused("scale is given", INVALID, scale=all_of(1, 1)),
        call.refused("innerPrecise is 1", INVALID, dtype="BF16", inner=1),
        call.refused("y has shape", STEP_FAILED, out=T(6, 7)),
        call.refused("must divide the 6 rows", INVALID, tokens=(1, 2, 2), **EXPERTS),
        call.refused("a gate needs innerPrecise 1", INVALID, name="swiglu", second=T(6, 8)),
        call.refused("only the later versions", INVALID, P310),
        call.refused("no kernel", STEP_FAILED, A950),
    ],
)
call = network(has_ends=True)
ODD = {"first": of("INT4", 3, 8, 11), "second": of("INT4", 3, 11, 8), "scale1": T(3, 11), "offset1": T(3, 11)}
table(
    "FFNV2",
    feed_forward,
    BEFORE_950,
    [
        call.first(precision="BF16"),
        call.case("FLOAT16", [A2], precision="BF16", name="swiglu", second=T(6, 8), inner=1),
        call.case("FLOAT16", [P310], precision="BF16", name="fastgelu", bias1=T(12), inner=1),
        call.case("FLOAT16", [A2], tokens=(4, 4, 6), **QUANTISED),
    ],
    [
        call.refused("an even number of columns", INVALID, tokens=(4, 4, 6), **RESTORED | ODD),
        call.refused("deqScale1 is DT_BFLOAT16", INVALID, tokens=(4, 4, 6), **QUANTISED | {"deq1": of("BF16", 3, 12)}),
        call.refused("offset has shape", INVALID, tokens=(4, 4, 6), **QUANTISED | {"offset": all_of(1, 2)}),
        call.refused(
            "antiquantScale1 is DT_FLOAT;", INVALID, tokens=(4, 4, 6), **RESTORED | {"scale1": singles(3, 12)}
        ),
        call.refused("antiquantScale1 has shape", INVALID, tokens=(4, 4, 6), **RESTORED | {"scale1": T(3, 11)}),
        call.refused("innerPrecise of 0 or 1", STEP_FAILED, inner=2),
        call.refused("a y in FRACTAL_NZ", UNSUPPORTED, P310, inner=1, out=T(6, 8, format="FRACTAL_NZ")),
    ],
)
call = network(has_ends=False)
table(
    "FFNV3",
    feed_forward,
    BEFORE_950,
    [call.first(precision="BF16"), call.case("FLOAT16", [A2], precision="BF16", tokens=listed(4, 0, 2), **EXPERTS)],
    [call.refused("expertTokensOptional has shape", UNSUPPORTED, tokens=listed([4], [0], [2]), **EXPERTS)],
)
