"""The thread pool's native code. Nothing in it takes the GIL.

The caller deals a job's tasks into one run for each thread and opens the gate. A thread works through its own run,
so repeated calls find their data in the same core's cache, and then helps with the others. The caller waits only for
workers that came through the gate, so one that is asleep or descheduled delays nobody.
"""

from collections.abc import Callable

from aclnn.backends.builder import I1, I32, I64, PTR, VOID, Function, Module, Value, Variable
from aclnn.backends.cpu.target import Target

# The state is cache lines: two for the pool, then one for each thread. These are byte offsets within them.
LINE = 128
_GATE, _BUSY, _TOTAL = 0, 8, 16
_JOB = LINE  # the stage, its three pointers, the number of threads, and the bytes of scratch that each has for itself
THREADS_START = 2 * LINE
_NEXT, _END, _ASLEEP = 0, 8, 16
WAKE_LOCK, POOL, NUMBER = 24, 32, 40
_RESERVED = 48  # tasks at the end of the run that are left to its owner

# The gate holds the job's number, whether it is open, and how many workers are inside.
_OPEN, _NEXT_JOB = 1 << 31, 1 << 32
_PATIENCE = {"x86": 300_000, "other": 4_000}  # about 100 microseconds, in cycles or in turns of the loop


def pool_source(target: Target) -> str:
    module = Module()
    _define_work(module)
    _define_run(module, target)
    _define_worker(module, target)
    return str(module)


def _read(pointer: Value) -> Value:
    return pointer.code.emit(I64, f"load atomic i64, {pointer} seq_cst, align 8")


def _update(operation: str, pointer: Value, operand: Value | int) -> Value:
    """Gives the value from before."""
    value = operand if isinstance(operand, Value) else pointer.code.i64(operand)
    return pointer.code.emit(I64, f"atomicrmw {operation} {pointer}, {value} seq_cst, align 8")


def _replace(pointer: Value, expected: Value, new: Value) -> Value:
    pair = pointer.code.emit(I64, f"cmpxchg {pointer}, {expected}, {new} seq_cst seq_cst, align 8")
    return pointer.code.emit(I1, f"extractvalue {{ i64, i1 }} {pair.name}, 1")


def _pause(code: Function, target: Target) -> None:
    if target.is_x86:
        code.call(VOID, "llvm.x86.sse2.pause")
    elif target.is_arm:
        code.call(VOID, "llvm.aarch64.isb", code.constant(I32, 15))


def _thread(pool: Value, number: Value) -> Value:
    return pool.at(number * LINE + THREADS_START)


def _define_work(module: Module) -> None:
    """Runs tasks until none is left, and adds their results to the total."""
    code = module.function("work", VOID, [PTR, I64], private=True)
    pool, number = code.params
    stage, *arguments = (pool.at(_JOB).word(i, PTR) for i in range(4))
    threads, total = pool.at(_JOB).word(4), Variable(code.i64(0))
    arguments[2] = arguments[2].at(number * pool.at(_JOB).word(5))
    with code.when(number < threads), code.count(0, threads) as turn:
        run = _thread(pool, (number + turn) % threads)
        end = run.at(_END).load(I64)
        # An owner that is at work finishes its last tasks sooner than their data could move to another core.
        # That does not hold for those with scratch of their own, which compute much more than they read.
        with code.when(turn.equals(0) & pool.at(_JOB).word(5).equals(0)):
            _update("xchg", run.at(_RESERVED), 2)
        with code.loop() as loop:
            loop.only_while(_read(run.at(_NEXT)) < end - turn.equals(0).select(0, _read(run.at(_RESERVED))))
            task = _update("add", run.at(_NEXT), 1)
            loop.only_while(task < end)
            total.add(code.call_pointer(I64, stage, *arguments, task))
    with code.when(total.get().differs(0)):
        _update("add", pool.at(_TOTAL), total.get())
    code.returns()


