/* Apart from the rest, so that a test can link one instruction set alone. */
#include "kernels.h"
#include "cpu.h"

const ortc_kernels* ortc_best_kernels(void) {
#if ORTC_X86
  if (ortc_cpu_features() & ORTC_AVX512) return &ortc_avx512_kernels;
  if (ortc_cpu_features() & ORTC_AVX2) return &ortc_avx2_kernels;
#elif ORTC_ARM
  if (ortc_cpu_features() & ORTC_NEON) return &ortc_neon_kernels;
#endif
  return NULL;
}
