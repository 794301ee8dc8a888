import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from functools import cache
from itertools import pairwise
from pathlib import Path

import en_dtypes
import ml_dtypes
import numpy as np
import pytest

from aclnn.toolkit.build import MANIFEST, build_toolkit
from aclnn.toolkit.environment import ToolkitError

EXAMPLE = Path(__file__).parents[2] / "examples" / "c"
COMMAND = ["-c", "from aclnn.cli.main import main; main()", "toolkit"]
EXAMPLE_OUTPUT = "row 2: 7 8 9\nrow 0: 1 2 3\n"
ONLY_PROTOTYPES = re.compile(
    r'#ifndef (\w+)\n#define \1\s+(#include ".*"\s+)*'
    r'(#ifdef __cplusplus\nextern "C" {\n#endif\s+(ACLNN_API [^{};#]*\);\s+)*#ifdef __cplusplus\n}\n#endif\s+)?#endif'
)


def headers_by_what_they_bring(include):
    """Groups of headers that bring in the very same definitions, so that none could make up for what another lacks."""
    texts = {path: re.sub(r"(?s)/\*.*?\*/", "", path.read_text()).strip() for path in sorted(include.rglob("*.h"))}
    guards = {text.splitlines()[0] for text in texts.values()}
    assert len(guards) == len(texts) > 20  # or one would hide another

    @cache
    def definers(path):
        found = set() if ONLY_PROTOTYPES.fullmatch(texts[path]) else {path}
        for name in re.findall(r'#include "(.*)"', texts[path]):
            found |= definers((path.parent / name).resolve() if (path.parent / name).exists() else include / name)
        return frozenset(found)

    groups = defaultdict(list)
    for path in texts:
        groups[definers(path)].append(path)
    return list(groups.values())


@pytest.mark.parametrize(
    "compiler", [["gcc", "-xc", "-std=c99", "-Wstrict-prototypes"], ["g++", "-xc++", "-std=c++11"]]
)
def test_each_header_stands_alone(kit, compiler, tmp_path):
    include = (kit.root / "include").resolve()
    for number, group in enumerate(headers_by_what_they_bring(include)):
        lines = [f'#include "{path}"\n' for path in group]
        (tmp_path / f"alone{number}.c").write_text("".join(lines) + "typedef int not_empty;\n")
    flags = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", f"-I{include}"]
    assert subprocess.run([*compiler, *flags, *tmp_path.iterdir()]).returncode == 0


def test_bounded_copies_stay_in_bounds(kit, tmp_path):
    source = """
        #include <string.h>
        #include "securec.h"
        int main(void) {
            char text[] = "abcdefg";
            if (strcpy_s(text, 3, "xy")) return 3;
            if (memset_s(text + 3, 1, 'z', 2) != 162 || memcmp(text, "xy\\0zefg", 8)) return 1;
            if (memcpy_s(text + 5, 2, text + 4, 2) != 182 || memcmp(text, "xy\\0ze\\0\\0", 8)) return 2;
            return strcpy_s(text, 2, "xy") != 162 || memcmp(text, "\\0\\0\\0ze", 5);
        }
    """
    command = ["gcc", "-xc", "-", f"-I{kit.root}/include", "-o", tmp_path / "copies"]
    subprocess.run(command, input=source, text=True, check=True)
    assert subprocess.run([tmp_path / "copies"]).returncode == 0


