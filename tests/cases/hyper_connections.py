"""The mixing of a token's residual streams before and after a layer."""

import torch
from harness import NULL, STEP_FAILED, UNSUPPORTED
from oracle import A2, A950, P310
from tables import Case, Refused, T, accepted, table

HALVES = accepted("", from_a2="FLOAT16 BF16")


def floats(*shape, bound=1):
    return T(*shape, dtype="FLOAT", low=-bound, high=bound)


def pre(*shape, mixes=24, parts=3, gamma=False, shifts=None):
    weights = floats(mixes, shape[-2] * shape[-1], bound=0.05)
    return T(*shape), weights, floats(parts), floats(shifts or mixes), floats(*shape[-2:]) if gamma else None, 0.5, 0.25


def as_hf32(x):
    """Eleven significant bits, with ties away from zero."""
    fraction, exponent = torch.frexp(x)
    return torch.ldexp(fraction.sign() * (fraction.abs() * 2048 + 0.5).floor() / 2048, exponent)


def mixed_before(x, phi, alpha, bias, gamma, norm_epsilon, gate_epsilon, mode=0):
    n, rounded = x.shape[-2], as_hf32 if mode else torch.clone
    inverse_rms = (x.square().mean((-2, -1)) + norm_epsilon) ** -0.5
    mixes = rounded(x if gamma is None else (x * gamma).float().double()).flatten(-2) @ rounded(phi).T
    parts = (mixes * inverse_rms[..., None]).tensor_split([n, 2 * n], -1)
    first, second, *third = (p * a + b for p, a, b in zip(parts, alpha, bias.tensor_split([n, 2 * n]), strict=False))
    gates = first.sigmoid() + gate_epsilon
    residual = third[0].unflatten(-1, (n, n)) if len(phi) == n * n + 2 * n else third[0] if third else None
    post = 2 * second.sigmoid() + (0 if third else gate_epsilon)
    return torch.einsum("...n,...nd->...d", gates, x), post, residual, inverse_rms, mixes, gates


def refused(*arguments, match, **options):
    return Refused(*arguments, match=match, **{"dtype": "FLOAT16"} | options)


NEEDED = [T(2, 128), floats(2, 4), floats(2, 4, 4)]
table(
    "MhcPre",
    mixed_before,
    HALVES,
    [
        pre(3, 4, 128, gamma=True),
        pre(2, 1, 4, 128, mixes=8, parts=2),
        Case(*pre(3, 6, 16, mixes=48), chips=[A950]),
        Case(*pre(3, 4, 128, mixes=32), chips=[A2]),
    ],
    [
        refused(*pre(0, 4, 128), match="must not be empty"),
        refused(*pre(4, 128), match="must have 3 or 4"),
        refused(*pre(3, 4, 128), out=[*NEEDED, None, None, None], match="hIn has shape"),
        refused(*pre(2, 4, 128), out=[*NEEDED[:2], T(2, 4, 4), None, None, None], match="hRes is DT_FLOAT16"),
        refused(T(2, 4, 128, format="FRACTAL_NZ"), *pre(2, 4, 128)[1:], match="a plain one"),
        refused(*pre(2, 4, 128, parts=4), out=[*NEEDED, None, None, None], match="alpha has shape"),
        refused(*pre(2, 4, 128), out=[*NEEDED[:2], *[None] * 4], status=NULL, match="hRes is null"),
        refused(*pre(2, 4, 128), out=[*NEEDED, floats(2), None, None], match="all be given"),
        refused(*pre(2, 5, 128, mixes=35), match="4 or 6 or 8 streams"),
        refused(*pre(2, 4, 64), chip=A2, match="a multiple of 128"),
        refused(*pre(2, 4, 128, mixes=32), match="phi has shape"),
        refused(*pre(2, 4, 128), out=[*NEEDED, None, None, None], chip=A2, status=UNSUPPORTED, match="without a check"),
        refused(*pre(2, 4, 128), chip=P310, status=STEP_FAILED, match="no kernel"),
        refused(*pre(2, 4, 128, shifts=32), chip=A2, status=STEP_FAILED, match="bias has shape"),
        refused(*pre(1, 4, 16400, mixes=8, parts=2), status=STEP_FAILED, match="to 16384"),
    ],
)
table(
    "MhcPreV2",
    mixed_before,
    HALVES,
    [(*pre(3, 4, 128, gamma=True), 0), Case(*pre(3, 4, 128, gamma=True), 1, chips=[A950])],
    [refused(*pre(2, 4, 128), 2, match="opImplMode is 2")],
)


def post(*shape, mixes=True):
    *tokens, streams, width = shape
    return T(*shape), floats(*tokens, streams, streams) if mixes else None, T(*tokens, width), floats(*tokens, streams)


def mixed_after(x, residual, output, weights):
    kept = x if residual is None else torch.einsum("...ij,...id->...jd", residual, x)
    return kept + torch.einsum("...n,...d->...nd", weights, output)


table(
    "MhcPost",
    mixed_after,
    HALVES,
    [post(3, 4, 128), Case(*post(2, 3, 5, 7), chips=[A950]), Case(*post(3, 4, 9, mixes=False), chips=[A950])],
    [
        refused(*post(2, 4, 128, mixes=False), chip=A2, status=NULL, match="hRes is null"),
        refused(T(2, 4, 128, format="FRACTAL_NZ"), *post(2, 4, 128)[1:], match="a plain one"),
        refused(*post(2, 4, 128)[:3], T(2, 4), match="hPost is DT_FLOAT16"),
        refused(*post(4, 128), match="must have 3 or 4"),
        refused(*post(2, 4, 128)[:3], floats(2, 3), match="hPost has shape"),
        refused(*post(2, 6, 128), chip=A2, status=STEP_FAILED, match="takes 4 streams"),
        refused(*post(1, 4, 100096), chip=A2, status=STEP_FAILED, match="to 100000"),
    ],
)
