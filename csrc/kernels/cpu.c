#include "cpu.h"

#include <stdbool.h>

#include "compiler.h"

#if ORTC_X86
typedef struct {
  unsigned a, b, c, d;
} registers;

#if defined(__GNUC__) || defined(__clang__)
static registers cpuid(unsigned leaf) {
  registers r;
  __asm__("cpuid" : "=a"(r.a), "=b"(r.b), "=c"(r.c), "=d"(r.d) : "a"(leaf), "c"(0));
  return r;
}

static unsigned saved_registers(void) {
  unsigned low, high;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}
#else
#include <intrin.h>

static registers cpuid(unsigned leaf) {
  int r[4];
  __cpuidex(r, (int)leaf, 0);
  return (registers){r[0], r[1], r[2], r[3]};
}

static unsigned saved_registers(void) { return (unsigned)_xgetbv(0); }
#endif

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

static int detect(void) {
  const unsigned fma = 1u << 12, xgetbv = 1u << 27, avx = 1u << 28;
  const unsigned avx2 = 1u << 5, avx512 = 1u << 16;
  const unsigned ymm_state = 0x06, zmm_state = 0xe6; /* what the system must save for a thread */
  if (cpuid(0).a < 7 || !has_all(cpuid(1).c, fma | xgetbv | avx)) return 0;
  const unsigned extended = cpuid(7).b, saved = saved_registers();
  if (!has_all(extended, avx2) || !has_all(saved, ymm_state)) return 0;
  return has_all(extended, avx512) && has_all(saved, zmm_state) ? ORTC_AVX2 | ORTC_AVX512
                                                                : ORTC_AVX2;
}
#elif ORTC_ARM
static int detect(void) { return ORTC_NEON; }
#else
static int detect(void) { return 0; }
#endif

/* Kept, because a virtual machine takes microseconds to answer. Racing threads agree. */
static volatile int features = -1;

int ortc_cpu_features(void) {
  if (features < 0) features = detect();
  return features;
}

void ortc_mask_cpu(int allowed) { features = detect() & allowed; }
