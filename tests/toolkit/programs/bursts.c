/* Launches that come often enough to be run without Python get the checks and the results of the first. */
#include <sys/wait.h>

#include "aclnnop/aclnn_reduce_sum.h"
#include "check.h"

enum { OFTEN = 200 }; /* more than one burst holds */

static aclrtStream warmed(void *source, void *target, int64_t count) {
    aclrtStream stream = new_stream();
    for (int i = 0; i < OFTEN; i++) cast(ACL_INT32, source, ACL_UINT32, target, count, stream);
    GOOD(aclrtSynchronizeStream(stream));
    return stream;
}

/* The plan is learnt on tensors that lie apart. Then each launch moves the values up by one place. */
static void overlap_is_noticed(void) {
    static int32_t values[2010] = {7};
    begin();
    int32_t *memory = on_device(values, sizeof values);
    aclrtStream stream = warmed(memory, memory + 1005, 1004);
    for (int i = 0; i < 6; i++) cast(ACL_INT32, memory, ACL_UINT32, memory + 1, 1004, stream);
    GOOD(aclrtSynchronizeStream(stream));
    for (int i = 0; i < 40; i++) SAME(int_at(memory, i), i <= 6 ? 7 : 0);
}

static void the_end_is_kept(void) {
    begin();
    int32_t *source = on_device((int32_t[]){1, 2, 3, 4}, 16), *target = on_device(NULL, 32);
    aclrtStream stream = warmed(source, target, 4);
    cast(ACL_INT32, source, ACL_UINT32, target + 4, 4, stream);
    cast(ACL_INT32, source, ACL_UINT32, target + 5, 4, stream);
    FAILS(aclrtSynchronizeStream(stream), 507035, "(launch 202 on this stream)");
    SAME(int_at(target, 7), 4);
}

/* Behind a gate they are queued, and outlast their plan's descriptors. Each copies what the one before has written. */
static void a_queue_keeps_the_order(void) {
    sem_t gate;
    begin();
    int32_t *memory = on_device(NULL, 4 * (OFTEN + 1));
    aclrtStream stream = warmed(memory, memory + 1, 1);
    GOOD(aclrtMemcpy(memory, 4, &(int32_t){9}, 4, ACL_MEMCPY_HOST_TO_DEVICE));
    close_gate(&gate, stream);
    for (int i = 0; i < OFTEN; i++) cast(ACL_INT32, memory + i, ACL_UINT32, memory + i + 1, 1, stream);
    aclrtStreamStatus status;
    GOOD(aclrtStreamQuery(stream, &status));
    SAME(status, ACL_STREAM_STATUS_NOT_READY);
    sem_post(&gate);
    GOOD(aclrtSynchronizeStream(stream));
    SAME(int_at(memory, OFTEN), 9);
}

/* A long sum has several stages, tasks and scratch. */
static void long_sums(void) {
    enum { LENGTH = 1 << 20, SUMS = 8 };
    static int32_t values[LENGTH + SUMS];
    for (int i = 0; i < LENGTH + SUMS; i++) values[i] = i % 1000;
    aclrtStream stream = begin();
    int32_t *memory = on_device(values, sizeof values), *sums = on_device(NULL, 4 * SUMS);
    void *workspace = on_device(NULL, 1 << 24);
    aclIntArray *axes = aclCreateIntArray((int64_t[]){0}, 1);
    for (int i = 0; i < SUMS; i++) {
        aclTensor *x = vector_of(ACL_INT32, LENGTH, memory + i), *out = vector_of(ACL_INT32, 1, sums + i);
        uint64_t size;
        aclOpExecutor *executor;
        GOOD(aclnnReduceSumGetWorkspaceSize(x, axes, true, ACL_INT32, out, &size, &executor));
        GOOD(aclnnReduceSum(workspace, size, executor, stream));
    }
    GOOD(aclrtSynchronizeStream(stream));
    for (int i = 0; i < SUMS; i++) {
        int32_t sum = 0;
        for (int place = 0; place < LENGTH; place++) sum += values[i + place];
        SAME(int_at(sums, i), sum);
    }
}

