/* The answers of phase 1, by all that it was asked. The device process keeps a plan for as long as it is held here. */
#include "client.h"

enum { MOST_WEIGHT = 128 << 20, SIGHTING_BITS = 1 << 21, MOST_SIGHTINGS = 1 << 16 };

static Table plans;
static uint64_t total_weight;

Plan *cached_plan(const Buffer *key) { return find(&plans, hash_of(key->bytes, key->size), key->bytes, key->size); }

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

/* Any one, since a loop that is a little too long for the cache would always need the oldest next. */
static void evict(Caller *caller) {
    static uint64_t draws;
    draws++;
    size_t bucket = hash_of(&draws, sizeof draws);
    while (!*bucket_at(&plans, bucket)) bucket++;
    Plan *plan = (Plan *)*bucket_at(&plans, bucket);
    take_out(&plans, &plan->node);
    total_weight -= plan->weight;
    release_plan(caller, plan);
}

void consider_caching(Caller *caller, Plan *plan) {
    const Node *node = &plan->node;
    if (!plan->weight || plan->weight > MOST_WEIGHT / 8 || !was_seen(node->hash)) return;
    if (find(&plans, node->hash, node->key, node->key_size)) return; /* another thread was quicker */
    for (total_weight += plan->weight; total_weight > MOST_WEIGHT;) evict(caller);
    plan->users++;
    insert(&plans, &plan->node);
}
