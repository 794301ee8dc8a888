// Descriptors, executors and both phases, from C++11.
#include <new>
#include <vector>

#include "aclnn/opdev/fp16_t.h"
#include "check.h"

using Dims = std::vector<int64_t>;
static uint64_t size;
static aclOpExecutor *executor;
static void *last_array;

void *operator new[](size_t bytes) { return last_array = malloc(bytes + 1); }
void operator delete[](void *array) noexcept { free(array); }

static aclTensor *view(aclDataType dtype, Dims shape, void *memory, Dims strides = {}, int64_t offset = 0) {
    int64_t storage = 1 << 20;
    return aclCreateTensor(shape.data(), shape.size(), dtype, strides.empty() ? nullptr : strides.data(), offset,
                           ACL_FORMAT_ND, &storage, 1, memory);
}

static aclTensor *ints(Dims shape, std::vector<int32_t> values) {
    return view(ACL_INT32, shape, on_device(values.data(), 4 * values.size()));
}

static Dims dims(decltype(aclGetViewShape) getter, const aclTensor *tensor) {
    int64_t *values;
    uint64_t count;
    GOOD(getter(tensor, &values, &count));
    CHECK(values == last_array);
    Dims result(values, values + count);
    delete[] values;
    return result;
}

static bool holds(const aclTensor *tensor, std::vector<int32_t> values) {
    void *memory;
    GOOD(aclGetRawTensorAddr(tensor, &memory));
    for (size_t i = 0; i < values.size(); i++)
        if (int_at(memory, i) != values[i]) return false;
    return true;
}

static aclError finish(decltype(aclnnCast) phase_two) {
    GOOD(phase_two(size ? on_device(nullptr, size) : nullptr, size, executor, nullptr));
    return aclrtSynchronizeStream(nullptr);
}

static void every_operator() {
    begin();
    aclTensor *x = ints({2, 3}, {1, 2, 3, 4, 5, 6}), *out = ints({3, 2}, {0, 0, 0, 0, 0, 0}), *labels = ints({3}, {1, 0, 1});
    const float values[] = {9, 1, 2, 3, 4, 5, 6};
    GOOD(aclnnCastGetWorkspaceSize(view(ACL_FLOAT, {3, 2}, on_device(values, 28), {1, 3}, 1), ACL_INT32, out, &size, &executor));
    CHECK(size > 0 && !finish(aclnnCast) && holds(out, {1, 4, 2, 5, 3, 6}));
    GOOD(aclnnEmbeddingGetWorkspaceSize(ints({2, 2}, {1, 2, 3, 4}), labels, out, &size, &executor));
    CHECK(!finish(aclnnEmbedding) && holds(out, {3, 4, 1, 2, 3, 4}));
    GOOD(aclnnOneHotGetWorkspaceSize(labels, 2, ints({1}, {7}), ints({1}, {-1}), -1, out, &size, &executor));
    CHECK(!finish(aclnnOneHot) && holds(out, {-1, 7, 7, -1, -1, 7}));
    GOOD(aclnnProdGetWorkspaceSize(x, ACL_INT32, out = ints({}, {0}), &size, &executor));
    CHECK(!finish(aclnnProd) && holds(out, {720}));
    GOOD(aclnnProdDimGetWorkspaceSize(x, -1, true, ACL_INT32, out = ints({2, 1}, {0, 0}), &size, &executor));
    CHECK(!finish(aclnnProdDim) && holds(out, {6, 120}));
    GOOD(aclnnEmbeddingGetWorkspaceSize(ints({2, 1}, {1, 2}), ints({2}, {0, 2}), out, &size, &executor));
    FAILS(finish(aclnnEmbedding), 507035, "aclnnEmbedding: indices[1] is 2");
}

