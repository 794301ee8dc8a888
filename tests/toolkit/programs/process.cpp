// The libraries as a guest in someone else's process: threads, signals, forks and exit.
#include <sys/wait.h>

#include <cfenv>
#include <clocale>
#include <csignal>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "check.h"

static const int64_t LARGE = 1 << 22;

static void work_alone(int number) {
    GOOD(aclrtSetDevice(number % 2));
    aclrtStream stream = new_stream();
    for (int round = 0; round < 40; round++) {
        std::vector<float> values(round % 8 ? 16 : 1 << 18, number * 100 + round);
        void *x = on_device(values.data(), 4 * values.size()), *out = on_device(nullptr, 4 * values.size());
        floats_to_ints(x, out, values.size(), round % 3 ? stream : nullptr);
        GOOD(aclrtSynchronizeStream(round % 3 ? stream : nullptr));
        SAME(int_at(out, values.size() - 1), number * 100 + round);
        FAILS(aclrtSetDevice(100 + number), 107001, std::to_string(100 + number).c_str());
        GOOD(aclrtFree(x) | aclrtFree(out));
    }
    GOOD(aclrtDestroyStream(stream) | aclrtResetDevice(number % 2));
}

// They race to start the device process, and the winner has ended before the second round.
static void eight_threads() {
    for (int round = 0; round < 2; round++) {
        std::vector<std::thread> threads;
        for (int number = 0; number < 8; number++) threads.emplace_back(work_alone, number);
        for (std::thread &thread : threads) thread.join();
    }
    work_alone(0);
}

static long resident_kib(pid_t process) {
    long total, pages;
    FILE *file = fopen(("/proc/" + std::to_string(process) + "/statm").c_str(), "r");
    SAME(fscanf(file, "%ld %ld", &total, &pages), 2);
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE) / 1024;
}

static long resident_kib() { return resident_kib(getpid()) + resident_kib(device_process()); }

static void steady_memory() {
    aclrtStream stream = begin();
    void *x = on_device(FLOATS, 16), *out = on_device(nullptr, 16);
    long before = 0;
    for (int round = 0; round < 22000; round++) {
        if (round == 2000) before = resident_kib();
        floats_to_ints(x, out, 4, stream);
        aclrtFree(nullptr);
        GOOD(aclrtFree(on_device(nullptr, 1000)));
        if (round % 10 == 0) std::thread(aclrtSetDevice, 0).join();
    }
    CHECK(resident_kib() - before < 500);
}

static void queue_much_work() {
    aclrtStream stream = begin();
    void *x = on_device(nullptr, 4 * LARGE), *out = on_device(nullptr, 4 * LARGE);
    GOOD(aclrtLaunchHostFunc(stream, [](void *) { usleep(50000); }, nullptr));
    for (aclDataType dtype : {ACL_INT32, ACL_FLOAT16, ACL_BF16, ACL_INT8}) cast(ACL_FLOAT, x, dtype, out, LARGE, stream);
    GOOD(aclrtLaunchHostFunc(stream, [](void *) { puts("drained"); }, nullptr));
}

static void exit_from_a_thread() {
    std::thread([] { work_alone(0), queue_much_work(), exit(0); }).join();
}

// The other thread has a new kernel to compile for each dtype, and is never done.
static void exit_while_another_compiles() {
    static sem_t has_begun;
    sem_init(&has_begun, 0, 0);
    std::thread([] {
        aclrtStream stream = begin();
        void *x = on_device(nullptr, 64), *out = on_device(nullptr, 64);
        const aclDataType dtypes[] = {ACL_FLOAT, ACL_FLOAT16, ACL_BF16, ACL_DOUBLE, ACL_INT8, ACL_INT32, ACL_INT64, ACL_BOOL};
        for (int turn = 0;; turn++) {
            cast(dtypes[turn % 8], x, dtypes[turn / 8 % 8], out, 4, stream);
            GOOD(aclrtSynchronizeStream(stream));
            if (turn == 2) sem_post(&has_begun);
        }
    }).detach();
    std::thread([] {
        sem_wait(&has_begun);
        // The moment at which an exit would take LLVM apart is brief, so also make sure that there is none to take.
        std::ifstream maps("/proc/self/maps");
        for (std::string line; getline(maps, line);) CHECK(line.find("libllvmlite") == std::string::npos);
        atexit([] { usleep(100000), puts("exited"); }); // the others go on calling while the handlers run
        exit(0);
    }).join();
}

