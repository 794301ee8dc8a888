/* What the runtime functions refuse, in CANN's order. Each scenario runs on every family of chips. */
#include "check.h"

#define H2H ACL_MEMCPY_HOST_TO_HOST
#define H2D ACL_MEMCPY_HOST_TO_DEVICE
#define D2H ACL_MEMCPY_DEVICE_TO_HOST
#define D2D ACL_MEMCPY_DEVICE_TO_DEVICE
#define OURS(code) FAILS(code, 207000, "the limit is aclnn's")
#define CHIP_LACKS(code) FAILS(code, 207000, " does not support ")
#define ONLY_IF(chip_has_it, code) ((chip_has_it) ? GOOD(code) : CHIP_LACKS(code))
#define OURS_IF(chip_has_it, code) ((chip_has_it) ? OURS(code) : CHIP_LACKS(code))

static int is(const char *family) { return strstr(aclrtGetSocName(), family) != NULL; }
static int is_early(void) { return is("310") || is("910A"); }

static aclrtEvent event_with(uint32_t flags) {
    aclrtEvent event;
    GOOD(aclrtCreateEventWithFlag(&event, flags));
    return event;
}

static void event_flags(void) {
    aclrtEvent event;
    FAILS(aclrtCreateEventWithFlag(&event, 0), 107000, "flag is 0x0"); /* before the context is missed */
    FAILS(aclrtCreateEventWithFlag(&event, ACL_EVENT_SYNC), 107002, "no context");
    begin();
    for (uint32_t flags = 0; flags < 0x100; flags++) {
        int is_plain = flags >= 1 && flags <= 0xF;
        int old = flags == 0x10 ? (is("310B") || is("910A") ? 207000 : 0) : is_plain || flags == 0x20 ? 0 : 107000;
        int extended = flags == 0x40 ? (is_early() ? 207000 : 0) : is_plain ? 0 : 107000;
        SAME(aclrtCreateEventWithFlag(&event, flags), old);
        SAME(aclrtCreateEventExWithFlag(&event, flags), extended);
    }
}

static void event_uses(void) {
    aclrtStream stream = begin();
    aclrtEvent timed = event_with(ACL_EVENT_TIME_LINE), external = event_with(ACL_EVENT_EXTERNAL), plain, extended;
    aclrtEventStatus status;
    aclrtEventRecordedStatus recorded;
    aclrtEventWaitStatus waits;
    float ms;
    GOOD(aclrtCreateEvent(&plain) | aclrtCreateEventExWithFlag(&extended, ACL_EVENT_SYNC));
    GOOD(aclrtQueryEvent(plain, &status));
    SAME(status, ACL_EVENT_STATUS_COMPLETE);
    FAILS(aclrtStreamWaitEvent(stream, plain), 107000, "never been recorded");
    OURS(aclrtStreamWaitEvent(stream, event_with(ACL_EVENT_SYNC)));
    GOOD(aclrtStreamWaitEvent(stream, extended));
    GOOD(aclrtRecordEvent(timed, stream) | aclrtRecordEvent(external, stream) | aclrtRecordEvent(plain, stream));
    GOOD(aclrtStreamWaitEvent(stream, plain) | aclrtStreamWaitEvent(stream, external) | aclrtResetEvent(plain, stream));
    FAILS(aclrtStreamWaitEvent(stream, timed), 207000, "without ACL_EVENT_SYNC");
    FAILS(aclrtResetEvent(timed, stream), 207000, "without ACL_EVENT_SYNC");
    FAILS(aclrtResetEvent(extended, stream), 207000, "aclrtCreateEventExWithFlag");
    FAILS(aclrtQueryEvent(extended, &status), 207000, "aclrtCreateEventExWithFlag");
    FAILS(aclrtQueryEventWaitStatus(extended, &waits), 207000, "aclrtCreateEventExWithFlag");
    FAILS(aclrtSynchronizeEvent(external), 207000, "ACL_EVENT_EXTERNAL");
    FAILS(aclrtQueryEvent(external, &status), 207000, "ACL_EVENT_EXTERNAL");
    FAILS(aclrtQueryEventStatus(external, &recorded), 207000, "ACL_EVENT_EXTERNAL");
    FAILS(aclrtQueryEventWaitStatus(external, &waits), 207000, "ACL_EVENT_EXTERNAL");
    FAILS(aclrtEventElapsedTime(&ms, timed, external), 207000, "ACL_EVENT_EXTERNAL");
    if (is("310B") || is("910A")) return;
    aclrtEvent remote = event_with(ACL_EVENT_DEVICE_USE_ONLY);
    FAILS(aclrtRecordEvent(remote, stream), 107000, "the host cannot use");
    FAILS(aclrtStreamWaitEvent(stream, remote), 107000, "the host cannot use");
    FAILS(aclrtResetEvent(remote, stream), 107000, "the host cannot use");
}

