/* Checks and runs posted launches of known plans, in the device process. server/recipes.py writes what this reads. */
#include <string.h>

#include "channel.h"

typedef struct __attribute__((packed)) { /* an earlier post may have any size */
    uint32_t size, call;
    uint64_t plan, stream, workspace, is_last, bases[];
} Post;

typedef struct {
    uint64_t offset, low, high; /* modulo 2^64 */
} Extent;

typedef struct {
    int64_t read, written, nearest, farthest, may_coincide; /* the two meet at distances strictly between those */
} Hazard;

typedef struct {
    uint64_t is_in_arena, address;
} OwnSlot;

typedef int64_t Stage(const uint64_t *addresses, const void *params, void *scratch, int64_t task);
typedef int64_t RunTasks(void *pool, Stage *stage, const uint64_t *addresses, const void *params, void *scratch,
                         int64_t tasks, int64_t threads, int64_t private_bytes);

typedef struct {
    Stage *stage;
    const void *params;
    int64_t tasks, private_bytes, zeroed_bytes;
} Step;

typedef struct {
    uint64_t arena_bytes, private_bytes, tasks;
} Needs;

typedef struct Recipe {
    const struct Recipe *next; /* in its chain */
    uint64_t plan, workspace_size, scratch_start;
    Needs needs;
    uint64_t slots, hazard_count, own_count, step_count;
    Extent extents[]; /* and then the hazards, the own slots and the steps */
} Recipe;

typedef struct {
    uint64_t count, end;
    Needs needs;
    uint64_t plans[LONGEST_BURST];
    const Recipe *recipes[LONGEST_BURST];
} Burst;

typedef struct {
    const uint64_t *bounds; /* the start and the end of each range, in order */
    size_t count;
} Ranges;

static const Hazard *hazards_of(const Recipe *recipe) { return (const void *)(recipe->extents + recipe->slots); }
static const OwnSlot *own_of(const Recipe *recipe) { return (const void *)(hazards_of(recipe) + recipe->hazard_count); }
static const Step *steps_of(const Recipe *recipe) { return (const void *)(own_of(recipe) + recipe->own_count); }

static uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

/* Whether one range holds `base`, and all from `start` to `end`. */
static bool is_held(Ranges ranges, uint64_t base, uint64_t start, uint64_t end) {
    size_t low = 0, high = ranges.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ranges.bounds[middle] <= base) low = middle + 1;
        else high = middle;
    }
    return low % 2 && ranges.bounds[low - 1] <= start && start < end && end <= ranges.bounds[low];
}

/* False for whatever needs a closer look, which is Python's. */
static bool is_plain(const Post *post, const Recipe *recipe, Ranges ranges) {
    const Extent *extents = recipe->extents;
    uint64_t workspace = post->workspace, workspace_end = workspace + recipe->workspace_size;
    if (recipe->workspace_size && !is_held(ranges, workspace, workspace, workspace_end)) return false;
    for (size_t slot = 0; slot < recipe->slots; slot++) {
        if (extents[slot].low == extents[slot].high) continue;
        uint64_t first = post->bases[slot] + extents[slot].offset;
        uint64_t start = first + extents[slot].low, end = first + extents[slot].high;
        if (!is_held(ranges, post->bases[slot], start, end)) return false;
        if (recipe->workspace_size && start < workspace_end && workspace < end) return false;
    }
    for (const Hazard *each = hazards_of(recipe), *last = each + recipe->hazard_count; each < last; each++) {
        int64_t distance = post->bases[each->written] + extents[each->written].offset -
                           (post->bases[each->read] + extents[each->read].offset);
        if (each->nearest < distance && distance < each->farthest && (distance || !each->may_coincide)) return false;
    }
    return true;
}

/* Finds the plain launches on one stream with which the posts go on from `start`. */
EXPORTED void aclnn_find_burst(Burst *burst, const char *posts, int start, int size, const Recipe *const *known,
                               const uint64_t *bounds, int bound_count) {
    uint64_t stream = ((const Post *)(posts + start))->stream;
    burst->count = 0, burst->end = start, burst->needs = (Needs){0};
    while (burst->end < (uint64_t)size && burst->count < LONGEST_BURST) {
        const Post *post = (const void *)(posts + burst->end);
        if (post->call < FIRST_CALL_NUMBER || post->stream != stream || post->is_last) return;
        const Recipe *recipe = known[post->plan % RECIPES];
        while (recipe && recipe->plan != post->plan) recipe = recipe->next;
        if (!recipe || !is_plain(post, recipe, (Ranges){bounds, bound_count})) return;
        burst->needs = (Needs){larger(burst->needs.arena_bytes, recipe->needs.arena_bytes),
                               larger(burst->needs.private_bytes, recipe->needs.private_bytes),
                               larger(burst->needs.tasks, recipe->needs.tasks)};
        burst->plans[burst->count] = post->plan, burst->recipes[burst->count++] = recipe;
        burst->end += post->size;
    }
}

typedef struct {
    char *arena, *private_room;
    RunTasks *run_tasks;
    void *pool;
    int64_t threads;
} Means;

static void run_launch(const Post *post, const Recipe *recipe, const Means *means) {
    uint64_t addresses[MOST_RECIPE_SLOTS];
    for (size_t slot = 0; slot < recipe->slots; slot++)
        addresses[slot] = post->bases[slot] + recipe->extents[slot].offset;
    const OwnSlot *own = own_of(recipe);
    for (size_t slot = 0; slot < recipe->own_count; slot++)
        addresses[recipe->slots + slot] = own[slot].address + own[slot].is_in_arena * (uintptr_t)means->arena;
    char *shared = (char *)((uintptr_t)means->arena + recipe->scratch_start);
    for (const Step *step = steps_of(recipe), *last = step + recipe->step_count; step < last; step++) {
        char *scratch = step->private_bytes ? means->private_room : shared;
        int64_t threads = step->tasks < means->threads ? step->tasks : means->threads;
        if (step->zeroed_bytes) memset(scratch, 0, step->zeroed_bytes);
        if (step->tasks == 1) step->stage(addresses, step->params, scratch, 0);
        else if (step->tasks)
            means->run_tasks(means->pool, step->stage, addresses, step->params, scratch, step->tasks, threads,
                             step->private_bytes);
    }
}

EXPORTED void aclnn_run_burst(const char *posts, const Recipe *const *recipes, int count, char *arena,
                              char *private_room, RunTasks *run_tasks, void *pool, int64_t threads) {
    Means means = {arena, private_room, run_tasks, pool, threads};
    for (int i = 0; i < count; i++, posts += ((const Post *)posts)->size)
        run_launch((const Post *)posts, recipes[i], &means);
}
