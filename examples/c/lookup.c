/* Looks up two rows of a table with aclnnEmbedding. It uses only CANN's own API. */
#include <stdio.h>
#include <stdlib.h>

#include "acl/acl.h"
#include "aclnnop/aclnn_embedding.h"

#define CHECK(call) check(call, #call)

static void check(int status, const char *call) {
    if (status == ACL_SUCCESS) return;
    const char *message = aclGetRecentErrMsg();
    fprintf(stderr, "%s returned %d\n%s", call, status, message ? message : "");
    exit(EXIT_FAILURE);
}

typedef struct {
    void *memory;
    aclTensor *tensor;
} DeviceArray;

static DeviceArray upload(const void *values, size_t bytes, aclDataType dtype, const int64_t *shape, uint64_t rank) {
    DeviceArray array;
    CHECK(aclrtMalloc(&array.memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK(aclrtMemcpy(array.memory, bytes, values, bytes, ACL_MEMCPY_HOST_TO_DEVICE));
    array.tensor = aclCreateTensor(shape, rank, dtype, NULL, 0, ACL_FORMAT_ND, shape, rank, array.memory);
    return array;
}

static void release(DeviceArray array) {
    CHECK(aclDestroyTensor(array.tensor));
    CHECK(aclrtFree(array.memory));
}

int main(void) {
    aclrtStream stream;
    CHECK(aclInit(NULL));
    CHECK(aclrtSetDevice(0));
    CHECK(aclrtCreateStream(&stream));

    const float table[3][3] = {{1, 2, 3}, {4, 5, 6}, {7, 8, 9}};
    const int32_t wanted[2] = {2, 0}; /* try 3: the synchronise below then reports the bad index */
    float rows[2][3] = {{0}};
    DeviceArray weight = upload(table, sizeof table, ACL_FLOAT, (int64_t[]){3, 3}, 2);
    DeviceArray indices = upload(wanted, sizeof wanted, ACL_INT32, (int64_t[]){2}, 1);
    DeviceArray out = upload(rows, sizeof rows, ACL_FLOAT, (int64_t[]){2, 3}, 2);

    /* Phase 1 checks and plans the call. Phase 2 puts it on the stream. */
    uint64_t workspace_size;
    aclOpExecutor *executor;
    void *workspace = NULL;
    CHECK(aclnnEmbeddingGetWorkspaceSize(weight.tensor, indices.tensor, out.tensor, &workspace_size, &executor));
    if (workspace_size) CHECK(aclrtMalloc(&workspace, workspace_size, ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK(aclnnEmbedding(workspace, workspace_size, executor, stream));
    CHECK(aclrtSynchronizeStream(stream));

    CHECK(aclrtMemcpy(rows, sizeof rows, out.memory, sizeof rows, ACL_MEMCPY_DEVICE_TO_HOST));
    for (int i = 0; i < 2; i++) printf("row %d: %g %g %g\n", wanted[i], rows[i][0], rows[i][1], rows[i][2]);

    if (workspace) CHECK(aclrtFree(workspace));
    release(weight);
    release(indices);
    release(out);
    CHECK(aclrtDestroyStream(stream));
    CHECK(aclrtResetDevice(0));
    CHECK(aclFinalize());
    return EXIT_SUCCESS;
}
