/* A node's attributes and weights, as a layer. rewrite/fastconv/layers.py writes what this reads.
 * An .ort file can name these operators too, so nothing about a node is taken on trust. */
#pragma once
#include "kernels/layer.h"
#include "ort_api.h"

#define TRY(call)                \
  do {                           \
    OrtStatus* failure = (call); \
    if (failure) return failure; \
  } while (0)

/* The inputs are a convolution's weights and bias, then each source and any statistics of it. */
typedef struct {
  const OrtApi* api;
  ortc_layer layer;
  float* maps[ORTC_MAX_SOURCES + 1]; /* what the layer's maps point into */
  size_t first_source;               /* among the inputs */
  bool has_statistics;               /* as a second output */
} ortc_node;

/* Fills in all of a node but its `api` and operation. Free it afterwards, even if this fails. */
OrtStatus* ortc_read_node(ortc_node* node, const OrtKernelInfo* info);
void ortc_free_node(ortc_node* node);

/* The data of a float32 tensor with this rank. */
OrtStatus* ortc_read_tensor(const OrtApi* api, const OrtValue* value, size_t rank, int64_t* dims,
                            float** data);
