/* Moving pixels: between layouts, through maps, and to other sizes. */
#pragma once
#include "simd_lanes.h"

enum {
  SHARED_PIXELS = 8, /* that share the loading of a map, */
  PASS_FLOATS = 512, /* or as many as have this many values */
  PLANE_PIXELS = 64, /* of a plane, that are mapped at once */
};

/* Copies `count` channels of each pixel, at most one vector. `map` may be NULL. */
INLINE void copy_lanes(ortc_pixels to, ortc_pixels from, int rows, int columns, int count,
                       const lane_map* map, const bool is_full) {
  for (int y = 0; y < rows; y++, to.data += to.row_step, from.data += from.row_step) {
    for (int x = 0; x < columns; x++) {
      const vector value = load_some(from.data + x * from.column_step, count);
      store_some(to.data + x * to.column_step,
                 !map      ? value
                 : is_full ? apply(map, value)
                           : scale_and_clamp(map, value),
                 count);
    }
  }
}

INLINE void copy_channels(ortc_pixels to, ortc_pixels from, int rows, int columns, int c, int count,
                          const ortc_map* map) {
  to.data += c, from.data += c;
  if (!map->scale) {
    copy_lanes(to, from, rows, columns, count, NULL, false);
    return;
  }
  const lane_map lanes = load_map(map, c, count);
  if (map->mean || map->activation.slope) {
    copy_lanes(to, from, rows, columns, count, &lanes, true);
  } else {
    copy_lanes(to, from, rows, columns, count, &lanes, false);
  }
}

INLINE void copy_floats(float* to, const float* from, size_t count) {
  size_t i = 0;
  for (; i + LANES <= count; i += LANES) store(to + i, load(from + i));
  if (i < count) store_part(to + i, load_part(from + i, (int)(count - i)), (int)(count - i));
}

/* From NHWC to NHWC. */
TARGET static void copy_pixels(ortc_pixels to, ortc_pixels from, int rows, int columns,
                               int channels, const ortc_map* map) {
  if (!map->scale && to.column_step == (size_t)channels && from.column_step == (size_t)channels) {
    for (int y = 0; y < rows; y++) {
      copy_floats(pixels_at(to, y, 0, 0).data, pixels_at(from, y, 0, 0).data,
                  (size_t)columns * channels);
    }
    return;
  }
  if (channels < LANES) {
    copy_channels(to, from, rows, columns, 0, channels, map);
    return;
  }
  const int pass = (int)larger(SHARED_PIXELS, PASS_FLOATS / channels);
  /* Each vector of channels takes a pass. Short passes keep the order that memory is fastest in. */
  for (int y = 0; y < rows; y++) {
    for (int x = 0; x < columns; x += pass) {
      const ortc_pixels target = pixels_at(to, y, x, 0), origin = pixels_at(from, y, x, 0);
      const int count = (int)smaller(pass, columns - x);
      int c = 0;
      for (; c + LANES <= channels; c += LANES) {
        copy_channels(target, origin, 1, count, c, LANES, map);
      }
      if (c < channels) copy_channels(target, origin, 1, count, c, channels - c, map);
    }
  }
}

