/* Calls that are inside the runtime without the GIL, and what stops them:
 * Ctrl-C, a deadline, and the interpreter's exit. */
#include "module.h"

#include <math.h>

typedef struct Flight {
  struct Flight* next;
  OrtRunOptions* options; /* NULL when the call cannot be stopped */
  double deadline;
  bool overdue;
} Flight;

PyObject* wake_watchdog;
static Flight* flights;
static double next_wake = INFINITY;
static bool exiting;

static void take_off(Flight* flight) {
  flight->next = flights;
  flights = flight;
}

static void land(Flight* flight) {
  Flight** link = &flights;
  while (*link && *link != flight) link = &(*link)->next;
  if (*link) *link = flight->next;
}

/* A forked child has none of its parent's other threads. */
void forget_flights(void) {
  flights = NULL;
  next_wake = INFINITY;
}

/* Returns when to look again. */
PyObject* stop_overdue(PyObject* Py_UNUSED(module), PyObject* now_object) {
  double now = PyFloat_AsDouble(now_object);
  if (next_wake <= now) next_wake = INFINITY;
  for (Flight* flight = flights; flight; flight = flight->next) {
    if (flight->deadline > now) {
      next_wake = fmin(next_wake, flight->deadline);
    } else {
      flight->overdue = true;
      discard(ort->RunOptionsSetTerminate(flight->options));
    }
  }
  return PyFloat_FromDouble(next_wake);
}

/* Returns whether any call is still in flight. */
PyObject* stop_all(PyObject* Py_UNUSED(module), PyObject* Py_UNUSED(unused)) {
  exiting = true;
  for (Flight* flight = flights; flight; flight = flight->next) {
    if (flight->options) discard(ort->RunOptionsSetTerminate(flight->options));
  }
  return PyBool_FromLong(flights != NULL);
}

/* Without the GIL: this joins the runtime's threads, and one may be waiting to log. */
void release_session(OrtSession* session) {
  if (exiting && !on_main_thread()) return;
  Flight flight = {.deadline = INFINITY};
  take_off(&flight);
  Py_BEGIN_ALLOW_THREADS
  ort->ReleaseSession(session);
  Py_END_ALLOW_THREADS
  land(&flight);
}

static int watch_deadline(const Flight* flight) {
  if (flight->deadline >= next_wake) return 0;
  next_wake = flight->deadline;
  PyObject* result = PyObject_CallNoArgs(wake_watchdog);
  Py_XDECREF(result);
  return result ? 0 : -1;
}

static int fly(OrtSession* session, const ortc_call* call, Flight* flight) {
  const bool main = on_main_thread();
  OrtStatus* status = NULL;
  while (main || !exiting) {
    OrtRunOptions* outer = main ? stop_on_interrupt(flight->options) : NULL;
    Py_BEGIN_ALLOW_THREADS
    status = ort->Run(session, flight->options, call->input_names,
                      (const OrtValue* const*)call->inputs, call->input_count, call->output_names,
                      call->output_count, call->outputs);
    Py_END_ALLOW_THREADS
    if (main) stop_on_interrupt(outer);
    if (!main || !take_interrupt()) break;

    /* As with a system call, start again if Python's signal handler does not raise. */
    discard(ort->RunOptionsUnsetTerminate(flight->options));
    if (Py_MakePendingCalls() < 0) {
      discard(status);
      return -1;
    }
    if (!status || flight->overdue) break;
    discard(status);
  }
  if (exiting && !main) {
    PyErr_SetNone(PyExc_SystemExit); /* ends a daemon thread quietly */
  } else if (status && flight->overdue) {
    PyErr_SetString(PyExc_TimeoutError, "the run was stopped at its timeout");
  } else {
    return raise_on_failure(status, "Run");
  }
  discard(status);
  return -1;
}

/* `options` may be NULL. Returns -1 with an exception set, or 0. */
int run_stoppably(OrtSession* session, const ortc_call* call, double deadline,
                  OrtRunOptions* options) {
  /* Kept between runs: that saves an allocation, and a late signal finds them still there. */
  static OrtRunOptions* spare;
  Flight flight = {.options = options, .deadline = deadline};
  if (!options && spare) {
    flight.options = spare;
    spare = NULL;
    discard(ort->RunOptionsUnsetTerminate(flight.options));
  } else if (!options &&
             raise_on_failure(ort->CreateRunOptions(&flight.options), "CreateRunOptions") < 0) {
    return -1;
  }

  take_off(&flight);
  int result = watch_deadline(&flight) < 0 ? -1 : fly(session, call, &flight);
  land(&flight);

  if (!options && spare) {
    ort->ReleaseRunOptions(flight.options);
  } else if (!options) {
    spare = flight.options;
  }
  return result;
}
