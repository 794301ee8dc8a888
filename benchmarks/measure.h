/* What the timed C programs share. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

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

static long resident_bytes(void) {
    long total, pages;
    FILE *file = fopen("/proc/self/statm", "r");
    check(fscanf(file, "%ld %ld", &total, &pages) != 2 || fclose(file));
    return pages * sysconf(_SC_PAGESIZE);
}
