/* Convolution and pooling as they are defined: each cell from its own window of the patch. */
#pragma once
#include "block_product.h"

static void find_windows(const ortc_layer* layer, const ortc_block* block) {
  size_t* offset = block->offsets;
  for (size_t y = 0; y < (size_t)block->rows; y++) {
    for (size_t x = 0; x < (size_t)block->columns; x++) {
      *offset++ = (y * block->patch_row + x * layer->inputs) * layer->stride;
    }
  }
}

TARGET static void convolve(const ortc_layer* layer, const ortc_block* block) {
  const ortc_weights weights = ortc_weights_of(layer);
  const size_t depth = cell_of(layer).depth, inputs = layer->inputs;
  find_windows(layer, block);
  for (int c = block->first; c < block->end; c += PANEL) {
    const ortc_taps taps = weights.taps[c / PANEL];
    const product p = {
        .inputs = block->patch + taps.top * block->patch_row + taps.left * inputs,
        .offsets = block->offsets,
        .rows = block->rows * block->columns,
        .runs = taps.rows,
        .length = taps.columns * inputs,
        .run_step = block->patch_row,
        .weights = weights.panels + c * depth,
        .next_weights =
            weights.panels + (c + PANEL < block->end ? c + PANEL : block->first) * depth,
        .bias = weights.bias + c,
        .results = block->cells + (c - block->first),
        .result_step = block->cell_step,
        .upcoming = block->upcoming,
    };
    multiply_panel(&p, smaller(PANEL, weights.channels - c));
  }
}

TARGET static void pool(const ortc_layer* layer, const ortc_block* block) {
  const int rows = layer->kernel[0], columns = layer->kernel[1];
  const size_t channels = layer->inputs, patch_row = block->patch_row;
  const bool average = layer->operation == ORTC_AVERAGE;
  const vector share = all(average ? 1.0f / (float)(rows * columns) : 1.0f);
  find_windows(layer, block);
  for (int cell = 0; cell < block->rows * block->columns; cell++) {
    for (size_t c = 0; c < channels; c += LANES) {
      const float* window = block->patch + block->offsets[cell] + c;
      vector result = average ? all(0) : load(window);
      for (int y = 0; y < rows; y++) {
        for (int x = 0; x < columns; x++) {
          const vector value = load(window + y * patch_row + x * channels);
          result = average ? add(result, value) : at_least(result, value);
        }
      }
      store(block->cells + cell * block->cell_step + c, multiply(result, share));
    }
  }
}
