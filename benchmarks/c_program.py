"""Builds a benchmark's C program against a fresh toolkit."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.targets import Finding


def measured_from_c(title: str, source: Path, measure: Callable[[Path], Iterator[Finding]]) -> Iterator[Finding]:
    """`measure` gets the program, in a scratch folder. Where it cannot be built, one finding says why."""
    if sys.platform != "linux":
        yield Finding(title, "not measured: needs Linux")
        return
    from aclnn.toolkit.build import build_toolkit
    from aclnn.toolkit.environment import ToolkitError

    with tempfile.TemporaryDirectory() as folder:
        try:
            root = build_toolkit(Path(folder, "toolkit"))
        except ToolkitError as error:
            yield Finding(title, f"not measured: {error}")
            return
        program = Path(folder, source.stem)
        libraries = [f"-L{root}/lib64", "-lopapi", "-lnnopbase", "-lascendcl", f"-Wl,-rpath,{root}/lib64"]
        subprocess.run(["cc", "-O2", f"-I{root}/include", source, "-o", program, *libraries], check=True)
        yield from measure(program)