static void masked_select() {
    aclrtStream stream = begin();
    const bool kept[] = {true, false, false, true};
    aclTensor *x = ints({4}, {5, 6, 7, 8}), *mask = view(ACL_BOOL, {4}, on_device(kept, 4));
    aclTensor *out = view(ACL_INT32, {4}, on_device(nullptr, 16), {100}); // a card ignores the stride
    GOOD(aclnnMaskedSelectGetWorkspaceSize(x, mask, out, &size, &executor));
    FAILS(aclSetAclOpExecutorRepeatable(executor), 561000, "depends on the data");
    GOOD(aclrtLaunchHostFunc(stream, [](void *) { usleep(20000); }, nullptr));
    GOOD(aclnnMaskedSelect(on_device(nullptr, size + 1), size, executor, stream));
    CHECK(holds(out, {5, 8, 0, 0}) && dims(aclGetViewShape, out) == Dims{2} && dims(aclGetViewStrides, out) == Dims{1});
    CHECK(dims(aclGetStorageShape, out) == Dims{2});
    FAILS(aclnnMaskedSelectGetWorkspaceSize(x, mask, out, &size, &executor), 161002, "out");
    GOOD(aclnnMaskedSelectGetWorkspaceSize(x, mask, view(ACL_INT32, {4}, on_device(nullptr, 4), {0}), &size, &executor));
    FAILS(aclnnMaskedSelect(on_device(nullptr, size + 1), size, executor, stream), 507035, "out needs 16 bytes");

    aclTensor *places = view(ACL_INT64, {2, 4}, on_device(nullptr, 64));
    GOOD(aclnnNonzeroV2GetWorkspaceSize(view(ACL_BOOL, {2, 2}, on_device(kept, 4)), places, &size, &executor));
    GOOD(aclnnNonzeroV2(on_device(nullptr, size + 1), size, executor, stream));
    CHECK(dims(aclGetViewShape, places) == (Dims{2, 2}) && dims(aclGetViewStrides, places) == (Dims{2, 1}));
    CHECK(holds(places, {0, 0, 1, 0, 0, 0, 1, 0})); // as halves
}

static void descriptors() {
    int64_t offset, shape[] = {5, 7};
    aclFormat format;
    void *address;
    aclTensor *tensor = view(ACL_FLOAT, {2, 3}, &offset, {}, -4);
    CHECK(dims(aclGetViewStrides, tensor) == (Dims{3, 1}) && !aclGetViewOffset(tensor, &offset) && offset == -4);
    GOOD(aclInitTensor(tensor, shape, 2, ACL_INT8, nullptr, 0, ACL_FORMAT_NC, nullptr, 0, nullptr));
    CHECK(dims(aclGetViewStrides, tensor) == (Dims{7, 1}) && dims(aclGetStorageShape, tensor) == Dims{1 << 20});
    CHECK(!aclGetFormat(tensor, &format) && format == 35 && !aclGetRawTensorAddr(tensor, &address) && address == &offset);
    GOOD(aclInitTensor(tensor, nullptr, 0, ACL_INT8, nullptr, 0, (aclFormat)63, nullptr, 0, nullptr));
    CHECK(!aclGetFormat(tensor, &format) && format == ACL_FORMAT_UNDEFINED && dims(aclGetViewShape, tensor) == (Dims{5, 7}));
    CHECK(dims(aclGetViewShape, view(ACL_FLOAT, {}, nullptr)).empty());
    FAILS(aclGetViewOffset(tensor, nullptr), 161001, "offset is null");
    FAILS(aclGetViewOffset(nullptr, &offset), 161001, "aclTensor is null");
    FAILS(aclCreateTensor(nullptr, 1, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, nullptr, 0, nullptr), 0, "viewDims");
    FAILS(aclCreateTensor(shape, -1, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, nullptr, 0, nullptr), 0, "axes");
    FAILS(aclCreateScalar(&offset, ACL_INT4), 0, "DT_INT4");
    FAILS(aclCreateIntArray(shape, -1), 0, "at most");

    aclIntArray *array = aclCreateIntArray(shape, 2);
    CHECK(!aclGetIntArraySize(array, &size) && size == 2);
    CHECK(!aclGetFloatArraySize(aclCreateFloatArray(FLOATS, 4), &size) && size == 4);
    CHECK(!aclGetBoolArraySize(aclCreateBoolArray(nullptr, 3), &size) && size == 0);
    FAILS(aclDestroyTensor((aclTensor *)array), 161002, "another kind, aclIntArray");
    GOOD(aclDestroyIntArray(array));
    FAILS(aclDestroyIntArray(array), 161002, "already been destroyed");

    aclTensor *members[] = {tensor, nullptr};
    aclTensorList *list = aclCreateTensorList(members, 2);
    CHECK(!aclGetTensorListSize(list, &size) && size == 2);
    FAILS(aclSetDynamicInputTensorAddr(nullptr, 0, 2, list, shape), 161002, "relativeIndex");
    FAILS(AclSetDynamicTensorAddr(nullptr, 0, 0, list, shape), 561103, "executor is null");
    CHECK(!aclGetRawTensorAddr(tensor, &address) && address == shape);
    GOOD(aclDestroyTensorList(list));
    FAILS(aclDestroyTensor(tensor), 161002, "already been destroyed");
    aclScalar *scalar = aclCreateScalar(&offset, ACL_INT64), *twice[] = {scalar, scalar};
    FAILS(aclDestroyScalarList(aclCreateScalarList(twice, 2)), 161002, "at place 1");
    GOOD(aclDestroyTensor(nullptr) | aclDestroyScalar(nullptr) | aclDestroyTensorList(nullptr));
}

