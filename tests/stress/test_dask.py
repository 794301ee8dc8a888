"""The chosen chip reaches Dask's workers. The 310P has no BF16, and the default chip has."""

import copy
import inspect
import pickle

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client
from harness import refused
from oracle import assert_same

import aclnn

FUNCTIONS = (aclnn.cast, aclnn.embedding, aclnn.masked_select, aclnn.one_hot, aclnn.prod, aclnn.call)
VALUES = np.random.default_rng(0).choice(np.float32([0.5, -1, 2, 1]), (12, 10))
META = np.empty((0, 0), "f4")


def chip():
    return repr(aclnn.plan("Cast", VALUES, "float32", VALUES.copy())).splitlines()[0].split()[-1]


@aclnn.soc("910a")
def decorated():
    """Its own words."""
    return chip()


def sent(function):
    return pickle.loads(pickle.dumps(function))


@pytest.fixture(params=["threads", "worker processes"])
def scheduler(request):
    if request.param == "threads":
        with dask.config.set(scheduler="threads"):
            yield
    else:
        with aclnn.soc("310p"):  # which must not stick to the cluster
            client = Client(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
        with client:
            yield


def test_blocks_and_reductions(scheduler, monkeypatch):
    x = da.from_array(VALUES, chunks=5)

    def to_bf16():
        return x.map_blocks(aclnn.cast, "bfloat16", meta=META)

    on_the_default_chip = to_bf16().persist()  # a worker keeps these blocks, under their keys
    assert_same(on_the_default_chip.compute().astype("f4"), VALUES)
    with aclnn.soc("310p"):
        assert_same(x.map_blocks(aclnn.cast, "float16", dtype="f2").compute(), VALUES.astype("f2"))
        assert_same(da.map_blocks(aclnn.call, "Mul", x, x, dtype="f4").compute(), VALUES * VALUES)
        with refused() as here:
            aclnn.cast(VALUES[:5, :5], "bfloat16")
        with refused(match="Ascend310P3") as there:
            to_bf16().compute()
    assert (there.value.reason, str(there.value)) == (here.value.reason, str(here.value))
    assert_same(to_bf16().compute().astype("f4"), VALUES)

    with refused(match="Ascend310P3"):
        x.map_blocks(aclnn.soc("310p")(lambda block: aclnn.cast(block, "bfloat16")), meta=META).compute()
    product = aclnn.soc("910b")(lambda block, axis, keepdims: aclnn.prod(block, axis[0], keepdim=keepdims))
    assert_same(da.reduction(x, product, product, axis=0, dtype="f4").compute(), VALUES.prod(0))

    monkeypatch.setenv("ACLNN_SOC", "910a")  # which the workers did not start with
    with refused(match="Ascend910A"):
        to_bf16().compute()


@pytest.mark.parametrize("function", FUNCTIONS)
def test_keys_differ_between_chips_and_only_between_them(function):
    def key(name):
        with aclnn.soc(name):
            return dask.tokenize.tokenize(function, ensure_deterministic=True)

    assert sent(function) is function
    assert key("310p") == key("Ascend310P3")
    assert len({key("310p"), key("910b"), dask.tokenize.tokenize(function)}) == 3
    with aclnn.soc("310p"):
        assert copy.deepcopy(function) is function
        assert inspect.signature(sent(function)) == inspect.signature(function)
    assert inspect.isroutine(function) and function.__doc__ and getattr(aclnn, function.__name__) is function


def test_a_function_that_arrived_keeps_its_chip_except_in_a_later_block():
    cast = aclnn.cast

    def with_its_own_block():
        with aclnn.soc("950"):
            return cast(VALUES, "bfloat16")

    with aclnn.soc("310p"):
        alone, inside = pickle.dumps(cast), cloudpickle.dumps(with_its_own_block)
    with aclnn.soc("910b"), refused(match="Ascend310P3"):  # as in a worker that was forked inside a block
        sent(pickle.loads(alone))(VALUES, "bfloat16")
    assert_same(pickle.loads(inside)().astype("f4"), VALUES)


def test_binding_a_function():
    class Model:
        @aclnn.soc("310p")
        def method(self, *, word):
            return word, chip()

    with aclnn.soc("910b"):
        assert sent(aclnn.soc("310p")(chip))() == "Ascend310P3"
        assert sent(decorated)() == sent(sent(decorated))() == "Ascend910A"
        assert Model().method(word=1) == (1, "Ascend310P3")
        with refused(match="Ascend310P3"):
            sent(aclnn.soc("310p")(aclnn.cast))(VALUES, "bfloat16")
        assert chip() == "Ascend910B3"
    assert (decorated.__name__, decorated.__doc__) == ("decorated", "Its own words.")
    with pytest.raises(TypeError, match="expected a function"):
        aclnn.soc("310p")("cast")
