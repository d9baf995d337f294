#include "process.h"

const OrtApi* ort;
size_t fork_depth;
static PyObject* raise_status;
static unsigned long main_thread;

static int become_main_thread(void* Py_UNUSED(unused)) {
  main_thread = PyThread_get_thread_ident();
  return 0;
}

bool on_main_thread(void) { return PyThread_get_thread_ident() == main_thread; }

void note_fork(void) {
  fork_depth++;
  become_main_thread(NULL);
}

PyObject* connect_runtime(PyObject* Py_UNUSED(module), PyObject* args) {
  Py_ssize_t api;
  if (!PyArg_ParseTuple(args, "nO", &api, &raise_status)) return NULL;
  ort = (const OrtApi*)api;
  Py_INCREF(raise_status);
  Py_AddPendingCall(become_main_thread, NULL); /* only the main thread makes such calls */
  Py_RETURN_NONE;
}

int raise_on_failure(OrtStatus* status, const char* function) {
  if (!status) return 0;
  Py_XDECREF(PyObject_CallFunction(raise_status, "ns", (Py_ssize_t)status, function));
  return -1;
}
