import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

X = np.array([[1.5, -2, 3], [4, 0.25, 6]], np.float32)


@pytest.fixture(autouse=True)
def files(cli):
    np.save("x.npy", X)
    np.save("other.npy", np.asfortranarray(X.astype(">f4")))
    np.save("brain.npy", X.astype(ml_dtypes.bfloat16))
    X.tofile("x.bin")
    X.T.copy().tofile("t.bin")
    save_file({"a:b": X}, "one.safetensors")
    save_file({"a:b": X, "ids": np.array([1, 1, 0])}, "two.safetensors")


@pytest.mark.parametrize(
    "source",
    [
        "x.npy",
        "other.npy",
        "brain.npy:bfloat16",
        "x.bin:float32[2,3]",
        "x.bin:float:2x3",
        "t.bin:float[2,3]:strides=1,2",
        "one.safetensors",
        "two.safetensors:a:b",
        "[[1.5,-2,3],[4,0.25,6]]",
    ],
)
def test_inputs(cli, source):
    assert cli(f"run ProdDim {source} -1 false float32 -o y.npy").code == 0
    np.testing.assert_array_equal(np.load("y.npy"), X.prod(-1), strict=True)


def test_outputs(cli):
    cli("run Embedding x.npy two.safetensors:ids -o y.safetensors")
    np.testing.assert_array_equal(load_file("y.safetensors")["out"], X[[1, 1, 0]], strict=True)
    cli("run MaskedSelect x.npy [true,false,true] -o y.bin")
    assert Path("y.bin").read_bytes() == X[:, [0, 2]].tobytes()
    cli("run Cast x.bin:float32 float8_e5m2 -o y.bin")
    assert Path("y.bin").read_bytes() == X.astype(ml_dtypes.float8_e5m2).tobytes()
    assert "widened exactly to float32" in cli("run Cast x.npy bfloat16 -o y.npy").out
    np.testing.assert_array_equal(np.load("y.npy"), X, strict=True)
    assert cli("run OneHot [1] 2 5 0 -1").out == "out: int64[1,2]\n[[0, 5]]\n"


@pytest.mark.parametrize("suffix", [".npy", ".safetensors", ".bin"])
def test_empty_and_scalar_results_read_back(cli, suffix):
    for call, raw, product in ("MaskedSelect x.npy false", "[0]", "1."), ("Prod x.npy float", "[]", "-54."):
        assert cli(f"run {call} -o y{suffix}").code == 0
        source = f"y{suffix}" + f":float{raw}" * (suffix == ".bin")
        assert cli(f"run Prod {source} float").out == f"out: float32[]\n{product}\n"


def test_the_chip_decides_values(cli):
    assert cli("run Cast [1e6] float16").out.endswith("[inf]\n")
    cli("run Cast [1e6] float16 --soc 310p -o y.npy")
    assert np.load("y.npy").tolist() == [65504]


@pytest.mark.parametrize("name", ["x.npy", "link.npy"])
def test_an_input_is_replaced_only_when_asked(cli, name):
    os.symlink("x.npy", "link.npy")
    assert cli(f"run Cast x.npy half -o {name}").is_one_line_error("--force")
    assert np.load("x.npy").dtype == np.float32
    cli(f"run Cast x.npy half -o {name} --force")
    np.testing.assert_array_equal(np.load(name), X.astype(np.float16), strict=True)


