/* Sixteen floats in one of 32 registers. vector_neon.h says what each name means. */
#pragma once
#include <immintrin.h>

#include "compiler.h"

#define TARGET ORTC_TARGET("avx512f,prfchw")
#define INLINE TARGET ORTC_INLINE
#define LANES 16
#define PANEL_VECTORS 4

typedef __m512 vector;

INLINE __mmask16 first_lanes(int count) { return (__mmask16)((1u << count) - 1); }

INLINE vector load(const float* from) { return _mm512_loadu_ps(from); }
INLINE void store(float* to, vector x) { _mm512_storeu_ps(to, x); }
INLINE vector load_part(const float* from, int count) {
  return _mm512_maskz_loadu_ps(first_lanes(count), from);
}
INLINE void store_part(float* to, vector x, int count) {
  _mm512_mask_storeu_ps(to, first_lanes(count), x);
}

INLINE vector all(float x) { return _mm512_set1_ps(x); }
INLINE vector add(vector a, vector b) { return _mm512_add_ps(a, b); }
INLINE vector subtract(vector a, vector b) { return _mm512_sub_ps(a, b); }
INLINE vector multiply(vector a, vector b) { return _mm512_mul_ps(a, b); }
INLINE vector divide(vector a, vector b) { return _mm512_div_ps(a, b); }
INLINE vector square_root(vector x) { return _mm512_sqrt_ps(x); }
INLINE vector multiply_add(vector a, vector b, vector c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vector at_least(vector x, vector low) { return _mm512_max_ps(low, x); }
INLINE vector at_most(vector x, vector high) { return _mm512_min_ps(high, x); }
INLINE vector leak(vector x, vector slope) {
  return _mm512_mask_mul_ps(x, _mm512_cmp_ps_mask(x, all(0), _CMP_LT_OQ), x, slope);
}
INLINE vector accumulate(vector sum, vector a, vector b) { return multiply_add(a, b, sum); }

#include "vector_x86.h"
