#include "host.h"

#include "workspace.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

void ortc_ask_for_huge_pages(void* memory, size_t bytes) {
#ifdef MADV_HUGEPAGE
  const uintptr_t page = 2 << 20, start = ((uintptr_t)memory + page - 1) / page * page;
  const uintptr_t end = ((uintptr_t)memory + bytes) / page * page;
  if (start < end) madvise((void*)start, end - start, MADV_HUGEPAGE);
#else
  (void)memory, (void)bytes;
#endif
}

static bool succeeded(const ortc_runtime_host* self, OrtStatus* status) {
  if (status) self->api->ReleaseStatus(status);
  return !status;
}

/* Through the API, because the allocator's own functions may throw C++ exceptions. */
static void* allocate(const ortc_host* host, size_t bytes) {
  const ortc_runtime_host* self = (const ortc_runtime_host*)host;
  void* memory = NULL;
  if (!succeeded(self, self->api->AllocatorAlloc(self->allocator, bytes, &memory))) return NULL;
  ortc_ask_for_huge_pages(memory, bytes);
  return memory;
}

static void release(const ortc_host* host, void* memory) {
  const ortc_runtime_host* self = (const ortc_runtime_host*)host;
  if (memory) succeeded(self, self->api->AllocatorFree(self->allocator, memory));
}

static bool parallel_for(const ortc_host* host, void (*job)(void*, size_t), size_t count,
                         void* data) {
  const ortc_runtime_host* self = (const ortc_runtime_host*)host;
  return succeeded(self, self->api->KernelContext_ParallelFor(self->context, job, count, 0, data));
}

static void* borrow(const ortc_host* host, size_t bytes) {
  return (void)host, ortc_borrow_workspace(bytes);
}

static void give_back(const ortc_host* host, void* memory) {
  (void)host, ortc_return_workspace(memory);
}

ortc_runtime_host ortc_loading_host(const OrtApi* api, OrtAllocator* allocator) {
  return (ortc_runtime_host){{allocate, release, NULL}, api, allocator, NULL};
}

ortc_runtime_host ortc_running_host(const OrtApi* api, const OrtKernelContext* context) {
  return (ortc_runtime_host){{borrow, give_back, parallel_for}, api, NULL, context};
}
