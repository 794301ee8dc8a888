/* Times casts for the sanitizer's cost. Usage: sanitizer_cost HABIT ELEMENTS ROUNDS CALLS. Prints a JSON list with
 * each round's seconds a call and resident bytes. */
#include "measure.h"

static void cast(void *source, void *target, int64_t count, aclrtStream stream) {
    uint64_t workspace_size;
    aclOpExecutor *executor;
    aclTensor *x = aclCreateTensor(&count, 1, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, &count, 1, source);
    aclTensor *out = aclCreateTensor(&count, 1, ACL_FLOAT16, NULL, 0, ACL_FORMAT_ND, &count, 1, target);
    check(aclnnCastGetWorkspaceSize(x, ACL_FLOAT16, out, &workspace_size, &executor));
    check(aclnnCast(NULL, workspace_size, executor, stream));
    check(aclDestroyTensor(x) | aclDestroyTensor(out));
}

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    int waits = !strcmp(argv[1], "synchronised"), roams = !strcmp(argv[1], "roaming");
    long count = atol(argv[2]), rounds = atol(argv[3]), calls = atol(argv[4]), places = roams ? 100000 : 1, made = 0;
    aclrtStream streams[2];
    void *source, *target;
    check(aclInit(NULL) || aclrtSetDevice(0) || aclrtCreateStream(&streams[0]) || aclrtCreateStream(&streams[1]));
    check(aclrtMalloc(&source, 4 * count, 0) || aclrtMalloc(&target, 2 * count * places, 0));
    check(aclrtMemset(source, 4 * count, 0x40, 4 * count));
    check(aclrtMemset(target, 2 * count * places, 0, 2 * count * places));
    for (long round = 0; round < rounds; round++) {
        double start = now();
        for (long call = 0; call < calls; call++, made++) {
            cast(source, (aclFloat16 *)target + made % places * count, count, streams[roams && made % 2]);
            if (waits) check(aclrtSynchronizeStream(streams[0]));
        }
        printf("%s[%g, %ld]", round ? ", " : "[", (now() - start) / calls, resident_bytes());
    }
    puts("]");
    check(aclrtSynchronizeDevice() || aclrtFree(source) || aclrtFree(target));
}
