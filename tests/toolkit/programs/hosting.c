/* What it takes for the device to be a process of its own without the program's noticing. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

#include "aclnnop/aclnn_cat.h"
#include "check.h"

#define H2D ACL_MEMCPY_HOST_TO_DEVICE
#define D2H ACL_MEMCPY_DEVICE_TO_HOST

static void compute(aclrtStream stream) {
    void *x = on_device(FLOATS, 16), *out = on_device(NULL, 16);
    for (int i = 0; i < 3; i++) floats_to_ints(x, out, 4, stream);
    GOOD(aclrtSynchronizeStream(stream));
    SAME(int_at(out, 3), 4);
}

static void load_from_the_device(void) {
    begin();
    volatile float *memory;
    GOOD(aclrtMalloc((void **)&memory, 16, ACL_MEM_MALLOC_HUGE_FIRST));
    GOOD(aclrtMemcpy((void *)memory, 16, FLOATS, 16, H2D));
    CHECK(memory[2] == FLOATS[2]);
}

static void store_to_freed_memory(void) {
    begin();
    volatile char *memory = on_device(NULL, 5 << 20);
    GOOD(aclrtFree((void *)memory));
    memory[3 << 20] = 1;
}

static void load_from_null(void) {
    compute(begin());
    volatile int *volatile nothing = NULL;
    SAME(*nothing, 0);
}

static void sent_a_fault(void) { compute(begin()), kill(getpid(), SIGSEGV); }
static void load_with_a_handler(void) { signal(SIGSEGV, _exit), load_from_the_device(); }

static void on_signal(int number) { SAME(number, SIGINT); }

static void is_no_child(void) {
    signal(SIGCHLD, on_signal);
    compute(begin());
    SAME(waitpid(-1, NULL, __WALL), -1);
    SAME(errno, ECHILD);
}

static void ignores_signals_to_the_group(void) {
    GOOD(setpgid(0, 0));
    signal(SIGINT, on_signal);
    aclrtStream stream = begin();
    GOOD(kill(0, SIGINT) | kill(device_process(), SIGTERM) | kill(device_process(), SIGHUP));
    compute(stream);
}

static void holds_no_pipe(void) {
    int ends[2], output = dup(STDOUT_FILENO);
    char nothing;
    GOOD(pipe(ends));
    dup2(ends[1], STDOUT_FILENO);
    compute(begin());
    dup2(output, STDOUT_FILENO), close(ends[1]);
    SAME(read(ends[0], &nothing, 1), 0);
}

static void needs_no_open_file(void) {
    aclrtStream stream = begin();
    int32_t *pinned;
    for (int file = 3; file < 1024; file++) close(file);
    GOOD(aclrtMallocHost((void **)&pinned, 16));
    floats_to_ints(on_device(FLOATS, 16), pinned, 4, stream);
    GOOD(aclrtSynchronizeStream(stream));
    SAME(pinned[3], 4);
    SAME(open("/dev/null", O_RDONLY), 3);
}

static void shares_one_core(void) {
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    GOOD(sched_setaffinity(0, sizeof one, &one));
    aclrtStream stream = begin();
    void *x = on_device(FLOATS, 16), *out = on_device(NULL, 16);
    for (int i = 0; i < 5000; i++) floats_to_ints(x, out, 4, stream);
    compute(stream);
}

static long switches_of(pid_t process) {
    char command[200];
    long total = 0, count;
    sprintf(command, "/bin/sed -n 's/.*ctxt_switches://p' /proc/%d/task/*/status", process);
    FILE *counts = popen(command, "r");
    while (fscanf(counts, "%ld", &count) == 1) total += count;
    pclose(counts);
    return total;
}

static void sleeps_when_idle(void) {
    compute(begin());
    for (long before = -1, after = 0; before != after; after = switches_of(device_process())) {
        before = switches_of(device_process());
        usleep(300000);
    }
}

/* It waits for the gate, or the device could die before it has answered the launch of this function. */
static void kill_device(void *gate) { sem_wait(gate), kill(device_process(), SIGKILL), pause(); }

