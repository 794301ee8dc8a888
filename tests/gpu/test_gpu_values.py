"""The GPU's kernels give the oracle's values, and the CPU's bits."""

import cases  # noqa: F401
import numpy as np
import pytest
from buffers import DENSE, TRANSPOSED, Layout, Placed, layouts, shapes
from harness import refused
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import A2, A950, ALL_DTYPES, FP4, FP8, NAMES, NIBBLES, NUMPY, ORDINARY, P310, assert_same, cast, sample
from table_runs import assert_close, in_c_order, metas, outputs_of, run_case, widened
from tables import TABLES
from twins import IS_REAL, run_on_gpu

import aclnn
from aclnn.plans.gpu import GpuRun

pytestmark = pytest.mark.usefixtures("gpu")
few = settings(max_examples=40)
WIDE = ["FLOAT", "FLOAT16", "BF16"]
PAIRS = [
    *((source, target) for wide in WIDE for small in FP8 + FP4 for source, target in ((wide, small), (small, wide))),
    *((source, "FLOAT") for source in [*ORDINARY, "BF16"]),
    *(("FLOAT", target) for target in [*ORDINARY[1:], "BF16"]),
    *[("INT32", "INT4"), ("DOUBLE", "BF16"), ("DOUBLE", "FLOAT16"), ("COMPLEX64", "COMPLEX32"), ("INT64", "INT8")],
]


def aligned(rank, **options):
    return layouts(rank, **options).map(lambda layout: layout._replace(skew=0))


def check_cast(x, target, layout=DENSE, out_layout=DENSE, chip=A950, phase=0):
    source, out, on_cpu = Placed(x, layout), *(Placed.blank(target, x.shape, out_layout) for _ in range(2))
    if NAMES[x.dtype] in FP4:  # which a card slices only from a storage of whole rows
        source.tensor._spec = source.tensor._spec._replace(storage_shape=(1 << 30,))
    with aclnn.soc(chip):
        run_on_gpu("Cast", source.tensor, target, out.tensor, phase=phase)
        aclnn.plan("Cast", source.tensor, target, on_cpu.tensor).run()
    assert_same(out.read(), cast(source.values, target, chip))
    assert_same(out.read(), on_cpu.read(), nan_payloads=True)


@pytest.mark.share
@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_cast(source, target):
    check_cast(sample(source, (20002 if target == "INT4" else 20003,)), target)


@pytest.mark.parametrize("target", ["FLOAT", "BF16", *FP8, *FP4, "INT8"])
def test_every_half(target):
    check_cast(np.arange(1 << 16, dtype=np.uint16).view(np.float16), target)


def test_every_exponent_and_leading_mantissa_to_hifloat8():
    check_cast((np.arange(1 << 16, dtype=np.uint32) << 16 | np.uint32(1)).view(np.float32), "HIFLOAT8")
    check_cast((np.arange(1 << 16, dtype=np.uint32) << 16).view(np.float32), "HIFLOAT8")


@pytest.mark.parametrize("target", ["FLOAT16", "FLOAT4_E2M1", "COMPLEX128"])
@pytest.mark.parametrize("size", [1, 2, 7, 9, 1001])
def test_memory_that_is_not_aligned_for_vectors(target, size):
    check_cast(sample("FLOAT", (size,)), target, phase=1)


def test_a_chip_keeps_its_own_rules():
    check_cast(sample("FLOAT", (33, 65)), "FLOAT16", TRANSPOSED, chip=P310)


@few
@given(st.data(), shapes(), st.sampled_from([("FLOAT", "BF16"), ("FLOAT16", "FLOAT4_E1M2"), ("FLOAT4_E2M1", "FLOAT")]))
def test_cast_in_any_layout(data, shape, pair):
    out_layout = aligned(len(shape), output=True, dense=pair[1] in NIBBLES)
    if pair[1] in NIBBLES:
        out_layout = out_layout.map(lambda layout: layout._replace(lead=0))
    x, out = (
        Placed(sample(pair[0], shape), data.draw(aligned(len(shape), dense=pair[0] in FP4))),
        Placed.blank(pair[1], shape, data.draw(out_layout)),
    )
    out._items[-1:] &= 0 if x.values.size % 2 and pair[1] in NIBBLES else 255
    run_on_gpu("Cast", x.tensor, pair[1], out.tensor)
    assert_same(out.tensor.numpy().astype("f4"), cast(x.values, pair[1]).astype("f4"))


