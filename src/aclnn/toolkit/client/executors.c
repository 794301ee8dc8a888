/* Both phases of every operator, and what can be done to an executor between them. See api/operators.py. */
#include <inttypes.h>

#include "client.h"

typedef struct {
    uint64_t workspace_size, weight, waits;
} Planned;

/* The end of an answer gives some of the caller's tensors a new layout. */
static bool relabel(Caller *caller, size_t start) {
    const uint64_t *handles = (const void *)caller->handles.bytes;
    struct {
        uint64_t slot, size;
    } change;
    for (size_t at = start; at < caller->answer.size; at += sizeof change + change.size) {
        memcpy(&change, caller->answer.bytes + at, sizeof change);
        Object *tensor = find_object(caller, KIND_TENSOR, handles[change.slot]);
        if (!tensor || !replace_layout(caller, tensor, caller->answer.bytes + at + sizeof change, change.size))
            return false;
    }
    return true;
}

/* The request so far is the plan's key. The caller gets one use of the plan. */
static Plan *new_plan(Caller *caller) {
    static uint64_t last_id;
    Plan *plan = new_node(sizeof *plan, caller->request.bytes, caller->request.size);
    if (!plan) return refuse_for_memory(caller), NULL;
    plan->id = ++last_id, plan->operator = caller->entry->detail, plan->users = 1;
    memcpy(caller->request.bytes + sizeof caller->chip, &caller->number, sizeof caller->number);
    append_word(&caller->request, plan->id);
    if (!request(caller)) return free(plan), NULL;

    Planned planned;
    memcpy(&planned, caller->answer.bytes, sizeof planned);
    plan->workspace_size = planned.workspace_size, plan->weight = planned.weight, plan->waits = planned.waits;
    if (!relabel(caller, sizeof planned)) return release_plan(caller, plan), NULL;
    consider_caching(caller, plan);
    return plan;
}

bool phase_one(Caller *caller) {
    int count = strlen(caller->entry->letters) - 2;
    uint64_t *workspace_size = POINTER(count), *executor_handle = POINTER(count + 1);
    if (!workspace_size || !executor_handle)
        return refuse(caller, ACLNN_ERR_PARAM_NULLPTR, "workspaceSize or executor is null");
    begin_message(caller, caller->entry->detail);
    if (!encode_arguments(caller, count)) return false;
    Plan *plan = cached_plan(&caller->request);
    if (plan) plan->users++;
    else if (!(plan = new_plan(caller))) return false;

    Object *executor = new_object(caller, KIND_EXECUTOR, caller->handles.bytes, caller->handles.size);
    if (!executor) return release_plan(caller, plan), false;
    executor->plan = plan;
    *workspace_size = plan->workspace_size, *executor_handle = caller->result;
    caller->result = 0;
    return true;
}

/* An executor refers to the caller's descriptors, and reads their addresses anew each time. */
static bool append_addresses(Caller *caller, const Plan *plan) {
    if (caller->handles.is_short) return refuse_for_memory(caller);
    const uint64_t *handles = (const void *)caller->handles.bytes;
    for (size_t slot = 0; slot < caller->handles.size / sizeof *handles; slot++) {
        const Object *tensor = find_object(caller, KIND_TENSOR, handles[slot]);
        if (!tensor) {
            caller->refusal.plan = plan->id, caller->refusal.slot = slot;
            refuse(caller, ACLNN_ERR_PARAM_INVALID, "{slot}: {handle}; descriptors must last until phase 2 returns");
            return report_refusal(caller); /* now, while the plan is held */
        }
        append_word(&caller->request, tensor->address);
    }
    return !caller->request.is_short || refuse_for_memory(caller);
}

