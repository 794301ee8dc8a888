"""`aclnn info`: what a bug report should say about this installation."""

import json
import os
import platform
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import aclnn
from aclnn.backends.disk_cache import cache_directory
from aclnn.cli.display import counted, print_facts
from aclnn.cli.errors import reading
from aclnn.cli.verdicts import AsJson
from aclnn.core.chips import current_chip

_FEATURES_USED = "ssse3 avx2 f16c fma avx512f avx512bw avx512vl avx512vbmi avx512vbmi2 neon"


def _libraries() -> str:
    from importlib.metadata import version

    names = ("numpy", "ml_dtypes", "llvmlite")
    return ", ".join([f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in names)])


def _cpu() -> str:
    from aclnn.backends.cpu.target import host_target

    target = host_target()
    features = " ".join(filter(target.has, _FEATURES_USED.split()))
    return f"{target.cpu} ({target.triple}), {target.register_bits}-bit vectors: {features or 'baseline features'}"


def _cache() -> str:
    sizes = []
    for path in Path(cache_directory()).glob("*.kernel"):
        with suppress(OSError):
            sizes.append(path.stat().st_size)
    return f"{cache_directory()} ({counted(len(sizes), 'kernel')}, {sum(sizes) / 2**20:.1f} MiB)"


def _gpu() -> str:
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        found = subprocess.run(query, capture_output=True, text=True, timeout=5, check=True).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        found = []
    return f"{', '.join(found) or 'none found'}; cuda-bindings {_installed('cuda-bindings')}"


def _installed(package: str) -> str:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version(package)
    except PackageNotFoundError:
        return "is not installed"


def _settings() -> str:
    return " ".join(f"{name}={value}" for name, value in sorted(os.environ.items()) if name.startswith("ACLNN_"))


_FACTS: dict[str, Callable[[], object]] = {
    "version": lambda: aclnn.__version__,
    "libraries": _libraries,
    "chip": lambda: current_chip().name,
    "CPU": _cpu,
    "threads": aclnn.get_num_threads,
    "cache": _cache,
    "GPU": _gpu,
    "settings": lambda: _settings() or "none",
}


def info(as_json: AsJson = False) -> None:
    """Show the version, chip, CPU, threads, kernel cache and GPU."""
    with reading():
        facts = {name: find() for name, find in _FACTS.items()}
    if as_json:
        print(json.dumps({name.lower(): value for name, value in facts.items()}))
    else:
        print_facts(facts.items())
