#include "watchdog.h"

#include <math.h>

#include "sync.h"

static bool started;
static Monitor watchdog; /* guards the rest */
static Deadline* deadlines;
static double next_look;

void reset_watchdog(void) {
  monitor_init(&watchdog);
  started = false;
  deadlines = NULL;
  next_look = INFINITY;
}

static void keep_watch(void* Py_UNUSED(unused)) {
  monitor_enter(&watchdog);
  for (;;) {
    const double now = monotonic_seconds();
    if (next_look <= now) next_look = INFINITY;
    for (Deadline* deadline = deadlines; deadline; deadline = deadline->next) {
      if (deadline->time > now) {
        next_look = fmin(next_look, deadline->time);
      } else {
        deadline->passed = true;
        discard(ort->RunOptionsSetTerminate(deadline->options));
      }
    }
    monitor_wait(&watchdog, next_look - now);
  }
}

int watch_deadline(Deadline* deadline, OrtRunOptions* options, double seconds) {
  if (!started && PyThread_start_new_thread(keep_watch, NULL) == (unsigned long)-1) {
    PyErr_SetString(PyExc_RuntimeError, "cannot start the thread that keeps timeouts");
    return -1;
  }
  started = true;
  monitor_enter(&watchdog);
  *deadline = (Deadline){deadlines, options, monotonic_seconds() + seconds, false};
  deadlines = deadline;
  if (deadline->time < next_look) { /* so many short runs wake the thread only once */
    next_look = deadline->time;
    monitor_notify_all(&watchdog);
  }
  monitor_leave(&watchdog);
  return 0;
}

bool unwatch_deadline(Deadline* deadline) {
  monitor_enter(&watchdog);
  Deadline** link = &deadlines;
  while (*link && *link != deadline) link = &(*link)->next;
  if (*link) *link = deadline->next;
  monitor_leave(&watchdog);
  return deadline->passed;
}
