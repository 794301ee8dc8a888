/* The client's end of the channel: requests through a thread's mailbox, and posts through the ring of all threads. */
#include "client.h"

enum { PATIENCE = 100 * MILLISECOND }; /* between looks at whether the device process still lives */
enum { MOST_SPINS = 4 };

typedef struct {
    uint32_t chip_or_size, number; /* a request has the chip, and a post its size */
} Heading;

typedef struct {
    uint64_t result;
    uint64_t outcome;
} Reply;

Channel *channel;
static pthread_key_t thread_end;

EXPORTED __attribute__((weak)) void __tsan_acquire(void *), __tsan_release(void *);

/* A client's ThreadSanitizer cannot see the order that the device process gives to its threads. */
static void note_order(void) {
    if (__tsan_acquire && __tsan_release) __tsan_acquire(&channel), __tsan_release(&channel);
}

Mailbox *claim_mailbox(bool wants_server) {
    for (uint32_t i = 0; i < MAILBOXES; i++) {
        Mailbox *mailbox = &channel->mailboxes[i];
        uint32_t expected = FREE;
        if (!atomic_compare_exchange_strong(&mailbox->state, &expected, wants_server ? CLIENTS_TURN : DEVICES_TURN))
            continue;
        for (uint32_t used = channel->mailboxes_used; used <= i;)
            atomic_compare_exchange_weak(&channel->mailboxes_used, &used, i + 1);
        note_order();
        mailbox->wants_server = wants_server;
        if (wants_server) wake(&channel->porter, DOZING);
        return mailbox;
    }
    return NULL;
}

void close_mailbox(Mailbox *mailbox) {
    mailbox->state = CLOSED;
    wake(&mailbox->device, DOZING);
}

static void end_thread(void *ending) {
    Caller *caller = ending;
    if (caller->mailbox) close_mailbox(caller->mailbox);
    free(caller->request.bytes), free(caller->answer.bytes), free(caller->handles.bytes), free(caller->message.bytes);
    memset(caller, 0, sizeof *caller); /* a later destructor may call again */
}

static void watch_threads(void) { pthread_key_create(&thread_end, end_thread); }

void keep_mailbox(Caller *caller, Mailbox *mailbox) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_threads);
    pthread_setspecific(thread_end, caller);
    caller->mailbox = mailbox;
}

bool ensure_mailbox(Caller *caller) {
    if (!caller->mailbox) keep_mailbox(caller, claim_mailbox(true));
    return caller->mailbox;
}

static char *message_of(const Mailbox *mailbox) { return channel->messages[mailbox - channel->mailboxes]; }

static void send(Mailbox *mailbox, const void *message, size_t size) {
    memcpy(message_of(mailbox), message, size);
    mailbox->size = size;
    atomic_store_explicit(&mailbox->is_taken, false, memory_order_relaxed);
    note_order();
    mailbox->state = DEVICES_TURN;
    wake(&mailbox->device, DOZING);
}

static bool is_answered(const Mailbox *mailbox) { return mailbox->state == CLIENTS_TURN; }

static bool await_turn(Caller *caller) {
    Mailbox *mailbox = caller->mailbox;
    /* A plan from a template is nearly done by then, and its server leaves the other cores free. */
    bool is_planning = caller->entry && caller->entry->handler == HANDLER_phase_one;
    for (int spins = 0; !spins || (is_planning && mailbox->is_taken && spins < MOST_SPINS); spins++)
        if (spin_until(is_answered, mailbox, &mailbox->client, &mailbox->device)) return true;
    for (int round = 1; !rest_until(is_answered, mailbox, &mailbox->client, ASLEEP, PATIENCE); round++) {
        if (!is_device_alive() || round == caller->patience) return false;
        if (caller->is_from_python && atomic_exchange(&mailbox->may_be_interrupted, false) && has_python_raised())
            caller->is_from_python = false, mailbox->is_interrupted = true;
    }
    return true;
}

/* Obeys the device process until it has answered. Gives whether the call succeeded. */
bool await_reply(Caller *caller) {
    Mailbox *mailbox = caller->mailbox;
    empty(&caller->answer);
    caller->result = caller->store_count = 0;
    while (await_turn(caller)) {
        note_order();
        const char *message = message_of(mailbox);
        Reply reply;
        memcpy(&reply, message, sizeof reply);
        uint64_t found = obey(caller, message + sizeof reply, message + mailbox->size);
        if (reply.outcome != OUTCOME_UNFINISHED) {
            if (mailbox->may_be_interrupted | mailbox->is_interrupted)
                mailbox->may_be_interrupted = mailbox->is_interrupted = false;
            caller->result = reply.result;
            note_order();
            return caller->answer.is_short ? refuse_for_memory(caller) : reply.outcome == OUTCOME_SUCCEEDED;
        }
        send(mailbox, &found, sizeof found);
    }
    return false;
}

/* Takes no lock. */
bool exchange(Caller *caller, const void *message, size_t size) {
    struct {
        Heading heading;
        uint64_t address, size;
    } fetch = {{caller->chip, SERVICE_FETCH}, (uintptr_t)message, size};
    if (size > MESSAGE_BYTES) send(caller->mailbox, &fetch, sizeof fetch);
    else send(caller->mailbox, message, size);
    return await_reply(caller);
}

void begin_message(Caller *caller, uint32_t number) {
    empty(&caller->request);
    append(&caller->request, &(Heading){caller->chip, number}, sizeof(Heading));
}

/* Other threads go on meanwhile, so whatever the caller has looked up may be gone afterwards. */
bool request(Caller *caller) {
    if (caller->request.is_short) return refuse_for_memory(caller);
    if (!caller->keeps_lock) pthread_mutex_unlock(&client_lock);
    bool has_succeeded = exchange(caller, caller->request.bytes, caller->request.size);
    if (!caller->keeps_lock) pthread_mutex_lock(&client_lock);
    return has_succeeded;
}

bool request_service(Caller *caller, enum Service service, const void *details, size_t size) {
    begin_message(caller, service);
    append(&caller->request, details, size);
    return request(caller);
}

static bool has_room(size_t size) {
    uint64_t tail = channel->tail; /* first, so that it cannot have passed the head */
    return channel->head - tail + size <= RING_BYTES;
}

void await_room(Caller *caller, size_t size) {
    while (!has_room(size) && is_device_alive()) {
        caller->mailbox->posted = channel->head;
        wake(&caller->mailbox->device, DOZING);
        channel->is_room_wanted = 1;
        if (!has_room(size)) futex_wait(&channel->is_room_wanted, 1, PATIENCE);
    }
}

static uint64_t put(uint64_t place, const void *bytes, size_t size) {
    size_t start = place % RING_BYTES, front = size < RING_BYTES - start ? size : RING_BYTES - start;
    memcpy(channel->ring + start, bytes, front);
    memcpy(channel->ring, (const char *)bytes + front, size - front);
    return place + size;
}

/* Of at most MESSAGE_BYTES. It is served before any later request, from whichever thread. */
void post(Caller *caller, uint32_t number, const void *details, size_t size) {
    Heading heading = {sizeof heading + size, number};
    await_room(caller, heading.chip_or_size);
    uint64_t head = put(put(channel->head, &heading, sizeof heading), details, size);
    channel->head = head;
    caller->mailbox->posted = head;
    wake(&caller->mailbox->device, ASLEEP);
}
