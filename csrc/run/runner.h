/* Runner: owns an OrtSession, and runs it in one call from Python.
 *
 * An array that fits its input goes in as it is, and a numeric tensor comes out as an array.
 * Every other value, and the wording of every error, is left to runtime/signature.py. */
#pragma once
#include "process.h"

PyObject* create_runner_type(void);
PyObject* leak_running(PyObject* module, PyObject* unused);