static void *wait_without_a_context(void *stream) {
    aclrtStreamStatus status;
    int32_t id;
    FAILS(aclrtSynchronizeStream(stream), 107002, "no context");
    FAILS(aclrtStreamQuery(stream, &status), 107002, "no context");
    FAILS(aclrtDestroyStream(&status), 107017, "never given out");
    FAILS(aclrtMemset(&id, 1, 0, 4), 107002, "no context");
    FAILS(aclrtMemcpyAsync(&id, 4, &id, 4, D2D, stream), 107002, "no context");
    GOOD(aclrtStreamGetId(stream, &id));
    return NULL;
}

static void waits(void) {
    aclrtStream stream = begin();
    in_thread(wait_without_a_context, stream);
    FAILS(aclrtSynchronizeStreamWithTimeout(stream, 0), 107000, "timeout is 0");
    FAILS(aclrtSynchronizeDeviceWithTimeout(0), 107000, "timeout is 0");
    FAILS(aclrtSynchronizeEventWithTimeout(event_with(ACL_EVENT_SYNC), 0), 107000, "timeout is 0");
    FAILS(aclrtSynchronizeEventWithTimeout(NULL, -2), 107000, "timeout is -2");
    FAILS(aclrtSynchronizeEventWithTimeout(NULL, 0), 100000, "null");
    FAILS(aclrtLaunchHostFunc(stream, NULL, NULL), 107000, "fn is null");
}

static void stream_flags(void) {
    aclrtStream stream = begin();
    GOOD(aclrtCreateStreamWithConfig(&stream, 99, ACL_STREAM_FAST_LAUNCH | ACL_STREAM_FAST_SYNC | 0x1000));
    ONLY_IF(!is("310P"), aclrtCreateStreamWithConfig(&stream, 0, ACL_STREAM_HUGE));
    FAILS(aclrtCreateStreamWithConfig(&stream, 0, ACL_STREAM_DEVICE_USE_ONLY | 1), 107000, "no other flag");
    OURS_IF(!is("310B") && !is("910A"), aclrtCreateStreamWithConfig(&stream, 0, ACL_STREAM_DEVICE_USE_ONLY));
    OURS(aclrtCreateStreamWithConfig(&stream, 0, ACL_STREAM_PERSISTENT));
    OURS(aclrtCreateStreamWithConfig(&stream, 0, ACL_STREAM_CPU_SCHEDULE));
}

static void failure_modes(void) {
    aclrtStream stream = begin(), other = new_stream();
    aclrtEvent event = event_with(ACL_EVENT_SYNC);
    aclrtStreamStatus status;
    aclrtEventRecordedStatus recorded;
    int fault = is_early() ? 507015 : 507035;
    GOOD(aclrtSetStreamFailureMode(stream, ACL_CONTINUE_ON_FAILURE));
    GOOD(aclrtSetStreamFailureMode(stream, 2)); /* only the lowest bit counts */
    GOOD(aclrtSetStreamFailureMode(stream, ACL_STOP_ON_FAILURE));
    GOOD(aclrtSetStreamFailureMode(stream, 3));
    FAILS(aclrtSetStreamFailureMode(stream, ACL_CONTINUE_ON_FAILURE), 207000, "continue again");
    cast(ACL_FLOAT, NULL, ACL_FLOAT16, on_device(NULL, 16), 4, other); /* the mode is the whole context's */
    FAILS(aclrtStreamQuery(stream, &status), fault, "has stopped");
    FAILS(aclrtQueryEventStatus(event, &recorded), fault, "has stopped");
    FAILS(aclrtSynchronizeEvent(event), fault, "has stopped");
}

