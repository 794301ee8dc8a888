"""Temporaries get the lowest free place."""

import itertools

import numpy as np
import pytest
from ir.benches import meta, program_of

from aclnn.ir import structure
from aclnn.ir.arena import placed
from aclnn.ir.kernels import Access, Pass

TENSORS = 2


@pytest.mark.parametrize("seed", range(30))
def test_against_a_search_of_every_offset(seed):
    random = np.random.default_rng(seed)
    sizes = random.choice([1, 63, 64, 65, 128, 300], 60).tolist()
    lives = [range(first, first + random.integers(1, 8)) for first in sorted(random.integers(0, 20, 60))]
    used = [[slot for slot, life in enumerate(lives, TENSORS) if now in (life[0], life[-1])] for now in range(27)]
    passes = [Pass((None, *(Access(slot, None) for slot in (1, *slots)))) for slots in used]
    expected = []
    for size, life in zip(sizes, lives, strict=True):
        taken = [(at, at + n) for at, n, other in zip(expected, sizes, lives, strict=False) if other[-1] >= life[0]]
        free = (at for at in itertools.count(0, 64) if all(at + size <= low or high <= at for low, high in taken))
        expected.append(next(free))
    assert placed(sizes, passes, TENSORS) == (tuple(expected), max(np.add(expected, sizes)))


def test_a_chain_needs_two_temporaries_at_a_time():
    x = meta(0, 100)
    for _ in range(5):
        x = (x + 1).stored()
    program = program_of((meta(1, 100), x))
    assert set(program.own_slots) == {0, 448} and program.arena_bytes == 848


def test_a_table_is_kept_as_its_bytes():
    program = program_of((meta(1, 2, dtype="INT64"), structure.integers([1, -2])))
    assert (program.own_slots, program.arena_bytes) == ((np.array([1, -2]).tobytes(),), 0)


def test_an_element_of_four_bits_takes_a_byte():
    assert program_of((meta(1, 10, dtype="INT4"), meta(0, 10, dtype="INT4").stored())).arena_bytes == 10
