"""Programs that use aclnn hard, each for a fresh interpreter: `python hard_use.py NAME SEED ROUNDS`.

Each prints "passed". One that hangs prints its threads' stacks and fails.
"""

import faulthandler
import gc
import os
import random
import signal
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from numpy.testing import assert_array_equal

import aclnn

PATIENCE = int(os.environ.get("PATIENCE", 300))
CHIPS = ("310p", "910a", "910b", "a3", "950")
LARGE = 300_000  # for the pool, and for a stream's own thread


def whole_numbers(seed, *shape):
    """Small enough for every sum and product here to be exact, in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype("f4")


def cast(seed):
    x, dtype = whole_numbers(seed, LARGE), ("int8", "int32", "float16", "float64")[seed % 4]
    assert_array_equal(aclnn.cast(x, dtype), x.astype(dtype), strict=True)


def select(seed):
    x = whole_numbers(seed, LARGE)
    assert_array_equal(aclnn.masked_select(x, x > 0), x[x > 0])


def add(seed):
    x, y = whole_numbers(seed, 2, 300, 500)
    assert_array_equal(aclnn.call("Add", x, y, 2), x + 2 * y)


def total(seed):
    x = whole_numbers(seed, 300, 500)
    assert_array_equal(aclnn.call("ReduceSum", x, [seed % 2], False, "float32"), x.sum(seed % 2))


def sort(seed):
    x = whole_numbers(seed, 20, 500)
    assert_array_equal(aclnn.call("Sort", x, True, 1, False)[1], x.argsort(1, kind="stable"))


def product(seed, size=256):
    a, b = whole_numbers(seed, 2, size, size)
    weights = np.arange(size) % 7 + 1
    found = aclnn.call("Matmul", a, b, 1)
    assert_array_equal(found.astype("i8") @ weights, a.astype("i8") @ (b.astype("i8") @ weights))


def solve(seed, size=256):
    """BLAS multiplies. The expected value uses none, so that all of BLAS's work is aclnn's."""
    b = whole_numbers(seed, size, size)
    found, _ = aclnn.call("TriangularSolve", b, np.tri(size, dtype=b.dtype), False, False, False)
    assert_array_equal(found, np.diff(b, axis=0, prepend=0))


def chain(seed, stream=None):
    stream, x = stream or aclnn.Stream(), whole_numbers(seed, LARGE)
    half, out = np.zeros(LARGE, "f2"), np.zeros(LARGE, "i4")
    aclnn.plan("Cast", x, "half", half).run(stream=stream)
    aclnn.plan("Cast", half, "int32", out).run(stream=stream)
    stream.synchronize()
    assert_array_equal(out, x)


WORK = (cast, select, add, total, sort, product, solve, chain)


def threads(seed, rounds):
    shared, start = aclnn.Stream(), threading.Barrier(16)

    def work(number):
        dice, chip = random.Random(seed * 16 + number), CHIPS[number % 5]
        with aclnn.soc(chip):
            start.wait()
            for _ in range(rounds):
                dice.choice(WORK)(dice.randrange(1000))
                chain(dice.randrange(1000), shared)
                try:
                    has_bf16 = aclnn.cast(np.float32([1]), "BF16") is not None
                except aclnn.AclnnError:
                    has_bf16 = False
                assert has_bf16 == (chip not in ("310p", "910a"))

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))


def _fork_and_check(*work):
    if not (child := os.fork()):
        try:
            faulthandler.register(signal.SIGALRM, chain=True)
            signal.alarm(PATIENCE // 2)
            for each in work:
                each(1)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    return child


def _fork_beside(background, work, seed, rounds):
    dice, done = random.Random(seed), threading.Event()

    def go_on():
        while not done.is_set():
            background()

    with ThreadPoolExecutor(1) as pool:
        running, children = pool.submit(go_on), []
        for _ in range(rounds):
            time.sleep(dice.uniform(0, 0.1))
            children.append(_fork_and_check(*work))
        done.set()
        running.result()
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * rounds


def fork_in_first_calls(seed, rounds):
    """The other thread imports the operators, imports LLVM and compiles."""
    np.random.default_rng()  # NumPy's own late import is not ours to guard
    dice = random.Random(seed)
    _fork_beside(lambda: [each(0) for each in dice.sample(WORK, len(WORK))], WORK, seed, rounds)


def fork_in_products(seed, rounds):
    a, b = whole_numbers(seed, 2, 700, 700)
    product(seed, 700), solve(seed), chain(seed)
    expected = aclnn.call("Matmul", a, b, 1)

    def multiply():
        assert (aclnn.call("Matmul", a, b, 1) == expected).all()
        solve(seed, 700)

    _fork_beside(multiply, (product, solve, chain), seed, rounds)


def _interrupt(work, seconds):
    """Runs `work` until Ctrl-C comes. A finaliser may swallow one, so it comes again until it has been seen."""
    is_wanted, seen = False, threading.Event()

    def handle(number, frame):
        if is_wanted:
            raise KeyboardInterrupt

    def press():
        delay = seconds
        while not seen.wait(delay):
            os.kill(os.getpid(), signal.SIGINT)
            delay = 0.5

    signal.signal(signal.SIGINT, handle)
    sys.unraisablehook = lambda event: event.exc_type is KeyboardInterrupt or sys.__unraisablehook__(event)
    (user := threading.Thread(target=press, daemon=True)).start()
    try:
        is_wanted = True
        while True:
            work()
    except KeyboardInterrupt:
        is_wanted = False
    seen.set(), user.join()
    assert signal.getsignal(signal.SIGINT) is handle


def interrupt_first_calls(seed, rounds):
    dice = random.Random(seed)
    np.random.default_rng()
    for _ in range(rounds):
        _interrupt(lambda: dice.choice(WORK)(dice.randrange(4)), dice.uniform(1e-4, 0.04))
    for each in WORK:
        for variant in range(4):
            each(variant)
    assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])


def interrupt_compiles(seed, rounds):
    """The smallest compile spends the largest share of its time between llvmlite's calls, where Ctrl-C does harm."""
    from aclnn.backends import codegen
    from aclnn.backends.cpu.target import host_target

    dice, compile_one = random.Random(seed), partial(codegen.object_code, "define i8 @f() {ret i8 1}", host_target())
    expected = compile_one()
    with ThreadPoolExecutor(1) as other_thread:
        for _ in range(rounds):
            _interrupt(compile_one, dice.uniform(1e-4, 2e-3))
            gc.collect(1)
            assert other_thread.submit(compile_one).result() == expected


