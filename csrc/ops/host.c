#include "host.h"

static bool succeeded(const ortc_runtime_host* self, OrtStatus* status) {
  if (status) self->api->ReleaseStatus(status);
  return !status;
}

/* Through the API, because the allocator's own functions may throw C++ exceptions. */
static void* allocate(const ortc_host* host, size_t bytes) {
  const ortc_runtime_host* self = (const ortc_runtime_host*)host;
  void* memory = NULL;
  return succeeded(self, self->api->AllocatorAlloc(self->allocator, bytes, &memory)) ? memory : NULL;
}

static void release(const ortc_host* host, void* memory) {
  const ortc_runtime_host* self = (const ortc_runtime_host*)host;
  if (memory) succeeded(self, self->api->AllocatorFree(self->allocator, memory));
}

static bool parallel_for(const ortc_host* host, void (*job)(void*, size_t), size_t count, void* data) {
  const ortc_runtime_host* self = (const ortc_runtime_host*)host;
  return succeeded(self, self->api->KernelContext_ParallelFor(self->context, job, count, 0, data));
}

ortc_runtime_host ortc_host_of(const OrtApi* api, OrtAllocator* allocator,
                               const OrtKernelContext* context) {
  return (ortc_runtime_host){{allocate, release, parallel_for}, api, allocator, context};
}
