/* Python sees Ctrl-C only between bytecodes, so a handler in front of its own stops the run. */
#include "module.h"

#include <signal.h>
#include <time.h>

PyObject* get_interrupt_handler;
static OrtRunOptions* volatile watched;
static volatile sig_atomic_t interrupted;

static void stop_watched(void) {
  OrtRunOptions* options = watched;
  if (!options) return;
  interrupted = 1;
  discard(ort->RunOptionsSetTerminate(options)); /* only sets a flag */
}

#ifdef _WIN32
#include <windows.h>

static BOOL WINAPI on_interrupt(DWORD event) {
  if (event == CTRL_C_EVENT) stop_watched();
  return FALSE; /* on to Python's handler */
}

static void install(void) {
  static bool installed;
  if (!installed) installed = SetConsoleCtrlHandler(on_interrupt, TRUE);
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

/* Asking the kernel would add a fifth to a tiny run, so runs that start within 32 us of each
 * other share one answer, unless Python has a new handler. */
static bool just_checked(void) {
  static PyObject* last_handler; /* only compared */
  static struct timespec last;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  PyObject* handler = PyObject_CallNoArgs(get_interrupt_handler);
  Py_XDECREF(handler);
  if (handler == last_handler && now.tv_sec == last.tv_sec && now.tv_nsec - last.tv_nsec < 32000) {
    return true;
  }
  last_handler = handler;
  last = now;
  return false;
}

/* Before each run, because signal.signal(), and so asyncio.run(), replaces the handler. */
static void install(void) {
  if (just_checked()) return;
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

/* Makes Ctrl-C stop the run that uses `options`, or none. Returns the ones watched before. */
OrtRunOptions* stop_on_interrupt(OrtRunOptions* options) {
  OrtRunOptions* before = watched;
  if (options) install();
  watched = options;
  return before;
}

bool take_interrupt(void) {
  bool was = interrupted;
  interrupted = 0;
  return was;
}
