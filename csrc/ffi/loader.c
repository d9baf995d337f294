#include "loader.h"

#include <stdio.h>

#ifdef _WIN32
#include <wchar.h>
#include <windows.h>

/* No single search covers every place where a DLL's dependencies lie. Both look beside the DLL.
 * The first, which is Python's own, adds python.exe's folder and os.add_dll_directory()'s.
 * The second adds PATH, where the CUDA toolkit is. */
static HMODULE load(const wchar_t* path) {
  const DWORD as_python_does = LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;
  HMODULE library = LoadLibraryExW(path, NULL, as_python_does);
  if (library || GetLastError() != ERROR_MOD_NOT_FOUND) return library;
  return LoadLibraryExW(path, NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
}

static bool is_available(const char* dependency, const wchar_t* dependent) {
  wchar_t beside[1024];
  return LoadLibraryExA(dependency, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS) ||
         LoadLibraryA(dependency) ||
         (swprintf(beside, ARRAYSIZE(beside), L"%ls\\..\\%hs", dependent, dependency) > 0 &&
          load(beside));
}

/* Windows does not say which dependency it missed, so this tries each one that the DLL lists. */
static bool name_missing_dependency(const wchar_t* path, char* error, size_t error_size) {
  HMODULE image = LoadLibraryExW(path, NULL, DONT_RESOLVE_DLL_REFERENCES);
  if (!image) return false;
  const char* base = (const char*)image;
  const IMAGE_NT_HEADERS* headers = (const void*)(base + ((const IMAGE_DOS_HEADER*)base)->e_lfanew);
  DWORD table = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
  const IMAGE_IMPORT_DESCRIPTOR* entry = (const void*)(base + table);
  while (table && entry->Name && is_available(base + entry->Name, path)) entry++;
  bool found = table && entry->Name;
  if (found) snprintf(error, error_size, "it needs %s, which is missing", base + entry->Name);
  FreeLibrary(image);
  return found;
}

/* The text is in the user's language, so only the wide call returns it whole. */
static void describe(DWORD code, char* error, size_t error_size) {
  const DWORD one_line = FORMAT_MESSAGE_MAX_WIDTH_MASK;
  wchar_t wide[256] = L"";
  char text[3 * ARRAYSIZE(wide)] = "";
  FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | one_line, NULL, code,
                 0, wide, ARRAYSIZE(wide), NULL);
  WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, sizeof text, NULL, NULL);
  snprintf(error, error_size, "%s(Windows error %lu)", text, code);
}

void* ortc_open(const ORTCHAR_T* path, char* error, size_t error_size) {
  DWORD mode;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode); /* or a damaged DLL opens a dialog box */
  HMODULE library = load(path);
  if (!library) {
    DWORD code = GetLastError();
    if (code != ERROR_MOD_NOT_FOUND || !name_missing_dependency(path, error, error_size)) {
      describe(code, error, error_size);
    }
  }
  SetThreadErrorMode(mode, NULL);
  return library;
}

void* ortc_symbol(void* library, const char* name) {
  return (void*)GetProcAddress((HMODULE)library, name);
}

#else
#include <dlfcn.h>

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
