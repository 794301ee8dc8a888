import json
import os
import tracemalloc
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

from aclnn.cli import cast
from aclnn.cli.conversion import Conversion
from aclnn.files import checkpoint

TYPES = {
    "F64": np.float64,
    "F32": np.float32,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F4": ml_dtypes.float4_e2m1fn,
}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def write(code, array, **changes):
    data = array.tobytes()
    if code == "F4":
        data = (array.view(np.uint8)[::2] | array.view(np.uint8)[1::2] << 4).tobytes()
    header = json.dumps({"w": {"dtype": code, "shape": array.shape, "data_offsets": [0, len(data)], **changes}})
    Path("in").write_bytes(len(header).to_bytes(8, "little") + header.encode() + data)


def read(code):
    ((_, tensor),) = safetensors.deserialize(Path("out").read_bytes())
    assert tensor["dtype"] == code
    raw = np.frombuffer(tensor["data"], np.uint8)
    return (np.stack([raw & 15, raw >> 4], -1).ravel() if code == "F4" else raw).view(TYPES[code])


def convert(cli, options):
    result = cli(f"cast in -o out --json --to {options}")
    assert result.code == 0, result.err
    return json.loads(result.out)["tensors"][0]


@pytest.mark.share
@pytest.mark.parametrize("target", TYPES)
@pytest.mark.parametrize("source", TYPES)
def test_every_pair_of_dtypes(cli, monkeypatch, source, target):
    monkeypatch.setattr(cast, "CHUNK_BYTES", 4096)
    random = np.random.default_rng(0)
    values = np.ldexp(random.normal(size=9000), random.integers(-20, 20, 9000)).astype(np.float32)
    values[:4] = 0, -0.0, np.inf, -np.inf
    values = values.astype(TYPES[source])
    write(source, values)
    convert(cli, np.dtype(TYPES[target]).name)
    exact = values.astype(np.float32)
    expected = (np.nan_to_num(exact, nan=0) if target == "F4" else exact).astype(TYPES[target])
    np.testing.assert_array_equal(read(target).astype(np.float64), expected.astype(np.float64))


@pytest.mark.parametrize("target", list(TYPES)[2:])
@pytest.mark.parametrize(("source", "nudge"), [("F64", 2**-50), ("F32", 2**-23)])
def test_values_beside_a_tie_are_rounded_once(cli, source, nudge, target):
    step = float(ml_dtypes.finfo(TYPES[target]).eps)
    write(source, np.array([1 + step / 2 + nudge, -(1 + 1.5 * step - nudge)], TYPES[source]))
    convert(cli, np.dtype(TYPES[target]).name)
    assert read(target).astype(float).tolist() == [1 + step, -1 - step]


def test_a_pytorch_checkpoint_keeps_its_metadata_and_other_tensors(cli):
    import torch
    from safetensors import torch as files

    torch.manual_seed(0)
    floats = {"w": torch.randn(3, 5).bfloat16(), "scalar": torch.tensor(2.5), "empty": torch.empty(0, 4)}
    others = {"ids": torch.arange(3), "mask": torch.ones(3, dtype=torch.bool), "norm.w": torch.randn(3)}
    files.save_file(floats | others, "in", {"format": "pt", "note": "模型"})
    assert "converted 3 of 6 tensors" in cli("cast in --to float16 -o out --keep norm.*").out
    expected = {name: tensor.half() for name, tensor in floats.items()} | others
    torch.testing.assert_close(files.load_file("out"), expected, rtol=0, atol=0)
    with safetensors.safe_open("out", "pt") as file:
        assert file.metadata() == {"format": "pt", "note": "模型"}


