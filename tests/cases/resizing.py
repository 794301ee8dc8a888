"""The Upsample operators and their gradients."""

import torch
from harness import STEP_FAILED, UNSUPPORTED
from oracle import A2, A3, A910, A950, B310, CHIPS, P310
from tables import Case, Refused, T, accepted, refuses, table

from cases.image import FROM_A2, SPECIAL, image
from cases.pooling import ALL, FLOATS, HALF, HUGE, ONLY_FROM_A2, SQUARE, gradient, stepped

BOTH = "FLOAT FLOAT16"
OLD, NEW, SCALES = (4, 7, 5), [3, 11, 13], [0.8, 1.7, 2.7]
WITH_DOUBLE, NEAREST = accepted(f"{BOTH} DOUBLE", "BF16"), accepted(f"{BOTH} DOUBLE UINT8", "BF16")
EXACT, ANY_FLOAT = accepted(f"{ALL} UINT8", not_on_950="UINT8"), accepted(ALL)


def _resized(aten):
    def reference(x, size, *options):
        options = [each if isinstance(each, bool) or each > 0 else None for each in options]
        if "nearest" in aten:  # whose ties FLOAT decides
            places = torch.arange(x.numel(), dtype=torch.float32).reshape(x.shape)
            return x.flatten()[getattr(torch.ops.aten, aten).default(places, size, *options).long()]
        return getattr(torch.ops.aten, aten).default(x, size, *options)

    return reference


def _spread(aten):
    return lambda grad, size, shape, *options: gradient(lambda x: _resized(aten)(x, size, *options), grad, shape)


def _channels_last(reference):
    return lambda x, *options: reference(x.movedim(-1, 1), *options).movedim(1, -1)


def resizing(name, aten, dtypes, *more, has_scales=True, first=None):
    """By sizes alone, by scales that differ from their quotients, and with aligned corners."""
    axes, is_backward = int(name[name.index("d") - 1]), "Backward" in name or "Grad" in name
    old, new, has_corners = (2, 2, *OLD[-axes:]), NEW[-axes:], "nearest" not in aten
    usual = (image(2, 2, *new), new, list(old)) if is_backward else (image(*old), new)
    unaligned, unscaled = [False] * has_corners, [-1.0 if name == "Linear1d" else 0.0] * axes * has_scales
    cases = [first or (*usual, *unaligned, *unscaled)]
    cases += [Case(*usual, *unaligned, *SCALES[-axes:], dtypes="FLOAT", chips=FROM_A2)] * has_scales
    cases += [Case(*usual, True, *unscaled, dtypes="FLOAT", chips=FROM_A2)] * has_corners
    reference = (_spread if is_backward else _resized)(aten)
    table(f"Upsample{name}", reference, dtypes, [*cases, *more], exact=not (is_backward or has_corners))


def on_950(*arguments, **options):
    return Case(*arguments, dtypes="FLOAT", chips=[A950], **options)


resizing("Nearest1d", "upsample_nearest1d", NEAREST, has_scales=False)
resizing("Nearest1dV2", "upsample_nearest1d", NEAREST)
resizing(
    "Nearest2dV2",
    "upsample_nearest2d",
    NEAREST,
    Case(image(values=SPECIAL), [3, 8], 0, 0, dtypes="FLOAT16", chips=[A910]),
)
resizing(
    "Nearest3d",
    "upsample_nearest3d",
    accepted(BOTH, "BF16 DOUBLE", on_310b="BF16 DOUBLE", on_910="BF16 DOUBLE", on_950="UINT8"),
    on_950(T(1, 2, 3, 4, 2, format="NDHWC"), NEW, 0, 0, 0, reference=_channels_last(_resized("upsample_nearest3d"))),
)
resizing("Nearest1dBackward", "upsample_nearest1d", WITH_DOUBLE)
resizing("Nearest2dBackward", "upsample_nearest2d", FLOATS)
resizing(
    "Nearest3dBackward",
    "upsample_nearest3d",
    accepted(f"{ALL} DOUBLE"),
    on_950(
        *(T(1, 3, 4, 5, 2, format="NDHWC"), [3, 4, 5], [1, 2, 2, 3, 4], 0, 0, 0),
        reference=_channels_last(_spread("upsample_nearest3d")),
    ),
)
resizing("NearestExact1d", "_upsample_nearest_exact1d", EXACT, on_950(image(1, 2, 8), [8], 1.1))
resizing("NearestExact2d", "_upsample_nearest_exact2d", EXACT)
resizing("NearestExact3d", "_upsample_nearest_exact3d", accepted(BOTH, "BF16", on_310b="BF16", on_910="BF16"))
for _axes in (1, 2, 3):
    resizing(f"NearestExact{_axes}dBackward", f"_upsample_nearest_exact{_axes}d", ANY_FLOAT)
