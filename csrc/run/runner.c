#include "runner.h"

#include <math.h>

#include "arena.h"
#include "execute.h"
#include "values.h"

/* An input or output. The pointers are borrowed from Runner.descriptions. */
typedef struct {
  PyObject* name;
  const char* c_name;
  PyArray_Descr* dtype; /* NULL when Python converts every value */
  int element;
  const int64_t* dims; /* -1 where free; NULL when the rank is unknown */
  Py_ssize_t rank;
  int required;
} Port;

typedef struct {
  PyObject_HEAD
  Session session;
  Arena arena;
  PyObject *signature, *descriptions;
  PyObject* borrowed; /* what the session points to, and so must outlive it */
  Port *inputs, *outputs;
  Py_ssize_t input_count, output_count;
  Py_ssize_t users; /* the last one to leave a closed session releases it */
  Py_ssize_t running;
  size_t created_at_depth, used_at_depth; /* values of fork_depth */
  bool closed, forked_in_a_run;
} Runner;

static size_t leak_requests;

PyObject* leak_running(PyObject* Py_UNUSED(module), PyObject* Py_UNUSED(unused)) {
  leak_requests++;
  Py_RETURN_NONE;
}

/* Calls a method of the signature that raises. */
static int refuse(Runner* self, const char* method, PyObject* culprit) {
  Py_XDECREF(PyObject_CallMethod(self->signature, method, "(O)", culprit));
  return -1;
}

