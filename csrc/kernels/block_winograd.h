/* Winograd's F(4x4, 3x3), at the points 0, 1, -1, 2, -2 and infinity: 36 multiplications for 144.
 * A larger or strided kernel is 3x3 too, on squares of input pixels: see `winograd` in layer.h. */
#pragma once
#include "block_copy.h"
#include "block_product.h"

/* Neighbours are subtracted first, so that a flat picture gives exact zeros. */
INLINE void line_to_points(vector x[SPAN]) {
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
INLINE void line_from_points(vector x[SPAN]) {
  const vector even1 = add(x[1], x[2]), odd1 = subtract(x[1], x[2]);
  const vector even2 = add(x[3], x[4]), odd2 = subtract(x[3], x[4]);
  x[0] = add(add(x[0], even2), even1);
  x[1] = multiply_add(odd2, all(2), odd1);
  x[2] = multiply_add(even2, all(4), even1);
  x[3] = add(multiply_add(odd2, all(8), x[5]), odd1);
}

INLINE bool is_inside(const ortc_tile* tile, const int side) {
  ptrdiff_t signs = 0;
  ORTC_UNROLL for (int i = 0; i < side; i++) signs |= tile->rows[i] | tile->columns[i];
  return signs >= 0;
}

/* `count` channels from `c` on, down the columns of a tile and then along its rows. `inside` is a
 * constant, and spares most tiles the checks. */
INLINE void tile_to_points(float* to, size_t point_step, const ortc_tile* tile, int c, int count,
                           const ortc_map* map, const bool mapped, const bool inside) {
  const lane_map lanes = mapped ? load_map(map, c, count) : (lane_map){.mean = all(0)};
  vector half[SPAN][SPAN], line[SPAN];
  for (int x = 0; x < SPAN; x++) {
    ORTC_UNROLL for (int y = 0; y < SPAN; y++) {
      line[y] = all(0);
      if (!inside && (tile->rows[y] | tile->columns[x]) < 0) continue;
      line[y] = load_some(tile->data + tile->columns[x] + c + tile->rows[y], count);
      if (mapped) line[y] = apply(&lanes, line[y]);
    }
    line_to_points(line);
    ORTC_UNROLL for (int y = 0; y < SPAN; y++) half[y][x] = line[y];
  }
  for (int y = 0; y < SPAN; y++) {
    ORTC_UNROLL for (int x = 0; x < SPAN; x++) line[x] = half[y][x];
    line_to_points(line);
    ORTC_UNROLL for (int x = 0; x < SPAN; x++) store(to + (y * SPAN + x) * point_step, line[x]);
  }
}

INLINE void tile_from_points(const ortc_tile* tile, const float* from, size_t point_step, int c,
                             int count, const ortc_map* map, const bool mapped, const bool inside) {
  const lane_map lanes = mapped ? load_map(map, c, count) : (lane_map){.mean = all(0)};
  vector half[TILE][SPAN], line[SPAN];
  for (int y = 0; y < SPAN; y++) {
    ORTC_UNROLL for (int x = 0; x < SPAN; x++) line[x] = load(from + (y * SPAN + x) * point_step);
    line_from_points(line);
    ORTC_UNROLL for (int x = 0; x < TILE; x++) half[x][y] = line[x];
  }
  for (int x = 0; x < TILE; x++) {
    ORTC_UNROLL for (int y = 0; y < SPAN; y++) line[y] = half[x][y];
    line_from_points(line);
    ORTC_UNROLL for (int y = 0; y < TILE; y++) {
      if (!inside && (tile->rows[y] | tile->columns[x]) < 0) continue;
      const vector value = mapped ? apply(&lanes, line[y]) : line[y];
      store_some(tile->data + tile->columns[x] + c + tile->rows[y], value, count);
    }
  }
}

TARGET static void to_points(float* to, size_t point_step, const ortc_tile* from, int channels,
                             const ortc_map* map) {
  const ortc_tile tile = *from; /* a copy, which no store can change, stays in registers */
  const bool inside = is_inside(&tile, SPAN);
  for (int c = 0; c < channels; c += LANES) {
    if (!inside || c + LANES > channels) {
      tile_to_points(to + c, point_step, &tile, c, channels - c, map, map->scale, false);
    } else if (map->scale) {
      tile_to_points(to + c, point_step, &tile, c, LANES, map, true, true);
    } else {
      tile_to_points(to + c, point_step, &tile, c, LANES, map, false, true);
    }
  }
}

TARGET static void from_points(const ortc_tile* to, const float* from, size_t point_step,
                               int channels, const ortc_map* map) {
  const ortc_tile tile = *to;
  const bool inside = is_inside(&tile, TILE);
  for (int c = 0; c < channels; c += LANES) {
    if (!inside || c + LANES > channels) {
      tile_from_points(&tile, from + c, point_step, c, channels - c, map, map->scale, false);
    } else if (map->scale) {
      tile_from_points(&tile, from + c, point_step, c, LANES, map, true, true);
    } else {
      tile_from_points(&tile, from + c, point_step, c, LANES, map, false, true);
    }
  }
}

/* A square's other pixels become distances from its first, which weights.c allows for. Otherwise a
 * cell's pixels would round differently on a flat picture, and normalisation magnifies that. */
INLINE void subtract_first_pixel(float* square, const ortc_cell* cell, int channels) {
  for (int y = 0; y < cell->square; y++) {
    for (int x = y == 0; x < cell->square; x++) {
      float* pixel = square + y * cell->run + x * channels;
      for (int c = 0; c < channels; c++) pixel[c] -= square[c];
    }
  }
}

TARGET static void multiply_points(const ortc_layer* layer, const ortc_block* block) {
  const ortc_weights weights = ortc_weights_of(layer);
  const ortc_cell cell = cell_of(layer);
  const int products = cell.products * cell.products, end = block->end / products;
  product p = {
      .offsets = block->offsets,
      .runs = cell.step,
      .length = (size_t)cell.step * layer->inputs,
      .run_step = cell.run,
      .result_step = block->output_step / products,
      .upcoming = block->upcoming,
  };
  for (int tile = 0; tile < block->rows * block->columns / (TILE * TILE); tile++) {
    const size_t square = tile * block->input_step;
    float* flat = input_points(block, FLAT_POINT) + square;
    if (!layer->nested) subtract_first_pixel(flat, &cell, layer->inputs);
    for (int y = 0; y < cell.products; y++) {
      for (int x = 0; x < cell.products; x++) {
        block->offsets[p.rows++] = square + (y * cell.run + x * layer->inputs) * layer->stride;
      }
    }
  }
  for (int point = 0; point < POINTS; point++) {
    p.inputs = input_points(block, point);
    for (int c = block->first; c < end; c += PANEL) {
      p.weights = weights.panels + (point * weights.channels + c) * cell.depth;
      const int next_point = (point + (c + PANEL >= end)) % POINTS;
      const int next_channel = c + PANEL < end ? c + PANEL : block->first;
      p.next_weights = weights.panels + (next_point * weights.channels + next_channel) * cell.depth;
      p.bias = point == FLAT_POINT ? weights.bias + c : NULL;
      p.results = output_points(block, point) + (c - block->first);
      multiply_panel(&p, smaller(PANEL, weights.channels - c));
    }
  }
}