static void repeatable() {
    aclrtStream stream = begin();
    void *source = on_device(FLOATS, 16), *first = on_device(nullptr, 8), *second = on_device(nullptr, 8);
    aclTensor *x = view(ACL_FLOAT, {2}, source, {}, 1), *out = view(ACL_INT32, {2}, first);
    sem_t gate;
    GOOD(aclSetAclOpExecutorRepeatable(executor = plan_cast(x, out)));
    close_gate(&gate, stream);
    GOOD(aclnnCast(nullptr, 0, executor, stream));
    GOOD(aclSetInputTensorAddr(executor, 0, x, (float *)source + 1));
    GOOD(aclSetOutputTensorAddr(executor, 0, out, second));
    GOOD(aclnnCast(nullptr, 0, executor, stream));
    GOOD(aclDestroyAclOpExecutor(executor));
    sem_post(&gate);
    GOOD(aclrtSynchronizeStream(stream));
    SAME(int_at(first, 0) * 10 + int_at(second, 0), 23);
    FAILS(aclDestroyAclOpExecutor(executor), 161002, "already been destroyed");
    FAILS(aclSetAclOpExecutorRepeatable(nullptr), 561103, "null");
    FAILS(aclSetAclOpExecutorRepeatable(plan_cast(out, out)), 561000, "only once");
}

static void bad_calls() {
    begin();
    aclTensor *x = view(ACL_FLOAT, {2, 2}, on_device(FLOATS, 16), {1, 2}), *out = ints({2, 2}, {0, 0, 0, 0});
    void *workspace = on_device(nullptr, 4096);
    FAILS(aclnnCastGetWorkspaceSize(nullptr, ACL_INT32, out, &size, &executor), 161001, "(EZ1001): aclnnCast: self is null");
    FAILS(aclnnCastGetWorkspaceSize(x, ACL_INT32, out, nullptr, &executor), 161001, "workspaceSize");
    FAILS(aclnnCastGetWorkspaceSize(x, (aclDataType)63, out, &size, &executor), 161002, "DT_UNDEFINED");
    FAILS(aclnnCastGetWorkspaceSize(view((aclDataType)5, {2, 2}, workspace), ACL_INT32, out, &size, &executor), 161002, "DT_UNDEFINED");
    FAILS(aclnnCastGetWorkspaceSize(view(ACL_FLOAT, {-2}, workspace), ACL_INT32, out, &size, &executor), 161002, "negative");
    FAILS(aclnnCastGetWorkspaceSize((aclTensor *)workspace, ACL_INT32, out, &size, &executor), 161002, "self: the aclTensor");
    CHECK(!executor);
    FAILS(aclnnCast(nullptr, 0, nullptr, nullptr), 161001, "null");
    FAILS(aclnnCast(nullptr, 4096, plan_cast(x, out), nullptr), 161001, "workspace is null");
    FAILS(aclnnCast(workspace, 8, executor = plan_cast(x, out), nullptr), 161002, "has 8 bytes, but needs");
    FAILS(aclnnCast(workspace, 4096, executor, nullptr), 161002, "consumed");
    FAILS(aclnnProd(workspace, 4096, plan_cast(x, out), nullptr), 161002, "made by aclnnCastGetWorkspaceSize");
    FAILS(aclnnCast(workspace, 4096, plan_cast(x, out), workspace), 361001, "aclrtStream");
    GOOD(aclnnCast((char *)workspace + 4000, 4096, plan_cast(x, out), nullptr));
    FAILS(aclrtSynchronizeStream(nullptr), 507035, "the workspace needs");
    executor = plan_cast(x, out);
    GOOD(aclDestroyTensor(x));
    FAILS(aclnnCast(workspace, 4096, executor, nullptr), 161002, "must last until phase 2");
    CHECK(holds(out, {0, 0, 0, 0}));
}