static void outlives_a_dead_device(void) {
    aclrtStream stream = begin();
    aclTensor *x = vector_of(ACL_FLOAT, 4, on_device(FLOATS, 16)), *out = vector_of(ACL_INT32, 4, on_device(NULL, 16));
    aclOpExecutor *executor = plan_cast(x, out);
    int32_t device;
    GOOD(aclrtGetDevice(&device) | aclnnCast(NULL, 0, plan_cast(x, out), stream));
    static sem_t gate;
    sem_init(&gate, 0, 0);
    GOOD(aclrtLaunchHostFunc(stream, kill_device, &gate));
    sem_post(&gate);
    FAILS(aclrtSynchronizeStream(stream), 500000, "the device process has ended");
    FAILS(aclrtGetDevice(&device), 500000, "has ended");
    FAILS(aclnnCast(NULL, 0, executor, stream), 561000, "has ended");
    FAILS(vector_of(ACL_FLOAT, 4, NULL), NULL, "has ended");
}

static void exits(void) { compute(begin()); }

static void is_killed(void) {
    sem_t gate;
    close_gate(&gate, begin());
    raise(SIGKILL);
}

/* The programs that take its place, and its child's, last until their input ends. */
static void forks_and_execs(void) {
    compute(begin());
    fork();
    execl("/bin/sh", "sh", "-c", "echo replaced; read nothing", NULL);
}

/* The child looks only when the parent has changed everything, and has ended. */
static void a_child_has_a_copy(void) {
    aclrtStream stream = begin();
    int32_t *pinned, ends[2];
    GOOD(aclrtMallocHost((void **)&pinned, 4 << 20) | pipe(ends));
    void *x = on_device(FLOATS, 16), *out = on_device(NULL, 16);
    aclTensor *from = vector_of(ACL_FLOAT, 4, x), *to = vector_of(ACL_INT32, 4, pinned);
    aclOpExecutor *executor = plan_cast(from, to);
    floats_to_ints(x, out, 4, stream);
    GOOD(aclrtSynchronizeStream(stream));
    pinned[3] = 0, pinned[1 << 19] = 7;
    if (!fork()) pinned[1 << 19] = 8, aclrtMemset(out, 16, 0, 16), aclrtFreeHost(pinned), _exit(0);
    wait(NULL);
    SAME(pinned[1 << 19] * 10 + int_at(out, 3), 74);
    if (fork()) {
        pinned[1 << 19] = 9;
        GOOD(aclrtMemset(x, 16, 0, 16) | aclrtFreeHost(pinned));
        _exit(0);
    }
    close(ends[1]);
    SAME(read(ends[0], ends, 1), 0);
    GOOD(aclnnCast(NULL, 0, executor, stream) | aclrtSynchronizeStream(stream));
    SAME(pinned[1 << 19] * 10 + pinned[3], 74);
    if (!fork()) compute(stream), _exit(0);
    wait(ends);
    SAME(ends[0], 0);
}

static void *keep_busy(void *is_done) {
    GOOD(aclrtSetDevice(0));
    for (aclrtStream stream = new_stream(); !*(volatile int *)is_done;) compute(stream);
    return NULL;
}

static void forks_while_others_call(void) {
    aclrtStream stream = begin();
    pthread_t others[2];
    int is_done = 0, status;
    compute(stream);
    for (int i = 0; i < 2; i++) GOOD(pthread_create(&others[i], NULL, keep_busy, &is_done));
    for (int i = 0; i < 10; i++) {
        if (!fork()) compute(stream), _exit(0);
        wait(&status);
        SAME(status, 0);
    }
    is_done = 1;
    for (int i = 0; i < 2; i++) GOOD(pthread_join(others[i], NULL));
}

static unsigned char pattern(size_t place) { return place * 2654435761u >> 13; }

