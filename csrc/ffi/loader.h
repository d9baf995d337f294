/* Opening shared libraries. They are never closed: unloading the runtime crashes at exit. */
#pragma once
#include "ort_api.h"

/* Takes an absolute path. Returns NULL on failure, with the reason in `error`, in Python's file
 * system encoding (UTF-8 on Windows). */
void* ortc_open(const ORTCHAR_T* path, char* error, size_t error_size);
void* ortc_symbol(void* library, const char* name);

/* Hands the C heap's free pages back to the system, where that takes asking. */
void ortc_trim_heap(void);
