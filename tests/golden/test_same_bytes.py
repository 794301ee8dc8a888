"""Seeded inputs, and golden values that do not depend on the CPU."""

import hashlib

import numpy as np
import pytest
from harness import output_of
from test_cpu_features import HAS_AVX2

import aclnn
from aclnn.core.dtypes import Kind
from aclnn.testing import random

WITH_VALUES = [dtype for dtype in aclnn.DType if dtype.kind is not Kind.OPAQUE]


@pytest.mark.parametrize("dtype", WITH_VALUES, ids=str)
def test_values_fill_their_range(dtype):
    values = np.asarray(random(dtype, (3, 1001), 1, range=(0, 1))).astype("c16")
    assert values.shape == (3, 1001) and 0.45 < values.real.mean() < 0.55
    assert 0 <= values.real.min() < 0.01 and 0.99 < values.real.max() <= 1
    usual = np.asarray(random(dtype, 3001, 1)).astype("c16").real
    assert usual.max() <= 6 and (usual.min() < -1.5) == (dtype.kind not in (Kind.UNSIGNED, Kind.BOOL))


def test_uniform_values_are_those_of_pcg64():
    source = np.random.default_rng(np.random.SeedSequence(7, spawn_key=tuple(b"self")))
    assert np.array_equal(random("float64", 70000, 7, "self", range=(0, 1)), source.random(70000))
    assert set(random("float8_e8m0fnu", 99, 0).astype("f4")) == {0.25, 0.5, 1, 2, 4}
    assert random("int64", 99, 0, range=(-(2**63), 2**63 - 1)).min() < -(2**62)


def test_normal_values():
    values = random("float64", 200_000, 3, normal=(2, 0.5))
    shares = [(abs(values - 2) < 0.5 * sigmas).mean() for sigmas in (1, 2, 3)]
    assert shares == pytest.approx([0.6827, 0.9545, 0.9973], abs=0.003) and abs(values.mean() - 2) < 0.005
    # Users keep seeds in place of files, so no release may change these.
    assert hashlib.sha256(values.tobytes()).hexdigest()[:16] == "db934d5ef365f7bc"


@pytest.mark.parametrize(
    ("dtype", "options", "cause"),
    [
        ("int8", {"range": (0, 128)}, "within -128 to 127"),
        ("float16", {"range": (1, 0)}, "must ascend"),
        ("float16", {"range": (0, float("nan"))}, "must ascend"),
        ("int32", {"range": (0.2, 0.8)}, "no value"),
        ("int32", {"normal": (0, 1)}, "floating-point"),
        ("float32", {"normal": (0, -1)}, "deviation"),
        ("uint1", {}, "from a file"),
    ],
)
def test_what_cannot_be_drawn(dtype, options, cause):
    with pytest.raises(ValueError, match=cause):
        random(dtype, 8, 0, **options)


@pytest.mark.skipif(not HAS_AVX2, reason="this CPU lacks AVX2")
def test_golden_values_have_the_same_bytes_on_every_cpu(tmp_path):
    code = """
    import contextlib, hashlib, io, os, pathlib
    from aclnn.cli.main import execute
    from aclnn.testing import random, reproducible

    x = random('float32', (40, 300), 1, normal=(0, 3))
    aclnn.call('Sin', x)  # a plan from before must not be reused
    with reproducible():
        results = [aclnn.call('Sin', x), aclnn.call('Log', x), aclnn.call('Softmax', x, -1)]
    with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
        execute([*'run Matmul float[3,300] float[300,70] 0 --random 1 -o'.split(), os.environ['GOLDEN']])
    print(*(hashlib.sha256(y).hexdigest() for y in [x, *results, pathlib.Path(os.environ['GOLDEN']).read_bytes()]))
    """
    levels = ("native", "avx2", "baseline")
    assert len({output_of(code, ACLNN_CPU=level, GOLDEN=tmp_path / f"{level}.bin") for level in levels}) == 1


def test_importing_aclnn_is_enough():
    assert output_of("print(aclnn.testing.compare([1], [1]).passed)") == "True"
