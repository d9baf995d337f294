/* Winograd's F(4x4, 3x3), at the points 0, 1, -1, 2, -2 and infinity: 36 multiplications for 144.
 * A larger or strided kernel is 3x3 too, on squares of input pixels taken as channels. */
#pragma once
#include "block_product.h"

/* Neighbours are subtracted first, so that a flat picture gives exact zeros. */
INLINE void to_points(vector x[SPAN]) {
  const vector even = subtract(x[4], x[2]), odd = subtract(x[3], x[1]);
  const vector at_one = multiply_add(add(x[2], x[1]), all(-4), add(x[4], x[3]));
  const vector at_minus_one = multiply_add(subtract(x[2], x[1]), all(-4), subtract(x[4], x[3]));
  x[0] = multiply_add(subtract(x[0], x[2]), all(4), even);
  x[5] = multiply_add(odd, all(-4), subtract(x[5], x[3]));
  x[1] = at_one;
  x[2] = at_minus_one;
  x[3] = multiply_add(odd, all(2), even);
  x[4] = multiply_add(odd, all(-2), even);
}

/* Leaves TILE values. */
INLINE void from_points(vector x[SPAN]) {
  const vector even1 = add(x[1], x[2]), odd1 = subtract(x[1], x[2]);
  const vector even2 = add(x[3], x[4]), odd2 = subtract(x[3], x[4]);
  x[0] = add(add(x[0], even2), even1);
  x[1] = multiply_add(odd2, all(2), odd1);
  x[2] = multiply_add(even2, all(4), even1);
  x[3] = add(multiply_add(odd2, all(8), x[5]), odd1);
}

/* One vector of channels, down the columns of a tile and then along its rows. */
INLINE void transform_input(float* to, size_t point_step, const float* from, size_t row_step,
                            size_t column_step) {
  vector half[SPAN][SPAN], line[SPAN];
  for (int x = 0; x < SPAN; x++, from += column_step) {
    ORTC_UNROLL for (int y = 0; y < SPAN; y++) line[y] = load(from + y * row_step);
    to_points(line);
    ORTC_UNROLL for (int y = 0; y < SPAN; y++) half[y][x] = line[y];
  }
  for (int y = 0; y < SPAN; y++, to += SPAN * point_step) {
    ORTC_UNROLL for (int x = 0; x < SPAN; x++) line[x] = half[y][x];
    to_points(line);
    ORTC_UNROLL for (int x = 0; x < SPAN; x++) store(to + x * point_step, line[x]);
  }
}

INLINE void transform_output(float* to, size_t row_step, size_t column_step, const float* from,
                             size_t point_step) {
  vector half[TILE][SPAN], line[SPAN];
  for (int y = 0; y < SPAN; y++, from += SPAN * point_step) {
    ORTC_UNROLL for (int x = 0; x < SPAN; x++) line[x] = load(from + x * point_step);
    from_points(line);
    ORTC_UNROLL for (int x = 0; x < TILE; x++) half[x][y] = line[x];
  }
  for (int x = 0; x < TILE; x++, to += column_step) {
    ORTC_UNROLL for (int y = 0; y < SPAN; y++) line[y] = half[x][y];
    from_points(line);
    ORTC_UNROLL for (int y = 0; y < TILE; y++) store(to + y * row_step, line[y]);
  }
}

/* A square's other pixels become distances from its first, which weights.c allows for. Otherwise a
 * cell's pixels would round differently on a flat picture, and normalisation magnifies that. */
INLINE void subtract_first_pixel(float* square, size_t channels, size_t depth) {
  for (size_t pixel = channels; pixel < depth; pixel += channels) {
    for (size_t c = 0; c < channels; c++) square[pixel + c] -= square[c];
  }
}

/* Point p goes to matrix p + 1. */
TARGET static void transform_inputs(const ortc_layer* layer, const ortc_block* block) {
  const ortc_cell cell = cell_of(layer);
  const size_t run = (size_t)cell.step * layer->inputs, row_step = cell.step * block->patch_row;
  const size_t point_step = block->point_step;
  float* tile = block->points + point_step;
  for (int y = 0; y < block->rows; y += TILE) {
    for (int x = 0; x < block->columns; x += TILE, tile += block->tile_step) {
      for (int row = 0; row < cell.step; row++) {
        const float* from = block->patch + y * row_step + row * block->patch_row + x * run;
        /* What the last vector writes past a run, the next run replaces. */
        for (size_t i = 0; i < run; i += LANES) {
          transform_input(tile + row * run + i, point_step, from + i, row_step, run);
        }
      }
      subtract_first_pixel(tile + FLAT_POINT * point_step, layer->inputs, cell.depth);
    }
  }
}

/* Each product replaces the matrix that the one before has used up, which halves the memory. */
TARGET static void multiply_points(const ortc_layer* layer, const ortc_block* block) {
  const ortc_weights weights = ortc_weights_of(layer);
  product p = {
      .offsets = block->offsets,
      .rows = block->rows * block->columns / (TILE * TILE),
      .runs = 1,
      .length = cell_of(layer).depth,
      .result_step = block->tile_step,
  };
  for (int tile = 0; tile < p.rows; tile++) block->offsets[tile] = tile * block->tile_step;
  for (int point = 0; point < POINTS; point++) {
    p.inputs = block->points + (point + 1) * block->point_step;
    for (int c = block->first; c < block->end; c += PANEL) {
      p.weights = weights.panels + (point * weights.channels + c) * p.length;
      p.bias = point == FLAT_POINT ? weights.bias + c : NULL;
      p.results = block->points + point * block->point_step + (c - block->first);
      multiply_panel(&p, smaller(PANEL, weights.channels - c));
    }
  }
}

TARGET static void transform_outputs(const ortc_block* block) {
  const size_t cell_step = block->cell_step, row_step = block->columns * cell_step;
  const size_t point_step = block->point_step;
  const int channels = block->end - block->first;
  const float* tile = block->points;
  for (int y = 0; y < block->rows; y += TILE) {
    for (int x = 0; x < block->columns; x += TILE, tile += block->tile_step) {
      float* cells = block->cells + y * row_step + x * cell_step;
      for (int c = 0; c < channels; c += LANES) {
        transform_output(cells + c, row_step, cell_step, tile + c, point_step);
      }
    }
  }
}

TARGET static void convolve_by_winograd(const ortc_layer* layer, const ortc_block* block) {
  transform_inputs(layer, block);
  multiply_points(layer, block);
  transform_outputs(block);
}
