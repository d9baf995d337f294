/* Into a block and out of it: layouts, maps and statistics. */
#pragma once
#include "block.h"

enum { RUN = 64 }; /* pixels of a plane that are mapped at once */

INLINE vector load_some(const float* from, int count) {
  return count >= LANES ? load(from) : load_part(from, count);
}

INLINE void store_some(float* to, vector x, int count) {
  if (count >= LANES) {
    store(to, x);
  } else {
    store_part(to, x, count);
  }
}

INLINE vector activate(vector x, vector slope, const ortc_map* map) {
  return at_most(at_least(leak(x, slope), all(map->low)), all(map->high));
}

/* The lanes are `count` channels, from `c` on. */
INLINE vector map_channels(vector x, const ortc_map* map, int c, int count) {
  if (!map->scale) return x;
  if (map->mean) x = subtract(x, load_some(map->mean + c, count));
  x = multiply_add(x, load_some(map->scale + c, count), load_some(map->shift + c, count));
  return activate(x, load_some(map->slope + c, count), map);
}

INLINE void copy_pixel(float* to, const float* from, int channels, const ortc_map* map) {
  int c = 0;
  for (; c + LANES <= channels; c += LANES) store(to + c, map_channels(load(from + c), map, c, LANES));
  if (c < channels) {
    const int rest = channels - c;
    store_part(to + c, map_channels(load_part(from + c, rest), map, c, rest), rest);
  }
}

/* Copies `count` values of channel `c`. */
INLINE void copy_plane(float* to, const float* from, int count, const ortc_map* map, int c) {
  for (int x = 0; x < count; x += LANES) {
    vector value = load_some(from + x, count - x);
    if (map->scale) {
      if (map->mean) value = subtract(value, all(map->mean[c]));
      value = multiply_add(value, all(map->scale[c]), all(map->shift[c]));
      value = activate(value, all(map->slope[c]), map);
    }
    store(to + x, value);
  }
}

/* Each of `rows` rows of `from` becomes a column of `to`. */
INLINE void transpose(float* to, size_t to_step, const float* from, size_t from_step, int rows,
                      int columns) {
  const int whole_rows = rows & ~3, whole_columns = columns & ~3;
  for (int r = 0; r < whole_rows; r += 4) {
    for (int c = 0; c < whole_columns; c += 4) {
      transpose_4x4(to + c * to_step + r, to_step, from + r * from_step + c, from_step);
    }
  }
  for (int r = whole_rows; r < rows; r++) {
    for (int c = 0; c < whole_columns; c++) to[c * to_step + r] = from[r * from_step + c];
  }
  for (int c = whole_columns; c < columns; c++) {
    for (int r = 0; r < rows; r++) to[c * to_step + r] = from[r * from_step + c];
  }
}

/* Reads neighbours in the planes, four planes at a time. */
INLINE void read_planes(float* to, size_t pixel_step, const float* from, size_t plane_step, int count,
                        int channels, const ortc_map* map) {
  float planes[4][RUN];
  for (int c = 0; c < channels; c += 4) {
    const int some = (int)smaller(4, channels - c);
    for (int i = 0; i < some; i++) copy_plane(planes[i], from + (c + i) * plane_step, count, map, c + i);
    transpose(to + c, pixel_step, planes[0], RUN, some, count);
  }
}

TARGET static void read_pixels(ortc_pixels to, ortc_pixels from, const int32_t* columns, int count,
                               int channels, const ortc_map* shared_map) {
  const ortc_map map = *shared_map; /* a copy, which no store can change, stays in registers */
  for (int x = 0, run; x < count; x += run) {
    float* pixel = to.data + x * to.pixel_step;
    run = 1;
    if (!from.data || columns[x] < 0) {
      for (int c = 0; c < channels; c += LANES) store_some(pixel + c, all(0), channels - c);
    } else if (from.channel_step == 1) {
      copy_pixel(pixel, from.data + columns[x] * from.pixel_step, channels, &map);
    } else {
      while (run < RUN && x + run < count && columns[x + run] == columns[x] + run) run++;
      read_planes(pixel, to.pixel_step, from.data + columns[x], from.channel_step, run, channels, &map);
    }
  }
}

TARGET static void write_pixels(ortc_pixels to, ortc_pixels from, int count, int channels,
                                const ortc_map* shared_map) {
  const ortc_map map = *shared_map;
  const bool planar = to.channel_step != 1;
  const ortc_pixels mapped = planar ? from : to;
  if (!planar || map.scale) {
    for (int x = 0; x < count; x++) {
      copy_pixel(mapped.data + x * mapped.pixel_step, from.data + x * from.pixel_step, channels, &map);
    }
  }
  if (!planar) return;
  for (int c = 0; c < channels; c += 4) {
    float* planes = to.data + c * to.channel_step;
    const int some = (int)smaller(4, channels - c);
    if (to.pixel_step == 1) {
      transpose(planes, to.channel_step, from.data + c, from.pixel_step, count, some);
      continue;
    }
    for (int i = 0; i < some; i++) {
      for (int x = 0; x < count; x++) {
        planes[i * to.channel_step + x * to.pixel_step] = from.data[x * from.pixel_step + c + i];
      }
    }
  }
}

TARGET static void accumulate(float* to, const float* from, size_t count) {
  for (size_t i = 0; i < count; i += LANES) store(to + i, add(load(to + i), load(from + i)));
}

/* Floats sum the distances from the first pixel, and doubles the rest. Squares of the values
 * themselves would drown a small spread around a large mean. */
TARGET static void tally(double* sums, double* squares, ortc_pixels from, size_t row_step, int rows,
                         int columns, int channels) {
  const double pixels = (double)rows * columns;
  for (int c = 0; c < channels; c += LANES) {
    const int count = (int)smaller(LANES, channels - c);
    const vector first = load_some(from.data + c, count);
    vector sum = all(0), square = all(0);
    for (int y = 0; y < rows; y++) {
      const float* row = from.data + y * row_step + c;
      vector row_sum = all(0), row_square = all(0);
      for (int x = 0; x < columns; x++) {
        const vector distance = subtract(load_some(row + x * from.pixel_step, count), first);
        row_sum = add(row_sum, distance);
        row_square = multiply_add(distance, distance, row_square);
      }
      sum = add(sum, row_sum), square = add(square, row_square);
    }
    float lane_sums[LANES], lane_squares[LANES];
    store(lane_sums, sum);
    store(lane_squares, square);
    for (int i = 0; i < count; i++) {
      const double origin = from.data[c + i];
      sums[c + i] += lane_sums[i] + pixels * origin;
      squares[c + i] += lane_squares[i] + origin * (2.0 * lane_sums[i] + pixels * origin);
    }
  }
}