static void copies_in_pieces(void) {
    enum { SIZE = 5 << 20 };
    begin();
    unsigned char *sent = malloc(SIZE), *back = malloc(SIZE), *memory = on_device(NULL, SIZE);
    for (size_t i = 0; i < SIZE; i++) sent[i] = pattern(i);
    const size_t widths[] = {1, 4096, 4097, 1 << 19, (1 << 19) + 1, 1500001}, heights[] = {700000, 300, 1, 4, 3, 3};
    for (int i = 0; i < 6; i++) {
        size_t width = widths[i], height = heights[i];
        memset(back, 0, SIZE);
        GOOD(aclrtMemcpy(memory + 1, width, sent + i, width, H2D) | aclrtMemcpy(back, width, memory + 1, width, D2H));
        CHECK(!memcmp(back, sent + i, width) && !back[width]);
        memset(back, 0, SIZE);
        GOOD(aclrtMemcpy2d(memory, width + 3, sent, width + 1, width, height, H2D));
        GOOD(aclrtMemcpy2d(back, width + 2, memory, width + 3, width, height, D2H));
        for (size_t row = 0; row < height; row++)
            CHECK(!memcmp(back + row * (width + 2), sent + row * (width + 1), width) && !back[row * (width + 2) + width]);
    }
}

/* Neither its phase 1 nor its phase 2 fits into a message. */
static void a_long_list(void) {
    enum { LENGTH = 2500 };
    static aclTensor *members[LENGTH];
    static int32_t values[LENGTH], back[LENGTH];
    aclrtStream stream = begin();
    for (int i = 0; i < LENGTH; i++) values[i] = i;
    int32_t *x = on_device(values, sizeof values), *out = on_device(NULL, sizeof values);
    for (int i = 0; i < LENGTH; i++) members[i] = vector_of(ACL_INT32, 1, x + LENGTH - 1 - i);
    uint64_t size;
    aclOpExecutor *executor;
    compute(stream);
    aclTensorList *list = aclCreateTensorList((const aclTensor *const *)members, LENGTH);
    GOOD(aclnnCatGetWorkspaceSize(list, 0, vector_of(ACL_INT32, LENGTH, out), &size, &executor));
    GOOD(aclnnCat(on_device(NULL, size + 1), size, executor, stream) | aclrtSynchronizeStream(stream));
    GOOD(aclrtMemcpy(back, sizeof back, out, sizeof back, D2H));
    for (int i = 0; i < LENGTH; i++) SAME(back[i], LENGTH - 1 - i);
}

static void *destroy_stream(void *stream) { return GOOD(aclrtSetDevice(0) | aclrtDestroyStream(stream)), NULL; }

/* Each launch here follows others that the client has only posted. */
static void remembered_answers_expire(void) {
    aclrtStream stream = begin(), other = new_stream();
    aclTensor *x = vector_of(ACL_FLOAT, 4, on_device(FLOATS, 16)), *out = vector_of(ACL_INT32, 4, on_device(NULL, 16));
    int32_t device;
    compute(stream);
    for (int turn = 0; turn < 8; turn++) {
        GOOD(aclrtSetDevice(turn / 2 % 2) | aclrtGetDevice(&device));
        SAME(device, turn / 2 % 2);
        SAME(aclnnCast(NULL, 0, plan_cast(x, out), stream), device ? 361001 : 0);
    }
    GOOD(aclrtSetDevice(0));
    compute(stream);
    in_thread(destroy_stream, stream);
    FAILS(aclnnCast(NULL, 0, plan_cast(x, out), stream), 361001, "already been destroyed");
    GOOD(aclrtSetStreamFailureMode(other, ACL_STOP_ON_FAILURE));
    compute(other);
    floats_to_ints(NULL, NULL, 4, other);
    SAME(aclrtSynchronizeStream(other), 507035);
    FAILS(aclnnCast(NULL, 0, plan_cast(x, out), other), 361001, "has stopped");
    GOOD(aclrtGetDevice(&device) | aclrtResetDeviceForce(0));
    FAILS(aclrtGetDevice(&device), 107002, "destroyed");
}

