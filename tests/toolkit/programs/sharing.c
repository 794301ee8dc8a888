/* Events and memory shared with a second process, which is this program again. */
#include <signal.h>
#include <sys/wait.h>

#include "check.h"

#define FOR_ALL ACL_RT_IPC_MEM_EXPORT_FLAG_DISABLE_PID_VALIDATION
#define LARGE (1 << 20)

typedef struct {
    aclrtIpcEventHandle event;
    char small[65], large[65];
} Keys;

static Keys keys;
static int in = 10, out = 11;

static void say(const void *bytes, size_t size) { SAME(write(out, bytes, size), size); }
static void hear(void *bytes, size_t size) { SAME(read(in, bytes, size), size); }
static void pass_turn(void) { say("", 1); }
static void await_turn(void) { hear((char[1]){0}, 1); }

static pid_t start_importer(void) {
    int down[2], up[2];
    GOOD(pipe(down) || pipe(up));
    pid_t child = fork();
    if (!child) {
        dup2(down[0], in), dup2(up[1], out);
        execl("/proc/self/exe", "sharing", "importer", NULL);
    }
    in = up[0], out = down[1];
    close(up[1]);
    return child;
}

static int is_complete(aclrtEvent event) {
    aclrtEventRecordedStatus status;
    GOOD(aclrtQueryEventStatus(event, &status));
    return status == ACL_EVENT_RECORDED_STATUS_COMPLETE;
}

static void importer(void) {
    aclrtStream stream = begin();
    aclrtEvent event;
    void *small, *large;
    sem_t gate;
    hear(&keys, sizeof keys);
    GOOD(aclrtIpcOpenEventHandle(keys.event, &event));
    FAILS(aclrtIpcMemImportByKey(&small, keys.small, 0), 207006, "aclrtIpcMemSetImportPid");
    GOOD(aclrtIpcMemImportByKey(&large, keys.large, 0));
    CHECK(!is_complete(event)); /* it was recorded before it was shared */
    FAILS(aclrtSynchronizeEventWithTimeout(event, 2), 507047, "in time");
    GOOD(aclrtStreamWaitEvent(stream, event));
    pass_turn(), await_turn();

    GOOD(aclrtIpcMemImportByKey(&small, keys.small, 0));
    floats_to_ints(small, large, 4, stream);
    GOOD(aclrtRecordEvent(event, stream));
    pass_turn(), await_turn();

    GOOD(aclrtSynchronizeStream(stream));
    SAME(int_at(large, 1), 2); /* the exporter has freed it, but it lasts */
    SAME(int_at(large, LARGE / 4 - 1), 0x07070707);
    GOOD(aclrtIpcMemClose(keys.small) || aclrtIpcMemClose(keys.large));
    FAILS(aclrtIpcMemImportByKey(&large, keys.large, 0), 107000, "may have closed it");
    close_gate(&gate, stream);
    GOOD(aclrtRecordEvent(event, stream));
    pass_turn(), pause();
}

static void exporter(void) {
    pid_t child = start_importer();
    aclrtStream stream = begin(), side = new_stream();
    aclrtEvent event;
    sem_t gate;
    void *neighbour = on_device(FLOATS, 16), *small = on_device(NULL, 16);
    char *whole = on_device(NULL, 4096 + LARGE), *large = whole + 4096;
    GOOD(aclrtMemset(large, LARGE, 7, LARGE));
    GOOD(aclrtCreateEventExWithFlag(&event, ACL_EVENT_IPC));
    close_gate(&gate, stream);
    GOOD(aclrtMemcpyAsync(small, 16, neighbour, 16, ACL_MEMCPY_DEVICE_TO_DEVICE, stream));
    GOOD(aclrtRecordEvent(event, stream));
    GOOD(aclrtIpcGetEventHandle(event, &keys.event));
    GOOD(aclrtIpcMemGetExportKey(small, 16, keys.small, 65, 0));
    GOOD(aclrtIpcMemGetExportKey(large, LARGE, keys.large, 65, FOR_ALL));
    say(&keys, sizeof keys), await_turn();

    GOOD(aclrtIpcMemSetImportPid(keys.small, &child, 1));
    pass_turn(), await_turn();
    GOOD(aclrtStreamWaitEvent(side, event));
    GOOD(aclrtMemsetAsync(small, 16, 0, 16, side)); /* no race: the other process stands between the two streams */
    FAILS(aclrtSynchronizeStreamWithTimeout(side, 2), 507046, "in time");
    sem_post(&gate);
    GOOD(aclrtSynchronizeStream(side));
    SAME(int_at(large, 3), 4);

    pid_t copy = fork();
    if (!copy) _exit(int_at(large, 3) != 4 || aclrtMemset(large, 16, 0, 16));
    int status;
    GOOD(waitpid(copy, &status, 0) != copy || status);
    SAME(int_at(large, 3), 4);
    GOOD(aclrtIpcMemClose(keys.large) || aclrtFree(whole));
    for (int i = 0; i < 24; i++) GOOD(aclrtFree(on_device(NULL, 4096 + LARGE))); /* one of these has its address */
    pass_turn(), await_turn();

    kill(child, SIGKILL);
    FAILS(aclrtSynchronizeEvent(event), 507022, "has ended");
}

