#include "ports.h"

#include <string.h>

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

int parse_ports(Ports* ports, PyObject* signature, PyObject* descriptions, size_t input_count) {
  const size_t count = PyTuple_Size(descriptions);
  *ports = (Ports){.signature = Py_NewRef(signature),
                   .descriptions = Py_NewRef(descriptions),
                   .inputs = PyMem_Calloc(count, sizeof(Port)),
                   .input_count = input_count,
                   .output_count = count - input_count};
  if (!ports->inputs) return no_memory();
  ports->outputs = ports->inputs + input_count;
  for (size_t i = 0; i < count; i++) {
    if (parse_port(PyTuple_GetItem(descriptions, i), &ports->inputs[i]) < 0) return -1;
  }
  return 0;
}

void free_ports(Ports* ports) {
  for (size_t i = 0; ports->inputs && i < ports->input_count; i++) {
    ort->ReleaseValue(ports->inputs[i].spare);
  }
  Py_DECREF(ports->signature);
  Py_DECREF(ports->descriptions);
  PyMem_Free(ports->inputs);
}

int refuse(const Ports* ports, const char* method, PyObject* culprit) {
  Py_XDECREF(PyObject_CallMethod(ports->signature, method, "(O)", culprit));
  return -1;
}

void explain_failure(const Ports* ports, const Call* call) {
  PyObject *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  PyObject* inputs = PyList_New(call->input_count);
  for (size_t i = 0; inputs && i < call->input_count; i++) {
    PyObject* input = Py_BuildValue("yn", call->input_names[i], (Py_ssize_t)call->inputs[i]);
    if (!input || PyList_SetItem(inputs, i, input) < 0) Py_CLEAR(inputs);
  }
  PyObject* result = PyObject_CallMethod(ports->signature, "explain", "ON", error, inputs);
  if (result) {
    Py_DECREF(result);
    PyErr_Restore(type, error, traceback);
  } else {
    Py_DECREF(type);
    Py_DECREF(error);
    Py_XDECREF(traceback);
  }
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

/* A loop mostly feeds the same address again, as NumPy reuses memory. That saves making a tensor. */
static int wrap(Port* port, PyArrayObject* array, OrtValue** tensor) {
  void* data = NULL;
  Layout layout;
  if (port->spare) discard(ort->GetTensorMutableData(port->spare, &data));
  if (data != PyArray_DATA(array) || !tensor_layout(port->spare, &layout) ||
      (int)layout.rank != PyArray_NDIM(array) ||
      (layout.rank && memcmp(layout.dims, PyArray_DIMS(array), layout.rank * sizeof(int64_t)))) {
    return wrap_array((PyObject*)array, port->element, tensor);
  }
  *tensor = port->spare;
  port->spare = NULL;
  return 0;
}

static int feed(const Ports* ports, Port* port, PyObject* value, Call* call) {
  PyObject* owner = fits(port, value)
                        ? Py_NewRef(value)
                        : PyObject_CallMethod(ports->signature, "convert", "OO", port->name, value);
  if (!owner) return -1;
  if (owner == Py_None) { /* an optional input is fed None by leaving it out */
    Py_DECREF(owner);
    return 0;
  }
  const size_t i = call->input_count++;
  call->input_names[i] = port->c_name;
  call->owners[i] = owner;
  if (PyArray_CheckExact(owner)) return wrap(port, (PyArrayObject*)owner, &call->inputs[i]);
  call->inputs[i] = PyLong_AsVoidPtr(PyTuple_GetItem(owner, 0)); /* (address, what keeps it) */
  return 0;
}

static int feed_all(const Ports* ports, PyObject* feeds, Call* call) {
  Py_ssize_t unused = PyDict_Size(feeds);
  for (Port* port = ports->inputs; port < ports->inputs + ports->input_count; port++) {
    PyObject* value = unused ? PyDict_GetItemWithError(feeds, port->name) : NULL;
    if (value) {
      unused--;
      if (feed(ports, port, value, call) < 0) return -1;
    } else if (PyErr_Occurred()) {
      return -1;
    } else if (port->required) {
      return refuse(ports, "refuse_names", feeds);
    }
  }
  return unused ? refuse(ports, "refuse_names", feeds) : 0;
}

static const Port* selected(const Ports* ports, Wanted wanted, size_t i) {
  if (wanted.selection == Py_None) return &ports->outputs[i];
  return &ports->outputs[PyLong_AsSize_t(PyTuple_GetItem(wanted.selection, i))];
}

static bool is_kept(Wanted wanted, size_t i) {
  return wanted.kept != Py_None && PyTuple_GetItem(wanted.kept, i) != Py_None;
}

static void name_outputs(const Ports* ports, Wanted wanted, Call* call) {
  for (size_t i = 0; i < call->output_count; i++) {
    call->output_names[i] = selected(ports, wanted, i)->c_name;
    void* place = is_kept(wanted, i) ? PyLong_AsVoidPtr(PyTuple_GetItem(wanted.kept, i)) : NULL;
    call->places[i] = place ? place : cpu_memory;
    if (place) call->to_devices = true;
  }
}

Call* call_from_feeds(const Ports* ports, PyObject* mapping, Wanted wanted) {
  const size_t outputs =
      wanted.selection == Py_None ? ports->output_count : (size_t)PyTuple_Size(wanted.selection);
  Call* call = new_call(ports->input_count, outputs);
  if (!call) return NULL;
  call->output_count = outputs;
  name_outputs(ports, wanted, call);
  PyObject* feeds = PyDict_CheckExact(mapping)
                        ? Py_NewRef(mapping)
                        : PyObject_CallMethod(ports->signature, "as_dict", "(O)", mapping);
  if (!feeds || feed_all(ports, feeds, call) < 0) {
    free_call(ports, call);
    call = NULL;
  }
  Py_XDECREF(feeds);
  return call;
}

void free_call(const Ports* ports, Call* call) {
  for (size_t i = 0; i < call->output_count; i++) ort->ReleaseValue(call->outputs[i]);
  Port* port = ports->inputs;
  for (size_t i = 0; i < call->input_count; i++) {
    while (port->c_name != call->input_names[i]) port++; /* they were fed in this order */
    if (PyArray_CheckExact(call->owners[i])) {
      ort->ReleaseValue(port->spare);
      port->spare = call->inputs[i];
    }
    Py_DECREF(call->owners[i]);
  }
  PyMem_Free(call);
}

/* The size of an output that can become an array without Python's help, or else -1. */
static Py_ssize_t array_bytes(const Port* port, const OrtValue* value, Layout* layout) {
  if (!port->dtype || !value || !tensor_layout(value, layout)) return -1;
  if ((int)layout->element != port->element) return -1;
  return layout->count * PyDataType_ELSIZE(port->dtype);
}

static size_t total_bytes(const Ports* ports, const Call* call, Wanted wanted) {
  size_t total = 0;
  for (size_t i = 0; i < call->output_count; i++) {
    Layout layout;
    const Py_ssize_t bytes = array_bytes(selected(ports, wanted, i), call->outputs[i], &layout);
    if (bytes > 0) total += bytes;
  }
  return total;
}

static PyObject* keep(const Ports* ports, const Port* port, OrtValue** value, PyObject* runner) {
  const Py_ssize_t address = (Py_ssize_t)*value;
  Layout layout = {0};
  tensor_layout(*value, &layout);
  PyObject* shape = PyArray_IntTupleFromIntp((int)layout.rank, (const npy_intp*)layout.dims);
  return PyObject_CallMethod(ports->signature, "keep", "OnNNO", port->name, address, shape,
                             own_value(value), runner);
}

PyObject* collect_outputs(const Ports* ports, Call* call, Wanted wanted, Arena* arena,
                          PyObject* runner) {
  PyObject* results = PyDict_New();
  int copy_large = -1; /* decided at the first large output */
  for (size_t i = 0; results && i < call->output_count; i++) {
    const Port* port = selected(ports, wanted, i);
    OrtValue** value = &call->outputs[i];
    Layout layout;
    const Py_ssize_t bytes = array_bytes(port, *value, &layout);
    if (bytes > ALWAYS_COPIED && copy_large < 0) {
      copy_large = dwarfs(arena, total_bytes(ports, call, wanted));
    }
    PyObject* result;
    if (is_kept(wanted, i)) {
      arena->shared_output = port->c_name;
      result = keep(ports, port, value, runner);
    } else if (bytes < 0) {
      result = PyObject_CallMethod(ports->signature, "decode", "On", port->name, (Py_ssize_t)*value);
    } else if (bytes <= ALWAYS_COPIED || copy_large) {
      result = copy_tensor(*value, &layout, port->dtype);
    } else {
      arena->shared_output = port->c_name;
      result = share_tensor(value, &layout, port->dtype);
    }
    if (!result || PyDict_SetItem(results, port->name, result) < 0) Py_CLEAR(results);
    Py_XDECREF(result);
  }
  return results;
}
