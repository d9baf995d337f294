/* Rectangles of pixels in memory, and the arithmetic of sizes. */
#pragma once
#include "layer.h"

enum { LINE = 16 }; /* floats in a cache line */

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t clamped(int64_t a, int64_t low, int64_t high) {
  return smaller(larger(a, low), high);
}
static inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

/* An odd number of lines, so that rows this far apart don't compete for one set of the cache. */
static inline size_t odd_lines(size_t floats) { return (divide_up(floats, LINE) | 1) * LINE; }

typedef struct {
  int top, left, bottom, right;
} ortc_rectangle;

/* The corner of a rectangle of pixels, and how many floats lie between its neighbours. */
typedef struct {
  float* data;
  size_t row_step, column_step, channel_step;
} ortc_pixels;

static inline ortc_pixels pixels_at(ortc_pixels pixels, size_t rows, size_t columns,
                                    size_t channels) {
  pixels.data +=
      rows * pixels.row_step + columns * pixels.column_step + channels * pixels.channel_step;
  return pixels;
}

static inline ortc_pixels dense_pixels(float* data, size_t columns, size_t channels) {
  return (ortc_pixels){data, columns * channels, channels, 1};
}

/* One picture of a tensor. A batch of one stands for every picture. */
static inline ortc_pixels picture_of(float* data, const ortc_shape* shape, bool planar,
                                     size_t channels, int64_t picture) {
  const size_t width = shape->size[1], area = shape->size[0] * width;
  data += (shape->batch == 1 ? 0 : picture) * area * channels;
  if (planar && channels > 1) return (ortc_pixels){data, width, 1, area};
  return dense_pixels(data, width, channels);
}

/* A view, from the corner of one block. Its indices say which of the pixels lie at each place, and
 * are -1 for zeros. */
typedef struct {
  ortc_pixels pixels;
  const int32_t* indices[2];
  const float* fractions[2]; /* of the way to the next pixel; NULL unless it interpolates */
  int channels;
  const int* picks;
  ortc_map map;
} ortc_sight;