static void scarce_things(void) {
    aclrtStream stream = begin(), last = stream;
    aclrtEvent event = NULL;
    int count = 2; /* with the default one */
    while (count < 3000 && !aclrtCreateStream(&stream)) count++;
    SAME(count, is("310B") ? 512 : is("310P") ? 1024 : is("910A") ? 2048 : 1984);
    FAILS(aclrtCreateStream(&stream), 207008, "all are in use");
    GOOD(aclrtDestroyStream(last));
    GOOD(aclrtCreateStream(&stream));
    if (!is("310P")) return;
    for (int i = 0; i < 1023; i++) event = event_with(ACL_EVENT_SYNC);
    FAILS(aclrtCreateEventWithFlag(&event, ACL_EVENT_SYNC), 207007, "1023");
    GOOD(aclrtDestroyEvent(event));
    event_with(ACL_EVENT_SYNC);
}

static void allocations(void) {
    void *memory;
    size_t available, total, before;
    FAILS(aclrtMalloc(&memory, SIZE_MAX - 31, 0), 100000, "overflows");
    begin();
    FAILS(aclrtMallocAlign32(&memory, SIZE_MAX - 32, 0), 207001, "out of memory");
    ONLY_IF(!is_early(), aclrtMalloc(&memory, 32, ACL_MEM_MALLOC_HUGE1G_ONLY));
    GOOD(aclrtMallocCached(&memory, 32, ACL_MEM_MALLOC_HUGE1G_ONLY_P2P));
    GOOD(aclrtGetMemInfo(ACL_HBM_MEM, &before, &total));
    GOOD(aclrtMalloc(&memory, 32, ACL_MEM_MALLOC_HUGE1G_ONLY | ACL_MEM_TYPE_HIGH_BAND_WIDTH));
    GOOD(aclrtGetMemInfo(ACL_HBM_MEM, &available, &total));
    SAME(before - available, is("950") ? 32 : 64);
    FAILS(aclrtGetMemInfo(18, &available, &total), 107016, "attr 18");
    ONLY_IF(!is("910A"), aclrtGetMemInfo(ACL_HBM_MEM_HUGE1G, &available, &total));
    GOOD(aclrtGetMemInfo(ACL_DDR_MEM, &available, &total));
    SAME(total > 0, is("310"));
}

static void physical_memory(void) {
    aclrtPhysicalMemProp prop = {.location = {0, ACL_MEM_LOCATION_TYPE_DEVICE}};
    aclrtMemAttr refused[] = {ACL_DDR_MEM, ACL_HBM_MEM, ACL_DDR_MEM_HUGE, ACL_DDR_MEM_NORMAL, ACL_DDR_MEM_P2P_HUGE,
        ACL_DDR_MEM_P2P_NORMAL, ACL_HBM_MEM_P2P_HUGE, ACL_HBM_MEM_P2P_NORMAL, ACL_HBM_MEM_P2P_HUGE1G, 18};
    aclrtMemAttr taken[] = {ACL_HBM_MEM_HUGE, ACL_HBM_MEM_NORMAL, ACL_MEM_NORMAL, ACL_MEM_HUGE, ACL_MEM_P2P_NORMAL,
        ACL_MEM_P2P_HUGE};
    aclrtDrvMemHandle handle;
    size_t page;
    void *pool;
    ONLY_IF(!is("310B"), aclrtReserveMemAddress(&pool, 1, 0, NULL, 0)); /* it needs no context */
    begin();
    OURS_IF(!is("310B") && !is("950"), aclrtReserveMemAddress(&pool, 1, 0, (void *)(16ULL << 40), 0));
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++) {
        prop.memAttr = refused[i];
        FAILS(aclrtMallocPhysical(&handle, 1, &prop, 0), 100000, "memAttr");
        FAILS(aclrtMemGetAllocationGranularity(&prop, 7, &page), 100000, "memAttr");
    }
    for (size_t i = 0; i < sizeof taken / sizeof *taken; i++) {
        prop.memAttr = taken[i];
        ONLY_IF(!is("310B"), aclrtMallocPhysical(&handle, 1, &prop, 0));
    }
    prop.handleType = ACL_MEM_HANDLE_TYPE_POSIX;
    ONLY_IF(!is("310B"), aclrtMemGetAllocationGranularity(&prop, 0, &page));
    FAILS(aclrtMallocPhysical(&handle, 1, &prop, 0), 100000, "handleType");
    prop.handleType = ACL_MEM_HANDLE_TYPE_NONE, prop.memAttr = ACL_HBM_MEM_HUGE1G;
    OURS_IF(!is_early(), aclrtMallocPhysical(&handle, 1, &prop, 0));
    prop.location.id = 9;
    FAILS(aclrtMallocPhysical(&handle, 1, &prop, 0), 107001, "device 9");
    prop.location.type = ACL_MEM_LOCATION_TYPE_MANAGED;
    FAILS(aclrtMallocPhysical(&handle, 1, &prop, 0), 100000, "MANAGED");
    prop.location.type = ACL_MEM_LOCATION_TYPE_HOST, prop.memAttr = ACL_DDR_MEM_HUGE;
    OURS_IF(!is("310B"), aclrtMallocPhysical(&handle, 1, &prop, 0));
}

