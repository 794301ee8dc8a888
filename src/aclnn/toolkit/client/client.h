/* What the files of the client share. docs/device-process.md describes the whole. */
#pragma once
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "channel.h"

/* containers.c */
typedef struct {
    char *bytes;
    size_t size, room;
    bool is_short; /* memory ran out, so something is missing */
} Buffer;

void append(Buffer *buffer, const void *bytes, size_t size);
static inline void append_word(Buffer *buffer, uint64_t word) { append(buffer, &word, sizeof word); }
static inline void empty(Buffer *buffer) { buffer->size = 0, buffer->is_short = false; }

/* The front of whatever a table holds. Without a key, the hash alone tells it from the others. */
typedef struct Node {
    struct Node *next;
    uint64_t hash;
    const char *key;
    size_t key_size;
} Node;

typedef struct {
    Node **buckets, *only_bucket;
    size_t mask, count;
} Table;

uint64_t hash_of(const void *key, size_t size);
void *new_node(size_t size, const void *key, size_t key_size); /* zeroed, with a copy of the key behind it */
void *find(Table *table, uint64_t hash, const void *key, size_t key_size);
void insert(Table *table, Node *node);
void take_out(Table *table, Node *node);
Node **bucket_at(Table *table, size_t number);

/* calls.c */
enum { MEMOS = 64, MOST_STEADY_ARGUMENTS = 3, MOST_STEADY_STORES = 2 };

typedef struct {
    void *address;
    uint64_t value;
    int size, place; /* of the argument that points there */
} Store;

/* An answer that holds until the epoch ends. */
typedef struct {
    uint64_t key[2 + MOST_STEADY_ARGUMENTS], epoch, result;
    Store stores[MOST_STEADY_STORES];
    int store_count;
} Memo;

/* As server/services.py reads it. */
typedef struct {
    int32_t status, kind; /* the kind of handle that was expected, if `is_stale` */
    uint32_t is_stale, was_given, made_by, ended_by;
    uint64_t handle, plan, slot;
    char reason[256]; /* with {handle} for what is wrong with the handle, and {slot} for that slot's name */
} Refusal;

/* A thread of the client, and the call that it is in. */
typedef struct {
    volatile bool is_inside; /* a call that finds this set comes from a signal handler */
    Mailbox *mailbox;
    Buffer request, answer, handles, message;
    Memo memos[MEMOS];

    const AclnnEntry *entry;
    const uint64_t *arguments;
    uint32_t number, chip; /* the number stands for the function and the place that called it */
    bool is_from_python, keeps_lock;
    bool is_on_time; /* its timers; see polling.c */
    int patience; /* how many times to wait for the device process; 0 for no limit */
    uint64_t result;
    Store stores[MOST_STEADY_STORES]; /* the first that the reply has made */
    int store_count;
    Refusal refusal;
} Caller;

extern __thread Caller this_caller;
extern pthread_mutex_t client_lock; /* held throughout a call, except while it waits for a reply */

/* A handler sets the caller's result, and gives whether it succeeded. */
#define DECLARE_HANDLER(name) bool name(Caller *caller);
HANDLERS(DECLARE_HANDLER)

#define POINTER(place) ((void *)(uintptr_t)caller->arguments[place])

bool refuse(Caller *caller, int status, const char *format, ...) __attribute__((format(printf, 3, 4)));
bool refuse_for_memory(Caller *caller);
bool report_refusal(Caller *caller);
bool refuse_null(Caller *caller, int status, int place);
const char *parameter_name(const AclnnEntry *entry, int place, int *length);

/* forwarding.c */
bool encode_arguments(Caller *caller, int count);
Memo *find_memo(Caller *caller, const uint64_t key[2 + MOST_STEADY_ARGUMENTS], bool *holds);

/* mail.c */
extern Channel *channel;
Mailbox *claim_mailbox(bool wants_server);
void close_mailbox(Mailbox *mailbox);
bool ensure_mailbox(Caller *caller);
void keep_mailbox(Caller *caller, Mailbox *mailbox);
void begin_message(Caller *caller, uint32_t number);
bool request(Caller *caller);
bool request_service(Caller *caller, enum Service service, const void *details, size_t size);
bool exchange(Caller *caller, const void *message, size_t size);
bool await_reply(Caller *caller);
void await_room(Caller *caller, size_t size);
void post(Caller *caller, uint32_t number, const void *details, size_t size);

/* orders.c */
uint64_t obey(Caller *caller, const char *orders, const char *end);
int open_and_lock(const char *path);
bool map_shared(int file, uint64_t address, uint64_t size, uint64_t offset);

/* start.c */
extern char why_unusable[8192];
bool ensure_device(void);
bool is_device_alive(void);
bool adopt_channel(int file);
bool give_up(const char *what, const char *detail, const char *remedy);

/* life.c */
void watch_exit(void);
void finish_queued_work(void);
void watch_faults(void);

/* sites.c */
bool identify_call(Caller *caller, void *return_address);
void describe_place(Buffer *place, const AclnnEntry *entry, bool is_python, uint64_t line_or_offset, const char *path,
                    const char *function);
uint32_t new_call_number(void);

/* lines.c */
bool wants_lines(Caller *caller);
uint32_t number_with_lines(Caller *caller, uint32_t native_number);

/* polling.c */
void delay_timers(Caller *caller, void *return_address);
void restore_timers(Caller *caller);

/* guards.c */
void protect_pages(uintptr_t address, size_t size, int protection);

/* frames.c */
typedef struct {
    const char *address, *code;
    int depth;
    bool is_foreign; /* of another thread */
} Frame;

typedef struct {
    uint16_t width, size; /* of a character and of all, in bytes */
    char bytes[2048];
} Text;

bool can_read_frames(void);
bool own_frame(Frame *frame), backward_frame(Frame *frame), still_runs_backward(Frame frame), step_out(Frame *frame);
bool read_path(const Frame *frame, Text *path), read_function(const Frame *frame, Text *name);
int read_line(const Frame *frame);

/* python.c */
uint32_t chosen_chip(void);
bool ask_python(Caller *caller);
bool has_python_raised(void);

/* handles.c */
typedef struct {
    Node node; /* its hash is the handle */
    uint32_t made_by;
    size_t size;
    int64_t *content;
    uint64_t address; /* of a tensor's storage */
    struct Plan *plan; /* of an executor, whose content is its tensors' handles */
    bool is_repeatable;
} Object;

Object *new_object(Caller *caller, enum Kind kind, const void *content, size_t size);
Object *find_object(Caller *caller, enum Kind kind, uint64_t handle);
Object *live_object(enum Kind kind, uint64_t handle);
bool replace_content(Object *object, const void *content, size_t size);
void end_object(Caller *caller, enum Kind kind, Object *object);
void list_leaks(Buffer *leaks);
void leave_objects_to_parent(void);

/* descriptors.c */
bool replace_layout(Caller *caller, Object *tensor, const void *layout, size_t size);

/* plan_cache.c */
typedef struct Plan {
    Node node;
    uint64_t id, workspace_size, weight, last_call;
    int operator;
    bool waits; /* its phase 2 has to wait for the results */
    bool is_forgotten; /* its last launch has told the device process so */
    size_t users;
} Plan;

Plan *cached_plan(const Buffer *key);
void consider_caching(Caller *caller, Plan *plan);
void release_plan(Caller *caller, Plan *plan);
