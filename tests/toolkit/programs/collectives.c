/* HCCL within one process. */
#include "check.h"
#include "hccl/hccl.h"

static HcclComm comms[2];
static aclrtStream streams[2];
static float *buffers[2];

static void open_both(void) {
    int32_t devices[] = {0, 1};
    GOOD(aclInit(NULL));
    for (int device = 1; device >= 0; device--) {
        float values[] = {1 + device, 10 + device, 0, 0, 0, 0, 0, 0};
        GOOD(aclrtSetDevice(device));
        streams[device] = new_stream(), buffers[device] = on_device(values, sizeof values);
    }
    GOOD(HcclCommInitAll(2, devices, comms));
}

static void sum_on(int device) {
    GOOD(aclrtSetDevice(device));
    GOOD(HcclAllReduce(buffers[device], buffers[device], 2, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comms[device],
                       streams[device]));
}

static void expect_on(int device, float first, float second) {
    float got[2];
    GOOD(aclrtSynchronizeStream(streams[device]));
    GOOD(aclrtMemcpy(got, sizeof got, buffers[device], sizeof got, ACL_MEMCPY_DEVICE_TO_HOST));
    CHECK(got[0] == first && got[1] == second);
}

static void one_thread(void) {
    open_both();
    sum_on(0), sum_on(1);
    expect_on(0, 3, 21), expect_on(1, 3, 21);
    GOOD(HcclCommDestroy(comms[0]));
    GOOD(HcclCommDestroy(comms[1]));
    FAILS(HcclBarrier(comms[1], streams[1]), HCCL_E_PARA, "has already been destroyed");

    HcclRootInfo root;
    HcclCommConfig config;
    char name[COMM_NAME_MAX_LENGTH];
    uint32_t number;
    memset(&config, 0, sizeof config), memset(&root, 0, sizeof root);
    FAILS(HcclCommInitRootInfo(2, &root, 0, comms), HCCL_E_PARA, "rootInfo does not hold");
    GOOD(HcclGetRootInfo(&root));
    FAILS(HcclCommInitRootInfo(2, &root, 2, comms), HCCL_E_PARA, "rank is 2");
    FAILS(HcclCommInitRootInfoConfig(2, &root, 0, &config, comms), HCCL_E_PARA, "HcclCommConfigInit");
    HcclCommConfigInit(&config);
    strcpy(config.hcclCommName, "pair");
    GOOD(HcclGroupStart());
    for (int device = 0; device < 2; device++) {
        GOOD(aclrtSetDevice(device));
        GOOD(HcclCommInitRootInfoConfig(2, &root, 1 - device, &config, &comms[device]));
    }
    GOOD(HcclGroupEnd());
    GOOD(HcclGetCommName(comms[0], name) || strcmp(name, "pair"));
    GOOD(HcclGetRankId(comms[0], &number) || number != 1);
    GOOD(HcclGetRankSize(comms[0], &number) || number != 2);
    sum_on(1), sum_on(0);
    expect_on(0, 6, 42), expect_on(1, 6, 42);

    HcclConfigValue value = {1}, read = {0};
    GOOD(HcclSetConfig(HCCL_DETERMINISTIC, value) || HcclGetConfig(HCCL_DETERMINISTIC, &read) || read.value != 1);
    GOOD(strcmp(HcclGetErrorString(HCCL_E_PARA), "parameter error"));

    /* The only thread waits for one device, and has given the other nothing to do. */
    sum_on(0);
    FAILS(aclrtSynchronizeStream(streams[0]), ACL_ERROR_RT_TASK_TIMEOUT, "of pair, without rank 0");
}

