"""One rank of a job that calls libhccl through ctypes: `ranks.py FOLDER SCENARIO...`, with RANK and SIZE set.

Every rank draws all ranks' inputs, and works out by NumPy what it must get.
"""

import ctypes
import functools
import os
import signal
import sys
import threading
import time
from ctypes import byref, c_char_p, c_int, c_uint64, c_void_p
from pathlib import Path

import ml_dtypes
import numpy as np

acl, hccl = ctypes.CDLL("libascendcl.so"), ctypes.CDLL("libhccl.so")
acl.aclGetRecentErrMsg.restype = c_char_p
FOLDER, RANK, SIZE = Path(sys.argv[1]), int(os.environ["RANK"]), int(os.environ["SIZE"])
TYPES = {"i1": 0, "i2": 1, "i4": 2, "f2": 3, "f4": 4, "i8": 5, "u8": 6, "f8": 10, ml_dtypes.bfloat16: 11}
INT32, FP32, SUM, MAX = 2, 4, 0, 2
FOLDS = np.add, np.multiply, np.maximum, np.minimum
PARA, MEMORY, TIMEOUT, REMOTE, TASK_TIMEOUT = 1, 3, 9, 21, 107020
random = np.random.default_rng(0)


def message():
    return (acl.aclGetRecentErrMsg() or b"").decode()


def good(status):
    assert status == 0, (status, message())


def made(function, *arguments):
    good(function(*arguments, byref(handle := c_void_p())))
    return handle


def upload(values):
    values, size = np.ascontiguousarray(values), c_uint64(max(values.nbytes, 1))
    good(acl.aclrtMalloc(byref(memory := c_void_p()), size, 0))
    if values.size:
        good(acl.aclrtMemcpy(memory, size, c_void_p(values.ctypes.data), size, 1))
    return memory


def expect(memory, wanted):
    good(acl.aclrtSynchronizeStream(stream))
    got, size = np.empty_like(wanted), c_uint64(wanted.nbytes)
    if got.size:
        good(acl.aclrtMemcpy(c_void_p(got.ctypes.data), size, memory, size, 2))
    assert got.tobytes() == wanted.tobytes(), (got, wanted)


def call(name, *arguments, on=None, stream_of_its_own=None):
    """Integers go as 64 bits, which also serves for narrower parameters."""
    words = [c_uint64(each) if isinstance(each, int | np.integer) else each for each in arguments]
    good(getattr(hccl, f"Hccl{name}")(*words, on or world, stream_of_its_own or stream))


def counts(numbers):
    return (c_uint64 * len(numbers))(*map(int, numbers))


def drawn(*shape, dtype="f4"):
    return (random.standard_normal((SIZE, *shape)) * 9 + 40 * (dtype == "u8")).astype(dtype)


def configuration(name=b"", timeout=-1):
    config = bytearray(2232)
    config[:16] = np.uint32([len(config), 0, 0xF0F0F0F0, 10]).tobytes()
    config[32 : 32 + len(name)], config[316:320] = name, np.int32(timeout).tobytes()
    return bytes(config)


def part(ranks=None, **options):
    ranks = ranks or list(range(SIZE))
    listed, rank = (c_int * len(ranks))(*ranks), ranks.index(RANK)
    arguments = byref(world), len(ranks), listed, c_uint64(7), rank, configuration(**options)
    return made(hccl.HcclCreateSubCommConfig, *arguments)


def root_info(name):
    info, path = ctypes.create_string_buffer(4108), FOLDER / name
    if RANK == 0:
        good(hccl.HcclGetRootInfo(info))
        path.with_suffix(".part").write_bytes(info.raw)
        path.with_suffix(".part").rename(path)
    while not path.exists():
        time.sleep(0.01)
    return path.read_bytes()


def meet():
    call("Barrier")
    good(acl.aclrtSynchronizeStream(stream))


def fails(comm, result, *parts):
    """The stream reports it, and the communicator keeps it."""
    status, text = acl.aclrtSynchronizeStream(stream), message()
    assert status == TASK_TIMEOUT and all(each in text for each in parts), (status, text)
    good(hccl.HcclGetCommAsyncError(comm, byref(error := c_int())))
    assert error.value == result and parts[0] in message()
    assert hccl.HcclBarrier(comm, stream) == result and parts[0] in message()


