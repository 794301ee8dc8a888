import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import meta, refused
from oracle import A2, A3, A910, P310

import aclnn

DEFAULT = "Ascend950PR_9579"


def current():
    return str(aclnn.plan("Cast", meta("FLOAT", [1]), "FLOAT", meta("FLOAT", [1]))).split()[2]


@pytest.mark.parametrize(
    ("chip", "names"),
    [
        ("Ascend310B4", ["Ascend310B4", "Ascend310B", "310b", "310B4"]),
        ("Ascend310B1", ["Ascend310B1", "310b1"]),
        (P310, [P310, "310p"]),
        (A910, [A910, "910a"]),
        (A2, [A2, "910b", "910B", "A2"]),
        (A3, [A3, "a3"]),
        (DEFAULT, ["Ascend950PR", "950"]),
        ("Ascend910B4", ["ascend910b4"]),
    ],
)
def test_names(chip, names):
    for name in names:
        with aclnn.soc(name):
            assert current() == chip


def test_bad_names():
    with refused(match="'H100'.*Ascend910B3"):
        aclnn.soc("H100")
    with pytest.raises(TypeError):
        aclnn.soc(950)


@pytest.mark.parametrize("name", ["Ascend910B", "ascend910b", " ASCEND910B "])
def test_the_name_that_two_generations_share_is_refused_with_both(monkeypatch, name):
    with refused(match="ambiguous.*Ascend910A.*A2"):
        aclnn.soc(name)
    monkeypatch.setenv("ACLNN_SOC", name)
    with refused(match="ACLNN_SOC.*ambiguous.*Ascend910A.*A2"):
        current()


def test_blocks_nest_and_unwind():
    with aclnn.soc(A2):
        with pytest.raises(KeyError), aclnn.soc(P310):
            raise KeyError
        assert current() == A2
    assert current() == DEFAULT


def test_each_thread_has_its_own_chip():
    with ThreadPoolExecutor(1) as other:
        assert other.submit(current).result() == DEFAULT
        with aclnn.soc(A2):
            assert (other.submit(current).result(), current()) == (DEFAULT, A2)


def test_each_task_has_its_own_chip():
    async def task(chip):
        with aclnn.soc(chip):
            await asyncio.sleep(0)
            return current()

    async def both():
        return await asyncio.gather(task(P310), task(A3))

    assert asyncio.run(both()) == [P310, A3]


def test_the_environment_gives_the_default(monkeypatch):
    monkeypatch.setenv("ACLNN_SOC", "310p")
    assert current() == P310
    with aclnn.soc(A2):
        assert current() == A2
    monkeypatch.setenv("ACLNN_SOC", "H100")
    with refused(match="ACLNN_SOC.*H100"):
        current()


def test_a_refusal_says_what_this_chip_takes_and_which_would_accept():
    with aclnn.soc(P310), refused() as caught:
        aclnn.plan("Cast", meta("BF16", [1]), "FLOAT", meta("FLOAT", [1]))
    for fact in ("aclnnCast", "self is DT_BFLOAT16", P310, "DT_FLOAT16", A2, A3, DEFAULT, "161002", "EZ1001"):
        assert fact in str(caught.value)
    assert A910 not in str(caught.value)
