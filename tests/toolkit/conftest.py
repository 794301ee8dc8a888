import os
import shutil
import subprocess
import sys
import venv
from functools import cache
from pathlib import Path

import numpy
import pytest

import aclnn

collect_ignore_glob = [] if sys.platform == "linux" else ["*"]

PROGRAMS = Path(__file__).parent / "programs"
LIBRARIES = ["-lopapi_math", "-lopapi_nn", "-lhccl", "-lascendcl", "-lnnopbase"]


class Kit:
    """A copy of the toolkit that is built once for all workers, and the test programs compiled against it."""

    def __init__(self, folder: Path) -> None:
        from aclnn.toolkit.cached import cached_toolkit

        self.folder = folder
        self.root = shutil.copytree(cached_toolkit(), folder / "kit")
        self.program = cache(self._compile)

    def _compile(self, name: str, *options: str) -> Path:
        compiler = ["g++", "-std=c++11"] if name.endswith(".cpp") else ["gcc", "-std=gnu99"]
        libraries = ["-ldl"] if name == "plugin.c" else [f"-L{self.root}/lib64", *LIBRARIES]
        binary = self.folder / "".join([Path(name).stem, *options])
        flags = ["-Wall", "-pthread", *options, f"-I{self.root}/include"]
        subprocess.run([*compiler, *flags, PROGRAMS / name, "-o", binary, *libraries], check=True)
        return binary

    def run(self, *command: object, cwd: Path | None = None, **settings: str) -> "subprocess.CompletedProcess[str]":
        """With no environment but the library path and the tests' own kernel cache."""
        environment = {"LD_LIBRARY_PATH": f"{self.root}/lib64", "ACLNN_CACHE_DIR": os.environ["ACLNN_CACHE_DIR"]}
        return subprocess.run(
            list(map(str, command)), env=environment | settings, cwd=cwd, capture_output=True, text=True, timeout=120
        )

    def output(self, *command: object, cwd: Path | None = None, **settings: str) -> str:
        done = self.run(*command, cwd=cwd, **settings)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
        return done.stdout


@pytest.fixture
def install_copy():
    """Makes an environment with a copy of the package, for a test to change. Gives that copy's folder."""

    def install(home: Path) -> Path:
        venv.create(home, symlinks=True)
        (site,) = home.glob("lib/*/site-packages")
        (site / "dependencies.pth").write_text(str(Path(numpy.__file__).parents[1]))
        return shutil.copytree(Path(aclnn.__file__).parent, site / "aclnn")

    return install


@pytest.fixture(scope="session")
def kit(tmp_path_factory: pytest.TempPathFactory) -> Kit:
    return Kit(tmp_path_factory.mktemp("toolkit"))
