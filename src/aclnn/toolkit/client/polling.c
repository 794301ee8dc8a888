/* Calms a thread of torch_npu's that polls with the shortest sleep there is, and so takes a quarter of a core.
 *
 * A thread inherits how late its timers may be. torch_npu makes streams in pairs, and starts that thread once it has
 * set up a device's first. Any thread that calls these libraries gets its timers back; that one never calls. */
#include <dlfcn.h>
#include <sys/prctl.h>

#include "client.h"

static const unsigned long LATE = MILLISECOND + 1;
static unsigned long usual; /* 0 until a thread has been made late */

void delay_timers(Caller *caller, void *return_address) {
    static unsigned streams;
    const AclnnEntry *entry = caller->entry;
    if (entry->handler != HANDLER_forward || !strstr(entry->prototype, " aclrtSetStreamFailureMode(")) return;
    Dl_info from;
    if (!dladdr(return_address, &from) || !strstr(from.dli_fname, "libtorch_npu") || streams++ % 2) return;
    int slack = prctl(PR_GET_TIMERSLACK);
    if (slack > 0 && (unsigned long)slack < LATE && !prctl(PR_SET_TIMERSLACK, LATE))
        usual = slack, caller->is_on_time = false;
}

void restore_timers(Caller *caller) {
    if (!caller->is_on_time && usual && (unsigned long)prctl(PR_GET_TIMERSLACK) == LATE)
        prctl(PR_SET_TIMERSLACK, usual);
    caller->is_on_time = true;
}