def reductions():
    for dtype, number in TYPES.items():
        for operation, fold in enumerate(FOLDS):
            if operation == SUM or (dtype, operation) in (("f4", 1), ("i1", 1), ("f2", 2), ("i4", 3)):
                x = drawn(37, dtype=dtype)
                call("AllReduce", memory := upload(x[RANK]), memory, 37, number, operation)
                expect(memory, functools.reduce(fold, x))
    x = drawn(100_003)  # each rank folds a share
    total = functools.reduce(np.add, x)
    assert SIZE < 3 or not np.array_equal(total, functools.reduce(np.add, x[::-1]))
    call("AllReduce", source := upload(x[RANK]), target := upload(0 * total), total.size, FP32, SUM)
    call("AllReduce", source, source, total.size, FP32, SUM)
    expect(target, total), expect(source, total)
    call("Reduce", upload(x[RANK]), target := upload(np.ones_like(total)), total.size, FP32, SUM, 1)
    expect(target, total if RANK == 1 else np.ones_like(total))
    x = drawn(SIZE, 5)
    own = c_void_p((source := upload(x[RANK])).value + 20 * RANK)
    call("ReduceScatter", source, own, 5, FP32, MAX)
    expect(own, x.max(0)[RANK])
    x, sizes, starts = drawn(20), [3, 0, 5, 1][:SIZE], [9, 0, 2, 15][:SIZE]
    call("ReduceScatterV", upload(x[RANK]), counts(sizes), counts(starts), target, sizes[RANK], FP32, SUM)
    expect(target, functools.reduce(np.add, x)[starts[RANK] :][: sizes[RANK]])


def movements():
    x = drawn(300_000)
    call("Broadcast", memory := upload(x[RANK]), x[0].size, FP32, 1)
    expect(memory, x[1])
    whole = upload(x * (np.arange(SIZE) == RANK)[:, None].astype("f4"))
    call("AllGather", c_void_p(whole.value + RANK * x[0].nbytes), whole, x[0].size, FP32)
    expect(whole, x)
    call("AllGather", memory := upload(np.tile(x[RANK], SIZE)), memory, x[0].size, FP32)  # over its own input
    expect(memory, x)
    call("Scatter", whole if RANK == 1 else None, memory, x[0].size, FP32, 1)
    expect(memory, x[RANK])
    sizes, starts, wanted = [3, 0, 5, 1][:SIZE], [9, 0, 2, 15][:SIZE], np.zeros(20, "f4")
    call("AllGatherV", upload(x[RANK]), sizes[RANK], memory := upload(wanted), counts(sizes), counts(starts), FP32)
    for rank in range(SIZE):
        wanted[starts[rank] :][: sizes[rank]] = x[rank, : sizes[rank]]
    expect(memory, wanted)
    x, matrix = drawn(SIZE, 6), random.integers(0, 7, (SIZE, SIZE))
    call("AlltoAll", upload(x[RANK]), 6, FP32, memory := upload(x[0]), 6, FP32)
    expect(memory, x[:, RANK].copy())
    got = np.concatenate([x[rank, RANK, : matrix[rank, RANK]] for rank in range(SIZE)])
    sending = upload(x[RANK]), counts(matrix[RANK]), counts(range(0, 6 * SIZE, 6)), FP32
    ends = np.cumsum([0, *matrix[:, RANK]])
    call("AlltoAllV", *sending, memory := upload(0 * got), counts(matrix[:, RANK]), counts(ends), FP32)
    expect(memory, got)
    packed = np.concatenate([x[RANK, rank, : matrix[RANK, rank]] for rank in range(SIZE)])
    call("AlltoAllVC", upload(packed), counts(matrix.ravel()), FP32, memory := upload(0 * got), FP32)
    expect(memory, got)


def pairs():
    x, after, before = drawn(70_000), (RANK + 1) % SIZE, (RANK - 1) % SIZE
    source, count = upload(x[RANK]), x[0].size
    target = upload(0 * x[0])
    calls = [("Send", source, count, FP32, after), ("Recv", target, count, FP32, before)]
    for each in calls if RANK else calls[::-1]:
        call(*each)
    expect(target, x[before])
    good(hccl.HcclGroupStart())
    call("Send", source, count, FP32, before), call("Recv", target, count, FP32, after)
    call("Recv", own := upload(0 * x[0]), count, FP32, RANK), call("Send", source, count, FP32, RANK)
    good(hccl.HcclGroupEnd())
    expect(target, x[after]), expect(own, x[RANK])
    own = upload(0 * x[0])
    items = [(0, source, after), (0, source, RANK), (1, target, before), (1, own, RANK)]
    packed = np.uint64([(kind, memory.value, count, FP32 + (rank << 32)) for kind, memory, rank in items])
    call("BatchSendRecv", packed.tobytes(), len(items))
    expect(target, x[before]), expect(own, x[RANK])


