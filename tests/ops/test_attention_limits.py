"""Both sides of each limit of rotary embedding and of attention."""

from functools import partial

import pytest
from cases.attention import KEYS, ONE_QUERY, QUERY, attention, rope
from harness import TILING
from limits import assert_limit, planned, warns
from oracle import A2, A950, P310
from tables import T

ROTARY, ATTENTION = "RotaryPositionEmbedding", "FusedInferAttentionScoreV2"
rotary_limit = partial(assert_limit, ROTARY, status=TILING)
limit = partial(assert_limit, ATTENTION, status=TILING, dtype="FLOAT16")
TRIANGLE = 2048, 2048
CORES = 40  # the vector cores of this A2


@pytest.mark.parametrize(
    ("chip", "mode", "takes", "refuses"),
    [
        (A950, 0, [2, 6, 1024], [1, 3, 1026]),
        (A950, 1, [2, 6, 1024], [1, 3, 1026]),
        (A950, 2, [4, 8, 1024], [2, 3, 5, 6, 1028]),
        (A950, 3, [2, 6, 1024], [1, 3, 1026]),
        (A2, 0, [2, 896], [3, 898]),
        (A2, 1, [2, 1024], [3, 1026]),
        (P310, 0, [32, 96, 128], [16, 31, 33, 160]),
    ],
)
def test_rotary_row_sizes(chip, mode, takes, refuses):
    wanted = f"a multiple of {takes[0]} up to {takes[-1]}"
    rotary_limit(lambda n: rope((1, 1, 1, n), (1, 1, 1, n), mode), takes, refuses, wanted, chip=chip)


def test_rotary_modes():
    def call(mode):
        return rope((1, 1, 1, 32), (1, 1, 1, 32), mode)

    rotary_limit(call, [0, 3], [-2, -1, 4, 5], "from 0 to 3", chip=A950)
    assert [warns(ROTARY, *call(mode), chip=A950) for mode in range(4)] == [False] * 4
    assert [warns(ROTARY, *call(mode), chip=A2) for mode in range(4)] == [False, False, True, True]
    assert [warns(ROTARY, *call(mode), chip=P310) for mode in (0, 2, 3)] == [False, True, True]


def test_the_axes_along_which_cos_broadcasts():
    def call(mode, x=(2, 3, 4)):
        return lambda angles: rope((*x, 64), (*angles, 64), mode)

    single, others = [(2, 1, 1), (1, 3, 1), (1, 1, 4)], [(1, 1, 1), (2, 3, 1), (2, 1, 4), (2, 3, 4)]
    rotary_limit(call(0), single + others, [(1, 3, 4)], "first axis of x alone")
    rotary_limit(call(0, (2, 2, 2)), [], [(1, 2, 2)], "first axis of x alone")
    rotary_limit(call(0, (3, 4)), [(3, 4)], [(2, 4), (4, 4)], "cos has shape")
    rotary_limit(call(1), single, [*others, (1, 3, 4)], "just one of the first three")
    rotary_limit(call(1, (3, 4)), [(1, 1), (3, 1), (1, 4)], [(3, 4)], "just one of the first three")
    rotary_limit(lambda n: rope((1, 2, 8), (1, 2, n), 0), [8], [1, 4, 16], "cos has shape")


def test_rotary_declines_short_sequences():
    def call(x):
        return rope(x, (1, 1, *x[2:]), 0)

    aligned = [(2, 8, 2, 16), (4, 6, 3, 48), (1, 99, 2, 16), (99, 1, 2, 16), (9, 9, 1, 16)]
    rotary_limit(call, aligned, [(2, 9, 2, 16), (9, 2, 2, 16), (5, 5, 3, 48)], "so short")
    ragged = [(2, 3, 11 * CORES + 1, 8), (3, 2, 12 * CORES + 1, 24), (2, 2, 2, 82), (9, 9, 2, 88)]
    rotary_limit(call, ragged, [(2, 3, 11 * CORES, 8), (3, 3, 17 * CORES, 2), (2, 2, 2, 78), (2, 2, 2, 34)], "so short")
    rotary_limit(call, [(9, 9, 2, 80), (2, 2, 2, 32)], [(2, 2, 2, 48)], "so short", dtype="FLOAT16")
    planned(ROTARY, *rope((9, 9, 2, 16), (9, 1, 2, 16), 0))


