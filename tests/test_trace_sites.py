"""Where a traced call was made, and how often."""

import copy
import json
import sys
from functools import partial

import pytest
from harness import meta, output_of

import aclnn
from aclnn.observers.origins import Role, role_of
from aclnn.observers.places import Place
from aclnn.observers.trace import Recorder
from aclnn.observers.trace_format import TraceError, decode_count, decode_site, encode_site
from aclnn.plans import planning

# Version 2 is a stored format: never change these.
SITE = [{"file": "/app/model.py", "line": 17, "function": "forward"}, {"binary": "/app/main", "offset": 4548}]
PLACES = Place("/app/model.py", 17, "forward"), Place("/app/main", None, "", 0x11C4)


def test_a_site_and_a_count_are_read_and_written():
    fields = {"version": 2, "site": SITE, "count": 40}
    assert (decode_site(fields), decode_count(fields), encode_site(PLACES)) == (PLACES, 40, SITE)
    assert [place.brief for place in PLACES] == ["model.py:17", "main+0x11c4"]


@pytest.mark.parametrize("fields", [{"version": 2}, {"version": 1, "site": "mine", "count": 7}, {"count": None}])
def test_they_are_optional_and_mean_nothing_in_version_1(fields):
    assert (decode_site(fields), decode_count(fields)) == ((), 1)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"count": 0}, "from 1 as count"),
        ({"count": True}, "from 1 as count"),
        ({"site": "a.py:3"}, "list of places"),
        ({"site": [{"file": "a.py"}]}, "as line"),
        ({"site": [{"line": 3}]}, '"file" or a "binary"'),
    ],
)
def test_a_bad_site_or_count_is_named(fields, message):
    with pytest.raises(TraceError, match=message):
        decode_site(fields | {"version": 2}), decode_count(fields | {"version": 2})


@pytest.fixture
def records(tmp_path, monkeypatch):
    path = tmp_path / "trace"
    monkeypatch.setattr(planning, "observers", [Recorder(str(path))])
    return lambda: [json.loads(line) for line in path.read_text().splitlines()]


def scale(factor=2.0):
    aclnn.plan("Muls", meta("float", 2), factor, meta("float", 2))


def test_the_site_is_the_users_line_and_that_of_a_package_nearer_to_the_call(records):
    library = {"plan": partial(aclnn.plan, "Abs", meta("float", 2), meta("float", 2))}
    exec(compile("def inner():\n plan()\ndef outer():\n inner()", "/site-packages/torch_like.py", "exec"), library)
    line = sys._getframe().f_lineno
    copy.deepcopy(Copied(library["plan"]))
    library["outer"]()
    own = {"file": __file__, "function": sys._getframe().f_code.co_name}
    assert [record["site"] for record in records()] == [
        [own | {"line": line + 1}],
        [{"file": "/site-packages/torch_like.py", "line": 2, "function": "inner"}, own | {"line": line + 2}],
    ]


class Copied:
    """The standard library calls the function, with no frame between."""

    def __init__(self, function):
        self.function = function

    def __reduce__(self):
        return self.function, ()


def test_a_folder_that_is_only_named_like_a_framework_is_the_users(tmp_path):
    for package in "torch", "mine", "mine/torch":
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").touch()
    roles = [role_of(f"{tmp_path}/{path}") for path in ("torch/nn/x.py", "mine/torch/x.py", "aclnn/x.py")]
    assert roles == [Role.FRAMEWORK, Role.OWN, Role.OWN]


def test_repeats_take_no_room_and_an_emptied_file_starts_anew(records, tmp_path):
    for _ in range(1001):
        scale()
    assert [record["count"] for record in records()] == [1001]
    (tmp_path / "trace").write_text("")
    scale(3.0), scale(), scale()
    assert [(each["args"]["other"]["value"], each["count"]) for each in records()] == [(3, 1), (2, 2)]


def test_a_changing_fraction_stops_adding_lines_but_a_round_or_large_number_does_not(records):
    rates = [0.6 + step / 3001 for step in range(100)]
    singled_out = [0.75, 0.5, -0.6, 65519.1, 65520.1]
    for factor in rates + singled_out + [65504.1 + step for step in range(10)]:
        scale(factor)
    found = [(each["args"]["other"]["value"], each["count"]) for each in records()]
    assert found[:13] == list(zip(rates[:8] + singled_out, [1] * 7 + [93] + [1] * 5, strict=True)) and len(found) == 23


def test_a_forked_child_counts_on_lines_of_its_own(tmp_path):
    code = """
        import os
        def plan(): aclnn.plan("Abs", *[aclnn.Tensor.meta("float", 2)] * 2)
        plan()
        child = os.fork()
        for _ in range(500): plan()
        os.wait() if child else os._exit(0)
    """
    output_of(code, ACLNN_TRACE=tmp_path / "trace")
    assert [json.loads(line)["count"] for line in (tmp_path / "trace").read_text().splitlines()] == [501, 500]
