"""The operators that communicate, on four devices of one process: `fused.py SCENARIO...`. NumPy gives the results."""

import ctypes
import sys
import time
from ctypes import byref, c_char_p, c_int, c_int64, c_uint64, c_void_p

import numpy as np

acl, hccl, api = (ctypes.CDLL(f"lib{name}.so") for name in ("ascendcl", "hccl", "opapi"))
acl.aclGetRecentErrMsg.restype, api.aclCreateTensor.restype = c_char_p, c_void_p
RANKS, WIDTH = 4, 1024
DTYPES = {"float32": 0, "float16": 1, "int8": 2, "int32": 3, "int64": 9, "bool": 12}
random = np.random.default_rng(0)


def good(status):
    assert status == 0, (status, acl.aclGetRecentErrMsg())


def allocated(size):
    good(acl.aclrtMalloc(byref(memory := c_void_p()), c_uint64(size + 1), 0))
    return memory


def copy(target, source, values, kind):
    if size := values.nbytes:
        good(acl.aclrtMemcpy(target, c_uint64(size), source, c_uint64(size), kind))


def plan(name, arguments):
    """Gives phase 1's status, its workspace and executor, and each array with its memory."""
    words, placed = [], []
    for each in arguments:
        if isinstance(each, np.ndarray):
            copy(memory := allocated(each.nbytes), each.ctypes, each, 1)
            shape, rank = (c_int64 * each.ndim)(*each.shape), c_uint64(each.ndim)
            tensor = api.aclCreateTensor(shape, rank, DTYPES[each.dtype.name], None, c_int64(0), 2, shape, rank, memory)
            words.append(c_void_p(tensor)), placed.append((each, memory))
        else:
            words.append(c_int64(each) if isinstance(each, int) else each)
    size, executor = c_uint64(), c_void_p()
    return getattr(api, f"aclnn{name}GetWorkspaceSize")(*words, byref(size), byref(executor)), size, executor, placed


def everywhere(name, arguments_of):
    """One thread launches it on each device's default stream in turn. Gives each rank's arrays as they then are."""
    placed = []
    for rank in range(RANKS):
        good(acl.aclrtSetDevice(rank))
        status, size, executor, arrays = plan(name, arguments_of(rank))
        good(status or getattr(api, f"aclnn{name}")(allocated(size.value), size, executor, None))
        placed.append(arrays)
    results = []
    for rank, arrays in enumerate(placed):
        good(acl.aclrtSetDevice(rank) or acl.aclrtSynchronizeStream(None))
        results.append([np.empty_like(values) for values, _ in arrays])
        for result, (_, memory) in zip(results[-1], arrays, strict=True):
            copy(result.ctypes, memory, result, 2)
    return results


def whole(*shape, dtype="f2", most=1):
    """Small whole numbers, whose sums are exact."""
    return random.integers(-most, most + 1, (RANKS, *shape)).astype(dtype)


def room(*shape, dtype="f2"):
    return np.full(shape, 7, dtype)


def same(got, wanted):
    assert np.array_equal(got, wanted), (got, wanted)


def refused(name, arguments, part):
    good(acl.aclrtSetDevice(0))
    status, message = plan(name, arguments)[0], acl.aclGetRecentErrMsg()
    assert status == 561002 and part in message, (status, message)


def products():
    x, w, bias, term = whole(8, 256), whole(256, 5), whole(5), whole(8, 5)
    sums = (x @ w + bias[:, None]).sum(0)
    given = [(x[r], w[r], bias[r]) for r in range(RANKS)]
    for got in everywhere("MatmulAllReduceV2", lambda r: (*given[r], term[r], GROUP, b"sum", 0, 1, room(8, 5))):
        same(got[-1], sums + term.sum(0))
    for got in everywhere("MatmulAllReduce", lambda r: (*given[r], GROUP, b"sum", 0, 1, room(8, 5))):
        same(got[-1], sums)
    plain, mode = (None, None, None, 0, GROUP), (0, 1, 0, b"ccu")
    for name, rest in ("", (GROUP, b"sum", 0, 1, room(2, 5))), ("V2", (*plain, b"sum", *mode, room(2, 5), None)):
        results = everywhere(f"MatmulReduceScatter{name}", lambda r, rest=rest: (*given[r], *rest))
        same(np.concatenate([got[-1] for got in results]), sums)
    outputs = room(32, 5), room(32, 256)
    for name, rest in ("", (GROUP, 0, 0, 1, *outputs)), ("V2", (*plain, 0, *mode, *outputs, None)):
        for r, got in enumerate(everywhere(f"AllGatherMatmul{name}", lambda r, rest=rest: (*given[r], *rest))):
            same(got[-1], x.reshape(32, 256)), same(got[-2], x.reshape(32, 256) @ w[r] + bias[r])
    refused("MatmulReduceScatter", (*given[0], GROUP, b"sum", 0, 1, room(4, 5)), b"has 4 ranks, but this call is for 2")
    refused("MatmulAllReduce", (*given[0], b"other", b"sum", 0, 1, room(8, 5)), b"no communicator named 'other'")


