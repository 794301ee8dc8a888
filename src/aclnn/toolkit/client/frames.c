/* Reads a Python thread's frames without the GIL, whose holder may be waiting for the very thread that asks.
 * A thread's own frames stand still while it is in a call. Another's may go at any moment, so the kernel copies those. */
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "client.h"

#pragma GCC visibility push(default)
#define IF_LOADED __attribute__((weak))
IF_LOADED int Py_IsInitialized(void), PyCode_Addr2Line(const void *, int);
IF_LOADED const char *Py_GetVersion(void);
IF_LOADED void *PyGILState_GetThisThreadState(void), *PyType_GetSlot(const void *, int);
IF_LOADED void *PyInterpreterState_Main(void), *PyInterpreterState_ThreadHead(void *);
IF_LOADED extern char PyCode_Type[];
#pragma GCC visibility pop

enum { MOST_FRAMES = 1 << 16, LONGEST_LINE_TABLE = 1 << 24, NONE = -1 };

/* The same in all the versions below. */
enum { TYPE = 8, LENGTH = 16, BYTES_CONTENT = 32, BASIC_SIZE = 32, NEXT_THREAD = 8, SLOT_MEMBERS = 72 };

/* Offsets in CPython's structures, on a machine of 64 bits. */
static const struct Layout {
    int minor_version;
    int thread_frame, c_frame_frame; /* the second, where the first leads to a C frame */
    int previous, code, instruction; /* of a frame; before 3.11 the last is an index */
    int ascii, other_text;
} LAYOUTS[] = {
    {10, 24, NONE, 24, 32, 96, 48, 72}, {11, 56, 8, 48, 32, 56, 48, 72},  {12, 56, 0, 8, 0, 56, 40, 56},
    {13, 72, NONE, 8, 0, 56, 40, 56},   {14, 72, NONE, 8, 0, 56, 40, 56},
}, *layout;

static struct {
    ptrdiff_t path, name, first_line, line_table, instructions;
} code_fields;

static ptrdiff_t code_field(const char *name) {
    const struct {
        const char *name;
        int type;
        ptrdiff_t offset;
        int flags;
        const char *doc;
    } *member = PyType_GetSlot(PyCode_Type, SLOT_MEMBERS);
    while (member->name && strcmp(member->name, name)) member++;
    return member->offset;
}

/* Under the client's lock. */
bool can_read_frames(void) {
    static bool has_looked;
    if (!(PyCode_Addr2Line && PyCode_Type && Py_IsInitialized())) return false;
    if (has_looked) return layout;
    has_looked = true;
    int minor;
    const char *version = Py_GetVersion();
    if (sizeof(void *) != 8 || sscanf(version, "3.%d", &minor) != 1 || strstr(version, "free-threading")) return false;
    if (*(char **)(PyCode_Type + TYPE) == NULL) return false; /* a build that traces references has a longer head */
    for (size_t i = 0; i < sizeof LAYOUTS / sizeof *LAYOUTS; i++)
        if (LAYOUTS[i].minor_version == minor) layout = &LAYOUTS[i];
    if (!layout) return false;
    code_fields.path = code_field("co_filename"), code_fields.name = code_field("co_name");
    code_fields.first_line = code_field("co_firstlineno"), code_fields.line_table = code_field("co_linetable");
    code_fields.instructions = *(ptrdiff_t *)(PyCode_Type + BASIC_SIZE);
    return true;
}

static bool peek(const Frame *frame, void *copy, const char *object, ptrdiff_t offset, size_t size) {
    if (!object) return false;
    if (!frame->is_foreign) return memcpy(copy, object + offset, size);
    struct iovec here = {copy, size}, there = {(void *)(object + offset), size};
    return process_vm_readv(getpid(), &here, 1, &there, 1, 0) == (ssize_t)size;
}

static const char *pointer_in(const Frame *frame, const char *object, ptrdiff_t offset) {
    const char *found;
    return peek(frame, &found, object, offset, sizeof found) ? found : NULL;
}

/* Passes over the frames that the interpreter puts in for itself, which have no code. */
static bool settle_on(Frame *frame, const char *address) {
    for (; address && frame->depth++ < MOST_FRAMES; address = pointer_in(frame, address, layout->previous)) {
        frame->address = address;
        frame->code = (const char *)((uintptr_t)pointer_in(frame, address, layout->code) & ~3); /* 3.14 tags it */
        if (pointer_in(frame, frame->code, TYPE) == PyCode_Type) return true;
    }
    return false;
}

