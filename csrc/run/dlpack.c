#include "dlpack.h"

/* The layouts of DLPack's ABI: before version 1, and from then on. */
typedef struct {
  void* data;
  int32_t device_type, device_id, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides; /* strides count elements, and are NULL for a contiguous tensor */
  uint64_t byte_offset;
} View;

typedef struct Legacy {
  View view;
  void* context;
  void (*deleter)(struct Legacy*);
} Legacy;

typedef struct Versioned {
  uint32_t major, minor;
  void* context;
  void (*deleter)(struct Versioned*);
  uint64_t flags;
  View view;
} Versioned;

enum { READ_ONLY = 1, COPIED = 2 };
#define LEGACY "dltensor"
#define VERSIONED "dltensor_versioned"

/* The destructor of a capsule that still has one of these names, and so owns its tensor. */
static void delete_tensor(PyObject* capsule) {
  PyObject *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  if (PyCapsule_IsValid(capsule, VERSIONED)) {
    Versioned* tensor = PyCapsule_GetPointer(capsule, VERSIONED);
    if (tensor->deleter) tensor->deleter(tensor);
  } else if (PyCapsule_IsValid(capsule, LEGACY)) {
    Legacy* tensor = PyCapsule_GetPointer(capsule, LEGACY);
    if (tensor->deleter) tensor->deleter(tensor);
  }
  PyErr_Restore(type, error, traceback);
}

static PyObject* as_tuple(const int64_t* numbers, int32_t count) {
  PyObject* tuple = PyTuple_New(count);
  for (int32_t i = 0; tuple && i < count; i++) {
    PyObject* number = PyLong_FromLongLong(numbers[i]);
    if (!number || PyTuple_SetItem(tuple, i, number) < 0) Py_CLEAR(tuple);
  }
  return tuple;
}

PyObject* open_dlpack(PyObject* Py_UNUSED(module), PyObject* capsule) {
  const bool is_versioned = PyCapsule_IsValid(capsule, VERSIONED);
  if (!is_versioned && !PyCapsule_IsValid(capsule, LEGACY)) {
    return PyErr_Format(PyExc_BufferError, "it is no DLPack capsule, or one that is used up");
  }
  const char* name = is_versioned ? VERSIONED : LEGACY;
  void* tensor = PyCapsule_GetPointer(capsule, name);
  const Versioned* versioned = is_versioned ? tensor : NULL;
  if (versioned && versioned->major != 1) {
    return PyErr_Format(PyExc_BufferError, "it is of DLPack %u, not 1", versioned->major);
  }
  PyObject* owner = PyCapsule_New(tensor, name, delete_tensor);
  if (!owner) return NULL;
  PyCapsule_SetName(capsule, is_versioned ? "used_" VERSIONED : "used_" LEGACY);
  const View* view = versioned ? &versioned->view : &((Legacy*)tensor)->view;
  return Py_BuildValue("NK(ii)(iii)NNN", owner,
                       (unsigned long long)((uintptr_t)view->data + view->byte_offset),
                       view->device_type, view->device_id, view->code, view->bits, view->lanes,
                       as_tuple(view->shape, view->rank),
                       view->strides ? as_tuple(view->strides, view->rank) : Py_NewRef(Py_None),
                       PyBool_FromLong(versioned && (versioned->flags & READ_ONLY)));
}

/* A consumer may call a deleter on any thread, and even after Python has ended. */
static void release(void* tensor, PyObject* owner) {
  free(tensor);
  if (!Py_IsInitialized()) return;
  PyGILState_STATE gil = PyGILState_Ensure();
  Py_DECREF(owner);
  PyGILState_Release(gil);
}

static void release_legacy(Legacy* tensor) { release(tensor, tensor->context); }
static void release_versioned(Versioned* tensor) { release(tensor, tensor->context); }

PyObject* new_dlpack(PyObject* Py_UNUSED(module), PyObject* args) {
  PyObject *owner, *shape;
  unsigned long long data;
  View view = {.lanes = 1};
  int read_only, copied, is_versioned;
  if (!PyArg_ParseTuple(args, "OK(ii)(bb)O!ppp", &owner, &data, &view.device_type, &view.device_id,
                        &view.code, &view.bits, &PyTuple_Type, &shape, &read_only, &copied,
                        &is_versioned)) {
    return NULL;
  }
  view.data = (void*)(uintptr_t)data;
  view.rank = (int32_t)PyTuple_Size(shape);
  /* One block: either header, the shape, and the strides. */
  Versioned* tensor = malloc(sizeof(Versioned) + 2 * view.rank * sizeof(int64_t));
  if (!tensor) return PyErr_NoMemory();
  view.shape = (int64_t*)(tensor + 1);
  view.strides = view.shape + view.rank;
  int64_t stride = 1;
  for (int32_t i = view.rank - 1; i >= 0; i--) {
    view.shape[i] = PyLong_AsLongLong(PyTuple_GetItem(shape, i));
    view.strides[i] = stride;
    stride *= view.shape[i];
  }
  if (is_versioned) {
    const uint64_t flags = (read_only ? READ_ONLY : 0) | (copied ? COPIED : 0);
    *tensor = (Versioned){1, 0, owner, release_versioned, flags, view};
  } else {
    *(Legacy*)tensor = (Legacy){view, owner, release_legacy};
  }
  PyObject* capsule = PyCapsule_New(tensor, is_versioned ? VERSIONED : LEGACY, delete_tensor);
  if (capsule) {
    Py_INCREF(owner);
  } else {
    free(tensor);
  }
  return capsule;
}
