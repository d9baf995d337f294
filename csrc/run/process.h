/* What all of ortc._run shares. src/ortc/_run.pyi describes the module from Python's side.
 *
 * The GIL guards every variable, unless a comment says otherwise. A function that returns an int
 * gives 0, or -1 with an exception set. */
#pragma once
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdio.h>
#include <stdlib.h>

#include "ort_api.h"

extern const OrtApi* ort;
/* How many forks lie between the first process and this one. */
extern size_t fork_depth;

PyObject* connect_runtime(PyObject* module, PyObject* args);
void note_fork(void);

/* The system's thread on which Python handles signals. gevent cannot disguise it. */
bool on_main_thread(void);

/* Releases a failed status, and raises its OrtError. */
int raise_on_failure(OrtStatus* status, const char* function);
#define CALL(function, ...) raise_on_failure(ort->function(__VA_ARGS__), #function)

static inline int no_memory(void) {
  PyErr_NoMemory();
  return -1;
}

/* Releases the status of a call that cannot fail, or whose failure changes nothing. */
static inline void discard(OrtStatus* status) {
  if (status) ort->ReleaseStatus(status);
}
