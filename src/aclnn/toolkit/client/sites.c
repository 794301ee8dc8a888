/* Numbers each pair of a function and a place that calls it, and tells the device process what the number means. */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>

#include "client.h"

enum { LONGEST_NAME = 4000 }; /* so that a definition fits into one post */

typedef struct {
    Node node;
    uint32_t number;
    bool is_in_libffi; /* the caller is ctypes or cffi, and the Python line says more */
    bool has_lines; /* an observer wants the Python lines behind it */
} Site;

/* As server/services.py reads it. A path and a function's name follow, each with its null byte. */
typedef struct {
    const AclnnEntry *entry;
    uint64_t is_python, line_or_offset;
} Place;

static Table sites;
static uint32_t next_number = FIRST_CALL_NUMBER;

uint32_t new_call_number(void) { return next_number++; }

static void append_name(Buffer *buffer, const char *name) {
    append(buffer, name, name ? strnlen(name, LONGEST_NAME) : 0);
    append(buffer, "", 1);
}

void describe_place(Buffer *place, const AclnnEntry *entry, bool is_python, uint64_t line_or_offset, const char *path,
                    const char *function) {
    empty(place);
    append(place, &(Place){entry, is_python, line_or_offset}, sizeof(Place));
    append_name(place, path), append_name(place, function);
}

static bool is_libffi(const char *path) {
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path,
               *starts[] = {"libffi", "_ctypes", "_cffi_backend"};
    for (int i = 0; i < 3; i++)
        if (!strncmp(name, starts[i], strlen(starts[i]))) return true;
    return false;
}

/* Gives whether it is in libffi. With no path, the offset is the address itself. */
static bool locate(Caller *caller, char *return_address) {
    char *address = return_address - 1, path[PATH_MAX] = ""; /* the return address may belong to the next line */
    Dl_info symbol = {0};
    struct link_map *module;
    if (dladdr1(address, &symbol, (void **)&module, RTLD_DL_LINKMAP)) {
        address -= module->l_addr;
        if (!realpath(*module->l_name ? module->l_name : "/proc/thread-self/exe", path))
            snprintf(path, sizeof path, "%s", module->l_name);
    }
    describe_place(&caller->request, caller->entry, false, (uintptr_t)address, path, symbol.dli_sname);
    return is_libffi(path);
}

/* Of the place that the caller's request describes. */
static Site *site_for(Caller *caller, const void *key, size_t key_size, bool is_in_libffi) {
    Site *site = caller->request.is_short ? NULL : find(&sites, hash_of(key, key_size), key, key_size);
    if (site || caller->request.is_short || !(site = new_node(sizeof *site, key, key_size))) return site;
    site->number = new_call_number(), site->is_in_libffi = is_in_libffi;
    append(&caller->request, caller->entry->prototype, strlen(caller->entry->prototype));
    if (caller->request.is_short) return free(site), NULL;
    *(uint64_t *)caller->request.bytes = site->number; /* in place of the entry */
    post(caller, SERVICE_DEFINE, caller->request.bytes, caller->request.size);
    insert(&sites, &site->node);
    return site;
}

/* Reading frames takes microseconds, so a library's descriptors and steady functions go without. */
static bool is_worth_lines(const AclnnEntry *entry) {
    return entry->handler == HANDLER_phase_one || entry->handler == HANDLER_phase_two ||
           entry->handler == HANDLER_forward;
}

/* The dynamic linker's lock and the GIL are never taken under ours, since their holders may be about to call. */
bool identify_call(Caller *caller, void *return_address) {
    const void *key[] = {caller->entry, return_address};
    Site *site = find(&sites, hash_of(key, sizeof key), key, sizeof key);
    if (!site) {
        bool are_wanted = can_read_frames() && wants_lines(caller);
        pthread_mutex_unlock(&client_lock);
        bool is_in_libffi = locate(caller, return_address);
        pthread_mutex_lock(&client_lock);
        site = site_for(caller, key, sizeof key, is_in_libffi);
        if (site && are_wanted) site->has_lines = is_in_libffi || is_worth_lines(caller->entry);
    }
    bool has_lines = site && site->has_lines;
    if (site && site->is_in_libffi) {
        pthread_mutex_unlock(&client_lock);
        caller->is_from_python = ask_python(caller);
        pthread_mutex_lock(&client_lock);
        if (caller->is_from_python) site = site_for(caller, caller->request.bytes, caller->request.size, false);
    }
    if (site) caller->number = (has_lines ? number_with_lines(caller, site->number) : 0) ?: site->number;
    return site;
}