/* The device process keeps the checks of a launch that comes again. */
static void kept_launches_expire(void) {
    aclrtStream stream = begin();
    aclrtPhysicalMemProp prop = {.memAttr = ACL_HBM_MEM_HUGE, .location = {0, ACL_MEM_LOCATION_TYPE_DEVICE}};
    aclrtDrvMemHandle page;
    void *sources[2] = {on_device(FLOATS, 16)}, *out = on_device(NULL, 16);
    GOOD(aclrtReserveMemAddress(&sources[1], 2 << 20, 0, NULL, 1) | aclrtMallocPhysical(&page, 2 << 20, &prop, 0));
    GOOD(aclrtMapMem(sources[1], 2 << 20, 0, page, 0));
    for (int way = 0; way < 2; way++) {
        for (int i = 0; i < 5; i++) floats_to_ints(sources[way], out, 4, stream);
        GOOD(aclrtSynchronizeStream(stream));
        GOOD(way ? aclrtUnmapMem(sources[way]) : aclrtFree(sources[way]));
        floats_to_ints(sources[way], out, 4, stream);
        FAILS(aclrtSynchronizeStream(stream), 507035, "aclnnCast: self");
    }
}

/* Each launch moves the values up by one place, as if it had read them all first. */
static void kept_launches_still_overlap(void) {
    static int32_t values[1005] = {7};
    aclrtStream stream = begin();
    int32_t *memory = on_device(values, sizeof values);
    for (int i = 0; i < 6; i++) cast(ACL_INT32, memory, ACL_UINT32, memory + 1, 1004, stream);
    GOOD(aclrtSynchronizeStream(stream) | aclrtMemcpy(values, sizeof values, memory, sizeof values, D2H));
    for (int i = 0; i < 1005; i++) SAME(values[i], i <= 6 ? 7 : 0);
}

/* So many and such long keys that the cache drops plans, also that of an executor which is still to run. */
static void plans_outlive_the_cache(void) {
    enum { LENGTH = 40000 };
    static int64_t sizes[LENGTH];
    aclrtStream stream = begin();
    void *results = on_device(NULL, 16);
    aclTensor *x = vector_of(ACL_FLOAT, 4, on_device(FLOATS, 16)), *out = vector_of(ACL_INT32, 4, results);
    compute(stream);
    aclOpExecutor *early = plan_cast(x, out), *executor;
    uint64_t size;
    for (int turn = 0; turn < 400; turn++) {
        sizes[turn / 2] = 1;
        aclIntArray *places = aclCreateIntArray(sizes, LENGTH);
        aclScalar *value = aclCreateScalar((void *)FLOATS, ACL_FLOAT);
        GOOD(aclnnInplaceIndexFillTensorGetWorkspaceSize(x, 0, places, value, &size, &executor));
        GOOD(aclDestroyAclOpExecutor(executor) | aclDestroyIntArray(places) | aclDestroyScalar(value));
    }
    GOOD(aclnnCast(NULL, 0, early, stream) | aclrtSynchronizeStream(stream));
    SAME(int_at(results, 3), 4);
    compute(stream);
}

static void repeats_a_call(void) {
    aclrtStream stream = begin();
    compute(stream), compute(stream);
}

int main(int argc, char **argv) {
    SCENARIO(load_from_the_device);
    SCENARIO(store_to_freed_memory);
    SCENARIO(load_from_null);
    SCENARIO(sent_a_fault);
    SCENARIO(load_with_a_handler);
    SCENARIO(is_no_child);
    SCENARIO(ignores_signals_to_the_group);
    SCENARIO(holds_no_pipe);
    SCENARIO(needs_no_open_file);
    SCENARIO(shares_one_core);
    SCENARIO(sleeps_when_idle);
    SCENARIO(outlives_a_dead_device);
    SCENARIO(exits);
    SCENARIO(is_killed);
    SCENARIO(forks_and_execs);
    SCENARIO(a_child_has_a_copy);
    SCENARIO(forks_while_others_call);
    SCENARIO(copies_in_pieces);
    SCENARIO(a_long_list);
    SCENARIO(remembered_answers_expire);
    SCENARIO(kept_launches_expire);
    SCENARIO(kept_launches_still_overlap);
    SCENARIO(plans_outlive_the_cache);
    SCENARIO(repeats_a_call);
    return argc;
}
