"""The generated elementary functions against wider arithmetic, on each kind of machine that this CPU can stand for."""

import ctypes
import math
import re
from functools import cache

import mpmath
import numpy as np
import pytest

from aclnn.backends import codegen
from aclnn.backends.builder import I64, PTR, VOID, Module, floating
from aclnn.backends.cpu import jit
from aclnn.backends.cpu.target import Target, host_target
from aclnn.backends.elementary import BINARY, UNARY
from aclnn.backends.machine import Machine

FUNCTIONS = UNARY | BINARY
AS_IN_C = [name for name in FUNCTIONS if name != "normal_cdf"]
FLOATS = {32: np.float32, 64: np.float64}
WIDER = {32: np.float64, 64: np.longdouble}
COUNT = 1 << 14

# The largest errors in ulp, for FLOAT and DOUBLE. The other functions are exact.
LIMITS = {
    "exp": (1.5, 1.5),
    "expm1": (2, 2),
    "log": (2, 2),
    "log1p": (2, 2),
    "erf": (2, 2),
    "erfc": (4, 5),
    "tanh": (2.5, 3),
    "sin": (2.5, 3),
    "cos": (2.5, 3),
    "tan": (4, 4),
    "atan": (2, 2),
    "atan2": (2, 2),
    "power": (1, 2),
}


class Fusing(Machine):
    fuses_multiply_add = host_target().fuses_multiply_add


MACHINES = {"plain": Machine(), "fusing": Fusing(), "host": host_target()}


def source(machine, bits, lanes, names=FUNCTIONS):
    module, vector = Module(), floating(bits, lanes)
    for name in names:
        code = module.function(f"apply_{name}", VOID, [I64, PTR, PTR, PTR])
        size, out, *inputs = code.params
        with code.count(0, size, lanes * bits // 8) as offset:
            arguments = [each.at(offset).load(vector) for each in inputs[: 1 + (name in BINARY)]]
            out.at(offset).store(FUNCTIONS[name](*arguments, machine))
        code.returns()
    return str(module)


@cache
def compiled(machine, bits, lanes):
    addresses = jit.load(source(MACHINES[machine], bits, lanes), [f"apply_{name}" for name in FUNCTIONS])
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * 3)
    return {name: signature(addresses[f"apply_{name}"]) for name in FUNCTIONS}


def apply(name, arguments, machine="host", lanes=8):
    count = len(arguments[0])
    padded = [np.resize(each, count + -count % lanes) for each in arguments]
    out = np.empty_like(padded[0])
    function = compiled(machine, out.itemsize * 8, lanes)[name]
    function(out.nbytes, out.ctypes.data, padded[0].ctypes.data, padded[-1].ctypes.data)
    return out[:count]


@np.errstate(over="ignore")
def specials(bits):
    info = np.finfo(FLOATS[bits])
    whole = 2.0**info.nmant
    sizes = [0, info.smallest_subnormal, info.tiny, info.eps, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 6, 2**18, 1e30]
    sizes += [whole / 2, whole, 2 * whole, np.log(info.max), -np.log(info.smallest_subnormal), info.max, np.inf, np.nan]
    sizes = np.array(sizes, FLOATS[bits])
    sizes = np.concatenate([sizes, np.nextafter(sizes, 0), np.nextafter(sizes, np.inf)])
    return np.concatenate([sizes, -sizes])


