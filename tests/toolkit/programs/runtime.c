/* Devices, memory, streams and events, from plain C. */
#include <math.h>

#include "check.h"

#define H2D ACL_MEMCPY_HOST_TO_DEVICE
#define D2H ACL_MEMCPY_DEVICE_TO_HOST
#define D2D ACL_MEMCPY_DEVICE_TO_DEVICE

static void init_and_finalize(void) {
    uint64_t left;
    FAILS(aclInit("no-such.json"), 100003, "no-such.json");
    FAILS(aclInit("broken.json"), 100006, "JSON");
    GOOD(aclInit(""));
    FAILS(aclInit(NULL), 100002, "already");
    GOOD(aclFinalizeReference(&left));
    SAME(left, 1);
    GOOD(aclFinalize());
    FAILS(aclFinalize(), 100037, "already");
    FAILS(aclInit("settings.json"), 100000, "differs");
    GOOD(aclInit(NULL));
    GOOD(aclnnInit("no-such.json"));
    GOOD(aclnnFinalize());
}

static void *fail_to_free(void *unused) { return SAME(aclrtFree(NULL), 100000), unused; }

static void configuration(void) {
    int32_t device;
    GOOD(aclInit("settings.json"));
    GOOD(aclrtGetDevice(&device));
    SAME(device, 1);
    in_thread(fail_to_free, NULL);
    expect_message("devPtr is null", __LINE__);
}

static void *borrow_context(void *context) {
    int32_t device;
    FAILS(aclrtGetDevice(&device), 107002, "aclrtSetDevice");
    GOOD(aclrtSetCurrentContext(context));
    GOOD(aclrtGetDevice(&device));
    SAME(device, 1);
    return NULL;
}

static void devices_and_contexts(void) {
    aclrtContext by_default, own;
    int32_t answer;
    FAILS(aclrtSetDevice(2), 107001, "[0, 2)");
    FAILS(aclrtSetDevice(-1), 107001, "device -1");
    FAILS(aclrtResetDevice(0), 507007, "never set");
    aclrtStream stream = begin();
    GOOD(aclrtDeviceCanAccessPeer(&answer, 0, 1));
    SAME(answer, 1);
    GOOD(aclrtDeviceEnablePeerAccess(1, 0));
    FAILS(aclrtDeviceEnablePeerAccess(0, 0), 100000, "own peer");
    GOOD(aclrtGetCurrentContext(&by_default));
    FAILS(aclrtDestroyContext(by_default), 107002, "default");
    GOOD(aclrtCreateContext(&own, 1));
    in_thread(borrow_context, own);
    FAILS(aclrtDestroyStream(stream), 107003, "another");
    GOOD(aclrtSynchronizeStream(stream));
    GOOD(aclrtDestroyContext(own));
    FAILS(aclrtGetDevice(&answer), 107002, "destroyed");
    FAILS(aclrtSetCurrentContext(own), 107002, "already been destroyed");
    GOOD(aclrtSetDevice(0));
    GOOD(aclrtResetDevice(0));
    GOOD(aclrtSynchronizeStream(stream));
    GOOD(aclrtResetDevice(0));
    FAILS(aclrtSynchronizeStream(stream), 107017, "already been destroyed");
    FAILS(aclrtResetDevice(0), 507007, "already");
}

static void allocation(void) {
    void *memory, *pinned, *more;
    size_t available, total;
    FAILS(aclrtMalloc(&memory, 8, 0), 107002, "no context");
    begin();
    FAILS(aclrtMalloc(&memory, 0, 0), 100000, "size is 0");
    FAILS(aclrtMalloc(NULL, 8, 0), 100000, "devPtr is null");
    FAILS(aclrtMalloc(&memory, SIZE_MAX / 2, 0), 207001, "out of memory");
    FAILS(aclrtMallocHost(&pinned, SIZE_MAX), 207001, "out of memory");
    GOOD(aclrtMalloc(&memory, 33, 0));
    GOOD(aclrtMallocHost(&pinned, 33));
    SAME((uintptr_t)memory % 64 + (uintptr_t)pinned % 64, 0);
    GOOD(aclrtGetMemInfo(ACL_HBM_MEM, &available, &total));
    SAME(total - available, 64);
    for (int i = 0; i < 2; i++) { /* ggml leaves no room for aligning a buffer */
        GOOD(aclrtMalloc(&more, 384, 0));
        SAME((uintptr_t)more % 128, 0);
        GOOD(aclrtFree(more));
    }
    FAILS(aclrtFree(pinned), 107000, "aclrtFreeHost");
    FAILS(aclrtFree((char *)memory + 8), 107000, "8 bytes into");
    FAILS(aclrtFree(&total), 107000, "not in memory from");
    GOOD(aclrtFree(memory));
    GOOD(aclrtMalloc(&more, 33, 0));
    FAILS(aclrtFree(memory), 107000, "has been freed");
    GOOD(aclrtFree(more));
    GOOD(aclrtFreeHost(pinned));
    for (int i = 0; i < 128; i++) GOOD(aclrtMalloc(&memory, 1 << 30, 0));
    FAILS(aclrtMalloc(&more, 1, 0), 207001, "has 0 bytes free");
    GOOD(aclrtFree(memory));
    GOOD(aclrtMalloc(&more, 1, 0));
}

