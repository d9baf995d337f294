/* The OrtLoggingFunction. It can be called on any of the runtime's threads. */
#include "module.h"

static PyObject* volatile handler; /* NULL from exit on, when taking the GIL is not safe */

static int raise_now(void* exception) {
  PyErr_SetObject((PyObject*)Py_TYPE(exception), exception);
  Py_DECREF(exception);
  return -1;
}

/* No exception can pass through the runtime. Ctrl-C must not be lost, so it is raised later. */
static void dispose_of_exception(PyObject* callable) {
  if (PyErr_ExceptionMatches(PyExc_Exception) || !on_main_thread()) {
    PyErr_WriteUnraisable(callable);
    return;
  }
  PyObject *type, *exception, *traceback;
  PyErr_Fetch(&type, &exception, &traceback);
  PyErr_NormalizeException(&type, &exception, &traceback);
  if (Py_AddPendingCall(raise_now, exception) < 0) Py_DECREF(exception);
  Py_DECREF(type);
  Py_XDECREF(traceback);
}

static void forward(void* key, OrtLoggingLevel severity, const char* category,
                    const char* logger_id, const char* location, const char* message) {
  PyObject* callable = handler;
  if (!callable) return;
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject *type, *exception, *traceback; /* a session can be released while one propagates */
  PyErr_Fetch(&type, &exception, &traceback);
  PyObject* result = PyObject_CallFunction(callable, "niyyyy", (Py_ssize_t)key, (int)severity,
                                           category, logger_id, location, message);
  if (!result) dispose_of_exception(callable);
  Py_XDECREF(result);
  PyErr_Restore(type, exception, traceback);
  PyGILState_Release(gil);
}

/* A handler is kept for good, since another thread may be about to call it. */
PyObject* set_log_handler(PyObject* Py_UNUSED(module), PyObject* callable) {
  handler = callable == Py_None ? NULL : Py_NewRef(callable);
  return PyLong_FromVoidPtr((void*)forward);
}
