import re
import shutil
import sys
from pathlib import Path

import pytest
from toolkit.conftest import Kit

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the toolkit needs Linux")

PROGRAMS = Path(__file__).parent / "programs"
SOURCE = (PROGRAMS / "twins.c").read_text()
SCENARIO = r"^/\* ([a-z-]+)(?: x(\d+))?: ([^\n]*) \*/\nstatic void (\w+)\(void\) \{.*?^\}"
SCENARIOS = {found[4]: found for found in re.finditer(SCENARIO, SOURCE, re.MULTILINE | re.DOTALL)}


@pytest.fixture(scope="module")
def toolkit(tmp_path_factory):
    return Kit(tmp_path_factory.mktemp("sanitized"))


@pytest.fixture(scope="module", params=["strict", ""])
def setting(request):
    return request.param


@pytest.fixture(scope="module")
def reports(toolkit, setting):
    """The lines that each twin printed, by its name and "guilty" or "innocent"."""
    (toolkit.root / "include" / "scenarios.h").write_text("".join(f"TWINS({name})\n" for name in SCENARIOS))
    settings = {"ACLNN_SANITIZE": setting} if setting else {}
    done = toolkit.run(toolkit.program(str(PROGRAMS / "twins.c"), "-g"), **settings)
    sections = [section.splitlines() for section in done.stderr.split("== ")[1:]]
    return {tuple(title.split()): lines for title, *lines in sections}


def test_every_kind_and_scenario_is_run():
    assert len({found[1] for found in SCENARIOS.values()}) == 9
    assert set(SCENARIOS) == set(re.findall(r"static void (\w+)\(void\)", SOURCE))


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_innocent_twin_is_silent(reports, name):
    assert reports[name, "innocent"] == ["exit 0"]


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_guilty_twin_is_named_once(reports, setting, name):
    found = SCENARIOS[name]
    kind, count, words = found[1], found[2] or 1, found[3].split("; ")
    if not setting and kind in ("uninitialized-read", "leak"):
        assert reports[name, "guilty"] == ["exit 0"]
        return
    finding, summary, ending = reports[name, "guilty"]
    assert finding.startswith(f"aclnn: sanitizer: {kind} in acl")
    assert [word for word in words if word not in finding] == []
    assert summary.startswith("aclnn: sanitizer summary:") and f"({count} {kind})" in summary
    assert ending == ("exit 66" if setting else "exit 0")
    if shutil.which("addr2line"):
        lines = enumerate(found[0].splitlines(), SOURCE.count("\n", 0, found.start()) + 1)
        for number in (number for number, line in lines if "/* here */" in line):
            assert f"{name} ({PROGRAMS}/twins.c:{number})" in finding


@pytest.mark.parametrize(
    ("level", "habit", "own_code", "code", "is_reported"),
    [
        ("strict", "tidy", 0, 0, False),
        ("strict", "leak", 0, 66, True),
        ("strict", "leak", 3, 3, True),
        ("1", "leak", 0, 0, True),
        ("", "leak", 0, 0, False),
        ("0", "leak", 0, 0, False),
    ],
)
def test_the_verdict_comes_after_static_destructors(toolkit, level, habit, own_code, code, is_reported):
    done = toolkit.run(toolkit.program(str(PROGRAMS / "exits.cpp")), habit, own_code, ACLNN_SANITIZE=level)
    assert (done.returncode, done.stdout) == (code, "in main and after")
    assert done.stderr.startswith("aclnn: sanitizer: leak in aclrtMalloc") if is_reported else not done.stderr
    if is_reported and shutil.which("addr2line"):  # built without -g
        assert "at allocate_for_owner() (exits+0x" in done.stderr


def test_without_addr2line_a_site_is_a_module_and_offset(toolkit, tmp_path):
    done = toolkit.run(toolkit.program(str(PROGRAMS / "exits.cpp")), "leak", 0, ACLNN_SANITIZE="1", PATH=str(tmp_path))
    assert re.search(r"in aclrtMalloc at exits\+0x[0-9a-f]+: an allocation of 100 bytes", done.stderr)


@pytest.mark.parametrize("tool", ["addr2line", "llvm-addr2line"])
def test_either_addr2line_gives_file_and_line(toolkit, tmp_path, tool):
    (tmp_path / tool).symlink_to(shutil.which(tool) or pytest.skip(f"needs {tool}"))
    program = toolkit.program(str(PROGRAMS / "exits.cpp"), "-g")
    done = toolkit.run(program, "leak", 0, ACLNN_SANITIZE="1", PATH=str(tmp_path))
    assert f"at allocate_for_owner() ({PROGRAMS}/exits.cpp:17)" in done.stderr


def test_the_example_is_silent(toolkit):
    example = Path(__file__).parents[2] / "examples" / "c" / "lookup.c"
    assert "row 2: 7 8 9" in toolkit.output(toolkit.program(str(example)), ACLNN_SANITIZE="strict")


def test_calls_through_ctypes_have_python_lines(toolkit):
    script = (
        "import ctypes as c; rt = c.CDLL('libacl_rt.so'); rt.aclrtSetDevice(0)\n"
        "rt.aclrtMalloc(c.byref(c.c_void_p()), c.c_size_t(8), 0)"
    )
    done = toolkit.run(sys.executable, "-c", script, ACLNN_SANITIZE="strict")
    assert done.stderr.startswith("aclnn: sanitizer: leak in aclrtMalloc at <module> (<string>:2)")
    assert done.returncode == 66
