/* The comment before each scenario is what its guilty twin must report: the kind, and words of the finding.
 * The finding must name every line that is marked "here". */
#include "helpers.h"

/* out-of-bounds: aclnnCast; self needs 20 bytes; allocation of 16 bytes */
static void view_too_long(void) {
    char *out = fresh(32);
    CAST(floats(4 + guilty, zeros(16)), ints(4 + guilty, out), one); /* here */
    SAME(aclrtSynchronizeStream(one), guilty * 507035);
    GOOD(DOWNLOAD(out, 32));
}

/* out-of-bounds: self needs 16 bytes; which leaves */
static void offset_into_neighbour(void) {
    char *a = zeros(16), *b = zeros(16), *low = a < b ? a : b;
    CAST(strided(ACL_FLOAT, 4, 1, guilty * labs(b - a) / 4, low), ints(4, fresh(16)), one); /* here */
}

/* out-of-bounds: self; no allocation from aclrtMalloc */
static void tensor_in_host_memory(void) {
    CAST(floats(4, guilty ? host : zeros(16)), ints(4, fresh(16)), one); /* here */
}

/* out-of-bounds: aclrtMemcpy; dst needs 17 bytes */
static void copy_too_long(void) {
    UPLOAD(fresh(16), 16 + guilty); /* here */
}

/* out-of-bounds: aclrtMemset; room for 15 */
static void fill_beyond_its_limit(void) {
    aclrtMemset(fresh(16), 16 - guilty, 0, 16); /* here */
}

/* out-of-bounds: aclnnEmbedding; indices[1] is 3; [0, 3) */
static void index_outside_table(void) {
    int32_t wanted[] = {0, 2 + guilty};
    sem_t gate;
    close_gate(&gate, one); /* so that the stream's thread finds it */
    BINARY(aclnnEmbedding, matrix(3, 2, 2, zeros(24)), ints(2, keep(on_device(wanted, 8))), matrix(2, 2, 2, fresh(16))); /* here */
    sem_post(&gate);
    SAME(aclrtSynchronizeStream(one), guilty * 507035);
}

/* use-after-free: aclnnCast; self needs 16 bytes; already freed by aclrtFree */
static void freed_before_launch(void) {
    void *x = on_device(NULL, 16);
    if (guilty) GOOD(aclrtFree(x)); /* here */
    for (int i = 0; i < 300; i++) GOOD(aclrtFree(on_device(NULL, 16)));
    CAST(floats(4, x), ints(4, fresh(16)), one); /* here */
    aclrtSynchronizeStream(one);
    if (!guilty) GOOD(aclrtFree(x));
}

/* use-after-free: aclrtFree; aclnnCast; reads self */
static void freed_before_synchronise(void) {
    void *x = on_device(NULL, 16);
    CAST(floats(4, x), ints(4, fresh(16)), one); /* here */
    SYNC(guilty ? two : one);
    GOOD(aclrtFree(x)); /* here */
}

/* use-after-free: aclrtFreeHost; aclrtMemcpyAsync; writes dst */
static void pinned_freed_before_synchronise(void) {
    void *pinned;
    GOOD(aclrtMallocHost(&pinned, 16));
    GOOD(aclrtMemcpyAsync(pinned, 16, zeros(16), 16, ACL_MEMCPY_DEVICE_TO_HOST, one)); /* here */
    if (!guilty) SYNC(one);
    GOOD(aclrtFreeHost(pinned)); /* here */
}

/* use-after-free: already freed */
static void freed_twice(void) {
    void *x = on_device(NULL, 16);
    GOOD(aclrtFree(x)); /* here */
    if (guilty) aclrtFree(x); /* here */
}

/* use-after-free: aclTensor; already destroyed by aclDestroyTensorList */
static void destroyed_with_its_list(void) {
    const aclTensor *x = floats(4, NULL);
    GOOD(aclDestroyTensorList(aclCreateTensorList(&x, 1))); /* here */
    if (guilty) aclDestroyTensor(x); /* here */
}

/* missing-sync: aclrtMemcpy; reads src; aclnnCast; writes out */
static void result_read_early(void) {
    char *out = fresh(16);
    CAST(floats(4, zeros(16)), ints(4, out), one); /* here */
    if (!guilty) SYNC(one);
    GOOD(DOWNLOAD(out, 16)); /* here */
}

/* missing-sync: writes dst; reads self */
static void input_overwritten_early(void) {
    char *x = zeros(16);
    CAST(floats(4, x), ints(4, fresh(16)), NULL); /* here */
    GOOD(guilty ? UPLOAD(x, 16) : DOWNLOAD(x, 16)); /* here */
}

