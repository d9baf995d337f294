/* The maximum or the average of each window, without its padding. */
#pragma once
#include "simd_lanes.h"

enum { POOLED_VECTORS = 4 };

static const char* pack_pool(ortc_layer* layer, const ortc_parameters* parameters,
                             const ortc_host* host) {
  (void)parameters, (void)host;
  const int* dilation = layer->window.dilation;
  const bool is_plain = layer->inputs == layer->outputs && dilation[0] * dilation[1] == 1;
  return is_plain && keeps_places(layer) ? NULL : "it is not a plain pooling";
}

static void plan_pool(const ortc_layer* layer, ortc_plan* plan) {
  ortc_cut_for_cache(plan, layer);
  plan->patch = PATCH_ANYWHERE;
}

INLINE void pool_window(float* to, ortc_pixels from, int rows, int columns, float area,
                        const bool averages, const int vectors, const int lanes) {
  vector results[POOLED_VECTORS];
  ORTC_UNROLL for (int v = 0; v < vectors; v++) results[v] = all(averages ? 0 : -INFINITY);
  for (int y = 0; y < rows; y++) {
    const float* pixel = from.data + y * from.row_step;
    for (int x = 0; x < columns; x++, pixel += from.column_step) {
      ORTC_UNROLL for (int v = 0; v < vectors; v++) {
        const vector value = load_some(pixel + v * LANES, lanes);
        results[v] = averages ? add(results[v], value) : at_least(value, results[v]);
      }
    }
  }
  ORTC_UNROLL for (int v = 0; v < vectors; v++) {
    store_some(to + v * LANES, averages ? divide(results[v], all(area)) : results[v], lanes);
  }
}

INLINE void pool(const ortc_layer* layer, const ortc_block* block, const bool averages) {
  const ortc_window window = layer->window;
  const ortc_rectangle inside = block->unpadded;
  const int channels = layer->inputs;
  for (int y = 0; y < block->rows; y++) {
    const int64_t top = larger(y * window.stride[0], inside.top);
    const int rows = (int)(smaller(y * window.stride[0] + window.kernel[0], inside.bottom) - top);
    for (int x = 0; x < block->columns; x++) {
      const int64_t left = larger(x * window.stride[1], inside.left);
      const int columns =
          (int)(smaller(x * window.stride[1] + window.kernel[1], inside.right) - left);
      const int area = window.counts_padding ? window.kernel[0] * window.kernel[1] : rows * columns;
      const ortc_pixels from = pixels_at(block->patch, top, left, 0);
      float* to = pixels_at(block->target, y, x, 0).data;
      int c = 0;
      for (; c + POOLED_VECTORS * LANES <= channels; c += POOLED_VECTORS * LANES) {
        pool_window(to + c, pixels_at(from, 0, 0, c), rows, columns, (float)area, averages,
                    POOLED_VECTORS, LANES);
      }
      for (; c < channels; c += LANES) {
        pool_window(to + c, pixels_at(from, 0, 0, c), rows, columns, (float)area, averages, 1,
                    channels - c);
      }
    }
  }
}

TARGET static void compute_maximum(const ortc_layer* layer, const ortc_block* block) {
  pool(layer, block, false);
}

TARGET static void compute_average(const ortc_layer* layer, const ortc_block* block) {
  pool(layer, block, true);
}
