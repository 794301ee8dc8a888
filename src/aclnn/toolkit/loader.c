/* Starts CPython, or joins the one that is running, and forwards calls to aclnn.toolkit.
 * It looks Python's functions up at run time, so it needs no Python.h and never brings in a second libpython. */
#define _GNU_SOURCE
#include "loader.h"

#include <dlfcn.h>
#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <wchar.h>

#include "environment.h" /* generated: PYTHON, LIBPYTHON, STDLIB, SITE_PACKAGES, BOOTSTRAP, REMEDY */

typedef struct { int type; const char *function, *message; int exit_code; } PyStatus;

/* PyPreConfig has begun with these fields since Python 3.8. */
typedef struct {
    int kind, parse_argv, isolated, use_environment, configure_locale, coerce_locale, warn_of_coercion, utf8_mode;
    int dev_mode, allocator, room_for_the_rest[64];
} PyPreConfig;

#define PYTHON_FUNCTIONS(X) \
    X(int, Py_IsInitialized, (void)) \
    X(void, PyPreConfig_InitIsolatedConfig, (PyPreConfig *)) \
    X(PyStatus, Py_PreInitialize, (const PyPreConfig *)) \
    X(wchar_t *, Py_DecodeLocale, (const char *, size_t *)) \
    X(void, Py_SetProgramName, (const wchar_t *)) \
    X(void, Py_InitializeEx, (int)) \
    X(void *, PyEval_SaveThread, (void)) \
    X(void, PyEval_RestoreThread, (void *)) \
    X(int, PyGILState_Ensure, (void)) \
    X(void, PyGILState_Release, (int)) \
    X(int, PyGILState_Check, (void)) \
    X(void *, PyGILState_GetThisThreadState, (void)) \
    X(void, PyThreadState_Clear, (void *)) \
    X(void, PyThreadState_DeleteCurrent, (void)) \
    X(void, PyOS_BeforeFork, (void)) \
    X(void, PyOS_AfterFork_Parent, (void)) \
    X(void, PyOS_AfterFork_Child, (void)) \
    X(void *, PyImport_ImportModule, (const char *)) \
    X(void *, PyDict_New, (void)) \
    X(void *, PyDict_GetItemString, (void *, const char *)) \
    X(void *, PyRun_StringFlags, (const char *, int, void *, void *, void *)) \
    X(void *, Py_VaBuildValue, (const char *, va_list)) \
    X(void *, PyObject_CallObject, (void *, void *)) \
    X(void *, PyObject_CallFunction, (void *, const char *, ...)) \
    X(void *, PyObject_CallMethod, (void *, const char *, const char *, ...)) \
    X(void *, PyObject_Str, (void *)) \
    X(const char *, PyUnicode_AsUTF8, (void *)) \
    X(unsigned long long, PyLong_AsUnsignedLongLongMask, (void *)) \
    X(double, PyFloat_AsDouble, (void *)) \
    X(void, Py_DecRef, (void *)) \
    X(void *, PyErr_Occurred, (void)) \
    X(void, PyErr_Fetch, (void **, void **, void **)) \
    X(void, PyErr_NormalizeException, (void **, void **, void **)) \
    X(void, PyErr_Clear, (void)) \
    X(void, PyErr_SetInterrupt, (void))

#define DECLARE(result, name, parameters) static result (*name) parameters;
PYTHON_FUNCTIONS(DECLARE)
static void *py_none, **py_keyboard_interrupt;
enum { PY_FILE_INPUT = 257, PYMEM_ALLOCATOR_MALLOC = 3 };

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t thread_state;
static void *dispatch, *exiting; /* modules of aclnn.toolkit; null if the start failed */
static _Atomic int owns_python;
static int is_sanitizing;
static char why_not[4096] = "aclnn: the Python interpreter has already shut down";
static __thread int state_before_fork = -1;
static __thread volatile int is_inside; /* if a call finds this set, it comes from a signal handler */

/* Present if the client has LeakSanitizer, which would blame it for all that the interpreter keeps. */
void __lsan_disable(void) __attribute__((weak));
void __lsan_enable(void) __attribute__((weak));

static int give_up(const char *what, const char *detail) {
    snprintf(why_not, sizeof why_not, "aclnn: %s: %s\n%s", what, detail, REMEDY);
    fprintf(stderr, "%s\n", why_not);
    return 0;
}