static void copy_directions(void) {
    aclrtStream stream = begin();
    char pageable[16] = "pageable", other[16], *pinned, *one = on_device(NULL, 16), *two = on_device(NULL, 16);
    GOOD(aclrtMallocHost((void **)&pinned, 16));
    GOOD(aclrtMemcpyAsync(one, 16, pinned, 16, D2H, stream)); /* known addresses overrule the kind */
    if (is("310B")) {
        GOOD(aclrtMemcpyAsync(other, 16, pageable, 16, H2H, stream));
        GOOD(strcmp(other, "pageable"));
        CHIP_LACKS(aclrtMemcpy2d(one, 8, pageable, 8, 4, 2, H2D));
        return;
    }
    FAILS(aclrtMemcpyAsync(one, 16, pageable, 16, D2H, stream), 107000, "dst is device memory");
    FAILS(aclrtMemcpyAsync(pageable, 16, one, 16, H2D, stream), 107000, "src is device memory");
    FAILS(aclrtMemcpyAsync(pinned, 16, pageable, 16, H2D, stream), 107000, "dst is pinned host memory");
    FAILS(aclrtMemcpyAsync(pinned, 16, pinned, 16, H2D, stream), 207000, "host to host");
    FAILS(aclrtMemcpyAsync(one, 16, two, 16, ACL_MEMCPY_HOST_TO_BUF_TO_DEVICE, stream), 107000, "from the host");
    GOOD(aclrtMemcpyAsync(one, 16, pageable, 16, ACL_MEMCPY_HOST_TO_BUF_TO_DEVICE, stream));
    GOOD(aclrtMemcpyAsync(other, 16, one, 16, ACL_MEMCPY_DEFAULT, stream));
    GOOD(strcmp(other, "pageable"));
    FAILS(aclrtMemcpy2d(one, 1, pageable, 1, 1, 5242881, H2D), 107000, "height");
    FAILS(aclrtMemcpy2d(one, 5000001, pageable, 5000001, 5000001, 1, H2D), 107000, "at most 5000000");
    FAILS(aclrtMemcpy2d(one, 8, two, 8, 4, 2, D2D), 207000, "between the host and a device");
    FAILS(aclrtMemcpy2d(one, 8, two, 8, 4, 2, ACL_MEMCPY_DEFAULT), 107000, "between the host and a device");
    FAILS(aclrtMemcpy2d(other, 8, pageable, 8, 4, 2, ACL_MEMCPY_DEFAULT), 107000, "host to host");
    FAILS(aclrtMemcpy2dAsync(pinned, 8, pinned + 4, 8, 4, 2, H2D, stream), 107000, "host to host");
    SAME(aclrtMemcpy2dAsync(one, 8, two, 8, 4, 2, D2D, stream), is_early() ? 100000 : 0);
}

