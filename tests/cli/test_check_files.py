"""The page and the JUnit file of `aclnn check`."""

import json
import os
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

BRAIN, HALF, DOUBLE = ({"dtype": dtype, "shape": [2, 8]} for dtype in ("BF16", "FLOAT16", "DOUBLE"))
MARKUP = "</script></code>\"'><img src=x onerror=alert(1)>]]>&amp;"


def record(*calls):
    def line(op, tensor, file, number):
        site = [{"file": os.path.abspath(file), "line": number}]
        return json.dumps({"version": 2, "op": op, "args": {"self": tensor, "out": tensor}, "site": site})

    Path("t").write_text("".join(line(*call) + "\n" for call in calls))


class Page(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags, self.attributes, self.texts, self.rows = [], set(), [], []
        self.feed(Path("r.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)
        if tag in ("tr", "section"):
            self.rows.append([])

    def handle_data(self, text):
        self.texts.append(text)
        for row in self.rows[-1:]:
            row.append(text)


def test_operators_by_chips_with_the_users_lines(cli):
    Path("model.py").write_bytes("\ufeffimport torch\r\n    y = -x  # 取反\r\n".encode())
    record(("Neg", BRAIN, "model.py", 2), ("Neg", HALF, "model.py", 2), ("Abs", HALF, "model.py", 9))
    result = cli("check t --soc 310p,910b --html r.html")
    assert (result.code, result.out) == (1, cli("check t --soc 310p,910b").out)
    page = Page()
    assert ["Neg", "2", "161002", "1 of 2", "ok"] in page.rows and ["Abs", "1", "ok", "ok"] in page.rows
    assert {"model.py:2", "y = -x # 取反", "Refused on 310P with 161002, 1 call: no bfloat16"} <= set(page.texts)
    assert not page.attributes & {"src", "href"}


def test_a_suite_for_each_chip_and_a_case_for_each_operator(cli):
    record(("Neg", BRAIN, "a.py", 2), ("Abs", HALF, "a.py", 3), ("Exp", DOUBLE, "a.py", 4), ("Novel", HALF, "a.py", 5))
    assert json.loads(cli("check t --soc 310p,910b --json --junit r.xml").out)["total"] == 4
    root = ElementTree.parse("r.xml").getroot()
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["8", "1", "0", "2"]
    found = {(suite.get("name"), case.get("name")): [x.tag for x in case] for suite in root for case in suite}
    assert found["310P", "Neg"] == ["failure"] and found["A2", "Neg"] == found["A2", "Abs"] == []
    assert found["A2", "Novel"] == ["skipped"] and found["A2", "Exp"] == ["system-out"]
    failure = root.find(".//failure")
    assert failure.get("message").startswith("161002: self is DT_BFLOAT16") and "at a.py:2" in failure.text


def test_text_from_a_trace_stays_text(cli):
    Path("model.py").write_text(f"# {MARKUP}\n")
    name = MARKUP.replace("/", "") + "\x00\x1b\ud800.py"
    record(("Neg", BRAIN, "model.py", 1), ("Neg", BRAIN, name, 1))
    assert cli("check t --soc 310p --html r.html --junit r.xml").code == 1
    page, shown = Page(), MARKUP.replace("/", "") + "\\x00\\x1b\\ud800.py:1"
    assert page.tags.count("script") == 1 and "img" not in page.tags and "onerror" not in page.attributes
    assert {f"# {MARKUP}", shown} <= set(page.texts)
    assert shown in ElementTree.parse("r.xml").find(".//failure").text


def test_only_unchanged_source_files_of_this_folder_are_quoted(cli, tmp_path_factory):
    outside = tmp_path_factory.mktemp("elsewhere") / "keys.py"
    for path in (outside, Path("keys.env"), Path("changed.py")):
        path.write_text("private\n")
    Path("link.py").symlink_to(outside)
    os.mkfifo("pipe.py")
    record(*(("Neg", BRAIN, file, 1) for file in (outside, "keys.env", "changed.py", "link.py", "pipe.py")))
    os.utime("changed.py", (2**32, 2**32))
    assert cli("check t --soc 310p --html r.html").code == 1
    assert "link.py:1" in Page().texts and "private" not in Path("r.html").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--html t", "it is the trace"),
        ("--html r --junit ./r", "the same file"),
        ("--html r --junit missing/r", "cannot write it"),
        ("--junit .", "names a folder"),
    ],
)
def test_a_bad_name_loses_nothing(cli, options, cause):
    record(("Neg", HALF, "a.py", 1))
    before = Path("t").read_bytes()
    assert cli(f"check t {options}").is_one_line_error(cause)
    assert os.listdir() == ["t"] and Path("t").read_bytes() == before