@pytest.mark.parametrize(("option", "large", "nan"), [("", np.inf, np.nan), ("--soc 310p", 65504, 0)])
def test_overflow_and_error_with_and_without_a_chip(cli, monkeypatch, option, large, nan):
    monkeypatch.setenv("ACLNN_SOC", "910a")  # only --soc counts
    values = np.array([1e6, -7e4, np.inf, np.nan, 1e-10, 3e-6, 1], ml_dtypes.bfloat16)
    write("BF16", values)
    report = convert(cli, f"float16 {option}")
    small = values[4:].astype(float)
    errors = small - small.astype(np.float16)
    np.testing.assert_array_equal(read("F16"), [large, -large, large, nan, *small.astype(np.float16)])
    assert (report["overflowed"], report["flushed_to_zero"]) == (2, 1)
    assert report["max_error"] == np.abs(errors).max()
    assert report["relative_error"] == pytest.approx(np.linalg.norm(errors) / np.linalg.norm(small), abs=0, rel=1e-6)


@pytest.mark.parametrize(
    ("to", "last", "first"), [("float16", 65519, 65520), ("float8_e4m3fn", 464, 465), ("float4_e2m1", 6.9, 7)]
)
def test_where_overflow_begins(cli, to, last, first):
    write("F32", np.array([last, -last, first, -first], np.float32))
    assert convert(cli, to)["overflowed"] == 2


def test_what_cannot_be_converted_is_kept(cli):
    write("F8_E4M3FNUZ", np.arange(4, dtype=np.uint8))
    assert convert(cli, "float16")["to"] == "F8_E4M3FNUZ"
    write("F32", np.ones(3, np.float32))
    assert convert(cli, "float4_e2m1")["to"] == "F32"


def test_memory_does_not_grow_with_a_tensor(cli):
    write("F32", np.ones(2, np.float32))
    convert(cli, "float16")
    write("F32", np.ones(8 << 20, np.float32))
    tracemalloc.start()
    convert(cli, "float16")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 << 20


def test_names_print_as_plain_text(cli):
    save_file({"[red]a[/b]:smile:\x1b[2J\n": np.ones(2, np.float32)}, "in")
    assert r"[red]a[/b]:smile:\x1b[2J\n" in cli("cast in --to half -o out").out
    os.rename("in", "in.safetensors")
    assert cli("run Cast in.safetensors:b half").is_one_line_error(r"\x1b[2J\n")


def test_the_input_is_replaced_only_when_asked(cli):
    write("F32", np.ones(2, np.float32))
    assert cli("cast in --to half -o ./in").is_one_line_error("--force")
    assert cli("cast in --to half -o ./in --force").code == 0
    assert load_file("in")["w"].dtype == np.float16


def test_a_failure_on_the_way_leaves_the_old_output(cli, monkeypatch):
    def fill_the_disk(self, raw):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Conversion, "convert", fill_the_disk)
    write("F32", np.ones(2, np.float32))
    Path("out").write_text("old")
    assert cli("cast in --to half -o out").is_one_line_error("out: cannot write it: No space")
    assert sorted(os.listdir()) == ["in", "out"] and Path("out").read_text() == "old"


@pytest.mark.parametrize(
    ("changes", "kept"),
    [
        *(({}, kept) for kept in (0, 5, 20, -1)),
        ({"shape": [2**62, 2**62]}, None),
        ({"shape": [-2]}, None),
        ({"data_offsets": [0, 2**40]}, None),
        ({"dtype": "\x1b[2J"}, None),
    ],
)
def test_a_damaged_checkpoint(cli, changes, kept):
    write("F32", np.ones(2, np.float32), **changes)
    Path("in").write_bytes(Path("in").read_bytes()[:kept])
    result = cli("cast in --to half -o out")
    assert result.is_one_line_error("aclnn: in: ") and "\x1b" not in result.err
    assert os.listdir() == ["in"]


def test_other_mistakes(cli, monkeypatch):
    write("F32", np.ones(2, np.float32))
    assert cli("cast in --to int8 -o out").is_one_line_error("floating-point dtype")
    assert cli("cast in --to half -o out --keep x").is_one_line_error("no tensor's name matches")
    assert cli("cast in --to bf16 -o out --soc 310p").is_one_line_error("DT_BFLOAT16", code=1)
    assert cli("cast . --to half -o out").is_one_line_error("not an ordinary file")
    monkeypatch.setattr(checkpoint, "LARGEST_HEADER", 16)
    assert cli("cast in --to half -o out").is_one_line_error("the limit is 16")
