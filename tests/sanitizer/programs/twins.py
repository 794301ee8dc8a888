"""Each scenario is a guilty program and its innocent twin in one. Its docstring is what the guilty one must report,
on a line that names every line marked "here"."""

import gc
import mmap
import sys
import threading
from contextlib import suppress

import numpy as np

import aclnn


def floats(count=8):
    return np.ones(count, np.float32)


def copy(source, target):
    return aclnn.plan("Cast", source, "FLOAT", target)


def needing_workspace(out):
    return aclnn.plan("Cast", np.ones(2 * len(out), np.float16)[::2], "FLOAT", out)


def view_leaves_buffer(guilty):
    """out-of-bounds: from_buffer; outside its buffer of 32 bytes"""
    with suppress(aclnn.AclnnError):
        aclnn.Tensor.from_buffer(floats(), "FLOAT", (8 + guilty,))  # here


def index_outside_table(guilty):
    """out-of-bounds: aclnnEmbedding; indices[0] is 4"""
    with suppress(aclnn.AclnnError):
        aclnn.embedding(floats().reshape(4, 2), np.array([3 + guilty]))  # here


def index_outside_table_on_a_stream(guilty):
    """out-of-bounds: aclnnEmbedding; indices[0] is -1"""
    stream, count = aclnn.Stream(), 1 << 16  # too many to run inline
    lookup = aclnn.plan("Embedding", floats().reshape(4, 2), np.full(count, -guilty), floats(2 * count).reshape(-1, 2))
    lookup.run(stream=stream)  # here
    with suppress(aclnn.AclnnError):
        stream.synchronize()


def tensor_read_early(guilty):
    """missing-sync: Tensor.numpy; aclnnCast; writes out"""
    stream, out = aclnn.Stream(), aclnn.Tensor.from_buffer(bytearray(32), "FLOAT", (8,))
    copy(floats(), out).run(stream=stream)  # here
    aclnn.Tensor.from_buffer(out, "INT32", (8,))
    if not guilty:
        stream.synchronize()
    out.numpy()  # here


def array_function_reads_early(guilty):
    """missing-sync x3: aclnnProd; reads self; writes out"""
    stream, out = aclnn.Stream(), floats()
    copy(floats(), out).run(stream=stream)  # here
    while not (guilty or stream.query()):
        pass
    for _ in range(3):
        aclnn.prod(out)  # here


def run_without_a_stream_overwrites_an_input(guilty):
    """missing-sync: writes out; reads self"""
    x = floats()
    copy(x, floats()).run(stream=aclnn.Stream())  # here
    (copy(floats(), x) if guilty else copy(x, floats())).run()  # here


def memory_changes_hands(guilty):
    """missing-sync: aclnnCast"""
    stream, pool = aclnn.Stream(), bytearray(32)
    out = np.frombuffer(pool, np.float32)  # stands for an allocator that gives an address out again
    copy(floats(), out[:]).run(stream=stream)  # here
    if not guilty:
        del out
        gc.collect()
    aclnn.cast(np.frombuffer(pool, np.float32), "float16")  # here


def interleaved_views(guilty):
    """stream-race: writes out; in 4 runs of 4"""
    out = floats(10)
    copy(floats(4), out[0:8:2]).run(stream=aclnn.Stream())  # here
    copy(floats(4), out[1 + guilty :: 2][:4]).run(stream=aclnn.Stream())  # here


def only_what_is_read_counts(guilty):
    """stream-race: reads self; writes out"""
    x = floats()
    aclnn.plan("Slice", x, 0, 0, 4 + guilty, 1, floats(4 + guilty)).run(stream=aclnn.Stream())  # here
    copy(floats(4), x[4:]).run(stream=aclnn.Stream())  # here


def workspace_too_small_on_a_stream(guilty):
    """workspace: has 511 bytes; needs 512"""
    with suppress(aclnn.AclnnError):
        needing_workspace(floats()).run(bytearray(512 - guilty), aclnn.Stream())  # here


def workspace_reused(guilty):
    """stream-race: writes the workspace"""
    stream, workspace = aclnn.Stream(), np.empty(512, np.uint8)
    needing_workspace(floats()).run(workspace, stream)  # here
    needing_workspace(floats()).run(workspace, aclnn.Stream() if guilty else stream)  # here


def bytearray_workspace_reused(guilty):
    """stream-race: writes the workspace"""
    stream, workspace = aclnn.Stream(), bytearray(512)
    needing_workspace(floats()).run(workspace, stream)  # here
    needing_workspace(floats()).run(workspace, aclnn.Stream() if guilty else stream)  # here


def buffer_outlives_its_tensor(guilty):
    """missing-sync: Tensor.numpy; writes out"""
    stream, buffer = aclnn.Stream(), mmap.mmap(-1, 32)
    copy(floats(), aclnn.Tensor.from_buffer(buffer, "FLOAT", (8,))).run(stream=stream)  # here
    if not guilty:
        stream.synchronize()
    aclnn.Tensor.from_buffer(buffer, "FLOAT", (8,)).numpy()  # here


def workspace_too_small(guilty):
    """workspace: has 511 bytes; needs 512"""
    with suppress(aclnn.AclnnError):
        needing_workspace(floats()).run(bytearray(512 - guilty))  # here


def workspace_over_a_tensor(guilty):
    """workspace: overlaps out"""
    pool = floats(256)
    needing_workspace(pool[128 - guilty :][:8]).run(pool)  # here


def threads(guilty):
    """missing-sync: Tensor.raw"""
    shared, out, stream = floats(), aclnn.Tensor.from_buffer(floats(), "FLOAT", (8,)), aclnn.Stream()
    copy(shared, out).run(stream=aclnn.Stream() if guilty else stream)  # here

    def work():
        for _ in range(200):
            mine = floats()
            copy(shared, mine).run(stream=stream)
            stream.synchronize()
            aclnn.prod(mine)

    workers = [threading.Thread(target=work) for _ in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    out.raw()  # here


if __name__ == "__main__":
    sys.setswitchinterval(1e-5)
    for name in sys.argv[2:]:
        print("==", name, file=sys.stderr)
        globals()[name](sys.argv[1] == "guilty")
    print("==", "end", file=sys.stderr)
