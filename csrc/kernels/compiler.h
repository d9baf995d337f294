/* What differs between compilers. No file needs a flag of its own: each function names its
 * instruction set, so the rest of the library runs on any CPU. */
#pragma once

#if defined(__x86_64__) || defined(_M_X64)
#define ORTC_X86 1
#elif defined(__aarch64__) || defined(_M_ARM64)
#define ORTC_ARM 1
#endif

#if defined(__GNUC__) || defined(__clang__)
#define ORTC_TARGET(features) __attribute__((target(features)))
#define ORTC_INLINE static inline __attribute__((always_inline))
#define ORTC_UNROLL _Pragma("GCC unroll 16")
/* Sets a flag that threads share, and gives what it was. */
#define ORTC_TAKE(flag) __atomic_exchange_n(flag, 1, __ATOMIC_RELAXED)
#else /* MSVC takes any intrinsic anywhere. */
#include <intrin.h>
#define ORTC_TAKE(flag) _InterlockedExchange(flag, 1)
#define ORTC_TARGET(features)
#define ORTC_INLINE static __forceinline
#define ORTC_UNROLL
#endif