/* missing-sync: aclrtMemcpy */
static void event_recorded_too_soon(void) {
    char *x = zeros(16), *first = fresh(16), *second = fresh(16);
    CAST(floats(4, x), ints(4, first), one);
    GOOD(aclrtRecordEvent(event, one));
    CAST(floats(4, x), ints(4, second), one); /* here */
    GOOD(aclrtSynchronizeEvent(event));
    GOOD(DOWNLOAD(guilty ? second : first, 16)); /* here */
}

static void post(void *semaphore) { sem_post(semaphore); }

static void wait_in_way(int way, aclrtStream stream) {
    aclrtStreamStatus busy;
    aclrtEventRecordedStatus reached;
    aclrtEventWaitStatus waiting;
    sem_t called;
    GOOD(aclrtRecordEvent(event, stream));
    switch (way) {
    case 0: do GOOD(aclrtStreamQuery(stream, &busy)); while (busy); break;
    case 1: do GOOD(aclrtQueryEventStatus(event, &reached)); while (!reached); break;
    case 2: GOOD(aclrtMemcpyAsync(host, 4, kept[2], 4, ACL_MEMCPY_DEVICE_TO_HOST, stream)); break;
    case 3: GOOD(aclrtStreamWaitEvent(NULL, event)); SYNC(NULL); break;
    case 4: GOOD(aclrtStreamWaitEvent(NULL, event)); do GOOD(aclrtQueryEventWaitStatus(event, &waiting)); while (waiting); break;
    case 5: sem_init(&called, 0, 0); GOOD(aclrtLaunchHostFunc(stream, post, &called)); sem_wait(&called); break;
    case 6: GOOD(aclrtDestroyStream(stream)); break;
    }
}

/* missing-sync x7: aclrtMemcpy */
static void every_way_of_waiting(void) {
    char *x = zeros(16), *out = fresh(16);
    for (int way = 0; way < 7; way++) {
        CAST(floats(4, x), ints(4, out), one); /* here */
        wait_in_way(way, guilty ? two : one);
        GOOD(DOWNLOAD(out, 16)); /* here */
    }
}

/* missing-sync: aclrtMemcpy */
static void query_that_says_not_ready(void) {
    char *x = zeros(16), *out = fresh(16);
    aclrtStreamStatus busy;
    sem_t gate;
    CAST(floats(4, x), ints(4, out), one); /* here */
    if (guilty) GOOD(aclrtRecordEvent(event, one)), close_gate(&gate, two), GOOD(aclrtStreamWaitEvent(two, event));
    GOOD(aclrtStreamQuery(guilty ? two : one, &busy));
    if (guilty) SAME(aclrtSynchronizeStreamWithTimeout(two, 1), 507046);
    GOOD(DOWNLOAD(out, 16)); /* here */
    if (guilty) sem_post(&gate), SYNC(two);
}

/* missing-sync: aclrtMemcpy */
static void masked_select_waits(void) {
    char *x = zeros(16), *out = fresh(16);
    CAST(floats(4, x), ints(4, out), guilty ? two : one); /* here */
    BINARY(aclnnMaskedSelect, floats(4, x), vector_of(ACL_BOOL, 4, zeros(4)), floats(4, fresh(16)));
    GOOD(DOWNLOAD(out, 16)); /* here */
}

/* use-after-free: aclrtFree; already freed by aclrtResetDevice */
static void reset_waits_and_frees(void) {
    GOOD(aclrtSetDevice(1));
    void *x = on_device(NULL, 16);
    GOOD(aclrtMemsetAsync(x, 16, 0, 16, NULL));
    GOOD(aclrtResetDevice(1)); /* here */
    if (guilty) SAME(aclrtFree(x), 107000); /* here */
}

/* stream-race: reads self; writes out; no event */
static void consumer_on_another_stream(void) {
    char *middle = fresh(16);
    CAST(floats(4, zeros(16)), ints(4, middle), one); /* here */
    GOOD(aclrtRecordEvent(event, one));
    if (!guilty) GOOD(aclrtStreamWaitEvent(two, event));
    CAST(ints(4, middle), floats(4, fresh(16)), two); /* here */
}

/* stream-race: aclrtMemsetAsync; writes devPtr; reads self */
static void ordered_through_a_third_stream(void) {
    char *x = zeros(16);
    if (guilty) GOOD(aclrtRecordEvent(event, one));
    CAST(floats(4, x), ints(4, fresh(16)), one); /* here */
    if (!guilty) GOOD(aclrtRecordEvent(event, one));
    GOOD(aclrtStreamWaitEvent(NULL, event) | aclrtRecordEvent(event, NULL) | aclrtStreamWaitEvent(two, event));
    GOOD(aclrtMemsetAsync(x, 16, 0, 16, two)); /* here */
}

