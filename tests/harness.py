"""Shorthand for phase 1, refusals and fresh interpreters."""

import importlib.util
import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import pytest
import torch
from oracle import A950, ALL_DTYPES

import aclnn

NULL, INVALID, TILING, STEP_FAILED, UNSUPPORTED = 161001, 161002, 561002, 561103, 207000
HAS_TORCH_NPU = importlib.util.find_spec("torch_npu") and not torch.version.cuda  # it loads beside no CUDA build
meta = aclnn.Tensor.meta


def plan(chip, name, *arguments):
    with aclnn.soc(chip):
        return aclnn.plan(name, *arguments)


def status(chip, name, *arguments):
    try:
        plan(chip, name, *arguments)
    except aclnn.AclnnError as error:
        return error.status
    return 0


def accepted_dtypes(chip, name, arguments):
    """The dtypes for which `arguments(dtype)` is accepted. Every other must give 161002."""
    statuses = {dtype: status(chip, name, *arguments(dtype)) for dtype in ALL_DTYPES}
    assert set(statuses.values()) <= {0, INVALID}
    return {dtype for dtype, code in statuses.items() if code == 0}


@contextmanager
def refused(code=INVALID, match=None):
    with pytest.raises(aclnn.AclnnError, match=match) as caught:
        yield caught
    assert caught.value.status == code, str(caught.value)


def assert_refused(name, arguments, code, match, chip=A950):
    with refused(code, f"aclnn{name}: .*{match}"):
        plan(chip, name, *arguments)


def python(*arguments, **environment):
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=600)


def output_of(code, **environment):
    """What `code` prints in a fresh interpreter that has imported aclnn and NumPy."""
    done = python("-c", "import aclnn, numpy as np\n" + textwrap.dedent(code), **environment)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()