static int find_functions(void *library) {
#define FIND(result, name, parameters) \
    if (!(*(void **)&name = dlsym(library, #name))) return give_up("this Python lacks a function", #name);
    PYTHON_FUNCTIONS(FIND)
    py_none = dlsym(library, "_Py_NoneStruct");
    py_keyboard_interrupt = dlsym(library, "PyExc_KeyboardInterrupt");
    return 1;
}

static int start_python(void) {
    /* Python ends the process when it cannot find its files, so look first. */
    const char *needed[] = {PYTHON, STDLIB, SITE_PACKAGES};
    for (int i = 0; i < 3; i++)
        if (access(needed[i], F_OK))
            return give_up("this toolkit's Python environment has gone or changed version; missing", needed[i]);
    void *library = dlopen(LIBPYTHON, RTLD_NOW | RTLD_GLOBAL); /* global, for the sake of extension modules */
    if (!library) return give_up("libpython cannot be loaded", dlerror());
    if (!find_functions(library)) return 0;

    PyPreConfig config; /* isolated: it leaves the client's locale and environment as they are */
    PyPreConfig_InitIsolatedConfig(&config);
    config.isolated = 0; /* the package may be in the user's own site-packages */
    config.utf8_mode = 1;
    if (__lsan_disable) config.allocator = PYMEM_ALLOCATOR_MALLOC; /* it cannot see into Python's own arenas */
    PyStatus status = Py_PreInitialize(&config);
    if (status.type) return give_up("Python cannot start", status.message ? status.message : "no reason given");
    int *ignores_environment = dlsym(library, "Py_IgnoreEnvironmentFlag");
    if (ignores_environment) *ignores_environment = 1;
    Py_SetProgramName(Py_DecodeLocale(PYTHON, NULL));

    struct sigaction on_interrupt; /* the first import of _signal takes over Ctrl-C, even when told not to */
    sigaction(SIGINT, NULL, &on_interrupt);
    Py_InitializeEx(0);
    void *signals = PyImport_ImportModule("_signal");
    if (signals) Py_DecRef(PyObject_CallMethod(signals, "signal", "ii", SIGINT, 0)); /* nor is it ever given back */
    Py_DecRef(signals);
    PyErr_Clear();
    sigaction(SIGINT, &on_interrupt, NULL);
    PyEval_SaveThread();
    return 1;
}

static int ask(void *module, const char *function) {
    void *answer = PyObject_CallMethod(module, function, NULL);
    int number = answer ? (int)PyLong_AsUnsignedLongLongMask(answer) : 0;
    Py_DecRef(answer);
    PyErr_Clear();
    return number;
}

static void import_package(void) {
    int state = PyGILState_Ensure();
    void *names = PyDict_New(), *type, *error, *trace;
    if (names && PyRun_StringFlags(BOOTSTRAP, PY_FILE_INPUT, names, names, NULL)) {
        exiting = PyDict_GetItemString(names, "exiting");
        dispatch = PyDict_GetItemString(names, "dispatch");
        is_sanitizing = ask(dispatch, "is_sanitizing");
    } else {
        PyErr_Fetch(&type, &error, &trace);
        PyErr_NormalizeException(&type, &error, &trace);
        void *text = PyObject_Str(error);
        const char *detail = text ? PyUnicode_AsUTF8(text) : NULL;
        give_up("the Python package cannot be used", detail ? detail : "no reason given");
        PyErr_Clear();
    }
    PyGILState_Release(state);
}

static void begin_exit(void) {
    static _Atomic int has_paused;
    if (!owns_python) return;
    if (is_inside && PyGILState_Check()) {
        /* A signal stopped Python in mid-step, so it cannot be asked. Without the GIL no stream can enter LLVM again,
         * but one may be inside, and must be out before LLVM's destructors run. */
        if (!has_paused++) usleep(500000);
        return;
    }
    int state = PyGILState_Ensure();
    Py_DecRef(PyObject_CallMethod(exiting, is_inside ? "stop_compiling" : "begin_exit", NULL));
    PyErr_Clear();
    PyGILState_Release(state);
}

static void conclude_sanitizing(int status, void *unused) {
    (void)unused;
    int state = PyGILState_Ensure();
    int code = ask(exiting, "conclude_sanitizing");
    PyGILState_Release(state);
    if (code && !(status & 0xFF)) exit(code); /* glibc goes on with the remaining handlers, and flushes stdio */
}

/* A handler that is registered this late runs after every destructor, and is told the program's own exit code. */
__attribute__((destructor)) static void await_last_destructor(void) {
    if (!is_sanitizing || !owns_python || is_inside) return;
    int (*at_exit)(void (*)(int, void *), void *);
    *(void **)&at_exit = dlsym(RTLD_DEFAULT, "on_exit");
    if (!at_exit || at_exit(conclude_sanitizing, NULL)) conclude_sanitizing(0, NULL);
}

static void before_fork(void) {
    if (is_inside || PyGILState_Check()) return; /* Python is forking, and does all this itself */
    state_before_fork = PyGILState_Ensure();
    PyOS_BeforeFork();
}

static void after_fork(void (*tell_python)(void)) {
    if (state_before_fork < 0) return;
    tell_python();
    PyGILState_Release(state_before_fork);
    state_before_fork = -1;
}

static void after_fork_in_parent(void) { after_fork(PyOS_AfterFork_Parent); }
static void after_fork_in_child(void) { after_fork(PyOS_AfterFork_Child); }

static void drop_thread_state(void *state) {
    if (!Py_IsInitialized()) return;
    PyEval_RestoreThread(state);
    PyThreadState_Clear(state);
    PyThreadState_DeleteCurrent();
}

/* An interpreter that we start is never finalised, so that static destructors can still call in. */
static void watch_exit_and_fork(void) {
    int state = PyGILState_Ensure();
    Py_DecRef(PyObject_CallMethod(exiting, "watch_exit", "K", (unsigned long long)(uintptr_t)begin_exit));
    PyErr_Clear();
    PyGILState_Release(state);
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    owns_python = 1;
}

/* The main thread's own destructors come before all exit handlers, even those of a compilation that is under way. */
__attribute__((constructor)) static void watch_main_thread(void) {
    int (*at_thread_exit)(void (*)(void), void *, void *);
    *(void **)&at_thread_exit = dlsym(RTLD_DEFAULT, "__cxa_thread_atexit_impl");
    if (at_thread_exit && syscall(SYS_gettid) == getpid()) at_thread_exit(begin_exit, NULL, &once);
}

static void start(void) {
    sigset_t all, before; /* threads that start now, such as NumPy's, must not take the client's signals */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_key_create(&thread_state, drop_thread_state);
    *(void **)&Py_IsInitialized = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    int joins = Py_IsInitialized && Py_IsInitialized();
    if (joins ? find_functions(RTLD_DEFAULT) : start_python()) import_package();
    if (dispatch && !joins) watch_exit_and_fork();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* A thread's context and messages live in its Python state, which therefore has to last as long as the thread. */
static void keep_thread_state(void) {
    PyGILState_Ensure();
    pthread_setspecific(thread_state, PyEval_SaveThread());
}

static AclnnResult failure(const AclnnEntry *entry, int status) {
    if (entry->gives == GIVES_REAL) return (AclnnResult){.real = NAN};
    return (AclnnResult){.integer = entry->gives == GIVES_STATUS ? status : 0};
}

static int report_exception(const AclnnEntry *entry) {
    void *type, *error, *trace;
    PyErr_Fetch(&type, &error, &trace);
    PyErr_NormalizeException(&type, &error, &trace);
    void *reported = PyObject_CallMethod(dispatch, "report", "sOi", entry->prototype, error, entry->failure);
    int status = reported ? (int)PyLong_AsUnsignedLongLongMask(reported) : 0;
    PyErr_Clear();
    int was_interrupted = type == *py_keyboard_interrupt;
    void *references[] = {reported, type, error, trace};
    for (int i = 0; i < 4; i++) Py_DecRef(references[i]);
    if (was_interrupted) PyErr_SetInterrupt(); /* Ctrl-C was meant for the Python program that called us */
    return status ? status : entry->failure;
}

static void *call_function(void *function, void *call_site, void *arguments) {
    if (!is_sanitizing) return PyObject_CallObject(function, arguments);
    return PyObject_CallFunction(function, "KO", (unsigned long long)(uintptr_t)call_site, arguments);
}

static AclnnResult call_python(AclnnEntry *entry, void *call_site, va_list given) {
    pthread_once(&once, start);
    if (!dispatch || !Py_IsInitialized())
        return entry->gives == GIVES_MESSAGE ? (AclnnResult){(uintptr_t)why_not} : failure(entry, entry->failure);
    if (!PyGILState_GetThisThreadState()) keep_thread_state();

    int state = PyGILState_Ensure();
    if (!entry->function)
        entry->function = PyObject_CallMethod(dispatch, is_sanitizing ? "find_watched" : "find", "s", entry->prototype);
    void *arguments = entry->function ? Py_VaBuildValue(entry->arguments, given) : NULL;
    void *returned = arguments ? call_function(entry->function, call_site, arguments) : NULL;

    AclnnResult result = {0};
    if (returned && entry->gives == GIVES_REAL) result.real = PyFloat_AsDouble(returned);
    else if (returned && returned != py_none) result.integer = PyLong_AsUnsignedLongLongMask(returned);
    if (PyErr_Occurred()) result = failure(entry, report_exception(entry));
    Py_DecRef(returned);
    Py_DecRef(arguments);
    PyGILState_Release(state);
    return result;
}

AclnnResult aclnn_forward(AclnnEntry *entry, void *call_site, ...) {
    if (is_inside && owns_python) { /* the interpreter was stopped in mid-step */
        const char *message = "aclnn: a signal handler cannot call the library while it interrupts another call";
        return entry->gives == GIVES_MESSAGE ? (AclnnResult){(uintptr_t)message} : failure(entry, entry->failure);
    }
    is_inside++;
    fenv_t clients; /* its rounding mode, traps and flushing of subnormals would never reach a card */
    fegetenv(&clients);
    fesetenv(FE_DFL_ENV);
    if (__lsan_disable) __lsan_disable();
    va_list given;
    va_start(given, call_site);
    AclnnResult result = call_python(entry, call_site, given);
    va_end(given);
    if (__lsan_enable) __lsan_enable();
    fesetenv(&clients);
    is_inside--;
    return result;
}