/* stream-race: in 4 runs of 4 */
static void interleaved_views(void) {
    char *x = zeros(16), *out = fresh(64);
    CAST(floats(4, x), strided(ACL_INT32, 4, 2, 0, out), one); /* here */
    CAST(floats(4, x), strided(ACL_INT32, 4, 2, 1 + guilty, out), two); /* here */
}

/* stream-race: aclrtMemcpy2dAsync; writes dst */
static void pitched_copy_beside_a_launch(void) {
    char *x = zeros(64), *out = fresh(64);
    CAST(floats(4, x), strided(ACL_INT32, 4, 4, 0, out), one); /* here */
    GOOD(aclrtMemcpy2dAsync(out + 4 - guilty, 16, x, 12, 12, 4, ACL_MEMCPY_DEVICE_TO_DEVICE, two)); /* here */
}

/* stream-race: writes out */
static void many_tensors_in_one_allocation(void) {
    char *pool = zeros(64);
    CAST(floats(4, pool), ints(4, pool + 16), one); /* here */
    CAST(floats(4, pool), ints(4, pool + 32 - 4 * guilty), two); /* here */
}

/* stream-race x99: writes the workspace */
static void workspace_reused(void) {
    char *x = zeros(32), *outs = fresh(1600);
    for (int i = 0; i < 100; i++)
        CAST_IN(workspace_of(one), strided(ACL_FLOAT, 4, 2, 0, x), ints(4, outs + 16 * i), guilty && i % 2 ? two : one); /* here */
}

static void *work_alone(void *shared) {
    GOOD(aclrtSetDevice(0));
    aclrtStream stream = new_stream();
    for (int i = 0; i < 100; i++) {
        void *out = on_device(NULL, 16);
        floats_to_ints(shared, out, 4, stream);
        SYNC(stream);
        SYNC(one);
        int_at(out, 0);
        GOOD(aclrtFree(out));
    }
    return NULL;
}

/* missing-sync: aclrtMemcpy */
static void threads(void) {
    char *shared = zeros(16), *out = fresh(16);
    pthread_t workers[4];
    CAST(floats(4, shared), ints(4, out), guilty ? two : one); /* here */
    for (int i = 0; i < 4; i++) GOOD(pthread_create(&workers[i], NULL, work_alone, shared));
    for (int i = 0; i < 4; i++) GOOD(pthread_join(workers[i], NULL));
    GOOD(DOWNLOAD(out, 16)); /* here */
}

/* uninitialized-read: aclnnCast; reads self; nothing wrote bytes */
static void input_partly_written(void) {
    char *x = fresh(16);
    GOOD(UPLOAD(x, 16 - guilty));
    CAST(floats(4, x), ints(4, fresh(16)), one); /* here */
}

/* uninitialized-read: reads self */
static void interleaved_writes_cover(void) {
    char *x = zeros(16), *both = fresh(32);
    CAST(floats(4, x), strided(ACL_INT32, 4, 2, 0, both), one);
    CAST(floats(4 - guilty, x), strided(ACL_INT32, 4 - guilty, 2, 1, both), one);
    CAST(ints(8, both), floats(8, fresh(32)), one); /* here */
}

/* uninitialized-read: reads self */
static void padding_is_not_read(void) {
    char *x = fresh(48);
    GOOD(aclrtMemcpy2d(x, 16, host, 8, 8, 3, ACL_MEMCPY_HOST_TO_DEVICE));
    GOOD(DOWNLOAD(x, 48));
    CAST(matrix(3, 2 + guilty, 4, x), matrix(3, 2 + guilty, 3, fresh(36)), one); /* here */
}

/* uninitialized-read: aclnnEmbedding; reads weight; row 2 */
static void table_partly_filled(void) {
    int32_t wanted[] = {0, 1 + guilty};
    char *table = fresh(32);
    GOOD(UPLOAD(table, 20));
    BINARY(aclnnEmbedding, matrix(4, 2, 2, table), ints(2, keep(on_device(wanted, 8))), matrix(2, 2, 2, fresh(16))); /* here */
}

/* uninitialized-read: row 2 */
static void padded_table_partly_filled(void) {
    int32_t wanted[] = {0, 1 + guilty};
    char *table = fresh(64);
    GOOD(aclrtMemcpy2d(table, 16, host, 8, 8, 2, ACL_MEMCPY_HOST_TO_DEVICE));
    BINARY(aclnnEmbedding, matrix(4, 2, 4, table), ints(2, keep(on_device(wanted, 8))), matrix(2, 2, 2, fresh(16))); /* here */
}

