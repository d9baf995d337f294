#include "runner.h"

#include <math.h>

#include "execute.h"
#include "ports.h"

typedef struct {
  PyObject_HEAD
  Session session;
  Arena arena;
  Ports ports;
  PyObject* borrowed; /* what the session points to, and so must outlive it */
  Py_ssize_t users; /* the last one to leave a closed session releases it */
  Py_ssize_t running;
  size_t created_at_depth, used_at_depth; /* values of fork_depth */
  bool closed, survives_fork, broken_by_fork;
} Runner;

static int enter(Runner* self) {
  if (self->used_at_depth != fork_depth) {
    self->broken_by_fork = self->running > 0 || !self->survives_fork;
    self->used_at_depth = fork_depth;
  }
  if (self->closed) return refuse(&self->ports, "refuse_closed", Py_None);
  if (self->broken_by_fork) return refuse(&self->ports, "refuse_forked", Py_None);
  self->users++;
  return 0;
}

static void leave(Runner* self) {
  if (--self->users > 0 || !self->closed || !self->session.handle) return;
  OrtSession* session = self->session.handle;
  self->session.handle = NULL;
  /* Releasing a session joins its threads, and a forked child does not have them. */
  if (self->created_at_depth != fork_depth) return;
  PyObject *type, *exception, *traceback;
  PyErr_Fetch(&type, &exception, &traceback);
  if (release_session(session, &self->arena)) Py_CLEAR(self->borrowed);
  PyErr_Restore(type, exception, traceback);
}

static int run_call(Runner* self, const Call* call, OrtRunOptions* options, double timeout) {
  self->running++;
  const int result = execute(&self->session, call, options, timeout);
  self->running--;
  if (result < 0) explain_failure(&self->ports, call);
  return result;
}

static void free_bound_call(PyObject* capsule) {
  PyMem_Free(PyCapsule_GetPointer(capsule, NULL));
  Py_DECREF((PyObject*)PyCapsule_GetContext(capsule));
}

static PyObject* run(Runner* self, PyObject* const* args, Py_ssize_t count) {
  PyObject *feeds = args[0], *result = NULL;
  const double timeout = count > 2 ? PyFloat_AsDouble(args[2]) : INFINITY;
  OrtRunOptions* options = count > 2 ? PyLong_AsVoidPtr(args[3]) : NULL;
  const Wanted wanted = {args[1], count > 2 ? args[4] : Py_None};
  if (enter(self) < 0) return NULL;
  Call* call;
  if (PyCapsule_CheckExact(feeds) && PyCapsule_GetDestructor(feeds) == free_bound_call) {
    call = PyCapsule_GetPointer(feeds, NULL);
    if (run_call(self, call, options, timeout) == 0) result = Py_NewRef(Py_None);
  } else if ((call = call_from_feeds(&self->ports, feeds, wanted))) {
    if (run_call(self, call, options, timeout) == 0) {
      result = collect_outputs(&self->ports, call, wanted, &self->arena, (PyObject*)self);
    }
    free_call(&self->ports, call);
  }
  leave(self);
  return result;
}

/* `bound` is a tuple of (port's index, value's address, ...). */
static void bind_side(PyObject* bound, const Port* ports, const char** names, OrtValue** values) {
  for (Py_ssize_t i = 0; i < PyTuple_Size(bound); i++) {
    PyObject* entry = PyTuple_GetItem(bound, i);
    names[i] = ports[PyLong_AsSize_t(PyTuple_GetItem(entry, 0))].c_name;
    values[i] = PyLong_AsVoidPtr(PyTuple_GetItem(entry, 1));
  }
}

