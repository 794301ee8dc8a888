/* Times casts for the sanitizer's cost. Usage: sanitizer_cost HABIT ELEMENTS ROUNDS CALLS. */
#include "measure.h"

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    int waits = !strcmp(argv[1], "synchronised"), roams = !strcmp(argv[1], "roaming");
    long count = atol(argv[2]), rounds = atol(argv[3]), calls = atol(argv[4]), places = roams ? 100000 : 1, made = 0;
    aclrtStream streams[2], idle;
    void *source, *target;
    check(aclInit(NULL) || aclrtSetDevice(0) || aclrtCreateStream(&streams[0]) || aclrtCreateStream(&streams[1]));
    check(aclrtMalloc(&source, 4 * count, 0) || aclrtMalloc(&target, 2 * count * places, 0) || aclrtCreateStream(&idle));
    check(aclrtMemset(source, 4 * count, 0x40, 4 * count));
    check(aclrtMemset(target, 2 * count * places, 0, 2 * count * places));
    for (long round = 0; round < rounds; round++) {
        double start = now();
        for (long call = 0; call < calls; call++, made++) {
            cast(source, (aclFloat16 *)target + made % places * count, count, streams[roams && made % 2]);
            if (waits) check(aclrtSynchronizeStream(streams[0]));
        }
        check(aclrtSynchronizeStream(idle)); /* it comes after all that was posted, and lets the sanitizer forget nothing */
        end_round((now() - start) / calls);
    }
    check(aclrtSynchronizeDevice() || aclrtFree(source) || aclrtFree(target));
}
