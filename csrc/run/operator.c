#include "operator.h"

#include <string.h>
#ifndef _WIN32
#include <pthread.h>
#include <unistd.h>
#endif

#define MARK "Python exception #"
#define MOST_EXCEPTIONS 256 /* that wait at once; ortc.raw's callers never collect theirs */

typedef struct {
  OrtCustomOp base;
  PyObject* arguments; /* of new_operator; they own the rest */
  const char* name;
  const char *inputs, *outputs; /* an element type in each byte */
  Py_ssize_t input_count, output_count;
  PyObject* make_kernel;
} Operator;

/* An operator can run on any thread, so its exception travels as a number in the status. */
static struct {
  unsigned long number;
  PyObject* exception;
} raised[MOST_EXCEPTIONS];

static OrtStatus* status_for_exception(void) {
  static unsigned long count;
  PyObject *type, *exception, *traceback;
  PyErr_Fetch(&type, &exception, &traceback);
  PyErr_NormalizeException(&type, &exception, &traceback);
  if (traceback) PyException_SetTraceback(exception, traceback);

  const unsigned long number = ++count;
  PyObject* forgotten = raised[number % MOST_EXCEPTIONS].exception;
  raised[number % MOST_EXCEPTIONS].exception = Py_NewRef(exception);
  raised[number % MOST_EXCEPTIONS].number = number;

  PyObject* text = PyUnicode_FromFormat(MARK "%lu: %A", number, exception);
  char brief[64];
  snprintf(brief, sizeof brief, MARK "%lu", number);
  PyErr_Clear();
  OrtStatus* status = ort->CreateStatus(ORT_FAIL, text ? PyUnicode_AsUTF8AndSize(text, NULL) : brief);
  Py_XDECREF(text);
  Py_XDECREF(forgotten);
  Py_DECREF(type);
  Py_DECREF(exception);
  Py_XDECREF(traceback);
  return status;
}

PyObject* take_operator_exception(const char* message) {
  const char* mark = strstr(message, MARK);
  if (!mark) return NULL;
  const unsigned long number = strtoul(mark + strlen(MARK), NULL, 10);
  if (raised[number % MOST_EXCEPTIONS].number != number) return NULL;
  PyObject* exception = raised[number % MOST_EXCEPTIONS].exception;
  raised[number % MOST_EXCEPTIONS].exception = NULL;
  return exception;
}

size_t operators_in_python;

/* Calls `function` with an address. Its result goes to `*kept`, unless that is NULL. */
static OrtStatus* call_python(PyObject* function, const void* address, void** kept) {
  PyGILState_STATE gil = PyGILState_Ensure();
  const size_t depth = fork_depth;
  operators_in_python++;
  PyObject* result = PyObject_CallFunction(function, "n", (Py_ssize_t)address);
  OrtStatus* status = result ? NULL : status_for_exception();
  if (kept) {
    *kept = result;
  } else {
    Py_XDECREF(result);
  }
  if (fork_depth == depth) operators_in_python--; /* a forked child counts from 0 */
  PyGILState_Release(gil);
  return status;
}

#define SELF ((const Operator*)op)

static OrtStatus* create_kernel(const OrtCustomOp* op, const OrtApi* Py_UNUSED(api),
                                const OrtKernelInfo* info, void** kernel) {
  return call_python(SELF->make_kernel, info, kernel);
}

#ifdef _WIN32
static OrtStatus* compute(void* kernel, OrtKernelContext* context) {
  return call_python(kernel, context, NULL);
}
#else
/* An exiting Python ends a thread that wakes with pthread_exit, and unwinding the runtime's
 * frames would abort the process. So the thread stops here for good. */
static void sleep_for_ever(void* Py_UNUSED(unused)) {
  for (;;) pause();
}

static OrtStatus* compute(void* kernel, OrtKernelContext* context) {
  OrtStatus* status;
  pthread_cleanup_push(sleep_for_ever, NULL);
  status = call_python(kernel, context, NULL);
  pthread_cleanup_pop(0);
  return status;
}
#endif

static void destroy_kernel(void* kernel) {
  PyGILState_STATE gil = PyGILState_Ensure();
  Py_XDECREF((PyObject*)kernel);
  PyGILState_Release(gil);
}

static const char* name(const OrtCustomOp* op) { return SELF->name; }
static const char* on_the_cpu(const OrtCustomOp* Py_UNUSED(op)) { return NULL; }
static size_t input_count(const OrtCustomOp* op) { return SELF->input_count; }
static size_t output_count(const OrtCustomOp* op) { return SELF->output_count; }
static ONNXTensorElementDataType input(const OrtCustomOp* op, size_t i) { return SELF->inputs[i]; }
static ONNXTensorElementDataType output(const OrtCustomOp* op, size_t i) { return SELF->outputs[i]; }

static OrtCustomOpInputOutputCharacteristic required(const OrtCustomOp* Py_UNUSED(op),
                                                     size_t Py_UNUSED(i)) {
  return INPUT_OUTPUT_REQUIRED;
}

static OrtMemType default_memory(const OrtCustomOp* Py_UNUSED(op), size_t Py_UNUSED(i)) {
  return OrtMemTypeDefault;
}

static void free_operator(PyObject* capsule) {
  Operator* self = PyCapsule_GetPointer(capsule, "OrtCustomOp");
  Py_DECREF(self->arguments);
  PyMem_Free(self);
}

PyObject* new_operator(PyObject* Py_UNUSED(module), PyObject* args) {
  Operator parsed = {.base = {.version = 16, /* the first in which a kernel can fail */
                              .GetName = name,
                              .GetExecutionProviderType = on_the_cpu,
                              .GetInputTypeCount = input_count,
                              .GetOutputTypeCount = output_count,
                              .GetInputType = input,
                              .GetOutputType = output,
                              .GetInputCharacteristic = required,
                              .GetOutputCharacteristic = required,
                              .GetInputMemoryType = default_memory,
                              .CreateKernelV2 = create_kernel,
                              .KernelComputeV2 = compute,
                              .KernelDestroy = destroy_kernel}};
  if (!PyArg_ParseTuple(args, "sy#y#O", &parsed.name, &parsed.inputs, &parsed.input_count,
                        &parsed.outputs, &parsed.output_count, &parsed.make_kernel)) {
    return NULL;
  }
  Operator* self = PyMem_Malloc(sizeof *self);
  if (!self) return PyErr_NoMemory();
  *self = parsed;
  self->arguments = Py_NewRef(args);
  return Py_BuildValue("nN", (Py_ssize_t)self, PyCapsule_New(self, "OrtCustomOp", free_operator));
}
