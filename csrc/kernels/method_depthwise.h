/* Convolution of each channel by itself. */
#pragma once
#include "filters.h"

/* The weights are [panel][tap][channel]. */
static const char* pack_depthwise(ortc_layer* layer, const ortc_parameters* parameters,
                                  const ortc_host* host) {
  if (layer->groups != layer->inputs || layer->groups != layer->outputs || !keeps_places(layer)) {
    return "it is not a plain depthwise convolution";
  }
  const size_t taps = (size_t)layer->window.kernel[0] * layer->window.kernel[1];
  const size_t channels = round_up(layer->outputs, PANEL);
  const packed_filters* packed = pack_filters(layer, parameters, 1, taps * channels, host);
  if (!packed) return OUT_OF_MEMORY;
  for (size_t c = 0; c < channels; c++) {
    const filter own = filter_of(layer, parameters, 1, (int)c);
    float* to = packed->weights + c / PANEL * PANEL * taps + c % PANEL;
    for (size_t tap = 0; tap < taps; tap++) {
      to[tap * PANEL] = own.weights ? own.weights[tap] * own.scale : 0;
    }
  }
  return NULL;
}

static void plan_depthwise(const ortc_layer* layer, ortc_plan* plan) {
  plan->separates = true;
  ortc_cut_for_cache(plan, layer);
  plan->patch = layer->inputs % LANES ? PATCH_COPIED : PATCH_ANYWHERE;
  plan->scratch = table_floats(layer, block_cells(plan));
}

/* One panel of channels, for PRODUCT_ROWS pixels. */
INLINE void weigh_windows(const float* patch, const row_place* places, const size_t* tap_offsets,
                          int taps, const float* weights, const outlet* results,
                          const int vectors) {
  const int rows = PRODUCT_ROWS;
  const float* inputs[PRODUCT_ROWS];
  ORTC_UNROLL for (int r = 0; r < rows; r++) inputs[r] = patch + places[r].input;
  vector sums[PRODUCT_ROWS][PANEL_VECTORS];
  EACH_SUM sums[r][v] = all(0);
  for (int tap = 0; tap < taps; tap++, weights += PANEL) {
    const size_t offset = tap_offsets[tap];
    vector factors[PANEL_VECTORS];
    ORTC_UNROLL for (int v = 0; v < vectors; v++) factors[v] = load(weights + v * LANES);
    EACH_SUM sums[r][v] =
        multiply_add(load(inputs[r] + offset + v * LANES), factors[v], sums[r][v]);
  }
  store_sums(sums, results, places, rows, vectors);
}

TARGET static void compute_depthwise(const ortc_layer* layer, const ortc_block* block) {
  row_place* places = place_windows(block, block->target);
  size_t* tap_offsets = room_for_taps(block, places);
  int taps = 0;
  for (int y = 0; y < layer->window.kernel[0]; y++) {
    for (int x = 0; x < layer->window.kernel[1]; x++) {
      tap_offsets[taps++] = tap_offset(layer, block, y, x);
    }
  }
  const int channels = block->end - block->first, cells = block->rows * block->columns;
  const outlet first = outlet_for(layer, block, block->target.data, block->first);
  for (const row_place* next = places; next < places + cells; next += PRODUCT_ROWS) {
    outlet results = first;
    const float* patch = block->patch.data;
    const float* weights =
        ((const packed_filters*)layer->packed)->weights + (size_t)block->first * taps;
    for (int c = 0; c < channels; c += PANEL) {
      results.data = first.data + c, results.bias = first.bias + c;
      results.slope = first.slope ? first.slope + c : NULL;
      results.channels = channels - c;
      const float *inputs = patch + c, *own = weights + (size_t)c * taps;
      switch (smaller(divide_up(channels - c, LANES), PANEL_VECTORS)) {
        case 1: weigh_windows(inputs, next, tap_offsets, taps, own, &results, 1); break;
        case 2: weigh_windows(inputs, next, tap_offsets, taps, own, &results, 2); break;
#if PANEL_VECTORS == 4
        case 3: weigh_windows(inputs, next, tap_offsets, taps, own, &results, 3); break;
        case 4: weigh_windows(inputs, next, tap_offsets, taps, own, &results, 4); break;
#endif
      }
    }
  }
}
