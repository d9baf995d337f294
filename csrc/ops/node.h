/* A node's attributes and weights, as a layer. rewrite/fastconv/layers.py writes what this reads,
 * under the names of the fields in kernels/layer.h. A session's `configure` can bring any model to
 * these operators, so nothing about a node is taken on trust. */
#pragma once
#include "attributes.h"
#include "kernels/layer.h"

#define TRY(call)                \
  do {                           \
    OrtStatus* failure = (call); \
    if (failure) return failure; \
  } while (0)

/* Its inputs are the layer's tensors. Its outputs are the layer's, and then each statistic. */
typedef struct {
  const OrtApi* api;
  size_t input_count;
  ortc_layer layers[ORTC_MAX_DEPTH]; /* the outermost first */
  ortc_owned* owned;
} ortc_node;

/* Fills in a node that has only its `api`. Free it afterwards, even if this fails. */
OrtStatus* ortc_read_node(ortc_node* node, const OrtKernelInfo* info);
void ortc_free_node(ortc_node* node);

/* Float32 with four axes. */
OrtStatus* ortc_read_tensor(const OrtApi* api, const OrtValue* value, ortc_tensor* tensor);