/* uninitialized-read: aclnnCast; reads self */
static void masked_select_leaves_a_tail(void) {
    char mask[] = {1, 0, 1, 0}, *out = fresh(16);
    BINARY(aclnnMaskedSelect, floats(4, zeros(16)), vector_of(ACL_BOOL, 4, keep(on_device(mask, 4))), floats(4, out));
    GOOD(DOWNLOAD(out, 16));
    CAST(floats(2 + guilty, out), ints(2 + guilty, fresh(16)), one); /* here */
}

/* uninitialized-read: aclnnMaskedSelect; element [3] */
static void mask_skips_what_is_unwritten(void) {
    char mask[] = {1, 1, 0, guilty}, *x = fresh(16);
    GOOD(UPLOAD(x, 8));
    BINARY(aclnnMaskedSelect, floats(4, x), vector_of(ACL_BOOL, 4, keep(on_device(mask, 4))), floats(4, fresh(16))); /* here */
}

/* uninitialized-read: aclrtMemcpy; reads src */
static void result_never_computed(void) {
    char *out = fresh(16);
    if (!guilty) BINARY(aclnnMaskedSelect, floats(4, zeros(16)), vector_of(ACL_BOOL, 4, zeros(4)), floats(4, out));
    GOOD(DOWNLOAD(out, 16)); /* here */
}

/* uninitialized-read: reads self */
static void copies_carry_what_is_unwritten(void) {
    void *pinned;
    char *staged = fresh(32), *x = fresh(32);
    GOOD(aclrtMallocHost(&pinned, 16));
    memset(pinned, 0, 16);
    GOOD(aclrtMemcpyAsync(staged + 8, 16, pinned, 16, ACL_MEMCPY_HOST_TO_DEVICE, one));
    GOOD(aclrtMemcpyAsync(x, 32, staged + 4, 28, ACL_MEMCPY_DEVICE_TO_DEVICE, one));
    CAST(floats(4, x + 4 + 4 * guilty), ints(4, fresh(16)), one); /* here */
    SYNC(one);
    GOOD(aclrtFreeHost(pinned));
}

/* uninitialized-read: aclnnCast; reads self */
static void a_copy_replaces_what_was_written(void) {
    char *staged = guilty ? fresh(16) : zeros(16), *x = zeros(16);
    GOOD(aclrtMemcpyAsync(x, 16, staged, 16, ACL_MEMCPY_DEVICE_TO_DEVICE, one));
    CAST(floats(4, x), ints(4, fresh(16)), one); /* here */
}

/* uninitialized-read: aclnnCast; reads self */
static void pitched_copies_carry_what_is_unwritten(void) {
    char *staged = fresh(64), *x = fresh(32);
    CAST(floats(4, zeros(16)), strided(ACL_INT32, 4, 4, 0, staged), one);
    GOOD(aclrtMemcpy2dAsync(x, 8, staged, 16, 8, 4, ACL_MEMCPY_DEVICE_TO_DEVICE, one));
    CAST(strided(ACL_FLOAT, 4, 2, guilty, x), ints(4, fresh(16)), one); /* here */
}

/* uninitialized-read: aclnnOneHot; reads offValue */
static void only_the_first_value_is_read(void) {
    char *on = fresh(8), *off = fresh(8);
    GOOD(UPLOAD(on, 4) | UPLOAD(off + 4 * guilty, 4));
    aclTensor *labels = ints(2, zeros(8)), *hot = floats(2, on), *cold = floats(2, off), *out = matrix(2, 2, 2, fresh(16));
    uint64_t size;
    aclOpExecutor *executor;
    GOOD(aclnnOneHotGetWorkspaceSize(labels, 2, hot, cold, -1, out, &size, &executor));
    GOOD(aclnnOneHot(workspace_of(one), size, executor, one)); /* here */
    GOOD(aclDestroyTensor(labels) | aclDestroyTensor(hot) | aclDestroyTensor(cold) | aclDestroyTensor(out));
}

/* workspace: has 511 bytes; needs 512 */
static void workspace_said_too_small(void) {
    aclTensor *x = strided(ACL_FLOAT, 4, 2, 0, zeros(32)), *out = ints(4, fresh(16));
    aclnnCast(workspace_of(one), 512 - guilty, plan_cast(x, out), one); /* here */
    GOOD(aclDestroyTensor(x) | aclDestroyTensor(out));
}

