/* OrtValues to and from Python, wherever a loop in Python would be slow. */
#pragma once
#include "process.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL ortc_numpy_api
#ifndef DEFINES_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

_Static_assert(sizeof(npy_intp) == sizeof(int64_t), "NumPy's shapes are passed as the runtime's");

typedef struct {
  ONNXTensorElementDataType element;
  const int64_t* dims;
  size_t rank, count;
} Layout;

extern OrtMemoryInfo* cpu_memory;

/* False for None, and for all that is no tensor. */
bool tensor_layout(const OrtValue* value, Layout* layout);
bool is_plain_array(PyObject* object, PyArray_Descr* dtype);
/* A tensor over the memory of a plain array. */
int wrap_array(PyObject* array, int element, OrtValue** tensor);

/* A capsule that releases the value. It takes it over, and clears `*value`. */
PyObject* own_value(OrtValue** value);
/* An array over the tensor's memory, which it takes over as own_value does. */
PyObject* share_tensor(OrtValue** tensor, const Layout* layout, PyArray_Descr* dtype);
PyObject* copy_tensor(OrtValue* tensor, const Layout* layout, PyArray_Descr* dtype);

PyObject* connect_values(PyObject* module, PyObject* read_other);
PyObject* read_value(PyObject* module, PyObject* address);
PyObject* fill_strings(PyObject* module, PyObject* args);
PyObject* make_sequence(PyObject* module, PyObject* args);