def test_narrow_host_floats_have_their_formats_values(kit, tmp_path):
    formats = {
        "Float4E2M1": ml_dtypes.float4_e2m1fn,
        "Float4E1M2": en_dtypes.float4_e1m2,
        "Float6E2M3": ml_dtypes.float6_e2m3fn,
        "Float6E3M2": ml_dtypes.float6_e3m2fn,
    }
    includes, claims = [], ["op::Float4E2M1(0.75f).value == 1", 'op::Float4E2M1(-__builtin_nanf("")).value == 7']
    for name, dtype in formats.items():
        includes.append(f'#include "aclnn/opdev/{name.lower().replace("e", "_e")}.h"')
        values = np.arange(1 << int(name[5]), dtype=np.uint8).view(dtype).astype(np.float32)
        claims += [f"float(op::{name}({code}, op::{name}::FromBits())) == {x}" for code, x in enumerate(values)]
        ties = [(x + y) / 2 for x, y in pairwise(values) if x >= 1 and y > x]
        reals = np.array([*values, *ties, *np.nextafter(ties, 99, dtype=np.float32), 99, -99], np.float32)
        codes = reals.clip(values.min(), values.max()).astype(dtype).view(np.uint8)
        claims += [f"op::{name}({float(x).hex()}f).value == {code}" for x, code in zip(reals, codes, strict=True)]
    lines = [*includes, "#include <cassert>", "int main() {", *(f"assert(({claim}));" for claim in claims), "}"]
    command = ["g++", "-xc++", "-", f"-I{kit.root}/include", "-o", tmp_path / "floats"]
    subprocess.run(command, input="\n".join(lines), text=True, check=True)
    assert kit.output(tmp_path / "floats") == ""


def test_prototypes_and_numbers_are_canns(kit):
    source = """
        #include "acl/acl.h"
        #include "aclnn/opdev/op_errno.h"
        #include "aclnnop/level2/aclnn_embedding.h"
        #include "aclnn_one_hot.h"
        #include "aclnnop/aclnn_prod.h"
        using In = const aclTensor*;
        template <class... Given> using Plan = int32_t (*)(Given..., uint64_t*, aclOpExecutor**);
        Plan<In, In, In> embedding = aclnnEmbeddingGetWorkspaceSize;
        Plan<In, int, In, In, int64_t, aclTensor*> one_hot = aclnnOneHotGetWorkspaceSize;
        Plan<In, int64_t, bool, aclDataType, aclTensor*> prod_dim = aclnnProdDimGetWorkspaceSize;
        static_assert(ACL_BF16 == 27 && ACL_DT_UNDEFINED == -1 && ACL_FRACTAL_Z_3D == 33 && ACL_HBM_MEM == 1, "");
        static_assert(ACL_MEMCPY_DEFAULT == 4 && ACL_MEM_MALLOC_HUGE1G_ONLY == 6 && ACL_EVENT_TIME_LINE == 8, "");
        static_assert(ACL_ERROR_FAILURE == 500001 && ACLNN_ERR_INNER_NULLPTR == 561103 && OK == 0, "");
        static_assert(ACL_ERROR_RT_STREAM_SYNC_TIMEOUT == 507046 && sizeof(aclrtPhysicalMemProp) == 32, "");
    """
    includes = [f"-I{kit.root}/include", f"-I{kit.root}/include/aclnnop"]
    subprocess.run(["g++", "-std=c++11", "-fsyntax-only", *includes, "-xc++", "-"], input=source.encode(), check=True)


def test_operators_are_in_their_own_library(kit):
    def defined(library):
        return set(
            re.findall(r" T (\w+)", subprocess.check_output(["nm", "-D", kit.root / "lib64" / library], text=True))
        )

    math, nn = defined("libopapi_math.so"), defined("libopapi_nn.so")
    assert "aclnnCast" in math - nn and "aclnnEmbedding" in nn - math and math | nn <= defined("libopapi.so")


@pytest.mark.parametrize(
    ("tool", "script"),
    [
        ("cmake", 'cmake -S "$1" -B . >&2 && cmake --build . >&2'),
        ("pkg-config", 'cc "$1/lookup.c" -o lookup $(pkg-config --cflags --libs aclnn)'),
    ],
)
def test_the_example_builds_against_a_moved_toolkit(kit, tmp_path, tool, script):
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    moved = shutil.copytree(kit.root, tmp_path / "moved")
    script = f'set -u; source moved/set_env.sh && {script} && ./lookup && echo "$ASCEND_TOOLKIT_HOME"'
    done = kit.run("bash", "-c", script, "bash", EXAMPLE, cwd=tmp_path, PATH=os.environ["PATH"], LD_LIBRARY_PATH="")
    assert done.stdout == f"{EXAMPLE_OUTPUT}{moved}\n", done.stderr


