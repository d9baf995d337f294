/* ortc._run: what needs CPython's own API. src/ortc/_run.pyi describes it from Python's side.
 * The GIL guards all of its state, unless a comment says otherwise. */
#pragma once
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "call.h"

/* module.c */
extern const OrtApi* ort;
bool on_main_thread(void);
int raise_on_failure(OrtStatus* status, const char* function);

/* Releases the status of a call that cannot fail, or whose failure changes nothing. */
static inline void discard(OrtStatus* status) {
  if (status) ort->ReleaseStatus(status);
}

/* run.c */
PyObject* create_runner_type(void);

/* flight.c */
int run_stoppably(OrtSession* session, const ortc_call* call, double deadline,
                  OrtRunOptions* options);
void release_session(OrtSession* session);
void forget_flights(void);
PyObject* stop_overdue(PyObject* module, PyObject* now);
PyObject* stop_all(PyObject* module, PyObject* unused);
extern PyObject* wake_watchdog;

/* interrupt.c */
OrtRunOptions* stop_on_interrupt(OrtRunOptions* options);
bool take_interrupt(void);
extern PyObject* get_interrupt_handler;

/* log.c */
PyObject* set_log_handler(PyObject* module, PyObject* handler);
