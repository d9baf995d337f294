/* The AVX-512 kernels over SIMDe, for a CPU that lacks those instructions. */
#include <immintrin.h>
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include "compiler.h"

#undef ORTC_TARGET
#define ORTC_TARGET(features)

/* SIMDe 0.7 lacks these two. */
static simde__m512 masked_load(unsigned mask, const float* from) {
  float lanes[16] = {0};
  for (int i = 0; i < 16; i++) {
    if (mask >> i & 1) lanes[i] = from[i];
  }
  return simde_mm512_loadu_ps(lanes);
}

static void masked_store(float* to, unsigned mask, simde__m512 x) {
  float lanes[16];
  simde_mm512_storeu_ps(lanes, x);
  for (int i = 0; i < 16; i++) {
    if (mask >> i & 1) to[i] = lanes[i];
  }
}

#undef _mm512_maskz_loadu_ps
#undef _mm512_mask_storeu_ps
#define _mm512_maskz_loadu_ps masked_load
#define _mm512_mask_storeu_ps masked_store
#include "kernels_avx512.c"