resizing("Linear1d", "upsample_linear1d", ANY_FLOAT, on_950(image(1, 1, 3001), [5003], False, 0))
resizing(
    "Linear1dBackward",
    "upsample_linear1d",
    accepted("", ALL, on_910=ALL),
    Case(image(2, 2, 13), [13], [2, 2, 5], False, 0, dtypes=ALL, chips=[A910, *FROM_A2]),
    Case(image(2, 2, 13), [13], [2, 2, 5], False, 0, dtypes="DOUBLE", chips=[A910, A2], precision="FLOAT"),
    first=(image(2, 2, 5), [5], [2, 2, 5], False, 0),
)
resizing(
    "Bilinear2d",
    "upsample_bilinear2d",
    ANY_FLOAT,
    Case(
        *(T(1, 4, 5, 3, format="NHWC"), [4, 1], True, 0, 0),
        dtypes="DOUBLE",
        chips=CHIPS,
        precision="FLOAT",
        reference=_channels_last(_resized("upsample_bilinear2d")),
    ),
)
resizing(
    "Bilinear2dBackward",
    "upsample_bilinear2d",
    accepted(BOTH, on_950="BF16"),
    on_950(image(1, 2, 5, 6), [5, 6], [1, 2, 3, 4], False, 0, 0, out="BF16", precision="BF16"),
    Case(image(1, 2, 3, 4), [3, 4], [1, 2, 3, 4], False, 0, 0, dtypes="INT32 DOUBLE", reference=lambda grad, *_: grad),
)
resizing("Bilinear2dBackwardV2", "upsample_bilinear2d", accepted(BOTH, "BF16", not_on_310b=BOTH))
resizing(
    "Trilinear3d",
    "upsample_trilinear3d",
    accepted(BOTH, "BF16 DOUBLE", on_910="BF16 DOUBLE", not_on_310b=BOTH, not_on_950="DOUBLE"),
)
resizing("Trilinear3dBackward", "upsample_trilinear3d", accepted(f"{ALL} DOUBLE"))
resizing("Bicubic2d", "upsample_bicubic2d", FLOATS, on_950(image(1, 2, 9, 4), [2, 4], False, 0, 0))
resizing("Bicubic2dBackward", "upsample_bicubic2d", FLOATS)
for _name, _aten, _gradient in (("Bilinear", "bilinear", "Backward"), ("Bicubic", "bicubic", "Grad")):
    _aten = f"_upsample_{_aten}2d_aa"
    resizing(f"{_name}2dAA", _aten, ONLY_FROM_A2, on_950(image(1, 2, 40, 9), [3, 4], False, 0, 0))
    resizing(
        f"{_name}2dAA{_gradient}", _aten, ONLY_FROM_A2, on_950(image(1, 2, 3, 4), [3, 4], [1, 2, 40, 9], False, 0, 0)
    )