static bool innermost(Frame *frame, const char *thread, bool is_foreign) {
    *frame = (Frame){.is_foreign = is_foreign};
    const char *address = pointer_in(frame, thread, layout->thread_frame);
    return settle_on(frame, layout->c_frame_frame == NONE ? address : pointer_in(frame, address, layout->c_frame_frame));
}

bool own_frame(Frame *frame) { return innermost(frame, PyGILState_GetThisThreadState(), false); }

bool step_out(Frame *frame) { return settle_on(frame, pointer_in(frame, frame->address, layout->previous)); }

static bool read_text(const Frame *frame, ptrdiff_t field, Text *text) {
    const char *string = pointer_in(frame, frame->code, field);
    struct {
        size_t length, hash;
        unsigned interned : 2, width : 3, is_compact : 1, is_ascii : 1;
    } head;
    if (!peek(frame, &head, string, LENGTH, sizeof head) || !head.is_compact) return false;
    if (head.length > sizeof text->bytes || head.length * head.width > sizeof text->bytes) return false;
    text->width = head.width, text->size = head.length * head.width;
    return peek(frame, text->bytes, string, head.is_ascii ? layout->ascii : layout->other_text, text->size);
}

bool read_path(const Frame *frame, Text *path) { return read_text(frame, code_fields.path, path); }
bool read_function(const Frame *frame, Text *name) { return read_text(frame, code_fields.name, name); }

/* Python is given a code object of ours, with a copy of all that it will read. */
static int line_in_copy(const Frame *frame, int offset) {
    const char *table = pointer_in(frame, frame->code, code_fields.line_table);
    size_t size, margin = 64, start = code_fields.instructions + -code_fields.instructions % 8 + margin;
    if (!peek(frame, &size, table, LENGTH, sizeof size) || size > LONGEST_LINE_TABLE) return 0;
    char *code = calloc(1, start + BYTES_CONTENT + size + margin);
    if (!code) return 0;
    memcpy(code + code_fields.line_table, &(char *){code + start}, sizeof(char *));
    bool is_copied = peek(frame, code, frame->code, 0, LENGTH + sizeof size) &&
                     peek(frame, code + code_fields.first_line, frame->code, code_fields.first_line, sizeof(int)) &&
                     peek(frame, code + start, table, 0, BYTES_CONTENT + size);
    int line = is_copied && !memcmp(code + start + LENGTH, &size, sizeof size) ? PyCode_Addr2Line(code, offset) : 0;
    free(code);
    return line;
}

/* Not positive if it has none. */
int read_line(const Frame *frame) {
    int index;
    ptrdiff_t offset;
    if (layout->minor_version == 10)
        offset = peek(frame, &index, frame->address, layout->instruction, sizeof index) ? 2 * (ptrdiff_t)index : NONE;
    else offset = pointer_in(frame, frame->address, layout->instruction) - (frame->code + code_fields.instructions);
    if (offset < 0 || offset > INT32_MAX) return 0;
    return frame->is_foreign ? line_in_copy(frame, offset) : PyCode_Addr2Line(frame->code, offset);
}

/* PyTorch's function that hands the graph to autograd's threads, and waits for them. */
static bool runs_backward(const Frame *frame) {
    static const char NAME[] = "_engine_run_backward", *known_code;
    Text name;
    if (!known_code && read_function(frame, &name) && name.size == strlen(NAME) && !memcmp(name.bytes, NAME, name.size))
        known_code = frame->code;
    return frame->code == known_code;
}

/* On one of autograd's threads: the frame that it works for. None if several wait, since any of them might be it. */
bool backward_frame(Frame *found) {
    char name[16] = "";
    if (prctl(PR_GET_NAME, name) || strncmp(name, "pt_autograd_", strlen("pt_autograd_"))) return false;
    void *interpreter = PyInterpreterState_Main();
    const char *thread = interpreter ? PyInterpreterState_ThreadHead(interpreter) : NULL;
    Frame frame = {.is_foreign = true};
    int waiting = 0;
    for (int threads = 0; thread; thread = pointer_in(&frame, thread, NEXT_THREAD)) {
        if (++threads > MOST_FRAMES) return false;
        if (thread == PyGILState_GetThisThreadState()) continue;
        for (bool has_more = innermost(&frame, thread, true); has_more; has_more = step_out(&frame))
            if (runs_backward(&frame)) *found = frame, waiting++;
    }
    return waiting == 1;
}

/* Whether what was read through the result of `backward_frame` still holds. */
bool still_runs_backward(Frame frame) { return settle_on(&frame, frame.address) && runs_backward(&frame); }
