/* Graph capture. The statuses are those of CANN's runtime. */
#include "check.h"

#define GLOBAL ACL_MODEL_RI_CAPTURE_MODE_GLOBAL
#define LOCAL ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL
#define RELAXED ACL_MODEL_RI_CAPTURE_MODE_RELAXED
#define D2D ACL_MEMCPY_DEVICE_TO_DEVICE
#define H2D ACL_MEMCPY_HOST_TO_DEVICE

static aclrtStream stream, side;

static void start(void) { stream = begin(), side = new_stream(); }

static int32_t *number(int32_t value) { return on_device(&value, 4); }

/* out = a + alpha * b */
static int try_add(void *a, int32_t alpha, void *b, void *out, aclrtStream on) {
    static void *workspaces[2];
    aclTensor *tensors[] = {vector_of(ACL_INT32, 1, a), vector_of(ACL_INT32, 1, b), vector_of(ACL_INT32, 1, out)};
    aclScalar *scalar = aclCreateScalar(&alpha, ACL_INT32);
    uint64_t size;
    aclOpExecutor *executor;
    GOOD(aclnnAddGetWorkspaceSize(tensors[0], tensors[1], scalar, tensors[2], &size, &executor));
    if (!workspaces[on == side]) GOOD(aclrtMalloc(&workspaces[on == side], 4096, 0));
    int status = aclnnAdd(workspaces[on == side], size, executor, on);
    for (int i = 0; i < 3; i++) GOOD(aclDestroyTensor(tensors[i]));
    GOOD(aclDestroyScalar(scalar));
    return status;
}

#define ADD(...) GOOD(try_add(__VA_ARGS__))

static aclrtEvent new_event(void) {
    aclrtEvent event;
    GOOD(aclrtCreateEventExWithFlag(&event, ACL_EVENT_SYNC));
    return event;
}

static aclrtEvent external_event(void) {
    aclrtEvent event;
    GOOD(aclrtCreateEventWithFlag(&event, ACL_EVENT_EXTERNAL));
    return event;
}

static aclrtEvent follow(aclrtStream later, aclrtStream earlier) {
    aclrtEvent event = new_event();
    GOOD(aclrtRecordEvent(event, earlier));
    GOOD(aclrtStreamWaitEvent(later, event));
    return event;
}

static aclmdlRI end(aclrtStream on) {
    aclmdlRI graph;
    GOOD(aclmdlRICaptureEnd(on, &graph));
    return graph;
}

static void replay(aclmdlRI graph) {
    GOOD(aclmdlRIExecuteAsync(graph, stream));
    GOOD(aclrtSynchronizeStream(stream));
}

static void count_call(void *count) { ++*(int *)count; }

static void work_runs_only_in_replays(void) {
    int32_t *total = number(0), *step = number(0), *twice = number(0), *pinned;
    int calls = 0;
    aclmdlRICaptureStatus status;
    aclmdlRI seen;
    char name[8];
    GOOD(aclrtMallocHost((void **)&pinned, 4));
    ADD(total, 1, step, total, stream); /* so that later launches would be posted */
    GOOD(aclmdlRICaptureBegin(stream, GLOBAL));
    GOOD(aclrtMemcpyAsync(step, 4, pinned, 4, H2D, stream));
    follow(side, stream);
    ADD(step, 1, step, twice, side);
    ADD(total, 1, step, total, stream);
    follow(stream, side);
    ADD(total, 1, twice, total, stream);
    GOOD(aclrtLaunchHostFunc(stream, count_call, &calls));
    GOOD(aclmdlRICaptureGetInfo(side, &status, &seen));
    SAME(status, ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE);
    aclmdlRI graph = end(stream);
    SAME(graph, seen);
    GOOD(aclmdlRICaptureGetInfo(side, &status, NULL));
    SAME(status, ACL_MODEL_RI_CAPTURE_STATUS_NONE);
    GOOD(aclrtSynchronizeDevice());
    SAME(int_at(total, 0) + calls, 0);
    *pinned = 1, replay(graph);
    *pinned = 10;
    GOOD(aclmdlRIExecuteAsync(graph, side));
    GOOD(aclmdlRISetName(graph, "decode"));
    GOOD(aclmdlRIGetName(graph, sizeof name, name));
    CHECK(!strcmp(name, "decode"));
    GOOD(aclmdlRIDebugJsonPrint(graph, "graph.json", 0));
    FAILS(aclmdlRIExecute(graph, -1), 107000, "aclmdlRIExecuteAsync");
    GOOD(aclmdlRIDestroy(graph)); /* it waits */
    SAME(int_at(total, 0), 33);
    SAME(calls, 2);
    FAILS(aclmdlRIExecuteAsync(graph, stream), 107017, "already been destroyed");
}

