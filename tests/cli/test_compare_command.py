"""`aclnn compare` on files as people save them, and the cases of `aclnn run`."""

import hashlib
import json
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from oracle import STORED
from safetensors.numpy import save_file

import aclnn.testing

EXACT = np.random.default_rng(0).uniform(-5, 5, (6, 10))
VALUES = EXACT.astype("f4").astype(ml_dtypes.bfloat16)


@pytest.fixture
def files(cli):
    """The same values in every file, and one wrong value in bad.bin."""
    bits = VALUES.view("u2")
    for name, array in {
        "void": VALUES,
        "bits": bits,
        "big_bits": bits.astype(">u2"),
        "fortran_void": np.asfortranarray(VALUES),
        "wide": EXACT.astype("f4"),
        "big_fortran": np.asfortranarray(EXACT.astype("f4").astype(">f8")),
        "widened": VALUES.astype("f4"),
        "flat": EXACT.astype("f4").ravel(),
        "turned": EXACT.astype("f4").T.copy(),
        "half": EXACT.astype("f2"),
    }.items():
        np.save(name, array)
    VALUES.tofile("x.bin")
    EXACT.astype("f4").tofile("wide.bin")
    np.pad(bits, [(0, 0), (0, 6)]).tofile("padded.bin")
    Path("npy.bin").write_bytes(Path("void.npy").read_bytes())
    Path("empty.bin").touch()
    save_file({"y": VALUES}, "one.safetensors")
    save_file({"y": VALUES, "z": np.arange(3)}, "two.safetensors")
    bad = VALUES.copy()
    bad[4, 7] = 100
    bad.tofile("bad.bin")


@pytest.mark.parametrize(
    "want",
    [
        "void.npy",
        "void.npy:bfloat16",
        "bits.npy:bf16",
        "big_bits.npy --dtype bfloat16",
        "fortran_void.npy",
        "wide.npy",
        "big_fortran.npy",
        "widened.npy",
        "flat.npy --shape 6x10",
        "x.bin --shape 6,10",
        "wide.bin:float32[6,10]",
        "padded.bin:bfloat16[6,10]:strides=16,1",
        "one.safetensors",
        "two.safetensors:y",
    ],
)
def test_every_way_to_save_it(cli, files, want):
    assert cli(f"compare x.bin:bfloat16 {want} --ulp 0").code == 0
    result = cli(f"compare bad.bin:bfloat16 {want} --json")
    (found,) = json.loads(result.out)["tensors"]
    assert (result.code, found["dtype"], found["outside"]) == (1, "bfloat16", 1)
    assert [(each["at"], each["got"]) for each in found["worst"]] == [([4, 7], 100)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("x.bin x.bin", "needs its dtype"),
        ("void.npy void.npy", "does not say what its 2-byte items are"),
        ("void.npy half.npy", "does not say what its 2-byte items are"),
        ("bits.npy wide.npy", "values or bit patterns"),
        ("one.safetensors bits.npy", "values or bit patterns"),
        ("one.safetensors half.npy", "give the dtype whose tolerance holds"),
        ("x.bin wide.npy", "If its elements have 16 bits"),
        ("x.bin wide.bin --dtype bfloat16 --shape 6,10", "as in wide.bin:float32"),
        ("x.bin wide.bin --dtype bfloat16", "x.bin has 120 bytes and wide.bin has 240"),
        ("padded.bin one.safetensors", "padded.bin:bfloat16[6,10]:offset=0"),
        ("x.bin:bfloat16[6,11] one.safetensors", "takes 132"),
        ("x.bin:bfloat16[6,10]:strides=16,1 one.safetensors", "outside its buffer"),
        ("wide.npy turned.npy", "[6, 10], but turned.npy has [10, 6]"),
        ("big_fortran.npy wide.npy --shape 10,6", "not stored in row order"),
        ("x.bin two.safetensors", "it holds z, y"),
        ("one.safetensors two.safetensors", "one.safetensors lacks z"),
        ("npy.bin one.safetensors", "it is a .npy file"),
        ("empty.bin empty.bin --dtype float16", "it is empty"),
        ("none.bin x.bin", "none.bin: No such file"),
        ("x.bin:bf17 x.bin", "not a CANN dtype"),
        ("wide.npy:bfloat16 x.bin", "cannot be read as bfloat16"),
        ("wide.npy wide.npy --dtype complex64", "cannot be compared as complex64"),
        ("wide.npy wide.npy --rtol nan", "must be finite"),
        ("wide.npy wide.npy --ulp 1 --standard mixed", "either a standard or ulp"),
        ("wide.npy wide.npy --standard strict", "there are mixed"),
    ],
)
def test_what_is_ambiguous_is_named(cli, files, line, cause):
    result = cli(f"compare {line}")
    assert result.is_one_line_error(cause), result


def test_a_failure_that_may_be_a_misreading_says_so(cli, files):
    np.save("next.npy", VALUES.view("u2") + 1)
    assert "If they are bit patterns" in cli("compare next.npy bits.npy").out
    assert cli("compare next.npy bits.npy --dtype bfloat16").code == 0
    assert "If it was widened" in cli("compare widened.npy wide.npy").out
    assert cli("compare widened.npy wide.npy --dtype bfloat16").code == 0


