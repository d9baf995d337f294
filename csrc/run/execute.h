/* Going into the runtime without the GIL, and what stops a run there: a deadline, Ctrl-C, and
 * the interpreter's exit. docs/architecture.md explains each. */
#pragma once
#include "arena.h"
#include "call.h"

typedef struct {
  OrtSession* handle;
  bool denormals_as_zero;
  int short_runs; /* in a row, while the program handled Ctrl-C itself */
} Session;

/* `options` are the run's own, or NULL. `timeout` is in seconds, and may be infinite. */
int execute(Session* session, const Call* call, OrtRunOptions* options, double timeout);
/* False if the process is exiting under this thread, and the session is left as it is. */
bool release_session(OrtSession* session, Arena* arena);

PyObject* stop_all(PyObject* module, PyObject* unused);
void reset_executions(void);
