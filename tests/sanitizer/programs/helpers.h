/* Each scenario is a guilty program and its innocent twin in one. The fixture frees what a scenario leaves to it. */
#include <sys/wait.h>

#include "../../toolkit/programs/check.h"

static int guilty;
static aclrtStream one, two;
static aclrtEvent event;
static char host[1 << 12];
static void *kept[16];
static int kept_count;

#define SYNC(stream) GOOD(aclrtSynchronizeStream(stream))
#define DOWNLOAD(memory, size) aclrtMemcpy(host, sizeof host, memory, size, ACL_MEMCPY_DEVICE_TO_HOST)
#define UPLOAD(memory, size) aclrtMemcpy(memory, size, host, size, ACL_MEMCPY_HOST_TO_DEVICE)

static char *keep(void *memory) { return kept[kept_count++] = memory; }
static char *zeros(size_t size) { return keep(on_device(NULL, size)); }

static char *fresh(size_t size) {
    void *memory;
    GOOD(aclrtMalloc(&memory, size, ACL_MEM_MALLOC_HUGE_FIRST));
    return keep(memory);
}

static aclTensor *strided(aclDataType dtype, int64_t length, int64_t stride, int64_t offset, void *memory) {
    int64_t storage = offset + length * stride;
    return aclCreateTensor(&length, 1, dtype, &stride, offset, ACL_FORMAT_ND, &storage, 1, memory);
}

static aclTensor *matrix(int64_t rows, int64_t width, int64_t pitch, void *memory) {
    int64_t shape[] = {rows, width}, strides[] = {pitch, 1}, storage = rows * pitch;
    return aclCreateTensor(shape, 2, ACL_FLOAT, strides, 0, ACL_FORMAT_ND, &storage, 1, memory);
}

static aclTensor *floats(int64_t length, void *memory) { return vector_of(ACL_FLOAT, length, memory); }
static aclTensor *ints(int64_t length, void *memory) { return vector_of(ACL_INT32, length, memory); }

enum { ROOM = 4096 };
static char *workspaces[2];
static char *workspace_of(aclrtStream stream) { return workspaces[stream == two]; }

/* Macros, so that the call site is the scenario's own line. The descriptors go before any synchronise. */
#define CAST_IN(workspace, from, to, stream) do { \
    aclTensor *x_ = (from), *out_ = (to); \
    GOOD(aclnnCast(workspace, ROOM, plan_cast(x_, out_), stream)); \
    GOOD(aclDestroyTensor(x_) | aclDestroyTensor(out_)); \
} while (0)
#define CAST(from, to, stream) CAST_IN(workspace_of(stream), from, to, stream)

#define BINARY(name, first, second, to) do { \
    aclTensor *a_ = (first), *b_ = (second), *out_ = (to); \
    uint64_t size_; \
    aclOpExecutor *executor_; \
    GOOD(name##GetWorkspaceSize(a_, b_, out_, &size_, &executor_)); \
    GOOD(name(workspace_of(one), ROOM, executor_, one)); \
    GOOD(aclDestroyTensor(a_) | aclDestroyTensor(b_) | aclDestroyTensor(out_)); \
} while (0)

/* In a child, so that the many scenarios share one start of the interpreter. Its exit looks for leaks. */
static void run_apart(const char *name, void (*scenario)(void), int is_guilty) {
    int status;
    fprintf(stderr, "== %s %s\n", name, is_guilty ? "guilty" : "innocent");
    if (fork() == 0) {
        guilty = is_guilty;
        one = new_stream(), two = new_stream();
        GOOD(aclrtCreateEvent(&event));
        workspaces[0] = fresh(ROOM), workspaces[1] = fresh(ROOM);
        scenario();
        GOOD(aclrtSetDevice(0));
        aclrtSynchronizeDevice();
        while (kept_count) GOOD(aclrtFree(kept[--kept_count]));
        exit(0);
    }
    wait(&status);
    fprintf(stderr, "exit %d\n", WIFEXITED(status) ? WEXITSTATUS(status) : -1);
}
