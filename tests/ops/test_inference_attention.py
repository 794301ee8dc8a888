"""What the tables of attention for inference cannot say."""

from functools import partial

import numpy as np
import pytest
from cases.inference_attention import (
    CACHE,
    CAUSAL,
    KEYS,
    NEXT,
    ONE,
    PADDED,
    PREFIX,
    QUERY,
    SERVED,
    TOKENS,
    V4,
    V5,
    arguments,
    both,
    codes,
    ints,
    paged,
    scale,
)
from harness import TILING, refused
from limits import assert_limit, planned, warns
from oracle import A2, A950, NUMPY, P310
from table_runs import metas, with_meta_outputs
from tables import T

import aclnn
from aclnn.core.chips import find_chip
from aclnn.functions.binding import bind, specs_of
from aclnn.ops.declaration import SIZING
from aclnn.plans.planning import plan_call

limit = partial(assert_limit, V5, status=TILING, dtype="FLOAT16")


def test_block_sizes():
    def call(query=ONE, make=T, **options):
        return lambda n: arguments(V5, query, make(5, max(n, 1), 2 * query[-1]), **paged(n, 1), **options)

    for chip in (A2, A950):
        limit(call(), [16, 48, 1024], [-16, 0, 8, 1040], "multiple of 16 up to 1024", chip=chip)
        limit(call(make=codes, **both(0, T(1))), [32, 512], [16, 544], "multiple of 32 up to 512", chip=chip)
    limit(call((2, 4, 1, 32)), [16, 512], [528], "up to 512", chip=A950)
    limit(call((2, 4, 2, 32)), [128, 1024], [64], "multiple of 128", chip=A950)


def test_head_sizes_of_packed_sequences():
    def call(**options):
        return lambda n: arguments(V5, (7, 4, n), (9, 2, n), layout="TND", ends=[7], lengths=[9], **options)

    limit(call(), [1, 80, 256], [257], "needs 64 or 128 or 192")
    limit(call(precise=1), [64, 128, 192], [80, 256], "needs 64 or 128 or 192")
    limit(call(), [80, 512], [513], "at most 512", chip=A950)


def test_the_310p_limits_the_next_token():
    on_310p = partial(assert_limit, NEXT, status=TILING, dtype="FLOAT16", chip=P310)
    on_310p(lambda n: arguments(NEXT, (1, n, 1, 16), (1, 1, 2, 16), heads=(n, 1)), [32], [33], "at most 32")
    on_310p(lambda n: arguments(NEXT, (1, 4, 1, n), (1, 2, 2, n)), [128], [144], "128 for D")
    on_310p(lambda n: arguments(NEXT, (n, 4, 1, 16), (n, 2, 2, 16)), [256], [257], "256 for B")
    on_310p(lambda n: arguments(NEXT, (1, 4, 1, 16), (1, 2, n, 16)), [65536], [65537], "65536 for S")


def test_an_offset_needs_every_query_to_see_a_key():
    def call(**options):
        return arguments(V5, QUERY, KEYS, quantScale2=scale(1), quantOffset2=scale(1), **CAUSAL | options)

    for chip in (A2, A950):
        limit(lambda n: call(lengths=[7, n]), [5], [4], "sees nothing", chip=chip)
        limit(lambda n: call(lengths=[3], mode=4, nextTokens=n), [2], [1], "sees nothing", chip=chip)
    limit(lambda n: call(lengths=[3], mode=0, preTokens=n), [2], [1], "sees nothing")
    limit(lambda n: call(mode=4, nextTokens=n), [0], [-1], "negative reach")