@pytest.mark.parametrize("layout", [Layout(padding=2), Layout(steps=(1, 3)), Layout(steps=(0, 1))])
def test_the_strided_four_bit_views_that_a_card_reads(layout):
    check_cast(sample("FLOAT4_E2M1", (7, 131)), "FLOAT", layout)


def test_an_output_that_overlaps_its_input():
    memory = np.arange(5000, dtype=np.float32)
    source, out = (aclnn.Tensor.from_buffer(memory, "FLOAT", 4000, offset=offset) for offset in (0, 1000))
    run_on_gpu("Cast", source, "FLOAT", out)
    assert_same(memory[1000:], np.arange(4000, dtype=np.float32))


@few
@given(
    st.data(),
    shapes(max_rank=2, most=300),
    st.sampled_from([1, 3, 16, 40]),
    st.sampled_from(["INT8", "BF16", "FLOAT", "COMPLEX128"]),
)
def test_embedding(data, shape, width, dtype):
    table = Placed(sample(dtype, (23, width)), data.draw(st.just(DENSE) | aligned(2)))
    picks = np.asarray(np.random.default_rng(0).integers(0, 23, shape), data.draw(st.sampled_from(["i4", "i8"])))
    indices, out = Placed(picks, data.draw(aligned(len(shape)))), Placed.blank(dtype, (*shape, width))
    run_on_gpu("Embedding", table.tensor, indices.tensor, out.tensor)
    assert_same(out.read(), table.values[indices.values], nan_payloads=True)


@pytest.mark.parametrize(("place", "bad"), [(0, -1), (5000, 23), (5002, 2**40)])
def test_a_bad_index_writes_nothing_and_leaves_the_gpu_usable(place, bad):
    picks = np.zeros(5003, np.int64)
    picks[place] = bad
    table, out = Placed(sample("FLOAT", (23, 4))), Placed.blank("FLOAT", (5003, 4))
    with refused(507035, rf"aclnnEmbedding: indices\[{place}\] is {bad}, outside the range \[0, 23\)"):
        run_on_gpu("Embedding", table.tensor, Placed(picks).tensor, out.tensor)
    out.assert_untouched()
    check_cast(sample("FLOAT", (9,)), "BF16")


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_only_the_ignored_index_may_lie_outside(dtype):
    scores, weights = Placed(sample("FLOAT", (3, 200))), Placed(sample("FLOAT", (200,)))
    outputs = Placed.blank("FLOAT", (3,)), Placed.blank("FLOAT", ())

    def run(*targets):
        given = scores.tensor, Placed(np.array(targets, dtype)).tensor, weights.tensor, 0, 255
        run_on_gpu("NLLLoss", *given, *(out.tensor for out in outputs))

    run(199, 255, 0)
    with refused(507035, r"target\[2\] is 254"):
        run(199, 255, 254)


@few
@given(
    shapes(max_rank=3, most=400),
    st.sampled_from([1, 10, 16]),
    st.sampled_from(["INT8", "FLOAT16", "INT64"]),
    st.integers(0, 3),
)
def test_one_hot(shape, classes, dtype, axis):
    labels, axis = np.asarray(np.random.default_rng(1).integers(-1, classes + 1, shape)), axis % (len(shape) + 1)
    expected = np.moveaxis(np.where(labels[..., None] == np.arange(classes), 5, 2), -1, axis).astype(NUMPY[dtype])
    on, off = (Placed(np.array([value], NUMPY[dtype])).tensor for value in (5, 2))
    out = Placed.blank(dtype, expected.shape)
    run_on_gpu("OneHot", Placed(labels).tensor, classes, on, off, axis, out.tensor)
    assert_same(out.read(), expected)


@pytest.mark.share
@pytest.mark.parametrize(
    ("dtype", "shape", "mask_shape", "share", "layout"),
    [
        ("FLOAT", (600_003,), (600_003,), 0.5, DENSE),
        ("INT8", (9001,), (9001,), 0.01, DENSE),
        ("DOUBLE", (70, 33), (33,), 0.5, TRANSPOSED),
        ("FLOAT16", (5, 64), (5, 1), 1, DENSE),
        ("FLOAT16", (300_000,), (300_000,), 0.9, Layout(steps=(2,))),
        ("INT64", (), (), 1, DENSE),
        ("INT32", (100,), (100,), 0, DENSE),
    ],
)
@pytest.mark.parametrize("phase", [0, 1])
def test_masked_select(dtype, shape, mask_shape, share, layout, phase):
    x, mask = Placed(sample(dtype, shape), layout), np.asarray(np.random.default_rng(2).random(mask_shape) < share)
    out, expected = Placed.blank(dtype, (x.values.size,)), x.values[np.broadcast_to(mask, shape)]
    run_on_gpu("MaskedSelect", x.tensor, Placed(mask).tensor, out.tensor, phase=phase)
    assert out.tensor.shape == expected.shape
    assert_same(out.read(), np.concatenate([expected, out.values[expected.size :]]), nan_payloads=True)


