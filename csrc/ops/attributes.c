#include "attributes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  char text[192];
} full_name;

static full_name prefixed(const ortc_attributes* from, const char* name) {
  full_name full;
  snprintf(full.text, sizeof full.text, "%s%s", from->prefix, name);
  return full;
}

/* Whether the runtime found the attribute. */
static bool found(const ortc_attributes* from, OrtStatus* status) {
  if (status) from->api->ReleaseStatus(status);
  return !status && !from->failure;
}

void ortc_require(ortc_attributes* from, bool holds, const char* name) {
  if (holds || from->failure) return;
  char message[256];
  snprintf(message, sizeof message, "this fastconv node is malformed: check its %s",
           prefixed(from, name).text);
  from->failure = from->api->CreateStatus(ORT_INVALID_GRAPH, message);
}

void* ortc_own(ortc_attributes* from, size_t bytes) {
  if (from->failure) return NULL;
  ortc_owned* owned = calloc(1, sizeof *owned + bytes);
  if (!owned) {
    from->failure = from->api->CreateStatus(ORT_FAIL, "there is not enough memory for a node");
    return NULL;
  }
  owned->next = *from->owned, *from->owned = owned;
  return owned->contents;
}

void ortc_free_owned(ortc_owned* owned) {
  for (ortc_owned* next; owned; owned = next) {
    next = owned->next;
    free(owned);
  }
}

size_t ortc_enter(ortc_attributes* from, const char* name, int index) {
  const size_t length = strlen(from->prefix);
  snprintf(from->prefix + length, sizeof from->prefix - length, index < 0 ? "%s." : "%s%d.", name,
           index);
  return length;
}

void ortc_leave(ortc_attributes* from, size_t entered) { from->prefix[entered] = '\0'; }

int ortc_read_int(ortc_attributes* from, const char* name, int low, int high, int otherwise) {
  const full_name full = prefixed(from, name);
  int64_t value;
  if (!found(from, from->api->KernelInfoGetAttribute_int64(from->info, full.text, &value))) {
    value = otherwise;
  }
  ortc_require(from, value >= low && value <= high, name);
  return from->failure ? otherwise : (int)value;
}

float ortc_read_float(ortc_attributes* from, const char* name, float otherwise) {
  const full_name full = prefixed(from, name);
  float value;
  OrtStatus* status = from->api->KernelInfoGetAttribute_float(from->info, full.text, &value);
  return found(from, status) ? value : otherwise;
}

const char* ortc_read_text(ortc_attributes* from, const char* name) {
  const full_name full = prefixed(from, name);
  const OrtApi* api = from->api;
  size_t size = 0;
  if (!found(from, api->KernelInfoGetAttribute_string(from->info, full.text, NULL, &size))) {
    return NULL;
  }
  char* text = ortc_own(from, size + 1);
  if (text) from->failure = api->KernelInfoGetAttribute_string(from->info, full.text, text, &size);
  return text;
}

int ortc_read_word(ortc_attributes* from, const char* name, const char* const* words) {
  const char* word = ortc_read_text(from, name);
  for (int i = 0; word && words[i]; i++) {
    if (!strcmp(word, words[i])) return i;
  }
  ortc_require(from, !word, name);
  return 0;
}

const int* ortc_read_ints(ortc_attributes* from, const char* name, size_t count, int low,
                          int high) {
  const full_name full = prefixed(from, name);
  const OrtApi* api = from->api;
  size_t size = 0;
  if (!found(from, api->KernelInfoGetAttributeArray_int64(from->info, full.text, NULL, &size))) {
    return NULL;
  }
  ortc_require(from, size == count, name);
  int64_t* wide = ortc_own(from, count * (sizeof(int64_t) + sizeof(int)));
  if (!wide) return NULL;
  from->failure = api->KernelInfoGetAttributeArray_int64(from->info, full.text, wide, &size);
  int* values = (int*)(wide + count);
  for (size_t i = 0; i < count; i++) {
    ortc_require(from, wide[i] >= low && wide[i] <= high, name);
    values[i] = (int)wide[i];
  }
  return from->failure ? NULL : values;
}

void ortc_read_pair(ortc_attributes* from, const char* name, int low, int high, int pair[2]) {
  const int* values = ortc_read_ints(from, name, 2, low, high);
  for (int axis = 0; axis < 2; axis++) pair[axis] = values ? values[axis] : low > 0 ? low : 0;
}

size_t ortc_count_floats(ortc_attributes* from, const char* name) {
  const full_name full = prefixed(from, name);
  size_t size = 0;
  OrtStatus* status =
      from->api->KernelInfoGetAttributeArray_float(from->info, full.text, NULL, &size);
  return found(from, status) ? size : 0;
}

const float* ortc_read_floats(ortc_attributes* from, const char* name, size_t count) {
  const full_name full = prefixed(from, name);
  size_t size = ortc_count_floats(from, name);
  if (!size) return NULL;
  ortc_require(from, size == 1 || size == count, name);
  float* values = ortc_own(from, count * sizeof(float));
  if (!values) return NULL;
  from->failure =
      from->api->KernelInfoGetAttributeArray_float(from->info, full.text, values, &size);
  for (size_t i = size; i < count; i++) values[i] = values[0];
  return values;
}
