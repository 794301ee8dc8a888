/* What a client that is itself Python can tell: the chip of `aclnn.soc`, the calling line, and Ctrl-C.
 * Only a call through libffi takes the GIL here, and that call has to take it again on its return anyway. */
#include <stdio.h>

#include "client.h"

#pragma GCC visibility push(default)
#define IF_LOADED __attribute__((weak))
IF_LOADED int Py_IsInitialized(void), PyGILState_Ensure(void), PyGILState_Check(void), PyErr_CheckSignals(void);
IF_LOADED void PyGILState_Release(int), Py_DecRef(void *), PyErr_Clear(void);
IF_LOADED void *PyGILState_GetThisThreadState(void), *PyEval_GetFrame(void), *PyFrame_GetCode(void *);
IF_LOADED int PyFrame_GetLineNumber(void *), Py_AddPendingCall(int (*)(void *), void *);
IF_LOADED void *PySys_GetObject(const char *), *PyDict_GetItemString(void *, const char *), *PyDict_New(void);
IF_LOADED void *PyObject_GetAttrString(void *, const char *);
IF_LOADED int PyContextVar_Get(void *, void *, void **);
IF_LOADED int PyObject_SetAttrString(void *, const char *, void *);
IF_LOADED void *PyRun_StringFlags(const char *, int, void *, void *, void *), *PyUnicode_EncodeFSDefault(void *);
IF_LOADED char *PyBytes_AsString(void *);
IF_LOADED void *PyLong_FromVoidPtr(void *), *PyDict_GetItem(void *, void *);
IF_LOADED unsigned long PyLong_AsUnsignedLongMask(void *);
IF_LOADED void PyErr_Fetch(void **, void **, void **), PyErr_Restore(void *, void *, void *);
IF_LOADED int PyErr_ExceptionMatches(void *);
IF_LOADED extern void *PyExc_Exception;
#pragma GCC visibility pop

enum { PY_FILE_INPUT = 257 };

/* A chip's code, or 0 outside any block. */
static __thread uint32_t own_chip;
static _Atomic uint32_t newest_chip;

/* For core/announcing.py. */
EXPORTED void aclnn_follow(uint32_t of_this_thread, uint32_t of_the_process) {
    own_chip = of_this_thread, newest_chip = of_the_process;
}

uint32_t chosen_chip(void) { return own_chip ? own_chip : newest_chip; }

/* Of the functions above, PyFrame_GetCode is the youngest: it came with Python 3.9. */
static bool has_python(void) { return PyFrame_GetCode && Py_IsInitialized(); }
static bool is_python_thread(void) { return has_python() && PyGILState_GetThisThreadState(); }

static void *imported(const char *name) {
    void *modules = PySys_GetObject("modules");
    return modules ? PyDict_GetItemString(modules, name) : NULL;
}

static uint32_t code_in(void *codes, uintptr_t thread) {
    void *key = PyLong_FromVoidPtr((void *)thread), *code = key ? PyDict_GetItem(codes, key) : NULL;
    Py_DecRef(key);
    return code ? PyLong_AsUnsignedLongMask(code) : 0;
}

/* It runs no bytecode, during which the GIL could go to a thread that then waits for the dynamic linker. */
static int subscribe(void *unused) {
    (void)unused;
    void *announcing = imported("aclnn.core.announcing");
    if (!announcing) return 0;
    void *address = PyLong_FromVoidPtr(aclnn_follow), *codes = PyObject_GetAttrString(announcing, "newest");
    if (address && codes && !PyObject_SetAttrString(announcing, "follower", address))
        aclnn_follow(code_in(codes, pthread_self()), code_in(codes, 0));
    Py_DecRef(address), Py_DecRef(codes);
    PyErr_Clear();
    return 0;
}

/* A package that is imported later than this finds the library by itself. */
__attribute__((constructor)) static void join_python(void) {
    if (is_python_thread() && PyGILState_Check()) subscribe(NULL);
    else if (has_python()) Py_AddPendingCall(subscribe, NULL);
}

static int raise_again(void *kept) {
    void **raised = kept;
    PyErr_Restore(raised[0], raised[1], raised[2]);
    return -1;
}

/* What a signal's handler has raised is for the program, once the call has returned. Gives true. */
static bool raise_later(void) {
    static void *raised[3];
    PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
    Py_AddPendingCall(raise_again, raised);
    return true;
}

/* Host functions that are written in Python have to run before the interpreter ends. */
static void finish_before_python(void) {
    static atomic_flag has_registered = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&has_registered)) return;
    char code[128];
    snprintf(code, sizeof code, "import atexit, ctypes; atexit.register(ctypes.CFUNCTYPE(None)(%zu))",
             (size_t)finish_queued_work);
    void *names = PyDict_New(), *done = names ? PyRun_StringFlags(code, PY_FILE_INPUT, names, names, NULL) : NULL;
    if (!done && !PyErr_ExceptionMatches(PyExc_Exception)) raise_later();
    Py_DecRef(done), Py_DecRef(names);
    PyErr_Clear();
}

static void *attribute(void *object, const char *name) {
    void *found = object ? PyObject_GetAttrString(object, name) : NULL;
    PyErr_Clear();
    return found;
}

static void *encoded_attribute(void *object, const char *name) {
    void *text = attribute(object, name), *bytes = text ? PyUnicode_EncodeFSDefault(text) : NULL;
    Py_DecRef(text);
    PyErr_Clear();
    return bytes;
}

/* Of this very thread and task. */
static uint32_t chip_in_context(void) {
    void *variable = attribute(imported("aclnn.core.chips"), "_chosen"), *chip = NULL;
    if (variable) PyContextVar_Get(variable, NULL, &chip);
    void *number = attribute(chip, "code");
    uint32_t code = number ? PyLong_AsUnsignedLongMask(number) : 0;
    Py_DecRef(number), Py_DecRef(chip), Py_DecRef(variable);
    return code;
}

/* Sets the caller's chip, and describes the calling line in its request. False if there is no such line. */
bool ask_python(Caller *caller) {
    if (!is_python_thread()) return false;
    const AclnnEntry *entry = caller->entry;
    const uint64_t *arguments = caller->arguments;
    int state = PyGILState_Ensure();
    caller->is_inside = false; /* the garbage collector may run here, and with it a __del__ that makes calls */
    finish_before_python();
    void *frame = PyEval_GetFrame(), *code = frame ? PyFrame_GetCode(frame) : NULL;
    void *path = encoded_attribute(code, "co_filename"), *name = encoded_attribute(code, "co_name");
    uint32_t chip = chip_in_context();
    caller->is_inside = true, caller->entry = entry, caller->arguments = arguments, caller->chip = chip;
    bool has_line = path && name;
    if (has_line)
        describe_place(&caller->request, entry, true, PyFrame_GetLineNumber(frame), PyBytes_AsString(path),
                       PyBytes_AsString(name));
    Py_DecRef(code), Py_DecRef(path), Py_DecRef(name);
    PyGILState_Release(state);
    return has_line;
}

bool has_python_raised(void) {
    if (!is_python_thread()) return false;
    int state = PyGILState_Ensure();
    bool has_raised = PyErr_CheckSignals() && raise_later();
    PyGILState_Release(state);
    return has_raised;
}
