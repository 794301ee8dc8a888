"""docs/operators.md says what the declarations do."""

import re
import runpy
from pathlib import Path

import pytest

from aclnn.core.chips import ByChip
from aclnn.ops.registry import all_operators

TOOL = runpy.run_path(str(Path(__file__).parent.parent / "tools" / "write_operator_docs.py"))
TEXT = TOOL["PAGE"].read_text(encoding="utf-8")


def test_the_page_is_up_to_date():
    assert TEXT.splitlines() == TOOL["page"]().splitlines(), "run `python tools/write_operator_docs.py`"


def test_each_operator_is_described_once():
    sections = TEXT[TEXT.index("\n### ") :]
    assert sorted(re.findall(r"(?:^|in place: )\*\*(\w+)\*\*", sections, re.MULTILINE)) == sorted(all_operators())


def test_in_place_twins_show_what_they_do_not_share():
    assert TOOL["base_of"](all_operators()["InplaceAdd"]) == "Add"
    assert "\n### InplaceCumprod\n" in TEXT  # it lacks `dtype`
    assert "`selfRef`: " in TEXT.partition("**InplaceTanh**")[2].partition("###")[0]  # it takes no integers


def test_links_lead_to_headings():
    headings = {title.lower().replace(",", "").replace(" ", "-") for title in re.findall(r"\n#+ (.*)", TEXT)}
    assert set(re.findall(r"\]\(#(.*?)\)", TEXT)) <= headings


@pytest.mark.parametrize(
    ("supported", "text"),
    [
        (ByChip("FLOAT INT8 INT16 INT32 INT64 UINT8", from_a2="BF16"), "FLOAT, ints; *from A2 on:* BF16"),
        (ByChip("INT8 INT16", not_on_950="INT8"), "INT16; *before the 950:* INT8"),
        (ByChip("", on_310p="FLOAT", on_950="FLOAT UINT8"), "*on 310P, 950:* FLOAT; *on 950:* UINT8"),
    ],
)
def test_dtypes_by_chip(supported, text):
    assert TOOL["dtypes_text"](supported) == text