def test_the_310p_limits_the_rows_that_share_one_of_cos():
    on_310p = partial(rotary_limit, match="2 MiB", chip=P310)
    on_310p(lambda n: rope((1, 2, n, 32), (1, 2, 1, 32), 0), [16384], [16385])
    on_310p(lambda n: rope((2, 3, n, 32), (2, 3, 1, 32), 0), [32768], [32769], dtype="FLOAT16")
    on_310p(lambda n: rope((2, 5, n, 32), (2, 1, 1, 32), 0), [3276], [3277])
    on_310p(lambda angles: rope((2, 2, 20000, 32), (*angles, 32), 0), [(1, 1, 1), (2, 2, 20000)], [(1, 2, 1)])
    planned(ROTARY, *rope((1, 2, 20000, 32), (1, 2, 1, 32), 0))


def test_actual_lengths():
    limit(lambda n: attention((3, 4, 5, 16), (3, 2, 7, 16), lengths=[1] * n), [0, 1, 3, 4], [2], "has 2 values")
    limit(lambda n: attention((300, 1, 2, 16), (300, 1, 2, 16), lengths=[1] * n), [300], [2, 299], "values")
    limit(lambda n: attention(QUERY, KEYS, lengths=[1, n]), [0, 5], [-1, 6], "for batch 1, .* length, 5")
    rooms = [(1, 2, 7, 16), (1, 2, 3, 16)]
    limit(lambda n: attention(QUERY, rooms, key_lengths=n), [[3], [7, 3]], [[4], [3, 4]], "4 for batch 1")


def test_the_shape_of_a_shift():
    def call(query):
        return lambda shape: attention(query, (3, 2, 7, 16), shift=T(*shape))

    too_small = [(2, 4, 5, 7), (3, 3, 5, 7), (3, 4, 4, 7), (3, 4, 1, 7), (3, 4, 5, 6)]
    limit(call((3, 4, 5, 16)), [(1, 4, 5, 7), (3, 4, 6, 8)], [*too_small, (4, 4, 5, 7), (3, 5, 5, 7)], "must cover")
    limit(call((3, 4, 1, 16)), [(3, 4, 1, 8)], [(3, 4, 2, 7)], "must cover")
    limit(call((3, 4, 2, 16)), [(3, 4, 2, 7), (3, 4, 3, 7)], [(3, 4, 1, 7)], "must cover")


def masked(query=QUERY, keys=KEYS, **options):
    return lambda shape: attention(query, keys, mask=T(*shape, dtype="BOOL"), **options)


def test_the_mask_of_a_single_query():
    single = masked(ONE_QUERY)
    limit(single, [(2, 7), (2, 1, 8), (2, 1, 1, 7)], [(1, 7), (3, 7), (2, 6), TRIANGLE], "2 batches first")
    limit(single, [], [(2, 1, 1, 1, 7)], "2 or 3 or 4 axes")
    limit(lambda mode: masked(ONE_QUERY, sparse=mode)(TRIANGLE), [3], [2, 4], "2 batches first")
    limit(masked(ONE_QUERY, sparse=3), [(2, 7)], [(2047, 2048), (2049, 2048)], "2 batches first")
    for batches, rows, departs in [(2, 1, False), (2, 2, True), (1, 2, False), (3, 2, True)]:
        call = masked((batches, 4, 1, 16), (batches, 2, 7, 16))((batches, rows, 7))
        assert warns(ATTENTION, *call, dtype="FLOAT16") == departs


def test_the_mask_of_a_prompt():
    covering = [(5, 7), (6, 8), (1, 5, 7), (3, 5, 7), (1, 1, 5, 7), (3, 1, 5, 7)]
    others = [(4, 7), (5, 6), (2, 5, 7), (4, 5, 7), (3, 2, 5, 7)]
    for mode in (0, 1):
        limit(masked((3, 4, 5, 16), (3, 2, 7, 16), sparse=mode), covering, others, "must cover")
    near = [(2047, 2048), (2049, 2048), (2048, 2047), (2048, 2049), (2, *TRIANGLE), (1, 2, *TRIANGLE)]
    for mode in (2, 3, 4):
        limit(masked(sparse=mode), [TRIANGLE, (1, *TRIANGLE), (1, 1, *TRIANGLE)], near, r"needs \[2048, 2048\]")
    limit(lambda mode: masked(sparse=mode)(TRIANGLE), [0, 4], [-1, 5], "from 0 to 4")
    limit(lambda mode: attention(QUERY, KEYS, sparse=mode), [0], [1, 2, 4], "needs a mask")
    limit(masked(), [], [(1, 1, 1, 5, 7)], "2 or 3 or 4 axes")


