/* Calls that the device process answers: their arguments as bytes, and the answers that can be kept. */
#include "client.h"

static const uint64_t NULL_ARGUMENT = -1;
static Table lasting_texts;

static bool encode_descriptor(Caller *caller, enum Kind kind, uint64_t handle, size_t size_at);

static bool encode_members(Caller *caller, enum Kind kind, const Object *list) {
    for (size_t i = 0; i < list->size / sizeof *list->content; i++) {
        size_t size_at = caller->request.size;
        append_word(&caller->request, NULL_ARGUMENT);
        if (list->content[i] && !encode_descriptor(caller, kind, list->content[i], size_at)) return false;
    }
    return true;
}

static void note_size(Buffer *request, size_t size_at, uint64_t size) {
    if (!request->is_short) memcpy(request->bytes + size_at, &size, sizeof size);
}

static bool encode_descriptor(Caller *caller, enum Kind kind, uint64_t handle, size_t size_at) {
    const Object *object = find_object(caller, kind, handle);
    if (!object) return false;
    size_t start = caller->request.size;
    if (kind == KIND_TENSOR) append_word(&caller->handles, handle);
    if (MEMBER_KINDS[kind] < 0) append(&caller->request, object->content, object->size);
    else if (!encode_members(caller, MEMBER_KINDS[kind], object)) return false;
    note_size(&caller->request, size_at, caller->request.size - start);
    return true;
}

/* A word for each argument, and behind them the content of each string and descriptor, whose word is its size.
 * The tensors' handles are left in the caller, in the order of their slots. */
bool encode_arguments(Caller *caller, int count) {
    Buffer *request = &caller->request;
    size_t words = request->size;
    empty(&caller->handles);
    append(request, caller->arguments, count * sizeof(uint64_t));
    for (int place = 0; place < count; place++) {
        char letter = caller->entry->letters[place];
        size_t size_at = words + place * sizeof(uint64_t);
        if (letter == 'n' || letter == 'p') continue;
        if (!caller->arguments[place]) {
            note_size(request, size_at, NULL_ARGUMENT);
        } else if (letter == 's') {
            note_size(request, size_at, strlen(POINTER(place)));
            append(request, POINTER(place), strlen(POINTER(place)));
        } else if (!encode_descriptor(caller, letter - '0', caller->arguments[place], size_at)) {
            int length;
            const char *name = parameter_name(caller->entry, place, &length);
            return refuse(caller, ACLNN_ERR_PARAM_INVALID, "%.*s: {handle}", length, name);
        }
    }
    return !(request->is_short || caller->handles.is_short) || refuse_for_memory(caller);
}

/* A message lasts until its thread reads the next, and any other text for good. */
static bool keep_text(Caller *caller) {
    Buffer *text = &caller->answer;
    append(text, "", 1);
    if (text->is_short) return refuse_for_memory(caller);
    if (caller->entry->gives == GIVES_MESSAGE) {
        Buffer previous = caller->message;
        caller->message = *text, *text = previous;
        caller->result = (uintptr_t)caller->message.bytes;
        return true;
    }
    Node *kept = find(&lasting_texts, hash_of(text->bytes, text->size), text->bytes, text->size);
    if (!kept) {
        if (!(kept = new_node(sizeof *kept, text->bytes, text->size))) return refuse_for_memory(caller);
        insert(&lasting_texts, kept);
    }
    caller->result = (uintptr_t)kept->key;
    return true;
}

bool forward(Caller *caller) {
    begin_message(caller, caller->number);
    if (!encode_arguments(caller, strlen(caller->entry->letters)) || !request(caller)) return false;
    return !caller->answer.size || keep_text(caller);
}

/* If it does not hold, it has been made ready for an answer of the present epoch. */
Memo *find_memo(Caller *caller, const uint64_t key[2 + MOST_STEADY_ARGUMENTS], bool *holds) {
    size_t slot = hash_of(key, sizeof caller->memos->key) % MEMOS;
    Memo *memo = &caller->memos[slot], *neighbour = &caller->memos[slot ^ 1];
    if (memcmp(memo->key, key, sizeof memo->key) &&
        (memo->epoch == channel->epoch || !memcmp(neighbour->key, key, sizeof memo->key)))
        memo = neighbour; /* so that two answers with one slot do not keep driving each other out */
    *holds = memo->epoch == channel->epoch && !memcmp(memo->key, key, sizeof memo->key);
    if (!*holds) memo->epoch = 0, memcpy(memo->key, key, sizeof memo->key);
    return memo;
}

bool forward_once(Caller *caller) {
    const char *letters = caller->entry->letters;
    uint64_t key[2 + MOST_STEADY_ARGUMENTS] = {(uintptr_t)caller->entry, caller->chip}, epoch = channel->epoch;
    for (int place = 0; letters[place]; place++)
        key[2 + place] = letters[place] == 'p' ? !!caller->arguments[place] : caller->arguments[place];
    bool holds;
    Memo *memo = find_memo(caller, key, &holds);
    if (holds) {
        for (Store *store = memo->stores; store < memo->stores + memo->store_count; store++)
            memcpy(POINTER(store->place), &store->value, store->size);
        caller->result = memo->result;
        return true;
    }
    if (!forward(caller)) return false;

    if (caller->store_count > MOST_STEADY_STORES) return true;
    for (int number = 0; number < caller->store_count; number++) {
        Store *store = &caller->stores[number];
        for (int place = 0; letters[place]; place++)
            if (letters[place] == 'p' && POINTER(place) == store->address) {
                if (store->place >= 0) return true; /* two arguments point there */
                store->place = place;
            }
        if (store->place < 0 || store->size > (int)sizeof store->value) return true;
        memo->stores[number] = *store;
    }
    memo->result = caller->result, memo->store_count = caller->store_count, memo->epoch = epoch;
    return true;
}
