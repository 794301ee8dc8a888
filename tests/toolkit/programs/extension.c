/* Stands for a framework's extension module: Python calls it with the GIL held, and it has threads of its own. */
#include "check.h"

enum { LARGE = 1 << 18 };

static void count(void *calls) { ++*(int *)calls; }

/* Over ten calls a round. The first round is cold, and so is each new length. */
static void *work(void *rounds) {
    GOOD(aclrtSetDevice(0));
    aclrtStream stream = new_stream();
    float *x = on_device(NULL, 4 * LARGE), *out = on_device(NULL, 4 * LARGE);
    aclrtEvent event;
    int host_functions = 0;
    GOOD(aclrtCreateEvent(&event));
    for (int round = 0; round < *(int *)rounds; round++) {
        float value = round;
        aclrtEventRecordedStatus is_reached;
        GOOD(aclrtMemcpy(x, 4, &value, 4, ACL_MEMCPY_HOST_TO_DEVICE));
        floats_to_ints(x, out, round % 50 ? 1 + round % 20 : LARGE, stream);
        GOOD(aclrtMemcpyAsync(out + 1, 4, out, 4, ACL_MEMCPY_DEVICE_TO_DEVICE, stream));
        if (round % 100 == 0) GOOD(aclrtLaunchHostFunc(stream, count, &host_functions));
        GOOD(aclrtRecordEvent(event, stream));
        do GOOD(aclrtQueryEventStatus(event, &is_reached)); while (!is_reached);
        SAME(int_at(out, 1), round);
    }
    *(int *)rounds = host_functions;
    return NULL;
}

/* Gives how many host functions ran. */
int work_on_a_thread(int rounds) { return in_thread(work, &rounds), rounds; }

static char description[100];

/* The chip's name, and its verdict on BF16. */
static void *describe(void *unused) {
    uint64_t size;
    aclOpExecutor *executor;
    int status = aclnnCastGetWorkspaceSize(vector_of(ACL_FLOAT, 4, NULL), ACL_BF16, vector_of(ACL_BF16, 4, NULL), &size, &executor);
    sprintf(description, "%s:%d", aclrtGetSocName(), status);
    return unused;
}

const char *chip_here(void) { return describe(NULL), description; }
const char *chip_on_a_thread(void) { return in_thread(describe, NULL), description; }
