/* Runner: owns an OrtSession, and runs it in one call from Python.
 *
 * An array that fits its input goes in as it is, and a numeric tensor comes out as an array.
 * Every other value, and the wording of every error, is left to runtime/signature.py. */
#include "module.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>
#include <string.h>

_Static_assert(sizeof(npy_intp) == sizeof(int64_t), "NumPy's shapes are passed as the runtime's");

/* One live output keeps its session's arena, so outputs up to this size are copied out of it. */
#define COPY_LIMIT (256 * 1024)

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
  OrtSession* session;
  PyObject* signature;
  PyObject* descriptions;
  Port *inputs, *outputs;
  Py_ssize_t input_count, output_count;
  Py_ssize_t users; /* the last one to leave a closed session releases it */
  bool closed;
} Runner;

static OrtMemoryInfo* cpu_memory;

/* Calls a method of the signature that raises. */
static int refuse(Runner* self, const char* method, PyObject* culprit) {
  Py_XDECREF(PyObject_CallMethod(self->signature, method, "(O)", culprit));
  return -1;
}

static int enter(Runner* self) {
  if (self->closed) return refuse(self, "refuse_closed", Py_None);
  self->users++;
  return 0;
}

static void leave(Runner* self) {
  if (--self->users > 0 || !self->closed || !self->session) return;
  OrtSession* session = self->session;
  self->session = NULL;
  release_session(session);
}

static bool fits(const Port* port, PyObject* value) {
  if (!port->dtype || !PyArray_CheckExact(value)) return false;
  PyArrayObject* array = (PyArrayObject*)value;
  PyArray_Descr* dtype = PyArray_DESCR(array);
  if (!PyArray_CHKFLAGS(array, NPY_ARRAY_CARRAY_RO)) return false;
  if (dtype != port->dtype && !PyArray_EquivTypes(dtype, port->dtype)) return false;
  if (!port->dims) return true;
  if (PyArray_NDIM(array) != port->rank) return false;
  for (int i = 0; i < port->rank; i++) {
    if (port->dims[i] >= 0 && port->dims[i] != PyArray_DIM(array, i)) return false;
  }
  return true;
}

/* Adds one input to the call. Its memory belongs to `*owner`, which is set even on failure. */
static int feed(Runner* self, const Port* port, PyObject* value, ortc_call* call,
                PyObject** owner) {
  *owner = Py_NewRef(value);
  if (!fits(port, value)) {
    *owner = PyObject_CallMethod(self->signature, "convert", "OO", port->name, value);
    Py_DECREF(value);
    if (!*owner) return -1;
  }
  if (*owner == Py_None) return 0; /* an optional input is fed None by leaving it out */

  OrtValue** input = &call->inputs[call->input_count];
  call->input_names[call->input_count++] = port->c_name;
  if (PyTuple_CheckExact(*owner)) { /* (address, what keeps it alive) */
    *input = PyLong_AsVoidPtr(PyTuple_GetItem(*owner, 0));
    return 0;
  }
  PyArrayObject* array = (PyArrayObject*)*owner;
  size_t size = PyArray_ITEMSIZE(array);
  for (int i = 0; i < PyArray_NDIM(array); i++) size *= PyArray_DIM(array, i);
  return raise_on_failure(
      ort->CreateTensorWithDataAsOrtValue(cpu_memory, PyArray_DATA(array), size,
                                          (const int64_t*)PyArray_DIMS(array), PyArray_NDIM(array),
                                          port->element, input),
      "CreateTensorWithDataAsOrtValue");
}

/* owners[i] belongs to inputs[i], up to and including i == input_count. */
static int feed_all(Runner* self, PyObject* feeds, ortc_call* call, PyObject** owners) {
  Py_ssize_t unused = PyDict_Size(feeds);
  for (const Port* port = self->inputs; port < self->inputs + self->input_count; port++) {
    PyObject* value = unused ? PyDict_GetItemWithError(feeds, port->name) : NULL;
    if (value) {
      unused--;
      Py_CLEAR(owners[call->input_count]);
      if (feed(self, port, value, call, &owners[call->input_count]) < 0) return -1;
    } else if (PyErr_Occurred()) {
      return -1;
    } else if (port->required) {
      return refuse(self, "refuse_names", feeds);
    }
  }
  return unused ? refuse(self, "refuse_names", feeds) : 0;
}

static void release_capsule(PyObject* capsule) {
  ort->ReleaseValue(PyCapsule_GetPointer(capsule, "OrtValue"));
}

/* Clears `*value` if the result takes it over. */
static PyObject* to_python(Runner* self, const Port* port, OrtValue** value) {
  ONNXTensorElementDataType element = 0;
  const int64_t* dims = NULL;
  size_t rank = 0;
  int has_value = 0, is_tensor = 0;
  if (port->dtype) discard(ort->HasValue(*value, &has_value)); /* IsTensor says yes to None */
  if (has_value) discard(ort->IsTensor(*value, &is_tensor));
  if (is_tensor) {
    discard(ort->GetTensorElementTypeAndShapeDataReference(*value, &element, &dims, &rank));
  }
  if (!is_tensor || (int)element != port->element) {
    return PyObject_CallMethod(self->signature, "decode", "On", port->name, (Py_ssize_t)*value);
  }

  void* data;
  if (raise_on_failure(ort->GetTensorMutableData(*value, &data), "GetTensorMutableData") < 0) {
    return NULL;
  }
  size_t size = PyDataType_ELSIZE(port->dtype);
  for (size_t i = 0; i < rank; i++) size *= dims[i];
  const bool copy = size <= COPY_LIMIT;
  PyArrayObject* array = (PyArrayObject*)PyArray_NewFromDescr(
      &PyArray_Type, (PyArray_Descr*)Py_NewRef((PyObject*)port->dtype), (int)rank,
      (const npy_intp*)dims, NULL, copy ? NULL : data, copy ? 0 : NPY_ARRAY_CARRAY, NULL);
  if (!array) return NULL;
  if (!copy) {
    PyObject* base = PyCapsule_New(*value, "OrtValue", release_capsule);
    if (base) *value = NULL;
    if (!base || PyArray_SetBaseObject(array, base) < 0) Py_CLEAR(array);
  } else if (size) { /* an empty tensor's data is NULL */
    memcpy(PyArray_DATA(array), data, size);
  }
  return (PyObject*)array;
}

