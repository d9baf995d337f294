/* Whether this thread takes denormal numbers as zero. The runtime changes that only on x86. */
#pragma once

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
#define DENORMALS_AS_ZERO 0x8040u /* the control register's bits for results and for operands */
static inline unsigned float_mode(void) { return _mm_getcsr(); }
static inline void set_float_mode(unsigned mode) { _mm_setcsr(mode); }
#else
#define DENORMALS_AS_ZERO 0u
static inline unsigned float_mode(void) { return 0; }
static inline void set_float_mode(unsigned mode) { (void)mode; }
#endif