static void stray_tensors() {
    begin();
    const int64_t huge = 1LL << 62;
    void *memory = on_device(FLOATS, 16), *freed = on_device(FLOATS, 16), *workspace = on_device(nullptr, 4096);
    GOOD(aclrtFree(freed));
    aclTensor *out = ints({4}, {0, 0, 0, 0});
    for (aclTensor *x : {view(ACL_FLOAT, {4}, nullptr), view(ACL_FLOAT, {4}, freed), view(ACL_FLOAT, {4}, (void *)FLOATS),
                         view(ACL_FLOAT, {4}, memory, {}, 1), view(ACL_FLOAT, {4}, memory, {}, -1),
                         view(ACL_FLOAT, {4}, memory, {}, huge), view(ACL_FLOAT, {4}, memory, {-1}, 2)}) {
        if (aclnnCastGetWorkspaceSize(x, ACL_INT32, out, &size, &executor)) {
            expect_message("storage", __LINE__); // before the descriptor's own storage, which phase 1 can see
            continue;
        }
        FAILS(finish(aclnnCast), 507035, "aclnnCast: self");
    }
    CHECK(holds(out, {0, 0, 0, 0}));
    executor = plan_cast(view(ACL_FLOAT, {huge, huge}, memory, {0, 0}), view(ACL_INT32, {huge, huge}, memory, {0, 0}));
    GOOD(aclnnCast(workspace, UINT64_MAX, executor, nullptr));
    FAILS(aclrtSynchronizeStream(nullptr), 507035, "beyond 63 bits");
    floats_to_ints(nullptr, nullptr, 0, nullptr);
    GOOD(aclrtSynchronizeStream(nullptr));
}

static void weights_are_converted_at_once() {
    begin();
    int64_t shape[] = {1024, 1024};
    std::vector<op::fp16_t> host(1 << 20, 1.5);
    host[1024] = 2; // the second row's start, which comes to follow the first row's 16 elements
    void *memory = on_device(host.data(), 2 << 20), *workspace;
    aclTensor *weight = aclCreateTensor(shape, 2, ACL_FLOAT16, NULL, 0, ACL_FORMAT_ND, shape, 2, memory);
    uint64_t size;
    aclOpExecutor *executor;
    GOOD(aclnnTransMatmulWeightGetWorkspaceSize(weight, &size, &executor));
    GOOD(aclrtMalloc(&workspace, size + 1, ACL_MEM_MALLOC_HUGE_FIRST));
    GOOD(aclnnTransMatmulWeight(workspace, size, executor, nullptr));
    GOOD(aclrtMemcpy(host.data(), 64, memory, 64, ACL_MEMCPY_DEVICE_TO_HOST)); // as ggml does, without waiting
    CHECK(host[15] == 1.5f && host[16] == 2.0f);
}

int main(int argc, char **argv) {
    SCENARIO(every_operator);
    SCENARIO(masked_select);
    SCENARIO(descriptors);
    SCENARIO(repeatable);
    SCENARIO(bad_calls);
    SCENARIO(stray_tensors);
    SCENARIO(weights_are_converted_at_once);
    return argc;
}
