"""Where a traced call was made, and how often."""

import pytest

from aclnn.observers.places import Place
from aclnn.observers.trace_format import TraceError, decode_count, decode_site, encode_site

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
