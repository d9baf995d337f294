#pragma once
#include "ort_api.h"

/* The arguments of one OrtApi.Run. A NULL output is allocated by the runtime. */
typedef struct {
  const char** input_names;
  OrtValue** inputs;
  size_t input_count;
  const char** output_names;
  OrtValue** outputs;
  size_t output_count;
} ortc_call;