def test_a_toolkit_outlives_its_environment_with_a_clear_message(kit, tmp_path, install_copy):
    """An installed copy of the package, with one more operator, in a folder with an awkward name."""
    home = tmp_path / 'né "env"'
    package = install_copy(home)
    site = package.parent
    renamed = (package / "ops/cast.py").read_text().replace('"Cast(', '"Recast(').replace('"math/', '"cv/')
    (package / "ops/recast.py").write_text(renamed)
    subprocess.run([home / "bin/python", *COMMAND, tmp_path / "the kit"], check=True)
    libraries = tmp_path / "the kit/lib64"
    assert b"aclnnRecastGetWorkspaceSize" in (libraries / "libopapi_cv.so").read_bytes()

    def run():
        return kit.run(kit.program("plugin.c"), LD_LIBRARY_PATH=str(libraries))

    def assert_refused(reason):
        done = run()
        assert done.returncode == 2 and done.stdout.startswith("500000 561000 0\n")
        assert all(reason in text and "Run `aclnn toolkit`" in text for text in (done.stdout, done.stderr))
        assert "Traceback" not in done.stderr

    assert run().stdout == "41\n"
    with (package / "device/contexts.py").open("a") as file:
        file.write("set_device = None\n")
    done = run()  # a defect of ours is a status, and no traceback
    assert done.stdout.startswith("500000 ") and "aclrtSetDevice: stopped by TypeError" in done.stdout
    with (package / "toolkit/client/mail.c").open("a") as file:
        file.write("\n")
    assert_refused("has changed since")
    with (package / "__init__.py").open("a") as file:
        file.write('__version__ = "99"\n')
    assert_refused("but 99 is installed")
    (package / "__init__.py").write_text("import gone")
    assert_refused("No module named 'gone'")
    site.parent.rename(home / "lib/python3.99")
    assert_refused("has gone or changed version")
    shutil.rmtree(home)
    assert_refused("has gone or changed version")


@pytest.mark.parametrize(
    ("settings", "advice"),
    [({"PATH": ""}, "apt install gcc"), ({"CC": "no-such-cc"}, "no-such-cc"), ({"CC": "false"}, "could not build")],
)
def test_a_missing_or_broken_compiler_leaves_the_old_toolkit(kit, tmp_path, settings, advice):
    old = shutil.copytree(kit.root, tmp_path / "kit")
    done = subprocess.run([sys.executable, *COMMAND, old], env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 2 and advice in done.stderr and "Traceback" not in done.stderr
    assert list(tmp_path.iterdir()) == [old] and (old / "lib64/libopapi.so").exists()


def test_the_libraries_need_no_libpython_and_none_of_its_settings(kit):
    libraries = list((kit.root / "lib64").glob("*.so"))
    assert not any(b"libpython" in path.read_bytes() or b"Py_IgnoreEnv" in path.read_bytes() for path in libraries)
    hostile = {"PYTHONHOME": "/nowhere", "PYTHONPATH": str(kit.folder), "PYTHONSTARTUP": "/nowhere"}
    (kit.folder / "numpy.py").write_text("raise SystemExit")
    assert kit.output(kit.program("plugin.c"), cwd=kit.folder, **hostile) == "41\n"


def test_only_a_toolkit_is_ever_replaced(kit, tmp_path, monkeypatch):
    monkeypatch.setattr("aclnn.toolkit.build._compile", lambda *library: None)
    old = shutil.copytree(kit.root, tmp_path / "kit")
    mine = old / "include/mine.h"
    mine.write_text("precious")
    for folder, reason in [
        (old, "include/mine.h"),
        (tmp_path, "not an aclnn"),
        (mine, "not an"),
        (mine / "a", "write"),
    ]:
        with pytest.raises(ToolkitError, match=reason):
            build_toolkit(folder)
    assert mine.read_text() == "precious"
    with (old / MANIFEST).open("a") as file:
        file.write("include/mine.h\n")  # as if an older version had made it
    assert build_toolkit(old) == old and not mine.exists() and list(tmp_path.iterdir()) == [old]