@pytest.mark.parametrize(
    ("words", "message", "code"),
    [
        ("Cast x.npy bf16 --soc 310p -o y.npy", "161002", 1),
        ("Embedding x.npy [7] -o y.npy", "507035", 1),
        ("Cast objects.npy half -o y.npy", "objects.npy: ", 2),
        ("Cast short.npy half -o y.npy", "cut off", 2),
        ("Cast huge.npy half -o y.npy", "cut off", 2),
        ("Cast missing.npy half -o y.npy", "No such file", 2),
        ("Cast brain.npy half", "brain.npy:bfloat16", 2),
        ("Cast x.npy:int32 half", "cannot be read as INT32", 2),
        ("Cast x.bin half", "needs its dtype and shape", 2),
        ("Cast x.bin:float[5] half", "has 24 bytes", 2),
        ("Cast x.bin:float[6]:offset=1 half", "outside its buffer", 2),
        ("Cast two.safetensors half", "it holds ids, a:b", 2),
        ("Cast float[2] half", "no values", 2),
        ("Cast [300]:int8 half", "cannot hold", 2),
        ("Cast [[1],[1,2]] half", "self: ", 2),
        ("Cast x.npy half x.npy", "name its file with -o", 2),
        ("Cast x.npy half -o y.txt", "must end in", 2),
        ("Cast x.npy half -o a.npy -o b.npy", "one -o for each", 2),
        ("Cast x.npy half -o missing/y.npy", "cannot write", 2),
        ("Cast x.npy hifloat8 -o y.safetensors", "cannot hold", 2),
    ],
)
def test_a_failure_is_one_line_and_leaves_no_file(cli, words, message, code):
    np.save("objects.npy", np.array([{}]), allow_pickle=True)
    Path("short.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    with open("huge.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (2**50,)})
    before = sorted(os.listdir())
    assert cli(f"run {words}").is_one_line_error(message, code=code)
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize(("name", "message"), [("x.npy/", "names a folder"), ("absent/../x.npy", "--force")])
def test_another_spelling_of_an_input_does_not_replace_it(cli, name, message):
    before = Path("x.npy").read_bytes()
    assert cli(f"run Cast x.npy half -o {name}").is_one_line_error()
    assert cli(f"cast two.safetensors --to half -o {name.replace('x.npy', 'two.safetensors')}").is_one_line_error(
        message
    )
    assert Path("x.npy").read_bytes() == before


def test_a_npy_file_of_float8_e5m2(cli):
    np.save("f8.npy", X.T.astype(ml_dtypes.float8_e5m2))
    assert cli("run Cast f8.npy:float8_e5m2 float32 -o y.npy").code == 0
    np.testing.assert_array_equal(np.load("y.npy"), X.T.astype(ml_dtypes.float8_e5m2).astype(np.float32))


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("[9007199254740993,1.0]:int64", [2**53 + 1, 1]),
        ("[9007199254740993.0,9.007199254740995e15]:int64", [2**53 + 1, 2**53 + 3]),
        ("[18446744073709551615,1]", [2**64 - 1, 1]),
        ("[18446744073709551615,1.0,true]:uint64", [2**64 - 1, 1, 1]),
        ("[-9223372036854775807,0.0]:int64", [1 - 2**63, 0]),
        ("[1e30,1000000000000000000000000000000]:double", [1e30, 1e30]),
        # Each is just above a tie, and would fall on it in a wider float.
        (f"[{2**60 + 2**36 + 1}]:float32", [2**60 + 2**37]),
        ("[1.00048828125000000001,1.00048828125]:float16", [1 + 2**-10, 1]),
        ("[1.00390625001]:bfloat16", [1 + 2**-7]),
        ("[65519.9,3e-8,2e-8,1e-99999999999]:float16", [65504, 2**-24, 0, 0]),
        ("[inf,-Infinity]:float16", [np.inf, -np.inf]),
    ],
)
def test_written_values_are_rounded_once_or_not_at_all(cli, word, expected):
    assert cli(f"run Flip {word} [] -o y.npy").code == 0
    assert np.load("y.npy").tolist() == expected


@pytest.mark.parametrize(
    "value",
    [
        "9223372036854775808:int64",
        "1.0000000000000000001:int32",
        "1e-400:int32",
        "-1:uint64",
        "2:bool",
        "nan:int8",
        "65520:float16",
        "1e39:float32",
        "1e39:complex64",
        "1e400:double",
        "1e99999999999:double",
        "500:float8_e4m3fn",
        "inf:float8_e4m3fn",
        "3:float8_e8m0",
    ],
)
def test_a_value_that_would_change_is_refused_in_a_tensor_and_in_a_scalar(cli, value):
    assert cli(f"run Abs {value}").is_one_line_error("self: ", "cannot hold")
    assert cli(f"run Muls [1.0] {value}").is_one_line_error("other: ", "cannot hold")


def test_a_scalar_keeps_its_digits(cli):
    assert cli("run Adds [0] 9007199254740993.0:int64 1").out.endswith("[9007199254740993]\n")
