/* An OrtCustomOp whose kernels are Python functions. runtime/operators.py does the rest.
 * This part is C because cffi would drop an exception, and report success. */
#pragma once
#include "process.h"

/* How many operators are inside their Python functions now. */
extern size_t operators_in_python;

PyObject* new_operator(PyObject* module, PyObject* args);

/* The exception that an operator raised, if an error message stands for one. Else NULL. */
PyObject* take_operator_exception(const char* message);
