/* The memory and threads that the kernels are lent. */
#pragma once
#include "kernels/layer.h"
#include "ort_api.h"

typedef struct {
  ortc_host host; /* first, so that its functions find the rest */
  const OrtApi* api;
  OrtAllocator* allocator;         /* NULL in a run */
  const OrtKernelContext* context; /* NULL outside a run */
} ortc_runtime_host;

/* For preparing a layer, and for one run of it. */
ortc_runtime_host ortc_loading_host(const OrtApi* api, OrtAllocator* allocator);
ortc_runtime_host ortc_running_host(const OrtApi* api, const OrtKernelContext* context);

/* For memory that is about to be filled. Faults of small pages cost more than most layers do. */
void ortc_ask_for_huge_pages(void* memory, size_t bytes);
