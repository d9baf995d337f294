/* What AVX2 and AVX-512 share. */
#pragma once
#include <stdint.h>

INLINE void prefetch(uintptr_t address) { _mm_prefetch((const char*)address, _MM_HINT_T1); }

/* Haswell, which lacks the instruction, takes it for a no-op. */
INLINE void claim(uintptr_t address) {
#ifdef __GNUC__
  __builtin_prefetch((const void*)address, 1);
#else
  _m_prefetchw((const void*)address);
#endif
}

INLINE void transpose_4x4(float* to, size_t to_step, const float* from, size_t from_step) {
  __m128 a = _mm_loadu_ps(from), b = _mm_loadu_ps(from + from_step);
  __m128 c = _mm_loadu_ps(from + 2 * from_step), d = _mm_loadu_ps(from + 3 * from_step);
  _MM_TRANSPOSE4_PS(a, b, c, d);
  _mm_storeu_ps(to, a);
  _mm_storeu_ps(to + to_step, b);
  _mm_storeu_ps(to + 2 * to_step, c);
  _mm_storeu_ps(to + 3 * to_step, d);
}
