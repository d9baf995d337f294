#include "loader.h"

#ifdef _WIN32
#include <windows.h>

void* ortc_open(const ORTCHAR_T* path, char* error, size_t error_size) {
  /* A provider's DLLs lie beside it, not on the application's search path. */
  HMODULE library = LoadLibraryExW(path, NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
  if (!library) {
    FormatMessageA(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, NULL,
                   GetLastError(), 0, error, (DWORD)error_size, NULL);
  }
  return library;
}

void* ortc_symbol(void* library, const char* name) {
  return (void*)GetProcAddress((HMODULE)library, name);
}

#else
#include <dlfcn.h>
#include <stdio.h>

void* ortc_open(const ORTCHAR_T* path, char* error, size_t error_size) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) snprintf(error, error_size, "%s", dlerror());
  return library;
}

void* ortc_symbol(void* library, const char* name) { return dlsym(library, name); }
#endif

#ifdef __GLIBC__
#include <malloc.h>
void ortc_trim_heap(void) { malloc_trim(0); }
#else
void ortc_trim_heap(void) {}
#endif
