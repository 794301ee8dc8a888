/* The program's forks, its exit, and its stray loads and stores. */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client.h"

enum { PATIENCE_OF_A_FAULT = 50 };

/* The answer to a fork: two files that are open in this process, and then what is mapped from the second. */
typedef struct {
    int64_t channel_file, memory_file;
    struct {
        uint64_t address, size, offset;
    } mappings[];
} Inheritance;

static __thread enum { NOT_HELD, HELD, COPIED } fork_state;

/* For what is no call of the program's. If it gives true, `leave` must follow. */
static bool enter(Caller *caller) {
    if (caller->is_inside) return false;
    caller->is_inside = true;
    pthread_mutex_lock(&client_lock);
    return true;
}

static void leave(Caller *caller) {
    pthread_mutex_unlock(&client_lock);
    caller->is_inside = false;
}

static bool can_ask(Caller *caller) { return is_device_alive() && ensure_mailbox(caller); }

static void before_fork(void) {
    Caller *caller = &this_caller;
    int clients_errno = errno;
    fork_state = enter(caller) ? HELD : NOT_HELD;
    if (fork_state && can_ask(caller)) {
        caller->keeps_lock = true;
        if (request_service(caller, SERVICE_FORK, NULL, 0)) fork_state = COPIED;
        caller->keeps_lock = false;
    }
    errno = clients_errno;
}

static void after_fork_in_parent(void) {
    int clients_errno = errno;
    const Inheritance *inheritance = (const void *)this_caller.answer.bytes;
    if (fork_state == COPIED) close(inheritance->channel_file), close(inheritance->memory_file);
    if (fork_state) leave(&this_caller);
    errno = clients_errno;
}

static bool inherit(Caller *caller) {
    const Inheritance *inheritance = (const void *)caller->answer.bytes;
    size_t count = (caller->answer.size - sizeof *inheritance) / sizeof *inheritance->mappings;
    bool is_mapped = true;
    for (__auto_type mapping = inheritance->mappings; mapping < inheritance->mappings + count; mapping++)
        is_mapped &= map_shared(inheritance->memory_file, mapping->address, mapping->size, mapping->offset);
    close(inheritance->memory_file);
    size_t number = caller->mailbox - channel->mailboxes;
    if (!adopt_channel(inheritance->channel_file) || !is_mapped) return false;
    caller->mailbox = &channel->mailboxes[number];
    memset(caller->memos, 0, sizeof caller->memos);
    leave_objects_to_parent();
    return true;
}

static void after_fork_in_child(void) {
    Caller *caller = &this_caller;
    if (channel && !(fork_state == COPIED && inherit(caller))) {
        caller->mailbox = NULL;
        give_up("this forked child has no device process",
                fork_state ? "its parent's could not be copied"
                           : "it was forked by a signal handler that interrupted a call",
                "Start the program anew with exec.");
    }
    if (fork_state) leave(caller);
}

void finish_queued_work(void) {
    static _Atomic pid_t finished_in;
    Caller *caller = &this_caller;
    if (!channel || atomic_exchange(&finished_in, getpid()) == getpid() || !enter(caller)) return;
    if (can_ask(caller)) request_service(caller, SERVICE_FINISH, NULL, 0);
    leave(caller);
}

void watch_exit(void) { atexit(finish_queued_work); }

static void conclude(int status, void *unused) {
    (void)unused;
    Caller *caller = &this_caller;
    if (!enter(caller)) return;
    int code = 0;
    if (can_ask(caller)) {
        begin_message(caller, SERVICE_CONCLUDE);
        list_leaks(&caller->request);
        if (request(caller)) code = caller->result;
    }
    leave(caller);
    if (code && !(status & 0xFF)) exit(code); /* glibc goes on with the remaining handlers, and flushes stdio */
}

/* A handler that is registered this late runs after every destructor, and is told the program's own exit code. */
__attribute__((destructor)) static void await_last_destructor(void) {
    if (!channel) return;
    int (*at_exit)(void (*)(int, void *), void *);
    *(void **)&at_exit = dlsym(RTLD_DEFAULT, "on_exit");
    if (!at_exit || at_exit(conclude, NULL)) conclude(0, NULL);
}

/* The main thread's own destructors come before all exit handlers, so host functions find the static objects alive. */
__attribute__((constructor)) static void watch_life(void) {
    int (*at_thread_exit)(void (*)(void), void *, void *);
    *(void **)&at_thread_exit = dlsym(RTLD_DEFAULT, "__cxa_thread_atexit_impl");
    if (at_thread_exit && syscall(SYS_gettid) == getpid()) at_thread_exit(finish_queued_work, NULL, &channel);
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* It may have interrupted anything, so it uses a mailbox of its own, and no lock and no heap. */
static void explain_fault(int number, siginfo_t *fault, void *unused) {
    (void)unused;
    if (fault->si_code == SEGV_ACCERR && is_device_alive()) {
        Caller caller = {.mailbox = claim_mailbox(true), .patience = PATIENCE_OF_A_FAULT};
        struct {
            uint32_t chip, service;
            uint64_t address;
        } message = {0, SERVICE_FAULT, (uintptr_t)fault->si_addr};
        if (caller.mailbox) exchange(&caller, &message, sizeof message);
    }
    signal(number, SIG_DFL);
    if (fault->si_code <= 0) raise(number); /* it was sent; a real fault happens again on return */
}

void watch_faults(void) {
    static atomic_flag has_looked = ATOMIC_FLAG_INIT;
    struct sigaction present, ours = {.sa_sigaction = explain_fault, .sa_flags = SA_SIGINFO};
    if (!atomic_flag_test_and_set(&has_looked) && !sigaction(SIGSEGV, NULL, &present) && present.sa_handler == SIG_DFL)
        sigaction(SIGSEGV, &ours, NULL);
}