def test_what_a_card_ignores_is_a_departure():
    for version, is_ignored in (("", True), ("V2", True), ("V3", False)):
        for name, query in ((f"PromptFlashAttention{version}", QUERY), (f"IncreFlashAttention{version}", ONE)):
            inputs = arguments(name, query, KEYS, pseShift=T(*query[:3], 7))
            assert warns(name, *inputs, dtype="FLOAT16") == is_ignored
    padding = PADDED["kvPaddingSize"]
    assert warns(NEXT, *arguments(NEXT, ONE, KEYS, kvPaddingSize=padding), dtype="FLOAT16")
    assert not warns(NEXT, *arguments(NEXT, ONE, KEYS, kvPaddingSize=padding, ends=[3]), dtype="FLOAT16")


def attend(query, keys, values, name=V4, chip=A2, **options):
    with aclnn.soc(chip):
        return aclnn.call(name, query, [keys], [values], inputLayout="BNSD", **options)[0]


def test_a_block_that_does_not_exist_is_a_fault():
    query, cache = np.ones((2, 1, 1, 64), "f2"), np.ones((3, 16, 64), "f2")
    options = {"blockSize": 16, "actualSeqLengthsKvOptional": [17, 40]}
    assert (attend(query, cache, cache, blockTableOptional=np.int32([[0, 1, -1], [2, 1, 0]]), **options) == 1).all()
    with pytest.raises(aclnn.AclnnError, match=r"blockTableOptional.* 3"):
        attend(query, cache, cache, blockTableOptional=np.int32([[0, 1, -1], [2, 3, 0]]), **options)


@pytest.mark.parametrize(("padding", "wanted"), [(-5, 5.5), (2, 3.5), (5, 0.5), (6, 0), (2**63 - 1, 0)])
def test_any_padding_stays_inside_the_keys(padding, wanted):
    query, values = np.zeros((1, 1, 1, 64), "f2"), np.arange(7, dtype="f2").repeat(64).reshape(1, 1, 7, 64)
    options = {"kvPaddingSizeOptional": np.int64([padding]), "actualSeqLengthsKvOptional": [2]}
    assert (attend(query, values, values, **options) == wanted).all()


def test_a_result_of_float8_saturates():
    query, values = np.zeros((1, 1, 1, 64), "f2"), np.arange(-32, 32, dtype="f2").reshape(1, 1, 1, 64)
    out, given = np.zeros(query.shape, NUMPY["FLOAT8_E4M3FN"]), {"query": query, "key": [values], "value": [values]}
    given |= {"quantScale2Optional": np.float32([17]), "inputLayout": "BNSD", "attentionOut": out, "softmaxLse": None}
    with aclnn.soc(A950):
        aclnn.plan(V5, **given).run()
    assert np.array_equal(out, (values.astype("f4") * 17).clip(-448, 448).astype(out.dtype))


def largest_workspace(inputs):
    sizing = SIZING[V4]
    specs = specs_of(sizing.params, bind(sizing, sizing.params, with_meta_outputs(V4, inputs), may_copy=False))
    return plan_call(sizing, find_chip(A2), tuple(specs)).workspace_size


def test_the_largest_workspace_does_not_look_at_the_lengths():
    inputs = metas(arguments(V4, TOKENS, CACHE, **SERVED | {"ends": [9, 0], "lengths": [-1, 999]}, **CAUSAL), "FLOAT16")
    assert (
        largest_workspace(inputs)
        == planned(V4, *arguments(V4, TOKENS, CACHE, **SERVED), dtype="FLOAT16").workspace_size
    )
    inputs[1] = [aclnn.Tensor.meta("FLOAT16", CACHE, strides=(4096, 128, 1))]
    assert largest_workspace(inputs) >= 2 * np.prod(CACHE)  # a card copies a cache whose blocks lie apart
    largest_workspace(metas(arguments(V4, QUERY, KEYS, **PREFIX, actualSharedPrefixLen=[99]), "FLOAT16"))
    with refused(TILING, "has 3 rows"):
        largest_workspace(
            metas(arguments(V4, QUERY, CACHE, **paged(16, 1) | {"blockTable": ints([0], [0], [0])}), "FLOAT16")
        )
