"""The reference pages, the stubs and the table of roundings say what the declarations do."""

import re

import numpy as np
import pytest
from ml_dtypes import bfloat16
from shares import drawn
from test_docs import broken_links

import aclnn
from aclnn.core.chips import ByChip
from aclnn.ops.description import CHIP_NAMES, dtypes_text, rounding_of
from aclnn.ops.registry import all_operators, find_operator
from tools.reference.files import DOCS, generated_files, leftovers
from tools.reference.survey import Survey, survey

PAGES = sorted((DOCS / "operators").rglob("*.md"))


def recorded_surveys():
    """What the families' tables and the table of roundings say now."""
    meanings = {"✓": True, "-": False, "?": None}
    tables = "".join(page.read_text("utf-8") for page in PAGES if page.name == "README.md")
    for name, marks in re.findall(r"(?m)^\| \[(\w+)\]\S+ ((?:\| [✓?-] )+)", tables):
        chips = dict(zip(CHIP_NAMES, map(meanings.get, marks.split()[1::2]), strict=True))
        yield name, Survey(chips, rounding_of(find_operator(name)))


def test_the_generated_files_are_up_to_date(monkeypatch):
    """A survey plans each case on each chip, so only the new operators and a share of the others get one anew."""
    anew = drawn(all_operators(), 60)
    known = {name: each for name, each in recorded_surveys() if name not in anew}
    for module in ("files", "pages"):
        monkeypatch.setattr(f"tools.reference.{module}.survey", lambda each: known.get(each.name) or survey(each))
    files = generated_files()
    stale = [path for path, text in files.items() if not path.exists() or path.read_text("utf-8") != text]
    assert [str(path) for path in stale + leftovers(files)] == [], "run `make reference`"


def test_each_operator_has_one_entry_on_a_short_page():
    texts = [page.read_text("utf-8") for page in PAGES]
    assert sorted(name for text in texts for name in re.findall(r"(?m)^## (\w+)$", text)) == sorted(all_operators())
    assert max(text.count("\n") for text in texts) < 400


def test_links_lead_somewhere():
    assert [(page.name, link) for page in PAGES for link in broken_links(page)] == []


@pytest.mark.parametrize(
    ("supported", "text"),
    [
        (ByChip("FLOAT INT8 INT16 INT32 INT64 UINT8", from_a2="BF16"), "FLOAT, ints; from A2 on: BF16"),
        (ByChip("INT8 INT16", not_on_950="INT8"), "INT16; before the 950: INT8"),
        (ByChip("", on_310p="FLOAT", on_950="FLOAT UINT8"), "on 310P, 950: FLOAT; on 950: UINT8"),
    ],
)
def test_dtypes_by_chip(supported, text):
    assert dtypes_text(supported, is_shortened=True) == text


@pytest.mark.parametrize(
    ("name", "chips"),
    [("Abs", "310B 310P 910A A2 A3 950"), ("AddRmsNorm", "310P A2 A3 950"), ("DynamicMxQuant", "950")],
)
def test_which_chips_have_an_operator(name, chips):
    assert [chip for chip, has in survey(find_operator(name)).chips.items() if has] == chips.split()


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("Relu", "The results need no rounding."),
        ("Gelu", "Only the results are rounded."),
        ("Addmv", "Rounded on the way: `mat @ vec`."),
        ("Divs", "Rounded on the way: `other` for FLOAT16 before the 950."),
        ("AddRmsNorm", "`x1 + x2` for FLOAT16 on 310P, A2, A3. `y_out`, `rstd_out` use the unrounded `x_out` for BF16"),
    ],
)
def test_where_an_operator_rounds(name, words):
    assert words in survey(find_operator(name)).rounding


@pytest.mark.parametrize(("dtype", "least", "most"), [(bfloat16, 0.15, 0.3), (np.float16, 0, 0)])
def test_what_add_rms_norms_entry_says_shows_in_its_values(dtype, least, most):
    x1, x2 = np.random.default_rng(0).normal(size=(2, 16, 256)).astype(dtype)
    gamma = np.ones(256, dtype)
    with aclnn.soc("910b"):
        y, _, total = aclnn.add_rms_norm(x1, x2, gamma)
        assert least <= np.mean(y != aclnn.rms_norm(total, gamma)[0]) <= most