static void refusals(void) {
    open_both();
    HcclComm comm = comms[0];
    aclrtStream stream = streams[0];
    float *x = buffers[0], *y = x + 4;
    HcclDataType single = HCCL_DATA_TYPE_FP32;
    HcclReduceOp sum = HCCL_REDUCE_SUM;
    uint64_t counts[] = {1, 1}, starts[] = {0, 1};
    GOOD(HcclAllReduce(NULL, NULL, 0, single, sum, NULL, NULL));
    FAILS(HcclAllReduce(x, y, 1, single, sum, comm, NULL), HCCL_E_PTR, "stream is null");
    FAILS(HcclAllReduce(x, NULL, 1, single, sum, comm, stream), HCCL_E_PTR, "recvBuf is null");
    FAILS(HcclAllReduce(x, y, 1ULL << 35, single, sum, comm, stream), HCCL_E_PARA, "a count is 34359738368");
    FAILS(HcclAllReduce(x, y, 1, HCCL_DATA_TYPE_UINT8, sum, comm, stream), HCCL_E_NOT_SUPPORT, "No chip accepts");
    FAILS(HcclAllReduce(x, y, 1, HCCL_DATA_TYPE_FP64, sum, comm, stream), HCCL_E_NOT_SUPPORT, "by Ascend950PR");
    FAILS(HcclAllReduce(x, y, 1, HCCL_DATA_TYPE_BFP16, HCCL_REDUCE_PROD, comm, stream), HCCL_E_NOT_SUPPORT, "PROD");
    FAILS(HcclAllReduce(x, y, 1, single, HCCL_REDUCE_RESERVED, comm, stream), HCCL_E_PARA, "op is 255");
    FAILS(HcclAllReduce(x, (char *)y + 1, 1, single, sum, comm, stream), HCCL_E_NOT_SUPPORT, "the limit is aclnn's");
    FAILS(HcclAllReduce(x, y, 1, single, sum, comms[1], stream), HCCL_E_PARA, "is of device 1");
    FAILS(HcclAllReduce(x, y, 1, single, sum, comms[1], streams[1]), HCCL_E_RUNTIME, "107003");
    FAILS(HcclAllGather(x, y, 1, HCCL_DATA_TYPE_HIF8, comm, stream), HCCL_E_NOT_SUPPORT, "Ascend910B3 takes INT8");
    FAILS(HcclAllGather(x, y, 1, HCCL_DATA_TYPE_INT128, comm, stream), HCCL_E_NOT_SUPPORT, "INT128");
    FAILS(HcclReduceScatterV(x, counts, starts, y, 1, single, HCCL_REDUCE_PROD, comm, stream), 5, "PROD");
    FAILS(HcclReduceScatterV(x, counts, starts, y, 1, HCCL_DATA_TYPE_INT64, sum, comm, stream), 5, "Ascend910_93");
    FAILS(HcclBroadcast(x, 1, single, 2, comm, stream), HCCL_E_PARA, "root is 2");
    FAILS(HcclScatter(NULL, y, 1, single, 0, comm, stream), HCCL_E_PTR, "sendBuf is null");
    FAILS(HcclAlltoAll(x, 1, single, x, 1, single, comm, stream), HCCL_E_PARA, "cannot be in place");
    FAILS(HcclAlltoAll(x, 1, single, y, 2, single, comm, stream), HCCL_E_PARA, "recvCount is 2");
    FAILS(HcclAlltoAllV(NULL, counts, starts, single, y, counts, starts, single, comm, stream), 2, "sendBuf is null");
    FAILS(HcclSend(x, 1, single, 0, comm, stream), HCCL_E_NOT_SUPPORT, "names itself");
    FAILS(HcclRecv(x, 1, single, 2, comm, stream), HCCL_E_PARA, "the ranks are 0 to 1");
    HcclSendRecvItem item = {HCCL_SEND, x, 1, single, 0};
    FAILS(HcclBatchSendRecv(&item, 1, comm, stream), HCCL_E_PARA, "to itself");
    FAILS(HcclCommInitClusterInfo("absent.json", 0, &comm), HCCL_E_PARA, "absent.json cannot be read");
    setenv("HCCL_IF_IP", "eth0", 1);
    FAILS(HcclGetRootInfo((HcclRootInfo *)malloc(sizeof(HcclRootInfo))), HCCL_E_PARA, "HCCL_IF_IP is 'eth0'");
}

static void race(void) {
    open_both();
    sum_on(0);
    GOOD(aclrtMemsetAsync(buffers[0], 8, 0, 8, new_stream()));
    sum_on(1);
    GOOD(aclrtSynchronizeStream(streams[0]) || aclrtSynchronizeStream(streams[1]));
}

int main(int argc, char **argv) {
    SCENARIO(one_thread);
    SCENARIO(refusals);
    SCENARIO(race);
    return 2;
}