static int enter(Runner* self) {
  if (self->used_at_depth != fork_depth) {
    self->forked_in_a_run = self->running > 0;
    self->used_at_depth = fork_depth;
  }
  if (self->closed) return refuse(self, "refuse_closed", Py_None);
  if (self->forked_in_a_run) return refuse(self, "refuse_forked", Py_None);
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

static bool fits(const Port* port, PyObject* value) {
  if (!port->dtype || !is_plain_array(value, port->dtype)) return false;
  if (!port->dims) return true;
  PyArrayObject* array = (PyArrayObject*)value;
  if (PyArray_NDIM(array) != port->rank) return false;
  for (int i = 0; i < port->rank; i++) {
    if (port->dims[i] >= 0 && port->dims[i] != PyArray_DIM(array, i)) return false;
  }
  return true;
}

static int feed(Runner* self, const Port* port, PyObject* value, Call* call) {
  PyObject* owner = Py_NewRef(value);
  if (!fits(port, value)) {
    owner = PyObject_CallMethod(self->signature, "convert", "OO", port->name, value);
    Py_DECREF(value);
    if (!owner) return -1;
  }
  if (owner == Py_None) { /* an optional input is fed None by leaving it out */
    Py_DECREF(owner);
    return 0;
  }
  const size_t i = call->input_count++;
  call->input_names[i] = port->c_name;
  call->owners[i] = owner;
  if (PyArray_CheckExact(owner)) return wrap_array(owner, port->element, &call->inputs[i]);
  call->inputs[i] = PyLong_AsVoidPtr(PyTuple_GetItem(owner, 0)); /* (address, what keeps it) */
  return 0;
}

static int feed_all(Runner* self, PyObject* feeds, Call* call) {
  Py_ssize_t unused = PyDict_Size(feeds);
  for (const Port* port = self->inputs; port < self->inputs + self->input_count; port++) {
    PyObject* value = unused ? PyDict_GetItemWithError(feeds, port->name) : NULL;
    if (value) {
      unused--;
      if (feed(self, port, value, call) < 0) return -1;
    } else if (PyErr_Occurred()) {
      return -1;
    } else if (port->required) {
      return refuse(self, "refuse_names", feeds);
    }
  }
  return unused ? refuse(self, "refuse_names", feeds) : 0;
}

/* `selection` is None for all outputs, or a tuple of their indices. */
static const Port* selected(Runner* self, PyObject* selection, size_t i) {
  return self->outputs + (selection == Py_None ? i : PyLong_AsSize_t(PyTuple_GetItem(selection, i)));
}

/* `kept` is None, or has for each output None, the address of the memory to leave it in, or a
 * tuple that begins with the address of the caller's own OrtValue. */
static PyObject* place_of(PyObject* kept, size_t i) {
  return kept == Py_None ? Py_None : PyTuple_GetItem(kept, i);
}

static int choose_places(PyObject* kept, Call* call) {
  for (size_t i = 0; kept != Py_None && i < call->output_count; i++) {
    PyObject* wish = place_of(kept, i);
    if (PyTuple_Check(wish)) call->outputs[i] = PyLong_AsVoidPtr(PyTuple_GetItem(wish, 0));
    const OrtMemoryInfo* place = PyLong_Check(wish) ? PyLong_AsVoidPtr(wish) : NULL;
    if (!place) continue; /* the host */
    if (!call->places) {
      if (!(call->places = PyMem_Malloc(call->output_count * sizeof place))) return PyErr_NoMemory(), -1;
      for (size_t j = 0; j < call->output_count; j++) call->places[j] = cpu_memory;
    }
    call->places[i] = place;
  }
  return 0;
}

static bool is_numeric(const Port* port, const OrtValue* value, Layout* layout) {
  return port->dtype && tensor_layout(value, layout) && (int)layout->element == port->element;
}

static size_t bytes_of(const Port* port, const Layout* layout) {
  return layout->count * PyDataType_ELSIZE(port->dtype);
}

static bool should_copy_outputs(Runner* self, PyObject* selection, const Call* call) {
  size_t total = 0;
  Layout layout;
  for (size_t i = 0; i < call->output_count; i++) {
    const Port* port = selected(self, selection, i);
    if (call->outputs[i] && is_numeric(port, call->outputs[i], &layout)) total += bytes_of(port, &layout);
  }
  return dwarfs(&self->arena, total);
}

static PyObject* keep(Runner* self, const Port* port, OrtValue** value) {
  const Py_ssize_t address = (Py_ssize_t)*value;
  Layout layout = {0};
  tensor_layout(*value, &layout);
  PyObject* shape = PyArray_IntTupleFromIntp((int)layout.rank, (const npy_intp*)layout.dims);
  return PyObject_CallMethod(self->signature, "keep", "OnNNO", port->name, address, shape,
                             own_value(value), self);
}

static PyObject* collect(Runner* self, PyObject* selection, PyObject* kept, Call* call) {
  PyObject* results = PyDict_New();
  int copy_large = -1; /* decided at the first large output */
  for (size_t i = 0; results && i < call->output_count; i++) {
    const Port* port = selected(self, selection, i);
    OrtValue** value = &call->outputs[i];
    PyObject* result;
    Layout layout;
    if (place_of(kept, i) != Py_None) {
      if (PyTuple_Check(place_of(kept, i))) continue;
      result = keep(self, port, value);
    } else if (!is_numeric(port, *value, &layout)) {
      result = PyObject_CallMethod(self->signature, "decode", "On", port->name, (Py_ssize_t)*value);
    } else {
      const bool large = bytes_of(port, &layout) > ALWAYS_COPIED;
      if (large && copy_large < 0) copy_large = should_copy_outputs(self, selection, call);
      result = large && !copy_large ? share_tensor(value, &layout, port->dtype)
                                    : copy_tensor(*value, &layout, port->dtype);
    }
    if (!result || PyDict_SetItem(results, port->name, result) < 0) Py_CLEAR(results);
    Py_XDECREF(result);
  }
  return results;
}

typedef struct {
  PyObject *selection, *kept;
  OrtRunOptions* options;
  double timeout;
} Request;

/* `inputs` keeps the memory of the call's inputs alive, or is NULL if the call does. */
static int run_call(Runner* self, const Call* call, const Request* request, PyObject* inputs) {
  const size_t leaks = leak_requests;
  self->running++;
  const int result = execute(&self->session, call, request->options, request->timeout);
  self->running--;
  if (leaks != leak_requests) {
    self->users++;
    Py_XINCREF(inputs);
    for (size_t i = 0; i < call->input_count; i++) Py_XINCREF(call->owners[i]);
  }
  return result;
}

static PyObject* run_feeds(Runner* self, PyObject* mapping, const Request* request) {
  PyObject* selection = request->selection;
  const size_t outputs = selection == Py_None ? self->output_count : PyTuple_Size(selection);
  Call* call = new_call(self->input_count, outputs);
  if (!call) return NULL;
  call->output_count = outputs;
  for (size_t i = 0; i < outputs; i++) call->output_names[i] = selected(self, selection, i)->c_name;

  PyObject* results = NULL;
  PyObject* feeds = PyDict_CheckExact(mapping)
                        ? Py_NewRef(mapping)
                        : PyObject_CallMethod(self->signature, "as_dict", "(O)", mapping);
  if (feeds && feed_all(self, feeds, call) == 0 && choose_places(request->kept, call) == 0 &&
      run_call(self, call, request, NULL) == 0) {
    results = collect(self, selection, request->kept, call);
  }
  for (size_t i = 0; i < outputs; i++) {
    PyObject* wish = place_of(request->kept, i);
    if (wish == Py_None || !PyTuple_Check(wish)) ort->ReleaseValue(call->outputs[i]);
  }
  for (size_t i = 0; i < call->input_count; i++) {
    if (PyArray_CheckExact(call->owners[i])) ort->ReleaseValue(call->inputs[i]);
    Py_DECREF(call->owners[i]);
  }
  Py_XDECREF(feeds);
  PyMem_Free((void*)call->places);
  PyMem_Free(call);
  return results;
}

static PyObject* run(Runner* self, PyObject* const* args, Py_ssize_t count) {
  Request request = {.selection = args[1], .kept = Py_None, .timeout = INFINITY};
  if (count > 2) {
    request.timeout = PyFloat_AsDouble(args[2]);
    request.options = PyLong_AsVoidPtr(args[3]);
    request.kept = args[4];
  }
  if (enter(self) < 0) return NULL;
  PyObject* result = NULL;
  if (!PyCapsule_IsValid(args[0], "ortc.Call")) {
    result = run_feeds(self, args[0], &request);
  } else if (run_call(self, PyCapsule_GetPointer(args[0], "ortc.Call"), &request, args[0]) == 0) {
    result = PyDict_New();
  }
  leave(self);
  return result;
}

static void free_bound_call(PyObject* capsule) {
  PyMem_Free(PyCapsule_GetPointer(capsule, "ortc.Call"));
  Py_DECREF((PyObject*)PyCapsule_GetContext(capsule));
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
  if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &inputs, &PyTuple_Type, &outputs)) return NULL;
  Call* call = new_call(PyTuple_Size(inputs), PyTuple_Size(outputs));
  if (!call) return NULL;
  call->input_count = PyTuple_Size(inputs);
  call->output_count = PyTuple_Size(outputs);
  bind_side(inputs, self->inputs, call->input_names, call->inputs);
  bind_side(outputs, self->outputs, call->output_names, call->outputs);
  PyObject* capsule = PyCapsule_New(call, "ortc.Call", free_bound_call);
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

