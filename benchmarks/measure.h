/* What the timed C programs share. Each prints a line with the seconds of each round, for c_program.py. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "acl/acl.h"
#include "aclnnop/aclnn_cast.h"

static void check(int status) {
    if (status) fprintf(stderr, "%d: %s\n", status, aclGetRecentErrMsg()), exit(1);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

/* It waits while its memory is measured. */
static void end_round(double seconds) {
    printf("%g\n", seconds);
    fflush(stdout);
    getchar();
}

static aclTensor *vector(aclDataType dtype, int64_t count, void *memory) {
    return aclCreateTensor(&count, 1, dtype, &(int64_t){1}, 0, ACL_FORMAT_ND, &count, 1, memory);
}

static void cast(void *source, void *target, int64_t count, aclrtStream stream) {
    uint64_t workspace_size;
    aclOpExecutor *executor;
    aclTensor *x = vector(ACL_FLOAT, count, source), *out = vector(ACL_FLOAT16, count, target);
    check(aclnnCastGetWorkspaceSize(x, ACL_FLOAT16, out, &workspace_size, &executor));
    check(aclnnCast(NULL, workspace_size, executor, stream));
    check(aclDestroyTensor(x) | aclDestroyTensor(out));
}
