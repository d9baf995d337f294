/* ortc._run: what needs CPython's own API. */
#include "dlpack.h"
#include "execute.h"
#include "float_mode.h"
#include "interrupt.h"
#include "log.h"
#include "operator.h"
#include "runner.h"
#include "sync.h"
#include "values.h"
#include "watchdog.h"

static void reset_threads(void) {
  reset_logs();
  reset_watchdog();
  reset_executions();
}

#ifndef _WIN32
/* Python's own hooks come too late: by then it has freed what the other threads held. */
static void after_fork(void) {
  note_fork();
  reset_threads();
}
#endif

static PyObject* py_deliver_logs(PyObject* Py_UNUSED(module), PyObject* Py_UNUSED(unused)) {
  return deliver_logs() < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject* py_operator_exception(PyObject* Py_UNUSED(module), PyObject* message) {
  PyObject* exception = take_operator_exception(PyBytes_AsString(message));
  return exception ? exception : Py_NewRef(Py_None);
}

static PyObject* py_own_value(PyObject* Py_UNUSED(module), PyObject* address) {
  OrtValue* value = PyLong_AsVoidPtr(address);
  return own_value(&value);
}

static PyObject* py_float_mode(PyObject* Py_UNUSED(module), PyObject* Py_UNUSED(unused)) {
  return PyLong_FromUnsignedLong(float_mode());
}

static PyObject* py_set_float_mode(PyObject* Py_UNUSED(module), PyObject* mode) {
  set_float_mode((unsigned)PyLong_AsUnsignedLong(mode));
  Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"connect", connect_runtime, METH_VARARGS, NULL},
    {"stop_all", stop_all, METH_NOARGS, NULL},
    {"set_log_handler", set_log_handler, METH_O, NULL},
    {"deliver_logs", py_deliver_logs, METH_NOARGS, NULL},
    {"float_mode", py_float_mode, METH_NOARGS, NULL},
    {"set_float_mode", py_set_float_mode, METH_O, NULL},
    {"connect_values", connect_values, METH_O, NULL},
    {"own_value", py_own_value, METH_O, NULL},
    {"read_value", read_value, METH_O, NULL},
    {"fill_strings", fill_strings, METH_VARARGS, NULL},
    {"make_sequence", make_sequence, METH_VARARGS, NULL},
    {"new_operator", new_operator, METH_VARARGS, NULL},
    {"operator_exception", py_operator_exception, METH_O, NULL},
    {"open_dlpack", open_dlpack, METH_O, NULL},
    {"new_dlpack", new_dlpack, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "ortc._run", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__run(void) {
  if (import_signal_module() < 0) return NULL;
  reset_threads();
#ifndef _WIN32
  pthread_atfork(NULL, NULL, after_fork);
#endif
  PyObject* runner = create_runner_type();
  PyObject* module = runner ? PyModule_Create(&definition) : NULL;
  if (module && PyModule_AddObjectRef(module, "Runner", runner) < 0) Py_CLEAR(module);
  Py_XDECREF(runner);
  return module;
}