static void outputs_may_overlap_inputs(void) {
    int32_t values[40], *row;
    for (int i = 0; i < 40; i++) values[i] = i;
    row = on_device(values, sizeof values);
    uint64_t size;
    aclOpExecutor *executor;
    aclTensor *front = vector_of(ACL_INT32, 39, row), *back = vector_of(ACL_INT32, 39, row + 1);
    GOOD(aclnnNegGetWorkspaceSize(front, back, &size, &executor));
    void *workspace = on_device(NULL, size + 1);
    GOOD(aclmdlRICaptureBegin(stream, GLOBAL));
    GOOD(aclnnNeg(workspace, size, executor, stream));
    aclmdlRI graph = end(stream);
    replay(graph), replay(graph);
    for (int i = 2; i < 40; i++) SAME(int_at(row, i), i - 2);
}

static void updates_may_follow_their_replay(void) {
    int32_t *one = number(1), *out = number(0);
    aclrtEvent updated = external_event();
    aclrtTaskGrp group;
    aclrtStreamStatus status;
    GOOD(aclmdlRICaptureBegin(stream, GLOBAL));
    GOOD(aclrtStreamWaitEvent(stream, updated));
    GOOD(aclrtResetEvent(updated, stream));
    GOOD(aclmdlRICaptureTaskGrpBegin(stream));
    ADD(one, 2, one, out, stream);
    GOOD(aclmdlRICaptureTaskGrpEnd(stream, &group));
    aclmdlRI graph = end(stream);
    for (int alpha = 3; alpha < 6; alpha++) {
        GOOD(aclmdlRIExecuteAsync(graph, stream));
        GOOD(aclrtStreamQuery(stream, &status));
        SAME(status, ACL_STREAM_STATUS_NOT_READY);
        GOOD(aclmdlRICaptureTaskUpdateBegin(side, group));
        ADD(one, alpha, one, out, side);
        GOOD(aclmdlRICaptureTaskUpdateEnd(side));
        GOOD(aclrtRecordEvent(updated, side));
        GOOD(aclrtSynchronizeStream(stream));
        SAME(int_at(out, 0), 1 + alpha);
    }
    GOOD(aclmdlRICaptureTaskUpdateBegin(side, group));
    FAILS(aclmdlRICaptureTaskUpdateBegin(stream, group), 107033, "another stream");
    FAILS(aclrtMemsetAsync(out, 4, 0, 4, side), 507009, "only kernels");
    FAILS(aclmdlRICaptureTaskUpdateEnd(side), 507000, "the update has 0 kernels");
    GOOD(aclmdlRICaptureTaskUpdateBegin(side, group));
    ADD(one, 7, one, out, side);
    FAILS(try_add(one, 7, one, out, side), 361001, "one for one");
    GOOD(aclmdlRICaptureTaskUpdateEnd(side));
    FAILS(aclmdlRICaptureTaskUpdateEnd(side), 107033, "no update");
    GOOD(aclmdlRIDestroy(graph));
    FAILS(aclmdlRICaptureTaskUpdateBegin(side, group), 107017, "with its graph");
}

/* The first branch waits for a stream that waits for the second. */
static void a_waiting_branch_holds_up_no_other(void) {
    int32_t *value = number(1);
    void *question = on_device(NULL, 8), *answer = on_device(NULL, 8);
    aclrtStream outside = new_stream();
    GOOD(aclmdlRICaptureBegin(stream, GLOBAL));
    follow(side, stream);
    GOOD(aclrtValueWait(answer, 5, ACL_STREAM_WAIT_VALUE_GEQ, stream));
    ADD(value, 1, value, value, stream);
    ADD(value, 2, value, value, side);
    GOOD(aclrtValueWrite(question, 6, 0, side));
    follow(stream, side);
    aclmdlRI graph = end(stream);
    GOOD(aclmdlRIExecuteAsync(graph, stream));
    GOOD(aclrtValueWait(question, 2, ACL_STREAM_WAIT_VALUE_AND, outside));
    GOOD(aclrtValueWrite(answer, 9, 0, outside));
    GOOD(aclrtSynchronizeStream(stream));
    SAME(int_at(value, 0), 6);
}

