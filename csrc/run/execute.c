#include "execute.h"

#include <math.h>

#include "float_mode.h"
#include "interrupt.h"
#include "log.h"
#include "operator.h"
#include "sync.h"
#include "watchdog.h"

#define MOMENT 0.05        /* seconds that nobody minds waiting after Ctrl-C */
#define TRUSTED_AS_SHORT 32 /* runs in a row */

/* These live on the heap, because gevent moves a waiting greenlet's stack away under other
 * threads. They are reused and never freed, so a late signal still finds their options. */
typedef struct Execution {
  struct Execution* next;
  OrtRunOptions *options, *reusable_options;
  Deadline deadline;
  const Session* session;
  const Call* call;
  OrtStatus* status;
  bool finished; /* guarded by `helpers` */
} Execution;

static Execution *active, *idle;
static size_t releases_under_way;
static bool exiting;
static Monitor helpers;

void reset_executions(void) {
  monitor_init(&helpers);
  active = NULL;
  releases_under_way = operators_in_python = 0;
  stop_on_interrupt(NULL);
}

static Execution* begin(const Session* session, const Call* call, OrtRunOptions* options) {
  Execution* run = idle;
  if (run) {
    idle = run->next;
  } else if (!(run = calloc(1, sizeof *run))) {
    return (Execution*)PyErr_NoMemory();
  } else if (CALL(CreateRunOptions, &run->reusable_options) < 0) {
    free(run);
    return NULL;
  }
  discard(ort->RunOptionsUnsetTerminate(run->reusable_options));
  run->options = options ? options : run->reusable_options;
  run->session = session;
  run->call = call;
  run->status = NULL;
  run->next = active;
  return active = run;
}

static void end(Execution* run) {
  Execution** link = &active;
  while (*link && *link != run) link = &(*link)->next;
  if (*link) *link = run->next;
  run->next = idle;
  idle = run;
}

static void compute(Execution* run) {
  const bool changes_mode = run->session->denormals_as_zero;
  const unsigned mode = changes_mode ? float_mode() : 0;
  if (changes_mode) set_float_mode(mode | DENORMALS_AS_ZERO);
  run->status = make_call(run->session->handle, run->options, run->call);
  if (changes_mode) set_float_mode(mode);
}

static void run_here(Execution* run) {
  Py_BEGIN_ALLOW_THREADS
  compute(run);
  Py_END_ALLOW_THREADS
}

static int run_until_ctrl_c(Execution* run) {
  OrtRunOptions* outer = stop_on_interrupt(run->options);
  int result = PyErr_CheckSignals(); /* one that came just before would not stop the run */
  if (result == 0) run_here(run);
  stop_on_interrupt(outer);
  if (take_interrupt() && run->status) {
    if (PyErr_CheckSignals() == 0) PyErr_SetNone(PyExc_KeyboardInterrupt);
    result = -1;
  }
  return result;
}

static void help(void* argument) {
  Execution* run = argument;
  compute(run);
  monitor_enter(&helpers);
  run->finished = true;
  monitor_notify_all(&helpers);
  monitor_leave(&helpers);
}

static bool finishes_in_a_moment(Execution* run) {
  bool finished;
  Py_BEGIN_ALLOW_THREADS
  monitor_enter(&helpers);
  if (!run->finished) monitor_wait(&helpers, MOMENT);
  finished = run->finished;
  monitor_leave(&helpers);
  Py_END_ALLOW_THREADS
  return finished;
}

/* A stopped run cannot go on, and only calling the program's handler tells whether it wants a
 * stop. So a helper thread does the run, and this one stays free to call the handler. Short runs
 * are spared that thread: the handler waits for their end. */
static int run_beside_handler(Execution* run, int* short_runs) {
  const double start = monotonic_seconds();
  const size_t depth = fork_depth;
  int result = 0;
  run->finished = false;
  if (*short_runs == TRUSTED_AS_SHORT || PyThread_start_new_thread(help, run) == (unsigned long)-1) {
    run_here(run);
  } else {
    while (!finishes_in_a_moment(run)) {
      if (result == 0 && (result = PyErr_CheckSignals()) < 0) {
        discard(ort->RunOptionsSetTerminate(run->options));
      }
      if (fork_depth != depth) {
        if (result == 0) PyErr_SetString(PyExc_RuntimeError, "a run cannot go on after a fork");
        return -1;
      }
    }
  }
  if (monotonic_seconds() - start > MOMENT) {
    *short_runs = 0;
  } else if (*short_runs < TRUSTED_AS_SHORT) {
    ++*short_runs;
  }
  return result;
}

static bool must_end_thread(void) { return exiting && !on_main_thread(); }

/* Turns the end of a run into its exception, if it has one. `result` is -1 if one is set. */
static int conclude(int result, OrtStatus* status, bool overdue) {
  PyObject* from_operator = status ? take_operator_exception(ort->GetErrorMessage(status)) : NULL;
  if (result == 0 && must_end_thread()) {
    PyErr_SetNone(PyExc_SystemExit); /* ends a daemon thread quietly */
  } else if (result == 0 && deliver_logs() == 0) {
    if (from_operator) {
      PyErr_SetObject((PyObject*)Py_TYPE(from_operator), from_operator);
    } else if (overdue) {
      PyErr_SetString(PyExc_TimeoutError, "the run was stopped at its timeout");
    } else {
      return raise_on_failure(status, "Run");
    }
  }
  Py_XDECREF(from_operator);
  discard(status);
  return -1;
}

int execute(Session* session, const Call* call, OrtRunOptions* options, double timeout) {
  if (timeout <= 0 || must_end_thread()) return conclude(0, NULL, true);
  Execution* run = begin(session, call, options);
  if (!run) return -1;
  const bool timed = isfinite(timeout);
  if (timed && watch_deadline(&run->deadline, run->options, timeout) < 0) {
    end(run);
    return -1;
  }
  int result = 0;
  switch (effect_of_ctrl_c()) {
    case CTRL_C_RAISES: result = run_until_ctrl_c(run); break;
    case CTRL_C_HANDLED: result = run_beside_handler(run, &session->short_runs); break;
    case CTRL_C_NOT_OURS: run_here(run); break;
  }
  OrtStatus* status = run->status;
  const bool overdue = timed && unwatch_deadline(&run->deadline) && status;
  end(run);
  return conclude(result, status, overdue);
}

bool release_session(OrtSession* session, Arena* arena) {
  if (must_end_thread()) return false;
  releases_under_way++;
  Py_BEGIN_ALLOW_THREADS
  close_arena(arena, session);
  ort->ReleaseSession(session);
  Py_END_ALLOW_THREADS
  releases_under_way--;
  return true;
}

PyObject* stop_all(PyObject* Py_UNUSED(module), PyObject* Py_UNUSED(unused)) {
  exiting = true;
  size_t runs = 0;
  for (Execution* run = active; run; run = run->next, runs++) {
    discard(ort->RunOptionsSetTerminate(run->options));
  }
  return Py_BuildValue("nn", (Py_ssize_t)(runs + releases_under_way),
                       (Py_ssize_t)operators_in_python);
}
