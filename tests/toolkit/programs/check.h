/* Shared by the test programs, in C and C++. Each program is a set of scenarios, chosen by its first argument. */
#include <dirent.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "acl/acl.h"
#include "aclnnop/aclnn_ops_math.h"
#include "aclnnop/aclnn_ops_nn.h"

static inline void expect(long long got, long long wanted, const char *code, int line) {
    if (got == wanted) return;
    const char *message = aclGetRecentErrMsg();
    fprintf(stderr, "line %d: %s gave %lld, not %lld\n%s", line, code, got, wanted, message ? message : "");
    _exit(1);
}

static inline void expect_message(const char *part, int line) {
    const char *message = aclGetRecentErrMsg();
    if (message && strstr(message, part)) return;
    fprintf(stderr, "line %d: no \"%s\" in: %s\n", line, part, message ? message : "(no message)");
    _exit(1);
}

#define SAME(code, wanted) expect((long long)(code), (long long)(wanted), #code, __LINE__)
#define CHECK(code) SAME(!!(code), 1)
#define GOOD(code) SAME(code, 0)
#define FAILS(code, status, part) (SAME(code, status), expect_message(part, __LINE__))
#define SCENARIO(name) if (!strcmp(argv[1], #name)) return name(), puts("passed"), 0

static inline aclrtStream new_stream(void) {
    aclrtStream stream;
    GOOD(aclrtCreateStream(&stream));
    return stream;
}

static inline aclrtStream begin(void) {
    GOOD(aclInit(NULL));
    GOOD(aclrtSetDevice(0));
    return new_stream();
}

static inline void *on_device(const void *values, size_t size) {
    void *memory;
    GOOD(aclrtMalloc(&memory, size, ACL_MEM_MALLOC_HUGE_FIRST));
    GOOD(values ? aclrtMemcpy(memory, size, values, size, ACL_MEMCPY_HOST_TO_DEVICE) : aclrtMemset(memory, size, 0, size));
    return memory;
}

static inline int32_t int_at(const void *memory, size_t place) {
    int32_t value;
    GOOD(aclrtMemcpy(&value, 4, (const int32_t *)memory + place, 4, ACL_MEMCPY_DEVICE_TO_HOST));
    return value;
}

static inline aclTensor *vector_of(aclDataType dtype, int64_t length, void *memory) {
    return aclCreateTensor(&length, 1, dtype, NULL, 0, ACL_FORMAT_ND, &length, 1, memory);
}

static inline aclOpExecutor *plan_cast(aclTensor *x, aclTensor *out) {
    uint64_t size;
    aclOpExecutor *executor;
    aclDataType dtype;
    GOOD(aclGetDataType(out, &dtype));
    GOOD(aclnnCastGetWorkspaceSize(x, dtype, out, &size, &executor));
    return executor;
}

static inline void cast(aclDataType from, void *source, aclDataType to, void *target, int64_t count, aclrtStream stream) {
    aclTensor *x = vector_of(from, count, source), *out = vector_of(to, count, target);
    GOOD(aclnnCast(NULL, 0, plan_cast(x, out), stream));
    GOOD(aclDestroyTensor(x));
    GOOD(aclDestroyTensor(out));
}

static inline void floats_to_ints(void *source, void *target, int64_t count, aclrtStream stream) {
    cast(ACL_FLOAT, source, ACL_INT32, target, count, stream);
}

static const float FLOATS[4] = {1.5f, 2.5f, 3.5f, 4.5f};

/* A gate holds a stream still until it is posted, so that no test depends on timing. */
static inline void wait_at_gate(void *gate) { sem_wait((sem_t *)gate); }

static inline void close_gate(sem_t *gate, aclrtStream stream) {
    sem_init(gate, 0, 0);
    GOOD(aclrtLaunchHostFunc(stream, wait_at_gate, gate));
}

/* Its last argument is the pid of the program that started it. 0 if there is none. */
static inline pid_t device_process(void) {
    DIR *processes = opendir("/proc");
    pid_t found = 0;
    char path[300], line[8192], ending[64];
    size_t length = sprintf(ending, "libacl_client.so%c%d", 0, getpid()) + 1;
    for (struct dirent *entry; !found && (entry = readdir(processes));) {
        sprintf(path, "/proc/%s/cmdline", entry->d_name);
        FILE *file = fopen(path, "r");
        size_t size = file ? fread(line, 1, sizeof line, file) : 0;
        if (size > length && !memcmp(line + size - length, ending, length)) found = atoi(entry->d_name);
        if (file) fclose(file);
    }
    closedir(processes);
    return found;
}

static inline void in_thread(void *(*work)(void *), void *argument) {
    pthread_t thread;
    GOOD(pthread_create(&thread, NULL, work, argument));
    GOOD(pthread_join(thread, NULL));
}