/* Copies `count` values of channel `c`, and fills the last vector. */
INLINE void copy_plane(float* to, const float* from, int count, const ortc_map* map, int c) {
  if (!map->scale) {
    for (int x = 0; x < count; x += LANES) store(to + x, load_some(from + x, count - x));
    return;
  }
  const lane_map lanes = {
      all(map->mean ? map->mean[c] : 0),
      all(map->scale[c]),
      all(map->shift[c]),
      all(map->activation.slope ? map->activation.slope[c] : 1),
      all(map->activation.low),
      all(map->activation.high),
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

/* `count` pixels of up to four planes, from the channel `c` on. */
INLINE void gather_run(ortc_pixels to, ortc_pixels from, int count, int c, int planes,
                       const ortc_map* map, float mapped[4][PLANE_PIXELS]) {
  if (planes == 4 && !map->scale) {
    transpose(to.data, to.column_step, from.data, from.channel_step, 4, count);
    return;
  }
  for (int i = 0; i < planes; i++) {
    copy_plane(mapped[i], pixels_at(from, 0, 0, i).data, count, map, c + i);
  }
  /* Small pixels are written as four channels too, while the next one covers the excess. */
  const int covered = planes > 1 && to.column_step == (size_t)planes ? (count - 1) & ~3 : 0;
  transpose(to.data, to.column_step, mapped[0], PLANE_PIXELS, 4, covered);
  transpose(pixels_at(to, 0, covered, 0).data, to.column_step, mapped[0] + covered, PLANE_PIXELS,
            planes, count - covered);
}

/* From NCHW to NHWC, in pieces whose lines are finished while they are in the first cache. */
TARGET static void gather_planes(ortc_pixels to, ortc_pixels from, int rows, int columns,
                                 int channels, const ortc_map* map) {
  float mapped[4][PLANE_PIXELS] = {{0}};
  for (int first = 0; first < channels; first += LINE) {
    for (int y = 0; y < rows; y++) {
      for (int x = 0; x < columns; x += PLANE_PIXELS) {
        const int count = (int)smaller(PLANE_PIXELS, columns - x);
        for (int c = first; c < smaller(first + LINE, channels); c += 4) {
          gather_run(pixels_at(to, y, x, c), pixels_at(from, y, x, c), count, c,
                     (int)smaller(4, channels - c), map, mapped);
        }
      }
    }
  }
}

/* From NHWC to NCHW. */
TARGET static void scatter_planes(ortc_pixels to, ortc_pixels from, int rows, int columns,
                                  int channels) {
  for (int first = 0; first < channels; first += LINE) {
    for (int y = 0; y < rows; y++) {
      for (int x = 0; x < columns; x += PLANE_PIXELS) {
        const int count = (int)smaller(PLANE_PIXELS, columns - x);
        for (int c = first; c < smaller(first + LINE, channels); c += 4) {
          float* planes = pixels_at(to, y, x, c).data;
          const float* pixels = pixels_at(from, y, x, c).data;
          if (c + 4 <= channels) {
            transpose(planes, to.channel_step, pixels, from.column_step, count, 4);
          } else {
            transpose(planes, to.channel_step, pixels, from.column_step, count, channels - c);
          }
        }
      }
    }
  }
}

TARGET static void copy(ortc_pixels to, ortc_pixels from, int rows, int columns, int channels,
                        const ortc_map* map) {
  if (from.channel_step != 1) {
    gather_planes(to, from, rows, columns, channels, map);
  } else if (to.channel_step != 1) {
    scatter_planes(to, from, rows, columns, channels);
  } else if (to.data != from.data || map->scale) {
    copy_pixels(to, from, rows, columns, channels, map);
  }
}

INLINE void fill_pixels(ortc_pixels to, int rows, int columns, int channels, const bool zeros) {
  for (int y = 0; y < rows; y++) {
    for (int x = 0; x < columns; x++) {
      float* pixel = pixels_at(to, y, x, 0).data;
      const vector value = all(zeros ? 0 : pixel[0]);
      for (int c = 0; c < channels; c += LANES) store_some(pixel + c, value, channels - c);
    }
  }
}

TARGET static void clear(ortc_pixels to, int rows, int columns, int channels) {
  fill_pixels(to, rows, columns, channels, true);
}

TARGET static void broadcast(ortc_pixels pixels, int rows, int columns, int channels) {
  fill_pixels(pixels, rows, columns, channels, false);
}

/* Between the pixel at `from` and those `right` and `below` of it. */
INLINE vector interpolate(const float* from, size_t right, size_t below, const vector shares[4],
                          int count) {
  vector sum = multiply(load_some(from, count), shares[0]);
  sum = multiply_add(load_some(from + right, count), shares[1], sum);
  sum = multiply_add(load_some(from + below, count), shares[2], sum);
  return multiply_add(load_some(from + below + right, count), shares[3], sum);
}

TARGET static void resample(ortc_pixels to, const ortc_sight* from, int rows, int columns) {
  const ortc_sight sight = *from; /* a copy, which no store can change, stays in registers */
  const int channels = sight.channels, whole = channels - channels % LANES;
  for (int y = 0; y < rows; y++) {
    const float* row = pixels_at(sight.pixels, larger(sight.indices[0][y], 0), 0, 0).data;
    const float down = sight.fractions[0] ? sight.fractions[0][y] : 0;
    const size_t below = down > 0 ? sight.pixels.row_step : 0;
    if (y && !sight.fractions[0] && sight.indices[0][y] == sight.indices[0][y - 1]) {
      copy_pixels(pixels_at(to, y, 0, 0), pixels_at(to, y - 1, 0, 0), 1, columns, channels,
                  &UNCHANGED);
      continue;
    }
    float* target = pixels_at(to, y, 0, 0).data;
    for (int x = 0; x < columns; x++, target += to.column_step) {
      const float* pixel = row + larger(sight.indices[1][x], 0) * sight.pixels.column_step;
      if (!sight.fractions[0]) {
        copy_floats(target, pixel, channels);
        continue;
      }
      const size_t right = sight.fractions[1][x] > 0 ? sight.pixels.column_step : 0;
      const vector across = all(sight.fractions[1][x]), rest = subtract(all(1), across);
      const vector shares[4] = {multiply(rest, all(1 - down)), multiply(across, all(1 - down)),
                                multiply(rest, all(down)), multiply(across, all(down))};
      for (int c = 0; c < whole; c += LANES) {
        store(target + c, interpolate(pixel + c, right, below, shares, LANES));
      }
      if (whole == channels) continue;
      const int count = channels % LANES;
      store_part(target + whole, interpolate(pixel + whole, right, below, shares, count), count);
    }
  }
}

/* Puts a block's cells in its target: depth-to-space, and the crop. */
TARGET static void place_cells(const ortc_block* block, ortc_pixels cells) {
  const ortc_rectangle part = block->visible;
  const int side = block->plan->cell.side, channels = (block->end - block->first) / (side * side);
  /* One copy takes the same row of many cells. A cell that the crop cuts goes by itself. */
  for (int y = part.top; y < smaller(part.top + side, part.bottom); y++) {
    for (int x = part.left, pixels, count; x < part.right; x += count * pixels) {
      pixels = (int)smaller(side - x % side, part.right - x);
      count = pixels == side ? (part.right - x) / side : 1;
      const int phase = y % side * side + x % side;
      ortc_pixels to = pixels_at(block->target, y - part.top, x - part.left, 0);
      to.row_step *= side, to.column_step *= side;
      copy_pixels(to, pixels_at(cells, y / side, x / side, phase * channels),
                  (part.bottom - y - 1) / side + 1, count, pixels * channels, &UNCHANGED);
    }
  }
}