static void peers_and_run_mode(void) {
    aclrtRunMode mode;
    int32_t answer;
    GOOD(aclrtGetRunMode(&mode));
    SAME(mode, is("310B") ? ACL_DEVICE : ACL_HOST);
    begin();
    FAILS(aclrtDeviceCanAccessPeer(&answer, 9, 9), 100000, "own peer");
    FAILS(aclrtDeviceCanAccessPeer(NULL, 0, 1), 107000, "null");
    ONLY_IF(!is("310B"), aclrtDeviceCanAccessPeer(&answer, 0, 1));
    ONLY_IF(!is("310B"), aclrtDeviceEnablePeerAccess(1, 0));
    aclrtStream stream = new_stream();
    ONLY_IF(!is("310B") && !is("910A"), aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_RELAXED));
    ONLY_IF(!is_early(), aclrtValueWrite(on_device(NULL, 8), 1, 0, stream));
}

static void host_registration(void) {
    static char own[100];
    char *pinned;
    void *mapped;
    aclrtStream stream = begin();
    GOOD(aclrtMallocHost((void **)&pinned, 4096));
    GOOD(aclrtMallocHost((void **)&pinned, 4096));
    FAILS(aclrtHostRegisterV2(own, 0, ACL_HOST_REG_PINNED), 100000, "size is 0");
    FAILS(aclrtHostRegisterV2(own, 100, 1), 107000, "flag is 0x1");
    ONLY_IF(!is_early(), aclrtHostRegisterV2(own, 100, ACL_HOST_REG_PINNED));
    if (is_early()) return;
    FAILS(aclrtHostRegisterV2(own + 99, 1, ACL_HOST_REG_PINNED), 507910, "already registered");
    GOOD(aclrtHostUnregister(own));
    FAILS(aclrtHostUnregister(own), 507911, "no registered memory");
    FAILS(aclrtHostRegisterV2(on_device(NULL, 8), 8, ACL_HOST_REG_PINNED), 107000, "of the host's");
    OURS(aclrtHostRegister((void *)((uintptr_t)own & -4096), 8, ACL_HOST_REGISTER_MAPPED, &mapped));
    FAILS(aclrtHostRegister(pinned + 8, 8, ACL_HOST_REGISTER_MAPPED, &mapped), 107000, "whole pages");
    GOOD(aclrtHostRegister(pinned, 4096, ACL_HOST_REGISTER_MAPPED, &mapped));
    floats_to_ints(on_device(FLOATS, sizeof FLOATS), mapped, 4, stream);
    GOOD(aclrtSynchronizeStream(stream));
    SAME(((int32_t *)pinned)[3], 4);
}

static void uuids_and_timestamps(void) {
    aclrtUuid first, second;
    uint64_t start, end;
    float elapsed;
    aclrtStream stream = begin();
    aclrtEvent events[] = {event_with(ACL_EVENT_TIME_LINE), event_with(ACL_EVENT_TIME_LINE)};
    FAILS(aclrtEventGetTimestamp(events[0], &start), 507000, "never been recorded");
    for (int i = 0; i < 2; i++) GOOD(aclrtRecordEvent(events[i], stream)), usleep(2000);
    GOOD(aclrtEventGetTimestamp(events[0], &start) || aclrtEventGetTimestamp(events[1], &end));
    GOOD(aclrtEventElapsedTime(&elapsed, events[0], events[1]));
    CHECK(end - start > elapsed * 990 && end - start < elapsed * 1010);
    ONLY_IF(!is_early(), aclrtDeviceGetUuid(0, &first));
    CHECK(aclrtDeviceGetUuid(1, &second) ? is_early() : memcmp(&first, &second, sizeof first));
    aclrtFree(NULL);
    CHECK(!strstr(aclGetRecentErrMsg(), "UUID"));
}