/* `selection` is None for all outputs, or a tuple of their indices. */
static const Port* selected(Runner* self, PyObject* selection, size_t i) {
  return self->outputs + (selection == Py_None ? i : PyLong_AsSize_t(PyTuple_GetItem(selection, i)));
}

static PyObject* collect(Runner* self, PyObject* selection, ortc_call* call) {
  PyObject* results = PyDict_New();
  for (size_t i = 0; results && i < call->output_count; i++) {
    const Port* port = selected(self, selection, i);
    PyObject* result = to_python(self, port, &call->outputs[i]);
    if (!result || PyDict_SetItem(results, port->name, result) < 0) Py_CLEAR(results);
    Py_XDECREF(result);
  }
  return results;
}

/* `control` is the last two arguments of both kinds of run: a deadline, and run options or None. */
static int execute(Runner* self, const ortc_call* call, PyObject* const* control) {
  OrtRunOptions* options = control[1] == Py_None ? NULL : PyLong_AsVoidPtr(control[1]);
  return run_stoppably(self->session, call, PyFloat_AsDouble(control[0]), options);
}

static PyObject* run(Runner* self, PyObject* const* args, Py_ssize_t Py_UNUSED(count)) {
  PyObject* selection = args[1];
  const size_t n = self->input_count + 1;
  const size_t m = selection == Py_None ? self->output_count : PyTuple_Size(selection);
  void** slots = PyMem_Calloc(3 * n + 2 * m, sizeof(void*));
  if (!slots) return PyErr_NoMemory();
  PyObject** owners = (PyObject**)slots;
  ortc_call call = {.input_names = (const char**)(slots + n),
                    .inputs = (OrtValue**)(slots + 2 * n),
                    .output_names = (const char**)(slots + 3 * n),
                    .outputs = (OrtValue**)(slots + 3 * n + m),
                    .output_count = m};
  for (size_t i = 0; i < m; i++) call.output_names[i] = selected(self, selection, i)->c_name;

  PyObject* results = NULL;
  PyObject* feeds = PyDict_CheckExact(args[0])
                        ? Py_NewRef(args[0])
                        : PyObject_CallMethod(self->signature, "as_dict", "(O)", args[0]);
  if (feeds && enter(self) == 0) {
    if (feed_all(self, feeds, &call, owners) == 0 && execute(self, &call, args + 2) == 0) {
      results = collect(self, selection, &call);
    }
    for (size_t i = 0; i < m; i++) ort->ReleaseValue(call.outputs[i]);
    for (size_t i = 0; i <= call.input_count; i++) {
      if (owners[i] && PyArray_CheckExact(owners[i])) ort->ReleaseValue(call.inputs[i]);
      Py_XDECREF(owners[i]);
    }
    leave(self);
  }
  Py_XDECREF(feeds);
  PyMem_Free(slots);
  return results;
}

static PyObject* run_call(Runner* self, PyObject* const* args, Py_ssize_t Py_UNUSED(count)) {
  if (enter(self) < 0) return NULL;
  int result = execute(self, PyLong_AsVoidPtr(args[0]), args + 1);
  leave(self);
  return result < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject* hold(Runner* self, PyObject* Py_UNUSED(unused)) {
  return enter(self) < 0 ? NULL : PyLong_FromVoidPtr(self->session);
}

static PyObject* let_go(Runner* self, PyObject* Py_UNUSED(exception)) {
  leave(self);
  Py_RETURN_NONE;
}

static PyObject* close_runner(Runner* self, PyObject* Py_UNUSED(unused)) {
  self->closed = true;
  self->users++;
  return let_go(self, NULL);
}

static PyObject* abandon(Runner* self, PyObject* Py_UNUSED(unused)) {
  self->users++;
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
  PyObject *signature, *descriptions;
  if (!PyArg_ParseTuple(args, "nOO!n", &session, &signature, &PyTuple_Type, &descriptions,
                        &input_count)) {
    return NULL;
  }
  if (PyArray_ImportNumPyAPI() < 0) return NULL;
  if (!cpu_memory &&
      raise_on_failure(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &cpu_memory),
                       "CreateCpuMemoryInfo") < 0) {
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
  self->session = (OrtSession*)session;
  return (PyObject*)self;
}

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
    METHOD("run_call", run_call, METH_FASTCALL),
    METHOD("__enter__", hold, METH_NOARGS),
    METHOD("__exit__", let_go, METH_VARARGS),
    METHOD("close", close_runner, METH_NOARGS),
    METHOD("abandon", abandon, METH_NOARGS),
    {0},
};

PyObject* create_runner_type(void) {
  static PyType_Slot slots[] = {
      {Py_tp_new, new_runner}, {Py_tp_dealloc, free_runner}, {Py_tp_methods, methods}, {0}};
  static PyType_Spec spec = {"ortc._run.Runner", sizeof(Runner), 0, Py_TPFLAGS_DEFAULT, slots};
  return PyType_FromSpec(&spec);
}