/* It is only posted if nothing can refuse it: the stream has taken a launch from this thread in this epoch. */
static bool launch(Caller *caller, Plan *plan) {
    uint64_t workspace = caller->arguments[0], workspace_size = caller->arguments[1], epoch = channel->epoch;
    bool is_known;
    Memo *stream = find_memo(caller, (uint64_t[2 + MOST_STEADY_ARGUMENTS]){0, 0, caller->arguments[3]}, &is_known);
    bool is_sound = plan->operator == caller->entry->detail && workspace_size >= plan->workspace_size &&
                    (workspace || !workspace_size);
    if (is_known && is_sound && !plan->waits && caller->request.size <= MESSAGE_BYTES) {
        uint64_t *words = (uint64_t *)caller->request.bytes + 1;
        plan->is_forgotten = plan->users == 1;
        words[1] = stream->result, words[3] = plan->is_forgotten; /* in place of the size */
        post(caller, caller->number, words, caller->request.size - sizeof *words);
        return true;
    }
    if (!request(caller)) return false;
    memcpy(&stream->result, caller->answer.bytes, sizeof stream->result);
    stream->epoch = stream->result ? epoch : 0;
    return relabel(caller, sizeof stream->result);
}

bool phase_two(Caller *caller) {
    uint64_t workspace = caller->arguments[0], workspace_size = caller->arguments[1], handle = caller->arguments[2];
    Object *executor = find_object(caller, KIND_EXECUTOR, handle);
    if (!executor) return false;
    Plan *plan = executor->plan;
    empty(&caller->handles);
    append(&caller->handles, executor->content, executor->size);
    if (!executor->is_repeatable || (workspace_size && !workspace)) end_object(caller, KIND_EXECUTOR, executor);
    else plan->users++;

    begin_message(caller, caller->number);
    append(&caller->request, (uint64_t[]){plan->id, caller->arguments[3], workspace, workspace_size},
           4 * sizeof(uint64_t));
    bool has_launched = append_addresses(caller, plan) && launch(caller, plan);
    release_plan(caller, plan);
    return has_launched;
}

static Object *find_given(Caller *caller, enum Kind kind, int place) {
    if (!caller->arguments[place]) return refuse_null(caller, ACLNN_ERR_INNER_NULLPTR, place), NULL;
    return find_object(caller, kind, caller->arguments[place]);
}

bool set_repeatable(Caller *caller) {
    Object *executor = find_given(caller, KIND_EXECUTOR, 0);
    if (!executor) return false;
    Plan *plan = executor->plan;
    plan->users++;
    empty(&caller->handles);
    append(&caller->handles, executor->content, executor->size);
    begin_message(caller, caller->number);
    append_word(&caller->request, plan->id);
    bool can_repeat =
        append_addresses(caller, plan) && request(caller) && (executor = find_given(caller, KIND_EXECUTOR, 0));
    if (can_repeat) executor->is_repeatable = true;
    release_plan(caller, plan);
    return can_repeat;
}

bool destroy_executor(Caller *caller) {
    Object *executor = find_given(caller, KIND_EXECUTOR, 0);
    if (!executor) return false;
    release_plan(caller, executor->plan);
    end_object(caller, KIND_EXECUTOR, executor);
    return true;
}

/* As in CANN, the index is ignored, and the address changes before the executor is checked. */
static bool point(Caller *caller, uint64_t handle, uint64_t address) {
    if (!handle) return refuse(caller, ACLNN_ERR_INNER_NULLPTR, "tensor is null");
    Object *tensor = find_object(caller, KIND_TENSOR, handle);
    if (tensor) tensor->address = address;
    return tensor && find_given(caller, KIND_EXECUTOR, 0);
}

bool rebind(Caller *caller) { return point(caller, caller->arguments[2], caller->arguments[3]); }

bool rebind_in_list(Caller *caller) {
    const Object *list = find_given(caller, KIND_TENSOR_LIST, 3);
    if (!list) return false;
    uint64_t place = caller->arguments[2], length = list->size / sizeof *list->content;
    if (place >= length)
        return refuse(caller, ACLNN_ERR_PARAM_INVALID,
                      "relativeIndex is %" PRIu64 ", but the list has %" PRIu64 " tensors", place, length);
    return point(caller, list->content[place], caller->arguments[4]);
}