static int parse_port(PyObject* description, Port* port) {
  PyObject* dtype;
  if (!PyArg_ParseTuple(description, "UyOiz#p", &port->name, &port->c_name, &dtype, &port->element,
                        &port->dims, &port->rank, &port->required)) {
    return -1;
  }
  port->dtype = PyArray_DescrCheck(dtype) ? (PyArray_Descr*)dtype : NULL;
  port->rank /= sizeof(int64_t);
  return 0;
}

static PyObject* new_runner(PyTypeObject* type, PyObject* args, PyObject* Py_UNUSED(keywords)) {
  Py_ssize_t session, input_count;
  PyObject *signature, *descriptions, *borrowed;
  int denormals_as_zero;
  if (!PyArg_ParseTuple(args, "nOO!nOp", &session, &signature, &PyTuple_Type, &descriptions,
                        &input_count, &borrowed, &denormals_as_zero)) {
    return NULL;
  }
  Runner* self = (Runner*)PyType_GenericAlloc(type, 0);
  if (!self) return NULL;
  const Py_ssize_t count = PyTuple_Size(descriptions);
  self->signature = Py_NewRef(signature);
  self->descriptions = Py_NewRef(descriptions);
  self->inputs = PyMem_Calloc(count, sizeof(Port));
  if (!self->inputs) PyErr_NoMemory();
  for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++) {
    parse_port(PyTuple_GetItem(descriptions, i), &self->inputs[i]);
  }
  if (PyErr_Occurred()) {
    Py_DECREF(self);
    return NULL;
  }
  self->input_count = input_count;
  self->outputs = self->inputs + input_count;
  self->output_count = count - input_count;
  self->created_at_depth = self->used_at_depth = fork_depth;
  self->borrowed = Py_NewRef(borrowed);
  self->session = (Session){(OrtSession*)session, denormals_as_zero, 0};
  self->arena = open_arena(self->session.handle, cpu_memory);
  return (PyObject*)self;
}

/* If the session could not be released, what it borrowed stays for good too. */
static void free_runner(Runner* self) {
  PyTypeObject* type = Py_TYPE((PyObject*)self);
  Py_DECREF(close_runner(self, NULL));
  Py_DECREF(self->signature);
  Py_DECREF(self->descriptions);
  PyMem_Free(self->inputs);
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
