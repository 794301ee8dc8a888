/* What the device process has the client do for it: all that touches the client's memory, files and threads. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client.h"

/* It is followed by `size` bytes. */
typedef struct {
    uint32_t kind, size;
} Order;

static void copy_rows(uint64_t target, uint64_t target_pitch, uint64_t source, uint64_t source_pitch, uint64_t width,
                      uint64_t height) {
    for (uint64_t row = 0; row < height; row++)
        memmove((void *)(uintptr_t)(target + row * target_pitch), (void *)(uintptr_t)(source + row * source_pitch),
                width);
}

static void print_error(const char *text, size_t size) {
    for (ssize_t written; size; text += written, size -= written)
        while ((written = write(STDERR_FILENO, text, size)) < 0)
            if (errno != EINTR) return;
}

/* Gives the address that the system offered. It is kept only if it is the one that was asked for. */
static uint64_t reserve(uint64_t address, uint64_t size) {
    void *offered =
        mmap((void *)(uintptr_t)address, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (offered == MAP_FAILED) return -errno;
    if ((uintptr_t)offered != address) munmap(offered, size);
    else watch_faults();
    return (uintptr_t)offered;
}

int open_and_lock(const char *path) {
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0) return -errno;
    int failure = flock(file, LOCK_SH | LOCK_NB) ? errno : 0;
    return failure ? close(file), -failure : file;
}

bool map_shared(int file, uint64_t address, uint64_t size, uint64_t offset) {
    return mmap((void *)(uintptr_t)address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, offset) !=
           MAP_FAILED;
}

/* Each reply is a function and its argument, until there are no more. */
static void *run_host_functions(void *mailbox) {
    Caller *caller = &this_caller;
    keep_mailbox(caller, mailbox);
    const uint32_t returned[] = {0, SERVICE_RETURNED};
    for (bool has_more = await_reply(caller); has_more && caller->answer.size;
         has_more = exchange(caller, returned, sizeof returned)) {
        struct {
            void (*function)(void *), *argument;
        } due;
        memcpy(&due, caller->answer.bytes, sizeof due);
        due.function(due.argument);
    }
    caller->mailbox->state = FREE;
    caller->mailbox = NULL;
    return NULL;
}

/* Gives the number of its mailbox. Signals are left to the program's own threads. */
static uint64_t start_host_thread(void) {
    Mailbox *mailbox = claim_mailbox(false);
    if (!mailbox) return -EAGAIN;
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV), sigdelset(&blocked, SIGBUS), sigdelset(&blocked, SIGILL), sigdelset(&blocked, SIGFPE);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, run_host_functions, mailbox);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure) mailbox->state = FREE;
    else pthread_detach(thread);
    return failure ? -failure : mailbox - channel->mailboxes;
}

static bool read_variable(const char *name, char *copy, size_t room) {
    const char *value = getenv(name);
    return value && snprintf(copy, room, "%s", value) >= 0;
}

static uint64_t carry_out(Caller *caller, Order order, const char *content) {
    uint64_t words[6] = {0};
    memcpy(words, content, order.size < sizeof words ? order.size : sizeof words);
    void *address = (void *)(uintptr_t)words[0];
    switch ((enum OrderKind)order.kind) {
    case ORDER_STORE:
        memcpy(address, content + sizeof *words, order.size - sizeof *words);
        if (caller->store_count++ < MOST_STEADY_STORES)
            caller->stores[caller->store_count - 1] = (Store){address, words[1], order.size - sizeof *words, -1};
        return 0;
    case ORDER_ANSWER: append(&caller->answer, content, order.size); return 0;
    case ORDER_COPY: copy_rows(words[0], words[1], words[2], words[3], words[4], words[5]); return 0;
    case ORDER_PROBE: return !msync(address, words[1], MS_ASYNC); /* does nothing, but fails where nothing is mapped */
    case ORDER_PRINT_ERROR: print_error(content, order.size); return 0;
    case ORDER_PRINT: /* through C's buffer, so that it keeps its place among the program's own lines */
        if (!caller->patience) fwrite(content, 1, order.size, stdout), fflush(stdout);
        return 0;
    case ORDER_RESERVE: return reserve(words[0], words[1]);
    case ORDER_OPEN: return open_and_lock(content);
    case ORDER_SHARE: return map_shared(words[0], words[1], words[2], words[3]) ? 0 : -errno;
    case ORDER_CLOSE: return close(words[0]);
    case ORDER_START_THREAD: return start_host_thread();
    case ORDER_ALLOCATE: return (address = malloc(words[0])) ? (int64_t)(uintptr_t)address : -ENOMEM;
    case ORDER_PROTECT: protect_pages(words[0], words[1], words[2]); return 0;
    case ORDER_IDENTIFY: return syscall(SYS_gettid);
    case ORDER_READ_VARIABLE: return read_variable(content + 2 * sizeof *words, address, words[1]);
    }
    return -EINVAL;
}

/* Gives what the last order found: a negated errno if it failed. */
uint64_t obey(Caller *caller, const char *orders, const char *end) {
    uint64_t found = 0;
    for (Order order; orders < end; orders += sizeof order + order.size) {
        memcpy(&order, orders, sizeof order);
        found = carry_out(caller, order, orders + sizeof order);
    }
    return found;
}
