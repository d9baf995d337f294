/* Four floats in one of 32 registers. The kernels use nothing of an instruction set but this. */
#pragma once
#include <arm_neon.h>
#include <stddef.h>
#include <stdint.h>

#include "compiler.h"

#define TARGET
#define INLINE ORTC_INLINE
#define LANES 4
/* Six rows of this many sums must fit the registers, beside one row of weights. */
#define PANEL_VECTORS 4

typedef float32x4_t vector;

/* Addresses need no alignment. A part is the first `count` lanes: no other memory is touched. */
INLINE vector load(const float* from) { return vld1q_f32(from); }
INLINE void store(float* to, vector x) { vst1q_f32(to, x); }
INLINE vector load_part(const float* from, int count) {
  vector x = vld1q_dup_f32(from);
  if (count > 1) x = vld1q_lane_f32(from + 1, x, 1);
  return count > 2 ? vld1q_lane_f32(from + 2, x, 2) : x;
}
INLINE void store_part(float* to, vector x, int count) {
  vst1q_lane_f32(to, x, 0);
  if (count > 1) vst1q_lane_f32(to + 1, x, 1);
  if (count > 2) vst1q_lane_f32(to + 2, x, 2);
}
/* A hint to fetch into the second-level cache. Any address will do. */
INLINE void prefetch(uintptr_t address) {
#ifdef __GNUC__
  __builtin_prefetch((const void*)address, 0, 2);
#else
  (void)address;
#endif
}
/* The same for memory that will be written, which another core may have to give up. */
INLINE void claim(uintptr_t address) {
#ifdef __GNUC__
  __builtin_prefetch((const void*)address, 1);
#else
  (void)address;
#endif
}

INLINE vector all(float x) { return vdupq_n_f32(x); }
INLINE vector add(vector a, vector b) { return vaddq_f32(a, b); }
INLINE vector subtract(vector a, vector b) { return vsubq_f32(a, b); }
INLINE vector multiply(vector a, vector b) { return vmulq_f32(a, b); }
INLINE vector divide(vector a, vector b) { return vdivq_f32(a, b); }
INLINE vector square_root(vector x) { return vsqrtq_f32(x); }
/* a * b + c, rounded once. */
INLINE vector multiply_add(vector a, vector b, vector c) { return vfmaq_f32(c, a, b); }
/* A NaN in `x` stays. */
INLINE vector at_least(vector x, vector low) { return vmaxq_f32(x, low); }
INLINE vector at_most(vector x, vector high) { return vminq_f32(x, high); }
/* Negative lanes are multiplied by `slope`. */
INLINE vector leak(vector x, vector slope) {
  return vbslq_f32(vcltq_f32(x, all(0)), multiply(x, slope), x);
}
/* The same as multiply_add, for a sum that must stay in its register. */
INLINE vector accumulate(vector sum, vector a, vector b) { return multiply_add(a, b, sum); }

/* The rows of each square lie `step` floats apart. */
INLINE void transpose_4x4(float* to, size_t to_step, const float* from, size_t from_step) {
  float32x4x2_t even = vzipq_f32(load(from), load(from + 2 * from_step));
  float32x4x2_t odd = vzipq_f32(load(from + from_step), load(from + 3 * from_step));
  for (int half = 0; half < 2; half++) {
    float32x4x2_t rows = vzipq_f32(even.val[half], odd.val[half]);
    store(to + 2 * half * to_step, rows.val[0]);
    store(to + (2 * half + 1) * to_step, rows.val[1]);
  }
}
