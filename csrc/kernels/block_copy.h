/* Into a block and out of it: layouts, maps and statistics. */
#pragma once
#include "block.h"

enum {
  PASS = 8,    /* pixels that share the loading of a map */
  STRIP = 64,  /* pixels of a plane that are mapped at once */
  AHEAD = 512, /* floats */
};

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

/* A map in registers. */
typedef struct {
  vector mean, scale, shift, slope, low, high;
} lane_map;

/* For `count` channels from `c` on. */
INLINE lane_map load_map(const ortc_map* map, int c, int count) {
  return (lane_map){
      .mean = map->mean ? load_some(map->mean + c, count) : all(0),
      .scale = load_some(map->scale + c, count),
      .shift = load_some(map->shift + c, count),
      .slope = load_some(map->slope + c, count),
      .low = all(map->low),
      .high = all(map->high),
  };
}

INLINE vector apply(const lane_map* map, vector x) {
  x = multiply_add(subtract(x, map->mean), map->scale, map->shift);
  return at_most(at_least(leak(x, map->slope), map->low), map->high);
}

/* Copies `count` channels of each pixel, at most one vector. `map` may be NULL. */
INLINE void copy_lanes(ortc_pixels to, ortc_pixels from, int rows, int columns, int count,
                       const lane_map* map) {
  for (int y = 0; y < rows; y++, to.data += to.row_step, from.data += from.row_step) {
    for (int x = 0; x < columns; x++) {
      const vector value = load_some(from.data + x * from.column_step, count);
      store_some(to.data + x * to.column_step, map ? apply(map, value) : value, count);
    }
  }
}

INLINE void copy_channels(ortc_pixels to, ortc_pixels from, int rows, int columns, int c, int count,
                          const ortc_map* map) {
  to.data += c, from.data += c;
  if (!map->scale) {
    copy_lanes(to, from, rows, columns, count, NULL);
    return;
  }
  const lane_map lanes = load_map(map, c, count);
  copy_lanes(to, from, rows, columns, count, &lanes);
}

INLINE void fetch_ahead(const float* data, size_t floats) {
  for (size_t i = 0; i < floats; i += LINE) prefetch((uintptr_t)data + (AHEAD + i) * sizeof(float));
}

/* From NHWC to NHWC. */
TARGET static void copy_pixels(ortc_pixels to, ortc_pixels from, int rows, int columns,
                               int channels, const ortc_map* map) {
  if (channels < LANES || (channels == LANES && rows > 1)) {
    copy_channels(to, from, rows, columns, 0, channels, map);
    return;
  }
  /* Each vector of channels takes a pass. Short passes keep the order that memory is fastest in. */
  for (int y = 0; y < rows; y++) {
    for (int x = 0; x < columns; x += PASS) {
      const ortc_pixels target = moved(to, y, x, 0), origin = moved(from, y, x, 0);
      const int count = (int)smaller(PASS, columns - x);
      if (rows == 1) { /* as in a sum, which has no product to fetch for it */
        fetch_ahead(origin.data, (size_t)count * channels);
        fetch_ahead(target.data, (size_t)count * channels);
      }
      int c = 0;
      for (; c + LANES <= channels; c += LANES) {
        copy_channels(target, origin, 1, count, c, LANES, map);
      }
      if (c < channels) copy_channels(target, origin, 1, count, c, channels - c, map);
    }
  }
}

/* Copies `count` values of channel `c`, and fills the last vector. */
INLINE void copy_strip(float* to, const float* from, int count, const ortc_map* map, int c) {
  if (!map->scale) {
    for (int x = 0; x < count; x += LANES) store(to + x, load_some(from + x, count - x));
    return;
  }
  const lane_map lanes = {
      all(map->mean ? map->mean[c] : 0),
      all(map->scale[c]),
      all(map->shift[c]),
      all(map->slope[c]),
      all(map->low),
      all(map->high),
  };
  for (int x = 0; x < count; x += LANES) {
    store(to + x, apply(&lanes, load_some(from + x, count - x)));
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
    ORTC_UNROLL for (int c = 0; c < whole_columns; c++) to[c * to_step + r] =
        from[r * from_step + c];
  }
  for (int c = whole_columns; c < columns; c++) {
    ORTC_UNROLL for (int r = 0; r < rows; r++) to[c * to_step + r] = from[r * from_step + c];
  }
}

/* From NCHW to NHWC, four planes at a time. */
TARGET static void gather_planes(ortc_pixels to, ortc_pixels from, int rows, int columns,
                                 int channels, const ortc_map* map) {
  float strips[4][STRIP];
  for (int c = 0; c < channels; c += 4) {
    const int planes = (int)smaller(4, channels - c);
    for (int y = 0; y < rows; y++) {
      for (int x = 0; x < columns; x += STRIP) {
        const int count = (int)smaller(STRIP, columns - x);
        for (int i = 0; i < planes; i++) {
          copy_strip(strips[i], moved(from, y, x, c + i).data, count, map, c + i);
        }
        transpose(moved(to, y, x, c).data, to.column_step, strips[0], STRIP, planes, count);
      }
    }
  }
}

/* From NHWC to NCHW. */
TARGET static void scatter_planes(ortc_pixels to, ortc_pixels from, int rows, int columns,
                                  int channels) {
  const int together = to.column_step == 1 ? 4 : 1;
  for (int c = 0; c < channels; c += together) {
    for (int y = 0; y < rows; y++) {
      float* planes = moved(to, y, 0, c).data;
      const float* pixels = moved(from, y, 0, c).data;
      if (together > 1) {
        const int count = (int)smaller(together, channels - c);
        transpose(planes, to.channel_step, pixels, from.column_step, columns, count);
      } else {
        for (int x = 0; x < columns; x++) planes[x * to.column_step] = pixels[x * from.column_step];
      }
    }
  }
}

TARGET static void copy(ortc_pixels to, ortc_pixels from, int rows, int columns, int channels,
                        const ortc_map* map) {
  if (from.channel_step != 1) {
    gather_planes(to, from, rows, columns, channels, map);
  } else if (to.channel_step == 1) {
    copy_pixels(to, from, rows, columns, channels, map);
  } else {
    if (map->scale) copy_pixels(from, from, rows, columns, channels, map);
    scatter_planes(to, from, rows, columns, channels);
  }
}

TARGET static void clear(ortc_pixels to, int rows, int columns, int channels) {
  for (int y = 0; y < rows; y++) {
    for (int x = 0; x < columns; x++) {
      for (int c = 0; c < channels; c += LANES) {
        store_some(moved(to, y, x, c).data, all(0), channels - c);
      }
    }
  }
}

TARGET static void accumulate(float* to, const float* from, size_t count) {
  for (size_t i = 0; i < count; i += LANES) store(to + i, add(load(to + i), load(from + i)));
}

/* Floats sum the distances from the first pixel, and doubles the rest. Squares of the values
 * themselves would drown a small spread around a large mean. */
TARGET static void tally(double* sums, double* squares, ortc_pixels from, int rows, int columns,
                         int channels) {
  const double pixels = (double)rows * columns;
  for (int c = 0; c < channels; c += LANES) {
    const int count = (int)smaller(LANES, channels - c);
    const vector first = load_some(from.data + c, count);
    vector sum = all(0), square = all(0);
    for (int y = 0; y < rows; y++) {
      const float* row = from.data + y * from.row_step + c;
      vector row_sum = all(0), row_square = all(0);
      for (int x = 0; x < columns; x++) {
        const vector distance = subtract(load_some(row + x * from.column_step, count), first);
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