static void a_copy_may_end_a_wait(void) {
    int32_t *value = number(1);
    void *word = on_device(NULL, 8);
    GOOD(aclrtValueWait(word, 0, ACL_STREAM_WAIT_VALUE_NOR, stream)); /* holds at once */
    GOOD(aclrtValueWait(word, 1, ACL_STREAM_WAIT_VALUE_EQ, stream));
    ADD(value, 1, value, value, stream);
    ADD(value, 2, value, value, side);
    GOOD(aclrtMemsetAsync(word, 8, 1, 1, side));
    GOOD(aclrtSynchronizeStream(stream));
    SAME(int_at(value, 0), 6);
}

static void events_cross_a_graphs_border(void) {
    int32_t *value = number(1);
    aclrtEvent before = new_event(), after = new_event();
    sem_t gate;
    GOOD(aclmdlRICaptureBegin(stream, GLOBAL));
    GOOD(aclrtStreamWaitEventWithFlag(stream, before, 0, ACL_EVENT_WAIT_EXTERNAL));
    FAILS(aclrtStreamWaitEventWithFlag(stream, before, 0, ACL_EVENT_WAIT_EXTERNAL), 107000, "only one");
    ADD(value, 1, value, value, stream);
    GOOD(aclrtRecordEventWithFlag(after, stream, ACL_EVENT_RECORD_EXTERNAL));
    aclmdlRI graph = end(stream);
    FAILS(aclrtRecordEvent(after, side), 107000, "both");
    close_gate(&gate, side);
    GOOD(aclrtMemsetAsync(value, 4, 5, 1, side));
    GOOD(aclrtRecordEvent(before, side));
    GOOD(aclmdlRIExecuteAsync(graph, stream));
    GOOD(aclrtStreamWaitEvent(side, after));
    ADD(value, 2, value, value, side);
    sem_post(&gate);
    GOOD(aclrtSynchronizeStream(side));
    SAME(int_at(value, 0), 30);
}

static void branches_follow_the_data(void) {
    int32_t *one = number(1), *out = number(0);
    const int32_t expected[][4] = {{20, 10, 10, 10}, {0, 10, 20, 30}, {10, 20, 0, 0}};
    for (int type = 0; type < 3; type++) {
        aclmdlRI graph, bodies[2];
        aclmdlRICondTaskParams params = {NULL, type, type == ACL_MODEL_RI_COND_TYPE_WHILE ? 1 : 2, bodies};
        uint64_t *condition;
        GOOD(aclmdlRICaptureBegin(stream, GLOBAL));
        GOOD(aclrtMemsetAsync(out, 4, 0, 4, stream));
        GOOD(aclmdlRICaptureGetInfo(stream, NULL, &graph));
        GOOD(aclmdlRICondHandleCreate(graph, 0, 0, &params.handle));
        GOOD(aclmdlRICondHandleGetCondPtr(params.handle, &condition));
        GOOD(aclmdlRIAddCondTask(params, stream, 0));
        for (uint32_t body = 0; body < params.size; body++) {
            GOOD(aclmdlRICaptureToModelRIBegin(side, bodies[body], GLOBAL));
            ADD(out, 10 + 10 * body, one, out, side);
            if (type == ACL_MODEL_RI_COND_TYPE_WHILE) ADD(condition, -1, one, condition, side);
            GOOD(aclmdlRICaptureEnd(side, NULL));
        }
        end(stream);
        for (uint64_t value = 0; value < 4; value++) {
            GOOD(aclrtMemcpy(condition, 8, &value, 8, H2D));
            replay(graph);
            SAME(int_at(out, 0), expected[type][value]);
        }
        GOOD(aclmdlRIDestroy(graph));
    }
}

static void note_thread(void *thread) {
    int32_t device;
    GOOD(aclrtGetDevice(&device));
    *(pthread_t *)thread = pthread_self();
}

static void callbacks_run_on_their_subscriber(void) {
    pthread_t ran_on = 0;
    FAILS(aclrtLaunchCallback(note_thread, &ran_on, ACL_CALLBACK_BLOCK, stream), 107015, "aclrtSubscribeReport");
    FAILS(aclrtProcessReport(1), 107012, "no stream");
    GOOD(aclrtSubscribeReport(pthread_self(), stream));
    GOOD(aclmdlRICaptureBegin(stream, GLOBAL));
    GOOD(aclrtLaunchCallback(note_thread, &ran_on, ACL_CALLBACK_BLOCK, stream));
    aclmdlRI graph = end(stream);
    FAILS(aclrtProcessReport(1), 507012, "no callback");
    GOOD(aclmdlRIExecuteAsync(graph, stream));
    FAILS(aclrtSynchronizeStreamWithTimeout(stream, 5), 507046, "in time");
    GOOD(aclrtProcessReport(-1));
    GOOD(aclrtSynchronizeStream(stream));
    SAME(ran_on, pthread_self());
    GOOD(aclrtUnSubscribeReport(pthread_self(), stream));
}

