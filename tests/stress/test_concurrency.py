"""Threads, forks and Ctrl-C, each in a fresh interpreter. hard_use.py runs the same at any length."""

from pathlib import Path

import pytest
from harness import output_of, python

HARD_USE = Path(__file__).with_name("hard_use.py")


def run(name, rounds, **environment):
    done = python(HARD_USE, name, "0", str(rounds), PYTHONWARNINGS="ignore::DeprecationWarning", **environment)
    assert (done.returncode, done.stdout) == (0, "passed\n"), done.stderr


@pytest.mark.parametrize(
    ("name", "rounds"), [("threads", 2), ("fork_in_first_calls", 3), ("interrupt_first_calls", 20)]
)
def test_with_every_kernel_still_to_compile(tmp_path, name, rounds):
    run(name, rounds, ACLNN_CACHE_DIR=tmp_path)


@pytest.mark.parametrize(
    ("name", "rounds"), [("fork_in_products", 4), ("interrupt_compiles", 100), ("interrupt_long_calls", 9)]
)
def test_in_the_middle_of_work(name, rounds):
    run(name, rounds)


# Newer threadpoolctl ignores other threads for as long as the one that made the setting lives.
@pytest.mark.parametrize("setting", ["threadpool_limits(3, 'blas')", "pool.submit(threadpool_limits, 3, 'blas')"])
def test_concurrent_solves_leave_blas_with_the_programs_own_thread_count(setting):
    code = f"""
        from concurrent.futures import ThreadPoolExecutor
        from threadpoolctl import threadpool_info, threadpool_limits
        with ThreadPoolExecutor(1) as pool:
            {setting}
        aclnn.set_num_threads(1)
        x = np.ones((256, 256), "f4")
        with ThreadPoolExecutor(16) as pool:
            solved = pool.map(lambda _: aclnn.call("TriangularSolve", x, x, False, False, False)[0], range(64))
            assert all(each.sum() == 256 for each in solved)
        print(all(blas["num_threads"] == 3 for blas in threadpool_info() if blas["user_api"] == "blas"))
    """
    assert output_of(code) == "True"


def test_after_a_solve_any_thread_can_still_limit_blas():
    code = """
        from concurrent.futures import ThreadPoolExecutor
        from threadpoolctl import threadpool_info, threadpool_limits
        def counts():
            return {blas["num_threads"] for blas in threadpool_info() if blas["user_api"] == "blas"}
        def limited():
            with threadpool_limits(5, "blas"):
                return counts()
        aclnn.set_num_threads(max(counts()) + 1)
        x = np.ones((512, 512), "f4")
        aclnn.call("TriangularSolve", x, x, False, False, False)
        print(ThreadPoolExecutor(1).submit(limited).result())
    """
    assert output_of(code) == "{5}"