def quantised_sums():
    x, w, bias, term = whole(8, 64, dtype="i1"), whole(64, 5, dtype="i1"), whole(5, dtype="i4"), whole(8, 5)
    by_column, by_row, rest = np.float32([1, 2, 1, 0.5, 1]), np.float32([1, 2] * 4), (GROUP, b"sum", 0, 1)
    shares = (x.astype(int) @ w + bias[:, None]) * by_column
    given = [(x[r], w[r], bias[r], term[r], by_column) for r in range(RANKS)]
    steps, sent = (np.float16([1, 2, 4, 1, 1]), np.float16([2] * 5)), shares * by_row[:, None] + term
    travelled = np.rint(np.rint(sent / steps[0]).sum(0) * steps[0] / steps[1]) * steps[1]
    for name, scales, wanted in (
        ("", (), (shares + term).sum(0)),
        ("V2", (by_row,), sent.sum(0)),
        ("V3", (by_row, *steps), travelled),
    ):
        for got in everywhere(f"QuantMatmulAllReduce{name}", lambda r, s=scales: (*given[r], *s, *rest, room(8, 5))):
            same(got[-1], wanted)
    halves, scale, offset = x.astype("f2"), whole(2, 5, most=2), whole(2, 5)
    wanted = (halves @ ((w + offset.repeat(32, 1)) * scale.repeat(32, 1)) + term).sum(0)
    given = [(halves[r], w[r], None, scale[r], offset[r], term[r], *rest, 32) for r in range(RANKS)]
    for got in everywhere("WeightQuantMatmulAllReduce", lambda r: (*given[r], room(8, 5))):
        same(got[-1], wanted)


def quantised_products():
    x, w = whole(8, 256, dtype="i1"), whole(256, 5, dtype="i1")
    by_row, by_column = 2 ** whole(8, 1, dtype="f4"), 2 ** whole(1, 5, dtype="f4")
    given = [(x[r], w[r], None, by_row[r], by_column[r], None, 0, GROUP) for r in range(RANKS)]
    results = everywhere("MatmulReduceScatterV2", lambda r: (*given[r], b"sum", 0, 1, 0, b"aiv", room(2, 5), None))
    same(np.concatenate([got[-1] for got in results]), ((x * by_row) @ (w * by_column)).sum(0))
    results = everywhere("AllGatherMatmulV2", lambda r: (*given[r], 0, 0, 1, 0, b"aiv", room(32, 5), None, None))
    for r, got in enumerate(results):
        same(got[-1], (x * by_row).reshape(32, 256) @ (w[r] * by_column[r]))


