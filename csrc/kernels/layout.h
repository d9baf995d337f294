/* Interleaved bytes (HWC) to and from float planes (CHW). */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `mean` and `std` are in the planes' order. */
typedef struct {
  int channels; /* 1, 3 or 4 */
  bool swap_rb;
  float mean[4];
  float std[4];
} ortc_format;

/* Pixel rows lie `row_stride` bytes apart; the planes are contiguous. */
void ortc_hwc_to_chw(const ortc_format* format, const uint8_t* pixels, ptrdiff_t row_stride,
                     float* planes, size_t height, size_t width);
/* Returns whether all the values were finite. */
bool ortc_chw_to_hwc(const ortc_format* format, uint8_t* pixels, ptrdiff_t row_stride,
                     const float* planes, size_t height, size_t width);
