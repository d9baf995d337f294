/* The scalar reference, and the choice of kernel. */
#include <math.h>

#include "cpu.h"
#include "layout_row.h"

static void split_from(size_t start, ortc_row row) {
  for (int c = 0; c < row.channels; c++) {
    for (size_t x = start; x < row.width; x++) {
      row.planes[c][x] = (row.pixels[x * row.channels + c] - row.mean[c]) * row.scale[c];
    }
  }
}

static uint8_t to_byte(float value) {
  const float no_fraction = 8388608.0f; /* adding 2^23 rounds to even, without a call to libm */
  value = value > 0.0f ? value : 0.0f;  /* NaN too */
  value = value < 255.0f ? value : 255.0f;
  return (uint8_t)(value + no_fraction - no_fraction);
}

/* Returns whether the values were finite. */
static bool merge_from(size_t start, ortc_row row) {
  bool is_finite = true;
  for (int c = 0; c < row.channels; c++) {
    for (size_t x = start; x < row.width; x++) {
      const float value = row.planes[c][x];
      if (!isfinite(value)) is_finite = false;
      row.pixels[x * row.channels + c] = to_byte(value * row.scale[c] + row.mean[c]);
    }
  }
  return is_finite;
}

typedef size_t (*vector_kernel)(const ortc_row*);

static vector_kernel choose_kernel(bool split) {
#if ORTC_X86
  if (ortc_cpu_features() & ORTC_AVX2) return split ? ortc_split_avx2 : ortc_merge_avx2;
#elif ORTC_ARM
  if (ortc_cpu_features() & ORTC_NEON) return split ? ortc_split_neon : ortc_merge_neon;
#else
  (void)split;
#endif
  return NULL;
}

static bool convert(bool split, const ortc_format* format, uint8_t* pixels, ptrdiff_t row_stride,
                    float* planes, size_t height, size_t width) {
  if (row_stride == (ptrdiff_t)width * format->channels) { /* no gaps: one long row */
    width *= height;
    height = 1;
  }
  vector_kernel vectors = choose_kernel(split);
  bool is_finite = true;
  ortc_row row = {.channels = format->channels, .width = width, .stride = row_stride};
  for (int c = 0; c < row.channels; c++) {
    int plane = format->swap_rb && row.channels >= 3 && c < 3 ? 2 - c : c;
    row.planes[c] = planes + plane * height * width;
    row.mean[c] = format->mean[plane];
    row.scale[c] = split ? 1.0f / format->std[plane] : format->std[plane];
  }
  for (size_t y = 0; y < height; y++) {
    row.pixels = pixels + (ptrdiff_t)y * row_stride;
    const size_t done = vectors ? vectors(&row) : 0;
    if (split) split_from(done, row);
    else is_finite &= merge_from(done, row);
    for (int c = 0; c < row.channels; c++) row.planes[c] += width;
  }
  return is_finite;
}

void ortc_hwc_to_chw(const ortc_format* format, const uint8_t* pixels, ptrdiff_t row_stride,
                     float* planes, size_t height, size_t width) {
  convert(true, format, (uint8_t*)pixels, row_stride, planes, height, width);
}

bool ortc_chw_to_hwc(const ortc_format* format, uint8_t* pixels, ptrdiff_t row_stride,
                     const float* planes, size_t height, size_t width) {
  return convert(false, format, pixels, row_stride, (float*)planes, height, width);
}
