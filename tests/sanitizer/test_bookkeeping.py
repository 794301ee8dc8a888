"""The sanitizer's structures against plain sets of bytes, and their bounds."""

import itertools
import mmap
import random
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn.core.spec import make_spec
from aclnn.observers.sanitizer import accesses, order, written
from aclnn.observers.sanitizer.accesses import Accesses, Use
from aclnn.observers.sanitizer.buffers import buffer_owner
from aclnn.observers.sanitizer.footprints import rows_footprint, share_bytes, view_footprint
from aclnn.observers.sanitizer.written import Written

SIZE = 256
CALL = ("aclnnCast", 0)
on_posix = pytest.mark.skipif(sys.platform == "win32", reason="only the C toolkit tracks writes")


def view(dtype, axes, start):
    """A footprint, its start, and its bytes found the slow way."""
    spec = make_spec(dtype, [size for size, _ in axes], [stride for _, stride in axes])
    bits, first = spec.stored_bits, start - spec.byte_reach[0]
    places = itertools.product(*([index * stride * bits for index in range(size)] for size, stride in axes))
    touched = {first + (sum(place) + bit) // 8 for place in places for bit in range(0, bits, 4)}
    return view_footprint(spec), start, touched


views = st.builds(
    view,
    st.sampled_from(["INT4", "UINT8", "FLOAT16", "FLOAT"]),
    st.lists(st.tuples(st.integers(1, 4), st.integers(-5, 5)), max_size=3),
    st.integers(0, 24),
)
exact_views = views.filter(lambda drawn: drawn[0].is_exact)


@given(views)
def test_a_footprint_is_the_bytes_of_its_view(drawn):
    footprint, start, touched = drawn
    found = {at for at in range(SIZE) if share_bytes(footprint, start, rows_footprint(1), at)}
    assert found == touched if footprint.is_exact else found >= touched


@given(st.lists(exact_views, max_size=12), exact_views, st.integers(0, 12), st.integers(0, 12))
def test_the_index_finds_exactly_the_later_accesses_that_share_a_byte(noted, probe, settled, after):
    index, latest = Accesses(), {}
    for tick, (footprint, start, touched) in enumerate(noted, 1):
        index.note(Use("x", footprint, True), start, None, CALL, tick)
        latest[footprint, start] = tick, touched
    index.drop_until(settled)
    wanted = {tick for tick, touched in latest.values() if tick > max(settled, after) and touched & probe[2]}
    assert {access.tick for access in index.meeting(*probe[:2], after)} == wanted


@on_posix
@pytest.mark.parametrize("is_cramped", [False, True])
def test_written_agrees_with_a_set_of_bytes(is_cramped, monkeypatch):
    if is_cramped:
        for limit in ("_MOST_RANGES", "_MOST_REMEMBERED", "_MOST_UNDRAWN", "_FEW_GAPS"):
            monkeypatch.setattr(written, limit, 2)
    rng, verdicts = random.Random(0), set()
    for _ in range(100):
        tracked, known, most_axes = Written(SIZE, is_complete=False), set(), rng.randrange(3)
        for step in range(60):
            axes = [(rng.randint(1, 4), rng.randint(-5, 5)) for _ in range(rng.randint(0, most_axes + step % 2))]
            footprint, start, touched = view(rng.choice(["UINT8", "FLOAT16", "FLOAT"]), axes, rng.randrange(64))
            if step % 2 == 0:
                tracked.add(footprint, start)
                known |= touched
                continue
            verdicts.add(touched <= known)
            assert tracked.covers(footprint, start) == (touched <= known)
            if not touched <= known:
                hole = set(range(*tracked.first_hole(footprint, start)))
                assert hole and hole <= touched - known
    assert verdicts == {False, True}


@on_posix
@pytest.mark.parametrize("is_cramped", [False, True])
def test_a_copy_carries_exactly_which_bytes_are_written(is_cramped, monkeypatch):
    if is_cramped:
        for limit in ("_MOST_RANGES", "_MOST_REMEMBERED", "_MOST_UNDRAWN", "_MOST_COPIED_GAPS"):
            monkeypatch.setattr(written, limit, 2)
    rng, size = random.Random(0), 48

    def rows(width, height):
        pitch, start = width + rng.choice([0, 0, 3]), rng.randrange(12)
        places = [start + row * pitch + at for row in range(height) for at in range(width)]
        return rows_footprint(width, height, pitch), start, places

    for _ in range(100):
        blocks = [(Written(size, is_complete=False), set()) for _ in range(2)]
        if rng.randrange(2):
            blocks[0][0].add(rows_footprint(size), 0)
            blocks[0][1].update(range(size))
        most_rows = rng.choice([1, 3])
        for _ in range(15):
            (target, known), (source, source_known) = rng.choice(blocks), rng.choice(blocks)
            shape = rng.randint(1, 9), rng.randint(1, most_rows)
            (footprint, start, places), (read, read_start, read_places) = rows(*shape), rows(*shape)
            if rng.randrange(3):
                target.copy(footprint, start, source, read, read_start)
                carried = {to for to, at in zip(places, read_places, strict=True) if at in source_known}
            else:
                target.add(footprint, start)
                carried = set(places)
            known.difference_update(places)
            known.update(carried)
            assert {at for at in range(size) if target.covers(rows_footprint(1), at)} == known


def test_a_buffer_is_forgotten_once_it_is_resized_or_closed():
    growing, mapped = bytearray(8), mmap.mmap(-1, 8)
    owners = buffer_owner(growing), buffer_owner(mapped)
    assert all(owner() for owner in owners)
    growing.extend(bytes(4096))
    mapped.close()
    assert [owner() for owner in owners] == [None, None]


def test_dropped_bytearrays_are_let_go():
    kept = bytearray(8)
    owner, dropped = buffer_owner(kept), [buffer_owner(bytearray(1 << 20)) for _ in range(100)]
    assert owner() and sum(bool(other()) for other in dropped) <= 17


def test_a_stream_that_is_never_synchronised_keeps_only_its_newest_views(monkeypatch):
    monkeypatch.setattr(accesses, "MOST_VIEWS", 50)
    stream, use = order.Timeline(), Use("out", rows_footprint(4), True)
    for step in range(1000):
        stream.queue(CALL, [(use, 4 * step, None)])
    kept = [access.start for access in stream.accesses()[1].meeting(rows_footprint(4000), 0, 0)]
    stream.now().reach()
    assert 38 <= len(kept) <= 50 and sorted(kept) == list(range(4000 - 4 * len(kept), 4000, 4))
    assert stream not in order.busy


def test_clocks_do_not_grow_with_streams_that_come_and_go():
    lasting, use = order.Timeline(), Use("self", rows_footprint(4), False)
    for _ in range(1000):
        brief = order.Timeline()
        brief.queue(CALL, [(use, 0, None)])
        lasting.follow(brief.now())
    assert 0 < len(order.busy) <= 256 and len(lasting.follows) <= 256
    lasting.now().reach()
    assert not order.busy