static void virtual_memory(void) {
    aclrtStream stream = begin();
    aclrtPhysicalMemProp prop = {.memAttr = ACL_HBM_MEM_HUGE, .location = {0, ACL_MEM_LOCATION_TYPE_DEVICE}};
    aclrtDrvMemHandle first, second;
    size_t page, available, total;
    char *pool;
    GOOD(aclrtMemGetAllocationGranularity(&prop, ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED, &page));
    SAME(page, 2 << 20);
    GOOD(aclrtGetMemInfo(ACL_HBM_MEM, &available, &total));
    GOOD(aclrtReserveMemAddress((void **)&pool, total, 0, NULL, 1));
    FAILS(aclrtMallocPhysical(&first, total + 1, &prop, 0), 207001, "out of memory");
    GOOD(aclrtMallocPhysical(&first, page, &prop, 0));
    GOOD(aclrtMallocPhysical(&second, page, &prop, 0));
    FAILS(aclrtMemset(pool, 4, 0, 4), 107000, "(0 mapped)");
    FAILS(aclrtMapMem(pool, 2 * page, 0, first, 0), 107000, "physical memory has");
    FAILS(aclrtMapMem(pool + 64, page, 0, first, 0), 107000, "granularity");
    FAILS(aclrtMapMem(pool + total, page, 0, first, 0), 107000, "leave the reservation");
    FAILS(aclrtMapMem(&page, page, 0, first, 0), 107000, "aclrtReserveMemAddress");
    GOOD(aclrtMapMem(pool + page, page, 0, second, 0));
    FAILS(aclrtMapMem(pool + page, page, 0, first, 0), 107000, "already mapped");
    FAILS(aclrtMapMem(pool, page, 0, second, 0), 207000, "second time");
    FAILS(aclrtMemset(pool + page - 8, 16, 0, 16), 107000, "reservation");
    GOOD(aclrtMapMem(pool, page, 0, first, 0));

    GOOD(aclrtMemcpy(pool, 16, FLOATS, 16, H2D));
    floats_to_ints(pool, pool + page - 8, 4, stream); /* across the seam */
    GOOD(aclrtSynchronizeStream(stream));
    SAME(int_at(pool + page - 8, 3), 4);

    FAILS(aclrtFree(pool), 107000, "aclrtReleaseMemAddress");
    FAILS(aclrtReleaseMemAddress(pool), 107000, "still mapped");
    FAILS(aclrtUnmapMem(pool + 64), 107000, "no mapping");
    GOOD(aclrtFreePhysical(first));
    FAILS(aclrtFreePhysical(first), 107000, "already been freed");
    GOOD(aclrtUnmapMem(pool + page));
    GOOD(aclrtGetMemInfo(ACL_HBM_MEM, &available, &total));
    SAME(total - available, 2 * page); /* one is still mapped, and the other not yet freed */
    GOOD(aclrtUnmapMem(pool));
    GOOD(aclrtMallocPhysical(&first, page, &prop, 0));
    GOOD(aclrtMapMem(pool + page, page, 0, first, 0)); /* over the second's bytes, which must come back elsewhere */
    GOOD(aclrtMemset(pool + page, 8, 0, 8) || aclrtUnmapMem(pool + page) || aclrtFreePhysical(first));
    for (int place = 0; place < 3; place++) {
        char *at = pool + (place ? 2 * page : 0);
        GOOD(aclrtMapMem(at, page, 0, second, 0));
        SAME(int_at(at, 1), 4);
        GOOD(aclrtUnmapMem(at));
    }
    GOOD(aclrtFreePhysical(second));
    GOOD(aclrtReleaseMemAddress(pool));
    GOOD(aclrtGetMemInfo(ACL_HBM_MEM, &available, &total));
    SAME(available, total);
}