@pytest.mark.parametrize("name", ["INT4", "FLOAT4_E2M1", "FLOAT4_E1M2"])
def test_packed_files(cli, name):
    codes = np.arange(15, dtype="u1").reshape(3, 5)
    np.save("want.npy", np.asfortranarray(codes.view(STORED[name]).astype("f4")))
    packed = np.append(codes.ravel(), 0).astype("u1")
    packed = packed[::2] | packed[1::2] << 4
    packed.tofile("got.bin")
    np.save("got.npy", packed)
    for got in f"got.bin:{name}", f"got.npy:{name}":
        assert cli(f"compare {got} want.npy --ulp 0").code == 0
    if name != "INT4":
        assert cli(f"compare got.npy got.npy --dtype {name}").is_one_line_error("its bytes hold two")
    packed[3] ^= 0x10
    packed.tofile("got.bin")
    assert json.loads(cli(f"compare got.bin:{name} want.npy --json").out)["tensors"][0]["worst"][0]["at"] == [1, 2]


def test_big_endian_complex_numbers(cli):
    np.save("a.npy", np.array([1 + 2j], ">c8"))
    np.save("b.npy", np.array([1 + 2j], "<c16"))
    assert cli("compare a.npy b.npy --ulp 0").code == 0


def test_several_tensors_are_paired_by_name(cli, files):
    save_file({"z": np.arange(3) + 1, "y": VALUES}, "other.safetensors")
    result = cli("compare other.safetensors two.safetensors")
    assert result.code == 1 and result.out.endswith("1 of 2 tensors passed\n")
    aclnn.testing.assert_close(Path("x.bin"), "two.safetensors:y")


def test_a_case(cli):
    assert cli("run Add float16[4,50] float16[50]:range=1,2 alpha=2 --random 7 --case a/b").code == 0
    x, y, golden = (
        np.fromfile(f"a/b/{n}.bin", "f2") for n in ("input/input_self", "input/input_other", "output/golden")
    )
    assert np.array_equal(x, aclnn.testing.random("float16", 200, 7, "self")) and 1 <= y.min() < y.max() <= 2
    assert np.array_equal(golden.reshape(4, 50), (x.reshape(4, 50).astype("f4") + 2 * y.astype("f4")).astype("f2"))
    (case,) = json.loads(Path("a/b/case.json").read_text())
    assert case["attr"] == [{"name": "alpha", "type": "int", "value": 2}] and case["aclnn"]["seed"] == 7
    assert case["output_desc"][0]["sha256"] == hashlib.sha256(golden).hexdigest()
    golden[57] = 50
    golden.tofile("a/b/output/output.bin")
    for line in "output/output.bin a/b/output/golden.bin", "output/output.bin a/b/case.json", "output a/b/case.json":
        result = cli(f"compare a/b/{line}")
        assert result.code == 1 and "as float16[4,50]" in result.out and "[1,7]" in result.out
    again = "run Add a/b/input/input_self.bin:float16 float16[200] --random 1 --case a/b"
    assert cli(again).is_one_line_error("it is also an input")


def test_a_case_in_place_keeps_the_old_values_as_its_input(cli):
    assert cli("run InplaceAdd [1,2]:int32 [10,10]:int32 --case c").code == 0
    assert np.fromfile("c/input/input_selfRef.bin", "i4").tolist() == [1, 2]
    assert np.fromfile("c/output/golden.bin", "i4").tolist() == [11, 12]


def test_a_case_with_several_outputs(cli):
    assert cli("run MaxDim float[3,5] 1 false --random 0 --case c").code == 0
    assert cli("compare c/output c/case.json").is_one_line_error("c/output/output_out.bin", "no such file")
    x = np.fromfile("c/input/input_self.bin", "f4").reshape(3, 5)
    x.max(1).tofile("c/output/output_out.bin")
    x.argmax(1).tofile("c/output/output_indices.bin")
    assert cli("compare c/output c/case.json").out.endswith("2 of 2 tensors passed\n")
    assert cli("compare c/output/output_out.bin c/case.json").is_one_line_error("it lists out, indices")
    Path("c/case.json").write_text("[{}]")
    assert cli("compare c/output c/case.json").is_one_line_error("it lacks 'output_desc'")


@pytest.mark.parametrize(
    ("line", "cause", "code"),
    [
        ("Abs float[2]:range=0,1", "--random SEED", 2),
        ("Abs float[2]:range=1 --random 0", "two numbers", 2),
        ("Abs int8[2]:range=0,999 --random 0", "self: the range", 2),
        ("Abs float[2] --random 0 -o x.bin", "either -o or --case", 2),
        ("Add float[4000000000000] float[3] --random 0", "161002", 1),
        ("Embedding float[2,2] int64[9]:range=5,6 --random 0", "507035", 1),
    ],
)
def test_a_case_that_fails_leaves_nothing(cli, line, cause, code):
    result = cli(f"run {line} --case c")
    assert result.is_one_line_error(cause, code=code) and os.listdir() == [], result
