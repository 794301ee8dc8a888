/* The memory that a client shares with its device process, and how either waits for the other. */
#pragma once
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "stubs.h"

#define OWN_LINE _Alignas(64)

enum Rest { AWAKE, DOZING, ASLEEP }; /* whoever dozes wakes soon anyway, so a post does not wake it */
enum { FREE, CLIENTS_TURN, DEVICES_TURN, CLOSED };

typedef struct {
    _Atomic uint32_t rest;
    _Atomic int cpu; /* where its thread was last seen */
} Sleeper;

/* Each of the client's threads has one, and a thread of the device process to serve it. */
typedef struct {
    OWN_LINE _Atomic uint32_t state;
    uint32_t size; /* of the message */
    _Atomic bool wants_server;
    _Atomic bool is_taken; /* its server has begun with the message */
    _Atomic bool may_be_interrupted, is_interrupted; /* while its server waits for a stream, and holds no lock */
    Sleeper client, device;
    _Atomic uint64_t posted; /* the ring has to be served up to here */
} Mailbox;

typedef struct {
    OWN_LINE _Atomic uint64_t epoch; /* steady answers hold while this stays */
    _Atomic bool has_output;
    _Atomic uint32_t mailboxes_used;
    uint64_t client_address, client_pid;
    Sleeper porter; /* starts a server for each new mailbox */
    OWN_LINE pthread_mutex_t is_alive; /* robust, so the kernel lets go of it when the device process dies */
    OWN_LINE _Atomic uint64_t head;
    OWN_LINE _Atomic uint64_t tail;
    _Atomic uint32_t is_room_wanted;
    Mailbox mailboxes[MAILBOXES];
    _Alignas(4096) char ring[RING_BYTES];
    char staging[STAGING_BYTES];
    char messages[MAILBOXES][MESSAGE_BYTES];
} Channel;

typedef bool Condition(const Mailbox *mailbox);

enum { FOR_GOOD = 0, MICROSECOND = 1000, MILLISECOND = 1000 * MICROSECOND };

/* All of these are safe in a signal handler. */
bool spin_until(Condition *holds, const Mailbox *mailbox, Sleeper *self, const Sleeper *other);
bool rest_until(Condition *holds, const Mailbox *mailbox, Sleeper *self, enum Rest rest, long nanoseconds);
void wake(Sleeper *sleeper, enum Rest from);
void futex_wait(void *word, uint32_t expected, long nanoseconds);
void futex_wake(void *word);