static void copies(void) {
    aclrtStream stream = begin();
    int32_t host[6] = {1, 2, 3, 4, 5, 6}, back[8] = {0};
    void *memory = on_device(host, 24), *freed = on_device(NULL, 24);
    GOOD(aclrtFree(freed));
    GOOD(aclrtMemcpy(NULL, 0, NULL, 0, 99));
    FAILS(aclrtMemcpy(NULL, 4, host, 4, H2D), 100000, "dst is null");
    FAILS(aclrtMemcpy(memory, 4, host, 4, 6), 100000, "kind 6");
    FAILS(aclrtMemcpy(memory, 3, host, 4, H2D), 107000, "destMax");
    FAILS(aclrtMemcpy(back, 32, memory, 25, D2H), 107000, "allocation of 24 bytes");
    FAILS(aclrtMemcpy(freed, 24, host, 24, H2D), 107000, "freed");
    FAILS(aclrtMemcpy((void *)64, 24, host, 24, H2D), 107000, "not mapped");
    FAILS(aclrtMemcpyAsync(back, 4, host, 4, ACL_MEMCPY_HOST_TO_HOST, stream), 207000, "host to host");
    FAILS(aclrtMemset(back, 4, 0, 4), 107000, "not in memory from");
    FAILS(aclrtMemsetAsync(memory, 3, 0, 4, stream), 107000, "maxCount");
    FAILS(aclrtMemcpy2d(back, 4, memory, 12, 8, 2, D2H), 100000, "dpitch");
    FAILS(aclrtMemcpy2d(back, 8, memory, 12, 8, 3, D2H), 107000, "src needs 32 bytes");
    GOOD(aclrtMemcpy2d(back, 16, memory, 12, 8, 2, D2H));
    GOOD(memcmp(back, (int32_t[8]){1, 2, 0, 0, 4, 5, 0, 0}, 32));
    GOOD(aclrtMemcpy2dAsync(memory, 12, host + 4, 4, 4, 2, H2D, stream));
    GOOD(aclrtMemsetAsync((char *)memory + 4, 4, 0x101, 4, stream));
    GOOD(aclrtMemcpyAsync(back, 24, memory, 24, D2H, stream));
    GOOD(memcmp(back, (int32_t[6]){5, 0x01010101, 3, 6, 5, 6}, 24));
}

static void streams_are_asynchronous(void) {
    aclrtStream stream = begin();
    aclrtStreamStatus status;
    sem_t gate;
    int32_t *pinned;
    void *x = on_device(FLOATS, 16), *out = on_device(NULL, 16);
    GOOD(aclrtMallocHost((void **)&pinned, 16));
    pinned[3] = -1;
    close_gate(&gate, stream);
    floats_to_ints(x, out, 4, stream);
    GOOD(aclrtMemcpyAsync(pinned, 16, out, 16, D2H, stream));
    GOOD(aclrtMemsetAsync(out, 16, 0xFF, 16, stream));
    GOOD(aclrtFree(x)); /* queued work still sees these bytes, whatever is allocated meanwhile */
    for (int i = 0; i < 600; i++) GOOD(aclrtFree(on_device(NULL, 16)));
    GOOD(aclrtStreamQuery(stream, &status));
    SAME(status, ACL_STREAM_STATUS_NOT_READY);
    FAILS(aclrtSynchronizeStreamWithTimeout(stream, 5), 507046, "in time");
    FAILS(aclrtSynchronizeDeviceWithTimeout(5), 507046, "in time");
    FAILS(aclrtSynchronizeStreamWithTimeout(stream, -2), 107000, "timeout");
    GOOD(aclrtSynchronizeStream(NULL));
    SAME(int_at(out, 3), 0);
    SAME(pinned[3], -1);
    sem_post(&gate);
    GOOD(aclrtDestroyStream(stream));
    SAME(pinned[3], 4);
    SAME(int_at(out, 3), -1);
    FAILS(aclrtDestroyStream(stream), 107017, "already been destroyed");
    FAILS(aclrtDestroyStream(NULL), 100000, "null");
    FAILS(aclrtSynchronizeStream(&gate), 107017, "never given out");
    CHECK(new_stream() != stream);
}

