#define DEFINES_NUMPY_API
#include "values.h"

#include <string.h>

OrtMemoryInfo* cpu_memory;
static OrtAllocator* heap;
static PyObject* read_other; /* for what NumPy has no type of its own for */

/* By ONNXTensorElementDataType. */
static const int numpy_types[] = {
    NPY_NOTYPE,  NPY_FLOAT32, NPY_UINT8,  NPY_INT8,   NPY_UINT16,    NPY_INT16,
    NPY_INT32,   NPY_INT64,   NPY_OBJECT, NPY_BOOL,   NPY_FLOAT16,   NPY_FLOAT64,
    NPY_UINT32,  NPY_UINT64,  NPY_COMPLEX64, NPY_COMPLEX128};

PyObject* connect_values(PyObject* Py_UNUSED(module), PyObject* function) {
  read_other = Py_NewRef(function);
  if (PyArray_ImportNumPyAPI() < 0 || CALL(GetAllocatorWithDefaultOptions, &heap) < 0 ||
      CALL(CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault, &cpu_memory) < 0) {
    return NULL;
  }
  Py_RETURN_NONE;
}

bool tensor_layout(const OrtValue* value, Layout* layout) {
  int has_value = 0, is_tensor = 0;
  discard(ort->HasValue(value, &has_value)); /* first: IsTensor says yes to None */
  if (has_value) discard(ort->IsTensor(value, &is_tensor));
  if (!is_tensor) return false;
  *layout = (Layout){.count = 1};
  discard(ort->GetTensorElementTypeAndShapeDataReference(value, &layout->element, &layout->dims,
                                                         &layout->rank));
  for (size_t i = 0; i < layout->rank; i++) layout->count *= layout->dims[i];
  return true;
}

bool is_plain_array(PyObject* object, PyArray_Descr* dtype) {
  if (!PyArray_CheckExact(object)) return false;
  PyArrayObject* array = (PyArrayObject*)object;
  return PyArray_CHKFLAGS(array, NPY_ARRAY_CARRAY_RO) &&
         (PyArray_DESCR(array) == dtype || PyArray_EquivTypes(PyArray_DESCR(array), dtype));
}

int wrap_array(PyObject* object, int element, OrtValue** tensor) {
  PyArrayObject* array = (PyArrayObject*)object;
  size_t size = PyArray_ITEMSIZE(array);
  for (int i = 0; i < PyArray_NDIM(array); i++) size *= PyArray_DIM(array, i);
  return CALL(CreateTensorWithDataAsOrtValue, cpu_memory, PyArray_DATA(array), size,
              (const int64_t*)PyArray_DIMS(array), PyArray_NDIM(array), element, tensor);
}

/* A forked child leaves its parent's values alone: it may have inherited their arena locked. */
static void release_capsule(PyObject* capsule) {
  if ((size_t)PyCapsule_GetContext(capsule) != fork_depth) return;
  ort->ReleaseValue(PyCapsule_GetPointer(capsule, "OrtValue"));
}

PyObject* own_value(OrtValue** value) {
  PyObject* capsule = PyCapsule_New(*value, "OrtValue", release_capsule);
  if (!capsule) return NULL;
  PyCapsule_SetContext(capsule, (void*)fork_depth);
  *value = NULL;
  return capsule;
}

static PyArrayObject* new_array(const Layout* layout, PyArray_Descr* dtype, void* data) {
  Py_INCREF((PyObject*)dtype);
  return (PyArrayObject*)PyArray_NewFromDescr(&PyArray_Type, dtype, (int)layout->rank,
                                              (const npy_intp*)layout->dims, NULL, data,
                                              data ? NPY_ARRAY_CARRAY : 0, NULL);
}

PyObject* share_tensor(OrtValue** tensor, const Layout* layout, PyArray_Descr* dtype) {
  void* data;
  if (CALL(GetTensorMutableData, *tensor, &data) < 0) return NULL;
  PyArrayObject* array = new_array(layout, dtype, data);
  PyObject* base = array ? own_value(tensor) : NULL;
  if (!base || PyArray_SetBaseObject(array, base) < 0) Py_CLEAR(array);
  return (PyObject*)array;
}

PyObject* copy_tensor(OrtValue* tensor, const Layout* layout, PyArray_Descr* dtype) {
  void* data;
  if (CALL(GetTensorMutableData, tensor, &data) < 0) return NULL;
  PyArrayObject* array = new_array(layout, dtype, NULL);
  if (array && layout->count) { /* an empty tensor's data is NULL */
    memcpy(PyArray_DATA(array), data, layout->count * PyDataType_ELSIZE(dtype));
  }
  return (PyObject*)array;
}

static int decode_strings(OrtValue* tensor, size_t count, PyObject** items) {
  size_t size;
  if (CALL(GetStringTensorDataLength, tensor, &size) < 0) return -1;
  size_t* starts = PyMem_Malloc((count + 1) * sizeof *starts + size);
  if (!starts) return no_memory();
  char* text = (char*)(starts + count + 1);
  starts[count] = size;
  int result = CALL(GetStringTensorContent, tensor, text, size, starts, count);
  for (size_t i = 0; result == 0 && i < count; i++) {
    Py_XDECREF(items[i]);
    items[i] = PyUnicode_DecodeUTF8(text + starts[i], starts[i + 1] - starts[i], "surrogateescape");
    if (!items[i]) result = -1;
  }
  PyMem_Free(starts);
  return result;
}