def parts():
    ranks, x = list(range(RANK % 2, SIZE, 2))[::-1], drawn(4)
    comm = part(ranks, name=b"half")
    good(hccl.HcclGetCommName(comm, name := ctypes.create_string_buffer(128)))
    assert name.value == b"half"
    call("AllGather", upload(x[RANK]), memory := upload(x), 4, FP32, on=comm)
    good(hccl.HcclCommDestroy(comm))  # without waiting
    expect(memory, x[ranks])


def two_streams():
    """Calls match in the order in which they were made, though rank 0's first is held up."""
    x, y, other, pause = drawn(4), drawn(4), made(acl.aclrtCreateStream), c_void_p(200_000)
    first, second = upload(x[RANK]), upload(y[RANK])
    if RANK == 0:
        good(acl.aclrtLaunchHostFunc(other, ctypes.CDLL(None).usleep, pause))
    call("Broadcast", first, 4, FP32, 0, stream_of_its_own=other), call("Broadcast", second, 4, FP32, 0)
    good(acl.aclrtSynchronizeStream(other))
    expect(first, x[0]), expect(second, y[0])


def graph():
    """Rank 0 makes its calls one by one, and the others replay theirs."""
    memory, wanted = upload(np.ones(4, "f4")), np.full(4, SIZE**3, "f4")
    if RANK:
        good(acl.aclmdlRICaptureBegin(stream, 0))
        call("AllReduce", memory, memory, 4, FP32, SUM)
        model = made(acl.aclmdlRICaptureEnd, stream)
    for _ in range(3):
        good(acl.aclmdlRIExecuteAsync(model, stream)) if RANK else call("AllReduce", memory, memory, 4, FP32, SUM)
    expect(memory, wanted)


def disagreements():
    ones, is_odd = np.ones(16, "f4"), RANK == 1
    memory, other = upload(ones), upload(ones)
    for usual, odd, said in [
        (("AllReduce", memory, memory, 4, FP32, SUM), ("Broadcast", memory, 4, FP32, 0), "HcclBroadcast"),
        (("AllReduce", memory, memory, 4, FP32, SUM), ("AllReduce", memory, memory, 5, FP32, SUM), "count=5"),
        (("AllReduce", memory, memory, 4, FP32, SUM), ("AllReduce", memory, memory, 4, INT32, SUM), "dataType=INT32"),
        (("AllReduce", memory, memory, 4, FP32, SUM), ("AllReduce", memory, memory, 4, FP32, MAX), "op=MAX"),
        (("Broadcast", memory, 4, FP32, 0), ("Broadcast", memory, 4, FP32, 1), "root=1"),
    ]:
        call(*odd if is_odd else usual, on=(comm := part()))
        fails(comm, PARA, said, "rank 1 (process")
    sizes, starts = counts([2] * SIZE), counts(range(0, 3 * SIZE, 3))
    call("AllGatherV", other, 2 + is_odd, memory, sizes, starts, FP32, on=(comm := part()))
    fails(comm, PARA, "sends 12 bytes", "rank 1 (process", "which expects 8")
    expect(memory, ones)
    comm = part()
    call(*[("Send", memory, 4, FP32, 1), ("Recv", memory, 3, FP32, 0), ("Barrier",)][min(RANK, 2)], on=comm)
    fails(comm, PARA, "sends 4 of FP32", "receives 3 of FP32", "rank 1 (process")


def stray():
    memory, comm = upload(np.ones(4 if RANK == 1 else 8, "f4")), part()
    call("Broadcast", memory, 8, FP32, 0, on=comm)
    if RANK == 1:
        assert acl.aclrtSynchronizeStream(stream) == 507013 and "buf needs 32 bytes" in message()
    else:
        fails(comm, MEMORY, "rank 1 (process", "buf needs 32 bytes")