static void events(void) {
    aclrtStream first = begin(), second = new_stream();
    aclrtEvent start, end, untimed;
    aclrtEventRecordedStatus status;
    sem_t gate;
    float ms;
    void *x = on_device(FLOATS, 16), *middle = on_device(NULL, 16), *out = on_device(NULL, 16);
    GOOD(aclrtCreateEvent(&start));
    GOOD(aclrtCreateEvent(&end));
    GOOD(aclrtCreateEventExWithFlag(&untimed, ACL_EVENT_SYNC));
    GOOD(aclrtSynchronizeEvent(end));
    GOOD(aclrtQueryEventStatus(end, &status));
    SAME(status, ACL_EVENT_RECORDED_STATUS_NOT_READY);
    GOOD(aclrtQueryEventStatus(untimed, &status));
    SAME(status, ACL_EVENT_RECORDED_STATUS_COMPLETE);
    FAILS(aclrtEventElapsedTime(&ms, start, end), 507000, "never been recorded");
    GOOD(aclrtRecordEvent(start, first));
    close_gate(&gate, first);
    floats_to_ints(x, middle, 4, first);
    GOOD(aclrtRecordEvent(end, first));
    GOOD(aclrtRecordEvent(untimed, first));
    GOOD(aclrtStreamWaitEvent(second, untimed));
    GOOD(aclrtDestroyEvent(untimed));
    GOOD(aclrtMemcpyAsync(out, 16, middle, 16, D2D, second));
    FAILS(aclrtSynchronizeEventWithTimeout(end, 10), 507047, "in time");
    FAILS(aclrtSynchronizeStreamWithTimeout(second, 10), 507046, "in time");
    FAILS(aclrtEventElapsedTime(&ms, start, end), 107006, "not been reached");
    sem_post(&gate);
    GOOD(aclrtSynchronizeStream(second));
    SAME(int_at(out, 2), 3);
    GOOD(aclrtEventElapsedTime(&ms, start, end));
    CHECK(ms >= 20); /* the two time-outs above lie between them */
    FAILS(aclrtDestroyEvent(untimed), 107017, "already been destroyed");
    FAILS(aclrtRecordEvent(first, first), 107017, "another kind, aclrtStream");
}

static void faults_keep_their_place(void) {
    aclrtStream stream = begin();
    aclrtEvent event;
    void *x = on_device(FLOATS, 16), *out = on_device(NULL, 16);
    GOOD(aclrtCreateEvent(&event));
    GOOD(aclrtRecordEvent(event, stream));
    floats_to_ints(x, out, 5, stream);
    GOOD(aclrtSynchronizeEvent(event));
    GOOD(aclrtDestroyStream(stream));
    FAILS(aclrtSynchronizeDevice(), 507035, "aclnnCast: self needs 20 bytes");
    GOOD(aclrtSynchronizeDevice());
}

static void an_event_is_reset_in_stream_order(void) {
    aclrtStream stream = begin();
    aclrtEvent event;
    aclrtEventRecordedStatus status;
    sem_t gate;
    GOOD(aclrtCreateEvent(&event));
    close_gate(&gate, stream);
    GOOD(aclrtRecordEvent(event, stream));
    GOOD(aclrtResetEvent(event, stream));
    FAILS(aclrtSynchronizeEventWithTimeout(event, 1), 507047, "in time");
    sem_post(&gate);
    GOOD(aclrtSynchronizeStream(stream));
    GOOD(aclrtQueryEventStatus(event, &status));
    SAME(status, ACL_EVENT_RECORDED_STATUS_NOT_READY);
}

static void synchronize_from_inside(void *stream) {
    GOOD(aclrtSetDevice(0));
    FAILS(aclrtSynchronizeStream(stream), 107000, "cannot wait");
}

static void a_host_function_cannot_wait_for_itself(void) {
    aclrtStream stream = begin();
    GOOD(aclrtLaunchHostFunc(stream, synchronize_from_inside, stream));
    GOOD(aclrtSynchronizeStream(stream));
}

static void faults(void) {
    aclrtStream stream = begin(), other = new_stream();
    aclrtEvent event;
    sem_t gate;
    void *x = on_device(FLOATS, 16), *out = on_device(NULL, 16), *untouched = on_device(NULL, 16);
    GOOD(aclrtCreateEvent(&event));
    floats_to_ints(x, out, 5, stream);
    floats_to_ints(x, out, 4, stream);
    GOOD(aclrtRecordEvent(event, stream));
    GOOD(aclrtSynchronizeStream(other));
    FAILS(aclrtSynchronizeEvent(event), 507035, "aclnnCast: self needs 20 bytes");
    FAILS(aclrtSynchronizeDevice(), 507035, "launch 1 on this stream");
    GOOD(aclrtSynchronizeStream(stream));
    SAME(int_at(out, 0), 1);

    GOOD(aclrtSetStreamFailureMode(stream, ACL_STOP_ON_FAILURE));
    close_gate(&gate, stream);
    floats_to_ints(x, out, 5, stream);
    floats_to_ints(x, untouched, 4, stream);
    sem_post(&gate);
    for (int i = 0; i < 2; i++) FAILS(aclrtSynchronizeStream(stream), 507035, "has stopped");
    FAILS(aclrtMemsetAsync(untouched, 16, 1, 16, other), 507035, "has stopped");
    SAME(int_at(untouched, 0), 0);
}