static void right_programs(void) {
    start();
    work_runs_only_in_replays();
    outputs_may_overlap_inputs();
    updates_may_follow_their_replay();
    a_waiting_branch_holds_up_no_other();
    a_copy_may_end_a_wait();
    events_cross_a_graphs_border();
    branches_follow_the_data();
    callbacks_run_on_their_subscriber();
}

static int32_t *cell;

static void *fill_cell(void *status) {
    GOOD(aclrtSetDevice(0));
    SAME(aclrtMemset(cell, 4, 0, 4), (intptr_t)status);
    return NULL;
}

static void *end_capture(void *status) {
    aclmdlRI graph;
    GOOD(aclrtSetDevice(0));
    SAME(aclmdlRICaptureEnd(stream, &graph), (intptr_t)status);
    return NULL;
}

static void modes(void) {
    for (int mode = GLOBAL; mode <= RELAXED; mode++) {
        int32_t own = 0;
        GOOD(aclmdlRICaptureBegin(stream, mode));
        in_thread(fill_cell, (void *)(intptr_t)(mode == GLOBAL ? 107030 : 0));
        SAME(aclrtMemcpy(cell, 4, &own, 4, H2D), mode == RELAXED ? 0 : 107030);
        SAME(aclrtMemcpyAsync(cell, 4, &own, 4, H2D, side), mode == RELAXED ? 0 : 107041);
        aclGetRecentErrMsg();
        FAILS(aclrtMemcpyAsync(cell, 4, &own, 4, H2D, stream), 107000, "src is pageable");
        aclmdlRICaptureMode exchanged = RELAXED;
        GOOD(aclmdlRICaptureThreadExchangeMode(&exchanged));
        SAME(exchanged, GLOBAL);
        GOOD(aclrtMemset(cell, 4, 0, 4));
        GOOD(aclmdlRICaptureThreadExchangeMode(&exchanged));
        in_thread(end_capture, (void *)(intptr_t)(mode == RELAXED ? 0 : 107038));
    }
}

static void what_a_capture_forbids(void) {
    aclmdlRI graph;
    aclrtStream usual;
    aclrtStreamStatus status;
    aclrtEvent plain, earlier = new_event();
    GOOD(aclrtCreateEvent(&plain));
    GOOD(aclrtRecordEvent(earlier, side));
    GOOD(aclrtCtxGetCurrentDefaultStream(&usual));
    FAILS(aclmdlRICaptureBegin(NULL, GLOBAL), 100000, "null");
    FAILS(aclmdlRICaptureBegin(usual, GLOBAL), 207000, "default stream");
    FAILS(aclmdlRICaptureBegin(stream, 3), 107000, "mode is 3");
    FAILS(aclmdlRICaptureEnd(stream, &graph), 107029, "not being captured");
    GOOD(aclmdlRICaptureBegin(stream, RELAXED));
    FAILS(aclmdlRICaptureBegin(stream, RELAXED), 107027, "another capture");
    FAILS(aclrtSynchronizeStream(stream), 107027, "wait for it");
    FAILS(aclrtSynchronizeDevice(), 107027, "its device");
    FAILS(aclrtStreamQuery(stream, &status), 107027, "query it");
    FAILS(aclrtDestroyStream(stream), 107027, "destroy it");
    FAILS(aclrtRecordEvent(plain, stream), 207000, "aclrtCreateEventExWithFlag");
    FAILS(aclrtStreamWaitEvent(stream, earlier), 107024, "outside that capture");
    GOOD(aclrtSynchronizeStream(side));
    aclrtEvent fork = follow(side, stream);
    FAILS(aclrtSynchronizeEvent(fork), 107028, "in the capture");
    FAILS(aclrtStreamWaitEvent(NULL, fork), 107031, "default stream");
    FAILS(aclmdlRICaptureEnd(side, &graph), 107036, "only joined");
    GOOD(aclmdlRICaptureGetInfo(stream, NULL, &graph));
    FAILS(aclmdlRIExecuteAsync(graph, NULL), 107026, "still being captured");
    FAILS(aclmdlRIDestroy(graph), 107026, "still being captured");

    uint64_t size;
    aclOpExecutor *executor;
    aclTensor *x = vector_of(ACL_INT32, 1, cell), *out = vector_of(ACL_INT32, 1, number(0));
    GOOD(aclnnMaskedSelectGetWorkspaceSize(x, vector_of(ACL_BOOL, 1, cell), out, &size, &executor));
    CHECK(aclnnMaskedSelect(on_device(NULL, size + 1), size, executor, stream));
    expect_message("depends on the data", __LINE__);

    follow(stream, side);
    end(stream); /* none of that has invalidated it */
    GOOD(aclrtSynchronizeEvent(fork));
}