static PyObject* bind_call(Runner* self, PyObject* args) {
  PyObject *inputs, *outputs;
  Py_ssize_t binding;
  if (!PyArg_ParseTuple(args, "O!O!n", &PyTuple_Type, &inputs, &PyTuple_Type, &outputs, &binding)) {
    return NULL;
  }
  Call* call = new_call(PyTuple_Size(inputs), PyTuple_Size(outputs));
  if (!call) return NULL;
  call->binding = (OrtIoBinding*)binding;
  call->input_count = PyTuple_Size(inputs);
  call->output_count = PyTuple_Size(outputs);
  bind_side(inputs, self->ports.inputs, call->input_names, call->inputs);
  bind_side(outputs, self->ports.outputs, call->output_names, call->outputs);
  PyObject* capsule = PyCapsule_New(call, NULL, free_bound_call);
  if (capsule) {
    PyCapsule_SetContext(capsule, Py_NewRef(args));
  } else {
    PyMem_Free(call);
  }
  return capsule;
}

static void end_hold(PyObject* capsule) {
  Runner* self = PyCapsule_GetPointer(capsule, "ortc.Hold");
  leave(self);
  Py_DECREF(self);
}

static PyObject* hold(Runner* self, PyObject* Py_UNUSED(unused)) {
  PyObject* capsule = PyCapsule_New(self, "ortc.Hold", end_hold);
  if (capsule) {
    Py_INCREF((PyObject*)self);
    self->users++;
  }
  return capsule;
}

static PyObject* session_address(Runner* self, PyObject* Py_UNUSED(unused)) {
  if (enter(self) < 0) return NULL;
  leave(self);
  return PyLong_FromVoidPtr(self->session.handle);
}

static PyObject* close_runner(Runner* self, PyObject* Py_UNUSED(unused)) {
  self->closed = true;
  self->users++;
  leave(self);
  Py_RETURN_NONE;
}

static PyObject* new_runner(PyTypeObject* type, PyObject* args, PyObject* Py_UNUSED(keywords)) {
  Py_ssize_t session, input_count;
  PyObject *signature, *descriptions, *borrowed;
  int denormals_as_zero, survives_fork;
  if (!PyArg_ParseTuple(args, "nOO!nOpp", &session, &signature, &PyTuple_Type, &descriptions,
                        &input_count, &borrowed, &denormals_as_zero, &survives_fork)) {
    return NULL;
  }
  Runner* self = (Runner*)PyType_GenericAlloc(type, 0);
  if (!self) return NULL;
  if (parse_ports(&self->ports, signature, descriptions, input_count) < 0) {
    Py_DECREF(self);
    return NULL;
  }
  self->created_at_depth = self->used_at_depth = fork_depth;
  self->survives_fork = survives_fork;
  self->borrowed = Py_NewRef(borrowed);
  self->session = (Session){(OrtSession*)session, denormals_as_zero, 0};
  self->arena = open_arena(self->session.handle, cpu_memory);
  return (PyObject*)self;
}

/* If the session could not be released, what it borrowed stays for good too. */
static void free_runner(Runner* self) {
  PyTypeObject* type = Py_TYPE((PyObject*)self);
  Py_DECREF(close_runner(self, NULL));
  free_ports(&self->ports);
  PyObject_Free(self);
  Py_DECREF(type);
}

#define METHOD(name, function, flags) {name, (PyCFunction)(void (*)(void))function, flags, NULL}

static PyMethodDef methods[] = {
    METHOD("run", run, METH_FASTCALL),
    METHOD("bind", bind_call, METH_VARARGS),
    METHOD("hold", hold, METH_NOARGS),
    METHOD("address", session_address, METH_NOARGS),
    METHOD("close", close_runner, METH_NOARGS),
    {0},
};

PyObject* create_runner_type(void) {
  static PyType_Slot slots[] = {
      {Py_tp_new, new_runner}, {Py_tp_dealloc, free_runner}, {Py_tp_methods, methods}, {0}};
  static PyType_Spec spec = {"ortc._run.Runner", sizeof(Runner), 0, Py_TPFLAGS_DEFAULT, slots};
  return PyType_FromSpec(&spec);
}
