import sys

import pytest
from disks import disk_full_at
from harness import output_of

from aclnn.backends.disk_cache import cached

CODE = "x = np.float32([1.5, -2]); print(aclnn.cast(x, 'int8'), aclnn.cast(x, 'float64'))"


def run(folder, **environment):
    assert output_of(CODE, ACLNN_CACHE_DIR=folder, **environment) == "[ 1 -2] [ 1.5 -2. ]"


def entries(folder):
    """A rewritten entry is renamed into place, so its inode and time tell it from one that was reused."""
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in sorted(folder.iterdir())}


def test_a_second_process_compiles_nothing(tmp_path):
    folder = tmp_path / "made" / "on demand"
    run(folder)
    first = entries(folder)
    run(folder)
    assert len(first) >= 2 and entries(folder) == first


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda own, other: b"", id="empty"),
        pytest.param(lambda own, other: own[: len(own) // 2], id="truncated"),
        pytest.param(lambda own, other: own[:200] + bytes([own[200] ^ 1]) + own[201:], id="one bit"),
        pytest.param(lambda own, other: other, id="another kernel's"),
    ],
)
def test_a_damaged_entry_is_replaced(tmp_path, damage):
    run(tmp_path)
    sound = {path: path.read_bytes() for path in entries(tmp_path)}
    contents = list(sound.values())
    for place, path in enumerate(sound):
        path.write_bytes(damage(contents[place], contents[place - 1]))
    run(tmp_path)
    assert {path: path.read_bytes() for path in entries(tmp_path)} == sound


def test_entries_for_another_cpu_and_other_files_are_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("not a kernel")
    run(tmp_path, ACLNN_CPU="baseline")
    foreign = entries(tmp_path)
    run(tmp_path, ACLNN_CPU="native")
    assert entries(tmp_path).items() > foreign.items()


def test_entries_that_others_could_write_are_not_loaded(tmp_path):
    run(tmp_path)
    for path in entries(tmp_path):
        path.chmod(0o666)
    run(tmp_path)
    assert not any(path.stat().st_mode & 0o022 for path in entries(tmp_path))


def test_an_unwritable_cache_only_costs_time(tmp_path):
    # Permissions would not stop root; a file in the folder's place, or a folder in an entry's, stops everyone.
    run(tmp_path)
    paths = list(entries(tmp_path))
    run(paths[0] / "cache")
    for path in paths:
        path.unlink()
        path.mkdir()
    run(tmp_path)
    assert list(entries(tmp_path)) == paths


@pytest.mark.skipif(sys.platform != "linux", reason="XDG is Linux's convention")
def test_the_default_is_the_platforms_cache_folder(tmp_path):
    run("", XDG_CACHE_HOME=tmp_path)
    assert entries(tmp_path / "aclnn")


def test_loading_an_entry_takes_little_memory(tmp_path):
    code = """
        import tracemalloc
        aclnn.cast([1.0], "half")
        tracemalloc.start()
        aclnn.cast([1.0], "int32")
        print(tracemalloc.get_traced_memory()[1])
    """
    _, warm = (int(output_of(code, ACLNN_CACHE_DIR=str(tmp_path))) for _ in range(2))
    assert warm < 1 << 20


@pytest.mark.parametrize("size", [100, 20_000])
def test_a_disk_that_fills_anywhere_in_an_entry_leaves_none(tmp_path, monkeypatch, size):
    monkeypatch.setenv("ACLNN_CACHE_DIR", str(tmp_path))
    code = b"k" * size
    assert cached(b"identity", lambda: code) == cached(b"identity", bytes) == code
    (entry,) = tmp_path.iterdir()
    length = entry.stat().st_size
    entry.unlink()
    for limit in range(length - 1, -1, -(size // 100)):
        with disk_full_at(limit):
            made = cached(b"identity", lambda: code)
        assert made == code and not entries(tmp_path)