static void captures_that_fail(void) {
    aclmdlRI graph;
    aclrtTaskGrp group;
    GOOD(aclmdlRICaptureBegin(stream, GLOBAL));
    follow(side, stream), follow(stream, side);
    ADD(cell, 1, cell, cell, side);
    FAILS(aclmdlRICaptureEnd(stream, &graph), 107025, "last task is not a record");
    CHECK(!graph);

    GOOD(aclmdlRICaptureBegin(stream, GLOBAL));
    GOOD(aclmdlRICaptureBegin(side, GLOBAL));
    aclrtEvent event = new_event();
    GOOD(aclrtRecordEvent(event, side));
    FAILS(aclrtStreamWaitEvent(stream, event), 107032, "but the event into graph");
    FAILS(aclmdlRICaptureEnd(stream, &graph), 507903, "but the event into graph");
    FAILS(aclmdlRICaptureEnd(side, &graph), 507903, "invalidated");

    GOOD(aclmdlRICaptureBegin(stream, GLOBAL));
    follow(side, stream);
    GOOD(aclmdlRICaptureTaskGrpBegin(stream));
    FAILS(aclrtMemsetAsync(cell, 4, 0, 4, stream), 507009, "only kernels");
    FAILS(aclrtMemsetAsync(cell, 4, 0, 4, side), 107034, "is in a task group");
    FAILS(aclmdlRICaptureEnd(stream, &graph), 107033, "has not ended");
    FAILS(aclmdlRICaptureTaskGrpEnd(stream, &group), 107029, "not being captured");
}

static void refusals(void) {
    start();
    cell = number(0);
    modes();
    what_a_capture_forbids();
    captures_that_fail();
    GOOD(aclrtStreamWaitEvent(stream, external_event())); /* which must not keep the program from ending */
}

static void mistakes(void) {
    start();
    int32_t *gone = number(1), *out = number(0), *kept = number(1);
    GOOD(aclmdlRICaptureBegin(stream, GLOBAL));
    ADD(gone, 1, kept, out, stream);
    GOOD(aclrtMemcpyAsync(gone, 4, kept, 4, D2D, stream));
    aclmdlRI graph = end(stream);
    replay(graph);
    GOOD(aclrtFree(gone));
    GOOD(aclrtMemset(out, 4, 0, 4));
    GOOD(aclmdlRIExecuteAsync(graph, stream));
    FAILS(aclrtSynchronizeStream(stream), 507011, "task 1 of graph 0 failed with 507035: aclnnAdd: self needs");
    SAME(int_at(out, 0), 0);

    GOOD(aclmdlRICaptureBegin(stream, GLOBAL));
    follow(side, stream);
    GOOD(aclrtMemsetAsync(out, 4, 0, 4, stream));
    GOOD(aclrtMemcpyAsync(kept, 4, out, 4, D2D, side));
    follow(stream, side);
    replay(end(stream));

    /* From the second replay on, the checks take a row of launches as one. */
    GOOD(aclmdlRICaptureBegin(stream, GLOBAL));
    ADD(kept, 1, kept, out, stream);
    ADD(kept, 1, kept, kept, stream);
    graph = end(stream);
    replay(graph), replay(graph);
    GOOD(aclrtMemsetAsync(out, 4, 0, 4, side));
    GOOD(aclmdlRIExecuteAsync(graph, stream));
    GOOD(aclrtMemset(kept, 4, 0, 4));
    GOOD(aclrtSynchronizeDevice());

    aclrtTaskGrp group;
    GOOD(aclmdlRICaptureBegin(stream, GLOBAL));
    GOOD(aclmdlRICaptureTaskGrpBegin(stream));
    ADD(kept, 2, kept, out, stream);
    GOOD(aclmdlRICaptureTaskGrpEnd(stream, &group));
    GOOD(aclmdlRIExecuteAsync(end(stream), stream));
    int_at(out, 0);
    GOOD(aclmdlRICaptureTaskUpdateBegin(side, group));
    ADD(kept, 3, kept, out, side);
    GOOD(aclmdlRICaptureTaskUpdateEnd(side));
    GOOD(aclrtSynchronizeDevice());
}

int main(int argc, char **argv) {
    SCENARIO(right_programs);
    SCENARIO(refusals);
    SCENARIO(mistakes);
    return 2;
}
