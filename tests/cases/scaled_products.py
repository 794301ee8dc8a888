"""Products of INT8 and of 8-bit floats with scales."""

import numpy as np
import torch
from harness import NULL, UNSUPPORTED, meta
from oracle import A2, A910, A950, FP8, NAMES, NUMPY, P310
from tables import Case, Refused, T, accepted, table

import aclnn

E4M3, E8M0, FP4, NZ = "FLOAT8_E4M3FN", "FLOAT8_E8M0", "FLOAT4_E2M1", "FRACTAL_NZ"


def floats(*shape, **options):
    return T(*shape, dtype="FLOAT", low=0.5, high=2, **options)


def integers(*shape):
    return T(*shape, dtype="INT32", low=-99, high=99)


def packed(*shape):
    """Scales of at most 1, with junk in the bits that are cut off, and offsets from -100 to 100."""
    random = np.random.default_rng(1)
    scales, offsets = random.uniform(0.1, 1, shape).astype("f4").view("u4"), random.integers(-100, 101, shape)
    return T(values=scales + (offsets % 512 << 37) + (1 << 46), dtype="UINT64")


def unpacked(sums, scale, to_bytes=False):
    if scale.is_floating_point():
        return sums * scale
    values = sums * (scale % 2**32 // 2**13 * 2**13).int().view(torch.float32)
    return (values.round() + (scale // 2**37 + 256) % 512 - 256).clamp(-128, 127) if to_bytes else values


def in_words(values):
    """Eight low nibbles to an INT32."""
    return (values[..., ::2] & 15 | values[..., 1::2] << 4).astype("u1").view("i4")


def blocked(values, transposed=False, width=0, format=NZ):
    """In FRACTAL_NZ, with ones as the padding. Its view is transposed or not."""
    *batch, rows, columns = values.shape
    width = width or 32 // values.itemsize
    whole = np.ones((*batch, rows + -rows % 16, columns + -columns % width), values.dtype)
    whole[..., :rows, :columns] = values
    blocks = np.moveaxis(whole.reshape(*batch, -1, 16, whole.shape[-1] // width, width), -2, -4).copy()
    view = ((columns, rows), (1, columns)) if transposed else (values.shape,)
    return aclnn.Tensor.from_buffer(
        blocks.view("u1"), NAMES[values.dtype], *view, format=format, storage_shape=blocks.shape
    )


def arguments(x1, x2, scale1, scale2, bias=None, swaps=(False, False), groups=0, y_scale=None, offset=None, y=None):
    return x1, x2, scale1, scale2, y_scale, None, offset, y, bias, *swaps, groups


def product(x1, x2, scale1, scale2, *others):
    *_, bias, swaps_x1, swaps_x2, _ = others
    x1, x2 = x1.mT if swaps_x1 else x1, x2.mT if swaps_x2 else x2
    sums, bias = x1.double() @ x2.double(), torch.zeros(()) if bias is None else bias
    sums, bias = (sums, bias) if bias.is_floating_point() and scale2.is_floating_point() else (sums + bias, 0)
    return unpacked(sums, scale2) * (1 if scale1 is None else scale1[:, None]) + bias


def spread(x, scales, rows, columns):
    return x * torch.kron(scales.contiguous(), torch.ones(rows, columns).double())[: x.shape[0], : x.shape[1]]


EXPONENTS = np.random.default_rng(0).integers(124, 131, (3, 2, 2), np.uint8)
BY_ROW, BY_COLUMN = EXPONENTS, np.ascontiguousarray(EXPONENTS.swapaxes(0, 1))
POWERS = torch.from_numpy(2.0 ** (EXPONENTS.reshape(3, 4) - 127.0))
MICRO = [aclnn.Tensor.from_buffer(each, E8M0, each.shape) for each in (BY_ROW, BY_COLUMN)]


def exact_sums(*given, **options):
    return Case(*given, dtypes=E4M3, out="FLOAT", **options)


def refused(*given, match, status=161002, chip=A950, out=None, dtype=E4M3, **options):
    return Refused(*arguments(*given, **options), match=match, status=status, chip=chip, dtype=dtype, out=out)


PLAIN = T(3, 8), T(8, 5), floats(3), floats(5)
BYTES = T(3, 8, dtype="INT8"), T(8, 5, dtype="INT8")
LONG = T(1, 65536, dtype="INT8"), T(65536, 2, dtype="INT8")
ONE_BLOCK = meta("INT8", (8, 5), format="FRACTAL_NZ", storage_shape=(1, 1, 16, 32))
ONE_COLUMN = meta("INT8", (8, 1), format="FRACTAL_NZ", storage_shape=(1, 1, 16, 32))
INT8_OUT = [T(3, 5, dtype="INT8")]
LINES = meta(E8M0, (3, 1, 2)), MICRO[1]
BLOCKS = T(3, 128), T(128, 128), floats(3, 1), floats(1, 1)
CODES = np.random.default_rng(2).integers(-8, 8, (1024, 256), np.int8)
NIBBLES, IN_WORDS = torch.from_numpy(CODES).double(), T(values=in_words(CODES[:512, :16]), dtype="INT32")
BY_BLOCK, SWAPS_X2 = 1 << 32 | 128 << 16 | 128, (False, True)
MIXED = T(3, 512, dtype="INT8", low=-128, high=127), IN_WORDS, floats(3), packed(16)
MIXED_FLOATS = T(3, 64), T(8, 64, dtype=FP4), None, T(8, 2, dtype="BF16", low=0.5, high=2)


def powers(*shape):
    return T(*shape, dtype=E8M0, low=0.1, high=8)


def micro(x, scales):
    """With the summed axis last."""
    return x * scales.flatten(-2).repeat_interleave(32, -1)[..., : x.shape[-1]]


def mixed_integers(x1, x2, by_row, words, *others):
    weights = unpacked(NIBBLES[:512, :16], words.repeat_interleave(256, 0) if words.ndim == 2 else words)
    return ((x1.double() - 8) @ weights + others[3]) * by_row.reshape(3, 1)


def mixed_floats(x1, x2, _, scales, words, *others):
    weights = (x2 * scales.repeat_interleave(32, 1)).bfloat16().to(torch.float8_e4m3fn)
    return unpacked(x1 @ weights.double().T, words)


table(
    "QuantMatmulV5",
    product,
    accepted("", from_a2="INT8", on_950=" ".join(FP8)),
    [
        Case(*arguments(*PLAIN, floats(5)), out="BF16"),
        Case(*arguments(*PLAIN, integers(5)), dtypes="INT8", chips=[A2], gives="FLOAT16"),
        exact_sums(*arguments(*PLAIN[:2], None, packed(5), floats(5))),
        Case(*arguments(*BYTES, None, T(1, dtype="BF16"), T(5, dtype="BF16")), dtypes="INT8", gives="BF16"),
        Case(*arguments(*BYTES, None, packed(5), integers(5)), dtypes="INT8", gives="FLOAT16"),
        Case(
            *arguments(T(9, 8, low=-9, high=9), T(8, 5, low=-9, high=9), None, packed(5), offset=floats(5)),
            dtypes="INT8",
            out="INT8",
            reference=lambda a, b, _, scale, *others: unpacked(a.double() @ b.double(), scale, True),
        ),
        Case(
            *arguments(T(2, 3001, low=100, high=127), T(3001, 3, low=100, high=127), None, floats(3), integers(3)),
            dtypes="INT8",
            out="INT32",
            reference=lambda a, b, *others: a.long() @ b.long() + others[6],
        ),
        exact_sums(*arguments(T(2, 8, 3), T(5, 8), floats(1), floats(1), floats(2, 1, 5), (True, True))),
        exact_sums(
            *arguments(
                T(3, 200), T(130, 200), floats(3, 2), floats(2, 2), None, (False, True), 1 << 32 | 128 << 16 | 128
            ),
            reference=lambda a, b, s, t, *_: spread(a, s, 1, 128) @ spread(b, t, 128, 128).T,
            dense=True,
        ),
        exact_sums(
            *arguments(T(128, 256), T(256, 128), floats(1, 2), floats(2, 1)),
            reference=lambda a, b, s, t, *_: spread(a, s, 128, 128) @ spread(b, t, 128, 128),
            dense=True,
        ),
        exact_sums(
            *arguments(T(3, 100), T(100, 3), *MICRO, groups=32),
            reference=lambda a, b, *_: spread(a, POWERS, 1, 32) @ spread(b.T, POWERS, 1, 32).T,
            dense=True,
        ),
        Case(
            *arguments(T(3, 512), T(256, 512), floats(3, 4), floats(2, 4), floats(256), SWAPS_X2, BY_BLOCK),
            reference=lambda a, b, s, t, *rest: spread(a, s, 1, 128) @ spread(b, t, 128, 128).T + rest[4],
            dtypes="INT8",
            out="BF16",
            dense=True,
        ),
        Case(
            *arguments(T(3, 10, dtype="INT4"), T(10, 6, dtype="INT4"), floats(3), floats(6), integers(6)),
            dtypes="INT8",
            gives="FLOAT16",
        ),
        Case(
            *arguments(T(values=in_words(CODES[:3, :16]), dtype="INT32"), T(16, 6, dtype="INT4"), None, packed(6)),
            reference=lambda a, *others: product(NIBBLES[:3, :16], *others),
            dtypes="INT8",
            gives="FLOAT16",
        ),
        Case(
            *arguments(
                *(T(3, 1024, dtype="INT4"), T(256, 1024, dtype="INT4"), floats(3, 1), floats(4, 256), None, SWAPS_X2),
                groups=256,
                offset=T(4, 256, dtype="FLOAT16"),
            ),
            reference=lambda a, b, s, t, *rest: s * a @ spread(b.T - spread(b.T * 0 + 1, rest[2], 256, 1), t, 256, 1),
            dtypes="INT8",
            out="BF16",
            dense=True,
        ),
        Case(*arguments(*MIXED, y=floats(16)), reference=mixed_integers, dtypes="INT8", chips=[A2], out="BF16"),
        Case(
            *arguments(*MIXED[:2], floats(3, 1), packed(2, 16), groups=256, y=floats(16)),
            reference=mixed_integers,
            dtypes="INT8",
            chips=[A2],
            out="BF16",
            dense=True,
        ),
        *(
            Case(
                *arguments(
                    T(3, 96, dtype=dtype), T(8, 96, dtype=FP4), powers(3, 2, 2), powers(8, 2, 2), None, SWAPS_X2, 32
                ),
                reference=lambda a, b, s, t, *_: micro(a, s) @ micro(b, t).T,
                dtypes=E4M3,
                gives="BF16",
                dense=True,
            )
            for dtype in (FP4, E4M3)
        ),
        Case(
            *arguments(*MIXED_FLOATS, None, SWAPS_X2, 32, packed(1, 8)),
            reference=mixed_floats,
            dtypes=E4M3,
            gives="BF16",
            dense=True,
        ),
    ],
    [
        refused(T(3, 8), T(8, 5, format="FRACTAL_NZ"), *PLAIN[2:], match="must have a plain one"),
        refused(*PLAIN, y_scale=floats(1), status=NULL, match="yScale must be null or empty"),
        refused(T(8), *PLAIN[1:], match="x1 has shape"),
        refused(*PLAIN, chip=A910, status=361001, match="does not have this operator"),
        refused(T(3, 8, dtype="HIFLOAT8"), *PLAIN[1:], match="must match x1"),
        refused(*PLAIN, out=[T(3, 5, dtype="INT8")], match="out is DT_INT8"),
        refused(*PLAIN[:2], None, floats(5), match="x2Scale is DT_FLOAT"),
        refused(*BYTES, *PLAIN[2:], chip=P310, match="must have FRACTAL_NZ"),
        refused(*PLAIN, T(5, dtype="BF16"), match="bias is DT_BFLOAT16"),
        refused(*PLAIN, offset=floats(5), match="x2Offset is given, but"),
        refused(*BLOCKS, floats(128), match="bias is given, but"),
        refused(T(3, 7), *PLAIN[1:], out=[floats(3, 5)], match="which do not match"),
        refused(*PLAIN, floats(1, 5), match="bias has shape"),
        refused(*PLAIN, out=[floats(5, 3)], match="out has shape"),
        refused(T(3, 8, format="FRACTAL_NZ"), *PLAIN[1:], match="must have ND"),
        refused(*BYTES, integers(3), floats(5), match="x1Scale is DT_INT32"),
        refused(*BYTES, floats(1), floats(5), match=r"must have shape \[3\]"),
        refused(*BYTES, *PLAIN[2:], chip=P310, out=[T(3, 5, dtype="BF16")], match="out is DT_BFLOAT16"),
        refused(*BYTES, None, floats(5), out=[T(3, 5, dtype="FLOAT16")], match="takes DT_UINT64 or DT_INT64"),
        refused(*BYTES, None, packed(5), floats(5), match="bias is DT_FLOAT"),
        refused(*BYTES, None, floats(1, 5), match="must have 1 axes"),
        refused(*BLOCKS, dtype="INT8", status=UNSUPPORTED, match="scales by block"),
        refused(*BYTES, *PLAIN[2:], offset=floats(5), match="x2Offset is given, but"),
        refused(*BYTES, *PLAIN[2:], offset=integers(5), chip=A2, status=UNSUPPORTED, match="x2Offset is DT_INT32"),
        refused(*BYTES, None, packed(5), offset=integers(5), out=[T(3, 5, dtype="INT8")], match="x2Offset is DT_INT32"),
        refused(*LONG, None, floats(2), chip=A2, status=UNSUPPORTED, match="at most 65535"),
        refused(T(3, 0), T(0, 5), *PLAIN[2:], match="neither may be empty"),
        refused(*PLAIN, groups=32, match="must be 0 for scales that are vectors"),
        refused(*PLAIN[:3], floats(4), match=r"must have shape \[5\]"),
        refused(T(3, 100), T(100, 3), *MICRO, match=r"group sizes \[1, 1, 25\]"),
        refused(*PLAIN[:3], integers(5), match="x2Scale is DT_INT32"),
        refused(*BLOCKS[:2], floats(2, 1), floats(1, 1), match="which needs a groupSize"),
        refused(*BYTES, None, floats(5), groups=1, chip=A2, out=[T(3, 5, dtype="BF16")], match="beside a groupSize"),
        refused(*BYTES, None, packed(5), offset=floats(4), out=INT8_OUT, match="x2Offset has shape"),
        refused(*BYTES, None, packed(5), offset=floats(5, format="NCL"), out=INT8_OUT, match="must have ND"),
        refused(T(3, 128), T(128, 3), *LINES, groups=1 << 32 | 1 << 16 | 32, status=UNSUPPORTED, match="not match"),
        refused(
            BYTES[0],
            ONE_BLOCK,
            None,
            floats(5),
            chip=P310,
            out=[T(3, 5, dtype="BF16")],
            status=UNSUPPORTED,
            match="no kernel for",
        ),
        refused(BYTES[0], ONE_COLUMN, floats(3), floats(1), chip=A2, match="more than one row"),
        refused(*BLOCKS[:3], floats(1, 1, 1), match="must have 2 axes"),
        refused(T(3, 64), T(64, 4), floats(3), floats(4), dtype=FP4, match="takes DT_FLOAT8_E8M0"),
        refused(*BLOCKS[:3], floats(2, 1), match="does not match its operand's groups"),
        refused(T(3, 64), T(64, 3), meta(E8M0, (3, 1, 3)), MICRO[1], match=r"must have shape \[3, 1, 2\]"),
    ],
)

WEIGHTS = np.random.default_rng(0).integers(-4, 5, (21, 37))
IN_BYTES, IN_FLOATS = (blocked(WEIGHTS.astype(NUMPY[name])) for name in ("INT8", E4M3))
OF_BYTES = T(3, 21, dtype="INT8"), IN_BYTES
WIDE = T(3, 21), IN_FLOATS, floats(3), floats(37)


def with_weights(weights):
    return lambda x1, x2, *others: product(x1, torch.from_numpy(weights), *others)


def in_blocks(dtype, shape, storage):
    return meta(dtype, shape, format="FRACTAL_NZ", storage_shape=storage)


table(
    "QuantMatmulWeightNz",
    with_weights(WEIGHTS),
    accepted("", from_a2="INT8", on_310p="INT8"),
    [
        Case(*arguments(T(2, 3, 21), IN_BYTES, floats(3), floats(37), integers(37)), gives="FLOAT16"),
        Case(*arguments(T(3, 37), IN_BYTES, floats(3), floats(21), None, (False, True)), gives="FLOAT16"),
        Case(
            *arguments(T(3, 37), blocked(WEIGHTS.astype("i1"), True), None, floats(21)),
            chips=[A2, A950],
            gives="BF16",
            reference=with_weights(WEIGHTS.T),
        ),
        exact_sums(*arguments(*WIDE), chips=[A950]),
        Case(
            *arguments(MIXED[0], blocked(IN_WORDS.values), *MIXED[2:], y=floats(16)),
            reference=mixed_integers,
            chips=[A2],
            out="BF16",
        ),
        Case(
            *arguments(T(3, 80, dtype="INT4"), blocked(in_words(CODES[:21, :80]), True), floats(3), floats(21)),
            reference=with_weights(CODES[:21, :80].T),
            chips=[A2],
            gives="FLOAT16",
        ),
    ],
    [
        refused(*WIDE, y_scale=floats(1), match="yScale must be null or empty"),
        refused(*WIDE, groups=32, match="must be 0 for scales that are vectors"),
        refused(*PLAIN, match="must have FRACTAL_NZ"),
        refused(*OF_BYTES, integers(3), floats(37), chip=A2, match="x1Scale is DT_INT32"),
        refused(*OF_BYTES, *WIDE[2:], offset=floats(37), chip=A2, match="x2Offset is given, but"),
        refused(
            *OF_BYTES,
            floats(3),
            packed(37),
            chip=A2,
            out=[T(3, 37, dtype="FLOAT16")],
            status=UNSUPPORTED,
            match="no kernel takes",
        ),
        refused(T(3, 8), T(8), *PLAIN[2:], chip=A2, match="x2 has shape"),
        refused(*BYTES, *PLAIN[2:], chip=A2, match="in FRACTAL_NZ it has 512 elements"),
        refused(T(3, 8), in_blocks(E4M3, (8, 1), (1, 1, 16, 32)), floats(3), floats(1), match="more than one row"),
        refused(*WIDE, dtype="FLOAT8_E5M2", match="an operand is DT_FLOAT8_E5M2"),
        refused(T(21, 3), *WIDE[1:], swaps=(True, False), match="x1 is transposed"),
        refused(LONG[0], in_blocks("INT8", (65536, 2), (1, 4096, 16, 32)), None, floats(2), chip=A2, match="of 65536"),
    ],
)


def packed_words(scale, offset=None):
    steps = torch.zeros(()) if offset is None else offset.round().clamp(-256, 255)
    return scale.float().view(torch.int32).long() % 2**32 // 2**13 * 2**13 + steps.long() % 512 * 2**37 + 2**46


table(
    "TransQuantParamV2",
    packed_words,
    accepted("", from_a2="FLOAT", on_310p="FLOAT"),
    [
        Case(T(37), T(37, low=-300, high=300), gives="UINT64"),
        Case(T(1), T(values=[0.5, 1.5, -2.5]), gives="UINT64"),
        Case(T(2, 3), None, chips=[A950], gives="UINT64"),
    ],
    [
        Refused(T(3), out=[T(3)], match="out is DT_FLOAT"),
        Refused(T(3, format="NC"), match="must have ND"),
        Refused(T(2, 3), chip=A2, match="must be one row"),
        Refused(T(3), T(2), match="offset has 2 elements"),
        Refused(T(3), out=[T(4, dtype="INT64")], status=UNSUPPORTED, match="out has 4"),
    ],
)


def rounded_words(scale, offset, mode):
    fraction, exponent = scale.frexp()
    return packed_words(torch.ldexp((fraction * 2**11).round() / 2**11, exponent) if mode else scale, offset)


table(
    "TransQuantParamV3",
    rounded_words,
    accepted("", from_a2="FLOAT", on_310p="FLOAT"),
    [Case(T(37), T(37), 1, gives="UINT64"), Case(T(values=[1 + 2**-11, 1 + 3 * 2**-11]), None, 1, gives="UINT64")],
    [Refused(T(3), None, 2, match="roundMode is 2")],
)


def older_product(x1, x2, scale, offset, by_row, *others):
    return product(x1, x2, by_row, scale, *others, 0)


table(
    "QuantMatmulV4",
    older_product,
    accepted("", from_a2="INT8", on_310p="INT8", on_950=" ".join(FP8)),
    [Case(T(7, 3), T(5, 7), floats(5), None, floats(3), None, True, True, out="FLOAT16")],
    [
        Refused(*BYTES, packed(5), chip=A910, status=361001, match="does not have this operator"),
        Refused(T(8), BYTES[1], packed(5), dtype="INT8", match="x1 has shape"),
        Refused(BYTES[0], T(8, 5, dtype="INT8", format=NZ), packed(5), match="not that of its blocks"),
        Refused(
            T(3, 29600),
            T(29600, 2, dtype="INT32"),
            packed(16),
            None,
            floats(3),
            dtype="INT8",
            chip=A2,
            match="at most 29576",
        ),
    ],
)
table(
    "QuantMatmulV3",
    lambda x1, x2, scale, offset, *others: older_product(x1, x2, scale, offset, None, *others),
    accepted("", from_a2="INT8", on_310p="INT8"),
    [Case(T(2, 8, 3), T(8, 5), packed(5), None, integers(5), True, False, gives="FLOAT16")],
)
