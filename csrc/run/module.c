#include "module.h"

const OrtApi* ort;
static PyObject* raise_status;
static unsigned long main_thread;

bool on_main_thread(void) { return PyThread_get_thread_ident() == main_thread; }

/* Hands a failed status to ortc.raw, which releases it and raises. */
int raise_on_failure(OrtStatus* status, const char* function) {
  if (!status) return 0;
  Py_XDECREF(PyObject_CallFunction(raise_status, "ns", (Py_ssize_t)status, function));
  return -1;
}

static PyObject* connect_api(PyObject* Py_UNUSED(module), PyObject* args) {
  Py_ssize_t api;
  if (!PyArg_ParseTuple(args, "nkOOO", &api, &main_thread, &raise_status, &wake_watchdog,
                        &get_interrupt_handler)) {
    return NULL;
  }
  ort = (const OrtApi*)api;
  Py_INCREF(raise_status);
  Py_INCREF(wake_watchdog);
  Py_INCREF(get_interrupt_handler);
  Py_RETURN_NONE;
}

static PyObject* after_fork(PyObject* Py_UNUSED(module), PyObject* Py_UNUSED(unused)) {
  main_thread = PyThread_get_thread_ident();
  forget_flights();
  Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"connect", connect_api, METH_VARARGS, NULL},
    {"after_fork", after_fork, METH_NOARGS, NULL},
    {"stop_overdue", stop_overdue, METH_O, NULL},
    {"stop_all", stop_all, METH_NOARGS, NULL},
    {"set_log_handler", set_log_handler, METH_O, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "ortc._run", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__run(void) {
  PyObject* runner = create_runner_type();
  PyObject* module = runner ? PyModule_Create(&definition) : NULL;
  if (module && PyModule_AddObjectRef(module, "Runner", runner) < 0) Py_CLEAR(module);
  Py_XDECREF(runner);
  return module;
}
