from pathlib import Path

import pytest
from harness import output_of, python

CHECKER = Path(__file__).parent.parent / "tools" / "check_imports.py"


def test_importing_and_planning_load_nothing_heavy():
    code = """
        import sys
        aclnn.plan("Cast", np.ones(2, "f4"), "half", np.ones(2, "f2"))
        print(sorted({"llvmlite", "ml_dtypes", "torch", "typer", "rich"} & set(sys.modules)))
    """
    assert output_of(code) == "[]"


def test_the_package_keeps_to_its_layers():
    done = python(CHECKER)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("file", "source", "complaint"),
    [
        ("ops/a.py", "import numpy, aclnn.ops\nfrom aclnn import core\nfrom ..ir import graph\nfrom . import b", None),
        ("cli/a.py", "import aclnn\nfrom aclnn.toolkit import b", None),
        ("__init__.py", "from aclnn.functions import cast", None),
        ("core/a.py", "\nimport aclnn.ir.graph", "a.py:2: core may not import aclnn.ir.graph"),
        ("core/__init__.py", "from .. import ir", "core may not import aclnn.ir"),
        ("backends/cpu/a.py", "def f():\n    from ...ops import cast", "backends may not import aclnn.ops"),
        ("ops/a.py", "if TYPE_CHECKING:\n    from aclnn import backends", "ops may not import aclnn.backends"),
        ("plans/a.py", "from aclnn import Tensor", "plans may not import aclnn.Tensor"),
        ("device/a.py", "from aclnn.observers import sanitizing", "device may not import aclnn.observers"),
        ("ir/a.py", "import aclnn", "ir may not import aclnn"),
        ("ir/a.py", "importlib.import_module('aclnn.cli')", "ir may not import aclnn.cli"),
        ("utils/a.py", "", "utils is not a layer"),
    ],
)
def test_the_checker(tmp_path, file, source, complaint):
    (tmp_path / "__init__.py").touch()
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(source)
    done = python(CHECKER, tmp_path)
    assert done.returncode == bool(complaint) and (complaint or "points down") in done.stdout


def test_a_first_product_leaves_the_environment_and_a_foreign_signal_handler_alone():
    code = """
        import ctypes, os, signal
        os.environ.pop("KMP_DUPLICATE_LIB_OK", None)
        libc, before = ctypes.CDLL(None), dict(os.environ)
        libc.signal(signal.SIGINT, ctypes.c_void_p(1))  # ignored, which Python does not know
        x = np.ones((200, 200), np.float16)
        aclnn.call("Mm", x, x, 0)
        print(os.environ == before, libc.signal(signal.SIGINT, None))
    """
    assert output_of(code) == "True 1"
