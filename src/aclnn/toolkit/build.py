"""Builds the toolkit folder. It appears whole or not at all."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from aclnn.toolkit.build_files import build_files
from aclnn.toolkit.dispatch import all_functions
from aclnn.toolkit.environment import ToolkitError, environment_header
from aclnn.toolkit.headers import headers
from aclnn.toolkit.protocol import CLIENT_FOLDER, client_sources, protocol_header
from aclnn.toolkit.python_package import package_files
from aclnn.toolkit.stubs import CLIENT, library_needs, library_sources

MANIFEST = ".aclnn-toolkit"

# Never unloaded, because the handlers for exit, fork and a thread's end lead back into them.
_FLAGS = ("-std=gnu11", "-fPIC", "-shared", "-pthread", "-Wl,-z,nodelete,-rpath,$ORIGIN,--no-as-needed")
# The stubs only pass their arguments on, so optimising them would take most of the build and gain nothing.
_CLIENT_FLAGS = ("-O1", "-D_GNU_SOURCE", "-DIS_CLIENT", "-fvisibility=hidden", "-ldl")


def build_toolkit(folder: str | os.PathLike[str]) -> Path:
    """Makes the folder, or replaces the toolkit in it. Gives its absolute path."""
    compiler, environment = _find_compiler(), environment_header()
    root = Path(os.path.realpath(folder))
    if ":" in str(root) or ";" in str(root):
        raise ToolkitError(f"LD_LIBRARY_PATH cannot hold a path with ':' or ';', as {root} has; choose another.")
    try:
        if Path.cwd().is_relative_to(root):
            raise ToolkitError(
                f"{root} is replaced whole, so it cannot hold the current folder; run this from outside."
            )
        _require_replaceable(root)
        root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".aclnn-build-", dir=root.parent) as scratch:
            staged = Path(scratch, "toolkit")
            _assemble(staged, root, Path(scratch), compiler, environment)
            _require_replaceable(root)
            _swap_in(staged, root, Path(scratch, "previous"))
    except OSError as error:
        raise ToolkitError(f"cannot write {root}: {error.strerror}; choose another folder.") from None
    return root


def _find_compiler() -> list[str]:
    try:
        chosen = shlex.split(os.environ.get("CC", ""))
    except ValueError as error:
        raise ToolkitError(f"CC cannot be read as a command ({error}); set it to a C compiler.") from None
    for command in [chosen] if chosen else [["cc"], ["gcc"], ["clang"]]:
        if found := shutil.which(command[0]):
            return [os.path.abspath(found), *command[1:]]
    problem = f"the C compiler that CC names, {chosen[0]}, was not found" if chosen else "no C compiler was found"
    raise ToolkitError(f"{problem}. Install one (on Debian and Ubuntu: apt install gcc), or set CC to its path.")


def _files_in(root: Path) -> list[str]:
    return sorted(str(path.relative_to(root)) for path in root.rglob("*") if path.is_symlink() or not path.is_dir())


def _require_replaceable(root: Path) -> None:
    if not root.exists() or (root.is_dir() and not any(root.iterdir())):
        return
    if not (root / MANIFEST).is_file():
        raise ToolkitError(f"{root} exists and is not an aclnn toolkit; choose a new or empty folder.")
    ours = {MANIFEST, *(root / MANIFEST).read_text(errors="replace").splitlines()}
    if added := [name for name in _files_in(root) if name not in ours and "__pycache__" not in name]:
        raise ToolkitError(f"{root} holds {added[0]}, which is not part of the toolkit and would be lost; move it out.")


def _assemble(staged: Path, root: Path, sources: Path, compiler: list[str], environment: str) -> None:
    functions = all_functions().values()
    protocol = protocol_header(sorted({function.handler for function in functions}))
    libraries = library_sources(functions)
    _write(sources, {"protocol.h": protocol, "environment.h": environment})
    _write(sources, {f"{name}.c": source for name, source in libraries.items()})
    _write(staged / "include", headers(functions))
    _write(staged, build_files(root, libraries) | package_files(functions))
    for folder in ("opp", "runtime", "compiler"):  # torch_npu refuses a toolkit without them
        (staged / folder).mkdir()
    compiler = [*compiler, f"-I{sources}", f"-I{CLIENT_FOLDER}"]
    _compile(compiler, staged, CLIENT, *(path for path in client_sources() if path.suffix == ".c"), *_CLIENT_FLAGS)
    for library in libraries:
        _compile(compiler, staged, library, sources / f"{library}.c", *(f"-l{name}" for name in library_needs(library)))
    _write(staged, {MANIFEST: "\n".join([*_files_in(staged), ""])})


def _write(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode(errors="surrogateescape"))


def _compile(compiler: list[str], staged: Path, library: str, *inputs: str | Path) -> None:
    name = f"lib{library}.so"
    command = [*compiler, *_FLAGS, f"-Wl,-soname,{name}", f"-I{staged / 'include'}", f"-L{staged / 'lib64'}"]
    command += ["-o", str(staged / "lib64" / name), *map(str, inputs)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode or not (staged / "lib64" / name).exists():
        raise ToolkitError(
            f"{compiler[0]} could not build {name}. Check that the C library's headers are installed (on Debian and "
            f"Ubuntu: apt install libc6-dev), or set CC to another compiler. It said:\n{done.stderr[-2000:]}"
        )


def _swap_in(staged: Path, root: Path, previous: Path) -> None:
    try:
        if root.exists():
            root.rename(previous)
        staged.rename(root)
    except BaseException:
        if previous.exists() and not root.exists():
            previous.rename(root)
        raise
