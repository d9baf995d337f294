/* Eight floats in one of 16 registers. vector_neon.h says what each name means. */
#pragma once
#include <immintrin.h>

#include "compiler.h"

#define TARGET ORTC_TARGET("avx2,fma,prfchw")
#define INLINE TARGET ORTC_INLINE
#define LANES 8
#define PANEL_VECTORS 2

typedef __m256 vector;

INLINE __m256i first_lanes(int count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE vector load(const float* from) { return _mm256_loadu_ps(from); }
INLINE void store(float* to, vector x) { _mm256_storeu_ps(to, x); }
INLINE vector load_part(const float* from, int count) {
  return _mm256_maskload_ps(from, first_lanes(count));
}
/* In pieces, since a masked store is slow on AMD's CPUs. */
INLINE void store_part(float* to, vector x, int count) {
  __m128 rest = _mm256_castps256_ps128(x);
  if (count & 4) _mm_storeu_ps(to, rest), rest = _mm256_extractf128_ps(x, 1), to += 4;
  if (count & 2)
    _mm_storeu_si64(to, _mm_castps_si128(rest)), rest = _mm_movehl_ps(rest, rest), to += 2;
  if (count & 1) _mm_store_ss(to, rest);
}

INLINE vector all(float x) { return _mm256_set1_ps(x); }
INLINE vector add(vector a, vector b) { return _mm256_add_ps(a, b); }
INLINE vector subtract(vector a, vector b) { return _mm256_sub_ps(a, b); }
INLINE vector multiply(vector a, vector b) { return _mm256_mul_ps(a, b); }
INLINE vector divide(vector a, vector b) { return _mm256_div_ps(a, b); }
INLINE vector square_root(vector x) { return _mm256_sqrt_ps(x); }
INLINE vector multiply_add(vector a, vector b, vector c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vector at_least(vector x, vector low) { return _mm256_max_ps(low, x); }
INLINE vector at_most(vector x, vector high) { return _mm256_min_ps(high, x); }
INLINE vector leak(vector x, vector slope) { return _mm256_blendv_ps(x, multiply(x, slope), x); }

/* Given the intrinsic, GCC moves a product's sums around until they no longer fit the registers. */
INLINE vector accumulate(vector sum, vector a, vector b) {
#ifdef __GNUC__
  __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
  return sum;
#else
  return multiply_add(a, b, sum);
#endif
}

#include "vector_x86.h"
