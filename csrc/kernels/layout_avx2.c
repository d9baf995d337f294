/* Eight pixels at a time, four in each 128-bit lane. */
#include "layout_row.h"

#if ORTC_X86
#include <immintrin.h>

#define AVX2 ORTC_TARGET("avx2")
#define INLINE AVX2 ORTC_INLINE

/* The first four pixels begin the low lane and the last four end the high lane,
 * so that no byte outside the eight pixels is read. */
INLINE __m256i load_pixels(const uint8_t* pixels, int channels) {
  if (channels == 1) return _mm256_broadcastq_epi64(_mm_loadl_epi64((const __m128i*)pixels));
  return _mm256_loadu2_m128i((const __m128i*)(pixels + 8 * channels - 16), (const __m128i*)pixels);
}

/* The shuffle that widens channel `c` of load_pixels() to 32 bits. */
INLINE __m256i channel_picker(int c, int channels) {
  const int n = channels, high = 16 - 4 * n, zero_the_rest = ~0xff;
  __m256i first = _mm256_setr_epi32(0, n, 2 * n, 3 * n, high, high + n, high + 2 * n, high + 3 * n);
  return _mm256_add_epi32(first, _mm256_set1_epi32(zero_the_rest + c));
}

/* A tile's rows lie apart, and the hardware doesn't foresee the leap from one to the next. */
INLINE void prefetch_below(const ortc_row* row, size_t byte) {
  _mm_prefetch((const char*)((uintptr_t)row->pixels + byte + row->stride), _MM_HINT_T0);
}

INLINE size_t split(const ortc_row row, int channels) {
  size_t x = 0;
  for (; x + 8 <= row.width; x += 8) {
    prefetch_below(&row, x * channels);
    __m256i pixels = load_pixels(row.pixels + x * channels, channels);
    for (int c = 0; c < channels; c++) {
      __m256 value = _mm256_cvtepi32_ps(_mm256_shuffle_epi8(pixels, channel_picker(c, channels)));
      value = _mm256_sub_ps(value, _mm256_set1_ps(row.mean[c]));
      /* A store waits for its cache line, and the hardware fetches none across a page. */
      _mm_prefetch((const char*)((uintptr_t)(row.planes[c] + x) + 1024), _MM_HINT_T0);
      _mm256_storeu_ps(row.planes[c] + x, _mm256_mul_ps(value, _mm256_set1_ps(row.scale[c])));
    }
  }
  return x;
}

/* NaN, infinity and all else that no int holds convert to INT_MIN. Packing clamps the others. */
INLINE __m256i load_rounded(const ortc_row* row, int c, size_t x) {
  __m256 value = _mm256_mul_ps(_mm256_loadu_ps(row->planes[c] + x), _mm256_set1_ps(row->scale[c]));
  return _mm256_cvtps_epi32(_mm256_add_ps(value, _mm256_set1_ps(row->mean[c])));
}

/* Each lane of `bytes` holds four pixels as rrrr gggg bbbb aaaa. */
INLINE void store_pixels(uint8_t* pixels, __m256i bytes, int channels) {
  if (channels == 1) {
    bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 0, 0, 0, 0, 0, 0));
    _mm_storel_epi64((__m128i*)pixels, _mm256_castsi256_si128(bytes));
  } else if (channels == 3) {
    __m128i order = _mm_setr_epi8(0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11, 0, 0, 0, 0);
    bytes = _mm256_shuffle_epi8(bytes, _mm256_broadcastsi128_si256(order));
    bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 0, 0));
    _mm_storeu_si128((__m128i*)pixels, _mm256_castsi256_si128(bytes));
    _mm_storel_epi64((__m128i*)(pixels + 16), _mm256_extracti128_si256(bytes, 1));
  } else {
    __m128i order = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    bytes = _mm256_shuffle_epi8(bytes, _mm256_broadcastsi128_si256(order));
    _mm256_storeu_si256((__m256i*)pixels, bytes);
  }
}

INLINE size_t merge(const ortc_row row, int channels) {
  __m256i least = _mm256_setzero_si256();
  size_t x = 0;
  for (; x + 8 <= row.width; x += 8) {
    __m256i v[4];
    for (int c = 0; c < 4; c++) v[c] = c < channels ? load_rounded(&row, c, x) : v[0];
    __m256i low = _mm256_packs_epi32(v[0], v[1]), high = _mm256_packs_epi32(v[2], v[3]);
    least = _mm256_min_epi16(least, _mm256_min_epi16(low, high));
    store_pixels(row.pixels + x * channels, _mm256_packus_epi16(low, high), channels);
  }
  return _mm256_movemask_epi8(_mm256_cmpeq_epi16(least, _mm256_set1_epi16(INT16_MIN))) ? 0 : x;
}

AVX2 size_t ortc_split_avx2(const ortc_row* row) { return ORTC_BY_CHANNELS(split, row); }
AVX2 size_t ortc_merge_avx2(const ortc_row* row) { return ORTC_BY_CHANNELS(merge, row); }
#endif
