/* Eight pixels at a time. NEON's structured loads and stores do the interleaving. */
#include "layout_row.h"

#if ORTC_ARM
#include <arm_neon.h>
#include <math.h>

static inline uint8x8x4_t load_pixels(const uint8_t* pixels, int channels) {
  if (channels == 4) return vld4_u8(pixels);
  if (channels == 1) return (uint8x8x4_t){{vld1_u8(pixels)}};
  uint8x8x3_t rgb = vld3_u8(pixels);
  return (uint8x8x4_t){{rgb.val[0], rgb.val[1], rgb.val[2]}};
}

static inline void store_pixels(uint8_t* pixels, uint8x8x4_t bytes, int channels) {
  uint8x8x3_t rgb = {{bytes.val[0], bytes.val[1], bytes.val[2]}};
  if (channels == 4) vst4_u8(pixels, bytes);
  if (channels == 3) vst3_u8(pixels, rgb);
  if (channels == 1) vst1_u8(pixels, bytes.val[0]);
}

static inline void store_scaled(const ortc_row* row, int c, size_t x, uint16x4_t bytes) {
  float32x4_t value = vsubq_f32(vcvtq_f32_u32(vmovl_u16(bytes)), vdupq_n_f32(row->mean[c]));
  vst1q_f32(row->planes[c] + x, vmulq_n_f32(value, row->scale[c]));
}

/* The conversion rounds to even and saturates; NaN gives 0. */
static inline uint16x4_t rounded(const ortc_row* row, int c, float32x4_t value) {
  value = vmulq_n_f32(value, row->scale[c]);
  return vqmovn_u32(vcvtnq_u32_f32(vaddq_f32(value, vdupq_n_f32(row->mean[c]))));
}

static inline size_t split(const ortc_row row, int channels) {
  size_t x = 0;
  for (; x + 8 <= row.width; x += 8) {
    uint8x8x4_t bytes = load_pixels(row.pixels + x * channels, channels);
    for (int c = 0; c < channels; c++) {
      uint16x8_t wide = vmovl_u8(bytes.val[c]);
      store_scaled(&row, c, x, vget_low_u16(wide));
      store_scaled(&row, c, x + 4, vget_high_u16(wide));
    }
  }
  return x;
}

static inline size_t merge(const ortc_row row, int channels) {
  float32x4_t largest = vdupq_n_f32(0); /* NEON's maximum keeps a NaN */
  size_t x = 0;
  for (; x + 8 <= row.width; x += 8) {
    uint8x8x4_t bytes = {{vdup_n_u8(0)}};
    for (int c = 0; c < channels; c++) {
      float32x4_t low = vld1q_f32(row.planes[c] + x), high = vld1q_f32(row.planes[c] + x + 4);
      largest = vmaxq_f32(largest, vmaxq_f32(vabsq_f32(low), vabsq_f32(high)));
      bytes.val[c] = vqmovn_u16(vcombine_u16(rounded(&row, c, low), rounded(&row, c, high)));
    }
    store_pixels(row.pixels + x * channels, bytes, channels);
  }
  return isfinite(vmaxvq_f32(largest)) ? x : 0;
}

size_t ortc_split_neon(const ortc_row* row) { return ORTC_BY_CHANNELS(split, row); }
size_t ortc_merge_neon(const ortc_row* row) { return ORTC_BY_CHANNELS(merge, row); }
#endif
