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
#define ORTC_APART static __attribute__((noinline))
#define ORTC_UNROLL _Pragma("GCC unroll 32")
/* Hides where a pointer came from. GCC would keep what it derives from it, and run out of
 * registers. */
#define ORTC_IN_REGISTER(pointer) __asm__("" : "+r"(pointer))
/* Sets a flag that threads share, and gives what it was. */
#define ORTC_TAKE(flag) __atomic_exchange_n(flag, 1, __ATOMIC_RELAXED)
/* Puts a pointer in a place that threads share, and gives the one that was there. */
#define ORTC_SWAP(place, pointer) __atomic_exchange_n(place, pointer, __ATOMIC_ACQ_REL)
/* Adds 1, and gives the sum. */
#define ORTC_COUNT(counter) __atomic_add_fetch(counter, 1, __ATOMIC_RELAXED)
#define ORTC_THREAD_LOCAL _Thread_local
#else /* MSVC takes any intrinsic anywhere. */
#include <intrin.h>
#define ORTC_TAKE(flag) _InterlockedExchange(flag, 1)
#define ORTC_SWAP(place, pointer) _InterlockedExchangePointer(place, pointer)
#define ORTC_COUNT(counter) _InterlockedIncrement(counter)
#define ORTC_THREAD_LOCAL __declspec(thread)
#define ORTC_TARGET(features)
#define ORTC_INLINE static __forceinline
#define ORTC_APART static
#define ORTC_UNROLL
#define ORTC_IN_REGISTER(pointer)
#endif