static void reset_frees(void) {
    aclrtPhysicalMemProp prop = {.memAttr = ACL_HBM_MEM_HUGE, .location = {0, ACL_MEM_LOCATION_TYPE_DEVICE}};
    aclrtDrvMemHandle physical;
    aclrtContext context;
    size_t available, total;
    void *pinned, *pool;
    GOOD(aclrtSetDevice(1));
    void *elsewhere = on_device(FLOATS, 16);
    begin();
    void *memory = on_device(NULL, 16);
    aclrtEvent event = event_with(ACL_EVENT_SYNC);
    GOOD(aclrtMallocHost(&pinned, 16));
    if (!is("310B")) {
        GOOD(aclrtReserveMemAddress(&pool, 2 << 20, 0, NULL, 0) | aclrtMallocPhysical(&physical, 2 << 20, &prop, 0));
        GOOD(aclrtMapMem(pool, 2 << 20, 0, physical, 0));
    }
    GOOD(aclrtCreateContext(&context, 0));
    GOOD(aclrtResetDevice(0));
    SAME(int_at(memory, 0), 0); /* another context keeps the device open */
    GOOD(aclrtSetDevice(0));
    GOOD(aclrtDestroyContext(context));
    GOOD(aclrtResetDevice(0));
    GOOD(aclrtSetDevice(0));
    GOOD(aclrtGetMemInfo(ACL_HBM_MEM, &available, &total));
    SAME(available, total);
    FAILS(aclrtFree(memory), 107000, "has been freed");
    FAILS(aclrtDestroyEvent(event), 107017, "already been destroyed");
    GOOD(aclrtFreeHost(pinned) | aclrtFree(elsewhere));
    if (is("310B")) return;
    FAILS(aclrtFreePhysical(physical), 107000, "already been freed");
    GOOD(aclrtReleaseMemAddress(pool));
}

static void overflow_modes(void) {
    aclrtFloatOverflowMode mode;
    GOOD(aclrtGetDeviceSatMode(&mode));
    SAME(mode, is_early() ? ACL_RT_OVERFLOW_MODE_SATURATION : ACL_RT_OVERFLOW_MODE_INFNAN);
    FAILS(aclrtGetDeviceSatMode(NULL), 100000, "mode is null");
    FAILS(aclrtSetDeviceSatMode(ACL_RT_OVERFLOW_MODE_UNDEF), 107000, "mode is 2");
    ONLY_IF(!is_early(), aclrtSetDeviceSatMode(ACL_RT_OVERFLOW_MODE_INFNAN));
    ONLY_IF(!is("950"), aclrtSetDeviceSatMode(ACL_RT_OVERFLOW_MODE_SATURATION));
    GOOD(aclrtGetDeviceSatMode(&mode));
    SAME(mode, is("950") ? ACL_RT_OVERFLOW_MODE_INFNAN : ACL_RT_OVERFLOW_MODE_SATURATION);
}

static void print_60000_doubled(aclrtStream stream) {
    aclFloat16 value = aclFloatToFloat16(60000);
    float one = 1;
    void *memory = on_device(&value, 2), *sum = on_device(NULL, 2), *workspace = on_device(NULL, 4096);
    aclTensor *x = vector_of(ACL_FLOAT16, 1, memory), *out = vector_of(ACL_FLOAT16, 1, sum);
    aclOpExecutor *executor;
    uint64_t size;
    GOOD(aclnnAddGetWorkspaceSize(x, x, aclCreateScalar(&one, ACL_FLOAT), out, &size, &executor));
    GOOD(aclnnAdd(workspace, 4096, executor, stream));
    GOOD(aclrtSynchronizeStream(stream));
    GOOD(aclrtMemcpy(&value, 2, sum, 2, D2H));
    printf("%04x ", value);
}

static void saturation(void) {
    aclrtStream before = begin();
    aclrtSetDeviceSatMode(ACL_RT_OVERFLOW_MODE_SATURATION);
    aclrtStream during = new_stream();
    print_60000_doubled(before);
    print_60000_doubled(NULL);
    print_60000_doubled(during);
    GOOD(aclrtSetDevice(1));
    print_60000_doubled(new_stream());
    GOOD(aclrtSetDevice(0));
    aclrtSetDeviceSatMode(ACL_RT_OVERFLOW_MODE_INFNAN);
    print_60000_doubled(during);
    print_60000_doubled(new_stream());
}

static void weight_size(void) {
    uint64_t size;
    SAME(aclnnCalculateMatmulWeightSizeV2(NULL, ACL_FLOAT16, &size), is("310B") || is("910A") ? 361001 : 161001);
}

