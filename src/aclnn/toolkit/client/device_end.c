/* The device process's end of the channel: the atomics and waits that Python lacks. See server/channel.py. */
#include <errno.h>
#include <semaphore.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "channel.h"

enum { EAGER_ROUNDS = 2, FEW_BYTES = 1024 };
enum { DOZE = 100 * MICROSECOND, ONLY_POSTS = 0, HAS_CLOSED = -1 };

static Channel *channel;
static struct {
    int file, gate;
    sem_t has_begun;
} watch;

/* The client locks the channel's file and maps it. The lock lasts as long as that mapping: until it exits or execs. */
static void *end_with_client(void *unused) {
    int file = watch.file, gate = watch.gate;
    char nothing;
    pthread_mutex_lock(&channel->is_alive);
    sem_post(&watch.has_begun);
    while (read(gate, &nothing, 1) < 0 && errno == EINTR) {}
    while (flock(file, LOCK_EX) && errno == EINTR) {}
    _exit(0);
    return unused;
}

/* Takes the place of any earlier channel. `gate` ends once the client has locked `file`. Gives an errno. */
EXPORTED int aclnn_open_channel(int file, int gate, int kept_mailbox) {
    if (ftruncate(file, sizeof *channel)) return errno;
    void *mapped =
        mmap(channel, sizeof *channel, PROT_READ | PROT_WRITE, MAP_SHARED | (channel ? MAP_FIXED : 0), file, 0);
    if (mapped == MAP_FAILED) return errno;
    channel = mapped;
    channel->epoch = 1;
    if (kept_mailbox >= 0) channel->mailboxes[kept_mailbox].state = CLIENTS_TURN;

    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    watch.file = file, watch.gate = gate;
    sem_init(&watch.has_begun, 0, 0);
    pthread_t watcher;
    int failure = pthread_mutex_init(&channel->is_alive, &attributes);
    if (failure || (failure = pthread_create(&watcher, NULL, end_with_client, NULL))) return failure;
    while (sem_wait(&watch.has_begun)) {}
    return 0;
}

EXPORTED void *aclnn_message(int mailbox) { return channel->messages[mailbox]; }
EXPORTED void *aclnn_staging(void) { return channel->staging; }
EXPORTED uint64_t aclnn_clients_staging(void) { return channel->client_address + (channel->staging - (char *)channel); }
EXPORTED int aclnn_client_pid(void) { return channel->client_pid; }
EXPORTED void aclnn_end_epoch(void) { channel->epoch++; }
EXPORTED void aclnn_note_output(int has_output) { channel->has_output = has_output; }
EXPORTED void aclnn_free_mailbox(int mailbox) { channel->mailboxes[mailbox].state = FREE; }

EXPORTED int aclnn_is_interrupted(int number) {
    channel->mailboxes[number].may_be_interrupted = true;
    return channel->mailboxes[number].is_interrupted;
}

static const Mailbox *unserved(void) {
    for (uint32_t i = 0; i < channel->mailboxes_used; i++)
        if (channel->mailboxes[i].wants_server) return &channel->mailboxes[i];
    return NULL;
}

static bool is_any_unserved(const Mailbox *unused) { return (void)unused, unserved(); }

EXPORTED int aclnn_await_new_mailbox(void) {
    while (!rest_until(is_any_unserved, NULL, &channel->porter, ASLEEP, FOR_GOOD)) {}
    int number = unserved() - channel->mailboxes;
    channel->mailboxes[number].wants_server = false;
    return number;
}

static bool has_message(const Mailbox *mailbox) { return mailbox->state != CLIENTS_TURN; }
static bool has_work(const Mailbox *mailbox) { return has_message(mailbox) || mailbox->posted > channel->tail; }

/* Gives the size of the client's message, ONLY_POSTS or HAS_CLOSED. */
EXPORTED int aclnn_await(int number, int wants_posts) {
    Mailbox *mailbox = &channel->mailboxes[number];
    Condition *is_due = wants_posts ? has_work : has_message;
    /* Where launches trickle in, taking them one by one would keep a core from the client. A request ends the pause. */
    static __thread int rounds;
    if (wants_posts != AFTER_POSTS) rounds = 0;
    else if (rounds < EAGER_ROUNDS) rounds++;
    else if (channel->head - channel->tail < FEW_BYTES) rest_until(has_message, mailbox, &mailbox->device, DOZING, DOZE);
    /* Dozing lets a client on the same core post many launches for one switch. */
    if (!spin_until(is_due, mailbox, &mailbox->device, &mailbox->client) &&
        !(wants_posts == AFTER_POSTS && rest_until(is_due, mailbox, &mailbox->device, DOZING, DOZE)))
        while (!rest_until(is_due, mailbox, &mailbox->device, ASLEEP, FOR_GOOD)) {}
    int state = mailbox->state;
    if (state == DEVICES_TURN) atomic_store_explicit(&mailbox->is_taken, true, memory_order_relaxed);
    return state == DEVICES_TURN ? (int)mailbox->size : state == CLOSED ? HAS_CLOSED : ONLY_POSTS;
}

EXPORTED void aclnn_send(int number, const char *message, int size) {
    Mailbox *mailbox = &channel->mailboxes[number];
    memcpy(channel->messages[number], message, size);
    mailbox->size = size;
    mailbox->state = CLIENTS_TURN;
    wake(&mailbox->client, DOZING);
}

EXPORTED int aclnn_reply_and_await(int number, const char *message, int size) {
    aclnn_send(number, message, size);
    return aclnn_await(number, AFTER_REPLY);
}

/* Moves all that has been posted out of the ring, and gives its size. One thread at a time. */
EXPORTED int aclnn_collect(char *posts) {
    uint64_t tail = channel->tail, size = channel->head - tail, start = tail % RING_BYTES;
    if (!size) return 0;
    uint64_t front = size < RING_BYTES - start ? size : RING_BYTES - start;
    memcpy(posts, channel->ring + start, front);
    memcpy(posts + front, channel->ring, size - front);
    channel->tail = tail + size;
    if (channel->is_room_wanted && atomic_exchange(&channel->is_room_wanted, 0)) futex_wake(&channel->is_room_wanted);
    return size;
}
