/* What an instruction set has to provide: one row, in each direction. */
#pragma once
#include "layout.h"

#if defined(__x86_64__) || defined(_M_X64)
#define ORTC_X86 1
#elif defined(__aarch64__) || defined(_M_ARM64)
#define ORTC_ARM 1
#endif

/* The arrays are in the pixels' channel order, so a kernel never sees the swap.
 * To planes: (byte - mean) * scale. To pixels: value * scale + mean, rounded to even. */
typedef struct {
  uint8_t* pixels;
  float* planes[4];
  float mean[4];
  float scale[4];
  int channels;
  size_t width;
} ortc_row;

/* Each converts whole vectors from the row's start and returns how many pixels that was.
 * The scalar reference does the rest. */
size_t ortc_split_avx2(const ortc_row* row);
size_t ortc_merge_avx2(const ortc_row* row);
size_t ortc_split_neon(const ortc_row* row);
size_t ortc_merge_neon(const ortc_row* row);

bool ortc_cpu_has_avx2(void);

/* Calls an inline kernel with a constant channel count, so that its inner loops unroll. */
#define ORTC_BY_CHANNELS(kernel, row) \
  ((row)->channels == 3 ? kernel(*(row), 3) : (row)->channels == 4 ? kernel(*(row), 4) : kernel(*(row), 1))
