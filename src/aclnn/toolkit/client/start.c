/* Starts the device process, and tells whether it still lives. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client.h"
#include "environment.h" /* generated: PYTHON, STDLIB, SITE_PACKAGES, BOOTSTRAP, REMEDY */

char why_unusable[8192];
static _Atomic enum { UNSTARTED, RUNNING, UNUSABLE } state;
static char own_path[PATH_MAX];

/* Now, since the program may change its folder. */
__attribute__((constructor)) static void find_own_path(void) {
    Dl_info self;
    if (!dladdr(own_path, &self) || !realpath(self.dli_fname, own_path)) own_path[0] = 0;
}

/* Safe in a signal handler. */
bool give_up(const char *what, const char *detail, const char *remedy) {
    static atomic_flag has_given_up = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&has_given_up)) return false;
    const char *parts[] = {"aclnn: ", what, ": ", detail, "\n", remedy};
    enum { PARTS = sizeof parts / sizeof *parts };
    for (int i = 0; i < PARTS; i++) strncat(why_unusable, parts[i], (sizeof why_unusable - 1) / PARTS);
    state = UNUSABLE;
    return false;
}

/* Whoever is first to be turned away says why. */
static bool complain(void) {
    static atomic_flag has_complained = ATOMIC_FLAG_INIT;
    if (state == UNUSABLE && !atomic_flag_test_and_set(&has_complained))
        if (write(STDERR_FILENO, why_unusable, strlen(why_unusable)) > 0) (void)!write(STDERR_FILENO, "\n", 1);
    return false;
}

bool is_device_alive(void) {
    if (state != RUNNING) return false;
    int attempt = pthread_mutex_trylock(&channel->is_alive);
    if (attempt == EBUSY) return true;
    give_up("the device process has ended", "it was killed, ran out of memory or crashed",
            "Device memory has gone with it, so the program has to be started again.");
    if (attempt == EOWNERDEAD) pthread_mutex_unlock(&channel->is_alive);
    return complain();
}

/* The mapping keeps the file's lock. Children do not inherit it, so the lock lasts just as long as this program. */
bool adopt_channel(int file) {
    void *mapped = file < 0 ? MAP_FAILED : mmap(NULL, sizeof *channel, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    int failure = file < 0 ? -file : errno;
    if (file >= 0) close(file);
    if (mapped == MAP_FAILED)
        return give_up("memory cannot be shared with the device process", strerror(failure),
                       "It is reached through /proc, as the same user.");
    madvise(mapped, sizeof *channel, MADV_DONTFORK);
    madvise(mapped, sizeof *channel, MADV_DONTDUMP);
    channel = mapped;
    channel->client_address = (uintptr_t)mapped, channel->client_pid = getpid();
    return true;
}

/* glibc's other name for clone, which ThreadSanitizer does not mistake for a fork. */
EXPORTED __attribute__((weak)) __typeof__(clone) __clone;

typedef struct {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    char **arguments, **environment;
} Spawn;

static int spawn_and_leave(void *given) {
    Spawn *spawn = given;
    pid_t device;
    return posix_spawn(&device, PYTHON, &spawn->files, &spawn->attributes, spawn->arguments, spawn->environment);
}

/* Through a go-between that sends no SIGCHLD and ends at once, so that the program never sees a child. Gives an errno.
 */
static int spawn_orphan(Spawn *spawn) {
    static _Alignas(16) char stack[1 << 16];
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status = 0,
        between = (__clone ? __clone : clone)(spawn_and_leave, stack + sizeof stack, CLONE_VM | CLONE_VFORK, spawn),
        failure = errno;
    if (between > 0) waitpid(between, &status, __WCLONE);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return between < 0 ? failure : WEXITSTATUS(status);
}

/* Its own process group and its blocked signals keep it from all that is meant for the program. */
static int spawn_device(int report) {
    char pid[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    Buffer environment = {0};
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, "LD_PRELOAD=", strlen("LD_PRELOAD="))) append(&environment, entry, sizeof *entry);
    append(&environment, &(char *){NULL}, sizeof(char *));
    char *arguments[] = {PYTHON, "-E", "-Xutf8", "-Wignore", "-c", BOOTSTRAP, own_path, pid, NULL};
    Spawn spawn = {.arguments = arguments, .environment = (char **)environment.bytes};

    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_init(&spawn.attributes);
    posix_spawnattr_setflags(&spawn.attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawnattr_setsigmask(&spawn.attributes, &all);
    posix_spawnattr_setsigdefault(&spawn.attributes, &all);
    int failure = environment.is_short ? ENOMEM : 0;
    posix_spawn_file_actions_init(&spawn.files);
    for (int standard = 0; standard < 3 && !failure; standard++)
        failure = posix_spawn_file_actions_adddup2(&spawn.files, report, standard);
    if (!failure) failure = spawn_orphan(&spawn);
    posix_spawn_file_actions_destroy(&spawn.files);
    posix_spawnattr_destroy(&spawn.attributes);
    free(environment.bytes);
    return failure;
}

/* It reports why it cannot start, or else a null byte and the path of the channel. */
static bool hear_report(int report) {
    Buffer said = {0};
    char piece[512];
    for (ssize_t size; (size = read(report, piece, sizeof piece)) > 0 || (size < 0 && errno == EINTR);)
        if (size > 0) append(&said, piece, size);
    size_t size = said.size;
    append(&said, "", 1);
    const char *text = said.is_short || !size ? "no reason given" : said.bytes;
    bool is_ready = text == said.bytes && strlen(text) < size;
    bool has_started = is_ready ? adopt_channel(open_and_lock(text + strlen(text) + 1))
                                : give_up("the Python package cannot be used", text, REMEDY);
    free(said.bytes);
    return has_started;
}

static bool start(void) {
    const char *needed[] = {PYTHON, STDLIB, SITE_PACKAGES};
    for (int i = 0; i < 3; i++)
        if (access(needed[i], F_OK))
            return give_up("this toolkit's Python environment has gone or changed version; missing", needed[i], REMEDY);
    int ends[2], failure = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? errno : 0;
    bool has_started = false;
    if (!failure) {
        failure = spawn_device(ends[1]);
        close(ends[1]);
        has_started = !failure && hear_report(ends[0]);
        close(ends[0]);
    }
    return failure ? give_up("the device process cannot be started", strerror(failure), "It is " PYTHON ".")
                   : has_started;
}

bool ensure_device(void) {
    if (state == UNSTARTED) {
        int cancelling;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
        if (start()) {
            state = RUNNING;
            watch_exit();
        }
        pthread_setcancelstate(cancelling, NULL);
    }
    return is_device_alive() || complain();
}
