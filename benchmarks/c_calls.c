/* Times calls through the C toolkit. Usage: c_calls HABIT ELEMENTS ROUNDS CALLS. Each round ends with a synchronise.
 * The first round is apart: it is the time from `main` to one cast's result. */
#include "aclnnop/aclnn_mul.h"
#include "measure.h"

static aclrtStream stream;
static int64_t count;
static char *source, *target, *host, *other_host;

static void multiply(double factor) {
    uint64_t workspace_size;
    aclOpExecutor *executor;
    aclTensor *x = vector(ACL_FLOAT, count, source), *out = vector(ACL_FLOAT, count, target);
    aclScalar *scalar = aclCreateScalar(&factor, ACL_DOUBLE);
    check(aclnnMulsGetWorkspaceSize(x, scalar, out, &workspace_size, &executor));
    check(aclnnMuls(NULL, workspace_size, executor, stream));
    check(aclDestroyTensor(x) | aclDestroyTensor(out) | aclDestroyScalar(scalar));
}

static void repeat(long call) { cast(source, target, count, stream); }
static void synchronised(long call) { repeat(call), check(aclrtSynchronizeStream(stream)); }
static void same_scalar(long call) { multiply(1.5); }
static void new_scalar(long call) { multiply(1.5 + call); }
static void long_loop(long call) { multiply(1.5 + call % 20000); }
static void upload(long call) { check(aclrtMemcpy(source, 4 * count, host, 4 * count, ACL_MEMCPY_HOST_TO_DEVICE)); }
static void download(long call) { check(aclrtMemcpy(host, 4 * count, source, 4 * count, ACL_MEMCPY_DEVICE_TO_HOST)); }
static void plain_copy(long call) { memcpy(other_host, host, 4 * count); }

/* Every thousandth call replays a graph of a thousand casts. */
static void replayed(long call) {
    static aclmdlRI graph;
    if (!graph) {
        check(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
        for (int i = 0; i < 1000; i++) repeat(call);
        check(aclmdlRICaptureEnd(stream, &graph));
    }
    if (call % 1000 == 0) check(aclmdlRIExecuteAsync(graph, stream));
}

/* As a growing key cache does: the length and the size of the storage never come again together. */
static void new_length(long call) {
    uint64_t workspace_size;
    aclOpExecutor *executor;
    int64_t length = count - call % (count / 2), storage = count + call;
    aclTensor *x = aclCreateTensor(&length, 1, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, &storage, 1, source);
    aclTensor *out = vector(ACL_FLOAT16, length, target);
    check(aclnnCastGetWorkspaceSize(x, ACL_FLOAT16, out, &workspace_size, &executor));
    check(aclnnCast(NULL, workspace_size, executor, stream));
    check(aclDestroyTensor(x) | aclDestroyTensor(out));
}

#define HABIT(name) if (!strcmp(argv[1], #name)) habit = name

int main(int argc, char **argv) {
    double start = now();
    void (*habit)(long) = NULL;
    if (argc != 5) return 2;
    HABIT(repeat); HABIT(synchronised); HABIT(same_scalar); HABIT(new_scalar); HABIT(long_loop); HABIT(new_length);
    HABIT(upload); HABIT(download); HABIT(plain_copy); HABIT(replayed);
    long rounds = atol(argv[3]), calls = atol(argv[4]), made = 0;
    count = atol(argv[2]);
    aclFloat16 result;
    check(!habit || aclInit(NULL) || aclrtSetDevice(0) || aclrtCreateStream(&stream));
    check(aclrtMalloc((void **)&source, 4 * count, 0) || aclrtMalloc((void **)&target, 4 * count, 0));
    check(aclrtMemset(source, 4 * count, 0x40, 4 * count));
    synchronised(0);
    check(aclrtMemcpy(&result, 2, target, 2, ACL_MEMCPY_DEVICE_TO_HOST) || result != 0x4202); /* 3.0039 */
    end_round(now() - start);

    host = memset(malloc(4 * count), 1, 4 * count), other_host = memset(malloc(4 * count), 1, 4 * count);
    for (long round = 0; round < rounds; round++) {
        start = now();
        for (long call = 0; call < calls; call++) habit(made++);
        check(aclrtSynchronizeStream(stream));
        end_round((now() - start) / calls);
    }
}