def test_bands():
    def call(**options):
        return lambda tokens: masked(tokens=tokens, **options)(TRIANGLE)

    limit(call(), [(1, -1), (0, 0), (-2, 2)], [(1, -2), (-3, 1)], "sum must not be negative")
    limit(call(), [(9, -4), (-6, 9)], [(9, -5), (9, -6), (-7, 9), (-8, 9)], "leave none of the 7 keys to 5")
    limit(call(lengths=[5, 0]), [(9, 0)], [(9, -1)], "leave none")
    limit(call(keys=(2, 2, 0, 16)), [(0, 9)], [(-1, 9)], "leave none")
    limit(call(sparse=4), [(9, -5), (-7, 9)], [(1, -2)], "sum must not be negative")
    limit(lambda mode: call(sparse=mode)((1, -2)), [1, 2, 3], [0, 4], "sum must not be negative")


def test_sizes():
    longest = 20 * 2**20
    limit(lambda n: attention((1, n, 1, 2), (1, n, 1, 2), heads=(n, 0)), [1, 256], [257], "from 1 to 256")
    limit(lambda n: attention(QUERY, KEYS, heads=(n, 2)), [4], [-1, 0], "from 1 to 256")
    limit(lambda n: attention(QUERY, KEYS, heads=(n, 2)), [4], [2, 8], "does not have numHeads")
    limit(lambda n: attention((2, 5, n), (2, 7, 64), "BSH", (4, 0)), [64], [65, 66], "does not have numHeads")
    limit(lambda n: attention((1, n, 1, 2), (1, 2, 1, 2)), [128], [130], "at most 64 times")
    limit(lambda n: attention((1, n, 1, 2), (1, 2, 1, 2)), [4], [3], "must divide numHeads")
    limit(lambda n: attention(QUERY, KEYS, heads=(4, n)), [2], [-1, -2], "numKeyValueHeads is -")
    limit(lambda n: attention((n, 1, 1, 2), (n, 1, 1, 2)), [65536], [65537], "for B")
    limit(lambda n: attention((1, 1, n, 16), (1, 1, 1, 16)), [longest], [longest + 1], f"S, .* most {longest}\\.")
    limit(lambda n: attention((1, 1, 1, 2), (1, 1, n, 2)), [longest], [longest + 1], f"S, .* most {longest}\\.")
    limit(lambda n: attention((1, 1, 1, n), (1, 1, 1, n)), [1, 512], [513], "for D")
    limit(lambda n: attention((1, 1, 2, n), (1, 1, 1, n)), [16, 48], [8, 15, 17, 24], "multiple of 16")
    limit(lambda n: attention((n, 1, 1, 2), [(1, 1, 1, 2)] * n), [256], [257], "up to 256")
    limit(lambda n: attention((3, 1, 1, 2), [(1, 1, 1, 2)] * n), [3], [2, 4], "one for each of the 3")
    limit(lambda n: attention(QUERY, [(1, 2, 7, 16)] * 2, values=T(*KEYS)), [], [0], "2 tensors and value 1")


def test_inner_precision():
    limit(lambda n: attention(QUERY, KEYS, precise=n), [0, 3], [-1, 4], "innerPrecise")
    limit(lambda n: attention(ONE_QUERY, KEYS, precise=n), [0, 1], [-1, 2], "innerPrecise")


def test_the_result_has_the_size_of_the_values():
    def narrowed(n):
        return attention((1, 1, 2, n[0]), (1, 1, 2, n[0]))

    def out(n):
        return [T(1, 1, 2, n[1]), None]

    limit(narrowed, [(192, 192), (128, 128)], [(192, 128), (192, 127), (128, 192)], "has shape", out=out)


def test_an_empty_query_is_unchecked_only_with_an_empty_result():
    limit(lambda n: attention((0, 4, 5, 16), KEYS), [0], [1], "has shape", out=lambda n: [T(n, 4, 5, 16), None])
    limit(lambda n: attention(QUERY, KEYS), [2], [0], "has shape", out=lambda n: [T(n, 4, 5, 16), None])