static void a_missing_synchronise(void) {
    begin();
    int32_t *source = on_device(NULL, 16), *target = on_device(NULL, 32);
    aclrtStream stream = warmed(source, target, 4);
    cast(ACL_INT32, source, ACL_UINT32, target + 4, 4, stream);
    int_at(target, 3), int_at(target, 4);
}

static void a_race(void) {
    begin();
    int32_t *source = on_device(NULL, 16), *target = on_device(NULL, 48);
    aclrtStream first = warmed(source, target, 4), second = warmed(source, target, 4);
    cast(ACL_INT32, source, ACL_UINT32, target, 4, first);
    cast(ACL_INT32, source, ACL_UINT32, target + 4, 4, second);
    cast(ACL_INT32, source, ACL_UINT32, target + 7, 4, first);
    GOOD(aclrtSynchronizeDevice());
}

/* The input is strided, so that a card would need a workspace. */
static void cast_every_other(int32_t *source, int32_t *target, char *workspace, aclrtStream stream) {
    int64_t count = 4, stride = 2, stored = 8;
    aclTensor *x = aclCreateTensor(&count, 1, ACL_INT32, &stride, 1, ACL_FORMAT_ND, &stored, 1, source);
    uint64_t size;
    aclOpExecutor *executor;
    GOOD(aclnnCastGetWorkspaceSize(x, ACL_FLOAT, vector_of(ACL_FLOAT, 4, target), &size, &executor));
    CHECK(size && size <= 4096);
    GOOD(aclnnCast(workspace, size, executor, stream));
}

static void a_shared_workspace(void) {
    aclrtStream streams[] = {begin(), new_stream()};
    int32_t *source = on_device(NULL, 32), *target = on_device(NULL, 32);
    char *rooms = on_device(NULL, 3 * 4096);
    for (int i = 0; i < OFTEN; i++) cast_every_other(source, target + i % 2 * 4, rooms + i % 2 * 4096, streams[i % 2]);
    GOOD(aclrtSynchronizeDevice());
    for (int i = 0; i < 2; i++) cast_every_other(source, target + i * 4, rooms + 2 * 4096, streams[i]);
    GOOD(aclrtSynchronizeDevice());
}

static void through_every_type(int32_t *memory, aclrtStream stream) {
    aclDataType types[] = {ACL_INT32, ACL_FLOAT, ACL_INT8, ACL_FLOAT16, ACL_INT16, ACL_INT64, ACL_UINT8, ACL_INT32};
    for (int i = 0; i < 7; i++) cast(types[i], memory + 2 * i, types[i + 1], memory + 2 * i + 2, 1, stream);
}

/* With no kernel in the cache. The child needs the very kernels that the parent's helpers have begun. */
static void forks_while_helpers_compile(void) {
    sem_t gate;
    aclrtStream stream = begin();
    int32_t *memory = on_device((int32_t[16]){77}, 64);
    close_gate(&gate, stream);
    through_every_type(memory, stream);
    pid_t child = fork();
    if (child) sem_post(&gate);
    else through_every_type(memory, stream = new_stream());
    GOOD(aclrtSynchronizeStream(stream));
    SAME(int_at(memory, 14), 77);
    if (!child) _exit(0);
    int status;
    SAME(waitpid(child, &status, 0), child);
    SAME(status, 0);
}

int main(int argc, char **argv) {
    SCENARIO(overlap_is_noticed);
    SCENARIO(the_end_is_kept);
    SCENARIO(a_queue_keeps_the_order);
    SCENARIO(long_sums);
    SCENARIO(a_missing_synchronise);
    SCENARIO(a_race);
    SCENARIO(a_shared_workspace);
    SCENARIO(forks_while_helpers_compile);
    return argc;
}
