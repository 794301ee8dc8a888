/* The answers of phase 1, by all that it was asked. The device process keeps a plan for as long as it is held here. */
#include "client.h"

enum { MOST_WEIGHT = 128 << 20, SIGHTING_BITS = 1 << 21, MOST_SIGHTINGS = 1 << 16 };
enum { MOST_IDLE_CALLS = 1 << 16, BUCKETS_SWEPT = 16 };

static Table plans;
static uint64_t total_weight, calls;

Plan *cached_plan(const Buffer *key) {
    Plan *plan = find(&plans, hash_of(key->bytes, key->size), key->bytes, key->size);
    calls++;
    if (plan) plan->last_call = calls;
    return plan;
}

void release_plan(Caller *caller, Plan *plan) {
    if (--plan->users) return;
    if (!plan->is_forgotten) post(caller, SERVICE_FORGET, &plan->id, sizeof plan->id);
    free(plan);
}

/* A Bloom filter, so that a loop's ever new learning rate or length takes no room from the calls that do repeat. */
static bool was_seen(uint64_t hash) {
    static uint8_t bits[SIGHTING_BITS / 8];
    static int sightings;
    bool is_known = true;
    for (int probe = 0; probe < 3; probe++, hash /= SIGHTING_BITS) {
        uint8_t *byte = &bits[hash % SIGHTING_BITS / 8], bit = 1 << hash % 8;
        is_known &= !!(*byte & bit);
        *byte |= bit;
    }
    if (!is_known && ++sightings > MOST_SIGHTINGS) sightings = 0, memset(bits, 0, sizeof bits);
    return is_known;
}

static void drop(Caller *caller, Plan *plan) {
    take_out(&plans, &plan->node);
    total_weight -= plan->weight;
    release_plan(caller, plan);
}

/* An optimiser's scalars repeat within a step and never after it. They would fill the cache in the end. */
static void drop_some_idle(Caller *caller) {
    static size_t hand;
    for (int swept = 0; swept < BUCKETS_SWEPT; swept++)
        for (Node *node = *bucket_at(&plans, hand++), *next; node; node = next) {
            next = node->next;
            if (calls - ((Plan *)node)->last_call > MOST_IDLE_CALLS) drop(caller, (Plan *)node);
        }
}

/* Any one, since a loop that is a little too long for the cache would always need the oldest next. */
static void evict(Caller *caller) {
    static uint64_t draws;
    draws++;
    size_t bucket = hash_of(&draws, sizeof draws);
    while (!*bucket_at(&plans, bucket)) bucket++;
    drop(caller, (Plan *)*bucket_at(&plans, bucket));
}

void consider_caching(Caller *caller, Plan *plan) {
    const Node *node = &plan->node;
    if (!plan->weight || plan->weight > MOST_WEIGHT / 8 || !was_seen(node->hash)) return;
    if (find(&plans, node->hash, node->key, node->key_size)) return; /* another thread was quicker */
    drop_some_idle(caller);
    for (total_weight += plan->weight; total_weight > MOST_WEIGHT;) evict(caller);
    plan->users++, plan->last_call = calls;
    insert(&plans, &plan->node);
}