/* workspace: needs 512 bytes; allocation of 511 */
static void workspace_allocated_too_small(void) {
    CAST_IN(fresh(512 - guilty), strided(ACL_FLOAT, 4, 2, 0, zeros(32)), ints(4, fresh(16)), one); /* here */
}

/* workspace: aclrtFree; writes the workspace */
static void workspace_freed_early(void) {
    void *workspace = on_device(NULL, ROOM);
    CAST_IN(workspace, strided(ACL_FLOAT, 4, 2, 0, zeros(32)), ints(4, fresh(16)), one); /* here */
    if (!guilty) GOOD(aclrtSynchronizeDevice());
    GOOD(aclrtFree(workspace)); /* here */
}

/* workspace x5: overlaps out */
static void workspace_over_a_tensor(void) {
    char *pool = fresh(ROOM), *x = zeros(32);
    for (int i = 0; i < 5; i++) /* a launch that comes again is counted again */
        CAST_IN(pool, strided(ACL_FLOAT, 4, 2, 0, x), ints(4, pool + 512 - 4 * guilty), one); /* here */
}

/* executor: aclnnCastGetWorkspaceSize; already consumed by aclnnCast */
static void run_twice(void) {
    aclTensor *x = floats(4, zeros(16)), *out = ints(4, fresh(16));
    aclOpExecutor *executor = plan_cast(x, out);
    if (!guilty) GOOD(aclSetAclOpExecutorRepeatable(executor));
    GOOD(aclnnCast(NULL, 0, executor, one)); /* here */
    aclnnCast(NULL, 0, executor, one); /* here */
    if (!guilty) GOOD(aclDestroyAclOpExecutor(executor));
    GOOD(aclDestroyTensor(x) | aclDestroyTensor(out));
}

/* executor: aclDestroyAclOpExecutor; already consumed */
static void destroyed_after_consumed(void) {
    aclTensor *x = floats(4, zeros(16)), *out = ints(4, fresh(16));
    aclOpExecutor *executor = plan_cast(x, out);
    if (guilty) GOOD(aclnnCast(NULL, 0, executor, one)); /* here */
    aclDestroyAclOpExecutor(executor); /* here */
    GOOD(aclDestroyTensor(x) | aclDestroyTensor(out));
}

/* wrong-device: reads self; of device 0; device 1 holds */
static void tensor_on_another_device(void) {
    GOOD(aclrtSetDevice(guilty));
    char *x = zeros(16);
    GOOD(aclrtSetDevice(0));
    CAST(floats(4, x), ints(4, fresh(16)), one); /* here */
}

/* wrong-device: aclrtMemsetAsync */
static void peer_access(void) {
    GOOD(aclrtSetDevice(1));
    char *x = fresh(16);
    GOOD(aclrtSetDevice(0) | aclrtDeviceEnablePeerAccess(1, 0));
    if (guilty) GOOD(aclrtDeviceDisablePeerAccess(1));
    GOOD(aclrtMemsetAsync(x, 16, 0, 16, one)); /* here */
}

/* wrong-device: on device 0; on device 1 */
static void stream_of_another_device(void) {
    GOOD(aclrtSetDevice(guilty));
    aclrtMemsetAsync(fresh(16), 16, 0, 16, one); /* here */
}

/* leak: aclrtMalloc; 3 allocations, 48 bytes */
static void memory_leaked(void) {
    for (int i = 0; i < 3; i++) {
        void *x;
        GOOD(aclrtMalloc(&x, 16, ACL_MEM_MALLOC_HUGE_FIRST)); /* here */
        if (!guilty) GOOD(aclrtFree(x));
    }
}

/* leak: aclScalar */
static void descriptor_leaked(void) {
    aclScalar *scalar = aclCreateScalar(host, ACL_FLOAT); /* here */
    if (!guilty) GOOD(aclDestroyScalar(scalar));
}

/* leak: aclnnCastGetWorkspaceSize; aclOpExecutor */
static void executor_leaked(void) {
    aclTensor *x = floats(4, NULL), *out = ints(4, NULL);
    aclOpExecutor *executor = plan_cast(x, out);
    if (!guilty) GOOD(aclDestroyAclOpExecutor(executor));
    GOOD(aclDestroyTensor(x) | aclDestroyTensor(out));
}

int main(void) {
    aclrtStream stream = begin();
    floats_to_ints(on_device(NULL, 16), on_device(NULL, 16), 4, stream); /* loads the compiler once for all */
    SYNC(stream);
#define TWINS(name) run_apart(#name, name, 0), run_apart(#name, name, 1);
#include "scenarios.h" /* written by the test */
    _exit(0);
}
