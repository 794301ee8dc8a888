/* Spinning briefly, and then sleeping on a futex. */
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "channel.h"

enum { SPIN = 50 * MICROSECOND }; /* about what it costs to put a core to sleep and wake it */
enum { LOOKS_PER_CLOCK = 32 };    /* reading the clock slows the other side, if that has this core's other thread */

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static void relax(void) {
#if defined __x86_64__
    __builtin_ia32_pause();
#elif defined __aarch64__
    __asm__ volatile("yield");
#endif
}

bool spin_until(Condition *holds, const Mailbox *mailbox, Sleeper *self, const Sleeper *other) {
    int cpu = sched_getcpu();
    if (self->cpu != cpu) self->cpu = cpu;
    /* On one core, spinning only keeps the other side from running. */
    int64_t end = 0;
    for (unsigned looks = 1; !holds(mailbox); relax(), looks++) {
        if (other->cpu == cpu) return false;
        if (looks % LOOKS_PER_CLOCK) continue;
        if (!end) end = now() + SPIN;
        else if (now() > end) return false;
    }
    return true;
}

bool rest_until(Condition *holds, const Mailbox *mailbox, Sleeper *self, enum Rest rest, long nanoseconds) {
    self->rest = rest;
    if (!holds(mailbox)) futex_wait(&self->rest, rest, nanoseconds);
    self->rest = AWAKE;
    self->cpu = sched_getcpu();
    return holds(mailbox);
}

void wake(Sleeper *sleeper, enum Rest from) {
    if (sleeper->rest >= from && atomic_exchange(&sleeper->rest, AWAKE)) futex_wake(&sleeper->rest);
}

void futex_wait(void *word, uint32_t expected, long nanoseconds) {
    struct timespec limit = {.tv_nsec = nanoseconds};
    syscall(SYS_futex, word, FUTEX_WAIT, expected, nanoseconds ? &limit : NULL);
}

void futex_wake(void *word) { syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX); }
