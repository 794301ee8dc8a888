/* Calls the operator that test_device_process.py adds, which has a parameter of every kind. */
#include "aclnnop/aclnn_every_kind.h"
#include "check.h"

int main(void) {
    aclrtStream stream = begin();
    int16_t number = -3;
    double half = 0.5;
    const aclScalar *scalars[] = {aclCreateScalar(&number, ACL_INT16), aclCreateScalar(&half, ACL_DOUBLE)};
    float *results = on_device(NULL, 48);
    const aclTensor *outs[] = {vector_of(ACL_FLOAT, 4, results), vector_of(ACL_FLOAT, 4, results + 4)};
    aclTensor *x = vector_of(ACL_FLOAT, 4, on_device(FLOATS, 16)), *spare = vector_of(ACL_FLOAT, 4, results + 8);
    for (int turn = 0; turn < 4; turn++) {
        uint64_t size;
        aclOpExecutor *executor;
        GOOD(aclnnEveryKindGetWorkspaceSize(
            x, NULL, scalars[0], aclCreateScalarList(scalars, 2), aclCreateIntArray((int64_t[]){INT64_MIN, 2}, 2),
            aclCreateFloatArray(FLOATS, 3), aclCreateBoolArray((bool[]){true, false, true}, 3), "né", ACL_BF16, true, -128,
            -1, INT32_MIN, INT64_MIN, 255, UINT32_MAX, UINT64_MAX, 0.25f, 0.1, aclCreateTensorList(outs, 2),
            turn == 3 ? spare : NULL, &size, &executor));
        GOOD(aclnnEveryKind(on_device(NULL, size + 1), size, executor, stream) | aclrtSynchronizeStream(stream));
        for (int place = 3; place < 12; place += 4) SAME(int_at(results, place), place < 8 || turn == 3 ? 0x40900000 : 0);
    }
    puts("passed");
}
