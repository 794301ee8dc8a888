/* A growing buffer, and a hash table. */
#include "client.h"

static const uint64_t GOLDEN = 0x9E3779B97F4A7C15;

void append(Buffer *buffer, const void *bytes, size_t size) {
    if (size > buffer->room - buffer->size) {
        size_t room = buffer->size + size + buffer->size / 2 + 256;
        char *grown = realloc(buffer->bytes, room);
        if (!grown) {
            buffer->is_short = true;
            return;
        }
        buffer->bytes = grown, buffer->room = room;
    }
    if (size) memcpy(buffer->bytes + buffer->size, bytes, size);
    buffer->size += size;
}

static uint64_t mixed(uint64_t word) { return word *= GOLDEN, word ^ word >> 32; }

uint64_t hash_of(const void *key, size_t size) {
    uint64_t hash = size, word;
    const char *bytes = key;
    for (; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = mixed(hash ^ word);
    }
    while (size--) hash = mixed(hash ^ (unsigned char)*bytes++);
    return mixed(hash);
}

void *new_node(size_t size, const void *key, size_t key_size) {
    Node *node = calloc(1, size + key_size);
    if (node) *node = (Node){NULL, hash_of(key, key_size), memcpy((char *)node + size, key, key_size), key_size};
    return node;
}

Node **bucket_at(Table *table, size_t number) {
    return table->buckets ? &table->buckets[number & table->mask] : &table->only_bucket;
}

static Node **bucket_of(Table *table, uint64_t hash) { return bucket_at(table, hash * GOLDEN >> 32); }

void *find(Table *table, uint64_t hash, const void *key, size_t key_size) {
    for (Node *node = *bucket_of(table, hash); node; node = node->next)
        if (node->hash == hash && node->key_size == key_size && !(key_size && memcmp(node->key, key, key_size)))
            return node;
    return NULL;
}

static void link_in(Table *table, Node *node) {
    Node **bucket = bucket_of(table, node->hash);
    node->next = *bucket, *bucket = node;
}

/* If there is no memory for it, the chains only get longer. */
static void grow(Table *table) {
    size_t buckets = table->buckets ? 4 * (table->mask + 1) : 256;
    Table grown = {.buckets = calloc(buckets, sizeof(Node *)), .mask = buckets - 1, .count = table->count};
    if (!grown.buckets) return;
    for (size_t i = 0; i <= table->mask; i++)
        for (Node *node = *bucket_at(table, i), *next; node; node = next) next = node->next, link_in(&grown, node);
    free(table->buckets);
    *table = grown;
}

void insert(Table *table, Node *node) {
    if (++table->count > table->mask) grow(table);
    link_in(table, node);
}

void take_out(Table *table, Node *node) {
    Node **link = bucket_of(table, node->hash);
    while (*link != node) link = &(*link)->next;
    *link = node->next;
    table->count--;
}
