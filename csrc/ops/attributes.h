/* A node's attributes, by name. One that is left out has a default. The first failure is kept, and
 * from then on every answer is the default, so that a caller need check only now and then. */
#pragma once
#include <stdbool.h>

#include "ort_api.h"

/* A list of blocks of memory that are freed together. */
typedef struct ortc_owned {
  struct ortc_owned* next;
  double contents[];
} ortc_owned;

typedef struct {
  const OrtApi* api;
  const OrtKernelInfo* info;
  OrtStatus* failure;
  ortc_owned** owned;
  char prefix[128]; /* of each name, such as "inner.view2." */
} ortc_attributes;

/* Fails, and blames the attribute of this name, unless the condition holds. */
void ortc_require(ortc_attributes* from, bool holds, const char* name);

/* Zeroed memory that is added to `owned`. NULL after any failure. */
void* ortc_own(ortc_attributes* from, size_t bytes);
void ortc_free_owned(ortc_owned* owned);

/* Adds a name, with `index` unless that is negative, to the prefix. Returns what undoes that. */
size_t ortc_enter(ortc_attributes* from, const char* name, int index);
void ortc_leave(ortc_attributes* from, size_t entered);

int ortc_read_int(ortc_attributes* from, const char* name, int low, int high, int otherwise);
float ortc_read_float(ortc_attributes* from, const char* name, float otherwise);
/* Its index among `words`, which end with NULL. The default is the first. */
int ortc_read_word(ortc_attributes* from, const char* name, const char* const* words);
/* The default is the nearest number to 0 that is allowed. */
void ortc_read_pair(ortc_attributes* from, const char* name, int low, int high, int pair[2]);

/* These give owned memory, or NULL by default. */
const char* ortc_read_text(ortc_attributes* from, const char* name);
const int* ortc_read_ints(ortc_attributes* from, const char* name, size_t count, int low, int high);
/* A single value is repeated to `count`. */
const float* ortc_read_floats(ortc_attributes* from, const char* name, size_t count);

/* How many floats an attribute has. */
size_t ortc_count_floats(ortc_attributes* from, const char* name);
