/* One run of a layer, as the files that read and write its blocks see it. */
#pragma once
#include "plan.h"

typedef struct {
  const ortc_layer* layer;
  const ortc_tensor *inputs, *output;
  ortc_plan plan;
  int32_t* indices[ORTC_MAX_SOURCES][2]; /* see ortc_trace_source() */
  float* scales[ORTC_MAX_SOURCES];       /* [batch][channels], for a normalized source */
} ortc_pass;

/* A batch of one stands for every picture. */
static inline ortc_pixels pixels_of(const ortc_tensor* tensor, bool planar, size_t channels,
                                    int64_t picture) {
  const size_t width = tensor->shape.size[1], area = tensor->shape.size[0] * width;
  float* data = tensor->data + (tensor->shape.batch == 1 ? 0 : picture) * area * channels;
  if (planar) return (ortc_pixels){data, width, 1, area};
  return (ortc_pixels){data, width * channels, channels, 1};
}

/* Fills the block's points for Winograd's method, and otherwise its patch. */
void ortc_read_block(const ortc_pass* pass, const ortc_block* block);

/* Writes what was computed, and adds it to `tally` ([2][channels]) unless that is NULL. */
void ortc_write_block(const ortc_pass* pass, const ortc_block* block, double* tally);

/* Fills `block->upcoming` with its own output, and the input of the block at the cell `next`. */
void ortc_look_ahead(const ortc_pass* pass, const ortc_block* block, const int64_t next[2]);
