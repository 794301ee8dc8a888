import math
import os
import re
import subprocess
import sys
from itertools import pairwise

import pytest
from harness import HAS_TORCH_NPU
from rich.console import Console

import aclnn
from aclnn.cli import demo, demo_torch

NO_TORCH_NPU = "import sys; sys.modules['torch_npu'] = None"


def python(*arguments, **environment):
    environment = os.environ | {"COLUMNS": "80"} | environment
    return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)


def test_scores_are_the_products_of_bigram_probabilities():
    table = demo.bigram_table()
    chances = [[float(table[pair]) for pair in pairwise(demo.tokenize(sentence))] for sentence in demo.SENTENCES]
    products = [math.prod(sentence) for sentence in chances]

    each, perplexity = demo.score(table)

    assert each.tolist() == pytest.approx(products, rel=1e-5, abs=0)
    assert perplexity == pytest.approx(math.prod(products) ** (-1 / sum(map(len, chances))))


@pytest.mark.parametrize("environment", [{}, {"ACLNN_SOC": "310p", "PYTHONIOENCODING": "ascii"}])
def test_demo_shows_scores_formats_and_a_refusal_on_one_screen(environment):
    output = python("-c", f"{NO_TORCH_NPU}; from aclnn.cli.main import main; main()", "demo", **environment)

    for expected in (*demo.SENTENCES, "FLOAT8_E4M3FN", "HIFLOAT8", "161002", "DT_BFLOAT16", "pip install"):
        assert expected in output
    assert len(output.splitlines()) <= 32


@pytest.mark.skipif(not HAS_TORCH_NPU, reason="needs torch_npu")
def test_the_pytorch_job_has_the_losses_of_the_cpu(capsys):
    exec(demo_torch.SCRIPT.replace(", torch_npu", "").replace('"npu"', '"cpu"'), {})
    expected = re.findall(r"on cpu: loss (\S+)", capsys.readouterr().out)
    demo_torch.show_torch_job(Console(markup=False))
    assert len(expected) == 3 and re.findall(r"on npu:0: loss (\S+)", capsys.readouterr().out) == expected


def test_demo_needs_no_extras():
    loaded = python("-c", f"{NO_TORCH_NPU}; from aclnn.cli.demo import demo; demo(); print(*sys.modules)").split()
    assert not {"torch", "en_dtypes", "huggingface_hub"} & set(loaded)


def test_importing_the_library_loads_neither_typer_nor_rich():
    assert not {"typer", "rich"} & set(python("-c", "import aclnn, sys; print(*sys.modules)").split())


def test_version():
    assert python("-m", "aclnn", "--version") == f"aclnn {aclnn.__version__}\n"
