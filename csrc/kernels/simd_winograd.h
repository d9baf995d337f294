/* The transforms of Winograd's F(4x4, 3x3), at the points 0, 1, -1, 2, -2 and infinity. */
#pragma once
#include "simd_lanes.h"

enum {
  TILE = 4,       /* it makes 4x4 cells */
  SPAN = 6,       /* from 6x6, */
  POINTS = 36,    /* with one matrix product for each of these. */
  FLAT_POINT = 7, /* A flat picture is zero at every other point, and this one adds to all cells. */
};

/* Where a tile's pixels lie, in floats from `data`. A negative place is read as zero, and is not
 * written. */
typedef struct {
  float* data;
  ptrdiff_t rows[SPAN], columns[SPAN];
} ortc_tile;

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
                             int count, const ortc_activation* activation, const bool leaks,
                             const bool clamps, const bool inside) {
  const vector slope = leaks ? load_some(activation->slope + c, count) : all(1);
  const vector low = all(activation->low), high = all(activation->high);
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
      if (leaks) line[y] = leak(line[y], slope);
      if (clamps) line[y] = at_most(at_least(line[y], low), high);
      store_some(tile->data + tile->columns[x] + c + tile->rows[y], line[y], count);
    }
  }
}

/* The points are written in whole vectors. */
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
                               int channels, const ortc_activation* activation) {
  const ortc_tile tile = *to;
  const bool inside = is_inside(&tile, TILE);
  const bool leaks = activation->slope, clamps = is_bounded(activation);
  for (int c = 0; c < channels; c += LANES) {
    if (!inside || c + LANES > channels) {
      tile_from_points(&tile, from + c, point_step, c, channels - c, activation, leaks, true,
                       false);
    } else if (leaks) {
      tile_from_points(&tile, from + c, point_step, c, LANES, activation, true, clamps, true);
    } else {
      tile_from_points(&tile, from + c, point_step, c, LANES, activation, false, clamps, true);
    }
  }
}

/* Three rows of `width` weights, as their polynomials' values at the points. */
TARGET static void weights_to_points(float* restrict to, size_t step, float taps[3][MAX_PANEL],
                                     int width) {
  static const float factors[SPAN][3] = {
      {1 / 4.f, 0, 0},
      {-1 / 6.f, -1 / 6.f, -1 / 6.f},
      {-1 / 6.f, 1 / 6.f, -1 / 6.f},
      {1 / 24.f, 1 / 12.f, 1 / 6.f},
      {1 / 24.f, -1 / 12.f, 1 / 6.f},
      {0, 0, 1},
  };
  for (int point = 0; point < SPAN; point++, to += step) {
    const float* f = factors[point];
    for (int i = 0; i < width; i++) {
      to[i] = f[0] * taps[0][i] + f[1] * taps[1][i] + f[2] * taps[2][i];
    }
  }
}
