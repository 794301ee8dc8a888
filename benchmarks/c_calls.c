/* Times calls through the C toolkit, and prints a JSON list. The argument is "first", "small" or a number of elements. */
#include "measure.h"

enum { ROUNDS = 100, CALLS_PER_ROUND = 10000, LARGE_CALLS = 15 };
static aclrtStream stream;
static void *source, *target;

static void cast(int64_t count) {
    int64_t stride = 1;
    uint64_t workspace_size;
    aclOpExecutor *executor;
    aclTensor *x = aclCreateTensor(&count, 1, ACL_FLOAT, &stride, 0, ACL_FORMAT_ND, &count, 1, source);
    aclTensor *out = aclCreateTensor(&count, 1, ACL_FLOAT16, &stride, 0, ACL_FORMAT_ND, &count, 1, target);
    check(aclnnCastGetWorkspaceSize(x, ACL_FLOAT16, out, &workspace_size, &executor));
    check(aclnnCast(NULL, workspace_size, executor, stream));
    check(aclDestroyTensor(x) | aclDestroyTensor(out));
}

int main(int argc, char **argv) {
    double start = now();
    if (argc != 2) return 2;
    int64_t large = atoll(argv[1]), count = large ? large : 64;
    aclFloat16 result;
    check(aclInit(NULL) || aclrtSetDevice(0) || aclrtCreateStream(&stream));
    check(aclrtMalloc(&source, 4 * count, 0) || aclrtMalloc(&target, 2 * count, 0));
    check(aclrtMemset(source, 4 * count, 0x40, 4 * count));
    cast(count);
    check(aclrtSynchronizeStream(stream) || aclrtMemcpy(&result, 2, target, 2, ACL_MEMCPY_DEVICE_TO_HOST));
    check(result != 0x4202); /* 3.0039 */
    printf("[%g", now() - start);
    for (int call = 0; large && call < LARGE_CALLS; call++) {
        start = now();
        cast(count);
        check(aclrtSynchronizeStream(stream));
        printf(", %g", now() - start);
    }
    for (int round = 0; !strcmp(argv[1], "small") && round <= ROUNDS; round++) {
        start = now();
        for (int call = 0; call < CALLS_PER_ROUND; call++) cast(count);
        check(aclrtSynchronizeStream(stream));
        double seconds = (now() - start) / CALLS_PER_ROUND;
        printf(", [%g, %ld]", seconds, resident_bytes());
    }
    puts("]");
}
