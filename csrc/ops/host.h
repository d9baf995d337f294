/* The runtime's allocator and threads, lent to the kernels. */
#pragma once
#include "kernels/layer.h"
#include "ort_api.h"

typedef struct {
  ortc_host host; /* first, so that its functions find the rest */
  const OrtApi* api;
  OrtAllocator* allocator;
  const OrtKernelContext* context; /* NULL outside a run */
} ortc_runtime_host;

ortc_runtime_host ortc_host_of(const OrtApi* api, OrtAllocator* allocator,
                               const OrtKernelContext* context);

/* For memory that is about to be filled. Faults of small pages cost more than most layers do. */
void ortc_ask_for_huge_pages(void* memory, size_t bytes);