def _define_run(module: Module, target: Target) -> None:
    code = module.function("run", I64, [PTR, PTR, PTR, PTR, PTR, I64, I64, I64])
    pool, stage, *arguments, tasks, threads, private_bytes = code.params
    total, is_ours = Variable(code.i64(0)), Variable(code.constant(I1, 0))
    with code.when(threads > 1):
        is_ours.set(_update("xchg", pool.at(_BUSY), 1).equals(0))
    for shared in code.either(is_ours.get()):
        if not shared:
            with code.count(0, tasks) as task:
                total.add(code.call_pointer(I64, stage, *arguments, task))
            continue
        for i, value in enumerate([stage, *arguments, threads, private_bytes]):
            pool.at(_JOB + 8 * i).store(value)
        pool.at(_TOTAL).store(code.i64(0))
        with code.count(0, threads) as number:
            _thread(pool, number).at(_NEXT).store(tasks * number // threads)
            _thread(pool, number).at(_RESERVED).store(code.i64(0))
            _thread(pool, number).at(_END).store(tasks * (number + 1) // threads)
        _update("add", pool.at(_GATE), _NEXT_JOB + _OPEN)
        with code.count(1, threads) as number:
            worker = _thread(pool, number)
            with code.when(_update("xchg", worker.at(_ASLEEP), 0).differs(0)):
                code.call(VOID, "PyThread_release_lock", worker.at(WAKE_LOCK).load(PTR))
        code.call(VOID, "work", pool, code.i64(0))
        _update("sub", pool.at(_GATE), _OPEN)
        _await_workers(code, pool, target)
        total.set(_read(pool.at(_TOTAL)))
        _update("xchg", pool.at(_BUSY), 0)
    code.returns(total.get())


def _await_workers(code: Function, pool: Value, target: Target) -> None:
    turns = Variable(code.i64(0))
    with code.loop() as loop:
        loop.only_while((_read(pool.at(_GATE)) & _OPEN - 1).differs(0))
        _pause(code, target)
        turns.add(1)
        with code.when(turns.get() > 2000):  # the worker may be waiting for this very core
            code.call(I32, "sched_yield")


def _define_worker(module: Module, target: Target) -> None:
    code = module.function("worker", VOID, [PTR])
    (me,) = code.params
    pool, number = me.at(POOL).load(PTR), me.at(NUMBER).load(I64)
    last_job, turns = Variable(code.i64(0)), Variable(code.i64(0))

    def clock() -> Value:
        return code.call(I64, "llvm.readcyclecounter") if target.is_x86 else turns.get()

    def has_news(gate: Value) -> Value:
        return (gate >> 32).differs(last_job.get())

    idle_since = Variable(clock())
    with code.loop():
        gate = _read(pool.at(_GATE))
        for news in code.either(has_news(gate)):
            if news:
                for is_open in code.either((gate & _OPEN).differs(0)):
                    if not is_open:
                        last_job.set(gate >> 32)
                        continue
                    with code.when(_replace(pool.at(_GATE), gate, gate + 1)):
                        is_wanted = number < pool.at(_JOB).word(4)
                        code.call(VOID, "work", pool, number)
                        _update("sub", pool.at(_GATE), 1)
                        last_job.set(gate >> 32)
                        idle_since.set(is_wanted.select(clock(), idle_since.get()))
                continue
            _pause(code, target)
            turns.add(1)
            with code.when(~(clock() - idle_since.get()).below(_PATIENCE["x86" if target.is_x86 else "other"])):
                _sleep(code, me, lambda: has_news(_read(pool.at(_GATE))))
                idle_since.set(clock())
    code.returns()


def _sleep(code: Function, me: Value, has_news: Callable[[], Value]) -> None:
    """Whoever clears the flag decides: if a caller did, it releases the lock, and that release must be consumed."""
    _update("xchg", me.at(_ASLEEP), 1)
    must_wait = Variable(code.constant(I1, 1))
    with code.when(has_news()):
        must_wait.set(_update("xchg", me.at(_ASLEEP), 0).equals(0))
    with code.when(must_wait.get()):
        code.call(I32, "PyThread_acquire_lock", me.at(WAKE_LOCK).load(PTR), code.constant(I32, 1))
