/* Runner: owns an OrtSession, and runs it in one call from Python. */
#pragma once
#include "process.h"

PyObject* create_runner_type(void);