def through_experts(tokens, experts, shared_ranks=0, idle=(0, 0, 0), masks=None, is_quantised=False):
    """The rows that come to local expert `e` of rank `r` are multiplied by `r + 4 * e + 1`."""
    each, choices, version = experts // (RANKS - shared_ranks), 3, "V3" if any(idle) else "V2"
    x = [whole(count, WIDTH, most=3)[0] for count in tokens]
    ids = [np.int32([random.permutation(experts + sum(idle))[:choices] for _ in range(count)]) for count in tokens]
    weights = [whole(count, choices, dtype="f4", most=2)[0] for count in tokens]
    masks, smoothing = masks or [None] * RANKS, 2 ** whole(experts + bool(shared_ranks), WIDTH, dtype="f4")
    active = [
        np.broadcast_to(True if m is None else m.reshape(len(m), -1), i.shape) for m, i in zip(masks, ids, strict=True)
    ]
    places = [(GROUP, RANKS, r, experts, b"", 0, 0, 0, 1, shared_ranks) for r in range(RANKS)]
    batch, later = RANKS * max(tokens), (None,) * (version == "V3")
    here = [1 if r < shared_ranks else each for r in range(RANKS)]

    def dispatching(r):
        rows = max(tokens) * RANKS * (min(each, choices) if r >= shared_ranks else 1)
        outputs = room(rows, WIDTH, dtype="i1" if is_quantised else "f2"), room(rows, dtype="f4")
        counts = room(here[r], dtype="i8"), room(here[r] * RANKS, dtype="i4"), room(0, dtype="i4")
        inputs = x[r], ids[r], smoothing[r] if is_quantised else None, masks[r], None, *later
        options = 2 * is_quantised, batch, int(is_quantised), None, *idle * len(later)
        return *inputs, *places[r], *options, *outputs, room(128 * rows, dtype="i4"), *counts, None

    def comes(source, token, r, e):
        if r < shared_ranks:
            return source % shared_ranks == r and active[source][token].any()
        return (active[source][token] & (ids[source][token] == (r - shared_ranks) * each + e)).any()

    arrived, outputs = [got[-6:] for got in everywhere(f"MoeDistributeDispatch{version}", dispatching)], []
    for r, (rows, scales, _, by_expert, running, _) in enumerate(arrived):
        lists = [
            [(s, t, e) for t in range(tokens[s]) if comes(s, t, r, e)] for e in range(here[r]) for s in range(RANKS)
        ]
        origins, counts = [origin for listed in lists for origin in listed], np.array([*map(len, lists)])
        same(running, counts.cumsum())
        same(by_expert if is_quantised else np.diff(by_expert, prepend=0), counts.reshape(-1, RANKS).sum(1))
        outputs.append(room(*rows.shape))
        for row, (s, t, e) in enumerate(origins):
            outputs[-1][row] = x[s][t] * (r + 4 * e + 1)
            if is_quantised:
                smoothed = x[s][t] * smoothing[s][0 if r < shared_ranks else 1 + (r - shared_ranks) * each + e]
                assert np.isclose(scales[row], abs(smoothed).max() / 127, rtol=1e-6)
                assert abs(rows[row] - smoothed / scales[row]).max() <= 0.501
            else:
                same(rows[row], x[s][t])
    alpha1, alpha2, constants = whole(idle[2])[0], whole(idle[2])[0], whole(idle[2], WIDTH)[0]

    def combining(r):
        inputs = outputs[r], ids[r], arrived[r][2], arrived[r][4], weights[r], None, masks[r], *[None] * 4
        for_idle = (None, x[r], alpha1, alpha2, constants) * len(later)
        options = batch, 0, 0, 0, None, *idle * len(later)
        return *inputs, None if shared_ranks else x[r], *for_idle, *places[r], *options, room(*x[r].shape)

    def result(token, expert):
        if expert < experts:
            return token * (shared_ranks + expert // each + 4 * (expert % each) + 1)
        nth = expert - experts - idle[0] - idle[1]
        return alpha1[nth] * token + alpha2[nth] * constants[nth] if nth >= 0 else token * (nth >= -idle[1])

    for r, got in enumerate(everywhere(f"MoeDistributeCombine{version}", combining)):
        for t, token in enumerate(x[r].astype("f4")):
            shared = token * (r % shared_ranks + 1) * active[r][t].any() if shared_ranks else token
            same(got[-1][t], shared + (weights[r][t] * active[r][t]) @ [result(token, e) for e in ids[r][t]])
    return dispatching


def experts():
    dispatching = through_experts([5, 2, 5, 1], 8)
    refused("MoeDistributeDispatchV2", dispatching(1), b"the call says that it is rank 1")
    through_experts([4] * RANKS, 8, 2, masks=[np.arange(4) < 3] * RANKS, is_quantised=True)
    through_experts([4] * RANKS, 4, idle=(1, 1, 2), masks=list(random.random((RANKS, 4, 3)) < 0.7))


def export_meanwhile():
    """An export holds up all launches, so it must not wait for one that needs a rank which has yet to launch."""
    x, w = whole(8, 256), whole(256, 5)

    def arguments_of(rank):
        time.sleep(0.1)  # the rank before gets as far as its wait
        key = ctypes.create_string_buffer(65)
        good(acl.aclrtIpcMemGetExportKey(allocated(4096), c_uint64(4096), key, c_uint64(len(key)), c_uint64(1)))
        return x[rank], w[rank], None, GROUP, b"sum", 0, 1, room(8, 5)

    for got in everywhere("MatmulAllReduce", arguments_of):
        same(got[-1], (x @ w).sum(0))


def small_buffer():
    """Two buffers of 64 tokens, with 2,560 bytes for each of 8 experts and 2,048 for each of 2 choices."""
    inputs = room(64, WIDTH), room(64, 2, dtype="i4"), None, None, None, GROUP, RANKS, 0, 8, b"", 0, 0, 0, 0, 0
    counts = room(1536, dtype="i4"), room(2, dtype="i8"), room(8, dtype="i4"), room(0, dtype="i4")
    arguments = *inputs, 0, 0, 1, None, room(512, WIDTH), None, *counts, None
    refused("MoeDistributeDispatchV2", arguments, b"2 MiB, but this call needs 3")


good(acl.aclInit(None))
good(hccl.HcclCommInitAll(RANKS, (c_int * RANKS)(*range(RANKS)), comms := (c_void_p * RANKS)()))
good(hccl.HcclGetCommName(c_void_p(comms[0]), GROUP := ctypes.create_string_buffer(128)))
for scenario in sys.argv[1:]:
    globals()[scenario]()
    print(scenario)
