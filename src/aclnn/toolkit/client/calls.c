/* The way in and out of every call, and its refusal. */
#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "client.h"

__thread Caller this_caller;
pthread_mutex_t client_lock = PTHREAD_MUTEX_INITIALIZER;

#define LIST_HANDLER(name) name,
static bool (*const handlers[])(Caller *) = {HANDLERS(LIST_HANDLER)};

/* The reason is sent when the handler has returned. Until then a later one may replace it, and keeps the handle. */
bool refuse(Caller *caller, int status, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(caller->refusal.reason, sizeof caller->refusal.reason, format, values);
    va_end(values);
    caller->refusal.status = status;
    return false;
}

bool refuse_for_memory(Caller *caller) { return refuse(caller, ACL_ERROR_BAD_ALLOC, "out of host memory"); }

bool refuse_null(Caller *caller, int status, int place) {
    int length;
    const char *name = parameter_name(caller->entry, place, &length);
    return refuse(caller, status, "%.*s is null", length, name);
}

const char *parameter_name(const AclnnEntry *entry, int place, int *length) {
    const char *end = strpbrk(entry->prototype, ",)"), *name;
    while (place--) end = strpbrk(end + 1, ",)");
    for (name = end; name[-1] != ' ';) name--;
    *length = end - name;
    return name;
}

static uint64_t failure(const AclnnEntry *entry, int status, const char *message) {
    if (entry->gives == GIVES_REAL) return (AclnnWord){.real = NAN}.bits;
    return entry->gives == GIVES_STATUS ? (uint64_t)status : entry->gives == GIVES_MESSAGE ? (uintptr_t)message : 0;
}

static bool handle(Caller *caller) {
    const AclnnEntry *entry = caller->entry;
    int null_status = entry->failure == ACLNN_ERR_INNER ? ACLNN_ERR_PARAM_NULLPTR : ACL_ERROR_INVALID_PARAM;
    for (int place = 0; entry->not_null >> place; place++)
        if (entry->not_null >> place & 1 && !caller->arguments[place]) return refuse_null(caller, null_status, place);
    return handlers[entry->handler](caller);
}

/* The device process keeps each thread's messages, and knows the words for a stale handle. */
bool report_refusal(Caller *caller) {
    int status = caller->refusal.status;
    begin_message(caller, SERVICE_REFUSE);
    append_word(&caller->request, caller->number);
    append(&caller->request, &caller->refusal, offsetof(Refusal, reason) + strlen(caller->refusal.reason));
    request(caller);
    caller->result = status, caller->refusal.status = 0;
    return false;
}

static uint64_t serve(Caller *caller, void *return_address) {
    const AclnnEntry *entry = caller->entry;
    if (!ensure_device()) return failure(entry, entry->failure, why_unusable);
    if (!ensure_mailbox(caller))
        return failure(entry, entry->failure, "aclnn: too many threads use the library at once");
    if (!identify_call(caller, return_address)) return failure(entry, ACL_ERROR_BAD_ALLOC, "aclnn: out of host memory");
    restore_timers(caller);
    if (channel->has_output) request_service(caller, SERVICE_FLUSH, NULL, 0);

    caller->result = 0;
    memset(&caller->refusal, 0, offsetof(Refusal, reason));
    if (handle(caller)) return delay_timers(caller, return_address), caller->result;
    if (caller->refusal.status) report_refusal(caller);
    return failure(entry, caller->result ? (int)caller->result : entry->failure, why_unusable);
}

uint64_t aclnn_call(const AclnnEntry *entry, void *return_address, const uint64_t *arguments) {
    Caller *caller = &this_caller;
    if (caller->is_inside)
        return failure(entry, entry->failure,
                       "aclnn: a signal handler cannot call the library while it interrupts another call");
    caller->is_inside = true;
    int clients_errno = errno;
    caller->entry = entry, caller->arguments = arguments, caller->chip = chosen_chip();
    if (caller->mailbox) await_room(caller, RING_BYTES / 2); /* here, where other threads need not wait with it */

    pthread_mutex_lock(&client_lock);
    uint64_t result = serve(caller, return_address);
    pthread_mutex_unlock(&client_lock);

    errno = clients_errno;
    caller->is_from_python = caller->is_inside = false;
    return result;
}