static void blocked_shapes(void) {
    int64_t sizes[] = {21, 37}, halves[] = {3, 2, 16, 16}, floats[] = {5, 2, 16, 8}, *shape;
    uint64_t rank;
    int format;
    aclTensor *x = aclCreateTensor(sizes, 2, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, sizes, 2, NULL);
    aclTensor *blocked = aclCreateTensor(sizes, 2, ACL_FLOAT, NULL, 0, ACL_FORMAT_FRACTAL_NZ, floats, 4, NULL);
#define CALCULATE(x, to, dtype) aclnnNpuFormatCastCalculateSizeAndFormat(x, to, dtype, &shape, &rank, &format)
#define GIVES(x, to, dtype, wanted) \
    (GOOD(CALCULATE(x, to, dtype)), SAME(format, to), SAME(rank * 8, sizeof wanted), \
     GOOD(memcmp(shape, wanted, sizeof wanted)), free(shape))
    SAME(CALCULATE(NULL, ACL_FORMAT_ND, -1), 161002);
    if (is_early()) return SAME(CALCULATE(x, ACL_FORMAT_FRACTAL_NZ, -1), 161002);
    GIVES(x, ACL_FORMAT_FRACTAL_NZ, -1, floats);
    GIVES(blocked, ACL_FORMAT_ND, -1, sizes);
    SAME(CALCULATE(x, ACL_FORMAT_NCHW, -1), 361001);
    GOOD(CALCULATE(x, ACL_FORMAT_FRACTAL_NZ, ACL_FLOAT16));
    SAME(format, is("950") ? ACL_FORMAT_FRACTAL_NZ_C0_16 : ACL_FORMAT_FRACTAL_NZ);
    GOOD(memcmp(shape, halves, sizeof halves));
    free(shape);
    SAME(CALCULATE(x, ACL_FORMAT_NC1HWC0, -1), 361001);
    if (is("950")) SAME(CALCULATE(x, ACL_FORMAT_FRACTAL_NZ, ACL_INT8), 161002);
    int64_t filter[] = {2, 3, 20, 17}, blocks[] = {3 * 2 * 3, 2, 16, 8};
    x = aclCreateTensor(filter, 4, ACL_FLOAT, NULL, 0, ACL_FORMAT_HWCN, filter, 4, NULL);
    GIVES(x, ACL_FORMAT_FRACTAL_Z, -1, blocks);
}

static void scales_are_packed_on_the_host(void) {
    float scales[] = {1.0f, 0.3f}, offset = -2.4f;
    uint64_t *words, count;
    GOOD(aclnnTransQuantParam(scales, 2, &offset, 1, &words, &count));
    SAME(count, 16);
    SAME(words[1], 0x3E998000 + (510ULL << 37) + (1ULL << 46));
    SAME(words[2], 0);
    free(words);
    SAME(aclnnTransQuantParam(scales, 2, NULL, 1, &words, &count), 161002);
    SAME(aclnnTransQuantParam(scales, 2, NULL, 0, NULL, &count), 161001);
}

static void a_launch_on_the_default_stream_has_run_when_it_returns(void) {
    enum { COUNT = 1 << 22 };
    begin();
    void *x = on_device(NULL, 4 * COUNT), *out = on_device(NULL, 4 * COUNT);
    aclrtStreamStatus status;
    floats_to_ints(x, out, COUNT, NULL);
    GOOD(aclrtStreamQuery(NULL, &status));
    SAME(status, ACL_STREAM_STATUS_COMPLETE);
}

int main(int argc, char **argv) {
    SCENARIO(event_flags);
    SCENARIO(event_uses);
    SCENARIO(waits);
    SCENARIO(stream_flags);
    SCENARIO(failure_modes);
    SCENARIO(scarce_things);
    SCENARIO(allocations);
    SCENARIO(physical_memory);
    SCENARIO(copy_directions);
    SCENARIO(peers_and_run_mode);
    SCENARIO(host_registration);
    SCENARIO(uuids_and_timestamps);
    SCENARIO(reset_frees);
    SCENARIO(overflow_modes);
    SCENARIO(saturation);
    SCENARIO(weight_size);
    SCENARIO(blocked_shapes);
    SCENARIO(scales_are_packed_on_the_host);
    SCENARIO(a_launch_on_the_default_stream_has_run_when_it_returns);
    return argc;
}
