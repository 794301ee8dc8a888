/* Pinned pages that the sanitizer has taken away, and the faults on them. See observers/sanitizer/pinned.py. */
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client.h"

static _Atomic uintptr_t lowest = UINTPTR_MAX, highest; /* no guarded page has ever lain outside */
static struct sigaction programs;

/* The fault is that of a plain load or store, so unless that was one of ours, this thread holds no lock that it needs. */
static uint32_t number_of_touch(void) {
    Caller *caller = &this_caller;
    if (caller->is_inside) return SERVICE_TOUCH;
    caller->is_inside = true, caller->entry = NULL;
    pthread_mutex_lock(&client_lock);
    uint32_t number = ensure_mailbox(caller) ? number_with_lines(caller, SERVICE_TOUCH) : 0;
    pthread_mutex_unlock(&client_lock);
    caller->is_inside = false;
    return number ?: SERVICE_TOUCH;
}

static bool may_go_on(uintptr_t address) {
    if (address < lowest || address >= highest || !is_device_alive()) return false;
    struct {
        uint32_t chip, number;
        uint64_t address;
    } message = {0, number_of_touch(), address};
    Caller caller = {.mailbox = claim_mailbox(true)};
    if (!caller.mailbox) return false;
    bool was_guarded = exchange(&caller, &message, sizeof message) && caller.result;
    close_mailbox(caller.mailbox);
    size_t page = sysconf(_SC_PAGESIZE);
    return was_guarded && !mprotect((void *)(address - address % page), page, PROT_READ | PROT_WRITE);
}

/* A handler that was put in over ours hands back to ours, and must not get the fault again. */
static void pass_on(int number, siginfo_t *fault, void *context) {
    static __thread bool is_passing;
    bool has_handler = programs.sa_handler != SIG_DFL && programs.sa_handler != SIG_IGN && !is_passing;
    is_passing = true;
    if (!has_handler) signal(number, SIG_DFL), raise(number);
    else if (programs.sa_flags & SA_SIGINFO) programs.sa_sigaction(number, fault, context);
    else programs.sa_handler(number);
    is_passing = false;
}

static void on_fault(int number, siginfo_t *fault, void *context) {
    int clients_errno = errno;
    if (fault->si_code != SEGV_ACCERR || !may_go_on((uintptr_t)fault->si_addr)) pass_on(number, fault, context);
    errno = clients_errno;
}

void protect_pages(uintptr_t address, size_t size, int protection) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (!(protection & PROT_WRITE)) {
        if (pthread_mutex_trylock(&lock)) return; /* a guard is not worth a wait, which a fork could make endless */
        struct sigaction present, ours = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER};
        if (!sigaction(SIGSEGV, NULL, &present) && present.sa_sigaction != on_fault)
            programs = present, sigaction(SIGSEGV, &ours, NULL);
        if (address < lowest) lowest = address;
        if (address + size > highest) highest = address + size;
        pthread_mutex_unlock(&lock);
    }
    mprotect((void *)address, size, protection);
}