UNSCALED = False, 0, 0
refuses(
    "UpsampleBicubic2d",
    [
        Refused(T(4, 4), [2, 2], *UNSCALED, match="must have 4 axes"),
        Refused(SQUARE, [2, 0], *UNSCALED, match="outputSize is"),
        Refused(SQUARE, [2, 2], *UNSCALED, out=[SQUARE], match="out has shape"),
        Refused(image(1, 0, 4, 4), [2, 2], *UNSCALED, match="only its batch"),
        Refused(T(1, 1, 4, 4, format="NCL"), [2, 2], *UNSCALED, match="self has format NCL"),
        Refused(SQUARE, [2, 2], *UNSCALED, out=[T(1, 1, 2, 2)], match="out has format ND"),
        Refused(SQUARE, [2, HUGE], *UNSCALED, chip=A2, match="takes at most"),
        Refused(SQUARE, [2, 2], False, 0.5, 0.76, chip=A2, match="does not give"),
    ],
)
refuses("UpsampleLinear1d", [Refused(image(1, 1, 4), [2], False, 0, chip=A2, match="does not give")])
refuses(
    "UpsampleLinear1dBackward",
    [Refused(image(1, 1, 501), [501], [1, 1, 1], False, 0, chip=A2, match="at most 500 times")],
)
refuses(
    "UpsampleBilinear2dAA",
    [
        Refused(image(0, 1, 4, 4), [2, 2], *UNSCALED, match="must not be empty"),
        Refused(SQUARE, [2, 2], False, -1, 0, match="none may be negative"),
        Refused(image(1, 1, 102, 4), [2, 2], *UNSCALED, chip=A2, match="shrinks 51 times"),
        Refused(SQUARE, [2, 2], *UNSCALED, chip=A910, status=STEP_FAILED, match="no kernel"),
    ],
)
refuses(
    "UpsampleBilinear2dBackward",
    [
        Refused(HALF, [2, 2], [4, 4], *UNSCALED, match="inputSize is"),
        Refused(HALF, [2, 3], [1, 1, 4, 4], *UNSCALED, match="gradOut has shape"),
    ],
)
FAILS, NOT_KNOWN = {"status": STEP_FAILED}, {"status": UNSUPPORTED}
LINE, CUBE, LAST = image(1, 1, 4), image(1, 1, 2, 2, 2), T(1, 4, 4, 4, format="NHWC")
refuses(
    "UpsampleNearest1d",
    [
        Refused(LINE, [0], match="a length other than 0"),
        Refused(LINE, [8], out=[image(1, 1, 7)], match=r"call for \[1, 1, 8\]", **FAILS),
        Refused(LINE, [8], out=[image(1, 1, 7)], chip=P310, match=r"call for \[1, 1, 8\]", **NOT_KNOWN),
        Refused(LINE, [8], out=[T(1, 8, format="NCL")], match="a format of 4 axes", **FAILS),
    ],
)
refuses(
    "UpsampleNearest2dV2",
    [
        Refused(SQUARE, [1, 1], 0, 0, out=[T(1, 1, 1, 1, format="NHWC")], match="must match self", **FAILS),
        Refused(
            *(SQUARE, [2, 2], 0, 0),
            dtype="UINT8",
            out=[T(1, 1, 2, 2, 1, format="NCHW")],
            match="transposes 4 axes",
            **FAILS,
        ),
    ],
)
refuses(
    "UpsampleNearest2dBackward",
    [Refused(T(1, 1, 2, 2), [2, 2], [1, 1, 4, 4], 0, 0, out=[SQUARE], match="must have NCHW or NHWC", **FAILS)],
)
refuses("UpsampleNearestExact1d", [Refused(T(1, 1, 4, format="NCHW"), [2], 0, match="only of NCL or ND", **FAILS)])
refuses(
    "UpsampleBilinear2dBackwardV2",
    [
        Refused(
            *(HALF, [2, 2], [1, 1, 4, 1], *UNSCALED),
            out=[T(1, 1, 4, 1, format="NHWC")],
            match="must match gradOut's",
            **FAILS,
        )
    ],
)
refuses(
    "UpsampleTrilinear3d",
    [
        Refused(CUBE, [3, 4, 5], False, 0, 0, 0, chip=B310, match="the result has shape", **FAILS),
        Refused(CUBE, [1, 2**16, 2**15], False, 0, 0, 0, chip=A3, match="in INT32", **FAILS),
    ],
)
refuses(
    "UpsampleBicubic2d",
    [
        Refused(
            SQUARE,
            [2, 2],
            *UNSCALED,
            out=[stepped("FLOAT", HALF.shape, "NCHW")],
            chip=P310,
            match="contiguous",
            **FAILS,
        ),
        Refused(LAST, [2, 2], *UNSCALED, chip=A2, match="has the channels first", **NOT_KNOWN),
    ],
)
refuses(
    "UpsampleBicubic2dBackward",
    [Refused(image(2**16, 2**15, 1, 1), [1, 1], [2**16, 2**15, 2, 2], *UNSCALED, chip=A2, match="rows to read")],
)
refuses(
    "UpsampleBicubic2dAA", [Refused(SQUARE, [2, 2], *UNSCALED, out=[T(1, 1, 2, 2)], match="must match x's", **FAILS)]
)
refuses("UpsampleNearest1dBackward", [Refused(LINE, [4], [1, 1, 2], 2, chip=A910, out=[LINE], match="out has shape")])
refuses(
    "UpsampleBilinear2dBackwardV2",
    [Refused(LAST, [4, 4], [1, 2, 2, 4], *UNSCALED, chip=A2, out=[LAST], match="out has shape")],
)
refuses(
    "UpsampleBilinear2dAABackward", [Refused(HALF, [2, 2], [0, 1, 4, 4], *UNSCALED, out=[SQUARE], match="inputSize is")]
)