@cache
@np.errstate(all="ignore")
def samples(name, bits, count=COUNT):
    random, dtype, special = np.random.default_rng(0), FLOATS[bits], specials(bits)
    if name in ("erf", "erfc") and bits == 64:
        count //= 32  # only mpmath is precise enough, and it is slow
    largest_log = float(np.log(np.finfo(dtype).max))

    def mixed():
        anything = np.frombuffer(random.bytes(count * bits // 8), dtype)
        spread = random.choice([-1, 1], count) * 2 ** random.uniform(-30, 30, count)
        even = [random.uniform(-end, end, count) for end in (1, 4, 28, 1.1 * largest_log)]
        return np.concatenate([anything, spread, *even], dtype=dtype)

    if name in UNARY:
        near_zeros = random.integers(1, 2 ** random.integers(1, 24, count)) * (np.pi / 2)
        return (np.concatenate([special, mixed(), near_zeros], dtype=dtype),)
    x, y = mixed(), mixed()
    base = abs(x)
    in_range = random.uniform(-1.1, 1.1, len(x)) * largest_log / np.log(base)
    multiples = y * random.integers(1, 2 ** random.integers(1, 60, len(x)))
    pairs = [
        (np.repeat(special, len(special)), np.tile(special, len(special))),
        (x, y),
        (x, random.permutation(np.rint(y))),
        (base, in_range) if name == "power" else (multiples, y),
    ]
    return tuple(np.concatenate(column, dtype=dtype) for column in zip(*pairs, strict=True))


def precise_error_function(name, x):
    if np.isnan(x) or (x == 0 and name == "erf"):
        return x
    with mpmath.workprec(80):
        return np.longdouble(str(getattr(mpmath, name)(float(np.clip(x, -30, 30)))))


@cache
@np.errstate(all="ignore")
def expected(name, bits, count=COUNT):
    arguments = [each.astype(WIDER[bits]) for each in samples(name, bits, count)]
    if name not in ("erf", "erfc"):
        return getattr(np, {"round": "rint"}.get(name, name))(*arguments)
    if bits == 32:
        return np.array([getattr(math, name)(x) for x in arguments[0].tolist()])
    return np.array([precise_error_function(name, x) for x in arguments[0]])


@np.errstate(all="ignore")
def errors_in_ulp(got, wanted):
    """Infinite where a NaN, an infinity or a sign is wrong."""
    info, rounded = np.finfo(got.dtype), wanted.astype(got.dtype)
    ulp = np.ldexp(wanted.dtype.type(1), np.frexp(np.maximum(abs(wanted), info.tiny))[1] - 1 - info.nmant)
    errors = np.where(np.isinf(rounded) & (got == rounded), 0, abs(got - wanted) / ulp)
    errors[np.isnan(errors) | (np.signbit(got) != np.signbit(wanted))] = np.inf
    return np.where(np.isnan(got) & np.isnan(wanted), 0, errors)


def assert_same_bits(got, wanted):
    got, wanted = (np.where(np.isnan(each), np.nan, each) for each in (got, wanted))
    np.testing.assert_array_equal(got.view(f"u{got.itemsize}"), wanted.view(f"u{got.itemsize}"))


@pytest.mark.parametrize("machine", ["plain", "host"])
@pytest.mark.parametrize("bits", FLOATS)
@pytest.mark.parametrize("name", AS_IN_C)
def test_accuracy(name, bits, machine):
    if np.finfo(WIDER[bits]).nmant <= np.finfo(FLOATS[bits]).nmant:
        pytest.skip("long double is no wider than double here")
    arguments = samples(name, bits)
    errors = errors_in_ulp(apply(name, arguments, machine), expected(name, bits))
    assert errors.max() <= LIMITS.get(name, (0, 0))[bits == 64], [each[errors.argmax()] for each in arguments]


@pytest.mark.parametrize(("machine", "lanes"), [("fusing", 4), ("host", 1), ("host", 32)])
@pytest.mark.parametrize("bits", FLOATS)
def test_bits_depend_on_neither_neighbours_nor_lanes_nor_special_instructions(bits, machine, lanes):
    for name in FUNCTIONS:
        arguments = samples(name, bits)
        order = np.random.default_rng(1).permutation(len(arguments[0]))[: 2 * COUNT]
        shuffled = apply(name, [each[order] for each in arguments], machine, lanes)
        assert_same_bits(shuffled, apply(name, arguments)[order])


@pytest.mark.parametrize("machine", ["plain", "host"])
@pytest.mark.parametrize("dtype", FLOATS.values())
def test_powers_that_a_float_can_hold_are_exact(dtype, machine):
    info = np.finfo(dtype)
    cases = [(x, y, x**y) for x in range(-300, 300) for y in range(54) if abs(x**y) < 2 ** (info.nmant + 1)]
    cases += [(2, y, 2.0**y) for y in range(info.minexp - info.nmant, info.maxexp)]
    cases += [(x * x, 0.5, x) for x in range(2000)]
    x, y, wanted = np.array(cases, dtype).T
    assert_same_bits(apply("power", [x, y], machine), wanted)
    (x,) = samples("log", info.bits)
    assert_same_bits(apply("power", [x, np.ones_like(x)], machine), x)


@pytest.mark.parametrize("machine", ["plain", "host"])
@pytest.mark.parametrize("dtype", FLOATS.values())
def test_landmarks_are_exact(dtype, machine):
    for name, x, wanted in [
        ("exp", 0, 1),
        ("exp", -1e30, 0),
        ("expm1", -np.inf, -1),
        ("cos", 0, 1),
        ("cos", np.pi, -1),
        ("sin", np.pi / 2, 1),
        ("erf", np.inf, 1),
        ("erfc", 0, 1),
        ("erfc", np.inf, 0),
        ("erfc", -np.inf, 2),
        ("tanh", np.inf, 1),
        ("atan", 1, np.pi / 4),
        ("atan", np.inf, np.pi / 2),
    ]:
        assert apply(name, [np.array([x], dtype)], machine)[0] == dtype(wanted), (name, x)


@pytest.mark.parametrize("machine", ["plain", "host"])
@pytest.mark.parametrize("dtype", FLOATS.values())
def test_bounded_functions_stay_within_one(dtype, machine):
    offsets = np.linspace(-4, 4, 4 * COUNT) * np.sqrt(np.finfo(dtype).eps)
    peaks = np.concatenate([offsets + turn * np.pi / 2 for turn in range(4)], dtype=dtype)
    slopes = np.linspace(3, 25, 4 * COUNT, dtype=dtype)
    for name, x in [("sin", peaks), ("cos", peaks), ("tanh", slopes), ("erf", slopes)]:
        assert abs(apply(name, [x], machine)).max() == 1, name


X86 = "x86_64-unknown-linux-gnu"
TARGETS = {
    "sse2": Target(X86, "x86-64", ""),
    "avx2": Target(X86, "x86-64-v3", "+avx2,+fma"),
    "avx512": Target(X86, "skylake-avx512", "+avx2,+fma,+avx512f,+avx512bw,+avx512dq,+avx512vl"),
    "aarch64": Target("aarch64-unknown-linux-gnu", "generic", ""),
    "nvptx": Target("nvptx64-nvidia-cuda", "sm_80", ""),
}


@pytest.mark.parametrize("bits", FLOATS)
@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_no_library_is_called(target, bits):
    assert not re.findall(r"^\s+(?:call|bl\s).*", codegen.assembly(source(target, bits, 2), target), re.MULTILINE)


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize(("bits", "limit"), [(32, 5e-7), (64, 1e-15)])
def test_the_normal_distribution_is_right_in_absolute_terms(machine, bits, limit):
    x = np.concatenate([np.linspace(-9, 9, 20001), specials(bits)], dtype=FLOATS[bits])
    wanted = np.array([math.erfc(-value / math.sqrt(2)) / 2 for value in x.tolist()])
    actual = apply("normal_cdf", [x], machine)
    np.testing.assert_allclose(actual, wanted, rtol=0, atol=limit)
    assert not actual[x < -100].any()