def interrupt_long_calls(seed, rounds):
    """What an interrupted call leaves behind is freed at once. A kernel that still ran would spoil the canaries."""
    dice, stream, x = random.Random(seed), aclnn.Stream(), whole_numbers(seed, 1000, 2000)

    def queue_and_wait():
        for _ in range(3):
            aclnn.plan("Cast", x.copy(), "int32", np.empty(x.shape, "i4")).run(stream=stream)
        stream.synchronize()

    def multiply():
        aclnn.call("Matmul", x[:300], x[:300].T, 1), solve(seed)

    calls = (queue_and_wait, lambda: aclnn.cast(x.T, "int32"), multiply)
    for call in calls:
        call()
    for turn in range(rounds):
        _interrupt(calls[turn % 3], dice.uniform(1e-4, 0.02))
        canaries = [np.full(x.shape, 77, "i4") for _ in range(3)]
        stream.synchronize()
        assert all((canary == 77).all() for canary in canaries)
        chain(turn, stream), product(turn)
    assert os.waitpid(_fork_and_check(solve), 0)[1] == 0  # no lock was left held


def everything(seed, rounds):
    for each in WORK * rounds:
        each(seed)


if __name__ == "__main__":
    faulthandler.enable()
    faulthandler.dump_traceback_later(PATIENCE, exit=True)
    aclnn.set_num_threads(3)
    globals()[sys.argv[1]](*map(int, sys.argv[2:]))
    print("passed")
