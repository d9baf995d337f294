/* The runtime logs while it holds its locks, where no Python code may run. So its messages wait
 * in a queue until the call that caused them is out of the runtime. */
#pragma once
#include "process.h"

void reset_logs(void);
PyObject* set_log_handler(PyObject* module, PyObject* handler);
int deliver_logs(void);
