/* aclrtProcessReport: runs one callback on the calling thread. See api/callbacks.py. */
#include "client.h"

static bool report(Caller *caller, bool has_returned) {
    begin_message(caller, caller->number);
    append(&caller->request, (uint64_t[]){(uint64_t)pthread_self(), caller->arguments[0], has_returned},
           3 * sizeof(uint64_t));
    return request(caller);
}

bool process_report(Caller *caller) {
    if (!report(caller, false)) return false;
    struct {
        void (*function)(void *), *argument;
    } due;
    memcpy(&due, caller->answer.bytes, sizeof due);

    /* The callback may make calls of its own. */
    const AclnnEntry *entry = caller->entry;
    const uint64_t *arguments = caller->arguments;
    uint32_t number = caller->number;
    caller->is_inside = false;
    pthread_mutex_unlock(&client_lock);
    due.function(due.argument);
    pthread_mutex_lock(&client_lock);
    caller->is_inside = true;
    caller->entry = entry, caller->arguments = arguments, caller->number = number, caller->result = 0;
    return report(caller, true);
}