/* The pages move while a stream adds to them. */
static void no_write_is_lost(void) {
    aclrtStream stream = begin();
    int32_t one = 1, count = 1 << 21;
    int32_t *totals = on_device(NULL, 4 * count);
    aclTensor *x = vector_of(ACL_INT32, count, totals);
    aclScalar *step = aclCreateScalar(&one, ACL_INT32);
    uint64_t size;
    aclOpExecutor *executor;
    aclmdlRI graph;
    GOOD(aclnnInplaceAddsGetWorkspaceSize(x, step, step, &size, &executor));
    void *workspace = on_device(NULL, size + 1);
    GOOD(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
    GOOD(aclnnInplaceAdds(workspace, size, executor, stream));
    GOOD(aclmdlRICaptureEnd(stream, &graph));
    GOOD(aclmdlRIExecuteAsync(graph, stream) || aclrtSynchronizeStream(stream));
    for (int i = 1; i < 200; i++) GOOD(aclmdlRIExecuteAsync(graph, stream));
    GOOD(aclrtIpcMemGetExportKey(totals, 4 * count, keys.large, 65, FOR_ALL));
    GOOD(aclrtSynchronizeStream(stream));
    for (int i = 0; i < count; i += count / 16) SAME(int_at(totals, i), 200);
}

static void refusals(void) {
    begin();
    aclrtEvent event;
    void *pinned, *imported;
    char *memory = on_device(NULL, 8192);
    GOOD(aclrtMallocHost(&pinned, 4096));
    GOOD(aclrtCreateEventExWithFlag(&event, ACL_EVENT_SYNC));
    FAILS(aclrtIpcGetEventHandle(event, &keys.event), 107000, "ACL_EVENT_IPC");
    FAILS(aclrtIpcOpenEventHandle(keys.event, &event), 107000, "names nothing");
    FAILS(aclrtIpcMemGetExportKey(memory, 8193, keys.small, 65, 0), 107000, "must hold 8193 bytes");
    FAILS(aclrtIpcMemGetExportKey(pinned, 4096, keys.small, 65, 0), 107000, "pinned");
    FAILS(aclrtIpcMemGetExportKey(memory + 64, 64, keys.small, 65, 0), 107000, "must start a page");
    FAILS(aclrtIpcMemGetExportKey(memory, 4096, keys.small, 64, 0), 107000, "needs 65");
    FAILS(aclrtIpcMemClose("other"), 107000, "exported or imported");
    GOOD(aclrtIpcMemGetExportKey(memory, 4096, keys.small, 65, FOR_ALL));
    GOOD(aclrtIpcMemImportByKey(&imported, keys.small, 0));
    FAILS(aclrtMemset(imported, 4097, 0, 4097), 107000, "no live allocation");
    GOOD(aclrtResetDevice(0) || aclrtSetDevice(0));
    FAILS(aclrtIpcMemImportByKey(&imported, keys.small, 0), 107000, "names nothing");
}

int main(int argc, char **argv) {
    SCENARIO(importer);
    SCENARIO(exporter);
    SCENARIO(no_write_is_lost);
    SCENARIO(refusals);
    return 2;
}