def deadlock():
    call("Send", upload(np.ones(4, "f4")), 4, FP32, (RANK + 1) % SIZE, on=(comm := part()))
    fails(comm, TIMEOUT, "wait for each other for good", *(f"sends 4 of FP32 to rank {rank}" for rank in range(SIZE)))


def slowness():
    """Each rank waits for a send that nobody receives yet, for longer than it takes to prove a deadlock."""
    x, other = drawn(4), made(acl.aclrtCreateStream)
    target = upload(x[RANK])

    def receive(pause):
        good(acl.aclrtSetDevice(RANK))
        time.sleep(pause)
        call("Recv", target, 4, FP32, (RANK - 1) % SIZE, stream_of_its_own=other)
        good(acl.aclrtSynchronizeStream(other))

    call("Send", upload(x[RANK]), 4, FP32, (RANK + 1) % SIZE)
    (thread := threading.Thread(target=receive, args=[5])).start()
    if RANK == 0:
        thread.join()
    good(acl.aclrtSynchronizeStream(stream))
    thread.join()
    expect(target, x[RANK - 1])


def time_limit():
    comm = part(timeout=1)
    if RANK != 1:
        call("Barrier", on=comm)
        fails(comm, TIMEOUT, "rank 1 (process", "the 1 s of HCCL_EXEC_TIMEOUT")
    meet()


def departure():
    comm = part()
    if RANK == 1:
        return good(hccl.HcclCommDestroy(comm))
    call("Barrier", on=comm)
    fails(comm, REMOTE, "has destroyed its communicator", "rank 1 (process")


def death():
    """Rank 1 leaves a forked child behind, as a data loader would."""
    idle = part()
    meet()
    if RANK == 1:
        if os.fork():
            os.kill(os.getpid(), signal.SIGKILL)
        assert hccl.HcclBarrier(world, stream) == 5 and "forked" in message()
        good(hccl.HcclCommDestroy(idle))
        while not (FOLDER / "noticed").exists() and FOLDER.exists():
            time.sleep(0.1)
        os._exit(0)
    call("Barrier")
    fails(world, REMOTE, "has died", "rank 1 (process")
    (FOLDER / "noticed").touch()
    while not (hccl.HcclGetCommAsyncError(idle, byref(error := c_int())) or error.value):
        time.sleep(0.1)
    assert error.value == REMOTE and "rank 1 (process" in message()


def refused_joins():
    for name, size, rank, part_of_it in [
        ("size", SIZE + (RANK == 1), RANK, "disagree on the number of ranks"),
        ("rank", SIZE, min(RANK, SIZE - 2), "claim the same rank"),
        ("card", SIZE, RANK, "use the same card"),
        ("world", SIZE, RANK, "already made a communicator"),
    ]:
        good(acl.aclrtSetDevice(0 if name == "card" else RANK))
        info = (FOLDER / name).read_bytes() if name == "world" else root_info(name)
        assert hccl.HcclCommInitRootInfo(size, info, rank, byref(c_void_p())) == PARA
        assert part_of_it in message()
    meet()


def table():
    x, comm = drawn(4), made(hccl.HcclCommInitClusterInfo, bytes(FOLDER / "table.json"), RANK)
    call("AllGather", upload(x[RANK]), memory := upload(0 * x), 4, FP32, on=comm)
    expect(memory, x)


def listeners():
    """Prints the addresses at which this rank's device process listens."""
    import psutil

    meet()
    for process in psutil.process_iter(["cmdline"]):
        if (process.info["cmdline"] or [""])[-1] == str(os.getpid()):
            sockets = process.net_connections("inet") + psutil.Process().net_connections("inet")
            print(*sorted({each.laddr.ip for each in sockets if not each.raddr}))


def cut_off():
    meet()
    (FOLDER / f"ready{RANK}").touch()
    while not (FOLDER / "cut").exists():
        time.sleep(0.05)
    call("Barrier")
    fails(world, REMOTE, "cannot be reached", f"rank {1 - RANK} (process")


good(acl.aclInit(None))
good(acl.aclrtSetDevice(RANK))
stream = made(acl.aclrtCreateStream)
world = made(hccl.HcclCommInitRootInfoConfig, SIZE, root_info("world"), RANK, configuration(b"world"))
for scenario in sys.argv[2:]:
    globals()[scenario]()
    print(scenario, flush=True)
