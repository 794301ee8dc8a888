"""Builds the toolkit folder. It appears whole or not at all."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from aclnn.toolkit.build_files import build_files
from aclnn.toolkit.dispatch import all_functions
from aclnn.toolkit.environment import ToolkitError, environment_header
from aclnn.toolkit.headers import headers
from aclnn.toolkit.protocol import CLIENT_FOLDER, client_sources, protocol_header
from aclnn.toolkit.python_package import package_files
from aclnn.toolkit.stubs import CLIENT, libraries_in, library_needs, stub_sources

MANIFEST = ".aclnn-toolkit"

_FLAGS = ("-std=gnu11", "-fPIC", "-pthread")
# Never unloaded, because the handlers for exit, fork and a thread's end lead back into them.
_LINK_FLAGS = ("-shared", "-Wl,-z,nodelete,-rpath,$ORIGIN,--no-as-needed")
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
    stubs = stub_sources(functions)
    libraries, stems = libraries_in(stubs), {group: sources / "+".join(group) for group in stubs}
    _write(sources, {"protocol.h": protocol, "environment.h": environment})
    _write(sources, {f"{stems[group].name}.c": source for group, source in stubs.items()} | {"empty.c": ""})
    _write(staged / "include", headers(functions))
    _write(staged, build_files(root, libraries) | package_files(functions))
    for folder in ("opp", "runtime", "compiler"):  # torch_npu refuses a toolkit without them
        (staged / folder).mkdir()
    compiler = [*compiler, *_FLAGS, f"-I{sources}", f"-I{CLIENT_FOLDER}", f"-I{staged / 'include'}"]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        client = [path for path in client_sources() if path.suffix == ".c"]
        jobs = [pool.submit(_link, compiler, staged, CLIENT, *client, *_CLIENT_FLAGS)]
        jobs += [pool.submit(_compile, compiler, stem.with_suffix(".o"), "-c", f"{stem}.c") for stem in stems.values()]
        for job in jobs:
            job.result()
    for library in libraries:
        parts = [f"{stem}.o" for group, stem in stems.items() if library in group] or [f"{sources}/empty.c"]
        _link(compiler, staged, library, *parts, *(f"-l{name}" for name in library_needs(library)))
    _write(staged, {MANIFEST: "\n".join([*_files_in(staged), ""])})


def _write(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode(errors="surrogateescape"))


def _link(compiler: list[str], staged: Path, library: str, *inputs: str | Path) -> None:
    target = staged / "lib64" / f"lib{library}.so"
    _compile(compiler, target, *_LINK_FLAGS, f"-Wl,-soname,{target.name}", f"-L{target.parent}", *inputs)


def _compile(compiler: list[str], target: Path, *words: str | Path) -> None:
    name = target.name
    done = subprocess.run([*compiler, "-o", target, *words], capture_output=True, text=True, errors="replace")
    if done.returncode or not target.exists():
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
