#include "interrupt.h"

#include <signal.h>

#include "sync.h"

static PyObject *get_handler, *default_handler, *sigint;
static OrtRunOptions* volatile watched;
static volatile sig_atomic_t interrupted;

/* `_signal` is what `signal` wraps in enums, which would take longer than a small run. */
int import_signal_module(void) {
  PyObject* module = PyImport_ImportModule("_signal");
  if (module) get_handler = PyObject_GetAttrString(module, "getsignal");
  if (get_handler) default_handler = PyObject_GetAttrString(module, "default_int_handler");
  if (default_handler) sigint = PyLong_FromLong(SIGINT);
  Py_XDECREF(module);
  return sigint ? 0 : -1;
}

CtrlC effect_of_ctrl_c(void) {
  if (!on_main_thread()) return CTRL_C_NOT_OURS;
  PyObject* handler = PyObject_CallFunctionObjArgs(get_handler, sigint, NULL);
  CtrlC effect = CTRL_C_RAISES;
  if (handler != default_handler) {
    effect = PyCallable_Check(handler) ? CTRL_C_HANDLED : CTRL_C_NOT_OURS;
  }
  Py_XDECREF(handler);
  return effect;
}

/* Only after Python's handler has had the signal, or the run could end before Python knows why. */
static void stop_watched(void) {
  OrtRunOptions* options = watched;
  if (!options) return;
  interrupted = 1;
  discard(ort->RunOptionsSetTerminate(options)); /* only sets a flag */
}

#ifdef _WIN32
static PyOS_sighandler_t next;

static void on_interrupt(int number) {
  next(number);
  stop_watched();
}

static void install(void) {
  /* PyOS_getsig() would ignore the signal for a moment, and lose a Ctrl-C that came then. */
  PyOS_sighandler_t current = signal(SIGINT, SIG_GET);
  if (current == on_interrupt || current == SIG_IGN || current == SIG_DFL) return;
  next = current;
  PyOS_setsig(SIGINT, on_interrupt);
}

#else
static struct sigaction next;

static void on_interrupt(int number, siginfo_t* info, void* context) {
  static volatile sig_atomic_t entered;
  if (entered) { /* the next handler was installed over ours, and chains back to it */
    PyErr_SetInterruptEx(number);
    return;
  }
  entered = 1;
  if (next.sa_flags & SA_SIGINFO) {
    next.sa_sigaction(number, info, context);
  } else {
    next.sa_handler(number);
  }
  entered = 0;
  stop_watched();
}

static void install(void) {
  struct sigaction action;
  sigaction(SIGINT, NULL, &action);
  if (action.sa_sigaction == on_interrupt) return;
  if (action.sa_handler == SIG_IGN || action.sa_handler == SIG_DFL) return;
  next = action;
  action.sa_sigaction = on_interrupt;
  action.sa_flags |= SA_SIGINFO | SA_NODEFER;
  sigaction(SIGINT, &action, NULL);
}
#endif

/* Again and again, because signal.signal() takes our handler away. Asking the system adds a
 * quarter to the smallest run, so runs that start within 32 us of each other share one answer. */
static void stay_installed(void) {
  static double last_time;
  const double now = monotonic_seconds();
  if (now - last_time < 32e-6) return;
  last_time = now;
  install();
}

OrtRunOptions* stop_on_interrupt(OrtRunOptions* options) {
  OrtRunOptions* before = watched;
  if (options) stay_installed();
  watched = options;
  return before;
}

bool take_interrupt(void) {
  const bool was = interrupted;
  interrupted = 0;
  return was;
}
