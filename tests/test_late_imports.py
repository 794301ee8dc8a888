"""A process loads only the operators and the C functions that it uses, and finds the same ones as if it had all."""

import pkgutil
import sys

import pytest
from harness import output_of

from aclnn.ops.registry import all_operators

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the C toolkit and this use of fork need Linux")
DECLARED = "from aclnn.ops.declaration import DECLARED\n"


@pytest.mark.parametrize("use", ["aclnn.log_softmax", "aclnn.call('aclnnLogSoftmax', np.ones(2, 'f4'), 0)"])
def test_python_loads_little_more_than_the_operator(use):
    declared = output_of(f"{DECLARED}{use}\nprint(*DECLARED)").split()
    assert "LogSoftmax" in declared and len(declared) < 40


def test_only_its_python_name_gives_an_operator():
    assert output_of("print(*(hasattr(aclnn, name) for name in ('logsoftmax', 'LogSoftmax', 'a_bs')))") == (
        "False False False"
    )


def test_an_outdated_index_only_costs_time(tmp_path):
    (index := tmp_path / "index.txt").write_text("gone Abs\ncast Neg Renamed\n")
    code = f"""
        from aclnn.ops import registry
        registry.INDEX = registry.Path({str(index)!r})
        print(*(registry.find_operator(name).name for name in ("Abs", "Neg", "Exp")), hasattr(aclnn, "renamed"))
    """
    assert output_of(code) == "Abs Neg Exp False"


@on_linux
def test_each_module_alone_declares_its_operators_whole():
    """A circle of imports, or an `imply` in another module, would go unnoticed where all are loaded."""
    code = """
        import gc, os
        from aclnn.ops import registry
        gc.freeze()
        for _, *names in map(str.split, registry.INDEX.read_text().splitlines()):
            if not os.fork():
                print(*([name, *registry.indexed_operator(name).implied] for name in names), sep="\\n", flush=True)
                os._exit(0)
            os.wait()
    """
    found = output_of(code, PYTHONWARNINGS="ignore::DeprecationWarning").splitlines()
    assert sorted(found) == sorted(str([name, *each.implied]) for name, each in all_operators().items())


@on_linux
def test_the_device_process_finds_each_function_by_itself(tmp_path):
    from aclnn.toolkit import api, dispatch

    (listed := tmp_path / "prototypes").write_text("\n".join(dispatch.all_functions()))
    code = f"""
        import sys
        import aclnn.toolkit.server.main
        from aclnn.ops.declaration import DECLARED
        from aclnn.toolkit import dispatch
        from aclnn.toolkit.declaration import parse

        dispatch.all_functions = None
        prototypes = {{parse(each).name: each for each in open({str(listed)!r}).read().splitlines()}}
        for name in "aclInit", "aclrtSetDevice", "aclrtMalloc", "aclCreateTensor", "aclnnCastGetWorkspaceSize":
            assert dispatch.find(prototypes[name]).prototype == prototypes[name]
        unwanted = "observers.trace", "device.collectives.network", "toolkit.api.single_operators"
        print(len(DECLARED) < 20, [name for name in unwanted if f"aclnn.{{name}}" in sys.modules])
        assert all(dispatch.find(each).prototype == each for each in prototypes.values())
    """
    assert output_of(code) == "True []"

    before = len(dispatch.DECLARED)
    for module in pkgutil.iter_modules(api.__path__, "aclnn.toolkit.api."):
        __import__(module.name)
    assert len(dispatch.DECLARED) == before, "a module is missing from MODULES"
