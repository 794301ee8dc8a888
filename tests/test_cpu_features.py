"""Runs the value tests again on the code that a lesser CPU would get."""

from pathlib import Path

import llvmlite.binding as llvm
import pytest
from harness import output_of, python
from shares import IS_WHOLE

TESTS = Path(__file__).parent
HAS_AVX2 = llvm.get_process_triple().startswith("x86_64") and llvm.get_host_cpu_features().get("avx2")
LEVELS = ["baseline", pytest.param("avx2", marks=pytest.mark.skipif(not HAS_AVX2, reason="this CPU lacks AVX2"))]


@pytest.mark.parametrize("level", LEVELS)
def test_values(level):
    paths = [path for path in sorted(TESTS.glob("ops/**/test_*.py")) if "mark.values" in path.read_text()]
    paths += (
        TESTS / "test_executor.py",
        TESTS / "test_threads.py",
        *TESTS.glob("ir/test_tuned_*.py"),
        TESTS / "ir/test_product_choice.py",
    )
    options = "-q", "-m", "values", "--tb=short", "-p", "no:cacheprovider"
    share = () if IS_WHOLE else ("--one-in=5", "--hypothesis-profile=short")
    done = python("-m", "pytest", *options, *share, *paths, ACLNN_CPU=level)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]


@pytest.mark.skipif(not HAS_AVX2, reason="this CPU lacks AVX2")
def test_the_switch_changes_the_code():
    code = "print(*aclnn.plan('Cast', np.ones(999, 'f4'), 'half', np.ones(999, 'f2')).source('cpu'))"
    assert " x half>" in output_of(code, ACLNN_CPU="avx2")
    assert " x half>" not in output_of(code, ACLNN_CPU="baseline")


def test_an_unknown_level_is_named():
    failed = python("-c", "import aclnn; aclnn.cast([1.0], 'half')", ACLNN_CPU="z80")
    assert "AclnnError" in failed.stderr and "ACLNN_CPU is 'z80'" in failed.stderr


@pytest.mark.skipif(not HAS_AVX2, reason="this CPU lacks AVX2")
def test_products_have_the_same_bits_for_any_vector_width():
    code = """
random = np.random.default_rng(0)
for rows, length, columns in (1, 777, 130), (7, 5000, 67), (32, 512, 256):
    a, b = (random.standard_normal(shape).astype('f2') for shape in [(rows, length), (length, columns)])
    print(*(aclnn.call('Matmul', a, x, 0).tobytes().hex() for x in (b, np.asfortranarray(b))))
"""
    assert len({output_of(code, ACLNN_CPU=level) for level in ("native", "avx2", "baseline")}) == 1


@pytest.mark.skipif(not HAS_AVX2, reason="this CPU lacks AVX2")
def test_convolutions_have_the_same_bits_for_any_vector_width():
    code = """
random = np.random.default_rng(0)
for groups, side in (1, 37), (20, 9):
    x, weight = (random.standard_normal(shape, 'f4') for shape in [(3, 20, side, side), (20, 20 // groups, 3, 3)])
    window = [1, 1], [1, 1], [1, 1], False, [0, 0], groups
    result = aclnn.call('Convolution', x, weight, None, *window, 0)
    gradients = aclnn.call('ConvolutionBackward', result, x, weight, [20], *window, [True, True, False], 0)[:2]
    print(*(each.tobytes().hex() for each in (result, *gradients)))
"""
    assert output_of(code, ACLNN_CPU="native") == output_of(code, ACLNN_CPU="avx2")
