/* What an instruction set has to provide: one row, in each direction. */
#pragma once
#include "compiler.h"
#include "layout.h"

/* The arrays are in the pixels' channel order, so a kernel never sees the swap.
 * To planes: (byte - mean) * scale. To pixels: value * scale + mean, rounded to even. */
typedef struct {
  uint8_t* pixels;
  float* planes[4];
  float mean[4];
  float scale[4];
  int channels;
  size_t width;
  ptrdiff_t stride; /* to the next row's pixels */
} ortc_row;

/* Each converts whole vectors from the row's start and returns how many pixels that was.
 * The scalar reference does the rest. A merge leaves it all of a row with NaN or infinity. */
size_t ortc_split_avx2(const ortc_row* row);
size_t ortc_merge_avx2(const ortc_row* row);
size_t ortc_split_neon(const ortc_row* row);
size_t ortc_merge_neon(const ortc_row* row);

/* Calls an inline kernel with a constant channel count, so that its inner loops unroll. */
#define ORTC_BY_CHANNELS(kernel, row)         \
  ((row)->channels == 3   ? kernel(*(row), 3) \
   : (row)->channels == 4 ? kernel(*(row), 4) \
                          : kernel(*(row), 1))
