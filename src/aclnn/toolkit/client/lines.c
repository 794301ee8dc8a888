/* Finds the Python lines behind a call that comes through a library such as torch_npu. See server/python_lines.py. */
#include "client.h"

typedef struct {
    Node node;
    uint32_t value;
} Entry;

typedef struct {
    Node node; /* its hash is the number */
    const Node *lines;
} Numbered;

/* A line's number, and then its path and function, each as far as its Text is used. */
enum { MOST_PLACES = 2, PLACE_BYTES = sizeof(int32_t) + 2 * sizeof(Text) };

typedef struct {
    size_t size; /* of the places */
    struct {
        uint32_t number, native_number; /* the second stands for the function and its caller in machine code */
        char places[MOST_PLACES * PLACE_BYTES];
    } definition;
} Lines;

static Table roles, numbers, by_number;

static size_t used_size(const Text *text) { return offsetof(Text, bytes) + text->size; }

bool wants_lines(Caller *caller) {
    static enum { UNASKED, NO, YES } answer;
    if (!answer && request_service(caller, SERVICE_WANTS_LINES, NULL, 0)) answer = caller->result ? YES : NO;
    return answer == YES;
}

static enum Role role_of(Caller *caller, const Text *path) {
    size_t size = used_size(path);
    Entry *entry = find(&roles, hash_of(path, size), path, size);
    if (entry) return entry->value;
    if (!request_service(caller, SERVICE_ROLE, path, size)) return ROLE_FRAMEWORK;
    if ((entry = new_node(sizeof *entry, path, size))) entry->value = caller->result, insert(&roles, &entry->node);
    return caller->result;
}

static void add(Lines *lines, const void *bytes, size_t size) {
    memcpy(lines->definition.places + lines->size, bytes, size);
    lines->size += size;
}

/* As `python_site` of observers/origins.py does. Gives whether it came to a line of the user's own. */
static bool add_lines(Caller *caller, Lines *lines, Frame frame) {
    Text path, function;
    do {
        enum Role role = read_path(&frame, &path) ? role_of(caller, &path) : ROLE_FRAMEWORK;
        if (role == ROLE_FRAMEWORK || (role == ROLE_INSTALLED && lines->size)) continue;
        int32_t line = read_line(&frame);
        if (line <= 0 || !read_function(&frame, &function)) continue;
        add(lines, &line, sizeof line), add(lines, &path, used_size(&path)), add(lines, &function, used_size(&function));
        if (role == ROLE_OWN) return true;
    } while (step_out(&frame));
    return false;
}

/* torch_npu's queue runs phase 2 on a thread of its own, for the line that made the executor. */
static bool inherit_lines(Caller *caller, Lines *lines) {
    if (!caller->entry || caller->entry->handler != HANDLER_phase_two) return false;
    const Object *executor = live_object(KIND_EXECUTOR, caller->arguments[2]);
    if (!executor || executor->is_repeatable) return false;
    const Numbered *maker = find(&by_number, executor->made_by, NULL, 0);
    if (maker) add(lines, maker->lines->key + sizeof(uint32_t), maker->lines->key_size - sizeof(uint32_t));
    return maker;
}

static void find_lines(Caller *caller, Lines *lines) {
    Frame frame;
    if (own_frame(&frame) && add_lines(caller, lines, frame)) return;
    if (!lines->size && inherit_lines(caller, lines)) return;
    if (!backward_frame(&frame)) return;
    size_t size = lines->size;
    add_lines(caller, lines, frame);
    if (!still_runs_backward(frame)) lines->size = size;
}

/* Gives a number for the same function as `native_number`, but with these lines; 0 if there are none. */
uint32_t number_with_lines(Caller *caller, uint32_t native_number) {
    if (!can_read_frames()) return 0;
    Lines lines;
    lines.size = 0, lines.definition.native_number = native_number;
    find_lines(caller, &lines);
    if (!lines.size) return 0;

    const void *key = &lines.definition.native_number;
    size_t key_size = sizeof native_number + lines.size;
    Entry *entry = find(&numbers, hash_of(key, key_size), key, key_size);
    if (entry) return entry->value;
    Numbered *index = calloc(1, sizeof *index);
    if (!index || !(entry = new_node(sizeof *entry, key, key_size))) return free(index), 0;
    index->node.hash = lines.definition.number = entry->value = new_call_number();
    index->lines = &entry->node;
    insert(&numbers, &entry->node), insert(&by_number, &index->node);
    post(caller, SERVICE_DEFINE_LINES, &lines.definition, sizeof native_number + key_size);
    return entry->value;
}
