/* The numbers that stand for descriptors and executors. None is given out twice, and none is a valid address. */
#include "client.h"

enum { MOST_ENDED = 1024 };

static Table objects;
static struct {
    uint64_t made, inherited, ended_count;
    struct {
        uint64_t handle;
        uint32_t made_by, ended_by;
    } ended[MOST_ENDED];
} kinds[KINDS];

static uint64_t serial_of(enum Kind kind, uint64_t handle) { return (handle - FIRST_HANDLES[kind]) / HANDLE_STEP; }

static bool was_given(enum Kind kind, uint64_t handle) {
    return handle % HANDLE_STEP == 0 && serial_of(kind, handle) < kinds[kind].made;
}

/* Its handle becomes the caller's result. */
Object *new_object(Caller *caller, enum Kind kind, const void *content, size_t size) {
    Object *object = malloc(sizeof *object + size);
    if (!object) return refuse_for_memory(caller), NULL;
    caller->result = FIRST_HANDLES[kind] + HANDLE_STEP * kinds[kind].made++;
    *object =
        (Object){.node.hash = caller->result, .made_by = caller->number, .size = size, .content = (void *)(object + 1)};
    if (size) memcpy(object->content, content, size);
    insert(&objects, &object->node);
    return object;
}

static void free_content(Object *object) {
    if (object->content != (void *)(object + 1)) free(object->content);
}

bool replace_content(Object *object, const void *content, size_t size) {
    void *room = size > object->size ? malloc(size) : object->content;
    if (!room) return false;
    if (room != object->content) free_content(object);
    object->content = memcpy(room, content, size), object->size = size;
    return true;
}

Object *live_object(enum Kind kind, uint64_t handle) {
    return was_given(kind, handle) ? find(&objects, handle, NULL, 0) : NULL;
}

/* Refuses the call if there is none. */
Object *find_object(Caller *caller, enum Kind kind, uint64_t handle) {
    Object *object = live_object(kind, handle);
    if (object) return object;
    Refusal *refusal = &caller->refusal;
    *refusal = (Refusal){.is_stale = true, .kind = kind, .handle = handle, .was_given = was_given(kind, handle)};
    for (int i = 0; i < MOST_ENDED; i++)
        if (kinds[kind].ended[i].handle == handle)
            refusal->made_by = kinds[kind].ended[i].made_by, refusal->ended_by = kinds[kind].ended[i].ended_by;
    return refuse(caller, handle ? ACLNN_ERR_PARAM_INVALID : ACLNN_ERR_PARAM_NULLPTR, "{handle}"), NULL;
}

void end_object(Caller *caller, enum Kind kind, Object *object) {
    __auto_type ended = &kinds[kind].ended[kinds[kind].ended_count++ % MOST_ENDED];
    ended->handle = object->node.hash, ended->made_by = object->made_by, ended->ended_by = caller->number;
    take_out(&objects, &object->node);
    free_content(object);
    free(object);
}

/* The kind and the maker of each. */
void list_leaks(Buffer *leaks) {
    for (size_t i = 0; i <= objects.mask; i++)
        for (Node *node = *bucket_at(&objects, i); node; node = node->next)
            for (uint32_t kind = 0; kind < KINDS; kind++)
                if (was_given(kind, node->hash) && serial_of(kind, node->hash) >= kinds[kind].inherited)
                    append(leaks, (uint32_t[]){kind, ((Object *)node)->made_by}, 2 * sizeof kind);
}

void leave_objects_to_parent(void) {
    for (int kind = 0; kind < KINDS; kind++) kinds[kind].inherited = kinds[kind].made;
}