static void *expect_no_message(void *unused) { return CHECK(!aclGetRecentErrMsg()), unused; }

static void messages(void) {
    CHECK(!aclGetRecentErrMsg());
    aclrtFree(NULL);
    for (int i = 0; i < 1000; i++) aclrtSetDevice(9);
    GOOD(aclrtSetDevice(0));
    in_thread(expect_no_message, NULL);
    const char *text = aclGetRecentErrMsg();
    CHECK(!strncmp(text, "[PID: ", 6) && strlen(text) < 20000);
    CHECK(strstr(text, "(EH0008): aclrtFree: devPtr is null") < strstr(text, "\nTraceBack (most recent call last):\n"));
    CHECK(strstr(text, "(EH0008)") && !aclGetRecentErrMsg());
    SAME(aclrtGetLastError(ACL_RT_THREAD_LEVEL), 107001);
    GOOD(aclrtPeekAtLastError(ACL_RT_THREAD_LEVEL));
    aclrtStream stream;
    GOOD(aclrtSetDevice(0));
    SAME(aclrtCreateStreamWithConfig(&stream, 0, ACL_STREAM_CPU_SCHEDULE), 207000);
    SAME(aclrtGetLastError(ACL_RT_THREAD_LEVEL), ACL_ERROR_FEATURE_UNSUPPORTED);
}

static void converters(void) {
    SAME(aclFloatToFloat16(-2.5f), 0xC100);
    SAME(aclFloatToFloat16(1 + 0x1p-11f), 0x3C00);
    SAME(aclFloatToFloat16(0x1p-24f), 1);
    SAME(aclFloatToFloat16(NAN), 0x7BFF);
    SAME(aclFloatToFloat16(65520), 0x7BFF);
    SAME(aclFloatToFloat16(-INFINITY), 0xFBFF);
    CHECK(aclFloat16ToFloat(0xC100) == -2.5f && aclFloat16ToFloat(0xFC00) == -65536 && isfinite(aclFloat16ToFloat(0x7E00)));
    SAME(aclDataTypeSize(ACL_BF16) * 100 + aclDataTypeSize(ACL_INT4) * 10 + aclDataTypeSize(ACL_DT_UNDEFINED), 210);
}

static void describe(void) {
    uint32_t count;
    size_t available, total;
    GOOD(aclrtGetDeviceCount(&count));
    begin();
    GOOD(aclrtGetMemInfo(ACL_HBM_MEM, &available, &total));
    printf("%u %s %zu\n", count, aclrtGetSocName(), total >> 30);
}

static void devices_are_chosen_after_the_first_call(void) {
    extern int setenv(const char *, const char *, int);
    uint32_t count;
    SAME(aclDataTypeSize(ACL_FLOAT), 4);
    setenv("ASCEND_RT_VISIBLE_DEVICES", "1", 1);
    GOOD(aclrtGetDeviceCount(&count));
    SAME(count, 1);
    setenv("ASCEND_RT_VISIBLE_DEVICES", "0,1", 1);
    FAILS(aclrtSetDevice(1), 107001, "outside the range");
}

static void write_log(void) {
    aclrtStream stream = begin();
    puts("before");
    floats_to_ints(on_device(FLOATS, 16), on_device(NULL, 16), 4, stream);
    aclrtFree(NULL);
}

int main(int argc, char **argv) {
    SCENARIO(init_and_finalize);
    SCENARIO(configuration);
    SCENARIO(devices_and_contexts);
    SCENARIO(allocation);
    SCENARIO(virtual_memory);
    SCENARIO(copies);
    SCENARIO(streams_are_asynchronous);
    SCENARIO(events);
    SCENARIO(faults);
    SCENARIO(faults_keep_their_place);
    SCENARIO(an_event_is_reset_in_stream_order);
    SCENARIO(a_host_function_cannot_wait_for_itself);
    SCENARIO(messages);
    SCENARIO(converters);
    SCENARIO(describe);
    SCENARIO(devices_are_chosen_after_the_first_call);
    SCENARIO(write_log);
    return argc;
}
