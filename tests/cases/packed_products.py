"""The quantised products with operands of 4 bits. These are not computed, but a card's checks come first."""

from harness import meta
from oracle import A2, A950
from tables import Refused, refuses

E4M3, E8M0, FP4 = "FLOAT8_E4M3FN", "FLOAT8_E8M0", "FLOAT4_E2M1"
_TENSORS = "x1", "x2", "x1_scale", "x2_scale", "y_scale", "x1_offset", "x2_offset", "y_offset", "bias"


def of(dtype, *shape, **options):
    return meta(dtype, shape, **options)


def changes_of(**valid):
    """Makes refusals of a call that a card takes."""

    def refused(match, status=161002, **changes):
        given = {"swaps": (False, False), "groups": 0, "chip": A950, **valid, **changes}
        arguments = *map(given.get, _TENSORS), *given["swaps"], given["groups"]
        return Refused(*arguments, out=[given["out"]], match=match, status=status, chip=given["chip"])

    return refused


OUT = of("FLOAT16", 4, 32)
integers = changes_of(x1=of("INT4", 4, 64), x2=of("INT4", 64, 32), x2_scale=of("UINT64", 32), out=OUT, chip=A2)
by_group = changes_of(
    x1=of("INT4", 4, 1024),
    x2=of("INT4", 256, 1024),
    x1_scale=of("FLOAT", 4, 1),
    x2_scale=of("FLOAT", 4, 256),
    x2_offset=of("FLOAT16", 4, 256),
    swaps=(False, True),
    groups=256,
    out=of("FLOAT16", 4, 256),
)
mixed_integers = changes_of(
    x1=of("INT8", 4, 512),
    x2=of("INT32", 512, 4),
    x1_scale=of("FLOAT", 4, 1),
    x2_scale=of("UINT64", 2, 32),
    y_offset=of("FLOAT", 32),
    groups=256,
    out=OUT,
    chip=A2,
)
_MIXED = {"x1": of(E4M3, 4, 64), "x2": of(FP4, 32, 64), "swaps": (False, True), "groups": 32, "out": OUT}
micro = changes_of(**_MIXED, x1_scale=of(E8M0, 4, 1, 2), x2_scale=of(E8M0, 32, 1, 2))
halves = changes_of(**_MIXED, x2_scale=of("FLOAT16", 32, 2), y_scale=of("UINT64", 1, 32))

refuses(
    "QuantMatmulV5",
    [
        integers("x1 is transposed", x1=of("INT4", 64, 4), swaps=(True, False)),
        integers("must have 2 axes", x2=of("INT4", 1, 64, 32)),
        by_group("x2Offset is DT_FLOAT", x2_offset=of("FLOAT", 4, 256)),
        by_group("x2 must be transposed", x2=of("INT4", 1024, 256), swaps=(False, False)),
        by_group("must give 256", groups=512, x2_scale=of("FLOAT", 2, 256), x2_offset=of("FLOAT16", 2, 256)),
        mixed_integers("x1 is transposed", swaps=(True, False)),
        mixed_integers("must be 256", groups=128),
        mixed_integers("must have 2 axes", x1_scale=of("FLOAT", 4)),
        mixed_integers("does not have products", 361001, chip=A950),
        mixed_integers("are both needed", y_offset=None),
        mixed_integers("bias is given, but", bias=of("FLOAT", 1, 32)),
        mixed_integers("yOffset is DT_INT32", y_offset=of("INT32", 32)),
        mixed_integers("x2Scale is DT_FLOAT", x2_scale=of("FLOAT", 2, 32)),
        mixed_integers("x1Scale has shape", x1_scale=of("FLOAT", 5, 1)),
        mixed_integers("x2Scale has shape", x2_scale=of("UINT64", 1, 32)),
        mixed_integers("yOffset has shape", y_offset=of("FLOAT", 4)),
        mixed_integers("a multiple of 256", x1=of("INT8", 4, 128), x2=of("INT32", 128, 4)),
        mixed_integers("at most 29576", x1=of("INT8", 4, 29696), x2=of("INT32", 29696, 4)),
        mixed_integers("must have a plain one", x2=of("INT32", 512, 4, format="FRACTAL_NZ")),
        mixed_integers("out has shape", out=of("FLOAT16", 4, 4)),
        micro("must give 0, 0 and 32", groups=64),
        micro("x1Scale is DT_FLOAT", x1_scale=of("FLOAT", 4, 1, 2)),
        micro("x2 must be transposed", x2=of(FP4, 64, 32), swaps=(False, False)),
        micro("must have 2 axes", bias=of("FLOAT16", 32)),
        micro("must have 3 axes", x1_scale=of(E8M0, 4, 2)),
        micro("does not have products", 361001, chip=A2),
        micro("out is DT_FLOAT", out=of("FLOAT", 4, 32)),
        micro("yScale is given, but", y_scale=of("UINT64", 1, 32)),
        micro("bias has shape", bias=of("FLOAT16", 1, 4)),
        micro("x1Scale has shape", x1_scale=of(E8M0, 4, 2, 2)),
        micro("x2Scale has shape", x2_scale=of(E8M0, 32, 2, 2)),
        micro("need even rows", x1=of(FP4, 4, 2), x2=of(FP4, 32, 2), groups=1 << 32 | 1 << 16 | 32),
        halves("yScale must be a DT_UINT64", y_scale=None),
        halves("x2Scale has shape", x2_scale=of("FLOAT16", 2, 32)),
    ],
)
refuses(
    "QuantMatmulWeightNz",
    [
        integers(
            "does not go with FRACTAL_NZ",
            x2=of("INT4", 64, 32, format="FRACTAL_NZ", storage_shape=(1, 4, 16, 64)),
            chip=A950,
        ),
        micro(
            "a multiple of 8 columns",
            out=of("FLOAT16", 4, 30),
            x2=of(FP4, 30, 64, format="FRACTAL_NZ", storage_shape=(2, 2, 16, 32)),
        ),
    ],
)
