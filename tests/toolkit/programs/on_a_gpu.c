/* What is particular to device memory that lies on a GPU. */
#include <sys/wait.h>

#include "check.h"

static aclrtStream stream;

static void tensors_that_kernels_cannot_reach(void) {
    int32_t *pinned, found[4];
    GOOD(aclrtMallocHost((void **)&pinned, 32));
    for (int n = 0; n < 8; n++) pinned[n] = -1;
    int64_t length = 4, stride = 2, stored = 8;
    aclTensor *x = vector_of(ACL_FLOAT, 4, on_device(FLOATS, 16));
    aclTensor *out = aclCreateTensor(&length, 1, ACL_INT32, &stride, 0, ACL_FORMAT_ND, &stored, 1, pinned);
    GOOD(aclnnCast(on_device(NULL, 1 << 16), 1 << 16, plan_cast(x, out), stream));
    GOOD(aclrtSynchronizeStream(stream));
    for (int n = 0; n < 8; n++) SAME(pinned[n], n % 2 ? -1 : n / 2 + 1);

    char *odd = (char *)on_device(NULL, 64) + 1;
    GOOD(aclrtMemcpy(odd, 16, FLOATS, 16, ACL_MEMCPY_HOST_TO_DEVICE));
    floats_to_ints(odd, odd + 17, 4, stream);
    GOOD(aclrtSynchronizeStream(stream));
    GOOD(aclrtMemcpy(found, 16, odd + 17, 16, ACL_MEMCPY_DEVICE_TO_HOST));
    for (int n = 0; n < 4; n++) SAME(found[n], n + 1);
}

/* The GPU has 64 MiB. */
static void freed_memory_goes_back(void) {
    void *first, *second;
    for (int turn = 0; turn < 3; turn++) {
        GOOD(aclrtMalloc(&first, 40 << 20, ACL_MEM_MALLOC_HUGE_FIRST));
        FAILS(aclrtMalloc(&second, 40 << 20, ACL_MEM_MALLOC_HUGE_FIRST), 207001, "the GPU is out of memory");
        GOOD(aclrtFree(first));
    }
}

static void a_freed_block_leaves_its_neighbours(void) {
    void *blocks[3];
    for (int n = 0; n < 3; n++) {
        blocks[n] = on_device(NULL, 100000);
        GOOD(aclrtMemset(blocks[n], 100000, n + 1, 100000));
    }
    GOOD(aclrtFree(blocks[1]));
    SAME(int_at(blocks[0], 24999), 0x01010101);
    SAME(int_at(blocks[2], 0), 0x03030303);
}

static void overlapping_copies(void) {
    int32_t *memory = on_device((int32_t[6]){1, 2, 3, 4, 5, 6}, 24), found[6];
    GOOD(aclrtMemcpy(memory + 1, 20, memory, 20, ACL_MEMCPY_DEVICE_TO_DEVICE));
    GOOD(aclrtMemcpy(found, 24, memory, 24, ACL_MEMCPY_DEVICE_TO_HOST));
    GOOD(memcmp(found, (int32_t[6]){1, 1, 2, 3, 4, 5}, 24));
    GOOD(aclrtMemcpy2dAsync(memory + 1, 12, memory, 12, 8, 2, ACL_MEMCPY_DEVICE_TO_DEVICE, stream));
    GOOD(aclrtSynchronizeStream(stream));
    GOOD(aclrtMemcpy(found, 24, memory, 24, ACL_MEMCPY_DEVICE_TO_HOST));
    GOOD(memcmp(found, (int32_t[6]){1, 1, 1, 3, 3, 4}, 24));
}

static void memory_cannot_be_exported(void) {
    char key[256];
    FAILS(aclrtIpcMemGetExportKey(on_device(NULL, 64), 64, key, sizeof key, 1), 207000, "while it lies on a GPU");
}

static void a_forked_child_is_told_to_spawn(void) {
    void *memory = on_device(FLOATS, 16);
    int32_t before = int_at(memory, 1), found;
    if (fork() == 0) {
        FAILS(aclrtMemcpy(&found, 4, memory, 4, ACL_MEMCPY_DEVICE_TO_HOST), 500003, "does not survive a fork");
        _exit(0);
    }
    GOOD((wait(&found), found));
    SAME(int_at(memory, 1), before);
}

static void all_is_well(void) {
    tensors_that_kernels_cannot_reach();
    a_freed_block_leaves_its_neighbours();
    overlapping_copies();
    memory_cannot_be_exported();
    a_forked_child_is_told_to_spawn();
}

/* The sanitizer must read the indices to find either. It prints their address. */
static void mistakes_in_the_data(void) {
    void *table, *indices = on_device(NULL, 8);
    GOOD(aclrtMalloc(&table, 16, ACL_MEM_MALLOC_HUGE_FIRST));
    GOOD(aclrtMemset(table, 8, 0, 8));
    int64_t shape[] = {2, 2}, strides[] = {2, 1}, stored = 4;
    aclTensor *weight = aclCreateTensor(shape, 2, ACL_FLOAT, strides, 0, ACL_FORMAT_ND, &stored, 1, table);
    aclTensor *out = aclCreateTensor(shape, 2, ACL_FLOAT, strides, 0, ACL_FORMAT_ND, &stored, 1, on_device(NULL, 16));
    for (int32_t row = 1; row < 3; row++) {
        uint64_t size;
        aclOpExecutor *executor;
        sem_t gate;
        GOOD(aclrtMemcpy(indices, 4, &row, 4, ACL_MEMCPY_HOST_TO_DEVICE));
        GOOD(aclnnEmbeddingGetWorkspaceSize(weight, vector_of(ACL_INT32, 2, indices), out, &size, &executor));
        void *workspace = on_device(NULL, size + 1);
        close_gate(&gate, stream);
        GOOD(aclnnEmbedding(workspace, size, executor, stream));
        sem_post(&gate);
        SAME(aclrtSynchronizeStream(stream), row == 2 ? 507035 : 0);
    }
    printf("%p\n", indices);
}

int main(int argc, char **argv) {
    stream = begin();
    SCENARIO(all_is_well);
    SCENARIO(mistakes_in_the_data);
    SCENARIO(freed_memory_goes_back);
    return 2;
}