@pytest.mark.share
@pytest.mark.parametrize("dtype", ["FLOAT", "BF16", "INT8", "INT64", "BOOL", "COMPLEX128"])
@pytest.mark.parametrize(
    ("shape", "dim"), [((50_001,), 0), ((3, 9000), 1), ((600, 300), 1), ((900, 3), 1), ((2000, 12), 0), ((5, 7, 33), 1)]
)
def test_products(dtype, shape, dim):
    random = np.random.default_rng(3)
    is_float = dtype in ("FLOAT", "BF16", "COMPLEX128")
    values = 1 + random.normal(0, 0.004, shape) if is_float else 2 * random.integers(-3, 3, shape) + 1
    values = (random.random(shape) > 0.5 / shape[dim] if dtype == "BOOL" else values).astype(NUMPY[dtype])
    expected, results = np.asarray(widened(values).prod(dim)), []
    for phase in (0, 1):
        out = Placed.blank(dtype, expected.shape)
        run_on_gpu("ProdDim", Placed(values).tensor, dim, False, dtype, out.tensor, phase=phase)
        results.append(out.read())
    assert_close(results[0], expected)
    assert_same(*results)


def test_a_product_of_a_view_with_gaps_on_another_chip():
    x, out = Placed(2 * sample("INT32", (9, 40, 17)) + 1, Layout((2, 0, 1), (1, -2, 3), 1)), Placed.blank("INT32", ())
    with aclnn.soc(A2):
        run_on_gpu("Prod", x.tensor, "INT32", out.tensor)
    assert out.read() == x.values.prod(dtype=np.int32)


@pytest.mark.parametrize("shape", [(3, 512), (5, 3000)])
def test_rows_written_in_place(shape):
    x = np.random.default_rng(4).normal(size=shape).astype("f4")
    powers, tensor = np.exp(x.astype("f8")), aclnn.Tensor.from_buffer(x, "FLOAT", shape)
    run_on_gpu("Softmax", tensor, -1, tensor)
    assert_close(x, powers / powers.sum(-1, keepdims=True))


@pytest.mark.parametrize("is_in_place", [True, False])
def test_a_scatter_copies_its_table_only_to_another(sim, is_in_place):
    table, rows = Placed(sample("FLOAT", (9, 8))), Placed(sample("FLOAT", (2, 8)))
    out, expected = table if is_in_place else Placed.blank("FLOAT", (9, 8)), table.values.copy()
    expected[[7, 2]], before = rows.values, len(sim.launches)
    run_on_gpu("IndexCopy", table.tensor, 0, Placed(np.array([7, 2])).tensor, rows.tensor, out.tensor)
    assert_same(out.read(), expected)
    assert [name for name, *_ in sim.launches[before:]] == ["guard", *["map"] * (not is_in_place), "scatter"]


def chip_and_dtype(table, case):
    dtypes = case.dtypes or ["FLOAT", *ALL_DTYPES]
    runs = [(chip, dtype) for chip in reversed(case.chips) for dtype in dtypes if dtype in table.dtypes[chip]]
    return runs[0] if runs else (case.chips[-1], dtypes[0])


def test_no_operator_refuses(gpu):
    """Each gets ready to launch, short of compiling."""
    for table in TABLES.values():
        case = table.cases[0]
        chip, dtype = chip_and_dtype(table, case)
        with aclnn.soc(chip):
            inputs = metas(case.arguments, dtype)
            outputs = metas(outputs_of(table.name, inputs, case.out), dtype)
            plan = aclnn.plan(table.name, *in_c_order(table.name, inputs, outputs))._plan
        GpuRun(plan, gpu.number, [], [])


@pytest.mark.share(60)
@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_every_other_operator(table):
    """The simulator takes its first and its last case. In-place forms share the others' kernels."""
    for case in table.cases if IS_REAL else (table.cases[0], table.cases[-1]):
        run_case(table, case, *chip_and_dtype(table, case), odd=False, runner=run_on_gpu)
