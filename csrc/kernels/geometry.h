/* The sizes in one run of a layer, and which stored pixel it sees at each place. */
#pragma once
#include "kernels.h"

typedef struct {
  ortc_shape input;            /* of the views together */
  int64_t before[2], after[2]; /* the window's padding */
  ortc_shape output;
} ortc_geometry;

/* Returns NULL, or why the tensors don't fit. */
const char* ortc_find_geometry(const ortc_layer* layer, const ortc_tensor* tensors,
                               ortc_geometry* geometry);

ortc_shape ortc_stored_shape(const ortc_view* view, const ortc_tensor* tensors);

/* Places along one axis of a view that is padded with zeros. */
typedef struct {
  int axis;
  int64_t before, after, count;
} ortc_places;

/* Fills the indices of an ortc_sight, and its fractions unless they are NULL. The last place
 * repeats to the end: that is how a side of 1 broadcasts, and it keeps a flat picture flat. */
void ortc_trace_view(const ortc_view* view, const ortc_tensor* tensors, ortc_places places,
                     int32_t* indices, float* fractions);
