/* DLPack's capsules, in both directions. runtime/values/dlpack.py gives their fields a meaning. */
#pragma once
#include "process.h"

PyObject* open_dlpack(PyObject* module, PyObject* capsule);
PyObject* new_dlpack(PyObject* module, PyObject* args);
