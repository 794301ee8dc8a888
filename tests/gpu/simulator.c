/* A stand-in for libcuda: it hands out the functions that Python registers, and runs a grid of threads.
 *
 * The threads of a block are coroutines. Each runs until its next barrier or shuffle, and each warp until its next
 * barrier, so a read that no barrier orders with a write gives a wrong value. Device addresses carry a tag that makes
 * them fault on the host. Kernels pass each one through sim_access, which checks it as a GPU would, only more strictly.
 */
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE
#include <dlfcn.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { BLOCK = 256, WARP = 32, STACK = 1 << 17, MOST = 4096 };
#define TAG (1ull << 62)
#define WINDOW (0x1300ull << 32) /* see simulated_mappings.py */
#define WINDOW_BYTES (1ull << 40)

void* (*sim_find)(const char* name);
uint64_t sim_ranges[MOST][2], sim_range_count, sim_fault_address;
const char* sim_fault;

/* For a process that has found this library on its search path. */
static void start_simulator(void) {
    int state = ((int (*)(void))dlsym(RTLD_DEFAULT, "PyGILState_Ensure"))();
    if (((int (*)(const char*))dlsym(RTLD_DEFAULT, "PyRun_SimpleString"))(getenv("SIMULATOR_START"))) abort();
    ((void (*)(int))dlsym(RTLD_DEFAULT, "PyGILState_Release"))(state);
}

int cuGetProcAddress_v2(const char* name, void** function, int version, uint64_t flags, int* status) {
    if (!sim_find) start_simulator();
    *function = strcmp(name, "cuGetProcAddress") ? sim_find(name) : (void*)cuGetProcAddress_v2;
    if (status) *status = !*function;
    return 0;
}

void* sim_access(uint64_t address, uint64_t size, uint64_t alignment) {
    static _Alignas(16) char nowhere[256];
    if (address - WINDOW < WINDOW_BYTES) address += WINDOW_BYTES;
    int is_inside = !(address & TAG);
    for (uint64_t n = sim_range_count; n-- && !is_inside;)
        is_inside = sim_ranges[n][0] <= address && address + size <= sim_ranges[n][1];
    if (is_inside && address % alignment == 0) return (void*)(address & ~TAG);
    sim_fault = is_inside ? "misaligned access" : "access outside every allocation";
    sim_fault_address = address;
    return nowhere;
}

static int thread, block, blocks, shuffling, is_done[BLOCK], turns[BLOCK];
static uint32_t passed[2][BLOCK];
static jmp_buf scheduler, paused[BLOCK];
static void (*kernel)(const void*);
static const void* parameters;

int sim_tid(void) { return thread; }
int sim_ctaid(void) { return block; }
int sim_nctaid(void) { return blocks; }

void sim_barrier(void) {
    turns[thread]++;
    if (!_setjmp(paused[thread])) _longjmp(scheduler, 1);
}

static uint32_t exchange(uint32_t value, int partner) {
    int side = turns[thread] & 1;
    passed[side][thread] = value;
    shuffling++;
    sim_barrier();
    return passed[side][partner];
}

uint32_t sim_bfly(int mask, uint32_t value, int distance, int last) {
    return exchange(value, (thread % 32 ^ distance) <= last ? thread ^ distance : thread);
}

uint32_t sim_up(int mask, uint32_t value, int distance, int first) {
    return exchange(value, thread % 32 - distance >= first ? thread - distance : thread);
}

static void run_thread(void) {
    for (;;) {
        sim_barrier();
        kernel(parameters);
        is_done[thread] = 1;
    }
}

static void start_threads(void) {
    for (thread = 0; thread < BLOCK; thread++) {
        ucontext_t context;
        getcontext(&context);
        context.uc_stack = (stack_t){.ss_sp = malloc(STACK), .ss_size = STACK};
        makecontext(&context, run_thread, 0);
        if (!_setjmp(scheduler)) setcontext(&context);
    }
}

static void resume(void) {
    if (!is_done[thread] && !_setjmp(scheduler)) _longjmp(paused[thread], 1);
}

static void run_warp(int first) {
    do {
        shuffling = 0;
        for (thread = first; thread < first + WARP; thread++) resume();
    } while (shuffling == WARP);
    if (shuffling) sim_fault = "only some threads of a warp came to a shuffle";
}

void sim_launch(void (*function)(const void*), const void* words, int grid) {
    if (!kernel) start_threads();
    kernel = function, parameters = words, blocks = grid;
    for (block = grid - 1; block >= 0; block--) { /* a GPU promises no order */
        memset(is_done, 0, sizeof is_done);
        memset(turns, 0, sizeof turns);
        for (int running = BLOCK; running;) {
            for (int first = 0; first < BLOCK; first += WARP) run_warp(first);
            running = 0;
            for (int each = 0; each < BLOCK; each++) running += !is_done[each];
            if (running % BLOCK) sim_fault = "some threads of a block left while others wait at a barrier";
        }
    }
}