// The process must end with its last thread, which here is the one that runs the host function.
static void main_ends_in_pthread_exit() {
    queue_much_work();
    std::thread([] { usleep(20000), work_alone(1); }).detach();
    pthread_exit(nullptr);
}

static void exit_with_a_stuck_stream() {
    static sem_t gate;
    close_gate(&gate, begin());
}

// Made before the libraries start, so destroyed after everything that they have loaded.
static struct Late {
    bool is_armed;
    ~Late() {
        if (!is_armed) return;
        GOOD(aclrtSetDevice(0));
        std::vector<double> values(LARGE, 7);
        void *out = on_device(nullptr, 4 * LARGE);
        cast(ACL_DOUBLE, on_device(values.data(), 8 * LARGE), ACL_INT32, out, LARGE, nullptr);
        GOOD(aclrtSynchronizeDevice());
        printf("late %d\n", int_at(out, LARGE - 1));
        GOOD(aclrtResetDeviceForce(0) | aclFinalize());
    }
} late;

static void static_destructor() {
    late.is_armed = true;
    aclrtStream stream = begin();
    floats_to_ints(on_device(FLOATS, 16), on_device(nullptr, 16), 4, stream);
}

static void first_call_in_a_static_destructor() { late.is_armed = true; }

static void first_launch_in_a_static_destructor() { late.is_armed = true, begin(); }

static std::string process_settings() {
    std::string text = setlocale(LC_ALL, nullptr);
    for (char **entry = environ; *entry; entry++) text += *entry;
    sigset_t blocked;
    pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        sigaction(number, nullptr, &action);
        text += std::to_string((uintptr_t)action.sa_handler) + std::to_string(sigismember(&blocked, number));
    }
    return text;
}

static void settings_are_kept() {
    signal(SIGTERM, [](int) {});
    struct sigaction on_fault;
    sigaction(SIGSEGV, nullptr, &on_fault);
    if (on_fault.sa_handler == SIG_DFL) signal(SIGSEGV, _exit); // only where there is none does the library add one
    std::string before = process_settings();
    work_alone(0);
    CHECK(process_settings() == before);
}

static void rounding_mode_is_ignored_and_kept() {
    fesetround(FE_UPWARD);
    begin();
    const double just_above_one = 1.0000000001;
    void *out = on_device(nullptr, 4);
    cast(ACL_DOUBLE, on_device(&just_above_one, 8), ACL_FLOAT, out, 1, nullptr);
    GOOD(aclrtSynchronizeDevice());
    SAME(int_at(out, 0), 0x3F800000);
    SAME(fegetround(), FE_UPWARD);
}

static void interrupt() {
    signal(SIGINT, SIG_DFL);
    static sem_t gate;
    aclrtStream stream = begin();
    close_gate(&gate, stream);
    GOOD(aclrtLaunchHostFunc(nullptr, [](void *) { usleep(20000), kill(getpid(), SIGINT); }, nullptr));
    aclrtSynchronizeStream(stream);
}

// The handler lands at an arbitrary point of a call, and does what such handlers do.
static void interrupt_with_a_handler() {
    signal(SIGINT, [](int) { aclrtResetDevice(0), exit(42); });
    aclrtStream stream = begin();
    void *x = on_device(FLOATS, 16), *out = on_device(nullptr, 16);
    floats_to_ints(x, out, 4, stream);
    GOOD(aclrtLaunchHostFunc(nullptr, [](void *) { usleep(20000), kill(getpid(), SIGINT); }, nullptr));
    for (;;) floats_to_ints(x, out, 4, stream);
}

static void forked_child() {
    queue_much_work();
    int status;
    if (!fork()) work_alone(1), exit(0);
    wait(&status);
    SAME(status, 0);
    work_alone(0);
}

int main(int argc, char **argv) {
    SCENARIO(eight_threads);
    SCENARIO(steady_memory);
    SCENARIO(queue_much_work);
    SCENARIO(exit_from_a_thread);
    SCENARIO(exit_while_another_compiles);
    SCENARIO(main_ends_in_pthread_exit);
    SCENARIO(exit_with_a_stuck_stream);
    SCENARIO(static_destructor);
    SCENARIO(first_call_in_a_static_destructor);
    SCENARIO(first_launch_in_a_static_destructor);
    SCENARIO(settings_are_kept);
    SCENARIO(rounding_mode_is_ignored_and_kept);
    SCENARIO(interrupt);
    SCENARIO(interrupt_with_a_handler);
    SCENARIO(forked_child);
    return argc;
}