static PyObject* read_tensor(OrtValue* tensor, const Layout* layout) {
  PyArray_Descr* dtype = PyArray_DescrFromType(numpy_types[layout->element]);
  PyObject* array;
  if (layout->element != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
    array = copy_tensor(tensor, layout, dtype);
  } else if ((array = (PyObject*)new_array(layout, dtype, NULL)) && layout->count &&
             decode_strings(tensor, layout->count, PyArray_DATA((PyArrayObject*)array)) < 0) {
    Py_CLEAR(array);
  }
  Py_DECREF((PyObject*)dtype);
  return array;
}

static PyObject* read_any(OrtValue* value);

static PyObject* read_part(OrtValue* container, size_t index) {
  OrtValue* part;
  if (CALL(GetValue, container, (int)index, heap, &part) < 0) return NULL;
  PyObject* result = read_any(part);
  ort->ReleaseValue(part);
  return result;
}

static PyObject* read_sequence(OrtValue* sequence) {
  size_t count;
  PyObject* list = CALL(GetValueCount, sequence, &count) < 0 ? NULL : PyList_New(0);
  for (size_t i = 0; list && i < count; i++) {
    PyObject* item = read_part(sequence, i);
    if (!item || PyList_Append(list, item) < 0) Py_CLEAR(list);
    Py_XDECREF(item);
  }
  return list;
}

static PyObject* read_map(OrtValue* map) {
  PyArrayObject* keys = (PyArrayObject*)read_part(map, 0);
  PyArrayObject* values = keys ? (PyArrayObject*)read_part(map, 1) : NULL;
  PyObject* dict = values ? PyDict_New() : NULL;
  for (npy_intp i = 0; dict && i < PyArray_DIM(keys, 0); i++) {
    PyObject* key = PyArray_GETITEM(keys, PyArray_GETPTR1(keys, i));
    PyObject* value = PyArray_GETITEM(values, PyArray_GETPTR1(values, i));
    if (!key || !value || PyDict_SetItem(dict, key, value) < 0) Py_CLEAR(dict);
    Py_XDECREF(key);
    Py_XDECREF(value);
  }
  Py_XDECREF((PyObject*)keys);
  Py_XDECREF((PyObject*)values);
  return dict;
}

static PyObject* read_any(OrtValue* value) {
  int has_value = 0;
  ONNXType kind = ONNX_TYPE_UNKNOWN;
  Layout layout;
  discard(ort->HasValue(value, &has_value)); /* first: GetValueType crashes on None */
  if (!has_value) Py_RETURN_NONE;
  if (!tensor_layout(value, &layout)) {
    discard(ort->GetValueType(value, &kind));
    if (kind == ONNX_TYPE_SEQUENCE) return read_sequence(value);
    if (kind == ONNX_TYPE_MAP) return read_map(value);
  } else if (layout.element && layout.element < sizeof numpy_types / sizeof *numpy_types) {
    return read_tensor(value, &layout);
  }
  return PyObject_CallFunction(read_other, "n", (Py_ssize_t)value);
}

PyObject* read_value(PyObject* Py_UNUSED(module), PyObject* address) {
  return read_any(PyLong_AsVoidPtr(address));
}

/* FillStringTensor would cut a string at a NUL. */
static int fill_string(OrtValue* tensor, size_t index, PyObject* item) {
  PyObject* escaped = NULL;
  Py_ssize_t size = 0;
  char *text = NULL, *room;
  if (!PyUnicode_Check(item)) {
    PyBytes_AsStringAndSize(item, &text, &size);
  } else if (!(text = (char*)PyUnicode_AsUTF8AndSize(item, &size))) {
    PyErr_Clear();
    escaped = PyUnicode_AsEncodedString(item, "utf-8", "surrogateescape");
    if (escaped) PyBytes_AsStringAndSize(escaped, &text, &size);
  }
  const int result = text ? CALL(GetResizedStringTensorElementBuffer, tensor, index, size, &room) : -1;
  if (result == 0) memcpy(room, text, size);
  Py_XDECREF(escaped);
  return result;
}

PyObject* fill_strings(PyObject* Py_UNUSED(module), PyObject* args) {
  Py_ssize_t tensor;
  PyArrayObject* array;
  if (!PyArg_ParseTuple(args, "nO!", &tensor, &PyArray_Type, &array)) return NULL;
  PyObject** items = PyArray_DATA(array);
  for (npy_intp i = 0, count = PyArray_SIZE(array); i < count; i++) {
    if (fill_string((OrtValue*)tensor, i, items[i] ? items[i] : Py_None) < 0) return NULL;
  }
  Py_RETURN_NONE;
}

PyObject* make_sequence(PyObject* Py_UNUSED(module), PyObject* args) {
  PyObject* items;
  PyArray_Descr* dtype;
  int element;
  if (!PyArg_ParseTuple(args, "O!O!i", &PyTuple_Type, &items, &PyArrayDescr_Type, &dtype, &element)) {
    return NULL;
  }
  const size_t count = PyTuple_Size(items);
  for (size_t i = 0; i < count; i++) {
    if (!is_plain_array(PyTuple_GetItem(items, i), dtype)) Py_RETURN_NONE;
  }
  OrtValue *sequence = NULL, **tensors = PyMem_Calloc(count, sizeof *tensors);
  if (!tensors) return PyErr_NoMemory();
  int result = 0;
  for (size_t i = 0; result == 0 && i < count; i++) {
    result = wrap_array(PyTuple_GetItem(items, i), element, &tensors[i]);
  }
  if (result == 0) {
    result = CALL(CreateValue, (const OrtValue* const*)tensors, count, ONNX_TYPE_SEQUENCE, &sequence);
  }
  for (size_t i = 0; i < count; i++) ort->ReleaseValue(tensors[i]);
  PyMem_Free(tensors);
  return result < 0 ? NULL : PyLong_FromVoidPtr(sequence);
}
