/* One run as the runtime sees it. Nothing here needs the GIL but new_call and freeing. */
#pragma once
#include "process.h"

typedef struct {
  size_t input_count, output_count;
  const char **input_names, **output_names;
  OrtValue **inputs, **outputs; /* the runtime allocates the outputs that are NULL */
  PyObject** owners;            /* of each input's memory */
  const OrtMemoryInfo** places; /* where each output is wanted */
  bool to_devices;              /* whether any of those is not the host */
  OrtIoBinding* binding;        /* if there is one, it stands for all of the above */
} Call;

/* Empty, with room for so many inputs and outputs. It is one block, for PyMem_Free. */
Call* new_call(size_t inputs, size_t outputs);
OrtStatus* make_call(OrtSession* session, OrtRunOptions* options, const Call* call);
