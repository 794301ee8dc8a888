"""Expected values, from NumPy, ml_dtypes and en_dtypes. Nothing here calls aclnn.

Arrays hold one element to an item, also for the 4-bit types.
"""

import en_dtypes
import ml_dtypes
import numpy as np

BEFORE_A2 = B310, P310, A910 = "Ascend310B4", "Ascend310P3", "Ascend910A"
A2, A3, A950 = "Ascend910B3", "Ascend910_9391", "Ascend950PR"
CHIPS = (*BEFORE_A2, A2, A3, A950)
INTEGERS = ["INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64"]
ORDINARY = ["FLOAT", "FLOAT16", "DOUBLE", *INTEGERS, "BOOL", "COMPLEX64", "COMPLEX128"]
FP8, FP4 = ["HIFLOAT8", "FLOAT8_E5M2", "FLOAT8_E4M3FN"], ["FLOAT4_E2M1", "FLOAT4_E1M2"]
NIBBLES = [*FP4, "INT4"]
PART = {"COMPLEX32": "FLOAT16", "COMPLEX64": "FLOAT", "COMPLEX128": "DOUBLE"}
NUMPY = {name: np.dtype(name.lower()) for name in ORDINARY} | {
    "FLOAT": np.dtype("float32"),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "COMPLEX32": np.dtype([("real", "f2"), ("imag", "f2")]),
    "HIFLOAT8": np.dtype(en_dtypes.hifloat8),
    "FLOAT8_E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "FLOAT8_E4M3FN": np.dtype(ml_dtypes.float8_e4m3fn),
    "FLOAT4_E2M1": np.dtype(ml_dtypes.float4_e2m1fn),
    "FLOAT4_E1M2": np.dtype(en_dtypes.float4_e1m2),
    "INT4": np.dtype(ml_dtypes.int4),
}
STORED = NUMPY | {"FLOAT8_E8M0": np.dtype(ml_dtypes.float8_e8m0fnu)}  # which only scales have, and no test sweeps
NAMES = {dtype: name for name, dtype in STORED.items()}
ALL_DTYPES = [*NUMPY, "FLOAT8_E8M0", "FLOAT6_E3M2", "FLOAT6_E2M3", "UINT1", "STRING", "DT_UNDEFINED"]


def by_chip(chip, everywhere, from_a2=(), on_950=()):
    return {*everywhere, *(from_a2 if chip not in BEFORE_A2 else ()), *(on_950 if chip == A950 else ())}


def sample(name, shape, seed=0):
    """Random bits; a float has values of everyday size in half of its elements."""
    random, size = np.random.default_rng(seed), int(np.prod(shape, dtype=np.int64))
    if name in PART:
        return sample(PART[name], (2 * size,), seed).view(NUMPY[name]).reshape(shape)
    raw = np.frombuffer(random.bytes(size * NUMPY[name].itemsize + 1), np.uint8)[:-1]
    values = (raw & (1 if name == "BOOL" else 15 if name in NIBBLES else 255)).view(NUMPY[name])
    if name in ("FLOAT", "FLOAT16", "BF16", "DOUBLE"):
        values[::2] = (random.random(values[::2].size, np.float32) - 0.5) ** 3 * 4000
    return values.reshape(shape)


def _parts(x):
    return np.ascontiguousarray(x).reshape(-1).view(NUMPY[PART[NAMES[x.dtype]]]).reshape(*x.shape, 2)


def _clamped(x, name):
    limits, whole = np.iinfo(NUMPY[name]), np.trunc(np.nan_to_num(x, nan=0))
    too_big = whole >= float(limits.max + 1)
    inside = np.where(too_big, 0, np.maximum(whole, limits.min)).astype(limits.dtype)
    return np.where(too_big, limits.dtype.type(limits.max), inside)


def cast(x, target, chip=A950):
    """CANN's rule for each pair of dtypes, spelt with the libraries' own roundings."""
    with np.errstate(all="ignore"):
        return np.asarray(_cast(x.reshape(-1), NAMES[x.dtype], target, chip)).reshape(x.shape)


def _cast(x, source, target, chip):
    wanted = NUMPY[target]
    if source == target:
        return x
    if target in PART:
        parts = _parts(x) if source in PART else np.stack([x, np.zeros_like(x)], -1)
        return cast(parts, PART[target], A2).view(wanted)
    if source in PART:
        parts = _parts(x).astype(np.float64)
        return (parts != 0).any(-1) if target == "BOOL" else cast(parts[:, 0], target, A2)
    is_float = source not in (*INTEGERS, "BOOL")
    x = x.astype(np.float32) if is_float and source != "DOUBLE" else x
    if target in INTEGERS and is_float:
        wide = "INT64" if target == "UINT8" and source in ("FLOAT", "BF16") else "INT32"
        clamps = wanted.itemsize >= 4 or ((source, target) == ("FLOAT16", "INT16") and chip != A950)
        return _clamped(x.astype(np.float64), target if clamps else wide).astype(wanted)
    if target == "INT4":
        return (x & 15).astype(np.uint8).view(wanted)
    if target in (*INTEGERS, "BOOL", "DOUBLE") or (source, target, chip) == ("DOUBLE", "BF16", A950):
        return x.astype(wanted)
    x = x.astype(np.float32)
    if target in FP4:
        x = np.where(np.isnan(x), np.float32(0), x.astype(NUMPY["BF16"]).astype(np.float32))
    if target == "FLOAT16" and source in ("FLOAT", "INT32", "INT64") and chip in BEFORE_A2:
        x = np.clip(np.nan_to_num(x, nan=0), -65504, 65504)
    return x.astype(wanted)


def bits(x):
    """Bytes, along a new last axis."""
    return np.ascontiguousarray(x).reshape(-1).view(np.uint8).reshape(*x.shape, x.itemsize)


def assert_same(actual, expected, *, nan_payloads=False):
    """Same dtype, shape and bits. Unless `nan_payloads`, any NaN stands for any other."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if NAMES[actual.dtype] in PART:
        actual, expected = _parts(actual), _parts(expected)
    actual, expected, code = actual.reshape(-1), expected.reshape(-1), f"u{actual.itemsize}"
    wrong = np.flatnonzero(actual.view(code) != expected.view(code))
    if not nan_payloads:
        with np.errstate(all="ignore"):
            wrong = wrong[~(np.isnan(actual[wrong].astype("f4")) & np.isnan(expected[wrong].astype("f4")))]
    first = wrong[:6]
    assert not wrong.size, f"{wrong.size} of {actual.size} differ: at {first}, {actual[first]} for {expected[first]}"
